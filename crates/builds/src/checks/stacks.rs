//! Compilers and libraries that do not belong together.

use std::path::Path;

use hpcdoctor_check::stack::check_versions;
use hpcdoctor_check::{Scene, mpi_family_of_soname};
use hpcdoctor_compile::{Compiler, Family};
use hpcdoctor_elf::Elf;
use hpcdoctor_inspect::{MPICH, OPEN_MPI};
use hpcdoctor_model::{Evidence, Facts, Report};
use hpcdoctor_stack::versions::agree;
use hpcdoctor_stack::{rocm_of, version_in_path};

use super::mentions::Mention;
use crate::build::Build;

/// The folders under which Cray keeps one build of a library for each compiler.
const CRAY_LIBRARIES: [&str; 7] =
    ["mpich", "hdf5", "hdf5-parallel", "netcdf", "netcdf-hdf5parallel", "parallel-netcdf", "libsci"];

pub fn check(scene: &Scene, build: &Build, mentions: &[Mention], report: &mut Report) {
    let compiler = leading_compiler(scene, build);
    let rocms: Vec<(String, &Mention)> =
        mentions.iter().filter_map(|mention| Some((rocm_version(scene, mention.path)?, mention))).collect();
    if let Some((one, first)) = rocms.first()
        && let Some((other, second)) = rocms.iter().find(|(other, _)| !agree(one, other))
    {
        let finding =
            scene.catalog.finding("build/mixes-rocm-releases", &Facts::default().with("one", one).with("other", other));
        report.add(
            finding.citing([
                first.cite().labelled(format!("ROCm {one}")),
                second.cite().labelled(format!("ROCm {other}")),
            ]),
        );
    }
    two_mpis(scene, mentions, report);
    for_other_compiler(scene, compiler.as_ref(), mentions, report);
    if let Some((rocm, mention)) = rocms.first() {
        pairings(scene, compiler.as_ref(), mentions, (rocm, mention), report);
    }
}

/// Fortran's comes first, since only Fortran cannot use another compiler's libraries at all.
fn leading_compiler(scene: &Scene, build: &Build) -> Option<(Compiler, bool, Evidence)> {
    let steps = || {
        build
            .steps
            .distinct()
            .map(|it| (hpcdoctor_compile::is_fortran(&it.source), it.options.program.clone(), &it.place))
    };
    // Spack and many projects name a Fortran compiler that they never use.
    let uses_fortran = build.steps.compilations.is_empty() || steps().any(|(is_fortran, ..)| is_fortran);
    let configured = build.configured().into_iter().filter(|it| uses_fortran || it.language != "Fortran");
    let configured = configured
        .filter_map(|it| Some((it.language == "Fortran", it.options(&build.folder).program, &it.compiler?.place)));
    let mut programs: Vec<_> = configured.chain(steps()).collect();
    programs.sort_by_key(|(is_fortran, ..)| !is_fortran);
    programs.dedup_by(|a, b| a.1 == b.1);
    programs.into_iter().take(8).find_map(|(is_fortran, program, place)| {
        Some((build.compilers.identify(scene, &program)?, is_fortran, place.cite(&program)))
    })
}

fn rocm_version(scene: &Scene, path: &Path) -> Option<String> {
    // `/opt/rocm` is a link to one release, and only the files can tell which.
    let unversioned = || path.ancestors().find(|folder| folder.ends_with("rocm")).filter(|_| scene.elsewhere.is_none());
    let named = || {
        ["rocm", "hip", "llvm-amdgpu"]
            .into_iter()
            .find_map(|name| version_in_path(path, name))
            .filter(|(top, _)| !is_above_a_package(path, top))
    };
    named().map(|(_, version)| version).or_else(|| rocm_of(&scene.fs, unversioned()?).version)
}

/// Sites file other packages under the ROCm or MPI that they were built with, as in `rocm/6.2.4/magma/2.8`.
fn is_above_a_package(path: &Path, top: &Path) -> bool {
    let below = path.strip_prefix(top).ok().and_then(|rest| rest.iter().next()?.to_str());
    below.is_some_and(|name| {
        !["bin", "lib", "include", "llvm", "hip", "roc", "share", "amdgcn", "hsa"]
            .iter()
            .any(|start| name.starts_with(start))
    })
}

/// MPICH and the libraries derived from it share one binary interface, and Open MPI has another.
fn mpi_of(scene: &Scene, path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_str()?;
    let of_file = || {
        let elf = Elf::open(&scene.fs, path).ok()?;
        elf.soname.iter().chain(&elf.needed).find_map(|soname| mpi_family_of_soname(soname))
    };
    let of_name = |part: &str| {
        let part = part.trim_start_matches("cray-").trim_start_matches("libhdf5_").trim_start_matches("lib");
        let (stem, rest) = part.split_at(part.find(['-', '.', '_']).unwrap_or(part.len()));
        let is_package = rest.is_empty()
            || rest.starts_with(".so")
            || rest == ".a"
            || rest[1..].starts_with(|c: char| c.is_ascii_digit());
        match &*stem.to_lowercase() {
            "openmpi" | "openmpi3" | "openmpi4" if is_package => Some(OPEN_MPI),
            "mpich" | "mvapich" | "mvapich2" if is_package => Some(MPICH),
            _ => None,
        }
    };
    let is_library = name.ends_with(".so") || name.contains(".so.");
    is_library.then(of_file).flatten().or_else(|| path.iter().rev().find_map(|part| of_name(part.to_str()?)))
}

