//! `hpcdoctor explain`, from the outside.

mod fallback;
mod healthy;
mod machine;
mod ranking;
mod reading;
mod real_tools;
mod rule_files;
mod whole_jobs;
mod wrapping;

use hpcdoctor_lab::{Lab, Ran};
use serde_json::Value;

/// A job that fails for a reason that a built-in rule knows, on its second line.
const NO_VNI: &str = "\
Invoking Legion on 2 rank(s)
*** FATAL ERROR (proc 0): in gasnetc_ofi_init() at gasnet_ofi.c:946: fi_domain failed: -38(Function not implemented)
*** NOTICE (proc 0): Before reporting bugs, run with GASNET_BACKTRACE=1
srun: error: nid001234: tasks 0-1: Aborted
srun: Terminating StepId=1234567.0
";

/// Explains the file `log` by itself.
fn explain(lab: &Lab, options: &str) -> Ran {
    lab.run(&format!("hpcdoctor explain --log-only --format json {options} log"))
}

fn explain_text(log: impl AsRef<[u8]>) -> Ran {
    let lab = Lab::new();
    lab.write("log", log);
    explain(&lab, "")
}

#[track_caller]
fn first(ran: &Ran) -> Value {
    ran.findings().into_iter().next().unwrap_or_else(|| panic!("no finding: {ran:#?}"))
}

/// The line that the first finding cites first.
#[track_caller]
fn lead(ran: &Ran) -> String {
    first(ran)["evidence"][0]["text"].as_str().unwrap().into()
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
