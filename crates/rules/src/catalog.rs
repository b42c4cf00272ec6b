//! All rules by ID. Built-in ones are packed at build time and unpacked one by one, when needed.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use hpcdoctor_model::{Facts, Finding, Report};
use serde::{Deserialize, Serialize};

use crate::validate::{check_references, validate};
use crate::{Condition, Rule, Signature, Truth, files};

#[derive(Default)]
pub struct Catalog {
    /// Sorted by ID.
    entries: Vec<Entry>,
    bodies: &'static [u8],
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(borrow)]
    pub id: Cow<'static, str>,
    /// A line for each pattern of its signature, with NUL between the literals.
    #[serde(borrow)]
    triggers: Cow<'static, str>,
    has_conditions: bool,
    /// Where a built-in rule starts in the packed bodies.
    offset: usize,
    #[serde(skip)]
    rule: OnceLock<Box<Rule>>,
}

impl Catalog {
    /// Adds the `LAYER/NAME.toml` files under `folder`. They replace rules of the same ID.
    pub fn add_folder(&mut self, folder: &Path) -> Result<Vec<String>> {
        let mut files = files::read(folder)?;
        let ids = Vec::from_iter(files.iter().map(|(_, rule)| rule.id.clone()));
        let known = Vec::from_iter(self.entries.iter().map(|entry| entry.id.to_string()).chain(ids.clone()));
        // A rule that narrows another needs that one's patterns.
        files.sort_by_key(|(_, rule)| rule.log.as_ref().is_some_and(|log| !log.narrows.is_empty()));
        for (path, rule) in files {
            self.add(rule, &known).with_context(|| files::naming(&path))?;
        }
        Ok(ids)
    }

    fn add(&mut self, mut rule: Rule, known_ids: &[String]) -> Result<()> {
        if let Some(signature) = &mut rule.log {
            check_references(signature, known_ids)?;
            signature.inherit(|id| self.get(id)?.log.as_ref())?;
        }
        validate(&rule)?;
        let entry = Entry {
            id: rule.id.clone().into(),
            triggers: rule.log.as_ref().map(Signature::triggers).transpose()?.unwrap_or_default().into(),
            has_conditions: rule.check.as_ref().is_some_and(|check| !check.when.is_empty()),
            offset: 0,
            rule: Box::new(rule).into(),
        };
        match self.position(&entry.id) {
            Ok(index) => self.entries[index] = entry,
            Err(index) => self.entries.insert(index, entry),
        }
        Ok(())
    }

    /// The form that [`Catalog::unpack`] reads: an index, then each rule.
    pub fn pack(mut self) -> Result<Vec<u8>> {
        let mut bodies = Vec::new();
        for index in 0..self.entries.len() {
            let body = rmp_serde::to_vec(self.rule_of(&self.entries[index]))?;
            self.entries[index].offset = bodies.len();
            bodies.extend(body);
        }
        let index = rmp_serde::to_vec(&self.entries)?;
        Ok([&(index.len() as u64).to_le_bytes()[..], &index, &bodies].concat())
    }

    pub fn unpack(packed: &'static [u8]) -> Self {
        let (length, rest) = packed.split_first_chunk().expect("this build packed it");
        let (index, bodies) = rest.split_at(u64::from_le_bytes(*length) as usize);
        Self { entries: rmp_serde::from_slice(index).expect("this build packed it"), bodies }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn rule_of<'a>(&'a self, entry: &'a Entry) -> &'a Rule {
        entry.rule.get_or_init(|| {
            let rule = rmp_serde::from_slice(&self.bodies[entry.offset..]).expect("this build packed it");
            Box::new(Rule { id: entry.id.to_string(), ..rule })
        })
    }

    pub fn get(&self, id: &str) -> Option<&Rule> {
        Some(self.rule_of(&self.entries[self.position(id).ok()?]))
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.entries.iter().map(|entry| self.rule_of(entry))
    }

    /// The finding of a rule that Rust code decides. A test checks that every ID in the source exists.
    pub fn finding(&self, id: &str, values: &Facts) -> Finding {
        self.get(id).unwrap_or_else(|| panic!("the rule {id} has no file")).finding(values)
    }

    /// Evaluates every rule that has conditions. Findings cite the evidence of the facts that they rest on.
    pub fn evaluate(&self, facts: &Facts) -> Report {
        let mut report = Report::default();
        for rule in self.entries.iter().filter(|entry| entry.has_conditions).map(|entry| self.rule_of(entry)) {
            let Some(check) = &rule.check else { continue };
            match Condition::all_of(&check.when, facts) {
                Truth::Yes => {
                    let mut finding = rule.finding(facts);
                    for evidence in check.when.iter().flat_map(Condition::facts).flat_map(|name| facts.evidence(name)) {
                        if !finding.evidence.contains(evidence) {
                            finding.evidence.push(evidence.clone());
                        }
                    }
                    report.add(finding);
                }
                Truth::Unknown(why) => report.leave_unchecked(&check.what, why),
                Truth::No | Truth::Moot => {}
            }
        }
        report
    }

    fn position(&self, id: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| (*entry.id).cmp(id))
    }
}

impl Entry {
    /// For each pattern of its signature, literals of which a matching line holds one.
    pub fn triggers(&self) -> impl Iterator<Item = impl Iterator<Item = &str>> {
        self.triggers.split_terminator('\n').map(|literals| literals.split('\0'))
    }
}
