//! Libraries and interpreters that are not found, or cannot be loaded.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use hpcdoctor_elf::{IgnoredPreload, Loaded, Process, Start, Unloadable, Unmet, Via};
use hpcdoctor_model::text::{counted, listing};
use hpcdoctor_model::{Evidence, Facts, Finding, Severity};

use super::{Fault, Lack};
use crate::Scene;

/// Stands for every program that has no search path of its own.
const PLAIN_PROGRAM: &str = "/bin/sh";

/// How the symbols start of a library that comes with the GPU's driver, and that a login node rightly lacks.
pub(super) fn driver_prefix(library: &str) -> Option<&'static str> {
    match library {
        "libcuda.so.1" => Some("cu"),
        "libnvidia-ml.so.1" => Some("nvml"),
        _ => None,
    }
}

pub(super) fn faults<'a>(scene: &Scene, process: &'a Process) -> Vec<Fault<'a>> {
    let program = process.program();
    if let (Some(fault), Some(interpreter)) = (&process.interpreter_fault, &program.elf.interpreter)
        && !scene.is_partial
    {
        let values = Facts::default().with("interpreter", interpreter).with("architecture", program.elf.architecture);
        let asks = format!("{} asks for the interpreter {interpreter}, which {fault}", program.path.display());
        return vec![
            scene
                .catalog
                .finding("loader/missing-interpreter", &values)
                .citing([Evidence::about(&program.path, asks)])
                .into(),
        ];
    }
    let mut faults: Vec<Fault> = Vec::new();
    let mut positions: HashMap<&str, usize> = HashMap::default();
    for unmet in &process.unmet {
        let position = *positions.entry(&unmet.name).or_insert(faults.len());
        match faults.get_mut(position) {
            Some(known) => known.finding.evidence.push(needed_by(process, unmet)),
            None => faults.push(unmet_library(scene, process, unmet)),
        }
    }
    let preload = |it: &IgnoredPreload| Fault { names: vec![it.name.clone()], ..ignored_preload(scene, it).into() };
    faults.extend(process.ignored_preloads.iter().map(preload));
    faults
}

/// What the loader would say of `LD_PRELOAD` at the start of every command.
pub(crate) fn ignored_preloads(scene: &Scene) -> Vec<Finding> {
    let can_tell = scene.env.list("LD_PRELOAD").next().is_some() && scene.elsewhere.is_none() && !scene.is_partial;
    let process = can_tell.then(|| scene.load(Path::new(PLAIN_PROGRAM)).ok()).flatten();
    let certain = process.filter(|process| process.uses_glibc() && super::doubt(scene, process).is_none());
    certain.iter().flat_map(|it| &it.ignored_preloads).map(|preload| ignored_preload(scene, preload)).collect()
}

fn ignored_preload(scene: &Scene, preload: &IgnoredPreload) -> Finding {
    let IgnoredPreload { name, source, unmet } = preload;
    let reasons = unmet.obstacle.iter().chain(&unmet.passed);
    let reasons = reasons.map(|(path, fault)| Evidence::about(path, format!("{} {fault}", path.display())));
    let setting = scene.env.get(source).map_or_else(|| format!("{source} names it"), |list| format!("{source}={list}"));
    let finding = scene.catalog.finding("loader/preload-ignored", &Facts::default().with("library", name));
    finding.citing(reasons).citing([Evidence::statement(setting)])
}

fn unmet_library<'a>(scene: &Scene, process: &Process, unmet: &'a Unmet) -> Fault<'a> {
    let values = Facts::default().with("library", &unmet.name);
    let mut names = vec![unmet.name.clone()];
    let finding = match &unmet.obstacle {
        Some((path, fault)) => {
            names.push(path.display().to_string());
            let finding =
                scene.catalog.finding("loader/unloadable-library", &values.with("reason", format!("it {fault}")));
            finding.citing([
                Evidence::about(path, format!("found first: {}, which {fault}", path.display())),
                needed_by(process, unmet),
            ])
        }
        None => missing(scene, process, unmet, values),
    };
    let lack = Lack::Library { name: &unmet.name, requester: unmet.requester, is_absent: unmet.obstacle.is_none() };
    Fault::new(finding, &unmet.name, names, lack)
}

