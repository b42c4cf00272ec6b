//! The rank and the node that a message names as its own.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::leading_number;

const BEFORE_RANK: [&str; 7] = ["[Rank ", "(proc ", "[PE_", "(rank ", ": rank ", "process rank ", ": task "];
const BEFORE_HOST: [&str; 9] =
    ["srun: error: ", "slurmstepd-", " on host ", " on node ", " ON ", "] [", "<warn> ", "[", ""];

/// Where a message names its origin. Repeats of the message name theirs in the same way.
#[derive(Clone, Copy, Default)]
pub(crate) struct Naming {
    rank: Option<usize>,
    host: Option<usize>,
}

impl Naming {
    pub fn of(message: &[u8]) -> Self {
        Self {
            rank: (0..BEFORE_RANK.len()).find(|marker| rank_after(*marker, message).is_some()),
            host: (0..BEFORE_HOST.len()).find(|marker| host_after(*marker, message).is_some()),
        }
    }

    pub fn rank(self, message: &[u8]) -> Option<u32> {
        rank_after(self.rank?, message)
    }

    pub fn host(self, message: &[u8]) -> Option<&[u8]> {
        host_after(self.host?, message)
    }
}

fn rank_after(marker: usize, message: &[u8]) -> Option<u32> {
    static FINDERS: LazyLock<[Finder; 7]> = LazyLock::new(|| BEFORE_RANK.map(Finder::new));
    Some(leading_number(&message[FINDERS[marker].find(message)? + BEFORE_RANK[marker].len()..])?.0)
}

fn host_after(marker: usize, message: &[u8]) -> Option<&[u8]> {
    static FINDERS: LazyLock<[Finder; 9]> = LazyLock::new(|| BEFORE_HOST.map(Finder::new));
    let before = BEFORE_HOST[marker];
    let host_from = |at: usize| {
        let rest = &message[at + before.len()..];
        let host = host_at(rest)?;
        let after = &rest[host.len()..];
        // Open MPI, NCCL and UCX write `host:pid`.
        let has_pid = || Some(matches!(leading_number(after.strip_prefix(b":")?)?, (100.., [b']' | b':' | b' ', ..])));
        let is_host = match before {
            "] [" => after.starts_with(b"] - "),
            "[" => at == 0 && has_pid() == Some(true),
            "" => has_pid() == Some(true) && !host.contains(&b'.'),
            _ => true,
        };
        is_host.then_some(host)
    };
    if before.is_empty() { host_from(0) } else { FINDERS[marker].find_iter(message).find_map(host_from) }
}

/// The word that `text` starts with, if it could be a node's name.
pub(crate) fn host_at(text: &[u8]) -> Option<&[u8]> {
    let is_part = |byte: &&u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    let word = &text[..text.iter().take(100).take_while(is_part).count()];
    (word.first()?.is_ascii_lowercase() && word.iter().any(u8::is_ascii_digit)).then_some(word)
}

/// Slurm's `srun: error: nid001: tasks 0-3,8: …`.
pub(crate) struct Placement {
    pub host: Box<[u8]>,
    ranks: Box<[u8]>,
}

impl Placement {
    pub fn stated_in(message: &[u8]) -> Option<Self> {
        let rest = message.strip_prefix(b"srun: error: ")?;
        let host = host_at(rest)?;
        let rest = rest[host.len()..].strip_prefix(b": task")?;
        let ranks = rest.strip_prefix(b"s").unwrap_or(rest).split(|byte| *byte == b':').next()?.trim_ascii();
        Some(Self { host: host.into(), ranks: ranks.into() })
    }

    pub fn ranks(&self) -> impl Iterator<Item = RangeInclusive<u32>> {
        self.ranks.split(|byte| *byte == b',').filter_map(|range| {
            let (first, rest) = leading_number(range)?;
            Some(first..=rest.strip_prefix(b"-").and_then(leading_number).map_or(first, |(last, _)| last))
        })
    }
}
