//! Copies of ROCm, CUDA, MPI and libfabric, and the routes by which an environment reaches them.

use std::fmt;
use std::path::{Path, PathBuf};

use hpcdoctor_fs::Fs;
use hpcdoctor_model::{Env, Version};

use crate::node::value;
use crate::software::Module;

#[derive(Clone, Debug, PartialEq)]
pub struct Install {
    /// Such as `ROCm` or `Open MPI`.
    pub product: &'static str,
    pub version: Option<String>,
    /// The top of the installation, with symlinks resolved.
    pub root: Option<PathBuf>,
    pub route: Route,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    Variable(&'static str),
    /// With its version.
    Module(String),
    /// The first of that name on `PATH`.
    Command(&'static str),
    /// The first of that name on `LD_LIBRARY_PATH`.
    Library(&'static str),
    /// Where the system keeps it, which counts when nothing else is found.
    System,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "{name}"),
            Self::Module(name) => write!(f, "module {name}"),
            Self::Command(name) => write!(f, "{name} on PATH"),
            Self::Library(name) => write!(f, "{name} on LD_LIBRARY_PATH"),
            Self::System => write!(f, "system default"),
        }
    }
}

/// How to find one product.
pub(crate) struct Product {
    name: &'static str,
    variables: &'static [&'static str],
    modules: &'static [&'static str],
    command: Option<&'static str>,
    library: &'static str,
    system: &'static [&'static str],
    /// The names before its version in paths, as in `rocm-6.2.4` or `rocm/6.2.4`.
    folders: &'static [&'static str],
    /// The version, given the top of an installation.
    version_file: fn(&Fs, &Path) -> Option<String>,
}

pub(crate) const ROCM: Product = Product {
    name: "ROCm",
    variables: &["ROCM_PATH", "CRAY_ROCM_PATH", "CRAY_ROCM_PREFIX", "HIP_PATH"],
    modules: &["rocm", "amd", "amd-mixed", "rocmcc"],
    command: Some("hipcc"),
    library: "libamdhip64.so",
    system: &["/opt/rocm"],
    folders: &["rocm", "hip"],
    version_file: |fs, root| Some(value(fs, root.join(".info/version"))?.split('-').next()?.into()),
};

pub(crate) const CUDA: Product = Product {
    name: "CUDA",
    variables: &["CUDA_HOME", "CUDA_PATH", "CRAY_CUDATOOLKIT_DIR"],
    modules: &["cuda", "CUDA", "cudatoolkit", "cudatoolkit-standalone"],
    command: Some("nvcc"),
    library: "libcudart.so",
    system: &["/usr/local/cuda"],
    folders: &["cuda", "cudatoolkit"],
    version_file: |fs, root| {
        let text = value(fs, root.join("version.json"))?;
        Some(text.split_once("\"cuda\"")?.1.split_once("\"version\"")?.1.split('"').nth(1)?.into())
    },
};

pub(crate) const LIBFABRIC: Product = Product {
    name: "libfabric",
    variables: &[],
    modules: &["libfabric"],
    command: None,
    library: "libfabric.so.1",
    system: &["/usr/lib64/libfabric.so.1", "/usr/lib/x86_64-linux-gnu/libfabric.so.1"],
    folders: &["libfabric"],
    version_file: |_, _| None,
};

pub(crate) const CRAY_MPICH: Product = Product {
    name: "Cray MPICH",
    variables: &["CRAY_MPICH_ROOTDIR"],
    modules: &["cray-mpich", "cray-mpich-abi", "cray-mpich-ucx"],
    command: None,
    library: "libmpi_cray.so.12",
    system: &["/opt/cray/pe/lib64/libmpi_cray.so.12"],
    folders: &["mpich"],
    version_file: |_, _| None,
};

pub(crate) const OPEN_MPI: Product = Product {
    name: "Open MPI",
    variables: &[],
    modules: &["openmpi", "OpenMPI"],
    command: Some("ompi_info"),
    library: "libmpi.so.40",
    system: &[],
    folders: &["openmpi"],
    version_file: |_, _| None,
};

pub(crate) const MPICH: Product = Product {
    name: "MPICH",
    variables: &[],
    modules: &["mpich", "MPICH"],
    command: Some("mpiexec.hydra"),
    library: "libmpi.so.12",
    system: &[],
    folders: &["mpich"],
    version_file: |_, _| None,
};

