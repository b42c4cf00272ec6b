//! Headers are read in many small pieces that lie side by side, and each call to a file system may be slow.

use std::io;
use std::sync::Mutex;

use crate::ReadAt;

/// A read of up to one block is served from the two that it may touch.
const BLOCK_BYTES: u64 = 4 << 10;
/// A file up to this size is one block.
const MOST_WHOLE_BYTES: u64 = 32 << 10;

/// A file that keeps the bytes around its last small read.
pub(crate) struct ReadAhead {
    file: std::fs::File,
    len: u64,
    /// Its offset, and its bytes.
    window: Mutex<(u64, Vec<u8>)>,
}

impl ReadAhead {
    pub fn new(file: std::fs::File, len: u64) -> Self {
        Self { file, len, window: Mutex::default() }
    }
}

impl ReadAt for ReadAhead {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let block = if self.len <= MOST_WHOLE_BYTES { MOST_WHOLE_BYTES } else { BLOCK_BYTES };
        // The file may have grown since it was opened.
        if buffer.len() as u64 > block.min(self.len) || offset >= self.len {
            return self.file.read_at(buffer, offset);
        }
        let (start, bytes) = &mut *self.window.lock().expect("no holder panics");
        if !(*start..*start + bytes.len() as u64).contains(&offset) {
            let from = offset - offset % block;
            let mut fetched = vec![0; (self.len - from).min(2 * block) as usize];
            let count = self.file.read_at(&mut fetched, from)?;
            fetched.truncate(count);
            (*start, *bytes) = (from, fetched);
        }
        match bytes.read_at(buffer, offset - *start)? {
            0 => self.file.read_at(buffer, offset),
            count => Ok(count),
        }
    }
}
