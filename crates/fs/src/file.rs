//! An open file, read by position.

use std::io::{self, Read};
use std::sync::Arc;

use crate::Metadata;

const PAGE_BYTES: usize = 4096;

/// Positioned reads suit network file systems better than `mmap`, and cannot raise `SIGBUS`.
pub trait ReadAt: Send + Sync {
    /// Returns 0 only at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

impl ReadAt for std::fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        std::os::unix::fs::FileExt::read_at(self, buffer, offset)
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.get(offset as usize..).unwrap_or_default().read(buffer)
    }
}

#[derive(Clone)]
pub struct File {
    content: Arc<dyn ReadAt>,
    pub metadata: Metadata,
}

impl File {
    pub fn new(content: impl ReadAt + 'static, metadata: Metadata) -> Self {
        Self { content: Arc::new(content), metadata }
    }

    /// Fills `buffer`, or as much of it as the file has, and returns how much that is.
    pub fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        loop {
            match self.content.read_at(buffer, offset) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }

    /// The whole file, unless it has more than `most` bytes.
    pub fn read_all(&self, most: u64) -> io::Result<Vec<u8>> {
        let too_large = || {
            let limit = if most < 1 << 20 { format!("{} KiB", most >> 10) } else { format!("{} MiB", most >> 20) };
            io::Error::new(io::ErrorKind::FileTooLarge, format!("larger than the limit of {limit}"))
        };
        if self.metadata.len > most {
            return Err(too_large());
        }
        // Files in /proc and /sys do not know their length, and some give all that they have to the first read.
        let mut bytes = vec![0; (self.metadata.len as usize + 1).max(PAGE_BYTES)];
        let count = self.read_at(&mut bytes, 0)?;
        bytes.truncate(count);
        if count as u64 != self.metadata.len {
            self.reader(count as u64).take(most).read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 > most { Err(too_large()) } else { Ok(bytes) }
    }

    /// Exactly `len` bytes. The range is checked first, so a corrupt length allocates nothing.
    pub fn range(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let cut_short = || io::Error::new(io::ErrorKind::UnexpectedEof, "the file is cut short");
        if offset.checked_add(len).is_none_or(|end| end > self.metadata.len) {
            return Err(cut_short());
        }
        let mut bytes = vec![0; len as usize];
        if self.fill(&mut bytes, offset)? < bytes.len() { Err(cut_short()) } else { Ok(bytes) }
    }

    /// The first `most` bytes, or the whole of a shorter file.
    pub fn head(&self, most: u64) -> io::Result<Vec<u8>> {
        self.range(0, most.min(self.metadata.len))
    }

    /// Reads on from `offset`.
    pub fn reader(&self, offset: u64) -> impl Read + Send + use<> {
        Reader { file: self.clone(), offset }
    }
}

struct Reader {
    file: File,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
