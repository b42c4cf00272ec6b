//! `hpcdoctor report`: one Markdown file for a ticket, with the snapshot beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hpcdoctor_check::stack::check_environment;
use hpcdoctor_check::{Scene, check_program};
use hpcdoctor_fs::Fs;
use hpcdoctor_logs::{Explainer, Log};
use hpcdoctor_model::Report;
use hpcdoctor_model::text::command_line;
use hpcdoctor_records::{Changes, Output, Redactor, Run, Snapshot, Store};
use hpcdoctor_scripts::check_command;

use super::explain::{Inquiry, diagnose, scan};
use super::{diff, inspect, snapshot};
use crate::render::markdown::{self, code_block, inline};
use crate::render::{self, Format};
use crate::session::{Session, read_snapshot};

/// Lines on either side of a cited one.
const AROUND: u64 = 3;
const LAST_LINES: usize = 15;
const MOST_CITED_LINES: usize = 12;
/// A job sets its variables at the start, so these lines show which words further down are secrets and names.
const FIRST_LINES: u64 = 300;
const LONGEST_LINE: usize = 500;

/// What do I send to support? Writes a redacted Markdown report, with a snapshot beside it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor report slurm-1234.out ./app               writes hpcdoctor-report.md and its snapshot
  hpcdoctor report job.out ./app --since works.json   with the changes since that snapshot
  hpcdoctor report ./app -o -                         to standard output, without the snapshot

Run it with the job's modules loaded. Read the report before you send it.")]
pub struct Args {
    /// The job's log, its program, or both
    #[arg(value_name = "LOG|PROGRAM")]
    inputs: Vec<PathBuf>,
    /// Where to write the report; the snapshot gets the same name with .snapshot.json
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show the changes since this snapshot, instead of since the program's last good run
    #[arg(long, value_name = "SNAPSHOT")]
    since: Option<PathBuf>,
    /// Keep the names of users and projects, for your own centre's support. Secrets are still taken out
    #[arg(long)]
    keep_names: bool,
}

/// All that goes into the report, before redaction.
struct Contents {
    findings: Report,
    /// Versions and build provenance.
    facts: Report,
    history: History,
    /// Each log's name, and its relevant lines.
    excerpts: Vec<(String, String)>,
    /// The start of each log, which is only learnt from.
    beginnings: Vec<String>,
    snapshot: Snapshot,
}

#[derive(Default)]
struct History {
    /// What the commands of the recorded runs were, and when.
    runs: Vec<(String, String)>,
    changes: Option<Changes>,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let format = session.options.format;
    ensure!(matches!(format, Format::Text | Format::Markdown), format.unsupported("markdown"));
    let (output, beside) = outputs(&args, session)?;
    let mut scene = session.scene()?;
    let (mut programs, mut logs) = (Vec::new(), Vec::new());
    for given in &args.inputs {
        let path = snapshot::find(session, &mut scene, given);
        let is_script = || {
            scene.fs.open(&path).is_ok_and(|it| it.metadata.is_executable() && it.head(2).is_ok_and(|it| it == b"#!"))
        };
        if scene.loader.file(&path).is_ok() || is_script() { programs.push(path) } else { logs.push(given.clone()) }
    }
    let contents = gather(session, &scene, &logs, &programs, args.since.as_deref())?;
    let redactor = redactor(session, &scene, &contents, args.keep_names);
    let status = ExitCode::from(u8::from(contents.findings.has_error()));
    let (Output::File(path), Some(beside @ Output::File(snapshot_path))) = (&output, &beside) else {
        output.write(&compose(&contents, &redactor, None), render::print)?;
        return Ok(status);
    };
    let snapshot = redactor.snapshot(&contents.snapshot)?.to_json();
    let name = snapshot_path.file_name().unwrap_or_default().to_string_lossy();
    output.write(&compose(&contents, &redactor, Some(&name)), render::print)?;
    beside.write(&snapshot, render::print)?;
    let written =
        format!("Wrote {} and {}. Read the report before you send them.", path.display(), snapshot_path.display());
    render::print(&format!("{}\n", hpcdoctor_model::text::harmless(&written)))?;
    Ok(status)
}

