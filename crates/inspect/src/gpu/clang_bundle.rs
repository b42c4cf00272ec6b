//! Clang's offload bundles, plain and compressed: <https://clang.llvm.org/docs/ClangOffloadBundler.html>.

use std::io::{self, BufReader, Read};

use super::walk::Unpacked;
use super::{Image, image};
use crate::region::{Fields, Region, invalid, zstd_stream};
use crate::{Depth, Target};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_MAGIC: &[u8] = b"CCOB";

const MOST_ENTRIES: u64 = 4096;
const LONGEST_ID: u64 = 1024;

struct Entry {
    offset: u64,
    size: u64,
    /// `None` for the host's entry.
    target: Option<Target>,
}

/// The entries in the order of their content, and the length of the table.
fn read_table(stream: &mut impl Read) -> io::Result<(Vec<Entry>, u64)> {
    let damaged = || invalid("the table of a bundle is damaged");
    let mut fill = |len: u64| {
        let mut bytes = vec![0; len as usize];
        stream.read_exact(&mut bytes).map(|()| bytes).map_err(|_| damaged())
    };
    let (header, mut entries, mut len) = (fill(32)?, Vec::new(), 32);
    if !header.starts_with(MAGIC) {
        return Err(damaged());
    }
    if header.u64_at(24) > MOST_ENTRIES {
        return Err(invalid(format!("a bundle is damaged, or has more than the limit of {MOST_ENTRIES} targets")));
    }
    for _ in 0..header.u64_at(24) {
        let fields = fill(24)?;
        let id = fill(Some(fields.u64_at(16)).filter(|len| *len <= LONGEST_ID).ok_or_else(damaged)?)?;
        len += 24 + id.len() as u64;
        let target = Target::within(id.text_at(0));
        if target.is_none() && !id.starts_with(b"host-") && fields.u64_at(8) > 0 {
            return Err(invalid(format!("the target of {} is not known", id.text_at(0))));
        }
        entries.push(Entry { offset: fields.u64_at(0), size: fields.u64_at(8), target });
    }
    entries.sort_by_key(|entry| entry.offset);
    Ok((entries, len))
}

pub fn read(bundle: &Region, depth: Depth) -> io::Result<Unpacked> {
    let (entries, mut len) = read_table(&mut BufReader::with_capacity(1024, bundle.reader()))?;
    let mut images = Vec::new();
    for Entry { offset, size, target } in entries {
        let content = bundle.part(offset, size)?;
        len = len.max(offset + size);
        if target.is_some() {
            images.extend(image::read(&content, target, depth)?);
        }
    }
    Ok((images, len))
}

pub fn is_compressed(head: &[u8]) -> bool {
    head.starts_with(COMPRESSED_MAGIC) && (1..=0xff).contains(&head.u16_at(4)) && head.u16_at(6) <= 0xff
}

/// Unpacks as a stream, keeping only what `depth` needs of each image.
pub fn read_compressed(bundle: &Region, head: &[u8], depth: Depth) -> io::Result<Unpacked> {
    let (header_len, total) = match head.u16_at(4) {
        // The first version does not give its length; the next bundle is found by its magic.
        1 => (20, None),
        2 => (24, Some(head.u32_at(8).into())),
        3 => (32, Some(head.u64_at(8))),
        version => return Err(invalid(format!("version {version} of compressed bundles is not known"))),
    };
    let packed = bundle.part(0, total.unwrap_or(bundle.len))?.rest(header_len)?.reader();
    let mut stream: Box<dyn Read> = match head.u16_at(6) {
        0 => Box::new(flate2::read::ZlibDecoder::new(packed)),
        1 => Box::new(zstd_stream(packed)?),
        method => return Err(invalid(format!("compression method {method} is not known"))),
    };
    let (entries, mut position) = read_table(&mut stream)?;
    let mut images: Vec<Image> = Vec::new();
    for Entry { offset, size, target } in entries {
        let Some(target) = target else { continue };
        // One compilation made them all, so the first stands for the rest and they stay packed.
        if let Some(first) = images.first().filter(|_| depth == Depth::Quick) {
            bundle.count_image()?;
            images.push(Image { target, size, ..first.clone() });
            continue;
        }
        let gap = offset.checked_sub(position).ok_or_else(|| invalid("the images of a bundle overlap"))?;
        let wanted = if depth == Depth::Kernels { size } else { size.min(64) };
        bundle.spend(gap)?;
        bundle.reserve(wanted)?;
        io::copy(&mut stream.by_ref().take(gap), &mut io::sink())?;
        let mut content = Vec::with_capacity(wanted as usize);
        if (stream.by_ref().take(wanted).read_to_end(&mut content)? as u64) < wanted {
            return Err(invalid("a compressed bundle is cut short"));
        }
        position = offset + wanted;
        let image = image::read(&bundle.holding(content), Some(target), depth)?;
        images.extend(image.map(|image| Image { compressed: true, offset: None, size, ..image }));
    }
    Ok((images, total.unwrap_or(header_len)))
}
