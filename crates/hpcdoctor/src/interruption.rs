//! The signals that ask this process to end.

use std::io;
use std::mem::MaybeUninit;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// Without any that `nohup` or a shell has it ignore.
pub fn ending() -> impl Iterator<Item = i32> {
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|signal| !is_ignored(*signal))
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action it only fills in the old one, for which zeroes are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// From now on, such a signal ends the process only after `clean_up`, whose result is kept until then.
pub fn end_after<T: 'static>(clean_up: fn() -> T) -> io::Result<()> {
    let mut signals = Signals::new(ending())?;
    let wait = move || {
        let signal = signals.forever().next();
        let _kept = clean_up();
        signal.map(emulate_default_handler)
    };
    std::thread::Builder::new().spawn(wait).map(drop)
}
