//! What became of each message: a probe, a failure that the run got over, or one that stands.

use foldhash::HashSet;
use hpcdoctor_model::{Layer, Severity};
use hpcdoctor_rules::Role;

use super::candidate::{Candidate, Standing};
use super::progress::Progress;
use super::tone::{self, Tone};
use super::{fallback, survival};
use crate::log::{Direction, Line, Log};
use crate::pattern::Pattern;
use crate::tables::Kind;

/// config.log quotes the whole failed program before it goes on.
const LONGEST_PROBE: usize = 1500;
/// A build that prints this much after its last error, and no complaint of make's, has gone on.
const LINES_OF_PROGRESS: usize = 6;
const LAST_STEP: usize = 8;
/// The files that configure, CMake, Meson and Python's build tools make to try something out.
const PROBE_FILES: [&str; 11] = [
    "conftest",
    "cmTC_",
    "CMakeScratch",
    "CMakeTmp",
    "_configtest",
    "meson-private",
    "CompilerId",
    "TryCompile",
    "ffconf.",
    "/tmp/petsc-",
    "flagcheck",
];

/// The shapes of the messages that runs which worked also print.
pub(super) fn shapes_of(good: &[Log]) -> HashSet<u64> {
    let mut shapes = HashSet::default();
    for log in good {
        let messages = log.survey.messages.iter().map(|message| Line::new(0, message.last, &message.text));
        // The scan passes over vague lines, which a run prints as it starts or all along.
        shapes.extend(messages.chain(log.lines(1..5000)).chain(log.last_lines(5000)).map(|line| line.shape));
    }
    shapes
}

/// `candidates` are those of one log, in order.
pub(super) fn settle(candidates: &mut [Candidate], in_good: &HashSet<u64>) {
    for candidate in candidates.iter_mut().filter(|candidate| !candidate.is_success()) {
        if in_good.contains(&candidate.line.shape) {
            candidate.standing = Standing::InGoodRun;
        } else if candidate.standing == Standing::Live && candidate.role() != Some(Role::Noise) {
            candidate.standing = of_build_step(candidate);
            if tone::is_in_passed_test(candidate) {
                candidate.tone = candidate.tone.max(Tone::Noted);
            }
        }
    }
    settle_ignored_steps(candidates);
    mark_record_of_probes(candidates);
    survival::mark_survived(candidates);
    let places =
        |wanted: fn(&Candidate) -> bool| Vec::from_iter((0..candidates.len()).filter(|at| wanted(&candidates[*at])));
    let last_failure = places(|one| one.shows_failure()).pop();
    let endings = places(|one| one.shows_failure() && one.is_consequence());
    let built = places(|one| one.kind() == Some(Kind::Built) && !is_in_spack_excerpt(&one.line));
    let finished = places(|one| one.kind() == Some(Kind::Finished)).pop().filter(|_| endings.is_empty());
    let finished =
        finished.filter(|end| !last_failure.is_some_and(|last| died_before(&candidates[last], &candidates[*end])));
    let success = built.last().copied().max(finished).filter(|success| Some(*success) > last_failure);
    let has_gone_on = endings.is_empty() && last_failure.is_some_and(|last| is_followed_by_progress(&candidates[last]));
    for (index, candidate) in candidates.iter_mut().enumerate() {
        let next = |places: &[usize]| places.iter().copied().find(|at| *at > index);
        let is_of_compiling = candidate.is_of_compiling();
        let was_built_anyway = next(&built).is_some_and(|built| next(&endings).is_none_or(|ending| built < ending));
        // CMake writes its build files even after an error in generating them.
        let is_final = gives_up(candidate.line.message()) && next(&endings).is_none();
        candidate.standing = match candidate.standing {
            Standing::Undecided if next(&built).is_some() => Standing::Probe,
            Standing::Live | Standing::Survived if success > Some(index) && !is_final => Standing::Outlived,
            Standing::Live if is_of_compiling && was_built_anyway => Standing::Outlived,
            Standing::Live if is_of_compiling && has_gone_on && is_commonplace(candidate) => Standing::Passed,
            Standing::Live if has_gone_on && survival::is_failed_write(candidate) => Standing::Passed,
            standing => standing,
        };
    }
}

/// A message that runs may survive and a traceback that may have been caught are a failure together.
pub(super) fn has_failed(candidates: &[Candidate]) -> bool {
    let mut live = candidates.iter().filter(|candidate| candidate.standing == Standing::Live);
    let is_fault = |one: &Candidate| {
        one.role() == Some(Role::Cause) && one.rule.severity == Severity::Error && one.tone <= Tone::Warned
    };
    live.clone().any(Candidate::shows_failure) || (live.any(is_fault) && live.any(Candidate::ends_traceback))
}

