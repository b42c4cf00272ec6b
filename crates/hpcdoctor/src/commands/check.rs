//! `hpcdoctor check`: will this work?

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use hpcdoctor_check::fold_missing_libraries;
use hpcdoctor_check::stack::check_environment;
use hpcdoctor_model::Report;

use crate::inputs;
use crate::session::Session;

/// Will this work? Judges programs, job scripts, builds, images or this shell, and runs none of them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor check                        this shell's modules and variables
  hpcdoctor check ./app                  a program, with the libraries that it would load
  hpcdoctor check job.sh --site lumi     a job script, for LUMI's compute nodes
  hpcdoctor check --env ticket.txt       the `module list` that a user sent
  hpcdoctor check app.sif --exec /app    a program in a container image")]
pub struct Args {
    /// A program, library, install tree, job script, build folder, Fortran source, Python script or
    /// environment, or container image. With none, this shell's environment
    paths: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "Container images")]
    container: inputs::container::Options,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let mut scene = session.scene()?;
    let paths: Vec<PathBuf> = args.paths.iter().map(|given| session.locate(&mut scene, given)).collect();
    let mut report: Report =
        if paths.is_empty() { check_environment(&scene) } else { inputs::check(&scene, &paths, &args.container) };
    fold_missing_libraries(&mut report);
    report.rank();
    session.conclude(report)
}
