//! The program at the end of a command: finding it, and recording where it starts.

use std::path::{Path, PathBuf};

use hpcdoctor_check::Scene;
use hpcdoctor_fs::Kind;
use hpcdoctor_model::Facts;

use super::files::{Made, Presence};
use super::{Shell, base_name, is_among};
use crate::hooks::runs_its_arguments;
use crate::launch::Launcher;
use crate::trace::{Program, Start};
use crate::unknown::{hole_in, is_blank, is_known, known, shown};

/// How many of a command's words are searched for variables that are not set.
const MOST_GAPS: usize = 32;

impl Shell<'_> {
    pub(super) fn start(&mut self, words: &[String]) {
        let mut found = self.find_command(&words[0]);
        // Launchers other than Flux also look in the working folder.
        let launcher = self.step.as_ref().map(|step| step.line.launcher).filter(|_| self.wrappers.is_empty());
        if let (Presence::Missing(_), Some(Launcher::Srun | Launcher::Mpiexec)) = (&found, launcher) {
            found = self.look(&words[0]);
        }
        self.run_found(words, found, false);
    }

    /// `is_for_shell`: the file is a shell's argument, so it need not be executable.
    pub(super) fn run_found(&mut self, words: &[String], found: Presence, is_for_shell: bool) {
        let word = &words[0];
        // What a script calls by a bare name is mostly the system's, which differs between nodes.
        let is_application = self.step.is_some() || word.contains('/') || is_for_shell;
        let unsure = self.step.as_ref().and_then(|step| step.line.unsure.clone());
        let needs_permission = !is_for_shell && unsure.is_none();
        let program = match (found, unsure) {
            (Presence::Made(Made::Text { content, is_executable }), _) if !is_blank(content.trim()) => {
                if needs_permission && !is_executable && !self.is_made_executable(Path::new(&self.resolve(word))) {
                    self.not_executable(word, None);
                }
                if is_for_shell || is_shell_script(content.as_bytes()) {
                    return self.wrapper_script(words, |shell| shell.run_text(&content));
                }
                Program::Unknown(format!("the job writes it ({})", self.here))
            }
            (Presence::Here(path, _), _) if !is_application && is_systems(&path) => Program::Other,
            (Presence::Here(path, file), _) if file.kind == Kind::File => {
                let may_run = file.is_executable() || self.is_made_executable(&path);
                if needs_permission && !may_run {
                    self.not_executable(word, Some(&path));
                }
                let head = self.context.head(&path);
                let is_followed =
                    is_for_shell || (is_shell_script(&head) && may_run && is_application && !is_systems(&path));
                match is_followed.then(|| self.context.source(&path)) {
                    Some(Ok(source)) => return self.wrapper_script(words, |shell| shell.run_file(&source)),
                    Some(Err(error)) => Program::Unknown(error.to_string()),
                    None if head.starts_with(b"\x7fELF") => Program::Compiled(path),
                    None if is_application => Program::Unknown("it is neither compiled nor a shell script".into()),
                    None => Program::Other,
                }
            }
            (_, Some(why)) => Program::Unknown(why),
            (Presence::Missing(path), _) if is_application => {
                // A launched script calls the system's commands by bare names too.
                let is_helper = !word.contains('/')
                    && !is_for_shell
                    && self.step.as_ref().is_some_and(|step| !step.words.iter().any(|given| given.contains(word)));
                let may_be_there = is_helper || runs_its_arguments(word);
                self.missing_program(word, &path).doubt_if(may_be_there.then_some("compute nodes may have it"));
                Program::Other
            }
            (Presence::Here(..) | Presence::Made(Made::Folder), _) if is_application => {
                let is_stray = self.step.is_none() && words.len() == 1 && !self.state.options.errexit;
                self.notice("launcher/cannot-execute", &Facts::default().with("name", word).with("folder", word), word)
                    .doubt_if(is_stray.then_some("the line starts nothing, and the script goes on"));
                Program::Other
            }
            (Presence::Made(_), _) => Program::Unknown(format!("the job writes it ({})", self.here)),
            (Presence::Unknown(why), _) if is_application || !is_known(word) => Program::Unknown(why),
            _ => Program::Other,
        };
        let is_compiled = matches!(program, Program::Compiled(_));
        if !self.is_worn() {
            let start = self.standing(words, program);
            self.trace.starts.push(start);
            if self.step.is_some() && !(is_compiled && word.contains('/')) && !runs_its_arguments(word) {
                self.guess_wrapped(words);
            }
        }
        let (hole, is_launched) = (self.unknown(&format!("`{}` may make it", shown(word))), self.step.is_some());
        let files = self.files_mut();
        let maker = if is_launched || (is_compiled && is_application) { &mut files.program } else { &mut files.writer };
        maker.get_or_insert(hole);
        self.print_unknown(&format!("`{}` is not run", shown(word)));
    }

    fn wrapper_script(&mut self, words: &[String], act: impl FnOnce(&mut Self)) {
        self.through(&words[0], |shell| shell.as_new_shell(&words[0], &words[1..], act));
    }

    /// A compiled program among the arguments of a tool that is not known is probably what the tool starts.
    fn guess_wrapped(&mut self, words: &[String]) {
        let compiled = |(index, word): (usize, &String)| match self.look(word) {
            Presence::Here(path, file) if file.is_executable() && self.context.head(&path).starts_with(b"\x7fELF") => {
                Some((index, path))
            }
            _ => None,
        };
        let paths = words.iter().enumerate().skip(1).filter(|(_, word)| word.contains('/') && !word.contains(".so"));
        if let Some((index, path)) = paths.take(8).find_map(compiled) {
            let mut start = self.standing(&words[index..], Program::Compiled(path));
            start.wrappers.push(shown(&words[0]));
            start.doubt = Some(format!("what {} does with the program is not known", shown(&words[0])));
            self.trace.starts.push(start);
        }
    }

    /// Where a program that starts now would stand.
    pub fn standing(&mut self, words: &[String], program: Program) -> Start {
        let searched = if words.first().is_some_and(|word| runs_its_arguments(word)) { MOST_GAPS } else { 0 };
        self.spend(searched * self.gaps.len() / 1024);
        let (base, env) = (&self.context.scene, self.env());
        let cwd = PathBuf::from(known(&self.state.cwd).unwrap_or("/dev/null"));
        let (files, why) = (&self.state.files, |hole: &str| self.why(hole));
        let unsettled = env.list("LD_LIBRARY_PATH").chain(env.list("LD_PRELOAD")).find_map(|entry| {
            let folder = self.resolve(entry);
            let is_made = files.may_hold_library(Path::new(&folder)).then(|| format!("the job itself fills {entry}"));
            hole_in(&folder).map(|hole| why(&hole)).or(is_made)
        });
        let built = files.builder.as_deref().map(why);
        let launcher = self.step.iter().flat_map(|step| &step.line.launcher_words).map(|word| shown(word)).collect();
        let elsewhere = base.elsewhere.clone().or(self.state.away.as_deref().map(why)).or(unsettled).or(built.clone());
        let unsure = self.step.as_ref().and_then(|step| step.line.unsure.clone());
        Start {
            place: self.launch_place(),
            step: self.step.clone(),
            wrappers: self.wrappers.clone(),
            words: words.to_vec(),
            program,
            scene: Scene { env, cwd, launcher, elsewhere, ..base.clone() },
            doubt: self.may_not_run().then(|| "this line may not run".into()).or(unsure).or(built),
            hidden: self.state.hidden.as_deref().map(why),
            may_follow_new_code: files.may_hold_new_code(),
            origins: self.state.origins.clone(),
            named_modules: self.state.named_modules.clone(),
            gaps: words.iter().take(searched).filter_map(|word| Some((word.clone(), self.gap_in(word)?))).collect(),
            files: words.first().filter(|word| runs_its_arguments(word)).map(|_| files.clone()),
            absence: self.context.absence.clone(),
        }
    }
}

/// The shell that a `#!` line names, through `env` or not.
pub fn interpreter(text: &str) -> Option<&str> {
    let mut words =
        text.trim_start_matches('\u{feff}').strip_prefix("#!")?.lines().next()?.split_whitespace().map(base_name);
    words.find(|word| *word != "env" && !word.starts_with('-') && !word.contains('='))
}

pub fn is_shell(name: &str) -> bool {
    is_among(name, "sh bash dash ksh zsh")
}

/// Text without a `#!` line is given to the shell too.
fn is_shell_script(head: &[u8]) -> bool {
    !head.is_empty() && !head.contains(&0) && interpreter(&String::from_utf8_lossy(head)).is_none_or(is_shell)
}

fn is_systems(program: &Path) -> bool {
    ["/usr/bin", "/bin", "/usr/sbin", "/sbin"].iter().any(|top| program.starts_with(top))
}
