//! Follows job scripts without running them.
//!
//! `shell` follows the text and leaves a `trace`; `job` and `launch` know the schedulers and launchers;
//! `judge` applies the rules to the trace, and `fixes` tries edits by following the script again.

mod container;
mod context;
mod fixes;
mod hooks;
mod job;
mod join;
mod judge;
mod launch;
mod shell;
mod source;
mod template;
mod trace;
mod unknown;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow};
use hpcdoctor_check::Scene;
use hpcdoctor_model::text::{command_line, plain};
use hpcdoctor_model::{Env, Report};

pub use self::container::ShellModel;
use self::context::Context;
pub use self::job::sbatch::Submission;
pub use self::launch::options::Setting;
pub use self::launch::{Launcher, Line, parse as parse_launch_line};
use self::shell::programs::{interpreter, is_shell};
use self::shell::{Shell, is_among};
use self::source::Source;
use self::trace::Trace;

/// The parser recurses. Only the pages that are used take memory.
const STACK_BYTES: usize = 128 << 20;
/// The name under which findings cite a command that is no file.
const COMMAND: &str = "<command>";

/// A program that a script or command would start.
pub struct Launch {
    /// The line of the launch, counted from 1.
    pub line: usize,
    /// `None` for a program that is started directly.
    pub launcher: Option<Line>,
    /// The environment that the launcher itself gets.
    pub launcher_env: Option<Env>,
    /// What lies between the launcher and the program, such as `env` or `./select_gpu`.
    pub wrappers: Vec<String>,
    /// The program's word and its arguments. What is not known reads `…`.
    pub words: Vec<String>,
    /// The program's file, if it is a compiled one and is here.
    pub program: Option<PathBuf>,
    /// Where the program starts, after all that the launcher and the wrappers do.
    pub scene: Scene,
}

pub fn is_script(path: &Path, head: &[u8]) -> bool {
    let text = plain(head);
    let has_directive = || text.lines().any(|line| job::directives::directive(line.trim_start()).is_some());
    if head.contains(&0) {
        return false;
    }
    if let Some(name) = interpreter(text.trim_start()) {
        return is_shell(name) || is_among(name, "csh tcsh") || has_directive();
    }
    let is_shells = |line: &str| {
        let mut words = line.split_whitespace();
        let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        match first {
            "module" => is_among(second, "load add purge reset restore use swap switch unload rm -q --force"),
            "export" => second.contains('='),
            "source" | "." => second.contains(['/', '$', '.']),
            _ => is_among(first, "ml setenv srun mpirun mpiexec") || (first, second) == ("flux", "run"),
        }
    };
    let ending = path.extension().and_then(|ending| ending.to_str()).unwrap_or_default();
    is_among(ending, "sh bash zsh csh slurm sbatch pbs flux profile") || has_directive() || text.lines().any(is_shells)
}

pub fn check_script(scene: &Scene, path: &Path) -> Result<Report> {
    with_stack(|| check(Context::new(scene, &scene.absolute(path))))
}

/// Checks a script that is held as text, such as the scheduler's copy. Findings cite it as `name`.
fn check_text(scene: &Scene, name: &Path, text: &str) -> Result<Report> {
    with_stack(|| check(Context::of_text(scene, name, text)?))
}

/// Checks a command that is about to run on this machine, such as `srun -n 4 ./app`. Its fixes are commands.
pub fn check_command(scene: &Scene, words: &[String]) -> Result<Report> {
    let mut report = check_text(scene, Path::new(COMMAND), &command_line(words))?;
    report.tables.clear();
    for fix in report.findings.iter_mut().flat_map(|finding| &mut finding.fixes) {
        let Some(diff) = fix.diff.take() else { continue };
        let added = diff.lines().skip(2).filter_map(|line| line.strip_prefix('+'));
        fix.command.get_or_insert_with(|| added.collect::<Vec<_>>().join("; "));
    }
    Ok(report)
}

/// Merges a log's findings with those of its script. One fault that both show becomes one finding.
pub fn join(scene: &Scene, script: &Path, from_log: Report) -> Result<Report> {
    Ok(join::merge(from_log, check_script(scene, script)?))
}

pub fn join_text(scene: &Scene, name: &Path, text: &str, from_log: Report) -> Result<Report> {
    Ok(join::merge(from_log, check_text(scene, name, text)?))
}

/// The programs that these plain words would start, through any launcher and wrappers.
pub fn launches_of_command(scene: &Scene, words: &[String]) -> Result<Vec<Launch>> {
    with_stack(|| {
        let path = scene.absolute(COMMAND);
        let context = Context::new(scene, &path);
        let mut shell = Shell::new(&context, &Rc::new(Source::new(&path, &scene.cwd, &command_line(words))));
        shell.dispatch(words, None, false);
        Ok(launches(shell.trace))
    })
}

/// The programs that a script would start, in order.
pub fn launches_of_script(scene: &Scene, path: &Path) -> Result<Vec<Launch>> {
    with_stack(|| launches_in(&Context::new(scene, &scene.absolute(path))))
}

pub fn launches_of_text(scene: &Scene, name: &Path, text: &str) -> Result<Vec<Launch>> {
    with_stack(|| launches_in(&Context::of_text(scene, name, text)?))
}

fn launches_in(context: &Context) -> Result<Vec<Launch>> {
    Ok(launches(judge::follow(context, &context.source(&context.script)?).2))
}

fn launches(trace: Trace) -> Vec<Launch> {
    let starts = trace.starts.into_iter().filter(|start| !start.words.is_empty());
    let launch = |start: trace::Start| Launch {
        line: start.place.lines.start,
        launcher: start.step.as_ref().map(|step| step.line.clone()),
        launcher_env: start.step.map(|step| step.env.clone()),
        wrappers: start.wrappers,
        words: start.words.iter().map(|word| unknown::shown(word)).collect(),
        program: start.program.compiled().map(PathBuf::from),
        scene: start.scene,
    };
    starts.map(launch).collect()
}

fn check(mut context: Context) -> Result<Report> {
    let script = context.source(&context.script)?;
    let mut trace = judge::judge(&context, &script);
    // `check jobs/run.sh` does not say from which folder the job will be submitted.
    let missing =
        |trace: &Trace| trace.notices.iter().filter(|notice| notice.finding.rule.contains("/missing-")).count();
    if let Some(folder) = script.path.parent().filter(|folder| *folder != context.scene.cwd && missing(&trace) > 0) {
        let mut beside = context.clone();
        beside.scene.cwd = folder.into();
        let mut other = judge::judge(&beside, &script);
        if missing(&other) < missing(&trace) && other.starts.iter().any(|start| start.program.compiled().is_some()) {
            other
                .report
                .remarks
                .push(format!("Its files are found only if it is submitted from {}.", folder.display()));
            (context, trace) = (beside, other);
        }
    }
    let (findings, tables) =
        (fixes::with_fixes(&context, &trace), Vec::from_iter(judge::launch_table(&script, &trace)));
    Ok(Report { findings, tables, tables_go_last: true, ..trace.report })
}

fn with_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.context("cannot start a thread")?.join().map_err(|_| anyhow!("the script cannot be followed"))?
    })
}
