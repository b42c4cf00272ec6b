//! What `sacct` prints.

use std::path::PathBuf;

use anyhow::Result;
use hpcdoctor_model::{Env, Version};
use hpcdoctor_scheduler::query::ask;

use super::{Common, given};
use crate::{Job, own_uid, units};

const FIELDS: &str = "JobID,JobIDRaw,UID,User,State,ExitCode,Start,End,Timelimit,AllocTRES,ReqTRES,NodeList,Partition,MaxRSS,MaxRSSNode,WorkDir,JobName";
/// Older releases lack these. The submit line may span lines, so it comes last.
const NEWER_FIELDS: [&str; 4] = ["FailedNode", "StdOut", "StdErr", "SubmitLine"];
/// Older releases take 128 off a high status.
const SHOWS_WHOLE_STATUS: &str = "25.11";
/// Names and paths may hold the usual `|`.
const SEPARATOR: char = '\x1f';

pub fn jobs(env: &Env, id: &str) -> Result<Vec<Job>> {
    let offered = ask(env, &["sacct", "--helpformat"])?;
    let newer = NEWER_FIELDS.into_iter().filter(|field| offered.split_whitespace().any(|name| name == *field));
    let fields: Vec<&str> = FIELDS.split(',').chain(newer).collect();
    let (format, delimiter) = (format!("--format={}", fields.join(",")), format!("--delimiter={SEPARATOR}"));
    let text = ask(env, &["sacct", "--noheader", "--parsable2", &delimiter, &format, "--jobs", id])?;
    let release = ask(env, &["sacct", "--version"]).ok().and_then(|it| Version::parse(it.split_whitespace().last()?));
    Ok(parse(&fields, &text, release >= Version::parse(SHOWS_WHOLE_STATUS)))
}

fn parse(fields: &[&str], text: &str, has_whole_status: bool) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    let rows = text.lines().map(|line| line.split(SEPARATOR).collect::<Vec<_>>());
    for row in rows.filter(|row| row.len() == fields.len()) {
        let get = |name: &str| fields.iter().position(|field| *field == name).map_or("", |column| row[column]);
        let common = Common {
            state: get("State"),
            // A shell's 137 and 139 are far commoner than 9 and 11.
            exit: match get("ExitCode") {
                "9:0" if !has_whole_status => "137:0",
                "11:0" if !has_whole_status => "139:0",
                code => code,
            },
            started: get("Start"),
            ended: get("End"),
            limit: get("Timelimit"),
            resources: &format!("{},{}", get("AllocTRES"), get("ReqTRES")),
            nodes: get("NodeList"),
        };
        let entry = Job {
            id: get("JobID").into(),
            file_id: get("JobIDRaw").into(),
            name: get("JobName").into(),
            user: get("User").into(),
            is_own: get("UID").parse() == Ok(own_uid()),
            source: "sacct",
            partition: given(get("Partition")),
            folder: given(get("WorkDir")).map(PathBuf::from),
            failed_node: given(get("FailedNode")),
            // With no `--output` the first is empty, and the submit line has to tell.
            logs: ["StdOut", "StdErr"].into_iter().map_while(|name| given(get(name))).map(PathBuf::from).collect(),
            // Slurm joins the words with no quotes.
            submitted: get("SubmitLine").split_whitespace().map(String::from).collect(),
            ..common.job()
        };
        match jobs.last_mut().filter(|_| entry.id.contains('.')) {
            Some(job) => {
                let whose = format!("one task of step {} on {}", entry.id, get("MaxRSSNode"));
                job.memory.peak = job.memory.peak.take().max(units::size(get("MaxRSS")).map(|peak| (peak, whose)));
                job.steps.push(entry);
            }
            None => jobs.push(entry),
        }
    }
    jobs
}
