//! Follows one module command through the real tool.

use std::collections::BTreeMap;
use std::path::Path;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::quote;
use hpcdoctor_model::{Env, Fact};

use crate::changes::note_changes;
use crate::command::{self, Action, Request, Unreadable};
use crate::shield::{MASK, RC_LISTS, is_plain, mask, unmask};
use crate::system::Site;
use crate::withheld::{Why, untrusted};
use crate::{Failure, Flavor, Outcome, Status, messages, output, tidied};

/// Stands in for masked preloads, about which every process would complain. It is loaded anyway.
const QUIET_PRELOAD: &str = "libc.so.6";

impl Site {
    pub fn follow(&self, env: &Env, cwd: &Path, words: &[&str]) -> Outcome {
        let mut outcome = self.follow_unexplained(env, cwd, words);
        if let Status::Failed(failures) = &mut outcome.status {
            failures.iter_mut().for_each(|failure| self.elaborate(&outcome.env, failure));
        }
        outcome
    }

    /// The same, without asking the index about a module that was not found.
    pub fn follow_unexplained(&self, env: &Env, cwd: &Path, words: &[&str]) -> Outcome {
        let requests = match command::parse(self.tool.flavor, words) {
            Ok(requests) => requests,
            Err(Unreadable::SubCommand(word)) => {
                return Outcome::new(env.clone(), Status::Failed(vec![Failure::UnknownCommand { word }]));
            }
            Err(Unreadable::Option(option)) => {
                return Outcome::not_followed(env, format!("the module option {} is not followed", quote(&option)));
            }
        };
        let mut outcome = Outcome::new(env.clone(), Status::Skipped);
        for request in &requests {
            outcome = match self.attempt(&outcome.env, cwd, request) {
                Ok(outcome) => outcome,
                Err(_) if request.action == Action::Ask => Outcome::new(outcome.env, Status::Skipped),
                Err(why) => return Outcome::not_followed(&outcome.env, why),
            };
        }
        outcome
    }

    fn attempt(&self, env: &Env, cwd: &Path, request: &Request) -> Result<Outcome, Why> {
        if let Fact::Unknown(why) = env.fact("MODULEPATH") {
            return Err(why);
        }
        self.vet_action(env, request)?;
        let is_of_folders = matches!(request.action, Action::Use | Action::Unuse);
        let operand = |(place, word): (usize, &String)| match word {
            _ if is_of_folders => Ok(self.folder_operand(request.action, word, cwd)),
            _ if !is_impossible(word) => self.module_operand(word, cwd),
            _ if request.action == Action::Ask => Err("a pattern is not followed".into()),
            _ => Ok(stand_in(place, word)),
        };
        let operands = request.operands.iter().enumerate().map(operand).collect::<Result<Vec<_>, _>>()?;
        if !is_of_folders {
            self.vet_withheld(env, request.operands.iter().map(String::as_str))?;
        }
        let mut outcome = self.run_tool(env, request, [request.lead.clone(), operands].concat())?;
        if let Status::Failed(failures) = &mut outcome.status {
            for failure in failures {
                let (Failure::Unknown { module, .. } | Failure::NotLoaded { module }) = failure else { continue };
                let mut operands = request.operands.iter().enumerate();
                if let Some((_, word)) = operands.find(|(place, word)| stand_in(*place, word) == *module) {
                    module.clone_from(word);
                }
            }
        }
        Ok(outcome)
    }

    fn run_tool(&self, env: &Env, request: &Request, arguments: Vec<String>) -> Result<Outcome, Why> {
        let variables = self.variables(env)?;
        let mut ran = self.run_once(env, &arguments, &variables)?;
        self.admit_expected_words(env, &request.operands, &ran.0);
        // Or a module added an entry that the script had added too, which the tool can merge only if it sees both.
        let unmasked = self.variables(env)?;
        if unmasked != variables {
            ran = self.run_once(env, &arguments, &unmasked)?;
        }
        let (mut outcome, stderr) = ran;
        if request.action == Action::Ask {
            return Ok(Outcome::new(env.clone(), Status::Answered(outcome.status == Status::Done)));
        }
        self.vet_masked_words(env, &outcome)?;
        note_changes(&mut outcome, env, request, &stderr);
        let touched = outcome.loaded.iter().chain(&outcome.inactive);
        self.vet_withheld(&outcome.env, touched.map(String::as_str))?;
        if let Status::Failed(failures) = &outcome.status {
            failures.iter().try_for_each(|failure| self.vet_failure(env, &variables, &request.operands, failure))?;
        }
        Ok(outcome)
    }

