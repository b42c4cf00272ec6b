//! From a word as the script spells it to the fields that a command gets.

use brush_parser::ParserOptions;
use brush_parser::word::{BraceExpressionMember, BraceExpressionOrText, TildeExpr, WordPiece, WordPieceWithSource};

use super::parameter::Expanded;
use super::parse::Form;
use super::pattern::{escape, has_wildcard};
use super::printing::unescape;
use super::{MOST_VALUE_BYTES, Shell, is_among};
use crate::unknown::known;

pub(super) const MOST_FIELDS: usize = 10_000;

#[derive(Default)]
struct Field {
    text: String,
    /// The same with its quoted wildcards escaped.
    pattern: String,
}

#[derive(Default)]
pub(super) struct Fields {
    done: Vec<Field>,
    current: Option<Field>,
    /// The value of `IFS`, if words are split here.
    separators: Option<String>,
    bytes: usize,
}

impl Fields {
    fn add(&mut self, text: &str, is_quoted: bool) {
        self.bytes += text.len();
        if self.bytes <= MOST_VALUE_BYTES {
            let field = self.current.get_or_insert_default();
            field.text.push_str(text);
            field.pattern.push_str(&if is_quoted { escape(text) } else { text.into() });
        }
    }

    /// Adds the result of an expansion, which is split unless it is quoted.
    fn add_value(&mut self, text: &str, is_quoted: bool) {
        let Some(separators) = self.separators.clone().filter(|_| !is_quoted) else { return self.add(text, is_quoted) };
        let mut follows_blank = false;
        for part in text.split_inclusive(|c| separators.contains(c)) {
            let end = part.chars().next_back().filter(|c| separators.contains(*c));
            let content = &part[..part.len() - end.map_or(0, char::len_utf8)];
            // Two commas have an empty field between them; two blanks do not.
            if !content.is_empty() || end.is_some_and(|c| !c.is_whitespace() && !follows_blank) {
                self.add(content, false);
            }
            if let Some(end) = end {
                follows_blank = end.is_whitespace() && (follows_blank || self.current.is_some());
                self.done.extend(self.current.take());
            }
        }
    }

    fn next_item(&mut self) {
        match self.separators {
            Some(_) => self.done.extend(self.current.take()),
            None => self.add(" ", true),
        }
    }
}

impl Shell<'_> {
    /// Every expansion: braces, variables, splitting and file names.
    pub(super) fn expand(&mut self, word: &str) -> Vec<String> {
        if word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=.,/:+%".contains(&byte)) {
            return vec![word.into()];
        }
        let has_braces = word.contains('{') && (word.contains(',') || word.contains("..")) && self.may_parse(word);
        let words = if has_braces { braces(word) } else { Some(vec![word.into()]) };
        let Some(words) = words else { return vec![self.unknown("a brace expansion is too large")] };
        let mut result = Vec::new();
        for word in words {
            let separators = self.state.text("IFS").and_then(known).unwrap_or(" \t\n").into();
            let form = if word.contains('=') { Form::Assignment } else { Form::Word };
            for field in self.fields(&word, form, Some(separators)) {
                let is_pattern = !self.state.options.noglob && has_wildcard(&field.pattern);
                result.extend(
                    is_pattern.then(|| self.glob(&field.pattern)).flatten().unwrap_or_else(|| vec![field.text]),
                );
            }
            if !self.spend(usize::from(has_braces && result.len().is_multiple_of(16))) || result.len() > MOST_FIELDS {
                return vec![self.unknown("a word gives too many fields")];
            }
        }
        result
    }

    /// One string, as in an assignment or a `case`.
    pub(super) fn expand_text(&mut self, word: &str) -> String {
        self.fields(word, Form::Assignment, None).pop().unwrap_or_default().text
    }

    /// One pattern, in which what was quoted matches only itself.
    pub(super) fn expand_pattern(&mut self, word: &str) -> String {
        self.fields(word, Form::Word, None).pop().unwrap_or_default().pattern
    }

    pub(super) fn expand_document(&mut self, body: &str) -> String {
        self.fields(&body.replace("\\\\\n", "\\\\\0").replace("\\\n", "").replace('\0', "\n"), Form::Document, None)
            .pop()
            .unwrap_or_default()
            .text
    }

    fn fields(&mut self, word: &str, form: Form, separators: Option<String>) -> Vec<Field> {
        let mut fields = Fields { separators, ..Fields::default() };
        match self.pieces(word, form) {
            Some(pieces) => self.add_pieces(&mut fields, &pieces, form == Form::Document, false),
            None => fields.add(&self.unknown("a word cannot be parsed"), true),
        }
        self.spend((fields.bytes + word.len()) / 1024 + fields.done.len() / 16);
        if fields.bytes > MOST_VALUE_BYTES {
            return vec![Field {
                text: self.unknown("a value is too long"),
                pattern: self.unknown("a value is too long"),
            }];
        }
        fields.done.extend(fields.current);
        if let Some(name) = self.unset_read.take().filter(|_| self.gaps.len() < MOST_FIELDS) {
            self.gaps.extend(fields.done.first().map(|field| (field.text.clone(), name)));
        }
        fields.done
    }

    /// `is_value` holds inside `${X:-…}`, where plain text is split like a value.
    fn add_pieces(&mut self, fields: &mut Fields, pieces: &[WordPieceWithSource], is_quoted: bool, is_value: bool) {
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) if is_value => fields.add_value(text, is_quoted),
                WordPiece::Text(text) => fields.add(text, is_quoted),
                WordPiece::SingleQuotedText(text) if is_quoted => fields.add(&format!("'{text}'"), true),
                WordPiece::SingleQuotedText(text) => fields.add(text, true),
                WordPiece::AnsiCQuotedText(text) => {
                    fields.add(&unescape(text).unwrap_or_else(|| self.unknown("an escape is not followed")), true);
                }
                WordPiece::EscapeSequence(text) => fields.add(&text[1..], true),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    if inner.is_empty() {
                        fields.add("", true);
                    }
                    self.add_pieces(fields, inner, true, false);
                }
                WordPiece::TildeExpansion(_) if is_quoted => fields.add("~", true),
                WordPiece::TildeExpansion(tilde) => fields.add(&self.tilde(tilde), true),
                WordPiece::CommandSubstitution(text) => fields.add_value(&self.substitute(text), is_quoted),
                WordPiece::BackquotedCommandSubstitution(text) => {
                    fields.add_value(&self.substitute(&text.replace("\\$", "$").replace("\\\\", "\\")), is_quoted);
                }
                WordPiece::ArithmeticExpression(expression) => {
                    let number = self.arithmetic(&expression.value);
                    fields.add(&number.map_or_else(|hole| self.reasons.word(self.why(&hole)), |n| n.to_string()), true);
                }
                WordPiece::ParameterExpansion(expression) => match self.parameter(expression) {
                    Expanded::Text(text) => fields.add_value(&text, is_quoted),
                    Expanded::Items(items) => {
                        for (index, item) in items.iter().enumerate() {
                            if index > 0 {
                                fields.next_item();
                            }
                            fields.add_value(item, is_quoted);
                        }
                    }
                    Expanded::Word(word) => {
                        fields.add_value("", is_quoted);
                        match self.pieces(&word, Form::Word) {
                            Some(inner) => self.add_pieces(fields, &inner, is_quoted, true),
                            None => fields.add(&self.unknown("a word cannot be parsed"), true),
                        }
                    }
                },
            }
        }
    }

    fn tilde(&mut self, tilde: &TildeExpr) -> String {
        let name = match tilde {
            TildeExpr::Home => "HOME",
            TildeExpr::WorkingDir => "PWD",
            TildeExpr::OldWorkingDir => "OLDPWD",
            _ => "",
        };
        self.state.text(name).map(String::from).unwrap_or_else(|| self.unknown("a home folder is not looked up"))
    }

    fn substitute(&mut self, commands: &str) -> String {
        // Nearly every PBS script counts its nodes so.
        let bare = || commands.replace([' ', '"', '{', '}'], "");
        if let Some(lines) =
            self.node_file_lines.filter(|_| is_among(&bare(), "wc-l<$PBS_NODEFILE cat$PBS_NODEFILE|wc-l"))
        {
            return lines.to_string();
        }
        let mut output = self.capture(|shell| {
            // `$(<file)` prints the file.
            if commands.trim_start().starts_with('<') {
                return shell.print_unknown("the content of a file is not followed");
            }
            shell.in_child(|shell| shell.run_text(commands));
        });
        output.truncate(output.trim_end_matches('\n').len());
        output
    }
}

