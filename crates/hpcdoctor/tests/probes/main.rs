//! `probe`, against real libfabrics, OpenMP runtimes, compilers and launchers.

mod children;
mod compiler;
mod fabric;
mod headers;
mod mpi;
mod ompt;

use hpcdoctor_lab::{Lab, Ran, follow_manual};

const STAND_INS: &str = "$REPO/crates/hpcdoctor/tests/probes/stand-ins";

/// The rows of the report's table of this number.
fn rows(ran: &Ran, table: usize) -> Vec<Vec<String>> {
    serde_json::from_value(ran.json()["tables"][table]["rows"].clone()).unwrap_or_else(|_| panic!("{ran:#?}"))
}

/// The cells of the first table's row that starts with `name`.
#[track_caller]
fn cells(ran: &Ran, name: &str) -> Vec<String> {
    rows(ran, 0).into_iter().find(|row| row[0] == name).unwrap_or_else(|| panic!("no row {name}: {ran:#?}"))[1..].into()
}

#[track_caller]
fn assert_clean(ran: &Ran) {
    assert!(ran.status == Some(0) && ran.findings().is_empty(), "{ran:#?}");
}

#[track_caller]
fn assert_says(ran: &Ran, rule: &str, words: &str) {
    let finding = ran.finding(rule);
    assert!(finding.to_string().contains(words), "no `{words}` in {finding:#}");
}

/// `probe` fails with `rule` after `setting`, and is clean after the first fix that it checked, which is returned.
#[track_caller]
fn cure(lab: &Lab, setting: &str, probe: &str, rule: &str) -> String {
    let fix = lab.run(&format!("{setting}\n{probe} --format json")).checked_fixes(rule).remove(0);
    assert_clean(&lab.run(&format!("{setting}\n{fix}\n{probe} --format json")));
    fix
}

#[test]
fn with_no_name_all_run_from_a_noexec_tmp_and_no_launcher_is_started() {
    let lab = Lab::new();
    for launcher in ["srun", "salloc", "sbatch", "flux", "mpiexec"] {
        lab.write(&format!("bin/{launcher}"), "#!/bin/sh\necho $0 >>$LAB/started\n");
    }
    let ran = lab.run(
        "chmod +x bin/*; mkdir scratch; export PATH=$LAB/bin:$PATH TMPDIR=$LAB/scratch
        unshare -m sh -c 'mount -t tmpfs -o noexec none scratch && hpcdoctor probe --format json && ls -A scratch >left'",
    );
    assert_eq!((ran.status, ran.rules("warning")), (Some(0), vec![]), "{ran:#?}");
    assert_eq!(cells(&ran, "Fortran")[1..], ["ok", "ok", "ok"]);
    assert!(rows(&ran, 1).iter().any(|row| row.last().unwrap() == "registered"));
    assert_eq!(ran.checked_fixes("tool/runtime-without-ompt").len(), 1);
    let unchecked = ran.json()["unchecked"].as_array().unwrap().clone();
    assert!(unchecked.iter().any(|it| it["what"] == "MPI" && it["why"].to_string().contains("no allocation")));
    assert!(!lab.path("started").exists());
    assert_eq!(lab.read("left"), "");
}

#[test]
fn bad_input_gets_a_clear_error() {
    let lab = Lab::new();
    lab.write("text", "no program\n");
    for (arguments, words) in [
        ("fabric ./nosuch", "nosuch"),
        ("ompt text", "too short to be an ELF file"),
        ("mpi text", "too short to be an ELF file"),
        ("fabric --caps FI_NOPE", "FI_NOPE is none of FI_MSG"),
        ("headers nosuch", "nosuch: No such file"),
        ("headers -I nosuch", "no such folder"),
        ("headers --families text", "--families"),
        ("mpi -- srun -n2", "would request an allocation"),
        ("mpi -- salloc srun -n2", "a launch line starts with"),
        ("compiler --root .", "use `hpcdoctor check`"),
        ("--timeout 0", "--timeout"),
        ("fabrik", "the probes are compiler, headers, fabric, ompt, mpi and binding"),
    ] {
        let ran = lab.run(&format!("PATH=${{PATH%%:*}} CC=/usr/bin/gcc hpcdoctor probe {arguments}"));
        assert!(ran.status == Some(2) && ran.stderr.contains(words), "{arguments}: {ran:#?}");
    }
}

#[test]
fn the_manual_is_true() {
    follow_manual("probes.md", |script| Lab::new().run(script));
}
