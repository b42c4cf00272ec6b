//! The way from a command to its program: launchers, wrappers and child shells.

use std::rc::Rc;

use hpcdoctor_model::{EnvChange, Facts};

use super::files::Presence;
use super::programs::is_shell;
use super::state::{Options, Value};
use super::{Shell, base_name, is_among};
use crate::launch::wrappers::{self, Wrapped};
use crate::launch::{self, Launcher, Line, Step};
use crate::source::Place;
use crate::unknown::{is_known, shown};

/// How often one line is judged, as in a loop.
const MOST_VISITS: usize = 64;
/// How the names of MPIs' launchers and of profilers start.
const FROM_MODULES: [&str; 8] = ["mpi", "roc", "omni", "nsys", "ncu", "pat_", "hpcrun", "tau_"];

impl Shell<'_> {
    /// Follows a command in a process of its own, so the state may be changed freely.
    pub(super) fn execute(&mut self, words: &[String], input: Option<&str>) {
        // Each option is looked up in a table, and each command in the folders of `PATH`.
        let options = words.iter().filter(|word| word.starts_with('-')).count();
        let steps = words.len() / 4
            + options
            + self.state.text("PATH").map_or(0, |path| path.matches(':').count() / 16 + path.len() / 4096);
        let Some(first) = words.first().filter(|_| self.spend(steps)) else { return };
        if let Some(lines) = launch::parse(words) {
            self.expect_tool(first);
            for line in lines {
                self.in_child(|shell| shell.launch(words, line));
            }
            self.print_unknown("what a launch prints is not known");
        } else if let Some(wrapped) = wrappers::parse(words) {
            self.expect_tool(first);
            self.through(first, |shell| shell.unwrap(&wrapped, input));
        } else if is_shell(base_name(first)) {
            self.through(first, |shell| shell.child_shell(words, input));
        } else if !self.tool(words, input) {
            let launches = self.trace.steps.len();
            self.start(words);
            if self.trace.steps.len() == launches {
                self.guess_launch(wrappers::handed_on(words));
            }
        }
    }

    /// A launch line that a tool gets as its arguments is probably what the tool starts.
    pub(super) fn guess_launch(&mut self, words: &[String]) {
        if launch::parse(words).is_some() {
            self.undecided += 1;
            self.in_child(|shell| shell.descend(None, |shell| shell.execute(words, None)));
            self.undecided -= 1;
        }
    }

    /// Notices a launcher or wrapper that the script has lost from `PATH`, or whose module it does not load.
    fn expect_tool(&mut self, word: &str) {
        let Presence::Missing(path) = self.find_command(word) else { return };
        let was_there = word.contains('/') || self.context.which(word).is_some();
        let comes_from_module = FROM_MODULES.iter().any(|start| word.starts_with(start));
        if was_there || comes_from_module && !self.context.scene.modules.program_suppliers(&self.env(), word).is_empty()
        {
            self.missing_program(word, &path).doubt_if((!was_there).then_some("compute nodes may have it"));
        }
    }

    fn unwrap(&mut self, wrapped: &Wrapped, input: Option<&str>) {
        if wrapped.clears {
            self.state.variables.clear();
            self.state.hidden = None;
        }
        self.apply(&wrapped.changes);
        if let Some(why) = wrapped.hides {
            self.go_away(why);
        }
        wrapped.folder.iter().for_each(|folder| self.change_folder(Some(folder)));
        match (wrapped.command, input) {
            ([], Some(commands)) if wrapped.hides.is_some() => self.run_text(commands),
            ([], _) => self.print_unknown("what a command prints is not known"),
            (command, _) => self.descend(None, |shell| shell.execute(command, input)),
        }
    }

    /// The launch line that leads here, or else the current command.
    pub(super) fn launch_place(&self) -> Rc<Place> {
        self.step.as_ref().map_or(&self.here, |step| &step.place).clone()
    }

    pub(super) fn through(&mut self, wrapper: &str, act: impl FnOnce(&mut Self)) {
        self.wrappers.push(shown(wrapper));
        act(self);
        self.wrappers.pop();
    }

    pub fn apply(&mut self, changes: &[EnvChange]) {
        for change in changes {
            match (
                change,
                self.state.variables.get(change.name()).filter(|old| old.is_exported).and_then(|old| old.text()),
            ) {
                (EnvChange::Unset { name }, _) => self.state.unset(name),
                (EnvChange::Prepend { name, entry }, Some(rest)) if !rest.is_empty() => {
                    self.state.export(name, format!("{entry}:{rest}"));
                }
                (EnvChange::Set { name, value } | EnvChange::Prepend { name, entry: value }, _) => {
                    self.state.export(name, value)
                }
            }
        }
    }

    /// From here on, programs see the files of an image.
    pub fn go_away(&mut self, why: &str) {
        let hole = self.reasons.any(why.into());
        self.hide_behind(hole.clone());
        self.state.away = Some(hole);
    }

    /// Whether the current line has been judged often enough.
    pub(super) fn is_worn(&mut self) -> bool {
        let top = self.here.trail().last().unwrap_or(&self.here);
        let key = (self.here.source.path.clone(), self.here.lines.start + (top.lines.start << 24));
        let visits = self.trace.visits.entry(key).or_default();
        *visits += 1;
        let is_worn = *visits > 2 * MOST_VISITS;
        if is_worn {
            let why = format!("a line is judged at most {MOST_VISITS} times");
            self.trace.leave_unchecked(format!("later rounds of {}", self.here), why);
        }
        !self.spend(if is_worn { 1 } else { 20 + self.steps_to_copy_env() }) || is_worn
    }

    fn launch(&mut self, words: &[String], mut line: Line) {
        if self.is_worn() {
            return;
        }
        line.launcher = launch::additions::true_launcher(self.context, line.launcher);
        self.check_words(&mut line);
        let step = Rc::new(Step {
            place: self.here.clone(),
            spelling: Step::split_spelling(&self.spelling, line.words_from_command),
            words: words.to_vec(),
            env: self.env(),
            may_not_run: self.may_not_run(),
            has_own_allocation: self.step.is_some() || self.wrappers.iter().any(|wrapper| wrapper == "salloc"),
            line,
        });
        self.trace.steps.push(step.clone());
        for file in step.line.outputs() {
            crate::job::outputs::expect_folder(self, step.line.launcher.scheduler(), file, false);
        }
        launch::additions::add(self, &step.line);
        let outer = (self.step.replace(step.clone()), std::mem::take(&mut self.wrappers));
        self.expect_path(&step);
        self.descend(None, |shell| shell.execute(&step.line.command, None));
        (self.step, self.wrappers) = outer;
    }

    /// A variable that is not set gives no word, so the next one takes its place.
    fn check_words(&mut self, line: &mut Line) {
        let vanished = self.spelling.iter().rposition(|(_, fields)| *fields == 0);
        let fields_after = vanished.map(|at| self.spelling[at..].iter().map(|(_, fields)| fields).sum());
        if let Some(setting) = line.count_that_is_none().cloned() {
            let option = setting.spelled.split([' ', '=']).next().unwrap_or_default();
            let is_literal = self.here.source.text(self.here.lines.clone()).contains(&format!("{} ", setting.spelled));
            let facts = Facts::default().with("option", option).with("value", format!("`{}`", setting.value));
            let notice = self.notice("launcher/count-missing", &facts, option);
            notice
                .doubt_if((!is_literal).then_some("a variable that is not set here may be when the job is submitted"));
            line.unsure = Some(format!("{option} has no number"));
        } else if fields_after == Some(line.words_from_command) && !line.command[0].contains('/') {
            line.unsure.get_or_insert("a variable before the program is not set".into());
        }
    }

    /// Slurm looks for the program on the tasks' `PATH`, which `--export` can leave out.
    fn expect_path(&mut self, step: &Step) {
        let lacks_path =
            step.line.launcher == Launcher::Srun && step.env.get("PATH").is_some() && self.state.text("PATH").is_none();
        let bare = step.line.command.first().filter(|word| lacks_path && is_known(word) && !word.contains('/'));
        if let Some((word, Presence::Missing(path))) = bare.map(|word| (word, self.look(word))) {
            let facts = Facts::default().with("dropped", "PATH");
            let notice = self.missing(super::missing::Wanted::Program, facts, word, &path);
            notice.propose(launch::EXPORT_ALL, step.exporting_all());
        }
    }

    fn child_shell(&mut self, words: &[String], input: Option<&str>) {
        let is_option = |index: &usize| {
            let before = &words[index - 1];
            let takes_value =
                before.starts_with(['-', '+']) && !before.starts_with("--") && before.ends_with(['o', 'O']);
            words[*index].starts_with(['-', '+']) || takes_value || is_among(before, "--rcfile --init-file")
        };
        let (options, rest) = words.split_at((1..words.len()).find(|index| !is_option(index)).unwrap_or(words.len()));
        let has = |letter| {
            options[1..]
                .iter()
                .any(|option| option.starts_with('-') && !option.starts_with("--") && option.contains::<char>(letter))
        };
        match (rest, input) {
            _ if has('n') => self.state.status = None,
            ([text, rest @ ..], _) if has('c') => {
                let name = rest.first().unwrap_or(&words[0]);
                self.as_new_shell(name, rest.get(1..).unwrap_or_default(), |shell| shell.run_text(text));
            }
            ([file, ..], _) if !has('s') => {
                let on_path = (!file.contains('/')).then(|| self.find_command(file));
                match (self.look(file), on_path) {
                    (Presence::Missing(_), Some(found @ Presence::Here(..))) | (found, _) => {
                        self.run_found(rest, found, true)
                    }
                }
            }
            (_, Some(commands)) => self.as_new_shell(&words[0], rest, |shell| shell.run_text(commands)),
            _ => self.print_unknown("what a shell reads is not known"),
        }
    }

    pub(super) fn as_new_shell(&mut self, name: &str, arguments: &[String], act: impl FnOnce(&mut Self)) {
        self.state.variables.retain(|_, variable| match variable.value {
            Value::Text(_) => variable.is_exported,
            Value::Unset => true,
            Value::Array(_) => false,
        });
        (self.state.name, self.state.arguments) = (name.into(), arguments.to_vec().into());
        (self.state.locals, self.state.options) = (Vec::new(), Options::default());
        self.set("BASH_SOURCE", name.into());
        self.set("IFS", " \t\n".into());
        let outer = (std::mem::take(&mut self.loops), std::mem::take(&mut self.returns));
        self.in_child(act);
        (self.loops, self.returns) = outer;
        self.state.status = None;
    }
}
