//! Folders of a search path. Each is listed once, which on a parallel file system is far cheaper
//! than asking every folder for every library as the real loader does.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use hpcdoctor_fs::{FileId, Kind};

use crate::Loader;

/// A larger folder takes longer to list than to ask for the few names that we want.
const MOST_LISTED_BYTES: u64 = 32 << 10;

pub(crate) type Folders = Arc<[Folder]>;

pub(crate) struct Folder {
    /// As the loader spells it: empty, or with one slash at the end.
    pub spelling: String,
    pub path: PathBuf,
    listing: OnceLock<Arc<Listing>>,
    /// Its subfolders for particular CPUs, best first, that exist.
    variants: OnceLock<Vec<Folder>>,
}

pub(super) enum Listing {
    Absent,
    /// A folder above it may not be entered, so it may or may not be there.
    Barred,
    Names(FileId, HashMap<OsString, Kind>),
    /// Too large, or searchable but not readable.
    Unlisted(FileId),
}

impl Folder {
    pub fn new(entry: &str, cwd: &Path) -> Self {
        let spelling = if entry.is_empty() { String::new() } else { format!("{}/", entry.trim_end_matches('/')) };
        Self {
            path: cwd.join(entry).components().collect(),
            spelling,
            listing: OnceLock::new(),
            variants: OnceLock::new(),
        }
    }

    pub(super) fn may_hold(&self, loader: &Loader, name: &str) -> bool {
        self.listing.get_or_init(|| loader.listing(&self.path)).may_hold(name.as_ref())
    }

    /// Those of `subfolders` that start with one of `tops`. It is asked only if one of these is there.
    pub(super) fn variants<'a>(
        &self,
        loader: &Loader,
        tops: impl Iterator<Item = &'static str>,
        subfolders: impl FnOnce() -> &'a [String],
    ) -> &[Folder] {
        self.variants.get_or_init(|| {
            let present: Vec<&str> =
                tops.filter(|top| self.may_hold(loader, top) && loader.has_folder(&self.path.join(top))).collect();
            let subfolders = if present.is_empty() { &[] } else { subfolders() };
            let under_present =
                subfolders.iter().filter(|name| name.split('/').next().is_some_and(|top| present.contains(&top)));
            under_present
                .map(|name| Folder { spelling: format!("{}{name}/", self.spelling), ..Folder::new(name, &self.path) })
                .collect()
        })
    }
}

impl Listing {
    fn may_hold(&self, name: &OsStr) -> bool {
        match self {
            Listing::Absent => false,
            Listing::Names(_, names) => names.contains_key(name),
            Listing::Barred | Listing::Unlisted(_) => true,
        }
    }
}

impl Loader {
    pub fn has_folder(&self, path: &Path) -> bool {
        self.folder_id(path).is_some()
    }

    pub(super) fn folder_id(&self, path: &Path) -> Option<FileId> {
        match *self.listing(path) {
            Listing::Absent | Listing::Barred => None,
            Listing::Names(id, _) | Listing::Unlisted(id) => Some(id),
        }
    }

    /// False if `folder` surely has no entry of this name.
    pub fn may_hold(&self, folder: &Path, name: &str) -> bool {
        self.listing(folder).may_hold(name.as_ref())
    }

    /// Sorted, without symlinks and hidden ones. A very large folder is not looked through.
    pub fn subfolders(&self, folder: &Path) -> Vec<PathBuf> {
        let Listing::Names(_, names) = &*self.listing(folder) else { return Vec::new() };
        let visible =
            names.iter().filter(|(name, kind)| **kind == Kind::Folder && !name.as_encoded_bytes().starts_with(b"."));
        let mut paths = Vec::from_iter(visible.map(|(name, _)| folder.join(name)));
        paths.sort();
        paths
    }

    fn listing(&self, path: &Path) -> Arc<Listing> {
        self.listings.get(path, || {
            Arc::new(match self.fs.metadata(path) {
                Ok(folder) if folder.kind != Kind::Folder => Listing::Absent,
                Ok(folder) if folder.len > MOST_LISTED_BYTES => Listing::Unlisted(folder.id),
                Ok(folder) => match self.fs.read_dir(path) {
                    Ok(entries) => {
                        Listing::Names(folder.id, entries.into_iter().map(|entry| (entry.name, entry.kind)).collect())
                    }
                    Err(_) => Listing::Unlisted(folder.id),
                },
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Listing::Barred,
                Err(_) => Listing::Absent,
            })
        })
    }
}
