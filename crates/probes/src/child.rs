//! Starting a child, and reading what it says.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use hpcdoctor_check::stack;
use hpcdoctor_logs::{Explainer, Options};
use hpcdoctor_model::text::command_line;
use hpcdoctor_model::{Evidence, Fact, Finding, Report};
use hpcdoctor_process::Finished;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::Prober;

pub const FABRIC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/fabric"));
pub const MPI: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mpi"));
pub const OPENMP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/openmp"));
pub const TOOL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tool"));

pub const CANNOT_START: &str = "the probe's child cannot start; it needs glibc and /proc";
/// Starts a record. A launcher may put a label before it.
const MARK: &str = "@probe\t";
/// A child ends itself this long after its limit, in case hpcdoctor is gone.
const SPARE_SECONDS: u64 = 10;
const MOST_QUOTED_LINES: usize = 4;

/// A program or library that is on no file system, so no `noexec` mount stops it. Children inherit it.
pub struct InMemory(File);

impl InMemory {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        // Linux 6.3 brought the flag, and older kernels refuse it.
        let file = memfd_create("hpcdoctor-probe", MemfdFlags::EXEC)
            .or_else(|_| memfd_create("hpcdoctor-probe", MemfdFlags::empty()))
            .context("this kernel does not let a program start from memory (memfd_create)")?;
        let mut file = File::from(file);
        file.write_all(bytes)?;
        Ok(Self(file))
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// A child that has ended, or was ended.
pub struct Ran {
    /// Its command, as a user would type it.
    pub line: String,
    pub finished: Finished,
}

impl Prober {
    /// Runs `command` in the scene's environment, but for the variables that it sets itself.
    pub(crate) fn run(&self, command: &mut Command) -> io::Result<Ran> {
        let own: Vec<_> = command.get_envs().map(|(name, _)| name.to_owned()).collect();
        for (name, value) in self.scene.env.listed().filter(|(name, _)| !own.iter().any(|set| set == name)) {
            let inherited = std::env::var_os(name);
            match value {
                Fact::Known(value) if inherited.is_none_or(|it| it.to_string_lossy() != **value) => {
                    command.env(name, value)
                }
                Fact::Absent => command.env_remove(name),
                _ => command,
            };
        }
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = command_line(words.map(|word| word.to_string_lossy()));
        Ok(Ran { line, finished: hpcdoctor_process::run(command, self.limit)? })
    }

    /// For a compiler or a launcher, whose absence is a result like any other.
    pub(crate) fn run_tool(&self, command: &mut Command) -> Ran {
        self.run(command).unwrap_or_else(|error| {
            let line = command.get_program().to_string_lossy().into_owned();
            let why =
                if error.kind() == io::ErrorKind::NotFound { "command not found".into() } else { error.to_string() };
            let (status, stderr) = (Some(ExitStatus::from_raw(127 << 8)), format!("sh: {line}: {why}\n"));
            Ran { line, finished: Finished { status, stdout: String::new(), stderr } }
        })
    }

    /// `prepare` adds the arguments and variables.
    pub(crate) fn run_from_memory(&self, program: &[u8], prepare: impl FnOnce(&mut Command)) -> Result<Ran> {
        let program = InMemory::of(program)?;
        let mut command = Command::new(program.path());
        prepare(&mut command);
        self.run(&mut command).context(CANNOT_START)
    }

    /// The first arguments of every embedded child.
    pub(crate) fn child_arguments(&self, libraries: &[String]) -> [String; 2] {
        [(self.limit.as_secs() + SPARE_SECONDS).to_string(), libraries.join(":")]
    }

    /// The finding of `rule` for a child that crashed, hung or failed in `step`.
    pub(crate) fn stopped(&self, rule: &str, subject: &str, step: &str, ran: &Ran) -> Finding {
        let ending = match ran.finished.status {
            None => format!("hung for {} s", self.limit.as_secs()),
            Some(status) if status.signal().is_some() => "crashed".into(),
            Some(_) => "failed".into(),
        };
        let hung = if ran.has_hung() { "yes" } else { "" };
        let finding = self.finding(rule, &[("subject", subject), ("step", step), ("ending", &ending), ("hung", hung)]);
        let messages = ran.messages();
        let mut last =
            Vec::from_iter(messages.lines().rev().filter(|it| !it.trim().is_empty()).take(MOST_QUOTED_LINES));
        last.reverse();
        let status = ran.finished.status.map(|status| Evidence::statement(format!("it ended with {status}")));
        finding
            .citing(last.into_iter().map(|line| Evidence::statement(format!("it said: {}", line.trim()))).chain(status))
    }

    /// What the log rules make of a child that failed, or else `otherwise`. `name` heads the quoted lines.
    pub(crate) fn explain(&self, name: &str, ran: &Ran, otherwise: Finding) -> Report {
        let options = Options { facts: stack::facts(&self.scene), failed: Some(true), ..Options::default() };
        let found = Explainer::new(&self.scene.catalog).explain_text(name, ran.messages(), &options).report;
        let mut report: Report = found.findings.into_iter().filter(Finding::is_error).collect();
        if report.findings.is_empty() || ran.has_hung() {
            report.add(otherwise);
        }
        report
    }
}

impl Ran {
    /// The fields of each record of this kind, padded with empty ones.
    pub fn records<const N: usize>(&self, kind: &str) -> impl Iterator<Item = [&str; N]> {
        self.finished.stdout.lines().filter_map(move |line| {
            let mut fields = line.split_once(MARK)?.1.trim_end().split('\t');
            (fields.next()? == kind).then(|| std::array::from_fn(|_| fields.next().unwrap_or_default()))
        })
    }

    pub fn count(&self, kind: &str) -> usize {
        self.records::<0>(kind).count()
    }

    pub fn last(&self, kind: &str) -> Option<&str> {
        self.records(kind).last().map(|[field]| field)
    }

    pub fn is_done(&self) -> bool {
        self.finished.succeeded() && self.count("done") > 0
    }

    pub fn has_hung(&self) -> bool {
        self.finished.status.is_none()
    }

    /// The call that it was in when it ended.
    pub fn step(&self) -> &str {
        self.last("step").unwrap_or("start-up")
    }

    /// All that it printed but for the records.
    pub fn messages(&self) -> String {
        let Finished { stdout, stderr, .. } = &self.finished;
        stdout.lines().filter(|line| !line.contains(MARK)).chain(stderr.lines()).flat_map(|line| [line, "\n"]).collect()
    }
}
