//! Branch and bound over sets of modules, for the cheapest that the modulefiles allow.

use std::rc::Rc;

use hpcdoctor_modules::ModuleId;

use crate::lessons::Lessons;
use crate::relations::Relations;
use crate::want::Need;

/// Steps after which the best set so far is taken. Real sites need some hundreds.
pub(crate) const MOST_STEPS: usize = 50_000;
/// In one set. The largest bundles of EasyBuild bring about 200.
pub(crate) const MOST_MODULES: usize = 500;

/// Compared field by field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    pub errors: usize,
    pub warnings: usize,
    wanted_off_default: usize,
    /// A load or a swap counts one. Losing a module with nothing in its place counts two.
    changes: usize,
    lost: usize,
    others_off_default: usize,
    /// Modules that are loaded again from another folder.
    moved: usize,
    age: usize,
}

#[derive(Clone)]
enum Task<'a> {
    Meet(&'a Need),
    /// Open this module's folder.
    Open(ModuleId),
    /// The module `by` needs one of `options`.
    Supply {
        by: ModuleId,
        options: Rc<[ModuleId]>,
    },
    /// Keep a loaded module, replace it or do without.
    Settle(ModuleId),
}

/// Why a module could not join a set: it clashes with `with`.
#[derive(Clone, PartialEq)]
pub(crate) struct Clash {
    pub module: ModuleId,
    pub with: ModuleId,
    /// Which of the set needed each of the two, if one did.
    pub needed_by: [Option<ModuleId>; 2],
}

#[derive(Default)]
pub(crate) struct Found {
    pub best: Option<(Cost, Vec<ModuleId>)>,
    /// The first few.
    pub clashes: Vec<Clash>,
    pub was_cut_short: bool,
}

struct Search<'a, 's> {
    relations: &'s Relations<'s>,
    needs: &'a [Need],
    lessons: &'a Lessons<'s>,
    /// Each with the module that it is there for.
    chosen: Vec<(ModuleId, Option<ModuleId>)>,
    lost: Vec<ModuleId>,
    steps: usize,
    found: Found,
}

pub(crate) fn cheapest<'s>(relations: &'s Relations<'s>, needs: &[Need], lessons: &Lessons<'s>) -> Found {
    let (chosen, lost, found) = Default::default();
    let mut search = Search { relations, needs, lessons, chosen, lost, steps: 0, found };
    search.run(needs.iter().map(Task::Meet).chain(relations.site.loaded().iter().copied().map(Task::Settle)).collect());
    search.found
}

