//! PBS: `qstat -x -f`. Its plain form is read, since what `-F json` prints is not always valid.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use hpcdoctor_model::{Env, hostlist};
use hpcdoctor_scheduler::query::ask;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::job::Memory;
use crate::{Backend, Exit, Job, State, files, latest, units};

pub const BACKEND: Backend = Backend { command: "qstat", parts, complete, last_failed };

/// How many of the user's latest jobs are searched for a failure.
const MOST_JOBS: usize = 50;

fn parts(env: &Env, id: &str) -> Result<Vec<Job>> {
    ask_for(env, &[id])
}

fn ask_for(env: &Env, ids: &[&str]) -> Result<Vec<Job>> {
    // A line that is too long goes on after a tab.
    let text = ask(env, &[&["qstat", "-x", "-f"], ids].concat())?.replace("\n\t", "");
    Ok(text.split("Job Id: ").filter_map(|record| job(record, env)).collect())
}

fn last_failed(env: &Env) -> Result<Option<String>> {
    let user = user_name(env).context("USER is not set")?;
    let listed = ask(env, &["qselect", "-H", "-u", user])?;
    let ids: Vec<&str> = listed.split_whitespace().rev().take(MOST_JOBS).collect();
    let jobs = if ids.is_empty() { Vec::new() } else { ask_for(env, &ids)? };
    let failed = jobs.into_iter().filter(|job| job.state.is_failure());
    Ok(latest(failed.filter_map(|job| Some((job.ended?, job.id)))))
}

fn user_name(env: &Env) -> Option<&str> {
    env.get("USER").or(env.get("LOGNAME"))
}

fn job(record: &str, env: &Env) -> Option<Job> {
    let id = record.lines().next()?.trim();
    let fields: HashMap<&str, &str> = record.lines().filter_map(|line| line.trim().split_once(" = ")).collect();
    let get = |name: &str| fields.get(name).copied();
    let time = |name| {
        let local = DateTime::strptime("%a %b %e %T %Y", get(name)?).ok()?;
        Some(local.to_zoned_datetime(TimeZone::system()).ok()?.timestamp().as_second())
    };
    let (letter, status) = (get("job_state")?, get("Exit_status").and_then(|status| status.parse::<i32>().ok()));
    // The negative ones are the JOB_EXEC_ codes of PBS's job.h.
    let (state, said) = match (letter, status) {
        ("R" | "E" | "B" | "S" | "U", _) => (State::Running, "running"),
        ("F" | "X", Some(0)) => (State::Completed, "finished"),
        ("F" | "X", Some(-29 | -28)) => (State::TimeLimit, "killed at its time limit"),
        ("F" | "X", Some(-27 | -26)) => (State::OutOfMemory, "killed at its memory limit"),
        ("F" | "X", Some(-20 | -14 | -4)) => (State::NodeFailed, "lost a node"),
        ("F" | "X", Some(-25 | -24)) => (State::Failed, "killed for using more CPUs than it had asked for"),
        ("F" | "X", _) if get("substate") == Some("91") => (State::Cancelled, "terminated"),
        ("F" | "X", Some(..0) | None) => (State::NotStarted, "not run"),
        ("F" | "X", _) => (State::Failed, "failed"),
        ("H", _) => (State::Waiting, "held"),
        _ => (State::Waiting, "queued"),
    };
    let user = get("Job_Owner")?.split('@').next()?;
    let hosts = get("exec_host").map(|chunks| chunks.split('+').filter_map(|chunk| chunk.split('/').next()));
    let folder =
        get("Variable_List").and_then(|list| list.split(',').find_map(|pair| pair.strip_prefix("PBS_O_WORKDIR=")));
    let streams: &[&str] = match get("Join_Path") {
        Some("oe") => &["Output_Path"],
        Some("eo") => &["Error_Path"],
        _ => &["Output_Path", "Error_Path"],
    };
    Some(Job {
        id: id.into(),
        file_id: id.split(['.', '[']).next()?.into(),
        name: get("Job_Name").unwrap_or_default().into(),
        user: user.into(),
        is_own: user_name(env) == Some(user),
        exit: status.and_then(|status| u32::try_from(status).ok()).map(|status| match status {
            256.. => Exit::Signal(status & 0x7f),
            _ => Exit::Status(status),
        }),
        source: "qstat",
        reason: get("comment").filter(|comment| !comment.starts_with("Job run at")).map(String::from),
        started: time("stime"),
        ended: time("obittime").or_else(|| time("mtime")).filter(|_| matches!(letter, "F" | "X")),
        seconds_allowed: get("Resource_List.walltime").and_then(units::seconds),
        memory: Memory {
            allowed: get("Resource_List.mem").and_then(units::size),
            scope: "in all",
            peak: get("resources_used.mem").and_then(units::size).map(|peak| (peak, "the whole job".into())),
        },
        nodes: hosts.map(hostlist::compress),
        partition: get("queue").map(String::from),
        folder: folder.map(PathBuf::from),
        logs: streams.iter().filter_map(|name| Some(get(name)?.split_once(':')?.1.into())).collect(),
        submitted: get("Submit_arguments").and_then(shlex::split).unwrap_or_default(),
        state,
        said: said.into(),
        ..Job::default()
    })
}

/// The script is qsub's last argument. Only administrators can read the server's copy.
fn complete(_: &Env, job: &mut Job) {
    let script = job.submitted.last().filter(|_| !job.submitted.iter().any(|word| word == "--" || word == "-I"));
    let path = job.folder.as_ref().zip(script).map(|(folder, script)| folder.join(script));
    files::settle_script(job, None, path);
}