fn two_mpis(scene: &Scene, mentions: &[Mention], report: &mut Report) {
    let mut mpis = mentions.iter().filter_map(|mention| Some((mpi_of(scene, mention.path)?, mention)));
    let unlike = mpis.next().and_then(|(one, first)| {
        Some([
            (one.to_owned(), first),
            mpis.find(|(other, _)| *other != one).map(|(other, second)| (other.to_owned(), second))?,
        ])
    });
    let mut releases = mentions.iter().filter_map(|mention| Some((cray_mpich(mention.path)?, mention)));
    let two_releases = || {
        let (one, first) = releases.next()?;
        let (other, second) = releases.find(|(other, _)| *other != one)?;
        Some([(format!("Cray MPICH {one}"), first), (format!("Cray MPICH {other}"), second)])
    };
    if let Some(pair) = unlike.or_else(two_releases) {
        let finding = scene
            .catalog
            .finding("build/mixes-mpi-libraries", &Facts::default().with("one", &pair[0].0).with("other", &pair[1].0));
        report.add(
            finding.citing(pair.iter().map(|(name, mention)| mention.cite().labelled(format!("goes with {name}")))),
        );
    }
}

fn cray_mpich(path: &Path) -> Option<String> {
    let (top, version) = version_in_path(path, "mpich")?;
    ["ofi", "ucx", "gtl"].iter().any(|part| path.starts_with(top.join(part))).then_some(version)
}

/// The library that `path` belongs to, and the compiler that it was built for.
fn built_for(path: &Path) -> Option<(String, Family)> {
    let of_cray = CRAY_LIBRARIES.iter().find_map(|name| {
        let (top, _) = version_in_path(path, name)?;
        let mut below = path.strip_prefix(top).ok()?.iter().filter(|part| *part != "ofi" && *part != "ucx");
        Some((format!("cray-{name}"), Family::named(below.next()?.to_str()?)?))
    });
    // EasyBuild: `HDF5/1.14.3-cpeGNU-24.03`.
    let of_easybuild = || {
        path.ancestors().find_map(|folder| {
            let family =
                folder.file_name()?.to_str()?.split('-').find_map(|part| Family::named(part.strip_prefix("cpe")?))?;
            Some((folder.parent()?.file_name()?.to_string_lossy().into(), family))
        })
    };
    of_cray.or_else(of_easybuild)
}

fn for_other_compiler(
    scene: &Scene,
    compiler: Option<&(Compiler, bool, Evidence)>,
    mentions: &[Mention],
    report: &mut Report,
) {
    let libraries: Vec<_> = mentions.iter().filter_map(|mention| Some((built_for(mention.path)?, mention))).collect();
    // Sites tell users of hipcc and amdclang to link whichever Cray MPICH is loaded.
    let binding = compiler.filter(|(compiler, is_fortran, _)| *is_fortran || compiler.family != Family::Llvm);
    let of_library =
        || libraries.first().map(|((name, family), mention)| (*family, format!("{name} for {family}"), mention.cite()));
    let Some((family, rest, evidence)) =
        binding.map(|(it, _, evidence)| (it.family, it.to_string(), evidence.clone())).or_else(of_library)
    else {
        return;
    };
    let mut reported = Vec::new();
    for ((library, other), mention) in libraries.iter().filter(|((_, other), _)| *other != family) {
        if !reported.contains(&library) {
            reported.push(library);
            let values = Facts::default().with("library", library).with("built_for", other).with("rest", &rest);
            let cited = [mention.cite().labelled(format!("for {other}")), evidence.clone().labelled(&rest)];
            report.add(scene.catalog.finding("build/library-for-other-compiler", &values).citing(cited));
        }
    }
}

/// Looks CCE and Cray MPICH up against the build's ROCm.
fn pairings(
    scene: &Scene,
    compiler: Option<&(Compiler, bool, Evidence)>,
    mentions: &[Mention],
    (rocm, mention): (&str, &Mention),
    report: &mut Report,
) {
    let mut facts = Facts::default();
    let mut record = |name: &str, version: String, evidence: Evidence| {
        facts.set(name, version);
        facts.cite(name, evidence);
    };
    record("rocm", rocm.into(), mention.cite());
    if let Some((Compiler { family: Family::Cray, version: Some(version), .. }, _, evidence)) = compiler {
        record("cce", version.to_string(), evidence.clone());
    }
    // Only the GPU transport library ties Cray MPICH to a ROCm.
    let mut transports = mentions.iter().filter(|it| it.path.iter().any(|part| part == "gtl"));
    if let Some((version, transport)) = transports.find_map(|it| Some((cray_mpich(it.path)?, it))) {
        record("cray_mpich", version, transport.cite());
    }
    check_versions(&scene.catalog, &facts).findings.into_iter().for_each(|finding| report.add(finding));
}
