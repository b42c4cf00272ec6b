//! The index as one shell sees it: what is loaded, what is open, and the ways to the rest.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hpcdoctor_model::Env;
use hpcdoctor_model::text::file_name;

use super::folder::Marks;
use super::{Index, Modulefile};
use crate::{Flavor, short_name, version_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId {
    folder: u32,
    place: u32,
}

/// One way to open a folder: one module from each list is loaded. The first list holds the opener alone.
pub type Way = Vec<Vec<ModuleId>>;

pub struct Hierarchy {
    flavor: Flavor,
    index: Arc<Index>,
    /// From the site's rc files, and from the user's.
    marks: [Marks; 2],
    /// Every module, in the order of its name.
    sorted: Vec<ModuleId>,
    /// In the order of loading. A loaded module that the index lacks is left out.
    loaded: Vec<ModuleId>,
    /// By folder, its place on `MODULEPATH` now, and whether it would stay there with nothing loaded.
    positions: Vec<Option<usize>>,
    is_top: Vec<bool>,
    ways: Vec<Vec<Way>>,
}

impl Hierarchy {
    pub(super) fn new(
        flavor: Flavor,
        index: Arc<Index>,
        env: &Env,
        open: &[String],
        files: Vec<String>,
        marks: [Marks; 2],
    ) -> Self {
        let positions =
            Vec::from_iter(index.folders.iter().map(|folder| open.iter().position(|it| *it == folder.path)));
        let is_top = positions.iter().map(Option::is_some).collect();
        let ids = index.folders.iter().zip(0..).flat_map(|(content, folder)| {
            (0..content.modules.len() as u32).map(move |place| ModuleId { folder, place })
        });
        let mut sorted: Vec<ModuleId> = ids.collect();
        sorted.sort_by_key(|id| &index.folders[id.folder as usize].modules[id.place as usize].name);
        let (loaded, ways) = Default::default();
        let mut this = Self { flavor, index, marks, sorted, loaded, positions, is_top, ways };
        let find = |name: &str| {
            let namesakes = this.matching(name).into_iter().filter(|id| this.name(*id) == name);
            namesakes.max_by_key(|id| (files.contains(&this.file(*id)), this.is_visible(*id)))
        };
        this.loaded = env.list("LOADEDMODULES").filter_map(find).collect();
        this.ways = this.all_ways();
        for folder in 0..this.ways.len() {
            let is_taken = |way: &Way| way.iter().all(|any| any.iter().any(|id| this.loaded.contains(id)));
            this.is_top[folder] &= !this.ways[folder].iter().any(is_taken);
        }
        this
    }

    fn all_ways(&self) -> Vec<Vec<Way>> {
        let folders: HashMap<&str, usize> =
            self.index.folders.iter().map(|folder| folder.path.as_str()).zip(0..).collect();
        let openings = || {
            let gateways = self.all().filter_map(|id| Some((id, self.module(id).gateway.as_ref()?)));
            gateways.flat_map(|(id, gateway)| gateway.openings.iter().map(move |(path, when)| (id, path, when)))
        };
        let mut setters: HashMap<(String, &str), Vec<ModuleId>> = HashMap::default();
        for (name, value) in openings().flat_map(|(_, _, when)| when) {
            let named = || name.strip_prefix('?').map(|module| self.matching(module)).unwrap_or_default();
            setters.entry((name.clone(), value)).or_insert_with(named);
        }
        for id in self.all().take(if setters.is_empty() { 0 } else { usize::MAX }) {
            self.module(id)
                .variables()
                .for_each(|setting| setters.get_mut(&setting).into_iter().for_each(|ids| ids.push(id)));
        }
        let mut ways = vec![Vec::new(); folders.len()];
        for (id, path, when) in openings() {
            if let Some(&folder) = folders.get(path.as_str()).filter(|folder| **folder != id.folder as usize) {
                let conditions = when.iter().map(|(name, value)| setters[&(name.clone(), value.as_str())].clone());
                ways[folder].push(std::iter::once(vec![id]).chain(conditions).collect());
            }
        }
        ways
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.index.is_complete
    }

    pub fn all(&self) -> impl Iterator<Item = ModuleId> {
        self.sorted.iter().copied()
    }

    pub fn loaded(&self) -> &[ModuleId] {
        &self.loaded
    }

    pub fn module(&self, id: ModuleId) -> &Modulefile {
        &self.index.folders[id.folder as usize].modules[id.place as usize]
    }

    pub fn name(&self, id: ModuleId) -> &str {
        &self.module(id).name
    }

    pub fn file(&self, id: ModuleId) -> String {
        self.module(id).file_in(&self.index.folders[id.folder as usize].path)
    }

    /// Whether its folder is on `MODULEPATH` now.
    pub fn is_visible(&self, id: ModuleId) -> bool {
        self.positions[id.folder as usize].is_some()
    }

    /// The ways to open its folder, or `None` if that is always open.
    pub fn ways(&self, id: ModuleId) -> Option<&[Way]> {
        (!self.is_top[id.folder as usize]).then(|| &self.ways[id.folder as usize][..])
    }

    /// Those of its own folder, the site's and the user's.
    fn all_marks(&self, id: ModuleId) -> [&Marks; 3] {
        [&self.index.folders[id.folder as usize].marks, &self.marks[0], &self.marks[1]]
    }

    /// Whether a modulefile can mean `id` by `name`, which may give a range of versions.
    pub fn is_meant(&self, id: ModuleId, name: &str) -> bool {
        self.flavor.is_meant(self.name(id), name)
    }

    /// The modules that a name, a range or an alias stands for. A hidden one answers only to its full name.
    pub fn matching(&self, name: &str) -> Vec<ModuleId> {
        let name = name.trim_end_matches("/default").trim_end_matches("@default").trim_end_matches('/');
        let ids = self.named(name);
        if !ids.is_empty() {
            return ids;
        }
        let marks = self.index.folders.iter().map(|folder| &folder.marks).chain(&self.marks);
        let alias = marks.flat_map(|marks| &marks.aliases).rfind(|(alias, _)| *alias == name.replace('@', "/"));
        alias.map(|(_, module)| self.named(module)).unwrap_or_default()
    }

    fn named(&self, name: &str) -> Vec<ModuleId> {
        let start = name.split('@').next().unwrap_or(name);
        let from = &self.sorted[self.sorted.partition_point(|id| self.name(*id) < start)..];
        let starting_alike = from.iter().copied().take_while(|id| self.name(*id).starts_with(start));
        let mut ids: Vec<ModuleId> = starting_alike.filter(|id| self.is_meant(*id, name)).collect();
        let is_exact = name.contains('/') && ids.iter().any(|id| self.name(*id) == name);
        let is_offered =
            |id: ModuleId| !self.is_hidden(id) || self.loaded.contains(&id) || self.marked(id) != [None; 3];
        ids.retain(|id| self.name(*id) == name || !is_exact && is_offered(*id));
        ids
    }

    pub fn is_hidden(&self, id: ModuleId) -> bool {
        let name = self.name(id);
        let hides = |hidden: &String| match hidden.starts_with('/') {
            true => *hidden == self.file(id),
            false if hidden.contains('@') => self.is_meant(id, hidden),
            false => hidden == name || hidden == short_name(name),
        };
        let is_marked = || self.all_marks(id).iter().any(|marks| marks.hidden.iter().any(hides));
        name.starts_with('.') || file_name(name).starts_with('.') || is_marked()
    }

    /// For each of `all_marks`, how early it names `id` as a default.
    fn marked(&self, id: ModuleId) -> [Option<usize>; 3] {
        self.all_marks(id).map(|marks| marks.defaults.iter().position(|default| default == self.name(id)))
    }

    /// Whether the tool would pick it for its name alone, once its folder is open.
    pub fn is_default(&self, id: ModuleId) -> bool {
        let name = short_name(self.name(id));
        let is_rival = |other: &ModuleId| other.folder == id.folder || self.is_top[other.folder as usize];
        let rivals = self.matching(name).into_iter().filter(is_rival);
        let best = match self.flavor {
            // Of the marked ones, or else of all, Lmod takes the newest, in whichever folder it is.
            Flavor::Lmod => rivals.max_by_key(|other| {
                let level = self.marked(*other).iter().rposition(Option::is_some);
                (level, self.version_order(*other))
            }),
            // For Environment Modules the first mark holds, and without a global one the first folder with the name.
            Flavor::EnvironmentModules => rivals.max_by_key(|other| {
                let ([own, site, user], folder) =
                    (self.marked(*other).map(|at| at.map(Reverse)), other.folder as usize);
                let position = self.positions[folder].filter(|_| self.is_top[folder]);
                (site, user, Reverse(position), own, self.version_order(*other))
            }),
        };
        best.is_some_and(|best| self.name(best) == self.name(id))
    }

    /// Sorts the versions of one module as the tool does, oldest first.
    pub(super) fn version_order(&self, id: ModuleId) -> impl Ord + use<'_> {
        (self.flavor.sort_key(version_of(self.name(id))), self.name(id))
    }

    /// The full names of the versions of `name`, oldest first.
    pub fn versions(&self, name: &str) -> Vec<String> {
        let mut ids = self.matching(name);
        ids.dedup_by_key(|id| self.name(*id));
        ids.sort_by_cached_key(|id| self.version_order(*id));
        self.names(&ids)
    }

    pub fn names(&self, ids: &[ModuleId]) -> Vec<String> {
        ids.iter().map(|id| self.name(*id).into()).collect()
    }
}
