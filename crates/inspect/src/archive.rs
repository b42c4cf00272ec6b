//! The members of an `ar` archive, with GNU's and BSD's long names.

use std::io;

use crate::region::{Region, invalid};

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_BYTES: u64 = 60;
/// The largest static libraries have some ten thousand.
const MOST_MEMBERS: usize = 200_000;
/// More of a name is not kept.
const LONGEST_NAME: usize = 255;

pub fn is_archive(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

pub fn members(archive: &Region) -> io::Result<Vec<(String, Region)>> {
    let (mut members, mut long_names, mut offset) = (Vec::new(), Vec::new(), MAGIC.len() as u64);
    let damaged = || invalid("a damaged archive: a member's header cannot be read");
    while offset < archive.len {
        let header = archive.part(offset, HEADER_BYTES)?.bytes()?;
        let size: u64 = String::from_utf8_lossy(&header[48..58]).trim().parse().map_err(|_| damaged())?;
        let mut content = archive.part(offset + HEADER_BYTES, size)?;
        offset += HEADER_BYTES + size.next_multiple_of(2);
        let mut name = header[..16].trim_ascii_end().to_vec();
        let number_after = |prefix: &str| str::from_utf8(&name).ok()?.strip_prefix(prefix)?.parse::<u64>().ok();
        if name == b"//" {
            long_names = content.bytes()?;
            continue;
        } else if name == b"/" || name == b"/SYM64/" {
            continue;
        } else if let Some(start) = number_after("/") {
            let rest = long_names.get(start as usize..).ok_or_else(damaged)?;
            name = rest.iter().take(LONGEST_NAME).take_while(|byte| **byte != b'\n').copied().collect();
        } else if let Some(len) = number_after("#1/") {
            (name, content) = (content.head(len.min(LONGEST_NAME as u64))?, content.rest(len)?);
        }
        if members.len() == MOST_MEMBERS {
            return Err(invalid(format!("it has more than the limit of {MOST_MEMBERS} members; give some of them")));
        }
        members.push((String::from_utf8_lossy(&name).trim_end_matches(['/', '\0']).into(), content));
    }
    Ok(members)
}
