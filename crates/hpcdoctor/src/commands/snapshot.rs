//! `hpcdoctor snapshot`: records the node, the environment and what programs would load.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hpcdoctor_check::Scene;
use hpcdoctor_records::{Output, Program, Recorder, Run, Snapshot};

use crate::render::{self, Format};
use crate::session::Session;

/// Records this node, this environment and what each program would load, as JSON
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor snapshot ./app -o works.json        today; later, `hpcdoctor diff works.json`
  srun -N1 -n1 hpcdoctor snapshot -o node.json  a compute node
  hpcdoctor check ./app --snapshot node.json    judge for that node, on a login node

Only an allowlist of variables is kept. To share a snapshot, use `hpcdoctor report`, which redacts names too.")]
pub struct Args {
    /// Programs or libraries whose libraries to record; a bare name is also looked up in PATH
    #[arg(value_name = "PROGRAM")]
    programs: Vec<PathBuf>,
    /// Write to FILE, which is replaced in one step, instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the JSON Schema of a snapshot or of a run record
    #[arg(long, value_name = "OF", num_args = 0..=1, default_missing_value = "snapshot", conflicts_with = "programs")]
    schema: Option<Stored>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stored {
    Snapshot,
    Run,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let format = session.options.format;
    ensure!(matches!(format, Format::Text | Format::Json), format.unsupported("json"));
    ensure!(session.options.snapshot.is_none(), "a snapshot is taken on the node itself; leave out --snapshot");
    let inputs = args.programs.iter().chain(&session.options.env);
    let output = args.output.map_or(Ok(Output::Standard), |path| Output::at(&path, inputs))?;
    let json = match args.schema {
        Some(Stored::Snapshot) => format!("{:#}\n", schemars::schema_for!(Snapshot).as_value()),
        Some(Stored::Run) => format!("{:#}\n", schemars::schema_for!(Run).as_value()),
        None => {
            let mut scene = session.scene()?;
            let programs = Vec::from_iter(args.programs.iter().map(|given| find(session, &mut scene, given)));
            take(session, &scene, &programs)?.to_json()
        }
    };
    output.write(&json, render::print)?;
    Ok(ExitCode::SUCCESS)
}

/// A file in the working folder, or else the command of that name.
pub fn find(session: &Session, scene: &mut Scene, given: &Path) -> PathBuf {
    let path = session.locate(scene, given);
    if scene.fs.exists(&path) { path } else { scene.which(&given.to_string_lossy()).unwrap_or(path) }
}

/// The whole snapshot.
pub fn take(session: &Session, scene: &Scene, programs: &[PathBuf]) -> Result<Snapshot> {
    let (mut snapshot, recorder) = (Snapshot::of(scene), Recorder::over(scene));
    for path in programs {
        let recorded = Program::of(&recorder.scene, path).with_context(|| path.display().to_string())?;
        // Only the machine itself says whether it honours a set-ID bit, which changes what is loaded.
        let is_set_id = scene.fs.metadata(path).is_ok_and(|file| file.mode & 0o6000 != 0);
        snapshot.programs.push(if is_set_id { Program::of(scene, path)? } else { recorded });
    }
    snapshot.add_packages(&scene.fs, &session.own_env);
    snapshot.add_files(recorder);
    Ok(snapshot)
}
