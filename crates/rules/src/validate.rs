//! What is checked when a rule is loaded, so that a slip is an error and not a rule that never fires.

use anyhow::{Result, bail, ensure};
use hpcdoctor_model::Layer;
use hpcdoctor_model::text::{listing, nearest};

use crate::rule::{Rule, layer_of};
use crate::{Condition, Signature, Template};

/// The facts that rules may name, each with its meaning. `FAMILY.*` stands for a whole family.
pub fn facts() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("../../../data/facts.tsv").lines().filter_map(|row| row.split_once('\t'))
}

pub(crate) fn check_references(signature: &Signature, ids: &[String]) -> Result<()> {
    let causes = signature.caused_by.iter().filter(|name| Layer::named(name).is_none());
    for id in causes.chain(&signature.overrides).chain(signature.narrows.iter().map(|narrowing| &narrowing.rule)) {
        let hint = || suggestion(id, ids.iter().map(String::as_str), "`hpcdoctor rules` lists them");
        ensure!(ids.contains(id), "there is no rule `{id}`; {}", hint());
    }
    Ok(())
}

fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    nearest(typed, known).map_or_else(|| otherwise.into(), |near| format!("did you mean `{near}`?"))
}

pub(crate) fn validate(rule: &Rule) -> Result<()> {
    ensure!(layer_of(&rule.id).is_some(), "its folder must be a layer: {}", listing(Layer::ALL, usize::MAX));
    ensure!(rule.check.is_some() || rule.log.is_some(), "a rule needs a [check] or a [log] table");
    rule.conditions().try_for_each(Condition::validate)?;
    rule.templates().try_for_each(Template::validate)?;
    for fix in &rule.fixes {
        let names: Vec<&String> = fix.set.keys().chain(fix.prepend.keys()).chain(&fix.unset).collect();
        ensure!(
            names.is_empty() || fix.command.is_none(),
            "a fix has either a `command` or `set`, `prepend` and `unset`"
        );
        for name in names {
            ensure!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "`{name}` is no variable name");
        }
    }
    let captures = rule.log.as_ref().map(Signature::validate).transpose()?.unwrap_or_default();
    // Rust code hands its rules whatever values it likes.
    if rule.check.as_ref().is_some_and(|check| check.when.is_empty()) {
        return Ok(());
    }
    let mut known: Vec<&str> = facts().map(|(name, _)| name).collect();
    known.extend(captures.iter().map(String::as_str));
    let of_examples = rule.examples.iter().flat_map(|example| example.facts.keys().map(String::as_str));
    let of_text = rule.templates().flat_map(Template::names);
    for name in rule.conditions().flat_map(Condition::facts).chain(of_text).chain(of_examples) {
        let covers = |fact: &&str| fact.strip_suffix('*').map_or(*fact == name, |family| name.starts_with(family));
        if !known.iter().any(covers) {
            let hint = suggestion(name, known, "`hpcdoctor rules --facts` lists the facts");
            bail!("`{name}` is neither a fact nor a group that a pattern captures; {hint}");
        }
    }
    Ok(())
}