/// Spack quotes numbered lines of a failed build after it has reported the failure.
fn is_in_spack_excerpt(line: &Line) -> bool {
    static NUMBERED: Pattern = Pattern::new(r"^ +(?:>> +)?\d+ {4}");
    NUMBERED.is_match(&line.text)
}

/// Whether it is what a build's own probes print: an error in a source, or one that no rule knows.
fn is_commonplace(error: &Candidate) -> bool {
    error.role() != Some(Role::Cause) || (error.layer() == Layer::Compiler && error.values.first("line").is_some())
}

/// A script echoes its success, and a site's epilogue gives the status of its last command, whatever came before.
fn died_before(failure: &Candidate, success: &Candidate) -> bool {
    let (log, line) = (failure.log, &failure.line);
    let is_of_script = ["xit ", "xited ", "uccessfully"].iter().any(|words| success.line.message().contains(words));
    !failure.is_of_build()
        && (is_of_script || fallback::is_dying_word(log, line))
        && !Progress::after(log, line, Some(success.line.number)).is_work()
}

/// The logs that Autoconf and PETSc keep of their configuring hold nothing but probes, up to the one that ends it.
fn mark_record_of_probes(candidates: &mut [Candidate]) {
    let Some(log) = candidates.first().map(|first| first.log) else { return };
    let is_petscs =
        log.lines(1..100).iter().any(|line| line.message().to_lowercase().starts_with("starting configure run at"));
    if !is_petscs && log.last_lines(1).iter().all(|line| line.message() != "configure: exit 0") {
        return;
    }
    const LAST_PROBE: u64 = 150;
    let is_end =
        |line: &Line| ["UNABLE to CONFIGURE", "CONFIGURATION CRASH"].iter().any(|end| line.message().contains(end));
    let end = candidates.iter().find(|one| is_end(&one.line)).map(|one| one.line.number);
    for candidate in candidates.iter_mut().filter(|one| one.standing < Standing::Probe && !one.is_success()) {
        match end {
            Some(end) if candidate.line.number >= end => {}
            Some(end) if candidate.line.number + LAST_PROBE >= end => candidate.standing = Standing::Undecided,
            _ => candidate.standing = Standing::Probe,
        }
    }
}

/// Make says once that it ignores a step, however many errors the step has printed.
fn settle_ignored_steps(candidates: &mut [Candidate]) {
    let is_ignored =
        |one: &Candidate| matches!(one.standing, Standing::Passed | Standing::Recovered) && one.is_of_build();
    // Some builds ignore every error, and say at the end that nothing was made.
    let is_verdict = |one: &Candidate| one.is_consequence() && one.may_follow_from(Layer::Compiler.as_str());
    if let Some(verdict) = candidates.iter().rposition(is_verdict) {
        let errors = candidates[..verdict].iter_mut().filter(|one| is_ignored(one) && one.is_of_compiling());
        return errors.for_each(|error| error.standing = Standing::Live);
    }
    for at in (1..candidates.len()).rev() {
        let (error, next) = (&candidates[at - 1], &candidates[at]);
        let is_same_step = || {
            let between = error.log.walk(&error.line, Direction::On).take_while(|line| line.number < next.line.number);
            between.take(LONGEST_PROBE).all(|line| is_of_diagnostic(&line, &error.line))
        };
        if is_ignored(next) && error.standing == Standing::Live && error.is_of_compiling() && is_same_step() {
            candidates[at - 1].standing = next.standing;
        }
    }
}

fn is_of_diagnostic(line: &Line, error: &Line) -> bool {
    line.indent > error.indent
        || [": ", " | ", "Cray Fortran", "-- "].iter().any(|part| line.message().contains(part))
        || line.message().starts_with("In file included")
}

fn is_followed_by_progress(error: &Candidate) -> bool {
    let later = error.log.walk(&error.line, Direction::On).take(100);
    later.filter(|line| !is_of_diagnostic(line, &error.line)).nth(LINES_OF_PROGRESS).is_some()
}

