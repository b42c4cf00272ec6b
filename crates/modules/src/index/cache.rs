//! The index on disk, one file for each user, tool and root. It is only ever a short cut.

use std::hash::BuildHasher;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use foldhash::fast::FixedState;
use hpcdoctor_fs::Fs;

use super::folder::Folder;
use crate::system::Site;

/// Raise it when the same modulefiles would give a different index.
const FORM: u32 = 2;
/// A hundred thousand modules take about 50 MiB.
const MOST_BYTES: u64 = 256 << 20;

fn path(site: &Site) -> Option<PathBuf> {
    let key = FixedState::default().hash_one((FORM, &site.tool.program, &site.root));
    Some(site.starting.own_folder("XDG_CACHE_HOME", ".cache")?.join(format!("modules-{key:016x}")))
}

pub(super) fn read(site: &Site) -> Option<Vec<Folder>> {
    let file = Fs::host().open(&path(site)?).ok()?;
    // The index decides what is trusted, so another user's will not do.
    (file.metadata.owner == rustix::process::geteuid().as_raw()).then_some(())?;
    rmp_serde::from_slice(&file.read_all(MOST_BYTES).ok()?).ok()
}

/// Replaces the file in one step. Where it cannot be written, the next run builds the index again.
pub(super) fn write(site: &Site, folders: &[&Folder]) -> Option<()> {
    let path = path(site)?;
    let parent = path.parent()?;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(parent).ok()?;
    let mut file = tempfile::NamedTempFile::new_in(parent).ok()?;
    file.write_all(&rmp_serde::to_vec(folders).ok()?).ok()?;
    file.persist(&path).ok().map(drop)
}
