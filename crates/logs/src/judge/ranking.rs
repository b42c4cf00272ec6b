//! Orders candidates by what can cause what, and only then by their place in the log.

use hpcdoctor_model::{Confidence, Layer, Severity};
use hpcdoctor_rules::Role;

use super::candidate::{Candidate, Nature, Standing};
use super::fallback::is_mild;
use super::outcome::heading_of;
use super::progress::Progress;
use super::survival;
use super::tone::Tone;
use crate::log::Line;
use crate::tables::Kind;

/// Candidates past these keep their plain order.
const MOST_COMPARED: usize = 40;
/// What a script says when it goes on without the results of a step that failed.
const KNOCK_ON: [&str; 5] =
    ["No such file or directory", "not found", "cannot access", "cannot stat", "No module named"];

/// What a message is worth as an explanation, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    Cause,
    /// A cause that runs also survive.
    Survivable,
    /// An original failure that does not tell why, or that no rule knows.
    Failure,
    /// A line that calls itself an error.
    Complaint,
    Undecided,
    Warning,
    /// A line with a word such as "cannot".
    Hint,
    Consequence,
    /// The run did its work after it, and failed of something else.
    Survived,
    Outlived,
    Harmless,
}

pub(super) struct Ranked<'a> {
    pub tier: Tier,
    pub candidate: Candidate<'a>,
}

struct Ranking {
    /// The first line that reports the end of a step, and the first that shows any failure.
    first_ending: Option<(usize, u64)>,
    first_failure: Option<(usize, u64)>,
}

pub(super) fn rank(candidates: Vec<Candidate>, failed: bool) -> Vec<Ranked> {
    let failures = || candidates.iter().filter(|candidate| candidate.shows_failure());
    let first_failure = failures().min_by_key(|failure| failure.position());
    let ranking = Ranking {
        first_ending: failures().filter(|candidate| candidate.is_consequence()).map(Candidate::position).min(),
        first_failure: first_failure.map(Candidate::position),
    };
    let cancelled_at = first_failure.filter(|failure| failure.is_cancellation()).map(Candidate::position);
    let is_dying =
        |one: &Candidate| cancelled_at.is_some_and(|(log, line)| log == one.log_index && line < one.line.number);
    let ranked = |candidate| match tier(&candidate, failed) {
        // No warning makes anyone cancel a job.
        Tier::Hint if cancelled_at.is_some() && is_mild(candidate.line.message()) => {
            Ranked { tier: Tier::Harmless, candidate }
        }
        // Programs and wrappers complain in their own words of the signal that ends them.
        Tier::Failure | Tier::Complaint | Tier::Hint if is_dying(&candidate) => {
            Ranked { tier: Tier::Consequence, candidate }
        }
        tier => Ranked { tier, candidate },
    };
    let mut waiting = Vec::from_iter(candidates.into_iter().map(ranked));
    waiting.sort_by_key(|one| ranking.plain_order(one));
    let rest = waiting.split_off(waiting.len().min(MOST_COMPARED));
    let mut ranked = Vec::new();
    while !waiting.is_empty() {
        // From the best, go on to what explains it, until nothing does.
        let (mut best, mut visited) = (0, vec![0]);
        while let Some(next) = (0..waiting.len())
            .find(|other| !visited.contains(other) && ranking.explains(&waiting[*other], &waiting[best]))
        {
            best = next;
            visited.push(next);
        }
        ranked.push(waiting.remove(best));
    }
    ranked.extend(rest);
    ranked
}

fn tier(candidate: &Candidate, failed: bool) -> Tier {
    let is_error = candidate.rule.severity == Severity::Error;
    match (candidate.standing, candidate.nature) {
        _ if candidate.role() == Some(Role::Noise) => Tier::Harmless,
        (Standing::Probe | Standing::Recovered | Standing::InGoodRun, _) => Tier::Harmless,
        (Standing::Outlived | Standing::Undecided | Standing::Passed, _) if candidate.is_consequence() => {
            Tier::Harmless
        }
        (Standing::Outlived, _) => Tier::Outlived,
        (Standing::Survived, _) if failed => Tier::Survived,
        (Standing::Undecided, Nature::Guessed(Kind::Plain | Kind::Weak)) => Tier::Hint,
        (Standing::Undecided, _) => Tier::Undecided,
        _ if candidate.is_consequence() => Tier::Consequence,
        (_, Nature::Known(_)) if (!is_error || candidate.tone == Tone::Excused) && failed => Tier::Warning,
        (_, Nature::Known(signature)) if signature.role == Role::Symptom => Tier::Failure,
        (_, Nature::Known(signature)) if (signature.survivable && !candidate.has_fatal_form) || !is_error => {
            Tier::Survivable
        }
        (_, Nature::Known(_)) if candidate.tone >= Tone::Noted => Tier::Survivable,
        (_, Nature::Known(_)) => Tier::Cause,
        (_, Nature::Guessed(Kind::Plain)) => Tier::Complaint,
        (_, Nature::Guessed(Kind::Weak)) => Tier::Hint,
        (_, Nature::Guessed(_)) => Tier::Failure,
    }
}

