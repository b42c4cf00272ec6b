//! Reading the tables that the dynamic section points to, in as few reads as their places allow.

use std::ops::Range;

use hpcdoctor_fs::File;
use object::elf::{self, DynamicTag};

use super::Unloadable;
use super::layout::Layout;
use crate::limits::MOST_TABLE_MIB;

/// Reads the tables that `tags` point to, and gives each one's range in the bytes.
///
/// Only the string table has a recorded size. Another ends where the next thing in the file starts.
pub(super) fn read_tables<const N: usize>(
    file: &File,
    layout: &Layout,
    tags: [DynamicTag; N],
    string_bytes: u64,
) -> Result<(Vec<u8>, [Range<usize>; N]), Unloadable> {
    let others = [elf::DT_HASH, elf::DT_RELA, elf::DT_REL, elf::DT_RELR, elf::DT_JMPREL, elf::DT_INIT];
    let starts: Vec<u64> = tags.iter().chain(&others).filter_map(|tag| Some(layout.place(*tag)?.start)).collect();
    let mut extents = Vec::new();
    for (slot, tag) in tags.into_iter().enumerate().filter(|(_, tag)| layout.value(*tag).is_some()) {
        let place = layout.place(tag).ok_or(Unloadable::Damaged("a table lies outside the file"))?;
        let next = starts.iter().copied().filter(|start| *start > place.start).fold(place.end, u64::min);
        // No table has many more bytes for a symbol than the symbol has in its name.
        let most = if tag == elf::DT_STRTAB {
            string_bytes
        } else {
            string_bytes.saturating_mul(24).saturating_add(1 << 16).min(next - place.start)
        };
        extents.push((slot, place.start..place.start + most.min(place.end - place.start)));
    }
    extents.sort_by_key(|(_, extent)| extent.start);

    let mut ranges = std::array::from_fn(|_| 0..0);
    let mut runs: Vec<(Range<u64>, usize)> = Vec::new();
    let mut total = 0;
    for (slot, extent) in extents {
        match runs.last_mut().filter(|(run, _)| extent.start <= run.end + 4096) {
            Some((run, _)) => run.end = run.end.max(extent.end),
            None => runs.push((extent.clone(), total)),
        }
        let (run, at) = &runs[runs.len() - 1];
        ranges[slot] = at + (extent.start - run.start) as usize..at + (extent.end - run.start) as usize;
        total = at + (run.end - run.start) as usize;
    }
    Unloadable::check_limit(total.div_ceil(1 << 20), MOST_TABLE_MIB, "MiB of symbol tables")?;
    let mut bytes = vec![0; total];
    for (run, at) in runs {
        file.fill(&mut bytes[at..at + (run.end - run.start) as usize], run.start)?;
    }
    Ok((bytes, ranges))
}
