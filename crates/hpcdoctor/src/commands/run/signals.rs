//! Sees to it that each signal reaches the command once.
//!
//! A terminal or a scheduler signals every process of the job, and `kill PID` only this one. Nothing in a
//! signal tells which it was, so an idle witness stands beside the command: what it gets too is not passed on.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use libc::{
    SIGABRT, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPWR, SIGQUIT, SIGTERM, SIGURG, SIGUSR1, SIGUSR2, SIGWINCH, SIGXCPU,
};
use rustix::process::{Pid, getpgid, getpgrp, getpid};

use super::system::{self, SignalSet};
use crate::interruption::ending;

/// The signals of job control are left out: they stop this process together with the command.
const PASSED_ON: [i32; 12] =
    [SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGURG, SIGXCPU, SIGPWR, SIGWINCH];
/// How far apart a scheduler's signals to two processes may be.
const TOGETHER: Duration = Duration::from_millis(150);

pub struct Signals {
    /// The witness writes the number of each signal that it gets.
    witness: UnixStream,
    /// Those for which it has not been asked yet, and when they were read.
    witnessed: Vec<(i32, Instant)>,
    blocked_before: SignalSet,
    ignored_children: bool,
    told_to_end: Option<Instant>,
}

fn passed_on() -> impl Iterator<Item = i32> {
    PASSED_ON.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

fn awaited() -> SignalSet {
    SignalSet::of(passed_on().chain([SIGCHLD]))
}

impl Signals {
    /// Must come before any thread is started.
    pub fn catch() -> io::Result<Self> {
        let ((witness, mut stand), parent) = (UnixStream::pair()?, getpid());
        system::fork(c"signal-witness", move || {
            system::follow_to_the_end(parent);
            while stand.write_all(&[SignalSet::of(passed_on()).wait() as u8]).is_ok() {}
        })?;
        let ignored_children = system::set_ignored(SIGCHLD, false);
        Ok(Self {
            witness,
            witnessed: Vec::new(),
            blocked_before: awaited().block(),
            ignored_children,
            told_to_end: None,
        })
    }

    /// The command starts with the signals that it would have had alone, and SIGKILL for us is SIGKILL for it.
    pub fn leave_untouched(&self, command: &mut Command) {
        let (blocked, ignored_children, parent) = (self.blocked_before, self.ignored_children, getpid());
        let prepare = move || {
            system::follow_to_the_end(parent);
            system::set_ignored(SIGCHLD, ignored_children);
            blocked.block_only();
            Ok(())
        };
        // SAFETY: it only makes system calls.
        unsafe { command.pre_exec(prepare) };
    }

    /// Waits for the command. `on_resize` says whether it has changed the size of a terminal that the command
    /// may have asked too early. `on_termination` is called when the whole job gets SIGTERM.
    pub fn pass_on(
        &mut self,
        child: &mut Child,
        on_resize: impl Fn() -> bool,
        on_termination: impl Fn(),
    ) -> ExitStatus {
        let pid = Pid::from_child(child);
        loop {
            match awaited().wait() {
                SIGCHLD => match child.try_wait() {
                    Ok(None) => {}
                    ended => return ended.ok().flatten().unwrap_or(ExitStatus::from_raw(1 << 8)),
                },
                signal => {
                    self.told_to_end = ending().any(|it| it == signal).then(Instant::now).or(self.told_to_end);
                    let is_resized = signal == SIGWINCH && on_resize();
                    let is_for_all = self.was_witnessed(signal);
                    if is_for_all && signal == SIGTERM {
                        on_termination();
                    }
                    // Alone, a command that makes a process group of its own may have had this one's.
                    if !is_for_all || is_resized || getpgid(Some(pid)) != Ok(getpgrp()) {
                        system::send(pid, signal);
                    }
                }
            }
        }
    }

    /// Once the command has ended, a reader that has stopped reading must not keep alive a job that is told to end.
    pub fn end_when_told(self, grace: Duration, end: impl FnOnce() + Send + 'static) {
        // A command that lived on after the signal has put it to another use.
        let is_told = self.told_to_end.is_some_and(|when| when.elapsed() < grace);
        _ = std::thread::Builder::new().spawn(move || {
            if !is_told {
                SignalSet::of(ending()).wait();
            }
            std::thread::sleep(grace);
            end();
        });
    }

    fn was_witnessed(&mut self, signal: i32) -> bool {
        let came = Instant::now();
        self.witnessed.retain(|(_, read)| read.elapsed() < TOGETHER);
        while !self.witnessed.iter().any(|(seen, _)| *seen == signal) {
            let mut numbers = [0; 64];
            let waited = self.witness.set_read_timeout(Some(TOGETHER.saturating_sub(came.elapsed())));
            let Ok(count @ 1..) = waited.and_then(|()| self.witness.read(&mut numbers)) else { return false };
            self.witnessed.extend(numbers[..count].iter().map(|number| (i32::from(*number), Instant::now())));
        }
        true
    }
}