impl Ranking {
    fn plain_order(&self, Ranked { tier, candidate }: &Ranked) -> impl Ord + use<> {
        /// A program's last words take this many lines.
        const NEAR: u64 = 10;
        let (log, line) = candidate.position();
        // Of failures the first is best; of vague lines and of probes, the last before the failure.
        let distance = match (tier, self.first_failure) {
            (Tier::Hint, Some((_, failure))) if line < failure => failure - line,
            (Tier::Hint, Some(_)) => u64::MAX / 2 + line,
            (Tier::Hint | Tier::Undecided, _) => u64::MAX - line,
            _ => line,
        };
        let is_doubtful = match candidate.nature {
            Nature::Known(_) if *tier == Tier::Cause => {
                candidate.rule.confidence == Confidence::Possible
                    || (candidate.tone == Tone::Warned && self.is_long_before(candidate))
            }
            // The run went on for long after it, and failed of something else.
            Nature::Known(signature) => signature.survivable && self.is_long_before(candidate),
            Nature::Guessed(_) if *tier == Tier::Hint => distance > NEAR || !gives_reason(candidate.line.message()),
            Nature::Guessed(kind) => kind >= Kind::Strong && *tier <= Tier::Complaint && self.is_long_before(candidate),
        };
        (*tier, is_doubtful, log, distance)
    }

    fn is_long_before(&self, candidate: &Candidate) -> bool {
        /// More than the longest backtrace or error stack.
        const LONG: u64 = 500;
        self.first_failure.is_some_and(|(log, line)| {
            log == candidate.log_index && line > candidate.line.number + LONG * candidate.tally.count.max(1)
        })
    }

    /// Whether `cause` goes before `effect`, whatever their tiers and places.
    fn explains(&self, cause: &Ranked, effect: &Ranked) -> bool {
        let (one, other) = (&cause.candidate, &effect.candidate);
        if cause.tier > Tier::Hint || effect.tier >= Tier::Consequence {
            return false;
        }
        let is_failure = |one: &Ranked| one.tier <= Tier::Failure && !survival::is_script_slip(&one.candidate);
        if other.may_follow_from(&one.rule.id) || one.may_follow_from(&other.rule.id) {
            return other.may_follow_from(&one.rule.id);
        }
        if is_failure(effect) && survival::is_unrelated(one, other) {
            return false;
        }
        if is_failure(cause) && survival::is_unrelated(other, one) {
            return true;
        }
        if left_job_hanging(one, other) {
            return true;
        }
        if left_job_hanging(other, one) || (is_odd_one_out(other, one) && effect.tier <= Tier::Failure) {
            return false;
        }
        let is_earlier = one.position() < other.position();
        if cause.tier <= Tier::Failure {
            // A program that is told of a failure dies of it later, in words of its own.
            let may_be_reaction = one.role().is_none() && one.line.rank == other.line.rank;
            let may_be_late =
                cause.tier <= effect.tier && !may_be_reaction && !one.may_follow_from(other.layer().as_str());
            let by_layer = other.may_follow_from(one.layer().as_str()) && (is_earlier || may_be_late);
            if (by_layer && !self.is_long_before(one))
                || is_odd_one_out(one, other)
                || self.is_knock_on(one, other)
                || is_quoted_by(one, other)
                || (is_earlier && are_separate_cmake_errors(one, other))
            {
                return true;
            }
        }
        match (cause.tier, effect.tier) {
            // The job did its work without the missing command, or in spite of the warning.
            (Tier::Failure, Tier::Survivable)
                if (other.values.first("command").is_some() || other.tone == Tone::Warned)
                    && self.is_long_before(other) =>
            {
                true
            }
            // A message that runs survive does not explain a failure of another kind.
            (Tier::Failure, Tier::Survivable) => {
                let is_of_program = one.is_of_build() || one.layer() == Layer::Application;
                let is_telling =
                    if one.role().is_some() { is_of_program && one.is_self_evident() } else { !one.is_bare() };
                is_telling
                    && !one.may_follow_from(other.layer().as_str())
                    && !are_akin(one.layer(), other.layer())
                    && !other.is_just_before(one, 2)
            }
            // A program or a library says what is wrong, and then gives up.
            (Tier::Complaint, Tier::Failure) if other.is_bare() => one.is_just_before(other, 12),
            (Tier::Warning | Tier::Hint, Tier::Failure) if other.is_abort() => one.is_just_before(other, 2),
            // A library's way out of a failure is its least tested code.
            (Tier::Hint, Tier::Failure) if other.is_crash() && one.layer() != Layer::Application => {
                !is_mild(one.line.message()) && one.is_just_before(other, 1)
            }
            (Tier::Complaint, Tier::Failure) if other.role().is_none() && other.layer() == Layer::Mpi => {
                one.is_just_before(other, 4)
            }
            _ => false,
        }
    }

