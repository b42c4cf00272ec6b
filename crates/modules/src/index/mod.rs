//! Every module that the site has, wherever in its hierarchy, and what loading it would do.

mod build;
mod cache;
mod describe;
mod folder;
mod gateways;
mod hierarchy;
mod listing;
mod routes;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use describe::Effect;
pub use folder::Modulefile;
use folder::{Folder, Marks};
pub use hierarchy::{Hierarchy, ModuleId, Way};
use hpcdoctor_fs::Fs;
use hpcdoctor_model::Env;

use crate::Flavor;
use crate::shield::RC_LISTS;
use crate::system::Site;

const RC_TIME_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Effort {
    /// For a hint: gives up after a few seconds, and notices new and removed files but not edited ones.
    Quick,
    Thorough,
}

pub(crate) struct Index {
    folders: Vec<Folder>,
    effort: Effort,
    tops: Vec<String>,
    pub(crate) is_complete: bool,
}

impl Index {
    pub(crate) fn has_folder(&self, path: &str) -> bool {
        self.folders.iter().any(|folder| folder.path == path)
    }
}

impl Site {
    /// The index of the starting `MODULEPATH` and of `more` folders.
    pub fn index(&self, more: &[String], effort: Effort) -> Arc<Index> {
        let known = self.memory().index.clone();
        let has = |index: &Index, path: &String| index.tops.contains(path) || index.has_folder(path);
        if let Some(index) = known.filter(|index| index.effort >= effort && more.iter().all(|path| has(index, path))) {
            return index;
        }
        let starting = self.starting.list("MODULEPATH").filter(|path| self.is_sites_own(path) || self.is_trusted(path));
        let tops: Vec<String> = starting.map(|path| self.indexed(path)).chain(more.iter().cloned()).collect();
        let (folders, is_complete) = build::build(self, &tops, effort);
        let index = Arc::new(Index { folders, effort, tops, is_complete });
        self.memory().index = Some(index.clone());
        index
    }

    /// The site as a shell with `env` sees it.
    pub fn hierarchy(&self, env: &Env, effort: Effort) -> Hierarchy {
        let open = env.list("MODULEPATH").filter(|path| self.may_evaluate("MODULEPATH", path));
        let open: Vec<String> = open.map(|path| self.indexed(path)).collect();
        let files = env.list("_LMFILES_").map(|file| self.indexed(file)).collect();
        Hierarchy::new(self.tool.flavor, self.index(&open, effort), env, &open, files, self.global_marks(env))
    }

    /// What the site's rc files say, with those that modules such as `cpe` have named, and what the user's says.
    fn global_marks(&self, env: &Env) -> [Marks; 2] {
        let (host, is_lmod) = (Fs::host(), self.tool.flavor == Flavor::Lmod);
        let first_of = |folder: &Path, stem: &str| {
            let names = [format!("{stem}.lua"), stem.into()].into_iter().skip(usize::from(!is_lmod));
            names.map(|name| folder.join(name)).find(|file| host.exists(file)).map(|file| file.display().to_string())
        };
        let list = RC_LISTS.into_iter().skip(if is_lmod { 0 } else { 2 }).find(|list| env.get(list).is_some());
        let installed = self.tool.program.ancestors().nth(3).filter(|_| !is_lmod || list.is_none());
        let mut files = Vec::from_iter(installed.and_then(|top| first_of(&top.join("etc"), "rc")));
        for path in list.iter().flat_map(|list| env.list(list).filter(|path| self.may_evaluate(list, path))) {
            let path = self.on_host(path);
            files.extend(host.names_in(Path::new(&path)).iter().map(|name| format!("{path}/{name}")));
            files.extend((host.exists(Path::new(&path)) && !host.is_folder(Path::new(&path))).then_some(path));
        }
        let of_site = files.len();
        files.extend(self.starting.get("HOME").and_then(|home| first_of(Path::new(home), ".modulerc")));
        let jobs: Vec<_> = files.into_iter().map(|file| describe::Job { file, name: "", context: &[] }).collect();
        let answers = describe::describe(self, &jobs, &[], Instant::now() + RC_TIME_LIMIT).unwrap_or_default();
        let mut marks = [Marks::default(), Marks::default()];
        answers.iter().enumerate().for_each(|(at, answer)| marks[usize::from(at >= of_site)].add(answer, ""));
        marks
    }
}