/// Where the report goes, and the snapshot if the report is a file.
fn outputs(args: &Args, session: &Session) -> Result<(Output, Option<Output>)> {
    let beside = |report: &Path| report.with_extension("snapshot.json");
    let is_free = |path: &Path| path.symlink_metadata().is_err();
    // An earlier report may have been edited, so it is not replaced unless it is named.
    let numbered = (2..).map(|number| format!("hpcdoctor-report-{number}.md"));
    let names = ["hpcdoctor-report.md".into()].into_iter().chain(numbered).map(PathBuf::from);
    let mut unused = names.filter(|name| is_free(name) && is_free(&beside(name)));
    let path = args.output.clone().or_else(|| unused.next()).expect("there is no end of numbers");

    let inputs = || args.inputs.iter().chain(&args.since).chain(&session.options.env).chain(&session.options.snapshot);
    let report = Output::at(&path, inputs())?;
    if !matches!(report, Output::File(_)) {
        return Ok((report, None));
    }
    let snapshot = beside(&path);
    ensure!(
        is_free(&snapshot) || !is_free(&path),
        "{} exists and belongs to no report; give -o another name",
        snapshot.display()
    );
    Ok((report, Some(Output::at(&snapshot, inputs())?)))
}

fn gather(
    session: &Session,
    scene: &Scene,
    logs: &[PathBuf],
    programs: &[PathBuf],
    since: Option<&Path>,
) -> Result<Contents> {
    let explainer = Explainer::new(&scene.catalog);
    let logs = logs.iter().map(|path| scan(&explainer, path)).collect::<Result<Vec<_>>>()?;
    let mut findings = Report::default();
    if !logs.is_empty() {
        findings = diagnose(session, &explainer, &logs, &Inquiry::default())?;
    }
    let mut of_shell = check_environment(scene);
    let mut facts = Report { tables: std::mem::take(&mut of_shell.tables), ..Report::default() };
    let mut checked = if programs.is_empty() { of_shell } else { Report::default() };
    for path in programs {
        let found = check_program(scene, path).or_else(|_| check_command(scene, &[path.display().to_string()]));
        checked.absorb(found.with_context(|| path.display().to_string())?);
    }
    checked.rank();
    checked.findings.retain(|finding| findings.findings.iter().all(|known| known.rule != finding.rule));
    findings.absorb(checked);
    session.drop_ignored(&mut findings);

    let snapshot = snapshot::take(session, scene, programs)?;
    facts.tables.extend(programs.iter().flat_map(|path| inspect::summary(scene, path, session).unwrap_or_default()));
    let history = match (since, programs.first()) {
        (Some(path), _) => {
            let old = read_snapshot(path).context("--since")?;
            History { changes: Some(diff::since(session, &old, scene)), ..History::default() }
        }
        (None, Some(program)) => history(session, scene, program).unwrap_or_else(|error| {
            findings.leave_unchecked("the changes since it last worked", format!("{error:#}"));
            History::default()
        }),
        (None, None) => History::default(),
    };
    let excerpts = logs.iter().map(|log| (log.name.clone(), excerpt(log, &findings))).collect();
    let beginning = |log: &Log| log.lines(1..FIRST_LINES).into_iter().map(|line| line.text + "\n").collect();
    Ok(Contents { findings, facts, history, excerpts, beginnings: logs.iter().map(beginning).collect(), snapshot })
}

/// The failed run's own snapshot is compared if there is one, since this shell may not be the job's.
fn history(session: &Session, scene: &Scene, program: &Path) -> Result<History> {
    let store = Store::of(&session.own_env)?;
    for key in diff::keys(session, program) {
        let (good, failed) = (store.last_good(&key)?, store.failure(&key)?);
        let changes = good.as_ref().map(|good| match &failed {
            Some(failed) => diff::between(&good.snapshot, &failed.snapshot, scene),
            None => diff::since(session, &good.snapshot, scene),
        });
        let describe = |run: Run| {
            let how = if run.status == 0 { "Last worked".into() } else { format!("Failed with status {}", run.status) };
            let command = command_line(&run.command).replace("'[withheld]'", "[withheld]");
            (format!("{how} at {}, after {} s", run.snapshot.taken, run.seconds), command)
        };
        let runs = Vec::from_iter(good.into_iter().chain(failed).map(describe));
        if !runs.is_empty() {
            return Ok(History { runs, changes });
        }
    }
    Ok(History::default())
}

