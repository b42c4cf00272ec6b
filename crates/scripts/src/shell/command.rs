//! One simple command: its assignments, words and redirections, and who carries it out.

use std::rc::Rc;

use brush_parser::ast::{
    CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectKind as Kind, IoFileRedirectTarget as Target,
    IoRedirect, SimpleCommand, Word,
};

use super::assign::name_of;
use super::state::{Covered, Function};
use super::{Shell, is_among};
use crate::hooks;
use crate::unknown::PLACEHOLDER;

impl Shell<'_> {
    pub(super) fn run_simple(&mut self, command: &SimpleCommand, input: Option<String>) {
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix: Vec<&Item> = command.suffix.iter().flat_map(|suffix| &suffix.0).collect();
        let mut words: Vec<&Word> =
            command.word_or_name.iter().chain(suffix.iter().filter_map(|item| word_of(item))).collect();
        let redirects: Vec<&IoRedirect> = (prefix.clone().chain(suffix.iter().copied()))
            .filter_map(|item| if let Item::IoRedirect(redirect) = item { Some(redirect) } else { None })
            .collect();
        let targets = redirects.iter().filter_map(|redirect| match redirect {
            IoRedirect::File(_, _, Target::Filename(word)) | IoRedirect::OutputAndError(word, _) => Some(word),
            _ => None,
        });
        let all = prefix.clone().filter_map(word_of).chain(words.iter().copied()).chain(targets);
        let spans: Vec<_> = all.filter_map(|word| word.loc.as_ref()).collect();
        if let Some((first, last)) = spans.first().zip(spans.iter().max_by_key(|span| span.end.line)) {
            self.arrive(first, last);
        }
        self.mend_escaped_blank(&mut words);
        words.first().into_iter().for_each(|name| self.expect_command_name(name));
        self.expect_joined_assignment(&words);
        let assignments =
            prefix.filter_map(|item| if let Item::AssignmentWord(it, _) = item { Some(it) } else { None });
        if let Some(name) = words.first().filter(|name| is_among(&name.value, "export local declare typeset readonly"))
        {
            return self.declare(&name.value, &suffix);
        }
        let (mut fields, mut spelling) = (Vec::new(), Vec::new());
        for word in &words {
            let expanded = self.expand(&word.value);
            spelling.push((word.value.clone(), expanded.len()));
            fields.extend(expanded);
        }
        for item in &suffix {
            if let Item::ProcessSubstitution(_, commands) = item {
                let commands = CompoundCommand::Subshell(commands.clone());
                self.capture(|shell| shell.run_compound(&commands));
                fields.push(self.reasons.word("a process substitution is not followed".into()));
                spelling.clear();
            }
        }
        if fields.is_empty() {
            let substitutes = assignments.clone().any(|it| it.to_string().replace("$((", "").contains(['(', '`']));
            assignments.for_each(|assignment| self.assign(assignment));
            self.state.status = self.state.status.filter(|_| substitutes).or((!substitutes).then_some(0));
            return self.redirected(redirects, input, |_, _| {});
        }
        let mut covered = Covered::new();
        for assignment in assignments {
            let name = name_of(assignment);
            covered.push((name.into(), self.state.variables.get(name).cloned()));
            self.assign(assignment);
            self.state.variable_mut(name).is_exported = true;
        }
        self.spelling = if self.file.is_some() { spelling } else { Vec::new() };
        self.redirected(redirects, input, |shell, input| shell.dispatch(&fields, input.as_deref(), true));
        self.state.uncover(covered);
    }

    /// Hands expanded words to a function, a builtin or a program, in bash's order.
    pub fn dispatch(&mut self, words: &[String], input: Option<&str>, takes_functions: bool) {
        let Some((name, arguments)) = words.split_first() else { return };
        // These two are functions at every site, however the script came by them.
        if name == "module" || name == "ml" {
            return self.module(words);
        }
        if hooks::change_environment(self, words) {
            return;
        }
        match self.state.functions.get(name).filter(|_| takes_functions).cloned() {
            Some(Some(function)) => self.call(&function, arguments),
            Some(None) if !is_among(name, "srun mpirun mpiexec") => {
                self.hide(&format!("the function `{name}` is not followed"))
            }
            // A line that is only a placeholder may become any lines at all.
            None if *name == PLACEHOLDER.to_string() && arguments.is_empty() => self.hide("a line is not known"),
            None if self.builtin(name, arguments, input) => {}
            None if takes_functions
                && self.state.text(&format!("BASH_FUNC_{name}%%")).is_some()
                && !is_among(name, "which srun") =>
            {
                self.hide(&format!("`{name}` is a function of the submitting shell"));
            }
            _ => self.in_child(|shell| shell.execute(words, input)),
        }
    }

    fn call(&mut self, function: &Rc<Function>, arguments: &[String]) {
        self.state.locals.push(Covered::new());
        self.returning(Some(arguments), |shell| {
            shell.descend(function.source.clone(), |shell| {
                let redirects = function.body.1.iter().flat_map(|list| &list.0).collect();
                shell.redirected(redirects, None, |shell, _| shell.run_compound(&function.body.0));
            });
        });
        let covered = self.state.locals.pop().unwrap_or_default();
        self.state.uncover(covered);
    }

    /// Follows `act` with these redirections. It gets its standard input, if that is known.
    pub(super) fn redirected(
        &mut self,
        redirects: Vec<&IoRedirect>,
        mut input: Option<String>,
        act: impl FnOnce(&mut Self, Option<String>),
    ) {
        // The file that takes standard output, and whether it is appended to.
        let mut output: Option<(String, bool)> = None;
        for redirect in redirects {
            let (descriptor, word, appends) = match redirect {
                IoRedirect::HereDocument(_, document) => {
                    let body = &document.doc.value;
                    input = Some(if document.requires_expansion { self.expand_document(body) } else { body.clone() });
                    continue;
                }
                IoRedirect::HereString(_, word) => {
                    input = Some(self.expand_text(&word.value) + "\n");
                    continue;
                }
                IoRedirect::File(_, Kind::Read | Kind::ReadAndWrite | Kind::DuplicateInput, _) => {
                    input = None;
                    continue;
                }
                IoRedirect::File(number, kind, Target::Filename(word)) => (*number, word, matches!(kind, Kind::Append)),
                IoRedirect::OutputAndError(word, appends) => (None, word, *appends),
                IoRedirect::File(None, _, Target::Duplicate(word)) if !is_among(&word.value, "1 2 3 4 5 6 7 8 9 -") => {
                    (None, word, false)
                }
                IoRedirect::File(number, ..) => {
                    if number.unwrap_or(1) == 1 {
                        output = Some(("/dev/null".into(), false));
                    }
                    continue;
                }
            };
            if let Some(span) = word.loc.as_ref().filter(|span| !self.here.lines.contains(&span.end.line)) {
                self.arrive(span, span);
            }
            let path = self.expand_text(&word.value);
            self.expect_folder_for(&path);
            if descriptor.unwrap_or(1) == 1 && path != "/dev/stdout" {
                output = Some((path, appends));
            }
        }
        match output {
            Some((path, appends)) => {
                let cwd = self.state.cwd.clone();
                let content = self.capture(|shell| act(shell, input));
                self.write_file(&if path.starts_with('/') { path } else { format!("{cwd}/{path}") }, &content, appends);
            }
            None => act(self, input),
        }
    }
}

fn word_of(item: &Item) -> Option<&Word> {
    match item {
        Item::Word(word) | Item::AssignmentWord(_, word) => Some(word),
        _ => None,
    }
}
