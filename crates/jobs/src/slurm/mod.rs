//! Slurm. The controller knows a job until minutes after its end; the accounting database, if any, for good.

mod accounting;
mod controller;
mod outputs;

use anyhow::{Result, bail, ensure};
use hpcdoctor_model::Env;
use hpcdoctor_scheduler::query::ask;
use hpcdoctor_scripts::Submission;

use crate::job::Memory;
use crate::{Backend, DAYS_SEARCHED, Exit, Job, State, files, latest, own_uid, units};

pub const BACKEND: Backend = Backend { command: "scontrol", parts, complete, last_failed };

const FAILURES: &str = "FAILED,TIMEOUT,OUT_OF_MEMORY,NODE_FAIL,BOOT_FAIL,DEADLINE,PREEMPTED";
/// ESLURMD_IO_ERROR, 4021, of which the low seven bits are shown as if they were a signal.
const OUTPUT_ERROR: Exit = Exit::Signal(53);

fn parts(env: &Env, id: &str) -> Result<Vec<Job>> {
    ensure!(id.starts_with(|c: char| c.is_ascii_digit()), "Slurm's IDs are numbers");
    // What follows a dot is a step.
    let id = id.split('.').next().unwrap_or(id);
    let (mut parts, live) = match (accounting::jobs(env, id), controller::jobs(env, id)) {
        (Err(past), Err(live)) => bail!("{live}; {past}"),
        (Ok(past), live) => (past, live.unwrap_or_default()),
        (Err(why), Ok(mut live)) => {
            live.iter_mut().for_each(|job| job.gaps.push(("the job's steps and peak memory", why.to_string())));
            return Ok(live);
        }
    };
    let mut live: std::collections::BTreeMap<String, Job> = live.into_iter().map(|job| (job.id.clone(), job)).collect();
    for past in &mut parts {
        let Some(job) = live.remove(&past.id) else { continue };
        let Job { steps, memory, failed_node, said, state, .. } = std::mem::replace(past, job);
        (past.steps, past.failed_node) = (steps, failed_node);
        past.memory = Memory { allowed: past.memory.allowed.or(memory.allowed), ..memory };
        // The database says who cancelled.
        if state == past.state {
            past.said = said;
        }
    }
    parts.extend(live.into_values());
    Ok(parts)
}

fn complete(env: &Env, job: &mut Job) {
    job.is_interactive =
        job.submitted.first().is_some_and(|command| command.ends_with("salloc") || command.ends_with("srun"));
    if job.is_interactive {
        return job.logs.clear();
    }
    let by_sbatch = job.submitted.split_first().filter(|(command, _)| command.ends_with("sbatch"));
    let submission = by_sbatch.map(|(_, arguments)| Submission::new(arguments));
    let from_controller = || ask(env, &["scontrol", "write", "batch_script", &job.file_id, "-"]).ok();
    let from_database = || {
        let text = ask(env, &["sacct", "--batch-script", "--jobs", &job.file_id]).ok()?;
        Some(text[text.find("#!")?..].to_owned())
    };
    let copy = from_controller().filter(|text| text.starts_with("#!")).or_else(from_database);
    let path = submission.as_ref().and_then(|it| Some(job.folder.as_ref()?.join(it.script.as_ref()?)));
    files::settle_script(job, copy, path);
    job.logs = outputs::paths(job, submission);
}

fn last_failed(env: &Env) -> Result<Option<String>> {
    let (user, since) = (format!("--user={}", own_uid()), format!("--starttime=now-{DAYS_SEARCHED}days"));
    let live = ask(env, &["squeue", "--noheader", &user, &format!("--states={FAILURES}"), "--format=%e|%i|%j"]);
    let state = format!("--state={FAILURES}");
    let past = ask(env, &["sacct", "-nXP", &user, &since, "--endtime=now", &state, "--format=End,JobID,JobName"]);
    let listed = match (live, past) {
        (Err(why), Err(_)) => return Err(why),
        (live, past) => past.unwrap_or_default() + &live.unwrap_or_default(),
    };
    // An salloc counts as failed whenever its shell's last command did.
    let rows = listed.lines().filter(|row| !row.ends_with("|interactive")).map(|row| row.trim().split('|'));
    Ok(latest(rows.filter_map(|mut row| Some((row.next()?.parse().ok()?, row.next()?.to_owned())))))
}

/// The fields that both commands print alike, though under other names.
struct Common<'a> {
    state: &'a str,
    exit: &'a str,
    started: &'a str,
    ended: &'a str,
    limit: &'a str,
    resources: &'a str,
    nodes: &'a str,
}

impl Common<'_> {
    fn job(&self) -> Job {
        let exit = self.exit.split_once(':').and_then(|(status, signal)| match signal.parse().ok()? {
            0 => status.parse().ok().map(Exit::Status),
            signal => Some(Exit::Signal(signal)),
        });
        let state = match self.state.split(' ').next().unwrap_or_default() {
            "FAILED" | "CANCELLED" if exit == Some(OUTPUT_ERROR) => State::NoOutput,
            "FAILED" | "SPECIAL_EXIT" => State::Failed,
            "COMPLETED" => State::Completed,
            "TIMEOUT" | "DEADLINE" => State::TimeLimit,
            "OUT_OF_MEMORY" => State::OutOfMemory,
            "NODE_FAIL" => State::NodeFailed,
            "BOOT_FAIL" | "LAUNCH_FAILED" => State::NotStarted,
            "PREEMPTED" => State::Preempted,
            "CANCELLED" | "REVOKED" => State::Cancelled,
            "RUNNING" | "COMPLETING" | "SUSPENDED" | "STOPPED" | "SIGNALING" | "STAGE_OUT" | "RESIZING" => {
                State::Running
            }
            _ => State::Waiting,
        };
        let resource =
            |name: &str| self.resources.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let node_count = resource("node").and_then(|count| count.parse().ok()).unwrap_or(1);
        let allowed = resource("mem").and_then(units::size).and_then(|total| total.checked_div(node_count));
        let nodes = given(self.nodes);
        Job {
            said: self.state.into(),
            // Until they have come, these times are forecasts.
            started: self.started.parse().ok().filter(|_| state != State::Waiting && nodes.is_some()),
            ended: self.ended.parse().ok().filter(|_| !matches!(state, State::Waiting | State::Running)),
            seconds_allowed: units::seconds(self.limit),
            memory: Memory { allowed, scope: "on each node", peak: None },
            state,
            exit,
            nodes,
            ..Job::default()
        }
    }
}

fn given(value: &str) -> Option<String> {
    (!["", "(null)", "None", "None assigned", "Unknown"].contains(&value)).then(|| value.into())
}
