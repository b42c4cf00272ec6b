//! LLVM's offload binaries, as `llvm/Object/OffloadBinary.h` lays them out: images, each with a map of strings that
//! names its target.

use std::io;

use super::walk::Unpacked;
use super::{Image, image};
use crate::region::{Fields, Region, invalid};
use crate::{Depth, Target};

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const ENTRY_BYTES: u64 = 40;
/// The flag of an entry that has no image.
const IS_METADATA: u32 = 1;
/// Only so much of a map is searched, and of a string read. Clang writes two or three short ones.
const MOST_STRINGS: u64 = 16;
const LONGEST_STRING: u64 = 256;

/// The images of other versions are still found, as bare ones.
pub fn is_known(head: &[u8]) -> bool {
    head.starts_with(MAGIC) && matches!(head.u32_at(4), 1 | 2)
}

pub fn read(rest: &Region, head: &[u8], depth: Depth) -> io::Result<Unpacked> {
    let binary = rest.part(0, head.u64_at(8))?;
    // Version 2 has several entries, and gives each string's length too.
    let (count, pair_bytes) = if head.u32_at(4) == 1 { (1, 16) } else { (head.u64_at(24), 24) };
    let entries = binary.part(head.u64_at(16), count.saturating_mul(ENTRY_BYTES))?.bytes()?;
    let mut images = Vec::new();
    for entry in entries.chunks_exact(ENTRY_BYTES as usize).filter(|entry| entry.u32_at(4) & IS_METADATA == 0) {
        images.extend(read_entry(&binary, entry, pair_bytes, depth)?);
    }
    Ok((images, binary.len))
}

fn read_entry(binary: &Region, entry: &[u8], pair_bytes: u64, depth: Depth) -> io::Result<Option<Image>> {
    let text = |offset| io::Result::Ok(binary.rest(offset)?.head(LONGEST_STRING)?.text_at(0).to_owned());
    let pairs = binary.part(entry.u64_at(8), entry.u64_at(16).min(MOST_STRINGS) * pair_bytes)?.bytes()?;
    let (mut arch, mut triple) = (String::new(), String::new());
    for pair in pairs.chunks_exact(pair_bytes as usize) {
        match &*text(pair.u64_at(0))? {
            "arch" => arch = text(pair.u64_at(8))?,
            "triple" => triple = text(pair.u64_at(8))?,
            _ => {}
        }
    }
    let image = image::read(&binary.part(entry.u64_at(24), entry.u64_at(32))?, Target::within(&arch), depth)?;
    if image.is_none() && !["x86_64", "aarch64", "powerpc"].iter().any(|host| triple.starts_with(host)) {
        return Err(invalid(format!("the image for `{triple}` names no GPU that is known")));
    }
    Ok(image)
}
