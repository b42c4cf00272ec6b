//! The program and stack checks at each start, with the script's lines and edits to it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use hpcdoctor_check::stack::{check_environment, check_versions, facts, judge_environment, uses_the_stack};
use hpcdoctor_check::{Scene, check_program};
use hpcdoctor_model::text::{command_line, quote};
use hpcdoctor_model::{EnvChange, Evidence, Fact, Finding, Fix, Report, Severity};
use hpcdoctor_modules::short_name;

use crate::context::Context;
use crate::hooks;
use crate::launch::{EXPORT_ALL, Step};
use crate::source::{Edit, find_word};
use crate::trace::{Notice, Program, Proposal, Start, Trace};
use crate::unknown::{is_known, shown};

const MOST_CITED_LINES: usize = 4;
const ABOUT_BUILDING: [&str; 2] = ["mpi/gtl-will-not-be-linked", "modules/accel-target-missing"];

/// Whether the start is one of the job's own programs, and not some command of the system's.
pub fn is_application(start: &Start) -> bool {
    start.step.is_some()
        || start.program.compiled().is_some()
        || start.words.first().is_some_and(|word| word.contains('/'))
}

pub fn check_start(context: &Context, start: &Start, trace: &mut Trace) {
    let name = start.words.first().map(|word| shown(word)).unwrap_or_default();
    let behind = super::python::judge(context, start).or_else(|| hooks::judge_command(context, start));
    let mut found = match (&start.program, &behind) {
        (Program::Compiled(program), None) => remembered(context, &start.scene, program, || {
            check_program(&start.scene, program).unwrap_or_else(|error| {
                let mut report = judge_environment(&start.scene);
                report.leave_unchecked(&name, error.to_string());
                report
            })
        }),
        _ if !is_application(start) && !start.words.is_empty() => Report::default(),
        _ => of_environment(context, start),
    };
    if let (Program::Compiled(program), None) = (&start.program, &behind) {
        found.absorb(of_own_settings(context, start, program));
    }
    if let (Program::Unknown(why), None) = (&start.program, &behind) {
        found.leave_unchecked(if name == "…" { "a command".into() } else { format!("the program {name}") }, why);
    }
    // What the modules would do to a build says nothing about a program that is built already.
    found.findings.retain(|finding| start.words.is_empty() || !ABOUT_BUILDING.contains(&finding.rule.as_str()));
    found.absorb(behind.unwrap_or_default());
    trace.report.absorb(Report { unchecked: found.unchecked, ..Report::default() });
    for finding in found.findings {
        // What was not followed may have changed the modules, which is all that such a finding rests on.
        let rests_on_modules =
            || of_environment(context, start).findings.iter().any(|other| other.same_fault(&finding));
        let hidden = start.hidden.as_ref().filter(|_| finding.is_error() && rests_on_modules());
        let gap =
            start.gaps.iter().skip_while(|(word, _)| *word == name).find(|(word, _)| finding.title.contains(word));
        let mut notice = notice(start, finding);
        notice.doubt_if(gap.map(|(_, variable)| format!("{variable} may be set when the job is submitted")));
        notice.doubt_if(start.doubt.as_ref().or(hidden));
        trace.add(notice);
    }
}

fn of_environment(context: &Context, start: &Start) -> Report {
    // The fuller check finds fixes among the site's modules, and may start the module tool for that.
    let judge = |scene: &Scene| match judge_environment(scene) {
        report if report.findings.iter().all(|finding| ABOUT_BUILDING.contains(&finding.rule.as_str())) => report,
        _ => check_environment(scene),
    };
    let check = |scene: &Scene| remembered(context, scene, Path::new(""), || judge(scene));
    let mut report = check(&start.scene);
    // With no module tool, the names in the script still show a pair that does not go together.
    if context.scene.modules.flavor().is_none() && !start.named_modules.is_empty() {
        let scene = start.scene.changed(&[EnvChange::set("LOADEDMODULES", start.named_modules.join(":"))]);
        // The job inherits other modules too, so no rule may count on one being absent.
        let pairings = check_versions(&scene.catalog, &facts(&scene)).findings;
        let target = check(&scene).findings.into_iter().filter(|finding| finding.rule == "modules/accel-target-wrong");
        report.absorb(pairings.into_iter().chain(target).collect());
    }
    report
}

