//! The compressed blocks of a SquashFS, decompressed on demand and kept in a small cache.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use hpcdoctor_fs::File;

use crate::image::Unreadable;

const METADATA_BYTES: usize = 8192;
/// The cache holds at most twice this.
const GENERATION_BYTES: usize = 24 << 20;
/// xz's dictionary is no larger than a block, which is at most 1 MiB.
const MOST_XZ_MEMORY: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Compressor {
    Gzip,
    Xz,
    Lz4,
    Zstd,
}

impl Compressor {
    /// Fails if the result would be longer than `most`.
    fn decompress(self, packed: &[u8], most: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::Gzip => {
                bytes.reserve(most + 1);
                let mut inflater = flate2::Decompress::new(true);
                let status = inflater.decompress_vec(packed, &mut bytes, flate2::FlushDecompress::Finish).ok()?;
                (status == flate2::Status::StreamEnd).then_some(())?;
            }
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(MOST_XZ_MEMORY, 0).ok()?;
                let decoder = liblzma::bufread::XzDecoder::new_stream(packed, stream);
                decoder.take(most as u64 + 1).read_to_end(&mut bytes).ok()?;
            }
            Self::Lz4 => bytes = lz4_flex::block::decompress(packed, most).ok()?,
            Self::Zstd => bytes = zstd::bulk::decompress(packed, most).ok()?,
        }
        bytes.shrink_to_fit();
        (bytes.len() <= most).then_some(bytes)
    }
}

/// Where a block lies, counted from the superblock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extent {
    pub at: u64,
    pub len: u32,
    pub is_packed: bool,
}

impl Extent {
    /// From the size word of a data block or fragment.
    pub fn of_data(at: u64, word: u32) -> Self {
        Self { at, len: word & 0xFF_FFFF, is_packed: word & (1 << 24) == 0 }
    }
}

/// What has not been used for a whole generation is dropped.
#[derive(Default)]
struct Cache {
    young: HashMap<Extent, Arc<Vec<u8>>>,
    old: HashMap<Extent, Arc<Vec<u8>>>,
    young_bytes: usize,
}

pub struct Store {
    file: File,
    start: u64,
    len: u64,
    compressor: Compressor,
    cache: Mutex<Cache>,
    /// The first fault met. Callers that search take any error for "not there", so it is kept for afterwards.
    pub fault: Arc<OnceLock<Unreadable>>,
}

impl Store {
    pub fn new(file: File, start: u64, len: u64, compressor: Compressor) -> Self {
        Self { file, start, len, compressor, cache: Mutex::default(), fault: Arc::default() }
    }

    pub fn damaged(&self, why: impl Into<String>) -> io::Error {
        self.failing(Unreadable::Damaged(why.into()))
    }

    pub fn failing(&self, fault: Unreadable) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, self.fault.get_or_init(|| fault).clone())
    }

    pub fn raw(&self, at: u64, len: u64) -> io::Result<Vec<u8>> {
        if at.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(self.damaged("a block lies past the end of its file system"));
        }
        self.file.range(self.start + at, len).map_err(|error| self.damaged(format!("it cannot be read: {error}")))
    }

    pub fn block(&self, extent: Extent, most: usize) -> io::Result<Arc<Vec<u8>>> {
        let cache = self.cache.lock().expect("no holder panics");
        if let Some(block) = cache.young.get(&extent) {
            return Ok(block.clone());
        }
        let aged = cache.old.get(&extent).cloned();
        drop(cache);
        let block = aged.map_or_else(|| self.read_block(extent, most).map(Arc::new), Ok)?;
        let mut cache = self.cache.lock().expect("no holder panics");
        if cache.young_bytes > GENERATION_BYTES {
            (cache.old, cache.young_bytes) = (std::mem::take(&mut cache.young), 0);
        }
        cache.young_bytes += block.len() + size_of::<(Extent, Vec<u8>)>();
        cache.young.insert(extent, block.clone());
        Ok(block)
    }

    fn read_block(&self, extent: Extent, most: usize) -> io::Result<Vec<u8>> {
        let stored = (extent.len as usize <= most).then(|| self.raw(extent.at, extent.len.into())).transpose()?;
        let block = if extent.is_packed { stored.and_then(|it| self.compressor.decompress(&it, most)) } else { stored };
        let place = self.start.saturating_add(extent.at);
        block.ok_or_else(|| self.damaged(format!("the block at byte {place} does not decompress")))
    }

    /// Reads inodes, listings or a table, from `offset` in the block at `at`.
    pub fn metadata(&self, at: u64, offset: usize) -> io::Result<Cursor<'_>> {
        let mut cursor = Cursor { store: self, next: at, block: Arc::default(), offset: 0 };
        cursor.advance()?;
        cursor.offset = offset;
        Ok(cursor)
    }
}

pub struct Cursor<'a> {
    store: &'a Store,
    next: u64,
    block: Arc<Vec<u8>>,
    offset: usize,
}

impl Cursor<'_> {
    fn advance(&mut self) -> io::Result<()> {
        let header = self.store.block(Extent { at: self.next, len: 2, is_packed: false }, 2)?;
        let word = number(&header, 0, 2) as u32;
        let extent = Extent { at: self.next + 2, len: word & 0x7FFF, is_packed: word & 0x8000 == 0 };
        (self.block, self.offset) = (self.store.block(extent, METADATA_BYTES)?, 0);
        self.next = extent.at + u64::from(extent.len);
        if self.block.is_empty() { Err(self.store.damaged("a block of its tables is empty")) } else { Ok(()) }
    }

    /// Memory grows only with what is really there, whatever `len` claims.
    pub fn take(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len.min(METADATA_BYTES));
        while bytes.len() < len {
            if self.offset == self.block.len() {
                self.advance()?;
            }
            let rest = self.block.get(self.offset..);
            let rest = rest.ok_or_else(|| self.store.damaged("an entry lies outside its block"))?;
            let count = rest.len().min(len - bytes.len());
            bytes.extend_from_slice(&rest[..count]);
            self.offset += count;
        }
        Ok(bytes)
    }
}

/// A little-endian number of up to 8 bytes, which the caller has read.
pub fn number(bytes: &[u8], at: usize, len: usize) -> u64 {
    let mut word = [0; 8];
    word[..len].copy_from_slice(&bytes[at..at + len]);
    u64::from_le_bytes(word)
}
