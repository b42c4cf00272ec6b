//! The fewest binds and the shortest library path that work, found by starting the container on the
//! model, adding what it lacks, and starting it again.

use std::cell::LazyCell;
use std::path::{Component, Path, PathBuf};

use hpcdoctor_model::{EnvChange, Finding, Fix, Report, Severity};

use crate::LIBRARY_PATH;
use crate::apptainer::LIBS;
use crate::checks::{self, mpi};
use crate::job::{Job, Trial};
use crate::libraries::{Mpi, is_distributions};
use crate::remedy::{Remedy, Spelt};
use crate::wants::{self, Want};

/// Each round reaches one level deeper into the libraries' needs.
const MOST_ROUNDS: usize = 16;
const MOST_PRUNINGS: usize = 24;
/// Its folders are full of links to each other, so it is bound whole.
const CRAY: &str = "/opt/cray";
/// SingularityCE does not take binds into its own folder for libraries.
const OTHER_LIBS: &str = "/host-libs";

struct Plan {
    remedy: Remedy,
    spelt: Spelt,
    trial: Trial,
    after: Report,
}

pub fn with_fixes(job: &Job, trial: &Trial) -> Report {
    let before = trial.judge(job, true);
    let replacement = mpi::replacement(job, trial);
    let with_host_mpi = LazyCell::new(|| best(job, trial, &before, Some(replacement.as_ref()?)));
    let as_it_is = LazyCell::new(|| best(job, trial, &before, None));
    let must_replace = before.findings.iter().any(|it| it.rule == mpi::NOT_REPLACED && it.severity < Severity::Note);

    let (mut report, mut cured_inside) = (before.clone(), Vec::new());
    for finding in &mut report.findings {
        let fault = finding.clone();
        finding.fixes = fault.fixes.iter().filter_map(|fix| from_outside(job, trial, &before, &fault, fix)).collect();
        if finding.fixes.iter().any(|fix| fix.verified) {
            cured_inside.push(fault.title.clone());
        } else if fault.severity < Severity::Note || fault.rule == mpi::NOT_REPLACED {
            let cures = |plan: &&Plan| before.is_cured_in(&plan.after, &fault);
            let replaces = must_replace || fault.rule == mpi::NOT_REPLACED;
            let plan = replaces.then(|| with_host_mpi.as_ref().filter(cures)).flatten();
            if let Some(plan) = plan.or_else(|| as_it_is.as_ref().filter(cures)) {
                finding.fixes.insert(0, plan.spelt.fix(summary(&plan.remedy), true));
            }
        }
        finding.fixes.sort_by_key(|fix| !fix.verified);
    }
    checks::retell(job, trial, &mut report, &cured_inside);
    // What would stop the host's libraries from working is worth knowing before anyone binds them.
    for plan in [LazyCell::get(&with_host_mpi), LazyCell::get(&as_it_is)].into_iter().flatten().flatten() {
        for obstacle in checks::obstacles(job, &plan.trial, &before, &plan.after) {
            let severity = if must_replace || report.has_error() { Severity::Warning } else { Severity::Note };
            if report.findings.iter().all(|known| known.rule != obstacle.rule) {
                report.add(Finding { severity, ..obstacle });
            }
        }
    }
    report
}

fn summary(remedy: &Remedy) -> &'static str {
    match (remedy.binds.is_empty(), remedy.folders.is_empty()) {
        (false, false) => "bind what it needs from the host, and put that on the container's library path",
        (false, true) => "bind what it needs from the host",
        (true, false) => "put the host's libraries on the container's library path",
        (true, true) if remedy.nv => "turn on --nv",
        (true, true) => "preload the host's library",
    }
}

/// A fix that was found for the inside of the container, as it is made from outside.
fn from_outside(job: &Job, trial: &Trial, before: &Report, fault: &Finding, fix: &Fix) -> Option<Fix> {
    if fault.rule.starts_with("container/") {
        return Some(fix.clone());
    } else if fix.changes.is_empty() {
        // Modules are not in there, and an image's files cannot be patched.
        let is_for_host =
            fix.command.is_some() || fix.summary.contains("module") || fix.summary.starts_with("or relink");
        return (!is_for_host).then(|| fix.clone());
    }
    let spelt = Remedy { changes: fix.changes.clone(), ..Remedy::default() }.spell(job, &trial.container)?;
    let works = fix.verified && before.is_cured_in(&spelt.trial(job).judge(job, false), fault);
    (works || !fix.verified).then(|| spelt.fix(&format!("in the container, {}", fix.summary), works))
}

/// Whole folders make the shorter command, but may also hide libraries of the image that the program needs.
fn best(job: &Job, before: &Trial, faults: &Report, mpi: Option<&Mpi>) -> Option<Plan> {
    // A plan that works on a model in doubt would prove nothing.
    before.container.doubt.is_none().then_some(())?;
    let is_new = |left: &Finding| left.is_error() && !faults.findings.iter().any(|old| old.same_fault(left));
    let does_harm = |plan: &Plan| plan.after.findings.iter().any(is_new);
    let by_folders = search(job, before, mpi, true)?;
    let by_files = || search(job, before, mpi, false).filter(|plan| !does_harm(plan));
    let may_do_better = does_harm(&by_folders) && !by_folders.remedy.folders.is_empty();
    may_do_better.then(by_files).flatten().or(Some(by_folders))
}

