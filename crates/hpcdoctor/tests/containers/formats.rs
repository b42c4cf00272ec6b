//! Each format and compressor, damaged images, and links that point outside.

use std::path::Path;

use hpcdoctor_containers::Image;
use hpcdoctor_fs::{Fs, Kind};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{Dock, alarms};

const TREE: &str = "mkdir -p t/{many,empty}; cd t; touch many/name-{1..900} nothing; seq 200000 >long; echo tail >short
    head -c 300000 /dev/urandom >noise; truncate -s 1M sparse; echo end >>sparse; head -c 131072 long >block
    ln long hard; ln -s many/../short link; mkfifo pipe; cd ..";

#[test]
fn every_compressor_and_layout_gives_the_files_back() {
    let dock = Dock::new();
    dock.must(TREE);
    let plain = Fs::rooted(&dock.0.path("work/t")).unwrap();
    let files = plain.walk(Path::new("/"), |_| true).0;
    let layouts = [
        "gzip",
        "xz -Xbcj x86",
        "zstd -Xcompression-level 1 -b 1M",
        "lz4 -b 4K",
        "gzip -noI -noD -noF",
        "lz4 -no-fragments",
        "lz4 -tailends",
    ];
    for (index, layout) in layouts.iter().enumerate() {
        dock.must(&format!("mksquashfs t {index}.img -quiet -no-progress -comp {layout}"));
        let image = Image::open(&Fs::host(), &dock.0.path(&format!("work/{index}.img"))).unwrap();
        assert_eq!(image.fs.walk(Path::new("/"), |_| true).0, files, "{layout}");
        for file in files.iter().map(|file| file.as_path()).chain([Path::new("/link")]) {
            assert!(image.fs.read(file, 1 << 24).unwrap() == plain.read(file, 1 << 24).unwrap(), "{layout} {file:?}");
        }
        let metadata = |name: &str| image.fs.metadata(Path::new(name)).unwrap();
        assert_eq!((metadata("/long").id, metadata("/pipe").kind), (metadata("/hard").id, Kind::Special));
        image.was_sound().unwrap();
    }
}

#[test]
fn all_forms_of_an_image_give_one_answer() {
    let dock = Dock::new();
    dock.library("libx.so", "x", "");
    dock.program("work/img/usr/bin/app", "libx.so");
    dock.must("build img; mv img.sif a; mksquashfs img b -quiet -no-progress; gcc -xc -c /dev/null -o img/k.o");
    dock.must("echo '#!/usr/bin/env run-singularity' | cat - b >old; apptainer exec old env");
    for image in ["a", "b", "old", "img"] {
        assert_eq!(alarms(&dock.check("", &format!("{image} --exec app"))), ["loader/missing-library"]);
        assert!(dock.must(&format!("hpcdoctor check {image}")).contains("Small Linux"));
        assert!(dock.must(&format!("hpcdoctor inspect {image} --exec app")).contains("GCC"));
        assert!(dock.run(&format!("hpcdoctor deps {image}")).stderr.contains("--exec PROGRAM"));
    }
    assert!(dock.must("hpcdoctor inspect img --exec /k.o").contains("GCC"));
    // An install tree is no image, and its programs are checked for this machine.
    assert_eq!(alarms(&dock.check("", "img/usr/bin")), ["loader/missing-library"]);
}

#[test]
fn a_damaged_image_gets_a_clear_error() {
    let dock = Dock::new();
    dock.must(
        "build img; : >empty.sif; echo '<html>Not found</html>' >page.sif; head -c 100 img.sif >header.sif
        head -c -20000 img.sif >short.sif; mksquashfs img lzo.sqsh -quiet -no-progress -comp lzo
        mksquashfs img whole.sqsh -quiet -no-progress; head -c 500000 whole.sqsh >short.sqsh
        cp whole.sqsh blocks.sqsh; dd if=/dev/zero of=blocks.sqsh bs=4K seek=1 count=300 conv=notrunc status=none",
    );
    for (image, says) in [
        ("empty.sif", "damaged: it is empty"),
        ("page.sif", "neither a SIF nor a SquashFS"),
        ("header.sif", "cut short"),
        ("short.sif", "cut short"),
        ("short.sqsh", "cut short"),
        ("blocks.sqsh", "does not decompress"),
        ("lzo.sqsh", "unpack it"),
    ] {
        for command in ["check", "deps", "inspect"] {
            let ran = dock.run(&format!("hpcdoctor {command} {image} --exec bash"));
            assert!(ran.status == Some(2) && ran.stderr.contains(says), "{command} {image}: {ran:#?}");
        }
    }
}

