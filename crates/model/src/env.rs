//! An environment whose variables may be unknown, and changes to one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::Fact;
use crate::text::quote;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Env {
    variables: BTreeMap<String, Fact<String>>,
    /// Why unlisted variables are unknown. Without it they are absent.
    partial: Option<String>,
}

impl Env {
    /// An environment of which nothing is known yet.
    pub fn unknown(why: impl Into<String>) -> Self {
        Self { variables: BTreeMap::new(), partial: Some(why.into()) }
    }

    pub fn fact(&self, name: &str) -> Fact<&str> {
        self.variables.get(name).map_or_else(|| self.unlisted(), |value| value.as_ref().map(String::as_str))
    }

    /// The value, if it is known. Use [`Env::fact`] where absent and unknown differ.
    pub fn get(&self, name: &str) -> Option<&str> {
        match self.variables.get(name)? {
            Fact::Known(value) => Some(value),
            _ => None,
        }
    }

    /// The non-empty entries of a colon-separated list.
    pub fn list<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.get(name).unwrap_or_default().split(':').filter(|entry| !entry.is_empty())
    }

    /// hpcdoctor's folder under an XDG variable, whose default is given relative to the home folder.
    pub fn own_folder(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let folder = |name| self.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(folder(variable).or_else(|| Some(folder("HOME")?.join(default)))?.join("hpcdoctor"))
    }

    /// The variables whose values are known.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.listed().filter_map(|(name, _)| Some((name, self.get(name)?)))
    }

    pub fn listed(&self) -> impl Iterator<Item = (&str, &Fact<String>)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// What holds for a variable that is not listed.
    pub fn unlisted(&self) -> Fact<&str> {
        self.partial.clone().map_or(Fact::Absent, Fact::Unknown)
    }

    pub fn insert(&mut self, name: impl Into<String>, value: Fact<String>) {
        self.variables.insert(name.into(), value);
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.insert(name, Fact::Known(value.into()));
    }

    pub fn unset(&mut self, name: &str) {
        self.insert(name, Fact::Absent);
    }

    pub fn apply(&mut self, change: &EnvChange) {
        match change {
            EnvChange::Set { name, value } => self.set(name, value),
            EnvChange::Unset { name } => self.unset(name),
            EnvChange::Prepend { name, entry } => match self.fact(name) {
                Fact::Known("") | Fact::Absent => self.set(name, entry),
                Fact::Known(rest) => self.set(name, format!("{entry}:{rest}")),
                Fact::Unknown(_) => {}
            },
        }
    }

    #[must_use]
    pub fn changed(&self, changes: &[EnvChange]) -> Env {
        let mut env = self.clone();
        changes.iter().for_each(|change| env.apply(change));
        env
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let variables = pairs.into_iter().map(|(name, value)| (name.into(), Fact::Known(value.into())));
        Self { variables: variables.collect(), partial: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum EnvChange {
    Set {
        name: String,
        value: String,
    },
    Unset {
        name: String,
    },
    /// Puts `entry` first in a colon-separated list.
    Prepend {
        name: String,
        entry: String,
    },
}

impl EnvChange {
    pub fn set(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self::Set { name: name.into(), value: value.into() }
    }

    pub fn unset(name: impl Into<String>) -> Self {
        Self::Unset { name: name.into() }
    }

    pub fn prepend(name: impl Into<String>, entry: impl Into<String>) -> Self {
        Self::Prepend { name: name.into(), entry: entry.into() }
    }

    /// `NAME=value` as a word for `export` or `env`; `None` for an unset.
    pub fn assignment(&self) -> Option<String> {
        match self {
            Self::Set { name, value } => Some(format!("{name}={}", quote(value))),
            // An empty entry would mean the working folder, so the colon comes only with a rest.
            Self::Prepend { name, entry } => Some(format!("{name}={}\"${{{name}:+:${name}}}\"", quote(entry))),
            Self::Unset { .. } => None,
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Set { name, .. } | Self::Unset { name } | Self::Prepend { name, .. }) = self;
        name
    }

    /// The change as a bash command.
    pub fn command(&self) -> String {
        match self.assignment() {
            Some(assignment) => format!("export {assignment}"),
            None => format!("unset {}", self.name()),
        }
    }
}
