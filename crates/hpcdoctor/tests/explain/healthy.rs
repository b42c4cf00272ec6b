//! Runs that went well, for all their alarming lines.

use crate::{explain_text, first};

#[test]
fn healthy_logs_give_no_error() {
    for case in include_str!("healthy.txt").trim_start_matches("=== ").split("\n=== ") {
        let (name, log) = case.split_once('\n').unwrap();
        let ran = explain_text(log);
        assert_eq!(ran.status, Some(0), "{name}\n{}", ran.stdout);
    }
}

#[test]
fn a_retry_that_fails_too_is_an_error() {
    let ran = explain_text("write: No space left on device, retrying\nwrite: No space left on device\n");
    assert_eq!((first(&ran)["rule"].as_str(), ran.status), (Some("io/disk-full"), Some(1)));
}

#[test]
fn a_fault_logged_as_a_warning_is_the_cause_of_a_run_that_fails() {
    let ran =
        explain_text("WARNING: cannot save: Disk quota exceeded\nsrun: error: n1: task 0: Exited with exit code 1\n");
    assert_eq!((first(&ran)["rule"].as_str(), first(&ran)["severity"].as_str()), (Some("io/quota"), Some("error")));
}

#[test]
fn a_failed_write_is_an_error_unless_the_run_goes_on() {
    let steps = String::from_iter((1..10).map(|step| format!("step {step} done\n")));
    let copy = "cp: error writing 'a.nc': Disk quota exceeded\n";
    assert_eq!(explain_text(copy).rules("error"), ["io/quota"]);
    assert_eq!(explain_text(format!("{copy}{steps}")).rules("warning"), ["io/quota"]);
    let fatal = "Fortran runtime error: Disk quota exceeded\n";
    assert_eq!(explain_text(format!("{fatal}{steps}")).rules("error"), ["io/quota"]);
}

#[test]
fn a_failure_is_not_taken_for_source_code_or_a_note() {
    for line in [
        "case cavity: ./app: error while loading shared libraries: libfoo.so: cannot open shared object file: No such file or directory",
        "2025-06-18 13:02:56 - ERROR - Notebook execution failed",
    ] {
        assert!(!explain_text(format!("starting\n{line}\n")).findings().is_empty(), "{line}");
    }
}
