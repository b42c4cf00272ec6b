//! The files that the job would find: the machine's, and over them those that the script has made.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hpcdoctor_fs::Metadata;

use super::{MOST_VALUE_BYTES, Shell, base_name};
use crate::unknown::{MOST_PATH_PARTS, TOO_DEEP, is_hole, is_known};

const MOST_MADE_FILES: usize = 2000;
const MOST_SEARCHED_FOLDERS: usize = 500;
/// What a login node lacks under these says nothing about a compute node.
const NODE_LOCAL: &str = "/tmp /var /dev /proc /sys /run /mnt/bb /l/ssd /local /localscratch /raid /user-environment";
/// Sites name other such folders at the top after what they are.
const NODE_LOCAL_NAMES: [&str; 6] = ["tmp", "local", "ssd", "nvme", "ramdisk", "jobfs"];

#[derive(Clone, PartialEq)]
pub enum Made {
    Folder,
    Text {
        content: Rc<str>,
        is_executable: bool,
    },
    /// A file or tree of unknown content, and the hole that says why.
    Something(String),
    Removed,
}

#[derive(Clone, Default)]
pub struct Files {
    made: BTreeMap<PathBuf, Made>,
    /// A hole, once a build or an unpacking may have put programs and libraries anywhere.
    pub builder: Option<String>,
    /// The same, once a command of unknown effect has run.
    pub writer: Option<String>,
    /// The same, once a launched program may have written its results.
    pub program: Option<String>,
}

impl Files {
    pub fn count(&self) -> usize {
        self.made.len()
    }

    pub fn any_writer(&self) -> Option<&str> {
        self.builder.as_deref().or(self.writer.as_deref()).or(self.program.as_deref())
    }

    /// Whether the script itself has put something at or under `folder`.
    pub fn touches(&self, folder: &Path) -> bool {
        let below = self.made.range(folder.to_path_buf()..).next().is_some_and(|(path, _)| path.starts_with(folder));
        below || folder.ancestors().any(|above| matches!(self.made.get(above), Some(Made::Something(_))))
    }

    /// Whether the script may have put a library into `folder`.
    pub fn may_hold_library(&self, folder: &Path) -> bool {
        let mut inside = self.made.range(folder.to_path_buf()..).take_while(|(path, _)| path.starts_with(folder));
        let is_copied = |made: Option<&Made>| matches!(made, Some(Made::Something(_)));
        inside.any(|(path, _)| path == folder || path.to_string_lossy().contains(".so"))
            || folder.ancestors().any(|above| is_copied(self.made.get(above)))
    }

    pub fn may_hold_new_code(&self) -> bool {
        let is_code = |(path, made): (&PathBuf, &Made)| {
            matches!(made, Made::Something(_)) || path.extension().is_some_and(|ending| ending == "py")
        };
        self.builder.is_some() || self.writer.is_some() || self.made.iter().any(is_code)
    }

    pub fn may_change(&self, folder: &Path) -> bool {
        self.any_writer().is_some() || self.touches(folder)
    }

    pub fn merge(&mut self, other: &Files, hole: &str) {
        let differs = |path: &&PathBuf| self.made.get(*path) != other.made.get(*path);
        let paths: Vec<PathBuf> = self.made.keys().chain(other.made.keys()).filter(differs).cloned().collect();
        self.made.extend(paths.into_iter().map(|path| (path, Made::Something(hole.into()))));
        self.builder = self.builder.take().or(other.builder.clone());
        self.writer = self.writer.take().or(other.writer.clone());
        self.program = self.program.take().or(other.program.clone());
    }
}

#[derive(Clone)]
pub enum Presence {
    Here(PathBuf, Metadata),
    Made(Made),
    Missing(PathBuf),
    /// Says why.
    Unknown(String),
}

