//! Writing files without losing any.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// How the name of a file starts while it is being written.
pub(crate) const UNFINISHED: &str = ".hpcdoctor-";

/// Where the user has asked for something to be written.
pub enum Output {
    Standard,
    /// A device, a pipe or an open file of the shell's, which is added to.
    Stream(PathBuf),
    /// Readers find the old content or the new, never a part.
    File(PathBuf),
}

impl Output {
    /// Refuses to replace one of the command's `inputs`, a program, or a file that is write-protected.
    pub fn at<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        if path == "-" {
            return Ok(Self::Standard);
        }
        let Ok(old) = path.metadata() else { return Ok(Self::File(path.into())) };
        let is_same = |other: &Path| other.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (old.dev(), old.ino()));
        let refusal = |what| format!("{} is {what}; give -o another name", path.display());
        ensure!(!old.is_dir(), refusal("a folder"));
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
        if is_descriptor || !old.is_file() {
            return Ok(if is_same(Path::new("/dev/stdout")) { Self::Standard } else { Self::Stream(path.into()) });
        }
        ensure!(!inputs.into_iter().any(|input| is_same(input)), refusal("one of the inputs"));
        ensure!(!old.permissions().readonly(), refusal("write-protected"));
        let mut head = [0; 4];
        _ = fs::File::open(path).and_then(|mut file| file.read_exact(&mut head));
        ensure!(head != *b"\x7fELF" && !head.starts_with(b"#!"), refusal("a program"));
        Ok(Self::File(path.into()))
    }

    /// `print` writes to standard output.
    pub fn write(&self, content: &str, print: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let (path, written) = match self {
            Self::Standard => return print(content),
            Self::Stream(path) => {
                (path, fs::File::options().append(true).open(path).and_then(|mut it| it.write_all(content.as_bytes())))
            }
            Self::File(path) => (path, replace(&path.canonicalize().unwrap_or_else(|_| path.clone()), content)),
        };
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

fn replace(path: &Path, content: &str) -> io::Result<()> {
    let old: Option<Metadata> = path.metadata().ok();
    let draft = draft(path, content, if old.is_some() { 0o600 } else { 0o666 })?;
    if let Some(old) = old {
        // What the old group was allowed is not given to another.
        let has_group = std::os::unix::fs::fchown(draft.as_file(), None, Some(old.gid())).is_ok();
        _ = draft.as_file().set_permissions(Permissions::from_mode(old.mode() & if has_group { 0o777 } else { 0o707 }));
    }
    // A network file system reports a full quota only now.
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

/// Replaces one of hpcdoctor's own files in one step. Only the user can read it.
pub(crate) fn write_private(path: &Path, content: &str) -> io::Result<()> {
    Ok(draft(path, content, 0o600)?.persist(path).map(drop)?)
}

fn draft(path: &Path, content: &str, mode: u32) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let created =
        tempfile::Builder::new().prefix(UNFINISHED).permissions(Permissions::from_mode(mode)).tempfile_in(folder);
    // The library's own messages would name the temporary file.
    let draft = created.map_err(|error| io::Error::from(error.kind()))?;
    draft.as_file().write_all(content.as_bytes())?;
    Ok(draft)
}
