//! A message that may be the cause, with all that is known about it.

use std::collections::BTreeSet;
use std::ops::Range;

use hpcdoctor_model::{Facts, Layer, Severity};
use hpcdoctor_rules::{Role, Rule, Signature};

use super::tone::Tone;
use crate::log::{Direction, Line, Log};
use crate::scan::Tally;
use crate::tables::Kind;

pub(super) struct Candidate<'a> {
    pub log: &'a Log,
    pub log_index: usize,
    /// All logs that have the message.
    pub logs: BTreeSet<usize>,
    /// Which of the scan's messages it is a sample of.
    pub message: Option<usize>,
    pub line: Line,
    /// The part of the line's message that matched.
    pub part: Range<usize>,
    /// The other lines of the message, most telling first.
    pub context: Vec<Line>,
    /// Other messages of the same fault.
    pub others: Vec<(&'a Log, Line)>,
    pub rule: &'a Rule,
    pub nature: Nature<'a>,
    pub values: Facts,
    pub tally: Tally,
    pub standing: Standing,
    pub tone: Tone,
    /// Whether its line has the form of one that ends a run, though runs may survive its rule's messages.
    pub has_fatal_form: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Nature<'a> {
    Known(&'a Signature),
    Guessed(Kind),
}

/// What became of a message, from the gravest to the most harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Live,
    /// A compiler's error or a failed write that nothing else in the log takes for a failure.
    Passed,
    /// A fault in setting up or in writing, after which the run did its work.
    Survived,
    /// In a configure probe, and the log does not tell what came of it.
    Undecided,
    /// The log goes on to report success.
    Outlived,
    /// In a configure probe whose answer was accepted.
    Probe,
    /// The run got over it, or was told to ignore it.
    Recovered,
    InGoodRun,
}

impl<'a> Candidate<'a> {
    pub fn layer(&self) -> Layer {
        self.rule.layer()
    }

    pub fn signature(&self) -> Option<&'a Signature> {
        match self.nature {
            Nature::Known(signature) => Some(signature),
            Nature::Guessed(_) => None,
        }
    }

    pub fn role(&self) -> Option<Role> {
        self.signature().map(|signature| signature.role)
    }

    pub fn kind(&self) -> Option<Kind> {
        match self.nature {
            Nature::Known(_) => None,
            Nature::Guessed(kind) => Some(kind),
        }
    }

    pub fn is_consequence(&self) -> bool {
        self.role() == Some(Role::Consequence) || self.kind() == Some(Kind::Ending)
    }

    /// Whether someone ended the job from outside.
    pub fn is_cancellation(&self) -> bool {
        self.rule.id == "launcher/cancelled-from-outside"
    }

    pub fn is_success(&self) -> bool {
        matches!(self.kind(), Some(Kind::Built | Kind::Finished))
    }

    pub fn is_of_build(&self) -> bool {
        matches!(self.layer(), Layer::Compiler | Layer::Build | Layer::Link)
    }

    pub fn is_of_compiling(&self) -> bool {
        matches!(self.layer(), Layer::Compiler | Layer::Link)
    }

    /// Whether this message alone shows that the run failed.
    pub fn shows_failure(&self) -> bool {
        self.standing == Standing::Live
            && self.tone == Tone::Plain
            && match self.nature {
                Nature::Known(signature) => {
                    signature.role != Role::Noise
                        && (!signature.survivable || self.has_fatal_form)
                        && self.rule.severity == Severity::Error
                }
                Nature::Guessed(kind) => kind <= Kind::Fatal,
            }
    }

    /// A crash, which tells that the run died and not why.
    pub fn is_bare(&self) -> bool {
        let words = if self.layer() == Layer::Launcher { "rror: " } else { "Error: " };
        let is_wordless = || !self.is_of_build() && !self.line.message().contains(words);
        self.kind() == Some(Kind::Crash) || (self.role() == Some(Role::Symptom) && is_wordless())
    }

    /// A report of a signal, whose words tell nothing more.
    pub fn is_crash(&self) -> bool {
        self.is_bare() && self.layer() == Layer::Application
    }

    /// Whether its line names a fault in words, unlike a report of a signal.
    pub fn is_self_evident(&self) -> bool {
        ["error: ", "Error: ", "ssertion"].iter().any(|sign| self.line.message().contains(sign))
            && !self.line.message().starts_with("srun")
    }

    /// A crash that the program asked for, so that it has probably said why.
    pub fn is_abort(&self) -> bool {
        self.is_bare()
            && ["Abort", "abort", "ABRT", "signal 6", "STOP"].iter().any(|sign| self.line.message().contains(sign))
    }

    pub fn ends_traceback(&self) -> bool {
        self.kind() == Some(Kind::Strong) && self.context.iter().any(|line| line.message().starts_with("File \""))
    }

    /// Whether its rule names this rule or layer in `caused_by`.
    pub fn may_follow_from(&self, name: &str) -> bool {
        self.signature().is_some_and(|signature| signature.caused_by.iter().any(|listed| listed == name))
    }

    /// Whether it is among the `most` lines before `other`, on any rank.
    pub fn is_just_before(&self, other: &Candidate, most: usize) -> bool {
        let mut earlier = other.log.walk_all_ranks(&other.line, Direction::Back).take(most);
        self.log_index == other.log_index && earlier.any(|line| line.shape == self.line.shape)
    }

    /// Whether it is among the log's `most` last lines.
    pub fn is_last_word(&self, most: usize) -> bool {
        self.log.last_lines(most).iter().any(|line| line.shape == self.line.shape)
    }

    /// Who printed it, and how often.
    pub fn label(&self) -> Option<String> {
        let mut tally = self.tally.clone();
        tally.place(&self.log.survey.placements);
        let logs = (self.logs.len() > 1).then(|| format!("in {} logs", self.logs.len()));
        tally.label().into_iter().chain(logs).reduce(|label, logs| format!("{label}, {logs}"))
    }

    pub fn position(&self) -> (usize, u64) {
        (self.log_index, self.line.number)
    }
}

/// One candidate for each fault: the gravest and earliest speaks for the rest.
pub(super) fn fold(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    const MOST_OTHERS: usize = 20;
    candidates.retain(|candidate| !candidate.is_success());
    candidates.sort_by_key(|candidate| (candidate.standing, candidate.tone >= Tone::Noted, candidate.position()));
    let mut counted = foldhash::HashSet::default();
    let mut folded: Vec<Candidate> = Vec::new();
    for candidate in candidates {
        let (log, rule) = (candidate.log_index, &candidate.rule.id);
        if candidate.message.is_some_and(|message| !counted.insert((log, message, rule))) {
            continue;
        }
        let is_same_fault = |known: &&mut Candidate| {
            std::ptr::eq(known.rule, candidate.rule)
                && known.kind() == candidate.kind()
                && (known.role().is_some()
                    || known.kind() == Some(Kind::Fatal) && known.is_of_build()
                    || known.line.shape == candidate.line.shape)
        };
        match folded.iter_mut().find(is_same_fault) {
            Some(known) if known.standing != candidate.standing => {}
            Some(known) => {
                known.tally.absorb(&candidate.tally);
                known.logs.insert(candidate.log_index);
                let lines = known.others.iter().map(|(_, line)| line).chain(&known.context).chain([&known.line]);
                let is_new = { lines }.all(|line| line.shape != candidate.line.shape);
                if is_new && known.others.len() < MOST_OTHERS {
                    known.others.push((candidate.log, candidate.line));
                }
            }
            None => folded.push(candidate),
        }
    }
    folded
}
