//! NVIDIA's fatbins. The layout is not published; the tests hold it against `cuobjdump`.

use std::io::{self, Read};

use hpcdoctor_fs::for_each_file;

use super::walk::Unpacked;
use super::{Image, ImageKind, image};
use crate::elf::Elf;
use crate::region::{Fields, Region, invalid, zstd_stream};
use crate::{Depth, Target};

/// With the format's version, 1, and the header's length, 16.
pub const MAGIC: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";

const HEADER_BYTES: u64 = 16;
const ENTRY_BYTES: u64 = 64;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;
/// A larger image is not unpacked just to learn the toolkit's version.
const MOST_BYTES_FOR_TOOLKIT: u64 = 1 << 20;
/// Larger images are unpacked one at a time, which bounds the memory.
const MOST_BYTES_SIDE_BY_SIDE: u64 = 16 << 20;
/// A cubin with no function in it is never larger.
const MOST_STUB_BYTES: u64 = 4096;

pub fn read(rest: &Region, depth: Depth, mut ask_toolkit: bool) -> io::Result<Unpacked> {
    let entries = rest.part(HEADER_BYTES, rest.head(HEADER_BYTES)?.u64_at(8))?;
    let (mut images, mut unopened, mut offset) = (Vec::new(), Vec::new(), 0);
    while offset < entries.len {
        let entry = entries.rest(offset)?.head(ENTRY_BYTES)?;
        let header_len = Some(u64::from(entry.u32_at(4))).filter(|len| *len >= 48);
        let header_len = header_len.ok_or_else(|| invalid("an entry of a fatbin is damaged"))?;
        let stored = entries.part(offset + header_len, entry.u64_at(8))?;
        offset += header_len + stored.len;
        let Some(mut image) = describe(&entry, &stored) else { continue };
        rest.count_image()?;
        let (size, is_sass) = (stored.len.max(entry.u64_at(56)), image.kind == ImageKind::Sass);
        if images.is_empty() && is_sass && size <= MOST_STUB_BYTES {
            image.is_empty = unpack(&entry, &stored, image.kind)?.is_some_and(|cubin| has_no_functions(&cubin));
        }
        let wants_kernels = is_sass && depth == Depth::Kernels;
        if wants_kernels && !ask_toolkit && size <= MOST_BYTES_SIDE_BY_SIDE {
            unopened.push((images.len(), entry, stored));
        } else if wants_kernels || ask_toolkit && size <= MOST_BYTES_FOR_TOOLKIT {
            image = opened(image, &entry, &stored, depth)?;
            ask_toolkit &= image.toolkit.is_none();
        }
        images.push(image);
    }
    let open =
        |(at, entry, stored): &(usize, Vec<u8>, Region)| (*at, opened(images[*at].clone(), entry, stored, depth));
    for (at, image) in for_each_file(&unopened, open) {
        images[at] = image?;
    }
    Ok((images, HEADER_BYTES + entries.len))
}

fn opened(mut image: Image, entry: &[u8], stored: &Region, depth: Depth) -> io::Result<Image> {
    if let Some(content) = unpack(entry, stored, image.kind)? {
        image::open_nvidia(&mut image, &content, depth)?;
    }
    Ok(image)
}

fn has_no_functions(cubin: &Region) -> bool {
    Elf::parse(cubin).is_ok_and(|elf| !elf.sections.iter().any(|section| elf.name(section).starts_with(".text")))
}

fn describe(entry: &[u8], stored: &Region) -> Option<Image> {
    let (kind, prefix) = match entry.u16_at(0) {
        1 => (ImageKind::Ptx, "compute"),
        2 | 16 => (ImageKind::Sass, "sm"),
        8 => (ImageKind::Bitcode, "lto"),
        _ => return None,
    };
    let flags = entry.u64_at(40);
    let suffix = match () {
        () if flags & ARCHITECTURE_SPECIFIC != 0 => "a",
        // All SASS runs throughout its family, so only PTX is narrowed by this.
        () if flags & FAMILY_SPECIFIC != 0 && kind != ImageKind::Sass => "f",
        () => "",
    };
    Some(Image {
        ptx_version: (kind == ImageKind::Ptx).then(|| format!("{}.{}", entry.u16_at(26), entry.u16_at(24))),
        compressed: entry.u32_at(16) != 0,
        ..Image::new(Target::parse(&format!("{prefix}_{}{suffix}", entry.u32_at(28))), kind, stored)
    })
}

/// `None` for content that is encoded in some other way.
fn unpack(entry: &[u8], stored: &Region, kind: ImageKind) -> io::Result<Option<Region>> {
    let (flags, packed_len, len) = (entry.u64_at(40), u64::from(entry.u32_at(16)), entry.u64_at(56));
    if packed_len == 0 {
        return Ok(Some(stored.clone()));
    }
    // NVIDIA's own libraries have entries with a key, which are not plain streams.
    if kind == ImageKind::Bitcode || flags & (LZ4 | ZSTD) == 0 || entry.u64_at(48) != 0 {
        return Ok(None);
    }
    stored.reserve(len)?;
    let packed = stored.part(0, packed_len)?;
    let mut content = vec![0; len as usize];
    let filled = match flags & LZ4 {
        0 => io::copy(&mut zstd_stream(packed.reader())?.take(len), &mut &mut content[..])? as usize,
        _ => lz4_flex::block::decompress_into(&packed.bytes()?, &mut content).map_err(|it| invalid(it.to_string()))?,
    };
    content.truncate(filled);
    Ok(Some(stored.holding(content)))
}
