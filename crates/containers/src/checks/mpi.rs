//! The image's MPI against the host's.

use std::path::{Path, PathBuf};

use hpcdoctor_check::{mpi_family, mpi_family_of_soname};
use hpcdoctor_elf::Loaded;
use hpcdoctor_model::{Confidence, Evidence, Facts, Finding, Report, Severity};

use super::take_missing;
use crate::LIBRARY_PATH;
use crate::apptainer::lines_of;
use crate::job::{Job, Started, Trial};
use crate::libraries::{Mpi, chosen_folders, is_distributions};

pub const NOT_REPLACED: &str = "container/mpi-not-replaced";
const OTHER_ABI: &str = "container/mpi-abi-mismatch";
/// The second is where a node that fetches its settings keeps them.
const SLURM_SETTINGS: [&str; 2] = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];

/// The host's MPI that the image's is to be compared with.
struct Counterpart {
    mpi: Mpi,
    /// The option or variable by which the user has brought it into the container.
    brought_by: Option<String>,
}

/// The one that the user has bound, or else the first of the host's that has the ABI, or else its first.
fn counterpart(job: &Job, trial: &Trial, family: &str) -> Option<Counterpart> {
    let container = &trial.container;
    let on_path = container.inside.env.list(LIBRARY_PATH).map(|it| container.inside.absolute(it));
    let on_path =
        on_path.filter_map(|folder| Some((container.origin(&folder)?, format!("the container's {LIBRARY_PATH}"))));
    let asked = container.mounts.iter().filter_map(|mount| Some((mount.source.as_ref()?, mount.asked_by.clone()?)));
    let mut brought = Vec::new();
    for (source, by) in on_path.chain(asked.map(|(source, by)| (source.clone(), by))) {
        let is_named_so = source.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libmpi"));
        let folders: Vec<PathBuf> =
            [source.clone(), source.join("lib")].into_iter().filter(|it| !is_distributions(it)).collect();
        let found =
            is_named_so.then(|| Mpi::at(job.host, &source)).flatten().or_else(|| Mpi::among(job.host, &folders).next());
        brought.extend(found.map(|mpi| Counterpart { mpi, brought_by: Some(by) }));
    }
    if brought.is_empty() {
        brought.extend(job.host_mpis().iter().map(|mpi| Counterpart { mpi: mpi.clone(), brought_by: None }));
    }
    let at = brought.iter().position(|it| it.mpi.family == family).unwrap_or(0);
    brought.into_iter().nth(at)
}

/// The image's own MPI, unless it is built for the host's network as it is.
fn images_mpi<'a>(trial: &Trial, started: &'a Started) -> Option<(&'a Loaded, &'static str)> {
    let own = started.objects().filter(|loaded| mpi_family(loaded).is_some()).find(|loaded| !trial.is_hosts(loaded))?;
    let is_crays = || Mpi::at(&started.command.scene, &own.path).is_some_and(|mpi| mpi.is_crays);
    (started.library("libcxi.").is_none() && !is_crays()).then_some((own, mpi_family(own)?))
}

/// The host's MPI, if it can take the place of one that a process has from the image.
pub fn replacement(job: &Job, trial: &Trial) -> Option<Mpi> {
    let (_, family) = trial.started.iter().find_map(|started| images_mpi(trial, started))?;
    Some(counterpart(job, trial, family)?.mpi).filter(|mpi| mpi.family == family)
}

/// The host's Cray MPICH, if a process loads it.
pub fn bound_cray<'a>(job: &Job, trial: &Trial, started: &'a Started) -> Option<(&'a Loaded, Mpi)> {
    let loaded = started.objects().find(|loaded| mpi_family(loaded).is_some())?;
    Some((loaded, Mpi::at(job.host, &trial.container.origin(&loaded.path)?).filter(|mpi| mpi.is_crays)?))
}

/// The folder in which `srun` leaves the file that Cray's PMI starts from, if the container does not show it.
pub fn hidden_spool(trial: &Trial) -> Option<PathBuf> {
    let host = &trial.container.host;
    host.launcher.first().is_none_or(|launcher| launcher.ends_with("srun")).then_some(())?;
    let files = host.env.get("SLURM_CONF").into_iter().chain(SLURM_SETTINGS);
    let set = files.flat_map(|file| lines_of(&host.fs, &host.absolute(file))).find_map(|line| {
        let (_, value) = line.split_once('=').filter(|(key, _)| key.trim().eq_ignore_ascii_case("SlurmdSpoolDir"))?;
        // From a `%n` on, it is another for each node.
        let parts = Path::new(value.split_whitespace().next()?).iter();
        Some(parts.take_while(|part| !part.as_encoded_bytes().contains(&b'%')).collect::<PathBuf>())
    });
    Some(set.unwrap_or("/var/spool/slurmd".into())).filter(|spool| trial.container.hides(spool))
}

