//! Where fixes are looked for, and that the printed commands work in bash.

use hpcdoctor_lab::Lab;

use crate::{AS_A_USER, app_without_its_library, assert_fails_until_fixed, assert_mentions, check};

const MISSING: &str = "loader/missing-library";

/// Moves the library out of sight of the program, to `folder` in another lab.
fn moved(lab: &Lab, folder: &str) -> Lab {
    let away = Lab::new();
    std::fs::create_dir_all(away.path(folder).parent().unwrap()).unwrap();
    std::fs::rename(lab.path("lib"), away.path(folder)).unwrap();
    away
}

#[test]
fn a_library_is_found_beside_the_program_or_under_a_named_prefix() {
    assert_fails_until_fixed(&app_without_its_library(), "", MISSING);
    for setting in [
        "GREET_ROOT=@",
        "PATH=$PATH:@/bin",
        "GREET_LINK_OPTS=' -L@/lib64 -lgreet'",
        "PKG_CONFIG_PATH=@/lib64/pkgconfig",
    ] {
        let lab = app_without_its_library();
        let away = moved(&lab, "greet/lib64");
        assert_fails_until_fixed(
            &lab,
            &format!("export {};", setting.replace('@', &away.path("greet").to_string_lossy())),
            MISSING,
        );
    }
}

#[test]
fn odd_paths_stay_text() {
    let lab = app_without_its_library();
    let folder = "it's a $(touch owned) `dir` $HOME\u{1b}[31m";
    let away = moved(&lab, folder);
    let setting = format!("export GREET_ROOT={};", hpcdoctor_model::text::quote(&away.path(folder).to_string_lossy()));
    assert_fails_until_fixed(&lab, &setting, MISSING);
    lab.must(&format!("{}; ./app; [ ! -e owned ]", check(&lab, &setting, "./app").checked_fixes(MISSING)[1]));
    lab.must("patchelf --remove-rpath app");
    assert!(!lab.run(&format!("{setting} CLICOLOR_FORCE=1 hpcdoctor check app")).stdout.contains("$HOME\u{1b}"));
}

#[test]
fn one_fix_also_finds_what_the_library_itself_needs() {
    let lab = app_without_its_library();
    lab.library("extra/deep/libdeep.so", "int deep() { return 0; }", "");
    lab.library("lib/libgreet.so.1", "int greet() { return deep(); }", "extra/deep/libdeep.so");
    assert_mentions(&assert_fails_until_fixed(&lab, "", MISSING)["fixes"][0], &["extra/deep"]);
}

#[test]
fn a_folder_that_would_break_something_else_is_not_offered() {
    let lab = app_without_its_library();
    lab.library("good/libother.so", "int other;", "");
    lab.library("lib/libother.so", "int unrelated;", "");
    lab.program(
        "app",
        "extern int other; int main() { return greet() + other; }",
        "lib/libgreet.so.1 good/libother.so -Wl,-rpath,$LAB/good",
    );
    assert_fails_until_fixed(&lab, "", MISSING);
}

#[test]
fn nothing_is_called_checked_when_no_library_serves() {
    let lab = app_without_its_library();
    lab.library("lib/libgreet.so.1", "extern int gone; int greet() { return gone; }", "");
    let finding = check(&lab, "", "./app").finding(MISSING);
    assert!(finding["fixes"].as_array().unwrap().iter().all(|fix| fix["verified"] == false), "{finding:#}");
}

#[test]
fn patching_is_not_called_checked_for_a_file_that_you_may_not_write() {
    let lab = app_without_its_library();
    assert!(check(&lab, AS_A_USER, "app").checked_fixes(MISSING)[1].starts_with("patchelf"));
    lab.must("chmod a-w app");
    assert_eq!(check(&lab, AS_A_USER, "app").checked_fixes(MISSING).len(), 1);
}

#[test]
fn explain_finds_the_folder_that_the_job_lacked() {
    let lab = app_without_its_library();
    lab.run("./app 2>job.out");
    let away = moved(&lab, "greet");
    let ran =
        lab.run(&format!("LD_LIBRARY_PATH={} hpcdoctor explain --format json job.out", away.path("greet").display()));
    assert_mentions(&ran.finding(MISSING), &["the job's environment or node differed"]);
    lab.must(&format!("{}; ./app", ran.checked_fixes(MISSING)[0]));
}
