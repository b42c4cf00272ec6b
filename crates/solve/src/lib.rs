//! Searches the module hierarchy for a set that goes together.

mod conflict;
mod judge;
mod lessons;
mod plan;
mod relations;
mod search;
mod solver;
mod want;

use std::path::Path;

use anyhow::{Context, Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_model::text::{command_line, listing};
use hpcdoctor_model::{Evidence, Fact, Report};
use hpcdoctor_modules::short_name;
use judge::Judge;
use lessons::Lessons;
use relations::Relations;
use schemars::JsonSchema;
use search::{MOST_MODULES, MOST_STEPS};
use serde::Serialize;
use solver::{Candidate, MOST_PROOFS, Solver, no_set};
use want::Need;
pub use want::Want;

pub struct Question<'a> {
    pub wants: Vec<Want>,
    /// A program that the set is to run.
    pub program: Option<&'a Path>,
    /// The user has named a GPU, so the set is for GPU code.
    pub names_gpu: bool,
    /// Whether to load the set on the real tool.
    pub proves: bool,
    /// Removes the findings that the user has chosen to ignore.
    pub sift: &'a dyn Fn(&mut Report),
}

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    /// Null if every set raises an error.
    pub solution: Option<Solution>,
    /// Null if there is a set without errors and warnings.
    pub conflict: Option<Conflict>,
    /// The findings for the set, or the one that there is none.
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Serialize, JsonSchema)]
pub struct Solution {
    /// For bash, in order.
    pub commands: Vec<String>,
    /// All that is loaded afterwards.
    pub modules: Vec<String>,
    /// Those that are loaded now, and are gone afterwards with no other version in their place.
    pub unloaded: Vec<String>,
    /// The commands were run on the site's module tool, and the findings are for what it gave.
    pub verified: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Conflict {
    /// Without any one of these there would be a set.
    pub wants: Vec<String>,
    pub reasons: Vec<String>,
}

pub fn solve(scene: &Scene, question: &Question) -> Result<Answer> {
    let site = scene.modules.hierarchy(&scene.env).context("this shell has no module system; run it on the cluster")?;
    if let Fact::Unknown(_) = scene.env.fact("MODULEPATH") {
        bail!("the environment does not show MODULEPATH; give --env the output of `env`, or load its modules first");
    }
    if site.all().next().is_none() {
        bail!(
            "MODULEPATH leads to no modulefile that may be read; check that its folders exist, and for those that \
             are not the site's pass --trust-modules DIR"
        );
    }
    let mut needs: Vec<Need> = question.wants.iter().map(|want| want.need(&site)).collect();
    if let Some((want, need)) = question.wants.iter().zip(&needs).find(|(_, need)| need.options.is_empty()) {
        let reasons = vec![conflict::unmet(&site, want, &need.label)];
        return Ok(unsolved(scene, Conflict { wants: vec![need.label.clone()], reasons }));
    }
    let relations = Relations::new(&site);
    let judge = Judge::new(scene, &relations, question.program, question.sift)?;
    needs.extend(judge.libraries.iter().cloned());
    needs.extend(want::accelerator(scene, &site, &question.wants, question.names_gpu));
    let mut solver =
        Solver { scene, relations: &relations, judge, lessons: Lessons::new(&relations), was_cut_short: false };
    let candidate = solver.solve(&needs, question.proves);
    if candidate.is_none() && solver.was_cut_short {
        bail!(
            "no set was found within the limits of {MOST_MODULES} modules, {MOST_STEPS} steps and {MOST_PROOFS} trial \
             loads; give versions for some wants, or start with fewer modules loaded"
        );
    }
    let has_warnings = candidate.as_ref().is_some_and(|candidate| solver.lessons.faults_of(&candidate.set, true).1 > 0);
    let conflict = (candidate.is_none() || has_warnings)
        .then(|| solver.smallest_conflict(&needs, question.wants.len(), has_warnings));
    let conflict = conflict.map(|(wants, reasons)| Conflict { wants, reasons });
    let mut answer = match (candidate, conflict) {
        (None, Some(conflict)) => unsolved(scene, conflict),
        (candidate, conflict) => solved(scene, candidate.context("a set or a conflict is found")?, conflict),
    };
    if solver.was_cut_short {
        answer
            .report
            .leave_unchecked("the rest of the sets", "there are too many to try; give versions for some wants");
    }
    Ok(answer)
}

fn solved(scene: &Scene, candidate: Candidate, conflict: Option<Conflict>) -> Answer {
    let Candidate { lines, modules, mut report, is_proven, .. } = candidate;
    let is_gone = |old: &&str| modules.iter().all(|module| short_name(module) != short_name(old));
    let unloaded = scene.env.list("LOADEDMODULES").filter(is_gone).map(String::from).collect();
    // A rule's advice to load some other module is what the search has just ruled out.
    for finding in report.findings.iter_mut().filter(|_| conflict.is_some()) {
        finding.fixes.retain(|fix| fix.command.as_ref().is_none_or(|command| !command.starts_with("module ")));
        if let Some(first) = finding.fixes.first_mut() {
            first.summary = first.summary.trim_start_matches("or ").into();
        }
    }
    report.rank();
    let commands = lines.iter().map(command_line).collect();
    Answer { solution: Some(Solution { commands, modules, unloaded, verified: is_proven }), conflict, report }
}

fn unsolved(scene: &Scene, conflict: Conflict) -> Answer {
    let wants =
        (conflict.wants.len() > 1).then(|| format!("leave out or loosen one of {}", listing(&conflict.wants, 8)));
    let mut finding = no_set(scene, &conflict.reasons[0]).citing(conflict.reasons[1..].iter().map(Evidence::statement));
    finding.fixes.extend(wants.map(hpcdoctor_model::Fix::advice));
    Answer { solution: None, conflict: Some(conflict), report: [finding].into_iter().collect() }
}
