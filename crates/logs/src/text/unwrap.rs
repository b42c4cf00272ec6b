//! Rejoins what Lmod, CMake and Spack wrap. An empty line stands in for each piece, so numbers stay.

use foldhash::HashMap;
use memchr::memmem;

use super::prefix;

/// One of these is in every block that has something to rejoin.
pub(crate) const MARKERS: [&str; 4] = ["Lmod has detected", "CMake Error", "CMake Warning", "found in build log"];
/// Too short to be a marker for the scan.
const SPACK_ERROR: &str = "  >> ";
/// CMake fills 77 columns.
const CMAKE_WIDTH: usize = 76;
const NARROWEST_TERMINAL: usize = 60;
/// A joined line must stay short enough for patterns to see it whole.
const LONGEST_JOINED: usize = 3000;

#[derive(Clone, Copy)]
enum Wrapper {
    Lmod,
    /// Text is indented by two more than the heading.
    CMake {
        indent: usize,
    },
    /// Pieces start in the column of the numbered line's text.
    Spack {
        column: usize,
    },
}

/// The line that the next one of the same rank may continue.
struct Open {
    wrapper: Wrapper,
    line: usize,
    /// The width of its last piece, or 0 after a paragraph's end.
    width: usize,
}

pub(crate) fn may_be_wrapped(line: &str) -> bool {
    line.contains(SPACK_ERROR) || line.contains(MARKERS[0])
}

/// Nothing if there is nothing to rejoin.
pub(crate) fn rejoin(block: &[u8]) -> Option<Vec<u8>> {
    // Each takes a pass over the block.
    let starts = [MARKERS[0], "CMake ", MARKERS[3], SPACK_ERROR];
    let mut markers = Vec::from_iter(starts.iter().flat_map(|start| memmem::find_iter(block, start.as_bytes())));
    markers.retain(|at| MARKERS.iter().chain(&[SPACK_ERROR]).any(|marker| block[*at..].starts_with(marker.as_bytes())));
    markers.sort_unstable();
    let (mut rejoined, mut copied, mut done) = (Vec::new(), 0, 0);
    for marker in markers {
        let Some(before) = block.get(done..marker) else { continue };
        let start = memchr::memrchr(b'\n', before).map_or(done, |end| done + end + 1);
        let (length, message) = rejoin_message(&block[start..]);
        done = start + length;
        if message != block[start..done] {
            rejoined.extend_from_slice(&block[copied..start]);
            rejoined.extend(message);
            copied = done;
        }
    }
    (copied > 0).then(|| {
        rejoined.extend_from_slice(&block[copied..]);
        rejoined
    })
}

