//! Searches, judges and learns, until the best set holds no surprise.

use hpcdoctor_check::Scene;
use hpcdoctor_model::text::listing;
use hpcdoctor_model::{Env, Facts, Finding, Report};
use hpcdoctor_modules::{Effect, Failure, ModuleId};

use crate::conflict;
use crate::judge::{Judge, faults_among};
use crate::lessons::Lessons;
use crate::plan::{Line, Planner, Proof};
use crate::relations::Relations;
use crate::search::{Found, cheapest};
use crate::want::Need;

/// Sets that are judged on the model, and that are really loaded, before the best so far is taken.
const MOST_JUDGED: usize = 2000;
pub(crate) const MOST_PROOFS: usize = 8;

pub(crate) struct Solver<'a> {
    pub scene: &'a Scene,
    pub relations: &'a Relations<'a>,
    pub judge: Judge<'a>,
    pub lessons: Lessons<'a>,
    pub was_cut_short: bool,
}

pub(crate) struct Candidate {
    pub set: Vec<ModuleId>,
    pub lines: Vec<Line>,
    /// What is loaded afterwards.
    pub modules: Vec<String>,
    pub report: Report,
    pub is_proven: bool,
}

impl Solver<'_> {
    fn best(&mut self, needs: &[Need]) -> Found {
        for _ in 0..MOST_JUDGED {
            let found = cheapest(self.relations, needs, &self.lessons);
            if found.was_cut_short || found.best.as_ref().is_none_or(|(_, set)| !self.lessons.study(&self.judge, set)) {
                self.was_cut_short |= found.was_cut_short;
                return found;
            }
        }
        self.was_cut_short = true;
        cheapest(self.relations, needs, &self.lessons)
    }

    /// The best set that raises no error.
    pub fn solve(&mut self, needs: &[Need], proves: bool) -> Option<Candidate> {
        self.search(needs, proves).or_else(|| match needs {
            [only] if proves && self.best(needs).best.is_none() => self.as_it_comes(only),
            _ => None,
        })
    }

    /// A bundle may swap out what it has just loaded, which looks to the search like a conflict.
    fn as_it_comes(&self, need: &Need) -> Option<Candidate> {
        let wanted = need.options.iter().copied().min_by_key(|id| self.relations.promise(*id))?;
        let set = [self.relations.site.loaded(), &[wanted]].concat();
        let planner = Planner { scene: self.scene, relations: self.relations, set: &set, wanted: vec![wanted] };
        let Proof::Loaded { lines, env } = planner.prove() else { return None };
        Some(self.proven(set, lines, env)).filter(|candidate| !candidate.report.has_error())
    }

    fn proven(&self, set: Vec<ModuleId>, lines: Vec<Line>, env: Env) -> Candidate {
        let modules = env.list("LOADEDMODULES").map(String::from).collect();
        Candidate { set, lines, modules, report: self.judge.report_in(&self.scene.with_env(env)), is_proven: true }
    }

    fn search(&mut self, needs: &[Need], proves: bool) -> Option<Candidate> {
        let mut passable = None;
        for _ in 0..MOST_PROOFS {
            let Some((_, set)) = self.best(needs).best else { return passable };
            self.lessons.study(&self.judge, &set);
            if self.lessons.faults_of(&set, true).0 > 0 {
                return passable;
            }
            let is_wanted = |id: &ModuleId| needs.iter().any(|need| !need.is_optional && need.options.contains(id));
            let wanted = set.iter().copied().filter(is_wanted).collect();
            let planner = Planner { scene: self.scene, relations: self.relations, set: &set, wanted };
            let proof = if proves { planner.prove() } else { Proof::NotFollowed("--no-load was given".into()) };
            let (lines, env) = match proof {
                Proof::Loaded { lines, env } => (lines, env),
                Proof::NotFollowed(why) => {
                    let (lines, modules) = (planner.lines(), self.relations.site.names(&set));
                    let mut report = self.judge.report(&set);
                    report.leave_unchecked("that the set really loads", why);
                    return Some(Candidate { set, lines, modules, report, is_proven: false });
                }
                Proof::Failed(failure) => {
                    self.blame_load(&set, &failure);
                    continue;
                }
            };
            let candidate = self.proven(set.clone(), lines, env.clone());
            let surprises = self.surprises(&set, faults_among(candidate.report.findings.clone(), &env));
            if surprises.is_empty() {
                return Some(candidate);
            }
            passable = passable.or(Some(candidate).filter(|_| !surprises.iter().any(Finding::is_error)));
            surprises.into_iter().for_each(|fault| self.lessons.blame(set.clone(), fault));
        }
        // The last failure may have ruled out the last set.
        self.was_cut_short |= self.best(needs).best.is_some_and(|(cost, _)| cost.errors == 0);
        passable
    }

    /// The faults of the real environment whose rules the model did not raise, and that the shell does not have already.
    fn surprises(&self, set: &[ModuleId], real: Vec<Finding>) -> Vec<Finding> {
        let mut faults = self.lessons.news(set, real);
        let expected = self.lessons.about(set, true);
        faults.retain(|fault| {
            expected.iter().all(|lesson| lesson.fault.rule != fault.rule || lesson.fault.severity > fault.severity)
        });
        faults
    }

    fn blame_load(&mut self, set: &[ModuleId], failure: &Failure) {
        let site = self.relations.site;
        let (why, named) = conflict::failure(failure);
        let is_culprit = |id: &ModuleId| {
            match failure {
            Failure::Refused { message } => {
                message.contains(&site.file(*id)) || message.split(' ').any(|word| word == site.name(*id))
            }
            Failure::Conflict { with, .. } => {
                named == Some(site.name(*id)) || with.iter().any(|name| site.matching(name).contains(id))
            }
            Failure::Unknown { module, .. } => site.module(*id).effects().any(|effect| {
                matches!(effect, Effect::Needs(names) | Effect::Loads(names) if names.split('\t').any(|name| name == module))
            }),
            _ => false,
        }
        };
        let mut culprits: Vec<ModuleId> = set.iter().copied().filter(is_culprit).collect();
        if culprits.is_empty() {
            culprits = set.to_vec();
        }
        let fault = no_set(self.scene, &format!("a real load fails: {why}"));
        self.lessons.blame(culprits, fault);
    }

    /// The fewest of the first `typed` needs, the user's own, that leave no set free of errors, or of warnings too, and why.
    pub fn smallest_conflict(
        &mut self,
        needs: &[Need],
        typed: usize,
        counts_warnings: bool,
    ) -> (Vec<String>, Vec<String>) {
        let is_clean = |found: &Found| {
            found.best.as_ref().is_some_and(|(cost, _)| cost.errors == 0 && (cost.warnings == 0 || !counts_warnings))
        };
        let mut core = needs.to_vec();
        for at in (0..typed).rev() {
            let fewer = [&core[..at], &core[at + 1..]].concat();
            if !is_clean(&self.best(&fewer)) {
                core = fewer;
            }
        }
        let found = self.best(&core);
        let (wishes, implied) = core.split_at(core.len() + typed - needs.len());
        let labels: Vec<String> = wishes.iter().map(|need| need.label.clone()).collect();
        let mut reasons = match &found.best {
            Some((_, set)) => {
                let mut lessons = self.lessons.about(set, true);
                lessons.retain(|lesson| !lesson.is_constant() && (counts_warnings || lesson.fault.is_error()));
                lessons.iter().map(|lesson| conflict::fault(self.relations, lesson)).collect()
            }
            None => conflict::clashes(self.relations, &found.clashes, implied),
        };
        if reasons.is_empty() {
            reasons.push(format!("no order of loading reaches {}", listing(&labels, 6)));
        }
        (labels, reasons)
    }
}

pub(crate) fn no_set(scene: &Scene, why: &str) -> Finding {
    scene.catalog.finding("modules/no-set-fits", &Facts::default().with("why", why))
}
