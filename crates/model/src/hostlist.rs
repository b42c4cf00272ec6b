//! Host lists as Slurm and Flux write them: `nid[000001-000004,000009],uan01`.

use std::collections::{BTreeMap, BTreeSet};

/// Well above the node count of any machine.
const MOST_HOSTS: usize = 1 << 20;
const MOST_NAME_BYTES: usize = 255;
/// What `expand` takes, for the message of a refusal.
pub const FORM: &str = "a list such as a,b or node[01-04], of at most 1048576 hosts with names of at most 255 bytes";

/// Sorted numbers as `0-3,7`.
pub fn ranges(numbers: impl IntoIterator<Item = u64>) -> String {
    padded_ranges(&numbers.into_iter().collect(), 0)
}

fn padded_ranges(numbers: &BTreeSet<u64>, width: usize) -> String {
    let numbers: Vec<u64> = numbers.iter().copied().collect();
    let runs = numbers.chunk_by(|a, b| b - a == 1).map(|run| match run {
        [first, .., last] => format!("{first:0width$}-{last:0width$}"),
        _ => format!("{:0width$}", run[0]),
    });
    runs.collect::<Vec<_>>().join(",")
}

pub fn compress<S: AsRef<str>>(hosts: impl IntoIterator<Item = S>) -> String {
    let mut groups: BTreeMap<(String, usize), BTreeSet<u64>> = BTreeMap::new();
    for host in hosts {
        let host = host.as_ref();
        let stem = host.trim_end_matches(|c: char| c.is_ascii_digit());
        match host[stem.len()..].parse() {
            Ok(number) => _ = groups.entry((stem.into(), host.len() - stem.len())).or_default().insert(number),
            Err(_) => _ = groups.entry((host.into(), 0)).or_default(),
        }
    }
    let groups = groups.iter().map(|((stem, width), numbers)| match numbers.len() {
        0 | 1 => format!("{stem}{}", padded_ranges(numbers, *width)),
        _ => format!("{stem}[{}]", padded_ranges(numbers, *width)),
    });
    groups.collect::<Vec<_>>().join(",")
}

/// `None` if the list is malformed or past the limits.
pub fn expand(list: &str) -> Option<Vec<String>> {
    let mut hosts = Vec::new();
    let mut stems = vec![String::new()];
    let mut rest = list.trim();
    loop {
        let (text, tail) = rest.split_at(rest.find([',', '[']).unwrap_or(rest.len()));
        if stems.iter().any(|stem| stem.len() + text.len() > MOST_NAME_BYTES) {
            return None;
        }
        stems.iter_mut().for_each(|stem| stem.push_str(text));
        if let Some(tail) = tail.strip_prefix('[') {
            let (inside, after) = tail.split_once(']')?;
            let numbers = expand_ranges(inside, MOST_HOSTS.checked_sub(hosts.len())? / stems.len())?;
            stems = stems.iter().flat_map(|stem| numbers.iter().map(move |n| format!("{stem}{n}"))).collect();
            rest = after;
            continue;
        }
        hosts.extend(stems.into_iter().filter(|host| !host.is_empty()));
        stems = vec![String::new()];
        match tail.strip_prefix(',') {
            Some(after) => rest = after,
            None => return Some(hosts),
        }
    }
}

fn expand_ranges(text: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last) = (first.len(), first.parse::<u64>().ok()?, last.parse::<u64>().ok()?);
        if last.checked_sub(first)? >= (most - numbers.len()) as u64 || width > 20 {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_survives_the_round_trip() {
        let list = "login,nid[000001-000003,000009],uan01";
        assert_eq!(expand(list).unwrap().len(), 6);
        assert_eq!(compress(expand(list).unwrap()), list);
        assert_eq!(expand("r[1-2]n[8-9]").unwrap(), ["r1n8", "r1n9", "r2n8", "r2n9"]);
    }

    #[test]
    fn absurd_lists_are_refused() {
        let long_names = format!("n[0-999]{}", "x".repeat(300));
        for list in ["n[1-", "n[3-1]", "n[0-99999999999]", "n[0-9999]x[0-9999]", &long_names] {
            assert_eq!(expand(list), None, "{list}");
        }
    }
}
