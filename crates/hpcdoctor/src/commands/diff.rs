//! `hpcdoctor diff`: what changed, or what differs between here and there?

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use hpcdoctor_check::Scene;
use hpcdoctor_model::text::counted;
use hpcdoctor_model::{Finding, Report, Severity};
use hpcdoctor_records::{Changes, Key, Present, Program, Recorder, Snapshot, Store};

use crate::render::text::{BLUE, BOLD, Page, RED, YELLOW};
use crate::render::{self, Format, markdown};
use crate::session::{Session, read_snapshot};

/// More is shown by `-v`.
const MOST_DETAILS: usize = 3;

/// What changed? Ranks the differences between two snapshots by whether they can explain a failure
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor diff works.json              since that snapshot
  hpcdoctor diff ./app                   since `hpcdoctor run` last saw it succeed in this folder
  hpcdoctor diff good.json bad.json      between two nodes, days or users
  hpcdoctor diff nodes/*.json            which of many nodes are the odd ones")]
pub struct Args {
    /// The snapshot that worked, and the one to compare it with, which defaults to now. Three or more are grouped
    #[arg(required = true, value_name = "SNAPSHOT")]
    snapshots: Vec<PathBuf>,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let scene = session.scene()?;
    let (old, new) = match &args.snapshots[..] {
        [old] => (snapshot_or_last_good(session, &scene, old)?, session.recorded_node()?.map(|it| (**it).clone())),
        [old, new] => (read_snapshot(old)?, Some(read_snapshot(new)?)),
        many => return session.conclude(super::nodes::compare_snapshots(session, many)?),
    };
    let mut changes = match new {
        Some(new) => between(&old, &new, &scene),
        None => since(session, &old, &scene),
    };
    drop_ignored(session, &mut changes);
    render::print(&match session.options.format {
        Format::Text if changes.findings.is_empty() => {
            let mut page = Page::new();
            page.unchecked(&changes.unchecked);
            page.finish() + "No change found.\n"
        }
        Format::Text => {
            let mut page = Page::new();
            list(&mut page, &changes.findings, if session.options.verbose { usize::MAX } else { 30 }, session);
            page.unchecked(&changes.unchecked);
            restore(&mut page, &changes);
            page.finish()
        }
        Format::Json => render::json(&changes)?,
        Format::Markdown => as_markdown(&changes),
        format => render::report(&Report::from_iter(changes.findings.clone()), format, false)?,
    })?;
    Ok(ExitCode::from(u8::from(changes.findings.iter().any(Finding::is_error))))
}

fn snapshot_or_last_good(session: &Session, scene: &Scene, given: &Path) -> Result<Snapshot> {
    let is_program =
        scene.which(&given.to_string_lossy()).is_some() || scene.loader.file(&scene.absolute(given)).is_ok();
    read_snapshot(given).or_else(|error| {
        let store = Store::of(&session.own_env).ok().filter(|_| is_program).ok_or(error)?;
        let found = keys(session, given).iter().find_map(|key| store.last_good(key).transpose());
        let never =
            || format!("`hpcdoctor run` has not seen {} succeed in this folder; name a snapshot", given.display());
        Ok(found.with_context(never)??.snapshot)
    })
}

/// The keys under which `run` may have recorded a program.
pub fn keys(session: &Session, program: &Path) -> [Key; 2] {
    let path: PathBuf = session.own_cwd.join(program).components().collect();
    let name = path.file_name().unwrap_or_default().display().to_string();
    [path.display().to_string(), name].map(|program| Key { program, folder: session.own_cwd.clone() })
}

/// The old state is looked for on this machine, starting from the newer snapshot's variables.
pub fn between(old: &Snapshot, new: &Snapshot, scene: &Scene) -> Changes {
    let mut changes = Changes::between(old, new, &scene.catalog);
    changes.add_restore(old, new, Present { scene: scene.with_env(new.environment.to_env()), is_this_shell: false });
    changes
}

pub fn since(session: &Session, old: &Snapshot, scene: &Scene) -> Changes {
    let mut now = Snapshot::of(scene);
    now.programs.extend(old.programs.iter().filter_map(|it| Program::of(scene, Path::new(&it.file.path)).ok()));
    now.add_links_of(old, &scene.fs);
    now.add_packages(&scene.fs, &session.own_env);
    if !old.files.is_empty() {
        now.add_files(Recorder::over(scene));
    }
    let mut changes = Changes::between(old, &now, &scene.catalog);
    changes.add_restore(old, &now, Present { scene: scene.clone(), is_this_shell: true });
    changes
}

pub fn drop_ignored(session: &Session, changes: &mut Changes) {
    let mut report = Report { findings: std::mem::take(&mut changes.findings), ..Report::default() };
    session.drop_ignored(&mut report);
    changes.findings = report.findings;
}

/// One line for each of the first `most` changes, with its evidence below it.
pub fn list(page: &mut Page, changes: &[Finding], most: usize, session: &Session) {
    let verbose = session.options.verbose;
    for change in changes.iter().take(most) {
        let (colour, word) = match change.severity {
            Severity::Error => (RED, "breaking change"),
            Severity::Warning => (YELLOW, "changed"),
            Severity::Note => (BLUE, "minor change"),
        };
        let style = if change.severity == Severity::Note { anstyle::Style::new() } else { BOLD };
        page.line(&format!("{colour}{word}{colour:#}: "), style, &change.title);
        let shown = if verbose { usize::MAX } else { MOST_DETAILS };
        let bullet = format!("   {BLUE}={BLUE:#} ");
        change.evidence.iter().take(shown).for_each(|evidence| page.paragraph(&bullet, "     ", &evidence.text));
        if change.evidence.len() > shown {
            page.paragraph(&bullet, "", &format!("and {} more (-v shows them)", change.evidence.len() - shown));
        }
        if verbose {
            page.paragraph(&bullet, "     ", &format!("{} [{}]", change.explanation, change.rule));
        }
    }
    if changes.len() > most {
        page.paragraph("", "", &format!("and {} (-v shows them)", counted(changes.len() - most, "lesser change")));
    }
    page.gap();
}

pub fn restore(page: &mut Page, changes: &Changes) {
    if !changes.restore.is_empty() {
        page.line("", BOLD, "To restore the old state:");
        changes.restore.iter().for_each(|fix| page.fix(fix));
    }
}

pub fn as_markdown(changes: &Changes) -> String {
    let mut out = String::new();
    for change in &changes.findings {
        let minor = if change.severity == Severity::Note { " (minor)" } else { "" };
        out += &format!("- {}{minor}\n", markdown::inline(&change.title));
        out.extend(change.evidence.iter().take(10).map(|it| format!("  - {}\n", markdown::inline(&it.text))));
    }
    out += if changes.findings.is_empty() { "No change found.\n\n" } else { "\n" };
    for item in &changes.unchecked {
        out += &format!("Not compared: {}: {}\n\n", markdown::inline(&item.what), markdown::inline(&item.why));
    }
    for fix in &changes.restore {
        out += &format!("**To restore:** {}\n\n", markdown::inline(&fix.summary));
        out += &markdown::code_block("sh", fix.command.as_deref().unwrap_or_default());
    }
    out
}
