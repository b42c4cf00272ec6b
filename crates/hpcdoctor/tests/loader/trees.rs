//! Many files at once.

use hpcdoctor_lab::{Lab, tool};

use crate::{app_without_its_library, assert_mentions, check};

#[test]
fn one_cause_in_many_files_is_one_finding_with_a_fix_for_all() {
    let lab = app_without_its_library();
    lab.must("mkdir bin; for i in $(seq 30); do cp app bin/app$i; done; cp /bin/true bin; echo hello >bin/README");
    for arguments in ["bin", "bin/app*"] {
        let ran = check(&lab, "", arguments);
        assert_eq!(ran.rules("error"), ["loader/missing-library"]);
        assert_mentions(&ran.finding("loader/missing-library"), &["affects 30 files"]);
        let fixes = ran.checked_fixes("loader/missing-library");
        lab.must(&format!("{}; for app in bin/app*; do $app; done", fixes.join("; ")));
    }
}

#[test]
fn a_library_may_find_its_neighbours_through_the_program() {
    let lab = app_without_its_library();
    lab.library("lib/plugins/plugin.so", "int run() { return greet(); }", "lib/libgreet.so.1");
    lab.must("patchelf --set-rpath '$ORIGIN/lib' app; cd lib; mv libgreet.so.1{,.2.3}; ln -s libgreet.so.1{.2.3,}");
    assert_eq!(check(&lab, "", ".").findings().len(), 0);
    assert_eq!(check(&lab, "", "lib/plugins").rules("error"), ["loader/missing-library"]);
}

#[test]
fn an_optional_plugin_that_cannot_load_is_no_error_in_a_working_tree() {
    let lab = app_without_its_library();
    lab.library("prefix/lib/libcore.so", "int core;", "");
    lab.library("prefix/lib/core/libcore_gpu.so", "int run() { return greet(); }", "lib/libgreet.so.1");
    assert_eq!(check(&lab, "", "prefix").rules("warning"), ["loader/missing-library"]);
    lab.must("mv prefix/lib/core/* prefix/lib");
    assert_eq!(check(&lab, "", "prefix").rules("error"), ["loader/missing-library"]);
}

#[test]
fn healthy_conda_prefixes_with_sysroots_and_gpu_plugins_are_quiet() {
    for (name, unchecked) in [("glibc-2.28", "sysroot"), ("glibc-2.28-aarch64", "sysroot"), ("openmpi", "")] {
        let ran = check(&Lab::new(), "", &tool(name).to_string_lossy());
        assert_eq!((ran.status, ran.rules("warning")), (Some(0), vec![]), "{ran:#?}");
        assert_mentions(&ran.json()["unchecked"], &[unchecked]);
    }
}

#[test]
fn a_cross_compilers_library_is_not_judged_against_this_machine() {
    let ran = check(&Lab::new(), "", &format!("{}/*/sysroot/lib64/libm.so.6", tool("glibc-2.28-aarch64").display()));
    assert_eq!(ran.findings().len(), 0);
    assert_mentions(&ran.json()["unchecked"], &["no loader for aarch64"]);
}

#[test]
fn a_few_programs_for_other_machines_do_not_spoil_a_tree() {
    let lab = Lab::new();
    lab.must(&format!("cp /bin/true {}/*/sysroot/usr/bin/getconf .", tool("glibc-2.28-aarch64").display()));
    assert_eq!(check(&lab, "", ".").rules("error"), ["loader/missing-interpreter"]);
    lab.must("cp /bin/{false,cat,ls} .");
    assert_mentions(&check(&lab, "", ".").json()["unchecked"], &["programs for aarch64"]);
}

#[test]
fn a_library_that_cannot_be_judged_is_not_called_sound() {
    let told = Lab::new().run(&format!(
        "library=$(echo {}/*/sysroot/lib64/libm.so.6)
         echo \"./app: symbol lookup error: $library: undefined symbol: fputs\" >job.out; hpcdoctor explain job.out",
        tool("glibc-2.28-aarch64").display()
    ));
    assert!(told.stdout.contains("fputs") && !told.stdout.contains("no such fault"), "{told:#?}");
}