impl Shell<'_> {
    /// The absolute path, with `..` taken as `cd` takes it.
    pub fn resolve(&self, word: &str) -> String {
        let whole = if word.starts_with(|c| c == '/' || is_hole(c)) {
            word.into()
        } else {
            format!("{}/{word}", self.state.cwd)
        };
        if !is_known(&whole) {
            return if whole.matches('/').count() > MOST_PATH_PARTS {
                TOO_DEEP.into()
            } else {
                whole.replace("/./", "/")
            };
        }
        let mut parts = Vec::new();
        for part in whole.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { _ = parts.pop() } else { parts.push(part) }
        }
        if parts.len() > MOST_PATH_PARTS { TOO_DEEP.into() } else { format!("/{}", parts.join("/")) }
    }

    pub fn look(&self, word: &str) -> Presence {
        let resolved = self.resolve(word);
        if let Some(why) = self.reasons.why(self.state.away.as_ref().unwrap_or(&resolved)) {
            let written =
                self.state.files.made.get(Path::new(&resolved)).filter(|made| matches!(made, Made::Text { .. }));
            return written.map_or_else(|| Presence::Unknown(why.into()), |made| Presence::Made(made.clone()));
        }
        let (path, files) = (PathBuf::from(resolved), &self.state.files);
        let mut is_removed = false;
        for above in path.ancestors() {
            match files.made.get(above) {
                Some(Made::Removed) => is_removed = true,
                Some(Made::Something(hole)) if above == path || self.context.metadata(&path).is_err() => {
                    return Presence::Unknown(self.why(hole));
                }
                Some(made) if above == path => return Presence::Made(made.clone()),
                _ => {}
            }
        }
        // After a symlink, the kernel takes `..` elsewhere than `cd` does.
        let physical = || Path::new(&self.state.cwd).join(word);
        let found =
            word.contains("..").then(physical).and_then(|real| Some((self.context.metadata(&real).ok()?, real)));
        match found.map_or_else(|| (self.context.metadata(&path), path), |(file, real)| (Ok(file), real)) {
            (Ok(file), path) if !is_removed => Presence::Here(path, file),
            (Err(ErrorKind::PermissionDenied), path) => {
                Presence::Unknown(format!("you may not look at {}", path.display()))
            }
            (_, path) => {
                let local = self.node_local_top(&path).map(|top| format!("each node has its own {top}"));
                let built = files.builder.as_deref().map(|hole| self.why(hole));
                self.context.absence.clone().or(local).or(built).map_or(Presence::Missing(path), Presence::Unknown)
            }
        }
    }

    /// A tree under such a top still counts if the job is submitted from it, or if it is one in `/tmp` that is here.
    fn node_local_top<'p>(&self, path: &'p Path) -> Option<&'p str> {
        let by_name = || {
            let top = path.ancestors().find(|above| above.parent() == Some(Path::new("/")))?.to_str()?;
            NODE_LOCAL_NAMES.iter().any(|name| top.contains(name)).then_some(top)
        };
        let top = NODE_LOCAL.split(' ').find(|top| path.starts_with(top)).or_else(by_name)?;
        let tree = Path::new(top).join(path.strip_prefix(top).ok()?.iter().next().unwrap_or_default());
        let is_meant =
            self.context.scene.cwd.starts_with(top) || (top == "/tmp" && self.context.metadata(&tree).is_ok());
        (!is_meant).then_some(top)
    }

    /// Whether the file is unknown only for lying in `/tmp`, where nothing in the job has put it.
    pub(super) fn is_stray(&self, folder: &str, name: &str) -> bool {
        let files = &self.state.files;
        self.node_local_top(&Path::new(folder).join(name)) == Some("/tmp")
            && !files.may_change(Path::new(folder))
            && self.context.absence.is_none()
            && self.state.away.is_none()
    }

    /// The first file of that name on `PATH` that `fits`.
    pub(super) fn search(&self, name: &str, fits: impl Fn(&Metadata) -> bool) -> Presence {
        let mut result = Presence::Missing(name.into());
        let folders = self.state.text("PATH").unwrap_or("/usr/bin:/bin").split(':');
        for (index, folder) in folders.enumerate() {
            if index == MOST_SEARCHED_FOLDERS {
                return Presence::Unknown(format!("PATH has more than {MOST_SEARCHED_FOLDERS} folders"));
            }
            match self.look(&format!("{}/{name}", if folder.is_empty() { "." } else { folder })) {
                Presence::Here(path, file) if fits(&file) => return Presence::Here(path, file),
                made @ Presence::Made(..) => return made,
                unknown @ Presence::Unknown(_) if !is_known(folder) => return unknown,
                Presence::Unknown(_) if self.is_stray(folder, name) => {}
                unknown @ Presence::Unknown(_) => result = unknown,
                _ => {}
            }
        }
        result
    }

    pub(super) fn find_command(&self, word: &str) -> Presence {
        if word.contains('/') || !is_known(word) { self.look(word) } else { self.search(word, Metadata::is_executable) }
    }

    pub(super) fn files_mut(&mut self) -> &mut Files {
        self.spend(self.state.files.count() / 8);
        Rc::make_mut(&mut self.state.files)
    }

    pub(super) fn make(&mut self, word: &str, made: Made) {
        let path = self.resolve(word);
        // A file that is written in a folder of unknown name can still be found again there.
        let is_findable = is_known(&path) || (is_known(base_name(&path)) && matches!(made, Made::Text { .. }));
        if is_findable && self.state.files.made.len() < MOST_MADE_FILES {
            if made == Made::Removed {
                self.files_mut().made.retain(|below, _| !below.starts_with(&path));
            }
            self.files_mut().made.insert(path.into(), made);
        } else if made != Made::Removed {
            let (hole, files) = (self.unknown("the job may make it"), self.files_mut());
            let maker = if matches!(made, Made::Something(_)) { &mut files.builder } else { &mut files.program };
            maker.get_or_insert(hole);
        }
    }

    pub(super) fn write_file(&mut self, word: &str, content: &str, appends: bool) {
        if word.starts_with("/dev/") || word.ends_with('/') {
            return;
        }
        let (start, is_executable) = match self.look(word) {
            Presence::Made(Made::Text { content, is_executable }) => (content.to_string(), is_executable),
            Presence::Unknown(_) if appends => return,
            Presence::Here(_, file) => (self.unknown("the job adds to the file"), file.is_executable()),
            _ => (String::new(), false),
        };
        let start = match appends {
            true if start.len() > MOST_VALUE_BYTES => self.unknown("the file is too long"),
            true => start,
            false => String::new(),
        };
        self.spend(start.len() / 4096);
        self.make(word, Made::Text { content: (start + content).into(), is_executable });
    }
}