#[test]
fn an_image_of_enroots_has_its_own_variables_and_none_of_apptainers_fixes() {
    let dock = Dock::new();
    dock.library("work/img/opt/deep/down/libx.so", "x", "");
    dock.program("work/img/opt/bin/app", "work/img/opt/deep/down/libx.so");
    dock.must("printf 'if [ -s /etc/rc.local ]; then\\n    . /etc/rc.local\\nfi\\n' >img/etc/rc");
    let with = |variables: &str| dock.check(&format!("printf '{variables}' >img/etc/environment"), "img --exec app");
    assert_eq!(alarms(&with("PATH=/opt/bin:/usr/bin\\nLD_LIBRARY_PATH=/opt/deep/down\\n")), [""; 0]);
    let ran = with("PATH=/opt/bin\\n");
    assert!(alarms(&ran) == ["loader/missing-library"] && !ran.stdout.contains("APPTAINER"), "{}", ran.stdout);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let dock = Dock::new();
    dock.must("mkdir -p t/bin; touch t/bin/{a,b}; mksquashfs t t.sqsh -quiet -no-progress -noI -no-xattrs");
    // The top folder becomes one of the extended kind, with 4 GiB of names.
    let mut image = std::fs::read(dock.0.path("work/t.sqsh")).unwrap();
    let field = |at: usize| u64::from_le_bytes(image[at..at + 8].try_into().unwrap()) as usize;
    let top = field(64) + 2 + field(32);
    image.copy_within(top..top + 32, top - 8);
    image[top - 8] = 8;
    image[top + 12..top + 16].fill(0xFF);
    image[32] -= 8;
    dock.0.write("work/wide.sqsh", image);
    let capped = |arguments: &str| dock.run(&format!("ulimit -v 1000000; hpcdoctor check {arguments}"));
    let ran = capped("wide.sqsh");
    assert!(ran.status == Some(2) && ran.stderr.contains("over 32 MiB of names"), "{ran:#?}");
    let ran = capped("img --exec absent -B $(seq -s, -f /usr:/m/%g 5000) --format json");
    assert!(ran.status == Some(0) && ran.stdout.contains("first 1000 binds"), "{ran:#?}");
}

#[test]
fn no_garbling_panics_or_hangs() {
    let dock = Dock::new();
    dock.must("mkdir -p t/a/b; seq 3000 >t/a/long; echo x >t/a/b/x; ln -s ../long t/a/b/link");
    dock.must("mksquashfs t t.img -quiet -no-progress -b 4K -noI -noF; command apptainer -s sif new t.sif");
    dock.must("command apptainer sif add t.sif t.img --datatype 4 --partfs 1 --parttype 2 --partarch 2");
    let sound = std::fs::read(dock.0.path("work/t.sif")).unwrap();
    let start = sound.windows(4).position(|bytes| bytes == b"hsqs").unwrap();
    let end = start + u64::from_le_bytes(sound[start + 40..start + 48].try_into().unwrap()) as usize;
    let places = prop_oneof![32..128usize, 4096..4320usize, start..start + 96, end - 400..end, end - 400..end];
    let bytes = prop_oneof![Just(0u8), Just(0xFF), any::<u8>()];
    let config = Config { cases: 3000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let metadata = Fs::host().metadata(&dock.0.path("work/t.sif")).unwrap();
    let read = |garbled: Vec<u8>| {
        let image = Image::of_file(&hpcdoctor_fs::File::new(garbled, metadata), Path::new("t.sif")).ok()?;
        let files = image.fs.walk(Path::new("/"), |folder| folder.iter().count() < 5).0;
        _ = image.fs.read(Path::new("/a/b/link"), 1 << 20);
        Some(files.iter().filter(|file| image.fs.read(file, 1 << 20).is_ok()).count())
    };
    assert_eq!(read(sound.clone()), Some(2));
    let outcome = TestRunner::new(config).run(&prop::collection::vec((places, bytes), 1..4), |changes| {
        let mut garbled = sound.clone();
        changes.into_iter().for_each(|(at, byte)| garbled[at] = byte);
        read(garbled);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn no_link_leads_out_of_an_image_or_a_root() {
    let dock = Dock::new();
    dock.library("outside/libx.so", "outside", "");
    dock.program("work/img/usr/bin/app", "outside/libx.so -Wl,-rpath,'$ORIGIN/../../../../outside'");
    dock.program("outside/tool", "outside/libx.so");
    dock.must("mkdir ../root; ln -s $LAB/outside img/out; ln -s loop img/loop; ln -s $LAB/outside ../root/out");
    for target in
        ["$LAB/outside", "../../../../outside", "../../../../../../../../..$LAB/outside", "/proc/self/root$LAB/outside"]
    {
        dock.must(&format!(
            "ln -sf {target}/libx.so img/usr/lib; mksquashfs img img.sqsh -quiet -no-progress -noappend"
        ));
        dock.must("cp img.sqsh ../root");
        for image in ["img", "img.sqsh", "--root ../root /img.sqsh"] {
            let ran = dock.run(&format!("hpcdoctor deps {image} --exec app --format ldd"));
            assert!(ran.stdout.contains("libx.so => not found"), "{target} {image}: {ran:#?}");
        }
    }
    for program in ["/out/tool", "/../../outside/tool", "/../../../..$LAB/outside/tool", "/loop"] {
        for image in ["img", "img.sqsh"] {
            assert_eq!(alarms(&dock.check("", &format!("{image} --exec {program}"))), ["container/command-missing"]);
        }
    }
    // Under --root, the host that binds come from is the root.
    for source in ["$LAB/outside", "/out", "/../outside"] {
        let ran = dock.check("", &format!("--root ../root /img.sqsh --exec app -B {source}:/usr/lib/x"));
        assert!(alarms(&ran).contains(&"container/bind-source-missing".into()), "{ran:#?}");
    }
}
