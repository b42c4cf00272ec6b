//! Calls the shell parser within limits that keep it quick, and gets past what it cannot read.

use std::ops::Range;

use brush_parser::ast::Program;
use brush_parser::word::WordPieceWithSource;
use brush_parser::{ParseError, ParserOptions, Token, TokenizerError};

use super::{Shell, effort, tokens};
use crate::job::directives::is_command;
use crate::unknown::PLACEHOLDER;

/// The tokenizer recurses once for each expansion that is still open.
const MOST_EXPANSIONS: usize = 20_000;
/// Its time grows with the square of what follows `<<` in a line.
const MOST_BYTES_AFTER_TAG: usize = 16 << 10;
/// The search for the part that can be read ends once this many bytes and tokens have been.
const MOST_EFFORT: usize = 2 << 20;
const MOST_SKIPPED_LINES: usize = 8;

pub struct Parsed {
    pub program: Program,
    /// The lines that lie inside here-documents and quoted strings.
    pub quoted_lines: Vec<Range<usize>>,
    pub problems: Vec<Problem>,
    /// What parsing it took, in tokens read.
    pub effort: usize,
}

#[derive(Clone)]
pub struct Problem {
    pub line: usize,
    pub what: String,
    /// It is no limit of ours, so bash will probably stop there too.
    pub is_syntax: bool,
    /// Nothing from this line on is followed. Otherwise only `line` is skipped.
    pub ends_at: Option<usize>,
}

/// Parses all of `text` that can be. A line that cannot becomes a command of which nothing is known.
pub fn parse(text: &str) -> Parsed {
    let mut effort = 0;
    let first = match parse_whole(text, &mut effort) {
        Ok(parsed) => return parsed,
        Err(problem) => problem,
    };
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    without_bad_lines(&lines, &first, &mut effort).unwrap_or_else(|| readable_start(&lines, first, effort))
}

fn without_bad_lines(lines: &[&str], first: &Problem, effort: &mut usize) -> Option<Parsed> {
    let (mut repaired, opaque) = (lines.to_vec(), format!("{PLACEHOLDER}\n"));
    let mut problems = vec![first.clone()];
    while problems.len() <= MOST_SKIPPED_LINES && *effort < MOST_EFFORT / 2 {
        let last = problems.last().filter(|last| last.is_syntax && last.ends_at.is_none())?;
        *repaired.get_mut(last.line.wrapping_sub(1)).filter(|line| **line != opaque)? = &opaque;
        match parse_whole(&repaired.concat(), effort) {
            Ok(parsed) => return Some(Parsed { problems, ..parsed }),
            Err(problem) => problems.push(problem),
        }
    }
    None
}

fn readable_start(lines: &[&str], first: Problem, mut effort: usize) -> Parsed {
    let mut count = first.line.min(lines.len());
    let parsed = loop {
        count = if effort < MOST_EFFORT { count.saturating_sub(1) } else { 0 };
        if let Ok(parsed) = parse_whole(&lines[..count].concat(), &mut effort) {
            break parsed;
        }
    };
    // What is never closed starts where the readable part ends.
    let opened = (count..lines.len()).find(|index| is_command(lines[*index])).map_or(first.line, |index| index + 1);
    let line = if first.ends_at.is_some() { opened } else { first.line };
    Parsed { problems: vec![Problem { line, ends_at: Some(count + 1), ..first }], ..parsed }
}

fn parse_whole(text: &str, effort: &mut usize) -> Result<Parsed, Problem> {
    let end = text.lines().count();
    let syntax = |line, what: &str| Problem { line, what: what.into(), is_syntax: true, ends_at: None };
    let unclosed = |what: &str| Problem { ends_at: Some(end), ..syntax(end, what) };
    let past_limit = |line, what: &str| Problem { is_syntax: false, ..syntax(line, what) };
    *effort += text.len();
    if text.matches('$').count() > MOST_EXPANSIONS {
        return Err(past_limit(1, &format!("it has more than {MOST_EXPANSIONS} expansions")));
    }
    let is_too_long = |line: &str| line.split_once("<<").is_some_and(|(_, rest)| rest.len() > MOST_BYTES_AFTER_TAG);
    if let Some(index) = text.lines().position(is_too_long) {
        return Err(past_limit(index + 1, &format!("more than {MOST_BYTES_AFTER_TAG} bytes follow `<<` in a line")));
    }
    let options = ParserOptions::default();
    let tokens = tokens::of(text, &options.tokenizer_options()).map_err(|error| match error {
        TokenizerError::UnterminatedSingleQuote(_) | TokenizerError::UnterminatedDoubleQuote(_) => {
            unclosed("a quote is never closed")
        }
        TokenizerError::UnterminatedHereDocuments(..) => unclosed("a here-document never ends"),
        _ => unclosed("an expansion is never closed"),
    })?;
    *effort += effort::of_script(&tokens).map_err(|line| past_limit(line, "it is nested too deeply"))?;
    let program = brush_parser::parse_tokens(&tokens, &options).map_err(|error| match error {
        ParseError::ParsingNear(position) => syntax(position.line, "a word or operator is out of place"),
        _ => unclosed("an `if`, loop, `case` or bracket is never closed"),
    })?;
    let words = tokens.iter().filter(|token| matches!(token, Token::Word(word, _) if word.contains('\n')));
    let lines = words.map(Token::location).map(|span| {
        // The body of a here-document starts a line; a quoted string starts inside one.
        span.start.line + usize::from(span.start.column > 1)..span.end.line + usize::from(span.end.column > 1)
    });
    Ok(Parsed { program, quoted_lines: lines.collect(), problems: Vec::new(), effort: *effort })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Word,
    /// `~` also counts after a colon.
    Assignment,
    /// Quotes are plain text.
    Document,
}

impl Shell<'_> {
    /// Counts what parsing `text` takes. `false` if that is too much.
    pub(super) fn may_parse(&mut self, text: &str) -> bool {
        let effort = effort::of_word(text);
        self.spend(effort.unwrap_or(text.len()) / 256) && effort.is_some()
    }

    pub(super) fn pieces(&mut self, text: &str, form: Form) -> Option<Vec<WordPieceWithSource>> {
        let options =
            ParserOptions { tilde_expansion_after_colon: form == Form::Assignment, ..ParserOptions::default() };
        match form {
            _ if !self.may_parse(text) => None,
            Form::Document => brush_parser::word::parse_heredoc(text, &options).ok(),
            _ => brush_parser::word::parse(text, &options).ok(),
        }
    }
}
