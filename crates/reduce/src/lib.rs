//! Turns a compiler crash into a small report.

mod command;
mod cvise;
mod folder;
mod fortran;
mod outcome;
mod pieces;
mod preprocess;
mod shrink;
mod signature;
mod trial;
mod workarounds;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_model::Report;
use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};

use crate::command::Compile;
pub use crate::cvise::is_same_crash;
use crate::folder::Folder;
pub use crate::outcome::{End, Reduction};
use crate::pieces::Syntax;
use crate::signature::Signature;
use crate::trial::{Case, Trials};

pub struct Request<'a> {
    pub command: &'a [String],
    pub folder: Option<PathBuf>,
    pub time_limit: Duration,
    /// How many compilers C-Vise may run at once; `None` to do without it.
    pub cvise_jobs: Option<usize>,
    /// The command that, given one more word, passes it to [`is_same_crash`].
    pub callback: Vec<String>,
    pub interrupted: &'a AtomicBool,
    /// Gets the step under way and the lines that are left, or 0 before they are known.
    pub progress: &'a dyn Fn(&str, usize),
}

/// Holds the smallest case so far. Only one that was seen to have the crash takes its place.
struct Reducer<'a> {
    trials: Trials<'a>,
    signature: Signature,
    syntax: Syntax,
    best: Case,
    /// What the compiler said of the last case that was run here.
    output: String,
    /// Hashes of the cases that failed, which later sweeps would try again.
    rejected: (RandomState, HashSet<u64>),
    folder: Folder,
    step: &'static str,
    progress: &'a dyn Fn(&str, usize),
}

impl Reducer<'_> {
    fn begin(&mut self, step: &'static str) {
        self.step = step;
        if !self.trials.is_over() {
            (self.progress)(step, self.best.lines());
        }
    }

    fn adopt(&mut self, case: Case) -> Result<bool> {
        let hash = self.rejected.0.hash_one((&case.compile.launcher, case.compile.words(), &case.text));
        if self.trials.is_over() || self.rejected.1.contains(&hash) {
            return Ok(false);
        }
        let ran = self.trials.case(&case)?;
        if !ran.crash().is_some_and(|crash| self.signature.matches(&crash)) {
            self.rejected.1.extend(ran.status().map(|_| hash));
            return Ok(false);
        }
        self.folder.keep(&case)?;
        (self.best, self.output) = (case, ran.messages());
        self.begin(self.step);
        Ok(true)
    }
}

/// There is no [`Reduction`] if the command does not crash; the report then says what it does.
pub fn reduce(scene: &Scene, request: &Request) -> Result<(Report, Option<Reduction>)> {
    let original = Compile::parse(scene, request.command)?;
    let wanted = request.folder.as_ref().map(|folder| scene.absolute(folder));
    wanted.as_deref().map_or(Ok(()), Folder::must_be_free)?;
    // Children inherit both: thousands of crashes must leave no core files, and login nodes are shared.
    _ = setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) });
    _ = nice(10);
    let scratch = tempfile::Builder::new().prefix("hpcdoctor-reduce").tempdir_in(scene.absolute(std::env::temp_dir()));
    let (started, deadline) = (Instant::now(), Instant::now() + request.time_limit);
    let scratch = scratch.context("cannot make a scratch folder; set TMPDIR to one that you can write to")?;
    let mut trials = Trials { scratch, interrupted: request.interrupted, deadline, limit: request.time_limit };
    let cut_short = || match request.interrupted.load(Ordering::Relaxed) {
        true => "interrupted before there was anything to keep",
        false => "the time ran out before there was anything to keep; raise --time-limit",
    };

    (request.progress)("running the command", 0);
    let ran = trials.compile(&original)?;
    ran.status().with_context(cut_short)?;
    let Some(mut signature) = ran.crash() else { return Ok((outcome::without_crash(scene, &original, &ran), None)) };
    trials.limit = started.elapsed() * 10 + Duration::from_secs(20);
    // Preprocessing may change the statement.
    signature.statement = None;
    if !signature.frames.is_empty() {
        trials.compile(&original)?.crash().inspect(|again| signature.keep_frames_shared_with(again));
    }
    let version = workarounds::version(&trials, &original, None)?;

    (request.progress)("preprocessing", 0);
    let Some(start) = preprocess::start(&trials, &original, &signature)? else {
        if trials.is_over() {
            bail!(cut_short());
        }
        bail!(
            "the compiler crashed ({signature}), but not on a copy of the source; a crash that comes and goes cannot be reduced"
        );
    };
    signature.statement = start.signature.statement;
    let stem = original.source().file_stem().unwrap_or_default().to_string_lossy();
    let mut reducer = Reducer {
        trials,
        signature,
        syntax: fortran::syntax(&start.case.compile),
        folder: Folder::create(wanted, &scene.absolute(format!("{stem}-crash")))?,
        best: start.case,
        output: start.output,
        rejected: Default::default(),
        step: "",
        progress: request.progress,
    };
    reducer.folder.keep(&reducer.best)?;
    let lines_before = reducer.best.lines();

    // A way round the crash matters more than the last lines, so some of the time is kept for it.
    reducer.trials.deadline = deadline - request.time_limit / 4;
    reducer.drop_flags()?;
    reducer.drop_code()?;
    let was_hurried = reducer.trials.is_over();
    reducer.trials.deadline = deadline;
    let attempts = reducer.try_workarounds(scene, &original)?;
    let tried_all = !reducer.trials.is_over();
    if was_hurried {
        reducer.drop_code()?;
    }
    if reducer.syntax != Syntax::C {
        reducer.take_in_modules(&original)?;
    }
    reducer.drop_flags()?;
    let mut end = match (request.cvise_jobs, scene.which("cvise")) {
        (None, _) => End::Finished,
        (Some(_), None) => End::NoCvise,
        (Some(jobs), Some(cvise)) => {
            reducer.run_cvise(&cvise, jobs, &request.callback)?.map_or(End::Finished, End::CviseFailed)
        }
    };
    reducer.drop_flags()?;
    if reducer.trials.is_over() {
        end = if request.interrupted.swap(false, Ordering::Relaxed) { End::Interrupted } else { End::OutOfTime };
    }
    // The saved output should be that of the saved source, if that takes only a moment.
    reducer.trials.deadline = Instant::now() + Duration::from_secs(3);
    reducer.adopt(reducer.best.clone())?;

    let course =
        outcome::Course { version, lines_before, is_preprocessed: start.is_preprocessed, attempts, tried_all, end };
    let (report, reduction) = reducer.conclude(scene, course)?;
    Ok((report, Some(reduction)))
}
