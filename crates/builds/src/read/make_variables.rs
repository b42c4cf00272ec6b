//! Make's variables, expanded as far as that needs no command to be run.

use std::path::Path;

use foldhash::HashMap;
use hpcdoctor_check::Scene;
use hpcdoctor_model::Fact;
use hpcdoctor_model::text::file_name;

use super::budget::Budget;

/// Stands in an expansion for what only Make can work out.
pub const UNKNOWN: &str = "\u{fffd}";
/// A variable that refers to itself gets here.
const MOST_DEPTH: usize = 64;

pub struct Variables<'a> {
    scene: &'a Scene,
    folder: &'a Path,
    /// Unexpanded.
    values: HashMap<String, String>,
    /// Something that could not be read may have set any variable.
    pub is_incomplete: bool,
    pub budget: Budget,
}

/// The target and prerequisites of the recipe that is being expanded.
#[derive(Clone, Copy, Default)]
pub struct Automatic<'a> {
    pub target: &'a str,
    pub prerequisites: &'a str,
}

pub fn known(text: String) -> Option<String> {
    (!text.contains(UNKNOWN)).then_some(text)
}

impl<'a> Variables<'a> {
    pub fn new(scene: &'a Scene, folder: &'a Path) -> Self {
        Self { scene, folder, values: HashMap::default(), is_incomplete: false, budget: Budget::default() }
    }

    /// `None` if it is not defined.
    pub fn raw(&self, name: &str) -> Option<&str> {
        let outside = || match (self.scene.env.fact(name), name) {
            (Fact::Known(value), _) => Some(value),
            _ if self.is_incomplete => Some(UNKNOWN),
            (Fact::Unknown(_), _) | (_, "MAKEFILE_LIST" | "MAKE_VERSION") => Some(UNKNOWN),
            (_, "CC") => Some("cc"),
            (_, "CXX") => Some("g++"),
            (_, "FC") => Some("f77"),
            (_, "AR") => Some("ar"),
            (_, "MAKE") => Some("make"),
            (_, "CURDIR") => self.folder.to_str(),
            _ => None,
        };
        self.values.get(name).map(String::as_str).or_else(outside)
    }

    /// `operator` is what stands before the `=`.
    pub fn assign(&mut self, name: &str, operator: &str, value: &str) {
        let old_length = self.values.get(name).map_or(0, String::len);
        let value = match operator {
            "?" if self.raw(name).is_some() => return,
            "!" => UNKNOWN.into(),
            "+" => self.values.remove(name).unwrap_or_else(|| self.raw(name).unwrap_or_default().into()) + " " + value,
            ":" | "::" => self.expand(value, Automatic::default()).replace('$', "$$"),
            _ => value.into(),
        };
        self.budget.hold(old_length, value.len());
        self.values.insert(name.into(), value);
    }

    pub fn expand(&self, text: &str, automatic: Automatic) -> String {
        self.expand_at(text, automatic, 0).unwrap_or_else(|| UNKNOWN.into())
    }