/// How many bytes the message that `text` starts with has, and the message rejoined.
fn rejoin_message(text: &[u8]) -> (usize, Vec<u8>) {
    let mut lines: Vec<std::borrow::Cow<[u8]>> = Vec::new();
    let mut open: HashMap<Option<u32>, Open> = HashMap::default();
    let mut length = 0;
    for whole in text.split_inclusive(|byte| *byte == b'\n') {
        // Spack's heading opens nothing itself.
        if open.is_empty() && lines.len() > 1 {
            break;
        }
        length += whole.len();
        let raw = whole.strip_suffix(b"\n").unwrap_or(whole);
        let raw = raw.strip_suffix(b"\r").unwrap_or(raw);
        let mut parts = prefix::split(raw);
        // Spack's piece may start with what looks like a rank's label.
        if let Some(Open { wrapper: Wrapper::Spack { column }, .. }) = open.get(&None)
            && raw.get(..*column).is_some_and(|margin| margin.trim_ascii().is_empty())
        {
            parts.rank = None;
        }
        let message = parts.message;
        let column = raw.trim_ascii_end().len() - message.len();
        let started = starts(&raw[..column], message, parts.indent);
        // A label with no blank of its own, as Open MPI 4's, takes one of the two.
        let is_body = |heading: usize| (heading + 1..=heading + 2).contains(&parts.indent);
        let mut is_piece = false;
        if let Some(wrapper) = started {
            let width = if matches!(wrapper, Wrapper::CMake { .. }) { 0 } else { message.len() };
            open.insert(parts.rank, Open { wrapper, line: lines.len(), width });
        } else if let Some(last) = open.get_mut(&parts.rank) {
            let filled = last.width + 1 + message.iter().take_while(|byte| **byte != b' ').count();
            let piece = match last.wrapper {
                _ if message.is_empty() || lines[last.line].len() > LONGEST_JOINED => None,
                Wrapper::Lmod
                    if parts.indent == 0 && filled >= NARROWEST_TERMINAL && is_lmod_open(&lines[last.line]) =>
                {
                    Some([b" ", message].concat())
                }
                Wrapper::CMake { indent } if is_body(indent) && last.width > 0 && filled + 2 > CMAKE_WIDTH => {
                    Some([b" ", message].concat())
                }
                Wrapper::Spack { column: start } if column >= start && is_blank_before(raw, start) => {
                    Some(raw[start..].to_vec())
                }
                _ => None,
            };
            match (piece, last.wrapper) {
                // Several ranks without labels print each piece in turn.
                (Some(piece), _) if lines[last.line].ends_with(&piece) && lines.len() > last.line + 1 => {
                    is_piece = true
                }
                (Some(piece), _) => {
                    lines[last.line].to_mut().extend(piece);
                    (last.width, is_piece) = (message.len(), true);
                }
                (None, Wrapper::CMake { indent }) if message.is_empty() || parts.indent > indent => {
                    (last.line, last.width) = (lines.len(), if is_body(indent) { message.len() } else { 0 });
                }
                _ => _ = open.remove(&parts.rank),
            }
        } else {
            // A message is written at once, so only its copies on other ranks come between its pieces.
            open.clear();
        }
        lines.push(if is_piece { &[][..] } else { raw }.into());
    }
    let mut message = lines.join(&b'\n');
    message.extend(text[..length].last().filter(|byte| **byte == b'\n'));
    (length, message)
}

fn starts(prefixes: &[u8], message: &[u8], indent: usize) -> Option<Wrapper> {
    if message.starts_with(b"Lmod has detected") {
        return Some(Wrapper::Lmod);
    }
    let number_end = prefixes.trim_ascii_end().len();
    let before_number = prefixes[..number_end].iter().rposition(|byte| !byte.is_ascii_digit());
    if before_number.is_some_and(|at| at + 1 < number_end && prefixes[at] == b' ') && prefixes.len() >= number_end + 4 {
        // Shorter numbers are padded, so the text starts up to two columns later.
        let column = if prefixes.len() <= number_end + 6 { prefixes.len() } else { number_end + 4 };
        return Some(Wrapper::Spack { column });
    }
    (message.starts_with(b"CMake Error") || message.starts_with(b"CMake Warning")).then_some(Wrapper::CMake { indent })
}

/// Whether Lmod's sentence goes on, so that the next line is not another program's.
fn is_lmod_open(line: &[u8]) -> bool {
    !line.trim_ascii_end().ends_with(b".") && !line.trim_ascii_end().ends_with(b"\"")
}

fn is_blank_before(raw: &[u8], column: usize) -> bool {
    raw[column.saturating_sub(9)..column].iter().all(|byte| *byte == b' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rejoined(text: &str) -> String {
        String::from_utf8(rejoin(text.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn pieces_are_joined_and_lines_keep_their_numbers() {
        assert_eq!(
            rejoined("  >> 59    a.c:1: error: no fun\n           ction\n     60    next\n"),
            "  >> 59    a.c:1: error: no function\n\n     60    next\n"
        );
        assert_eq!(rejoined("  >> 59    no libz.so.1\n           1: gone\n"), "  >> 59    no libz.so.11: gone\n\n");
        let lmod = "Lmod has detected the following error: The following module(s) are";
        assert_eq!(rejoined(&format!("{lmod}\nunknown: \"x\"\n+ ls\n")), format!("{lmod} unknown: \"x\"\n\n+ ls\n"));
        assert_eq!(rejoin(format!("1: {lmod}\n2: step 1\n1: step 1\n").as_bytes()), None);
        let cmake =
            "CMake Error at a:1 (b):\n  Could not find a package configuration file provided by \"Kokkos\" with any";
        assert_eq!(rejoined(&format!("{cmake}\n  of these:\n\n    x\n")), format!("{cmake} of these:\n\n\n    x\n"));
    }
}
