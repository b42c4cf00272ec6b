//! The rules' own examples keep their diagnoses, however a job's output is dressed.

use std::path::Path;

use hpcdoctor_logs::{Explainer, Options};
use hpcdoctor_rules::{Catalog, Role};

fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.add_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../rules")).unwrap();
    catalog
}

/// Tries every `step`th example of an original failure.
fn assert_unchanged(step: usize, wrap: impl Fn(&str) -> String) {
    let catalog = catalog();
    let explainer = Explainer::new(&catalog);
    let lead = |log: &str| {
        let findings = explainer.explain_text("log", log, &Options::default()).report.findings;
        findings.first().map(|finding| finding.rule.clone())
    };
    let failures = catalog.rules().filter(|rule| rule.log.as_ref().is_some_and(|log| log.role <= Role::Symptom));
    let examples = failures.flat_map(|rule| &rule.examples).filter(|example| !example.quiet);
    let logs = Vec::from_iter(examples.filter_map(|example| example.log.as_deref()).step_by(step));
    assert!(logs.len() >= 400 / step);
    let changed =
        logs.iter().map(|log| (lead(log), lead(&wrap(log)), log)).filter(|(plain, wrapped, _)| plain != wrapped);
    let changed = Vec::from_iter(changed);
    assert!(changed.is_empty(), "{changed:#?}");
}

fn each_line(log: &str, dress: impl Fn(&str) -> String) -> String {
    log.lines().map(dress).collect()
}

#[test]
fn under_rank_labels_colours_and_crlf() {
    assert_unchanged(1, |log| each_line(log, |line| format!("  7: \x1b[1;31m{line}\x1b[0m\r\n")));
}

#[test]
fn under_the_labels_of_other_launchers() {
    for label in ["[1,3]<stderr>:", "nid001234 3: ", "[rank3]: ", "2025-01-02T03:04:05.678Z ", "(Worker pid=77) "] {
        assert_unchanged(1, |log| each_line(log, |line| format!("{label}{line}\n")));
    }
}

#[test]
fn repeated_over_512_ranks() {
    assert_unchanged(4, |log| each_line(log, |line| (0..512).map(|rank| format!("{rank:3}: {line}\n")).collect()));
}

#[test]
fn buried_in_a_million_lines() {
    let half: String = (0..500_000).map(|step| format!("step {step} residual 1.{step}e-7\n")).collect();
    assert_unchanged(40, |log| format!("{half}{log}\n{half}"));
}

#[test]
fn no_trigger_is_everyday_talk() {
    // A compiler's error has no fixed text but `: error: `.
    let talk = "relative error: a\nx.c:1:2: warning: unused variable 'n'\nError: a\nERROR: a\nWARNING: a\n\
                checking for a... no\n-- Looking for a - not found\ntest failed\nNCCL INFO Channel 00\n\
                [ 10%] Building CXX object a.o\nmake[1]: Entering directory '/a'\nMPI_Allreduce\nslurmstepd: a\n\
                relative error 1.0, memory in use on device 0, the iteration has converged";
    let catalog = catalog();
    let triggers = catalog.entries().iter().flat_map(|entry| entry.triggers().flatten().map(|text| (&entry.id, text)));
    let common = Vec::from_iter(triggers.filter(|(_, text)| talk.contains(text)));
    assert!(common.is_empty(), "{common:?}");
}
