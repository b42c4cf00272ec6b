//! Decides what the messages of a log mean, and which of them caused the rest.

mod candidate;
mod codes;
mod facts;
mod fallback;
mod outcome;
mod progress;
mod ranking;
mod recognise;
mod silence;
mod specifics;
mod survival;
mod tone;
mod wording;

use hpcdoctor_model::{Facts, Finding, Report};

use self::candidate::Candidate;
use crate::{Explainer, Log};

#[derive(Default)]
pub struct Options<'a> {
    /// Logs of runs that worked. A message that one of them has is not the cause.
    pub good: &'a [Log],
    /// What is known from elsewhere, such as the machine. A log's own facts win.
    pub facts: Facts,
    /// Whether the run failed, for a caller that saw its exit status.
    pub failed: Option<bool>,
    /// Rules and layers to leave out.
    pub ignore: &'a [String],
}

#[derive(Default)]
pub struct Diagnosis {
    pub report: Report,
    /// For each of `report.findings`, the values that its rule captured.
    pub values: Vec<Facts>,
    /// Recognised messages that were left out because they follow from a finding.
    pub consequences: Vec<Finding>,
    /// Versions and the like that the logs show.
    pub facts: Facts,
    /// Whether the logs show that the run failed.
    pub failed: bool,
}

impl Explainer<'_> {
    /// Explains the logs of one job.
    pub fn explain(&self, logs: &[Log], options: &Options) -> Diagnosis {
        let shown = facts::shown_by(logs);
        let mut known = options.facts.clone();
        known.extend(shown.clone());
        let in_good = outcome::shapes_of(options.good);
        let mut candidates: Vec<Candidate> = Vec::new();
        for (index, log) in logs.iter().enumerate() {
            let mut found = recognise::all(self, log, index, &known);
            outcome::settle(&mut found, &in_good);
            if logs.len() > 1 {
                log.free_memory();
            }
            candidates.append(&mut found);
        }
        let is_ignored = |candidate: &Candidate| {
            let names = [candidate.rule.id.as_str(), candidate.layer().as_str()];
            options.ignore.iter().any(|id| names.iter().any(|name| name.eq_ignore_ascii_case(id.trim())))
        };
        let failed = options.failed.unwrap_or_else(|| outcome::has_failed(&candidates));
        candidates.retain(|candidate| !is_ignored(candidate));
        let mut ranked = ranking::rank(candidate::fold(candidates), failed);
        if let Some(lead) = ranked.first_mut() {
            fallback::place_crash(self, &mut lead.candidate);
        }
        fallback::place_in_build(self, &mut ranked);
        let mut diagnosis = Diagnosis { facts: shown, failed, ..Diagnosis::default() };
        wording::write(&mut diagnosis, &ranked, &known, logs);
        diagnosis
    }

    /// Explains output that was captured, such as a compiler's.
    pub fn explain_text(&self, name: &str, text: impl AsRef<[u8]>, options: &Options) -> Diagnosis {
        self.explain(&[self.scan_text(name, text)], options)
    }
}
