//! Where fixes are looked for, and that the printed commands work in bash.

use hpcdoctor_lab::{Lab, Site};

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
    assert_mentions(&finding, &["lib/libgreet.so.1, but then libgreet.so.1 needs gone"]);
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

#[test]
fn a_module_that_a_programs_finding_advises_is_one_of_the_sites_and_is_tried() {
    let (site, rule) = (Site::new(), "compiler/cce-rocm-too-old");
    let load = "module load cce/16.0.1 rocm/5.2.3; module unload cray-mpich";
    site.must(&format!(
        "{load}; hipcc --offload-arch=gfx90a -mcode-object-version=4 -fPIC -c kernel.hip; cc kernel.o -o app"
    ));
    let check = |fix: &str| site.run(&format!("{{ {load}; {fix}; }} >&2; hpcdoctor check --format json app"));
    let after = check(&check(":").checked_fixes(rule)[0]);
    assert!(after.findings().iter().all(|finding| finding["rule"] != rule), "{after:#?}");
}

#[test]
fn a_module_that_has_the_library_is_a_checked_fix_for_a_whole_tree() {
    let site = Site::new();
    site.must(
        "module load rocm/6.2.4; mkdir bin; hipcc --offload-arch=gfx90a kernel.hip -o bin/app
               patchelf --remove-rpath bin/app; cp bin/app bin/other",
    );
    let fixes = site.run("hpcdoctor check --format json bin").checked_fixes(MISSING);
    assert!(fixes[0].starts_with("module load"), "{fixes:?}");
    assert!(!site.must(&format!("{}; ldd bin/*", fixes[0])).contains("not found"));
}

#[test]
fn a_command_that_loads_no_library_is_not_told_about_the_modules() {
    let site = Site::new();
    let ran = site.run("module load cray-mpich/9.1.0; hpcdoctor check; hpcdoctor run -- false");
    assert!(ran.stdout.contains("library-not-selected") && !ran.stderr.contains("library-not-selected"), "{ran:#?}");
}

#[test]
fn many_missing_libraries_with_one_cure_are_one_finding() {
    let lab = app_without_its_library();
    lab.must("for i in $(seq 80); do cp lib/libgreet.so.1 lib/lib$i.so; echo --add-needed lib$i.so; done >more; patchelf $(<more) app");
    assert_eq!(check(&lab, "", "app").findings().len(), 1);
    assert_mentions(
        &assert_fails_until_fixed(&lab, "", MISSING),
        &["nor are 80 other libraries", "lib80.so", "patchelf"],
    );
}

#[test]
fn a_folded_finding_names_every_program_that_lacks_a_library() {
    let lab = hpcdoctor_lab::Lab::new();
    lab.must("mkdir bin; for i in 1 2 3 4 5; do cp /bin/true bin/tool$i; patchelf --add-needed libgone$i.so bin/tool$i; done");
    assert_mentions(&check(&lab, "", "bin").findings()[0], &["tool1", "tool2", "tool5"]);
}
