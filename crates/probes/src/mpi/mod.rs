//! `probe mpi`: a short job under the launcher.

mod launch;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hpcdoctor_check::{Scene, mpi_family};
use hpcdoctor_model::text::{command_line, counted, listing};
use hpcdoctor_model::{EnvChange, Evidence, Finding, Fix, Report, Severity, Table};
use hpcdoctor_scheduler::{Launch, Launcher};

use crate::child::{CANNOT_START, InMemory, MPI, Ran};
use crate::library::{Library, loader_errors, process_of};
use crate::toolchain::{Compiler, Language, MPI_C};
use crate::trial::Trials;
use crate::{Prober, distinct, row};
pub use launch::Line;

pub const NO_ALLOCATION: &str = "this shell is in no allocation, and a probe never asks for one; run it inside a job";
const GPU_SUPPORT: &str = "MPICH_GPU_SUPPORT_ENABLED";
const MOST_HOSTS_SHOWN: usize = 4;

struct Job<'a> {
    /// The program whose MPI is used. It is never run.
    program: &'a Path,
    rank: &'a [String],
}

/// Turns this process into the probe's child. Each rank gets it this way, so no file is written for it.
pub fn become_rank(arguments: &[String]) -> Result<Infallible> {
    let child = InMemory::of(MPI)?;
    Err(Command::new(child.path()).args(arguments).exec()).context(CANNOT_START)
}

/// `rank` is a command that passes its further words to [`become_rank`]. With no `line`, the allocation's launcher
/// starts it.
pub fn probe(prober: &Prober, program: Option<&Path>, line: Option<Line>, rank: &[String]) -> Result<Report> {
    let (scene, mut report) = (&prober.scene, Report::default());
    let allocation = Launcher::of_allocation(&scene.env)?;
    program.map(|program| process_of(scene, Some(program))).transpose()?;
    let Some(line) = line.or_else(|| Line::usual(prober, allocation.as_ref())) else {
        report.leave_unchecked("MPI", NO_ALLOCATION);
        return Ok(report);
    };
    let built = match Compiler::find(scene, Language::MpiC).filter(|_| program.is_none()) {
        Some(compiler) => match compiler.build(prober, MPI_C, &[])? {
            Ok(built) => Some(built),
            Err(failure) => return Ok(failure.explain(prober, "MPI C")),
        },
        None => None,
    };
    let own = built.as_ref().map(|built| built.program());
    let Some(file) = program.or(own.as_deref()) else {
        report.leave_unchecked("MPI", "there is no mpicc on PATH; load an MPI's module, or name a program");
        return Ok(report);
    };
    let Some(mpi) = mpi_of(scene, file)? else {
        report = loader_errors(scene, file);
        report.leave_unchecked("MPI", "the program loads no shared library of MPICH's family or of Open MPI");
        return Ok(report);
    };
    let job = Job { program: file, rank };
    let again = |prober: &Prober| job.run(prober, &line);
    let trials = Trials { prober, before: &again(prober)?, again: &again };
    report = trials.report(|finding| match finding.rule.as_str() {
        "mpi/gpu-buffers-fail" | "mpi/gtl-not-linked" => trials.offer(finding, gpu_guesses(scene)),
        _ if trials.before.findings[0].same_fault(finding) => {
            let shown = |words: &[String]| match program {
                Some(program) => format!("{} {}", command_line(words), command_line([program.to_string_lossy()])),
                None => format!("hpcdoctor probe mpi -- {}", command_line(words)),
            };
            job.try_other_launches(&trials, &line, &mpi, finding, shown);
            trials.blame_variables(finding, is_mpi_setting);
        }
        _ => {}
    });
    if allocation.is_none() && !line.is_srun() {
        report.leave_unchecked("MPI under the scheduler and between nodes", NO_ALLOCATION);
    }
    Ok(report)
}

fn mpi_of(scene: &Scene, program: &Path) -> Result<Option<Library>> {
    Ok(Library::among(&process_of(scene, Some(program))?, |loaded| mpi_family(loaded).is_some()))
}

fn is_mpi_setting(name: &str) -> bool {
    ["FI_", "UCX_", "OMPI_MCA_", "MPIR_CVAR_", "I_MPI_FABRICS", "I_MPI_PMI"].iter().any(|start| name.starts_with(start))
}

