//! `probe compiler`: one small program for each language and programming model.

use std::process::Command;

use anyhow::Result;
use hpcdoctor_check::Scene;
use hpcdoctor_model::{Finding, Report, Severity, Table};
use hpcdoctor_stack::{GpuKind, accel_module};
use rayon::prelude::*;

use crate::library::loader_errors;
use crate::toolchain::{Built, Compiler, Language, MPI_C, OFFLOAD_C, Source};
use crate::trial::Trials;
use crate::{Prober, row};

/// Login nodes are shared.
const MOST_AT_ONCE: usize = 4;
/// Variables that often outlive the compiler or the library that they were set for.
const SUSPECTS: &str = "CPPFLAGS CFLAGS CXXFLAGS FFLAGS HIPFLAGS CUDAFLAGS LDFLAGS CPATH C_INCLUDE_PATH \
    CPLUS_INCLUDE_PATH LIBRARY_PATH COMPILER_PATH GCC_EXEC_PREFIX LD_PRELOAD MPICH_CC MPICH_FC OMPI_CC OMPI_FC \
    HIP_PATH HIP_PLATFORM HIP_CLANG_PATH HIP_DEVICE_LIB_PATH HIPCC_COMPILE_FLAGS_APPEND HIPCC_LINK_FLAGS_APPEND \
    NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS HSA_OVERRIDE_GFX_VERSION";

#[derive(Clone, Copy, PartialEq)]
enum Model {
    Host,
    Kernel,
    OpenMp,
    OpenAcc,
}

struct Test {
    name: &'static str,
    language: Language,
    model: Model,
    source: Source,
}

const KERNEL: &str = include_str!("../programs/kernel.cu");

macro_rules! source {
    ($name:literal) => {
        Source($name, include_str!(concat!("../programs/", $name)))
    };
}

const fn test(name: &'static str, language: Language, model: Model, source: Source) -> Test {
    Test { name, language, model, source }
}

/// The slowest come last in the table and are started first.
const TESTS: [Test; 10] = [
    test("C", Language::C, Model::Host, source!("plain.c")),
    test("C++", Language::Cxx, Model::Host, source!("plain.cpp")),
    test("Fortran", Language::Fortran, Model::Host, source!("plain.f90")),
    test("MPI C", Language::MpiC, Model::Host, MPI_C),
    test("MPI Fortran", Language::MpiFortran, Model::Host, source!("mpi.f90")),
    test("OpenMP offload C", Language::C, Model::OpenMp, OFFLOAD_C),
    test("OpenMP offload Fortran", Language::Fortran, Model::OpenMp, source!("offload.f90")),
    test("OpenACC Fortran", Language::Fortran, Model::OpenAcc, source!("openacc.f90")),
    test("HIP", Language::Hip, Model::Kernel, Source("kernel.hip", KERNEL)),
    test("CUDA", Language::Cuda, Model::Kernel, Source("kernel.cu", KERNEL)),
];

pub fn probe(prober: &Prober) -> Result<Report> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_AT_ONCE);
    let outcomes: Result<Vec<_>> = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?
        .install(|| TESTS.iter().enumerate().rev().par_bridge().map(|(at, it)| Ok((at, it.run(prober)?))).collect());
    let mut outcomes = outcomes?;
    outcomes.sort_by_key(|(at, _)| *at);
    let columns = row(["test", "compiler", "compile", "link", "run"]);
    let (mut report, mut rows) = (Report::default(), Vec::new());
    for (test, (_, (cells, found))) in TESTS.iter().zip(outcomes) {
        rows.push(row([test.name]).into_iter().chain(cells).collect());
        let is_known = |finding: &Finding| report.findings.iter().any(|known| known.same_fault(finding));
        if found.findings.iter().all(is_known) {
            report.absorb(found);
            continue;
        }
        let trials = Trials { prober, before: &found, again: &|prober| Ok(test.run(prober)?.1) };
        let is_suspect = |name: &str| SUSPECTS.split(' ').any(|suspect| suspect == name);
        report.absorb(trials.report(|finding| trials.blame_variables(finding, is_suspect)));
    }
    report.tables.push(Table { title: "Compilers".into(), columns, rows });
    Ok(report)
}