fn search(job: &Job, before: &Trial, mpi: Option<&Mpi>, takes_folders: bool) -> Option<Plan> {
    let attempt = |remedy: &Remedy| {
        let spelt = remedy.spell(job, &before.container)?;
        let trial = spelt.trial(job);
        Some((wants::of(job, &trial, mpi), spelt, trial))
    };
    let (mut remedy, mut asked) = (Remedy::default(), Vec::new());
    let (mut wanted, mut last) = (wants::of(job, before, mpi), None::<(Spelt, Trial)>);
    for _ in 0..MOST_ROUNDS {
        let (old, now) = (remedy.clone(), last.as_ref().map_or(before, |(_, trial)| trial));
        // What a folder did not bring in is bound as a file.
        wanted.iter().for_each(|want| grant(job, now, want, takes_folders && !asked.contains(want), &mut remedy));
        let is_new = wanted.iter().any(|want| !asked.contains(want));
        asked.extend(wanted.iter().cloned());
        if remedy != old {
            let (wants, spelt, trial) = attempt(&remedy)?;
            (wanted, last) = (wants, Some((spelt, trial)));
        } else if !is_new {
            break;
        }
    }
    let (mut spelt, mut trial) = last?;
    let folder_binds = remedy.binds.iter().map(|(source, _)| source).filter(|source| job.host.fs.is_folder(source));
    let parts =
        remedy.folders.iter().rev().map(|it| (it.clone(), true)).chain(folder_binds.map(|it| (it.clone(), false)));
    for (part, is_on_path) in parts.take(MOST_PRUNINGS).collect::<Vec<_>>() {
        let mut less = remedy.clone();
        if is_on_path {
            less.folders.retain(|it| *it != part)
        } else {
            less.binds.retain(|(it, _)| *it != part)
        }
        if let Some((_, shorter, its)) = attempt(&less).filter(|(left, ..)| left.iter().all(|it| wanted.contains(it))) {
            (remedy, spelt, trial) = (less, shorter, its);
        }
    }
    (remedy != Remedy::default()).then(|| Plan { after: trial.judge(job, false), remedy, spelt, trial })
}

fn grant(job: &Job, now: &Trial, want: &Want, may_take_folder: bool, remedy: &mut Remedy) {
    match want {
        Want::Nv => remedy.nv = true,
        Want::Path(path) => share(job, now, path, remedy),
        Want::Preload(path) => {
            share(job, now, path, remedy);
            add(&mut remedy.changes, EnvChange::prepend("LD_PRELOAD", path.to_string_lossy()));
        }
        Want::Library { name, source, replaces } => {
            let folders = [Some(source.clone()), job.host.fs.canonicalize(source).ok()]
                .map(|file| file.and_then(|file| own_folder(job, &file)).filter(|_| source.ends_with(name)));
            match (folders, replaces) {
                ([Some(folder), Some(real)], _) if may_take_folder => {
                    [&folder, &real].into_iter().for_each(|folder| share(job, now, folder, remedy));
                    add(&mut remedy.folders, folder);
                }
                // No RPATH gets round a file that is covered.
                (_, Some(old)) => add(&mut remedy.binds, (source.clone(), old.clone())),
                (_, None) => {
                    let home = Path::new(if job.runtime.is_apptainer { LIBS } else { OTHER_LIBS });
                    add(&mut remedy.binds, (source.clone(), home.join(name)));
                    if now.container.inside.env.list(LIBRARY_PATH).all(|entry| home != entry) {
                        add(&mut remedy.folders, home.into());
                    }
                }
            }
        }
    }
}

/// The folder of a file of the host's, if binding it whole would cover nothing of the image's.
fn own_folder(job: &Job, file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?;
    let has_steps_back = folder.components().any(|part| part == Component::ParentDir);
    let folder = if has_steps_back { job.host.fs.canonicalize(folder).ok()? } else { folder.into() };
    (!is_distributions(&folder) && job.image.fs.names_in(&folder).is_empty()).then_some(folder)
}

fn share(job: &Job, now: &Trial, path: &Path, remedy: &mut Remedy) {
    let is_crays = path.starts_with(CRAY) && job.image.fs.names_in(Path::new(CRAY)).is_empty();
    let top = if is_crays { Path::new(CRAY) } else { path };
    let is_covered = remedy.binds.iter().any(|(source, target)| source == target && top.starts_with(source));
    if now.container.hides(path) && !is_covered {
        remedy.binds.retain(|(source, target)| source != target || !source.starts_with(top));
        remedy.binds.push((top.into(), top.into()));
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
