//! Files that are not what they should be.

use hpcdoctor_lab::Lab;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{Shop, rows};

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_still_described() {
    let shop = Shop::new();
    shop.must(
        "gcc main.c -o app; head -c 3000 app >short; : >empty; echo '#!/bin/sh' >script; mkdir folder; mkfifo pipe",
    );
    let ran = shop.lab.run("hpcdoctor inspect --format json short empty script folder pipe missing main.c app");
    assert_eq!((ran.status, rows(&ran.json()["files"], "path")), (Some(2), vec!["app".into()]));
    for words in [
        "short: cut short",
        "empty: the file is empty",
        "script: a script",
        "folder: a folder",
        "pipe: ",
        "missing: No such",
        "main.c: not a program",
    ] {
        assert!(ran.stderr.contains(words), "{words} is not in {}", ran.stderr);
    }
}

#[test]
fn damaged_or_absent_gpu_code_is_unknown_and_never_none() {
    let shop = Shop::new();
    shop.must(
        "hip k --offload-arch=gfx90a; link app k.o; objcopy --only-keep-debug app debug
         LC_ALL=C sed 's/__CLANG_OFFLOAD_BUNDLE__/__CLANG_OFFLOAD_BUNGLE__/; s/\\x7fELF\\x02\\x01\\x01\\x40/XELF1111/' app >damaged",
    );
    for file in ["debug", "damaged"] {
        assert!(shop.must(&format!("hpcdoctor inspect {file}")).contains("GPU code    unknown"), "{file}");
    }
}

#[test]
fn zlib_bundles_are_read_and_unpacking_is_bounded() {
    let shop = Shop::new();
    let pack = r#"
import struct, sys, zlib
bundle = bytearray(sys.stdin.buffer.read())
if sys.argv[1] == "vast":
    struct.pack_into("<Q", bundle, bundle.index(b"hipv4") - 24, 1 << 40)
packed = zlib.compress(bundle)
sys.stdout.buffer.write(b"CCOB" + struct.pack("<HHIIQ", 2, 0, 24 + len(packed), len(bundle), 0) + packed)
"#;
    shop.lab.write("pack.py", pack);
    shop.must("hip k --cuda-device-only --offload-arch=gfx90a -o k; for it in sound vast; do python3 pack.py $it <k >$it; done");
    assert_eq!(rows(&shop.inspect("sound")["gpu_code"], "target compressed"), ["gfx90a true"]);
    assert!(shop.must("hpcdoctor inspect vast").contains("unpacks to more than 256 times its size"));
}

#[test]
fn no_change_to_a_file_causes_a_panic() {
    let shop = Shop::new();
    shop.must(
        "hip plain --offload-arch=gfx90a -g; hip packed --offload-compress --offload-arch=gfx90a; cuda cuda -arch=sm_80
         openmp --offload-arch=gfx90a -o openmp; ar rc all.a packed.o cuda.o",
    );
    let config = Config {
        cases: 6,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let edit = (any::<prop::sample::Index>(), prop_oneof![Just(0xff), Just(0), any::<u8>()], 1..9usize);
    let mutants = prop::collection::vec(prop::collection::vec(edit, 1..24), 40);
    for name in ["plain.o", "packed.o", "cuda.o", "openmp", "all.a"] {
        let original = std::fs::read(shop.lab.path(name)).unwrap();
        let outcome = TestRunner::new(config.clone()).run(&mutants, |mutants| {
            for (number, edits) in mutants.iter().enumerate() {
                let mut bytes = original.clone();
                for (at, byte, count) in edits {
                    bytes.iter_mut().skip(at.index(original.len())).take(*count).for_each(|old| *old = *byte);
                }
                shop.lab.write(&format!("mutants/{number}"), bytes);
            }
            let ran = shop.lab.run("timeout 60 hpcdoctor inspect -v --kernels mutants/* >/dev/null");
            prop_assert!(matches!(ran.status, Some(0 | 2)), "{}", ran.stderr);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{name}: {:.2000}", failure.to_string()));
    }
}

#[test]
fn each_limit_is_named_under_a_memory_cap() {
    let lab = Lab::new();
    let make = r#"
import struct
def fatbin(entries):
    return b"\x50\xed\x55\xba\x01\x00\x10\x00" + struct.pack("<Q", len(entries)) + entries
open("images", "wb").write(fatbin(struct.pack("<HHIQ12xI16x", 1, 0, 48, 0, 80) * 300_000))
open("piece", "wb").write(fatbin(struct.pack("<HHIQI8xI8xQQQ", 2, 0, 64, 8 << 20, 8, 80, 0x2000, 0, 900 << 20) + bytes(8 << 20)))
open("targets", "wb").write(b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 5000))
open("members", "wb").write(b"!<arch>\n" + b"%-48s%-10d`\n" % (b"a.o/", 0) * 300_000)
"#;
    lab.write("make.py", make);
    lab.must("python3 make.py");
    for (file, limit) in [
        ("images", "250000 GPU images"),
        ("piece", "512 MiB"),
        ("targets", "4096 targets"),
        ("members", "200000 members"),
    ] {
        let ran = lab.run(&format!("ulimit -v 1000000; hpcdoctor inspect --kernels {file} 2>&1"));
        assert!(ran.stdout.contains(&format!("the limit of {limit}")), "{ran:#?}");
    }
}
