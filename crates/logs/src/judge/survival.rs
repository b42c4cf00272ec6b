//! Faults that a job script steps over: a failed `module load`, a missing command, a failed write.

use hpcdoctor_model::Layer;
use hpcdoctor_rules::Role;

use super::candidate::{Candidate, Standing};
use super::fallback;
use super::progress::Progress;
use crate::pattern::Pattern;
use crate::tables::Kind;

/// Each takes a walk through the log.
const MOST_JUDGED: usize = 100;

/// Marks those after which the run did its work. `candidates` are those of one log, in order.
pub(super) fn mark_survived(candidates: &mut [Candidate]) {
    // What makes someone cancel a job is its last output, not a complaint that it went on after.
    let is_cancelled = candidates.iter().find(|one| one.shows_failure()).is_some_and(Candidate::is_cancellation);
    let is_old_news = |one: &Candidate| is_cancelled && one.kind() == Some(Kind::Plain);
    let is_open = |one: &Candidate| {
        one.standing == Standing::Live && (is_of_setting_up(one) || is_failed_write(one) || is_old_news(one))
    };
    let open = Vec::from_iter((0..candidates.len()).filter(|at| is_open(&candidates[*at])));
    for index in open.iter().copied().take(MOST_JUDGED) {
        let (fault, later) = (&candidates[index], &candidates[index + 1..]);
        let failure = later.iter().find(|one| one.shows_failure() && !is_open(one));
        let has_effect = later.iter().any(|one| one.rule.id != fault.rule.id && one.may_follow_from(&fault.rule.id))
            || failure.is_some_and(|failure| may_surface_late(fault, failure));
        let has_worked = || Progress::after(fault.log, &fault.line, failure.map(|one| one.line.number)).is_work();
        let was_stopped = fault.layer() == Layer::Modules && failure.is_some_and(Candidate::is_cancellation);
        // Unless something else fails, a failed installation is the news.
        let is_news = is_of_pip(fault) && failure.is_none();
        if !has_effect && !is_news && (was_stopped || (failure.is_none() && did_without(fault)) || has_worked()) {
            candidates[index].standing = Standing::Survived;
        }
    }
}

fn is_of_setting_up(fault: &Candidate) -> bool {
    let is_survivable =
        fault.signature().is_some_and(|signature| signature.survivable && signature.role <= Role::Symptom);
    // Lmod's error ends Lmod, and the script goes on.
    let ends_program = fault.has_fatal_form && !fault.line.message().starts_with("Lmod ");
    let is_of_job = matches!(fault.layer(), Layer::Modules | Layer::Launcher | Layer::Io);
    (is_survivable && is_of_job && !ends_program) || is_script_slip(fault) || is_of_pip(fault)
}

/// Whether the script reached its own last word after a module failed to load.
fn did_without(fault: &Candidate) -> bool {
    static SIGN_OFF: Pattern = Pattern::new(r"(?i)^\W*(?:all |job )?(?:done|finished|completed?)\W*$");
    fault.layer() == Layer::Modules
        && fault.line.message().contains("odule")
        && fault.values.first("command").is_none()
        && fault.log.last_lines(1).iter().any(|line| SIGN_OFF.is_match(line.message()))
}

fn is_of_pip(fault: &Candidate) -> bool {
    fault.rule.id.starts_with("build/pip-")
}

/// Whether it reports a full disk or quota, in none of the forms in which a program dies.
pub(super) fn is_failed_write(fault: &Candidate) -> bool {
    let text = fault.line.message();
    fault.layer() == Layer::Io
        && ["isk quota exceeded", "No space left on device"].iter().any(|reason| text.contains(reason))
        && !fallback::is_dying_word(fault.log, &fault.line)
}

/// What was not loaded or written is missed only when something needs it.
fn may_surface_late(fault: &Candidate, failure: &Candidate) -> bool {
    match fault.layer() {
        Layer::Build if failure.is_consequence() => !failure.is_cancellation(),
        Layer::Build => failure.is_of_build() || failure.layer() == Layer::Modules,
        Layer::Modules => failure.is_of_build() || matches!(failure.layer(), Layer::Loader | Layer::Modules),
        _ => is_failed_write(fault) && (failure.is_of_build() || failure.layer() == Layer::Io),
    }
}

/// Whether the shell or a file utility complains of one line of a script.
pub(super) fn is_script_slip(fault: &Candidate) -> bool {
    static SLIP: Pattern = Pattern::new(concat!(
        r"(?:: (?:line )?\d+: |^-?\S*sh: |^(?:\S*/)?(?:mkdir|cp|mv|rm|ln|cat|touch|tee|chmod): ).*",
        r"(?:not found|Permission denied|No such file or directory)$"
    ));
    let text = fault.line.message();
    // Without its environment, a program that is found may be the wrong one.
    let is_of_environment = fault.layer() == Layer::Modules && fault.values.first("command").is_none();
    !fault.shows_failure() && !is_of_environment && !text.contains("shared object") && SLIP.is_match(text)
}

/// Whether `failure` is of a later step of the script, which did not need the line that slipped.
pub(super) fn is_unrelated(slip: &Candidate, failure: &Candidate) -> bool {
    const LACKS: [&str; 8] = ["No such", "not found", "NotFound", "denied", "open", "exist", "find", "No module"];
    let text = failure.line.message();
    let is_lack = LACKS.iter().any(|words| text.contains(words))
        || slip.values.first("command").is_some_and(|command| text.contains(command));
    let has_started = failure.is_crash() || matches!(failure.layer(), Layer::Gpu | Layer::Fabric);
    let has_moved_on = || Progress::after(slip.log, &slip.line, Some(failure.line.number)).has_moved_on();
    slip.log_index == failure.log_index
        && slip.line.number < failure.line.number
        && !(is_lack || failure.is_of_build())
        && is_script_slip(slip)
        && (has_started || has_moved_on())
}
