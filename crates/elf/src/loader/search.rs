//! The search for one library, as `_dl_map_object` makes it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folder::Folder;
use crate::{Elf, Loaded, Loader, Process, Unloadable, Unmet, Via};

/// A file of the wanted name, on the search path.
#[derive(Clone)]
pub struct Namesake {
    pub spelling: String,
    pub path: PathBuf,
    pub via: Via,
}

/// The stages of the search for what `requester` needs. The cache's has no folders.
pub(super) fn stages(process: &Process, requester: usize) -> impl Iterator<Item = (Via, &[Folder])> {
    let asking = &process.objects[requester];
    // An RPATH serves all that its object brings in, but a RUNPATH on the one who asks turns them all off.
    let chain = std::iter::successors(Some(requester), |index| process.objects[*index].rpath_lender);
    let rpaths =
        chain.filter(|_| asking.runpath.is_none()).map(|index| (Via::Rpath(index), &*process.objects[index].rpath));
    let defaults = if asking.elf.skips_default_folders { &[][..] } else { &process.glibc.folders };
    rpaths.chain([
        (Via::LibraryPath, &*process.library_path),
        (Via::Runpath(requester), asking.runpath.as_deref().unwrap_or_default()),
        (Via::Cache, &[]),
        (Via::Default, defaults),
    ])
}

impl Loader {
    /// `name` has had `$ORIGIN` and the like filled in.
    pub(super) fn search(
        &self,
        process: &Process,
        requester: usize,
        name: &str,
    ) -> Result<(Namesake, Arc<Elf>), Box<Unmet>> {
        let mut unmet = Unmet { name: name.into(), requester, obstacle: None, passed: Vec::new() };
        let mut abandoned = None;
        for candidate in self.candidates(process, requester, name) {
            if abandoned == Some(candidate.via) {
                continue;
            }
            let fault = match self.library(&candidate.path, process) {
                Ok(elf) => return Ok((candidate, elf)),
                Err(fault) => fault,
            };
            match fault {
                _ if fault.is_absent() => {}
                Unloadable::Foreign(_) | Unloadable::Unreadable(ErrorKind::PermissionDenied, _) => {
                    unmet.passed.push((candidate.path, fault))
                }
                // Any other failure to open, such as a symlink loop, ends the search of that one list.
                Unloadable::Unreadable(kind, _)
                    if !matches!(kind, ErrorKind::IsADirectory | ErrorKind::InvalidInput) =>
                {
                    abandoned = Some(candidate.via);
                    unmet.passed.push((candidate.path, fault));
                }
                _ => {
                    unmet.obstacle = Some((candidate.path, fault));
                    break;
                }
            }
        }
        Err(unmet.into())
    }

    /// A file, if it can be loaded into `process` as a library.
    pub fn library(&self, path: &Path, process: &Process) -> Result<Arc<Elf>, Unloadable> {
        let elf = self.file(path)?;
        match () {
            _ if elf.architecture != process.glibc.architecture => Err(Unloadable::Foreign(elf.architecture)),
            _ if elf.is_program => Err(Unloadable::Program { is_fixed: elf.is_fixed }),
            _ if !elf.is_dynamic => Err(Unloadable::NoDynamicSection),
            _ => Ok(elf),
        }
    }

    /// The usable libraries called `name` on the search path of `requester`, in the order of the search.
    pub fn namesakes(&self, process: &Process, requester: usize, name: &str) -> Vec<(Namesake, Arc<Elf>)> {
        self.distinct(process, self.candidates(process, requester, name).chain(self.cached(process, name)), None)
    }

    /// The libraries that a loaded one hides. Whoever asks for its name later gets it, whatever their own
    /// search would have found, so those count too.
    pub fn hidden_by(&self, process: &Process, index: usize) -> Vec<(Namesake, Arc<Elf>)> {
        let loaded = &process.objects[index];
        let (Some(requester), name) = (loaded.requester, loaded.search_name()) else { return Vec::new() };
        let has_own_search =
            |user: &Loaded| user.own_folders().next().is_some() && user.needs.iter().any(|need| need.name == name);
        let later_users =
            process.scope().filter(|(user, loaded)| *user != requester && has_own_search(loaded)).map(|(user, _)| user);
        let candidates =
            [requester].into_iter().chain(later_users).flat_map(|user| self.candidates(process, user, name));
        self.distinct(process, candidates.chain(self.cached(process, name)), Some(loaded))
    }

    fn distinct(
        &self,
        process: &Process,
        candidates: impl Iterator<Item = Namesake>,
        except: Option<&Loaded>,
    ) -> Vec<(Namesake, Arc<Elf>)> {
        // Most are one folder under several names, which takes no look at the file to tell.
        let folder = |path: &Path| self.folder_id(path.parent()?);
        let mut folders = Vec::from_iter(except.map(|loaded| folder(&loaded.path)));
        let mut files = Vec::from_iter(except.map(|loaded| loaded.elf.metadata.id));
        let if_new = |candidate: Namesake| {
            let id = folder(&candidate.path);
            (!folders.contains(&id)).then(|| folders.push(id))?;
            let elf = self.library(&candidate.path, process).ok()?;
            (!files.contains(&elf.metadata.id)).then(|| files.push(elf.metadata.id))?;
            Some((candidate, elf))
        };
        candidates.filter_map(if_new).collect()
    }

    /// The paths that the loader would try, less those that a listing rules out.
    fn candidates<'a>(
        &'a self,
        process: &'a Process,
        requester: usize,
        name: &'a str,
    ) -> impl Iterator<Item = Namesake> {
        let by_path = name.contains('/').then(|| Namesake {
            spelling: name.into(),
            path: process.cwd.join(name),
            via: Via::Path,
        });
        let stages = stages(process, requester).filter(move |_| !name.contains('/'));
        by_path.into_iter().chain(stages.flat_map(move |(via, folders)| {
            let cached = if via == Via::Cache { self.cached(process, name).into_iter().next() } else { None };
            let is_allowed = |found: &Namesake| {
                let is_default =
                    process.glibc.folders.iter().any(|folder| found.spelling.starts_with(&folder.spelling));
                !(is_default && process.objects[requester].elf.skips_default_folders)
            };
            let folders =
                folders.iter().flat_map(|folder| process.glibc.variants_of(self, folder).iter().chain([folder]));
            let in_folders = folders.filter(|folder| folder.may_hold(self, name)).map(move |folder| Namesake {
                spelling: format!("{}{name}", folder.spelling),
                path: folder.path.join(name),
                via,
            });
            cached.filter(is_allowed).into_iter().chain(in_folders)
        }))
    }

    /// The cache's entries that suit this CPU, best first. The loader tries only the best.
    fn cached(&self, process: &Process, name: &str) -> Vec<Namesake> {
        let glibc = &process.glibc;
        let entries = glibc.cache(&self.fs).find(name, glibc.architecture);
        let mut ranked: Vec<_> =
            entries.into_iter().filter_map(|entry| Some((glibc.rank(&entry)?, entry.path))).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked
            .into_iter()
            .map(|(_, path)| Namesake { spelling: path.into(), path: process.cwd.join(path), via: Via::Cache })
            .collect()
    }
}