/// A program that shows no use of the stack may still open or start what does. What the script itself sets
/// wrongly for it is then worth a warning, though what the job only inherits is not.
fn of_own_settings(context: &Context, start: &Start, program: &Path) -> Report {
    if start.origins.is_empty() || !is_application(start) || uses_the_stack(&start.scene, program) {
        return Report::default();
    }
    let is_own = |finding: &Finding| {
        let said = said(finding);
        finding.rule != "modules/library-not-selected"
            && start.origins.keys().any(|name| find_word(&said, name).is_some())
    };
    let findings = of_environment(context, start).findings.into_iter().filter(is_own);
    let weighty = findings.filter(|finding| finding.severity != Severity::Note);
    weighty.map(|finding| Finding { severity: Severity::Warning, ..finding }).collect()
}

fn said(finding: &Finding) -> String {
    finding.evidence.iter().fold(finding.title.clone(), |said, evidence| said + "\n" + &evidence.text)
}

pub fn remembered(context: &Context, scene: &Scene, program: &Path, check: impl FnOnce() -> Report) -> Report {
    let is_same = |other: &Scene| {
        (&other.launcher, &other.cwd, &other.elsewhere, &other.env)
            == (&scene.launcher, &scene.cwd, &scene.elsewhere, &scene.env)
    };
    let mut verdicts = context.verdicts.borrow_mut();
    let earlier = verdicts.entry(PathBuf::from(program)).or_default();
    match earlier.iter().find(|(other, _)| is_same(other)) {
        Some((_, report)) => report.clone(),
        None => earlier.push_mut((scene.clone(), check())).1.clone(),
    }
}

fn notice(start: &Start, mut finding: Finding) -> Notice {
    let said = said(&finding);
    let (evidence, fixes) = (std::mem::take(&mut finding.evidence), std::mem::take(&mut finding.fixes));
    let mut causes: Vec<_> = start.origins.iter().filter(|(name, _)| find_word(&said, name).is_some()).collect();
    causes.sort_by_key(|(name, _)| find_word(&said, name));
    // A script that starts nothing has no line to show but those that bring the fault about.
    let (place, word) = match (start.words.first(), causes.first()) {
        (None, Some((name, place))) => (*place, name.as_str()),
        (program, _) => (&start.place, program.map_or("", String::as_str)),
    };
    let mut notice = Notice::new(finding, place, word);
    for (name, place) in causes.into_iter().take(MOST_CITED_LINES) {
        notice.cite(
            place,
            name,
            &format!("{} {name}", if name.contains(char::is_lowercase) { "loads" } else { "sets" }),
        );
    }
    notice.finding.evidence.extend(evidence);
    notice.finding.evidence.extend(start.step.as_ref().and_then(|step| launchers_part(step, start, &said)));
    let drops_variables = |step: &&Rc<Step>| step.env.get("PATH").is_some() && start.scene.env.get("PATH").is_none();
    notice.propose(EXPORT_ALL, start.step.as_ref().filter(drops_variables).and_then(|step| step.exporting_all()));
    for fix in fixes {
        let proposals = proposals(start, &fix);
        if proposals.is_empty() {
            notice.finding.fixes.push(fix);
        }
        notice.proposals.extend(proposals);
    }
    notice
}

/// Says so if the launcher's own change to `LD_LIBRARY_PATH` may matter.
fn launchers_part(step: &Step, start: &Start, said: &str) -> Option<Evidence> {
    const PATH: &str = "LD_LIBRARY_PATH";
    let (env, launcher) = (&start.scene.env, step.line.launcher_words.first()?);
    let added = env.get("FLUX_PMI_LIBRARY_PATH").and_then(|library| library.rsplit_once('/')).map(|(folder, _)| folder);
    let text = match added.filter(|folder| said.contains(folder)) {
        Some(folder) => format!("{launcher} puts {folder} first in {PATH}"),
        None if step.env.get(PATH).is_some() && env.get(PATH).is_none() && said.contains(".so") => {
            format!("the script has set {PATH}, but the tasks do not get it")
        }
        None => return None,
    };
    Some(Evidence::statement(text))
}

