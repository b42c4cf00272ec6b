//! How modules stand to one another, worked out for those that the search comes to.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use hpcdoctor_modules::{Effect, Hierarchy, ModuleId, short_name};

pub(crate) struct Relations<'a> {
    pub site: &'a Hierarchy,
    traits: RefCell<HashMap<ModuleId, Rc<Traits<'a>>>>,
    families: OnceCell<HashMap<&'a str, Vec<ModuleId>>>,
}

pub(crate) struct Traits<'a> {
    /// Its name without the version. A set has one module for a slot.
    pub slot: &'a str,
    pub families: Vec<&'a str>,
    conflicts: Vec<&'a str>,
    pub requirements: Vec<Requirement<'a>>,
    pub is_default: bool,
    /// How many newer versions there are.
    pub age: usize,
}

pub(crate) struct Requirement<'a> {
    /// Tab-separated, as the modulefile names them.
    pub names: &'a str,
    pub options: Rc<[ModuleId]>,
    /// The modulefile loads it itself.
    pub is_automatic: bool,
}

impl<'a> Relations<'a> {
    pub fn new(site: &'a Hierarchy) -> Self {
        Self { site, traits: RefCell::default(), families: OnceCell::new() }
    }

    pub fn slot(&self, id: ModuleId) -> &'a str {
        short_name(self.site.name(id))
    }

    pub fn is_loaded(&self, id: ModuleId) -> bool {
        self.site.loaded().contains(&id)
    }

    /// Whether a module of this name and version is loaded, if perhaps from another folder.
    pub fn is_loaded_by_name(&self, id: ModuleId) -> bool {
        self.site.loaded().iter().any(|loaded| self.site.name(*loaded) == self.site.name(id))
    }

    pub fn of(&self, id: ModuleId) -> Rc<Traits<'a>> {
        self.traits.borrow_mut().entry(id).or_insert_with(|| Rc::new(self.work_out(id))).clone()
    }

    fn work_out(&self, id: ModuleId) -> Traits<'a> {
        let (site, slot) = (self.site, self.slot(id));
        let age = site.versions(slot).iter().rev().position(|name| name == site.name(id)).unwrap_or(0);
        let (families, conflicts, requirements) = Default::default();
        let mut traits = Traits { slot, families, conflicts, requirements, is_default: site.is_default(id), age };
        for effect in site.module(id).effects() {
            match effect {
                Effect::Family(family) => traits.families.push(family),
                Effect::Conflict(name) => traits.conflicts.push(name),
                Effect::Needs(names) | Effect::Loads(names) => {
                    let options: Rc<[ModuleId]> = names.split('\t').flat_map(|name| site.matching(name)).collect();
                    let is_automatic = matches!(effect, Effect::Loads(_));
                    // The user has loaded this module, and has since chosen to do without what it brought.
                    let is_waived = self.is_loaded(id) && !options.iter().any(|option| self.is_loaded(*option));
                    // Of a name that the index lacks, only a real load can tell.
                    if !is_waived && !options.is_empty() {
                        traits.requirements.push(Requirement { names, options, is_automatic });
                    }
                }
                _ => {}
            }
        }
        traits
    }

    /// Whether one takes the place of the other.
    pub fn are_rivals(&self, a: ModuleId, b: ModuleId) -> bool {
        let (a, b) = (self.of(a), self.of(b));
        a.slot == b.slot || a.families.iter().any(|family| b.families.contains(family))
    }

    pub fn clash(&self, a: ModuleId, b: ModuleId) -> bool {
        let refuses = |one, other| self.of(one).conflicts.iter().any(|name| self.site.is_meant(other, name));
        // Conflicts are tested only on loading, so two that are loaded have passed.
        let are_proven = self.is_loaded(a) && self.is_loaded(b);
        let take_turns = || self.are_rivals(a, b) && !self.stands_for(a, b) && !self.stands_for(b, a);
        a != b && !are_proven && (take_turns() || refuses(a, b) || refuses(b, a))
    }

    /// As `python/recommended` does for the `python/3.9` that it loads.
    pub fn stands_for(&self, alias: ModuleId, version: ModuleId) -> bool {
        self.slot(alias) == self.slot(version) && alias != version && self.loads(alias, version)
    }

    /// The module itself, and all that could take its place.
    pub fn successors(&self, id: ModuleId) -> Vec<ModuleId> {
        let mut all = [vec![id], self.site.matching(self.slot(id))].concat();
        for family in &self.of(id).families {
            all.extend(self.families.get_or_init(|| self.all_families()).get(family).into_iter().flatten());
        }
        all.sort();
        all.dedup();
        all
    }

    fn all_families(&self) -> HashMap<&'a str, Vec<ModuleId>> {
        let mut families: HashMap<_, Vec<_>> = HashMap::default();
        for id in self.site.all().filter(|id| !self.site.is_hidden(*id)) {
            for effect in self.site.module(id).effects() {
                if let Effect::Family(family) = effect {
                    families.entry(family).or_default().push(id);
                }
            }
        }
        families
    }

    /// Lower is likelier to be in the best set.
    pub fn promise(&self, id: ModuleId) -> impl Ord + use<> {
        let traits = self.of(id);
        (!self.is_loaded(id), !traits.is_default, !self.site.is_visible(id), traits.age)
    }

    /// `set` in an order in which each module finds its folder open and what it needs loaded, if there is one.
    /// Where it can, a module comes before those that it loads itself if `parents_first`, and else after them.
    pub fn in_order(&self, set: &[ModuleId], parents_first: bool) -> Option<Vec<ModuleId>> {
        let (mut placed, mut left) = (Vec::new(), set.to_vec());
        while !left.is_empty() {
            let has = |any: &[ModuleId]| any.iter().any(|id| placed.contains(id));
            let is_ready = |id: &ModuleId| {
                self.site.ways(*id).is_none_or(|ways| ways.iter().any(|way| way.iter().all(|any| has(any))))
                    && self.of(*id).requirements.iter().all(|needed| needed.is_automatic || has(&needed.options))
            };
            let waits = |id: ModuleId| {
                left.iter().any(|&other| {
                    other != id && if parents_first { self.loads(other, id) } else { self.loads(id, other) }
                })
            };
            let next =
                left.iter().position(|id| is_ready(id) && !waits(*id)).or_else(|| left.iter().position(is_ready))?;
            placed.push(left.remove(next));
        }
        Some(placed)
    }

    pub fn loads(&self, parent: ModuleId, child: ModuleId) -> bool {
        self.of(parent).requirements.iter().any(|needed| needed.is_automatic && needed.options.contains(&child))
    }
}
