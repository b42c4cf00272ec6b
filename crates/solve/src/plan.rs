//! The `module` commands that lead from what is loaded to a set, and their proof on the real tool.

use hpcdoctor_check::Scene;
use hpcdoctor_model::Env;
use hpcdoctor_modules::{Failure, Flavor, ModuleId, Status, short_name};

use crate::relations::Relations;

/// The words of one command.
pub(crate) type Line = Vec<String>;

pub(crate) enum Proof {
    Loaded { lines: Vec<Line>, env: Env },
    Failed(Failure),
    NotFollowed(String),
}

pub(crate) struct Planner<'a, 's> {
    pub scene: &'a Scene,
    pub relations: &'a Relations<'s>,
    pub set: &'a [ModuleId],
    /// These are named even if they are loaded, so that the lines can go into a script.
    pub wanted: Vec<ModuleId>,
}

impl Planner<'_, '_> {
    fn is_lmod(&self) -> bool {
        self.scene.modules.flavor() == Some(Flavor::Lmod)
    }

    fn line(&self, verb: &str, modules: &[ModuleId]) -> Option<Line> {
        let words = ["module", verb].map(String::from).into_iter().chain(self.relations.site.names(modules));
        (!modules.is_empty()).then(|| words.collect())
    }

    /// The shortest lines that should do.
    pub fn lines(&self) -> Vec<Line> {
        self.lines_with(self.is_lmod())
    }

    /// With `autoswap`, it is left to Lmod to replace versions and families, and to reload what moves.
    fn lines_with(&self, autoswap: bool) -> Vec<Line> {
        let (relations, set) = (self.relations, self.set);
        let gives_way = |old: ModuleId| {
            autoswap
                && set.iter().all(|id| relations.are_rivals(*id, old) || !relations.clash(*id, old))
                && set.iter().any(|id| relations.are_rivals(*id, old))
        };
        let leaving: Vec<ModuleId> = relations
            .site
            .loaded()
            .iter()
            .rev()
            .copied()
            .filter(|old| !set.contains(old) && !gives_way(*old))
            .collect();
        let ordered = relations.in_order(set, self.is_lmod()).unwrap_or_else(|| set.to_vec());
        let mut coming: Vec<ModuleId> = Vec::new();
        for &id in &ordered {
            let is_there = if autoswap {
                relations.is_loaded_by_name(id) && !leaving.iter().any(|old| relations.slot(*old) == relations.slot(id))
            } else {
                relations.is_loaded(id)
            };
            // Loading a module again puts back the defaults of those that it loads.
            let is_reset = self.is_lmod() && coming.iter().any(|parent| relations.loads(*parent, id));
            if !is_there || is_reset || self.wanted.contains(&id) {
                coming.push(id);
            }
        }
        let comes_anyway = |id: ModuleId| {
            let brings = |parent: &ModuleId| {
                let is_exact = |names: &str| names == relations.site.name(id);
                relations.of(*parent).requirements.iter().any(|needed| needed.is_automatic && is_exact(needed.names))
            };
            let opens = |other: &ModuleId| {
                relations.site.ways(*other).into_iter().flatten().flatten().any(|any| any.contains(&id))
            };
            let needs = |other: &ModuleId| {
                relations
                    .of(*other)
                    .requirements
                    .iter()
                    .any(|needed| !needed.is_automatic && needed.options.contains(&id))
            };
            let comes_in_time = coming.iter().position(brings).is_some_and(|at| !coming[..=at].iter().any(needs));
            !self.wanted.contains(&id) && comes_in_time && (self.is_lmod() || !coming.iter().any(opens))
        };
        let named: Vec<ModuleId> = coming.iter().copied().filter(|id| !comes_anyway(*id)).collect();
        [self.line("unload", &leaving), self.line("load", &named)].into_iter().flatten().collect()
    }

    /// Runs the lines. If Lmod's own swapping does not get there, all that changes is unloaded first.
    pub fn prove(&self) -> Proof {
        let mut lines = self.lines_with(false);
        let proof = match self.attempt(self.lines()) {
            Proof::Failed(_) if self.lines() != lines => self.attempt(lines.clone()),
            proof => proof,
        };
        match (&proof, lines.first_mut()) {
            // A sticky module is still in the way after an unload, unless that is forced.
            (Proof::Failed(_), Some(line)) if line[1] == "unload" => {
                line.insert(1, "--force".into());
                self.attempt(lines)
            }
            _ => proof,
        }
    }

    fn attempt(&self, mut lines: Vec<Line>) -> Proof {
        let (mut env, mut done) = (self.scene.env.clone(), 0);
        // A modulefile may load or unload more than the index shows, and further lines put that right.
        for _ in 0..=self.set.len().min(4) {
            for line in &lines[done..] {
                let outcome = self.scene.modules.run(&env, &self.scene.cwd, line);
                match outcome.status {
                    Status::Failed(mut failures) => return Proof::Failed(failures.remove(0)),
                    Status::NotFollowed(why) => return Proof::NotFollowed(why),
                    _ => env = outcome.env,
                }
            }
            done = lines.len();
            // A wanted module such as `cpe` may be there to change the versions of those that are loaded.
            // In Lmod an alias gives way to the version that it loads.
            let serves = |loaded: &str, id: ModuleId| {
                let is_alias = self.set.iter().any(|version| self.relations.stands_for(id, *version));
                let may_change = is_alias || self.relations.is_loaded(id) && !self.wanted.contains(&id);
                loaded == self.relations.site.name(id) || may_change && short_name(loaded) == self.relations.slot(id)
            };
            let lacks = |id: &ModuleId| !env.list("LOADEDMODULES").any(|loaded| serves(loaded, *id));
            let missing: Vec<ModuleId> = self.set.iter().copied().filter(lacks).collect();
            let Some(&first) = missing.first() else { return Proof::Loaded { lines, env } };
            let rival = env.list("LOADEDMODULES").find(|loaded| short_name(loaded) == self.relations.slot(first));
            lines.extend(match rival.filter(|_| !self.is_lmod()) {
                Some(rival) => {
                    Some(["module", "swap", rival, self.relations.site.name(first)].map(String::from).into())
                }
                None => self.line("load", &missing),
            });
        }
        Proof::Failed(Failure::Refused { message: "its modules keep replacing one another".into() })
    }
}