    /// The changed environment, with what the tool said about it.
    fn run_once(
        &self,
        env: &Env,
        arguments: &[String],
        variables: &BTreeMap<String, String>,
    ) -> Result<(Outcome, String), Why> {
        let mut run = (arguments.to_vec(), variables.clone());
        let preloads = run.1.get_mut("LD_PRELOAD").filter(|list| list.contains(MASK));
        let preloads = preloads.map(|list| std::mem::replace(list, QUIET_PRELOAD.into()));
        let remembered = self.memory().runs.get(&run).cloned();
        let (stdout, stderr, succeeded) = match remembered {
            Some(printed) => printed,
            None => {
                let finished = self.tool.run(arguments, &run.1)?;
                let printed = (finished.stdout.clone(), finished.stderr.clone(), finished.succeeded());
                self.memory().runs.insert(run, printed.clone());
                printed
            }
        };
        let output = output::parse(&stdout, env.get("HOME"));
        if let Some(command) = output.opaque {
            return Err(format!("a module has the shell run `{command}`, which is not followed"));
        }
        if !succeeded && !output.failed {
            let said = stderr.lines().find(|line| !line.trim().is_empty()).unwrap_or("no message");
            return Err(format!("{} broke down: {said}", self.tool.program.display()));
        }
        let mut outcome = Outcome { functions: output.functions, ..Outcome::new(env.clone(), Status::Done) };
        for (name, printed) in output.assignments {
            let Fact::Known(printed) = printed else {
                outcome.env.insert(name, printed);
                continue;
            };
            let printed = match &preloads {
                Some(masked) if name == "LD_PRELOAD" => printed.replace(QUIET_PRELOAD, masked),
                _ => printed,
            };
            let in_root = self.in_root(&printed);
            let mut value = unmask(&in_root, env);
            if name.starts_with("__") && value.as_ref().known().is_none() {
                // The tool's own counts of an unknown list's entries, which it must get back.
                value = Fact::Known(printed.clone());
            }
            self.memory().shield.vouch(&name, &in_root);
            if let Fact::Known(value) = &value {
                self.memory().shield.keep_state(&name, value, &printed);
            }
            outcome.env.insert(name, value);
        }
        // Environment Modules 3 tells of a failure only in words.
        if output.failed || self.tool.flavor != Flavor::Lmod && stderr.contains(":ERROR:") {
            outcome.status = Status::Failed(messages::failures(&stderr));
        }
        Ok((outcome, stderr))
    }

    fn variables(&self, env: &Env) -> Result<BTreeMap<String, String>, Why> {
        let is_named = |entry: &str| self.trust.is_named(Path::new(entry));
        let mut variables = self.memory().shield.variables(env, &self.starting, is_named)?;
        for name in RC_LISTS.into_iter().chain(["MODULEPATH"]) {
            if let Some(list) = env.get(name) {
                variables.insert(name.into(), self.shown(name, list));
            }
        }
        self.map_into_root(env, &mut variables);
        Ok(variables)
    }

    /// A list of folders or rc files as the tool gets it.
    fn shown(&self, variable: &str, list: &str) -> String {
        let show = |entry: &str| match entry {
            "" => String::new(),
            _ if self.may_evaluate(variable, entry) => self.on_host(entry),
            _ => mask(entry),
        };
        list.split(':').map(show).collect::<Vec<_>>().join(":")
    }

    fn folder_operand(&self, action: Action, folders: &str, cwd: &Path) -> String {
        let absolute = |folder: &str| match self.tool.flavor {
            Flavor::Lmod if folder.starts_with('/') || action == Action::Unuse => folder.into(),
            _ => tidied(cwd.join(folder)),
        };
        self.shown("MODULEPATH", &folders.split(':').map(absolute).collect::<Vec<_>>().join(":"))
    }

    /// A module's name is looked for on `MODULEPATH`, unless it is the path of a modulefile.
    fn module_operand(&self, name: &str, cwd: &Path) -> Result<String, Why> {
        let bare = name.trim_start_matches('-');
        if !bare.starts_with(['/', '~']) && !bare.starts_with("./") && !bare.split('/').any(|part| part == "..") {
            return Ok(name.into());
        }
        let file = self.on_host(&tidied(cwd.join(name)));
        if is_plain(&file) && self.trust.covers(Path::new(&file)) {
            return Ok(file);
        }
        Err(untrusted(&Path::new(&file).with_file_name("").components().as_path().display().to_string()))
    }

    fn vet_action(&self, env: &Env, request: &Request) -> Result<(), Why> {
        let has_default_collection = || {
            let home = Path::new(self.starting.get("HOME").unwrap_or("/"));
            let names = [".lmod.d", ".config/lmod", ".module"].map(|folder| Fs::host().names_in(&home.join(folder)));
            names.iter().flatten().any(|name| name.starts_with("default"))
        };
        let defaults = "LMOD_SYSTEM_DEFAULT_MODULES";
        match request.action {
            Action::Opaque => Err(format!("`module {}` is not followed", request.lead.join(" "))),
            Action::Restore
                if request.operands != ["system"] && (!request.operands.is_empty() || has_default_collection()) =>
            {
                Err("a saved collection of modules is not followed; load its modules by name".into())
            }
            Action::Reset | Action::Restore
                if !env.list(defaults).all(|name| self.memory().shield.vouches(defaults, name)) =>
            {
                Err(format!("a script's own {defaults} is not followed"))
            }
            _ => Ok(()),
        }
    }
}

/// No modulefile has such a name, and Lmod would pass it through a shell.
fn is_impossible(name: &str) -> bool {
    name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "._+=,@%/-:~^".contains(c))
}

/// A name that the tool does not find either. It decides what becomes of the rest of the command.
fn stand_in(place: usize, name: &str) -> String {
    format!("{}hpcdoctor-stand-in-{place}", if name.starts_with('-') { "-" } else { "" })
}
