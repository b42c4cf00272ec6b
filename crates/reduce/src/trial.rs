//! One run of a compiler, in an empty folder of its own.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hpcdoctor_model::Env;
use hpcdoctor_model::text::plain;
use hpcdoctor_process::Finished;
use tempfile::TempDir;

use crate::command::Compile;
use crate::signature::Signature;

/// A command, and the text that stands in for its source.
#[derive(Clone)]
pub struct Case {
    pub compile: Compile,
    pub text: String,
}

impl Case {
    pub fn lines(&self) -> usize {
        self.text.lines().count()
    }
}

pub struct Ran {
    pub finished: Finished,
    pub folder: TempDir,
}

impl Ran {
    /// `None` if it was cut short.
    pub fn status(&self) -> Option<ExitStatus> {
        self.finished.status
    }

    pub fn succeeded(&self) -> bool {
        self.finished.succeeded()
    }

    pub fn messages(&self) -> String {
        messages(self.finished.stdout.as_bytes(), self.finished.stderr.as_bytes())
    }

    pub fn crash(&self) -> Option<Signature> {
        crash(self.status()?, &self.messages())
    }
}

pub fn messages(stdout: &[u8], stderr: &[u8]) -> String {
    plain(stdout) + &plain(stderr)
}

pub fn crash(status: ExitStatus, messages: &str) -> Option<Signature> {
    // A wrapper script passes a signal on as 128 more than its number.
    let signal = status.signal().or(status.code().filter(|code| *code > 128).map(|code| code - 128));
    Signature::of(messages, signal).filter(|_| !status.success())
}

/// `words`, set up to leave all that they write in `folder`.
pub fn confined(words: &[String], folder: &Path) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(folder);
    command.env("TMPDIR", folder).env("PWD", folder).env("LC_ALL", "C").env("CCACHE_DISABLE", "1");
    // Symbolizing and writing a reproducer take Clang far longer than crashing does.
    command.env("LLVM_DISABLE_SYMBOLIZATION", "1").env("CLANG_CRASH_DIAGNOSTICS_DIR", folder);
    for names_a_file in ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"] {
        command.env_remove(names_a_file);
    }
    command
}

pub struct Trials<'a> {
    pub scratch: TempDir,
    pub interrupted: &'a AtomicBool,
    pub deadline: Instant,
    /// For one run, since a cut-down source can send a compiler into a loop.
    pub limit: Duration,
}

impl Trials<'_> {
    pub fn is_over(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed) || Instant::now() >= self.deadline
    }

    pub fn compile(&self, compile: &Compile) -> Result<Ran> {
        self.run(compile, &compile.words(), None, None)
    }

    pub fn case(&self, case: &Case) -> Result<Ran> {
        self.run(&case.compile, &case.compile.words(), Some(&case.text), None)
    }

    /// Runs `words` with the assignments of `compile`, and `text` as its source.
    pub fn run(&self, compile: &Compile, words: &[String], text: Option<&str>, env: Option<&Env>) -> Result<Ran> {
        let folder = TempDir::new_in(&self.scratch)?;
        if let Some((text, name)) = text.zip(compile.source().file_name()) {
            std::fs::write(folder.path().join(name), text).context("cannot write under $TMPDIR")?;
        }
        let mut command = confined(words, folder.path());
        if let Some(env) = env {
            let own: Vec<_> = command.get_envs().map(|(name, _)| name.to_owned()).collect();
            let others = std::env::vars_os().map(|(name, _)| name).filter(|name| !own.contains(name));
            others.for_each(|name| _ = command.env_remove(name));
            command.envs(env.iter().filter(|(name, _)| !own.iter().any(|own| own == name)));
        }
        let finished = self.supervise(command.envs(compile.assignments()), self.limit, || true)?;
        Ok(Ran { finished, folder })
    }

    /// Waits for `command`, calling `meanwhile` now and then, which may end it by saying no.
    pub fn supervise(
        &self,
        command: &mut Command,
        limit: Duration,
        mut meanwhile: impl FnMut() -> bool,
    ) -> Result<Finished> {
        if self.is_over() {
            return Ok(Finished::default());
        }
        let started = Instant::now();
        let may_go_on = || !self.is_over() && started.elapsed() <= limit && meanwhile();
        hpcdoctor_process::run_while(command, may_go_on)
            .with_context(|| format!("cannot run {}", command.get_program().display()))
    }
}
