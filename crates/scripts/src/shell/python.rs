//! The commands that switch or change Python environments: conda's, and a venv's `activate`.

use std::path::{Path, PathBuf};

use hpcdoctor_model::Facts;

use super::files::Presence;
use super::{Shell, base_name, is_among};
use crate::unknown::{is_known, known};

/// Longer activation scripts are those of conda's compilers, which set nothing for a run.
const MOST_ACTIVATION_BYTES: u64 = 4096;

impl Shell<'_> {
    /// `false` for a command that is not one of these.
    pub fn python_environment(&mut self, words: &[&str]) -> bool {
        let is_conda = words.first().is_some_and(|word| is_among(base_name(word), "conda mamba micromamba"));
        match *words {
            [_, "activate", ref rest @ ..] if is_conda => self.activate(rest),
            [_, "deactivate", ..] if is_conda => self.deactivate(),
            // What these print defines the commands above.
            [conda, "shell.bash" | "shell.posix" | "shell", "hook", ..] if is_conda => self.note_conda(conda),
            [_, "info", "--base"] if is_conda => match self.conda_root() {
                Some(root) => self.print(&format!("{}\n", root.display())),
                None => return false,
            },
            [_, "run", "-n" | "--name" | "-p" | "--prefix", name, ref rest @ ..] if is_conda => {
                let command = rest.iter().skip_while(|word| word.starts_with('-')).map(|word| word.to_string());
                self.in_child(|shell| {
                    shell.activate(&[name]);
                    shell.execute(&Vec::from_iter(command), None);
                });
            }
            [_, "install" | "create" | "update" | "env", ..] if is_conda => self.builds(words[0]),
            ["uv" | "poetry" | "pixi", "pip" | "sync" | "add" | "install" | "venv", ..]
            | [_, "-m", "venv" | "virtualenv", ..]
            | [_, "-m", "pip", "install", ..]
            | [_, "setup.py", "install" | "develop" | "build_ext", ..] => self.builds(words[0]),
            ["source" | ".", file, ref rest @ ..] => return self.source_for_python(file, rest),
            _ => return false,
        }
        true
    }

    fn source_for_python(&mut self, file: &str, arguments: &[&str]) -> bool {
        let name = base_name(file);
        let is_hook = file.ends_with("profile.d/conda.sh") || file.ends_with("profile.d/mamba.sh");
        if !is_hook && !is_among(name, "activate deactivate") {
            return false;
        }
        let found = if name == file { self.search(file, |_| true) } else { self.look(file) };
        let Presence::Here(path, _) = found else { return false };
        let Some(prefix) = path.ancestors().nth(if is_hook { 3 } else { 2 }) else { return false };
        if self.has(&prefix.join("pyvenv.cfg")) {
            self.activate_venv(file, prefix);
        } else if self.has(&prefix.join("conda-meta")) {
            self.note_conda(&prefix.join("bin/conda").to_string_lossy());
            match (name, arguments) {
                ("deactivate", _) => self.deactivate(),
                ("activate", []) => self.enter_conda(prefix),
                ("activate", _) => self.activate(arguments),
                _ => {}
            }
        } else {
            return false;
        }
        true
    }

    /// The file is followed, as users add to it. Its tests for Windows are settled here.
    fn activate_venv(&mut self, file: &str, prefix: &Path) {
        let path_before = self.state.text("PATH").unwrap_or_default().to_owned();
        self.set("OSTYPE", "linux-gnu".into());
        self.builtin("source", &[file.into()], None);
        if !self.state.text("VIRTUAL_ENV").is_some_and(is_known) {
            self.state.export("VIRTUAL_ENV", prefix.to_string_lossy());
            self.state.export("PATH", format!("{}/bin:{path_before}", prefix.display()));
        }
    }

    fn has(&self, path: &Path) -> bool {
        self.context.metadata(path).is_ok()
    }

    fn path_in(&self, name: &str) -> Option<PathBuf> {
        self.state.text(name).and_then(known).filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    fn note_conda(&mut self, command: &str) {
        if command.ends_with("/conda") {
            self.state.export("CONDA_EXE", self.resolve(command));
        }
        self.state.status = Some(0);
    }

    fn conda_root(&self) -> Option<PathBuf> {
        let on_path = || if let Presence::Here(path, _) = self.find_command("conda") { Some(path) } else { None };
        let program = self.path_in("CONDA_EXE").or_else(on_path);
        let root = program.and_then(|program| Some(program.ancestors().nth(2)?.to_owned()));
        root.or_else(|| self.path_in("MAMBA_ROOT_PREFIX")).filter(|root| self.has(root))
    }

    /// The first of conda's `envs_dirs` that has the name.
    fn conda_named(&self, name: &str) -> Option<PathBuf> {
        let (root, home) = (self.conda_root(), self.path_in("HOME").unwrap_or_default());
        if name == "base" || name == "root" {
            return root;
        }
        let lists = ["CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"].into_iter().filter_map(|list| self.state.text(list));
        let mut folders = Vec::from_iter(lists.flat_map(|list| list.split(':')).map(PathBuf::from));
        let settings =
            [self.path_in("CONDARC"), Some(home.join(".condarc")), root.as_ref().map(|it| it.join(".condarc"))];
        for text in settings.iter().flatten().filter_map(|file| self.context.scene.fs.read_text(file).ok()) {
            let after = text.lines().skip_while(|line| !line.starts_with("envs_dirs:")).skip(1);
            for entry in after.map_while(|line| line.trim().strip_prefix('-')) {
                let entry = entry.trim().trim_matches(['"', '\'']).replace("$HOME", "~");
                let entry = entry.replace("$USER", self.state.text("USER").unwrap_or_default());
                folders.push(entry.strip_prefix("~/").map_or_else(|| PathBuf::from(&entry), |rest| home.join(rest)));
            }
        }
        let roots = [root, self.path_in("MAMBA_ROOT_PREFIX"), Some(home.join(".conda")), Some(home.join("micromamba"))];
        folders.extend(roots.into_iter().flatten().map(|root| root.join("envs")));
        folders.into_iter().map(|folder| folder.join(name)).find(|prefix| prefix.is_absolute() && self.has(prefix))
    }

    fn activate(&mut self, arguments: &[&str]) {
        let name = arguments.iter().find(|word| !word.starts_with('-')).copied().unwrap_or("base");
        let prefix = match self.look(name) {
            _ if !name.contains('/') => self.conda_named(name).filter(|_| self.state.away.is_none()),
            Presence::Here(prefix, _) => Some(prefix),
            Presence::Missing(_) => {
                let writer = self.state.files.any_writer().map(|hole| self.why(hole));
                let notice = self.notice("modules/environment-not-found", &Facts::default().with("name", name), name);
                notice.can_be_handled = true;
                notice.doubt_if(writer);
                None
            }
            _ => None,
        };
        match prefix {
            Some(prefix) => self.enter_conda(&prefix),
            None => self.hide("the conda environment was not found"),
        }
    }

    fn conda_level(&self) -> usize {
        self.state.text("CONDA_SHLVL").and_then(|level| level.parse().ok()).unwrap_or(0)
    }

    /// One environment's `bin` takes the place of the other's on `PATH`, or else comes first.
    fn switch_conda(&mut self, new: Option<&Path>) {
        let bin = |prefix: &Path| format!("{}/bin", prefix.display());
        let old = self.path_in("CONDA_PREFIX").as_deref().map(bin);
        let mut entries =
            Vec::from_iter(self.state.text("PATH").unwrap_or("/usr/bin:/bin").split(':').map(String::from));
        let place = entries.iter().position(|entry| Some(entry) == old.as_ref());
        entries.splice(place.map_or(0..0, |at| at..at + 1), new.map(bin));
        self.state.export("PATH", entries.join(":"));
        match new {
            Some(prefix) => self.state.export("CONDA_PREFIX", prefix.to_string_lossy()),
            None => self.state.unset("CONDA_PREFIX"),
        }
    }

    fn enter_conda(&mut self, prefix: &Path) {
        let level = self.conda_level();
        if let Some(old) = self.path_in("CONDA_PREFIX") {
            self.state.export(&format!("CONDA_PREFIX_{level}"), old.to_string_lossy());
        }
        self.switch_conda(Some(prefix));
        self.state.export("CONDA_SHLVL", (level + 1).to_string());
        self.state.export("CONDA_DEFAULT_ENV", base_name(&prefix.to_string_lossy()));
        // `conda env config vars set` keeps its variables here.
        let state = self.context.scene.fs.read_text(&prefix.join("conda-meta/state")).unwrap_or_default();
        let state: serde_json::Value = serde_json::from_str(&state).unwrap_or_default();
        for (name, value) in state["env_vars"].as_object().into_iter().flatten() {
            value.as_str().filter(|it| *it != "***unset***").into_iter().for_each(|it| self.state.export(name, it));
        }
        self.run_conda_scripts(prefix, "activate.d");
    }

    fn deactivate(&mut self) {
        let level = self.conda_level().saturating_sub(1);
        self.path_in("CONDA_PREFIX").iter().for_each(|prefix| self.run_conda_scripts(prefix, "deactivate.d"));
        self.switch_conda(self.path_in(&format!("CONDA_PREFIX_{level}")).as_deref());
        self.state.export("CONDA_SHLVL", level.to_string());
    }

    /// Follows those that may set a variable that matters to a run.
    fn run_conda_scripts(&mut self, prefix: &Path, kind: &str) {
        let folder = prefix.join("etc/conda").join(kind);
        for name in self.context.names_in(&folder).iter().filter(|name| name.ends_with(".sh")) {
            let file = folder.join(name);
            let is_short = self.context.metadata(&file).is_ok_and(|file| file.len <= MOST_ACTIVATION_BYTES);
            let matters = |line: &String| {
                ["LD_", "PYTHON", "MPICH_", "NCCL_", "HSA_", "ROCM", " PATH=", "module "]
                    .iter()
                    .any(|it| line.contains(it))
                    && !line.contains("BUILD_")
            };
            if is_short && self.context.source(&file).is_ok_and(|source| source.lines.iter().any(matters)) {
                self.builtin("source", &[file.display().to_string()], None);
            }
        }
        self.state.status = Some(0);
    }
}
