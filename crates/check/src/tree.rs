//! Many programs and libraries at once, with one finding for a cause that hits many of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hpcdoctor_elf::{Architecture, Elf, Unloadable};
use hpcdoctor_model::text::{counted, listing};
use hpcdoctor_model::{Evidence, Finding, Report, Severity};
use rayon::prelude::*;

use crate::loading::Fault;
use crate::program::{Examination, MOST_FAULTS_FIXED};
use crate::{Scene, Target};

/// Most of an install tree, and not worth opening on a parallel file system.
const NEVER_ELF: [&str; 24] = [
    "a", "c", "cc", "cmake", "cpp", "css", "gz", "h", "hpp", "html", "js", "json", "md", "mod", "o", "pc", "png", "py",
    "pyc", "pyi", "rs", "rst", "txt", "yaml",
];

/// GPU vendors' libraries, by how their names go on after `lib`. A plugin for a GPU that is not there is no fault.
const OF_GPUS: [&str; 11] =
    ["amdhip", "cublas", "cuda", "cufile", "gdrapi", "hsa-", "nccl", "nvidia-", "rccl", "rocm_", "ze_loader"];

/// The files under study, as far as the verdict on one depends on the others.
struct Tree<'a> {
    /// Of files, and the sonames of libraries, which are mostly the names of symlinks.
    names: HashSet<&'a str>,
    folders: HashSet<&'a Path>,
    /// Folders with a C library of their own, such as a compiler's sysroot.
    systems: HashSet<&'a Path>,
    /// Those of under a quarter of the files, as of a profiler's agents for other machines.
    guests: Vec<Architecture>,
}

impl<'a> Tree<'a> {
    fn of(files: &'a [PathBuf], binaries: &'a [(&'a PathBuf, Arc<Elf>)]) -> Self {
        let sonames = binaries.iter().filter_map(|(_, elf)| elf.soname.as_deref());
        let is_loader = |soname: &str| soname.starts_with("ld-linux") || soname.starts_with("ld64.so");
        let loaders = binaries.iter().filter(|(_, elf)| elf.soname.as_deref().is_some_and(is_loader));
        let mut counts: HashMap<Architecture, usize> = HashMap::default();
        binaries.iter().for_each(|(_, elf)| *counts.entry(elf.architecture).or_default() += 1);
        Self {
            guests: counts
                .into_iter()
                .filter(|(_, count)| count * 4 < binaries.len())
                .map(|(guest, _)| guest)
                .collect(),
            names: binaries.iter().filter_map(|(path, _)| path.file_name()?.to_str()).chain(sonames).collect(),
            folders: files.iter().filter_map(|path| path.parent()).collect(),
            systems: loaders.filter_map(|(path, _)| system_around(path)).collect(),
        }
    }

    /// In a subfolder of one of the tree's library folders, as UCX's and Open MPI's components are.
    fn has_as_plugin(&self, path: &Path) -> bool {
        let is_library_folder =
            |folder: &Path| (folder.ends_with("lib") || folder.ends_with("lib64")) && self.folders.contains(folder);
        path.ancestors().skip(2).any(is_library_folder)
    }

    /// The other system that a file belongs to, unless it names that system's loader and so runs from here.
    fn system_of(&self, path: &'a Path, elf: &Elf) -> Option<&'a Path> {
        let system = path.ancestors().find(|folder| self.systems.contains(folder))?;
        let runs_here =
            elf.is_started() && elf.interpreter.as_ref().is_some_and(|it| Path::new(it).starts_with(system));
        (!runs_here).then_some(system)
    }
}

/// The `X` of `X/lib64/ld.so` or `X/usr/lib/x86_64-linux-gnu/ld.so`, unless that is this machine's own root.
fn system_around(loader: &Path) -> Option<&Path> {
    let is_for_libraries =
        |folder: &&Path| ["lib", "lib64", "lib32", "libx32"].iter().any(|name| folder.ends_with(name));
    let prefix = loader.ancestors().skip(1).take(2).find(is_for_libraries)?.parent()?;
    let root = if prefix.ends_with("usr") { prefix.parent()? } else { prefix };
    root.parent().map(|_| root)
}

/// Checks those of `files` that are programs or libraries. `tick` is called once for each file.
/// Also gives the files that are not ELF at all.
pub fn check_files(scene: &Scene, files: &[PathBuf], tick: impl Fn() + Sync) -> (Report, Vec<PathBuf>) {
    hpcdoctor_fs::start_threads();
    let read = |path: &PathBuf| match path.extension() {
        Some(extension) if NEVER_ELF.iter().any(|known| extension == *known) => Err(Unloadable::NotElf),
        _ => scene.loader.file(path),
    };
    let tick_if_done = |content: &Result<_, _>| {
        if content.is_err() {
            tick();
        }
    };
    let contents: Vec<_> = files.par_iter().map(read).inspect(tick_if_done).collect();
    let (mut report, mut others, mut binaries) = (Report::default(), Vec::new(), Vec::new());
    for (path, content) in files.iter().zip(contents) {
        use Unloadable::{Damaged, Misaligned, PastLimit, Unreadable};
        match content {
            Ok(elf) => binaries.push((path, elf)),
            Err(fault @ (Unreadable(..) | Damaged(_) | Misaligned | PastLimit(_))) => {
                report.unreadable.push(format!("{}: it {fault}", path.display()));
            }
            Err(_) => others.push(path.clone()),
        }
    }

    let tree = Tree::of(files, &binaries);
    let outcomes: Vec<_> =
        binaries.par_iter().map(|(path, elf)| examine(scene, path, elf, &tree)).inspect(|_| tick()).collect();
    let mut positions: HashMap<String, usize> = HashMap::default();
    let mut causes: Vec<Cause> = Vec::new();
    for ((path, _), (findings, rest)) in binaries.iter().zip(outcomes) {
        report.absorb(rest);
        for (key, finding) in findings {
            let position = *positions.entry(key.clone()).or_insert(causes.len());
            match causes.get_mut(position) {
                Some(cause) => cause.add(path, finding),
                None => causes.push(Cause { key, worst: finding, files: vec![path] }),
            }
        }
    }
    causes.sort_by_key(|cause| cause.worst.severity);
    let told = |(rank, cause): (usize, &Cause)| match rank < MOST_FAULTS_FIXED && cause.worst.severity != Severity::Note
    {
        true => cause.with_files(cause.with_fixes(scene)),
        false => cause.with_files(cause.worst.clone()),
    };
    report.findings = causes.par_iter().enumerate().map(told).collect();
    let examined = binaries.iter().filter(|(path, elf)| tree.system_of(path, elf).is_none()).count();
    if examined > 1 {
        report.remarks = vec![format!("Checked {examined} programs and libraries.")];
    }
    (report, others)
}

/// The findings come by their causes; the report has the rest.
fn examine<'a>(scene: &Scene, path: &'a Path, elf: &Elf, tree: &Tree<'a>) -> (Vec<(String, Finding)>, Report) {
    let mut rest = Report::default();
    if let Some(system) = tree.system_of(path, elf) {
        let why = "they go with the C library in that folder; to check them, pass the folder as --root";
        rest.leave_unchecked(format!("the files under {}", system.display()), why);
        return (Vec::new(), rest);
    }
    let target = Target::of(path);
    let process = match target.load(scene) {
        Ok(process) => process,
        Err(error) => return (Vec::new(), Report { unreadable: vec![format!("{}: {error}", path.display())], ..rest }),
    };
    if process.interpreter_fault.is_some() && tree.guests.contains(&elf.architecture) {
        let why = "this machine has no loader for them; name one of them to have it judged";
        rest.leave_unchecked(format!("the few programs for {}", elf.architecture), why);
        return (Vec::new(), rest);
    }
    let Examination { faults, report, .. } = Examination::of(scene, &target, &process);
    rest = Report { findings: Vec::new(), ..report };
    let mut findings = Vec::new();
    for fault in faults {
        let mut finding = fault.finding.clone();
        match fault.absent_library().filter(|_| !elf.is_started()) {
            // Whatever opens a library of the tree may well have loaded its neighbours, or lend it an RPATH to them.
            Some(name) if tree.names.contains(name) => {
                let why = "they find them only through the program that loads them; check that program";
                rest.leave_unchecked("libraries that need others from this tree", why);
                continue;
            }
            Some(name) if tree.has_as_plugin(path) => {
                let is_gpus =
                    name.strip_prefix("lib").is_some_and(|rest| OF_GPUS.iter().any(|it| rest.starts_with(it)));
                finding.severity = if is_gpus { Severity::Note } else { Severity::Warning };
                finding.explanation += " Only plugins need it, and their host may never open them.";
            }
            _ => {}
        }
        findings.push((fault.cause, finding));
    }
    (findings, rest)
}

struct Cause<'a> {
    key: String,
    worst: Finding,
    /// The first is the one that `worst` is about.
    files: Vec<&'a PathBuf>,
}

impl<'a> Cause<'a> {
    fn add(&mut self, path: &'a PathBuf, finding: Finding) {
        if finding.severity < self.worst.severity {
            self.worst = finding;
            self.files.insert(0, path);
        } else if self.files.last() != Some(&path) {
            self.files.push(path);
        }
    }

