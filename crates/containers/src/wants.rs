//! What the processes of a container lack and the host has.

use std::path::{Path, PathBuf};

use hpcdoctor_check::mpi_family;
use hpcdoctor_elf::{Loaded, Process, Unmet, VersionFault};

use crate::checks::{gpu, mpi};
use crate::job::{Job, Started, Trial};
use crate::libraries::{Mpi, aliases, is_fortran_binding};
use crate::overview::glibc_release;

/// They work only with the loader of their own release.
const OF_GLIBC: [&str; 9] =
    ["libc.", "libm.", "libmvec.", "libpthread.", "libdl.", "librt.", "libutil.", "libresolv.", "ld-linux"];
const OF_NVIDIA_DRIVER: [&str; 2] = ["libcuda.so.1", "libnvidia-ml.so.1"];
/// Cray MPICH reaches the network and the launcher only through the host's own.
const OF_CRAY_MPICH: [&str; 3] = ["libfabric.so.1", "libpmi.so.0", "libpmi2.so.0"];

#[derive(Clone, PartialEq)]
pub enum Want {
    /// The host's file `source` under `name`, in place of the file that is loaded now, if any.
    Library {
        name: String,
        source: PathBuf,
        replaces: Option<PathBuf>,
    },
    /// At the place where the host has it.
    Path(PathBuf),
    Preload(PathBuf),
    Nv,
}

pub fn is_of_glibc(name: &str) -> bool {
    OF_GLIBC.iter().any(|start| name.starts_with(start))
}

/// `replacement` is the MPI to put in place of the image's. What the image's own lacks is then beside the point.
pub fn of(job: &Job, trial: &Trial, replacement: Option<&Mpi>) -> Vec<Want> {
    let of_each = |started: &Started| {
        let replacing = replacement.map(|mpi| in_place_of_images_mpi(job, trial, started, mpi)).unwrap_or_default();
        if !replacing.is_empty() {
            return replacing;
        }
        let mut wants: Vec<Want> =
            started.process.unmet.iter().filter_map(|it| for_unmet(job, trial, started, it)).collect();
        wants.extend(for_outdated(job, trial, &started.process));
        wants.extend(for_cray_mpich(job, trial, started));
        wants.extend(gpu::hidden(job, trial, started).map(|(_, want)| want));
        wants
    };
    trial.started.iter().flat_map(of_each).chain(for_command(job, trial)).collect()
}

/// A program of the user's own, in a folder that is not bound.
fn for_command(job: &Job, trial: &Trial) -> Option<Want> {
    let path = job.host.absolute(trial.missing.as_ref().filter(|word| word.contains('/'))?);
    let cwd = trial.container.host_cwd.as_path();
    let folder = if path.starts_with(&job.host.cwd) && cwd.parent().is_some() { cwd } else { path.parent()? };
    (job.host.fs.exists(&path) && job.image.fs.names_in(folder).is_empty()).then(|| Want::Path(folder.into()))
}

fn replacing(trial: &Trial, loaded: &Loaded, source: PathBuf) -> Want {
    let replaces = trial.container.inside.fs.canonicalize(&loaded.path).ok();
    Want::Library { name: loaded.search_name().into(), source, replaces }
}

fn in_place_of_images_mpi(job: &Job, trial: &Trial, started: &Started, mpi: &Mpi) -> Vec<Want> {
    let is_part = |loaded: &&Loaded| mpi_family(loaded) == Some(mpi.family) || is_fortran_binding(loaded.soname());
    let want = |loaded: &Loaded| {
        let mut beside = aliases(loaded.soname()).map(|name| mpi.path.with_file_name(name));
        Some(replacing(trial, loaded, beside.find(|path| job.host.fs.exists(path))?))
    };
    started.objects().filter(is_part).filter(|loaded| !trial.is_hosts(loaded)).filter_map(want).collect()
}

/// What a bound file loads on the host.
fn on_host(job: &Job, trial: &Trial, loaded: &Loaded) -> Option<Process> {
    job.host.load(&trial.container.origin(&loaded.path)?).ok()
}

fn as_on_host(job: &Job, trial: &Trial, user: &Loaded, name: &str) -> Option<PathBuf> {
    let process = on_host(job, trial, user)?;
    Some(process.objects[process.answering_to(name)?].path.clone())
}