/// For Cray MPICH: its switch, and then with it the transport library that the wrappers did not link.
fn gpu_guesses(scene: &Scene) -> Vec<Fix> {
    let switch = EnvChange::set(GPU_SUPPORT, "1");
    let root = scene.env.get("CRAY_MPICH_ROOTDIR");
    let gtls =
        root.into_iter().flat_map(|root| ["hsa", "cuda"].map(|kind| format!("{root}/gtl/lib/libmpi_gtl_{kind}.so")));
    let preloads = gtls.filter(|gtl| scene.fs.exists(Path::new(gtl))).map(|gtl| {
        Fix::environment(
            "preload Cray's GPU transport library",
            vec![switch.clone(), EnvChange::prepend("LD_PRELOAD", gtl)],
        )
    });
    let is_off = scene.env.get(GPU_SUPPORT) != Some("1");
    is_off
        .then(|| Fix::environment("switch GPU-aware MPI on", vec![switch.clone()]))
        .into_iter()
        .chain(preloads)
        .collect()
}

/// The GPU runtime that the program has or could open, and the prefix of its functions.
fn gpu_runtime(scene: &Scene, mpi: &Library) -> Option<(String, &'static str)> {
    let kinds = scene.machine.gpus(&scene.env).known().unwrap_or_default();
    [("libamdhip64.so", "hip"), ("libcudart.so", "cuda")].into_iter().find_map(|(name, prefix)| {
        let is_for_the_node = kinds.iter().any(|gpu| gpu.is_amd() == (prefix == "hip"));
        let linked = Library::among(&mpi.process, |loaded| loaded.soname().starts_with(name));
        Some((linked.or_else(|| is_for_the_node.then(|| mpi.opens(scene, name))?)?.path(), prefix))
    })
}

