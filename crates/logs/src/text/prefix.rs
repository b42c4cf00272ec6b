//! What launchers, CI systems and build drivers put in front of a program's own words.

use super::leading_number;

/// No real log stacks more, and a line of numbers should not be eaten whole.
const MOST_PREFIXES: usize = 5;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Prefixed<'t> {
    pub rank: Option<u32>,
    pub host: Option<&'t [u8]>,
    pub time: Option<&'t [u8]>,
    /// The blanks between the prefixes and the message.
    pub indent: usize,
    pub message: &'t [u8],
}

pub(crate) fn split(line: &[u8]) -> Prefixed<'_> {
    let mut parts = Prefixed::default();
    let mut rest = line.trim_ascii_end();
    for _ in 0..MOST_PREFIXES {
        let text = rest.trim_ascii_start();
        match parts.take(text, rest.len() - text.len()) {
            Some(after) => rest = after.strip_prefix(b" ").unwrap_or(after),
            None => break,
        }
    }
    parts.message = rest.trim_ascii_start();
    parts.indent = rest.len() - parts.message.len();
    parts
}

impl<'t> Prefixed<'t> {
    /// What follows one prefix.
    fn take(&mut self, text: &'t [u8], indent: usize) -> Option<&'t [u8]> {
        let mut ranked = |(rank, rest): (u32, &'t [u8])| {
            // The outermost label is the launcher's, and so is unique in the job.
            self.rank.get_or_insert(rank);
            rest
        };
        match text.first()? {
            b'0'..=b'9' => slurm_label(text)
                .map(&mut ranked)
                .or_else(|| self.take_time(text))
                .or_else(|| spack_number(text).filter(|_| indent >= 2)),
            b'[' => bracketed_rank(text).map(&mut ranked).or_else(|| self.take_bracketed_time(text)),
            b'>' => spack_number(text.strip_prefix(b">> ")?.trim_ascii_start())
                .or_else(|| text.strip_prefix(b">> ").filter(|rest| !rest.starts_with(b">"))),
            b'#' => {
                // Docker: `#12 3.456 `.
                let seconds = leading_number(&text[1..])?.1.strip_prefix(b" ")?;
                blank_after(leading_number(leading_number(seconds)?.1.strip_prefix(b".")?)?.1)
            }
            b'(' => ray_label(text),
            b'A'..=b'Z' => self.take_time(text),
            b'a'..=b'z' => {
                // PALS: `host 3: `. pdsh: `host: `.
                let host = super::origin::host_at(text)?;
                let rest = match slurm_label(text[host.len()..].strip_prefix(b" ").unwrap_or_default()) {
                    Some(label) => ranked(label),
                    None if is_numbered_node(host) => blank_after(text[host.len()..].strip_prefix(b":")?)?,
                    None => return None,
                };
                self.host = Some(host);
                Some(rest)
            }
            _ => None,
        }
    }

    fn take_time(&mut self, text: &'t [u8]) -> Option<&'t [u8]> {
        let rest = after_time(text)?;
        let after = rest.strip_prefix(b":").or_else(|| rest.strip_prefix(b" -").and_then(blank_after));
        let after = blank_after(after.or_else(|| rest.strip_prefix(b" |")).unwrap_or(rest))?;
        self.time.get_or_insert(&text[..text.len() - rest.len()]);
        Some(after)
    }

    fn take_bracketed_time(&mut self, text: &'t [u8]) -> Option<&'t [u8]> {
        let inside = text[1..].trim_ascii_start();
        // The kernel's and UCX's are plain seconds.
        let rest = after_time(inside).or_else(|| after_form(inside, b"*.######"))?;
        let after = rest.strip_prefix(b"]")?;
        self.time.get_or_insert(&inside[..inside.len() - rest.len()]);
        Some(after.strip_prefix(b":").unwrap_or(after))
    }
}

fn blank_after(rest: &[u8]) -> Option<&[u8]> {
    rest.first().is_none_or(u8::is_ascii_whitespace).then_some(rest)
}

/// `nid001234` or `x1000c0s0b0n0.cluster`, but not a tool such as `cc1`, `f951` or `python3.11`.
fn is_numbered_node(host: &[u8]) -> bool {
    let name = host.split(|byte| *byte == b'.').next().unwrap_or(host);
    name.len() > 4
        && name.iter().filter(|byte| byte.is_ascii_digit()).count() >= 3
        && !host.ends_with(b".o")
        && !host.starts_with(b"slurmstepd-")
        && (name.len() == host.len() || host.iter().filter(|byte| **byte == b'.').count() > 1)
}

/// `12: `, as Slurm, Flux and CTest write it.
fn slurm_label(text: &[u8]) -> Option<(u32, &[u8])> {
    let (rank, rest) = leading_number(text)?;
    Some((rank, blank_after(rest.strip_prefix(b":")?)?))
}

/// `[3] `, Open MPI's `[1,3]<stderr>:` and torchrun's `[rank3]:`.
fn bracketed_rank(text: &[u8]) -> Option<(u32, &[u8])> {
    let inside = &text[1..];
    if let Some(number) = inside.strip_prefix(b"rank").or_else(|| inside.strip_prefix(b"default")) {
        let (rank, rest) = leading_number(number)?;
        return Some((rank, rest.strip_prefix(b"]:")?));
    }
    if let Some((rank, rest)) = leading_number(inside)
        && let Some(rest) = rest.strip_prefix(b"] ").or_else(|| (rest == b"]").then_some(&[][..]))
    {
        return Some((rank, rest));
    }
    let end = inside.iter().take(64).position(|byte| *byte == b']')?;
    let rest = &inside[end + 1..];
    let rest = rest.strip_prefix(b"<stderr>:").or_else(|| rest.strip_prefix(b"<stdout>:"))?;
    Some((leading_number(inside[..end].rsplit(|byte| *byte == b',').next()?)?.0, rest))
}

/// `(Trainer pid=123) `, as Ray and vLLM write it.
fn ray_label(text: &[u8]) -> Option<&[u8]> {
    let end = text.iter().take(100).position(|byte| *byte == b')')?;
    blank_after(&text[end + 1..]).filter(|_| text[..end].windows(4).any(|word| word == b"pid="))
}

/// The line number in Spack's excerpt of a build log, which four blanks or more follow.
fn spack_number(text: &[u8]) -> Option<&[u8]> {
    let rest = leading_number(text)?.1;
    rest.strip_prefix(b"   ").and_then(blank_after).or_else(|| rest.is_empty().then_some(rest))
}

fn after_time(text: &[u8]) -> Option<&[u8]> {
    if text.first()?.is_ascii_uppercase() {
        let in_utc = || after_form(text, b"Aaa Aaa _# ##:##:## AAA ####");
        return after_form(text, b"Aaa Aaa _# ##:##:## ####")
            .or_else(in_utc)
            .or_else(|| after_form(text, b"Aaa _# ##:##:##"));
    }
    let date = [b"####-##-##T", b"####-##-## ", b"####/##/## "].into_iter().find_map(|form| after_form(text, form));
    let Some(rest) = after_form(date.unwrap_or(text), b"##:##:##") else {
        // Flux counts seconds from the start.
        return after_form(text, b"*.###s").filter(|rest| rest.starts_with(b":"));
    };
    let rest = after_form(rest, b".*").or_else(|| after_form(rest, b",*")).unwrap_or(rest);
    let zones: [&[u8]; 5] = [b"Z", b"+##:##", b"-##:##", b"+####", b"-####"];
    Some(zones.into_iter().find_map(|zone| after_form(rest, zone)).unwrap_or(rest))
}

/// In `form`, `#` is a digit, `*` several, `_` a digit or a blank, `A` a capital and `a` a small letter.
fn after_form<'t>(mut text: &'t [u8], form: &[u8]) -> Option<&'t [u8]> {
    for wanted in form {
        let (byte, rest) = text.split_first()?;
        let fits = match wanted {
            b'#' | b'*' => byte.is_ascii_digit(),
            b'_' => byte.is_ascii_digit() || *byte == b' ',
            b'A' => byte.is_ascii_uppercase(),
            b'a' => byte.is_ascii_lowercase(),
            _ => byte == wanted,
        };
        if !fits {
            return None;
        }
        let more = if *wanted == b'*' { rest.iter().take_while(|byte| byte.is_ascii_digit()).count() } else { 0 };
        text = &rest[more..];
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_come_off() {
        let prefixes = [
            ("  12: ", Some(12)),
            ("[1,7]<stderr>:", Some(7)),
            ("[prterun-n1-55@1,7]<stdout>: ", Some(7)),
            ("[rank3]: ", Some(3)),
            ("5: [default1]:", Some(5)),
            ("[4] ", Some(4)),
            ("x1000c0s0b0n0.hsn.example.org 9: ", Some(9)),
            ("nid001234: ", None),
            ("2024-05-01T10:00:00.1234567Z ", None),
            ("[2024-05-01 10:00:00,123] 3: ", Some(3)),
            ("[15:36:56] ", None),
            ("Fri Mar  7 11:56:06 2025: ", None),
            ("61.065s: ", None),
            ("#12 3.456 ", None),
            ("  >> 599     ", None),
            ("     600    ", None),
        ];
        for (prefix, rank) in prefixes {
            let line = format!("{prefix}it broke\r");
            let parts = split(line.as_bytes());
            assert_eq!((parts.message, parts.rank), (&b"it broke"[..], rank), "{prefix}");
        }
    }

    #[test]
    fn a_message_keeps_its_own_start() {
        let messages = ["f951: Fatal", "cc1: error", "a001.c: In function", "[ 61%] Building", "3 errors", "12 | x"];
        let more = ["clang-14: error", "line 12: x", "[n1:123] PMIX", "python3.11: no", "slurmstepd-nid001234: error"];
        for message in messages.into_iter().chain(more) {
            assert_eq!(split(message.as_bytes()).message, message.as_bytes());
        }
    }
}
