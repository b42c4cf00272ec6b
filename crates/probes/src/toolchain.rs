//! The compilers that this shell would build with, and building one small program with them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Compilers, Family};
use hpcdoctor_model::text::command_line;
use hpcdoctor_model::{Evidence, Report};
use hpcdoctor_stack::GpuKind;
use tempfile::TempDir;

use crate::Prober;
use crate::child::Ran;
use crate::scratch::scratch_folder;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
    MpiC,
    MpiFortran,
    Hip,
    Cuda,
}

/// A file's name and its text.
#[derive(Clone, Copy)]
pub struct Source(pub &'static str, pub &'static str);

pub const OFFLOAD_C: Source = Source("offload.c", include_str!("../programs/offload.c"));
pub const MPI_C: Source = Source("mpi.c", include_str!("../programs/mpi.c"));

#[derive(Clone)]
pub struct Compiler {
    /// The command, as in `ccache gcc`.
    pub words: Vec<String>,
    /// From `CPPFLAGS`, `CFLAGS` and the like.
    pub flags: Vec<String>,
    pub family: Option<Family>,
    pub is_cray_wrapper: bool,
}

/// A program in a scratch folder, which goes with it.
pub struct Built {
    folder: TempDir,
}

pub struct Failure {
    /// `compiling` or `linking`.
    pub stage: &'static str,
    pub ran: Ran,
}

impl Language {
    /// The variable that names its compiler, the one for its flags, Cray's wrapper, and the usual commands.
    fn conventions(self) -> (&'static str, &'static str, Option<&'static str>, &'static [&'static str]) {
        match self {
            Self::C => ("CC", "CFLAGS", Some("cc"), &["cc", "gcc", "clang", "icx", "nvc"]),
            Self::Cxx => ("CXX", "CXXFLAGS", Some("CC"), &["c++", "g++", "clang++", "icpx", "nvc++"]),
            Self::Fortran => ("FC", "FFLAGS", Some("ftn"), &["gfortran", "flang", "amdflang", "ifx", "nvfortran"]),
            Self::MpiC => ("MPICC", "CFLAGS", Some("cc"), &["mpicc"]),
            Self::MpiFortran => ("MPIFC", "FFLAGS", Some("ftn"), &["mpifort", "mpif90"]),
            Self::Hip => ("HIPCXX", "HIPFLAGS", None, &["hipcc"]),
            Self::Cuda => ("CUDACXX", "CUDAFLAGS", None, &["nvcc"]),
        }
    }
}

/// A variable's words, as a Makefile's shell would split them.
fn words_of(scene: &Scene, variable: &str) -> Vec<String> {
    let value = scene.env.get(variable).unwrap_or_default();
    shlex::split(value).unwrap_or_else(|| value.split_whitespace().map(String::from).collect())
}

impl Compiler {
    pub fn find(scene: &Scene, language: Language) -> Option<Self> {
        let (variable, of_flags, wrapper, usual) = language.conventions();
        let is_mpi = matches!(language, Language::MpiC | Language::MpiFortran);
        let has_wrappers = scene.env.get("PE_ENV").is_some() && (!is_mpi || has_cray_mpich(scene));
        let mut words = words_of(scene, variable);
        if words.is_empty() {
            let mut names = wrapper.filter(|_| has_wrappers).into_iter().chain(usual.iter().copied());
            words.push(names.find(|name| scene.which(name).is_some())?.into());
        }
        let known = words.iter().find_map(|word| Compilers::default().identify(scene, word));
        let is_c_like = !matches!(language, Language::Fortran | Language::MpiFortran | Language::Cuda);
        let flags = is_c_like.then_some("CPPFLAGS").into_iter().chain([of_flags]);
        Some(Self {
            words,
            flags: flags.flat_map(|name| words_of(scene, name)).collect(),
            family: known.as_ref().map(|known| known.family),
            is_cray_wrapper: known.is_some_and(|known| known.is_cray_wrapper),
        })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        // The log rules know compilers' messages in English.
        command.args(&self.words[1..]).args(&self.flags).env("LC_ALL", "C");
        command
    }

    pub fn is_gnu(&self) -> bool {
        self.family == Some(Family::Gnu)
    }

