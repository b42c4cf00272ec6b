//! `hpcdoctor run`: checks a command, runs it, and on failure explains and compares.
//!
//! This process only passes output, signals and the exit status on, and opens no file of the user's.
//! All that could crash or stall is done by a second one, the [`doctor`], which it waits for only so long.

mod doctor;
mod relay;
mod signals;
mod system;
mod tap;
mod terminal;
mod watch;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::doctor::{Doctor, Ending, Stage};
use self::relay::Relays;
use self::signals::Signals;
use crate::complain;
use crate::render::Format;
use crate::session::Options;

const CHECK_TIME: Duration = Duration::from_secs(2);
const RECORD_TIME: Duration = Duration::from_secs(2);
const REPORT_TIME: Duration = Duration::from_secs(10);
/// From the signal to end, for the report and the last of the output.
const LAST_WORDS_TIME: Duration = Duration::from_secs(5);
/// The innermost launcher's comes first: under `mpiexec` in a Slurm job, `SLURM_PROCID` numbers the nodes.
const RANK_VARIABLES: [&str; 6] =
    ["FLUX_TASK_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// Checks a command, runs it, and on failure explains why and shows what changed since it last worked
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor run -- srun -n 64 ./app input.dat     in a job script
  hpcdoctor run --strict -- mpiexec -n 4 ./app    do not start if the check finds an error

Input, output, signals and the exit status are the command's own. hpcdoctor writes only to standard error.")]
pub struct Args {
    /// Do not start the command if the check finds an error; the exit status is then 1
    #[arg(long)]
    strict: bool,
    /// The command, with its launcher
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args, options: Options) -> Result<ExitCode> {
    ensure!(options.format != Format::Ldd, options.format.unsupported("text, json, sarif or markdown"));
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let prepare = || {
        system::restore_sigpipe();
        Ok(())
    };
    // SAFETY: it only makes a system call.
    unsafe { command.pre_exec(prepare) };
    let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse::<u32>().ok());
    if rank.is_some_and(|rank| rank > 0) {
        return Ok(cannot_start(&args, &command.exec()));
    }
    let words = Vec::from_iter(args.command.iter().map(|word| word.to_string_lossy().into_owned()));
    let unwatched = |mut command: Command, error: io::Error| {
        complain(&format!("running the command unwatched: {error}"));
        cannot_start(&args, &command.exec())
    };
    let mut doctor = match Doctor::start(options, words) {
        Ok(doctor) => doctor,
        Err(error) => return Ok(unwatched(command, error)),
    };
    match doctor.await_word(Stage::Checked, CHECK_TIME) {
        Some(word) if word.has_error && args.strict => {
            say(&word.text);
            complain("the command was not started, because of --strict");
            return Ok(ExitCode::FAILURE);
        }
        Some(word) => say(&word.text),
        None => complain("the checks did not finish in 2 s; starting the command"),
    }
    let watching = Signals::catch().and_then(|signals| Ok((Relays::start(doctor.tap.clone())?, signals)));
    match watching {
        Ok((relays, signals)) => Ok(supervise(&args, command, doctor, relays, signals)),
        Err(error) => Ok(unwatched(command, error)),
    }
}

fn supervise(args: &Args, mut command: Command, doctor: Doctor, mut relays: Relays, mut signals: Signals) -> ExitCode {
    relays.connect(&mut command);
    signals.leave_untouched(&mut command);
    let started = Instant::now();
    let child = command.spawn();
    // It holds the pipes' other ends.
    drop(command);
    let mut child = match child {
        Ok(child) => child,
        Err(error) => return cannot_start(args, &error),
    };
    let doctor = Arc::new(std::sync::Mutex::new(doctor));
    let conclude = move |ending: Ending| {
        if let Ok(mut doctor) = doctor.lock() {
            doctor.conclude(&ending);
        }
    };
    let ending = move |status: u8, signal, is_stopped| Ending {
        status,
        signal,
        is_stopped,
        seconds: started.elapsed().as_secs(),
    };
    // A scheduler kills what is left soon after its SIGTERM, so the report cannot wait for the command's end.
    let on_termination = || {
        let conclude = conclude.clone();
        _ = std::thread::Builder::new().spawn(move || conclude(ending(doctor::TERMINATED, None, true)));
    };
    let status = signals.pass_on(&mut child, || relays.resize(), on_termination);
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    static OUTPUT_IS_WHOLE: AtomicBool = AtomicBool::new(false);
    let end = move || {
        status.signal().into_iter().for_each(system::die_of);
        // The command never learnt that its output was lost, so its success says nothing.
        if code == 0 && !OUTPUT_IS_WHOLE.load(Ordering::SeqCst) { 1 } else { code }
    };
    signals.end_when_told(LAST_WORDS_TIME, move || std::process::exit(end().into()));
    OUTPUT_IS_WHOLE.store(relays.finish(), Ordering::SeqCst);
    conclude(ending(code, status.signal(), false));
    ExitCode::from(end())
}

/// With the status that a shell gives.
fn cannot_start(args: &Args, error: &io::Error) -> ExitCode {
    complain(&format!("cannot run {}: {error}", args.command[0].display()));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

/// In one write, so that the command's output does not run through it.
fn say(text: &str) {
    let has_colour = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    let shown = if has_colour { text.into() } else { anstream::adapter::strip_str(text).to_string() };
    _ = io::stderr().write_all(shown.as_bytes());
}
