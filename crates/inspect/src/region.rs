//! A stretch of a file or of unpacked bytes, with a bound on the work that one file can cause.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use hpcdoctor_fs::{File, Metadata};

/// The most that is held in memory as one piece: a table, or one unpacked image.
const MOST_PIECE_BYTES: u64 = 512 << 20;
/// Libraries with many source files and targets have some ten thousand.
const MOST_IMAGES: u64 = 250_000;
/// Bytes read and unpacked may total this much, and [`MOST_EXPANSION`] times the file's length besides.
const BASE_ALLOWANCE: u64 = 256 << 20;
/// Bundles of many similar targets shrink to a few percent of their size.
const MOST_EXPANSION: u64 = 256;
/// Small reads cost time too.
const COST_OF_A_READ: u64 = 1024;
const LARGEST_CHUNK: u64 = 128 << 10;
const LONGEST_STRING: usize = 16 << 10;

pub fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

fn cut_short() -> io::Error {
    invalid("cut short or damaged: a part of it lies past its end")
}

#[derive(Clone)]
pub struct Region {
    file: File,
    /// From the start of the file, or of the unpacked bytes.
    pub start: u64,
    pub len: u64,
    allowance: Arc<Allowance>,
}

/// What is left for the whole file.
struct Allowance {
    bytes: AtomicU64,
    images: AtomicU64,
}

impl Region {
    pub fn of(file: &File) -> Self {
        let len = file.metadata.len;
        let bytes = BASE_ALLOWANCE.saturating_add(len.saturating_mul(MOST_EXPANSION));
        let allowance = Arc::new(Allowance { bytes: bytes.into(), images: MOST_IMAGES.into() });
        Self { file: file.clone(), start: 0, len, allowance }
    }

    /// Bytes that were unpacked from this region.
    pub fn holding(&self, bytes: Vec<u8>) -> Self {
        let len = bytes.len() as u64;
        let file = File::new(bytes, Metadata { len, ..self.file.metadata });
        Self { file, start: 0, len, allowance: self.allowance.clone() }
    }

    pub fn part(&self, offset: u64, len: u64) -> io::Result<Self> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(cut_short());
        }
        Ok(Self { start: self.start + offset, len, ..self.clone() })
    }

    pub fn rest(&self, offset: u64) -> io::Result<Self> {
        self.part(offset, self.len.saturating_sub(offset))
    }

    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        let cost = bytes.saturating_add(COST_OF_A_READ);
        let left = self.allowance.bytes.update(Relaxed, Relaxed, |left| left.saturating_sub(cost)).checked_sub(cost);
        left.map(drop).ok_or_else(|| invalid(format!("it unpacks to more than {MOST_EXPANSION} times its size")))
    }

    pub fn count_image(&self) -> io::Result<()> {
        let left = self.allowance.images.try_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        left.map(drop).map_err(|_| invalid(format!("it has more than the limit of {MOST_IMAGES} GPU images")))
    }

    /// Takes account of bytes that are about to be held in memory.
    pub fn reserve(&self, bytes: u64) -> io::Result<()> {
        if bytes > MOST_PIECE_BYTES {
            return Err(invalid(format!("a part of it is larger than the limit of {} MiB", MOST_PIECE_BYTES >> 20)));
        }
        self.spend(bytes)
    }

    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        self.reserve(self.len)?;
        self.file.range(self.start, self.len)
    }

    /// The first `most` bytes, or all of fewer.
    pub fn head(&self, most: u64) -> io::Result<Vec<u8>> {
        self.part(0, most.min(self.len))?.bytes()
    }

    pub fn reader(&self) -> impl Read + use<> {
        self.file.reader(self.start).take(self.len)
    }

    /// Where the first of `needles` lies from `offset` on. It is cheapest when that is close.
    pub fn find(&self, mut offset: u64, needles: &Needles) -> io::Result<Option<u64>> {
        // Bundles start on pages, and a read of up to one page is served from those that were read ahead.
        let mut size = 4096;
        while offset < self.len {
            let chunk = self.rest(offset)?.head(size)?;
            if let Some(found) = needles.0.find(&chunk) {
                return Ok(Some(offset + found.start() as u64));
            }
            offset += size - needles.0.max_pattern_len() as u64;
            size = (size * 4).min(LARGEST_CHUNK);
        }
        Ok(None)
    }

    /// The distinct C strings in `stream`, which comes from this region, that hold one of `needles`.
    pub fn strings_in(&self, mut stream: impl Read, needles: &Needles, most: usize) -> io::Result<Vec<String>> {
        let (mut found, mut buffer) = (Vec::new(), Vec::with_capacity(LARGEST_CHUNK as usize + LONGEST_STRING));
        loop {
            let count = stream.by_ref().take(LARGEST_CHUNK).read_to_end(&mut buffer)? as u64;
            self.spend(count)?;
            let last_end = memchr::memrchr(0, &buffer).filter(|end| buffer.len() - end < LONGEST_STRING);
            let whole = &buffer[..last_end.filter(|_| count == LARGEST_CHUNK).unwrap_or(buffer.len())];
            let mut rest = whole;
            while let Some(hit) = needles.0.find(rest).filter(|_| found.len() < most) {
                let start = memchr::memrchr(0, &rest[..hit.start()]).map_or(0, |end| end + 1);
                let end = memchr::memchr(0, &rest[hit.end()..]).map_or(rest.len(), |more| hit.end() + more);
                let string = String::from_utf8_lossy(&rest[start..end]).into_owned();
                if !found.contains(&string) {
                    found.push(string);
                }
                rest = &rest[end..];
            }
            if count < LARGEST_CHUNK || found.len() == most {
                return Ok(found);
            }
            buffer.drain(..whole.len());
        }
    }
}

pub struct Needles(AhoCorasick);

impl Needles {
    pub fn new(needles: &[impl AsRef<[u8]>]) -> Self {
        // The vectorised prefilter does the work, so the automaton that is quickest to build will do.
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::NoncontiguousNFA));
        Self(builder.build(needles).expect("the needles are few and short"))
    }
}

/// Little-endian fields of a header. One that lies past the end is zero.
pub trait Fields {
    fn array_at<const N: usize>(&self, offset: usize) -> [u8; N];
    /// The C string at `offset`.
    fn text_at(&self, offset: u64) -> &str;

    fn u8_at(&self, offset: usize) -> u8 {
        u8::from_le_bytes(self.array_at(offset))
    }

    fn u16_at(&self, offset: usize) -> u16 {
        u16::from_le_bytes(self.array_at(offset))
    }

    fn u32_at(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.array_at(offset))
    }

    fn u64_at(&self, offset: usize) -> u64 {
        u64::from_le_bytes(self.array_at(offset))
    }
}

impl Fields for [u8] {
    fn array_at<const N: usize>(&self, offset: usize) -> [u8; N] {
        self.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    fn text_at(&self, offset: u64) -> &str {
        let rest = self.get(offset as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(LONGEST_STRING)];
        let text = &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())];
        text.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

pub fn zstd_stream<R: Read>(packed: R) -> io::Result<impl Read + use<R>> {
    let mut decoder = zstd::Decoder::with_buffer(io::BufReader::with_capacity(16 << 10, packed))?.single_frame();
    // Clang widens the window to the whole bundle, beyond what a decoder accepts by default.
    decoder.window_log_max(31)?;
    Ok(decoder)
}
