//! What Apptainer makes of an image, a command line and an environment. It follows Apptainer's source.

mod binds;
mod environment;
mod invocation;
mod mounts;
mod runtime;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpcdoctor_check::Scene;
use hpcdoctor_model::Env;
use hpcdoctor_modules::ModuleSystem;

pub use self::binds::Bind;
pub use self::environment::DEFAULT_PATH;
pub use self::invocation::{Invocation, Options, UNKNOWN};
pub use self::mounts::{LIBS, Mount, gpu_binds};
pub use self::runtime::{Runtime, lines_of};
use crate::Job;

/// A container at the moment when its command starts.
pub struct Container {
    /// Where `apptainer` itself is run.
    pub host: Scene,
    pub inside: Scene,
    /// The host's working folder, as the shell names it.
    pub host_cwd: PathBuf,
    pub options: Options,
    /// In the order in which they are made.
    pub mounts: Vec<Mount>,
    /// Binds whose source is not there, which stop Apptainer.
    pub sourceless: Vec<Bind>,
    /// Why the container may hold more than the model does.
    pub doubt: Option<String>,
}

impl Container {
    /// `host` and `invocation` are the job's own, or those of a fix that is being tried.
    pub fn enter(job: &Job, host: &Scene, invocation: &Invocation) -> Self {
        let options = Options::of(invocation, &host.env, &job.runtime);
        // Apptainer goes by the shell's name for the folder, which may lead through a symlink.
        let is_same = |named: &&Path| named.is_absolute() && host.fs.canonicalize(named).is_ok_and(|it| it == host.cwd);
        let host_cwd = host.env.get("PWD").map(Path::new).filter(is_same).unwrap_or(&host.cwd).to_owned();
        let mounted = mounts::mount(job, host, &host_cwd, &options);
        let mut inside = host.with_fs(mounted.fs);
        // The site's module tool is not in there.
        inside.modules = Arc::new(ModuleSystem::new(&inside.fs, &Env::default(), Vec::new()));
        inside.cwd = mounted.cwd;
        inside.env = environment::of(host, &inside, &job.runtime, &options, &mounted.home, job.shell);
        let has_overlay = job.image.has_overlay || options.last("overlay").is_some();
        // An earlier line of a job script may write it.
        let unread = options.list("env-file").find(|file| !host.fs.exists(&host.absolute(file)));
        let unread = unread.map(|file| format!("{file}, which is to set its variables, is not here"));
        let doubt =
            options.doubt.clone().or(mounted.doubt).or(unread).or(has_overlay.then(|| "overlays are not read".into()));
        let (mounts, sourceless) = (mounted.mounts, mounted.sourceless);
        Self { host: host.clone(), inside, host_cwd, options, mounts, sourceless, doubt }
    }

    /// Whether the host has something at `path` that the container does not show there.
    pub fn hides(&self, path: impl AsRef<Path>) -> bool {
        let identity = |scene: &Scene| scene.fs.metadata(path.as_ref()).ok().map(|file| file.id);
        identity(&self.host).is_some_and(|own| identity(&self.inside) != Some(own))
    }

    /// The path that a file in the container has on the host, if it is the host's.
    pub fn origin(&self, path: &Path) -> Option<PathBuf> {
        let real = self.inside.fs.canonicalize(path).ok()?;
        let (mount, rest) = self.mounts.iter().rev().find_map(|it| Some((it, real.strip_prefix(&it.at).ok()?)))?;
        Some(mount.source.as_ref()?.components().chain(rest.components()).collect())
    }
}
