//! Lines that no rule knows, and that look like a failure.

mod message;
mod printer;

use foldhash::HashSet;
use hpcdoctor_model::Layer;
use hpcdoctor_rules::decode;

use self::message::Message;
pub(super) use self::message::{crash_site, error_stack, is_frame, is_shrugged_off};
use super::candidate::{Candidate, Nature};
use super::ranking::Ranked;
use super::recognise::Spot;
use super::{codes, tone};
use crate::explainer::Explainer;
use crate::log::{Line, Log};
use crate::pattern::{Found, Pattern};
use crate::tables::{HINTS, Hint, Kind};

const LONGEST_QUOTE: usize = 200;

/// How commands, source code, stack frames and progress start. They may hold any word.
const QUOTATION_STARTS: [&str; 22] = [
    "+ ",
    "++",
    "$ ",
    "|",
    "//",
    "File \"",
    "checking ",
    "-- Performing",
    "-- Looking",
    "-- Check",
    "raise ",
    "assert ",
    "except ",
    "throw ",
    "echo ",
    "print",
    "if ",
    "return ",
    "libtool: compile",
    "libtool: link",
    "copying ",
    "at ",
];
const QUOTATION_PARTS: [&str; 10] = [
    "Unknown  Unknown",
    ": warning",
    ": Warning",
    ": note:",
    ": remark",
    " -Werror",
    " -Wno-error",
    " -o ",
    "] Building ",
    "] Linking ",
];
/// In lower case, what messages say when they do not matter.
const EXCUSES: [&str; 43] = [
    "==> warning: ",
    "userwarning: ",
    "futurewarning: ",
    "deprecationwarning: ",
    "grep: write error",
    ": write error: broken pipe",
    "will proceed",
    "log_level=",
    "conda entry point",
    "end of error message",
    "retry loop",
    "expectedly",
    ": returned hiperror",
    "error norm",
    "error estimate",
    "error bound",
    "error tol",
    "error rate",
    "error handl",
    "max error",
    "rms error",
    "relative error",
    "absolute error",
    "mean error",
    "l2 error",
    "ignored",
    "ignoring",
    "retrying",
    "will retry",
    "trying again",
    ", restarting",
    "(expected)",
    "falling back",
    "using default",
    "non-fatal",
    "nonfatal",
    "not fatal",
    "harmless",
    "as expected",
    "expected error",
    "expected fail",
    "expected to ",
    "xfail",
];
const MILD_LEVELS: [&str; 6] = ["warn", "info", "debug", "note", "trace", "hint"];
/// A numerical error, or a count of none.
static MEASURE: Pattern = Pattern::new(concat!(
    r"(?:rror|RROR|ail\w*|AIL\w*)[sS]?[\s:=]+[-+]?(?:\d*\.\d+(?:[\s,eED]|$)|\d+[eE][-+]?\d|0(?:[\s,;]|$))",
    r"|rror (?:in [\w ]+ =|less than) +[-+]?\d*\.\d",
    r"|rror in [\w ]+(?: is|:) [-+]?(?:0|\d\.\d+[eE]-\d+)(?: |$)",
    r"|\b(?:0|[Nn]o|without) (?:error|(?:tests? )?fail)",
));

fn rule_for(layer: Layer) -> &'static str {
    match layer {
        Layer::Compiler => "compiler/unrecognised",
        Layer::Build => "build/unrecognised",
        Layer::Link => "link/unrecognised",
        Layer::Loader => "loader/unrecognised",
        Layer::Gpu => "gpu/unrecognised",
        Layer::Mpi => "mpi/unrecognised",
        Layer::Fabric => "fabric/unrecognised",
        Layer::Launcher => "launcher/unrecognised",
        Layer::Modules => "modules/unrecognised",
        Layer::Tool => "tool/unrecognised",
        Layer::Container => "container/unrecognised",
        Layer::Io => "io/unrecognised",
        Layer::Application => "application/unrecognised",
    }
}

/// A shell's report of a signal can be too short for a signature, though a rule knows the signal.
fn crash_rule(text: &str, found: &Found) -> Option<&'static str> {
    let signals = [
        ("4", "Illegal instruction", "application/illegal-instruction"),
        ("7", "Bus error", "application/bus-error"),
        ("8", "Floating point exception", "application/floating-point"),
        ("9", "Killed", "application/killed"),
        ("11", "Segmentation fault", "application/segfault"),
    ];
    let is_it = |(number, words, _): &(&str, &str, _)| {
        found.group("signal").map_or_else(|| text.contains(words), |signal| signal == *number)
    };
    signals.into_iter().find(is_it).map(|(_, _, rule)| rule)
}

