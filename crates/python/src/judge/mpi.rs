//! The MPI that a package was built with, against the one that the job loads and the launcher that starts it.

use std::path::{Path, PathBuf};

use hpcdoctor_check::{mpi_family, mpi_family_of_soname};
use hpcdoctor_elf::Slot;
use hpcdoctor_inspect::{MPICH, OPEN_MPI};
use hpcdoctor_model::text::file_name;
use hpcdoctor_model::{EnvChange, Evidence, Fact, Facts, Finding, Fix, Report};

use super::process::Assembly;
use super::{Covered, Run, caused, soften};
use crate::imports::{Cause, Need, Reached};

/// Packages that are used with MPI, each with the module that is linked with it.
pub const BINDINGS: [(&str, &str); 4] =
    [("mpi4py", "MPI"), ("petsc4py", "PETSc"), ("slepc4py", "SLEPc"), ("h5py", "h5")];
/// How the names of modules start, in lower case, with the product and its ABI.
const MODULES: [(&str, &str, &str); 8] = [
    ("cray-mpich", "Cray MPICH", MPICH),
    ("mpich", MPICH, MPICH),
    ("mvapich", "MVAPICH", MPICH),
    ("impi", "Intel MPI", MPICH),
    ("intel-mpi", "Intel MPI", MPICH),
    ("intel-oneapi-mpi", "Intel MPI", MPICH),
    ("openmpi", OPEN_MPI, OPEN_MPI),
    ("hpcx", "HPC-X", OPEN_MPI),
];

/// An MPI that the job has chosen.
struct SiteMpi {
    product: &'static str,
    family: &'static str,
    how: Evidence,
}

/// A package's MPI library.
struct Linked<'a> {
    by: &'a Reached,
    family: &'static str,
    /// With links resolved. `None` if it is not found.
    file: Option<PathBuf>,
    how: Evidence,
}

pub fn check(run: &Run, assembly: &Assembly, report: &mut Report) -> Vec<Covered> {
    let mut covered = Vec::new();
    if let Some(cause) = run.imports.lacks_mpi.as_ref().filter(|cause| cause.need != Need::Optional) {
        report.add(without_library(run, cause));
    }
    for linked in linked(run, assembly) {
        let sites = of_site(run);
        let finding = match sites.iter().find(|site| site.family == linked.family) {
            None if !sites.is_empty() => Some(other_mpi(run, &linked, &sites[0])),
            site => own_mpi(run, &linked, site),
        };
        let Some(mut finding) = finding else { continue };
        finding.fixes.push(rebuild(run, linked.by.package()));
        let finding = caused(finding, &linked.by.cause);
        if linked.file.is_none() {
            let (package, rules) = (linked.by.package().into(), Some(&["loader/missing-library"][..]));
            covered.push(Covered { package, severity: finding.severity, rules });
        }
        report.add(finding);
    }
    covered
}

/// One for each package that calls MPI.
fn linked<'a>(run: &Run, assembly: &Assembly<'a>) -> Vec<Linked<'a>> {
    let (process, mut found) = (&assembly.process, Vec::<Linked>::new());
    let family_of = |slot: Slot| match slot {
        Slot::Loaded(index) => mpi_family(&process.objects[index]),
        Slot::Unmet(index) => mpi_family_of_soname(&process.unmet[index].name),
    };
    if process.order.iter().all(|slot| family_of(*slot).is_none()) {
        return found;
    }
    for &(extension, by) in assembly.extensions.iter().filter(|(_, by)| by.cause.need != Need::Optional) {
        let calls_mpi = || {
            let elf = run.scene.loader.file(extension);
            elf.is_ok_and(|elf| elf.imports().any(|symbol| symbol.name.starts_with(b"MPI_")))
        };
        if found.iter().any(|known| known.by.package() == by.package()) || !(is_binding(by.package()) || calls_mpi()) {
            continue;
        }
        let mpi = assembly.needs_of(extension).into_iter().find_map(|slot| Some((slot, family_of(slot)?)));
        let Some((slot, family)) = mpi else { continue };
        let (file, how) = match slot {
            Slot::Loaded(index) => {
                let path = &process.objects[index].path;
                let real = run.scene.fs.canonicalize(path).unwrap_or_else(|_| path.clone());
                let how = format!("{} loads {}", by.name, real.display());
                (Some(real), how)
            }
            Slot::Unmet(index) => {
                (None, format!("{} needs {}, which is not found", by.name, process.unmet[index].name))
            }
        };
        found.push(Linked { by, family, file, how: Evidence::about(extension, how) });
    }
    found
}

fn is_binding(package: &str) -> bool {
    BINDINGS.iter().any(|(name, _)| *name == package)
}

/// By the loaded modules, or else by the first MPI on LD_LIBRARY_PATH that is not the environment's own.
fn of_site(run: &Run) -> Vec<SiteMpi> {
    let (scene, mut found) = (run.scene, Vec::new());
    for module in scene.env.list("LOADEDMODULES") {
        let name = module.to_lowercase();
        let is_named = |start: &str| name.strip_prefix("mpi/").unwrap_or(&name).starts_with(start);
        if let Some(&(_, product, family)) = MODULES.iter().find(|(start, ..)| is_named(start)) {
            found.push(SiteMpi { product, family, how: Evidence::statement(format!("module {module} is loaded")) });
        }
    }
    let folders = scene.env.list("LD_LIBRARY_PATH").map(|folder| scene.absolute(folder));
    let names = ["libmpi.so.40", "libmpi.so.12", "libmpich.so.12"];
    let mut chosen =
        folders.filter(|folder| !run.python.owns(folder) && !folder.starts_with("/usr/lib/x86_64-linux-gnu"));
    let on_path = chosen.find_map(|folder| {
        let name = names.into_iter().find(|name| scene.fs.exists(&folder.join(name)))?;
        let family = mpi_family_of_soname(name)?;
        let how = Evidence::about(folder.join(name), format!("{}/{name} is on LD_LIBRARY_PATH", folder.display()));
        Some(SiteMpi { product: family, family, how })
    });
    if found.is_empty() { Vec::from_iter(on_path) } else { found }
}

