//! What a shell holds at one moment, and what is left of it when two paths meet.

use std::collections::BTreeMap;
use std::rc::Rc;

use brush_parser::ast::FunctionBody;

use super::files::Files;
use crate::source::{Place, Source};
use crate::unknown::hole_in;

/// An exit status, if it is known.
pub type Status = Option<i64>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flow {
    #[default]
    Normal,
    Break(usize),
    Continue(usize),
    Return,
    Exit,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Index(i64),
    Name(String),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Unset,
    Text(String),
    Array(BTreeMap<Key, String>),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Variable {
    pub value: Value,
    pub is_exported: bool,
    pub is_integer: bool,
    pub is_associative: bool,
    pub is_read_only: bool,
    /// `declare -u` or `-l`, which are not followed.
    pub changes_case: bool,
}

impl Variable {
    pub fn exported(text: impl Into<String>) -> Self {
        Self { value: Value::Text(text.into()), is_exported: true, ..Self::default() }
    }

    pub fn steps_to_copy(&self) -> usize {
        match &self.value {
            Value::Unset => 0,
            Value::Text(text) => super::steps_to_copy([text]),
            Value::Array(items) => super::steps_to_copy(items.values()),
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Unset => None,
            Value::Text(text) => Some(text),
            Value::Array(items) => items.get(&Key::Index(0)).map(String::as_str),
        }
    }
}

pub struct Function {
    pub body: FunctionBody,
    /// The file whose lines the body has, unless it came from a string.
    pub source: Option<Rc<Source>>,
}

/// Those of `set` and `shopt` that are followed, under their names there.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub allexport: bool,
    pub errexit: bool,
    pub nocasematch: bool,
    pub noglob: bool,
    pub nullglob: bool,
    pub pipefail: bool,
}

impl Options {
    pub fn set(&mut self, name: &str, is_on: bool) {
        *match name {
            "a" | "allexport" => &mut self.allexport,
            "e" | "errexit" => &mut self.errexit,
            "f" | "noglob" => &mut self.noglob,
            "nocasematch" => &mut self.nocasematch,
            "nullglob" => &mut self.nullglob,
            "pipefail" => &mut self.pipefail,
            _ => return,
        } = is_on;
    }
}

/// Variables as they were before `local` or a command's own assignments covered them.
pub type Covered = Vec<(Rc<str>, Option<Rc<Variable>>)>;

/// Cheap to copy, since each branch that cannot be decided gets its own.
#[derive(Clone, Default)]
pub struct State {
    pub variables: BTreeMap<Rc<str>, Rc<Variable>>,
    /// One list for each function call.
    pub locals: Vec<Covered>,
    /// `None` where the paths disagree on the body.
    pub functions: Rc<BTreeMap<String, Option<Rc<Function>>>>,
    /// `$0`
    pub name: String,
    pub arguments: Rc<Vec<String>>,
    pub cwd: String,
    pub folder_stack: Vec<String>,
    pub files: Rc<Files>,
    /// What has been printed, while something waits for it.
    pub output: Option<String>,
    /// A hole, once something that was not followed may have set any variable.
    pub hidden: Option<String>,
    /// A hole, once it is not known which modules are loaded.
    pub modules_lost: Option<String>,
    /// Where each variable was last exported, and each module loaded.
    pub origins: Rc<BTreeMap<String, Rc<Place>>>,
    /// The modules that the script has asked for by name, and not unloaded.
    pub named_modules: Rc<Vec<String>>,
    /// A hole, once the files are those of an image or another node.
    pub away: Option<String>,
    pub options: Options,
    pub status: Status,
    pub flow: Flow,
}

impl State {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.variables.get(name)?.text()
    }

    pub fn export(&mut self, name: &str, text: impl Into<String>) {
        self.variables.insert(name.into(), Rc::new(Variable::exported(text)));
    }

    pub fn unset(&mut self, name: &str) {
        self.variables.insert(name.into(), Rc::default());
    }

    pub fn variable_mut(&mut self, name: &str) -> &mut Variable {
        Rc::make_mut(self.variables.entry(name.into()).or_default())
    }

    pub fn uncover(&mut self, covered: Covered) {
        for (name, variable) in covered.into_iter().rev() {
            match variable {
                Some(variable) => self.variables.insert(name, variable),
                None => self.variables.remove(&name),
            };
        }
    }

    /// Keeps what holds on both paths. The rest becomes `hole`.
    pub fn merge(&mut self, other: State, hole: &str) {
        let either = |a: &str, b: &str| if a == b { a.into() } else { hole_in(a).unwrap_or_else(|| hole.to_owned()) };
        if ["LOADEDMODULES", "MODULEPATH"].iter().any(|name| self.text(name) != other.text(name)) {
            self.modules_lost = Some(hole.into());
        }
        let missing = Rc::<Variable>::default();
        for name in other.variables.keys() {
            self.variables.entry(name.clone()).or_insert_with(|| missing.clone());
        }
        for (name, mine) in &mut self.variables {
            let theirs = other.variables.get(name).unwrap_or(&missing);
            if mine != theirs && (mine.value != theirs.value || mine.is_exported != theirs.is_exported) {
                let text = mine.text().and_then(hole_in).unwrap_or_else(|| hole.into());
                *mine = Rc::new(Variable {
                    is_exported: mine.is_exported || theirs.is_exported,
                    ..Variable::exported(text)
                });
            }
        }
        for (mine, theirs) in self.locals.iter_mut().zip(other.locals) {
            let new: Covered = theirs.into_iter().filter(|(name, _)| mine.iter().all(|(had, _)| had != name)).collect();
            mine.extend(new);
        }
        if !Rc::ptr_eq(&self.functions, &other.functions) {
            for (name, theirs) in other.functions.iter() {
                let mine = Rc::make_mut(&mut self.functions).entry(name.clone()).or_insert_with(|| theirs.clone());
                if mine.as_ref().map(Rc::as_ptr) != theirs.as_ref().map(Rc::as_ptr) {
                    *mine = None;
                }
            }
        }
        if self.arguments != other.arguments {
            self.arguments = vec![hole.into()].into();
        }
        if self.folder_stack != other.folder_stack {
            self.folder_stack = vec![hole.into(); self.folder_stack.len().max(other.folder_stack.len())];
        }
        if !Rc::ptr_eq(&self.files, &other.files) {
            Rc::make_mut(&mut self.files).merge(&other.files, hole);
        }
        if self.named_modules != other.named_modules {
            Rc::make_mut(&mut self.named_modules).retain(|module| other.named_modules.contains(module));
        }
        self.options.errexit &= other.options.errexit;
        self.cwd = either(&self.cwd, &other.cwd);
        self.output = self.output.take().zip(other.output).map(|(mine, theirs)| either(&mine, &theirs));
        self.hidden = self.hidden.take().or(other.hidden);
        self.modules_lost = self.modules_lost.take().or(other.modules_lost);
        self.status = self.status.filter(|_| self.status == other.status);
    }
}
