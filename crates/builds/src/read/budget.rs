//! Limits on what variables may expand to, since a few lines can double a value again and again.

use std::cell::Cell;

use anyhow::{Result, ensure};

/// Linux starts no command of over 2 MiB; a response file can hold more.
const MOST_VALUE_BYTES: usize = 8 << 20;
const MOST_HELD_BYTES: usize = 128 << 20;
/// All expansions together may come to this much, and to so many bytes more for each that was read.
const MOST_WORK_BYTES: usize = 128 << 20;
const WORK_FOR_A_BYTE: usize = 128;
/// What a reference costs even if it expands to nothing.
const LEAST_WORK: usize = 64;

#[derive(Default)]
pub struct Budget {
    read: Cell<usize>,
    work: Cell<usize>,
    held: Cell<usize>,
    largest: Cell<usize>,
}

impl Budget {
    pub fn read(&self, bytes: usize) {
        self.read.update(|read| read + bytes);
    }

    /// Whether `bytes` more may be added to a value that has `so_far`.
    pub fn allows(&self, so_far: usize, bytes: usize) -> bool {
        self.work.update(|work| work.saturating_add(bytes).saturating_add(LEAST_WORK));
        self.largest.update(|largest| largest.max(so_far.saturating_add(bytes)));
        self.is_left()
    }

    /// Notes that something of `old` bytes has been replaced by `new`, which is kept.
    pub fn hold(&self, old: usize, new: usize) {
        self.held.update(|held| (held + new).saturating_sub(old));
    }

    fn is_left(&self) -> bool {
        self.largest.get() <= MOST_VALUE_BYTES
            && self.held.get() <= MOST_HELD_BYTES
            && self.work.get() <= MOST_WORK_BYTES + self.read.get() * WORK_FOR_A_BYTE
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.is_left(),
            "its variables expand past the limit of {} MiB for one value or {} MiB for all; \
             check a compile_commands.json of the build instead",
            MOST_VALUE_BYTES >> 20,
            MOST_HELD_BYTES >> 20
        );
        Ok(())
    }
}
