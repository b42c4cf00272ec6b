//! Two of something in one process that should have one: MPIs, OpenMP runtimes, ROCms, major versions.

use std::collections::BTreeMap;

use hpcdoctor_elf::{Loaded, Process, Slot};
use hpcdoctor_inspect::{MPICH, MpiName, OPEN_MPI};
use hpcdoctor_model::text::listing;
use hpcdoctor_model::{Evidence, Fact, Facts, Finding, Severity};

use crate::Scene;

const OPENMP_RUNTIMES: [&str; 5] = ["libgomp", "libomp", "libiomp5", "libcraymp", "libnvomp"];
const ROCM_RUNTIMES: [&str; 2] = ["libamdhip64", "libhsa-runtime64"];

pub(super) fn findings(scene: &Scene, process: &Process) -> Vec<Finding> {
    let those = |test: &dyn Fn(&Loaded) -> bool| process.libraries().filter(|loaded| test(loaded)).collect::<Vec<_>>();
    let mut groups = vec![
        ("loader/duplicate-mpi", those(&|loaded| mpi_family(loaded).is_some())),
        ("loader/duplicate-openmp", those(&|loaded| OPENMP_RUNTIMES.contains(&unbundled_stem(loaded)))),
        ("loader/duplicate-rocm", rocms(scene, process)),
    ];
    groups.retain(|(_, libraries)| libraries.len() > 1);

    let mut by_stem: BTreeMap<&str, Vec<&Loaded>> = BTreeMap::new();
    for loaded in process.libraries().filter(|loaded| loaded.soname().contains(".so.")) {
        by_stem.entry(stem(loaded)).or_default().push(loaded);
    }
    by_stem.retain(|name, versions| {
        let is_told = |(_, told): &(_, Vec<&Loaded>)| told.iter().any(|loaded| stem(loaded) == *name);
        let differs = |other: &&Loaded| other.soname() != versions[0].soname() && !are_kept_apart(versions[0], other);
        versions.iter().any(differs) && !groups.iter().any(is_told)
    });
    groups.extend(by_stem.into_values().map(|versions| ("loader/duplicate-library", versions)));
    groups.into_iter().map(|(rule, libraries)| finding(scene, process, rule, &libraries)).collect()
}

/// Symbol versions of their own send each caller to the one that it was linked with, as for OpenSSL 1.1 and 3.
fn are_kept_apart(one: &Loaded, other: &Loaded) -> bool {
    // Every library may have the linker's own symbols, such as `_end`.
    let is_taken_by = |library: &Loaded, from: &Loaded| {
        from.elf.exports().any(|symbol| symbol.version.is_some() && library.elf.satisfies(&symbol))
    };
    let is_versioned =
        |library: &Loaded| library.elf.knows_symbols() && library.elf.versions_defined().next().is_some();
    is_versioned(one) && is_versioned(other) && !is_taken_by(one, other) && !is_taken_by(other, one)
}

fn finding(scene: &Scene, process: &Process, rule: &str, libraries: &[&Loaded]) -> Finding {
    let mut values = Facts::default();
    values.insert("libraries", Fact::Known(libraries.iter().map(|loaded| loaded.soname().into()).collect()));
    let clashes = rule == "loader/duplicate-mpi" && have_clashing_callers(process, libraries);
    if clashes {
        values.set("clash", true);
    }
    let evidence = libraries.iter().map(|loaded| {
        let users = listing(users_of(process, loaded).map(Loaded::file_name), 3);
        let reason = if users.is_empty() { "preloaded".into() } else { format!("needed by {users}") };
        Evidence::about(&loaded.path, format!("{}, {reason}", loaded.path.display()))
    });
    let finding = scene.catalog.finding(rule, &values).citing(evidence);
    Finding { severity: if clashes { Severity::Error } else { finding.severity }, ..finding }
}

fn users_of<'a>(process: &'a Process, library: &'a Loaded) -> impl Iterator<Item = &'a Loaded> {
    let is_it = move |slot: Slot| matches!(slot, Slot::Loaded(index) if std::ptr::eq(&process.objects[index], library));
    process.scope().map(|(_, user)| user).filter(move |user| user.needs.iter().any(|need| is_it(need.met_by)))
}

/// Whether code that was compiled for one MPI's ABI has its calls bound to the other's.
fn have_clashing_callers(process: &Process, libraries: &[&Loaded]) -> bool {
    libraries.iter().any(|meant| {
        let is_only_for_it = |user: &&Loaded| {
            libraries
                .iter()
                .filter(|other| mpi_family(other) != mpi_family(meant))
                .all(|other| users_of(process, other).all(|its| !std::ptr::eq(its, *user)))
        };
        let calls = users_of(process, meant)
            .filter(is_only_for_it)
            .flat_map(|user| user.elf.imports())
            .filter(|symbol| symbol.name.starts_with(b"MPI_"));
        let mut families = calls.filter_map(|symbol| mpi_family(&process.objects[process.supplier_of(&symbol)?]));
        families.any(|family| Some(family) != mpi_family(meant))
    })
}

/// [`OPEN_MPI`] or [`MPICH`], whose ABI an MPI library has; `None` for any other library.
pub fn mpi_family(loaded: &Loaded) -> Option<&'static str> {
    let name = MpiName::of(loaded.soname()).filter(|name| name.is_main())?;
    Some(if loaded.elf.defines("ompi_mpi_comm_world") { OPEN_MPI } else { name.family().unwrap_or(MPICH) })
}

/// The same, where only the name is at hand.
pub fn mpi_family_of_soname(soname: &str) -> Option<&'static str> {
    MpiName::of(soname)?.family()
}

/// One library from each ROCm release, where there are two HIP or HSA runtimes or two `rocm-X.Y.Z` folders.
fn rocms<'a>(scene: &Scene, process: &'a Process) -> Vec<&'a Loaded> {
    let named =
        |runtime: &&str| process.libraries().filter(|loaded| unbundled_stem(loaded) == *runtime).collect::<Vec<_>>();
    let runtimes = ROCM_RUNTIMES.iter().map(named).max_by_key(Vec::len).unwrap_or_default();
    if runtimes.len() != 1 {
        return runtimes;
    }
    let install = |loaded: &Loaded| {
        let real = scene.fs.canonicalize(&loaded.path).ok()?;
        let is_release = |part: &&str| part.strip_prefix("rocm-").and_then(hpcdoctor_model::Version::parse).is_some();
        // Spack names the folders of packages such as rocm-smi-lib otherwise.
        real.iter().filter_map(|part| part.to_str()).find(is_release).map(String::from)
    };
    let is_rocm = |loaded: &&Loaded| {
        ["libamd", "libhsa", "libhip", "libroc", "librccl", "libMIOpen"]
            .iter()
            .any(|start| loaded.soname().starts_with(start))
    };
    let mut installs: BTreeMap<String, &Loaded> = BTreeMap::new();
    for loaded in process.libraries().filter(is_rocm) {
        install(loaded).into_iter().for_each(|name| _ = installs.entry(name).or_insert(loaded));
    }
    installs.into_values().collect()
}

fn stem(loaded: &Loaded) -> &str {
    loaded.soname().split(".so").next().unwrap_or_default()
}

/// Without the hash that a wheel adds, as in `libgomp-a34b3233.so.1`.
fn unbundled_stem(loaded: &Loaded) -> &str {
    let is_hash = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    stem(loaded).rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map_or(stem(loaded), |(name, _)| name)
}