fn of_build_step(candidate: &Candidate) -> Standing {
    let (log, line) = (candidate.log, &candidate.line);
    let is_fatal = |line: &Line| gives_up(line.message());
    if is_fatal(line) || ["configure:", "==> Error: "].iter().any(|start| line.message().starts_with(start)) {
        return Standing::Live;
    }
    let after = Vec::from_iter(log.walk_near(line, Direction::On).take(6));
    let make = std::iter::once(line).chain(&after).find(|line| line.message().contains("] Error "));
    if make.is_some_and(|make| make.message().ends_with("(ignored)")) {
        // Under `make -i`, a log that ends on a failed compile or link has not made its program.
        let is_last_step = candidate.is_of_build() && candidate.is_last_word(LAST_STEP);
        return if is_last_step { Standing::Passed } else { Standing::Recovered };
    }
    if candidate.is_of_build() && does_without(log, line) {
        return Standing::Probe;
    }
    let may_be_probe = candidate.is_of_build() || candidate.layer() == Layer::Loader || candidate.role().is_none();
    let before = Vec::from_iter(log.walk_near(line, Direction::Back).take(if may_be_probe { 12 } else { 3 }));
    let is_in_check = std::iter::once(line).chain(before.iter().take(3)).any(|line| is_open_check(line.message()));
    let mut around = before.iter().take(4).chain([line]).chain(after.iter().take(2));
    let in_config_log = || before.iter().chain(&after).any(|line| is_of_config_log(line.message()));
    let is_in_probe = is_in_check || in_config_log() || around.any(|line| names_probe(line.message()));
    if !is_in_probe || heading_of(log, line).is_some_and(|heading| is_fatal(&heading)) {
        return Standing::Live;
    }
    let is_conftest = before.iter().chain([line]).chain(&after).any(|line| line.message().contains("conftest"));
    let mut later_checks = 0;
    for next in log.walk(line, Direction::On).take(LONGEST_PROBE) {
        // A makefile's own probe stops it, unlike those that CMake runs through make.
        let stops_make = is_conftest && later_checks == 0 && next.message().contains(": *** [");
        if is_fatal(&next) || stops_make {
            return if later_checks == 0 { Standing::Live } else { Standing::Undecided };
        }
        later_checks += usize::from(starts_check(next.message()));
        if later_checks > 3 || next.message().contains("configure: exit 0") {
            return Standing::Probe;
        }
    }
    if later_checks == 0 { Standing::Undecided } else { Standing::Probe }
}

/// Whether the first thing said after the compiler's output is that the build manages without.
fn does_without(log: &Log, error: &Line) -> bool {
    const LONGEST_DIAGNOSTIC: usize = 60;
    const STARTS: [&str; 6] = ["using ", "disabling ", "skipping ", "falling back", "assuming ", "continuing "];
    let is_of_compiler = |line: &Line| {
        let text = line.message();
        let parts = [": ", "| ", "^", "compilation terminated", " generated."];
        (line.indent > error.indent || parts.iter().any(|part| text.contains(part)))
            && !["***", "ninja: ", "error: command"].iter().any(|part| text.contains(part))
    };
    let is_source_error = |line: &Line| {
        [": error", ": fatal error", "ld: ", "undefined ref", "compilation terminated"]
            .iter()
            .any(|part| line.message().contains(part))
    };
    let next = || log.walk_near(error, Direction::On).take(LONGEST_DIAGNOSTIC).find(|line| !is_of_compiler(line));
    is_source_error(error)
        && next().is_some_and(|next| {
            let text = next.message().to_ascii_lowercase();
            STARTS.iter().any(|start| text.starts_with(start))
                || ["building without ", "compiling without ", "will be disabled"]
                    .iter()
                    .any(|part| text.contains(part))
        })
}

/// The CMake error whose indented body quotes `line`, or whatever else stands above that body.
pub(super) fn heading_of(log: &Log, line: &Line) -> Option<Line> {
    let mut earlier = log.walk(line, Direction::Back).take(if line.indent > 0 { 100 } else { 0 });
    earlier
        .find(|above| above.indent == 0 || above.indent + 4 <= line.indent || above.message().contains("CMake Error"))
}

fn names_probe(message: &str) -> bool {
    PROBE_FILES.iter().any(|file| message.contains(file)) && !message.contains("conftest.py")
}

/// What follows `configure:1234: `.
fn in_config_log(message: &str) -> Option<&str> {
    message.strip_prefix("configure:")?.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(": ")
}

fn is_of_config_log(message: &str) -> bool {
    in_config_log(message).is_some_and(|rest| rest.starts_with("$? = ") || rest.ends_with(">&5"))
}

fn starts_check(message: &str) -> bool {
    let starts = ["checking ", "Performing C", "kind: \"try_", "Determining if ", "Running compile:", "TESTING: "];
    starts.iter().any(|start| in_config_log(message).unwrap_or(message).starts_with(start))
}

/// `checking for x... `, with no answer on the line.
fn is_open_check(message: &str) -> bool {
    let answer = message.strip_prefix("checking ").and_then(|check| Some(check.split_once("...")?.1));
    answer.is_some_and(|answer| answer.is_empty() || answer.contains(": "))
}

fn gives_up(message: &str) -> bool {
    let parts = ["configure: error", "CMake Error", "-- Configuring incomplete", "UNABLE to CONFIGURE"];
    (parts.iter().any(|part| message.contains(part)) && !message.starts_with('|'))
        || message.starts_with("error: Cannot ")
        || in_config_log(message).is_some_and(|rest| rest.starts_with("error:"))
        || (message.contains("meson.build:") && message.contains("ERROR: "))
}
