//! Judges one run of Python, and tries the fixes on the model.

pub mod gpu;
mod libraries;
pub mod mpi;
mod packages;
mod process;

use hpcdoctor_check::{Scene, stack};
use hpcdoctor_model::text::{command_line, counted};
use hpcdoctor_model::{Confidence, Evidence, Facts, Finding, Report, Severity, Table};

use crate::files::Files;
use crate::finder::{Finder, Module};
use crate::imports::{Cause, Imports, Need};
use crate::interpreter::Interpreter;
use crate::invocation::{Entry, Invocation};
use crate::search_path::SearchPath;
pub use process::Assembly;

/// How the evidence starts that says why a finding is no error.
pub const DOUBT: &str = "only a warning: ";
const GUARDED: &str = "the import may not run, or its failure may be caught";

/// An interpreter with what it would import.
pub struct Run<'a> {
    pub scene: &'a Scene,
    pub files: &'a Files,
    pub python: Interpreter,
    pub path: SearchPath,
    pub imports: Imports,
}

impl<'a> Run<'a> {
    /// Fails with the reason why it cannot be followed.
    pub fn of(scene: &'a Scene, files: &'a Files, invocation: &Invocation) -> Result<Self, String> {
        let python = Interpreter::of(scene, invocation)?;
        // The Python that happens to be at the same path here says nothing of another machine's.
        if let (Some(why), None) = (&scene.elsewhere, python.environment()) {
            return Err(why.clone());
        }
        let path = SearchPath::of(scene, files, &python, invocation);
        let imports = Imports::of(scene, &Finder { files, python: &python, path: &path }, &invocation.entry);
        Ok(Self { scene, files, python, path, imports })
    }

    pub fn finder(&self) -> Finder<'_> {
        Finder { files: self.files, python: &self.python, path: &self.path }
    }

    /// A rule's finding, which may name the interpreter as `python`.
    fn finding(&self, rule: &str, values: Facts) -> Finding {
        self.scene.catalog.finding(rule, &values.with("python", self.python.path.display()))
    }

    fn pip(&self, arguments: &[&str]) -> String {
        command_line([&*self.python.path.to_string_lossy(), "-m", "pip"].iter().chain(arguments))
    }

    /// That of the distribution of the same name, or of one such as `cupy_cuda12x`.
    fn version_of(&self, name: &str, module: &Module) -> Option<String> {
        let (listing, name) = (self.files.listing(&module.root), name.to_lowercase());
        let named = listing.distributions().filter(|it| it.name.split('_').next() == Some(&name) || it.name == name);
        Some(named.min_by_key(|it| it.name.len())?.version)
    }
}

/// The findings with their fixes tried, and a table of what is imported from where.
pub fn check(scene: &Scene, files: &Files, invocation: &Invocation) -> Report {
    with_fixes_tried(scene, |scene| judge(scene, files, invocation))
}

/// Only where packages come from, for those that have no compiled code.
pub fn check_places(scene: &Scene, files: &Files, invocation: &Invocation) -> Report {
    with_fixes_tried(scene, |scene| Run::of(scene, files, invocation).iter().flat_map(packages::shadowed).collect())
}

/// A change of variables can change what is imported, so each trial starts from the beginning.
fn with_fixes_tried(scene: &Scene, judge: impl Fn(&Scene) -> Report) -> Report {
    let before = judge(scene);
    let tried = |fault| stack::with_fixes_tried(scene, None, &before, fault, |scene| Some(judge(scene)));
    let mut report = Report { findings: before.findings.iter().map(tried).collect(), ..before.clone() };
    report.rank();
    report
}

fn judge(scene: &Scene, files: &Files, invocation: &Invocation) -> Report {
    let mut report = Report::default();
    let run = match Run::of(scene, files, invocation) {
        Ok(run) => run,
        Err(why) => {
            report.leave_unchecked("what Python imports", why);
            return report;
        }
    };
    if !run.python.has_standard_library {
        return Report::from_iter([packages::wrong_home(&run)]);
    }
    if matches!(invocation.entry, Entry::Unknown) {
        report.leave_unchecked("what Python imports", "the command names no script or module");
    }
    run.imports.gaps.iter().for_each(|(what, why)| report.leave_unchecked(what, why));
    packages::check(&run, !matches!(invocation.entry, Entry::Packages(_)), &mut report);
    let mut covered = gpu::check(&run, &mut report);
    if let Some(assembly) = Assembly::of(&run, Need::Optional) {
        covered.extend(mpi::check(&run, &assembly, &mut report));
        report.absorb(libraries::check(&run, &assembly, &covered));
    }
    report.findings.extend(packages::shadowed(&run));
    if let Some(why) = scene.elsewhere.as_ref().or(run.path.unknown_variable.as_ref()) {
        report.findings.iter_mut().for_each(|finding| soften(finding, why));
    }
    describe(&run, &mut report);
    report
}

fn describe(run: &Run, report: &mut Report) {
    let direct = run.imports.packages().filter(|(reached, _)| reached.is_direct && reached.cause.line.is_some());
    let rows = Vec::from_iter(direct.map(|(reached, module)| {
        let version = run.version_of(&reached.name, module).unwrap_or_default();
        vec![reached.name.to_string(), version, module.place().display().to_string()]
    }));
    let columns = ["import", "version", "from"].map(String::from).into();
    let title = format!("Python {}: {}", run.python.version, run.python.path.display());
    report.tables.extend((!rows.is_empty()).then_some(Table { title, columns, rows }));
    let found = run.imports.reached.iter().filter(|reached| reached.module.is_some());
    let compiled = found.clone().filter(|reached| reached.extension().is_some()).count();
    report.remarks.push(format!("Followed {}, {compiled} of them compiled.", counted(found.count(), "module")));
}

/// Cites the user's import first, and lets no import that may not run be an error.
fn caused(mut finding: Finding, cause: &Cause) -> Finding {
    finding.evidence.splice(0..0, cause.line.as_deref().cloned());
    if cause.need != Need::Certain {
        soften(&mut finding, GUARDED);
    }
    finding
}

/// Makes an error a warning, and says why.
fn soften(finding: &mut Finding, why: &str) {
    if finding.is_error() {
        finding.severity = Severity::Warning;
        finding.confidence = finding.confidence.max(Confidence::Likely);
        finding.evidence.push(Evidence::statement(format!("{DOUBT}{why}")));
    }
}

/// A package with a fault of its own, of which its libraries' faults are only the result.
pub struct Covered {
    package: String,
    severity: Severity,
    /// Of these rules, or else of all.
    rules: Option<&'static [&'static str]>,
}
