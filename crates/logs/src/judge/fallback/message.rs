//! Reads the whole of a message that spans several lines.

use hpcdoctor_model::Layer;

use super::printer;
use crate::judge::progress::Progress;
use crate::judge::recognise::Spot;
use crate::log::{Direction, Line, Log};
use crate::pattern::{Found, Pattern};
use crate::tables::{Hint, Kind};

/// The deepest stack that is followed to its other end.
const LONGEST_STACK: usize = 300;
const LONGEST_BOX: usize = 30;
/// Open MPI draws this many dashes above and below a message.
const BOX_WIDTH: usize = 74;

pub(super) struct Message {
    pub kind: Kind,
    /// What it says, for the title.
    pub words: String,
    /// The source file and line that it names.
    pub place: Option<String>,
    /// Its other lines, most telling first.
    pub context: Vec<Line>,
    /// Set where its form tells more than its words.
    pub layer: Option<Layer>,
}

impl Message {
    pub fn read(spot: &Spot, hint: &Hint, found: &Found) -> Self {
        let (log, line) = (spot.log, &spot.line);
        let words = found.group("message").or_else(|| found.group("exception")).unwrap_or(line.message()).into();
        let place = found.group("place").map(String::from);
        let mut message = Self { kind: hint.kind, words, place, context: Vec::new(), layer: None };
        let next_is_traceback =
            || log.walk(line, Direction::On).next().is_some_and(|next| next.message().starts_with("Traceback (most"));
        if matches!(hint.kind, Kind::Strong | Kind::Plain) && line.message().ends_with(':') && next_is_traceback() {
            // It only announces the exception.
            message.kind = Kind::Weak;
        } else if found.group("stack").is_some() {
            message.read_error_stack(log, line);
        } else if found.group("heading").is_some() || (hint.kind >= Kind::Strong && is_banner(line)) {
            message.read_body(log, line);
        } else if found.group("exception").is_some() {
            message.read_traceback(log, line);
        } else if found.group("located").is_some() {
            message.read_location(log, line);
        } else if hint.layer.is_none()
            && !matches!(hint.kind, Kind::Ending | Kind::Crash)
            && !message.read_box(log, line)
        {
            // Programs often put the reason on the next line.
            let next = log.walk(line, Direction::On).next();
            let goes_on = |next: &Line| {
                (next.indent > line.indent || line.message().ends_with(':'))
                    && next.rank == line.rank
                    && !is_frame(next)
            };
            if let Some(next) = next.filter(goes_on) {
                message.words = format!("{} {}", message.words, next.message());
                message.context.push(next);
            }
        }
        message
    }

    /// MPICH and HDF5 list the calls from the outside in, so the last line with words is the reason.
    fn read_error_stack(&mut self, log: &Log, heading: &Line) {
        let mut entries = error_stack(log, heading);
        if let Some((reason, innermost)) = entries.pop() {
            self.layer = printer::of_words(innermost.message()).filter(|layer| *layer != Layer::Mpi);
            self.words = format!("{}: {reason}", self.words.trim_end_matches(", error stack:").trim_end_matches(':'));
            self.context = [innermost].into_iter().chain(entries.pop().map(|(_, line)| line)).collect();
        }
    }

    /// The lines under a heading such as `CMake Error at …:`.
    fn read_body(&mut self, log: &Log, heading: &Line) {
        let mut lines = log.walk(heading, Direction::On).take(6).filter(has_words);
        let Some(first) = lines.next() else { return };
        let is_indented = first.indent > heading.indent;
        if !is_indented && heading.message().contains("terminate called") {
            return;
        }
        let is_unfinished = !first.message().ends_with(['.', '!']) && first.message().len() > 40;
        let next = log
            .walk(&first, Direction::On)
            .next()
            .filter(|next| is_unfinished && next.indent == first.indent && has_words(next));
        let rest = lines.take_while(|line| is_indented && line.indent > heading.indent).take(2);
        self.context = std::iter::once(first).chain(rest).chain(next.filter(|_| !is_indented)).collect();
        let body = joined(&self.context);
        self.words = body.strip_prefix("what():").unwrap_or(&body).trim().into();
    }

    /// gfortran names the place some lines above its message.
    fn read_location(&mut self, log: &Log, line: &Line) {
        static LOCATION: Pattern =
            Pattern::new(r"^(?<place>\S+:\d+)[:.]\d+(?:-\d+)?:$|^At (?<words>line \d+ of file \S+)");
        for earlier in log.walk(line, Direction::Back).take(8) {
            if let Some(found) = LOCATION.find(earlier.message()) {
                self.place = found.group("place").or_else(|| found.group("words")).map(String::from);
                return self.context.push(earlier);
            }
        }
    }

