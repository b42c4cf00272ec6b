//! Merges what a log says with what its script shows.

use hpcdoctor_model::{Confidence, Finding, Layer, Report, Severity};

use crate::shell::{base_name, is_among};
use crate::source::find_word;

pub fn merge(mut log: Report, mut script: Report) -> Report {
    let has_failed = log.has_error();
    for logged in log.findings.iter_mut().filter(|finding| finding.severity != Severity::Note) {
        let scored =
            script.findings.iter().enumerate().map(|(index, found)| (kinship(logged, found), std::cmp::Reverse(index)));
        if let Some((_, std::cmp::Reverse(index))) = scored.filter(|(score, _)| *score > 0).max() {
            *logged = joined(logged, script.findings.remove(index));
        }
    }
    // The log shows how far the job really got, so the script's other errors lead only where it names no cause.
    let names_cause = log.findings.first().is_some_and(|first| {
        first.is_error() && first.confidence != Confidence::Possible && !first.rule.ends_with("/unrecognised")
    });
    let (mut errors, others): (Vec<Finding>, Vec<Finding>) = script.findings.drain(..).partition(Finding::is_error);
    // A launcher that refuses a size says so, and the command that submitted the job may have given other sizes.
    for finding in errors.iter_mut().filter(|finding| !has_failed || finding.rule.contains("/too-many-")) {
        finding.severity = Severity::Warning;
    }
    let at = if has_failed && !names_cause { 0 } else { log.findings.len() };
    log.findings.splice(at..at, errors);
    log.findings.extend(others);
    log.findings.sort_by_key(|finding| finding.severity);
    log.absorb(Report { tables: Vec::new(), ..script });
    log
}

/// How surely both are one fault; 0 if they are not.
fn kinship(logged: &Finding, found: &Finding) -> usize {
    let quoted =
        logged.evidence.iter().filter(|evidence| evidence.line.is_some()).map(|evidence| evidence.text.as_str());
    let message = quoted.collect::<Vec<_>>().join("\n");
    // Names of files, symbols, variables and modules, unlike plain words, have such marks.
    let is_name = |word: &&str| word.len() > 3 && word.contains(['_', '.', '/']);
    let words = found.title.split([' ', ',', '`']).map(|word| word.trim_end_matches(':').trim_start_matches("./"));
    let subjects =
        if found.layer == Layer::Modules { words.take(1).collect::<Vec<_>>() } else { words.filter(is_name).collect() };
    let shared = subjects.iter().filter(|name| find_word(&message, name).is_some()).count();
    let is_about = |finding: &Finding, names: &str| is_among(base_name(&finding.rule), names);
    let same_topic = TOPICS.iter().any(|(in_log, in_script)| is_about(logged, in_log) && is_about(found, in_script));
    let is_related = logged.layer == found.layer || found.is_error();
    match logged.rule == found.rule {
        true if shared > 0 || subjects.is_empty() || logged.layer != Layer::Loader => 4 + shared,
        _ if is_related && shared > 0 && found.severity != Severity::Note => 1 + shared + usize::from(same_topic),
        _ => same_topic.into(),
    }
}

/// Rules that see one fault from the log and from the script, perhaps with no name in common.
const TOPICS: &[(&str, &str)] = &[
    ("step-too-large not-enough-slots no-such-nodes", "too-many-nodes too-many-tasks too-many-cores too-many-gpus"),
    ("invalid-gres", "too-many-gpus"),
    ("bad-script bad-interpreter", "script-crlf script-without-interpreter"),
    ("bad-option", "directive-mistyped"),
    ("threads-share-cores", "threads-exceed-cores"),
    ("program-not-found", "missing-program"),
    ("program-not-executable", "cannot-execute"),
    ("no-code-for-device no-kernel-image", "no-code-for-gpu"),
    ("xnack-off", "unified-memory-without-xnack xnack-mismatch"),
];

/// The script's finding says more, and the log shows that it happened.
fn joined(logged: &Finding, mut found: Finding) -> Finding {
    found.severity = logged.severity.min(found.severity);
    found.confidence = logged.confidence.min(found.confidence);
    found.evidence.retain(|evidence| !evidence.text.starts_with(crate::trace::DOUBT));
    found.evidence.splice(0..0, logged.evidence.iter().filter(|evidence| evidence.line.is_some()).cloned());
    if !found.fixes.iter().any(|fix| fix.verified) {
        let own = found.fixes.clone();
        // What worked in this shell need not work where the script starts the program.
        let others = logged.fixes.iter().filter(|fix| own.iter().all(|known| known.summary != fix.summary));
        found.fixes.extend(others.map(|fix| hpcdoctor_model::Fix { verified: false, ..fix.clone() }));
    }
    let new_sources: Vec<String> =
        logged.sources.iter().filter(|source| !found.sources.contains(source)).cloned().collect();
    found.sources.extend(new_sources);
    found
}
