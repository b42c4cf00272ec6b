//! Cases that static tools get wrong. Really starting the program decides.

use hpcdoctor_elf::{Launch, Loader, Start};
use hpcdoctor_fs::Fs;
use hpcdoctor_lab::Lab;

use crate::{app_without_its_library, check, oracle};

/// The model and the real loader agree on `./app`, and `check` finds an error exactly if it fails.
#[track_caller]
fn assert_outcome(lab: &Lab, setting: &str, error: Option<&str>) {
    assert_eq!(lab.run(&format!("{setting} ./app")).status == Some(0), error.is_none());
    assert_eq!(check(lab, setting, "./app").rules("error"), Vec::from_iter(error));
    assert_same_as_ldd(lab, setting);
}

#[track_caller]
fn assert_same_as_ldd(lab: &Lab, setting: &str) {
    let [real, ours] =
        ["ldd -r", "hpcdoctor deps --format ldd"].map(|tool| lab.run(&format!("{setting} {tool} ./app 2>&1")).stdout);
    assert_eq!(oracle::difference(&real, &ours), None);
}

/// `app` needs `mid/libmid.so`, which needs `deep/libdeep.so`.
fn chain(mid_flags: &str, app_flags: &str) -> Lab {
    let lab = Lab::new();
    lab.library("deep/libdeep.so", "int deep() { return 0; }", "");
    lab.library("mid/libmid.so", "int mid() { return deep(); }", &format!("deep/libdeep.so {mid_flags}"));
    lab.program("app", "int main() { return mid(); }", &format!("mid/libmid.so -Wl,-rpath-link,deep {app_flags}"));
    lab
}

#[test]
fn a_runpath_does_not_reach_a_grandchild_and_an_rpath_does() {
    assert_outcome(&chain("", "-Wl,--enable-new-dtags,-rpath,$LAB/mid:$LAB/deep"), "", Some("loader/missing-library"));
    assert_outcome(&chain("", "-Wl,--disable-new-dtags,-rpath,$LAB/mid:$LAB/deep"), "", None);
}

#[test]
fn even_an_empty_runpath_turns_an_inherited_rpath_off() {
    let lab = chain("-Wl,--enable-new-dtags,-rpath=", "-Wl,--disable-new-dtags,-rpath,$LAB/mid:$LAB/deep");
    assert_outcome(&lab, "", Some("loader/missing-library"));
}

#[test]
fn an_intermediate_rpath_reaches_a_grandchild() {
    let lab = chain("", "");
    lab.library(
        "top/libtop.so",
        "int top() { return mid(); }",
        "mid/libmid.so -Wl,--disable-new-dtags,-rpath,$LAB/mid:$LAB/deep",
    );
    lab.program(
        "app",
        "int main() { return top(); }",
        "top/libtop.so -Wl,--enable-new-dtags,-rpath,$LAB/top,-rpath-link,deep",
    );
    assert_outcome(&lab, "", None);
}

#[test]
fn a_soname_that_is_already_loaded_needs_no_search() {
    assert_outcome(&chain("", "deep/libdeep.so -Wl,--enable-new-dtags,-rpath,$LAB/mid:$LAB/deep"), "", None);
}

#[test]
fn hardware_subfolders_are_searched_under_a_runpath() {
    let lab = Lab::new();
    lab.library("lib/glibc-hwcaps/x86-64-v2/libfast.so", "int fast() { return 0; }", "");
    lab.program(
        "app",
        "int main() { return fast(); }",
        "lib/glibc-hwcaps/x86-64-v2/libfast.so -Wl,-rpath,'$ORIGIN/lib'",
    );
    assert_outcome(&lab, "", None);
}

#[test]
fn a_version_may_be_missing_or_the_library_unversioned() {
    let lab = Lab::new();
    let source = "int greet() { return puts(\"\") < 0; }";
    lab.must("echo 'V2 { *; };' >new.map; echo 'V1 { *; };' >old.map");
    lab.library("libgreet.so", source, "-Wl,--version-script,new.map");
    lab.program("app", "int main() { return greet(); }", "libgreet.so -Wl,-rpath,$LAB");

    lab.library("libgreet.so", source, "-Wl,--version-script,old.map");
    assert_outcome(&lab, "", Some("loader/missing-version"));
    lab.library("libgreet.so", source, "");
    assert_outcome(&lab, "", None);
    assert_eq!(check(&lab, "", "./app").rules("warning"), ["loader/unversioned-library"]);

    lab.library("libgreet.so", "int greet() { return 0; }", "-nostdlib");
    assert!(lab.run("./app").stderr.contains("Assertion"));
    assert_eq!(check(&lab, "", "./app").rules("error"), ["loader/unversioned-library"]);
    assert_eq!(lab.run("hpcdoctor deps app").status, Some(1));
}