impl Product {
    /// Every route, the one that compilers follow first. Without `fs`, paths are judged by their names.
    pub(crate) fn reachable(&self, fs: Option<&Fs>, env: &Env) -> Vec<Install> {
        let by_variable = self.variables.iter().filter_map(|name| {
            let path = Path::new(env.get(name).filter(|path| path.starts_with('/'))?);
            Some(self.install_at(fs, path, Route::Variable(name)))
        });
        let by_module =
            Module::loaded(env).filter(|module| self.modules.contains(&module.name)).map(|module| Install {
                product: self.name,
                // NVIDIA's SDK names its toolkits `SDK_CUDA`, as in `24.11_12.6`.
                version: match module.version.rsplit_once('_') {
                    Some((_, cuda)) if module.name == "cudatoolkit" => Some(cuda.into()),
                    _ => Some(module.version.into()),
                }
                .filter(|version: &String| Version::parse(version).is_some()),
                root: None,
                route: Route::Module(module.to_string()),
            });
        let first_on = |list: &str, file: &str, route: Route| {
            let is_there = |path: &PathBuf| match fs {
                // An installation for running has only the numbered name.
                Some(fs) => {
                    let has_numbered = |folder| fs.names_in(folder).iter().any(|name| name.starts_with(file));
                    let may_be_numbered = file.ends_with(".so") && self.versioned(path).is_some();
                    fs.exists(path) || (may_be_numbered && path.parent().is_some_and(has_numbered))
                }
                None => self.is_in_usual_place(path),
            };
            let folders = env.list(list).filter(|folder| folder.starts_with('/'));
            Some(self.install_at(fs, &folders.map(|folder| Path::new(folder).join(file)).find(is_there)?, route))
        };
        let mut found: Vec<Install> = by_variable.chain(by_module).collect();
        found.extend(self.command.and_then(|command| first_on("PATH", command, Route::Command(command))));
        found.extend(first_on("LD_LIBRARY_PATH", self.library, Route::Library(self.library)));
        if let Some(fs) = fs.filter(|_| found.is_empty()) {
            let path = self.system.iter().map(Path::new).find(|path| fs.exists(path));
            found.extend(path.map(|path| self.install_at(Some(fs), path, Route::System)));
        }
        found
    }

    /// The installation that a file or folder belongs to.
    fn install_at(&self, fs: Option<&Fs>, path: &Path, route: Route) -> Install {
        let real = fs.and_then(|fs| fs.canonicalize(path).ok()).unwrap_or_else(|| path.components().collect());
        let above = || real.ancestors().take(5).filter(|folder| folder.parent().is_some());
        let stamped = fs.and_then(|fs| above().find_map(|root| Some((root, (self.version_file)(fs, root)?))));
        let (root, version) = match stamped.or_else(|| self.versioned(&real)) {
            Some((root, version)) => (root, Some(version)),
            None => {
                let is_part = |folder: &&Path| ["bin", "lib", "lib64"].iter().any(|name| folder.ends_with(name));
                (above().find(is_part).and_then(Path::parent).unwrap_or(&real), None)
            }
        };
        Install { product: self.name, version, root: Some(root.into()), route }
    }

    /// Whether a file would be in a place such as `/opt/rocm-6.2.4/bin`. Elsewhere such a folder may hold what was
    /// built with that release, as `aws-ofi-rccl/rocm-6.2.4/lib` does.
    fn is_in_usual_place(&self, file: &Path) -> bool {
        let top = self.versioned(file).map(|(top, _)| top).filter(|top| file.ancestors().nth(2) == Some(*top));
        top.is_some_and(|top| self.system.iter().any(|usual| Path::new(usual).parent() == top.parent()))
    }

    fn versioned<'a>(&self, path: &'a Path) -> Option<(&'a Path, String)> {
        self.folders.iter().find_map(|folder| version_in_path(path, folder))
    }
}

/// The folder in `path` that is named `NAME-VERSION` or `NAME/VERSION`, and that version.
pub fn version_in_path<'a>(path: &'a Path, name: &str) -> Option<(&'a Path, String)> {
    // A large build names tens of thousands of paths, and few have any version.
    let has_number = path.as_os_str().as_encoded_bytes().windows(2).any(|it| it[0].is_ascii_digit() && it[1] == b'.');
    if !has_number {
        return None;
    }
    path.ancestors().find_map(|folder| {
        let own = folder.file_name()?.to_str()?;
        let is_inside =
            || folder.parent().and_then(Path::file_name).is_some_and(|above| above.eq_ignore_ascii_case(name));
        let rest =
            own.strip_prefix(name).and_then(|rest| rest.strip_prefix('-')).or_else(|| is_inside().then_some(own))?;
        // Spack's hashes and EasyBuild's toolchains follow a dash.
        let version = rest.split('-').next()?;
        (version.contains('.') && Version::parse(version).is_some()).then(|| (folder, version.into()))
    })
}

/// The ROCm that a file belongs to. A HIP runtime outside any ROCm tree is told by its file name.
pub fn rocm_of(fs: &Fs, file: &Path) -> Install {
    let install = ROCM.install_at(Some(fs), file, Route::System);
    Install { version: install.version.or_else(|| release_in_name(fs, file, ROCM.library)), ..install }
}

/// The CUDA toolkit that a file belongs to.
pub fn cuda_of(fs: &Fs, file: &Path) -> Install {
    let install = CUDA.install_at(Some(fs), file, Route::System);
    Install { version: release_in_name(fs, file, CUDA.library).or(install.version), ..install }
}

/// `MAJOR.MINOR` from a name such as `libamdhip64.so.6.2.60204`.
fn release_in_name(fs: &Fs, file: &Path, library: &str) -> Option<String> {
    let real = fs.canonicalize(file).ok()?;
    let numbers = real.file_name()?.to_str()?.strip_prefix(library)?.strip_prefix('.')?;
    let version = Version::parse(numbers).filter(|_| numbers.matches('.').count() > 1)?;
    Some(format!("{}.{}", version.major(), version.minor()))
}
