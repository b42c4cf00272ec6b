//! Assignments, and `export`, `local`, `declare` and their kin.

use std::collections::BTreeMap;
use std::rc::Rc;

use brush_parser::ast::{Assignment, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item};
use foldhash::HashSet;
use hpcdoctor_model::Facts;
use hpcdoctor_model::text::{is_variable_name, listing};

use super::Shell;
use super::state::{Key, Value, Variable};
use crate::source::find_word;
use crate::unknown::{is_blank, is_known};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub(super) fn name_of(assignment: &Assignment) -> &str {
    let (AssignmentName::VariableName(name) | AssignmentName::ArrayElementName(name, _)) = &assignment.name;
    name
}

/// An assignment whose words have been expanded.
enum Pending<'w> {
    Text { text: String, spelled: &'w str },
    Array(Vec<(Option<&'w str>, String)>),
}

/// The value that a declaration gives a name.
enum Given<'w> {
    Spelled(&'w Assignment, Pending<'w>),
    /// The `=` came from an expansion, as in `export "$name=$value"`.
    Expanded(String),
    Nothing,
}

impl Shell<'_> {
    pub(super) fn assign(&mut self, assignment: &Assignment) {
        let pending = self.pending(assignment);
        self.store(assignment, pending);
    }

    fn pending<'w>(&mut self, assignment: &'w Assignment) -> Pending<'w> {
        match &assignment.value {
            AssignmentValue::Scalar(word) => {
                Pending::Text { text: self.expand_text(&word.value), spelled: &word.value }
            }
            AssignmentValue::Array(elements) => {
                let mut items = Vec::new();
                for (index, word) in elements {
                    match index {
                        Some(index) => items.push((Some(index.value.as_str()), self.expand_text(&word.value))),
                        None => items.extend(self.expand(&word.value).into_iter().map(|item| (None, item))),
                    }
                }
                Pending::Array(items)
            }
        }
    }

    fn store(&mut self, assignment: &Assignment, pending: Pending) {
        let name = name_of(assignment);
        let old = self.variable(name);
        match (pending, &assignment.name) {
            _ if old.is_read_only => {}
            (Pending::Text { text, .. }, AssignmentName::ArrayElementName(_, index)) => {
                let start =
                    if assignment.append { self.element(name, index).unwrap_or_default() } else { String::new() };
                let (key, text) = (self.key(name, index), self.bounded(start + &text));
                self.spend(old.steps_to_copy() / 4);
                self.set_element(name, key, text);
            }
            (Pending::Text { text, spelled }, _) => {
                let start = old.text().filter(|_| assignment.append).unwrap_or_default();
                let text = match old.is_integer {
                    true => {
                        self.number(&format!("{start}+({text})"), 0).map_or_else(|hole| hole, |sum| sum.to_string())
                    }
                    false if old.changes_case => self.unknown("`declare -u` and `-l` are not followed"),
                    false => format!("{start}{text}"),
                };
                if !assignment.append {
                    self.watch_library_path(name, old.text().unwrap_or_default(), &text, spelled);
                }
                self.set_noting_place(name, text);
            }
            (Pending::Array(items), _) => {
                let start = if assignment.append { old.value.clone() } else { Value::Array(BTreeMap::new()) };
                let mut next = start.next_index();
                self.spend(old.steps_to_copy() / 4 + items.len() / 16);
                self.state.variable_mut(name).value = start;
                for (index, item) in items {
                    let key = index.map_or(Ok(Key::Index(next)), |index| self.key(name, index));
                    next = if let Ok(Key::Index(index)) = key { index.saturating_add(1) } else { next };
                    self.set_element(name, key, item);
                }
            }
        }
    }

    fn bounded(&mut self, text: String) -> String {
        if text.len() > super::MOST_VALUE_BYTES { self.unknown("a value is too long") } else { text }
    }

    fn set_noting_place(&mut self, name: &str, text: String) {
        let text = self.bounded(text);
        match self.state.variables.get(name).map(|variable| &variable.value) {
            Some(Value::Array(_)) => self.set_element(name, Ok(Key::Index(0)), text),
            _ => self.set(name, text),
        }
        // Only such names can be told from plain words in a finding.
        if name.contains('_') && !name.contains(char::is_lowercase) {
            Rc::make_mut(&mut self.state.origins).insert(name.into(), self.here.clone());
        }
    }

    /// An index that is not known leaves nothing known of the array.
    pub(super) fn set_element(&mut self, name: &str, key: Result<Key, String>, text: String) {
        let value = &mut self.state.variable_mut(name).value;
        *value = match (key, std::mem::take(value)) {
            (Err(hole), _) => Value::Text(hole),
            (Ok(key), Value::Array(mut items)) => {
                items.insert(key, text);
                Value::Array(items)
            }
            (Ok(key), Value::Text(first)) => Value::Array(BTreeMap::from([(Key::Index(0), first), (key, text)])),
            (Ok(key), Value::Unset) => Value::Array(BTreeMap::from([(key, text)])),
        };
    }

    /// Notices an assignment to `LD_LIBRARY_PATH` that leaves out what was there.
    fn watch_library_path(&mut self, name: &str, old: &str, new: &str, spelled: &str) {
        let builds_on_it = self.library_path_copies.iter().any(|copy| {
            let mentions = |start: &str| find_word(&spelled.replace('$', " $"), &format!("{start}{copy}")).is_some();
            spelled.contains(copy) && (mentions("$") || mentions("${"))
        });
        if builds_on_it && !self.library_path_copies.iter().any(|copy| copy == name) {
            self.library_path_copies.push(name.into());
        }
        let repeats = self.state.origins.get(name).is_some_and(|place| place.is_same(&self.here));
        // What a command prints may well hold the old value.
        let is_printed = is_blank(new) && spelled.contains(['(', '`']);
        if name != LIBRARY_PATH || builds_on_it || repeats || is_printed || new.is_empty() {
            return;
        }
        // `sbcast --send-libs` gathers the libraries in that folder so that no other is searched.
        let sends_libraries = || self.here.source.lines.iter().any(|line| line.contains("--send-libs"));
        if new.split(':').any(|entry| entry.trim_end_matches('/').ends_with("_libs")) && sends_libraries() {
            return;
        }
        let kept: HashSet<&str> = new.split(':').chain([""]).collect();
        let lost: Vec<&str> = old.split(':').filter(|entry| !kept.contains(entry)).collect();
        // On the cluster that the script is meant for, the job inherits more than this shell has.
        if lost.is_empty() && !(old.is_empty() && self.context.scene.elsewhere.is_some()) {
            return;
        }
        let mut facts = Facts::default();
        if lost.iter().any(|entry| is_known(entry)) {
            facts.set("lost", listing(lost.iter().filter(|entry| is_known(entry)), 3));
        }
        let assignment = format!("{name}={spelled}");
        let edit = self.here.replacing(&assignment, &format!("{assignment}${{{name}:+:${name}}}"));
        self.notice("loader/library-path-overwritten", &facts, name).propose("keep what was there, after it", edit);
    }

    /// `export`, `local`, `declare`, `typeset` and `readonly`.
    pub(super) fn declare(&mut self, command: &str, items: &[&Item]) {
        let mut flags = String::from(match command {
            "export" => "x",
            "readonly" => "r",
            _ => "",
        });
        let mut unexports = false;
        // Bash expands every word before it assigns any.
        let mut declared: Vec<(String, Given)> = Vec::new();
        for item in items {
            match item {
                Item::AssignmentWord(assignment, _) => {
                    declared.push((name_of(assignment).into(), Given::Spelled(assignment, self.pending(assignment))));
                }
                Item::Word(word) => {
                    for field in self.expand(&word.value) {
                        match (field.split_at_checked(1), field.split_once('=')) {
                            (Some(("-", "n")), _) if command == "export" => unexports = true,
                            (Some(("-", letters)), _) => flags += letters,
                            (Some(("+", letters)), _) => unexports |= letters.contains('x'),
                            (_, Some((name, text))) => declared.push((name.into(), Given::Expanded(text.into()))),
                            _ => declared.push((field, Given::Nothing)),
                        }
                    }
                }
                _ => {}
            }
        }
        self.state.status = Some(0);
        if flags.contains(['f', 'F', 'p']) {
            return self.print_unknown("what `declare` prints is not followed");
        }
        let is_local = matches!(command, "local" | "declare" | "typeset") && !flags.contains('g');
        for (name, given) in declared {
            if !is_known(&name) || flags.contains('n') {
                self.hide("a variable's name is not known");
                continue;
            }
            if !is_variable_name(&name) {
                continue;
            }
            let old = self.state.variables.get(&*name).cloned();
            let frame =
                self.state.locals.last_mut().filter(|frame| is_local && frame.iter().all(|(had, _)| **had != *name));
            if let Some(frame) = frame {
                frame.push((name.as_str().into(), old.clone()));
                let is_exported = old.is_some_and(|old| old.is_exported);
                *self.state.variable_mut(&name) = Variable { is_exported, ..Variable::default() };
            } else if old.is_none() {
                let inherited = self.variable(&name);
                self.state.variables.insert(name.as_str().into(), inherited);
            }
            let variable = self.state.variable_mut(&name);
            variable.is_exported = (variable.is_exported || flags.contains('x')) && !unexports;
            variable.is_integer |= flags.contains('i');
            variable.is_associative |= flags.contains('A');
            variable.changes_case |= flags.contains(['u', 'l']);
            match given {
                Given::Spelled(assignment, pending) => self.store(assignment, pending),
                Given::Expanded(text) => self.set_noting_place(&name, text),
                Given::Nothing => {}
            }
            self.state.variable_mut(&name).is_read_only |= flags.contains('r');
        }
    }
}
