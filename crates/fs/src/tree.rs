//! What a source of files must provide to be mounted.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::File;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    /// A device, FIFO or socket.
    Special,
}

/// Equal for two names of the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// As a whole, it tells one state of one file from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Metadata {
    pub kind: Kind,
    pub id: FileId,
    pub len: u64,
    /// Permission bits, with set-user-ID and set-group-ID.
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

impl Metadata {
    pub fn is_executable(&self) -> bool {
        self.kind == Kind::File && self.mode & 0o111 != 0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: OsString,
    /// Of the entry itself, so a symlink is a symlink.
    pub kind: Kind,
}

/// A tree of files. Paths are absolute, and no symlink in them needs following.
pub trait Tree: Send + Sync {
    fn symlink_metadata(&self, path: &Path) -> io::Result<Metadata>;
    fn read_link(&self, path: &Path) -> io::Result<PathBuf>;
    fn read_dir(&self, path: &Path) -> io::Result<Vec<Entry>>;
    /// Fails, without blocking, for anything but a regular file.
    fn open(&self, path: &Path) -> io::Result<File>;

    /// Whether a child process would find these files under the same paths.
    fn is_host(&self) -> bool {
        false
    }
}
