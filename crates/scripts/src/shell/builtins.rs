//! The commands that bash carries out itself.

use std::rc::Rc;

use brush_parser::ast::{CommandPrefixOrSuffixItem as Item, Word};
use hpcdoctor_fs::Kind;
use hpcdoctor_model::Facts;
use hpcdoctor_model::text::{is_variable_name, quote};

use super::files::{Made, Presence};
use super::missing::Wanted;
use super::printing::printf;
use super::state::{Flow, Key, Value};
use super::{Shell, base_name, is_among};
use crate::unknown::{hole_in, is_blank, is_hole, is_known, may_split, shown};

/// Builtins that change nothing that is followed.
const IDLE: &str = ": true unalias trap complete disown enable bind break continue source .";
/// The same, but they may print or answer something.
const TELLING: &str =
    "echo printf pwd command type wait kill jobs times dirs [ alias ulimit umask hash shopt compgen history";

impl Shell<'_> {
    /// `false` if `name` is no builtin.
    pub(super) fn builtin(&mut self, name: &str, arguments: &[String], input: Option<&str>) -> bool {
        let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
        let last_status = self.state.status.replace(0);
        let count = || words.first().and_then(|word| word.parse::<usize>().ok()).unwrap_or(1);
        self.spend(arguments.len() / 16);
        match (name, &words[..]) {
            ("false", _) => self.state.status = Some(1),
            ("exit" | "return", _) => {
                self.state.status = words.first().map_or(last_status, |word| word.parse().ok());
                self.state.flow = if name == "return" && self.returns > 0 { Flow::Return } else { Flow::Exit };
            }
            ("break" | "continue", _) if self.loops > 0 => {
                let levels = count().clamp(1, self.loops);
                self.state.flow = if name == "break" { Flow::Break(levels) } else { Flow::Continue(levels) };
            }
            ("test", _) | ("[", [.., "]"]) => {
                let truth = self.test(&arguments[..arguments.len() - usize::from(name == "[")]);
                self.conclude(truth);
            }
            ("let", _) => {
                for word in &words {
                    let truth = self.number(word, 0).ok().map(|number| number != 0);
                    self.conclude(truth);
                }
            }
            ("shift", _) => self.shift(count(), words.first().and_then(|word| hole_in(word))),
            ("set", _) => self.set_options(arguments),
            ("unset", _) => self.unset(&words),
            ("export" | "local" | "declare" | "typeset" | "readonly", _) => {
                let spell = |word: &str| if is_known(word) { quote(word).into() } else { format!("'{word}'") };
                let items: Vec<Item> = words.iter().map(|word| Item::Word(Word::from(spell(word)))).collect();
                self.declare(name, &items.iter().collect::<Vec<_>>());
            }
            ("shopt", [switch @ ("-s" | "-u"), names @ ..]) => {
                names.iter().for_each(|name| self.state.options.set(name, *switch == "-s"));
            }
            ("cd", _) => self.cd(&words),
            ("pushd" | "popd", _) => self.turn_folder_stack(name, &words),
            ("source" | ".", [file, ..]) => {
                let launches = self.trace.steps.len();
                self.source(file, &arguments[1..]);
                if self.trace.steps.len() == launches {
                    self.guess_launch(&arguments[1..]);
                }
            }
            ("eval", _) => match words.join(" ") {
                text if text.trim_start().starts_with(is_hole) => self.hide("`eval` of text that is not known"),
                text => self.run_text(&text),
            },
            ("exec", []) => {}
            ("exec", _) => {
                let options = match words[0] {
                    "-a" => 2,
                    first => first.starts_with('-').into(),
                };
                self.in_child(|shell| shell.execute(arguments.get(options..).unwrap_or_default(), input));
                self.state.flow = Flow::Exit;
            }
            ("command" | "builtin", [first, ..]) if !first.starts_with('-') => {
                self.descend(None, |shell| shell.dispatch(arguments, input, false));
            }
            ("command" | "type", [.., asked])
                if self.state.functions.contains_key(*asked) || is_among(asked, "module ml") =>
            {
                self.print_unknown("what `type` prints is not followed");
                self.state.status = (self.state.functions.contains_key(*asked) || self.has_modules()).then_some(0);
            }
            ("printf", ["-v", variable, format, values @ ..]) => {
                let text = printf(format, values).unwrap_or_else(|| self.unknown("this format is not followed"));
                match subscripted(variable) {
                    Some((name, index)) => {
                        let key = self.key(name, index);
                        self.set_element(name, key, text);
                    }
                    None => self.set(variable, text),
                }
            }
            ("read" | "mapfile" | "readarray" | "getopts", _) => self.read_variables(name, &words, input),
            _ if is_among(name, TELLING) => match self.known_output(name, &words, input) {
                Some(output) => self.print(&output),
                None => self.print_unknown(&format!("what `{name}` prints is not known")),
            },
            _ if is_among(name, IDLE) => {}
            _ => {
                self.state.status = last_status;
                return false;
            }
        }
        true
    }

    fn shift(&mut self, count: usize, unknown_count: Option<String>) {
        let arguments = &self.state.arguments;
        let unsure = arguments.iter().take(count).find(|argument| may_split(argument)).and_then(|it| hole_in(it));
        match (unknown_count.or(unsure), arguments.get(count..)) {
            (Some(hole), _) => (self.state.arguments, self.state.status) = (vec![hole].into(), None),
            (None, Some(rest)) => self.state.arguments = rest.to_vec().into(),
            (None, None) => self.state.status = Some(1),
        }
    }

    fn set_options(&mut self, mut words: &[String]) {
        while let Some((word, rest)) = words.split_first() {
            if word == "--" || !word.starts_with(['-', '+']) {
                self.state.arguments = if word == "--" { rest } else { words }.to_vec().into();
                return;
            }
            let long = rest.first().filter(|_| word.ends_with('o'));
            for name in word[1..].split_inclusive(|_| true).chain(long.map(String::as_str)) {
                self.state.options.set(name, word.starts_with('-'));
            }
            words = &rest[usize::from(long.is_some())..];
        }
    }

    fn unset(&mut self, words: &[&str]) {
        for word in words.iter().filter(|word| !word.starts_with('-')) {
            let is_function = self.state.functions.contains_key(*word) && self.state.text(word).is_none();
            match subscripted(word) {
                _ if words.contains(&"-f") || (is_function && !words.contains(&"-v")) => {
                    _ = Rc::make_mut(&mut self.state.functions).remove(*word)
                }
                Some((name, index)) => match (self.key(name, index), &mut self.state.variable_mut(name).value) {
                    (Ok(key), Value::Array(items)) => _ = items.remove(&key),
                    (Err(hole), value) => *value = Value::Text(hole),
                    _ => {}
                },
                None if !is_known(word) => self.hide("`unset` of a name that is not known"),
                None if self.variable(word).is_read_only => {}
                None => self.state.unset(word),
            }
        }
    }

    /// Only one known line, as from a here-string, gives known values.
    fn read_variables(&mut self, command: &str, words: &[&str], input: Option<&str>) {
        let is_value = |index: usize| index > 0 && is_among(words[index - 1], "-p -d -u -n -N");
        let names: Vec<&str> = (0..words.len())
            .filter(|index| !is_value(*index))
            .map(|index| words[index])
            .filter(|word| is_variable_name(word))
            .collect();
        let options: String = words.iter().filter_map(|word| word.strip_prefix('-')).collect();
        let separators = self.state.text("IFS").unwrap_or(" \t\n").to_owned();
        let line = input
            .and_then(|text| text.strip_suffix('\n'))
            .filter(|line| is_known(line) && !line.contains(['\n', '\\']));
        let Some(line) =
            line.filter(|_| command == "read" && options.chars().all(|c| "ra".contains(c)) && !names.is_empty())
        else {
            let hole = self.unknown(&format!("what `{command}` reads is not known"));
            names.iter().chain(&["REPLY", "MAPFILE", "OPTARG", "OPTIND"]).for_each(|name| self.set(name, hole.clone()));
            self.state.status = None;
            return;
        };
        let is_blank = |c: char| c.is_whitespace() && separators.contains(c);
        let mut rest = line.trim_matches(is_blank);
        let mut next = |is_last: bool| {
            let (field, after) = rest.split_once(|c| separators.contains(c)).filter(|_| !is_last).unwrap_or((rest, ""));
            let field = (!rest.is_empty()).then(|| field.to_owned());
            rest = after.trim_start_matches(is_blank);
            field
        };
        if options.contains('a') {
            let items = (0..).map(Key::Index).zip(std::iter::from_fn(|| next(false)));
            self.state.variable_mut(names[0]).value = Value::Array(items.collect());
            return;
        }
        for (index, name) in names.iter().enumerate() {
            self.set(name, next(index + 1 == names.len()).unwrap_or_default());
        }
    }

    fn source(&mut self, word: &str, arguments: &[String]) {
        if sets_up_modules(word) {
            return;
        }
        let on_path = (!word.contains('/')).then(|| self.search(word, |file| file.kind == Kind::File));
        let found = on_path.filter(|found| matches!(found, Presence::Here(..))).unwrap_or_else(|| self.look(word));
        let arguments = Some(arguments).filter(|arguments| !arguments.is_empty());
        let name = if is_blank(word) { "a sourced file".into() } else { shown(word) };
        match found {
            Presence::Made(Made::Text { content, .. }) if !is_blank(content.trim()) => {
                self.returning(arguments, |shell| shell.run_text(&content));
            }
            Presence::Here(path, _) => match self.context.source(&path) {
                Ok(source) => {
                    let outer = vec![("BASH_SOURCE".into(), self.state.variables.get("BASH_SOURCE").cloned())];
                    self.state.variable_mut("BASH_SOURCE").value = Value::Text(word.into());
                    self.returning(arguments, |shell| shell.run_file(&source));
                    self.state.uncover(outer);
                }
                Err(error) => self.hide(&format!("{name} cannot be followed: {error}")),
            },
            Presence::Missing(path) => {
                self.missing(Wanted::SourcedFile, Facts::default(), word, &path);
                // What fails for want of it would only repeat the finding.
                self.hide(&format!("{name} is not there to follow"));
            }
            _ => self.hide(&format!("{name} cannot be read here")),
        }
    }
}

/// The array and the subscript of `name[index]`.
fn subscripted(word: &str) -> Option<(&str, &str)> {
    word.strip_suffix(']')?.split_once('[')
}

/// Whether sourcing this file only defines `module`.
fn sets_up_modules(path: &str) -> bool {
    let name = base_name(path);
    let is_init = path.ends_with(&format!("/init/{name}")) && is_among(name, "sh bash zsh ksh profile profile.sh");
    is_init || (path.starts_with("/etc/") && (name.contains("lmod") || name.starts_with("modules")))
}
