//! A shell that runs nothing. It follows a script, and keeps a trace of what would start.

mod arithmetic;
mod assign;
mod builtins;
mod command;
mod condition;
mod effort;
mod expand;
pub mod files;
mod flow;
mod folders;
mod launching;
pub mod missing;
mod modules;
mod parameter;
pub mod parse;
mod pattern;
mod printing;
pub mod programs;
mod python;
mod slips;
pub mod state;
mod substitutions;
mod tokens;
mod tools;

use std::path::Path;
use std::rc::Rc;

use hpcdoctor_model::{Env, Fact, Facts};

use self::state::{Flow, State, Value, Variable};
use crate::context::Context;
use crate::launch::Step;
use crate::source::{Place, Source};
use crate::trace::{Notice, Trace};
use crate::unknown::{Reasons, is_known};

/// Commands, with each kilobyte of text that is handled counted as one more.
pub const MOST_STEPS: usize = 100_000;
/// Functions, sourced files, wrappers and substitutions inside each other.
const MOST_DEPTH: usize = 32;
/// Linux's limit for one argument or variable.
const MOST_VALUE_BYTES: usize = 128 << 10;

const LATER_PATHS: &str = "the search paths from there on";
const SEARCH_PATHS: [&str; 4] = ["PATH", "LD_LIBRARY_PATH", "CRAY_LD_LIBRARY_PATH", "PYTHONPATH"];
/// Variables that get their values from bash, the scheduler or the launcher.
const SET_LATER: &str = "SLURM_ SLURMD_ PBS_ FLUX_ PALS_ PMI_ PMIX_ OMPI_COMM_ MPI_LOCAL BASH EPOCH TMPDIR LOCAL_SCRATCH \
    MV2_COMM_ LSB_ SGE_ NSLOTS NCPUS CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES";
const SET_BY_BASH: &str =
    "RANDOM SRANDOM SECONDS LINENO PPID UID EUID GROUPS HOSTTYPE MACHTYPE PIPESTATUS FUNCNAME SHELLOPTS _";

pub struct Shell<'a> {
    pub context: &'a Context,
    pub state: State,
    pub trace: Trace,
    pub reasons: Reasons,
    /// The command being followed.
    pub here: Rc<Place>,
    /// What `wc -l < $PBS_NODEFILE` prints.
    pub node_file_lines: Option<u64>,
    caller: Option<Rc<Place>>,
    /// The file whose lines are being followed. `None` inside a string, whose commands count as `here`.
    file: Option<Rc<Source>>,
    /// Paths that left through `break`, `continue` or `return`, and have not yet met this one again.
    escaped: Vec<State>,
    /// How many conditions that cannot be decided lead here.
    undecided: usize,
    /// How many `if`, `while`, `&&` and `||` wait for the status, which keeps `set -e` from acting on it.
    tests: usize,
    loops: usize,
    /// The steps that had been taken when the outermost loop began.
    loops_began_at: Option<usize>,
    /// How many functions and sourced files there are to return from.
    returns: usize,
    depth: usize,
    /// The launch whose tasks are being followed, and what they have gone through.
    step: Option<Rc<Step>>,
    wrappers: Vec<String>,
    /// The words of the current command as the script spells them, and as many fields as each gave.
    spelling: Vec<(String, usize)>,
    /// Variables that hold a copy of `LD_LIBRARY_PATH`.
    library_path_copies: Vec<String>,
    /// The last variable that was read though it is not set.
    unset_read: Option<String>,
    /// Words that lack such a variable, and its name.
    gaps: Vec<(String, String)>,
}

impl<'a> Shell<'a> {
    /// A shell with the variables and folder of the one that submits `script`.
    pub fn new(context: &'a Context, script: &Rc<Source>) -> Self {
        let (mut reasons, mut state) = (Reasons::default(), State { status: Some(0), ..State::default() });
        for (name, value) in context.scene.env.listed() {
            match value {
                Fact::Known(text) => state.export(name, text),
                Fact::Unknown(why) => state.export(name, reasons.any(why.clone())),
                Fact::Absent => state.unset(name),
            }
        }
        if let Fact::Unknown(why) = context.scene.env.unlisted() {
            state.hidden = Some(reasons.any(why));
        }
        state.unset("IFS");
        state.name = script.path.display().to_string();
        state.arguments = vec![reasons.any("the script's arguments are not known".into())].into();
        let mut shell = Self {
            context,
            state,
            reasons,
            trace: Trace::default(),
            here: Place::at(script, 1),
            node_file_lines: None,
            caller: None,
            file: Some(script.clone()),
            escaped: Vec::new(),
            undecided: usize::from(script.masked.has_logic),
            tests: 0,
            loops: 0,
            loops_began_at: None,
            returns: 0,
            depth: 0,
            step: None,
            wrappers: Vec::new(),
            spelling: Vec::new(),
            library_path_copies: vec!["LD_LIBRARY_PATH".into()],
            unset_read: None,
            gaps: Vec::new(),
        };
        shell.set("BASH_SOURCE", shell.state.name.clone());
        shell.set("OSTYPE", "linux-gnu".into());
        shell.set("IFS", " \t\n".into());
        shell.start_in(&context.scene.cwd.display().to_string());
        shell
    }

    pub fn start_in(&mut self, folder: &str) {
        self.state.cwd = folder.into();
        self.state.export("PWD", folder);
    }

    /// A hole that the current command makes.
    pub fn unknown(&mut self, what: &str) -> String {
        self.reasons.any(format!("{what} ({})", self.here))
    }

    pub fn why(&self, text: &str) -> String {
        self.reasons.why(text).unwrap_or_default().into()
    }

