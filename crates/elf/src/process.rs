//! The outcome of starting a program on the model: what was loaded, why, and what was not.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpcdoctor_fs::FileId;
use hpcdoctor_model::text::file_name;

use crate::loader::{Folders, Glibc};
use crate::{Elf, Start, Unloadable};

#[derive(Clone)]
pub struct Process {
    /// In the order that they were mapped. The first is the program, or the library under study.
    pub objects: Vec<Loaded>,
    /// The order in which symbols are looked up and `ldd` lists them, with what is missing in its place.
    pub order: Vec<Slot>,
    pub unmet: Vec<Unmet>,
    /// Preloads that the loader warns about and goes on without.
    pub ignored_preloads: Vec<IgnoredPreload>,
    /// Set when the interpreter that the program names cannot be used.
    pub interpreter_fault: Option<Unloadable>,
    pub cwd: PathBuf,
    pub start: Start,
    pub(crate) patched: Option<(FileId, String)>,
    pub(crate) glibc: Arc<Glibc>,
    pub(crate) library_path: Folders,
    /// `LD_BIND_NOW`
    pub(crate) binds_now: bool,
    /// The objects from this index on came through `dlopen`, which binds them at once.
    pub(crate) opened_from: usize,
}

/// An index into `Process::objects` or `Process::unmet`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot {
    Loaded(usize),
    Unmet(usize),
}

#[derive(Clone)]
pub struct Loaded {
    /// As it was first asked for.
    pub name: String,
    /// As the loader spells it: relative where the search path was.
    pub spelling: String,
    /// Absolute, with symlinks left as they are.
    pub path: PathBuf,
    pub elf: Arc<Elf>,
    pub via: Via,
    /// The object that first asked for it.
    pub requester: Option<usize>,
    pub needs: Vec<Need>,
    /// Other names under which it has been asked for.
    pub(crate) aliases: Vec<String>,
    pub(crate) rpath: Folders,
    /// The object whose RPATH, with those that it borrows, is searched after its own.
    pub(crate) rpath_lender: Option<usize>,
    /// Even one without folders turns the RPATHs off.
    pub(crate) runpath: Option<Folders>,
}

#[derive(Clone)]
pub struct Need {
    pub name: String,
    pub met_by: Slot,
}

/// A library that was asked for and not loaded.
#[derive(Clone)]
pub struct Unmet {
    pub name: String,
    pub requester: usize,
    /// The file that stopped the search. Without one, nothing was found.
    pub obstacle: Option<(PathBuf, Unloadable)>,
    /// Files of that name that the search went past, such as those for another machine.
    pub passed: Vec<(PathBuf, Unloadable)>,
}

#[derive(Clone)]
pub struct IgnoredPreload {
    /// As it is written, with `$LIB` and the like.
    pub name: String,
    /// `LD_PRELOAD` or `/etc/ld.so.preload`
    pub source: &'static str,
    pub unmet: Unmet,
}

/// How the loader came by a file. An index is of the object whose path it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Program,
    Interpreter,
    Preload,
    /// The name has a slash.
    Path,
    Rpath(usize),
    LibraryPath,
    Runpath(usize),
    Cache,
    Default,
}

impl Process {
    pub fn program(&self) -> &Loaded {
        &self.objects[0]
    }

    /// The objects that take part in look-ups, in order, with their indices.
    pub fn scope(&self) -> impl Iterator<Item = (usize, &Loaded)> {
        self.order.iter().filter_map(|slot| match slot {
            Slot::Loaded(index) => Some((*index, &self.objects[*index])),
            Slot::Unmet(_) => None,
        })
    }

    /// Everything in the scope but the program.
    pub fn libraries(&self) -> impl Iterator<Item = &Loaded> {
        self.scope().filter(|(index, _)| *index != 0).map(|(_, loaded)| loaded)
    }

    /// The object that already goes by `name`, which the loader takes without a search.
    pub fn answering_to(&self, name: &str) -> Option<usize> {
        self.objects.iter().position(|loaded| {
            let is_library_named = loaded.via != Via::Program && (loaded.name == name || loaded.spelling == name);
            is_library_named
                || loaded.elf.soname.as_deref() == Some(name)
                || loaded.aliases.iter().any(|alias| alias == name)
        })
    }

    /// Whether the interpreter is glibc's, as the model assumes.
    pub fn uses_glibc(&self) -> bool {
        !self
            .program()
            .elf
            .interpreter
            .as_deref()
            .is_some_and(|path| path.contains("ld-musl") || path.contains("uClibc"))
    }

    /// The folders that the loader searches last.
    pub fn default_folders(&self) -> impl Iterator<Item = &Path> {
        self.glibc.folders.iter().map(|folder| &*folder.path)
    }

    /// Says how a file was found, to follow "through".
    pub fn describe(&self, via: Via) -> impl fmt::Display {
        let owner = |index: usize| self.objects[index].file_name();
        match via {
            Via::Program => "the command line".into(),
            Via::Interpreter => "the program's interpreter".into(),
            Via::Preload => "a preload".into(),
            Via::Path => "its path".into(),
            Via::Rpath(index) => format!("the RPATH of {}", owner(index)),
            Via::LibraryPath => "LD_LIBRARY_PATH".into(),
            Via::Runpath(index) => format!("the RUNPATH of {}", owner(index)),
            Via::Cache => "ld.so.cache".into(),
            Via::Default => String::from("the default folders"),
        }
    }
}

impl Loaded {
    pub fn file_name(&self) -> &str {
        file_name(&self.spelling)
    }

    /// The soname, or else the file's name.
    pub fn soname(&self) -> &str {
        self.elf.soname.as_deref().unwrap_or_else(|| self.file_name())
    }

    /// The name under which a search would find it, or a stand-in for it.
    pub fn search_name(&self) -> &str {
        if self.name.contains('/') { self.soname() } else { &self.name }
    }

    /// The folders of its RPATH or RUNPATH, with `$ORIGIN` and the like filled in.
    pub fn own_folders(&self) -> impl Iterator<Item = &Path> {
        self.rpath.iter().chain(self.runpath.as_deref().unwrap_or_default()).map(|folder| &*folder.path)
    }
}
