//! The stored formats are a promise. If a test here fails after a change to a type, the change needs a new
//! version of the format, with new schemas and fixtures beside the old ones, which are never edited.

use hpcdoctor_lab::{Lab, repository};
use hpcdoctor_records::{Run, Snapshot};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::assert_has;

const SNAPSHOT: &str = include_str!("fixtures/snapshot-1.json");
const RUN: &str = include_str!("fixtures/run-1.json");

fn value(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write("snapshot.json", SNAPSHOT);
    lab.write("run.json", RUN);
    lab
}

#[test]
fn the_published_schemas_are_current() {
    for kind in ["snapshot", "run"] {
        let published = std::fs::read_to_string(repository().join(format!("docs/schemas/{kind}-1.json"))).unwrap();
        assert_eq!(Lab::new().must(&format!("hpcdoctor snapshot --schema {kind}")), published);
    }
}

#[test]
fn the_fixtures_open_whole() {
    assert_eq!(value(&Snapshot::parse(SNAPSHOT).unwrap().to_json()), value(SNAPSHOT));
    assert_eq!(value(&Run::parse(RUN).unwrap().to_json()), value(RUN));
    let ran = lab().run("hpcdoctor check /home/user/app --snapshot snapshot.json --env snapshot.json --format json");
    ran.finding("launcher/foreign-pmi-library");
    assert_has(&lab().run("hpcdoctor diff run.json snapshot.json").stdout, &["libpmi.so.0", "-> /usr/lib64/flux"]);
}

#[test]
fn a_newer_version_and_other_files_get_a_clear_message() {
    let lab = lab();
    lab.write("newer.json", r#"{"schema": 2, "kind": "snapshot", "node": "anything"}"#);
    lab.must("head -c 3000 snapshot.json >cut.json; hpcdoctor check --format json >findings.json; : >empty; truncate -s 17M huge");
    for (command, says) in [
        ("check --snapshot newer.json", "upgrade hpcdoctor"),
        ("check --env newer.json", "from a newer hpcdoctor"),
        ("diff snapshot.json newer.json", "newer.json: it is from a newer"),
        ("diff cut.json", "cut short"),
        ("diff findings.json", "not a snapshot"),
        ("diff huge", "limit of 16 MiB"),
        ("diff empty", "not a snapshot"),
        ("diff /usr/bin/true", "has not seen"),
        ("snapshot no-such-program", "No such file"),
        ("snapshot -o no/such/folder.json", "cannot write no/such/folder.json"),
    ] {
        let ran = lab.run(&format!("ulimit -v 1000000; hpcdoctor {command}"));
        assert_eq!(ran.status, Some(2), "{command}");
        assert_has(&ran.stderr, &[says]);
    }
}

#[test]
fn a_snapshot_from_a_jobs_output_or_a_mail_opens() {
    let lab = lab();
    lab.write(
        "mailed.txt",
        format!("\u{feff}srun: job 7 queued\n```json\n{SNAPSHOT}```\nthanks\n").replace('\n', "\r\n"),
    );
    assert_has(&lab.must("hpcdoctor diff snapshot.json mailed.txt"), &["No change found."]);
}

#[test]
fn a_failed_write_leaves_the_old_snapshot() {
    let lab = lab();
    let ran = lab.run("trap '' XFSZ; ulimit -f 1; hpcdoctor snapshot -o snapshot.json");
    assert_eq!((ran.status, lab.read("snapshot.json").as_str()), (Some(2), SNAPSHOT));
    assert_eq!(lab.must("ls -A"), "run.json\nsnapshot.json\n");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_snapshot_is_refused_or_judged(edits in prop::collection::vec((0..SNAPSHOT.len(), "[a-z0-9/.]"), 1..4)) {
        let mut bytes = SNAPSHOT.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, letter)| bytes[at] = letter.as_bytes()[0]);
        let lab = lab();
        lab.write("bad.json", bytes);
        let ran = lab.run("hpcdoctor check /home/user/app --snapshot bad.json --env bad.json; hpcdoctor diff bad.json run.json");
        prop_assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
    }
}
