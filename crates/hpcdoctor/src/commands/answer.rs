//! The hidden command by which a copy of hpcdoctor answers from each rank or node.

use std::process::ExitCode;

use anyhow::{Context, Result};
use hpcdoctor_binding::Rank;
use hpcdoctor_scheduler::answers;

use crate::session::Session;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    question: Question,
}

#[derive(clap::Subcommand)]
enum Question {
    Rank,
    Mpi { arguments: Vec<String> },
    Node(super::nodes::Question),
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let scene = session.scene()?;
    let out = &mut std::io::stdout();
    match args.question {
        Question::Rank => answers::send(&Rank::observe(&scene.fs, &session.own_env, &scene.machine), out)?,
        Question::Mpi { arguments } => match hpcdoctor_probes::mpi::become_rank(&arguments)? {},
        Question::Node(question) => answers::send(&super::nodes::reply(&question, &scene), out)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The words that ask a copy of this binary a question, about the same `--root` and `--site`.
pub fn asking(question: &str, session: &Session) -> Result<Vec<String>> {
    let own = std::env::current_exe().context("cannot find hpcdoctor's own file")?;
    let root = session.options.root.as_ref().map(|root| format!("--root={}", session.own_cwd.join(root).display()));
    let site = session.options.site.as_ref().map(|site| format!("--site={site}"));
    Ok([own.display().to_string(), "answer".into(), question.into()].into_iter().chain(root).chain(site).collect())
}
