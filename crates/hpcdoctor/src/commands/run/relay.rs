//! Passes the command's output on, byte for byte, and gives the doctor a copy.

use std::io::{self, IsTerminal, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread, read, retry_on_intr, write};
use rustix::pipe::{SpliceFlags, tee};

use super::tap::Tap;
use super::{system, terminal};
use crate::complain;

const CHUNK_BYTES: usize = 256 << 10;
const FLOOD_BYTES: usize = 32 << 10;
/// More than a pseudo-terminal holds, which cannot be asked how much that is.
const TERMINAL_BYTES: u64 = 128 << 10;
/// A longer line goes to the doctor in pieces.
const LONGEST_LINE: usize = 16 << 10;
/// How often a silent terminal's modes are looked at.
const GLANCE: Duration = Duration::from_millis(50);

pub struct Relays {
    /// What the command gets for standard output and standard error.
    ends: Option<[OwnedFd; 2]>,
    terminals: Vec<[OwnedFd; 2]>,
    threads: Vec<JoinHandle<Relayed>>,
    /// Closed when the command has ended.
    running: PipeWriter,
}

struct Relayed {
    /// The stream, if something may still write to it.
    open: Option<Stream>,
    is_whole: bool,
}

struct Stream {
    from: OwnedFd,
    to: OwnedFd,
    modes: Option<terminal::Modes>,
    is_flooding: bool,
    is_failing: bool,
}

impl Relays {
    pub fn start(tap: Tap) -> io::Result<Self> {
        let (ended, running) = io::pipe()?;
        let (ended, mut relays) =
            (Arc::new(ended), Self { ends: None, terminals: Vec::new(), threads: Vec::new(), running });
        let (out, err) = (io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |fd: &OwnedFd| rustix::fs::fstat(fd).map(|file| (file.st_dev, file.st_ino));
        // With one pipe for both, their lines keep their order.
        let is_one = identity(&out)? == identity(&err)?;
        let for_out = relays.add(out, &tap, &ended)?;
        let for_err = if is_one { for_out.try_clone()? } else { relays.add(err, &tap, &ended)? };
        Ok(Self { ends: Some([for_out, for_err]), ..relays })
    }

    /// Returns the end that the command is to write to.
    fn add(&mut self, to: OwnedFd, tap: &Tap, ended: &Arc<PipeReader>) -> io::Result<OwnedFd> {
        let (from, end) = if to.is_terminal() {
            let Ok((ours, theirs)) = terminal::like(&to) else { return Ok(to) };
            self.terminals.push([to.try_clone()?, ours.try_clone()?]);
            (ours, theirs)
        } else {
            let (reader, writer) = io::pipe()?;
            _ = rustix::pipe::fcntl_setpipe_size(&reader, CHUNK_BYTES);
            (reader.into(), writer.into())
        };
        let stream = Stream { modes: terminal::Modes::of(&from), from, to, is_flooding: false, is_failing: false };
        let (tap, ended) = (tap.clone(), ended.clone());
        self.threads.push(std::thread::Builder::new().spawn(move || stream.relay(&tap, &ended))?);
        Ok(end)
    }

    pub fn connect(&mut self, command: &mut Command) {
        if let Some([out, err]) = self.ends.take() {
            command.stdout(out).stderr(err);
        }
    }

    /// Whether any terminal's size has changed.
    pub fn resize(&self) -> bool {
        self.terminals.iter().filter(|[real, ours]| terminal::copy_size(real, ours)).count() > 0
    }

    /// Passes on what the command has written. If it has left a process behind, that one's output goes on flowing.
    ///
    /// False if some of standard output could not be written.
    pub fn finish(self) -> bool {
        drop((self.running, self.terminals));
        let relayed = Vec::from_iter(self.threads.into_iter().filter_map(|thread| thread.join().ok()));
        let is_whole = relayed.first().is_none_or(|output| output.is_whole);
        for mut stream in relayed.into_iter().filter_map(|it| it.open) {
            let mut buffer = vec![0; CHUNK_BYTES];
            // It has nowhere to complain.
            stream.is_failing = true;
            _ = system::fork(c"hpcdoctor-relay", move || while stream.pass(&mut buffer).is_some() {});
        }
        is_whole
    }
}

impl Stream {
    fn relay(mut self, tap: &Tap, ended: &PipeReader) -> Relayed {
        let (mut buffer, mut unfinished) = (vec![0; CHUNK_BYTES], Vec::new());
        // Once the command has ended: how much of what is waiting can be its own.
        let mut left: Option<u64> = None;
        let is_open = loop {
            let wait = left.map(|_| Duration::ZERO).or(self.modes.as_ref().map(|_| GLANCE));
            let mut ready = [PollFd::new(&self.from, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
            _ = poll(&mut ready, wait.and_then(|wait| Timespec::try_from(wait).ok()).as_ref());
            let [has_output, has_ended] = ready.map(|it| !it.revents().is_empty());
            if let Some(modes) = &mut self.modes {
                modes.carry_over(&self.from, &self.to);
            }
            if has_ended && left.is_none() {
                let waiting = if self.modes.is_some() { Ok(TERMINAL_BYTES) } else { ioctl_fionread(&self.from) };
                left = Some(waiting.unwrap_or(0) + 1);
            } else if has_output && left != Some(0) {
                let Some(bytes) = self.pass(&mut buffer) else { break false };
                left = left.map(|left| left.saturating_sub(bytes.len() as u64));
                copy_lines(bytes, &mut unfinished, tap);
            } else if left.is_some() {
                break true;
            }
        };
        if !unfinished.is_empty() {
            tap.copy(&[&unfinished, b"\n"]);
        }
        Relayed { is_whole: !self.is_failing, open: is_open.then_some(self) }
    }

    /// `None` at the end of the output, or of its reader: closing our end then tells the command so.
    fn pass<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // Into a pipe, the kernel can pass a flood on without copying it. Anything else refuses, and gets a write.
        let teed = if self.is_flooding { tee(&self.from, &self.to, buffer.len(), SpliceFlags::empty()) } else { Ok(0) };
        let passed = teed.unwrap_or(0);
        let wanted = if passed > 0 { passed } else { buffer.len() };
        let count = retry_on_intr(|| read(&self.from, &mut buffer[..wanted])).ok().filter(|count| *count > 0)?;
        self.is_flooding = count >= FLOOD_BYTES;
        let mut rest = buffer[..count].get(passed..).unwrap_or_default();
        while !rest.is_empty() {
            match write(&self.to, rest) {
                Ok(written) => rest = &rest[written..],
                Err(Errno::INTR | Errno::AGAIN) => _ = poll(&mut [PollFd::new(&self.to, PollFlags::OUT)], None),
                Err(Errno::PIPE) => return None,
                // Most programs outlive a full disk under their log, and none would outlive SIGPIPE.
                Err(error) => {
                    if !std::mem::replace(&mut self.is_failing, true) {
                        complain(&format!("some of the command's output is lost: {error}"));
                    }
                    break;
                }
            }
        }
        Some(&buffer[..count])
    }
}

/// Whole lines only, so that those of the two streams do not run into each other.
fn copy_lines(bytes: &[u8], unfinished: &mut Vec<u8>, tap: &Tap) {
    let (lines, rest) = bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1));
    let (lines, rest) = if unfinished.len() + rest.len() > LONGEST_LINE { (bytes, &[][..]) } else { (lines, rest) };
    if !lines.is_empty() {
        tap.copy(&[unfinished, lines]);
        unfinished.clear();
    }
    unfinished.extend(rest);
}
