//! Text with placeholders: `{name}`, `{name|fallback}`, `{name:filter}`.

use anyhow::{Result, ensure};
use hpcdoctor_model::Facts;
use hpcdoctor_model::text::{command_line, listing};
use serde::{Deserialize, Serialize};

use crate::{codes, symbols};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(String);

enum Part<'a> {
    Text(&'a str),
    Slot(Slot<'a>),
}

struct Slot<'a> {
    name: &'a str,
    filter: Option<&'a str>,
    fallback: Option<&'a str>,
}

impl Template {
    /// Stands for a value that nothing supplied.
    pub const MISSING: &str = "(not known)";

    /// Prose, with [`Self::MISSING`] for what has no value.
    pub fn fill(&self, facts: &Facts) -> String {
        let slot = |slot: &Slot| Some(slot.in_prose(facts).unwrap_or_else(|| Self::MISSING.into()));
        self.expand(unwrapped, slot).unwrap_or_default()
    }

    /// Prose, if every placeholder has a value.
    pub fn complete(&self, facts: &Facts) -> Option<String> {
        self.expand(unwrapped, |slot| slot.in_prose(facts))
    }

    /// A bash command in which each value is one quoted word, if every placeholder has a value.
    pub fn command(&self, facts: &Facts) -> Option<String> {
        self.expand(str::to_owned, |slot| match &slot.values(facts)[..] {
            [] => slot.fallback.map(String::from),
            values => Some(command_line(values)),
        })
    }

    /// For a rule's page: a placeholder shows as its fallback, or else as `<name>`.
    pub fn outline(&self) -> String {
        let slot = |slot: &Slot| Some(slot.fallback.map_or_else(|| format!("<{}>", slot.name), String::from));
        self.expand(unwrapped, slot).unwrap_or_default()
    }

    /// The names of its placeholders.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.slots().map(|slot| slot.name)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let filters = || ["file", "folder", "symbol", "release"].into_iter().chain(codes::tables());
        for filter in self.slots().filter_map(|slot| slot.filter) {
            let all = || listing(filters(), usize::MAX);
            ensure!(filters().any(|known| known == filter), "there is no filter `{filter}`; there are {}", all());
        }
        Ok(())
    }

    fn expand(&self, text: fn(&str) -> String, slot: impl Fn(&Slot) -> Option<String>) -> Option<String> {
        let expand_part = |part| match part {
            Part::Text(literal) => Some(text(literal)),
            Part::Slot(placeholder) => slot(&placeholder),
        };
        self.parts().map(expand_part).collect()
    }

    fn slots(&self) -> impl Iterator<Item = Slot<'_>> {
        self.parts().filter_map(|part| if let Part::Slot(slot) = part { Some(slot) } else { None })
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let mut rest = self.0.trim();
        std::iter::from_fn(move || {
            let slot_at = |(start, _): (usize, _)| {
                let (inside, after) = rest[start + 1..].split_once('}')?;
                // `${NAME}` is the shell's, `%{name}` is Spack's and RPM's.
                let slot = Slot::parse(inside).filter(|_| !rest[..start].ends_with(['$', '%']))?;
                Some((start, slot, after))
            };
            let (part, after) = match rest.match_indices('{').find_map(slot_at) {
                _ if rest.is_empty() => return None,
                Some((0, slot, after)) => (Part::Slot(slot), after),
                Some((start, ..)) => (Part::Text(&rest[..start]), &rest[start..]),
                None => (Part::Text(rest), ""),
            };
            rest = after;
            Some(part)
        })
    }
}

/// Joins the lines of a paragraph, so that it can be wrapped to the terminal.
fn unwrapped(text: &str) -> String {
    text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n")
}

impl<'a> Slot<'a> {
    fn parse(inside: &'a str) -> Option<Self> {
        let split = |text: &'a str, at| text.split_once(at).map_or((text, None), |(a, b)| (a, Some(b)));
        let (head, fallback) = split(inside, '|');
        let (name, filter) = split(head, ':');
        let is_name = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        is_name.then_some(Self { name, filter, fallback })
    }

    fn values(&self, facts: &Facts) -> Vec<String> {
        let filtered = |value: &String| match (self.filter, value.rsplit_once('/')) {
            (Some("file"), Some((_, file))) => Some(file.into()),
            (Some("folder"), split) => split.map(|(folder, _)| folder.into()),
            (None | Some("file"), _) => Some(value.clone()),
            (Some("symbol"), _) => Some(symbols::readable(value)),
            (Some("release"), _) => Some(symbols::with_release(value)),
            (Some(table), _) => Some(codes::decode(table, value).unwrap_or_else(|| value.clone())),
        };
        facts.values(self.name).iter().filter_map(filtered).collect()
    }

    fn in_prose(&self, facts: &Facts) -> Option<String> {
        match &self.values(facts)[..] {
            [] => self.fallback.map(unwrapped),
            values => Some(listing(values, 6)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text_in_a_command() {
        let facts = Facts::default().with("path", "/a b/$(id).so");
        let template = Template("ls {path:folder} ${HOME} {path:file} {other|.} {a,b}".into());
        assert_eq!(template.command(&facts).unwrap(), "ls '/a b' ${HOME} '$(id).so' . {a,b}");
    }

    #[test]
    fn a_missing_value_is_never_invented() {
        let template = Template("got {code:errno}\nfrom {who}".into());
        let facts = Facts::default().with("code", "-22");
        assert_eq!(template.complete(&facts), None);
        assert_eq!(template.fill(&facts), "got -22 (EINVAL, invalid argument) from (not known)");
    }
}
