//! The commands that Make would run. It is never asked, since even `make -n` runs `$(shell …)`.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Place, Steps, Text};

use super::make_variables::{Automatic, UNKNOWN, stem};
use super::makefile::{Makefile, Rule};

/// CMake also offers each source preprocessed and as assembly, and Automake for Windows.
const ON_REQUEST: [&str; 3] = [".i", ".s", ".obj"];
/// What a look for a file is taken to cost, in the budget's bytes.
const WORK_OF_A_LOOK: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// What `make` builds with no arguments.
    Default,
    /// Every target that has a recipe of its own.
    Explicit,
}

/// Files are read from `top`, and commands are taken to run in `home`. Gives the commands that cannot be known.
pub fn read(
    scene: &Scene,
    text: &Arc<Text>,
    top: &Path,
    home: &Path,
    goal: Goal,
    steps: &mut Steps,
) -> Result<Vec<Place>> {
    let makefile = Makefile::read(scene, text, top)?;
    let graph = Graph::of(scene, top, &makefile)?;
    let mut unknown = Vec::new();
    for Job { rule, target, prerequisites } in graph.jobs(goal)? {
        for (line, place) in rule.recipe.iter().filter(|(line, _)| !line.starts_with("@$(CMAKE_COMMAND)")) {
            let place = place.clone().or(makefile.files.clone());
            let command = makefile.variables.expand(line, Automatic { target: &target, prerequisites: &prerequisites });
            let command = without_substitutions(command.trim_start_matches([' ', '\t', '@', '-', '+']));
            makefile.variables.budget.check()?;
            // An unknown part of a word is a path or a flag's value. An unknown word may be any flags.
            if !makefile.stops
                && !command.split_whitespace().any(|word| word.trim_start_matches(['"', '\'']).starts_with(UNKNOWN))
            {
                steps.add_line(&scene.fs, &command, home, &place);
                steps.within_limit()?;
            } else if line.contains("-o ") || command.contains(" -o ") || command.contains(" -c ") {
                unknown.push(place);
            }
        }
    }
    Ok(unknown)
}

/// What the shell would put in for backquotes and `$(…)` is unknown, but for Automake's way to find a source.
fn without_substitutions(command: &str) -> String {
    let replaced = command.split('`').enumerate().map(|(index, part)| match part.split_once("' || echo '") {
        _ if index % 2 == 0 => part,
        Some((test, folder)) if test.starts_with("test -f '") => folder.trim_end_matches('\''),
        _ => UNKNOWN,
    });
    let (mut result, mut depth) = (String::new(), 0);
    for c in replaced.flat_map(str::chars) {
        match c {
            '(' if depth == 0 && result.ends_with('$') => {
                result.replace_range(result.len() - 1.., UNKNOWN);
                depth = 1;
            }
            _ if depth == 0 => result.push(c),
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
    }
    result
}

/// A recipe, for one target.
struct Job<'a> {
    rule: &'a Rule,
    target: String,
    prerequisites: String,
}

struct Graph<'a> {
    scene: &'a Scene,
    top: &'a Path,
    makefile: &'a Makefile<'a>,
    /// In the order of the file.
    targets: Vec<&'a str>,
    /// For each target, the rule with its recipe comes first.
    explicit: HashMap<&'a str, Vec<&'a Rule>>,
    patterns: Vec<&'a Rule>,
    search_path: String,
}

impl<'a> Graph<'a> {
    fn of(scene: &'a Scene, top: &'a Path, makefile: &'a Makefile<'a>) -> Result<Self> {
        let (patterns, others): (Vec<&Rule>, Vec<_>) = makefile.rules.iter().partition(|it| it.targets.contains('%'));
        let (mut targets, mut explicit) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for rule in others {
            makefile.variables.budget.hold(0, rule.targets.split_whitespace().count() * size_of::<Job>() * 2);
            makefile.variables.budget.check()?;
            for target in rule.targets.split_whitespace() {
                let rules = explicit.entry(target).or_default();
                targets.extend(rules.is_empty().then_some(target));
                rules.push(rule);
            }
        }
        for rules in explicit.values_mut() {
            // Of two recipes Make takes the last.
            let chosen = rules.iter().rposition(|rule| !rule.recipe.is_empty()).unwrap_or(0);
            rules[..=chosen].rotate_right(1);
        }
        Ok(Self { scene, top, makefile, targets, explicit, patterns, search_path: makefile.expand("$(VPATH)") })
    }

