//! Everyday questions, in terms of the namespace's few operations.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Fs, Kind};

/// The limit for scripts, settings and other text that people write.
pub const MOST_TEXT_BYTES: u64 = 16 << 20;
/// A walk holds every path in memory, and a damaged image's folders may form a loop.
const MOST_WALKED_ENTRIES: usize = 2_000_000;
const MOST_WALKED_LEVELS: usize = 128;

impl Fs {
    pub fn exists(&self, path: &Path) -> bool {
        self.metadata(path).is_ok()
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.metadata(path).is_ok_and(|metadata| metadata.kind == Kind::Folder)
    }

    /// The whole file, unless it has more than `most` bytes.
    pub fn read(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        self.open(path)?.read_all(most)
    }

    /// A text file of up to [`MOST_TEXT_BYTES`], as it is but for invalid UTF-8.
    pub fn read_text(&self, path: &Path) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path, MOST_TEXT_BYTES)?).into_owned())
    }

    /// The sorted names in a folder; none if it cannot be listed.
    pub fn names_in(&self, folder: &Path) -> Vec<String> {
        let entries = self.read_dir(folder).unwrap_or_default();
        let mut names: Vec<String> = entries.iter().map(|entry| entry.name.to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// The file that a shell in `cwd` runs for `command`, given the value of `PATH`.
    pub fn which(&self, command: &str, search_path: &str, cwd: &Path) -> Option<PathBuf> {
        let folders = if command.contains('/') { "" } else { search_path };
        let mut candidates = folders.split(':').map(|folder| cwd.join(folder).join(command));
        let found = candidates.find(|path| self.metadata(path).is_ok_and(|file| file.is_executable()))?;
        Some(found.components().collect())
    }

    /// The regular files under `top`, sorted, and the folders that could not be listed.
    /// Symlinks are not followed, and only folders that pass `enter` are. Past a limit there are no files.
    pub fn walk(&self, top: &Path, enter: impl Fn(&Path) -> bool) -> (Vec<PathBuf>, Vec<(PathBuf, io::Error)>) {
        let (mut files, mut failures, mut pending) = (Vec::new(), Vec::new(), vec![(top.to_path_buf(), 0)]);
        let refusal = |limit: String| {
            let why = io::Error::other(format!("it goes past the limit of {limit}; name the subfolders that matter"));
            (Vec::new(), vec![(top.to_path_buf(), why)])
        };
        let mut count = 0;
        while let Some((folder, level)) = pending.pop() {
            let entries = self.read_dir(&folder).unwrap_or_else(|error| {
                failures.push((folder.clone(), error));
                Vec::new()
            });
            count += entries.len();
            if count > MOST_WALKED_ENTRIES {
                return refusal(format!("{MOST_WALKED_ENTRIES} files and folders"));
            } else if level > MOST_WALKED_LEVELS {
                return refusal(format!("{MOST_WALKED_LEVELS} levels of folders"));
            }
            for entry in entries {
                let path = folder.join(&entry.name);
                match entry.kind {
                    Kind::File => files.push(path),
                    Kind::Folder if enter(&path) => pending.push((path, level + 1)),
                    _ => {}
                }
            }
        }
        files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        (files, failures)
    }
}
