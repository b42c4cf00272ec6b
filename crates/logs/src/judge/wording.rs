//! Turns ranked candidates into the report: what is shown, how grave it is, and what is left out.

use std::ops::Range;

use hpcdoctor_model::text::counted;
use hpcdoctor_model::{Evidence, Facts, Finding, Severity};
use hpcdoctor_rules::Role;

use super::candidate::{Candidate, Standing};
use super::fallback::{crash_site, error_stack, is_mild, shortened};
use super::ranking::{Ranked, Tier};
use super::tone::Tone;
use super::{Diagnosis, silence, specifics, survival};
use crate::log::{Direction, Line, Log};
use crate::tables::Kind;

const MOST_OTHER_PLACES: usize = 3;

pub(super) fn write(diagnosis: &mut Diagnosis, ranked: &[Ranked], facts: &Facts, logs: &[Log]) {
    let (mut following, mut ruled_out, mut has_probes) = (0, 0, false);
    for one @ Ranked { tier, candidate } in ranked {
        let is_known = candidate.role().is_some();
        // A vague line may be innocent, so the report of the failure itself stays beside it.
        let backs_up_hint =
            *tier == Tier::Consequence && ranked[0].tier == Tier::Hint && diagnosis.report.findings.len() == 1;
        if is_shown(one, diagnosis) || backs_up_hint {
            let mut finding = finding(candidate, facts);
            finding.severity = severity(one, diagnosis.failed);
            if is_beside_the_point(one, &ranked[0]) && diagnosis.report.has_error() {
                finding.severity = finding.severity.max(Severity::Warning);
            }
            if diagnosis.report.findings.is_empty() {
                add_leads(&mut finding, candidate, ranked);
            }
            diagnosis.report.findings.push(finding);
            diagnosis.values.push(candidate.values.clone());
            continue;
        }
        match (tier, candidate.standing) {
            (Tier::Harmless, Standing::InGoodRun) if candidate.role() != Some(Role::Noise) => ruled_out += 1,
            (Tier::Harmless, _) if is_known && !candidate.is_consequence() => {
                diagnosis.report.harmless.push(Finding { severity: Severity::Note, ..finding(candidate, facts) });
            }
            (Tier::Harmless, Standing::Probe) => has_probes |= candidate.kind() == Some(Kind::Fatal),
            (Tier::Consequence | Tier::Failure, _) => {
                following += candidate.tally.count as usize;
                diagnosis.consequences.extend(is_known.then(|| finding(candidate, facts)));
            }
            _ => {}
        }
    }
    let report = &mut diagnosis.report;
    if following > 0 && report.has_error() {
        let verb = if following == 1 { "follows" } else { "follow" };
        report.remarks.push(format!("{} probably {verb} from this.", counted(following, "other error")));
    }
    if report.findings.is_empty() {
        let lines = logs.iter().map(Log::line_count).sum::<u64>() as usize;
        report.remarks.push(format!("Nothing in {} shows a failure.", counted(lines, "line")));
    }
    if ruled_out > 0 {
        report.remarks.push(format!("Ruled out: {} that the good run also has.", counted(ruled_out, "message")));
    }
    if has_probes && !report.has_error() {
        report.remarks.push("The errors in configure probes are answers, not failures.".into());
    }
    for log in logs {
        if let Some(why) = &log.cut_short {
            report.unreadable.push(format!("{}: cannot be read after line {}: {why}", log.name, log.line_count()));
        }
    }
}

/// Every recognised cause is shown, and of the rest only as much as it takes to have an answer.
fn is_shown(Ranked { tier, candidate }: &Ranked, diagnosis: &Diagnosis) -> bool {
    let (is_first, has_error) = (diagnosis.report.findings.is_empty(), diagnosis.report.has_error());
    let lacks_error = diagnosis.failed && !has_error;

    let is_only_guessed = || diagnosis.report.findings.iter().all(|finding| finding.rule.ends_with("/unrecognised"));
    match tier {
        Tier::Cause | Tier::Survivable | Tier::Warning => true,
        Tier::Survived => candidate.role().is_some(),
        Tier::Failure => !has_error && (is_first || lacks_error) || (candidate.role().is_some() && is_only_guessed()),
        Tier::Complaint | Tier::Consequence => is_first || lacks_error,
        Tier::Undecided => is_first,
        Tier::Hint => {
            is_first && (diagnosis.failed || (candidate.is_last_word(2) && !is_mild(candidate.line.message())))
        }
        Tier::Outlived if candidate.role().is_some() => !has_error,
        Tier::Outlived => is_first && candidate.kind() <= Some(Kind::Strong),
        Tier::Harmless => false,
    }
}

/// Whether the run got past this message, and on to a failure that explains more.
fn is_beside_the_point(one: &Ranked, lead: &Ranked) -> bool {
    let (log, line) = one.candidate.position();
    let is_survivable = one.tier == Tier::Survivable || survival::is_script_slip(&one.candidate);
    is_survivable && log == lead.candidate.log_index && line < lead.candidate.line.number
}

fn severity(Ranked { tier, candidate }: &Ranked, failed: bool) -> Severity {
    candidate.rule.severity.max(match tier {
        Tier::Outlived if candidate.role().is_none() => Severity::Note,
        _ if candidate.tone >= Tone::Noted && !failed && !candidate.is_last_word(1) => Severity::Note,
        Tier::Outlived if candidate.role() == Some(Role::Symptom) => Severity::Note,
        Tier::Undecided | Tier::Survived | Tier::Outlived | Tier::Warning => Severity::Warning,
        _ if failed => Severity::Error,
        Tier::Hint => Severity::Note,
        Tier::Complaint if !candidate.is_last_word(3) => Severity::Note,
        _ => Severity::Warning,
    })
}