    /// For OpenMP, with offloading to `gpu`. Cray's wrappers take the GPU from a module, and GCC from its own build.
    pub fn openmp_flags(&self, gpu: Option<&GpuKind>) -> Vec<String> {
        match (self.family, gpu) {
            (Some(Family::Nvidia), Some(_)) => vec!["-mp=gpu".into()],
            (Some(Family::Nvidia), None) => vec!["-mp".into()],
            (Some(Family::Intel), _) => vec!["-qopenmp".into()],
            (Some(Family::Llvm), Some(gpu)) if !self.is_cray_wrapper => {
                vec!["-fopenmp".into(), format!("--offload-arch={}", gpu.target)]
            }
            _ => vec!["-fopenmp".into()],
        }
    }

    /// For Fortran; `None` if the compiler has no OpenACC.
    pub fn openacc_flag(&self) -> Option<&'static str> {
        match self.family? {
            Family::Cray => Some("-hacc"),
            Family::Gnu => Some("-fopenacc"),
            Family::Nvidia => Some("-acc"),
            Family::Llvm | Family::Intel => None,
        }
    }

    /// Compiles and links in two steps, as a build would. `flags` go to both.
    pub fn build(&self, prober: &Prober, source: Source, flags: &[String]) -> Result<Result<Built, Failure>> {
        let built = Built { folder: scratch_folder()? };
        let (folder, Source(name, text)) = (built.folder.path(), source);
        let (file, object) = (folder.join(name), folder.join("probe.o"));
        std::fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
        let (mut compile, mut link) = (self.command(), self.command());
        compile.args(flags).arg("-c").arg(file).arg("-o").arg(&object);
        link.args(flags).arg(object).arg("-o").arg(built.program());
        // nvcc refuses the host linker's flags.
        link.args(if name.ends_with(".cu") { Vec::new() } else { words_of(&prober.scene, "LDFLAGS") }).arg("-lm");
        for (stage, mut command) in [("compiling", compile), ("linking", link)] {
            // Clang leaves folders behind when it builds for a GPU.
            let ran = prober.run_tool(command.env("TMPDIR", folder));
            if !ran.finished.succeeded() {
                return Ok(Err(Failure { stage, ran: without_folder(ran, folder) }));
            }
        }
        Ok(Ok(built))
    }

    pub fn name(&self) -> String {
        command_line(&self.words)
    }
}

fn has_cray_mpich(scene: &Scene) -> bool {
    ["CRAY_MPICH_DIR", "CRAY_MPICH_VERSION", "MPICH_DIR"].iter().any(|name| scene.env.get(name).is_some())
}

/// The scratch folder is gone by the time that the messages are read, and differs from trial to trial.
pub fn without_folder(mut ran: Ran, folder: &Path) -> Ran {
    let folder = format!("{}/", folder.display());
    for text in [&mut ran.line, &mut ran.finished.stdout, &mut ran.finished.stderr] {
        *text = text.replace(&folder, "");
    }
    ran
}

impl Built {
    pub fn program(&self) -> std::path::PathBuf {
        self.folder.path().join("probe")
    }

    /// False where the scratch folder is mounted `noexec`.
    pub fn can_start_in_place(&self) -> bool {
        rustix::fs::access(self.program(), rustix::fs::Access::EXEC_OK).is_ok()
    }

    /// Memory is the second choice: HIP opens its program by name to read the kernels, and there it has none.
    pub fn run(&self, prober: &Prober, prepare: impl FnOnce(&mut Command)) -> Result<Ran> {
        if !self.can_start_in_place() {
            let bytes = std::fs::read(self.program()).context("the compiler reported success, and wrote no program")?;
            return prober.run_from_memory(&bytes, prepare);
        }
        let mut command = Command::new(self.program());
        prepare(&mut command);
        Ok(without_folder(prober.run_tool(&mut command), self.folder.path()))
    }
}

impl Failure {
    /// `what` is the program's name for the user, as in "Fortran".
    pub fn explain(&self, prober: &Prober, what: &str) -> Report {
        let Self { stage, ran } = self;
        let otherwise = prober.stopped("compiler/probe-stopped", &format!("The {what} test"), stage, ran);
        let mut report = prober.explain(&format!("{stage} the {what} test"), ran, otherwise);
        for finding in &mut report.findings {
            finding.evidence.push(Evidence::statement(format!("ran: {}", ran.line)));
        }
        report
    }
}
