//! The variables and rules of a makefile and those that it includes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Place, Text};

use super::make_variables::{Automatic, UNKNOWN, Variables, known, split_arguments};

const MOST_INCLUDED_FILES: usize = 1000;
const MOST_NESTING: usize = 100;
/// Lists of headers are large and set nothing.
const DEPENDENCY_FILES: [&str; 5] = [".d", ".Po", ".Plo", "depend.make", "progress.make"];

pub struct Rule {
    pub targets: String,
    pub prerequisites: String,
    pub recipe: Vec<(String, Place)>,
}

pub struct Makefile<'a> {
    scene: &'a Scene,
    top: &'a Path,
    pub variables: Variables<'a>,
    pub rules: Vec<Rule>,
    /// Every file read, in which to find where a flag was set.
    pub files: Arc<Place>,
    /// With no arguments, Make would stop at an `$(error …)`.
    pub stops: bool,
    conditions: Vec<Condition>,
    seen: HashSet<PathBuf>,
}

/// An open `ifeq` or the like. `None` is not known.
struct Condition {
    holds: Option<bool>,
    /// Whether a branch before the present one was taken.
    was_taken: Option<bool>,
}

/// Lines with their continuations.
fn logical_lines(content: &str) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    content.split(move |c| std::mem::replace(&mut previous, c) != '\\' && c == '\n')
}

/// The first `:` or `=` outside `$(…)`.
fn separator(line: &str) -> Option<usize> {
    let mut depth = 0;
    line.bytes().position(|b| {
        depth += i32::from(matches!(b, b'(' | b'{')) - i32::from(matches!(b, b')' | b'}'));
        depth == 0 && matches!(b, b':' | b'=')
    })
}

fn first_word(line: &str) -> (&str, &str) {
    line.split_once([' ', '\t']).map_or((line, ""), |(word, rest)| (word, rest.trim()))
}

impl<'a> Makefile<'a> {
    /// Included files are read from `top`.
    pub fn read(scene: &'a Scene, text: &Arc<Text>, top: &'a Path) -> Result<Self> {
        let (rules, stops, conditions, seen) = Default::default();
        let (variables, files) = (Variables::new(scene, top), text.whole().into());
        let mut makefile = Self { scene, top, variables, rules, files, stops, conditions, seen };
        makefile.file(text, 0)?;
        Ok(makefile)
    }

    pub fn expand(&self, text: &str) -> String {
        self.variables.expand(text, Automatic::default())
    }

    /// To Make, `./app` and `app` are one target.
    fn names(&self, list: &str) -> String {
        Vec::from_iter(self.expand(list).split_whitespace().map(|name| name.trim_start_matches("./"))).join(" ")
    }

    fn is_live(&self) -> Option<bool> {
        let holds = || self.conditions.iter().map(|condition| condition.holds);
        if holds().any(|holds| holds == Some(false)) {
            Some(false)
        } else {
            holds().all(|holds| holds.is_some()).then_some(true)
        }
    }

    fn file(&mut self, text: &Arc<Text>, depth: usize) -> Result<()> {
        self.variables.budget.read(text.content.len());
        let (mut lines, mut in_rule) = (logical_lines(&text.content), false);
        while let Some(written) = lines.next() {
            self.variables.budget.check()?;
            ensure!(
                depth + self.conditions.len() <= MOST_NESTING,
                "its conditionals and includes are nested past the limit of {MOST_NESTING}"
            );
            let joined = written.replace("\\\n", " ");
            if let Some(command) = joined.strip_prefix('\t').filter(|_| in_rule) {
                let command = match self.is_live() {
                    Some(true) => command.into(),
                    Some(false) => continue,
                    None => format!("{UNKNOWN} {command}"),
                };
                self.rules.last_mut().expect("a rule is open").recipe.push((command, text.place(written)));
                continue;
            }
            let line = joined.split('#').next().unwrap_or_default().trim();
            let line = ["export ", "override "].iter().fold(line, |line, word| line.strip_prefix(word).unwrap_or(line));
            match first_word(line.trim_start()) {
                ("", _) => {}
                (word @ ("ifdef" | "ifndef" | "ifeq" | "ifneq"), rest) => {
                    self.conditions.push(Condition { holds: self.test(word, rest), was_taken: Some(false) })
                }
                ("else", rest) => self.next_branch(rest),
                ("endif", _) => _ = self.conditions.pop(),
                ("define", rest) => {
                    self.variables.assign(rest.trim_end_matches([' ', ':', '=']), "", UNKNOWN);
                    lines.find(|line| line.trim_start().starts_with("endef"));
                }
                _ if self.is_live() == Some(false) => {}
                (word @ ("include" | "-include" | "sinclude"), list) => self.include(list, word == "include", depth)?,
                ("$(error" | "${error", _) => self.stops |= self.is_live() == Some(true),
                _ => in_rule = self.statement(line),
            }
        }
        self.variables.budget.check()
    }

