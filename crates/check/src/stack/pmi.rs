//! Whether the launcher speaks the process manager interface (PMI) that the program's MPI listens to.

use std::path::{Path, PathBuf};

use hpcdoctor_inspect::{MPICH, OPEN_MPI};
use hpcdoctor_model::{EnvChange, Evidence, Finding, Fix, Report, Severity};

use super::fixes::put_first;
use super::program::Program;
use super::survey::{Survey, setting};
use crate::mpi_family;

/// One MPI's needs: the `srun --mpi` that suits it, and those that surely do not.
struct Listener {
    name: &'static str,
    suits: &'static str,
    deaf_to: &'static [&'static str],
}

/// What will start the ranks, and how we know.
enum Starter {
    Srun { plugin: String, is_option: bool },
    Mpirun { family: &'static str },
}

pub(super) fn check(survey: &Survey, report: &mut Report) {
    let Some(program) = survey.program.filter(|it| it.process.program().elf.is_started()) else { return };
    report.findings.extend(foreign_library(survey, program).or_else(|| wrong_launcher(survey, program)));
}

fn foreign_library(survey: &Survey, program: &Program) -> Option<Finding> {
    let (library, owner) = program.libraries().filter(|it| it.soname().starts_with("libpmi")).find_map(|it| {
        let is_slurms = it.elf.needed.iter().any(|name| name.starts_with("libslurm"));
        Some((it, it.elf.defines("flux_pmi_library").then_some("Flux").or(is_slurms.then_some("Slurm"))?))
    })?;
    let values = [("owner", Some(owner)), ("library", Some(library.soname()))];
    let mut finding =
        program.uses_cray_mpich().then(|| survey.finding("launcher/foreign-pmi-library", &values, &[]))?;
    let crays = Path::new(survey.scene.env.get("CRAY_PMI_PREFIX").unwrap_or("/opt/cray/pe/pmi/default")).join("lib");
    if survey.scene.fs.exists(&crays.join(library.soname())) {
        finding.fixes.insert(0, put_first("put Cray's PMI first", "LD_LIBRARY_PATH", &crays));
    }
    Some(finding.citing([program.loads(library)]))
}

fn wrong_launcher(survey: &Survey, program: &Program) -> Option<Finding> {
    let listener = listener(program).filter(|_| survey.launch_option("-n", "--ntasks") != Some("1"))?;
    let (starter, how) = starter(survey)?;
    let (name, suits) = (listener.name, listener.suits);
    let fix = match starter {
        Starter::Srun { plugin, .. } if !listener.deaf_to.iter().any(|deaf| plugin.starts_with(deaf)) => return None,
        Starter::Srun { is_option: true, .. } => Fix::advice(format!("give srun --mpi={suits}")),
        Starter::Srun { .. } => {
            Fix::environment(format!("have srun use {suits}"), vec![EnvChange::set("SLURM_MPI_TYPE", suits)])
        }
        Starter::Mpirun { family } if name.ends_with(family) => return None,
        Starter::Mpirun { .. } => {
            Fix::advice(format!("start it with {name}'s own launcher, or with srun --mpi={suits}"))
        }
    };
    let uses = format!("{} uses {name}; unanswered, its ranks stop, or each runs as a job of its own", program.name());
    let finding = survey
        .finding("launcher/pmi-mismatch", &[], &[])
        .citing([how, Evidence::about(&program.process.program().path, uses)]);
    Some(Finding { severity: Severity::Warning, fixes: vec![fix], ..finding })
}

fn listener(program: &Program) -> Option<Listener> {
    let listener = |name, suits, deaf_to: &'static [&'static str]| Some(Listener { name, suits, deaf_to });
    if program.uses_cray_mpich() {
        return listener("Cray MPICH", "cray_shasta", &["none", "pmix"]);
    }
    let is_open_mpi = |mpi| mpi_family(mpi) == Some(OPEN_MPI);
    if program.mpi().map_or_else(|| program.need(|name| name == "libmpi.so.40").is_some(), is_open_mpi) {
        return listener(OPEN_MPI, "pmix", &["none", "cray_shasta"]);
    }
    let mpi = program.mpi()?;
    // With a PMI library, its build decides what it speaks, and Intel MPI opens the one that a variable names.
    let is_open_ended =
        mpi.elf.needed.iter().any(|name| name.starts_with("libpmi")) || mpi.path.to_string_lossy().contains("intel");
    listener(MPICH, "pmi2", if is_open_ended { &[] } else { &["none", "cray_shasta", "pmix"] })
}

fn starter(survey: &Survey) -> Option<(Starter, Evidence)> {
    let scene = survey.scene;
    let srun = |plugin: &str, is_option, how| Some((Starter::Srun { plugin: plugin.to_lowercase(), is_option }, how));
    let by_variable =
        || scene.env.get("SLURM_MPI_TYPE").and_then(|plugin| srun(plugin, false, setting("SLURM_MPI_TYPE", plugin)));
    let by_default = || {
        let path = PathBuf::from(scene.env.get("SLURM_CONF").unwrap_or("/etc/slurm/slurm.conf"));
        let text = survey.files()?.read_text(&scene.absolute(&path)).ok()?;
        let settings = text.lines().zip(1..).filter_map(|(line, number)| {
            let (key, value) = line.split('#').next()?.split_once('=')?;
            let plugin = value.split_whitespace().next().filter(|_| key.trim().eq_ignore_ascii_case("MpiDefault"))?;
            Some((plugin, line, number))
        });
        let (plugin, line, number) = settings.last()?;
        srun(plugin.trim_matches('"'), false, Evidence::quote(path, number, line))
    };
    match (survey.facts.first("launcher"), survey.launch_option("", "--mpi")) {
        (None, _) => by_variable(),
        (Some("srun"), Some(plugin)) => {
            srun(plugin, true, Evidence::statement(format!("it is started by srun --mpi={plugin}")))
        }
        (Some("srun"), None) => by_variable().or_else(by_default),
        (Some(_), _) => {
            let real = survey.files()?.canonicalize(&scene.which(&scene.launcher[0])?).ok()?;
            let family = match real.file_name()?.to_str()? {
                "orterun" | "prterun" | "prte" => OPEN_MPI,
                "mpiexec.hydra" => MPICH,
                _ => scene
                    .fs
                    .exists(&real.with_file_name("ompi_info"))
                    .then_some(OPEN_MPI)
                    .filter(|_| real.ends_with("mpirun"))?,
            };
            let how = format!("it is started by {}, the launcher of {family}", real.display());
            Some((Starter::Mpirun { family }, Evidence::about(real, how)))
        }
    }
}