    fn read_traceback(&mut self, log: &Log, exception: &Line) {
        let Some((innermost, above)) = traceback_of(log, exception) else {
            // People paste only the end of a traceback.
            if log.walk(exception, Direction::On).nth(2).is_none() {
                self.kind = Kind::Fatal;
            }
            return;
        };
        let later = Vec::from_iter(log.walk(exception, Direction::On).take(4));
        let goes_on =
            |line: &Line| ["retry", "falling back"].iter().any(|sign| line.message().to_lowercase().contains(sign));
        if is_shrugged_off(log, exception) || later.first().is_some_and(goes_on) {
            self.kind = Kind::Weak;
        } else if !above.contains("warn") && !above.contains("in thread") {
            let is_end =
                || is_uncaught(log, exception) && !Progress::after(log, exception, None).is_more_than_epilogue();
            if later.len() <= 3 || is_end() {
                self.kind = Kind::Fatal;
            }
        }
        let caller = frames(log, exception).find(|frame| !is_in_library(frame)).filter(|_| is_in_library(&innermost));
        self.place = place_of(&innermost).map(|place| match caller.as_ref().and_then(place_of) {
            Some(caller) => format!("{place}, called from {caller}"),
            None => place,
        });
        // The exception that this one led to is what the user saw last.
        let is_link = |line: &Line| {
            line.message().contains("the above exception") || line.message().starts_with("The above exception")
        };
        if let Some(link) = later.iter().take(3).find(|line| is_link(line)) {
            let mut next = log.walk(link, Direction::On).take(LONGEST_STACK).skip(1);
            self.context.extend(next.find(|line| line.indent <= exception.indent && line.message().contains(": ")));
        }
        self.context.push(innermost);
        self.context.extend(caller);
    }

    /// Takes the first sentences of the Open MPI message that `line` is in, if it is in one.
    fn read_box(&mut self, log: &Log, line: &Line) -> bool {
        let is_edge =
            |line: &Line| line.message().len() == BOX_WIDTH && line.message().bytes().all(|byte| byte == b'-');
        let side = |direction| {
            let mut lines = Vec::from_iter(log.walk(line, direction).take(LONGEST_BOX));
            lines.truncate(lines.iter().position(is_edge)?);
            Some(lines)
        };
        let Some((before, after)) = side(Direction::Back).and_then(|before| Some((before, side(Direction::On)?)))
        else {
            return false;
        };
        let lines = Vec::from_iter(before.into_iter().rev().chain([line.clone()]).chain(after));
        // Between two boxes stands other output, which is not filled like prose.
        let is_prose = |line: &Line| line.message().len() <= 80 && !line.message().starts_with(['[', '*']);
        if lines.len() < 2 || !lines.iter().take(2).all(is_prose) || !lines[0].message().contains(' ') {
            return false;
        }
        let length = lines
            .array_windows()
            .take(3)
            .take_while(|[one, next]| next.number - one.number == 1 || one.rank.is_some())
            .count();
        self.words = joined(&lines[..=length]);
        self.layer = printer::of_words(&self.words).or(Some(Layer::Mpi));
        self.kind = self.kind.min(if self.words.starts_with("WARNING") { Kind::Weak } else { Kind::Plain });
        self.context = lines.into_iter().take(2).filter(|other| other.place != line.place).collect();
        true
    }
}

/// The innermost frame of the traceback that `exception` ends, and in lower case the line above it all.
fn traceback_of(log: &Log, exception: &Line) -> Option<(Line, String)> {
    const SOON: usize = 12;
    let mut earlier = log.walk(exception, Direction::Back).take(LONGEST_STACK);
    let innermost = earlier.by_ref().take(SOON).find(|line| line.message().starts_with("File \""))?;
    let start = earlier.find(|line| line.message().contains("Traceback (most recent call"));
    // NumPy prints a stack in this form as it warns of a module built for another release.
    if start.as_ref().is_some_and(|start| start.message().contains("last):  File")) {
        return Some((innermost, "exception ignored".into()));
    }
    let above = start.and_then(|_| earlier.next()).map(|line| line.message().to_ascii_lowercase());
    Some((innermost, above.unwrap_or_default()))
}

/// The frames of the traceback that `exception` ends, from the inside out.
fn frames(log: &Log, exception: &Line) -> impl Iterator<Item = Line> {
    let earlier = log.walk(exception, Direction::Back).take(LONGEST_STACK);
    let traceback = earlier.take_while(|line| !line.message().contains("Traceback (most recent call"));
    traceback.filter(|line| line.message().starts_with("File \""))
}

