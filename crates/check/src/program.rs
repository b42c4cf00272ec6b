//! One process: what is wrong with it, and which fixes cure that on the model.

use std::io;
use std::path::{Path, PathBuf};

use hpcdoctor_elf::Process;
use hpcdoctor_fs::FileId;
use hpcdoctor_model::{Finding, Report};

use crate::loading::{self, Fault};
use crate::{Scene, stack};

/// Each search for a fix starts the program many times over. By then the cause is plain from the first faults.
pub(crate) const MOST_FAULTS_FIXED: usize = 64;

/// A program, with the plugins or extension modules that it opens once it runs.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub program: PathBuf,
    pub opened: Vec<PathBuf>,
}

impl Target {
    pub fn of(program: &Path) -> Self {
        Self { program: program.into(), opened: Vec::new() }
    }

    pub fn load(&self, scene: &Scene) -> io::Result<Process> {
        self.load_patched(scene, None)
    }

    fn load_patched(&self, scene: &Scene, patched: Option<(FileId, &str)>) -> io::Result<Process> {
        let open =
            |process, plugin: &PathBuf| scene.loader.open_in(process, 0, &scene.absolute(plugin).to_string_lossy());
        Ok(self.opened.iter().fold(scene.load_patched(&self.program, patched)?, open))
    }
}

/// Fails only if the file cannot be read as a program or a library.
pub fn check_program(scene: &Scene, program: &Path) -> io::Result<Report> {
    check_target(scene, &Target::of(program))
}

/// The findings alone, with no search for fixes: quick enough to call on hundreds of candidates.
pub fn judge_program(scene: &Scene, program: &Path) -> io::Result<Report> {
    let target = Target::of(program);
    Ok(Examination::of(scene, &target, &target.load(scene)?).report)
}

pub fn check_target(scene: &Scene, target: &Target) -> io::Result<Report> {
    let process = target.load(scene)?;
    let examination = Examination::of(scene, target, &process);
    let (first, rest) = examination.faults.split_at(examination.faults.len().min(MOST_FAULTS_FIXED));
    let fixed = first.iter().map(|fault| examination.with_fixes(fault));
    let findings = fixed.chain(rest.iter().map(|fault| fault.finding.clone())).collect();
    let mut report = Report { findings, ..examination.report };
    report.rank();
    Ok(report)
}

/// The faults of one process, before any search for fixes.
pub(crate) struct Examination<'a> {
    pub scene: &'a Scene,
    pub target: &'a Target,
    pub process: &'a Process,
    pub faults: Vec<Fault<'a>>,
    /// The faults' findings, and what went unchecked.
    pub report: Report,
}

impl<'a> Examination<'a> {
    pub fn of(scene: &'a Scene, target: &'a Target, process: &'a Process) -> Self {
        let mut report = stack::check_process(scene, process);
        let mut faults = loading::faults(scene, process, &mut report);
        faults.extend(report.findings.drain(..).map(Fault::from));
        report.findings = faults.iter().map(|fault| fault.finding.clone()).collect();
        Self { scene, target, process, faults, report }
    }

    /// What is left when the program starts in `scene`, perhaps with one file's RPATH replaced.
    pub fn retry(&self, scene: &Scene, patched: Option<(FileId, &str)>) -> Option<Report> {
        let process = self.target.load_patched(scene, patched).ok()?;
        Some(Examination::of(scene, self.target, &process).report)
    }

    pub fn is_cured(&self, fault: &Finding, scene: &Scene) -> bool {
        self.retry(scene, None).is_some_and(|after| self.report.is_cured_in(&after, fault))
    }

    /// The finding with the fixes that work put first.
    pub fn with_fixes(&self, fault: &Fault) -> Finding {
        let retry = |scene: &Scene| self.retry(scene, None);
        let mut finding = stack::with_fixes_tried(self.scene, Some(self.process), &self.report, &fault.finding, retry);
        loading::add_remedies(self, fault, &mut finding);
        finding.fixes.sort_by_key(|fix| !fix.verified);
        finding
    }
}
