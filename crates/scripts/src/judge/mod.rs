//! Follows a script once, and judges what it does.

mod allocation;
mod node;
pub mod programs;
mod python;
mod silence;
mod sizes;
pub mod text;
mod threads;

use std::rc::Rc;

use hpcdoctor_model::text::command_line;
use hpcdoctor_model::{Report, Table};

use self::sizes::Sizes;
use crate::context::Context;
use crate::job::{self, Job, directives};
use crate::shell::Shell;
use crate::shell::programs::{interpreter, is_shell};
use crate::source::{Place, Source};
use crate::trace::{Program, Trace};
use crate::unknown::shown;

const MOST_CELL_CHARACTERS: usize = 60;

/// Follows the script, in a copy of `context` that knows where the job runs.
pub fn follow(context: &Context, script: &Rc<Source>) -> (Context, Job, Trace) {
    let (mut context, mut trace) = (context.clone(), Trace::default());
    let mut job = directives::read(
        script,
        &context.scene.catalog,
        |scheduler| job::is_installed(&context, scheduler),
        &mut trace,
    );
    job.add_submitters_settings(&context.scene.env, script);
    job.situate(&mut context, script);
    text::check_first_line(&context, script, &job, &mut trace);
    let mut shell = Shell::new(&context, script);
    shell.trace = trace;
    job.enter(&mut shell);
    match foreign_language(script) {
        Some(language) => {
            let why = format!("{language} is not followed, only sh and bash");
            shell.trace.report.leave_unchecked(format!("the commands of {}", script.name), why);
        }
        None => shell.run_script(script),
    }
    // What a script that starts nothing sets up is judged as it leaves it. A command leaves nothing behind.
    if shell.trace.steps.is_empty()
        && !script.path.ends_with(crate::COMMAND)
        && !shell.trace.starts.iter().any(programs::is_application)
        && foreign_language(script).is_none()
    {
        shell.here = Place::at(script, script.lines.len().max(1));
        let end = shell.standing(&[], Program::Other);
        shell.trace.starts.push(end);
    }
    let trace = shell.trace;
    (context, job, trace)
}

fn foreign_language(script: &Source) -> Option<&str> {
    let is_csh = || {
        let starts = |line: &String| line.trim_start().starts_with("setenv ") || line.trim() == "endif";
        let has_csh_name = script.path.extension().is_some_and(|ending| ending == "csh" || ending == "tcsh");
        has_csh_name || (script.lines.iter().any(starts) && !script.lines.iter().any(|line| line.contains("export ")))
    };
    match interpreter(script.line(1)) {
        Some(name) => {
            Some(name).filter(|name| !is_shell(name) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.'))
        }
        None => is_csh().then_some("csh"),
    }
}

pub fn judge(context: &Context, script: &Rc<Source>) -> Trace {
    let (context, job, mut trace) = follow(context, script);
    let (sizes, starts) = (Sizes::new(&context, &job), std::mem::take(&mut trace.starts));
    sizes.check(&mut trace);
    for start in &starts {
        programs::check_start(&context, start, &mut trace);
        if let Some(notice) = sizes.too_many_threads(start) {
            trace.add(notice);
        }
    }
    trace.starts = starts;
    trace.notices.retain(|notice| !notice.is_handled && !silence::is_silenced(notice));
    silence::check_names(script, &context.scene.catalog, &mut trace.report);
    trace
}

/// The findings, with no fixes but those that need no trial.
pub fn findings(trace: &Trace) -> Report {
    trace.notices.iter().map(|notice| notice.finding.clone()).collect()
}

pub fn launch_table(script: &Source, trace: &Trace) -> Option<Table> {
    let cell = |text: String| match shown(&text).replace('\n', " ") {
        long if long.chars().count() > MOST_CELL_CHARACTERS => {
            long.chars().take(MOST_CELL_CHARACTERS - 1).chain(['…']).collect()
        }
        short => short,
    };
    let mut rows: Vec<Vec<String>> = Vec::new();
    for step in &trace.steps {
        let started = trace.starts.iter().rfind(|start| start.step.as_ref().is_some_and(|its| Rc::ptr_eq(its, step)));
        let (wrappers, words) = started.map_or((&[][..], &step.line.command), |start| (&start.wrappers, &start.words));
        let place = &step.place;
        let line = if place.source.path == script.path { place.lines.start.to_string() } else { place.to_string() };
        let launcher = step
            .line
            .launcher_words
            .iter()
            .map(|word| if crate::unknown::is_known(word) { command_line([word]) } else { word.clone() });
        let row = [
            line,
            launcher.collect::<Vec<_>>().join(" "),
            words.first().cloned().unwrap_or_default(),
            wrappers.join(", "),
        ]
        .map(cell);
        if !rows.iter().any(|known| known[0] == row[0] && known[2] == row[2]) {
            rows.push(row.into());
        }
    }
    let mut columns: Vec<String> = ["line", "launcher", "program", "through"].map(String::from).into();
    if rows.iter().all(|row| row[3].is_empty()) {
        rows.iter_mut().chain([&mut columns]).for_each(|row| row.truncate(3));
    }
    (!rows.is_empty()).then(|| Table { title: format!("Launch lines of {}", script.name), columns, rows })
}