fn place_of(frame: &Line) -> Option<String> {
    let (file, rest) = frame.message()["File \"".len()..].split_once("\", line ")?;
    Some(format!("{file}:{}", rest.split(',').next()?))
}

fn is_in_library(frame: &Line) -> bool {
    ["-packages/", "/lib/python", "/lib64/python", "File \"<"].iter().any(|part| frame.message().contains(part))
}

/// Whether `line` ends a traceback that starts at the top of a script. That of a caught exception starts at its `try`.
pub(super) fn is_uncaught(log: &Log, line: &Line) -> bool {
    let is_top = |frame: Line| {
        frame.message().ends_with("in _run_module_as_main")
            || (frame.message().ends_with("in <module>") && !is_in_library(&frame))
    };
    ends_traceback(log, line).is_some() && !is_shrugged_off(log, line) && frames(log, line).last().is_some_and(is_top)
}

/// In lower case, the line above the traceback, if `line` is the exception that ends one.
fn ends_traceback(log: &Log, line: &Line) -> Option<String> {
    line.message().split_once(": ").filter(|(name, _)| !name.contains(' '))?;
    traceback_of(log, line).map(|(_, above)| above)
}

/// Whether `line` ends a traceback that Python or a library prints before it carries on.
pub(crate) fn is_shrugged_off(log: &Log, line: &Line) -> bool {
    const SIGNS: [&str; 7] = [
        ".pth:",
        "exception ignored",
        "logging error",
        "retry",
        "atexit",
        "during heartbeat",
        "plugin configuration error",
    ];
    ends_traceback(log, line).is_some_and(|above| SIGNS.iter().any(|sign| above.contains(sign)))
}

/// The calls under `heading` that have words, from the outside in.
pub(crate) fn error_stack(log: &Log, heading: &Line) -> Vec<(String, Line)> {
    static ENTRY: Pattern =
        Pattern::new(r"^(?:(?:\w+\(\d+\)|\(unknown\)\(\))\.*:|#\d{3}: .*?\(\):|m[ai][jn]or:) *(?<words>.*)");
    let words = |line: &Line| Some(ENTRY.find(line.message())?.group("words").map(String::from));
    let entries = log.walk(heading, Direction::On).take(LONGEST_STACK).map_while(|line| Some((words(&line)?, line)));
    let is_call = |line: &Line| !line.message().starts_with("major:") && !line.message().starts_with("minor:");
    Vec::from_iter(entries.filter_map(|(words, line)| Some((words?, line)).filter(|e| is_call(&e.1))))
}

fn has_words(line: &Line) -> bool {
    line.message().contains(|c: char| c.is_ascii_alphanumeric())
}

/// A heading such as `------ FATAL ERROR ------`.
fn is_banner(line: &Line) -> bool {
    let is_decorated = ["-----", "=====", "*****", "!!!!!"].iter().any(|rule| line.message().contains(rule));
    is_decorated && line.message().split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count() <= 4
}

pub(crate) fn is_frame(line: &Line) -> bool {
    ["#", "File \"", "at ", "0x"].iter().any(|start| line.message().starts_with(start))
}

fn joined(lines: &[Line]) -> String {
    Vec::from_iter(lines.iter().map(Line::message)).join(" ")
}

/// The innermost frame after a crash that is not the C library's or a signal handler's, and its name.
pub(crate) fn crash_site(log: &Log, crash: &Line) -> Option<(Line, String)> {
    const HANDLERS: [&str; 14] = [
        "libc.so",
        "libc-",
        "libpthread",
        "libgfortran",
        "libstdc++",
        "libgcc_s",
        "libucs",
        "signal",
        "sigaction",
        "acktrace",
        "abort",
        "raise",
        "__restore",
        "handler",
    ];
    // gdb and gfortran; glibc's backtrace_symbols; Intel Fortran.
    static FRAME: Pattern = Pattern::new(concat!(
        r"^#\d+ +0x\w+ in (?<function>[\w:]+)|(?<library>[\w.+-]+)\((?<symbol>\w*)\+0x\w+\) ?\[0x",
        r"|^\S+ +[0-9A-F]{16} +(?<routine>\w+) +\d"
    ));
    let lines = log
        .walk(crash, Direction::On)
        .take(30)
        .filter(|line| ["0x", "  0000"].iter().any(|sign| line.message().contains(sign)));
    lines.filter(|line| !HANDLERS.iter().any(|name| line.message().contains(name))).find_map(|line| {
        let found = FRAME.find(line.message())?;
        let name = match (found.group("symbol"), found.group("library")) {
            (Some(symbol), Some(library)) => format!("{symbol} in {library}"),
            (_, library) => library.or_else(|| found.group("function")).or_else(|| found.group("routine"))?.into(),
        };
        Some((line, name))
    })
}
