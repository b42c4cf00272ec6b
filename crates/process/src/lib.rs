//! Child processes with a time limit.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::string::FromUtf8Error;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};

/// Output past this is read and dropped.
const MOST_OUTPUT_BYTES: usize = 128 << 20;
/// How long a launcher gets to take its tasks down before it is killed.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Finished {
    /// `None` if it was cut short.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }
}

/// Runs `command` with no input, and ends it and its children after `limit`.
pub fn run(command: &mut Command, limit: Duration) -> io::Result<Finished> {
    run_while(command, within(limit))
}

fn within(limit: Duration) -> impl Fn() -> bool {
    let started = Instant::now();
    move || started.elapsed() < limit
}

/// Runs `command` with no input for as long as `may_go_on`, which is asked at least twenty times a second.
pub fn run_while(command: &mut Command, may_go_on: impl FnMut() -> bool) -> io::Result<Finished> {
    // In a process group of its own it does not get Ctrl-C, and a launcher would keep its tasks running.
    let end_with_us = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
    // SAFETY: it only makes a system call.
    unsafe { command.pre_exec(end_with_us) };
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let mut streams = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)]
        .map(|pipe| Stream { pipe: pipe.map(Into::into), bytes: Vec::new() });
    let status = collect(&mut child, &mut streams, may_go_on)?;
    if status.is_none() {
        let group = Pid::from_child(&child);
        _ = kill_process_group(group, Signal::TERM);
        collect(&mut child, &mut streams, within(GRACE))?;
        _ = kill_process_group(group, Signal::KILL);
        // A process stuck on a dead file system cannot be killed, so it is not waited for.
        collect(&mut child, &mut streams, within(GRACE / 10))?;
    }
    let lossy = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
    let [stdout, stderr] = streams.map(|stream| String::from_utf8(stream.bytes).unwrap_or_else(lossy));
    Ok(Finished { status, stdout, stderr })
}

struct Stream {
    pipe: Option<std::fs::File>,
    bytes: Vec<u8>,
}

/// Reads until the child has ended and its pipes are quiet, or it may not go on.
fn collect(
    child: &mut Child,
    streams: &mut [Stream; 2],
    mut may_go_on: impl FnMut() -> bool,
) -> io::Result<Option<ExitStatus>> {
    let mut pause = Duration::from_micros(50);
    loop {
        let status = child.try_wait()?;
        // A daemon that the child left behind may hold the pipes open, so their end is not awaited.
        let wait = if status.is_some() { Duration::ZERO } else { pause };
        let was_active = read_ready(streams, wait)?;
        if (status.is_some() && !was_active) || !may_go_on() {
            return Ok(status);
        }
        pause = if was_active { Duration::from_micros(50) } else { (pause * 2).min(Duration::from_millis(50)) };
    }
}

fn read_ready(streams: &mut [Stream; 2], wait: Duration) -> io::Result<bool> {
    let pipes = streams.iter().filter_map(|stream| stream.pipe.as_ref());
    let mut polled: Vec<PollFd> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    let timeout = Timespec::try_from(wait).map_err(io::Error::other)?;
    rustix::io::retry_on_intr(|| poll(&mut polled, Some(&timeout)))?;
    let ready: Vec<bool> = polled.iter().map(|pipe| !pipe.revents().is_empty()).collect();
    let open = streams.iter_mut().filter(|stream| stream.pipe.is_some());
    for (stream, _) in open.zip(&ready).filter(|(_, is_ready)| **is_ready) {
        let mut buffer = [0; 1 << 16];
        match stream.pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))? {
            0 => stream.pipe = None,
            count if stream.bytes.len() + count <= MOST_OUTPUT_BYTES => stream.bytes.extend(&buffer[..count]),
            _ => {}
        }
    }
    Ok(ready.contains(&true))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> Finished {
        run(Command::new("sh").args(["-c", script]), limit).unwrap()
    }

    #[test]
    fn both_streams_and_the_status_come_back() {
        let finished = shell("head -c 300000 /dev/zero; echo oops >&2; exit 3", Duration::from_secs(60));
        assert_eq!(finished.status.and_then(|status| status.code()), Some(3));
        assert_eq!((finished.stdout.len(), finished.stderr.as_str()), (300_000, "oops\n"));
    }

    #[test]
    fn a_hang_is_ended() {
        assert_eq!(shell("sleep 600", Duration::from_millis(50)).status, None);
    }
}
