//! Launch lines as plain words: the launcher, its options, and the command that it starts.

pub mod additions;
pub mod options;
pub mod tables;
pub mod wrappers;

use std::rc::Rc;

use hpcdoctor_model::Env;
use hpcdoctor_stack::Scheduler;

use self::options::{Setting, Table};
use crate::shell::{base_name, is_among};
use crate::source::{Edit, Place};
use crate::unknown::is_known;

const MOST_PARTS: usize = 64;
pub const EXPORT_ALL: &str = "let srun pass every variable on";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    Srun,
    Flux,
    /// `srun` where it is a script over `flux run`.
    SrunOverFlux,
    /// Also `mpirun` and `aprun`.
    Mpiexec,
}

impl Launcher {
    pub fn scheduler(self) -> Option<Scheduler> {
        match self {
            Self::Srun => Some(Scheduler::Slurm),
            Self::Flux | Self::SrunOverFlux => Some(Scheduler::Flux),
            Self::Mpiexec => None,
        }
    }
}

/// One launch, or one of the parts that `:` separates.
#[derive(Clone, Debug)]
pub struct Line {
    pub launcher: Launcher,
    /// The launcher and its options.
    pub launcher_words: Vec<String>,
    /// Under Slurm's long names where it has one, as in `ntasks` for `-np`.
    pub settings: Vec<Setting>,
    /// The first wrapper or the program, and its arguments.
    pub command: Vec<String>,
    /// Why `command` may not start where it seems to.
    pub unsure: Option<String>,
    pub(crate) words_from_command: usize,
    pub(crate) is_part: bool,
}

impl Line {
    pub fn setting(&self, name: &str) -> Option<&str> {
        options::last(&self.settings, name).map(|setting| setting.value.as_str())
    }

    pub fn values<'l>(&'l self, name: &'l str) -> impl Iterator<Item = &'l str> {
        self.settings.iter().filter(move |setting| setting.name == name).map(|setting| setting.value.as_str())
    }

    /// An option that takes a number and has got something else.
    pub(crate) fn count_that_is_none(&self) -> Option<&Setting> {
        let is_count = |setting: &&Setting| is_among(&setting.name, "nodes ntasks ntasks-per-node cpus-per-task");
        let is_number =
            |value: &str| !is_known(value) || value.starts_with(|c: char| c.is_ascii_digit()) || value == "all";
        self.settings.iter().filter(is_count).find(|setting| !is_number(&setting.value))
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = &str> {
        ["output", "error"].into_iter().filter_map(|name| self.setting(name))
    }
}

/// The launcher with which the words start, its options, and how many words name it.
fn launcher_of(words: &[String]) -> Option<(Launcher, Table, usize)> {
    let name = base_name(words.first()?);
    match name.split('.').next()? {
        _ if name.ends_with(".sh") || name.ends_with(".py") => None,
        "srun" => Some((Launcher::Srun, tables::SRUN, 1)),
        "mpiexec" | "mpirun" | "aprun" | "orterun" | "prterun" => Some((Launcher::Mpiexec, tables::MPIEXEC, 1)),
        "flux" => {
            let verb = words.iter().skip(1).position(|word| !word.starts_with('-') && word != "mini")? + 1;
            is_among(&words[verb], "run submit").then_some((Launcher::Flux, tables::FLUX, verb + 1))
        }
        _ => None,
    }
}

/// `None` if the words are no launch line.
pub fn parse(words: &[String]) -> Option<Vec<Line>> {
    let (launcher, table, skipped) = launcher_of(words)?;
    let (mut lines, mut rest) = (Vec::<Line>::new(), &words[skipped..]);
    loop {
        let length = rest.iter().position(|word| word == ":" && launcher != Launcher::Flux).unwrap_or(rest.len());
        let read = table.read(&rest[..length]);
        // What the first part says about the environment may hold for all.
        let is_global =
            |setting: &&Setting| is_among(&setting.name, "x export mpi") || setting.spelled.contains("genv");
        let inherited = lines.iter().take(1).flat_map(|first| &first.settings).filter(is_global).cloned();
        lines.push(Line {
            launcher,
            launcher_words: [&words[..skipped], &rest[..read.length]].concat(),
            settings: inherited.chain(read.settings).collect(),
            command: rest[read.length..length].to_vec(),
            unsure: read.unsure,
            words_from_command: rest.len() - read.length,
            is_part: length < words.len() - skipped,
        });
        match rest.get(length + 1..) {
            Some(later) if lines.len() < MOST_PARTS => rest = later,
            _ => break,
        }
    }
    for line in &mut lines {
        if line.setting("multi-prog").or(line.setting("configfile")).is_some() {
            line.unsure = Some("the programs are named in a file".into());
        } else if launcher == Launcher::Flux && line.command.iter().any(|word| word.contains("{cc}")) {
            line.unsure = Some("Flux fills in {cc}".into());
        } else if launcher == Launcher::Mpiexec
            && line.count_that_is_none().is_some_and(|it| it.spelled.starts_with("-d "))
        {
            line.settings.clear();
            line.unsure = Some("-d takes a number in some MPIs, and none in Open MPI".into());
        }
    }
    // With nothing to start, as in `srun --version`, it is no launch.
    lines.retain(|line| !line.command.is_empty() || line.count_that_is_none().is_some());
    Some(lines)
}

/// A launch line at the moment when the script reaches it.
pub struct Step {
    pub place: Rc<Place>,
    pub line: Line,
    /// The whole line.
    pub words: Vec<String>,
    /// The script's own words before the launched command and from it on, if a word starts there.
    pub spelling: Option<(Vec<String>, Vec<String>)>,
    /// What the launcher itself gets.
    pub env: Env,
    pub may_not_run: bool,
    /// The script's directives do not say what it may use.
    pub has_own_allocation: bool,
}

impl Step {
    /// Undoes `--export=NONE` or a list, whether it is `srun`'s own or the job's.
    pub fn exporting_all(&self) -> Option<Edit> {
        match options::last(&self.line.settings, "export") {
            _ if self.line.launcher != Launcher::Srun => None,
            Some(own) if own.value.eq_ignore_ascii_case("none") => self.place.replacing(&own.spelled, "--export=ALL"),
            Some(own) => self.place.replacing(&own.spelled, &format!("--export=ALL,{}", own.value)),
            None => Some(self.place.preceded_by("export SLURM_EXPORT_ENV=ALL")),
        }
    }

    /// Splits words, each with the number of fields that it gave, ahead of the last `fields` fields.
    pub fn split_spelling(spelling: &[(String, usize)], fields: usize) -> Option<(Vec<String>, Vec<String>)> {
        let mut counted = 0;
        let first = spelling.iter().rposition(|(_, count)| {
            counted += count;
            counted == fields
        })?;
        let words = |part: &[(String, usize)]| part.iter().map(|(word, _)| word.clone()).collect();
        Some((words(&spelling[..first]), words(&spelling[first..])))
    }
}
