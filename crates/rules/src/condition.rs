//! Conditions over named facts, in a logic where a fact may be unknown.

use std::sync::OnceLock;

use anyhow::{Result, anyhow, ensure};
use hpcdoctor_model::{Fact, Facts, Version, VersionRange};
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// Either a `fact` with one test, or one of `any`, `all` and `not`.
/// A test holds if any of the fact's values passes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Condition {
    fact: Option<String>,
    present: Option<bool>,
    is: Option<String>,
    matches: Option<String>,
    version: Option<String>,
    any: Vec<Condition>,
    all: Vec<Condition>,
    not: Option<Box<Condition>>,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

/// Ordered so that "and" is the minimum and "or" the maximum.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    /// It rests on a fact that nobody collected, so the question does not arise.
    Moot,
    /// It rests on a fact that is unknown, for this reason.
    Unknown(String),
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Truth::Yes } else { Truth::No }
    }
}

impl Condition {
    pub fn all_of(conditions: &[Condition], facts: &Facts) -> Truth {
        // Stopping at the first "no" spares compiling the later patterns.
        let mut truth = Truth::Yes;
        for condition in conditions {
            truth = truth.min(condition.truth(facts));
            if truth == Truth::No {
                break;
            }
        }
        truth
    }

    pub fn truth(&self, facts: &Facts) -> Truth {
        match (&self.fact, &self.not) {
            (Some(name), _) => match facts.get(name) {
                None => Truth::Moot,
                Some(Fact::Unknown(why)) => Truth::Unknown(why.clone()),
                Some(Fact::Absent) => (self.present == Some(false)).into(),
                Some(Fact::Known(values)) => {
                    values.iter().map(|value| self.test(name, value)).max().unwrap_or(Truth::No)
                }
            },
            (_, Some(negated)) => match negated.truth(facts) {
                Truth::Yes => Truth::No,
                Truth::No => Truth::Yes,
                open => open,
            },
            _ => self.any.iter().map(|one| one.truth(facts)).max().unwrap_or_else(|| Self::all_of(&self.all, facts)),
        }
    }

    fn test(&self, name: &str, value: &str) -> Truth {
        if let Some(range) = &self.version {
            return match (Version::parse(value), range.parse::<VersionRange>()) {
                (Some(version), Ok(range)) => range.contains(&version).into(),
                _ => Truth::Unknown(format!("{name} is `{value}`, which is not a version number")),
            };
        }
        if let Some(pattern) = &self.matches {
            let regex = self.compiled.get_or_init(|| compile(pattern).ok());
            return regex.as_ref().is_some_and(|regex| regex.is_match(value.as_bytes())).into();
        }
        self.is.as_ref().map_or(self.present == Some(true), |expected| expected == value).into()
    }

    /// The names of the facts that it asks about.
    pub fn facts(&self) -> Vec<&str> {
        self.fact.as_deref().into_iter().chain(self.children().flat_map(Condition::facts)).collect()
    }

    fn children(&self) -> impl Iterator<Item = &Condition> {
        self.any.iter().chain(&self.all).chain(self.not.as_deref())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let count = |given: &[bool]| given.iter().filter(|is_given| **is_given).count();
        let forms = count(&[self.fact.is_some(), !self.any.is_empty(), !self.all.is_empty(), self.not.is_some()]);
        let tests = count(&[self.present.is_some(), self.is.is_some(), self.matches.is_some(), self.version.is_some()]);
        ensure!(forms == 1, "a condition has exactly one of `fact`, `any`, `all` and `not`");
        ensure!(
            tests == usize::from(self.fact.is_some()),
            "a `fact` goes with exactly one of `present`, `is`, `matches` and `version`"
        );
        self.matches.as_deref().map(compile).transpose()?;
        self.version.as_deref().map(str::parse::<VersionRange>).transpose().map_err(|message| anyhow!(message))?;
        self.children().try_for_each(Condition::validate)
    }
}

/// Patterns work on bytes: Unicode classes would cost most of the time of a short run to compile.
pub(crate) fn compile(pattern: &str) -> Result<Regex> {
    const MOST_COMPILED_BYTES: usize = 1 << 20;
    Ok(RegexBuilder::new(pattern).unicode(false).size_limit(MOST_COMPILED_BYTES).build()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn truth(condition: &str) -> Truth {
        let condition: Condition = toml::from_str(condition).unwrap();
        condition.validate().unwrap();
        let mut facts = Facts::default().with("cce", "16.0.1");
        facts.insert("env.*", Fact::Absent);
        facts.insert("gpu", Fact::Unknown("no GPU here".into()));
        condition.truth(&facts)
    }

    #[test]
    fn an_unknown_fact_never_makes_a_condition_hold() {
        let unknown = Truth::Unknown("no GPU here".into());
        assert_eq!(truth("not = { fact = 'gpu', is = 'gfx90a' }"), unknown);
        assert_eq!(truth("all = [{ fact = 'gpu', present = false }, { fact = 'cce', version = '<17' }]"), unknown);
        assert_eq!(truth("not = { fact = 'program', present = true }"), Truth::Moot);
    }

    #[test]
    fn a_known_fact_can_settle_it_regardless() {
        assert_eq!(truth("all = [{ fact = 'gpu', is = 'x' }, { fact = 'env.A', present = true }]"), Truth::No);
        assert_eq!(truth("any = [{ fact = 'gpu', is = 'x' }, { fact = 'cce', matches = '^16' }]"), Truth::Yes);
    }
}