    fn jobs(&self, goal: Goal) -> Result<Vec<Job<'a>>> {
        let named = self.makefile.expand("$(.DEFAULT_GOAL)");
        let first = self.targets.iter().copied().find(|target| !target.starts_with('.') || target.contains('/'));
        let default = named.split_whitespace().find(|name| *name != UNKNOWN).or(first);
        let all = || self.targets.iter().copied().filter(|target| !ON_REQUEST.iter().any(|end| target.ends_with(end)));
        if goal == Goal::Explicit {
            return self.jobs_for(all(), false);
        }
        let jobs = self.jobs_for(default.into_iter(), true)?;
        // A first target that only prints help, or calls Make again, says nothing of what gets built.
        let mut lines = jobs.iter().flat_map(|job| &job.rule.recipe).map(|(line, _)| line);
        let is_recursive = lines.clone().any(|line| line.contains("$(MAKE)") || line.contains("${MAKE}"));
        let only_prints =
            lines.all(|line| ["echo", "printf"].iter().any(|it| line.trim_start_matches(['@', ' ']).starts_with(it)));
        if is_recursive || only_prints { self.jobs_for(all(), true) } else { Ok(jobs) }
    }

    fn jobs_for<'g>(&self, goals: impl Iterator<Item = &'g str>, infers: bool) -> Result<Vec<Job<'a>>> {
        let budget = &self.makefile.variables.budget;
        let mut waiting = VecDeque::from_iter(goals.map(String::from));
        let (mut seen, mut jobs) = (HashSet::from_iter(waiting.iter().cloned()), Vec::new());
        while let Some(target) = waiting.pop_front() {
            let rules = self.explicit.get(&*target).map_or(&[][..], Vec::as_slice);
            let mut lists = Vec::from_iter(rules.iter().map(|rule| self.prerequisites(rule, &target)));
            let own = rules.first().copied().filter(|rule| !rule.recipe.is_empty());
            let inferred = if own.is_none() && infers { self.infer(&target) } else { None };
            let rule = own.or(inferred.as_ref().map(|(rule, _)| *rule));
            lists.splice(..0, inferred.map(|(_, sources)| sources));
            let prerequisites = lists.join(" ");
            budget.hold(0, prerequisites.len());
            budget.check()?;
            for name in prerequisites.split_whitespace().filter(|name| infers && seen.insert(name.to_string())) {
                budget.hold(0, size_of::<Job>() * 2);
                waiting.push_back(name.into());
            }
            jobs.extend(rule.map(|rule| Job { rule, target, prerequisites }));
        }
        Ok(jobs)
    }

    /// The first pattern rule whose source is there or is made, and its prerequisites.
    fn infer(&self, target: &str) -> Option<(&'a Rule, String)> {
        let budget = &self.makefile.variables.budget;
        self.patterns.iter().take_while(|_| budget.allows(0, 0)).filter(|rule| !rule.recipe.is_empty()).find_map(
            |rule| {
                let list = self.with_stem(&rule.prerequisites, stem(&rule.targets, target)?);
                let source = list.split_whitespace().next()?;
                let folders = self.search_path.split([':', ' ']).filter(|it| !it.is_empty()).map(|it| format!("{it}/"));
                let mut folders =
                    [String::new()].into_iter().chain(folders).take_while(|_| budget.allows(0, WORK_OF_A_LOOK));
                let is_made = self.explicit.contains_key(source);
                let folder = folders.find(|it| self.scene.fs.exists(&self.top.join(format!("{it}{source}"))));
                Some((*rule, folder.or(is_made.then(String::new))? + list.trim_start()))
            },
        )
    }

    /// Those of a static pattern rule, `a.o b.o: %.o: %.c`, depend on the target.
    fn prerequisites(&self, rule: &Rule, target: &str) -> String {
        let (list, stem) = match rule.prerequisites.split_once(':') {
            Some((pattern, list)) => (list, stem(pattern.trim(), target)),
            None => (&*rule.prerequisites, None),
        };
        self.with_stem(list, stem.unwrap_or(UNKNOWN))
    }

    fn with_stem(&self, list: &str, stem: &str) -> String {
        let size = list.len() + list.matches('%').count().saturating_mul(stem.len());
        if self.makefile.variables.budget.allows(0, size) { list.replace('%', stem) } else { UNKNOWN.into() }
    }
}
