//! Mapping a program and then, breadth first, all that it needs: `dl_main` and `_dl_map_object_deps`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use hpcdoctor_fs::{Kind, for_each_file};
use hpcdoctor_model::Env;

use super::folder::{Folder, Folders};
use super::glibc::usual_interpreter;
use super::{Launch, Loader, Namesake, Start};
use crate::limits::{MOST_LIBRARIES, MOST_LIST_ENTRIES};
use crate::{Elf, IgnoredPreload, Loaded, Need, Process, Slot, Unloadable, Unmet, Via};

pub(super) struct Mapping<'a> {
    pub loader: &'a Loader,
    pub process: Process,
}

/// The entries of one of the loader's variables.
pub(super) fn entries<'a>(env: &'a Env, name: &str, separators: &[char]) -> Result<Vec<&'a str>, Unloadable> {
    let entries = Vec::from_iter(split(env.get(name), separators).take(MOST_LIST_ENTRIES + 1));
    check_length(name, entries.len()).map(|()| entries)
}

pub(super) fn check_length(list: &str, entries: usize) -> Result<(), Unloadable> {
    Unloadable::check_limit(entries, MOST_LIST_ENTRIES, &format!("entries in {list}"))
}

/// An empty list has no entries, but in any other an empty entry counts.
fn split<'a>(list: Option<&'a str>, separators: &[char]) -> impl Iterator<Item = &'a str> {
    list.filter(|list| !list.is_empty()).into_iter().flat_map(move |list| list.split(separators))
}

impl<'a> Mapping<'a> {
    pub fn of_program(loader: &'a Loader, launch: Launch) -> Result<Self, Unloadable> {
        let path = launch.cwd.join(launch.program);
        let elf = loader.file(&path)?;
        let usual = usual_interpreter(elf.architecture);
        let is_traced = launch.start == Start::Traced && loader.file(Path::new(usual)).is_ok();
        let named = elf.interpreter.clone().filter(|_| elf.is_started());
        let interpreter = named.as_deref().filter(|_| !is_traced).unwrap_or(usual);
        let interpreter_path = launch.cwd.join(interpreter);
        let interpreter_elf =
            loader.file(&interpreter_path).and_then(|found| match found.architecture == elf.architecture {
                true => Ok(found),
                false => Err(Unloadable::Foreign(found.architecture)),
            });
        let process = Process {
            objects: Vec::new(),
            order: vec![Slot::Loaded(0)],
            unmet: Vec::new(),
            ignored_preloads: Vec::new(),
            interpreter_fault: interpreter_elf.as_ref().err().filter(|_| named.is_some()).cloned(),
            cwd: launch.cwd.into(),
            start: launch.start,
            patched: launch.patched.map(|(file, rpath)| (file, rpath.into())),
            glibc: loader.glibc(interpreter_elf.is_ok().then_some(&interpreter_path), elf.architecture),
            library_path: Folders::default(),
            opened_from: usize::MAX,
            binds_now: launch.env.get("LD_BIND_NOW").is_some_and(|value| !value.is_empty()),
        };
        let mut mapping = Self { loader, process };
        let spelling = launch.program.display().to_string();
        mapping.add(&spelling, None, Namesake { spelling: spelling.clone(), path, via: Via::Program }, elf);
        if let Ok(elf) = interpreter_elf {
            let found = Namesake { spelling: interpreter.into(), path: interpreter_path, via: Via::Interpreter };
            mapping.add(named.as_deref().unwrap_or(usual), None, found, elf);
        }
        if launch.start != Start::Privileged {
            mapping.process.library_path = mapping.folders(0, entries(launch.env, "LD_LIBRARY_PATH", &[':', ';'])?);
        }
        Ok(mapping)
    }

