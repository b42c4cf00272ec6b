//! The loader: from a program and an environment to the libraries of its process.

mod cache;
mod cpu;
mod folder;
mod glibc;
mod mapping;
mod search;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use hpcdoctor_fs::{FileId, Fs, Metadata};
use hpcdoctor_model::Env;

use crate::limits::MOST_LIST_ENTRIES;
use crate::{Architecture, Elf, Memo, Process, Unloadable, Unmet, Via};
pub use cache::cache_of;
pub(crate) use folder::Folders;
pub(crate) use glibc::Glibc;
pub use glibc::System;
use mapping::Mapping;
pub use search::Namesake;

const PRELOAD_FILE: &str = "/etc/ld.so.preload";

/// Remembers every file and folder that it has looked at, so one loader should serve many starts.
pub struct Loader {
    fs: Fs,
    by_path: Memo<PathBuf, Result<Arc<Elf>, Unloadable>>,
    by_identity: Arc<Memo<Metadata, Result<Arc<Elf>, Unloadable>>>,
    listings: Memo<PathBuf, Arc<folder::Listing>>,
    interpreters: Memo<(Option<PathBuf>, Architecture), Arc<Glibc>>,
    preload_file: OnceLock<Vec<String>>,
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// A program, or a library to be taken on its own as `ldd` takes it.
    pub program: &'a Path,
    pub env: &'a Env,
    pub cwd: &'a Path,
    pub start: Start,
    /// For trying a fix: this file has this RPATH, and no RUNPATH.
    pub patched: Option<(FileId, &'a str)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Plain,
    /// With another user's or group's rights, for which the loader distrusts its variables and `$ORIGIN`.
    Privileged,
    /// As `ldd` does it: the system's loader is run on the file, whichever that names and whatever link leads to it.
    Traced,
}

impl Loader {
    pub fn new(fs: Fs) -> Self {
        Self {
            fs: fs.remembering(),
            by_path: Memo::default(),
            by_identity: Arc::default(),
            listings: Memo::default(),
            interpreters: Memo::default(),
            preload_file: OnceLock::new(),
        }
    }

    /// Its files, as it remembers them.
    pub fn fs(&self) -> &Fs {
        &self.fs
    }

    /// A loader for another namespace, which does not read again the files that the two have in common.
    #[must_use]
    pub fn for_fs(&self, fs: Fs) -> Self {
        Self { by_identity: self.by_identity.clone(), ..Self::new(fs) }
    }

    /// Each file is read once, however many names and threads lead to it.
    pub fn file(&self, path: &Path) -> Result<Arc<Elf>, Unloadable> {
        self.by_path.get(path, || {
            let file = self.fs.open(path)?;
            self.by_identity.get(&file.metadata, || Elf::read(&file, &self.fs, path).map(Arc::new))
        })
    }

    /// Fails only if the program itself is unusable, or past a limit. What goes wrong later is part of the process.
    pub fn start(&self, launch: Launch) -> Result<Process, Unloadable> {
        let mut mapping = Mapping::of_program(self, launch)?;
        let program = &mapping.process.program().elf;
        // A static program may have a dynamic section, with which it relocates itself.
        let is_static =
            !program.is_dynamic || (program.is_program && program.interpreter.is_none() && program.needed.is_empty());
        if !is_static {
            let is_trusted = |name: &&str| launch.start != Start::Privileged || !name.contains('/');
            let from_env = mapping::entries(launch.env, "LD_PRELOAD", &[' ', ':'])?;
            from_env.into_iter().filter(is_trusted).for_each(|name| mapping.preload(name, "LD_PRELOAD"));
            let from_file = self.preload_file.get_or_init(|| self.read_preload_file());
            mapping::check_length(PRELOAD_FILE, from_file.len())?;
            from_file.iter().for_each(|name| mapping.preload(name, PRELOAD_FILE));
            mapping.follow_needs(0)?;
        }
        Ok(mapping.process)
    }

    /// Adds a library and what it needs, as `dlopen` by the object `caller` would with `RTLD_NOW | RTLD_GLOBAL`.
    pub fn open_in(&self, mut process: Process, caller: usize, name: &str) -> Process {
        let (settled, first_new) = (process.order.len(), process.objects.len());
        process.opened_from = process.opened_from.min(first_new);
        let mut mapping = Mapping { loader: self, process };
        mapping.need(caller, name);
        // The caller's RPATH finds the library, but only the program's is handed on to what that needs.
        if let Some(opened) = mapping.process.objects.get_mut(first_new) {
            opened.rpath_lender = Some(0);
        }
        if let Err(fault) = mapping.follow_needs(settled) {
            let obstacle = Some((name.into(), fault));
            mapping.process.unmet.push(Unmet { name: name.into(), requester: caller, obstacle, passed: Vec::new() });
        }
        mapping.process
    }

    /// The folders in which the loader looks for what `requester` needs, in order. The cache has none.
    pub fn searched<'a>(&self, process: &'a Process, requester: usize) -> Vec<(Via, Vec<&'a Path>)> {
        let stages =
            search::stages(process, requester).filter(|(via, folders)| *via == Via::Cache || !folders.is_empty());
        stages.map(|(via, folders)| (via, folders.iter().map(|folder| &*folder.path).collect())).collect()
    }

    fn read_preload_file(&self) -> Vec<String> {
        let text = self.fs.read_text(Path::new(PRELOAD_FILE)).unwrap_or_default();
        let uncommented = text.lines().filter_map(|line| line.split('#').next());
        uncommented
            .flat_map(|line| line.split([' ', '\t', ':']))
            .filter(|name| !name.is_empty())
            .take(MOST_LIST_ENTRIES + 1)
            .map(String::from)
            .collect()
    }
}