impl Test {
    /// The cells of its row, and what went wrong.
    fn run(&self, prober: &Prober) -> Result<(Vec<String>, Report)> {
        let Some(compiler) = Compiler::find(&prober.scene, self.language) else {
            return Ok((row(["none on PATH"]), Report::default()));
        };
        let gpus = prober.scene.machine.gpus(&prober.scene.env).known().unwrap_or_default();
        let gpu = gpus.iter().find(|gpu| self.suits(gpu));
        let flags = match (self.model, gpu) {
            (Model::Host, _) | (Model::Kernel, None) => Vec::new(),
            (Model::Kernel, Some(gpu)) if gpu.is_amd() => vec![format!("--offload-arch={}", gpu.target)],
            (Model::Kernel, Some(gpu)) => vec![format!("-arch={}", gpu.target)],
            (Model::OpenMp, _) => compiler.openmp_flags(gpu),
            (Model::OpenAcc, _) => match compiler.openacc_flag() {
                Some(flag) => vec![flag.into()],
                None => return Ok((row([&format!("{} has none", compiler.name())]), Report::default())),
            },
        };
        let command = [compiler.name()].into_iter().chain(flags.clone()).collect::<Vec<_>>().join(" ");
        Ok(match compiler.build(prober, self.source, &flags)? {
            Ok(built) => {
                let (cell, report) = self.start(prober, &compiler, &built, gpu)?;
                (row([&command, "ok", "ok", cell]), report)
            }
            Err(failure) => {
                let cells =
                    if failure.stage == "linking" { row([&command, "ok", "FAILS"]) } else { row([&command, "FAILS"]) };
                (cells, failure.explain(prober, self.name))
            }
        })
    }

    fn suits(&self, gpu: &GpuKind) -> bool {
        self.model != Model::Kernel || gpu.is_amd() == (self.language == Language::Hip)
    }

    fn start(
        &self,
        prober: &Prober,
        compiler: &Compiler,
        built: &Built,
        gpu: Option<&GpuKind>,
    ) -> Result<(&'static str, Report)> {
        let (scene, mut report) = (&prober.scene, Report::default());
        let here = gpu.filter(|gpu| is_here(scene, gpu));
        if here.is_none() && (self.model == Model::Kernel || (self.model != Model::Host && gpu.is_some())) {
            report
                .leave_unchecked("running GPU code", "no GPU for it is in sight; run the probe on a node that has one");
            return Ok(("no GPU here", report));
        }
        if self.language == Language::Hip && !built.can_start_in_place() {
            report.leave_unchecked("running HIP code", "the scratch folder is mounted noexec; set TMPDIR to another");
            return Ok(("not tried", report));
        }
        let ran = built.run(prober, |command: &mut Command| {
            if here.is_none() {
                command.env_remove("OMP_TARGET_OFFLOAD");
            }
        })?;
        if !ran.finished.succeeded() {
            report = loader_errors(scene, &built.program());
            if report.findings.is_empty() {
                let otherwise =
                    prober.stopped("compiler/probe-stopped", &format!("The {} test", self.name), "running", &ran);
                report = prober.explain(&format!("running the {} test", self.name), &ran, otherwise);
            }
            // What the wrappers link for the compute nodes, a login node may lack.
            if !scene.machine.runs_here() {
                report.findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
            }
            return Ok(("FAILS", report));
        }
        Ok(match (ran.last("ran"), here) {
            (Some("host"), Some(gpu)) => {
                ("on the HOST", [self.stays_on_host(prober, compiler, gpu)].into_iter().collect())
            }
            (Some("host"), None) => ("ok, on the host", report),
            (Some(_), _) => ("ok, on the GPU", report),
            (None, _) => ("ok", report),
        })
    }

    fn stays_on_host(&self, prober: &Prober, compiler: &Compiler, gpu: &GpuKind) -> Finding {
        let env = &prober.scene.env;
        let lacks_target = env.get("PE_ENV").is_some() && env.get("CRAY_ACCEL_TARGET").is_none_or(|it| it == "host");
        let module = if lacks_target { accel_module(&gpu.target) } else { String::new() };
        let values = [("compiler", &*compiler.name()), ("target", &gpu.target), ("module", &module)];
        let finding = prober.finding("gpu/offload-stays-on-host", &values);
        // Few builds of GCC offload, and few of its users expect it.
        let severity = if compiler.is_gnu() { Severity::Note } else { finding.severity };
        let seen = format!("the {} test ran its region on the host", self.name);
        Finding { severity, ..finding }.citing([hpcdoctor_model::Evidence::statement(seen)])
    }
}

pub(crate) fn is_here(scene: &Scene, gpu: &GpuKind) -> bool {
    scene.machine.local_gpus().found.iter().any(|local| local.target.as_ref().is_none_or(|it| *it == gpu.target))
}
