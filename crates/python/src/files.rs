//! Folders and source files, each read once however many packages and trials ask for them.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;
use hpcdoctor_fs::{Fs, MOST_TEXT_BYTES};

use crate::scan::{Source, scan};

pub struct Files {
    pub fs: Fs,
    listings: RefCell<HashMap<PathBuf, Rc<Listing>>>,
    sources: RefCell<HashMap<PathBuf, Result<Rc<Source>, String>>>,
}

/// The sorted names in a folder.
pub struct Listing(Vec<String>);

/// An installed package, as its `.dist-info` folder names it.
pub struct Distribution {
    /// In lower case, with underscores.
    pub name: String,
    pub version: String,
}

impl Files {
    pub fn new(fs: &Fs) -> Self {
        Self { fs: fs.clone(), listings: RefCell::default(), sources: RefCell::default() }
    }

    pub fn listing(&self, folder: &Path) -> Rc<Listing> {
        if let Some(listing) = self.listings.borrow().get(folder) {
            return listing.clone();
        }
        let listing = Rc::new(Listing(self.fs.names_in(folder)));
        self.listings.borrow_mut().insert(folder.into(), listing.clone());
        listing
    }

    /// Fails with the reason why it cannot be read.
    pub fn source(&self, path: &Path) -> Result<Rc<Source>, String> {
        let read = || Ok(Rc::new(scan(&self.fs.read(path, MOST_TEXT_BYTES).map_err(|error| error.to_string())?)));
        self.sources.borrow_mut().entry(path.into()).or_insert_with(read).clone()
    }
}

impl Listing {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.binary_search_by(|listed| listed.as_str().cmp(name)).is_ok()
    }

    /// What follows `start` in the names that begin with it.
    pub fn endings<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> + Clone {
        let first = self.0.partition_point(|name| name.as_str() < start);
        self.0[first..].iter().map_while(move |name| name.strip_prefix(start))
    }

    pub fn distributions(&self) -> impl Iterator<Item = Distribution> {
        self.names().filter_map(|name| {
            let mut parts = name.strip_suffix(".dist-info").or_else(|| name.strip_suffix(".egg-info"))?.split('-');
            Some(Distribution { name: parts.next()?.to_lowercase(), version: parts.next()?.into() })
        })
    }
}
