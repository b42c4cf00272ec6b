//! What is compiled into one particular loader. It is read from the loader's own file, so that
//! SUSE's, RHEL's, Debian's and a relocated glibc's folders all come out right.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use hpcdoctor_fs::Fs;
use memchr::memmem;

use super::cache::{Cache, Entry};
use super::cpu::{Cpu, LEVELS_FOLDER, legacy_tops};
use super::folder::{Folder, Folders};
use crate::{Architecture, Loader};

const MOST_CACHE_BYTES: u64 = 64 << 20;
const BANNER: &str = "release version 2.";
/// Stands for any loader without a banner. That came with `glibc-hwcaps` in 2.33, and RHEL 8 took over both.
const BEFORE_BANNER: u32 = 32;

pub(crate) struct Glibc {
    pub architecture: Architecture,
    pub folders: Folders,
    /// 36 for glibc 2.36; `None` if the loader is not at hand.
    release: Option<u32>,
    cache_path: PathBuf,
    cache: OnceLock<Cache>,
    cpu: OnceLock<Cpu>,
    subfolders: OnceLock<Vec<String>>,
}

/// The interpreter that the architecture's ABI names, which `ldd` uses for a library.
pub(super) fn usual_interpreter(architecture: Architecture) -> &'static str {
    match architecture {
        Architecture::X86_64 => "/lib64/ld-linux-x86-64.so.2",
        Architecture::AARCH64 => "/lib/ld-linux-aarch64.so.1",
        Architecture::PPC64LE => "/lib64/ld64.so.2",
        _ => "/lib/ld-linux.so.2",
    }
}

/// Where a machine's own loader looks when nothing points it elsewhere.
pub struct System {
    pub interpreter: PathBuf,
    /// The strings of the interpreter that the model reads, for its [`Outline`](crate::Outline).
    pub strings: Vec<String>,
    pub folders: Vec<PathBuf>,
    pub cache_path: PathBuf,
    /// The cache's files that suit this CPU; of namesakes, the best first.
    pub cached: Vec<String>,
}

impl Loader {
    pub fn system(&self, architecture: Architecture) -> System {
        let interpreter = PathBuf::from(usual_interpreter(architecture));
        let glibc = self.glibc(self.file(&interpreter).is_ok().then_some(&*interpreter), architecture);
        let entries = glibc.cache(&self.fs).all(architecture);
        let mut ranked = Vec::from_iter(entries.filter_map(|entry| Some((glibc.rank(&entry)?, entry.path))));
        ranked.sort_by_key(|(rank, _)| *rank);
        let release = glibc.release.filter(|_| glibc.has_levels()).map(|minor| format!("{BANNER}{minor}"));
        let folders = glibc.folders.iter().map(|folder| folder.spelling.clone());
        System {
            interpreter,
            strings: folders.chain([glibc.cache_path.display().to_string()]).chain(release).collect(),
            folders: glibc.folders.iter().map(|folder| folder.path.clone()).collect(),
            cache_path: glibc.cache_path.clone(),
            cached: ranked.into_iter().map(|(_, path)| path.into()).collect(),
        }
    }

    /// Without a usable interpreter, the folders are those that the distribution's layout suggests.
    pub(super) fn glibc(&self, interpreter: Option<&Path>, architecture: Architecture) -> Arc<Glibc> {
        self.interpreters.get(&(interpreter.map(PathBuf::from), architecture), || {
            let data = interpreter.and_then(|path| self.file(path).ok()?.constant_data().ok()).unwrap_or_default();
            let cache_path = string_around(&data, "/ld.so.cache\0").filter(|path| path.starts_with('/'));
            let own_folders = compiled_in_folders(&data);
            let release = release_in_banner(&data).or(own_folders.as_ref().map(|_| BEFORE_BANNER));
            let folders = own_folders.unwrap_or_else(|| usual_folders(&self.fs, architecture));
            Arc::new(Glibc {
                architecture,
                folders: folders.iter().map(|folder| Folder::new(folder, Path::new("/"))).collect(),
                release,
                cache_path: cache_path.unwrap_or("/etc/ld.so.cache").into(),
                cache: OnceLock::new(),
                cpu: OnceLock::new(),
                subfolders: OnceLock::new(),
            })
        })
    }
}

