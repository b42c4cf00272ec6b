//! Inodes and the listings of folders, as Linux's `fs/squashfs/squashfs_fs.h` lays them out.

use std::io;
use std::ops::Range;

use hpcdoctor_fs::Kind;

use super::store::{Cursor, Store, number};

const MOST_LINK_BYTES: usize = 4096;
const NO_FRAGMENT: u64 = 0xFFFF_FFFF;

pub struct Inode<'a> {
    pub number: u64,
    pub mode: u32,
    pub modified: i64,
    pub len: u64,
    pub body: Body,
    /// At a file's list of block sizes, or at a link's target.
    pub rest: Cursor<'a>,
}

pub enum Body {
    Folder { block: u64, offset: usize },
    File { start: u64, fragment: Option<(u64, usize)> },
    Symlink,
    Special,
}

impl<'a> Inode<'a> {
    /// `reference` is a block of the inode table at `table`, and in its low 16 bits an offset.
    pub fn read(store: &'a Store, table: u64, reference: u64) -> io::Result<Self> {
        let mut rest = store.metadata(table.saturating_add(reference >> 16), reference as u16 as usize)?;
        let header = rest.take(16)?;
        let kind = number(&header, 0, 2);
        let own = rest.take(match kind {
            1 | 2 => 16,
            8 => 24,
            9 => 40,
            3 | 10 => 8,
            4..=7 | 11..=14 => 0,
            _ => return Err(store.damaged("an inode is of no known kind")),
        })?;
        let field = |at, len| number(&own, at, len);
        let file = |start, index, offset| Body::File {
            start,
            fragment: (index != NO_FRAGMENT).then_some((index, offset as usize)),
        };
        let (len, body) = match kind {
            1 => (field(8, 2), Body::Folder { block: field(0, 4), offset: field(10, 2) as usize }),
            8 => (field(4, 4), Body::Folder { block: field(8, 4), offset: field(18, 2) as usize }),
            2 => (field(12, 4), file(field(0, 4), field(4, 4), field(8, 4))),
            9 => (field(8, 8), file(field(0, 8), field(28, 4), field(32, 4))),
            3 | 10 if field(4, 4) > MOST_LINK_BYTES as u64 => return Err(store.damaged("a symlink is too long")),
            3 | 10 => (field(4, 4), Body::Symlink),
            _ => (0, Body::Special),
        };
        // Images are mounted `nosuid`.
        let (mode, modified) = (number(&header, 2, 2) as u32 & 0o777, number(&header, 8, 4) as i64 * 1_000_000_000);
        Ok(Self { number: number(&header, 12, 4), mode, modified, len, body, rest })
    }

    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Folder { .. } => Kind::Folder,
            Body::File { .. } => Kind::File,
            Body::Symlink => Kind::Symlink,
            Body::Special => Kind::Special,
        }
    }
}

/// A folder's entries, sorted by name.
#[derive(Default)]
pub struct Listing {
    bytes: Vec<u8>,
    entries: Vec<(Range<u32>, Kind, u64)>,
}

impl Listing {
    /// `len` is the size in the folder's inode, which counts 3 bytes for `.` and `..`.
    pub fn read(store: &Store, at: u64, offset: usize, len: u64) -> io::Result<Self> {
        let bytes = match len.saturating_sub(3) as usize {
            0 => return Ok(Self::default()),
            len => store.metadata(at, offset)?.take(len)?,
        };
        let mut entries = entries(&bytes).ok_or_else(|| store.damaged("a folder's listing is garbled"))?;
        entries.sort_by_key(|(name, ..)| &bytes[name.start as usize..name.end as usize]);
        Ok(Self { bytes, entries })
    }

    fn name(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Kind)> {
        self.entries.iter().map(|(name, kind, _)| (self.name(name), *kind))
    }

    /// The reference to the entry's inode.
    pub fn find(&self, name: &[u8]) -> Option<u64> {
        let index = self.entries.binary_search_by(|(own, ..)| self.name(own).cmp(name)).ok()?;
        Some(self.entries[index].2)
    }
}

fn entries(bytes: &[u8]) -> Option<Vec<(Range<u32>, Kind, u64)>> {
    let (mut entries, mut at) = (Vec::new(), 0);
    while at < bytes.len() {
        let header = bytes.get(at..at + 12)?;
        at += 12;
        for _ in 0..=number(header, 0, 4) {
            let entry = bytes.get(at..at + 8)?;
            let (start, end) = (at + 8, at + 9 + number(entry, 6, 2) as usize);
            // Such a name would lead whoever lists the folder somewhere else.
            bytes.get(start..end).filter(|name| !name.contains(&b'/') && !matches!(*name, b"." | b".."))?;
            let kind = match number(entry, 4, 2) {
                1 | 8 => Kind::Folder,
                2 | 9 => Kind::File,
                3 | 10 => Kind::Symlink,
                _ => Kind::Special,
            };
            entries.push((start as u32..end as u32, kind, number(header, 4, 4) << 16 | number(entry, 0, 2)));
            at = end;
        }
    }
    Some(entries)
}
