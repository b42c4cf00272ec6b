//! The text of scripts, places in it, and edits to it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hpcdoctor_model::Evidence;
use hpcdoctor_model::text::plain;

use crate::shell::is_among;
use crate::shell::parse::{Parsed, parse};
use crate::template::{Masked, mask};

pub struct Source {
    pub path: PathBuf,
    /// The path as findings show it.
    pub name: String,
    /// The lines without CRs.
    pub lines: Vec<String>,
    /// The lines that end in CR LF.
    pub dos_lines: Vec<usize>,
    /// A CR alone ends each line, so that the shell sees only one.
    pub has_only_crs: bool,
    lacks_last_newline: bool,
    pub has_byte_order_mark: bool,
    pub masked: Masked,
    pub parsed: Parsed,
}

impl Source {
    pub fn new(path: &Path, cwd: &Path, raw: &str) -> Self {
        let has_only_crs = raw.trim_end().contains('\r') && !raw.trim_end().contains('\n');
        // Elsewhere a CR alone is part of a line, as in `tr -d '^M'`.
        let text = plain(if has_only_crs { raw.into() } else { raw.replace('\r', "") }.as_bytes());
        let masked = mask(&text);
        let numbered = raw.split_inclusive('\n').zip(1..);
        Self {
            path: path.into(),
            name: path.strip_prefix(cwd).unwrap_or(path).display().to_string(),
            lines: text.lines().map(String::from).collect(),
            dos_lines: numbered.filter(|(line, _)| line.ends_with("\r\n")).map(|(_, number)| number).collect(),
            has_only_crs,
            lacks_last_newline: !text.ends_with('\n'),
            has_byte_order_mark: raw.starts_with('\u{feff}'),
            parsed: parse(&masked.text),
            masked,
        }
    }

    /// Counted from 1.
    pub fn line(&self, number: usize) -> &str {
        self.lines.get(number.wrapping_sub(1)).map_or("", String::as_str)
    }

    pub fn text(&self, lines: Range<usize>) -> String {
        lines.flat_map(|number| [self.line(number), "\n"]).collect()
    }

    pub fn all(&self) -> Range<usize> {
        1..self.lines.len() + 1
    }
}

/// A command or directive, and what led to it.
#[derive(Clone)]
pub struct Place {
    pub source: Rc<Source>,
    pub lines: Range<usize>,
    /// The function call, `source` or launch through which it runs.
    pub caller: Option<Rc<Place>>,
}

impl Place {
    pub fn at(source: &Rc<Source>, line: usize) -> Rc<Self> {
        Rc::new(Self { source: source.clone(), lines: line..line + 1, caller: None })
    }

    /// This place, then its callers.
    pub fn trail(&self) -> impl Iterator<Item = &Place> {
        std::iter::successors(Some(self), |place| place.caller.as_deref())
    }

    pub fn is_same(&self, other: &Place) -> bool {
        self.lines == other.lines && self.source.path == other.source.path
    }

    /// The line of this command or of a caller that spells `word`; else the first line, and that of the outermost caller.
    pub fn quote(&self, word: &str) -> Vec<Evidence> {
        let line =
            |place: &Place, number| Evidence::quote(&place.source.name, number as u64, place.source.line(number));
        let (place, first) = match self.find(word) {
            Some((place, number, start)) => {
                (place, Evidence { span: Some(start..start + word.len()), ..line(place, number) })
            }
            None => (self, line(self, self.lines.start)),
        };
        let outermost = place.trail().skip(1).last().map(|top| line(top, top.lines.start).labelled("leads there"));
        std::iter::once(first).chain(outermost).collect()
    }

    fn find(&self, word: &str) -> Option<(&Place, usize, usize)> {
        self.trail().find_map(|place| {
            place.lines.clone().find_map(|number| Some((place, number, find_word(place.source.line(number), word)?)))
        })
    }

    /// Writes `new` for the word `old`, here or in a caller.
    pub fn replacing(&self, old: &str, new: &str) -> Option<Edit> {
        let (place, number, start) = self.find(old)?;
        let line = place.source.line(number);
        let text = format!("{}{new}{}\n", &line[..start], &line[start + old.len()..]);
        Some(Edit { source: place.source.clone(), lines: number..number + 1, text })
    }

    /// Puts a line ahead of the list or pipeline that this command is part of.
    pub fn preceded_by(&self, command: &str) -> Edit {
        let goes_on = |number: usize| {
            let line = self.source.line(number).trim();
            !line.starts_with('#') && ["\\", "&&", "|"].iter().any(|end| line.ends_with(end))
        };
        let start = (1..=self.lines.start).rev().find(|number| !goes_on(number - 1)).unwrap_or(1);
        let line = self.source.line(start);
        let indent = &line[..line.len() - line.trim_start().len()];
        // What opens a branch or a body has to stay in front.
        let first = line.split_whitespace().next().unwrap_or_default();
        if is_among(first, "then else do {") || (first.ends_with(')') && !first.contains('(')) {
            let (opening, rest) = line.split_at(indent.len() + first.len());
            return Edit {
                source: self.source.clone(),
                lines: start..start + 1,
                text: format!("{opening} {command};{rest}\n"),
            };
        }
        Edit { source: self.source.clone(), lines: start..start, text: format!("{indent}{command}\n") }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.source.name, self.lines.start)
    }
}

/// Where `word` stands in `text`, other than as part of a longer name.
pub fn find_word(text: &str, word: &str) -> Option<usize> {
    let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let stands_alone =
        |start: &usize| !text[..*start].ends_with(is_part) && !text[start + word.len()..].starts_with(is_part);
    text.match_indices(word).map(|(start, _)| start).take_while(|_| !word.is_empty()).find(stands_alone)
}

/// Whole lines of a file, and what takes their place.
#[derive(Clone)]
pub struct Edit {
    pub source: Rc<Source>,
    pub lines: Range<usize>,
    pub text: String,
}

impl Edit {
    /// Edits to one file as one. Of those that overlap, the first counts.
    pub fn combined(mut edits: Vec<Edit>) -> Option<Edit> {
        edits.sort_by_key(|edit| edit.lines.start);
        edits.dedup_by_key(|edit| edit.lines.start);
        edits.into_iter().reduce(|mut all, next| {
            if Rc::ptr_eq(&all.source, &next.source) && next.lines.start >= all.lines.end {
                all.text += &(all.source.text(all.lines.end..next.lines.start) + &next.text);
                all.lines.end = next.lines.end;
            }
            all
        })
    }

    pub fn edited_text(&self) -> String {
        let source = &self.source;
        [source.text(1..self.lines.start), self.text.clone(), source.text(self.lines.end..source.all().end)].concat()
    }

    pub fn breaks_syntax(&self) -> bool {
        parse(&mask(&self.edited_text()).text).problems.len() > self.source.parsed.problems.len()
    }

    /// `None` if only the ends of the lines change.
    pub fn diff(&self) -> Option<String> {
        let [old, new] = [self.source.text(self.source.all()), self.edited_text()].map(|mut text| {
            if self.source.lacks_last_newline {
                text.pop();
            }
            text
        });
        // `patch` takes a name up to a tab if there is one, and else up to a space.
        let name = format!("{}{}", self.source.name, if self.source.name.contains(' ') { "\t" } else { "" });
        let diff = similar::TextDiff::from_lines(&old, &new);
        (old != new).then(|| diff.unified_diff().context_radius(1).header(&name, &name).to_string())
    }
}
