//! Packages that are missing, built for another Python, or taken from outside the environment.

use std::path::{Path, PathBuf};

use hpcdoctor_model::text::{nearest, quote};
use hpcdoctor_model::{Confidence, EnvChange, Evidence, Facts, Finding, Fix, Report};

use super::{Run, caused, soften};
use crate::finder::{Code, Module};
use crate::imports::{Need, Reached, top_level};
use crate::search_path::Origin;

/// More than this mean the wrong Python, which the first few show as well.
const MOST_MISSING: usize = 20;
const MOST_LEVELS_UP: usize = 5;

/// `has_script`: what is missing matters, which it does not for a package that nobody may ever import.
pub fn check(run: &Run, has_script: bool, report: &mut Report) {
    let mut absent = Vec::new();
    for reached in run.imports.reached.iter().filter(|reached| reached.cause.need != Need::Optional) {
        match reached.module.as_deref() {
            Some(module @ Module { code: Code::Foreign(file), .. }) => {
                // One module of each package tells it.
                let finding = other_python(run, reached, module, file);
                if !report.findings.iter().any(|told| told.same_fault(&finding) && told.severity <= finding.severity) {
                    report.add(finding);
                }
            }
            None if has_script && reached.cause.need == Need::Certain => absent.push(reached),
            _ => {}
        }
    }
    absent.retain(|reached| !may_be_supplied(run, reached));
    absent.iter().take(MOST_MISSING).for_each(|reached| missing(run, reached, report));
    if absent.len() > MOST_MISSING {
        report.leave_unchecked("further missing packages", format!("only the first {MOST_MISSING} are told"));
    }
}

/// By setuptools' stand-in for `distutils`, or by the package that imports it.
fn may_be_supplied(run: &Run, reached: &Reached) -> bool {
    let changes_path = |importer: &str| run.imports.path_changers.contains(top_level(importer));
    &*reached.name == "distutils" && run.path.has_setuptools_hook
        || reached.cause.importer.as_deref().is_some_and(changes_path)
}

pub fn wrong_home(run: &Run) -> Finding {
    let (home, python) = (run.scene.env.get("PYTHONHOME").unwrap_or_default(), &run.python);
    let mut finding = run.finding("modules/python-home", Facts::default());
    finding.fixes = vec![Fix::environment("let Python find its own library", vec![EnvChange::unset("PYTHONHOME")])];
    let lacks = format!(
        "PYTHONHOME={} has no lib/python{}, which {} needs",
        quote(home),
        python.version,
        python.path.display()
    );
    Finding { confidence: Confidence::Proven, ..finding.citing([Evidence::about(&python.base, lacks)]) }
}

fn missing(run: &Run, reached: &Reached, report: &mut Report) {
    let (name, importer) = (&*reached.name, reached.cause.importer.as_deref());
    let changer = run.imports.path_changers.contains("").then_some("the code").or_else(|| run.imports.path_helper());
    let changed = changer.map(|changer| format!("{changer} may change where Python looks"));
    if let Some(why) = changed.or_else(|| run.path.doubt.clone()).or_else(|| run.scene.elsewhere.clone()) {
        return report.leave_unchecked(format!("the Python package {name}"), format!("it was not found, but {why}"));
    }
    if let Some(module) = importer.is_none().then(|| in_project(run, name)).flatten() {
        let values = Facts::default().with("package", name).with("folder", module.root.display());
        let found = Evidence::about(module.place(), format!("{name} is {}", module.place().display()));
        return report
            .add(caused(run.finding("modules/python-package-off-path", values).citing([found]), &reached.cause));
    }
    let mut finding = run.finding("modules/python-package-missing", Facts::default().with("package", name));
    let listings = Vec::from_iter(run.path.roots.iter().map(|root| run.files.listing(&root.folder)));
    let names = listings.iter().flat_map(|listing| listing.names()).map(|name| name.trim_end_matches(".py"));
    let hint = nearest(name, names).filter(|near| *near != name).map(|near| format!(", but has {near}"));
    let python = &run.python;
    let lacks =
        format!("{} (Python {}) has no {name}{}", python.path.display(), python.version, hint.unwrap_or_default());
    finding.evidence.push(Evidence::about(&python.path, lacks));
    if let Some(importer) = importer {
        finding.evidence.push(Evidence::statement(format!("{importer} imports it")));
        soften(&mut finding, "an installed package may supply a module in ways that are not followed");
    }
    report.add(caused(finding, &reached.cause));
}

