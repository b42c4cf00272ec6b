//! The interpreter with its extension modules, and what their packages load for them, as one process.

use std::path::{Path, PathBuf};

use hpcdoctor_check::Target;
use hpcdoctor_elf::{Process, Slot, VersionFault};

use super::Run;
use crate::imports::{Need, Reached};

/// Each round can add the libraries that those of the last one need.
const MOST_ROUNDS: usize = 8;

pub struct Assembly<'a> {
    pub target: Target,
    pub process: Process,
    pub extensions: Vec<(&'a Path, &'a Reached)>,
}

impl<'a> Assembly<'a> {
    /// With the extensions of at least this need. An optional one that would not load is left out, as in a real run.
    pub fn of(run: &'a Run, least: Need) -> Option<Self> {
        let needed = run.imports.reached.iter().filter(|reached| reached.cause.need >= least);
        let mut extensions = Vec::from_iter(needed.filter_map(|reached| Some((reached.extension()?, reached))));
        let (loader, paths) = (&run.scene.loader, Vec::from_iter(extensions.iter().map(|(path, _)| *path)));
        hpcdoctor_fs::for_each_file(&paths, |path| _ = loader.file(path));
        let (mut lent, mut plugin, mut rounds) = (Vec::new(), None, 0..MOST_ROUNDS);
        loop {
            let own = extensions.iter().flat_map(|(path, reached)| opened_with(run, path, reached));
            let opened = lent.iter().rev().cloned().chain(own).chain(plugin.clone()).collect();
            let target = Target { program: run.python.path.clone(), opened };
            let process = target.load(run.scene).ok()?;
            let before = (lent.len(), extensions.len(), plugin.is_some());
            for path in process.unmet.iter().filter_map(|unmet| from_another_wheel(run, &unmet.name)) {
                lent.extend((!lent.contains(&path)).then_some(path));
            }
            if lent.len() == before.0 && extensions.iter().any(|(_, it)| it.cause.need == Need::Optional) {
                let is_broken = broken_objects(&process);
                let loads = |path: &Path| index_of(&process, path).is_some_and(|index| !is_broken[index]);
                extensions.retain(|(path, reached)| reached.cause.need != Need::Optional || loads(path));
            }
            plugin = plugin.or_else(|| network_plugin(run, &process).filter(|_| least != Need::Certain));
            if before == (lent.len(), extensions.len(), plugin.is_some()) || rounds.next().is_none() {
                return Some(Self { target, process, extensions });
            }
        }
    }

    /// The extension that brought a file into the process, or is that file.
    pub fn bringing(&self, run: &Run, file: &Path) -> Option<&'a Reached> {
        let (objects, id) = (&self.process.objects, run.scene.loader.file(file).map(|elf| elf.metadata.id).ok());
        let start = objects.iter().position(|loaded| Some(loaded.elf.metadata.id) == id);
        let chain = std::iter::successors(start, |index| objects[*index].requester).map(|index| &*objects[index].path);
        [file].into_iter().chain(chain).find_map(|path| {
            let is_its = |(own, reached): &&(&Path, &Reached)| {
                *own == path
                    || reached.preloads.iter().any(|it| it == path)
                    || path.starts_with(own.with_file_name("lib"))
            };
            Some(self.extensions.iter().find(is_its)?.1)
        })
    }

    /// What an extension needs, directly or not, found or not.
    pub fn needs_of(&self, extension: &Path) -> Vec<Slot> {
        let mut slots = Vec::from_iter(index_of(&self.process, extension).map(Slot::Loaded));
        for position in 0.. {
            match slots.get(position) {
                Some(&Slot::Loaded(index)) => {
                    for need in &self.process.objects[index].needs {
                        slots.extend((!slots.contains(&need.met_by)).then_some(need.met_by));
                    }
                }
                Some(Slot::Unmet(_)) => {}
                None => break,
            }
        }
        slots
    }
}

fn index_of(process: &Process, extension: &Path) -> Option<usize> {
    process.answering_to(&extension.to_string_lossy())
}

fn opened_with(run: &Run, extension: &Path, reached: &Reached) -> Vec<PathBuf> {
    let torchs = (&*reached.name == "torch._C").then(|| extension.with_file_name("lib/libtorch_global_deps.so"));
    let torchs = torchs.filter(|path| run.scene.loader.file(path).is_ok());
    reached.preloads.iter().cloned().chain(torchs).chain([extension.into()]).collect()
}

/// Wheels of libraries alone are on no search path. The packages that use them open them by hand.
fn from_another_wheel(run: &Run, library: &str) -> Option<PathBuf> {
    let has_torch = run.imports.packages().any(|(reached, _)| &*reached.name == "torch");
    let lends = |name: &&str| {
        (*name == "torch" && has_torch)
            || name.ends_with("_libs")
            || ["_rocm_sdk", "lib", "cusparselt", "scipy_openblas"].iter().any(|start| name.starts_with(start))
    };
    run.path.installed().find_map(|root| {
        let (nvidia, listing) = (root.folder.join("nvidia"), run.files.listing(&root.folder));
        let mut packages = Vec::from_iter(listing.names().filter(lends).map(|name| root.folder.join(name)));
        packages.extend(run.files.listing(&nvidia).names().map(|name| nvidia.join(name)));
        let mut folders = packages.iter().flat_map(|top| [top.join("lib"), top.join("lib64"), top.clone()]);
        Some(folders.find(|folder| run.files.listing(folder).has(library))?.join(library))
    })
}

/// RCCL opens it when the first communicator is made.
fn network_plugin(run: &Run, process: &Process) -> Option<PathBuf> {
    let (rccl, _) = process.scope().find(|(_, loaded)| loaded.soname().starts_with("librccl.so"))?;
    let names = ["librccl-net.so", "libnccl-net.so"];
    Some(names.iter().flat_map(|name| run.scene.loader.namesakes(process, rccl, name)).next()?.0.path)
}

/// For each object, whether opening it would fail.
fn broken_objects(process: &Process) -> Vec<bool> {
    let mut is_broken = vec![false; process.objects.len()];
    let versions = process.unmet_versions().into_iter().filter(|unmet| unmet.fault == VersionFault::Missing);
    let symbols = process.unbound().into_iter().filter(|unbound| !unbound.is_lazy).map(|unbound| unbound.object);
    let mut pending = Vec::from_iter(process.unmet.iter().map(|unmet| unmet.requester));
    pending.extend(versions.map(|unmet| unmet.object).chain(symbols));
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut is_broken[index], true) {
            let uses = |user: &usize| process.objects[*user].needs.iter().any(|it| it.met_by == Slot::Loaded(index));
            pending.extend((0..process.objects.len()).filter(uses));
        }
    }
    is_broken
}