pub fn add(job: &Job, trial: &Trial, report: &mut Report) {
    for started in &trial.started {
        if let Some((own, family)) = images_mpi(trial, started) {
            match counterpart(job, trial, family) {
                Some(host) => report.add(beside_host(job, started, own, family, &host)),
                None => {
                    report.leave_unchecked("the image's MPI against the host's", "the host shows none; load its module")
                }
            }
        }
        let Some((loaded, mpi)) = bound_cray(job, trial, started) else { continue };
        let values = Facts::default().with("host_mpi", &mpi.title);
        let uses_it =
            Evidence::about(&loaded.path, format!("{} loads {}", started.path.display(), loaded.path.display()));
        if let Some(spool) = hidden_spool(trial) {
            let values = values.with("path", spool.display());
            report.add(job.host.catalog.finding("container/launcher-files-hidden", &values).citing([uses_it]));
        }
    }
}

fn beside_host(job: &Job, started: &Started, own: &Loaded, family: &str, host: &Counterpart) -> Finding {
    let loads = match own.requester {
        Some(_) => format!(
            "{} loads the image's {}, through {}",
            started.path.display(),
            own.path.display(),
            started.process.describe(own.via)
        ),
        None => format!("the image has {}", own.path.display()),
    };
    let rule = if host.mpi.family == family { NOT_REPLACED } else { OTHER_ABI };
    let finding = finding(job, rule, family, host, Evidence::about(&own.path, loads));
    // An image's own MPI works on most networks, and a distribution's MPI may be there by chance.
    let is_chosen = || chosen_folders(job.host).iter().any(|folder| host.mpi.path.starts_with(folder));
    let matters = host.brought_by.is_some() || host.mpi.is_crays || (rule == OTHER_ABI && is_chosen());
    if matters { finding } else { Finding { severity: Severity::Note, ..finding } }
}

fn finding(job: &Job, rule: &str, family: &str, host: &Counterpart, own: Evidence) -> Finding {
    let mut values =
        Facts::default().with("family", family).with("host_mpi", &host.mpi.title).with("host_family", host.mpi.family);
    if host.mpi.is_crays {
        values.set("is_crays", true);
    }
    let by = host.brought_by.as_ref().map(|by| format!(", which {by} brings in")).unwrap_or_default();
    let hosts = Evidence::about(&host.mpi.path, format!("the host has {}{by}", host.mpi.path.display()));
    job.host.catalog.finding(rule, &values).citing([own, hosts])
}

/// A program that does not even start, because it was built for the other ABI than the host's.
pub fn retell(job: &Job, trial: &Trial, report: &mut Report) {
    for started in &trial.started {
        let process = &started.process;
        let mut needs = started.objects().flat_map(|user| user.needs.iter().map(move |need| (user, &need.name)));
        let Some((user, name, family)) = needs.find_map(|(user, name)| Some((user, name, mpi_family_of_soname(name)?)))
        else {
            continue;
        };
        let Some(host) = counterpart(job, trial, family).filter(|host| host.mpi.family != family) else { continue };
        let is_bound_in = started.objects().any(|it| mpi_family(it) == Some(host.mpi.family) && trial.is_hosts(it));
        let is_absent = process.answering_to(name).is_none();
        let has_cure =
            |finding: &Finding| finding.title.starts_with(name) && finding.fixes.iter().any(|fix| fix.verified);
        if report.findings.iter().any(has_cure)
            || !(is_bound_in || (is_absent && take_missing(job, report, name).is_some()))
        {
            continue;
        }
        let is_effect = |finding: &Finding| {
            [OTHER_ABI, "loader/duplicate-mpi"].contains(&&*finding.rule)
                || (finding.rule.starts_with("loader/") && finding.title.contains("ompi_"))
        };
        report.findings.retain(|finding| !is_effect(finding));
        let needs = Evidence::about(&user.path, format!("{} needs {name}, which is {family}'s", user.path.display()));
        let finding = finding(job, OTHER_ABI, family, &host, needs);
        report.findings.insert(0, Finding { severity: Severity::Error, confidence: Confidence::Proven, ..finding });
    }
}
