//! `apptainer exec` and `run` lines, and the shell scripts that an image holds.

use std::path::Path;
use std::rc::Rc;

use hpcdoctor_check::Scene;
use hpcdoctor_containers::{Command, Invocation, Job, UNKNOWN, Unreadable};
use hpcdoctor_model::{Env, Evidence, Facts, Finding, Report, Severity};

use crate::context::Context;
use crate::shell::Shell;
use crate::shell::files::Files;
use crate::source::Source;
use crate::trace::{DOUBT, Program, Start};
use crate::unknown::shown;
use crate::{COMMAND, with_stack};

const WHAT: &str = "the program in the container";

/// The shell of job scripts, at work in a container.
pub struct ShellModel;

fn follow<T: Send>(scene: &Scene, text: &str, act: impl FnOnce(Shell, Rc<Source>) -> T + Send) -> Option<T> {
    let work = || {
        let path = scene.absolute(COMMAND);
        let (context, source) = (Context::new(scene, &path), Rc::new(Source::new(&path, &scene.cwd, text)));
        Ok(act(Shell::new(&context, &source), source))
    };
    with_stack(work).ok()
}

impl hpcdoctor_containers::Shell for ShellModel {
    fn source(&self, scene: &Scene, text: &str) -> Env {
        let env = follow(scene, text, |mut shell, source| {
            shell.run_script(&source);
            shell.env()
        });
        env.unwrap_or_else(|| Env::unknown("the image's environment cannot be followed"))
    }

    fn commands(&self, scene: &Scene, words: &[String]) -> Vec<Command> {
        let commands = follow(scene, "", |mut shell, _| {
            let hole = shell.reasons.any("an argument is not known".into());
            shell.dispatch(&words.iter().map(|word| word.replace(UNKNOWN, &hole)).collect::<Vec<_>>(), None, false);
            let command = |start: Start| {
                let is_absent = start.words.first().is_none_or(|word| start.scene.which(word).is_none());
                let unknown = if let Program::Unknown(why) = start.program { Some(why) } else { None };
                let words = start.words.iter().map(|word| shown(word)).collect();
                Command { words, scene: start.scene, doubt: start.doubt.or(unknown.filter(|_| is_absent)) }
            };
            shell.trace.starts.into_iter().map(command).collect()
        });
        commands.unwrap_or_default()
    }
}

/// `None` for any other command.
pub fn judge(context: &Context, start: &Start) -> Option<Report> {
    let (scene, files) = (&start.scene, start.files.as_ref()?);
    let invocation = Invocation::parse(&start.words.iter().map(|word| shown(word)).collect::<Vec<_>>())?;
    let (name, mut report) = (invocation.image.clone(), Report::default());
    let path = scene.absolute(&name);
    let unsure = match () {
        () if name.contains(UNKNOWN) => Some("the image's name is not known".into()),
        () if name.contains("://") => Some(format!("{name} is no file; pull it, and name the file")),
        () if files.touches(&path) => Some(format!("the job itself makes {name}")),
        () if scene.fs.exists(&path) => None,
        () if files.any_writer().is_some() => Some(format!("{name} is not here, but an earlier command may make it")),
        () if hpcdoctor_containers::is_node_local(&path) && !path.starts_with(&scene.cwd) => {
            Some(format!("only compute nodes may have {name}"))
        }
        () => start.absence.clone(),
    };
    let fault = |rule, why: &dyn ToString| {
        let finding = scene.catalog.finding(rule, &Facts::default().with("path", &name));
        finding.citing([Evidence::about(&path, format!("{}: {}", path.display(), why.to_string()))])
    };
    match unsure.map_or_else(
        || Job::new(scene, invocation, &context.images, &ShellModel)?.check(),
        |why| Err(Unreadable::Unsupported(why)),
    ) {
        Ok(found) => report = found,
        Err(Unreadable::Io(error)) => report.add(fault("container/image-missing", &error)),
        Err(Unreadable::Damaged(why)) => report.add(fault("container/image-damaged", &why)),
        Err(Unreadable::Unsupported(why)) => report.leave_unchecked(WHAT, why),
    }
    for finding in std::mem::take(&mut report.findings) {
        allow_for_the_job(scene, files, finding, &mut report);
    }
    Some(report)
}

/// What is missing now may be there once the lines before have run.
fn allow_for_the_job(scene: &Scene, files: &Files, mut finding: Finding, report: &mut Report) {
    let is_about_file = matches!(&*finding.rule, "container/bind-source-missing" | "container/command-missing");
    let path = finding.evidence.first().and_then(|first| first.path.as_deref()).filter(|_| is_about_file);
    match path.map(|path| scene.absolute(Path::new(path))) {
        Some(path) if files.touches(&path) && finding.rule == "container/command-missing" => {
            return report.leave_unchecked(WHAT, format!("the job itself makes {}", path.display()));
        }
        Some(path) if files.touches(&path) => return,
        Some(_) if files.any_writer().is_some() && finding.is_error() => {
            finding.severity = Severity::Warning;
            finding.evidence.push(Evidence::statement(format!("{DOUBT}an earlier command may make it")));
        }
        Some(_)
            if finding.is_error()
                && let Some(why) = &scene.elsewhere =>
        {
            return report.leave_unchecked(WHAT, why);
        }
        _ => {}
    }
    report.findings.push(finding);
}
