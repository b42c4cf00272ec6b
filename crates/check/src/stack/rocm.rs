//! More than one ROCm in play: in the environment, or between a program's build and its run.

use std::path::Path;

use hpcdoctor_elf::Via;
use hpcdoctor_model::text::command_line;
use hpcdoctor_model::{Confidence, EnvChange, Evidence, Finding, Fix, Report, Severity, Version};
use hpcdoctor_stack::versions::agree;
use hpcdoctor_stack::{Install, Route, Software, rocm_of};

use super::survey::{Survey, reached};

pub(super) fn check(survey: &Survey, report: &mut Report) {
    report.findings.extend(other_than_built_with(survey).or_else(|| mixed(survey)));
}

fn mixed(survey: &Survey) -> Option<Finding> {
    let runtime = match survey.program {
        Some(program) => Some((program, program.amd_runtime()?)),
        None => None,
    };
    let versioned = |install: &&Install| install.version.is_some();
    let installs: Vec<&Install> = Software::chosen(&survey.software.rocm).filter(versioned).collect();
    let is_module = |install: &&&Install| matches!(&install.route, Route::Module(name) if name.starts_with("rocm/"));
    let meant = installs.iter().find(is_module).or(installs.first())?.version.as_deref()?;
    let loaded = runtime.and_then(|_| survey.facts.first("rocm"));
    let odd_install = installs.iter().filter_map(|install| install.version.as_deref()).find(|it| !agree(it, meant));
    let odd = loaded.filter(|it| !agree(it, meant)).or(odd_install)?;

    let mut finding = survey.finding("gpu/mixed-rocm", &[("one", Some(meant)), ("other", Some(odd))], &[]);
    finding.evidence.extend(runtime.map(|(program, runtime)| program.loads(runtime)));
    finding.evidence.extend(installs.iter().map(|install| reached(install)));
    let (same, others): (Vec<&Install>, _) =
        installs.iter().partition(|it| it.version.as_deref().is_some_and(|it| agree(it, meant)));
    if let Some(root) = same.iter().find_map(|install| install.root.as_deref()) {
        finding.fixes.push(select(root, meant, &others, loaded.is_some_and(|it| !agree(it, meant))));
    }
    for install in others {
        if let Route::Module(module) = &install.route {
            let name = module.split('/').next().unwrap_or_default();
            finding.fixes.push(Fix::command(
                format!("load {name} of the same version"),
                command_line(["module", "swap", module, &format!("{name}/{meant}")]),
            ));
        }
    }
    // A program that carries the path of its own ROCm is as it was built to be.
    let is_pinned = runtime.is_some_and(|(_, runtime)| matches!(runtime.via, Via::Rpath(_) | Via::Runpath(_)));
    Some(if is_pinned && odd_install.is_none() && is_as_built(survey) {
        Finding { severity: Severity::Note, ..finding }
    } else {
        finding
    })
}

fn built_with<'a>(survey: &Survey<'a>) -> Option<(&'a str, &'a str)> {
    let rocm = survey.program?.provenance()?.rocm.as_ref()?;
    Some((rocm.version.as_deref().filter(|version| version.contains('.'))?, &rocm.evidence))
}

fn is_as_built(survey: &Survey) -> bool {
    built_with(survey).zip(survey.facts.first("rocm")).is_some_and(|((built, _), running)| agree(built, running))
}

/// Patch releases are not told apart.
fn other_than_built_with(survey: &Survey) -> Option<Finding> {
    let (program, (built, evidence)) = (survey.program?, built_with(survey)?);
    let runtime = program.amd_runtime().map(|loaded| rocm_of(&survey.scene.fs, &loaded.path));
    let of_modules = Software::chosen(&survey.software.rocm).next().filter(|_| survey.files().is_none());
    let install = runtime.as_ref().or(of_modules)?;
    let running = install.version.as_deref()?;
    let release = |text| Version::parse(text).map(|version| (version.major(), version.minor()));
    let is_older = release(running)? < release(built)?;
    if release(running) == release(built) {
        return None;
    }
    let values = [("built", Some(built)), ("running", Some(running)), ("older", is_older.then_some("yes"))];
    let mut finding = survey.finding("gpu/rocm-differs-from-build", &values, &[]);
    finding
        .evidence
        .push(Evidence::about(&program.process.program().path, format!("{} says: {evidence}", program.name())));
    finding.evidence.push(program.amd_runtime().map_or_else(|| reached(install), |loaded| program.loads(loaded)));
    let beside = install.root.as_ref().map(|root| root.with_file_name(format!("rocm-{built}")));
    if let Some(root) = beside.filter(|root| survey.files().is_some_and(|fs| fs.is_folder(root))) {
        let chosen: Vec<&Install> = Software::chosen(&survey.software.rocm).collect();
        finding.fixes.push(select(&root, built, &chosen, true));
    }
    Some(if is_older { Finding { confidence: Confidence::Likely, ..finding } } else { finding })
}

/// Turns each of the `strays`' routes to the ROCm in `root`.
fn select(root: &Path, version: &str, strays: &[&Install], with_libraries: bool) -> Fix {
    let inside = |part: &str| root.join(part).display().to_string();
    let libraries = || EnvChange::prepend("LD_LIBRARY_PATH", inside("lib"));
    let mut changes: Vec<EnvChange> = Vec::from_iter(with_libraries.then(libraries));
    for install in strays {
        let change = match install.route {
            Route::Variable(name) => EnvChange::set(name, root.to_string_lossy()),
            Route::Command(_) => EnvChange::prepend("PATH", inside("bin")),
            Route::Library(_) if !with_libraries => libraries(),
            _ => continue,
        };
        changes.push(change);
    }
    let summary = format!("use ROCm {version} throughout");
    if changes.is_empty() { Fix::advice(summary) } else { Fix::environment(summary, changes) }
}
