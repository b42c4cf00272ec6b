//! `ld.so.cache`, as `elf/dl-cache.c` reads it.

use std::cmp::Ordering;
use std::ops::Range;

use crate::Architecture;

const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const NEW_MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const EXTENSION_MAGIC: u32 = 0xeaa4_2174;
/// In the upper half of an entry's capabilities: the lower half then numbers a `glibc-hwcaps` subfolder.
const NAMED_LEVEL: u32 = 1 << 30;

/// One that is missing or damaged has no entries, as for the real loader.
#[derive(Default)]
pub(super) struct Cache {
    bytes: Vec<u8>,
    entries: Range<usize>,
    entry_size: usize,
    /// Where the offsets of strings count from.
    strings: usize,
}

pub(super) struct Entry<'a> {
    pub path: &'a str,
    /// The `glibc-hwcaps` subfolder that it is in.
    pub level: Option<&'a str>,
    /// How many of the last folders of its path are older capability names, such as `haswell`.
    pub legacy_parts: usize,
}

impl Cache {
    pub fn parse(bytes: Vec<u8>) -> Self {
        let mut cache = Self { bytes, ..Self::default() };
        let old_end =
            cache.word(12).filter(|_| cache.bytes.starts_with(OLD_MAGIC)).map(|count| 16 + count as usize * 12);
        let new_start = old_end.map_or(0, |end| end.next_multiple_of(8));
        let is_new = cache.bytes.get(new_start..).is_some_and(|rest| rest.starts_with(NEW_MAGIC));
        (cache.entries, cache.entry_size, cache.strings) = match (cache.word(new_start + 20), old_end) {
            (Some(count), _) if is_new => (new_start + 48..new_start + 48 + count as usize * 24, 24, new_start),
            (_, Some(end)) => (16..end, 12, end),
            _ => return Self::default(),
        };
        if cache.entries.end <= cache.bytes.len() { cache } else { Self::default() }
    }

    /// The entries for `name`, in the cache's order.
    pub fn find(&self, name: &str, architecture: Architecture) -> Vec<Entry<'_>> {
        let start_of = |index: usize| self.entries.start + index * self.entry_size;
        let key = |index: usize| {
            self.word(start_of(index) + 4)
                .and_then(|offset| self.string(self.strings + offset as usize))
                .unwrap_or_default()
        };
        let count = self.entries.len().checked_div(self.entry_size).unwrap_or(0);
        // The entries are sorted from the highest name down.
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            if compare(key(middle), name.as_bytes()).is_gt() { low = middle + 1 } else { high = middle }
        }
        let equal = (low..count).take_while(|index| compare(key(*index), name.as_bytes()).is_eq());
        equal.filter_map(|index| self.entry(start_of(index), architecture)).collect()
    }

    pub fn all(&self, architecture: Architecture) -> impl Iterator<Item = Entry<'_>> {
        self.entries.clone().step_by(self.entry_size.max(1)).filter_map(move |at| self.entry(at, architecture))
    }

    fn entry(&self, at: usize, architecture: Architecture) -> Option<Entry<'_>> {
        let flags = flags_of(architecture);
        let text = |at| str::from_utf8(self.string(at)?).ok();
        let path = text(self.strings + self.word(at + 8)? as usize).filter(|_| self.word(at) == Some(flags))?;
        let (low, high) = if self.entry_size == 24 { (self.word(at + 16)?, self.word(at + 20)?) } else { (0, 0) };
        Some(match high & NAMED_LEVEL {
            0 => Entry { path, level: None, legacy_parts: (low.count_ones() + high.count_ones()) as usize },
            _ => Entry { path, level: Some(text(self.level_name(low)? as usize)?), legacy_parts: 0 },
        })
    }

    /// Unlike other strings, glibc counts this one from the start of the file, even in the compatible format.
    fn level_name(&self, number: u32) -> Option<u32> {
        let extension = self.word(self.strings + 32)? as usize;
        let sections = self.word(extension + 4).filter(|_| self.word(extension) == Some(EXTENSION_MAGIC))?;
        let levels = (0..sections.min(16) as usize)
            .map(|index| extension + 8 + index * 16)
            .find(|at| self.word(*at) == Some(1))?;
        self.word(self.word(levels + 8)? as usize + number as usize * 4)
    }

    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    fn string(&self, at: usize) -> Option<&[u8]> {
        let rest = self.bytes.get(at..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }
}

fn flags_of(architecture: Architecture) -> u32 {
    match architecture {
        Architecture::X86_64 => 0x0303,
        Architecture::AARCH64 => 0x0a03,
        Architecture::PPC64LE => 0x0503,
        _ => 0x0003,
    }
}

/// The content of a cache that has these files. Of namesakes, the loader takes the earlier.
pub fn cache_of(paths: &[String], architecture: Architecture) -> Vec<u8> {
    let name_start = |path: &str| path.rfind('/').map_or(0, |slash| slash + 1);
    let mut paths = Vec::from_iter(paths);
    paths.sort_by(|a, b| compare(&b.as_bytes()[name_start(b)..], &a.as_bytes()[name_start(a)..]));
    let mut bytes = [OLD_MAGIC, &[0], &(paths.len() as u32).to_le_bytes()].concat();
    let mut strings = Vec::new();
    for path in paths {
        let entry = [flags_of(architecture), (strings.len() + name_start(path)) as u32, strings.len() as u32];
        bytes.extend(entry.into_iter().flat_map(u32::to_le_bytes));
        strings.extend(path.bytes().chain([0]));
    }
    [bytes, strings].concat()
}

/// `_dl_cache_libcmp`: runs of digits compare as numbers, and above any other character.
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    fn tokens(name: &[u8]) -> impl Iterator<Item = (bool, i64)> {
        name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| match run[0].is_ascii_digit() {
            true => (
                true,
                run.iter().fold(0, |number: i64, digit| number.wrapping_mul(10).wrapping_add((digit - b'0').into())),
            ),
            false => (false, (run[0] as i8).into()),
        })
    }
    tokens(a).cmp(tokens(b))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_cache_gives_only_paths_that_are_in_it(
            edits in prop::collection::vec((0..4096usize, any::<u8>()), 0..8),
            kept in 0..400_000usize,
        ) {
            let mut bytes = std::fs::read("/etc/ld.so.cache").unwrap();
            edits.into_iter().for_each(|(at, byte)| bytes[at * at / 4096] = byte);
            bytes.truncate(kept);
            let cache = Cache::parse(bytes.clone());
            for entry in cache.find("libc.so.6", Architecture::X86_64) {
                prop_assert!(memchr::memmem::find(&bytes, entry.path.as_bytes()).is_some());
            }
        }
    }
}
