//! Takes a snapshot.

mod files;
mod packages;
mod system;

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use hpcdoctor_check::{Scene, Target};
use hpcdoctor_elf::{Loaded, Process};
use hpcdoctor_fs::{Fs, Metadata};
use hpcdoctor_model::Env;
use hpcdoctor_stack::Software;

pub use self::files::Recorder;
pub(crate) use self::files::link_free;
use crate::format::SCHEMA;
use crate::{Environment, Identity, Library, Mount, Program, Secrets, Snapshot};

/// Linux's own limit.
const MOST_LINKS: usize = 40;

impl Snapshot {
    /// All but the programs, the packages and the node's files, which take longer.
    pub fn of(scene: &Scene) -> Self {
        let environment = Environment::of(&scene.env, &Secrets::of(&scene.env));
        let modules = environment.variables.get("LOADEDMODULES").map_or("", String::as_str).split(':');
        Self {
            schema: SCHEMA,
            kind: "snapshot".into(),
            written_by: env!("CARGO_PKG_VERSION").into(),
            taken: format!("{:.0}", jiff::Timestamp::now()),
            folder: scene.cwd.display().to_string(),
            node: scene.machine.node(),
            mounts: Mount::read(&scene.fs),
            limits: system::limits(&scene.fs),
            modules: modules.filter(|name| !name.is_empty()).map(String::from).collect(),
            stack: stack(&Software::read(Some(&scene.fs), &environment.to_env())),
            links: system::links(&scene.fs, &environment),
            environment,
            ..Self::default()
        }
    }

    /// `own_env` says where a list that `rpm` was slow to give may be kept.
    pub fn add_packages(&mut self, fs: &Fs, own_env: &Env) {
        self.packages = packages::of_the_stack(fs, own_env);
    }

    /// Notes where the links lead now that `earlier` went through, though nothing may go through them any more.
    pub fn add_links_of(&mut self, earlier: &Self, fs: &Fs) {
        let libraries = earlier.programs.iter().flat_map(|program| &program.libraries);
        for (link, _) in libraries.flat_map(|library| &library.file.links) {
            if let Ok(target) = fs.read_link(Path::new(link)) {
                self.links.entry(link.clone()).or_insert_with(|| target.display().to_string());
            }
        }
    }

    /// Adds what `--snapshot` needs to judge for this node from another. The programs must have been added.
    pub fn add_files(&mut self, recorder: Recorder) {
        self.files = files::record(recorder, self);
    }
}

fn stack(software: &Software) -> BTreeMap<String, String> {
    let settings =
        [("CPE", &software.cpe), ("PrgEnv", &software.prgenv), ("CCE", &software.cce), ("GCC", &software.gcc)];
    let mut stack: BTreeMap<String, String> =
        settings.into_iter().filter_map(|(name, found)| Some((name.into(), found.as_ref()?.value.clone()))).collect();
    let installs = [&software.rocm, &software.cuda, &software.cray_mpich, &software.other_mpi, &software.libfabric];
    for install in installs.into_iter().flatten() {
        if let Some(version) = &install.version {
            stack.entry(install.product.into()).or_insert_with(|| version.clone());
        }
    }
    stack
}

impl Program {
    /// A script has no libraries, but its identity still tells whether it has changed.
    pub fn of(scene: &Scene, path: &Path) -> io::Result<Self> {
        match Target::of(path).load(scene) {
            Ok(process) => Ok(Self::loaded(&scene.fs, &process)),
            Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error),
            Err(_) => {
                let file = Identity::of(&scene.fs, path, &scene.fs.metadata(path)?, None);
                Ok(Self { file, ..Self::default() })
            }
        }
    }

    fn loaded(fs: &Fs, process: &Process) -> Self {
        let identity = |it: &Loaded| Identity::of(fs, &it.path, &it.elf.metadata, it.elf.build_id.clone());
        let library = |loaded: &Loaded| Library {
            name: loaded.search_name().into(),
            through: process.describe(loaded.via).to_string(),
            file: identity(loaded),
        };
        let mut missing = Vec::from_iter(process.unmet.iter().map(|unmet| unmet.name.clone()));
        missing.sort();
        missing.dedup();
        Self { file: identity(process.program()), libraries: process.libraries().map(library).collect(), missing }
    }
}

impl Identity {
    fn of(fs: &Fs, path: &Path, metadata: &Metadata, build_id: Option<String>) -> Self {
        let mut links = Vec::new();
        follow(fs, path, &mut links);
        Self {
            path: path.display().to_string(),
            real_path: fs.canonicalize(path).unwrap_or_else(|_| path.into()).display().to_string(),
            links,
            build_id,
            size: metadata.len,
            modified: seconds(metadata),
        }
    }
}

pub(crate) fn seconds(metadata: &Metadata) -> i64 {
    metadata.modified.div_euclid(1_000_000_000)
}

/// Notes each symlink on the way. What the file system remembers of each step spares most of the calls.
fn follow(fs: &Fs, path: &Path, links: &mut Vec<(String, String)>) {
    let mut reached = PathBuf::new();
    for part in path.components() {
        let next = reached.join(part);
        let Ok(real) = fs.canonicalize(&next) else { return };
        if matches!(part, Component::Normal(_))
            && real != next
            && links.len() < MOST_LINKS
            && let Ok(target) = fs.read_link(&next)
        {
            links.push((next.display().to_string(), target.display().to_string()));
            follow(fs, &reached.join(target), links);
        }
        reached = real;
    }
}