/// The gravest hint that fits, among those up to `mildest`.
fn best_hint(text: &str, mildest: Kind) -> Option<(&'static Hint, Found<'_>)> {
    let is_triggered = |hint: &&Hint| hint.kind <= mildest && hint.triggers.iter().any(|word| text.contains(word));
    let mut hints = Vec::from_iter(HINTS.iter().filter(is_triggered));
    // A compiler that dies of a segmentation fault has more to say than that it crashed.
    hints.sort_by_key(|hint| if hint.kind == Kind::Crash { (Kind::Fatal, 1) } else { (hint.kind, 0) });
    hints.into_iter().find_map(|hint| {
        let found = Pattern::shared(hint.pattern).find(text)?;
        let is_exact = hint.kind == Kind::Built
            || found.group("exception").is_some()
            || (hint.kind <= Kind::Fatal && (hint.pattern.starts_with('^') || hint.layer.is_some()));
        let may_be_excused = hint.kind == Kind::Ending || hint.kind >= Kind::Strong;
        // Programs also frame their errors in hashes, so a comment may be a lead though it proves no failure.
        let is_comment = text.starts_with('#') && (hint.kind <= Kind::Fatal || !text[1..].starts_with([' ', '#']));
        (is_exact || !(is_comment || is_quotation(text) || (may_be_excused && is_excused(text, hint.kind))))
            .then_some((hint, found))
    })
}

/// Whether it has one of the forms in which a program dies.
pub(super) fn is_dying_word(log: &Log, line: &Line) -> bool {
    best_hint(line.message(), Kind::Fatal).is_some() || message::is_uncaught(log, line)
}

fn is_quotation(text: &str) -> bool {
    QUOTATION_STARTS.iter().any(|start| text.starts_with(start))
        || QUOTATION_PARTS.iter().any(|part| text.contains(part))
        || text.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" |")
}

/// Whether it is logged as a warning or less, or deserves to be.
pub(super) fn is_mild(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let first_word = lower.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let is_marked = |level: &str| {
        let is_whole =
            |at: usize| !lower[at + level.len()..].trim_start_matches("ing").starts_with(char::is_alphabetic);
        let mut places = lower.match_indices(level).map(|(at, _)| at).filter(|at| is_whole(*at));
        places.any(|at| lower[..at].ends_with(['[', '<']) || lower[..at].ends_with(" - "))
    };
    MILD_LEVELS.iter().any(|level| first_word.starts_with(level) || is_marked(level))
        || lower.contains("warning: ")
        || text.starts_with("[W")
        || matches!(tone::coded_level(text), Some('I' | 'W'))
        || text.contains("NCCL INFO")
        // Builds ask Git for their version, and do without.
        || ["not a git repository", "No names found"].iter().any(|words| text.contains(words))
}

fn is_excused(text: &str, kind: Kind) -> bool {
    let lower = text.to_ascii_lowercase();
    // Fatal faults also print as warnings, so those stay as the weakest of hints.
    (kind != Kind::Weak && is_mild(text))
        || EXCUSES.iter().any(|excuse| lower.contains(excuse))
        || (kind >= Kind::Plain && MEASURE.is_match(text))
}