pub fn for_unmet(job: &Job, trial: &Trial, started: &Started, unmet: &Unmet) -> Option<Want> {
    let (host, name, process) = (job.host, unmet.name.as_str(), &started.process);
    let is_other_glibc = is_of_glibc(name) && glibc_release(host) != glibc_release(&trial.container.inside);
    if unmet.obstacle.is_some() || is_other_glibc || gpu::other_runtime(trial, name).is_some() {
        return None;
    } else if name.contains('/') {
        return (name.starts_with('/') && host.fs.exists(Path::new(name))).then(|| Want::Path(name.into()));
    }
    let serves = |path: &PathBuf| host.loader.library(path, process).is_ok();
    let searched = || {
        let of_mpis = job.host_mpis().iter().filter(|_| name.starts_with("libmpi")).filter_map(|mpi| mpi.path.parent());
        let folders = of_mpis.chain(job.host_folders().iter().map(PathBuf::as_path));
        folders.flat_map(|folder| aliases(name).map(move |name| folder.join(name))).find(serves)
    };
    let of_module = || host.modules.library_suppliers(&host.env, name).into_iter().map(|it| it.file).find(serves);
    let source =
        as_on_host(job, trial, &process.objects[unmet.requester], name).or_else(searched).or_else(of_module)?;
    Some(match OF_NVIDIA_DRIVER.contains(&name) && !trial.container.options.is_on("nv") {
        true => Want::Nv,
        false => Want::Library { name: name.into(), source, replaces: None },
    })
}

/// The image's libraries that are too old for a bound one.
fn for_outdated(job: &Job, trial: &Trial, process: &Process) -> Vec<Want> {
    let bound: Vec<usize> =
        process.scope().filter(|(_, loaded)| trial.is_hosts(loaded)).map(|(index, _)| index).collect();
    if bound.is_empty() || !process.unmet.is_empty() {
        return Vec::new();
    }
    let versions = process.unmet_versions().into_iter().filter(|unmet| unmet.fault == VersionFault::Missing);
    let mut pairs: Vec<(usize, usize)> = versions.map(|unmet| (unmet.object, unmet.library)).collect();
    let mut unbound = process.unbound();
    unbound.retain(|missing| bound.contains(&missing.object));
    unbound.dedup_by_key(|missing| missing.object);
    pairs.extend(unbound.iter().filter_map(|missing| {
        let there = on_host(job, trial, &process.objects[missing.object])?;
        Some((missing.object, process.answering_to(there.objects[there.supplier_of(&missing.symbol)?].soname())?))
    }));
    pairs.dedup();
    let want = |(user, library): (usize, usize)| {
        let old =
            Some(&process.objects[library]).filter(|old| !bound.contains(&library) && !is_of_glibc(old.soname()))?;
        Some(replacing(trial, old, as_on_host(job, trial, &process.objects[user], old.soname())?))
    };
    pairs.into_iter().filter_map(want).collect()
}

fn for_cray_mpich(job: &Job, trial: &Trial, started: &Started) -> Vec<Want> {
    let Some((loaded, mpi)) = mpi::bound_cray(job, trial, started) else { return Vec::new() };
    let images = OF_CRAY_MPICH.iter().filter_map(|name| started.library(name)).filter(|it| !trial.is_hosts(it));
    let hosts = |own: &Loaded| Some(replacing(trial, own, as_on_host(job, trial, loaded, own.soname())?));
    let mut wants: Vec<Want> = images.filter_map(hosts).collect();
    wants.extend(mpi::hidden_spool(trial).map(Want::Path));
    let is_gtl = |unmet: &&Unmet| unmet.name.starts_with('/') && unmet.name.contains("libmpi_gtl_");
    if let Some(ignored) = started.process.ignored_preloads.iter().map(|it| &it.unmet).find(is_gtl) {
        wants.push(Want::Path(ignored.name.clone().into()));
    } else if started.command.scene.env.get(gpu::GPU_AWARE) == Some("1") && started.library("libmpi_gtl_").is_none() {
        let kind = if started.library("libcudart").is_some() { "cuda" } else { "hsa" };
        wants.extend(mpi.gtl(job.host, kind).or_else(|| mpi.gtl(job.host, "cuda")).map(Want::Preload));
    }
    wants
}
