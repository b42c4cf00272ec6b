//! The SIF wrapper: a header, and a table of the objects that follow it.

use hpcdoctor_fs::File;

use super::Unreadable;
use crate::squashfs::number;

const HEADER_BYTES: u64 = 128;
const DESCRIPTOR_BYTES: u64 = 585;
/// Apptainer makes room for 48.
const MOST_DESCRIPTORS: u64 = 4096;
const PARTITION: u64 = 0x4004;
const OCI_INDEX: u64 = 0x400A;
const PRIMARY: u64 = 2;
const DATA: u64 = 3;
const OVERLAY: u64 = 4;

pub struct Sif {
    /// Where the root file system starts.
    pub start: u64,
    pub has_overlay: bool,
}

pub fn is_sif(head: &[u8]) -> bool {
    head.get(32..42) == Some(b"SIF_MAGIC\0")
}

pub fn read(file: &File) -> Result<Sif, Unreadable> {
    Unreadable::unless_whole(file, 0, HEADER_BYTES)?;
    let header = file.range(0, HEADER_BYTES)?;
    let (count, table_at) = (number(&header, 88, 8), number(&header, 96, 8));
    if count > MOST_DESCRIPTORS {
        return Err(Unreadable::Damaged(format!("its SIF header claims over {MOST_DESCRIPTORS} objects")));
    }
    Unreadable::unless_whole(file, table_at, count * DESCRIPTOR_BYTES)?;
    let table = file.range(table_at, count * DESCRIPTOR_BYTES)?;
    let objects =
        |kind| table.chunks(DESCRIPTOR_BYTES as usize).filter(move |it| it[4] != 0 && number(it, 0, 4) == kind);
    let partition = |role| objects(PARTITION).find(|it| number(it, 205, 4) == role);
    let Some(root) = partition(PRIMARY).or_else(|| partition(DATA)) else {
        return Err(match objects(OCI_INDEX).next() {
            Some(_) => Unreadable::Unsupported("it is an OCI-SIF".into()),
            None => Unreadable::Damaged("it holds no file system".into()),
        });
    };
    let start = number(root, 17, 8);
    Unreadable::unless_whole(file, start, number(root, 25, 8))?;
    match number(root, 201, 4) {
        1 => Ok(Sif { start, has_overlay: partition(OVERLAY).is_some() }),
        5 | 6 => Err(Unreadable::Unsupported("it is encrypted".into())),
        _ => Err(Unreadable::Unsupported("its file system is not SquashFS".into())),
    }
}