    /// Fixes are found for the first file, and stay checked only if they cure every file.
    fn with_fixes(&self, scene: &Scene) -> Finding {
        let mut finding = self.worst.clone();
        if let Some(fixed) = self.on_file(scene, self.files[0], |examination, fault| examination.with_fixes(fault)) {
            (finding.evidence, finding.fixes) = (fixed.evidence, fixed.fixes);
        }
        if self.files.len() == 1 {
            return finding;
        }
        for fix in finding.fixes.iter_mut().filter(|fix| fix.verified) {
            let changed = scene.changed(&fix.changes);
            let cures = |path: &&PathBuf| {
                self.on_file(scene, path, |examination, fault| examination.is_cured(&fault.finding, &changed))
            };
            fix.verified = !fix.changes.is_empty() && self.files[1..].iter().all(|path| cures(path) == Some(true));
        }
        finding.fixes.sort_by_key(|fix| !fix.verified);
        finding
    }

    fn with_files(&self, finding: Finding) -> Finding {
        if self.files.len() == 1 {
            return finding;
        }
        let most = if finding.severity == Severity::Error { 5 } else { 3 };
        let names = listing(self.files.iter().map(|path| path.display()), most);
        finding.citing([Evidence::statement(format!("affects {}: {names}", counted(self.files.len(), "file")))])
    }

    fn on_file<T>(&self, scene: &Scene, path: &Path, act: impl FnOnce(&Examination, &Fault) -> T) -> Option<T> {
        let target = Target::of(path);
        let process = target.load(scene).ok()?;
        let examination = Examination::of(scene, &target, &process);
        Some(act(&examination, examination.faults.iter().find(|fault| fault.cause == self.key)?))
    }
}
