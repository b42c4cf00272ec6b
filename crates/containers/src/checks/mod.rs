//! The rules of containers. Some add findings; others retell the loader's in terms of what is bound.

mod bound;
pub mod gpu;
pub mod mpi;

use std::path::Path;

use hpcdoctor_elf::Architecture;
use hpcdoctor_model::{Confidence, Evidence, Facts, Finding, Fix, Report, Severity};

use crate::apptainer::Bind;
use crate::job::{Job, Trial};

/// Compute nodes have things here that login nodes lack.
const NODE_LOCAL: [&str; 8] = ["/var", "/run", "/dev", "/tmp", "/mnt", "/local", "/etc", "/usr"];
/// With the names of `uname` and of image registries.
const ARCHITECTURES: [(Architecture, &str, &str); 3] = [
    (Architecture::X86_64, "x86_64", "amd64"),
    (Architecture::AARCH64, "aarch64", "arm64"),
    (Architecture::PPC64LE, "ppc64le", "ppc64le"),
];

pub fn is_node_local(path: &Path) -> bool {
    NODE_LOCAL.iter().any(|top| path.starts_with(top))
}

/// Whether a finding holds whatever else is bound.
pub fn is_settled(finding: &Finding) -> bool {
    matches!(&*finding.rule, "container/wrong-architecture" | "container/bind-source-missing")
}

/// Whether a finding says what the image is or lacks, and nothing of the host's libraries and devices.
pub fn is_of_image_alone(finding: &Finding) -> bool {
    is_settled(finding) || finding.rule == "container/command-missing"
}

/// For a finding that the model gives, though the real container may not.
pub fn leave_open(report: &mut Report, finding: &Finding, why: &str) {
    report.leave_unchecked(format!("the possible fault \"{}\"", finding.title), why);
}

pub fn wrong_architecture(job: &Job, trial: &Trial) -> Option<Finding> {
    let shell = trial.container.inside.loader.file(Path::new("/bin/sh")).ok();
    let elf = shell.or_else(|| Some(trial.started.first()?.process.program().elf.clone()))?;
    let arch = job.host.machine.cpu().known()?.arch?;
    let (.., image) = ARCHITECTURES.iter().find(|(own, ..)| *own == elf.architecture)?;
    let (.., host) = ARCHITECTURES.iter().find(|(_, own, name)| *own == arch && name != image)?;
    let finding = job
        .host
        .catalog
        .finding("container/wrong-architecture", &Facts::default().with("image", image).with("host", host));
    let says = format!(
        "{} holds programs for {}; {} has {}",
        job.invocation.image,
        elf.architecture,
        job.host.machine.whose(),
        arch
    );
    Some(finding.citing([Evidence::about(&job.image.path, says)]))
}

pub fn add(job: &Job, trial: &Trial, report: &mut Report) {
    trial.container.sourceless.iter().for_each(|bind| report.add(sourceless(job, bind)));
    report.findings.extend(trial.missing.iter().map(|command| missing_command(job, trial, command)));
    mpi::add(job, trial, report);
    gpu::add(job, trial, report);
    if job.is_survey {
        report.findings.extend(bound::idle_and_too_new(job, trial));
    }
}

/// `cured_inside` are the titles of findings that need nothing from the host.
pub fn retell(job: &Job, trial: &Trial, report: &mut Report, cured_inside: &[String]) {
    mpi::retell(job, trial, report);
    gpu::retell(job, trial, report);
    bound::retell_too_new(job, trial, report);
    bound::retell_missing(job, trial, report, cured_inside);
}

/// The errors that come on top of `before` once the host's libraries are bound as in `trial`.
pub fn obstacles(job: &Job, trial: &Trial, before: &Report, after: &Report) -> Vec<Finding> {
    let mut report = after.clone();
    gpu::retell(job, trial, &mut report);
    bound::retell_too_new(job, trial, &mut report);
    report.findings.retain(|finding| finding.is_error() && !before.findings.iter().any(|it| it.same_fault(finding)));
    for finding in &mut report.findings {
        finding.evidence.push(Evidence::statement("this shows once the host's libraries are bound"));
        finding.fixes.retain(|_| finding.rule.starts_with("container/"));
    }
    report.findings
}

/// Takes out the loader's finding that `library` is not found.
fn take_missing(job: &Job, report: &mut Report, library: &str) -> Option<Finding> {
    let like = job.host.catalog.finding("loader/missing-library", &Facts::default().with("library", library));
    let at = report.findings.iter().position(|finding| finding.same_fault(&like))?;
    Some(report.findings.remove(at))
}

fn sourceless(job: &Job, bind: &Bind) -> Finding {
    let finding =
        job.host.catalog.finding("container/bind-source-missing", &Facts::default().with("path", &bind.source));
    let finding =
        finding.citing([Evidence::about(&bind.source, format!("{} asks for {}", bind.asked_by, bind.source))]);
    let is_local = is_node_local(Path::new(&bind.source));
    let is_sent_away = !job.host.launcher.is_empty() || !job.host.machine.runs_here();
    match job.host.elsewhere.as_deref().or((is_local && is_sent_away).then_some("compute nodes may have it")) {
        Some(why) => Finding { severity: Severity::Warning, confidence: Confidence::Possible, ..finding }
            .citing([Evidence::statement(why)]),
        None => finding,
    }
}

fn missing_command(job: &Job, trial: &Trial, command: &str) -> Finding {
    let inside = &trial.container.inside;
    let mut finding = job.host.catalog.finding("container/command-missing", &Facts::default().with("command", command));
    finding.evidence.push(match inside.env.get("PATH").filter(|_| !command.contains('/')) {
        Some(path) => Evidence::statement(format!("its PATH is {path}")),
        None => Evidence::about(command, format!("it has no file {}", inside.absolute(command).display())),
    });
    if inside.cwd != job.host.cwd && command.contains('/') && !command.starts_with('/') {
        let starts = format!("it starts in {}, not in {}", inside.cwd.display(), job.host.cwd.display());
        finding.evidence.push(Evidence::statement(starts));
    }
    if let Some(path) = job.host.which(command) {
        finding.evidence.push(Evidence::about(&path, format!("the host has {}", path.display())));
    }
    let homes = ["/opt", "/usr/local", "/"].map(Path::new).into_iter().filter(|_| !command.contains('/'));
    let prefixes = homes.flat_map(|home| job.image.fs.names_in(home).into_iter().map(|name| home.join(name)));
    let folders = prefixes.flat_map(|prefix| [prefix.join("bin"), prefix]);
    if let Some(path) = folders
        .map(|folder| folder.join(command))
        .find(|it| job.image.fs.metadata(it).is_ok_and(|it| it.is_executable()))
    {
        finding.fixes.insert(0, Fix::advice(format!("call it {}, where the image has it", path.display())));
    }
    Finding { confidence: Confidence::Proven, ..finding }
}