/// The cited lines with their neighbours, and the last ones.
fn excerpt(log: &Log, findings: &Report) -> String {
    let evidence = findings.findings.iter().flat_map(|finding| &finding.evidence);
    let cited =
        evidence.filter(|it| it.path.as_ref() == Some(&log.name)).filter_map(|it| it.line).take(MOST_CITED_LINES);
    let near = cited.flat_map(|line| log.lines(line.saturating_sub(AROUND).max(1)..line + AROUND + 1));
    let lines: BTreeMap<u64, String> =
        near.chain(log.last_lines(LAST_LINES)).map(|line| (line.number, line.text)).collect();
    let (mut text, mut last) = (String::new(), 0);
    for (number, line) in lines {
        text += if number > last + 2 { "   ...\n" } else { "" };
        text += &format!("{number:>6} | {line}\n");
        last = number;
    }
    text
}

fn redactor(session: &Session, scene: &Scene, contents: &Contents, keeps_names: bool) -> Redactor {
    let groups = rustix::process::getgroups().unwrap_or_default().into_iter().chain([rustix::process::getgid()]);
    let groups = Vec::from_iter(groups.map(|group| group.as_raw()));
    let mut redactor = match keeps_names {
        true => Redactor::keeping_names(&session.own_env),
        false => Redactor::new(&session.own_env, &Fs::host(), rustix::process::getuid().as_raw(), &groups),
    };
    redactor.learn_from_env(&scene.env, &scene.fs);
    let Contents { findings, facts, history, excerpts, beginnings, snapshot } = contents;
    redactor.learn_from_report(findings);
    history.changes.iter().for_each(|changes| redactor.learn_from_changes(changes));
    excerpts.iter().chain(&history.runs).for_each(|(name, text)| redactor.learn_from(&format!("{name}\n{text}")));
    redactor.learn_from_snapshot(snapshot);
    redactor.learn_from_report(facts);
    beginnings.iter().for_each(|text| redactor.learn_from(text));
    redactor
}

/// Each text is redacted before it is escaped, since escapes would hide names and secrets.
fn compose(contents: &Contents, redactor: &Redactor, beside: Option<&str>) -> String {
    let Contents { findings, facts, history, excerpts, snapshot, .. } = contents;
    let redacted = |mut report: Report| {
        redactor.report(&mut report);
        report
    };
    let block = |text: &str| {
        let redacted = redactor.text(text);
        let lines = redacted.lines().map(|line| match line.len() > LONGEST_LINE {
            true => format!("{}...\n", &line[..line.floor_char_boundary(LONGEST_LINE)]),
            false => format!("{line}\n"),
        });
        code_block("text", &lines.collect::<String>())
    };
    let findings = redacted(findings.clone());
    let title = findings.findings.iter().find(|it| it.is_error()).map_or("Report of hpcdoctor", |first| &first.title);
    let mut out = format!("# {}\n\n## Findings\n\n{}", inline(title), markdown::report(&findings));

    out += "## Changes since it last worked\n\n";
    for (when, command) in &history.runs {
        out += &format!("{}:\n\n{}", inline(when), block(command));
    }
    out += &match &history.changes {
        Some(changes) => diff::as_markdown(&redactor.changes(changes)),
        None => "No good run is on record.\n\n".into(),
    };
    for (name, lines) in excerpts {
        out += &format!("## Log {}\n\n{}", inline(&redactor.text(name)), block(lines));
    }

    out += "## Versions and build\n\n";
    out.extend(redacted(facts.clone()).tables.iter().map(markdown::table));
    let packages = snapshot.packages.iter().flatten().map(|(name, version)| format!("{name} {version}"));
    let variables = snapshot.environment.telling().map(|(name, value)| format!("{name}={value}"));
    let libraries = snapshot.programs.iter().flat_map(|program| {
        let found = program.libraries.iter().map(|library| format!("{} => {}", library.name, library.file.real_path));
        found.chain(program.missing.iter().map(|name| format!("{name} => not found")))
    });
    for (title, lines) in [
        ("Modules", snapshot.modules.clone()),
        ("Variables", variables.collect()),
        ("Libraries", libraries.collect()),
        ("System packages", packages.collect()),
    ] {
        if !lines.is_empty() {
            out += &format!("### {title}\n\n{}", block(&lines.join("\n")));
        }
    }
    out += &format!("Written by hpcdoctor {} at {}.", snapshot.written_by, snapshot.taken);
    out.extend(beside.map(|name| format!(" The snapshot is {}.", inline(&redactor.text(name)))));
    out + " USER, PROJECT and words in square brackets stand for what was redacted.\n"
}
