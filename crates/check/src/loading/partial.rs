//! Trees that describe a node, such as a copy of its `/sys` and `/opt`, and hold no system to run a program on.

use std::path::Path;

use hpcdoctor_elf::Process;
use hpcdoctor_fs::Fs;
use hpcdoctor_model::Report;
use hpcdoctor_model::text::listing;

use super::places::places;
use super::{Fault, libraries, symbols};
use crate::Scene;

const COMPILER_RUNTIMES: [&str; 10] = [
    "ld-",
    "libc.",
    "libm.",
    "libdl.",
    "librt.",
    "libpthread.",
    "libgcc_s.",
    "libstdc++.",
    "libgfortran.",
    "libquadmath.",
];
/// These compare the files that are there, and so hold whatever else is missing.
const ABOUT_PRESENT_FILES: [&str; 2] = ["loader/shadowed-library", "loader/missing-version"];

pub fn is_partial_tree(fs: &Fs) -> bool {
    let has_loader = |folder| fs.names_in(Path::new(folder)).iter().any(|name| name.starts_with("ld-"));
    let has = |path| fs.exists(Path::new(path));
    ["/sys", "/proc", "/opt"].into_iter().any(has) && !has("/bin/sh") && !["/lib64", "/lib"].into_iter().any(has_loader)
}

/// Whether every library that was not found is one that can bring no part of the GPU or MPI stack.
pub(crate) fn lacks_only_runtimes(process: &Process) -> bool {
    process.unmet.iter().all(|unmet| COMPILER_RUNTIMES.iter().any(|start| unmet.name.starts_with(start)))
}

/// A library counts as missing only if the tree has it off the search path, or has another major version.
pub(super) fn faults<'a>(scene: &Scene, process: &'a Process, report: &mut Report) -> Vec<Fault<'a>> {
    let places = places(scene, process);
    let is_left_out = |name: &&str| {
        let unmet = process.unmet.iter().find(|unmet| unmet.name == *name);
        !places.iter().any(|place| scene.fs.exists(&place.join(name)))
            && unmet.is_none_or(|unmet| libraries::other_major(scene, process, unmet).is_none())
    };
    let (left_out, mut faults): (Vec<_>, Vec<_>) =
        libraries::faults(scene, process).into_iter().partition(|it| it.absent_library().filter(is_left_out).is_some());
    if !left_out.is_empty() {
        let names = listing(left_out.iter().filter_map(Fault::absent_library), 4);
        report.leave_unchecked(format!("the need for {names}"), "the tree that --root names has no system libraries");
    }
    if lacks_only_runtimes(process) {
        let found = symbols::faults(scene, process, process.unbound(), &mut Report::default()).into_iter();
        faults.extend(found.filter(|fault| ABOUT_PRESENT_FILES.contains(&fault.finding.rule.as_str())));
    }
    faults
}
