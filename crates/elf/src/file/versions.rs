//! The symbol versions that a file defines and needs.

use object::elf::{self, Verdaux, Verdef, Vernaux, Verneed};
use object::{LittleEndian as LE, pod};

use crate::limits::MOST_VERSIONS;

pub(super) const HIDDEN: u16 = 0x8000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version<'a> {
    pub name: &'a [u8],
    /// The library that it is needed from; `None` for one that the file defines.
    pub library: Option<&'a [u8]>,
    /// Its absence is only warned about.
    pub is_weak: bool,
    pub(crate) index: u16,
}

/// A [`Version`] with its names as offsets into the string table.
pub(super) struct Record {
    pub index: u16,
    pub name: u32,
    pub library: Option<u32>,
    pub is_weak: bool,
    /// Only this very version will do.
    pub is_hidden: bool,
    /// Names the file itself, and no symbol is of it.
    pub is_base: bool,
}

/// Stops at one more than the limit.
pub(super) fn parse(defined: &[u8], needed: &[u8]) -> Vec<Record> {
    let definitions = linked::<Verdef<LE>>(defined, |entry| entry.vd_next.get(LE)).filter_map(|(entry, bytes)| {
        let (name, _) = pod::from_bytes::<Verdaux<LE>>(bytes.get(entry.vd_aux.get(LE) as usize..)?).ok()?;
        let is_base = entry.vd_flags.get(LE).0 & elf::VER_FLG_BASE.0 != 0;
        let index = entry.vd_ndx.get(LE).0 & !HIDDEN;
        Some(Record { index, name: name.vda_name.get(LE), library: None, is_weak: false, is_hidden: false, is_base })
    });
    let needs = linked::<Verneed<LE>>(needed, |entry| entry.vn_next.get(LE)).flat_map(|(library, bytes)| {
        let versions = bytes.get(library.vn_aux.get(LE) as usize..).unwrap_or_default();
        linked::<Vernaux<LE>>(versions, |entry| entry.vna_next.get(LE)).map(|(entry, _)| Record {
            index: entry.vna_other.get(LE).0 & !HIDDEN,
            name: entry.vna_name.get(LE),
            library: Some(library.vn_file.get(LE)),
            is_weak: entry.vna_flags.get(LE).0 & elf::VER_FLG_WEAK.0 != 0,
            is_hidden: entry.vna_other.get(LE).0 & HIDDEN != 0,
            is_base: false,
        })
    });
    definitions.chain(needs).take(MOST_VERSIONS + 1).collect()
}

/// The entries of a list in which each gives the distance to the next, with the bytes from each on.
fn linked<T: pod::Pod>(bytes: &[u8], distance: fn(&T) -> u32) -> impl Iterator<Item = (&T, &[u8])> {
    let at = |bytes| Some((pod::from_bytes::<T>(bytes).ok()?.0, bytes));
    std::iter::successors(at(bytes), move |(entry, bytes)| match distance(entry) {
        0 => None,
        distance => at(bytes.get(distance as usize..)?),
    })
}
