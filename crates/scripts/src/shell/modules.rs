//! `module` and `ml`, through the site's own tool.

use std::path::Path;
use std::rc::Rc;

use hpcdoctor_model::text::{command_line, listing};
use hpcdoctor_model::{Env, Fact, Facts, Severity};
use hpcdoctor_modules::{Failure, ModuleSystem, Outcome, Status, short_name};

use super::{MOST_STEPS, Shell, is_among};
use crate::unknown::{is_known, known};

/// Each is a process of about 50 ms.
const MOST_MODULE_COMMANDS: usize = 400;
const MOST_PROPOSALS: usize = 2;
const QUERIES: &str = "list avail av show spider whatis help display keyword save savelist describe overview";

impl Shell<'_> {
    pub(super) fn has_modules(&self) -> bool {
        self.context.scene.modules.flavor().is_some()
    }

    pub(super) fn module(&mut self, words: &[String]) {
        self.spend(self.steps_to_copy_env() + self.state.named_modules.len() / 4);
        let mut before = self.env();
        let arguments: Vec<&str> =
            words[1..].iter().map(String::as_str).filter(|word| !word.starts_with("--")).collect();
        let only_asks = arguments.iter().take(2).any(|word| is_among(word, QUERIES));
        let unknown = self.state.modules_lost.clone().or_else(|| words.iter().find(|word| !is_known(word)).cloned());
        let outcome = match unknown {
            Some(_) if only_asks => return self.print_unknown("what `module` prints is not followed"),
            Some(hole) => ModuleSystem::not_followed(&before, self.why(&hole)),
            None if self.has_modules() && !only_asks && !self.spend(MOST_STEPS / MOST_MODULE_COMMANDS) => return,
            None => {
                if self.state.hidden.is_some() && self.state.text("LOADEDMODULES").is_none() {
                    before.unset("LOADEDMODULES");
                }
                let cwd = known(&self.state.cwd).unwrap_or("/dev/null");
                self.context.scene.modules.run(&before, Path::new(cwd), words)
            }
        };
        self.adopt(&outcome.env);
        self.print_unknown("what `module` prints is not followed");
        match &outcome.status {
            Status::Skipped => self.state.status = (!arguments.iter().any(|word| word.starts_with("is-"))).then_some(0),
            Status::Answered(truth) => self.conclude(Some(*truth)),
            Status::NotFollowed(why) => {
                self.trace.report.leave_unchecked("the script's modules", why);
                self.note_named(words);
            }
            Status::Done => {
                self.notice_displaced(&outcome, words);
                self.note_named(words);
                self.state.status = Some(0);
            }
            Status::Failed(failures) => match self.state.hidden.clone() {
                // What was not followed may have opened more folders, or loaded what is needed.
                Some(hole) => {
                    let why = self.why(&hole);
                    self.trace.report.leave_unchecked(format!("`{}`", command_line(words)), &why);
                    self.adopt(&ModuleSystem::not_followed(&outcome.env, why).env);
                }
                None => {
                    failures.iter().for_each(|failure| self.notice_failure(failure));
                    // The later lines run only once this one is mended, and so with other modules than these.
                    if self.state.options.errexit && self.tests == 0 {
                        let why = format!("`set -e` ends the script where the module command fails ({})", self.here);
                        self.trace.report.leave_unchecked("the later lines' modules and libraries", &why);
                        self.adopt(&ModuleSystem::not_followed(&outcome.env, why).env);
                    }
                    self.state.status = Some(1);
                }
            },
        }
        for module in &outcome.loaded {
            Rc::make_mut(&mut self.state.origins).insert(short_name(module).into(), self.here.clone());
        }
        for name in outcome.functions {
            Rc::make_mut(&mut self.state.functions).insert(name, None);
        }
    }

    /// Takes over the variables in which `new` differs from this shell's environment.
    pub fn adopt(&mut self, new: &Env) {
        let old = self.env();
        if let (Fact::Unknown(why), None) = (new.unlisted(), &self.state.hidden) {
            self.state.hidden = Some(self.reasons.any(why));
            self.state.variables.retain(|name, variable| variable.text().is_some() || new.fact(name) == Fact::Absent);
        }
        for (name, _) in new.listed().chain(old.listed()) {
            match new.fact(name) {
                value if value == old.fact(name) => {}
                Fact::Known(text) => self.state.export(name, text),
                Fact::Unknown(why) => self.state.export(name, self.reasons.any(why)),
                Fact::Absent => self.state.unset(name),
            }
        }
    }

    /// Keeps the list of the modules that the script asks for, which needs no module tool.
    fn note_named(&mut self, words: &[String]) {
        let is_short = words[0] == "ml";
        let operands: Vec<&str> =
            words[1..].iter().map(String::as_str).filter(|word| !word.starts_with("--")).collect();
        let operands = &operands[operands.iter().take_while(|word| word.len() == 2 && word.starts_with('-')).count()..];
        let (gone, new): (&[&str], &[&str]) = match operands {
            ["load" | "add" | "try-load", new @ ..] => (&[], new),
            ["unload" | "rm" | "del" | "remove", gone @ ..] => (gone, &[]),
            ["swap" | "switch" | "sw", both @ ..] => both.split_at(both.len().saturating_sub(1)),
            ["purge" | "reset" | "restore", ..] => return self.state.named_modules = Rc::default(),
            ["use" | "unuse", ..] => return,
            new if is_short => (&[], new),
            _ => return,
        };
        let family = |module: &str| {
            if module.starts_with("PrgEnv-") {
                "PrgEnv".into()
            } else {
                short_name(module.trim_start_matches('-')).to_owned()
            }
        };
        let named = Rc::make_mut(&mut self.state.named_modules);
        named.retain(|old| gone.iter().chain(new).all(|module| family(module) != family(old)));
        for module in new.iter().filter(|module| is_known(module) && !module.starts_with('-')) {
            named.push((*module).into());
            Rc::make_mut(&mut self.state.origins).insert(short_name(module).into(), self.here.clone());
        }
    }

    fn notice_displaced(&mut self, outcome: &Outcome, words: &[String]) {
        let (named, origins) = (self.state.named_modules.clone(), self.state.origins.clone());
        let loaded_at = |module: &str| {
            let is_named = named.iter().any(|name| name == module || name == short_name(module));
            origins.get(short_name(module)).filter(|_| is_named)
        };
        let is_asked_for = |module: &str| words.iter().any(|word| word == module || word == short_name(module));
        let here = self.here.clone();
        for pair in &outcome.replaced {
            let is_same_name = short_name(&pair.old) == short_name(&pair.new);
            let is_in_this_command = words.contains(&pair.old) || (!is_same_name && is_asked_for(&pair.old));
            let earlier = loaded_at(&pair.old).filter(|_| !is_in_this_command);
            // A loop over versions or compilers means to replace them.
            let is_loop = earlier.is_some_and(|earlier| earlier.trail().zip(here.trail()).all(|(a, b)| a.is_same(b)));
            // Loading over a default is how versions and compilers are chosen.
            let is_inherited = earlier.is_none() && !is_in_this_command;
            if is_loop || (is_inherited && (is_same_name || !is_asked_for(&pair.new))) {
                continue;
            }
            let facts = Facts::default().with("old", &pair.old).with("new", &pair.new);
            let notice = self.notice("modules/silently-replaced", &facts, short_name(&pair.new));
            earlier.iter().for_each(|earlier| notice.cite(earlier, short_name(&pair.old), "is undone"));
            if is_inherited {
                notice.finding.severity = Severity::Note;
            }
        }
        for (module, earlier) in outcome.inactive.iter().filter_map(|module| Some((module, loaded_at(module)?))) {
            let notice = self.notice("modules/left-inactive", &Facts::default().with("module", module), "");
            notice.cite(earlier, short_name(module), "is undone");
        }
    }

    fn notice_failure(&mut self, failure: &Failure) {
        let here = self.here.clone();
        let first = |action: &str, modules: &[String]| {
            let command = command_line(["module", action].into_iter().chain(modules.iter().map(String::as_str)));
            (format!("{action} {} first", listing(modules, 4)), Some(here.preceded_by(&command)))
        };
        let instead = |module: &str, other: &str| (format!("load {other}"), here.replacing(module, other));
        let mut facts = Facts::default();
        let (rule, word, proposals): (_, &str, Vec<_>) = match failure {
            Failure::Unknown { module, versions, similar } => {
                if !versions.is_empty() {
                    facts.set("versions", listing(versions, 12));
                }
                let shared = |other: &&String| other.bytes().zip(module.bytes()).take_while(|(a, b)| a == b).count();
                let mut closest: Vec<&String> = versions.iter().chain(similar).collect();
                closest.sort_by_key(shared);
                ("modules/no-such-module", module, closest.iter().rev().map(|other| instead(module, other)).collect())
            }
            Failure::Hidden { module, routes } => {
                if let Some(route) = routes.first() {
                    facts.set("needs", listing(route, 6));
                }
                ("modules/needs-other-module", module, routes.iter().map(|route| first("load", route)).collect())
            }
            Failure::Prerequisite { module, needs, any } => {
                facts.set("needs", needs.join(if *any { " or " } else { " and " }));
                let choices = needs.chunks(if *any { 1 } else { needs.len().max(1) });
                ("modules/needs-other-module", module, choices.map(|modules| first("load", modules)).collect())
            }
            Failure::Conflict { module, with } => {
                facts.set("with", listing(with, 4));
                ("modules/load-conflict", module, vec![first("unload", with)])
            }
            Failure::NotLoaded { module } => {
                facts.set("reason", format!("{module} is not loaded, so it cannot be swapped"));
                ("modules/command-fails", module, Vec::new())
            }
            Failure::UnknownCommand { word } => {
                facts.set("reason", format!("there is no `module {word}`"));
                let near =
                    hpcdoctor_model::text::nearest(word, ["load", "unload", "swap", "purge", "reset", "use", "list"]);
                let proposal = near.map(|near| (format!("write `{near}`"), here.replacing(word, near)));
                ("modules/command-fails", word, Vec::from_iter(proposal))
            }
            Failure::Refused { message } => {
                facts.set("reason", message);
                ("modules/command-fails", "", Vec::new())
            }
        };
        let elsewhere = self.context.scene.elsewhere.clone();
        let spelled = if here.replacing(word, word).is_some() { word } else { short_name(word) };
        let notice = self.notice(rule, &facts.with("module", word), spelled);
        notice.can_be_handled = true;
        proposals.into_iter().take(MOST_PROPOSALS).for_each(|(summary, edit)| notice.propose(&summary, edit));
        match (failure, elsewhere) {
            (Failure::Refused { .. }, _) => notice.doubt("the modulefile may decide otherwise on a compute node"),
            (_, Some(why)) => notice.doubt(&why),
            _ => {}
        }
    }
}