    /// `None` ends the whole expansion.
    fn expand_at(&self, mut rest: &str, automatic: Automatic, depth: usize) -> Option<String> {
        if depth > MOST_DEPTH || !self.budget.allows(0, rest.len()) {
            return None;
        }
        let mut out = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            out += before;
            let (inside, after) = match after.chars().next()? {
                open @ ('(' | '{') => {
                    let (close, mut nesting) = (if open == '(' { ')' } else { '}' }, 0);
                    let end = after.find(|c| {
                        nesting += i32::from(c == open) - i32::from(c == close);
                        nesting == 0
                    })?;
                    (&after[1..end], &after[end + 1..])
                }
                single => after.split_at(single.len_utf8()),
            };
            let value = self.reference(inside, automatic, depth + 1)?;
            out += self.budget.allows(out.len(), value.len()).then_some(&value)?;
            rest = after;
        }
        Some(out + rest)
    }

    fn reference(&self, inside: &str, automatic: Automatic, depth: usize) -> Option<String> {
        let expand = |text| self.expand_at(text, automatic, depth);
        if let Some((function, rest)) = inside.split_once(' ').filter(|(name, _)| !name.contains([':', '$'])) {
            let arguments = split_arguments(rest.trim_start()).map(expand).collect::<Option<Vec<_>>>()?;
            return Some(self.function(function, &arguments).unwrap_or_else(|| UNKNOWN.into()));
        }
        let inside = if inside == "$" { return Some("$".into()) } else { expand(inside)? };
        let (name, change) =
            inside.split_once(':').map_or((&*inside, None), |(name, change)| (name, change.split_once('=')));
        let value = match name {
            "@" => automatic.target.into(),
            "^" | "+" | "?" => automatic.prerequisites.into(),
            "<" => automatic.prerequisites.split_whitespace().next().unwrap_or(UNKNOWN).into(),
            "*" => automatic.target.rsplit_once('.').map_or(UNKNOWN, |(stem, _)| stem).into(),
            _ if name.starts_with(['@', '<', '*', '^']) || name.contains(UNKNOWN) => UNKNOWN.into(),
            _ => expand(self.raw(name).unwrap_or_default())?,
        };
        match change {
            Some((from, to)) if from.contains('%') => self.substitute(from, to, &value),
            Some((from, to)) => self.substitute(&format!("%{from}"), &format!("%{to}"), &value),
            None => Some(value),
        }
    }

    fn function(&self, name: &str, arguments: &[String]) -> Option<String> {
        if name != "strip" && arguments.iter().any(|argument| argument.contains(UNKNOWN)) {
            return None;
        }
        let each = |list: &str, change: fn(&str) -> &str| Vec::from_iter(list.split_whitespace().map(change)).join(" ");
        let is_set = |text: &&String| !text.trim().is_empty();
        Some(match (name, arguments) {
            ("info" | "warning", _) => String::new(),
            ("strip", _) => each(&arguments.join(","), |word| word),
            ("subst", [from, to, text]) if !from.is_empty() => {
                let growth = text.matches(from).count().saturating_mul(to.len());
                self.budget.allows(text.len(), growth).then(|| text.replace(from, to))?
            }
            ("patsubst", [from, to, list]) => self.substitute(from.trim(), to.trim(), list)?,
            ("addprefix", [prefix, list]) => self.substitute("%", &format!("{}%", prefix.trim()), list)?,
            ("addsuffix", [suffix, list]) => self.substitute("%", &format!("%{}", suffix.trim()), list)?,
            ("findstring", [part, text]) => if text.contains(part) { part } else { "" }.into(),
            ("filter" | "filter-out", [patterns, list]) => {
                self.budget
                    .allows(0, patterns.len().saturating_mul(list.split_whitespace().count()) / 8)
                    .then_some(())?;
                let matches = |word| patterns.split_whitespace().any(|pattern| stem(pattern, word).is_some());
                Vec::from_iter(list.split_whitespace().filter(|word| matches(word) == (name == "filter"))).join(" ")
            }
            ("notdir", [list]) => each(list, file_name),
            ("dir", [list]) => each(list, |word| word.rfind('/').map_or("./", |slash| &word[..=slash])),
            ("basename", [list]) => {
                each(list, |word| word.rsplit_once('.').filter(|(_, end)| !end.contains('/')).map_or(word, |it| it.0))
            }
            ("firstword", [list]) => list.split_whitespace().next().unwrap_or_default().into(),
            ("lastword", [list]) => list.split_whitespace().next_back().unwrap_or_default().into(),
            ("if", [test, then, ..]) if is_set(&test) => then.clone(),
            ("if", [_, _, otherwise @ ..]) => otherwise.join(","),
            ("or", _) => arguments.iter().find(is_set).map_or("", |text| text.trim()).into(),
            ("wildcard", [patterns]) => self.wildcard(patterns)?,
            _ => return None,
        })
    }

    fn wildcard(&self, patterns: &str) -> Option<String> {
        /// What listing a folder is taken to cost.
        const WORK: usize = 16 << 10;
        let mut found = String::new();
        for pattern in patterns.split_whitespace() {
            let (folder, file) = pattern.split_at(pattern.rfind('/').map_or(0, |slash| slash + 1));
            if folder.contains('*') || pattern.contains(['?', '[']) || file.matches('*').count() > 1 {
                return None;
            }
            self.budget.allows(found.len(), WORK).then_some(())?;
            let names = self.scene.fs.names_in(&self.folder.join(folder));
            let matching = names.iter().filter(|name| stem(&file.replace('*', "%"), name).is_some());
            found.extend(matching.map(|name| format!("{folder}{name} ")));
        }
        Some(found.trim_end().into())
    }

    fn substitute(&self, from: &str, to: &str, list: &str) -> Option<String> {
        let change = |word| stem(from, word).map_or_else(|| String::from(word), |stem| to.replacen('%', stem, 1));
        let growth = list.split_whitespace().count().saturating_mul(to.len());
        self.budget.allows(list.len(), growth).then(|| Vec::from_iter(list.split_whitespace().map(change)).join(" "))
    }
}

/// At the commas outside brackets.
pub fn split_arguments(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from(matches!(c, '(' | '{')) - i32::from(matches!(c, ')' | '}'));
        depth == 0 && c == ','
    })
}

/// What `%` stands for if `word` matches `pattern`.
pub fn stem<'w>(pattern: &str, word: &'w str) -> Option<&'w str> {
    match pattern.split_once('%') {
        Some((start, end)) => word.strip_prefix(start)?.strip_suffix(end),
        None => (pattern == word).then_some(""),
    }
}
