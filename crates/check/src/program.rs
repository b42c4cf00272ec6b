//! One process: what is wrong with it, and which fixes cure that on the model.

use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use hpcdoctor_elf::Process;
use hpcdoctor_fs::FileId;
use hpcdoctor_model::{Finding, Fix, Report};

use crate::loading::{self, FEWEST_FOLDED, Fault};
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
    let findings = examination.all_with_fixes();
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

    /// Many missing libraries mostly have one cure, which is not searched for again.
    fn all_with_fixes(&self) -> Vec<Finding> {
        let is_one_of_many = |fault: &Fault| self.faults.len() >= FEWEST_FOLDED && fault.absent_library().is_some();
        // Each with the titles of the findings that it leaves.
        let mut cures: Vec<(Fix, HashSet<String>)> = Vec::new();
        let mut searches = 0..MOST_FAULTS_FIXED;
        let fixed = |fault: &Fault| {
            let known = cures.iter().find(|(_, left)| is_one_of_many(fault) && !left.contains(&fault.finding.title));
            if let Some((fix, _)) = known {
                return Finding { fixes: vec![fix.clone()], ..fault.finding.clone() };
            }
            let finding = searches.next().map_or_else(|| fault.finding.clone(), |_| self.with_fixes(fault));
            if let Some(fix) = finding.fixes.first().filter(|fix| is_one_of_many(fault) && fix.verified)
                && let Some(after) = self.retry(&self.scene.changed(&fix.changes), None)
            {
                cures.push((fix.clone(), after.findings.into_iter().map(|left| left.title).collect()));
            }
            finding
        };
        self.faults.iter().map(fixed).collect()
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