/// `None` if there would be too many words.
fn braces(word: &str) -> Option<Vec<String>> {
    match brush_parser::word::parse_brace_expansions(word, &ParserOptions::default()) {
        Ok(Some(parts)) => combinations(&parts, word),
        _ => Some(vec![word.into()]),
    }
}

fn combinations(parts: &[BraceExpressionOrText], word: &str) -> Option<Vec<String>> {
    let mut words = vec![String::new()];
    for part in parts {
        let endings = match part {
            BraceExpressionOrText::Text(text) => vec![text.clone()],
            BraceExpressionOrText::Expr(members) => members.iter().try_fold(Vec::new(), |mut all, member| {
                all.extend(alternatives(member, word)?);
                (all.len() <= MOST_FIELDS).then_some(all)
            })?,
        };
        let count = words.len() * endings.len();
        if count > MOST_FIELDS || count * word.len() > 16 * MOST_VALUE_BYTES {
            return None;
        }
        words = words.iter().flat_map(|start| endings.iter().map(move |end| format!("{start}{end}"))).collect();
    }
    Some(words)
}

fn alternatives(member: &BraceExpressionMember, word: &str) -> Option<Vec<String>> {
    let towards =
        |start: i64, end: i64, by: i64| sequence(start, by.abs().max(1) * if end < start { -1 } else { 1 }, end);
    match *member {
        BraceExpressionMember::Child(ref parts) => combinations(parts, word),
        BraceExpressionMember::CharSequence { start, end, increment } => {
            Some(towards(start as i64, end as i64, increment)?.map(|code| char::from(code as u8).into()).collect())
        }
        BraceExpressionMember::NumberSequence { start, end, increment } => {
            // The parser drops the zeros of `{01..10}`.
            let ranges = word.split('{').filter_map(|part| part.split_once('}')?.0.split_once(".."));
            let ends = ranges.filter(|(first, _)| first.parse() == Ok(start)).flat_map(|(first, last)| [first, last]);
            let width = ends
                .filter(|end| end.trim_start_matches('-').starts_with('0') && !end.contains('.'))
                .map(str::len)
                .max()
                .unwrap_or(0)
                .min(20);
            Some(towards(start, end, increment)?.map(|number| format!("{number:0width$}")).collect())
        }
    }
}

/// The numbers that `seq` prints, unless they are too many.
pub(super) fn sequence(first: i64, step: i64, last: i64) -> Option<impl Iterator<Item = i64>> {
    let distance = last.checked_sub(first)?;
    let count = if distance.signum() == -step.signum() { 0 } else { distance.checked_div(step)?.checked_add(1)? };
    (step != 0 && count <= MOST_FIELDS as i64).then(|| (0..count).map(move |index| first + index * step))
}