pub(super) fn guess<'a>(explainer: &Explainer<'a>, spot: &Spot<'a>, mildest: Kind) -> Option<Candidate<'a>> {
    let text = spot.line.message();
    let (hint, found) = best_hint(text, mildest)?;
    let Message { kind, words, place, context, layer } = Message::read(spot, hint, &found);
    let by_words = || printer::of_words(text).or_else(|| printer::of_words(&words));
    // A library's own error code is no exit status.
    let is_of_library = |layer| matches!(layer, Layer::Gpu | Layer::Tool | Layer::Fabric | Layer::Io);
    let is_code = kind == Kind::Ending && text.contains("with error code") && by_words().is_some_and(is_of_library);
    let kind = if is_code { Kind::Fatal } else { kind };
    let by_frame = || printer::of_frame(context.iter().find(|line| is_frame(line))?.message());
    let layer = layer.or(hint.layer).or_else(by_words).or_else(|| codes::decoded(text)?.1).or_else(by_frame);
    let layer = layer.or_else(|| (kind >= Kind::Plain).then(|| printer::of_build_step(spot.log, &spot.line)).flatten());
    let layer = layer.filter(|_| hint.layer.is_some() || !matches!(kind, Kind::Crash | Kind::Ending));
    let crash = crash_rule(text, &found).filter(|_| kind == Kind::Crash);
    let rule = explainer.catalog.get(crash.unwrap_or(rule_for(layer.unwrap_or(Layer::Application))))?;

    let mut candidate = spot.candidate(rule, Nature::Guessed(kind), &found);
    candidate.part = text.find(&words).filter(|_| words != text).map_or(0..0, |start| start..start + words.len());
    let values = &mut candidate.values;
    values
        .set("headline", hint.what.map_or_else(|| shortened(&words), |what| format!("{what}: {}", shortened(&words))));
    place.inspect(|place| values.set("place", place));
    for (group, table) in [("status", "exit"), ("signal", "signal")] {
        found
            .group(group)
            .filter(|_| !is_code)
            .and_then(|code| decode(table, code))
            .inspect(|meaning| values.set(group, meaning));
    }
    match kind {
        Kind::Ending => values.set("bare", "yes"),
        Kind::Fatal | Kind::Strong | Kind::Plain if layer.is_none_or(|layer| layer == Layer::Application) => {
            values.set("own", "yes")
        }
        _ => {}
    }
    candidate.context = context;
    Some(candidate)
}

/// A segmentation fault inside a library of the software stack has that library's rule.
pub(super) fn place_crash<'a>(explainer: &Explainer<'a>, crash: &mut Candidate<'a>) -> Option<()> {
    let (frame, _) = crash_site(crash.log, &crash.line).filter(|_| crash.rule.id == "application/segfault")?;
    crash.rule = explainer.catalog.get(match printer::of_frame(frame.message())? {
        Layer::Mpi => "mpi/crash-inside",
        Layer::Fabric => "fabric/crash-inside",
        Layer::Io => "io/crash-inside",
        Layer::Tool => "tool/crash-inside",
        _ => return None,
    })?;
    Some(())
}

/// What fails while Spack or pip builds a package is the build's fault, whichever tool printed it.
pub(super) fn place_in_build<'a>(explainer: &Explainer<'a>, ranked: &mut [Ranked<'a>]) -> Option<()> {
    const INSTALLERS: [&str; 3] =
        ["==> Error: ", "error: subprocess-exited-with-error", "ERROR: Failed building wheel"];
    let is_installers = |one: &Candidate| INSTALLERS.iter().any(|start| one.line.message().starts_with(start));
    ranked.iter().find(|one| is_installers(&one.candidate))?;
    let lead = &mut ranked.first_mut().filter(|lead| lead.candidate.rule.id == rule_for(Layer::Application))?.candidate;
    lead.rule = explainer.catalog.get(rule_for(Layer::Build))?;
    Some(())
}

pub(super) fn shortened(words: &str) -> String {
    let words = Vec::from_iter(words.split_whitespace()).join(" ");
    if words.len() <= LONGEST_QUOTE {
        return words;
    }
    // The reason tends to come last.
    let start = &words[..words.floor_char_boundary(LONGEST_QUOTE / 2)];
    format!("{start}...{}", &words[words.ceil_char_boundary(words.len() - LONGEST_QUOTE / 2)..])
}

/// A heading whose body a rule knows is no failure of its own, nor is a vague line that a graver guess has taken in.
pub(super) fn drop_parts_of_others(candidates: &mut Vec<Candidate>) {
    let is_telling = |one: &&Candidate| one.role().is_some() && !one.is_consequence() && one.shows_failure();
    let known: HashSet<u64> = candidates.iter().filter(is_telling).map(|one| one.line.shape).collect();
    candidates.retain(|one| {
        let is_heading = one.role().is_none() && one.line.message().contains("terminate called after throwing");
        !is_heading || one.context.first().is_none_or(|body| !known.contains(&body.shape))
    });
    let grave = candidates.iter().filter(|candidate| candidate.kind().is_some_and(|kind| kind <= Kind::Strong));
    let parts: HashSet<u64> = grave.flat_map(|candidate| &candidate.context).map(|line| line.shape).collect();
    let is_vague = |candidate: &Candidate| candidate.kind().is_some_and(|kind| kind >= Kind::Plain);
    candidates.retain(|candidate| !is_vague(candidate) || !parts.contains(&candidate.line.shape));
}
