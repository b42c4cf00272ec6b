//! The place where a program would start.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpcdoctor_elf::{Launch, Loader, Process, Start};
use hpcdoctor_fs::{FileId, Fs};
use hpcdoctor_model::{Env, EnvChange};
use hpcdoctor_modules::ModuleSystem;
use hpcdoctor_rules::Catalog;
use hpcdoctor_stack::Machine;
use rustix::fs::{Mode, StatVfsMountFlags, statvfs};
use rustix::process::{getgid, getuid};

use crate::stack::Inspections;

/// Cheap to clone: a launch line, a container and a trial of a fix are each a changed copy.
#[derive(Clone)]
pub struct Scene {
    /// Change it with [`Scene::with_fs`], since the loader remembers what it has read.
    pub fs: Fs,
    pub loader: Arc<Loader>,
    pub env: Env,
    pub cwd: PathBuf,
    /// The launcher and its options, as in `srun --mpi=pmi2`. Empty when the program is started directly.
    pub launcher: Vec<String>,
    /// Why the files here may not be those that the program will meet. What is missing is then unchecked.
    pub elsewhere: Option<String>,
    /// The tree describes a node and has no system of its own, so what it lacks may only have been left out.
    pub is_partial: bool,
    pub inspections: Arc<Inspections>,
    pub machine: Arc<Machine>,
    pub modules: Arc<ModuleSystem>,
    pub catalog: Arc<Catalog>,
}

impl Scene {
    #[must_use]
    pub fn with_fs(&self, fs: Fs) -> Self {
        Self { loader: Arc::new(self.loader.for_fs(fs.clone())), fs, is_partial: false, ..self.clone() }
    }

    /// With nothing remembered of the files, for looking again after they may have changed.
    #[must_use]
    pub fn refreshed(&self) -> Self {
        let fs = self.fs.refreshed();
        Self { loader: Arc::new(Loader::new(fs.clone())), fs, inspections: Arc::default(), ..self.clone() }
    }

    /// What the loader would make of a program, or of a library on its own.
    pub fn load(&self, program: &Path) -> io::Result<Process> {
        self.load_patched(program, None)
    }

    /// The same, with one file's RPATH replaced.
    pub(crate) fn load_patched(&self, program: &Path, patched: Option<(FileId, &str)>) -> io::Result<Process> {
        let start = if self.gains_rights(&self.cwd.join(program))? { Start::Privileged } else { Start::Plain };
        Ok(self.loader.start(Launch { program, env: &self.env, cwd: &self.cwd, start, patched })?)
    }

    /// What `ldd` would make of it.
    pub fn trace(&self, program: &Path) -> io::Result<Process> {
        Ok(self.loader.start(Launch {
            program,
            env: &self.env,
            cwd: &self.cwd,
            start: Start::Traced,
            patched: None,
        })?)
    }

    /// Whether the program is set-user-ID or set-group-ID to someone else, and that takes effect.
    /// It does not in a container, or on the many shared file systems that are mounted `nosuid`.
    fn gains_rights(&self, program: &Path) -> io::Result<bool> {
        let elf = self.loader.file(program)?;
        let (file, mode) = (&elf.metadata, Mode::from_raw_mode(elf.metadata.mode));
        let is_marked = (mode.contains(Mode::SUID) && file.owner != getuid().as_raw())
            || (mode.contains(Mode::SGID | Mode::XGRP) && file.group != getgid().as_raw());
        let is_honoured = || statvfs(program).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOSUID));
        Ok(is_marked && elf.is_started() && self.fs.is_host() && self.elsewhere.is_none() && is_honoured())
    }

    #[must_use]
    pub fn with_env(&self, env: Env) -> Self {
        Self { env, ..self.clone() }
    }

    #[must_use]
    pub fn changed(&self, changes: &[EnvChange]) -> Self {
        self.with_env(self.env.changed(changes))
    }

    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        self.cwd.join(path).components().collect()
    }

    /// The file that a shell here would run for `command`.
    pub fn which(&self, command: &str) -> Option<PathBuf> {
        self.loader.fs().which(command, self.env.get("PATH").unwrap_or("/bin:/usr/bin"), &self.cwd)
    }
}
