//! The command line and the renderers.

mod commands;
mod inputs;
mod interruption;
mod progress;
mod render;
mod session;
mod settings;

use std::process::ExitCode;

use clap::Parser;
use clap::error::{ContextKind, ContextValue};
use hpcdoctor_model::text::{harmless, quote};

/// Names the cause of a failed HPC build or job, shows the evidence and gives a checked fix
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten, next_help_heading = "Shared options")]
    options: session::Options,
}

const EXAMPLES: &str = "\
Examples:
  hpcdoctor check job.sh          before it is queued
  hpcdoctor explain job.out       after it has failed

Exit status: 0 no error found, 1 an error found, 2 could not do the job.";

/// Its huge pages spare most of the page faults that reading a hundred symbol tables takes.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The status when hpcdoctor could not do the job.
const TROUBLE: u8 = 2;

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| with_tip(error).exit());
    cli.command.run(cli.options).unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}

/// Newcomers name their file without a command.
fn with_tip(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && std::path::Path::new(word).exists()
    {
        let tip = format!("use `hpcdoctor check {0}`, or for a log `hpcdoctor explain {0}`", quote(word));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Says on standard error why something could not be done.
fn complain(message: &str) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "hpcdoctor: {}", harmless(message));
}
