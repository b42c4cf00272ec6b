//! The compilers that made a file, apart from those that made the start-up code linked into it.

use std::io;

use hpcdoctor_model::Version;

use super::{Compiler, MOST_DISTINCT, Names, leading_version, version_after, version_in_folders};
use crate::Depth;
use crate::elf::Elf;

/// What stands before the version in `.comment` or in a producer, the compiler, and the language if that tells it.
/// The first that fits counts.
const MARKS: &[(&str, &str, Option<&str>)] = &[
    ("Cray clang version", Compiler::CCE, None),
    ("Cray Fortran : Version", Compiler::CCE, Some("Fortran")),
    ("AMD clang version", Compiler::AMD_CLANG, None),
    ("AMD flang version", "AMD Flang", Some("Fortran")),
    ("clang version", Compiler::CLANG, None),
    ("flang version", "Flang", Some("Fortran")),
    ("F90 Flang -", "Classic Flang", Some("Fortran")),
    ("NVC++", Compiler::NVIDIA_HPC, None),
    ("NVFORTRAN", Compiler::NVIDIA_HPC, Some("Fortran")),
    ("PGF90 ", "PGI", Some("Fortran")),
    ("Intel(R) Fortran", Compiler::INTEL_FORTRAN, Some("Fortran")),
    (
        "Fortran Intel(R) 64 Compiler for applications running on Intel(R) 64, Version",
        Compiler::INTEL_FORTRAN,
        Some("Fortran"),
    ),
    (
        "Fortran Intel(R) 64 Compiler Classic for applications running on Intel(R) 64, Version",
        Compiler::INTEL_FORTRAN,
        Some("Fortran"),
    ),
    ("applications running on Intel(R) 64, Version", "Intel Classic", None),
    ("oneAPI DPC++/C++ Compiler", "Intel oneAPI", None),
    ("rustc version", "rustc", None),
];

/// Compilers that leave no mark without `-g`, by how the symbols of their runtimes start. Those of Fortran come first.
pub(super) const RUNTIMES: &[(&[&str], &str, Option<&str>)] = &[
    (
        &["for_set_reentrancy", "for_write_seq_", "for_stop_core", "for_alloc_allocatable"],
        Compiler::INTEL_FORTRAN,
        Some("Fortran"),
    ),
    (&["pghpf_init", "pgf90io_"], Compiler::NVIDIA_HPC, Some("Fortran")),
    (&["__intel_new_feature_proc_init", "__intel_new_proc_init"], "Intel", None),
    (&["__pgi_data_section_start"], Compiler::NVIDIA_HPC, None),
];

/// GCC's producers go on with the standard's year, as in `GNU C++17 12.2.0 -O2`.
const GNU_PRODUCERS: &[(&str, &str)] = &[("GNU C++", "C++"), ("GNU Fortran", "Fortran"), ("GNU C", "C")];

/// What CCE's own support objects give as their version.
const NO_VERSION: &str = "0.0.0.0";
const MOST_COMMENT_BYTES: u64 = 1 << 20;

pub struct Records {
    pub comments: Vec<String>,
    /// From debug information and `-frecord-gcc-switches`, without those of start-up code.
    pub producers: Vec<String>,
}

impl Records {
    pub fn read(elf: &Elf, depth: Depth) -> io::Result<Self> {
        let text = elf.section(".comment").map(|it| elf.content(it)?.head(MOST_COMMENT_BYTES)).transpose()?;
        let lines = text.iter().flat_map(|text| text.split(|byte| *byte == 0)).filter(|line| !line.is_empty());
        let mut seen = std::collections::HashSet::new();
        let lines = lines.filter(|line| seen.insert(*line)).take(MOST_DISTINCT);
        let comments = lines.map(|line| String::from_utf8_lossy(line).trim().into()).collect();
        let mut producers = Vec::new();
        if depth >= Depth::Full {
            // A string table holds each producer once, however many units there are.
            let debug = if elf.has(".debug_str") { ".debug_str" } else { ".debug_info" };
            let marks = MARKS.iter().map(|(mark, ..)| *mark).chain(GNU_PRODUCERS.iter().map(|(mark, _)| *mark));
            let needles: Vec<&str> = marks.chain([" -march="]).collect();
            producers = elf.strings_in(&[debug, ".GCC.command.line"], &needles)?;
            producers.retain(|producer| !(elf.is_linked() && is_start_up(producer)));
        }
        Ok(Self { comments, producers })
    }

    pub(super) fn compilers(&self, elf: &Elf, names: &Names, cuda_toolkit: Option<&str>) -> Vec<Compiler> {
        let mut found = Vec::new();
        for line in self.comments.iter().chain(&self.producers) {
            if let Some(compiler) = marked(line).or_else(|| gnu_producer(line)) {
                add(&mut found, compiler);
            }
        }
        settle_cce(elf, &mut found);
        add_by_runtime(names, &mut found);
        let gfortran = names.one_of(Names::GFORTRAN);
        let lines = self.gcc_lines(elf);
        // Every linked file has GCC's lines, from start-up objects. They count if nothing else made it.
        if found.iter().all(|it| it.compiler == Compiler::GCC) || !elf.is_linked() {
            lines.iter().for_each(|gcc| add(&mut found, gcc.clone()));
        }
        if let Some(symbol) = gfortran
            .filter(|_| !found.iter().any(|it| it.compiler == Compiler::GCC && it.languages.contains(&"Fortran")))
        {
            let version = lines.iter().max_by_key(|gcc| version_of(gcc)).and_then(|gcc| gcc.version.clone());
            add(
                &mut found,
                Compiler { compiler: Compiler::GCC, version, languages: vec!["Fortran"], evidence: symbol.into() },
            );
        }
        // Clang too has NVIDIA's assembler make its cubins.
        if let Some(release) = cuda_toolkit.filter(|_| found.iter().all(|it| it.compiler == Compiler::GCC)) {
            found.insert(
                0,
                Compiler::new(Compiler::NVCC, Some(release.into()), None, "the release recorded in its GPU code"),
            );
        }
        found
    }

