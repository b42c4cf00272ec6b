//! Text on its way in from users' files, and on its way out into commands and sentences.

use std::borrow::Cow;
use std::fmt::Display;

/// The text of a file as a user saved it, without byte order mark and colour codes, and with LF line ends.
pub fn plain(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    anstream::adapter::strip_str(text.trim_start_matches('\u{feff}'))
        .to_string()
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

/// One bash word that stands for exactly `text`, and is safe to show on a terminal.
pub fn quote(text: &str) -> Cow<'_, str> {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "_-+=.,/:@%".contains(c);
    if !text.is_empty() && text.chars().all(is_bare) {
        text.into()
    } else if text.chars().any(is_unprintable) {
        format!("$'{}'", text.as_bytes().escape_ascii()).into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

/// A bash command line that runs exactly these words.
pub fn command_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| quote(word.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

/// `text` with what could steer a terminal spelled out, as in `\u{1b}`. Tabs and newlines stay.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let must_spell = |c: char| is_unprintable(c) && c != '\n' && c != '\t';
    if !text.contains(must_spell) {
        return text.into();
    }
    let spell = |c: char| if must_spell(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// Control characters, and those that reverse the direction of text.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// What follows the last slash of a path that is held as text.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether a shell takes `word` for the name of a variable.
pub fn is_variable_name(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// "a, b and c", or past `most` items "a, b and 7 more".
pub fn listing<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut words: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => words.push(format!("{more} more")),
    }
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// "1 file", "2 files", "3 libraries".
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) if !stem.ends_with(['a', 'e', 'o']) => format!("{count} {stem}ies"),
        _ => format!("{count} {noun}s"),
    }
}

/// The candidate that `typed` is most likely a slip for, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let most_edits = (typed.len() / 4).clamp(1, 3);
    let scored = candidates.into_iter().map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    scored.filter(|(edits, _)| *edits <= most_edits).min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bash_reads_a_quoted_word_back_unchanged() {
        let words = ["", "a b", "$HOME `id`", "it's", "~", "\u{1b}[2J'\\", "two\nlines", "é*"];
        let script = format!("printf '%s\\0' {}", command_line(words));
        let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
        assert_eq!(harmless(&script), script);
    }

    #[test]
    fn saved_text_comes_clean() {
        assert_eq!(plain(b"\xef\xbb\xbfa\t\x1b[1;31mb\x1b[0m\r\nc\r\n"), "a\tb\nc\n");
    }

    #[test]
    fn lists_read_as_english() {
        assert_eq!(listing(["a"], 2), "a");
        assert_eq!(listing(["a", "b", "c"], 3), "a, b and c");
        assert_eq!(listing(1..=9, 2), "1, 2 and 7 more");
        assert_eq!(counted(3, "library"), "3 libraries");
    }
}
