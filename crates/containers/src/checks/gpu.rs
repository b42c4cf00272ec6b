//! The image's ROCm or CUDA against the host's GTL and driver, and devices that the container does not show.

use std::path::{Path, PathBuf};

use hpcdoctor_check::{Scene, mpi_family, stack};
use hpcdoctor_model::{Confidence, Evidence, Fact, Facts, Finding, Report, Severity};
use hpcdoctor_stack::{cuda_of, rocm_of};

use super::take_missing;
use crate::job::{Job, Started, Trial};
use crate::libraries::all_folders;
use crate::wants::Want;

pub const GPU_AWARE: &str = "MPICH_GPU_SUPPORT_ENABLED";
const GTL: &str = "libmpi_gtl_";
const OTHER_MAJOR: &str = "container/gtl-needs-other-runtime";

pub struct Toolkit {
    pub name: &'static str,
    /// How the runtime's soname starts.
    runtime: &'static str,
    folder: &'static str,
    gtl: &'static str,
    /// The facts for its release and for the host's driver.
    pub facts: [&'static str; 2],
}

pub const TOOLKITS: [Toolkit; 2] = [
    Toolkit {
        name: "ROCm",
        runtime: "libamdhip64.so.",
        folder: "/opt/rocm/lib",
        gtl: "hsa",
        facts: ["rocm", "amdgpu_driver"],
    },
    Toolkit {
        name: "CUDA",
        runtime: "libcudart.so.",
        folder: "/usr/local/cuda/lib64",
        gtl: "cuda",
        facts: ["cuda", "nvidia_driver"],
    },
];
/// A library, and the device that it opens.
const DEVICES: [(&str, &str); 3] =
    [("libhsa-runtime64.", "/dev/kfd"), ("libcudart.", "/dev/nvidiactl"), ("libcxi.", "/dev/cxi0")];

impl Toolkit {
    /// The runtime that the image itself brings.
    pub fn in_image(&self, trial: &Trial) -> Option<PathBuf> {
        let loaded = trial.libraries().find(|it| it.soname().starts_with(self.runtime) && !trial.is_hosts(it));
        let inside = &trial.container.inside;
        let in_folder = |folder: PathBuf| {
            let name = inside.fs.names_in(&folder).into_iter().find(|name| name.starts_with(self.runtime))?;
            Some(folder.join(name)).filter(|path| trial.container.origin(path).is_none())
        };
        loaded
            .map(|it| it.path.clone())
            .or_else(|| all_folders(inside).into_iter().chain([self.folder.into()]).find_map(in_folder))
    }

