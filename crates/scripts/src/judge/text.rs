//! Faults in a script as a file: its line ends, its first line, and its syntax.

use std::rc::Rc;

use hpcdoctor_model::Facts;
use hpcdoctor_model::text::{command_line, listing};
use hpcdoctor_stack::Scheduler;

use crate::context::Context;
use crate::job::Job;
use crate::job::directives::directive;
use crate::shell::is_among;
use crate::shell::programs::interpreter;
use crate::source::{Edit, Place, Source};
use crate::trace::{Notice, Proposal, Trace};

/// Checks the script under study, or a file that it sources or runs.
pub fn check_file(
    context: &Context,
    source: &Rc<Source>,
    caller: Option<Rc<Place>>,
    may_not_run: bool,
    trace: &mut Trace,
) {
    if trace.read.contains(&source.path) {
        return;
    }
    trace.read.push(source.path.clone());
    let at = |line: usize| Rc::new(Place { source: source.clone(), lines: line..line + 1, caller: caller.clone() });
    let facts = Facts::default().with("file", &source.name);
    let finding = |rule, facts: &Facts| context.scene.catalog.finding(rule, facts);
    // `sbatch` refuses any CR. Bash minds it everywhere but in a comment.
    let is_for_sbatch =
        || caller.is_none() && source.lines.iter().any(|line| matches!(directive(line), Some((Scheduler::Slurm, _))));
    let is_comment =
        |number: usize| source.line(number).trim_start().starts_with('#') && !source.line(number).starts_with("#!");
    let harmful = source.dos_lines.iter().find(|number| !is_comment(**number));
    let first = source.dos_lines.first().filter(|_| is_for_sbatch()).or(harmful).copied();
    if let Some(number) = first.or(source.has_only_crs.then_some(1)) {
        let (facts, label, edit) = match source.has_only_crs {
            true => (facts.clone().with("ends", "line ends of CR alone"), "ends in CR", r"s/\r/\n/g"),
            false => (facts.clone(), "ends in CR LF", r"s/\r$//"),
        };
        let notice = trace.add(Notice::new(finding("launcher/script-crlf", &facts), &at(number), ""));
        notice.finding.evidence[0].label = Some(label.into());
        let command = command_line(["sed", "-i", edit, &source.path.to_string_lossy()]);
        notice.proposals.push(resaved(source, "give it Unix line ends", command));
        if may_not_run && caller.is_some() {
            notice.doubt("this line may not run");
        }
    }
    for problem in &source.parsed.problems {
        let what = match problem.ends_at {
            Some(first) => format!("{} from line {first} on", source.name),
            None => format!("line {} of {}", problem.line, source.name),
        };
        trace.report.leave_unchecked(what, format!("it cannot be parsed: {}", problem.what));
    }
    let is_template = !source.masked.placeholders.is_empty() || source.masked.has_logic;
    let is_other_shell = interpreter(source.line(1)).is_some_and(|name| is_among(name, "zsh ksh"));
    let is_bash = !is_template && !is_other_shell;
    if let Some(problem) = source.parsed.problems.first().filter(|problem| problem.is_syntax && is_bash) {
        let facts = facts.with("reason", &problem.what);
        trace.add(Notice::new(finding("launcher/script-syntax", &facts), &at(problem.line), ""));
    }
    if !source.masked.placeholders.is_empty() {
        let mut names = source.masked.placeholders.clone();
        names.sort();
        names.dedup();
        trace.report.leave_unchecked(listing(names, 4), "the script is a template; fill in its placeholders");
    }
}

/// `sbatch` takes only a script whose first two bytes are `#!`.
pub fn check_first_line(context: &Context, script: &Rc<Source>, job: &Job, trace: &mut Trace) {
    let starts_right = script.line(1).starts_with("#!");
    let is_template =
        script.masked.has_logic || !crate::unknown::is_known(script.masked.text.lines().next().unwrap_or_default());
    if job.scheduler != Some(Scheduler::Slurm) || is_template || (starts_right && !script.has_byte_order_mark) {
        return;
    }
    let facts = if starts_right { Facts::default().with("mark", "a byte order mark") } else { Facts::default() };
    let finding = context.scene.catalog.finding("launcher/script-without-interpreter", &facts);
    let notice = trace.add(Notice::new(finding, &Place::at(script, 1), ""));
    let later = script.all().take(20).find(|number| script.line(*number).trim_start().starts_with("#!"));
    let edit = |lines, text| Some(Edit { source: script.clone(), lines, text });
    match later {
        Some(1) if starts_right => {
            let command = command_line(["sed", "-i", r"1s/^\xef\xbb\xbf//", &script.path.to_string_lossy()]);
            notice.proposals.push(resaved(script, "take the mark out", command));
        }
        Some(line) => notice.propose(
            "make it the first line",
            edit(1..line + 1, format!("{}\n{}", script.line(line).trim_start(), script.text(1..line))),
        ),
        None => notice.propose("name the shell", edit(1..1, "#!/bin/bash\n".into())),
    }
}

/// Any edit saves the file as plain lines.
fn resaved(source: &Rc<Source>, summary: &str, command: String) -> Proposal {
    Proposal {
        summary: summary.into(),
        command: Some(command),
        edit: Edit { source: source.clone(), lines: 1..1, text: String::new() },
    }
}