/// In the working folder or one above the script, or in their `src`.
fn in_project(run: &Run, name: &str) -> Option<Module> {
    let own = run.path.roots.iter().find(|root| root.origin == Origin::Script)?;
    let tops = own.folder.ancestors().take(MOST_LEVELS_UP).chain([&*run.scene.cwd]);
    // A folder of output, such as `wandb`, would pass for a namespace package.
    let has_code = |module: &Module| match module.code {
        Code::None => run.files.listing(module.place()).names().any(|name| name.ends_with(".py")),
        _ => true,
    };
    tops.flat_map(|top| [top.into(), top.join("src")]).find_map(|folder: PathBuf| {
        run.finder().first([(&*folder, &*folder, Origin::Variable)].into_iter(), name).filter(has_code)
    })
}

fn other_python(run: &Run, reached: &Reached, module: &Module, file: &Path) -> Finding {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let tag = name.split_once(".cpython-").map_or("", |(_, tag)| tag.trim_end_matches(".so"));
    let (digits, platform) = tag.split_once('-').unwrap_or((tag, ""));
    let version = digits.replacen('3', "3.", 1);
    let built = if version == run.python.version { platform.to_owned() } else { format!("Python {version}") };
    let mut finding = run.finding("loader/other-python", Facts::default());
    finding.title = format!("{} was built for {built}, but this is Python {}", reached.package(), run.python.version);
    finding.evidence = vec![
        Evidence::about(file, format!("{} is there only as {}", reached.name, file.display())),
        Evidence::about(&run.python.path, format!("it is imported by {}", run.python.path.display())),
    ];
    if let Some((source, fix)) = way_in(run, module) {
        finding.evidence.push(Evidence::statement(format!("it comes from {source}")));
        finding.fixes = vec![fix, Fix::advice(format!("or use {built}"))];
    }
    caused(Finding { confidence: Confidence::Proven, ..finding }, &reached.cause)
}

/// What brings in a module from outside the installation, and the way to stop that.
pub fn way_in(run: &Run, module: &Module) -> Option<(&'static str, Fix)> {
    match module.origin {
        Origin::User => {
            let change = EnvChange::set("PYTHONNOUSERSITE", "1");
            Some(("~/.local", Fix::environment("have Python ignore ~/.local", vec![change])))
        }
        Origin::Variable => {
            let entries = run.scene.env.get("PYTHONPATH")?.split(':');
            let kept = Vec::from_iter(entries.filter(|entry| run.scene.absolute(entry) != module.root)).join(":");
            let change =
                if kept.is_empty() { EnvChange::unset("PYTHONPATH") } else { EnvChange::set("PYTHONPATH", kept) };
            let summary = format!("take {} out of PYTHONPATH", module.root.display());
            Some(("PYTHONPATH", Fix::environment(summary, vec![change])))
        }
        _ => None,
    }
}

/// One finding for each of `~/.local` and the entries of PYTHONPATH that hides some of the environment's packages.
pub fn shadowed(run: &Run) -> Vec<Finding> {
    let mut report = Report::default();
    let own = || run.path.installed().filter(|root| run.python.owns(&root.folder));
    let identity = |module: &Module| run.scene.fs.metadata(module.place()).map(|file| file.id).ok();
    for (reached, module) in run.imports.packages().filter(|(_, module)| !run.python.owns(&module.root)) {
        let places = own().map(|root| (&*root.folder, &*root.folder, root.origin));
        let Some((source, fix)) = way_in(run, module) else { continue };
        let hidden = run.finder().first(places, &reached.name).filter(|hidden| identity(hidden) != identity(module));
        // The parts of a namespace package add up, and hide nothing.
        let Some(hidden) = hidden.filter(|hidden| !matches!(hidden.code, Code::None)) else { continue };
        let describe = |what: &str, module: &Module| {
            let version = run.version_of(&reached.name, module).map(|it| format!(" {it}")).unwrap_or_default();
            Evidence::about(module.place(), format!("{what}: {}{version}, {}", reached.name, module.place().display()))
        };
        let mut finding = run.finding("modules/python-package-shadowed", Facts::default().with("source", source));
        finding.evidence = vec![describe("imported", module), describe("passed over", &hidden)];
        finding.fixes.insert(0, fix);
        report.add(caused(finding, &reached.cause));
    }
    report.findings
}