impl<'a> Search<'a, '_> {
    fn run(&mut self, mut agenda: Vec<Task<'a>>) {
        self.steps += 1;
        self.found.was_cut_short |= self.steps > MOST_STEPS || self.chosen.len() > MOST_MODULES;
        if self.found.was_cut_short {
            return;
        }
        agenda.retain(|task| !self.is_done(task));
        let mut set: Vec<ModuleId> = self.chosen.iter().map(|(id, _)| *id).collect();
        let cost = self.least_cost(&set, &agenda);
        if self.found.best.as_ref().is_some_and(|(best, _)| cost >= *best) {
            return;
        }
        let Some(next) = (0..agenda.len()).min_by_key(|at| self.urgency(&agenda[*at])) else {
            set.sort_by_key(|id| self.needs.iter().position(|need| need.options.contains(id)).unwrap_or(usize::MAX));
            if let Some(ordered) = self.relations.in_order(&set, true) {
                self.found.best = Some((cost, ordered));
            }
            return;
        };
        match agenda.remove(next) {
            Task::Meet(need) => {
                if need.is_optional {
                    self.run(agenda.clone());
                }
                self.try_each(&need.options, None, &agenda);
            }
            Task::Supply { by, options } => self.try_each(&options, Some(by), &agenda),
            Task::Open(by) => {
                let mut ways: Vec<_> = self.relations.site.ways(by).unwrap_or_default().iter().collect();
                ways.sort_by_cached_key(|way| (!self.has(&way[0]), self.relations.promise(way[0][0])));
                for way in ways {
                    let supplies = way.iter().map(|any| Task::Supply { by, options: any[..].into() });
                    self.run(supplies.chain(agenda.iter().cloned()).collect());
                }
            }
            Task::Settle(loaded) => {
                self.try_each(&self.relations.successors(loaded), None, &agenda);
                self.lost.push(loaded);
                self.run(agenda);
                self.lost.pop();
            }
        }
    }

    fn try_each(&mut self, options: &[ModuleId], by: Option<ModuleId>, agenda: &[Task<'a>]) {
        let mut options = options.to_vec();
        options.sort_by_cached_key(|id| self.relations.promise(*id));
        for module in options {
            if let Some(&(with, its_cause)) = self.chosen.iter().find(|(other, _)| self.relations.clash(module, *other))
            {
                let clash = Clash { module, with, needed_by: [by, its_cause] };
                if self.found.clashes.len() < 32 && !self.found.clashes.contains(&clash) {
                    self.found.clashes.push(clash);
                }
            } else if self.fits(module) {
                let traits = self.relations.of(module);
                let supplies = traits
                    .requirements
                    .iter()
                    .map(|needed| Task::Supply { by: module, options: needed.options.clone() });
                self.chosen.push((module, by));
                self.run(supplies.chain([Task::Open(module)]).chain(agenda.iter().cloned()).collect());
                self.chosen.pop();
            }
        }
    }

    fn has(&self, any: &[ModuleId]) -> bool {
        self.chosen.iter().any(|(id, _)| any.contains(id))
    }

    fn fits(&self, module: ModuleId) -> bool {
        !self.chosen.iter().any(|(other, _)| self.relations.clash(module, *other))
            && !self.lost.iter().any(|lost| self.relations.are_rivals(module, *lost))
    }

    fn is_done(&self, task: &Task) -> bool {
        match task {
            Task::Meet(need) => self.has(&need.options),
            Task::Supply { options, .. } => self.has(options),
            Task::Open(id) => self.can_open(*id, |any| self.has(any)),
            // Environment Modules lets two versions be loaded at once, and each is settled for itself.
            Task::Settle(loaded) => self.chosen.iter().any(|(id, _)| {
                id == loaded || !self.relations.is_loaded(*id) && self.relations.are_rivals(*id, *loaded)
            }),
        }
    }

    fn can_open(&self, id: ModuleId, is_met: impl Fn(&[ModuleId]) -> bool) -> bool {
        self.relations.site.ways(id).is_none_or(|ways| ways.iter().any(|way| way.iter().all(|any| is_met(any))))
    }

    /// Lower comes first. What adds to the cost is decided early, so that the bound cuts off the rest.
    fn urgency(&self, task: &Task) -> (u8, usize) {
        let choices = |options: &[ModuleId]| options.iter().filter(|id| self.fits(**id)).count();
        match task {
            Task::Supply { options, .. } if choices(options) <= 1 => (0, 0),
            Task::Meet(need) => (1, usize::from(need.is_optional) << 16 | choices(&need.options)),
            Task::Open(_) => (2, 0),
            Task::Settle(loaded)
                if self.lessons.concern(self.relations.slot(*loaded)) || !self.can_stay(*loaded, &[]) =>
            {
                (3, 0)
            }
            Task::Supply { options, .. } => {
                (4, usize::from(options.iter().all(|id| !self.lessons.concern(self.relations.slot(*id)))))
            }
            Task::Settle(_) => (5, 0),
        }
    }

    fn can_stay(&self, loaded: ModuleId, doomed: &[ModuleId]) -> bool {
        let is_possible = |any: &[ModuleId]| any.iter().any(|id| !doomed.contains(id) && self.fits(*id));
        self.fits(loaded)
            && self.can_open(loaded, is_possible)
            && self.relations.of(loaded).requirements.iter().all(|needed| is_possible(&needed.options))
    }

    /// No set that grows from this one costs less. With nothing left to do, it is this one's cost.
    fn least_cost(&self, set: &[ModuleId], agenda: &[Task]) -> Cost {
        let (errors, warnings) = self.lessons.faults_of(set, agenda.is_empty());
        let mut cost =
            Cost { errors, warnings, lost: self.lost.len(), changes: 2 * self.lost.len(), ..Cost::default() };
        for &id in set {
            let traits = self.relations.of(id);
            let is_wanted = self.needs.iter().any(|need| !need.is_optional && need.options.contains(&id));
            let is_new = !self.relations.is_loaded_by_name(id);
            cost.wanted_off_default += usize::from(is_wanted && !traits.is_default);
            cost.changes += usize::from(is_new);
            cost.others_off_default += usize::from(is_new && !is_wanted && !traits.is_default);
            cost.moved += usize::from(!is_new && !self.relations.is_loaded(id));
            cost.age += if is_new && !traits.is_default { traits.age } else { 0 };
        }
        // Each slot that still has to get a new module is one more change.
        let mut slots: Vec<&str> = Vec::new();
        for task in agenda {
            let options = match task {
                Task::Meet(need) if !need.is_optional => &need.options[..],
                Task::Supply { options, .. } => options,
                _ => continue,
            };
            let slot = options.first().map_or("", |id| self.relations.slot(*id));
            let is_new_in_slot =
                |id: &ModuleId| self.relations.slot(*id) == slot && !self.relations.is_loaded_by_name(*id);
            if !slots.contains(&slot) && options.iter().all(is_new_in_slot) {
                slots.push(slot);
            }
        }
        let is_uncounted = |id: &&ModuleId| {
            let (site, traits) = (self.relations.site, self.relations.of(**id));
            // One of a family may be replaced by a module that is counted, and a namesake comes at no cost.
            traits.families.is_empty() && !slots.contains(&traits.slot) && site.matching(site.name(**id)).len() == 1
        };
        Cost { changes: cost.changes + slots.len() + self.doomed(agenda).iter().filter(is_uncounted).count(), ..cost }
    }

    /// The loaded modules on the agenda that cannot stay, if only because those that they need cannot.
    fn doomed(&self, agenda: &[Task]) -> Vec<ModuleId> {
        let mut doomed = Vec::new();
        for task in agenda {
            if let Task::Settle(loaded) = task
                && !self.can_stay(*loaded, &doomed)
            {
                doomed.push(*loaded);
            }
        }
        doomed
    }
}
