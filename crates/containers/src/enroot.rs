//! Images that Enroot imported, as Pyxis and CSCS's container engine run them.
//!
//! Their variables are in `/etc/environment`, which Apptainer would not read. What is bound is up to the site's hooks.

use std::path::Path;

use hpcdoctor_model::Report;

use crate::Image;
use crate::apptainer::lines_of;
use crate::checks::{is_of_image_alone, leave_open};

const HOOKS: &str = "the image is Enroot's, and what the site's hooks and mounts add is not modelled";

/// The options under which Apptainer would give the image what Enroot does. `None` for any other image.
pub fn settings(image: &Image) -> Option<Vec<(String, String)>> {
    let lines = |file: &str| lines_of(&image.fs, Path::new(file));
    let has_start_script = lines("/etc/rc").iter().any(|line| line == ". /etc/rc.local");
    (has_start_script && !image.fs.exists(Path::new("/.singularity.d"))).then_some(())?;
    let mut settings = vec![("no-eval".into(), "true".into())];
    // `--env` would split a value that has an `=` of its own, and none of those bears on what is loaded.
    for line in lines("/etc/environment").iter().filter(|line| line.matches('=').count() == 1) {
        if line.strip_prefix("NVIDIA_VISIBLE_DEVICES=").is_some_and(|devices| devices != "void") {
            settings.push(("nv".into(), "true".into()));
        }
        settings.push(("env".into(), line.replace(['"', '\''], "")));
    }
    Some(settings)
}

/// Leaves what holds under any runtime, without the fixes that are Apptainer's.
pub fn retell(report: &mut Report) {
    for mut finding in std::mem::take(&mut report.findings) {
        if finding.rule.starts_with("container/") && !is_of_image_alone(&finding) {
            leave_open(report, &finding, HOOKS);
            continue;
        }
        finding.fixes.retain(|fix| fix.command.is_none() && !fix.summary.contains("APPTAINER"));
        report.findings.push(finding);
    }
    report.leave_unchecked("the site's own binds", HOOKS);
}
