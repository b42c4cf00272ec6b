//! Applies the rules to the environment that a set of modules would give, without loading it.

use std::path::Path;

use anyhow::{Context, Result};
use hpcdoctor_check::stack::judge_environment;
use hpcdoctor_check::{Scene, judge_program};
use hpcdoctor_model::{Env, EnvChange, Finding, Fix, Report, Severity};
use hpcdoctor_modules::{Effect, ModuleId};

use crate::relations::Relations;
use crate::want::Need;

pub(crate) struct Judge<'a> {
    scene: Scene,
    relations: &'a Relations<'a>,
    program: Option<&'a Path>,
    /// Removes what the user has chosen to ignore.
    sift: &'a dyn Fn(&mut Report),
    /// One for each library of the program that some module has, labelled with its soname.
    pub libraries: Vec<Need>,
}

impl<'a> Judge<'a> {
    pub fn new(
        scene: &Scene,
        relations: &'a Relations<'a>,
        program: Option<&'a Path>,
        sift: &'a dyn Fn(&mut Report),
    ) -> Result<Self> {
        let mut judge = Self { scene: scene.clone(), relations, program, sift, libraries: Vec::new() };
        if let Some(program) = program {
            judge.libraries = judge.libraries_of(program).with_context(|| format!("--for {}", program.display()))?;
        }
        Ok(judge)
    }

    /// A library that is missing with no module loaded is needed. One that is there may be too old.
    fn libraries_of(&self, program: &Path) -> std::io::Result<Vec<Need>> {
        let (site, bare) = (self.relations.site, self.scene.with_env(self.environment(&[])));
        let process = bare.load(program)?;
        let suppliers = |soname: &str| site.supplying(&bare.fs, &["LD_LIBRARY_PATH"], soname, None);
        let mut needs: Vec<Need> = Vec::new();
        let missing = process.unmet.iter().map(|unmet| (unmet.name.clone(), false));
        let mut pending: Vec<_> =
            process.libraries().map(|library| (library.name.clone(), true)).chain(missing).collect();
        while let Some((soname, is_optional)) = pending.pop() {
            if soname.contains('/') || needs.iter().any(|need| need.label == soname) {
                continue;
            }
            let (options, files): (Vec<_>, Vec<_>) = suppliers(&soname).into_iter().unzip();
            // What such a library needs in turn depends on which one is chosen.
            let elves = files.iter().filter_map(|file| bare.loader.library(file, &process).ok());
            pending
                .splice(..0, elves.flat_map(|elf| elf.needed.clone()).map(|needed| (needed, true)).collect::<Vec<_>>());
            needs.push(Need { label: soname, options, is_optional });
        }
        needs.retain(|need| !need.options.is_empty());
        Ok(needs)
    }

    /// The slots of the modules that have a library which `fault` speaks of.
    pub fn slots_named_in(&self, fault: &Finding) -> Vec<&'a str> {
        let texts = || std::iter::once(&fault.title).chain(fault.evidence.iter().map(|evidence| &evidence.text));
        let named = self.libraries.iter().filter(|need| texts().any(|text| text.contains(&need.label)));
        named.flat_map(|need| &need.options).map(|id| self.relations.slot(*id)).collect()
    }

    pub fn faults(&self, set: &[ModuleId]) -> Vec<Finding> {
        let scene = self.scene.with_env(self.environment(set));
        faults_among(self.report_in(&scene).findings, &scene.env)
    }

    pub fn report(&self, set: &[ModuleId]) -> Report {
        self.report_in(&self.scene.with_env(self.environment(set)))
    }

    pub fn report_in(&self, scene: &Scene) -> Report {
        let of_program = self.program.and_then(|program| judge_program(scene, program).ok());
        let mut report = of_program.unwrap_or_else(|| judge_environment(scene));
        (self.sift)(&mut report);
        report
    }

    /// The environment with `set` loaded in place of the modules that are.
    fn environment(&self, set: &[ModuleId]) -> Env {
        let (site, mut env) = (self.relations.site, self.scene.env.clone());
        let take_out = |env: &mut Env, name: &str, entries: &str| {
            let rest: Vec<&str> =
                env.list(name).filter(|entry| entries.split(':').all(|gone| gone != *entry)).collect();
            env.insert(name, (!rest.is_empty()).then(|| rest.join(":")).into());
        };
        // What the index has for a loaded module's variable may be stale, so each module that leaves unsets its own.
        for &id in site.loaded().iter().filter(|id| !set.contains(id)) {
            site.module(id).variables().for_each(|(name, _)| env.unset(&name));
            take_out(&mut env, "LOADEDMODULES", site.name(id));
            take_out(&mut env, "_LMFILES_", &site.file(id));
            for effect in site.module(id).effects() {
                if let Effect::Prepend(name, entries) | Effect::Append(name, entries) = effect {
                    take_out(&mut env, name, entries);
                }
            }
        }
        let append = |env: &mut Env, name: &str, entries: &str| {
            let list: Vec<&str> = env.list(name).chain([entries]).collect();
            env.set(name, list.join(":"));
        };
        for &id in set {
            let is_new = !self.relations.is_loaded(id);
            for (name, value) in site.module(id).variables() {
                if is_new || env.get(&name).is_none() && self.scene.env.get(&name).is_some() {
                    env.set(name, value);
                }
            }
            if !is_new {
                continue;
            }
            append(&mut env, "LOADEDMODULES", site.name(id));
            append(&mut env, "_LMFILES_", &site.file(id));
            for effect in site.module(id).effects() {
                match effect {
                    Effect::Prepend(name, entries) => env.apply(&EnvChange::prepend(name, entries)),
                    Effect::Append(name, entries) => append(&mut env, name, entries),
                    _ => {}
                }
            }
        }
        env
    }
}

/// The findings that count against the set that gives `env`.
///
/// A warning does not if the set has its cure already, in folders that only have to be searched first.
/// That is so on a Cray for every version but the default.
pub(crate) fn faults_among(mut findings: Vec<Finding>, env: &Env) -> Vec<Finding> {
    let is_listed = |folder: &str| env.iter().any(|(_, list)| list.split(':').any(|entry| entry == folder));
    let reorders =
        |change: &EnvChange| matches!(change, EnvChange::Prepend { entry, .. } if entry.split(':').all(is_listed));
    let only_reorders = |fix: &Fix| !fix.changes.is_empty() && fix.changes.iter().all(reorders);
    findings.retain(|finding| match finding.severity {
        Severity::Error => true,
        Severity::Warning => !finding.fixes.iter().any(only_reorders),
        Severity::Note => false,
    });
    findings
}