    fn is_knock_on(&self, failure: &Candidate, later: &Candidate) -> bool {
        let has_ended = self.first_ending.is_some_and(|end| failure.position() < end && end < later.position());
        (has_ended || (failure.is_bare() && failure.position() < later.position()))
            && failure.log_index == later.log_index
            // A program that cannot load its libraries is there, so no earlier step failed to make it.
            && !later.line.message().contains("shared object")
            && KNOCK_ON.iter().any(|words| later.line.message().contains(words))
    }
}

/// Whether it has the system's reason for a failure, which the lines after it only pass on.
fn gives_reason(text: &str) -> bool {
    const REASONS: [&str; 5] =
        ["Permission denied", "No such file", "Is a directory", "Not a directory", "Connection refused"];
    REASONS.iter().any(|reason| text.contains(reason)) && !is_mild(text)
}

/// Some ranks die, and the rest wait for them until the job's time is up.
fn left_job_hanging(failure: &Candidate, limit: &Candidate) -> bool {
    limit.rule.id == "launcher/time-limit"
        && failure.rule.id != limit.rule.id
        && failure.log_index == limit.log_index
        && failure.line.number < limit.line.number
        && failure.shows_failure()
        && !failure.is_consequence()
        && !Progress::after(failure.log, &failure.line, Some(limit.line.number)).is_work()
}

/// One rank fails in its own way, and the many that wait for it fail in another.
fn is_odd_one_out(one: &Candidate, crowd: &Candidate) -> bool {
    let is_outnumbered = |few: usize, many: usize| few > 0 && many >= 3 * few;
    let by_rank =
        is_outnumbered(one.tally.rank_count(), crowd.tally.rank_count()) && !one.tally.shares_a_rank(&crowd.tally);
    by_rank || (is_outnumbered(one.logs.len(), crowd.logs.len()) && one.logs.is_disjoint(&crowd.logs))
}

/// CMake's error says that a test failed, and its body has the compiler's reason.
fn is_quoted_by(inner: &Candidate, outer: &Candidate) -> bool {
    outer.layer() == Layer::Build
        && outer.role() != Some(Role::Cause)
        && inner.log_index == outer.log_index
        && inner.line.indent > outer.line.indent + 2
        && heading_of(inner.log, &inner.line).is_some_and(|heading| heading.shape == outer.line.shape)
}

/// CMake goes on after most errors, without what the failed command should have set up.
fn are_separate_cmake_errors(one: &Candidate, other: &Candidate) -> bool {
    let heading = |candidate: &Candidate| {
        let is_heading = |line: &Line| line.message().starts_with("CMake Error");
        let own = Some(candidate.line.clone()).filter(is_heading);
        own.or_else(|| heading_of(candidate.log, &candidate.line).filter(is_heading)).map(|line| line.number)
    };
    one.log_index == other.log_index
        && one.layer() == Layer::Build
        && heading(one).is_some_and(|first| heading(other).is_some_and(|later| first < later))
}

fn are_akin(failure: Layer, earlier: Layer) -> bool {
    let family = |layer| match layer {
        Layer::Compiler | Layer::Link => Layer::Build,
        Layer::Fabric | Layer::Launcher => Layer::Mpi,
        other => other,
    };
    family(failure) == family(earlier) || earlier == Layer::Modules
}