    /// After something that cannot be followed, any variable may be set and the search paths may be longer.
    pub fn hide(&mut self, what: &str) {
        let hole = self.unknown(what);
        if self.trace.report.unchecked.iter().all(|unchecked| unchecked.what != LATER_PATHS) {
            self.trace.report.leave_unchecked(LATER_PATHS, self.why(&hole));
        }
        self.hide_behind(hole);
    }

    pub fn hide_behind(&mut self, hole: String) {
        for name in SEARCH_PATHS {
            match self.state.text(name) {
                Some(old) if !is_known(old) => {}
                Some(old) if !old.is_empty() => self.state.export(name, format!("{hole}:{old}")),
                _ => self.state.export(name, &hole),
            }
        }
        self.state.variables.retain(|_, variable| variable.value != Value::Unset);
        self.state.hidden.get_or_insert(hole);
        self.state.status = None;
    }

    fn variable(&mut self, name: &str) -> Rc<Variable> {
        if let Some(variable) = self.state.variables.get(name) {
            return variable.clone();
        }
        let is_set_later = SET_LATER.split(' ').any(|start| name.starts_with(start));
        let hole = if is_set_later || name == "HOSTNAME" || SET_BY_BASH.split(' ').any(|set| set == name) {
            Some(self.reasons.any(format!("{name} gets its value when the job runs")))
        } else {
            self.state.hidden.clone()
        };
        Rc::new(Variable { value: hole.map_or(Value::Unset, Value::Text), ..Variable::default() })
    }

    /// Assigns without the checks that the script's own assignments get.
    pub fn set(&mut self, name: &str, text: String) {
        let exports_all = self.state.options.allexport;
        let variable = self.state.variable_mut(name);
        variable.value = Value::Text(text);
        variable.is_exported |= exports_all;
    }

    /// What a program that starts now inherits.
    pub fn env(&self) -> Env {
        let mut env = self.state.hidden.as_ref().map_or_else(Env::default, |hole| Env::unknown(self.why(hole)));
        for (name, variable) in &self.state.variables {
            match &variable.value {
                Value::Text(text) if variable.is_exported => {
                    let unknown = self.reasons.why(text).map(|why| Fact::Unknown(why.into()));
                    env.insert(&**name, unknown.unwrap_or_else(|| Fact::Known(text.clone())));
                }
                Value::Unset if self.state.hidden.is_some() => env.unset(name),
                _ => {}
            }
        }
        env
    }

    pub fn may_not_run(&self) -> bool {
        self.undecided > 0 || !self.escaped.is_empty()
    }

    /// Records a fault of the current command, of which `word` is the telling part.
    fn notice(&mut self, rule: &str, facts: &Facts, word: &str) -> &mut Notice {
        let mut notice = Notice::new(self.context.scene.catalog.finding(rule, facts), &self.here, word);
        if self.may_not_run() {
            notice.doubt("this line may not run");
        }
        self.spend(5 + steps_to_copy(notice.finding.evidence.iter().map(|evidence| &evidence.text)));
        self.trace.add(notice)
    }

    /// Counts work. `false` once there has been too much, which ends the script.
    fn spend(&mut self, steps: usize) -> bool {
        if self.trace.work <= MOST_STEPS && self.trace.work + steps > MOST_STEPS {
            let why = format!("following it takes more than {MOST_STEPS} steps ({})", self.here);
            self.trace.report.leave_unchecked("the rest of the script", why);
        }
        self.trace.work += steps;
        if self.trace.work > MOST_STEPS {
            self.state.flow = Flow::Exit;
        }
        self.trace.work <= MOST_STEPS
    }

    fn steps_to_copy_env(&self) -> usize {
        let exported = self.state.variables.values().filter(|variable| variable.is_exported);
        self.state.variables.len() / 100 + exported.map(|variable| variable.steps_to_copy()).sum::<usize>()
    }

    /// The state, for another path or process to start from.
    fn fork(&mut self) -> State {
        let State { variables, functions, output, .. } = &self.state;
        self.spend(1 + variables.len() / 100 + functions.len() / 32 + steps_to_copy(output) / 16);
        self.state.clone()
    }

    /// Follows what the current command leads to: lines of `file`, or else text with no lines of its own.
    fn descend(&mut self, file: Option<Rc<Source>>, act: impl FnOnce(&mut Self)) {
        if self.depth == MOST_DEPTH {
            self.print_unknown("the calls nest too deeply to follow");
            // Recursion that branches would otherwise use up every step.
            self.spend(MOST_STEPS / 64);
            return self.hide("the calls nest too deeply to follow");
        }
        let outer = (self.here.clone(), self.caller.clone(), std::mem::replace(&mut self.file, file));
        let spelling = std::mem::take(&mut self.spelling);
        if self.file.is_some() {
            self.caller = Some(self.here.clone());
        }
        self.depth += 1;
        act(self);
        self.depth -= 1;
        (self.here, self.caller, self.file) = outer;
        self.spelling = spelling;
    }

    /// Follows `act` in a child process, of which only files, output and status remain.
    fn in_child(&mut self, act: impl FnOnce(&mut Self)) {
        let (parent, mark) = (self.fork(), self.escaped.len());
        act(self);
        self.settle(mark, |_| Flow::Normal);
        let child = std::mem::replace(&mut self.state, parent);
        (self.state.files, self.state.output, self.state.status) = (child.files, child.output, child.status);
        // Having run out of steps ends the parent too.
        self.spend(0);
    }
}

fn steps_to_copy<'t>(texts: impl IntoIterator<Item = &'t String>) -> usize {
    texts.into_iter().map(|text| text.len() + 32).sum::<usize>() / 1024
}

/// The last part of a path.
pub fn base_name(word: &str) -> &str {
    Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or(word)
}

/// Whether `word` is in a list that spaces separate.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
