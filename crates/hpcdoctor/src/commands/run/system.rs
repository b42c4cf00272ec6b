//! The calls that the standard library lacks.

use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Resource, Rlimit, Signal, getppid, set_parent_process_death_signal, setrlimit};

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set, and `sigaddset` refuses a number that is no signal.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
            Self(set.assume_init())
        }
    }

    /// Returns what was blocked before.
    pub fn block(&self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    pub fn block_only(&self) {
        self.apply(libc::SIG_SETMASK);
    }

    fn apply(&self, how: i32) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Takes the next of these signals, which must be blocked.
    pub fn wait(&self) -> i32 {
        let mut signal = 0;
        // SAFETY: the set is initialised.
        unsafe { libc::sigwait(&self.0, &mut signal) };
        signal
    }
}

/// Rust's runtime ignores SIGPIPE before `main`, so how it was handed to us is noted before that.
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        WAS_SIGPIPE_IGNORED.store(set_ignored(libc::SIGPIPE, true), Ordering::Relaxed);
    }
    note
};

/// For a process that is about to become the command.
pub fn restore_sigpipe() {
    set_ignored(libc::SIGPIPE, WAS_SIGPIPE_IGNORED.load(Ordering::Relaxed));
}

/// Returns whether the signal was ignored.
pub fn set_ignored(signal: i32, is_ignored: bool) -> bool {
    // SAFETY: neither disposition runs code of ours.
    unsafe { libc::signal(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }) == libc::SIG_IGN }
}

pub fn send(pid: Pid, signal: i32) {
    // SAFETY: it touches no memory.
    unsafe { libc::kill(pid.as_raw_pid(), signal) };
}

/// Ends this process as the signal ended the command, but leaves the command's core file alone.
pub fn die_of(signal: i32) {
    _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    set_ignored(signal, false);
    SignalSet::of([signal]).apply(libc::SIG_UNBLOCK);
    send(rustix::process::getpid(), signal);
}

/// Has the kernel kill this process when `parent` ends.
pub fn follow_to_the_end(parent: Pid) {
    _ = set_parent_process_death_signal(Some(Signal::KILL));
    if getppid() != Some(parent) {
        send(rustix::process::getpid(), libc::SIGKILL);
    }
}

/// Does `work` in a copy of this process, which has no standard streams and takes no signal that can be blocked.
/// If this process has other threads, `work` may only make system calls.
pub fn fork(name: &std::ffi::CStr, work: impl FnOnce()) -> io::Result<()> {
    let nothing = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    let before = SignalSet::of(1..=libc::SIGRTMAX()).block();
    // SAFETY: the copy takes no lock that another thread could have held.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        _ = rustix::thread::set_name(name);
        _ = (
            rustix::stdio::dup2_stdin(&nothing),
            rustix::stdio::dup2_stdout(&nothing),
            rustix::stdio::dup2_stderr(&nothing),
        );
        _ = catch_unwind(AssertUnwindSafe(work));
        // SAFETY: the copy must not go on with the caller's code.
        unsafe { libc::_exit(0) };
    }
    let outcome = if pid < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    before.block_only();
    outcome
}