#[test]
fn origin_follows_the_symlink_that_starts_a_program() {
    let lab = Lab::new();
    lab.library("real/libgreet.so", "int greet() { return 0; }", "");
    lab.program("real/app", "int main() { return greet(); }", "real/libgreet.so -Wl,-rpath,'$ORIGIN'");
    lab.must("ln -s real/app app; ./app; ldd ./app | grep 'not found'");
    assert_eq!(check(&lab, "", "./app").status, Some(0));
    lab.must("hpcdoctor deps app");
    assert_same_as_ldd(&lab, "");
}

#[test]
fn ldd_uses_the_systems_loader_whichever_the_program_names() {
    let lab = Lab::new();
    lab.program("app", "int main() {}", "-Wl,--dynamic-linker,$LAB/ld.so");
    lab.must("cp /lib64/ld-linux-x86-64.so.2 ld.so");
    assert_outcome(&lab, "", None);
}

#[test]
fn a_set_group_id_program_ignores_the_library_path_and_its_origin() {
    let other_group = "$([ $UID = 0 ] && echo 1 || id -G | cut -d' ' -f2)";
    for (setting, rpath) in [("LD_LIBRARY_PATH=$LAB/lib", "/none"), ("", "'$ORIGIN/lib'")] {
        let lab = app_without_its_library();
        lab.must(&format!("patchelf --set-rpath {rpath} app; chmod 755 .; chmod g+s app"));
        assert_outcome(&lab, setting, None);
        lab.must(&format!("chgrp {other_group} app; chmod g+s app"));
        assert_outcome(&lab, setting, Some("loader/missing-library"));
        assert_eq!(lab.run(&format!("{setting} hpcdoctor deps app")).status, Some(1));
        // Bubblewrap's mounts are `nosuid`.
        lab.must(&format!("{setting} bwrap --bind / / sh -c './app && hpcdoctor check app'"));
        let finding = check(&lab, setting, "./app").finding("loader/missing-library");
        let mut commands = finding["fixes"].as_array().unwrap().iter().filter_map(|fix| fix["command"].as_str());
        lab.must(&format!("{}; {setting} ./app", commands.next().unwrap()));
    }
}

#[test]
fn a_static_program_takes_no_preloads() {
    let lab = Lab::new();
    lab.program("app", "int main() {}", "-static-pie");
    assert_eq!(lab.run("LD_PRELOAD=/none.so ./app").stderr, "");
    assert_eq!(check(&lab, "LD_PRELOAD=/none.so", "app").findings().len(), 0);
}

#[test]
fn a_program_or_a_misaligned_file_in_a_librarys_place_is_refused_in_the_loaders_words() {
    let lab = app_without_its_library();
    // The second program header's offset, in a library that is otherwise sound.
    let misaligned = "printf '\\10' | dd of=lib/libgreet.so.1 bs=1 seek=128 conv=notrunc";
    let program = "echo 'int main;' | gcc -xc - -o lib/libgreet.so.1";
    for making in [misaligned, program, &format!("{program} -no-pie")] {
        lab.must(making);
        assert_outcome(&lab, "LD_LIBRARY_PATH=$LAB/lib", Some("loader/unloadable-library"));
    }
}

#[test]
fn a_library_that_is_opened_does_not_borrow_its_openers_rpath() {
    let lab = chain("", "-Wl,-rpath,$LAB/mid");
    let rpath = "-Wl,--disable-new-dtags,-rpath,$LAB/mid:$LAB/deep";
    lab.library("libhost.so", "void *dlopen(); void *open_it() { return dlopen(\"libmid.so\", 2); }", rpath);
    lab.program("app", "void *open_it(); int main() { return !open_it(); }", "libhost.so -Wl,-rpath,$LAB");
    assert_eq!(lab.run("./app").status, Some(1));

    let (loader, env) = (Loader::new(Fs::host()), Default::default());
    let launch = Launch { program: "app".as_ref(), env: &env, cwd: lab.root(), start: Start::Plain, patched: None };
    let process = loader.start(launch).unwrap();
    let host = process.answering_to("libhost.so").unwrap();
    assert_eq!(loader.open_in(process, host, "libmid.so").unmet[0].name, "libdeep.so");
}