    pub fn preload(&mut self, name: &str, source: &'static str) {
        if name.is_empty() {
            return;
        }
        let mapped_before = self.process.objects.len();
        let expanded = if name.contains('/') { self.expand(0, name) } else { name.into() };
        match self.map(0, &expanded) {
            Ok(index) if index >= mapped_before => {
                self.process.objects[index].name = name.into();
                self.process.objects[index].via = Via::Preload;
                self.process.order.push(Slot::Loaded(index));
            }
            Ok(_) => {}
            Err(unmet) => {
                self.process.ignored_preloads.push(IgnoredPreload { name: name.into(), source, unmet: *unmet })
            }
        }
    }

    /// Maps the needs of everything in the order from `position` on, and theirs.
    pub fn follow_needs(&mut self, mut position: usize) -> Result<(), Unloadable> {
        let unmet_before = self.process.unmet.len();
        let mut is_followed = Vec::new();
        let mut fetched_until = position;
        while let Some(&slot) = self.process.order.get(position) {
            Unloadable::check_limit(self.process.order.len(), MOST_LIBRARIES, "libraries in one process")?;
            if position >= fetched_until {
                self.fetch_ahead(position);
                fetched_until = self.process.order.len();
            }
            is_followed.resize(self.process.objects.len(), false);
            match slot {
                Slot::Loaded(index) if !std::mem::replace(&mut is_followed[index], true) => {
                    let elf = self.process.objects[index].elf.clone();
                    elf.needed.iter().for_each(|name| self.need(index, name));
                    elf.filters.iter().for_each(|(name, is_optional)| self.filter(index, name, *is_optional));
                }
                _ => position += 1,
            }
        }
        // The real loader might take such a library, so we cannot say how the start ends.
        let mut obstacles = self.process.unmet[unmet_before..].iter().filter_map(|unmet| unmet.obstacle.as_ref());
        match obstacles.find(|(_, fault)| matches!(fault, Unloadable::PastLimit(_))) {
            Some((path, fault)) => Err(Unloadable::PastLimit(format!("needs {}, which {fault}", path.display()))),
            None => Ok(()),
        }
    }

    /// Reads the next level of libraries side by side.
    fn fetch_ahead(&self, position: usize) {
        let (mut wanted, mut seen) = (Vec::new(), HashSet::default());
        for slot in &self.process.order[position..] {
            let Slot::Loaded(index) = *slot else { continue };
            for name in &self.process.objects[index].elf.needed {
                if wanted.len() < MOST_LIBRARIES && seen.insert(name) && self.process.answering_to(name).is_none() {
                    wanted.push((index, name));
                }
            }
        }
        for_each_file(&wanted, |(index, name)| _ = self.loader.search(&self.process, *index, name));
    }

    pub fn need(&mut self, requester: usize, name: &str) {
        let name = self.expand(requester, name).into_owned();
        let met_by = self.map(requester, &name).map_or_else(|unmet| self.record(*unmet), Slot::Loaded);
        if matches!(met_by, Slot::Unmet(_)) || !self.process.order.contains(&met_by) {
            self.process.order.push(met_by);
        }
        self.process.objects[requester].needs.push(Need { name, met_by });
    }

    /// What a filter library names goes ahead of it.
    fn filter(&mut self, requester: usize, name: &str, is_optional: bool) {
        let name = self.expand(requester, name).into_owned();
        let met_by = match self.map(requester, &name) {
            Ok(index) => Slot::Loaded(index),
            Err(_) if is_optional => return,
            Err(unmet) => self.record(*unmet),
        };
        let order = &mut self.process.order;
        let own = order.iter().position(|slot| *slot == Slot::Loaded(requester)).unwrap_or(0);
        if !order[..=own].contains(&met_by) {
            order.retain(|slot| *slot != met_by);
            order.insert(own, met_by);
        }
        self.process.objects[requester].needs.push(Need { name, met_by });
    }

    fn record(&mut self, unmet: Unmet) -> Slot {
        self.process.unmet.push(unmet);
        Slot::Unmet(self.process.unmet.len() - 1)
    }

