//! A log is handled in blocks of whole lines, which can be found again from their index alone.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3, memrchr3};

/// Small enough to stay in a core's cache from the read to the last pass.
pub(crate) const BLOCK: usize = 256 << 10;
/// How far past its nominal end a block may reach to finish a line.
pub(crate) const SLACK: usize = 8 << 10;
/// Of a longer line, patterns see this much on either side of the trigger.
const REACH: usize = 4 << 10;

/// The block in `raw`, which holds the log from `index * BLOCK`: `BLOCK + SLACK` bytes, or all that is left.
///
/// Where a line is too long to finish, both blocks get the slack, so that no message is cut in two.
pub(crate) fn bounds(index: usize, raw: &[u8]) -> Range<usize> {
    let line_end = |from: usize| Some(from + memchr(b'\n', raw.get(from..raw.len().min(from + SLACK))?)? + 1);
    let start = match index {
        0 if raw.starts_with(b"\xef\xbb\xbf") => 3,
        0 => 0,
        _ => line_end(0).unwrap_or(0),
    };
    start..line_end(BLOCK).unwrap_or(raw.len())
}

/// Takes terminal escape sequences out in place, turns the no-break spaces of text that was copied from
/// a web page into plain ones, and gives what is left.
pub(crate) fn clean(text: &mut [u8]) -> &[u8] {
    let plain_length = |text: &[u8]| memchr2(0x1b, 0xc2, text).unwrap_or(text.len());
    let mut kept = plain_length(text);
    let mut next = kept;
    while next < text.len() {
        let (dropped, spared) = match text[next..] {
            [0xc2, 0xa0, ..] => {
                text[next + 1] = b' ';
                (1, 1)
            }
            [0xc2, ..] => (0, 1),
            _ => (escape_length(&text[next..]), 0),
        };
        next += dropped;
        let length = spared + plain_length(&text[next + spared..]);
        text.copy_within(next..next + length, kept);
        (kept, next) = (kept + length, next + length);
    }
    &text[..kept]
}

/// Never takes in a newline, so a cut-off sequence cannot change the line numbers.
fn escape_length(text: &[u8]) -> usize {
    let with_final = |parameters: Range<u8>, from: usize| {
        let end = from + text[from..].iter().take_while(|byte| parameters.contains(byte)).count();
        end + usize::from(matches!(text.get(end), Some(0x30..0x7f)))
    };
    match text.get(1) {
        Some(b'[') => with_final(0x20..0x40, 2),
        Some(b']') => {
            let end = 2 + text[2..].iter().take_while(|byte| **byte >= b' ').count();
            end + usize::from(text.get(end) == Some(&7))
        }
        _ => with_final(0x20..0x30, 1),
    }
}

/// The line around `at`. A carriage return or a NUL ends one too, though only newlines are counted.
pub(crate) fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let from = at.saturating_sub(REACH);
    let start = memrchr3(b'\n', b'\r', 0, &text[from..at]).map_or(from, |found| from + found + 1);
    start..end_of_line(text, at)
}

fn end_of_line(text: &[u8], at: usize) -> usize {
    let rest = &text[at..text.len().min(at + REACH)];
    at + memchr3(b'\n', b'\r', 0, rest).unwrap_or(rest.len())
}

/// The first line that is not empty from `at` on.
pub(crate) fn line_from(text: &[u8], at: usize) -> Option<Range<usize>> {
    let start = at + text[at..].iter().position(|byte| !is_break(*byte))?;
    Some(start..end_of_line(text, start))
}

/// The last line that is not empty before `at`.
pub(crate) fn line_before(text: &[u8], at: usize) -> Option<Range<usize>> {
    let end = text[..at].iter().rposition(|byte| !is_break(*byte))? + 1;
    Some(line_around(&text[..end], end))
}

fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | 0)
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