fn finding(candidate: &Candidate, facts: &Facts) -> Finding {
    let mut facts = facts.clone();
    facts.extend(candidate.all_values());
    let mut finding = candidate.rule.finding(&facts);
    let mut first = candidate.line.evidence(candidate.log, Some(telling_part(candidate)));
    first.label = candidate.label();
    finding.evidence.push(first);
    finding.evidence.extend(candidate.context.iter().map(|line| line.evidence(candidate.log, None)));
    let others = candidate.others.iter().take(MOST_OTHER_PLACES);
    finding.evidence.extend(others.map(|(log, line)| line.evidence(log, None)));
    let conditions = candidate.signature().into_iter().flat_map(|signature| &signature.when);
    for evidence in conditions.flat_map(|condition| condition.facts()).flat_map(|name| facts.evidence(name).first()) {
        cite(&mut finding, evidence.clone());
    }
    let remark = match candidate.standing {
        _ if candidate.role() == Some(Role::Noise) => "",
        Standing::Live if candidate.tone == Tone::Excused => "The program does not treat this as fatal. ",
        Standing::Live | Standing::InGoodRun => "",
        Standing::Passed => "The log goes on after this, and nothing says that it failed. ",
        Standing::Survived => "The run went on after this. ",
        Standing::Undecided => "This was in a configure probe, so it matters only if the answer was needed. ",
        Standing::Outlived => "The log goes on to report success, so the run may have got over this. ",
        Standing::Probe => "This was in a configure probe, and configuring went on. ",
        Standing::Recovered => "The run got over this. ",
    };
    finding.explanation.insert_str(0, remark);
    specifics::add(&mut finding, candidate);
    finding
}

/// The last captured value that the title names, since a message says who before what. Or else all that matched.
fn telling_part(candidate: &Candidate) -> Range<usize> {
    let part = candidate.part.clone();
    let matched = candidate.line.message().get(part.clone()).unwrap_or_default();
    let values = candidate.rule.title.names().filter_map(|name| candidate.values.first(name));
    let place = |value: &str| matched.find(value).map(|at| part.start + at..part.start + at + value.len());
    // A digit or two may stand anywhere in the line.
    values.filter(|value| value.len() > 2).filter_map(place).max_by_key(|span| span.start).unwrap_or(part)
}

/// Says whether the line is new to the finding.
fn cite(finding: &mut Finding, evidence: Evidence) -> bool {
    let is_new = finding.evidence.iter().all(|known| (&known.path, known.line) != (&evidence.path, evidence.line));
    finding.evidence.extend(is_new.then_some(evidence));
    is_new
}

/// Adds to the best answer what a reader would look at next.
fn add_leads(finding: &mut Finding, lead: &Candidate, ranked: &[Ranked]) {
    if lead.standing != Standing::Live {
        return;
    }
    let mut add = |line: &Line, label: &str, sentence: String| {
        // It tells more than further copies of the failure do.
        if cite(finding, line.evidence(lead.log, None).labelled(label)) {
            finding.evidence[1 + lead.context.len().min(1)..].rotate_right(1);
        }
        finding.explanation += &sentence;
    };
    if (lead.is_bare() || lead.is_consequence())
        && let Some((frame, name)) = crash_site(lead.log, &lead.line)
    {
        add(&frame, "the innermost frame", format!(" The backtrace points at {name}."));
    }
    if lead.role().is_some()
        && lead.line.message().ends_with("error stack:")
        && let Some((reason, line)) = error_stack(lead.log, &lead.line).pop()
    {
        add(&line, "the innermost call", format!(" The innermost call says: {}", shortened(&reason)));
    }
    if let Some((line, verdict)) = silence::before(lead) {
        return add(&line, "the last time stamp", verdict);
    }
    if lead.role() == Some(Role::Cause) {
        return;
    }
    let open = ranked.iter().filter(|other| other.tier <= Tier::Hint).map(|other| &other.candidate);
    let mut near = open.filter(|other| {
        other.line.shape != lead.line.shape && lead.context.iter().all(|line| line.shape != other.line.shape)
    });
    if let Some(earlier) = near.clone().find(|other| other.is_just_before(lead, 6)) {
        add(&earlier.line, "just before", format!(" Just before it came: {}", shortened(earlier.line.message())));
    } else if (lead.role().is_none() || !(lead.is_crash() || lead.is_consequence()))
        && let Some(later) = near.find(|other| !other.is_crash() && lead.is_just_before(other, 6))
    {
        // A heading such as NCCL's `Last error:` has its words on the next line.
        let body = lead.log.walk(&later.line, Direction::On).next().filter(|_| later.line.message().ends_with(':'));
        let line = body.as_ref().unwrap_or(&later.line);
        add(line, "just after", format!(" Just after it came: {}", shortened(line.message())));
    } else if lead.is_abort() || lead.is_consequence() {
        let is_known = |line: &Line| ranked.iter().any(|other| other.candidate.line.shape == line.shape);
        let has_words = |line: &Line| line.message().contains(|c: char| c.is_ascii_alphabetic());
        let last = lead.log.walk(&lead.line, Direction::Back).take(6).filter(has_words).find(|line| !is_known(line));
        last.inspect(|line| {
            add(
                line,
                "the last output before it",
                format!(" The last output before it was: {}", shortened(line.message())),
            )
        });
    }
}
