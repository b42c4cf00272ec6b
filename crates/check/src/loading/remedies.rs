//! Fixes for what a process lacks: find a library that would serve, and try it on the model.

use std::path::{Path, PathBuf};

use hpcdoctor_elf::{Process, Via};
use hpcdoctor_model::text::{command_line, listing, quote};
use hpcdoctor_model::{EnvChange, Evidence, Finding, Fix, Report};
use rustix::fs::{Access, access};

use super::places::places;
use super::{Fault, Lack, is_system_file};
use crate::Scene;
use crate::program::Examination;
use crate::stack::changes_between;

const MOST_CANDIDATES: usize = 8;
/// How many more libraries one fix may have to find, for those that the first one needs.
const MOST_STEPS: usize = 8;
const MOST_TRIALS: usize = 32;
const PATH: &str = "LD_LIBRARY_PATH";

/// A library that has what is lacking.
#[derive(Clone)]
struct Candidate {
    path: PathBuf,
    /// The name that is asked for, and by which object.
    name: String,
    requester: usize,
    /// The loaded object whose place it would take.
    replaces: Option<usize>,
    is_on_search_path: bool,
}

/// Changes to the environment that cure a fault, with the libraries that they bring in.
#[derive(Clone, Default)]
struct Plan {
    changes: Vec<EnvChange>,
    steps: Vec<String>,
    /// The first is for the fault itself, and the rest for what that uncovers.
    libraries: Vec<Candidate>,
}

pub(crate) fn add_remedies(examination: &Examination, fault: &Fault, finding: &mut Finding) {
    let Some(lack) = &fault.lack else { return };
    let mut fixes: Vec<Fix> = from_module(examination, fault, lack).into_iter().collect();
    let mut dead_end = None;
    let mut search = |must_cure_all| {
        let (original, trials_left) = (examination, MOST_TRIALS);
        let mut search = Search { original, fault: &fault.finding, must_cure_all, trials_left, dead_end: None };
        let plan = search.extend(examination, fault, &Plan::default());
        dead_end = search.dead_end;
        plan
    };
    // A fix after which the program starts beats one that leaves its other faults as they are.
    if let Some(plan) = search(true).or_else(|| search(false)) {
        let path = &plan.libraries[0].path;
        if finding.evidence.iter().all(|evidence| evidence.path.as_deref() != path.to_str()) {
            finding.evidence.push(Evidence::about(path, format!("would serve: {}", path.display())));
        }
        fixes.push(Fix::environment(listing(&plan.steps, MOST_STEPS), merged(plan.changes.clone())).checked());
        fixes.extend(lasting(examination, fault, &plan));
    } else if fixes.is_empty() {
        finding.evidence.extend(dead_end);
    }
    // The rule's own advice is for when nothing better is known.
    if !fixes.is_empty() {
        finding.fixes = fixes;
    }
}

fn candidates(scene: &Scene, process: &Process, lack: &Lack) -> Vec<Candidate> {
    let wanted: Vec<(&str, usize, Option<usize>)> = match lack {
        Lack::Library { name, requester, .. } => vec![(name, *requester, None)],
        _ => lack
            .suspects(process)
            .map(|index| (&process.objects[index], index))
            .map(|(loaded, index)| (loaded.search_name(), loaded.requester.unwrap_or(0), Some(index)))
            .collect(),
    };
    // Another C library works only with its own loader.
    let wanted: Vec<_> =
        wanted.into_iter().filter(|(name, _, replaces)| replaces.is_none() || !is_part_of_glibc(name)).collect();
    let passed = wanted.iter().flat_map(|want| {
        scene.loader.namesakes(process, want.1, want.0).into_iter().map(move |(found, _)| (want, found.path, true))
    });
    let places = if wanted.is_empty() { Vec::new() } else { places(scene, process) };
    let elsewhere = places.iter().flat_map(|place| {
        wanted
            .iter()
            .filter(|(name, ..)| scene.loader.may_hold(place, name))
            .map(|want| (want, place.join(want.0), false))
    });
    let mut seen = Vec::new();
    let mut serves = |path: &Path| {
        let Ok(elf) = scene.loader.library(path, process) else { return false };
        let is_new = !seen.contains(&elf.metadata.id);
        seen.push(elf.metadata.id);
        is_new && lack.is_met_by(&elf)
    };
    let serving = passed.chain(elsewhere).filter(|(_, path, _)| serves(path)).take(MOST_CANDIDATES);
    serving
        .map(|(&(name, requester, replaces), path, is_on_search_path)| Candidate {
            path,
            name: name.into(),
            requester,
            replaces,
            is_on_search_path,
        })
        .collect()
}