/// The launcher, unless there is none or it came with the library.
fn foreign_launcher<'a>(run: &Run<'a>, linked: &Linked) -> Option<&'a str> {
    let launcher = run.scene.launcher.first()?;
    let real = run.scene.which(launcher).and_then(|path| run.scene.fs.canonicalize(&path).ok());
    let prefix = real.as_deref().and_then(|real| real.ancestors().nth(2));
    let name = file_name(launcher);
    let is_its =
        name.starts_with("mpi") && prefix.zip(linked.file.as_ref()).is_some_and(|(top, it)| it.starts_with(top));
    (!is_its).then_some(name)
}

fn other_mpi(run: &Run, linked: &Linked, site: &SiteMpi) -> Finding {
    let package = linked.by.package();
    let values = Facts::default().with("package", package).with("built", linked.family).with("loaded", site.product);
    let mut finding = run.finding("mpi/package-for-other-mpi", values).citing([linked.how.clone(), site.how.clone()]);
    let mut settings = run.scene.launcher.iter().map(String::as_str).chain(run.scene.env.get("SLURM_MPI_TYPE"));
    let doubt = match foreign_launcher(run, linked) {
        _ if linked.file.is_none() => None,
        None => Some("it works with its own MPI's mpirun, though perhaps not over the fast network"),
        Some(_) if package == "h5py" || !is_binding(package) => Some("it matters only if the package starts MPI"),
        Some(_)
            if settings.any(|word| word.contains("pmix") == (linked.family == OPEN_MPI) && word.contains("pmi")) =>
        {
            Some("the launcher is told to speak the PMI that this MPI expects")
        }
        Some(launcher) => {
            finding.evidence.push(Evidence::statement(format!("it is started by {launcher}, which is not its own")));
            None
        }
    };
    doubt.into_iter().for_each(|why| soften(&mut finding, why));
    finding
}

/// An MPI that conda or pip installed, where the site's is needed to reach the scheduler or the network.
fn own_mpi(run: &Run, linked: &Linked, site: Option<&SiteMpi>) -> Option<Finding> {
    let environment = run.scene.fs.canonicalize(run.python.environment()?).ok()?;
    let file = linked.file.as_ref().filter(|file| run.python.owns(file) || file.starts_with(&environment))?;
    let is_cray = site.is_some_and(|site| site.product == "Cray MPICH");
    let launcher = foreign_launcher(run, linked).filter(|name| is_cray || !name.starts_with("mpi"))?;
    let installer = if file.starts_with(&run.python.base) { "conda's" } else { "a wheel's" };
    let values = Facts::default().with("package", linked.by.package()).with("installer", installer);
    let mut finding =
        run.finding("mpi/environment-own-mpi", values.with("built", linked.family).with("launcher", launcher));
    finding.evidence.extend([Some(linked.how.clone()), site.map(|site| site.how.clone())].into_iter().flatten());
    if let Some(folder) = cray_abi_folder(run).filter(|_| linked.family == MPICH) {
        let change = EnvChange::prepend("LD_PRELOAD", folder.join("libmpi.so.12").to_string_lossy());
        finding.fixes.push(Fix::environment("put Cray MPICH, which has the same ABI, in its place", vec![change]));
    }
    // Importing h5py does not start MPI.
    (linked.by.package() != "h5py").then_some(finding)
}

fn without_library(run: &Run, cause: &Cause) -> Finding {
    let mut finding = run.finding("mpi/mpi4py-mismatch", Facts::default());
    let tried = "this mpi4py is a wheel that opens libmpi.so, libmpi.so.12 or libmpi.so.40, and none is found";
    finding.evidence.push(Evidence::statement(tried));
    let change = |folder: PathBuf| vec![EnvChange::prepend("LD_LIBRARY_PATH", folder.to_string_lossy())];
    let crays =
        cray_abi_folder(run).map(|folder| Fix::environment("offer it Cray MPICH under that name", change(folder)));
    finding.fixes = crays.into_iter().chain([rebuild(run, "mpi4py")]).collect();
    if let Fact::Unknown(why) = run.scene.env.fact("LD_LIBRARY_PATH") {
        soften(&mut finding, &format!("LD_LIBRARY_PATH is not known: {why}"));
    }
    caused(finding, cause)
}

fn cray_abi_folder(run: &Run) -> Option<PathBuf> {
    let folder = Path::new(run.scene.env.get("CRAY_MPICH_DIR")?).join("lib-abi-mpich");
    run.scene.fs.exists(&folder.join("libmpi.so.12")).then_some(folder)
}

pub fn rebuild(run: &Run, package: &str) -> Fix {
    let is_cray = of_site(run).iter().any(|site| site.product == "Cray MPICH");
    let summary = format!("with the job's modules loaded, build {package} against the site's MPI");
    let settings = match (package, is_cray) {
        ("mpi4py", true) => "MPICC='cc -shared'",
        ("mpi4py", false) => "MPICC=mpicc",
        ("h5py", true) => "HDF5_MPI=ON CC=cc",
        ("h5py", false) => "HDF5_MPI=ON CC=mpicc",
        _ => return Fix::advice(summary),
    };
    let from_source = format!("--no-binary={package}");
    let install = run.pip(&["install", "--force-reinstall", "--no-deps", "--no-cache-dir", &from_source, package]);
    Fix::command(summary, format!("{settings} {install}"))
}
