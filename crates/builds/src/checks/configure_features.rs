//! Features that were asked for and that `configure` left out, with the probes that failed.

use std::collections::{BTreeSet, HashMap};

use hpcdoctor_check::Scene;
use hpcdoctor_model::{Evidence, Facts, Finding, Report, Severity};

use super::configure_options::Choice;
use crate::read::config_log::{ConfigLog, Message, Probe};

const MOST_PROBES: usize = 4;
const REFUSALS: [&str; 11] = [
    "disabl",
    "not found",
    "cannot",
    "can't",
    "could not",
    "unable",
    "not available",
    "not be built",
    "not building",
    "missing",
    "skipping",
];

pub fn check(scene: &Scene, log: &ConfigLog, report: &mut Report) {
    let fatal = log.messages.iter().rfind(|message| message.text.starts_with("error: ")).filter(|_| log.has_failed);
    let mut explains_failure = false;
    for choice in Choice::all(log).filter(|choice| choice.is_wanted && choice.name.len() > 1) {
        let Some((failed, verdict)) = dropped(log, &choice.name.to_lowercase()) else { continue };
        // An option that was ignored is the cause; the probes only show its effect.
        let is_about_it = |known: &&mut Finding| known.title.starts_with(&format!("{} ", choice.option));
        if let Some(ignored) = report.findings.iter_mut().find(is_about_it) {
            ignored.evidence.extend(failed.iter().take(1).flat_map(|probe| cite(probe)));
            continue;
        }
        let first_error = failed.iter().find_map(|probe| probe.error.as_ref()).map(|place| place.cite("").text);
        let mut values = Facts::default().with("option", choice.option).with("feature", choice.name);
        first_error.iter().for_each(|error| {
            values.set("error", error.split_once("error: ").map_or(&**error, |(_, what)| what).trim())
        });
        let mut finding = scene
            .catalog
            .finding("build/configure-dropped-feature", &values)
            .citing(failed.iter().take(MOST_PROBES).flat_map(|probe| cite(probe)));
        finding.evidence.extend(
            verdict.map(|message| message.place.cite("")).into_iter().chain([log.command_place.cite(choice.option)]),
        );
        if fatal.zip(verdict).is_some_and(|(fatal, verdict)| fatal.position == verdict.position) {
            (finding.severity, explains_failure) = (Severity::Error, true);
        }
        report.add(finding);
    }
    if let Some(fatal) = fatal.filter(|_| !explains_failure) {
        // "See `config.log' for more details" is logged as an error of its own.
        let is_cause = |message: &&Message| {
            message.position == fatal.position
                && message.text.starts_with("error: ")
                && !message.text.starts_with("error: in ")
        };
        let cause = log.messages.iter().find(is_cause).unwrap_or(fatal);
        let last = log.probes[..fatal.position].last().filter(|probe| probe.has_failed());
        let finding = scene
            .catalog
            .finding("build/configure-stopped", &Facts::default().with("message", &cause.text["error: ".len()..]));
        report.add(finding.citing(last.into_iter().flat_map(cite)).citing([cause.place.cite("")]));
    }
}

fn cite(probe: &Probe) -> Option<Evidence> {
    Some(probe.error.as_ref().map_or_else(
        || probe.place.cite("").labelled("no"),
        |error| error.cite("").labelled(format!("checking {}", probe.subject)),
    ))
}

/// Whether `text` names the feature, as `foo` is named by `libfoo`, `-lfoo`, `foo.h` and `foo_init`.
fn names(text: &str, feature: &str) -> bool {
    let text = text.to_lowercase();
    text.match_indices(feature).any(|(at, _)| {
        let before = text[..at].trim_end_matches("lib").trim_end_matches("-l");
        !before.ends_with(char::is_alphanumeric) && !text[at + feature.len()..].starts_with(char::is_alphabetic)
    })
}

/// The failed probes behind a dropped feature, and the message that gives it up.
fn dropped<'a>(log: &'a ConfigLog, option: &str) -> Option<(Vec<&'a Probe>, Option<&'a Message>)> {
    let feature = option.strip_prefix("lib").filter(|rest| !rest.is_empty()).unwrap_or(option);
    let capitals = feature.to_uppercase().replace('-', "_");
    let macros = ["HAVE_", "HAVE_LIB", "USE_", "WITH_", "ENABLE_"].map(|start| format!("{start}{capitals}"));
    let defined = |value: &str| {
        log.defines.iter().any(|(name, given)| given == value && macros.iter().any(|ending| name.ends_with(ending)))
    };
    if defined("1") {
        return None;
    }
    let about: Vec<&Message> = log
        .messages
        .iter()
        .filter(|message| names(&message.text, feature) && !message.text.contains("unrecognized options"))
        .collect();
    let verdict =
        about.last().copied().filter(|message| REFUSALS.iter().any(|word| message.text.to_lowercase().contains(word)));
    // A heading such as "*** Configuring cxi provider" opens the feature's own probes, whatever they are called.
    let heading = about.iter().find(|message| message.text.to_lowercase().contains("configuring"));
    let own: Vec<&Probe> = match heading.zip(verdict).filter(|(heading, verdict)| heading.position < verdict.position) {
        Some((heading, verdict)) => log.probes[heading.position..verdict.position].iter().collect(),
        None => log.probes.iter().filter(|probe| names(&probe.subject, feature)).collect(),
    };
    // Before Autoconf 2.70 a header is tried in three steps, and only the first shows the error.
    let own: Vec<&Probe> = own.into_iter().filter(|probe| !probe.subject.ends_with(" presence")).collect();
    let subject = |probe: &'a Probe| probe.subject.trim_start_matches("for ").trim_end_matches(" usability");
    // The first failure of each subject, unless a later try has passed.
    let mut failures = HashMap::new();
    for (index, probe) in own.iter().enumerate() {
        if probe.has_failed() {
            failures.entry(subject(probe)).or_insert(index);
        } else {
            failures.remove(subject(probe));
        }
    }
    let mut failed = Vec::from_iter(BTreeSet::from_iter(failures.into_values()).into_iter().map(|index| own[index]));
    let all_failed = |holds: &dyn Fn(&Probe) -> bool| {
        own.iter().any(|probe| holds(probe)) && own.iter().filter(|probe| holds(probe)).all(|probe| probe.has_failed())
    };
    let is_library = |probe: &Probe| probe.subject.contains(" -l") || probe.subject.contains("library containing");
    let is_header = |probe: &Probe| subject_is_header(&probe.subject);
    let has_library = own.iter().any(|probe| is_library(probe) && !probe.has_failed());
    let lacks_a_part = all_failed(&is_library)
        || all_failed(&is_header) && !has_library
        || all_failed(&|_| true) && failed.iter().any(|probe| probe.error.is_some());
    // The probe just before a verdict is its reason, even under another name.
    if failed.is_empty() && own.is_empty() {
        failed.extend(
            verdict.and_then(|verdict| log.probes[..verdict.position].last()).filter(|probe| probe.has_failed()),
        );
    }
    failed.sort_by_key(|probe| probe.error.is_none());
    (!failed.is_empty() && (verdict.is_some() || lacks_a_part || defined("0"))).then_some((failed, verdict))
}

fn subject_is_header(subject: &str) -> bool {
    subject.trim_end_matches(" usability").ends_with(".h")
}