    fn map(&mut self, requester: usize, name: &str) -> Result<usize, Box<Unmet>> {
        if let Some(index) = self.process.answering_to(name) {
            return Ok(index);
        }
        let (found, elf) = self.loader.search(&self.process, requester, name)?;
        // The loader has not noted the identity of the program's file, or of its own.
        let is_same_file = |loaded: &Loaded| loaded.requester.is_some() && loaded.elf.metadata.id == elf.metadata.id;
        if let Some(index) = self.process.objects.iter().position(is_same_file) {
            self.process.objects[index].aliases.push(name.into());
            return Ok(index);
        }
        Ok(self.add(name, Some(requester), found, elf))
    }

    fn add(&mut self, name: &str, requester: Option<usize>, found: Namesake, elf: Arc<Elf>) -> usize {
        let index = self.process.objects.len();
        self.process.objects.push(Loaded {
            name: name.into(),
            spelling: found.spelling,
            path: found.path.components().collect(),
            elf: elf.clone(),
            via: found.via,
            requester,
            needs: Vec::new(),
            aliases: Vec::new(),
            rpath: Folders::default(),
            rpath_lender: requester,
            runpath: None,
        });
        let (rpath, runpath) = match &self.process.patched {
            Some((file, rpath)) if *file == elf.metadata.id => (Some(rpath.as_str()), None),
            _ => (elf.rpath.as_deref(), elf.runpath.as_deref()),
        };
        let folders = |list| self.folders(index, split(list, &[':']));
        let (rpath, runpath) = (folders(rpath), runpath.map(|list| folders(Some(list))));
        (self.process.objects[index].rpath, self.process.objects[index].runpath) = (rpath, runpath);
        index
    }

    /// An empty entry is the working folder.
    fn folders<'t>(&self, owner: usize, entries: impl IntoIterator<Item = &'t str>) -> Folders {
        let folder = |entry: &str| {
            let folder = Folder::new(&self.expand(owner, entry), &self.process.cwd);
            // A privileged program's `$ORIGIN` counts only where it leads into a default folder.
            let is_suspect = owner == 0
                && self.process.start == Start::Privileged
                && ["$ORIGIN", "${ORIGIN}"].iter().any(|word| entry.contains(word));
            let is_trusted = |real: PathBuf| self.process.default_folders().any(|trusted| real.starts_with(trusted));
            (!is_suspect || self.loader.fs.canonicalize(&folder.path).is_ok_and(is_trusted)).then_some(folder)
        };
        entries.into_iter().filter_map(folder).collect()
    }

    /// Fills in `$ORIGIN`, `$LIB` and `$PLATFORM`, with or without braces.
    fn expand<'t>(&self, owner: usize, text: &'t str) -> Cow<'t, str> {
        let Some((head, tail)) = text.split_once('$') else { return text.into() };
        let mut expanded = head.to_owned();
        for piece in tail.split('$') {
            let word_end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
            let (word, rest) =
                piece.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or(piece.split_at(word_end));
            expanded += &match word {
                "ORIGIN" => self.origin(owner) + rest,
                "LIB" => format!("{}{rest}", self.process.glibc.lib()),
                "PLATFORM" => format!("{}{rest}", self.process.glibc.cpu().platform),
                _ => format!("${piece}"),
            };
        }
        expanded.into()
    }

    /// A library's is the folder that it was found in. A program's comes from the kernel, with symlinks followed.
    fn origin(&self, owner: usize) -> String {
        let (fs, loaded) = (&self.loader.fs, &self.process.objects[owner]);
        let is_link = |path: &Path| fs.symlink_metadata(path).is_ok_and(|file| file.kind == Kind::Symlink);
        let is_from_kernel = owner == 0 && loaded.elf.is_started() && self.process.start != Start::Traced;
        let followed = (is_from_kernel && is_link(&loaded.path)).then(|| fs.canonicalize(&loaded.path).ok());
        let file: PathBuf = followed.flatten().unwrap_or_else(|| self.process.cwd.join(&loaded.spelling));
        let file = file.to_string_lossy();
        file[..file.rfind('/').unwrap_or(0).max(1)].into()
    }
}
