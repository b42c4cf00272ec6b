//! How a line speaks of the fault that a rule finds in it.

use hpcdoctor_model::Severity;
use hpcdoctor_rules::Role;

use super::candidate::Candidate;
use super::fallback::is_shrugged_off;
use super::outcome::heading_of;
use crate::log::Direction;
use crate::pattern::Pattern;

/// From the gravest to the most harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Plain,
    /// It is logged as a warning, as NCCL and libfabric also log what is fatal.
    Warned,
    /// It is logged as information, as a driver also logs its children's output.
    Noted,
    /// The program says that it carries on.
    Excused,
    /// It stands in a command, a comment or the name of a test.
    Quoted,
}

const CARRYING_ON: [&str; 14] = [
    "retrying",
    "will retry",
    "trying again",
    "will try again",
    "falling back",
    "fall back to",
    "skipping",
    "ignoring ",
    "continuing without",
    "non-fatal",
    "(ignored)",
    "you can ignore",
    "safely ignore",
    "accepting this",
];
const WARNING_LEVELS: [&str; 9] =
    ["NVFORTRAN-W-", "NVC++-W-", "[E:onnxruntime", "WARN", "Warning: ", "warning: ", "<warn>", "[W ", "[warn"];
const INFO_LEVELS: [&str; 6] = ["INFO", "DEBUG", "<info>", "<debug>", "[info]", "[debug]"];
const TEST_VERDICTS: [&str; 4] = [" PASSED", " SKIPPED", " XFAIL", " ... ok"];

pub(super) fn of(candidate: &Candidate) -> Tone {
    let (line, part) = (&candidate.line, &candidate.part);
    let text = line.message();
    // A rule knows the words that it matched itself.
    let (before, after) = (text.get(..part.start).unwrap_or_default(), text.get(part.end..).unwrap_or_default());
    if is_quoted(text, before) || is_source_code(candidate, before) {
        return Tone::Quoted;
    }
    if candidate.rule.severity != Severity::Error || candidate.is_consequence() {
        return Tone::Plain;
    }
    let is_survivable = candidate.signature().is_some_and(|signature| signature.survivable);
    let next_retries = || {
        let next = candidate.log.walk(line, Direction::On).next().map(|next| next.message().to_ascii_lowercase());
        next.is_some_and(|next| CARRYING_ON[..5].iter().any(|words| next.starts_with(words)))
    };
    let rest = format!("{before} {after}").to_ascii_lowercase();
    let carries_on = || CARRYING_ON.iter().any(|words| rest.contains(words)) || next_retries();
    let says_error = || ["ERROR", "FATAL", "CRITICAL"].iter().any(|level| before.contains(level));
    let has_level = |levels: &[&str], letter| {
        (levels.iter().any(|level| has_word(before, level)) || coded_level(before) == Some(letter)) && !says_error()
    };
    let is_in_cmake_warning =
        || heading_of(candidate.log, line).is_some_and(|above| above.message().starts_with("CMake Warning"));
    if (!is_survivable && carries_on()) || is_shrugged_off(candidate.log, line) {
        Tone::Excused
    } else if has_level(&INFO_LEVELS, 'I') {
        Tone::Noted
    } else if has_level(&WARNING_LEVELS, 'W') || coded_level(before) == Some('E') || is_in_cmake_warning() {
        Tone::Warned
    } else {
        Tone::Plain
    }
}

/// Whether it is the output of a test that GoogleTest or CTest goes on to pass.
pub(super) fn is_in_passed_test(candidate: &Candidate) -> bool {
    const LONGEST_TEST: usize = 30;
    let mut later = candidate.log.walk_near(&candidate.line, Direction::On).take(LONGEST_TEST);
    let is_verdict = |text: &str| {
        ["[ RUN  ", "[       OK ]", "[  FAILED", "Test #", "Test  #"].iter().any(|sign| text.contains(sign))
    };
    later.find(|line| is_verdict(line.message())).is_some_and(|verdict| {
        // `ctest -V` labels a test's output with its number.
        let is_own = |number| verdict.message().contains(&format!("#{number}: "));
        verdict.message().contains(" OK ]")
            || (verdict.message().contains(" Passed ") && candidate.line.rank.is_some_and(is_own))
    })
}

fn is_quoted(text: &str, before: &str) -> bool {
    let is_traced = before.starts_with('+') && before.trim_start_matches('+').starts_with(' ');
    let is_in_quotes = || ['"', '\''].iter().any(|quote| before.matches(*quote).count() % 2 == 1);
    let is_test = || text.contains("::") || text.starts_with("test");
    ((is_traced || before.starts_with("# ")) && is_in_quotes())
        || ["[ RUN  ", "[       OK ]"].iter().any(|start| before.starts_with(start))
        || (TEST_VERDICTS.iter().any(|verdict| text.contains(verdict)) && is_test())
}

/// Compilers and tracebacks quote source lines, which hold the words of faults that have not happened.
fn is_source_code(candidate: &Candidate, before: &str) -> bool {
    static REMARK: Pattern = Pattern::new(r"^\S+(?::\d+|\(\d+\)): (?:warning|note|remark)[: ]");
    let (log, line) = (candidate.log, &candidate.line);
    let has_margin = || before.split_once(" | ").is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    let is_statement = || ["if (", "raise ", "except ", "#define "].iter().any(|start| before.starts_with(start));
    let is_case = || before.starts_with("case ") && (line.indent > 0 || !before.contains(": "));
    let is_underlined = || {
        let next = log.walk(line, Direction::On).next();
        next.is_some_and(|next| next.message().contains('^') && next.message().chars().all(|c| "^~ ".contains(c)))
    };
    let is_remark =
        || ["warning", "note", "remark"].iter().any(|word| before.contains(word)) && REMARK.is_match(before);
    let is_at_run_time = !candidate.is_of_build() && candidate.role() != Some(Role::Noise);
    let is_compiled_text = line.indent > 0 && (has_margin() || is_underlined());
    is_at_run_time
        && (is_compiled_text || line.message().starts_with("#error ") || is_statement() || is_case() || is_remark())
}

/// Not as a part of a name, such as `NCCL_DEBUG=INFO` or `INFOG(1)`.
fn has_word(text: &str, level: &str) -> bool {
    text.match_indices(level).any(|(at, _)| {
        !text[..at].ends_with(['_', '=', '/'])
            && (!matches!(level, "INFO" | "DEBUG")
                || !text[at + level.len()..].starts_with(|c: char| c.is_ascii_uppercase() || "_(=".contains(c)))
    })
}

/// Google's libraries give the level as a letter, and HIP as a digit. `E` is an error that the program survives.
pub(super) fn coded_level(text: &str) -> Option<char> {
    static START: Pattern = Pattern::new(r"^(?:\[?[IW]|E)(?:\d{4,8} \d\d:| \S+:\d+\] )");
    match text.as_bytes() {
        [b':', b'1' | b'2', b':', ..] => return Some('E'),
        [b':', b'3' | b'4', b':', ..] => return Some('I'),
        _ => {}
    }
    let level = text.trim_start_matches('[').chars().next().filter(|level| matches!(level, 'I' | 'W' | 'E'))?;
    (text.contains("] ") && START.is_match(text)).then_some(level)
}