    pub fn release(&self, scene: &Scene, runtime: &Path) -> Option<String> {
        if self.name == "ROCm" { rocm_of(&scene.fs, runtime) } else { cuda_of(&scene.fs, runtime) }.version
    }
}

/// The image's GPU runtime, if `name` is another major release of it. Two in one process do not work.
pub fn other_runtime(trial: &Trial, name: &str) -> Option<(&'static Toolkit, PathBuf)> {
    let toolkit = TOOLKITS.iter().find(|toolkit| name.starts_with(toolkit.runtime))?;
    let own = toolkit.in_image(trial)?;
    (trial.container.inside.loader.file(&own).ok()?.soname.as_deref() != Some(name)).then_some((toolkit, own))
}

/// What a process opens once it runs, and the container does not show.
pub fn hidden<'a>(
    job: &'a Job,
    trial: &'a Trial,
    started: &'a Started,
) -> impl Iterator<Item = (&'static str, Want)> + 'a {
    let devices =
        DEVICES.iter().filter(|(library, device)| started.library(library).is_some() && trial.container.hides(device));
    let has_driver =
        |scene: &Scene, folders: &[PathBuf]| folders.iter().any(|folder| scene.fs.exists(&folder.join("libcuda.so.1")));
    let inside = &started.command.scene;
    let lacks_driver = started.library("libcudart.").is_some()
        && has_driver(job.host, job.host_folders())
        && !has_driver(inside, &all_folders(inside));
    devices
        .map(|(_, device)| (*device, Want::Path("/dev".into())))
        .chain(lacks_driver.then_some(("libcuda.so.1", Want::Nv)))
}

pub fn add(job: &Job, trial: &Trial, report: &mut Report) {
    for started in &trial.started {
        for (what, _) in hidden(job, trial, started) {
            let finding = job.host.catalog.finding("container/device-hidden", &Facts::default().with("what", what));
            let uses = format!("{} opens it once it runs", started.path.display());
            report.add(finding.citing([Evidence::about(&started.path, uses)]));
        }
    }
    let uses_mpi = trial.libraries().any(|loaded| mpi_family(loaded).is_some());
    let loads = |start: &str| trial.libraries().any(|loaded| loaded.soname().starts_with(start));
    for toolkit in TOOLKITS.iter().filter(|toolkit| job.is_survey || loads(toolkit.runtime)) {
        let Some(own) = toolkit.in_image(trial) else { continue };
        if !loads(toolkit.runtime) {
            report.absorb(against_driver(job, trial, toolkit, &own));
        }
        // A GTL that is loaded shows the fault by itself.
        let mpis = if uses_mpi && !loads(GTL) { job.host_mpis() } else { &[] };
        let Some(gtl) = mpis.iter().find_map(|mpi| mpi.gtl(job.host, toolkit.gtl)) else { continue };
        let needed = job.host.loader.file(&gtl).map(|elf| elf.needed.clone()).unwrap_or_default();
        if let Some(finding) = needed.iter().find_map(|name| other_major(job, trial, &gtl, name)) {
            let is_asked_for = job.is_survey || trial.container.inside.env.get(GPU_AWARE) == Some("1");
            report.add(Finding { severity: if is_asked_for { Severity::Warning } else { Severity::Note }, ..finding });
        }
    }
}

/// For a runtime that is loaded, the stack's rules do this.
fn against_driver(job: &Job, trial: &Trial, toolkit: &Toolkit, own: &Path) -> Report {
    let Some(release) = toolkit.release(&trial.container.inside, own) else { return Report::default() };
    let ([runtime, driver], hosts) = (toolkit.facts, stack::facts(job.host));
    let mut facts = Facts::default().with(runtime, &release);
    facts.cite(runtime, Evidence::about(own, format!("the image has {} {release}: {}", toolkit.name, own.display())));
    facts.insert(driver, hosts.get(driver).cloned().unwrap_or(Fact::Absent));
    hosts.evidence(driver).iter().for_each(|evidence| facts.cite(driver, evidence.clone()));
    stack::check_versions(&job.host.catalog, &facts)
}

fn other_major(job: &Job, trial: &Trial, gtl: &Path, needed: &str) -> Option<Finding> {
    let (toolkit, own) = other_runtime(trial, needed)?;
    let inside = &trial.container.inside;
    let has = inside.loader.file(&own).ok()?.soname.clone()?;
    let major = |soname: &str| soname.trim_start_matches(toolkit.runtime).to_owned();
    let values = Facts::default()
        .with("toolkit", toolkit.name)
        .with("wanted", major(needed))
        .with("has", toolkit.release(inside, &own).unwrap_or_else(|| major(&has)));
    Some(job.host.catalog.finding(OTHER_MAJOR, &values).citing([
        Evidence::about(gtl, format!("the host's {} needs {needed}", gtl.display())),
        Evidence::about(&own, format!("the image has {}", own.display())),
    ]))
}

pub fn retell(job: &Job, trial: &Trial, report: &mut Report) {
    for process in trial.started.iter().map(|started| &started.process) {
        for unmet in &process.unmet {
            let user = &process.objects[unmet.requester];
            let gtl = trial.container.origin(&user.path).filter(|_| user.soname().starts_with(GTL));
            let Some(finding) = gtl.and_then(|gtl| other_major(job, trial, &gtl, &unmet.name)) else { continue };
            if let Some(Finding { severity, .. }) = take_missing(job, report, &unmet.name) {
                report.findings.retain(|finding| !finding.rule.starts_with("mpi/cray-mpich-"));
                report.findings.insert(0, Finding { severity, confidence: Confidence::Proven, ..finding });
            }
        }
    }
}
