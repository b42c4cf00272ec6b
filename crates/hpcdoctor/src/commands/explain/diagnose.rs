//! Joins what the logs say with the version tables and, if they are this machine's, with the machine.

use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use hpcdoctor_check::{Scene, stack};
use hpcdoctor_logs::{Diagnosis, Explainer, Log, Options};
use hpcdoctor_model::{Fact, Facts, Finding, Report, Severity};
use hpcdoctor_rules::Catalog;

use super::whose::{self, Whose};
use super::{confirm, python};
use crate::session::Session;

/// The facts that describe a node, and so hold whatever modules a job loaded.
const OF_THE_NODE: [&str; 8] =
    ["site", "node", "gpu", "gpu_vendor", "gpu_module", "network", "amdgpu_driver", "nvidia_driver"];

#[derive(Default)]
pub struct Inquiry<'a> {
    pub good: &'a [Log],
    pub log_only: bool,
    /// The caller knows that the logs are of this machine and this user.
    pub is_ours: bool,
    /// Whether the run failed, for a caller that saw its exit status.
    pub failed: Option<bool>,
}

pub fn diagnose(session: &Session, explainer: &Explainer, logs: &[Log], inquiry: &Inquiry) -> Result<Report> {
    let explain = |facts| {
        explainer
            .explain(logs, &Options { good: inquiry.good, facts, failed: inquiry.failed, ignore: session.ignored() })
    };
    let catalog = session.catalog()?;
    let alone = explain(Facts::default());
    if inquiry.log_only || alone.report.findings.is_empty() {
        return Ok(with_version_rules(alone, &catalog, Facts::default()));
    }
    let scene = session.scene()?;
    let options = &session.options;
    let is_described = options.env.is_some() || options.snapshot.is_some();
    let whose = if inquiry.is_ours || options.root.is_some() {
        Whose::Ours
    } else if logs.iter().any(is_anothers_file) {
        Whose::Foreign("another user owns it".into())
    } else {
        whose::of(logs, &alone.report, &scene)
    };
    let is_ours = matches!(whose, Whose::Ours);
    let facts = match (is_described, is_ours || options.site.is_some() || options.gpu.is_some()) {
        (true, _) => stack::facts(&scene),
        // The job's own variables and modules may not have been this shell's.
        (false, true) => {
            only(&stack::facts(&scene), |name| OF_THE_NODE.contains(&name) || (is_ours && !name.contains('.')))
        }
        (false, false) => Facts::default(),
    };
    let of_node = only(&facts, |name| is_described || OF_THE_NODE.contains(&name));
    let mut diagnosis = if facts.iter().next().is_some() { explain(facts) } else { alone };
    match (whose, &scene.elsewhere) {
        (Whose::Foreign(why), _) => diagnosis.report.leave_unchecked(
            "this machine and shell",
            format!("the log seems to come from elsewhere: {why}. Pass --root or --env to supply that machine's"),
        ),
        (_, Some(why)) => diagnosis.report.leave_unchecked("the files that the log names", why),
        (_, None) => confirm_all(&mut diagnosis, &scene, logs),
    }
    Ok(with_version_rules(diagnosis, &catalog, of_node))
}

fn is_anothers_file(log: &Log) -> bool {
    std::fs::metadata(&log.name).is_ok_and(|file| file.is_file() && file.uid() != rustix::process::getuid().as_raw())
}

fn only(facts: &Facts, is_wanted: impl Fn(&str) -> bool) -> Facts {
    let mut kept = Facts::default();
    for (name, values) in facts.iter().filter(|(name, values)| is_wanted(name) && matches!(values, Fact::Known(_))) {
        kept.insert(name, values.clone());
        facts.evidence(name).iter().for_each(|evidence| kept.cite(name, evidence.clone()));
    }
    kept
}

fn confirm_all(diagnosis: &mut Diagnosis, scene: &Scene, logs: &[Log]) {
    let findings = std::mem::take(&mut diagnosis.report.findings).into_iter().zip(&diagnosis.values);
    for (finding, values) in findings {
        if let Some(traced) = finding.is_error().then(|| python::traced(scene, logs, &finding, values)).flatten() {
            traced.into_iter().for_each(|finding| diagnosis.report.add(finding));
            continue;
        }
        diagnosis.report.add(if finding.is_error() { confirm::with_machine(scene, finding, values) } else { finding });
    }
}

/// Versions that do not go together rank after the failure, which they are not shown to have caused.
fn with_version_rules(diagnosis: Diagnosis, catalog: &Catalog, mut facts: Facts) -> Report {
    let Diagnosis { mut report, facts: shown, .. } = diagnosis;
    facts.extend(shown);
    for mut finding in stack::check_versions(catalog, &facts).findings {
        finding
            .evidence
            .dedup_by(|one, other| one.line.is_some() && (one.line, &one.path) == (other.line, &other.path));
        let is_from_log = finding.evidence.iter().any(|evidence| evidence.line.is_some());
        if (is_from_log || report.has_error()) && report.findings.iter().all(|known| known.rule != finding.rule) {
            report.findings.push(Finding { severity: finding.severity.max(Severity::Warning), ..finding });
        }
    }
    report
}
