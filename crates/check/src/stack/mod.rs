//! Rules about the GPU and Cray stack, for an environment with or without a program.
//!
//! A [`Survey`] gathers the facts. Rule files with conditions are judged on those; the modules here
//! decide the rules that need a table or a path.

pub mod code;
mod devices;
mod fabric;
mod fixes;
mod mpi;
mod overview;
mod pairings;
mod pmi;
mod program;
mod rocm;
mod selection;
mod survey;
mod tools;
mod variables;

use std::io;
use std::path::Path;

use hpcdoctor_elf::Process;
use hpcdoctor_inspect::{Depth, inspect};
use hpcdoctor_model::{Fact, Facts, Report};

use crate::Scene;
pub(crate) use fixes::changes_between;
pub use fixes::with_fixes_tried;
pub use pairings::check_versions;
pub use program::Inspections;
use program::Program;
use survey::Survey;

const CHECKS: [fn(&Survey, &mut Report); 8] = [
    devices::check,
    mpi::check,
    pmi::check,
    fabric::check,
    rocm::check,
    selection::check,
    tools::check,
    variables::check,
];

/// What is known of the environment and of the node that programs will run on. `data/facts.tsv` lists it.
pub fn facts(scene: &Scene) -> Facts {
    Survey::of(scene, None).facts
}

/// Judges an environment with no program: a table of the stack, and findings whose fixes have been tried.
pub fn check_environment(scene: &Scene) -> Report {
    let survey = Survey::of(scene, None);
    let before = judge(&survey);
    let tried = |fault| with_fixes_tried(scene, None, &before, fault, |scene| Some(judge_environment(scene)));
    let findings = before.findings.iter().map(tried).collect();
    Report { findings, tables: vec![overview::table(&survey)], ..before }
}

/// The findings alone, with no table and no fix tried: quick enough to call on thousands of candidates.
pub fn judge_environment(scene: &Scene) -> Report {
    judge(&Survey::of(scene, None))
}

/// Judges a program with the libraries that it loads. The caller tries the fixes.
pub fn check_process(scene: &Scene, process: &Process) -> Report {
    let program = Program::of(scene, process);
    let mut report = code::check(scene, &program.inspections());
    let is_systems = |path: &Path| ["/lib", "/lib64", "/usr"].iter().any(|top| path.starts_with(top));
    if process.objects.iter().any(|loaded| loaded.elf.is_outline() && !is_systems(&loaded.path)) {
        let why = "a snapshot does not hold them; check on the node itself";
        report.leave_unchecked("the GPU code and build options of files that only the recorded node has", why);
    }
    if program.uses_the_stack() {
        report.absorb(judge(&Survey::of(scene, Some(&program))));
    }
    report
}

/// Whether the program's files show any use of a GPU, MPI, OpenMP or the fabric.
pub fn uses_the_stack(scene: &Scene, program: &Path) -> bool {
    scene.load(program).is_ok_and(|process| Program::of(scene, &process).uses_the_stack())
}

/// Judges the code in an object, an archive or a bare GPU code object.
pub fn check_unlinked(scene: &Scene, path: &Path) -> io::Result<Report> {
    let mut report = code::check(scene, &[(path, &inspect(&scene.fs.open(path)?, Depth::Full)?)]);
    report.leave_unchecked("libraries and symbols", "the file is not a program or library that this model can load");
    Ok(report)
}

fn judge(survey: &Survey) -> Report {
    let catalog = &survey.scene.catalog;
    let mut report = check_versions(catalog, &survey.facts);
    let mut of_rules = catalog.evaluate(&survey.facts);
    // The checks here may settle what a rule's conditions leave open.
    report.absorb(Report { unchecked: std::mem::take(&mut of_rules.unchecked), ..Report::default() });
    CHECKS.iter().for_each(|check| check(survey, &mut report));
    report.absorb(of_rules);
    if survey.program.is_none() {
        report.findings.extend(crate::loading::ignored_preloads(survey.scene));
    }
    // One of them stands for all: a snapshot knows these, though not every other variable.
    if let Fact::Unknown(why) = survey.scene.env.fact("MPICH_ENV_DISPLAY") {
        report.leave_unchecked("the variables of MPI, libfabric, ROCm, OpenMP and NCCL", why);
    }
    report
}
