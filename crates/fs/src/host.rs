//! The files of the machine that we run on.

use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::OFlags;

use crate::read_ahead::ReadAhead;
use crate::{Entry, File, FileId, Kind, Metadata, Tree};

pub(crate) struct Host;

impl Tree for Host {
    fn symlink_metadata(&self, path: &Path) -> io::Result<Metadata> {
        fs::symlink_metadata(path).map(Metadata::from)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        fs::read_link(path)
    }

    fn read_dir(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let entry = |entry: fs::DirEntry| Ok(Entry { kind: kind(entry.file_type()?), name: entry.file_name() });
        fs::read_dir(path)?.map(|listed| entry(listed?)).collect()
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        // Without NONBLOCK, opening a FIFO waits for a writer.
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32;
        let file = fs::File::options().read(true).custom_flags(flags).open(path)?;
        let status = file.metadata()?;
        // Files in /proc and /sys have no blocks, and are made anew for each read.
        let (is_stored, metadata) = (status.blocks() > 0, Metadata::from(status));
        match metadata.kind {
            Kind::File if !is_stored => Ok(File::new(file, metadata)),
            Kind::File => Ok(File::new(ReadAhead::new(file, metadata.len), metadata)),
            Kind::Folder => Err(rustix::io::Errno::ISDIR.into()),
            _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
        }
    }

    fn is_host(&self) -> bool {
        true
    }
}

fn kind(file_type: fs::FileType) -> Kind {
    match file_type {
        _ if file_type.is_file() => Kind::File,
        _ if file_type.is_dir() => Kind::Folder,
        _ if file_type.is_symlink() => Kind::Symlink,
        _ => Kind::Special,
    }
}

impl From<fs::Metadata> for Metadata {
    fn from(metadata: fs::Metadata) -> Self {
        Self {
            kind: kind(metadata.file_type()),
            id: FileId { device: metadata.dev(), inode: metadata.ino() },
            len: metadata.len(),
            mode: metadata.mode() & 0o7777,
            owner: metadata.uid(),
            group: metadata.gid(),
            modified: metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec()),
        }
    }
}
