//! `hpcdoctor nodes`: has each node describe itself, and names the odd ones.

mod roll_call;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hpcdoctor_model::text::{counted, quote};
use hpcdoctor_model::{Fix, Report, Table, hostlist};
use hpcdoctor_nodes::{Census, Digest};
use hpcdoctor_scheduler::{Kind, Launcher};

pub use self::roll_call::{Question, reply};
use crate::session::{Session, read_snapshot};

/// Which nodes of this allocation are different or broken? Runs a copy of hpcdoctor on each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor nodes ./app                      in a job script, or after salloc
  hpcdoctor nodes --job 4711                 the nodes of a running Slurm job, from a login node
  hpcdoctor nodes --hosts 'node[01-04]'      through mpiexec, with no scheduler
  hpcdoctor nodes --list >bad.txt            for a script, or a later sbatch --exclude

It runs beside the job's steps, and never requests an allocation.")]
pub struct Args {
    /// Programs whose libraries to compare too
    #[arg(value_name = "PROGRAM")]
    programs: Vec<PathBuf>,
    /// How long a node may take to answer
    #[arg(short, long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
    /// A running Slurm job of yours, in place of this shell's
    #[arg(short, long, value_name = "ID")]
    job: Option<String>,
    /// Reach these nodes through mpiexec
    #[arg(long, value_name = "LIST", conflicts_with = "job")]
    hosts: Option<String>,
    /// Print only the host list to exclude, which may be empty
    #[arg(long)]
    list: bool,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let (env, options) = (&session.own_env, &session.options);
    ensure!(
        options.snapshot.is_none() && options.env.is_none(),
        "nodes looks at live nodes; `hpcdoctor diff` compares snapshots"
    );
    // Under `srun hpcdoctor nodes` every task would start one more on every node.
    if ["SLURM_PROCID", "PMI_RANK", "PALS_RANKID", "FLUX_TASK_RANK"]
        .iter()
        .any(|name| env.get(name).is_some_and(|rank| rank != "0"))
    {
        return Ok(ExitCode::SUCCESS);
    }
    let launcher = match (&args.job, &args.hosts) {
        (Some(job), _) => Launcher::of_slurm_job(env, job)?,
        (_, Some(list)) => {
            let hosts = hostlist::expand(list).filter(|hosts| !hosts.is_empty());
            Launcher::mpiexec(env, hosts.context(format!("--hosts takes {}", hostlist::FORM))?)?
        }
        _ => Launcher::of_allocation(env)?
            .context("this is no allocation; use this in a job script or after salloc, or pass --job or --hosts")?,
    };
    let mut scene = session.scene()?;
    let programs: Vec<PathBuf> =
        args.programs.iter().map(|given| super::snapshot::find(session, &mut scene, given)).collect();
    let census = roll_call::take(&launcher, &programs, Duration::from_secs(args.timeout.into()), session)?;
    let (mut report, exclude) = conclude(&census, Some(launcher.kind), session)?;
    if args.list {
        crate::render::print(&format!("{}\n", hpcdoctor_model::text::harmless(&exclude)))?;
        return Ok(ExitCode::from(u8::from(report.has_error())));
    }
    if programs.is_empty() {
        report.leave_unchecked("the libraries on each node", "name a program");
    }
    let launched = &launcher.on_each(&launcher.hosts).words[0];
    report.remarks.push(format!("Ran hpcdoctor on {} through {launched}.", counted(launcher.hosts.len(), "node")));
    session.conclude(report)
}

/// The same, from snapshots. One is read at a time, so thousands take little memory.
pub fn compare_snapshots(session: &Session, paths: &[PathBuf]) -> Result<Report> {
    let (mut census, mut unreadable, mut hosts) = (Census::default(), Vec::new(), std::collections::HashSet::new());
    let bar = crate::progress::bar("reading snapshots", paths.len());
    for path in bar.wrap_iter(paths.iter()) {
        match read_snapshot(path).map(|snapshot| Digest::of(&snapshot)) {
            Ok(mut digest) => {
                if digest.host.is_empty() || !hosts.insert(digest.host.clone()) {
                    digest.host = path.display().to_string();
                }
                census.add(digest);
            }
            Err(error) => unreadable.push(format!("{error:#}")),
        }
    }
    ensure!(!census.is_empty(), unreadable.swap_remove(0));
    Ok(Report { unreadable, ..conclude(&census, None, session)?.0 })
}

/// The report, and the host list to exclude.
fn conclude(census: &Census, launcher: Option<Kind>, session: &Session) -> Result<(Report, String)> {
    let mut verdict = census.verdict(&*session.catalog()?);
    session.drop_ignored(&mut verdict.report);
    let (exclude, mut report) = (verdict.exclude(), verdict.report);
    if !exclude.is_empty() {
        let option = match launcher {
            Some(Kind::Slurm) => Some(format!("--exclude={}", quote(&exclude))),
            Some(Kind::Flux) => Some(format!("--requires={}", quote(&format!("-host:{exclude}")))),
            _ => None,
        };
        let fix = option.map(|option| Fix::command("leave out all the odd nodes, by submitting with", option));
        report.findings[0].fixes.splice(..0, fix);
        report.tables.push(Table {
            title: "To exclude".into(),
            columns: Vec::new(),
            rows: vec![vec![exclude.clone()]],
        });
    }
    Ok((report, exclude))
}