    /// SUSE's and Red Hat's C libraries leave their own, older compiler: first, or beside one of another make.
    fn gcc_lines(&self, elf: &Elf) -> Vec<Compiler> {
        let gcc = |line: &String| {
            let version =
                line.strip_prefix("GCC: ")?.match_indices(") ").find_map(|(at, _)| leading_version(&line[at + 7..]));
            Some(Compiler::new(Compiler::GCC, version, None, line))
        };
        let all: Vec<Compiler> = self.comments.iter().filter_map(gcc).collect();
        let is_c_librarys = |index: usize, line: &Compiler| {
            let maker = ["SUSE", "Red Hat"].into_iter().find(|maker| line.evidence.contains(maker));
            let mut newer = all.iter().filter(|other| version_of(other) > version_of(line));
            maker.is_some_and(|maker| newer.any(|other| index == 0 || !other.evidence.contains(maker)))
        };
        let own = all.iter().enumerate().filter(|(index, line)| !(elf.is_linked() && is_c_librarys(*index, line)));
        let mut lines: Vec<Compiler> = own.map(|(_, line)| line.clone()).collect();
        // NVIDIA builds the runtime that nvcc links in on Red Hat.
        let has_cuda_runtime = elf.is_linked() && elf.has(".nv_fatbin") && elf.needs("libcudart").is_none();
        if has_cuda_runtime && lines.len() > 1 && lines.last().is_some_and(|last| last.evidence.contains("Red Hat")) {
            lines.pop();
        }
        lines
    }
}

impl Compiler {
    fn new(compiler: &'static str, version: Option<String>, language: Option<&'static str>, evidence: &str) -> Self {
        Self { compiler, version, languages: Vec::from_iter(language), evidence: evidence.trim().into() }
    }
}

/// Adds a compiler, or only its languages if it is there.
pub fn add(found: &mut Vec<Compiler>, new: Compiler) {
    match found.iter_mut().find(|known| known.compiler == new.compiler && known.version == new.version) {
        Some(known) => {
            known.languages.extend(new.languages);
            known.languages.sort_unstable();
            known.languages.dedup();
        }
        None => found.push(new),
    }
    found.truncate(MOST_DISTINCT);
}

fn version_of(compiler: &Compiler) -> Option<Version> {
    Version::parse(compiler.version.as_deref()?)
}

/// glibc and libgcc are built with options that programs do not use.
fn is_start_up(producer: &str) -> bool {
    producer.contains("-fbuilding-libgcc")
        || producer.contains("-fgnu89-inline") && producer.contains("-frounding-math")
}

fn marked(line: &str) -> Option<Compiler> {
    MARKS
        .iter()
        .find_map(|(mark, name, language)| Some(Compiler::new(name, Some(version_after(line, mark)?), *language, line)))
}

fn gnu_producer(line: &str) -> Option<Compiler> {
    let (rest, language) =
        GNU_PRODUCERS.iter().find_map(|(mark, language)| Some((line.strip_prefix(mark)?, *language)))?;
    let version = leading_version(rest.split_once(' ')?.1)?;
    Some(Compiler::new(Compiler::GCC, Some(version), Some(language), line.split(" -").next()?))
}

fn add_by_runtime(names: &Names, found: &mut Vec<Compiler>) {
    for &(symbols, name, language) in RUNTIMES {
        let explains =
            |it: &Compiler| it.compiler != Compiler::GCC && language.is_none_or(|its| it.languages.contains(&its));
        if let Some(symbol) = names.one_of(symbols).filter(|_| !found.iter().any(explains)) {
            let version = found.iter().find(|it| it.compiler == name).and_then(|it| it.version.clone());
            add(found, Compiler::new(name, version, language, symbol));
        }
    }
}

/// CCE's Fortran leaves no version of its own without `-g`, but its driver records the runtime's folder.
fn settle_cce(elf: &Elf, found: &mut Vec<Compiler>) {
    let is_cce = |compiler: &Compiler| compiler.compiler == Compiler::CCE;
    let unversioned = found.iter().position(|it| is_cce(it) && it.version.as_deref() == Some(NO_VERSION));
    let sign =
        unversioned.map(|index| found.remove(index).evidence).or_else(|| elf.needs("libcsup.so").map(String::from));
    if let Some(sign) = sign.filter(|_| !found.iter().any(is_cce)) {
        let (version, folder) = version_in_folders(elf, &["/cce/", "/cce-"]).unzip();
        found.push(Compiler::new(Compiler::CCE, version, None, folder.unwrap_or(&sign)));
    }
}
