//! GPU-aware MPI against the GTL, and Fortran compilers against each other and against MPI's bindings.

use std::path::PathBuf;

use hpcdoctor_inspect::Compiler;
use hpcdoctor_model::{Confidence, EnvChange, Evidence, Fact, Finding, Fix, Report, Severity};

use super::fixes::put_first;
use super::program::{Program, cray_compiler_of};
use super::survey::Survey;

const SWITCH: &str = "MPICH_GPU_SUPPORT_ENABLED";

/// The suffixes of the Cray MPICH builds that suit each Fortran compiler, and the `PrgEnv` that brings one.
const BINDINGS: [(&str, &[&str]); 7] = [
    (Compiler::CCE, &["cray"]),
    (Compiler::GCC, &["gnu"]),
    ("AMD Flang", &["amd", "aocc"]),
    ("Classic Flang", &["amd", "aocc"]),
    ("Flang", &["amd", "aocc"]),
    (Compiler::NVIDIA_HPC, &["nvidia"]),
    (Compiler::INTEL_FORTRAN, &["intel"]),
];

pub(super) fn check(survey: &Survey, report: &mut Report) {
    let Some(program) = survey.program else { return };
    // A library may leave the GTL to the program that loads it.
    if program.uses_cray_mpich() && program.process.program().elf.is_started() {
        gtl(survey, program, report);
    }
    report.findings.extend(fortran(survey, program));
}

fn gtl(survey: &Survey, program: &Program, report: &mut Report) {
    let env = &survey.scene.env;
    match (env.fact(SWITCH), survey.facts.first("gtl"), env.fact("LD_PRELOAD")) {
        (Fact::Unknown(why), ..) | (Fact::Known("1"), None, Fact::Unknown(why)) => {
            report.leave_unchecked("GPU-aware MPI against the GTL", why);
        }
        (Fact::Known("1"), None, _) => report.add(gtl_not_linked(survey, program)),
        (Fact::Absent, Some(_), _) => {
            let finding = survey.finding("mpi/gpu-support-off", &[], &["gtl"]);
            report.add(if program.uses_gpu() { finding } else { Finding { severity: Severity::Note, ..finding } });
        }
        _ => {}
    }
}

fn gtl_not_linked(survey: &Survey, program: &Program) -> Finding {
    let facts = &survey.facts;
    let is_nvidia = survey.is_for_nvidia();
    let library = if is_nvidia { "mpi_gtl_cuda" } else { "mpi_gtl_hsa" };
    let installed = || -> Option<PathBuf> {
        let mpi = program.real_path(program.mpi()?);
        let mut places = mpi.ancestors().map(|top| top.join(format!("gtl/lib/lib{library}.so.0")));
        places.find(|path| survey.scene.fs.exists(path))
    };
    let module = facts.first("gpu_module").unwrap_or("the GPU's craype-accel module");
    let mut fixes = Vec::from_iter(installed().map(|path| put_first("preload the GTL", "LD_PRELOAD", &path)));
    fixes.push(Fix::advice(format!("relink with {module} loaded, or add -L$CRAY_MPICH_ROOTDIR/gtl/lib -l{library}")));
    match program.uses_gpu() {
        true => fixes.push(Fix::advice(format!("or set {SWITCH}=0, if the program passes no GPU buffers to MPI"))),
        false => fixes.insert(
            0,
            Fix::environment("switch it off, as the program shows no use of GPUs", vec![EnvChange::set(SWITCH, "0")]),
        ),
    }
    let subject = program.process.program();
    let lacks =
        format!("{} uses Cray MPICH, and neither it, its libraries nor LD_PRELOAD bring lib{library}", program.name());
    let finding = survey
        .finding("mpi/gtl-not-linked", &[], &["env.MPICH_GPU_SUPPORT_ENABLED"])
        .citing([Evidence::about(&subject.path, lacks)]);
    // A library that is not in sight may be the one that brings it.
    match survey.files().is_some() && crate::loading::lacks_only_runtimes(program.process) {
        true => Finding { fixes, ..finding },
        false => Finding { fixes, severity: Severity::Warning, confidence: Confidence::Likely, ..finding },
    }
}

fn fortran(survey: &Survey, program: &Program) -> Option<Finding> {
    let subject = program.process.program();
    let mut compilers = program.provenance()?.built_with.iter().filter(|it| it.languages.contains(&"Fortran"));
    let cite = |it: &Compiler| {
        Evidence::about(&subject.path, format!("{} has code from {}: {}", program.name(), it.compiler, it.evidence))
    };
    let own = compilers.next()?;
    if let Some(other) = compilers.find(|other| other.compiler != own.compiler) {
        let values = [("one", Some(own.compiler)), ("other", Some(other.compiler))];
        return Some(survey.finding("link/mixed-fortran-compilers", &values, &[]).citing([own, other].map(cite)));
    }
    let bindings = subject.elf.needed.iter().find(|name| name.starts_with("libmpifort_"))?;
    let (built_for, (_, suited)) =
        (cray_compiler_of(bindings)?, BINDINGS.iter().find(|(name, _)| *name == own.compiler)?);
    let values = [
        ("compiler", Some(own.compiler)),
        ("bindings", Some(bindings.as_str())),
        ("built_for", Some(built_for)),
        ("suited", Some(suited[0])),
    ];
    (!suited.contains(&built_for))
        .then(|| survey.finding("mpi/fortran-bindings-mismatch", &values, &[]).citing([cite(own)]))
}