impl Glibc {
    pub fn is_older_than(&self, release: u32) -> bool {
        self.release.is_some_and(|own| own < release)
    }

    pub(super) fn cache(&self, fs: &Fs) -> &Cache {
        self.cache.get_or_init(|| fs.read(&self.cache_path, MOST_CACHE_BYTES).map(Cache::parse).unwrap_or_default())
    }

    pub(super) fn cpu(&self) -> &Cpu {
        self.cpu.get_or_init(|| Cpu::of(self.architecture))
    }

    fn has_levels(&self) -> bool {
        self.release != Some(BEFORE_BANNER)
    }

    fn has_legacy_subfolders(&self) -> bool {
        self.is_older_than(37)
    }

    /// Lower for a better entry of the cache, and `None` for one that this loader passes over on this CPU.
    pub(super) fn rank(&self, entry: &Entry) -> Option<usize> {
        if let Some(level) = entry.level {
            return self.cpu().levels.iter().position(|usable| *usable == level).filter(|_| self.has_levels());
        }
        let mut parts = entry.path.rsplit('/').skip(1).take(entry.legacy_parts);
        parts
            .all(|part| self.has_legacy_subfolders() && self.cpu().legacy_parts().contains(&part))
            .then_some(usize::MAX)
    }

    /// The value of `$LIB`.
    pub(super) fn lib(&self) -> &str {
        let first = self.folders[0].spelling.trim_matches('/');
        let parts = if first.contains("-linux-") { 2 } else { 1 };
        first.rmatch_indices('/').nth(parts - 1).map_or(first, |(slash, _)| &first[slash + 1..])
    }

    /// The subfolders of `folder` that are searched before it.
    pub(super) fn variants_of<'a>(&self, loader: &Loader, folder: &'a Folder) -> &'a [Folder] {
        let legacy = if self.has_legacy_subfolders() { legacy_tops(self.architecture) } else { &[] };
        let tops = self.has_levels().then_some(LEVELS_FOLDER).into_iter().chain(legacy.iter().copied());
        let subfolders = || {
            let levels = self.cpu().levels.iter().map(|level| format!("{LEVELS_FOLDER}/{level}"));
            levels.chain(self.cpu().legacy_subfolders()).collect()
        };
        folder.variants(loader, tops, || self.subfolders.get_or_init(subfolders))
    }
}

fn release_in_banner(data: &[u8]) -> Option<u32> {
    let (_, rest) = string_around(data, BANNER)?.split_once(BANNER)?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// `system_dirs`: folder names side by side, each with a slash at both ends.
fn compiled_in_folders(data: &[u8]) -> Option<Vec<String>> {
    let as_folder = |bytes: &[u8]| {
        let name = &bytes[bytes.iter().rposition(|byte| !byte.is_ascii_graphic()).map_or(0, |last| last + 1)..];
        let name = str::from_utf8(name).ok()?;
        (name.starts_with('/') && name.ends_with('/') && name.contains("/lib")).then(|| name.to_owned())
    };
    memmem::find_iter(data, b"/\0").find_map(|end| {
        let start = memchr::memrchr(0, &data[..end]).map_or(0, |nul| nul + 1);
        let folders: Vec<String> = data[start..].split(|byte| *byte == 0).map_while(as_folder).collect();
        (!folders.is_empty()).then_some(folders)
    })
}

fn usual_folders(fs: &Fs, architecture: Architecture) -> Vec<String> {
    let multiarch = format!("/lib/{}-linux-gnu", architecture.name().unwrap_or_default());
    let folders = match () {
        _ if fs.is_folder(Path::new(&format!("/usr{multiarch}"))) || fs.is_folder(Path::new(&multiarch)) => {
            vec![&*multiarch, "/lib"]
        }
        _ if architecture.is_64_bit => vec!["/lib64"],
        _ => vec!["/lib"],
    };
    folders.into_iter().flat_map(|folder| [folder.into(), format!("/usr{folder}")]).collect()
}

/// The text of the C string that holds `part`, up to a little past it.
fn string_around<'a>(data: &'a [u8], part: &str) -> Option<&'a str> {
    let at = memmem::find(data, part.as_bytes())?;
    let start = memchr::memrchr(0, &data[..at]).map_or(0, |nul| nul + 1);
    str::from_utf8(&data[start..at + memchr::memchr(0, &data[at..])?]).ok()
}
