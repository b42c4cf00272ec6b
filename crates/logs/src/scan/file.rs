//! Opens a log: a plain file is scanned on a few threads, anything else as a stream.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use liblzma::read::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use super::stream::Scanner;
use super::survey::Survey;
use super::surveyor::Surveyor;
use crate::explainer::Explainer;
use crate::log::{Log, Store};
use crate::text::block::{self, BLOCK, SLACK};
use crate::text::unwrap;

/// Login nodes are shared, and memory's bandwidth allows little more.
const MOST_THREADS: usize = 4;
const LEAST_BLOCKS_OF_THREAD: usize = 16;
/// A shorter file is read once and kept.
const MOST_KEPT_BYTES: u64 = 32 << 10;
/// Twice what `xz -9` needs, and the same as zstd allows itself.
const MOST_XZ_MEMORY: u64 = 128 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const XZ: &[u8] = b"\xfd7zXZ\0";

impl Explainer<'_> {
    /// Scans a file, which may be compressed with gzip, zstd or xz. Evidence cites it by `path`.
    pub fn scan_path(&self, path: &Path) -> io::Result<Log> {
        self.scan(&path.display().to_string(), File::open(path)?, |_| Store::Path(path.into()))
    }

    /// The same for a file or pipe that is open already.
    pub fn scan_file(&self, name: &str, file: File) -> io::Result<Log> {
        self.scan(name, file, Store::File)
    }

    fn scan(&self, name: &str, mut file: File, store: impl FnOnce(File) -> Store) -> io::Result<Log> {
        let mut head = Vec::new();
        Read::by_ref(&mut file).take(8).read_to_end(&mut head)?;
        refuse_other_formats(&head)?;
        let metadata = file.metadata()?;
        let blocks = metadata.len().div_ceil(BLOCK as u64) as usize;
        let is_packed = [GZIP, ZSTD, XZ].iter().any(|magic| head.starts_with(magic));
        if metadata.is_file()
            && metadata.len() > MOST_KEPT_BYTES
            && !is_packed
            && file.stream_position()? == head.len() as u64
        {
            return Ok(Log::new(name.into(), self.survey_file(&file, blocks)?, store(file)));
        }
        let whole = head.chain(file);
        let mut scanner = Scanner::new(self, name);
        let read = match &head {
            head if head.starts_with(GZIP) => scanner.feed_from(flate2::read::MultiGzDecoder::new(whole)),
            head if head.starts_with(ZSTD) => scanner.feed_from(zstd::Decoder::new(whole)?),
            head if head.starts_with(XZ) => {
                let stream = Stream::new_stream_decoder(MOST_XZ_MEMORY, CONCATENATED)?;
                scanner.feed_from(XzDecoder::new_stream(whole, stream))
            }
            _ => scanner.feed_from(whole),
        };
        let mut log = scanner.finish();
        match read.map_err(naming_the_limit) {
            Err(error) if log.line_count() == 0 => return Err(error),
            Err(error) => log.cut_short = Some(error.to_string()),
            Ok(()) => {}
        }
        Ok(log)
    }

    /// Scans text that is already in memory.
    pub fn scan_text(&self, name: &str, text: impl AsRef<[u8]>) -> Log {
        let mut scanner = Scanner::new(self, name);
        scanner.feed(text.as_ref());
        scanner.finish()
    }

    fn survey_file(&self, file: &File, blocks: usize) -> io::Result<Survey> {
        let cores = if blocks < 2 * LEAST_BLOCKS_OF_THREAD {
            1
        } else {
            std::thread::available_parallelism().map_or(1, usize::from)
        };
        let threads = (blocks / LEAST_BLOCKS_OF_THREAD).clamp(1, cores.min(MOST_THREADS));
        let share =
            |thread: usize| self.survey_blocks(file, blocks * thread / threads..blocks * (thread + 1) / threads);
        std::thread::scope(|scope| {
            // Where no thread can be had, as under a tight process limit, this one does the work.
            let spawn = |thread| std::thread::Builder::new().spawn_scoped(scope, move || share(thread));
            let others = Vec::from_iter((1..threads).map(|thread| (thread, spawn(thread))));
            let mut survey = share(0)?;
            for (thread, other) in others {
                survey.append(other.map_or_else(|_| share(thread), |other| other.join().expect("a scan ends"))?);
            }
            Ok(survey)
        })
    }

    fn survey_blocks(&self, file: &File, blocks: Range<usize>) -> io::Result<Survey> {
        let mut surveyor = Surveyor::new(self);
        let mut buffer = vec![0; BLOCK + SLACK];
        for index in blocks {
            surveyor.scan(index, read_raw(file, index, &mut buffer)?);
        }
        Ok(surveyor.survey)
    }
}

/// liblzma and zstd each say in their own words that a file needs too large a window.
fn naming_the_limit(error: io::Error) -> io::Error {
    if !error.to_string().contains("memory") {
        return error;
    }
    let most = MOST_XZ_MEMORY >> 20;
    io::Error::other(format!(
        "unpacking it takes more than the limit of {most} MiB; unpack it into `hpcdoctor explain -`"
    ))
}

fn refuse_other_formats(head: &[u8]) -> io::Result<()> {
    let why = match head {
        [0x7f, b'E', b'L', b'F', ..] => "a program or core file, not a log; for a program, use `hpcdoctor check`",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', ..] => "compressed with bzip2; use `bzcat FILE | hpcdoctor explain -`",
        [b'P', b'K', 3, 4, ..] => "a zip archive; use `unzip -p FILE | hpcdoctor explain -`",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "saved as UTF-16; use `iconv -f UTF-16 FILE | hpcdoctor explain -`",
        _ => return Ok(()),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, why))
}

fn read_raw<'b>(file: &File, index: usize, buffer: &'b mut [u8]) -> io::Result<&'b mut [u8]> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], (index * BLOCK + filled) as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(&mut buffer[..filled])
}

/// A block again, as the scan saw it.
pub(crate) fn read_block(file: &File, index: usize, is_wrapped: bool) -> io::Result<Vec<u8>> {
    let mut buffer = vec![0; BLOCK + SLACK];
    let raw = read_raw(file, index, &mut buffer)?;
    let bounds = block::bounds(index, raw);
    let text = block::clean(&mut raw[bounds]);
    Ok(is_wrapped.then(|| unwrap::rejoin(text)).flatten().unwrap_or_else(|| text.to_vec()))
}
