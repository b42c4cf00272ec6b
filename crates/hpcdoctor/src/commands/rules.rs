//! `hpcdoctor rules`: the list of rules, one rule's page, and the test of a folder of rules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use hpcdoctor_logs::Explainer;
use hpcdoctor_model::text::{counted, harmless};
use hpcdoctor_model::{Fix, Layer, Table};
use hpcdoctor_rules::{Catalog, Example, Role, Rule};
use serde_json::json;

use crate::render::text::{BOLD, DIM, Page};
use crate::render::{self, Format, markdown};
use crate::session::{Session, no_such_rule};

/// What does it know? One line per rule, or one rule's page
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor rules                           every rule
  hpcdoctor rules fabric                    those of one layer
  hpcdoctor rules xnack                     those on a subject
  hpcdoctor rules loader/shadowed-library   one rule's page
  hpcdoctor rules --test site-rules/        run the examples of your own rules")]
pub struct Args {
    /// A rule's ID, a layer, or a word of the IDs and titles
    id: Option<String>,
    /// Load the rules in DIR and run their examples
    #[arg(long, value_name = "DIR", conflicts_with = "id")]
    test: Option<PathBuf>,
    /// List the facts that a rule may name
    #[arg(long, conflicts_with_all = ["id", "test"])]
    facts: bool,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    if let Some(folder) = args.test {
        return test(&folder);
    }
    if args.facts {
        render::print(&facts(session.options.format)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let catalog = session.catalog()?;
    let id = args.id.map(|id| id.trim_end_matches('/').to_lowercase());
    let is_page = id.as_ref().is_some_and(|id| id.contains('/'));
    let is_wanted = |rule: &&Rule| match &id {
        None => true,
        Some(id) if is_page => rule.id == *id,
        Some(word) => match Layer::named(word) {
            Some(layer) => rule.layer() == layer,
            None => rule.id.contains(word) || rule.title.outline().to_lowercase().contains(word),
        },
    };
    let rules: Vec<&Rule> = catalog.rules().filter(is_wanted).collect();
    if rules.is_empty() {
        bail!(no_such_rule(&catalog, &id.unwrap_or_default()));
    }
    render::print(&match session.options.format {
        Format::Text if is_page => page(rules[0]),
        Format::Text => {
            columns(rules.iter().map(|rule| vec![rule.id.clone(), rule.severity.to_string(), rule.title.outline()]))
        }
        Format::Markdown => catalogue(&rules),
        Format::Json => render::json(json!({"rules": Vec::from_iter(rules.into_iter().map(description))}))?,
        other => bail!(other.unsupported("text, json or markdown")),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn columns(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut page = Page::new();
    page.table(&Table { rows: rows.collect(), ..Table::default() });
    page.finish()
}

fn facts(format: Format) -> Result<String> {
    let facts = hpcdoctor_rules::facts();
    match format {
        Format::Text => Ok(columns(facts.map(|(name, meaning)| vec![name.into(), meaning.into()]))),
        Format::Json => render::json(json!({"facts": BTreeMap::from_iter(facts)})),
        other => bail!(other.unsupported("text or json")),
    }
}

/// One table for each layer.
fn catalogue(rules: &[&Rule]) -> String {
    let row = |rule: &&Rule| {
        let role = rule.log.as_ref().map(|log| log.role).filter(|role| matches!(role, Role::Consequence | Role::Noise));
        let kind = role.map_or(rule.severity.to_string(), |role| format!("{role:?}").to_lowercase());
        vec![rule.id.clone(), kind, commands(rule).join(", "), rule.title.outline()]
    };
    let table = |rules: &[&Rule]| {
        let columns = ["Rule", "Kind", "Found by", "Title"].map(String::from).into();
        markdown::table(&Table { title: rules[0].layer().to_string(), columns, rows: rules.iter().map(row).collect() })
    };
    rules.chunk_by(|a, b| a.layer() == b.layer()).map(table).collect()
}

fn commands(rule: &Rule) -> Vec<&'static str> {
    rule.check.iter().map(|_| "check").chain(rule.log.iter().map(|_| "explain")).collect()
}

fn description(rule: &Rule) -> serde_json::Value {
    json!({
        "id": rule.id, "layer": rule.layer(), "severity": rule.severity, "confidence": rule.confidence,
        "title": rule.title.outline(), "explanation": rule.explanation.outline(), "sources": rule.sources,
        "commands": commands(rule),
        "role": rule.log.as_ref().map(|log| log.role),
        "patterns": rule.log.as_ref().map_or(&[][..], |log| &log.patterns),
    })
}

fn page(rule: &Rule) -> String {
    let mut page = Page::new();
    page.styled_paragraph("", "  ", BOLD, &format!("{}: {}", rule.id, rule.title.outline()));
    page.line("", DIM, &format!("{}, {}; found by {}", rule.severity, rule.confidence, commands(rule).join(" and ")));
    for text in std::iter::once(&rule.explanation).chain(rule.notes.iter().map(|note| &note.text)) {
        page.gap();
        page.paragraph("", "", &text.outline());
    }
    page.gap();
    for fix in &rule.fixes {
        let set = fix.set.iter().map(|(name, value)| format!("export {name}={}", value.outline()));
        let prepend = fix.prepend.iter().map(|(name, entry)| format!("export {name}={}:${name}", entry.outline()));
        let unset = fix.unset.iter().map(|name| format!("unset {name}"));
        let steps: Vec<String> =
            fix.command.iter().map(|command| command.outline()).chain(set).chain(prepend).chain(unset).collect();
        page.fix(&Fix { command: (!steps.is_empty()).then(|| steps.join("; ")), ..Fix::advice(fix.summary.outline()) });
    }
    if let Some(log) = rule.examples.iter().find(|example| !example.quiet).and_then(|example| example.log.as_ref()) {
        page.line("", BOLD, "example:");
        log.lines().for_each(|line| page.line("    ", DIM, line));
    }
    rule.sources.iter().for_each(|source| page.line("see: ", DIM, source));
    page.finish()
}

fn test(folder: &Path) -> Result<ExitCode> {
    let (built_in, mut catalog) = (Session::built_in_rules(), Session::built_in_rules());
    let ids = catalog.add_folder(folder)?;
    ensure!(!ids.is_empty(), "{} has no rules; they are files named LAYER/NAME.toml", folder.display());
    let explainer = Explainer::new(&catalog);
    let (mut out, mut tried, mut failed) = (String::new(), 0, 0);
    for rule in ids.iter().filter_map(|id| catalog.get(id)) {
        let is_declared = rule.log.is_some() || rule.check.as_ref().is_some_and(|check| !check.when.is_empty());
        if is_declared && rule.examples.iter().all(|example| example.quiet) {
            out += &harmless(&format!("{} is untested: add an [[example]] that it fires on\n", rule.id));
        } else if !is_declared && built_in.get(&rule.id).is_none() {
            out += &harmless(&format!("{} can never fire: its [check] has no `when`\n", rule.id));
        }
        for (index, example) in rule.examples.iter().enumerate() {
            tried += 1;
            if let Err(why) = try_example(&catalog, &explainer, rule, example) {
                failed += 1;
                out += &harmless(&format!("{}, example {}: {why}\n", rule.id, index + 1));
            }
        }
    }
    render::print(&format!("{out}{} of {}: {failed} failed\n", counted(tried, "example"), counted(ids.len(), "rule")))?;
    Ok(ExitCode::from(u8::from(failed > 0)))
}

fn try_example(catalog: &Catalog, explainer: &Explainer, rule: &Rule, example: &Example) -> Result<(), String> {
    if example.log.is_some() {
        return explainer.try_example(rule, example);
    }
    let report = catalog.evaluate(&example.facts_for(rule));
    example.judge(report.findings.iter().find(|finding| finding.rule == rule.id))
}
