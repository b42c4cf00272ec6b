//! A launcher's `libpmi.so.0` ahead of Cray's. Slurm's library is the real one; Cray's is a stand-in.

use hpcdoctor_lab::{Lab, follow_manual, tool};

use crate::{assert_fails_until_fixed, assert_mentions, check};

const RULE: &str = "loader/shadowed-library";
const LOGIN: &str = "export LD_LIBRARY_PATH=$LAB/opt/cray/pe/pmi/lib;";
const LAUNCHED: &str = "export LD_LIBRARY_PATH=$LAB/slurm/lib:$LAB/opt/cray/pe/pmi/lib;";

fn site() -> Lab {
    let lab = Lab::new();
    lab.library("opt/cray/pe/pmi/lib/libpmi.so.0", "int PMI_Allgather() { return 0; }", "");
    lab.library("libregent.so", "int start() { return PMI_Allgather(); }", "opt/cray/pe/pmi/lib/libpmi.so.0");
    lab.program(
        "app",
        "int main() { return start(); }",
        "libregent.so -Wl,-rpath,$LAB,-rpath-link,opt/cray/pe/pmi/lib",
    );
    lab.must(&format!(
        "mkdir -p slurm/lib; cp {}/usr/lib/*/libpmi.so.0 slurm/lib; {LOGIN} ./app",
        tool("slurm-pmi").display()
    ));
    lab
}

#[test]
fn check_names_both_libraries_and_each_checked_fix_works() {
    let lab = site();
    let finding = assert_fails_until_fixed(&lab, LAUNCHED, RULE);
    assert_eq!(finding["title"], "Slurm's libpmi.so.0 is loaded in place of Cray's, and lacks PMI_Allgather");
    assert_mentions(&finding, &["slurm/lib/libpmi.so.0", "pmi/lib/libpmi.so.0", "--disable-new-dtags"]);
    let lasting = &check(&lab, LAUNCHED, "./app").checked_fixes(RULE)[1];
    lab.must(&format!("{lasting}; {LAUNCHED} ./app"));
    assert_eq!(check(&lab, LAUNCHED, "./app").rules("error"), [""; 0]);
}

#[test]
fn a_cray_module_counts_although_the_loader_ignores_its_variable() {
    let setting = "export LD_LIBRARY_PATH=$LAB/slurm/lib CRAY_LD_LIBRARY_PATH=$LAB/opt/cray/pe/pmi/lib;";
    assert_mentions(&assert_fails_until_fixed(&site(), setting, RULE), &["only in CRAY_LD_LIBRARY_PATH"]);
}

#[test]
fn explain_joins_the_log_and_the_program_in_any_environment() {
    let lab = site();
    lab.run(&format!("{LAUNCHED} (echo starting; ./app) >job.out 2>&1"));
    for (setting, telling) in [(LAUNCHED, "passed over"), (LOGIN, "the job's environment or node differed")] {
        let ran = lab.run(&format!("{setting} hpcdoctor explain --format json job.out"));
        assert_eq!(ran.rules("error"), [RULE]);
        assert_eq!(ran.finding(RULE)["evidence"][0]["line"], 2);
        assert_mentions(&ran.finding(RULE), &["slurm/lib/libpmi.so.0", "pmi/lib/libpmi.so.0", telling]);
        lab.must(&format!("{LAUNCHED} {}; ./app", ran.checked_fixes(RULE)[0]));
    }
}

#[test]
fn a_log_about_another_program_of_the_same_name_is_not_judged_here() {
    let lab = site();
    lab.write("job.out", "./app: symbol lookup error: ./app: undefined symbol: H5Fopen\n");
    let finding =
        lab.run(&format!("{LAUNCHED} hpcdoctor explain --format json job.out")).finding("loader/missing-symbol");
    assert!(!finding.to_string().contains("libpmi"), "{finding:#}");
}

#[test]
fn the_manual_holds() {
    let lab = Lab::new();
    lab.library("cray/libpmi.so.0", "int PMI_Allgather() { return 0; }", "");
    lab.library("flux/libpmi.so.0", "int flux_pmi_library;", "");
    lab.program("app", "int main() { return PMI_Allgather(); }", "cray/libpmi.so.0");
    follow_manual("libraries.md", |script| lab.run(&format!("export LD_LIBRARY_PATH=$LAB/flux:$LAB/cray; {script}")));
}

#[test]
fn the_bundled_example_fails_and_is_cured() {
    let output = Lab::new().must("TMPDIR=$LAB $REPO/examples/shadowed-pmi");
    for part in
        ["undefined symbol: PMI_Allgather", "Flux's libpmi.so.0 is loaded in place of Cray's", "all ranks gathered"]
    {
        assert!(output.contains(part), "{output}");
    }
}
