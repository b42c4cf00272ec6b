//! The files of a recorded node, seen from another: its own come from the record, and shared ones are read live.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpcdoctor_elf::{Architecture, Elf, Outline, cache_of};
use hpcdoctor_fs::{File, FileId, Fs, Kind, Metadata, Tree};
use hpcdoctor_model::Env;
use hpcdoctor_model::text::file_name;

use crate::format::fingerprint;
use crate::take::{link_free, seconds};
use crate::{Entry, RecordedFile, Snapshot};

/// These come with a node's image, unless a shared file system is mounted inside them.
const OWN_FOLDERS: [&str; 7] = ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/etc", "/opt"];
/// No real device has this number.
const DEVICE: u64 = u64::MAX - 1;

pub(crate) fn is_library_name(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

impl Snapshot {
    pub(crate) fn architecture(&self) -> Architecture {
        let name = self.node.cpu.arch.as_deref().unwrap_or(std::env::consts::ARCH);
        Architecture::named(name).unwrap_or(Architecture::PPC64LE)
    }

    pub(crate) fn is_nodes_own(&self, path: &Path) -> bool {
        // A diskless node has its whole image on a network file system, but does not share it with a login node.
        let is_image = |mount: &str| mount == "/" || mount == "/usr";
        OWN_FOLDERS.iter().any(|top| path.starts_with(top))
            && !self.mounts.iter().any(|mount| path.starts_with(&mount.path) && !is_image(&mount.path))
    }

    /// The recorded node's files. Where the shared ones that it saw are out of reach, the record supplies those too.
    pub fn files_over(self: &Arc<Self>, live: &Fs) -> Fs {
        if self.files.is_empty() {
            return live.clone();
        }
        let is_far = self.programs.iter().any(|program| !live.exists(Path::new(&program.file.path)));
        Fs::from_tree(Replay { snapshot: self.clone(), live: live.clone(), is_far })
    }

    /// Whether `env` has the loader search a folder of which neither the record nor `fs` can tell.
    pub fn is_blind_to(&self, env: &Env, fs: &Fs) -> bool {
        let is_absent =
            |folder: &str| self.files.get(&*link_free(fs, Path::new(folder)).to_string_lossy()) == Some(&Entry::Absent);
        env.list("LD_LIBRARY_PATH").any(|it| it.starts_with('/') && !fs.exists(Path::new(it)) && !is_absent(it))
    }
}

struct Replay {
    snapshot: Arc<Snapshot>,
    live: Fs,
    /// The recorded programs are not here, so neither are the file systems that the node shares.
    is_far: bool,
}

impl Replay {
    fn files(&self) -> &BTreeMap<String, Entry> {
        &self.snapshot.files
    }

    /// `None` if the path is to be read live.
    fn entry(&self, path: &Path) -> Option<&Entry> {
        let name = path.to_str()?;
        let Some(entry) = self.files().get(name) else {
            let is_listed = self.files().get(path.parent()?.to_str()?) == Some(&Entry::Listed);
            return (is_listed && is_library_name(file_name(name))).then_some(&Entry::Absent);
        };
        let is_gone = || self.live.symlink_metadata(path).is_err();
        let counts = match entry {
            Entry::Cache(_) => true,
            // The program under study may have been rebuilt since.
            Entry::File(file) if file.text.is_none() && !is_library_name(file_name(name)) => {
                (self.is_far || self.snapshot.is_nodes_own(path)) && is_gone()
            }
            _ => self.snapshot.is_nodes_own(path) || (self.is_far && is_gone()),
        };
        counts.then_some(entry)
    }

    fn metadata(path: &Path, entry: &Entry) -> io::Result<Metadata> {
        let (kind, len, mode, modified) = match entry {
            Entry::Absent => return Err(io::Error::new(ErrorKind::NotFound, "the recorded node has no such file")),
            Entry::Folder | Entry::Listed => (Kind::Folder, 0, 0o755, 0),
            Entry::Link(_) => (Kind::Symlink, 0, 0o777, 0),
            Entry::File(file) => (Kind::File, file.size, file.mode, file.modified.saturating_mul(1_000_000_000)),
            Entry::Cache(_) => (Kind::File, 0, 0o644, 0),
        };
        let id = FileId { device: DEVICE, inode: fingerprint(&path.to_string_lossy()) };
        Ok(Metadata { kind, id, len, mode, owner: 0, group: 0, modified })
    }

    /// This node's copy, if it is the same file: that has all of its symbols.
    fn twin(&self, path: &Path, recorded: &RecordedFile) -> Option<File> {
        let has_same_id = || {
            let wanted = recorded.elf.as_ref().and_then(|outline| outline.build_id.as_ref());
            wanted.is_some() && Elf::open(&self.live, path).is_ok_and(|elf| elf.build_id.as_ref() == wanted)
        };
        let has_id = recorded.elf.as_ref().is_some_and(|outline| outline.build_id.is_some());
        let file = self.live.open(path).ok().filter(|file| file.metadata.len == recorded.size)?;
        (if has_id { has_same_id() } else { seconds(&file.metadata) == recorded.modified }).then_some(file)
    }
}

impl Tree for Replay {
    fn symlink_metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.entry(path).map_or_else(|| self.live.symlink_metadata(path), |entry| Self::metadata(path, entry))
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        match self.entry(path) {
            Some(Entry::Link(target)) => Ok(target.into()),
            Some(_) => Err(ErrorKind::InvalidInput.into()),
            None => self.live.read_link(path),
        }
    }

    fn read_dir(&self, path: &Path) -> io::Result<Vec<hpcdoctor_fs::Entry>> {
        let mut entries =
            self.live.read_dir(path).or_else(|error| self.entry(path).map(|_| Vec::new()).ok_or(error))?;
        entries.retain(|entry| self.entry(&path.join(&entry.name)).is_none());
        let prefix = format!("{}/", path.to_string_lossy().trim_end_matches('/'));
        let below = self.files().range(prefix.clone()..).map_while(|(below, _)| below.strip_prefix(&prefix));
        let recorded = |name: &str| {
            let path = path.join(name);
            Some(hpcdoctor_fs::Entry { name: name.into(), kind: Self::metadata(&path, self.entry(&path)?).ok()?.kind })
        };
        entries.extend(below.filter(|name| !name.is_empty() && !name.contains('/')).filter_map(recorded));
        Ok(entries)
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let Some(entry) = self.entry(path) else { return self.live.open(path) };
        let (metadata, architecture) = (Self::metadata(path, entry)?, self.snapshot.architecture());
        let content = match entry {
            Entry::Cache(paths) => cache_of(paths, architecture),
            Entry::File(RecordedFile { text: Some(text), .. }) => text.clone().into_bytes(),
            Entry::File(file) => match (self.twin(path, file), &file.elf) {
                (Some(twin), _) => return Ok(twin),
                (None, Some(outline)) => outline.stand_in(),
                (None, None) if is_library_name(file_name(&path.to_string_lossy())) => {
                    Outline { architecture: architecture.to_string(), ..Outline::default() }.stand_in()
                }
                (None, None) => return Err(io::Error::other("the snapshot does not hold its content")),
            },
            _ => return Err(ErrorKind::IsADirectory.into()),
        };
        let metadata = Metadata { len: content.len() as u64, ..metadata };
        Ok(File::new(content, metadata))
    }
}
