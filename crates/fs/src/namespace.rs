//! Mounts, and the resolution of symlinks across them.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, RwLock};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use rustix::io::Errno;

use crate::host::Host;
use crate::{Entry, File, FileId, Kind, Metadata, Tree};

/// Linux's own limit.
const MOST_LINKS: usize = 40;

/// A read-only view of files, cheap to clone. Paths given to it are absolute.
#[derive(Clone)]
pub struct Fs(Arc<Namespace>);

struct Namespace {
    /// A later mount covers the earlier ones.
    mounts: Vec<Mount>,
    /// The namespace is the host's own, so the kernel can follow symlinks for us.
    is_host: bool,
    /// What [`Fs::metadata`] has answered, if it is to remember that. `None` is a path that does not exist.
    answers: Option<RwLock<HashMap<PathBuf, Option<Metadata>>>>,
}

#[derive(Clone)]
struct Mount {
    at: PathBuf,
    tree: Arc<dyn Tree>,
    from: PathBuf,
    /// What each path of the tree that has been walked through is. Every namespace with the mount shares it.
    steps: Arc<RwLock<HashMap<PathBuf, Step>>>,
}

impl Mount {
    fn step(&self, inner: PathBuf) -> io::Result<Step> {
        if let Some(step) = self.steps.read().expect("no holder panics").get(&inner) {
            return Ok(step.clone());
        }
        let metadata = self.tree.symlink_metadata(&inner)?;
        let target = (metadata.kind == Kind::Symlink).then(|| self.tree.read_link(&inner)).transpose()?;
        let step = Step { metadata, target };
        self.steps.write().expect("no holder panics").insert(inner, step.clone());
        Ok(step)
    }
}

#[derive(Clone)]
struct Step {
    metadata: Metadata,
    /// Of a symlink.
    target: Option<PathBuf>,
}

impl Fs {
    pub fn host() -> Self {
        Self::from_tree(Host)
    }

    /// The host's folder `root` seen as `/`.
    pub fn rooted(root: &Path) -> io::Result<Self> {
        Self::host().subtree(&std::path::absolute(root)?)
    }

    pub fn from_tree(tree: impl Tree + 'static) -> Self {
        Self::from_mounts(vec![Mount { at: "/".into(), tree: Arc::new(tree), from: "/".into(), steps: Arc::default() }])
    }

    fn from_mounts(mounts: Vec<Mount>) -> Self {
        let is_host = matches!(&mounts[..], [only] if only.tree.is_host() && only.from == only.at);
        Self(Arc::new(Namespace { mounts, is_host, answers: None }))
    }

    /// The same files, of which no path is asked twice whether it exists. For a look during which nothing changes.
    #[must_use]
    pub fn remembering(&self) -> Self {
        let Namespace { mounts, is_host, .. } = &*self.0;
        Self(Arc::new(Namespace { mounts: mounts.clone(), is_host: *is_host, answers: Some(RwLock::default()) }))
    }

    /// The folder `root` of this namespace seen as `/`.
    pub fn subtree(&self, root: &Path) -> io::Result<Self> {
        if self.metadata(root)?.kind != Kind::Folder {
            return Err(Errno::NOTDIR.into());
        }
        self.mounts_moved(root, Path::new("/")).map(Self::from_mounts)
    }

    /// This namespace with `source`'s file or folder `from` bound at `at`, which need not exist.
    pub fn bind(&self, source: &Fs, from: &Path, at: &Path) -> io::Result<Self> {
        let at = self.resolve(at, Missing::Allowed)?;
        Ok(Self::from_mounts([self.0.mounts.clone(), source.mounts_moved(from, &at)?].concat()))
    }

    /// The mounts that make up `from`, as they would be at `to`.
    fn mounts_moved(&self, from: &Path, to: &Path) -> io::Result<Vec<Mount>> {
        let from = self.canonicalize(from)?;
        let (index, inner) = self.locate(&from);
        let top = Mount { at: to.into(), from: inner, ..self.0.mounts[index].clone() };
        let nested = self.0.mounts[index + 1..]
            .iter()
            .filter_map(|mount| Some(Mount { at: to.join(mount.at.strip_prefix(&from).ok()?), ..mount.clone() }));
        Ok(std::iter::once(top).chain(nested).collect())
    }

    /// Whether this is the host's own namespace, unchanged.
    pub fn is_host(&self) -> bool {
        self.0.is_host
    }

