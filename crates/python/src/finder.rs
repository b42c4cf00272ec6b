//! Finds one module, as `importlib`'s path finder does.

use std::path::{Path, PathBuf};

use crate::files::Files;
use crate::interpreter::Interpreter;
use crate::search_path::{Origin, SearchPath};

/// The public modules that an interpreter may have built in. All other such names start with an underscore.
const BUILT_IN: &str = "array audioop binascii cmath faulthandler fcntl grp math mmap nis ossaudiodev parser pyexpat \
                        readline resource select spwd syslog termios unicodedata zipimport zlib";
/// These are always built in, or imported before any script starts, so no file of the user's takes their place.
const NEVER_SEARCHED: &str = "abc atexit builtins codecs encodings errno gc genericpath io itertools marshal os posix posixpath pwd site stat sys time";

#[derive(Clone)]
pub struct Module {
    pub code: Code,
    /// Where its submodules are. Empty unless it is a package.
    pub folders: Vec<PathBuf>,
    /// The entry of `sys.path` that it is under.
    pub root: PathBuf,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Code {
    Source(PathBuf),
    Extension(PathBuf),
    /// An extension for another version of Python, which this one does not see.
    Foreign(PathBuf),
    /// A namespace package, or bytecode alone.
    None,
}

pub struct Finder<'a> {
    pub files: &'a Files,
    pub python: &'a Interpreter,
    pub path: &'a SearchPath,
}

impl Module {
    /// Its folder, or else its file.
    pub fn place(&self) -> &Path {
        match (&self.folders[..], &self.code) {
            ([place, ..], _) | (_, Code::Source(place) | Code::Extension(place) | Code::Foreign(place)) => place,
            _ => &self.root,
        }
    }
}

pub fn may_be_built_in(name: &str) -> bool {
    name.starts_with('_') || BUILT_IN.split(' ').chain(NEVER_SEARCHED.split(' ')).any(|known| known == name)
}

impl Finder<'_> {
    pub fn top_level(&self, name: &str) -> Option<Module> {
        let on_path = self.path.roots.iter().map(|root| (&*root.folder, &*root.folder, root.origin));
        let mapped = self.path.editables.iter().filter(|(mapped, _)| mapped == name);
        let places = on_path.chain(mapped.map(|(_, folder)| (&**folder, &**folder, Origin::Site)));
        self.first(places, name).filter(|_| NEVER_SEARCHED.split(' ').all(|known| known != name))
    }

    pub fn submodule(&self, parent: &Module, name: &str) -> Option<Module> {
        self.first(parent.folders.iter().map(|folder| (&**folder, &*parent.root, parent.origin)), name)
    }

    /// Each place is a folder, with the root that it is under and that root's origin.
    pub fn first<'p>(&self, places: impl Iterator<Item = (&'p Path, &'p Path, Origin)>, name: &str) -> Option<Module> {
        let (mut namespace, mut foreign) = (None::<Module>, None);
        for (folder, root, origin) in places.filter(|_| !name.is_empty()) {
            let module = |code, folders| Module { code, folders, root: root.into(), origin };
            let inside = self.files.listing(folder).has(name).then(|| folder.join(name));
            let is_folder =
                |path: &PathBuf| self.files.listing(path).names().next().is_some() || self.files.fs.is_folder(path);
            let inside = inside.filter(is_folder);
            let package =
                inside.as_ref().and_then(|inside| Some((self.code(inside, "__init__")?, vec![inside.clone()])));
            match package.or_else(|| Some((self.code(folder, name)?, Vec::new()))) {
                Some((code @ Code::Foreign(_), _)) => _ = foreign.get_or_insert_with(|| module(code, Vec::new())),
                Some((code, folders)) => return Some(module(code, folders)),
                None => {}
            }
            if let Some(inside) = inside {
                namespace.get_or_insert_with(|| module(Code::None, Vec::new())).folders.push(inside);
            }
        }
        foreign.or(namespace)
    }

    pub fn code(&self, folder: &Path, name: &str) -> Option<Code> {
        let listing = self.files.listing(folder);
        let mut endings = listing.endings(name).filter(|ending| ending.starts_with('.'));
        let file = |ending: &str| folder.join(format!("{name}{ending}"));
        // The most specific ending comes first in Python's list, and is the longest.
        let own = endings.clone().filter(|ending| self.python.takes(ending)).max_by_key(|ending| ending.len());
        match own {
            Some(ending) => Some(Code::Extension(file(ending))),
            None if endings.clone().any(|ending| ending == ".py") => Some(Code::Source(file(".py"))),
            None if endings.clone().any(|ending| ending == ".pyc") => Some(Code::None),
            None => {
                endings.find(|it| it.starts_with(".cpython-") && it.ends_with(".so")).map(|it| Code::Foreign(file(it)))
            }
        }
    }
}
