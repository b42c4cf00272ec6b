//! The installation of Apptainer or Singularity: its settings, and what differs between releases.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hpcdoctor_check::Scene;
use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::plain;
use hpcdoctor_model::{Env, Fact};

/// The part of Apptainer's own lists that programs link, for a machine that has no installation.
const USUAL_LIBRARIES: [(&str, &str); 2] = [
    ("nv", "libcuda.so libnvidia-ml.so libnvidia-nvvm.so libnvidia-ptxjitcompiler.so libOpenCL.so"),
    ("rocm", "libdrm.so libdrm_amdgpu.so libnuma.so libpci.so libOpenCL.so"),
];
/// A function of the start-up script, from Apptainer 1.5 on.
const IMAGE_FIRST: &[u8] = b"set_default_ld_library_path";
/// The longest of these files is the table of mounts, with some hundred bytes for each.
const MOST_SETTINGS_BYTES: u64 = 1 << 20;
const CHUNK_BYTES: usize = 1 << 20;

pub struct Runtime {
    fs: Fs,
    /// SingularityCE reads only its own variables.
    pub is_apptainer: bool,
    /// For a variable that is not set yet.
    usual_prefix: &'static str,
    pub config_file: Option<PathBuf>,
    config: Vec<(String, String)>,
    starter: Option<PathBuf>,
    puts_image_first: OnceLock<bool>,
}

impl Runtime {
    /// The one that `command` starts. With none installed, Apptainer 1.4 as it comes.
    pub fn find(host: &Scene, command: &str) -> Self {
        let fs = host.fs.clone();
        let program = host.which(command).and_then(|path| fs.canonicalize(&path).ok());
        let is_apptainer = program.as_ref().is_none_or(|path| !path.ends_with("singularity"));
        let name = if is_apptainer { "apptainer" } else { "singularity" };
        let prefix = program.as_deref().and_then(|program| program.parent()?.parent());
        let folders =
            prefix.map(|prefix| prefix.join("etc")).into_iter().chain(["/etc".into(), "/usr/local/etc".into()]);
        let mut files = folders.map(|folder| folder.join(format!("{name}/{name}.conf")));
        let config_file = files.find(|file| fs.exists(file));
        let pair = |line: &String| line.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into()));
        let config = config_file.iter().flat_map(|file| lines_of(&fs, file)).filter_map(|line| pair(&line)).collect();
        Self {
            is_apptainer,
            usual_prefix: if is_apptainer && !command.ends_with("singularity") { "APPTAINER" } else { "SINGULARITY" },
            starter: prefix.map(|prefix| prefix.join("libexec/apptainer/bin/starter")),
            puts_image_first: OnceLock::new(),
            config_file,
            config,
            fs,
        }
    }

    /// The prefixes that it reads, the one that wins first.
    pub fn prefixes(&self) -> &'static [&'static str] {
        &["APPTAINER", "SINGULARITY"][usize::from(!self.is_apptainer)..]
    }

    /// The variable that holds `key`, or should: `joint` is `_` for an option and `ENV_` for the container's own.
    pub fn variable(&self, env: &Env, joint: &str, key: &str) -> String {
        let is_set = |name: &String| env.listed().any(|(own, value)| own == name && *value != Fact::Absent);
        let mut names = self.prefixes().iter().map(|prefix| format!("{prefix}{joint}{key}"));
        names.find(is_set).unwrap_or_else(|| format!("{}{joint}{key}", self.usual_prefix))
    }

    pub fn settings<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.config.iter().filter(move |(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    pub fn says(&self, key: &str, value: &str) -> bool {
        self.settings(key).last() == Some(value)
    }

    /// The entries of `nvliblist.conf` or `rocmliblist.conf`.
    pub fn gpu_files(&self, option: &str) -> Vec<String> {
        match &self.config_file {
            Some(file) => lines_of(&self.fs, &file.with_file_name(format!("{option}liblist.conf"))),
            None => {
                let usual = USUAL_LIBRARIES.iter().filter(|(own, _)| *own == option);
                usual.flat_map(|(_, names)| names.split(' ').map(String::from)).collect()
            }
        }
    }

    /// Whether the image's own libraries win over those of `--nv` and `--rocm`. Asking it would mean running it.
    pub fn puts_image_first(&self) -> bool {
        let search = || {
            let (starter, mut chunk) = (self.fs.open(self.starter.as_ref()?).ok()?, vec![0; CHUNK_BYTES]);
            (0..starter.metadata.len).step_by(CHUNK_BYTES - IMAGE_FIRST.len()).find(|at| {
                starter
                    .fill(&mut chunk, *at)
                    .is_ok_and(|len| memchr::memmem::find(&chunk[..len], IMAGE_FIRST).is_some())
            })
        };
        *self.puts_image_first.get_or_init(|| search().is_some())
    }
}

/// Without comments and blank lines.
pub fn lines_of(fs: &Fs, file: &Path) -> Vec<String> {
    let text = plain(&fs.read(file, MOST_SETTINGS_BYTES).unwrap_or_default());
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect()
}
