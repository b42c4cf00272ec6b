//! What a file was built with.

mod compilers;
mod cpu;
mod runtimes;

use std::io;

use serde::Serialize;

pub use self::cpu::{Cpu, March};
use crate::elf::Elf;
use crate::{Depth, GpuCode};

/// Further compilers or `-march` options of one file are not listed.
const MOST_DISTINCT: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Provenance {
    /// Without the compilers of start-up objects.
    pub built_with: Vec<Compiler>,
    pub linker: Option<String>,
    pub mpi: Option<Component>,
    /// Cray's GPU transport library, if the file itself needs it.
    pub gtl: Option<String>,
    /// The version is the major alone where only a soname tells it.
    pub rocm: Option<Component>,
    pub cuda: Option<Component>,
    pub openmp: Option<OpenMp>,
    pub gasnet: Option<Gasnet>,
    pub cpu: Cpu,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Compiler {
    /// One of the constants of this type, or another name.
    pub compiler: &'static str,
    pub version: Option<String>,
    /// Those that the file shows: `C`, `C++` or `Fortran`. Often none.
    pub languages: Vec<&'static str>,
    /// The text in the file that tells.
    pub evidence: String,
}

impl Compiler {
    pub const CCE: &str = "Cray CCE";
    pub const GCC: &str = "GCC";
    pub const AMD_CLANG: &str = "AMD Clang";
    pub const CLANG: &str = "Clang";
    pub const NVIDIA_HPC: &str = "NVIDIA HPC";
    pub const INTEL_FORTRAN: &str = "Intel Fortran";
    pub const NVCC: &str = "nvcc";
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Component {
    pub name: &'static str,
    pub version: Option<String>,
    /// The text in the file that tells.
    pub evidence: String,
}

/// The runtime that the file needs, or that it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OpenMp {
    /// `LLVM`, `GNU`, `Cray`, `Intel` or `NVIDIA`.
    pub name: &'static str,
    pub soname: String,
    /// Known only from the runtime's own file.
    pub ompt: Option<bool>,
}

/// A GASNet that is linked into the file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gasnet {
    pub version: Option<String>,
    /// In lower case, as in `ofi`.
    pub conduit: Option<String>,
    /// The libfabric providers that its ofi conduit accepts, separated by spaces.
    pub providers: Option<String>,
    /// Its whole configuration string.
    pub configuration: Option<String>,
}

impl Provenance {
    pub(crate) fn absorb(&mut self, other: Provenance) {
        other.built_with.into_iter().for_each(|compiler| compilers::add(&mut self.built_with, compiler));
        self.mpi = self.mpi.take().or(other.mpi);
        self.rocm = self.rocm.take().or(other.rocm);
        self.cuda = self.cuda.take().or(other.cuda);
        self.gasnet = self.gasnet.take().or(other.gasnet);
        self.cpu.absorb(other.cpu);
    }
}

pub(crate) fn of(elf: &Elf, gpu: &GpuCode, depth: Depth) -> io::Result<Provenance> {
    let records = compilers::Records::read(elf, depth)?;
    let names = Names::read(elf, depth)?;
    let toolkit = gpu.images().find_map(|image| image.toolkit.as_deref());
    Ok(Provenance {
        built_with: records.compilers(elf, &names, toolkit),
        linker: records.comments.iter().find_map(|line| line.strip_prefix("Linker: ")).map(before_remark),
        mpi: runtimes::mpi(elf, &names, depth)?,
        gtl: elf.needs("libmpi_gtl_").map(String::from),
        rocm: runtimes::rocm(elf, &records.comments),
        cuda: runtimes::cuda(elf, toolkit),
        openmp: runtimes::openmp(elf)?,
        gasnet: runtimes::gasnet(elf, &names, depth)?,
        cpu: Cpu::read(elf, &records.producers)?,
    })
}

/// Symbols that show what was compiled or linked into a file. None at [`Depth::Quick`].
struct Names(Vec<String>);

impl Names {
    const GFORTRAN: &[&str] =
        &["_gfortran_set_args", "_gfortran_st_write", "_gfortran_runtime_error", "_gfortran_stop_"];
    const GASNET: &[&str] = &["gasneti_IdentString_libraryConfig", "gasnetc_exit"];
    const MPI: &[&str] = &["MPII_Version_string", "MPIR_Init_thread", "MPII_Init_thread", "ompi_mpi_init"];

    fn read(elf: &Elf, depth: Depth) -> io::Result<Self> {
        let table = if elf.has(".strtab") { ".strtab" } else { ".dynstr" };
        let runtimes = compilers::RUNTIMES.iter().map(|(symbols, ..)| *symbols);
        let needles = Vec::from_iter(runtimes.chain([Self::GFORTRAN, Self::GASNET, Self::MPI])).concat();
        Ok(Self(if depth >= Depth::Full { elf.strings_in(&[table], &needles)? } else { Vec::new() }))
    }

    fn one_of(&self, starts: &[&str]) -> Option<&str> {
        self.0.iter().map(String::as_str).find(|name| starts.iter().any(|start| name.starts_with(start)))
    }
}

fn before_remark(text: &str) -> String {
    text.split(" (").next().unwrap_or(text).trim().into()
}

/// The dotted number that follows `lead` in `text`.
fn version_after(text: &str, lead: &str) -> Option<String> {
    text.match_indices(lead).find_map(|(at, _)| leading_version(text[at + lead.len()..].trim_start()))
}

fn leading_version(text: &str) -> Option<String> {
    let number = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.trim_end_matches('.');
    number.starts_with(|c: char| c.is_ascii_digit()).then(|| number.into())
}

/// The version in the first of the file's library folders that has one after any of `leads`, and that folder.
fn version_in_folders<'a>(elf: &'a Elf, leads: &[&str]) -> Option<(String, &'a str)> {
    let of_folder = |folder: &'a String| Some((leads.iter().find_map(|lead| version_after(folder, lead))?, &**folder));
    elf.dynamic.folders.iter().find_map(of_folder)
}
