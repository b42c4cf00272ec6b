//! Where a machine or an image keeps its libraries, and which of them are an MPI.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use hpcdoctor_check::{Scene, mpi_family};
use hpcdoctor_fs::Fs;
use hpcdoctor_stack::version_in_path;

use crate::LIBRARY_PATH;
use crate::apptainer::lines_of;

const BUILT_IN: [&str; 8] = [
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
];
/// Distributions and vendors give the one MPICH ABI several names.
const MPICH_NAMES: [[&str; 2]; 2] = [["libmpi.so.12", "libmpich.so.12"], ["libmpifort.so.12", "libmpichfort.so.12"]];
const MOST_SYSTEM_FOLDERS: usize = 1000;
const OPEN_MPI_NAME: &str = "libmpi.so.40";
const CRAY_NAME: &str = "libmpi_cray.so.12";
const CRAY_ABI_FOLDER: &str = "lib-abi-mpich";

/// The folders that `ldconfig` reads, each once.
pub fn system_folders(fs: &Fs) -> Vec<PathBuf> {
    let parts = Path::new("/etc/ld.so.conf.d");
    let files = fs.names_in(parts).into_iter().filter(|name| name.ends_with(".conf")).map(|name| parts.join(name));
    let lines = files.chain(["/etc/ld.so.conf".into()]).flat_map(|file| lines_of(fs, &file));
    let mut seen = HashSet::default();
    let is_new = |folder: &PathBuf| fs.metadata(folder).is_ok_and(|it| seen.insert(it.id));
    lines
        .filter(|line| line.starts_with('/'))
        .take(MOST_SYSTEM_FOLDERS)
        .chain(BUILT_IN.map(String::from))
        .map(PathBuf::from)
        .filter(is_new)
        .collect()
}

/// Whether a folder holds a distribution's C library and all the rest, and so must not be bound whole.
pub fn is_distributions(folder: &Path) -> bool {
    BUILT_IN.iter().any(|own| folder == *own)
}

/// The folders that the environment names: the search path, Cray's, and those beside an `mpiexec` on `PATH`.
pub fn chosen_folders(scene: &Scene) -> Vec<PathBuf> {
    let listed = [LIBRARY_PATH, "CRAY_LD_LIBRARY_PATH"].into_iter().flat_map(|name| scene.env.list(name));
    let prefix = scene.which("mpiexec").and_then(|path| Some(path.parent()?.parent()?.to_owned()));
    let beside = prefix.iter().flat_map(|prefix| ["lib", "lib64"].map(|name| prefix.join(name)));
    listed.map(|folder| scene.absolute(folder)).chain(beside.filter(|folder| !is_distributions(folder))).collect()
}

/// Where a scene's programs may find a library, the likeliest first.
pub fn all_folders(scene: &Scene) -> Vec<PathBuf> {
    [chosen_folders(scene), system_folders(&scene.fs)].concat()
}

/// The names under which the same library may be found, its own first.
pub fn aliases(name: &str) -> impl Iterator<Item = &str> {
    let group = MPICH_NAMES.iter().find(|group| group.contains(&name));
    std::iter::once(name).chain(group.into_iter().flatten().copied().filter(move |other| *other != name))
}

pub fn is_fortran_binding(name: &str) -> bool {
    MPICH_NAMES[1].contains(&name) || name.starts_with("libmpi_mpifh.") || name.starts_with("libmpi_usempi")
}

#[derive(Clone)]
pub struct Mpi {
    pub path: PathBuf,
    /// "MPICH" or "Open MPI"
    pub family: &'static str,
    pub is_crays: bool,
    /// Such as "Cray MPICH 8.1.31".
    pub title: String,
}

impl Mpi {
    pub fn at(scene: &Scene, path: &Path) -> Option<Self> {
        let family = mpi_family(scene.load(path).ok()?.program())?;
        let real = scene.fs.canonicalize(path).ok()?;
        let is_crays = real.iter().any(|part| part == CRAY_ABI_FOLDER)
            || real.starts_with("/opt/cray")
            || real.ends_with(CRAY_NAME);
        let version = ["mpich", "openmpi"].iter().find_map(|name| version_in_path(&real, name));
        let title = [is_crays.then_some("Cray"), Some(family), version.as_ref().map(|(_, version)| version.as_str())];
        Some(Self {
            path: path.into(),
            family,
            is_crays,
            title: title.into_iter().flatten().collect::<Vec<_>>().join(" "),
        })
    }

    /// The MPIs in these folders, in order. Of Cray MPICH, the build that goes by MPICH's names.
    pub fn among<'a>(scene: &'a Scene, folders: &'a [PathBuf]) -> impl Iterator<Item = Self> + 'a {
        let in_folder = |folder: &PathBuf| {
            let names = [OPEN_MPI_NAME, MPICH_NAMES[0][0], MPICH_NAMES[0][1]];
            let plain =
                names.into_iter().filter(|name| scene.loader.may_hold(folder, name)).map(|name| folder.join(name));
            plain.chain(crays_for_containers(scene, folder)).collect::<Vec<_>>()
        };
        folders.iter().flat_map(in_folder).filter_map(|path| Self::at(scene, &path))
    }

    /// The GPU transport library of this Cray MPICH: `hsa` or `cuda`.
    pub fn gtl(&self, scene: &Scene, kind: &str) -> Option<PathBuf> {
        let real = scene.fs.canonicalize(&self.path).ok().filter(|_| self.is_crays)?;
        real.ancestors().map(|top| top.join(format!("gtl/lib/libmpi_gtl_{kind}.so.0"))).find(|it| scene.fs.exists(it))
    }
}

/// Images are built with GCC, so the `gnu` build is the one whose Fortran bindings suit them.
fn crays_for_containers(scene: &Scene, folder: &Path) -> Option<PathBuf> {
    let real = match folder.iter().any(|part| part == "ofi") {
        true => scene.fs.canonicalize(folder).ok()?,
        false if scene.loader.may_hold(folder, CRAY_NAME) => {
            scene.fs.canonicalize(&folder.join(CRAY_NAME)).ok()?.parent()?.into()
        }
        false => return None,
    };
    let gnu = real.ancestors().nth(3)?.join("gnu");
    let builds =
        scene.fs.names_in(&gnu).into_iter().rev().map(|name| gnu.join(name)).chain(real.parent().map(PathBuf::from));
    builds.map(|build| build.join(CRAY_ABI_FOLDER).join(MPICH_NAMES[0][0])).find(|path| scene.fs.exists(path))
}