/// The edits that may do what a fix does in a shell: in the line at fault, before the launch line, or on it.
fn proposals(start: &Start, fix: &Fix) -> Vec<Proposal> {
    let is_for_shell = |command: &&String| {
        !fix.changes.is_empty() || ["module ", "export ", "unset "].iter().any(|word| command.starts_with(word))
    };
    let Some(command) = fix.command.as_ref().filter(is_for_shell) else { return Vec::new() };
    let proposal = |command: String, edit| Proposal { summary: fix.summary.clone(), command: Some(command), edit };
    let source = &start.place.source;
    let before = match start.words.is_empty() {
        true => {
            Edit { source: source.clone(), lines: source.all().end..source.all().end, text: format!("{command}\n") }
        }
        false => start.place.preceded_by(command),
    };
    let on_line = start
        .step
        .as_ref()
        .filter(|_| !fix.changes.is_empty() && !command.starts_with("module "))
        .and_then(|step| with_env(step, start, &fix.changes));
    let in_script = in_place(start, fix).into_iter().chain([before]).map(|edit| (command.clone(), edit));
    in_script.chain(on_line).map(|(command, edit)| proposal(command, edit)).collect()
}

/// Changes the script's own line, where it loads another version of that module or sets that variable.
fn in_place(start: &Start, fix: &Fix) -> Option<Edit> {
    if let [change @ EnvChange::Set { name, .. }] = &fix.changes[..] {
        let old = format!("{name}={}", start.scene.env.get(name).filter(|old| !old.is_empty())?);
        return start.origins.get(name)?.replacing(&old, &change.assignment()?);
    }
    if let [EnvChange::Set { name: meant, .. }, misspelt] = &fix.changes[..]
        && misspelt.assignment().is_none()
    {
        return start.origins.get(misspelt.name())?.replacing(misspelt.name(), meant);
    }
    let new = fix.command.as_ref()?.strip_prefix("module load ").filter(|modules| !modules.contains(' '))?;
    let old = start.named_modules.iter().find(|old| short_name(old) == short_name(new))?;
    start.origins.get(short_name(old))?.replacing(old, new)
}

/// The launch line with `env` between the launcher and its command, where it has the last word.
fn with_env(step: &Step, start: &Start, changes: &[EnvChange]) -> Option<(String, Edit)> {
    let unset = changes
        .iter()
        .filter(|change| change.assignment().is_none())
        .map(|change| format!("-u {}", quote(change.name())));
    let program = if start.scene.env.fact("PATH") == Fact::Absent { "/usr/bin/env" } else { "env" };
    let words: Vec<String> =
        [program.into()].into_iter().chain(unset).chain(changes.iter().filter_map(EnvChange::assignment)).collect();
    let (env, (before, after)) = (words.join(" "), step.spelling.as_ref()?);
    let text = step.place.source.text(step.place.lines.clone());
    let passed = before.iter().try_fold(0, |at, word| Some(at + text[at..].find(word)? + word.len()))?;
    let at = passed + text[passed..].find(after.first()?.lines().next()?)?;
    let edit = Edit {
        source: step.place.source.clone(),
        lines: step.place.lines.clone(),
        text: format!("{}{env} {}", &text[..at], &text[at..]),
    };
    // With the script's variables filled in, it can be pasted into a shell too.
    let (launcher, command) = step.words.split_at(step.words.len() - step.line.words_from_command);
    let line = match step.words.iter().all(|word| is_known(word)) {
        true => [command_line(launcher), env, command_line(command)],
        false => [before.join(" "), env, after.join(" ")],
    };
    Some((line.join(" "), edit))
}
