//! Which compiler a command runs, found out without running it.

use std::fmt;
use std::path::Path;

use hpcdoctor_check::Scene;
use hpcdoctor_model::Version;
use hpcdoctor_model::text::file_name;
use hpcdoctor_stack::Software;

use crate::{Settings, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gnu,
    Cray,
    /// Clang and both Flangs, AMD's among them.
    Llvm,
    Nvidia,
    Intel,
}

impl Family {
    /// From CMake's compiler ID, `PE_ENV`, or the folder that Cray keeps a library's build in.
    pub fn named(word: &str) -> Option<Self> {
        Some(match word.to_ascii_lowercase().as_str() {
            "gnu" => Self::Gnu,
            "cray" | "crayclang" => Self::Cray,
            "amd" | "aocc" | "clang" | "flang" | "llvmflang" | "rocmclang" => Self::Llvm,
            "nvidia" | "nvhpc" | "pgi" => Self::Nvidia,
            "intel" | "intelllvm" => Self::Intel,
            _ => return None,
        })
    }

    fn of_program(name: &str) -> Option<Self> {
        name.split('-').find_map(|part| {
            Some(match part {
                "gcc" | "g++" | "gfortran" => Self::Gnu,
                "crayftn" | "craycc" | "crayCC" | "craycxx" => Self::Cray,
                "clang" | "clang++" | "flang" | "amdclang" | "amdclang++" | "amdflang" | "hipcc" => Self::Llvm,
                "nvfortran" | "nvc" | "nvc++" | "pgfortran" | "pgf90" => Self::Nvidia,
                "ifx" | "ifort" | "icx" | "icpx" | "icc" | "icpc" => Self::Intel,
                _ => return None,
            })
        })
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gnu => "GCC",
            Self::Cray => "CCE",
            Self::Llvm => "AMD's or LLVM's compiler",
            Self::Nvidia => "NVIDIA's compiler",
            Self::Intel => "Intel's compiler",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Compiler {
    pub family: Family,
    pub version: Option<Version>,
    /// `cc`, `CC` or `ftn`, which run whatever the loaded modules select.
    pub is_cray_wrapper: bool,
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{} {version}", self.family),
            None => self.family.fmt(f),
        }
    }
}

/// What CMake found out about the compiler of each language, where there is such a record.
#[derive(Default)]
pub struct Compilers {
    pub record: Settings,
}

impl Compilers {
    pub const LANGUAGES: [&str; 5] = ["Fortran", "CXX", "C", "HIP", "CUDA"];

    /// Reads `CMakeFiles/VERSION/CMakeLANGUAGECompiler.cmake`; of the newest CMake, unless `cache` names one.
    pub fn recorded_in(scene: &Scene, build: &Path, cache: &Settings) -> Self {
        let files = build.join("CMakeFiles");
        let named = ["MAJOR", "MINOR", "PATCH"]
            .map(|part| cache.value(&format!("CMAKE_CACHE_{part}_VERSION")).unwrap_or_default())
            .join(".");
        let versions = scene.fs.names_in(&files).into_iter().filter(|name| !name.ends_with(".dir"));
        let versions = versions.filter_map(|name| Some((name.starts_with(&named), Version::parse(&name)?, name)));
        let Some((.., version)) = versions.max() else { return Self::default() };
        let read =
            |language| Text::read(&scene.fs, &files.join(&version).join(format!("CMake{language}Compiler.cmake"))).ok();
        Self {
            record: Settings(
                Self::LANGUAGES.into_iter().filter_map(read).flat_map(|text| Settings::from_cmake(&text).0).collect(),
            ),
        }
    }

    pub fn of_language(&self, language: &str) -> Option<Compiler> {
        let value = |suffix: &str| self.record.value(&format!("CMAKE_{language}_COMPILER_{suffix}"));
        Some(Compiler {
            // For CUDA the ID is that of nvcc, which is no host compiler.
            family: Family::named(value("ID").filter(|_| language != "CUDA")?)?,
            version: value("VERSION").and_then(Version::parse),
            is_cray_wrapper: value("WRAPPER") == Some("CrayPrgEnv"),
        })
    }

    pub fn identify(&self, scene: &Scene, program: &str) -> Option<Compiler> {
        let is_recorded = |language: &&str| self.record.value(&format!("CMAKE_{language}_COMPILER")) == Some(program);
        let recorded = Self::LANGUAGES.into_iter().filter(is_recorded).find_map(|language| self.of_language(language));
        recorded.or_else(|| by_name(scene, program)).or_else(|| by_name(scene, &behind_mpi_wrapper(scene, program)?))
    }

    /// The Fortran compiler that the loaded modules or `FC` select.
    pub fn loaded(scene: &Scene) -> Option<Compiler> {
        behind_cray_wrapper(scene).or_else(|| Self::default().identify(scene, scene.env.get("FC")?.split(' ').next()?))
    }
}

fn behind_cray_wrapper(scene: &Scene) -> Option<Compiler> {
    let software = Software::read(None, &scene.env);
    let named = software.prgenv.and_then(|prgenv| Family::named(prgenv.value.split('-').next()?));
    let family = named.or(software.cce.as_ref().map(|_| Family::Cray))?;
    let version = match family {
        Family::Cray => software.cce,
        Family::Gnu => software.gcc,
        _ => None,
    };
    Some(Compiler {
        family,
        version: version.and_then(|version| Version::parse(&version.value)),
        is_cray_wrapper: true,
    })
}

fn by_name(scene: &Scene, program: &str) -> Option<Compiler> {
    let found = scene.which(program).unwrap_or_else(|| program.into());
    let name = found.file_name()?.to_str()?;
    if name == "ftn" || program == "CC" || found.iter().any(|part| part == "craype") {
        return behind_cray_wrapper(scene);
    }
    let real = scene.fs.canonicalize(&found).unwrap_or_else(|_| found.clone());
    let family = Family::of_program(name).or_else(|| Family::of_program(real.file_name()?.to_str()?))?;
    // `gfortran-12`, `gcc/12.2.0/bin/gfortran` and `cce-17.0.1-HASH/bin/crayftn` all hold the version.
    let after = |names: &[&str]| {
        let parts: Vec<&str> = real.to_str()?.split(['/', '-']).collect();
        parts.windows(2).rev().filter(|pair| names.contains(&pair[0])).find_map(|pair| Version::parse(pair[1]))
    };
    let version = match family {
        Family::Gnu => after(&["gcc", "g++", "gfortran"]),
        Family::Cray => after(&["cce"]).or_else(|| Version::parse(&Software::read(None, &scene.env).cce?.value)),
        _ => None,
    };
    Some(Compiler { family, version, is_cray_wrapper: false })
}

/// MPICH's wrappers are scripts that start by setting `FC`, `CC` or `CXX`.
fn behind_mpi_wrapper(scene: &Scene, program: &str) -> Option<String> {
    let path = scene.which(program).filter(|_| file_name(program).starts_with("mpi"))?;
    let script = Text::read(&scene.fs, &path).ok().filter(|script| script.content.starts_with("#!"))?;
    let settings = Settings::from_shell(&script, &script.content);
    let setting = settings.0.iter().find(|setting| ["FC", "CC", "CXX"].contains(&&*setting.name))?;
    Some(scene.env.get(&format!("MPICH_{}", setting.name)).unwrap_or(&setting.value).split(' ').next()?.into())
}
