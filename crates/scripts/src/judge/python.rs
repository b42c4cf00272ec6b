//! A start whose program is Python, or a script for it.

use std::path::Path;

use hpcdoctor_model::{EnvChange, Evidence, Fact, Report, Severity};

use super::programs::{is_application, remembered};
use crate::context::Context;
use crate::shell::base_name;
use crate::trace::{DOUBT, Start};

/// `None` for any other program, and for one that is not found.
pub fn judge(context: &Context, start: &Start) -> Option<Report> {
    let word = start.words.first()?;
    let is_findable = word.contains('/') || !matches!(start.scene.env.fact("PATH"), Fact::Unknown(_));
    let is_named = hpcdoctor_python::is_python_command(base_name(word));
    let on_path = || (is_findable && (is_named || is_application(start))).then(|| start.scene.which(word))?;
    let program = start.program.compiled().map(Path::to_owned).or_else(on_path)?;
    if !is_named && !hpcdoctor_python::is_script(&program, &context.head(&program)) {
        return None;
    }
    // With no module tool, the names in the script still tell which MPI it loads.
    let is_by_name = context.scene.modules.flavor().is_none() && !start.named_modules.is_empty();
    let named = is_by_name.then(|| EnvChange::set("LOADEDMODULES", start.named_modules.join(":")));
    let scene = start.scene.changed(named.as_slice());
    let mut report = remembered(context, &scene, Path::new(&start.words.join("\0")), || {
        hpcdoctor_python::check_command(&scene, Some(&program), &start.words).unwrap_or_default()
    });
    let missing = report.findings.iter_mut().filter(|finding| finding.rule.starts_with("modules/python-package-"));
    for finding in missing.filter(|finding| finding.is_error() && start.may_follow_new_code) {
        finding.severity = Severity::Warning;
        finding.evidence.push(Evidence::statement(format!("{DOUBT}an earlier command of the job may put it there")));
    }
    Some(report)
}
