//! Damaged files and odd file systems: a clear message, and the rest is still checked.

use std::path::Path;

use hpcdoctor_elf::{Launch, Loader, Start};
use hpcdoctor_fs::Fs;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::{AS_A_USER, app_without_its_library, assert_mentions, check};

#[test]
fn each_bad_input_is_named_and_the_others_are_still_checked() {
    let lab = app_without_its_library();
    lab.must("head -c 3000 app >cut; head -c 20 app >stub; mkfifo fifo; ln -s loop loop; : >empty");
    for (name, why) in [
        ("cut", "cut short"),
        ("stub", "cut short"),
        ("fifo", "not a regular file"),
        ("loop", "symbolic links"),
        ("none", "No such file"),
    ] {
        for command in ["check", "deps"] {
            let alone = lab.run(&format!("timeout 60 hpcdoctor {command} {name}"));
            assert!(alone.status == Some(2) && alone.stderr.contains(name) && alone.stderr.contains(why), "{alone:#?}");
        }
        assert_eq!(check(&lab, "", &format!("{name} app")).rules("error"), ["loader/missing-library"]);
    }
    assert_mentions(&check(&lab, "", ".").json(), &["cut short", "loader/missing-library"]);
}

#[test]
fn a_bad_file_in_a_librarys_place_is_a_finding() {
    for (make, why) in [
        ("mkfifo", "not a regular file"),
        ("mkdir", "Is a directory"),
        ("head -c 9000 lib/* >", "cut short"),
        ("ln -s libgreet.so.1", "symbolic links"),
    ] {
        let lab = app_without_its_library();
        lab.must(&format!("mkdir bad; {make} bad/libgreet.so.1"));
        let ran = check(&lab, "LD_LIBRARY_PATH=$LAB/bad:$LAB/lib timeout 60", "app");
        assert_eq!(ran.status, Some(1));
        assert_mentions(&ran.findings()[0], &[why]);
    }
}

#[test]
fn an_unreadable_folder_is_named() {
    let lab = app_without_its_library();
    lab.must("mkdir closed; chmod 0 closed; chmod 111 lib");
    let ran = check(&lab, &format!("LD_LIBRARY_PATH=$LAB/closed:$LAB/lib {AS_A_USER}"), ".");
    assert!(
        ran.status == Some(2) && ran.stderr.contains("closed: Permission denied") && ran.findings().is_empty(),
        "{ran:#?}"
    );
    lab.must("chmod 755 closed lib");
}

#[test]
fn a_closed_folder_on_the_path_is_evidence_for_us_and_proves_nothing_for_others() {
    let lab = app_without_its_library();
    lab.must("mkdir closed; mv lib closed; chmod 0 closed");
    let finding =
        check(&lab, &format!("LD_LIBRARY_PATH=closed/lib {AS_A_USER}"), "app").finding("loader/missing-library");
    assert_mentions(&finding, &["closed/lib/libgreet.so.1, as you may not open it"]);
    lab.must("printf '%s\\n' PATH=/bin LD_LIBRARY_PATH=$LAB/closed >theirs");
    assert_eq!(check(&lab, AS_A_USER, "--env theirs app").status, Some(0));
    lab.must("chmod 755 closed");
}

#[test]
fn a_cycle_loads_each_library_once() {
    let lab = app_without_its_library();
    lab.library("lib/libback.so", "int back;", "lib/libgreet.so.1");
    lab.library("lib/libgreet.so.1", "int greet() { return 0; }", "lib/libback.so");
    let tree = lab.must("export LD_LIBRARY_PATH=$LAB/lib; ./app; hpcdoctor check app >&2; hpcdoctor deps app");
    assert_eq!(tree.matches("libgreet.so.1 =>").count(), 1);
}

#[test]
fn a_corrupt_library_is_loaded_or_refused_with_a_reason() {
    let lab = app_without_its_library();
    lab.must("echo 'V1 { *; };' >map");
    lab.library(
        "lib/libgreet.so.1",
        "int greet() { return puts(0); }",
        "-s -Wl,--version-script,map,-z,noseparate-code,-z,norelro",
    );
    let healthy = std::fs::read(lab.path("lib/libgreet.so.1")).unwrap();
    let env = [("LD_LIBRARY_PATH", "lib")].into_iter().collect();
    let config =
        ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() };
    let edits = prop::collection::vec((0..healthy.len(), prop_oneof![Just(0), Just(255), any::<u8>()]), 1..12);
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut bytes = healthy.clone();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        lab.write("lib/libgreet.so.1", bytes);
        let launch =
            Launch { program: Path::new("app"), env: &env, cwd: lab.root(), start: Start::Plain, patched: None };
        let process = Loader::new(Fs::host()).start(launch).unwrap();
        let mut faulty = process
            .unbound()
            .into_iter()
            .map(|missing| missing.object)
            .chain(process.unmet_versions().into_iter().map(|unmet| unmet.object));
        prop_assert!(faulty.all(|object| object < process.objects.len()));
        let is_refused = process
            .unmet
            .iter()
            .any(|unmet| unmet.name == "libgreet.so.1" && (unmet.obstacle.is_some() || !unmet.passed.is_empty()));
        prop_assert!(is_refused || process.answering_to("libgreet.so.1").is_some());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_folder_whose_name_is_not_utf_8_raises_no_alarm() {
    let lab = app_without_its_library();
    lab.must(r"mkdir $'caf\xe9'; mv lib $'caf\xe9'; patchelf --set-rpath '$ORIGIN/lib' app --output $'caf\xe9/app'");
    for (setting, program) in [("LD_LIBRARY_PATH=$(echo caf*)/lib", "./app"), ("", "caf*/app")] {
        lab.must(&format!("chmod +x {program}; {setting} {program}"));
        let ran = check(&lab, setting, program);
        assert_eq!(ran.status, Some(0));
        assert_mentions(&ran.json()["unchecked"], &["is not UTF-8"]);
    }
}
