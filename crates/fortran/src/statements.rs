//! Source lines joined into statements and directives, in lower case and without comments or strings.

use std::cell::OnceCell;
use std::sync::Arc;

use crate::conditional::{Kept, Macros, Preprocessor, split_name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Free,
    Fixed,
}

impl Form {
    /// Fixed, unless a line could not be.
    pub fn of(source: &str) -> Self {
        let is_free = |line: &str| {
            let margin = line.bytes().take(5).take_while(|b| !b"\t!#".contains(b));
            let is_comment = line.starts_with(['c', 'C', '*', 'd', 'D']);
            let is_continued =
                !line.contains('!') && line.len() < 73 && line.len() > 6 && line.trim_end().ends_with('&');
            !is_comment && (is_continued || margin.into_iter().any(|b| b != b' ' && !b.is_ascii_digit()))
        };
        if source.lines().any(is_free) { Self::Free } else { Self::Fixed }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Code,
    Acc,
    Omp,
}

pub struct Statement<'a> {
    pub kind: Kind,
    /// For a directive, without its sentinel.
    pub text: String,
    pub kept: Kept,
    /// The number and text of its first line.
    first: (u64, &'a str),
    quoted: OnceCell<Arc<str>>,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub number: u64,
    pub text: Arc<str>,
    /// No undecided `#if` stands around it.
    pub is_sure: bool,
}

impl Statement<'_> {
    /// Its text is shared, since one line may name any number of variables.
    pub fn line(&self) -> Line {
        /// The standard's limit.
        const MOST_BYTES: usize = 10_000;
        let (number, text) = self.first;
        let text = self.quoted.get_or_init(|| text[..text.floor_char_boundary(MOST_BYTES)].into()).clone();
        Line { number, text, is_sure: self.kept == Kept::Yes }
    }
}

/// Calls `visit` for each statement that the preprocessor may keep.
pub fn read<'a>(source: &'a str, form: Form, macros: Macros, mut visit: impl FnMut(&Statement<'a>)) {
    let mut preprocessor = Preprocessor::new(macros);
    let mut current =
        Statement { kind: Kind::Code, text: String::new(), kept: Kept::Yes, first: (0, ""), quoted: OnceCell::new() };
    let (mut goes_on, mut quote) = (false, None);
    let mut lines = (1..).zip(source.lines());
    while let Some((number, line)) = lines.next() {
        let indent = line.bytes().take_while(u8::is_ascii_whitespace).count();
        if let Some(command) = line[indent..].strip_prefix('#').filter(|_| form == Form::Free || indent != 5) {
            let mut command = command.to_owned();
            while command.ends_with('\\') {
                command.pop();
                command += lines.next().map_or("", |(_, more)| more);
            }
            preprocessor.follow(&command);
            continue;
        }
        let kept = preprocessor.kept();
        let split = match form {
            _ if kept == Kept::No => None,
            Form::Free => free_line(&line[indent..], goes_on),
            Form::Fixed => fixed_line(line, indent),
        };
        let Some((kind, continues, body)) = split else { continue };
        if continues && kind == current.kind {
            current.kept = current.kept.min(kept);
        } else {
            visit(&current);
            current.text.clear();
            current.quoted.take();
            (current.kind, current.kept, current.first, quote) = (kind, kept, (number, line), None);
        }
        append_code(&mut current.text, body, &mut quote);
        goes_on =
            form == Form::Free && (current.text.ends_with('&') || quote.is_some() && body.trim_end().ends_with('&'));
        if current.text.ends_with('&') {
            current.text.pop();
        }
    }
    visit(&current);
}

fn sentinel(text: &str) -> Option<(Kind, &str)> {
    let (word, rest) = text.strip_prefix('$')?.split_at_checked(3)?;
    let kinds = [("acc", Kind::Acc), ("omp", Kind::Omp)];
    kinds.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, kind)| (kind, rest))
}

/// The line's kind, whether it continues the one before, and its body. `None` for a comment or a blank.
fn free_line(line: &str, goes_on: bool) -> Option<(Kind, bool, &str)> {
    let (kind, body) = match line.strip_prefix('!') {
        Some(comment) => sentinel(comment).filter(|(_, rest)| rest.starts_with([' ', '\t', '&']))?,
        None if line.is_empty() => return None,
        None => (Kind::Code, line),
    };
    Some((kind, goes_on, body.trim_start().strip_prefix('&').unwrap_or(body)))
}

fn fixed_line(line: &str, indent: usize) -> Option<(Kind, bool, &str)> {
    // Card numbers fill columns 73 to 80; compilers are often told to take longer lines of code.
    let is_numbered = line.len() == 80
        && line.as_bytes()[72..].iter().all(u8::is_ascii_alphanumeric)
        && line.ends_with(|c: char| c.is_ascii_digit());
    let line = if is_numbered { &line[..72] } else { line };
    let (kind, from_column_six) = if let Some(comment) = line.strip_prefix(['c', 'C', '*', '!', 'd', 'D']) {
        sentinel(comment)?
    } else if line.len() <= indent || line[indent..].starts_with('!') && indent != 5 {
        return None;
    } else if let Some(tab) = line.bytes().take(6).position(|b| b == b'\t') {
        let body = &line[tab + 1..];
        let after_digit = body.strip_prefix(|c| matches!(c, '1'..='9'));
        return Some((Kind::Code, after_digit.is_some(), after_digit.unwrap_or(body)));
    } else {
        (Kind::Code, line.get(5..)?)
    };
    let (mark, body) = from_column_six.split_at_checked(1)?;
    Some((kind, !matches!(mark, " " | "0" | "\t"), body))
}

/// `quote` is the mark of a string that is still open.
fn append_code(text: &mut String, mut body: &str, quote: &mut Option<u8>) {
    let start = text.len();
    loop {
        if let Some(mark) = *quote {
            let Some(end) = body.bytes().position(|b| b == mark) else { break };
            (body, *quote) = (&body[end + 1..], None);
        }
        let end = memchr::memchr3(b'!', b'\'', b'"', body.as_bytes()).unwrap_or(body.len());
        text.push_str(&body[..end]);
        match body.as_bytes().get(end) {
            None | Some(b'!') => break,
            Some(&mark) => (body, *quote) = (&body[end + 1..], Some(mark)),
        }
    }
    text[start..].make_ascii_lowercase();
    text.truncate(text.trim_ascii_end().len().max(start));
}

/// Whether text of unknown kind is Fortran. A shell's `module purge` alone does not pass.
pub fn starts_a_program_unit(head: &str) -> bool {
    let (mut opens, mut goes_on_as_fortran) = (None, false);
    read(head, Form::of(head), Macros::default(), |statement| {
        let (word, rest) = split_name(statement.text.trim_start());
        let (next, after) = split_name(rest.trim_start());
        if !word.is_empty() {
            opens.get_or_insert(matches!(word, "program" | "module" | "submodule" | "subroutine" | "function"));
        }
        goes_on_as_fortran |= statement.kind != Kind::Code
            || matches!((word, next), ("implicit", "none") | ("end", "program" | "module" | "subroutine" | "function"))
            || matches!(word, "real" | "integer" | "logical") && (rest.contains("::") || after.contains("::"));
    });
    opens == Some(true) && goes_on_as_fortran
}
