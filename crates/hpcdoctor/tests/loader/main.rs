//! The loader model and its rules, against real ELF files and the real loader.

mod awkward;
mod bad_input;
mod deps;
mod faults;
mod fixes;
mod graphs;
mod limits;
mod oracle;
mod pmi;
mod releases;
mod system;
mod trees;

use hpcdoctor_lab::{Lab, Ran};

/// Goes before a command. Root reads and writes everything unless it gives up that right.
const AS_A_USER: &str = "$([ $UID != 0 ] || echo setpriv --bounding-set=-dac_override,-dac_read_search)";

/// `./app`, which calls `greet` in `lib/libgreet.so.1` and has no way to find it.
fn app_without_its_library() -> Lab {
    let lab = Lab::new();
    lab.library("lib/libgreet.so.1", "int greet() { return 0; }", "");
    lab.program("app", "int main() { return greet(); }", "lib/libgreet.so.1");
    lab
}

/// `setting` is bash that comes before the command.
fn check(lab: &Lab, setting: &str, arguments: &str) -> Ran {
    lab.run(&format!("{setting} hpcdoctor check --format json {arguments}"))
}

/// Shows that `./app` really fails, and really runs after the first checked fix of `rule`.
#[track_caller]
fn assert_fails_until_fixed(lab: &Lab, setting: &str, rule: &str) -> serde_json::Value {
    assert_ne!(lab.run(&format!("{setting} ./app")).status, Some(0));
    let ran = check(lab, setting, "./app");
    assert_eq!(ran.status, Some(1), "{ran:#?}");
    lab.must(&format!("{setting} {}; ./app", ran.checked_fixes(rule)[0]));
    ran.finding(rule)
}

#[track_caller]
fn assert_mentions(finding: &serde_json::Value, parts: &[&str]) {
    let text = format!("{finding:#}");
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in {text}"));
}
