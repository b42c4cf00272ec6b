//! Shell patterns: in `case`, in `${…}`, and as file names.

use std::borrow::Cow;
use std::path::Path;
use std::rc::Rc;

use regex::{NoExpand, Regex, RegexBuilder};

use super::expand::MOST_FIELDS;
use super::files::Presence;
use super::{MOST_VALUE_BYTES, Shell};
use crate::unknown::{hole_in, is_known, known};

const SPECIAL: [char; 8] = ['\\', '*', '?', '[', ']', '(', ')', '|'];

pub(super) fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(SPECIAL) {
        return text.into();
    }
    text.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

/// The one text that `pattern` matches, if it has no wildcard.
fn literal(pattern: &str) -> Option<String> {
    let (mut text, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => text.push(chars.next().unwrap_or(c)),
            '*' | '?' => return None,
            '[' if chars.as_str().contains(']') => return None,
            '(' if text.ends_with(['@', '+', '!']) => return None,
            _ => text.push(c),
        }
    }
    Some(text)
}

pub(super) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[']) && literal(pattern).is_none()
}

impl Shell<'_> {
    pub(super) fn regex(&mut self, expression: String) -> Option<Rc<Regex>> {
        if let Some(compiled) = self.context.regexes.borrow().get(&expression) {
            return compiled.clone();
        }
        let build = || RegexBuilder::new(&expression).dot_matches_new_line(true).size_limit(1 << 20).build().ok();
        let compiled = self.spend(20 + expression.len() / 16).then(build).flatten().map(Rc::new);
        self.context.regexes.borrow_mut().insert(expression, compiled.clone());
        compiled
    }

    fn translated(&mut self, pattern: &str) -> Option<String> {
        brush_parser::pattern::pattern_to_regex_str(known(pattern).filter(|text| self.may_parse(text))?, true).ok()
    }

    fn whole(&mut self, pattern: &str) -> Option<Rc<Regex>> {
        let expression = self.translated(pattern)?;
        self.regex(format!("^(?:{expression})$"))
    }

    /// Whether `text` matches the pattern that `word` expands to.
    pub(super) fn matches(&mut self, text: &str, word: &str) -> Option<bool> {
        let pattern = self.expand_pattern(word);
        match literal(&pattern) {
            _ if pattern == "*" => Some(true),
            _ if self.state.options.nocasematch => None,
            Some(literal) => super::condition::equal(text, &literal),
            None => Some(self.whole(&pattern)?.is_match(known(text)?)),
        }
    }

    /// Puts `new` in place of what `pattern` matches at one end of `text`.
    pub(super) fn replace_end(
        &mut self,
        text: &str,
        pattern: &str,
        new: &str,
        at_start: bool,
        longest: bool,
    ) -> Option<String> {
        let cut = match literal(known(pattern)?) {
            Some(end) if at_start => text.starts_with(&end).then_some(end.len()),
            Some(end) => text.strip_suffix(&end).map(str::len),
            None => {
                let regex = self.whole(pattern).filter(|_| self.spend(text.len() * text.len() / 20_000))?;
                let mut cuts = (0..=text.len()).filter(|cut| text.is_char_boundary(*cut));
                let fits = |cut: &usize| regex.is_match(if at_start { &text[..*cut] } else { &text[*cut..] });
                if at_start == longest { cuts.rfind(fits) } else { cuts.find(fits) }
            }
        };
        Some(match cut {
            Some(cut) if at_start => format!("{new}{}", &text[cut..]),
            Some(cut) => format!("{}{new}", &text[..cut]),
            None => text.into(),
        })
    }

    /// Replaces `most` matches, or all for 0.
    pub(super) fn replace(&mut self, text: &str, pattern: &str, new: &str, most: usize) -> Option<String> {
        if pattern.is_empty() {
            return Some(text.into());
        }
        let (expression, longest) = (self.translated(pattern)?, text.len() * new.len());
        let regex = self.regex(expression).filter(|_| longest < 64 * MOST_VALUE_BYTES && self.spend(longest >> 14))?;
        Some(regex.replacen(text, most, NoExpand(new)).into())
    }

    /// The files that match, or a hole if they cannot be known. `None` if none does.
    pub(super) fn glob(&mut self, pattern: &str) -> Option<Vec<String>> {
        // An option or a setting, such as `--gres=gpu:[1]`, names no file.
        if pattern.starts_with('-') || pattern.split('/').next().is_some_and(|first| first.contains('=')) {
            return None;
        }
        if let Some(hole) = hole_in(pattern).or_else(|| hole_in(&self.state.cwd).filter(|_| !pattern.starts_with('/')))
        {
            return Some(vec![hole]);
        }
        let mut paths = vec![String::new()];
        let parts: Vec<&str> = pattern.split('/').collect();
        for (index, part) in parts.iter().enumerate() {
            let slash = if index + 1 < parts.len() { "/" } else { "" };
            if let Some(name) = literal(part) {
                paths.iter_mut().for_each(|path| *path += &format!("{name}{slash}"));
                continue;
            }
            let regex = self.whole(part)?;
            let mut found = Vec::new();
            for path in &paths {
                let folder = Path::new(&self.state.cwd).join(path);
                let names = self.context.names_in(&folder);
                if self.state.files.may_change(&folder)
                    || !self.spend(20 + names.len() / 50)
                    || found.len() > MOST_FIELDS
                {
                    return Some(vec![self.unknown("the job changes the files that a pattern matches")]);
                }
                let matching = names
                    .iter()
                    .filter(|name| regex.is_match(name) && (part.starts_with('.') || !name.starts_with('.')));
                found.extend(matching.map(|name| format!("{path}{name}{slash}")));
            }
            paths = found;
        }
        if parts.last().is_some_and(|last| !has_wildcard(last)) {
            paths.retain(|path| is_known(path) && matches!(self.look(path), Presence::Here(..)));
        }
        match (paths.is_empty(), &self.context.absence) {
            (true, Some(why)) => Some(vec![self.reasons.any(why.clone())]),
            (true, None) => self.state.options.nullglob.then(Vec::new),
            (false, _) => Some(paths),
        }
    }
}
