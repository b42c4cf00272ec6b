//! The trial of a finding's own fixes. Module commands are first followed through the site's module tool.

use std::path::Path;

use hpcdoctor_elf::Process;
use hpcdoctor_model::text::quote;
use hpcdoctor_model::{Env, EnvChange, Fact, Finding, Fix, Report, Severity, Version};
use hpcdoctor_modules::Status;

use super::check_versions;
use super::program::Program;
use super::survey::Survey;
use crate::Scene;

pub(super) const USE_CRAY_PATH: &str =
    r#"export LD_LIBRARY_PATH="$CRAY_LD_LIBRARY_PATH${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}""#;

/// The modules that version rules advise, and the fact that each decides.
const DECIDED_FACTS: [(&str, &str); 4] =
    [("rocm", "rocm"), ("amd-mixed", "rocm"), ("cray-mpich", "cray_mpich"), ("libfabric", "libfabric")];

/// `fault`, one of the findings `before`, with the fixes that cure it marked and put first.
/// `judge` gives what is left in a changed scene.
pub fn with_fixes_tried(
    scene: &Scene,
    process: Option<&Process>,
    before: &Report,
    fault: &Finding,
    judge: impl Fn(&Scene) -> Option<Report>,
) -> Finding {
    let mut finding = fault.clone();
    for fix in &mut finding.fixes {
        prefer_installed(scene, process, before, fault, fix);
        // The module tool takes longer than all the rest, which a note is not worth.
        if fault.severity != Severity::Note {
            follow_module_command(scene, fix);
        }
        if !fix.changes.is_empty() {
            let cures = |after: Report| before.is_cured_in(&after, fault) && !brings_back(before, &after, fault);
            fix.verified = judge(&scene.changed(&fix.changes)).is_some_and(cures);
        }
    }
    finding.fixes.sort_by_key(|fix| !fix.verified);
    finding
}

/// Whether the same rule fires anew on other values, as when one wrong ROCm gives way to another.
fn brings_back(before: &Report, after: &Report, fault: &Finding) -> bool {
    let is_old = |finding: &Finding| before.findings.iter().any(|old| old.same_fault(finding));
    after.findings.iter().any(|finding| finding.rule == fault.rule && !is_old(finding))
}

/// The tables name one version. Where the site lacks it, the fix gets the site's newest that does as well.
fn prefer_installed(
    scene: &Scene,
    process: Option<&Process>,
    before: &Report,
    fault: &Finding,
    fix: &mut Fix,
) -> Option<()> {
    let module = fix.command.as_deref()?.strip_prefix("module load ")?.split(' ').next()?;
    let (name, listed) = module.split_once('/').filter(|_| !is_offered(scene, module))?;
    let (_, fact) = DECIDED_FACTS.iter().find(|(known, _)| *known == name)?;
    let program = process.map(|process| Program::of(scene, process));
    let survey = Survey::of(scene, program.as_ref());
    let fs = survey.files()?;
    let will_do = |version: &String| {
        let mut facts = survey.facts.clone().with(fact, version);
        if *fact == "cray_mpich" {
            facts.insert("gtl_rocm", Fact::Absent);
        }
        let after = check_versions(&scene.catalog, &facts);
        let is_old =
            |found: &Finding| found.rule != fault.rule && before.findings.iter().any(|it| it.rule == found.rule);
        after.findings.iter().all(is_old) && !after.unchecked.iter().any(|it| it.why.contains(version))
    };
    let files = scene.env.list("MODULEPATH").flat_map(|folder| fs.names_in(&Path::new(folder).join(name)));
    let versions = files.map(|file| file.trim_end_matches(".lua").to_owned()).filter(|it| Version::parse(it).is_some());
    let best = versions.filter(will_do).max_by_key(|version| Version::parse(version))?;
    fix.summary = fix.summary.replace(listed, &best);
    fix.command = Some(fix.command.as_ref()?.replace(module, &quote(&format!("{name}/{best}"))));
    Some(())
}

fn is_offered(scene: &Scene, module: &str) -> bool {
    let has =
        |folder| ["", ".lua"].iter().any(|end| scene.fs.exists(&Path::new(folder).join(format!("{module}{end}"))));
    scene.env.list("MODULEPATH").any(has)
}

/// Gives a fix such as `module load rocm/6.2.4` its changes, if the site has that module and it loads.
fn follow_module_command(scene: &Scene, fix: &mut Fix) {
    let Some(command) = fix.command.as_deref().filter(|_| scene.elsewhere.is_none()) else { return };
    let (command, then) = command.split_once(" && ").map_or((command, None), |(first, then)| (first, Some(then)));
    let words: Vec<&str> = command.split(' ').collect();
    let ["module", "load" | "swap", .., module] = words[..] else { return };
    if then.is_some_and(|then| then != USE_CRAY_PATH) || !is_offered(scene, module) {
        return;
    }
    let outcome = scene.modules.run(&scene.env, &scene.cwd, &words);
    if !matches!(outcome.status, Status::Done) {
        return;
    }
    fix.changes = changes_between(&scene.env, &outcome.env);
    let crays = then.and(outcome.env.get("CRAY_LD_LIBRARY_PATH"));
    fix.changes.extend(crays.map(|list| EnvChange::prepend("LD_LIBRARY_PATH", list)));
}

pub(crate) fn changes_between(before: &Env, after: &Env) -> Vec<EnvChange> {
    let set = after.iter().filter(|(name, value)| before.get(name) != Some(value));
    let unset = before.iter().filter(|(name, _)| after.fact(name) == Fact::Absent);
    set.map(|(name, value)| EnvChange::set(name, value)).chain(unset.map(|(name, _)| EnvChange::unset(name))).collect()
}

pub(super) fn put_first(summary: impl Into<String>, list: &str, entry: &Path) -> Fix {
    Fix::environment(summary, vec![EnvChange::prepend(list, entry.to_string_lossy())])
}