impl Job<'_> {
    fn run(&self, prober: &Prober, line: &Line) -> Result<Report> {
        let scene = &prober.scene;
        let mpi = mpi_of(scene, self.program)?.context("the program loads no MPI")?;
        let gtl = Library::among(&mpi.process, |loaded| loaded.soname().starts_with("libmpi_gtl_"));
        let libraries = [mpi.to_open(), gtl.as_ref().map(Library::to_open).unwrap_or_default()].concat();
        let gpu = gpu_runtime(scene, &mpi);
        let mut command = line.launch.command(&self.rank[0]);
        command.args(&self.rank[1..]);
        command.args(prober.child_arguments(&libraries)).args(gpu.iter().flat_map(|(path, prefix)| [path, *prefix]));
        let ran = prober.run_tool(&mut command);
        let own = &self.rank[0];
        ensure!(
            ran.is_done() || !ran.messages().lines().any(|it| it.contains(own) && it.contains("No such file")),
            "a node cannot start {own}; copy it to a file system that the nodes share"
        );
        let (launcher, line) = (&line.launch.words[0], command_line(&line.shown));
        let mut report =
            if ran.count("gpu") > 0 && ran.records("gpu-sum").filter(|it| *it == ["1"]).count() < ran.count("rank") {
                let is_promised = gtl.is_some() || scene.env.get(GPU_SUPPORT) == Some("1");
                let stopped = prober.stopped("mpi/gpu-buffers-fail", "MPI", "MPI_Allreduce", &ran);
                // An MPI that makes no such promise is fine for programs that copy their data to the host.
                [Finding { severity: if is_promised { Severity::Error } else { Severity::Note }, ..stopped }]
                    .into_iter()
                    .collect()
            } else {
                self.judge(prober, launcher, &ran)
            };
        for finding in &mut report.findings {
            finding.evidence.extend([Evidence::statement(format!("started by: {line}")), mpi.evidence()]);
        }
        report.tables.push(table(&mpi, &line, &ran, gpu.is_some()));
        Ok(report)
    }

    fn judge(&self, prober: &Prober, launcher: &str, ran: &Ran) -> Report {
        let mut report = Report::default();
        let (ranks, alone) = (ran.count("rank"), ran.records("rank").filter(|[_, size]| *size == "1").count());
        if alone > 1 {
            let real = prober.scene.which(launcher).and_then(|path| prober.scene.fs.canonicalize(&path).ok());
            let finding = prober.finding("launcher/ranks-run-alone", &[("count", &alone.to_string())]);
            let seen = Evidence::statement(format!("{alone} processes each said: rank 0 of 1"));
            let which = real.map(|real| Evidence::about(&real, format!("{launcher} is {}", real.display())));
            report.add(finding.citing([seen]).citing(which));
        } else if ran.records("sum").any(|record| record == ["0"]) {
            report.add(prober.finding("mpi/wrong-sum", &[]));
        } else if !ran.is_done() {
            if let Some(why) = ran.last("unloadable") {
                report = loader_errors(&prober.scene, self.program);
                if report.findings.is_empty() {
                    let finding = prober.stopped("mpi/probe-stopped", "The MPI test", "loading", ran);
                    report
                        .add(Finding { evidence: vec![Evidence::statement(format!("a rank said: {why}"))], ..finding });
                }
            } else {
                let otherwise = prober.stopped("mpi/probe-stopped", "The MPI test", ran.step(), ran);
                report = prober.explain("the MPI test", ran, otherwise);
            }
        } else if ranks == 1 {
            report.leave_unchecked("whether ranks find each other", "the launch line starts one rank; give it -n 2");
        }
        report
    }

    /// Adds the first other way of starting the ranks that works. `shown` makes a command of a launch line.
    fn try_other_launches(
        &self,
        trials: &Trials,
        line: &Line,
        mpi: &Library,
        finding: &mut Finding,
        shown: impl Fn(&[String]) -> String,
    ) {
        if !matches!(finding.layer.as_str(), "launcher" | "mpi") || finding.fixes.iter().any(|fix| fix.verified) {
            return;
        }
        let plugins = if line.is_srun() { launch::slurm_plugins(mpi) } else { &[] };
        let others = Vec::from_iter(
            plugins.iter().filter_map(|it| Some((format!("give srun --mpi={it}"), line.with_plugin(it)?))),
        );
        if others.is_empty() {
            let set = |plugin: &&str| vec![EnvChange::set("SLURM_MPI_TYPE", *plugin)];
            trials.offer(finding, plugins.iter().map(|it| Fix::environment(format!("have srun use {it}"), set(it))));
        }
        if finding.fixes.iter().any(|fix| fix.verified) {
            return;
        }
        let own = launch::own_launchers(trials.prober, mpi).into_iter().map(|mpiexec| {
            (
                format!("start programs with {mpiexec}, which belongs to this MPI"),
                Line::of(Launch::of([&*mpiexec, "-n", "2"])),
            )
        });
        let works =
            |other: &Line| self.run(trials.prober, other).is_ok_and(|after| trials.is_cured_in(&after, finding));
        if let Some((summary, other)) = others.into_iter().chain(own).find(|(_, other)| works(other)) {
            finding.fixes.insert(0, Fix::command(summary, shown(&other.shown)).checked());
        }
    }
}

fn table(mpi: &Library, line: &str, ran: &Ran, has_gpu_runtime: bool) -> Table {
    let ranks = Vec::from_iter(ran.records::<3>("rank"));
    let hosts = listing(distinct(ranks.iter().map(|[_, _, host]| *host)), MOST_HOSTS_SHOWN);
    let job = match ranks.len() {
        0 => "none started".into(),
        count if count > 1 && ranks.iter().all(|[_, size, _]| *size == "1") => {
            format!("{count} jobs of ONE rank, on {hosts}")
        }
        count => format!("one job of {}, on {hosts}", counted(count, "rank")),
    };
    let result = |kind: &str, is_tried: bool, otherwise: &'static str| match () {
        () if !is_tried => otherwise,
        () if ran.records(kind).filter(|record| *record == ["1"]).count() == ranks.len() => "ok",
        () => "FAILS",
    };
    let has_started = ranks.iter().any(|[_, size, _]| *size != "1");
    let no_gpu = match (has_started, has_gpu_runtime) {
        (false, _) => "not tried",
        (true, true) => "not tried: a rank has no GPU",
        (true, false) => "not tried: no GPU with a HIP or CUDA runtime is in sight",
    };
    let rows = vec![
        row(["launcher", line]),
        row(["ranks", &job]),
        row(["host buffers", result("sum", has_started, "not tried")]),
        row(["GPU buffers", result("gpu-sum", ran.count("gpu") > 0, no_gpu)]),
    ];
    Table { title: format!("MPI: {}", mpi.origin()), columns: Vec::new(), rows }
}
