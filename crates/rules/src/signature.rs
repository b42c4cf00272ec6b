//! How a rule's fault shows in a log.

use anyhow::{Context, Result, ensure};
use regex_syntax::ast::{self, Ast, GroupKind};
use serde::{Deserialize, Serialize};

use crate::condition::{Condition, compile};
use crate::triggers::{SHORTEST_TRIGGER, triggers_of};

/// The cost of judging a message grows with it.
const WIDEST_REACH: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub role: Role,
    /// Any one of these, on a line without its rank and time prefixes. Named groups become values.
    #[serde(default)]
    pub patterns: Vec<String>,
    /// Loading a rule turns these into `patterns` and `overrides`.
    #[serde(default)]
    pub(crate) narrows: Vec<Narrowing>,
    /// Lines close by that belong to the message, and supply more values.
    #[serde(default)]
    pub context: Vec<String>,
    /// One of these must match this line or one close by.
    #[serde(default)]
    pub needs: Vec<String>,
    /// None of these may match this line or one close by.
    #[serde(default)]
    pub unless: Vec<String>,
    /// How many lines before and after are close by.
    #[serde(default = "usual_reach")]
    pub within: usize,
    /// A later line that shows that the run got over it.
    #[serde(default)]
    pub recovered_by: Vec<String>,
    /// Runs also survive this message, so it is an error only if the log shows that the run failed.
    #[serde(default)]
    pub survivable: bool,
    /// Rules and layers whose faults can bring this message about, and so rank above it.
    #[serde(default)]
    pub caused_by: Vec<String>,
    /// More general rules that give way when both match the same message.
    #[serde(default)]
    pub overrides: Vec<String>,
    /// Conditions on captured values and on facts, all of which must hold.
    #[serde(default)]
    pub when: Vec<Condition>,
}

/// A special case of a general rule: all its wordings, for some values of one group.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Narrowing {
    pub rule: String,
    group: String,
    to: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Names a fault.
    Cause,
    /// An original failure that does not tell why, such as a segmentation fault.
    Symptom,
    /// Follows from some other failure.
    Consequence,
    /// Looks alarming and is harmless.
    Noise,
}

fn usual_reach() -> usize {
    8
}

impl Signature {
    /// Takes in the patterns of the rules that it narrows.
    pub(crate) fn inherit<'a>(&mut self, signature_of: impl Fn(&str) -> Option<&'a Signature>) -> Result<()> {
        for Narrowing { rule, group, to } in std::mem::take(&mut self.narrows) {
            let general =
                signature_of(&rule).with_context(|| format!("`narrows`: {rule} has no patterns of its own"))?;
            let narrowed = Vec::from_iter(general.patterns.iter().filter_map(|pattern| {
                let body = body_of(&ast::parse::Parser::new().parse(pattern).ok()?, &group)?;
                Some(format!("{}{to}{}", &pattern[..body.start.offset], &pattern[body.end.offset..]))
            }));
            ensure!(!narrowed.is_empty(), "`narrows`: no pattern of {rule} has a group `{group}`");
            self.patterns.extend(narrowed);
            self.overrides.push(rule);
        }
        Ok(())
    }

    /// The triggers of all patterns, as the catalogue's index holds them.
    pub(crate) fn triggers(&self) -> Result<String> {
        self.patterns.iter().map(|pattern| Ok(triggers_of(pattern, SHORTEST_TRIGGER)?.join("\0") + "\n")).collect()
    }

    /// Gives the names of the values that it captures.
    pub(crate) fn validate(&self) -> Result<Vec<String>> {
        ensure!(!self.patterns.is_empty(), "[log] needs `patterns` or `narrows`");
        ensure!(self.within <= WIDEST_REACH, "`within` is at most {WIDEST_REACH}");
        let mut names = Vec::new();
        for pattern in
            [&self.patterns, &self.context, &self.needs, &self.unless, &self.recovered_by].into_iter().flatten()
        {
            names.extend(compile(pattern)?.capture_names().flatten().map(String::from));
        }
        Ok(names)
    }
}

/// Where the inside of the group `name` is.
fn body_of(pattern: &Ast, name: &str) -> Option<ast::Span> {
    match pattern {
        Ast::Group(group) => match &group.kind {
            GroupKind::CaptureName { name: own, .. } if own.name == name => Some(*group.ast.span()),
            _ => body_of(&group.ast, name),
        },
        Ast::Repetition(repeated) => body_of(&repeated.ast, name),
        Ast::Alternation(branches) => branches.asts.iter().find_map(|branch| body_of(branch, name)),
        Ast::Concat(parts) => parts.asts.iter().find_map(|part| body_of(part, name)),
        _ => None,
    }
}