fn missing(scene: &Scene, process: &Process, unmet: &Unmet, mut values: Facts) -> Finding {
    let mut evidence = vec![needed_by(process, unmet)];
    evidence.extend(unmet.passed.iter().map(passed_over));
    if !unmet.name.contains('/') {
        evidence.push(searched(scene, process, unmet.requester));
    }
    let has_it = |loaded: &&Loaded| {
        loaded.own_folders().any(|folder| scene.loader.library(&folder.join(&unmet.name), process).is_ok())
    };
    if let Some(owner) = process.objects.iter().filter(|loaded| loaded.elf.runpath.is_some()).find(has_it) {
        values.set("runpath_owner", owner.file_name());
    }
    if let Some(other) = other_major(scene, process, unmet) {
        values.set("other_major", other);
    }
    if process.start == Start::Privileged {
        values.set("privileged", process.program().path.display());
    }
    // The extension modules of a wheel lend their RPATH to the libraries that it bundles.
    let is_bundled = process.program().path.parent().and_then(Path::extension).is_some_and(|end| end == "libs");
    let excuse = match () {
        _ if driver_prefix(&unmet.name).is_some() => Some("driver"),
        _ if has_rival_build(scene, process) => Some("rival_build"),
        _ if is_bundled => Some("bundled"),
        _ => None,
    };
    excuse.iter().for_each(|excuse| values.set("excuse", excuse));
    let finding = scene.catalog.finding("loader/missing-library", &values).citing(evidence);
    Finding { severity: if excuse.is_some() { Severity::Warning } else { finding.severity }, ..finding }
}

fn passed_over((path, fault): &(PathBuf, Unloadable)) -> Evidence {
    Evidence::about(
        path,
        match fault.is_denied() {
            true => format!("passed over: {}, as you may not open it or a folder above it", path.display()),
            false => format!("passed over: {}, which {fault}", path.display()),
        },
    )
}

fn needed_by(process: &Process, unmet: &Unmet) -> Evidence {
    let requester = &process.objects[unmet.requester];
    let through =
        if unmet.requester == 0 { String::new() } else { format!(", which {} loads", process.program().file_name()) };
    Evidence::about(&requester.path, format!("needed by {}{through}", requester.path.display()))
}

fn searched(scene: &Scene, process: &Process, requester: usize) -> Evidence {
    let stages =
        scene.loader.searched(process, requester).into_iter().map(|(via, folders)| match (via, &folders[..]) {
            (Via::Cache | Via::Default, _) => process.describe(via).to_string(),
            (_, [_] | [_, _]) => {
                format!("{} ({})", process.describe(via), listing(folders.iter().map(|folder| folder.display()), 2))
            }
            _ => format!("{} ({})", process.describe(via), counted(folders.len(), "folder")),
        });
    Evidence::statement(format!("searched: {}", listing(stages, 8)))
}

/// The same library in a nearby major version, as after a system update.
pub(super) fn other_major(scene: &Scene, process: &Process, unmet: &Unmet) -> Option<String> {
    let (stem, major) = unmet.name.split_once(".so.")?;
    let major: u32 = major.parse().ok()?;
    let nearby = (major.saturating_sub(2)..major.saturating_add(4)).rev().filter(|other| *other != major);
    let mut found =
        nearby.flat_map(|other| scene.loader.namesakes(process, unmet.requester, &format!("{stem}.so.{other}")));
    Some(found.next()?.0.path.display().to_string())
}

/// A wheel may carry one build of a module for each MPI, as in `MPI.mpich.cpython-312-….so`, and pick one as it starts.
fn has_rival_build(scene: &Scene, process: &Process) -> bool {
    let own = process.program();
    let parts = |name: &str| name.splitn(3, '.').map(String::from).collect::<Vec<_>>();
    let (Some(folder), [module, _, tag]) = (own.path.parent(), &parts(own.file_name())[..]) else { return false };
    let is_rival = |name: &String| {
        name != own.file_name() && matches!(&parts(name)[..], [same, _, same_tag] if same == module && same_tag == tag)
    };
    (tag.starts_with("cpython-") || tag.starts_with("abi3.")) && scene.fs.names_in(folder).iter().any(is_rival)
}
