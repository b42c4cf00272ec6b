//! What the index says about missing modules, libraries and programs.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hpcdoctor_fs::Fs;
use hpcdoctor_model::Env;
use hpcdoctor_model::text::nearest;

use crate::index::Effort;
use crate::system::Site;
use crate::{Failure, Hierarchy, ModuleId, ModuleSystem, short_name};

/// How long a check looks through modules' folders for one file.
const SEARCH_TIME: Duration = Duration::from_secs(1);
const MOST_SUPPLIERS: usize = 8;
const MOST_ROUTES: usize = 4;

/// A module that adds a folder with some wanted file to a search path.
#[derive(Clone, Debug, PartialEq)]
pub struct Supplier {
    /// What to load, in order; the last is the supplier itself.
    pub modules: Vec<String>,
    pub file: PathBuf,
}

impl ModuleSystem {
    /// The modules that are not loaded and put a library on `LD_LIBRARY_PATH` or `CRAY_LD_LIBRARY_PATH`, best first.
    pub fn library_suppliers(&self, env: &Env, soname: &str) -> Vec<Supplier> {
        self.suppliers(env, &["LD_LIBRARY_PATH", "CRAY_LD_LIBRARY_PATH"], soname)
    }

    /// The modules that are not loaded and put a program on `PATH`, best first.
    pub fn program_suppliers(&self, env: &Env, program: &str) -> Vec<Supplier> {
        self.suppliers(env, &["PATH"], program)
    }

    fn suppliers(&self, env: &Env, lists: &[&str], file: &str) -> Vec<Supplier> {
        let Some(site) = self.site().filter(|_| !file.contains('/') && env.list("MODULEPATH").next().is_some()) else {
            return Vec::new();
        };
        let hierarchy = site.hierarchy(env, Effort::Quick);
        let found = hierarchy.supplying(&site.fs, lists, file, Some(Instant::now() + SEARCH_TIME));
        let route = |(id, file): (ModuleId, PathBuf)| {
            Some(([hierarchy.routes(id).into_iter().next()?, vec![id]].concat(), file))
        };
        let mut routes: Vec<_> =
            found.into_iter().filter(|(id, _)| !hierarchy.loaded().contains(id)).filter_map(route).collect();
        routes.sort_by_cached_key(|(route, _)| hierarchy.preference(route));
        let supplier = |(route, file): (Vec<ModuleId>, PathBuf)| Supplier { modules: hierarchy.names(&route), file };
        routes.into_iter().take(MOST_SUPPLIERS).map(supplier).collect()
    }
}

impl Hierarchy {
    /// The modules that add a folder with `file` in it to a search path, each with the file's path.
    pub fn supplying(
        &self,
        fs: &Fs,
        lists: &[&str],
        file: &str,
        deadline: Option<Instant>,
    ) -> Vec<(ModuleId, PathBuf)> {
        // Time may run out, so those that are named like the file are tried first.
        let lower = file.to_lowercase();
        let is_namesake =
            |id: &ModuleId| lower.contains(&short_name(self.name(*id)).trim_start_matches("cray-").to_lowercase());
        let (namesakes, others): (Vec<_>, Vec<_>) = self.all().filter(|id| !self.is_hidden(*id)).partition(is_namesake);
        let mut holds: HashMap<&str, bool> = HashMap::default();
        let is_wanted =
            |path: PathBuf| fs.metadata(&path).is_ok_and(|found| lists != ["PATH"] || found.is_executable());
        let in_time =
            namesakes.into_iter().chain(others).take_while(|_| deadline.is_none_or(|end| Instant::now() < end));
        let supplied = |id| {
            let mut folders = lists.iter().flat_map(|list| self.module(id).adds(list));
            let folder = folders
                .find(|folder| *holds.entry(folder).or_insert_with(|| is_wanted(Path::new(folder).join(file))))?;
            Some((id, Path::new(folder).join(file)))
        };
        in_time.filter_map(supplied).collect()
    }

    /// The name of a module that `name` may be a slip for.
    pub fn similar(&self, name: &str) -> Option<String> {
        let mut names: Vec<&str> =
            self.all().filter(|id| !self.is_hidden(*id)).map(|id| short_name(self.name(id))).collect();
        names.dedup();
        let of_cray = names.iter().copied().find(|known| known.strip_prefix("cray-") == Some(name));
        of_cray.or_else(|| nearest(name, names)).map(String::from)
    }
}

impl Site {
    /// Adds what the index knows to the failure to find a module, or to have one of a range of versions.
    pub fn elaborate(&self, env: &Env, failure: &mut Failure) {
        if let Failure::Prerequisite { needs, .. } = failure {
            for range in needs.iter_mut().filter(|name| name.contains('@')) {
                if let Some(newest) = self.hierarchy(env, Effort::Quick).versions(range).pop() {
                    *range = newest;
                }
            }
        }
        let (Failure::Unknown { module, .. } | Failure::Hidden { module, .. }) = &*failure else { return };
        let (module, hierarchy) = (module.clone(), self.hierarchy(env, Effort::Quick));
        let hidden = hierarchy.matching(&module).into_iter().filter(|id| !hierarchy.is_visible(*id));
        let mut routes: Vec<Vec<ModuleId>> = hidden.flat_map(|id| hierarchy.routes(id)).collect();
        routes.sort_by_cached_key(|route| hierarchy.preference(route));
        let mut named: Vec<Vec<String>> = Vec::new();
        for route in routes.iter().map(|route| hierarchy.names(route)).filter(|route| !route.is_empty()) {
            if named.len() < MOST_ROUTES && !named.iter().any(|known| known.iter().all(|name| route.contains(name))) {
                named.push(route);
            }
        }
        if !named.is_empty() || matches!(failure, Failure::Hidden { .. }) {
            *failure = Failure::Hidden { module, routes: named };
            return;
        }
        let name = short_name(module.trim());
        let mut versions = hierarchy.versions(name);
        if !hierarchy.is_complete() {
            let folders = env.list("MODULEPATH").map(|folder| Path::new(&self.on_host(folder)).join(name));
            let files = folders
                .flat_map(|folder| Fs::host().names_in(&folder))
                .filter(|file| !file.starts_with('.') && file != "default");
            versions = files.map(|file| format!("{name}/{}", file.trim_end_matches(".lua"))).collect();
        }
        let similar = versions.is_empty().then(|| hierarchy.similar(name)).flatten();
        *failure = Failure::Unknown { module, versions, similar };
    }
}
