//! Lasting settings, from `hpcdoctor.toml` files.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hpcdoctor_fs::{Fs, MOST_TEXT_BYTES};
use hpcdoctor_model::Env;
use hpcdoctor_model::text::plain;
use serde::Deserialize;

const FILE: &str = "hpcdoctor.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub rules: Vec<PathBuf>,
    pub ignore: Vec<String>,
    pub site: Option<String>,
    pub gpu: Option<String>,
    pub trust_modules: Vec<PathBuf>,
}

impl Settings {
    /// The site's, the user's and the project's settings. Lists add up; of single values the last wins.
    pub fn load(env: &Env, cwd: &Path) -> Result<Self> {
        let beside_binary = std::env::current_exe().ok().and_then(|exe| Some(exe.parent()?.parent()?.join("etc")));
        let user = env.own_folder("XDG_CONFIG_HOME", ".config");
        let site = [Some("/etc".into()), beside_binary].into_iter().flatten().map(|folder: PathBuf| folder.join(FILE));
        let named = env.list("HPCDOCTOR_CONFIG").map(|path| cwd.join(path));
        let mut settings = Settings::default();
        for path in site.chain(named).chain(user.map(|folder| folder.join(FILE))) {
            settings.overlay(Self::read(&path)?.unwrap_or_default());
        }
        let mut nearby = cwd.ancestors().map(|folder| folder.join(FILE)).filter(|path| is_of_project(path));
        if let Some(project) = nearby.find_map(|path| Self::read(&path).transpose()) {
            // The project may be a stranger's unpacked ticket, which must not vouch for its own modulefiles.
            settings.overlay(Settings { trust_modules: Vec::new(), ..project? });
        }
        Ok(settings)
    }

    pub fn overlay(&mut self, later: Settings) {
        self.rules.extend(later.rules);
        self.ignore.extend(later.ignore);
        self.trust_modules.extend(later.trust_modules);
        self.site = later.site.or(self.site.take());
        self.gpu = later.gpu.or(self.gpu.take());
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        let in_file = || format!("in the settings {}", path.display());
        let bytes = match Fs::host().read(path, MOST_TEXT_BYTES) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied
                ) =>
            {
                return Ok(None);
            }
            read => read.with_context(in_file)?,
        };
        let mut settings: Settings = toml::from_str(&plain(&bytes)).with_context(in_file)?;
        for folder in settings.rules.iter_mut().chain(&mut settings.trust_modules) {
            *folder = path.with_file_name("").join(&*folder);
        }
        Ok(Some(settings))
    }
}

/// Anyone can leave a file in `/tmp`, and its rules would put their commands into our fixes.
fn is_of_project(settings: &Path) -> bool {
    let Ok(file) = settings.symlink_metadata() else { return false };
    let is_open_to_all = || settings.with_file_name("").metadata().is_ok_and(|folder| folder.mode() & 0o002 != 0);
    [0, rustix::process::geteuid().as_raw()].contains(&file.uid()) || !is_open_to_all()
}