fn is_part_of_glibc(name: &str) -> bool {
    ["libc.so.", "libm.so.", "libpthread.so.", "libdl.so.", "librt.so.", "ld-linux"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// The ways to have the loader take `candidate`, the least intrusive first.
fn ways(scene: &Scene, process: &Process, candidate: &Candidate) -> Vec<(String, EnvChange)> {
    let (folder, file) = (folder_of(&candidate.path), candidate.path.to_string_lossy());
    let prepend = (format!("put {folder} first in {PATH}"), EnvChange::prepend(PATH, &folder));
    let preload = (format!("preload {file}"), EnvChange::prepend("LD_PRELOAD", file));
    let displaced = candidate.replaces.map(|index| &process.objects[index]).filter(|_| candidate.is_on_search_path);
    let removal = displaced.and_then(|loaded| match loaded.via {
        Via::LibraryPath => {
            without(scene, PATH, &[':', ';'], |entry| Some(&*scene.absolute(entry)) == loaded.path.parent())
        }
        Via::Preload => without(scene, "LD_PRELOAD", &[':', ' '], |entry| entry == loaded.name),
        _ => None,
    });
    // A system folder at the front of the path would hide every other module's libraries too.
    match is_system_file(process, &candidate.path) {
        true => removal.into_iter().chain([preload]).collect(),
        false => [prepend].into_iter().chain(removal).chain([preload]).collect(),
    }
}

fn without(
    scene: &Scene,
    name: &str,
    separators: &[char],
    is_it: impl Fn(&str) -> bool,
) -> Option<(String, EnvChange)> {
    let (gone, kept): (Vec<&str>, Vec<&str>) = scene.env.get(name)?.split(separators).partition(|entry| is_it(entry));
    let entry = gone.first().map(|entry| if entry.is_empty() { "the empty entry" } else { entry })?;
    let change = if kept.is_empty() { EnvChange::unset(name) } else { EnvChange::set(name, kept.join(":")) };
    Some((format!("take {entry} out of {name}"), change))
}

/// A depth-first search for a plan.
struct Search<'a> {
    original: &'a Examination<'a>,
    fault: &'a Finding,
    /// Whether the plan must also supply all else that the program lacks.
    must_cure_all: bool,
    trials_left: usize,
    /// The first library that had what is lacking, and the error that it led to.
    dead_end: Option<Evidence>,
}

impl Search<'_> {
    /// Extends `so_far`, which led to `now`, until `next` and what it uncovers are gone.
    fn extend(&mut self, now: &Examination, next: &Fault, so_far: &Plan) -> Option<Plan> {
        for candidate in candidates(now.scene, now.process, next.lack.as_ref()?) {
            for (step, change) in ways(now.scene, now.process, &candidate) {
                self.trials_left = self.trials_left.checked_sub(1)?;
                let scene = now.scene.changed(std::slice::from_ref(&change));
                let Ok(process) = now.target.load(&scene) else { continue };
                let after = Examination::of(&scene, now.target, &process);
                if after.faults.iter().any(|left| left.cause == next.cause)
                    || process.ignored_preloads.len() > now.process.ignored_preloads.len()
                {
                    continue;
                }
                let mut plan = so_far.clone();
                plan.changes.push(change);
                plan.steps.push(step);
                plan.libraries.push(candidate.clone());
                if let Some(plan) = self.finish(&after, plan) {
                    return Some(plan);
                }
            }
        }
        None
    }

    fn finish(&mut self, now: &Examination, plan: Plan) -> Option<Plan> {
        let is_old = |left: &Fault| self.original.faults.iter().any(|old| old.cause == left.cause);
        let is_in_the_way =
            |left: &&Fault| left.finding.is_error() && ((self.must_cure_all && left.lack.is_some()) || !is_old(left));
        let Some(next) = now.faults.iter().find(is_in_the_way) else {
            return self.original.report.is_cured_in(&now.report, self.fault).then_some(plan);
        };
        let finished = if plan.changes.len() < MOST_STEPS { self.extend(now, next, &plan) } else { None };
        let path = &plan.libraries[0].path;
        let tried = || Evidence::about(path, format!("tried {}, but then {}", path.display(), next.finding.title));
        self.dead_end.get_or_insert_with(tried);
        finished
    }
}

