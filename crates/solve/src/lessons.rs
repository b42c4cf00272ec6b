//! What judging sets has taught: which modules together bring which fault.
//!
//! Rules are opaque to the search. So each fault of a set is traced to the few modules that it depends on,
//! and every other set with those modules is then known to have it too.

use hpcdoctor_model::Finding;
use hpcdoctor_modules::ModuleId;

use crate::judge::Judge;
use crate::relations::Relations;

pub(crate) struct Lesson<'a> {
    pub fault: Finding,
    /// The fault comes with all of these modules, while the slots `without` are empty.
    pub with: Vec<ModuleId>,
    pub without: Vec<&'a str>,
}

pub(crate) struct Lessons<'a> {
    relations: &'a Relations<'a>,
    all: Vec<Lesson<'a>>,
}

impl Lesson<'_> {
    /// No choice of modules changes it.
    pub fn is_constant(&self) -> bool {
        self.with.is_empty() && self.without.is_empty()
    }
}

impl<'a> Lessons<'a> {
    pub fn new(relations: &'a Relations<'a>) -> Self {
        Self { relations, all: Vec::new() }
    }

    pub fn concern(&self, slot: &str) -> bool {
        self.all.iter().any(|lesson| {
            lesson.without.contains(&slot) || lesson.with.iter().any(|id| self.relations.slot(*id) == slot)
        })
    }

    /// One lesson for each fault that `set` is known to have. A set that is not whole may yet fill a slot.
    pub fn about(&self, set: &[ModuleId], is_whole: bool) -> Vec<&Lesson<'a>> {
        let is_empty = |slot: &&str| is_whole && set.iter().all(|id| self.relations.slot(*id) != *slot);
        let mut found: Vec<&Lesson> = Vec::new();
        for lesson in self.all.iter().filter(|lesson| lesson.with.iter().all(|id| set.contains(id))) {
            if lesson.without.iter().all(is_empty) && !found.iter().any(|known| known.fault.same_fault(&lesson.fault)) {
                found.push(lesson);
            }
        }
        found
    }

    /// How many errors and warnings the modules of `set` are known to bring.
    pub fn faults_of(&self, set: &[ModuleId], is_whole: bool) -> (usize, usize) {
        let mut lessons = self.about(set, is_whole);
        lessons.retain(|lesson| !lesson.is_constant());
        let errors = lessons.iter().filter(|lesson| lesson.fault.is_error()).count();
        (errors, lessons.len() - errors)
    }

    /// Those of the faults of `set` that are not known yet.
    pub fn news(&self, set: &[ModuleId], mut findings: Vec<Finding>) -> Vec<Finding> {
        let known = self.about(set, true);
        findings.retain(|finding| !known.iter().any(|lesson| is_same(&lesson.fault, finding)));
        findings
    }

    /// Judges a set on the model, and says whether that changed what it is known to cost.
    pub fn study(&mut self, judge: &Judge<'a>, set: &[ModuleId]) -> bool {
        let before = self.faults_of(set, true);
        for fault in self.news(set, judge.faults(set)) {
            let lesson = self.trace(judge, set, fault);
            self.all.push(lesson);
        }
        self.faults_of(set, true) != before
    }

    /// Notes a fault that only a real load showed.
    pub fn blame(&mut self, with: Vec<ModuleId>, fault: Finding) {
        self.all.push(Lesson { fault, with, without: Vec::new() });
    }

    fn trace(&self, judge: &Judge<'a>, set: &[ModuleId], fault: Finding) -> Lesson<'a> {
        let relations = self.relations;
        let persists = |set: &[ModuleId]| judge.faults(set).iter().any(|finding| is_same(finding, &fault));
        let mut slots = judge.slots_named_in(&fault);
        let in_slots =
            |slots: &[&str]| set.iter().copied().filter(|id| slots.contains(&relations.slot(*id))).collect::<Vec<_>>();
        // A rule mostly depends on the same modules each time, and trying those first saves most of the work.
        let earlier = self.all.iter().rfind(|lesson| lesson.fault.rule == fault.rule && !lesson.is_constant());
        let earlier: Vec<&str> = earlier.iter().flat_map(|lesson| &lesson.with).map(|id| relations.slot(*id)).collect();
        if !earlier.is_empty() && in_slots(&earlier).len() == earlier.len() && persists(&in_slots(&earlier)) {
            slots.extend(earlier);
        } else {
            let mut core = set.to_vec();
            for id in set.iter().rev() {
                let fewer: Vec<ModuleId> = core.iter().copied().filter(|other| other != id).collect();
                if persists(&fewer) {
                    core = fewer;
                }
            }
            // A fault that stays without a module may yet go with another version of it.
            let is_cured_by_other = |id: ModuleId| {
                let with =
                    |other| set.iter().map(|member| if *member == id { other } else { *member }).collect::<Vec<_>>();
                let mut others = relations.site.matching(relations.slot(id));
                others.dedup_by_key(|other| relations.site.name(*other));
                others.into_iter().any(|other| other != id && !persists(&with(other)))
            };
            slots.extend(
                set.iter().filter(|id| core.contains(id) || is_cured_by_other(**id)).map(|id| relations.slot(*id)),
            );
        }
        let with = in_slots(&slots);
        slots.retain(|slot| with.iter().all(|id| relations.slot(*id) != *slot));
        Lesson { fault, with, without: slots }
    }
}

fn is_same(a: &Finding, b: &Finding) -> bool {
    a.same_fault(b) && a.severity == b.severity
}
