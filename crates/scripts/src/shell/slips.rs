//! Lines that parse, but not as they were meant: a command that is torn in two, and spaces around an `=`.

use brush_parser::ast::Word;
use hpcdoctor_model::Facts;
use hpcdoctor_model::text::is_variable_name;

use super::files::Presence;
use super::{Shell, is_among};
use crate::job::directives::is_command;
use crate::source::{Edit, Place, Source};

const DECLARATIONS: &str = "export local declare typeset readonly";

impl Shell<'_> {
    /// Notices a `\` that was meant to continue the current command and escapes a blank instead, and drops the blank.
    pub(super) fn mend_escaped_blank(&mut self, words: &mut Vec<&Word>) {
        let (source, number) = (self.here.source.clone(), self.here.lines.end - 1);
        let Some(last) = words.last().filter(|last| self.file.is_some() && last.value.ends_with([' ', '\t'])) else {
            return;
        };
        let (line, next) = (source.line(number), source.line(number + 1));
        let indent = |line: &str| line.len() - line.trim_start().len();
        // `cut -d\ ` may end a line too.
        let goes_on = starts_with_option(next) || self.here.lines.len() > 1 || indent(next) > indent(line);
        let Some((kept, comment)) = around_escaped_blank(line).filter(|_| goes_on && is_command(next)) else { return };
        if last.value.trim_end() == "\\" {
            words.pop();
        }
        let what = if comment.is_empty() { "a blank" } else { "a comment" };
        let edit = Edit { source: source.clone(), lines: number..number + 1, text: format!("{kept}\n") };
        self.broken(number, &format!("{what} follows its `\\`"), "end the line with the `\\`", edit);
    }

    /// Notices a line that starts with an option, and so belongs to the command above it.
    pub(super) fn expect_command_name(&mut self, name: &Word) {
        let (source, own) = (self.here.source.clone(), self.here.lines.start);
        if self.file.is_none() || !starts_with_option(&name.value) || !starts_with_option(source.line(own)) {
            return;
        }
        let Some(number) = (1..own).rev().find(|number| is_command(source.line(*number))) else { return };
        let (line, is_adjacent) = (source.line(number), number + 1 == own);
        if line.ends_with('\\') && !is_adjacent {
            let edit = Edit { source: source.clone(), lines: number + 1..own, text: String::new() };
            self.broken(number + 1, "a comment or an empty line ends it", "take those lines out", edit);
        } else if is_adjacent && around_escaped_blank(line).is_none() && !line.ends_with('\\') {
            let kept = line.split(" #").next().unwrap_or(line).trim_end();
            let edit = Edit { source: source.clone(), lines: number..own, text: format!("{kept} \\\n") };
            self.broken(number, "the line before its next option has no `\\`", "continue the line", edit);
        }
    }

    fn broken(&mut self, number: usize, reason: &str, summary: &str, edit: Edit) {
        // What a template leaves out or fills in may join the lines.
        if is_templated(&edit.source, number) {
            return;
        }
        let at = Place { lines: number..number + 1, ..(*self.here).clone() };
        let here = std::mem::replace(&mut self.here, at.into());
        let facts = Facts::default().with("reason", reason);
        self.notice("launcher/continuation-broken", &facts, "").propose(summary, Some(edit));
        self.here = here;
    }

    /// Notices `NAME = value` and `export NAME =value`.
    pub(super) fn expect_joined_assignment(&mut self, words: &[&Word]) {
        let is_declared = words.first().is_some_and(|first| is_among(&first.value, DECLARATIONS));
        let [name, second, rest @ ..] = &words[usize::from(is_declared)..] else { return };
        let (name, second) = (name.value.as_str(), second.value.as_str());
        let value = match (second, rest) {
            ("=", [value, ..]) => value.value.as_str(),
            _ => second.strip_prefix('=').unwrap_or_default(),
        };
        if self.file.is_none() || !is_variable_name(name) || value.is_empty() || value.starts_with('=') {
            return;
        }
        let is_command = is_among(name, "echo printf print set test let alias")
            || self.state.functions.contains_key(name)
            || matches!(self.find_command(name), Presence::Here(..));
        if is_declared || !is_command {
            let (line, joined) = (self.here.source.line(self.here.lines.start), format!("{name}={value}"));
            let typed = line.find(name).and_then(|start| {
                let after = line[start + name.len()..].trim_start().strip_prefix('=')?.trim_start();
                Some(&line[start..line.len() - after.strip_prefix(value)?.len()])
            });
            // With more words after it, the first of them would become a command.
            let typed = typed.filter(|_| is_declared || rest.len() == usize::from(second == "="));
            let edit = typed.and_then(|typed| self.here.replacing(typed, &joined));
            let facts = Facts::default().with("name", name);
            self.notice("launcher/assignment-spaced", &facts, name).propose("take the spaces out", edit);
        }
    }
}

fn starts_with_option(text: &str) -> bool {
    let name = text.trim_start().strip_prefix('-').map(|rest| rest.strip_prefix('-').unwrap_or(rest));
    name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
}

/// A line up to and with a `\` that only blanks and perhaps a comment follow, and that comment.
fn around_escaped_blank(line: &str) -> Option<(&str, &str)> {
    let mut parts = line.match_indices('\\').map(|(at, _)| line.split_at(at + 1));
    let (kept, after) = parts.find(|(_, after)| after.starts_with([' ', '\t']) && !is_command(after))?;
    Some((kept, after.trim()))
}

fn is_templated(source: &Source, number: usize) -> bool {
    let is_filled_in = |name: &String| source.line(number).trim_end().ends_with(name);
    source.masked.has_logic || source.masked.placeholders.iter().any(is_filled_in)
}
