//! What surrounds a script while it is followed, and what is remembered when it is followed again.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;
use hpcdoctor_check::Scene;
use hpcdoctor_containers::Images;
use hpcdoctor_fs::Metadata;
use hpcdoctor_model::Report;
use regex::Regex;

use crate::source::Source;

/// Real job scripts have a few hundred lines.
const MOST_SCRIPT_BYTES: u64 = 1 << 20;
const HEAD_BYTES: u64 = 128;

type Memo<K, V> = Rc<RefCell<HashMap<K, V>>>;

#[derive(Clone)]
pub struct Context {
    pub scene: Scene,
    pub script: PathBuf,
    /// Why a file that is not here may be there when the job runs.
    pub absence: Option<String>,
    /// Takes the place of the file of the same path.
    pub overlays: Vec<Rc<Source>>,
    pub regexes: Memo<String, Option<Rc<Regex>>>,
    /// By program, or by an empty path for the environment alone.
    pub verdicts: Memo<PathBuf, Vec<(Scene, Report)>>,
    pub images: Rc<Images>,
    sources: Memo<PathBuf, Rc<Source>>,
    metadata: Memo<PathBuf, Result<Metadata, ErrorKind>>,
    heads: Memo<PathBuf, Rc<[u8]>>,
    listings: Memo<PathBuf, Rc<[String]>>,
}

impl Context {
    pub fn new(scene: &Scene, script: &Path) -> Self {
        Self {
            scene: scene.clone(),
            script: script.into(),
            absence: scene.elsewhere.clone(),
            overlays: Vec::new(),
            regexes: Memo::default(),
            verdicts: Memo::default(),
            images: Rc::default(),
            sources: Memo::default(),
            metadata: Memo::default(),
            heads: Memo::default(),
            listings: Memo::default(),
        }
    }

    /// For a script that is no file.
    pub fn of_text(scene: &Scene, name: &Path, text: &str) -> anyhow::Result<Self> {
        let path = scene.absolute(name);
        anyhow::ensure!(
            text.len() as u64 <= MOST_SCRIPT_BYTES,
            "larger than the limit of {} MiB",
            MOST_SCRIPT_BYTES >> 20
        );
        Ok(Self::new(scene, &path).with_text(&path, text))
    }

    /// The same, with `text` as the content of `path`.
    pub fn with_text(&self, path: &Path, text: &str) -> Self {
        let mut changed = self.clone();
        changed.overlays.insert(0, Rc::new(Source::new(path, &self.scene.cwd, text)));
        changed
    }

    pub fn source(&self, path: &Path) -> io::Result<Rc<Source>> {
        let overlay = self.overlays.iter().find(|source| source.path == path).cloned();
        if let Some(source) = overlay.or_else(|| self.sources.borrow().get(path).cloned()) {
            return Ok(source);
        }
        let bytes = self.scene.fs.read(path, MOST_SCRIPT_BYTES)?;
        let source = Rc::new(Source::new(path, &self.scene.cwd, &String::from_utf8_lossy(&bytes)));
        self.sources.borrow_mut().insert(path.into(), source.clone());
        Ok(source)
    }

    pub fn metadata(&self, path: &Path) -> Result<Metadata, ErrorKind> {
        remembered(&self.metadata, path, || self.scene.fs.metadata(path).map_err(|error| error.kind()))
    }

    /// Enough of a file to tell a program from a script; nothing if it cannot be read.
    pub fn head(&self, path: &Path) -> Rc<[u8]> {
        let read = || self.scene.fs.open(path).and_then(|file| file.head(HEAD_BYTES));
        remembered(&self.heads, path, || read().unwrap_or_default().into())
    }

    pub fn names_in(&self, folder: &Path) -> Rc<[String]> {
        remembered(&self.listings, folder, || self.scene.fs.names_in(folder).into())
    }

    /// A command as the submitting shell finds it.
    pub fn which(&self, command: &str) -> Option<PathBuf> {
        let mut candidates = self.scene.env.list("PATH").map(|folder| self.scene.absolute(folder).join(command));
        candidates.find(|path| self.metadata(path).is_ok_and(|file| file.is_executable()))
    }

    /// The library folders of the installation to which a command belongs.
    pub fn library_folders_of(&self, command: &str) -> Vec<PathBuf> {
        let program = self.which(command).map(|path| self.scene.fs.canonicalize(&path).unwrap_or(path));
        let prefix = program.as_deref().and_then(|program| program.parent()?.parent());
        let folders = ["lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"];
        prefix.iter().flat_map(|prefix| folders.map(|folder| prefix.join(folder))).collect()
    }
}

fn remembered<V: Clone>(memo: &Memo<PathBuf, V>, path: &Path, find: impl FnOnce() -> V) -> V {
    memo.borrow_mut().entry(path.into()).or_insert_with(find).clone()
}