    /// The path under which a child process finds this file, if it can.
    pub fn host_path(&self, path: &Path) -> Option<PathBuf> {
        self.at(path, |tree, inner| Ok(tree.is_host().then(|| inner.into()))).ok()?
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.at(path, |tree, inner| tree.open(inner))
    }

    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let Some(answers) = &self.0.answers else { return self.ask_metadata(path) };
        let known = answers.read().expect("no holder panics").get(path).copied();
        let answer = match known.map_or_else(|| self.ask_metadata(path).map(Some), Ok) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            other => other?,
        };
        if known.is_none() {
            answers.write().expect("no holder panics").insert(path.into(), answer);
        }
        answer.ok_or_else(|| Errno::NOENT.into())
    }

    fn ask_metadata(&self, path: &Path) -> io::Result<Metadata> {
        if self.0.is_host {
            return std::fs::metadata(path).map(Metadata::from);
        }
        Ok(self.step(&self.canonicalize(path)?)?.metadata)
    }

    pub fn symlink_metadata(&self, path: &Path) -> io::Result<Metadata> {
        if self.0.is_host {
            return Host.symlink_metadata(path);
        }
        Ok(self.step(&self.resolve_parent(path)?)?.metadata)
    }

    pub fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let (index, inner) = self.locate(&self.resolve_parent(path)?);
        self.0.mounts[index].tree.read_link(&inner)
    }

    /// The entries in no particular order.
    pub fn read_dir(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let listed = self.at(path, |tree, inner| tree.read_dir(inner));
        if self.0.mounts.len() == 1 {
            return listed;
        }
        let folder = self.canonicalize(path)?;
        let mounted: Vec<OsString> = self.names_mounted_in(&folder).collect();
        let mut entries = if mounted.is_empty() { listed? } else { listed.unwrap_or_default() };
        for name in mounted {
            entries.retain(|entry| entry.name != name);
            entries.push(Entry { kind: self.step(&folder.join(&name))?.metadata.kind, name });
        }
        Ok(entries)
    }

    /// The path with every symlink, `.` and `..` resolved.
    pub fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        self.resolve(path, Missing::Fails)
    }

    fn at<T>(&self, path: &Path, act: impl FnOnce(&dyn Tree, &Path) -> io::Result<T>) -> io::Result<T> {
        if self.0.is_host {
            return act(&Host, path);
        }
        let (index, inner) = self.locate(&self.canonicalize(path)?);
        act(&*self.0.mounts[index].tree, &inner)
    }

    /// The mount that holds a link-free path, and the path inside its tree.
    fn locate(&self, path: &Path) -> (usize, PathBuf) {
        let inside = |(index, mount): (usize, &Mount)| {
            let rest = path.strip_prefix(&mount.at).ok()?;
            Some((index, mount.from.components().chain(rest.components()).collect()))
        };
        self.0.mounts.iter().enumerate().rev().find_map(inside).unwrap_or((0, self.0.mounts[0].from.clone()))
    }

    fn names_mounted_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = OsString> + 'a {
        let uncovered = &self.0.mounts[self.locate(folder).0 + 1..];
        uncovered.iter().filter_map(move |mount| Some(mount.at.strip_prefix(folder).ok()?.iter().next()?.into()))
    }

    /// What a path whose folders are free of links is.
    fn step(&self, path: &Path) -> io::Result<Step> {
        let (index, inner) = self.locate(path);
        match self.0.mounts[index].step(inner) {
            // The folders on the way to a mount exist because of it.
            Err(_) if self.names_mounted_in(path).next().is_some() => {
                let id = FileId { device: u64::MAX, inode: FixedState::default().hash_one(path) };
                let metadata =
                    Metadata { kind: Kind::Folder, id, len: 0, mode: 0o755, owner: 0, group: 0, modified: 0 };
                Ok(Step { metadata, target: None })
            }
            other => other,
        }
    }

    fn resolve_parent(&self, path: &Path) -> io::Result<PathBuf> {
        match (path.parent(), path.file_name()) {
            _ if self.0.is_host => Ok(path.into()),
            (Some(parent), Some(name)) => Ok(self.canonicalize(parent)?.join(name)),
            _ => self.canonicalize(path),
        }
    }

    fn resolve(&self, path: &Path, missing: Missing) -> io::Result<PathBuf> {
        let reversed = |path: &Path| -> Vec<OsString> {
            let is_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
            path.components().filter(is_step).rev().map(|part| part.as_os_str().into()).collect()
        };
        let (mut resolved, mut pending, mut links) = (PathBuf::from("/"), reversed(path), 0);
        while let Some(name) = pending.pop() {
            if name == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(name);
            match self.step(&resolved) {
                Ok(Step { target: Some(_), .. }) if links == MOST_LINKS => return Err(Errno::LOOP.into()),
                Ok(Step { target: Some(target), .. }) => {
                    links += 1;
                    resolved.pop();
                    if target.is_absolute() {
                        resolved = "/".into();
                    }
                    pending.extend(reversed(&target));
                }
                Ok(step) if step.metadata.kind != Kind::Folder && !pending.is_empty() => {
                    return Err(Errno::NOTDIR.into());
                }
                Err(error) if missing == Missing::Fails => return Err(error),
                _ => {}
            }
        }
        Ok(resolved)
    }

    /// The same files with nothing remembered, for looking again after they may have changed.
    #[must_use]
    pub fn refreshed(&self) -> Self {
        Self::from_mounts(self.0.mounts.iter().map(|mount| Mount { steps: Arc::default(), ..mount.clone() }).collect())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Fails,
    Allowed,
}
