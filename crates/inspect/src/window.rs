//! Headers, tables and small images lie close together, and each read of a parallel file system is slow.

use std::io;
use std::sync::Mutex;

use hpcdoctor_fs::{File, ReadAt};

/// A read of up to one block is served from the two that it may touch.
const BLOCK: u64 = 8 << 10;

/// A file that keeps the bytes around its last small read.
struct Windowed {
    file: File,
    /// Its offset, and its bytes.
    window: Mutex<(u64, Vec<u8>)>,
}

pub fn windowed(file: &File) -> File {
    File::new(Windowed { file: file.clone(), window: Mutex::default() }, file.metadata)
}

impl ReadAt for Windowed {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if buffer.len() as u64 > BLOCK {
            return self.file.fill(buffer, offset);
        }
        let (start, bytes) = &mut *self.window.lock().expect("no holder panics");
        let len = self.file.metadata.len;
        if offset < *start || (offset + buffer.len() as u64).min(len) > *start + bytes.len() as u64 {
            let from = (offset - offset % BLOCK).min(len);
            (*start, *bytes) = (from, self.file.range(from, (len - from).min(2 * BLOCK))?);
        }
        bytes.read_at(buffer, offset - *start)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use hpcdoctor_fs::{Fs, Metadata};

    use super::*;

    #[test]
    fn every_read_gives_the_files_own_bytes() {
        let bytes = Vec::from_iter((0..40_000u32).map(|at| (at % 251) as u8));
        let metadata = Metadata { len: 40_000, ..Fs::host().metadata(Path::new("/")).unwrap() };
        let file = windowed(&File::new(bytes.clone(), metadata));
        for offset in [0, 16_380, 8191, 39_990, 24_576, 40_000, 50_000, 1] {
            for len in [1, 64, 8192, 8193] {
                let mut read = vec![0; len];
                let count = file.fill(&mut read, offset as u64).unwrap();
                assert!(read[..count].iter().eq(bytes.iter().skip(offset).take(len)), "{len} at {offset}");
            }
        }
    }
}
