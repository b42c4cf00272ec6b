//! What error numbers, signals and exit statuses mean.

use std::collections::BTreeSet;

/// Rows of table, number, name and meaning.
const CODES: &str = include_str!("../../../data/codes.tsv");

fn rows(table: &str) -> impl Iterator<Item = Vec<&'static str>> {
    CODES.lines().filter_map(move |row| Some(row.strip_prefix(table)?.strip_prefix('\t')?.split('\t').collect()))
}

pub(crate) fn tables() -> BTreeSet<&'static str> {
    CODES.lines().filter(|row| !row.starts_with('#')).filter_map(|row| Some(row.split_once('\t')?.0)).collect()
}

/// `-22` in table `errno` is "-22 (EINVAL, invalid argument)". The sign does not matter.
pub fn decode(table: &str, code: &str) -> Option<String> {
    let number = code.trim_start_matches('-');
    rows(table).find_map(|row| match row[..] {
        [listed, "", meaning] if listed == number => Some(format!("{code} ({meaning})")),
        [listed, name, meaning] if listed == number => Some(format!("{code} ({name}, {meaning})")),
        [_, name, meaning] if name == code => Some(format!("{code} ({meaning})")),
        _ => None,
    })
}