/// Joins successive additions to one variable, so that the command stays short.
fn merged(changes: Vec<EnvChange>) -> Vec<EnvChange> {
    let mut merged: Vec<EnvChange> = Vec::new();
    for change in changes {
        match (merged.last_mut(), &change) {
            (Some(EnvChange::Prepend { name, entry }), EnvChange::Prepend { name: same, entry: first })
                if name == same =>
            {
                *entry = format!("{first}:{entry}")
            }
            _ => merged.push(change),
        }
    }
    merged
}

fn from_module(examination: &Examination, fault: &Fault, lack: &Lack) -> Option<Fix> {
    let (scene, process) = (examination.scene, examination.process);
    let name = match lack {
        Lack::Library { name, .. } => name,
        Lack::Version { library, .. } => &*process.objects[*library].name,
        Lack::Symbol(_) => return None,
    };
    let suppliers = scene.modules.library_suppliers(&scene.env, name).into_iter();
    let serving = suppliers
        .filter(|supplier| scene.loader.library(&supplier.file, process).is_ok_and(|elf| lack.is_met_by(&elf)));
    serving.take(3).find_map(|supplier| {
        let loaded = scene.with_env(scene.modules.after_loading(&scene.env, &supplier.modules)?);
        let command = format!("module load {}", command_line(&supplier.modules));
        let mut load = Fix::command(format!("load the module that has {name}"), &command);
        load.changes = changes_between(&scene.env, &loaded.env);
        if examination.is_cured(&fault.finding, &loaded) {
            return Some(load.checked());
        }
        // Cray's modules extend only CRAY_LD_LIBRARY_PATH.
        let change = EnvChange::prepend(PATH, folder_of(&supplier.file));
        load.command = Some(format!("{command}; {}", change.command()));
        load.changes.push(change);
        examination.is_cured(&fault.finding, &scene.changed(&load.changes)).then(|| load.checked())
    })
}

/// An RPATH, which outranks `LD_LIBRARY_PATH` and so holds under any launcher.
fn lasting(examination: &Examination, fault: &Fault, plan: &Plan) -> Vec<Fix> {
    let (scene, process, candidate) = (examination.scene, examination.process, &plan.libraries[0]);
    let paths = plan.libraries.iter().rev().map(|library| &library.path);
    let mut folders: Vec<String> =
        paths.filter(|path| !is_system_file(process, path)).map(|path| folder_of(path)).collect();
    folders.dedup();
    if folders.is_empty() || candidate.name.contains('/') {
        return Vec::new();
    }
    let cures = |after: Report| examination.report.is_cured_in(&after, &fault.finding);
    let patched = [0, candidate.requester].into_iter().map(|index| &process.objects[index]).find_map(|owner| {
        let old = owner.elf.rpath.iter().chain(&owner.elf.runpath).filter(|old| !old.is_empty());
        let rpath = folders.iter().chain(old).cloned().collect::<Vec<_>>().join(":");
        examination.retry(scene, Some((owner.elf.metadata.id, &rpath))).is_some_and(cures).then_some((owner, rpath))
    });
    let Some((owner, rpath)) = patched else { return Vec::new() };
    let command = command_line(["patchelf", "--force-rpath", "--set-rpath", &rpath, &owner.path.to_string_lossy()]);
    let flags = format!("-Wl,--disable-new-dtags,-rpath,{}", folders.join(":"));
    let may_write = scene.fs.host_path(&owner.path).is_some_and(|path| access(path, Access::WRITE_OK).is_ok());
    vec![
        Fix {
            verified: may_write && scene.which("patchelf").is_some(),
            ..Fix::command(format!("for good, give {} an RPATH", owner.file_name()), command)
        },
        Fix::advice(format!("or relink {} with {}", owner.file_name(), quote(&flags))),
    ]
}

fn folder_of(path: &Path) -> String {
    path.parent().unwrap_or(path).display().to_string()
}
