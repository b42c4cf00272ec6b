//! What a binary was built with, and the GPU code that it holds.
//!
//! Only the parts that answer the question are read, by position, so a file's size hardly matters.

mod archive;
mod elf;
mod gpu;
mod kernels;
mod mpi_name;
mod provenance;
mod region;
mod target;

use std::io;

use hpcdoctor_fs::File;
use serde::Serialize;

use crate::elf::Elf;
pub use crate::gpu::{Bundle, Format, GpuCode, Image, ImageKind, Variant};
pub use crate::kernels::{Kernel, Occupancy};
pub use crate::mpi_name::{MPICH, MpiName, OPEN_MPI};
pub use crate::provenance::{Compiler, Component, Cpu, Gasnet, March, OpenMp, Provenance};
use crate::region::{Region, invalid};
pub use crate::target::{Target, Vendor};

/// How much to read. Each depth includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Headers, `.comment` and the tables of GPU code: a few small reads, fit for every library of a process.
    Quick,
    /// Also symbol names, the producers in debug information and embedded version strings.
    Full,
    /// Also each kernel's use of registers and memory.
    Kernels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    Program,
    Library,
    Object,
    Archive,
    /// A code object, cubin, bundle, fatbin or bitcode with no host code around it.
    GpuCode,
}

#[derive(Clone, Debug)]
pub struct Inspection {
    pub kind: FileKind,
    pub provenance: Provenance,
    pub gpu: GpuCode,
}

/// Fails if the file is no binary or its headers are damaged. Damaged GPU code goes to [`GpuCode::unread`].
pub fn inspect(file: &File, depth: Depth) -> io::Result<Inspection> {
    let region = Region::of(file);
    if !archive::is_archive(&region.head(8)?) {
        return inspect_one(&region, depth);
    }
    let mut whole = Inspection { kind: FileKind::Archive, provenance: Provenance::default(), gpu: GpuCode::default() };
    for (name, member) in archive::members(&region)? {
        match inspect_one(&member, depth) {
            Ok(part) => {
                whole.provenance.absorb(part.provenance);
                whole.gpu.absorb_member(&name, part.gpu);
            }
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {}
            Err(error) => whole.gpu.unread.push(format!("{name}: {error}")),
        }
    }
    Ok(whole)
}

fn inspect_one(region: &Region, depth: Depth) -> io::Result<Inspection> {
    let head = region.head(64)?;
    if gpu::is_bare(&head) {
        let gpu = gpu::of_bare_file(region, depth);
        let provenance = match head.starts_with(elf::MAGIC) {
            true => provenance::of(&Elf::parse(region)?, &gpu, depth)?,
            false => Provenance::default(),
        };
        let kind = if gpu.bundles.is_empty() { FileKind::Object } else { FileKind::GpuCode };
        return Ok(Inspection { kind, provenance, gpu });
    }
    if !head.starts_with(elf::MAGIC) {
        return Err(io::Error::new(io::ErrorKind::Unsupported, what_else(&head)));
    }
    let elf = Elf::parse(region)?;
    let kind = elf.kind().ok_or_else(|| invalid("a core dump or the like; give the program itself"))?;
    let gpu = gpu::of_host_file(&elf, depth);
    Ok(Inspection { kind, provenance: provenance::of(&elf, &gpu, depth)?, gpu })
}

fn what_else(head: &[u8]) -> &'static str {
    match head {
        [] => "the file is empty",
        [b'#', b'!', ..] => "a script, not a binary; give the program that it starts, or use `hpcdoctor check`",
        _ if head.starts_with(b"!<thin>") => "a thin archive, which only names its objects; give those objects",
        _ if [&b"/* GNU ld"[..], b"INPUT", b"GROUP"].iter().any(|start| head.starts_with(start)) => {
            "a linker script; give the library that it names"
        }
        _ => "not a program, library, object, archive or GPU code object",
    }
}

/// Whether the file both holds the name of this variable and calls a function that sets variables.
pub fn may_set_variable(file: &File, name: &str) -> io::Result<bool> {
    let elf = Elf::parse(&Region::of(file))?;
    let names_it = || Ok(!elf.strings_in(&[".rodata"], &[name])?.is_empty());
    if elf.strings_in(&[".dynstr"], &["setenv", "putenv"])?.is_empty() { Ok(false) } else { names_it() }
}
