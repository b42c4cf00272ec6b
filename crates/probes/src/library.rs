//! Which library a program would get, and how a child gets the same one.

use std::path::Path;

use anyhow::{Context, Result};
use hpcdoctor_check::{Scene, check_program};
use hpcdoctor_elf::{Loaded, Process, Slot, Via};
use hpcdoctor_model::{Evidence, Finding, Fix, Layer, Report};

/// Stands for any program that has no search path of its own.
const PLAIN_PROGRAM: &str = "/bin/sh";
/// A child has these already, and cannot take a second copy.
const GLIBC: [&str; 6] = ["ld", "libc.", "libdl.", "libm.", "libpthread.", "librt."];

pub struct Library {
    pub process: Process,
    index: usize,
}

/// The process of `program`, or else of one that leaves every choice to the environment.
pub fn process_of(scene: &Scene, program: Option<&Path>) -> Result<Process> {
    let program = program.unwrap_or(Path::new(PLAIN_PROGRAM));
    scene.load(program).with_context(|| program.display().to_string())
}

/// What `check` has against the loading of a file. No fix counts as tried.
pub fn loader_errors(scene: &Scene, file: &Path) -> Report {
    let findings = check_program(scene, file).unwrap_or_default().findings.into_iter();
    let untried = |finding: Finding| Finding {
        fixes: finding.fixes.iter().map(|fix| Fix { verified: false, ..fix.clone() }).collect(),
        ..finding
    };
    findings.filter(|finding| finding.is_error() && finding.layer == Layer::Loader).map(untried).collect()
}

impl Library {
    /// The first in the process that passes the test.
    pub fn among(process: &Process, is_it: impl Fn(&Loaded) -> bool) -> Option<Self> {
        let (index, _) = process.scope().find(|(_, loaded)| is_it(loaded))?;
        Some(Self { process: process.clone(), index })
    }

    /// What `dlopen(name)` would give the program.
    pub fn opened(scene: &Scene, process: &Process, name: &str) -> Option<Self> {
        Self { process: process.clone(), index: 0 }.opens(scene, name)
    }

    /// What `dlopen(name)` would give this library.
    pub fn opens(&self, scene: &Scene, name: &str) -> Option<Self> {
        let process = scene.loader.open_in(self.process.clone(), self.index, name);
        Some(Self { index: process.answering_to(name)?, process })
    }

    pub fn file(&self) -> &Loaded {
        &self.process.objects[self.index]
    }

    pub fn path(&self) -> String {
        self.file().path.display().to_string()
    }

    /// Its path, and how the loader comes by it.
    pub fn origin(&self) -> String {
        format!("{}, through {}", self.path(), self.process.describe(self.file().via))
    }

    pub fn evidence(&self) -> Evidence {
        Evidence::about(&self.file().path, format!("loaded: {}", self.origin()))
    }

    /// What a child must open, in order, to have the files that the program has.
    ///
    /// Only the program's own search path needs making up for. The rest is left to the real loader, so
    /// that what a launcher adds to `LD_LIBRARY_PATH` counts.
    pub fn to_open(&self) -> Vec<String> {
        let mut below = Vec::new();
        self.collect(self.index, &mut vec![self.index], &mut below);
        let name = |index: &usize| {
            let loaded = &self.process.objects[*index];
            let is_glibc = GLIBC.iter().any(|start| loaded.soname().starts_with(start));
            match loaded.via {
                Via::Rpath(owner) | Via::Runpath(owner) if below.contains(&owner) || is_glibc => None,
                Via::Rpath(_) | Via::Runpath(_) | Via::Program | Via::Path => Some(loaded.path.display().to_string()),
                _ => (*index == self.index).then(|| loaded.name.clone()),
            }
        };
        below.iter().filter_map(name).collect()
    }

    /// Each library comes after those that it needs.
    fn collect(&self, index: usize, seen: &mut Vec<usize>, order: &mut Vec<usize>) {
        for need in &self.process.objects[index].needs {
            if let Slot::Loaded(needed) = need.met_by
                && !seen.contains(&needed)
            {
                seen.push(needed);
                self.collect(needed, seen, order);
            }
        }
        order.push(index);
    }
}