    fn next_branch(&mut self, test: &str) {
        let (word, operands) = first_word(test);
        let now = if word.is_empty() { Some(true) } else { self.test(word, operands) };
        if let Some(Condition { holds, was_taken }) = self.conditions.last_mut() {
            *was_taken = if *was_taken == Some(false) || *holds == Some(true) { *holds } else { *was_taken };
            *holds = match *was_taken {
                Some(false) => now,
                None if now != Some(false) => None,
                _ => Some(false),
            };
        }
    }

    fn test(&self, word: &str, operands: &str) -> Option<bool> {
        let holds = if word.ends_with("def") {
            let name = known(self.expand(operands))?;
            !Some(self.variables.raw(&name).unwrap_or_default()).filter(|value| *value != UNKNOWN)?.is_empty()
        } else {
            let sides = match operands.strip_prefix('(') {
                Some(inside) => Vec::from_iter(split_arguments(inside.strip_suffix(')')?)),
                None => Vec::from_iter(operands.split(['"', '\'']).skip(1).step_by(2)),
            };
            let [left, right] = sides[..] else { return None };
            known(self.expand(left))?.trim() == known(self.expand(right))?.trim()
        };
        Some(holds != word.starts_with("ifn"))
    }

    fn include(&mut self, list: &str, is_required: bool, depth: usize) -> Result<()> {
        let list = self.expand(list);
        for name in list.split_whitespace().filter(|name| !DEPENDENCY_FILES.iter().any(|end| name.ends_with(end))) {
            let path = self.top.join(name);
            if !self.seen.insert(path.clone()) {
                continue;
            }
            ensure!(
                self.seen.len() <= MOST_INCLUDED_FILES,
                "it includes more than the limit of {MOST_INCLUDED_FILES} files"
            );
            match Text::read(&self.scene.fs, &path) {
                Ok(text) => {
                    self.files = text.whole().or(self.files.clone()).into();
                    self.file(&text, depth + 1)?;
                }
                Err(_) => self.variables.is_incomplete |= is_required || name.contains(UNKNOWN),
            }
        }
        Ok(())
    }

    /// An assignment or the head of a rule. Says whether a recipe may follow.
    fn statement(&mut self, line: &str) -> bool {
        let Some(at) = separator(line) else {
            self.variables.is_incomplete |= line.contains("$(eval ");
            return false;
        };
        let after = line[at..].trim_start_matches(':');
        if let Some(value) = after.strip_prefix('=') {
            let left = line[..line.len() - after.len()].trim();
            let name = left.trim_end_matches([':', '+', '?', '!']);
            let value = if self.is_live() == Some(true) { value.trim_start() } else { UNKNOWN };
            self.variables.assign(&self.expand(name.trim_end()), &left[name.len()..], value);
            return false;
        }
        // A value for some targets only.
        if let Some(equals) = separator(after).filter(|&at| after[at..].trim_start_matches(':').starts_with('=')) {
            self.variables.assign(after[..equals].trim_matches([' ', '+', '?']), "", UNKNOWN);
            return false;
        }
        let targets = self.names(&line[..at]);
        let suffixes = targets.strip_prefix('.').and_then(|both| both.split_once('.'));
        let (targets, prerequisites) = match suffixes.filter(|(from, to)| !from.is_empty() && !to.contains(['/', ' ']))
        {
            Some((from, to)) => (format!("%.{to}"), format!("%.{from}")),
            None => (targets, self.names(after.split(['|', ';']).next().unwrap_or_default())),
        };
        self.variables.budget.hold(0, targets.len() + prerequisites.len());
        self.rules.push(Rule { targets, prerequisites, recipe: Vec::new() });
        true
    }
}
