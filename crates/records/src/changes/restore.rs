//! What would bring the old modules, variables and libraries back, tried on the model.

use std::path::Path;

use hpcdoctor_check::Scene;
use hpcdoctor_model::text::{command_line, is_variable_name, listing};
use hpcdoctor_model::{EnvChange, Fix};
use hpcdoctor_modules::Status;

use super::environment::{differing, modules};
use super::programs::counterparts;
use super::{Changes, paired};
use crate::variables::Role;
use crate::{Environment, Library, Program, Secrets, Snapshot};

/// The scheduler and the container runtime set these; exporting them would not undo anything.
const SET_FOR_US: [&str; 4] = ["SLURM_", "PBS_", "APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"];

/// Where the old state would be restored.
pub struct Present {
    pub scene: Scene,
    /// The newer snapshot is of this very shell, so what works on the model will work when it is pasted.
    pub is_this_shell: bool,
}

impl Changes {
    /// Each step starts from what the one before has left.
    pub fn add_restore(&mut self, old: &Snapshot, new: &Snapshot, present: Present) {
        let Present { mut scene, is_this_shell } = present;
        let has_old_modules = self.restore_modules(old, new, &mut scene);
        self.restore_variables(old, &mut scene, has_old_modules);
        for (was, is) in counterparts(old, new) {
            if let Some(program) = is {
                self.restore_libraries(was, Path::new(&program.file.path), &mut scene);
            }
        }
        self.restore.iter_mut().for_each(|fix| fix.verified &= is_this_shell);
    }

    fn restore_modules(&mut self, old: &Snapshot, new: &Snapshot, scene: &mut Scene) -> bool {
        let (before, after) = (modules(old), modules(new));
        if before == after {
            return true;
        }
        let changed = Vec::from_iter(paired(&before, &after).into_iter().map(|(_, names)| names));
        let added = Vec::from_iter(changed.iter().filter(|[was, _]| was.is_none()).filter_map(|[_, is]| is.copied()));
        let lost = Vec::from_iter(old.modules.iter().filter(|name| !new.modules.contains(name)).map(String::as_str));
        let steps = [("unload", added), ("load", lost)].into_iter().filter(|(_, names)| !names.is_empty());
        let steps = Vec::from_iter(steps.map(|(verb, names)| [vec!["module", verb], names].concat()));
        let command = Vec::from_iter(steps.iter().map(command_line)).join("; ");
        let mut fix = Fix::command("load the old modules", command);
        let mut env = scene.env.clone();
        for words in steps.iter().filter(|_| scene.modules.flavor().is_some()) {
            let outcome = scene.modules.run(&env, &scene.cwd, words);
            match outcome.status {
                Status::Done => env = outcome.env,
                Status::Failed(_) => {
                    let names = listing(&words[2..], 4);
                    self.restore.push(Fix::advice(format!(
                        "`module {}` fails here for {names}: rebuild with what is installed",
                        words[1]
                    )));
                    return false;
                }
                _ => break,
            }
        }
        let loaded = Vec::from_iter(env.list("LOADEDMODULES"));
        fix.verified =
            loaded.len() == old.modules.len() && old.modules.iter().all(|name| loaded.contains(&name.as_str()));
        if fix.verified {
            *scene = scene.with_env(env);
        }
        self.restore.push(fix.clone());
        fix.verified
    }

    fn restore_variables(&mut self, old: &Snapshot, scene: &mut Scene, has_old_modules: bool) {
        let now = Environment::of(&scene.env, &Secrets::of(&scene.env));
        let undo = |(name, role, [was, is]): (&str, Role, [Option<&String>; 2])| {
            let entries = |list: Option<&String>| {
                std::collections::BTreeSet::from_iter(list.into_iter().flat_map(|it| it.split(':')).map(String::from))
            };
            let is_left = SET_FOR_US.iter().any(|start| name.starts_with(start))
                // A snapshot may be a stranger's, and the name goes into a command.
                || !is_variable_name(name)
                || (old.is_redacted && was.is_some_and(|value| value.contains('/')))
                || (role != Role::Setting && name != "LD_PRELOAD" && !has_old_modules)
                // Loading a module again reorders the lists. If that matters, the libraries show it.
                || (role != Role::Setting && entries(was) == entries(is));
            (!is_left).then(|| was.map_or_else(|| EnvChange::unset(name), |value| EnvChange::set(name, value)))
        };
        let changes = Vec::from_iter(differing(&old.environment, &now).into_iter().filter_map(undo));
        if !changes.is_empty() {
            *scene = scene.changed(&changes);
            self.restore.push(Fix::environment("set the variables as they were", changes).checked());
        }
    }

    fn restore_libraries(&mut self, old: &Program, program: &Path, scene: &mut Scene) {
        let unrestored = |scene: &Scene| {
            let Ok(now) = Program::of(scene, program) else { return Vec::new() };
            let differs = |was: &&Library| match now.library(&was.name) {
                Some(is) => !is.file.is_same_build(&was.file),
                None => now.missing.contains(&was.name),
            };
            Vec::from_iter(old.libraries.iter().filter(differs))
        };
        let (installed, gone): (Vec<&Library>, Vec<_>) = unrestored(scene).into_iter().partition(|was| {
            Program::of(scene, Path::new(&was.file.real_path)).is_ok_and(|now| now.file.is_same_build(&was.file))
        });
        let names = |libraries: &[&Library]| listing(libraries.iter().map(|library| &library.name), 3);
        let paths = Vec::from_iter(installed.iter().map(|library| library.file.real_path.as_str()));
        let mut folders = Vec::new();
        for (folder, _) in paths.iter().filter_map(|path| path.rsplit_once('/')) {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        // An RPATH comes before LD_LIBRARY_PATH, but not before a preload.
        let ways = [("LD_LIBRARY_PATH", folders.join(":")), ("LD_PRELOAD", paths.join(":"))];
        let mut ways = ways.into_iter().map(|(name, entries)| vec![EnvChange::prepend(name, entries)]);
        let is_gone = |left: &&Library| gone.iter().any(|it| it.name == left.name);
        if !installed.is_empty()
            && let Some(changes) = ways.find(|changes| unrestored(&scene.changed(changes)).iter().all(is_gone))
        {
            *scene = scene.changed(&changes);
            let summary = format!("take the old {}, still installed", names(&installed));
            self.restore.push(Fix::environment(summary, changes).checked());
        }
        if !gone.is_empty() {
            self.restore.push(Fix::advice(format!(
                "the old {} cannot be found here: rebuild with what is installed",
                names(&gone)
            )));
        }
    }
}