#[test]
fn an_empty_entry_is_the_working_folder() {
    let lab = app_without_its_library();
    lab.must("mv lib/* .");
    assert_outcome(&lab, "LD_LIBRARY_PATH=/nowhere:", None);
    assert_outcome(&lab, "LD_LIBRARY_PATH=", Some("loader/missing-library"));
}

#[test]
fn another_machines_library_is_passed_over_but_a_linker_script_is_fatal() {
    let lab = app_without_its_library();
    lab.must("mkdir first; echo 'int greet;' | clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -shared -xc - -o first/libgreet.so.1");
    assert_outcome(&lab, "LD_LIBRARY_PATH=$LAB/first:$LAB/lib", None);
    lab.must("cp /usr/lib/x86_64-linux-gnu/libc.so first/libgreet.so.1");
    assert_outcome(&lab, "LD_LIBRARY_PATH=$LAB/first:$LAB/lib", Some("loader/unloadable-library"));
}

#[test]
fn a_filter_library_puts_what_it_names_first() {
    let lab = app_without_its_library();
    lab.library("lib/libreal.so", "int greet() { return 0; }", "");
    lab.library("lib/libgreet.so.1", "int greet() { return 1; }", "-Wl,--filter,libreal.so");
    assert_outcome(&lab, "LD_LIBRARY_PATH=$LAB/lib", None);
}

#[test]
fn other_architectures_resolve_in_their_own_root() {
    for (target, interpreter) in [("aarch64", "/lib/ld-linux-aarch64.so.1"), ("powerpc64le", "/lib64/ld64.so.2")] {
        let lab = Lab::new();
        lab.must(&format!(
            "mkdir -p root/lib root/lib64 root/usr/lib64
             cc() {{ echo \"$1\" | clang-19 -w --target={target}-linux-gnu -fuse-ld=lld -fPIC -nostdlib -xc - -xnone \"${{@:2}}\"; }}
             cc 'int loader;' -shared -o root{interpreter}
             cc 'int f(void) {{ return 0; }} int v;' -shared -Wl,-soname,libf.so -o root/usr/lib64/libf.so
             cc 'int f(void); extern int v; int _start(void) {{ return f() + v; }}' root/usr/lib64/libf.so -o root/app
             hpcdoctor check --root root /app
             cc 'int other;' -shared -Wl,-soname,libf.so -o root/usr/lib64/libf.so"
        ));
        let listed = lab.run("hpcdoctor deps --root root --format json /app").json()["files"][0].clone();
        assert_eq!(listed["libraries"][0]["path"], "/usr/lib64/libf.so");
        let lazy = listed["undefined_symbols"]
            .as_array()
            .unwrap()
            .iter()
            .map(|symbol| (symbol["name"].clone(), symbol["lazy"].clone()));
        assert_eq!(Vec::from_iter(lazy), [("v".into(), false.into()), ("f".into(), true.into())]);
    }
}

#[test]
fn a_root_has_its_own_cache_and_preload_file() {
    let lab = Lab::new();
    lab.library("root/opt/pe/libgreet.so.1", "int greet() { return 0; }", "");
    lab.library("root/opt/pe/glibc-hwcaps/x86-64-v2/libgreet.so.1", "int greet() { return 0; }", "");
    lab.library("root/opt/libwatch.so", "int watch;", "");
    lab.program("root/app", "int main() { return greet(); }", "root/opt/pe/libgreet.so.1");
    lab.must(
        "cp -L --parents /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/libc.so.6 root; mkdir root/etc
         echo /opt/pe >root/etc/ld.so.conf; echo '/opt/libwatch.so /opt/$LIB/gone.so # /opt/none.so' >root/etc/ld.so.preload",
    );
    for format in ["new", "compat"] {
        let real = lab.must(&format!(
            "ldconfig -r root -c {format}; bwrap --bind root / --setenv LD_TRACE_LOADED_OBJECTS 1 /app 2>&1"
        ));
        assert_eq!(
            oracle::difference(&real, &lab.must("hpcdoctor deps --root root --format ldd /app")),
            None,
            "{format}"
        );
    }
}
