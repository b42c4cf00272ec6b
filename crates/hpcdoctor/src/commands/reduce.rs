//! `hpcdoctor reduce`: what is the smallest source that still crashes the compiler?

use std::cell::RefCell;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_model::text::counted;
use hpcdoctor_model::{Report, Table};
use hpcdoctor_reduce::{Reduction, Request, is_same_crash, reduce};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::interruption;
use crate::render::{self, Format, markdown};
use crate::session::Session;

/// A longer source is only named in `REPORT.md`.
const MOST_QUOTED_LINES: usize = 100;

/// What is the smallest source that still crashes the compiler? Runs it many times, and writes a report for its vendor
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor reduce -- CC -x hip -O3 -Iinclude -c solver.cpp    the command that crashes, in the folder where it runs
  hpcdoctor reduce -o ticket -- ftn -h omp -c halo.F90         write the report to ticket/
  hpcdoctor reduce --no-cvise -- g++ -c mesh.cpp               a quick cut that keeps your names and layout

Your files are only read. Ctrl-C stops it and keeps the smallest source so far.")]
pub struct Args {
    /// The compile command that crashes
    #[arg(value_name = "COMPILE", trailing_var_arg = true, required_unless_present = "same_crash")]
    command: Vec<String>,
    /// The folder to make for the report [default: SOURCE-crash]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Stop after this long, as in 90s, 30m or 2h
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration)]
    time_limit: Duration,
    /// How many compilers C-Vise may run at once
    #[arg(short, long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Only drop whole declarations and statements, without C-Vise
    #[arg(long)]
    no_cvise: bool,
    /// How C-Vise asks about a candidate
    #[arg(long, hide = true)]
    same_crash: Option<PathBuf>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("s", 1), ("m", 60), ("h", 3600)];
    let seconds = |(unit, size): (&str, u64)| Some(u64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * size);
    units
        .into_iter()
        .find_map(seconds)
        .map(Duration::from_secs)
        .ok_or("give a whole number and a unit, as in 90s, 30m or 2h")
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    report: &'a Report,
    reduction: &'a Reduction,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    if let Some(test) = &args.same_crash {
        return Ok(ExitCode::from(u8::from(!is_same_crash(test)?)));
    }
    let options = &session.options;
    if options.root.is_some() || options.env.is_some() || options.snapshot.is_some() {
        bail!("reduce runs the compiler in this shell, so it takes no --root, --env or --snapshot");
    }
    // A format that cannot be printed is refused now, and not after an hour.
    render::report(&Report::default(), options.format, false)?;
    let scene = session.scene()?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in interruption::ending() {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let (mut report, reduction) = reduce(
        &scene,
        &Request {
            command: &args.command,
            folder: args.output,
            time_limit: args.time_limit,
            cvise_jobs: (!args.no_cvise).then_some(args.jobs.into()),
            callback: vec![std::env::current_exe()?.display().to_string(), "reduce".into(), "--same-crash".into()],
            interrupted: &interrupted,
            progress: &progress(),
        },
    )?;
    let Some(reduction) = reduction else { return session.conclude(report) };
    reduction.add_file(&scene, "REPORT.md", &for_vendor(&scene, &reduction))?;
    if options.format != Format::Json {
        return session.conclude(report);
    }
    session.drop_ignored(&mut report);
    render::print(&render::json(Answer { report: &report, reduction: &reduction })?)?;
    Ok(ExitCode::from(u8::from(report.has_error())))
}

/// One line that changes on a terminal, and a line for each step in a job's log.
fn progress() -> impl Fn(&str, usize) {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}").expect("the template is valid");
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    let last_step = RefCell::new(String::new());
    move |step, lines| {
        let message = if lines == 0 { step.into() } else { format!("{step}: {}", counted(lines, "line")) };
        if bar.is_hidden() && last_step.replace(step.into()) != step {
            _ = writeln!(std::io::stderr(), "{message}");
        }
        bar.set_message(message);
    }
}

fn for_vendor(scene: &Scene, reduction: &Reduction) -> String {
    let source = reduction.source.display();
    let system = scene.fs.read_text("/etc/os-release".as_ref()).unwrap_or_default();
    let system = system.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"');
    let facts = [
        ("Compiler", reduction.compiler.clone()),
        ("System", format!("{system}, {}", std::env::consts::ARCH)),
        ("Modules", scene.env.list("LOADEDMODULES").collect::<Vec<_>>().join(" ")),
        ("Source", format!("{source}, {}, reduced from {}", counted(reduction.lines, "line"), reduction.lines_before)),
    ];
    let rows = facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| vec![name.into(), value]);
    let mut page = format!("# Compiler crash: {}\n\n", markdown::inline(&reduction.signature.to_string()));
    page += &markdown::table(&Table { rows: rows.collect(), ..Table::default() });
    page += "### To reproduce\n\nRun `./reproduce.sh`, which runs:\n\n";
    page += &markdown::code_block("sh", &reduction.command);
    if reduction.lines <= MOST_QUOTED_LINES {
        page += &markdown::code_block("", &reduction.text);
    }
    page += "The compiler's messages are in `compiler-output.txt`, and its version in `compiler-version.txt`.\n\n";
    page + &reduction.attempts_table().as_ref().map(markdown::table).unwrap_or_default()
}
