//! The names that mark a secret, and the values that follow them in text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// These mark a secret's name wherever they stand in it.
const STEMS: &str = "secret password passwd passphrase sshpass credential apikey accesskey authkey privatekey \
    authorization cookie webhook";
/// These do so only as the last word.
const LAST_WORDS: [&str; 5] = ["key", "pass", "pw", "auth", "pat"];
/// A shorter value would be found in too many innocent places.
pub const SHORTEST_SECRET: usize = 6;

/// A shell word with all its quoted parts, or the rest of a line that was cut inside quotes.
pub const VALUE: &str = r#"(?<value>(?:\\["']|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"'])+|["'][^\n]*)"#;
static AFTER_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let separator = r#"(?<sign>["'\]\\]*[ \t]*(?:=>?|:=?)|["'],|[ \t>])[ \t]*"#;
    Regex::new(&format!("^{separator}{VALUE}")).expect("the tests use it")
});

pub fn is_secret_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let joined = lower.replace(['_', '-', '.'], "");
    let words = || lower.split(['_', '-', '.']);
    let last = words().next_back().unwrap_or_default();
    STEMS.split(' ').any(|stem| joined.contains(stem))
        || LAST_WORDS.contains(&last)
        || name.ends_with("Key")
        || last.ends_with("token")
        || name.ends_with("_SIGNATURE")
        || (last == "pwd" && lower != "pwd")
        || words().any(|word| word == "token" || word == "jwt")
}

/// Where the values stand that follow a secret's name, in order.
pub fn named_values(text: &str) -> Vec<Range<usize>> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let (mut values, mut at) = (Vec::new(), 0);
    while let Some(start) = text[at..].find(is_in_name).map(|skipped| at + skipped) {
        at = text[start..].find(|c| !is_in_name(c)).map_or(text.len(), |length| start + length);
        let (before, name, after) = (&text[..start], &text[start..at], &text[at..]);
        let is_folder = after.starts_with('/') || after.starts_with(":/");
        let is_exception = name.ends_with("Error") || name.ends_with("Exception");
        if after.is_empty() || is_folder || is_exception || !is_secret_name(name) {
            continue;
        }
        let Some(found) = AFTER_NAME.captures(after) else { continue };
        let value = found.name("value").expect("the pattern has it");
        let sign = found["sign"].trim_start();
        // As in `PASS gfx90a` and `missing key rocm-6.2.4`.
        let is_just_a_word = sign.is_empty() && ["pass", "key"].iter().any(|word| name.eq_ignore_ascii_case(word));
        let is_telling = !is_just_a_word && is_no_word(bare(value.as_str()), sign == ":");
        if is_assignment(before, name, &found["sign"], after) || is_telling {
            values.push(at + value.start()..at + value.end());
            at += value.end();
        }
    }
    values
}

/// Whether the name is surely given its value here. In `during RTL pass: expand` and `Token::next` it is not.
fn is_assignment(before: &str, name: &str, sign: &str, after: &str) -> bool {
    let is_spaced = || after[sign.len()..].starts_with([' ', '\t']);
    let is_common_word = LAST_WORDS.iter().chain(&["token"]).any(|word| name.eq_ignore_ascii_case(word));
    let is_in_prose = || is_common_word && before.trim_end_matches(' ').ends_with(char::is_alphabetic);
    // Not `secret.c:12` or `Password::check`.
    let is_joined = || !is_common_word && !name.contains('.') && after[sign.len()..].starts_with(char::is_alphabetic);
    match sign.trim_start() {
        ":" => (is_spaced() || is_joined()) && !before.ends_with('/') && !name.contains(".so") && !is_in_prose(),
        "=>" => !name.contains(".so"),
        "" | "'," | "\"," => name.starts_with('-') || before.trim_end_matches([' ', '(', '"']).ends_with("setenv"),
        ">" => before.ends_with('<') && !is_spaced() && !LAST_WORDS.contains(&&*name.to_ascii_lowercase()),
        _ => true,
    }
}

/// A value without the quotes and punctuation around it.
pub fn bare(value: &str) -> &str {
    value.trim_matches(['"', '\'', '\\', ',', ';', ')', ']', '}'])
}

/// Neither a word, a path, a small number nor a place in a source.
fn is_no_word(value: &str, follows_colon: bool) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_mixed = digits > 0 && value.len() >= SHORTEST_SECRET && value.contains(char::is_alphabetic);
    let has_capitals_in_a_row = || value.as_bytes().windows(3).any(|run| run.iter().all(u8::is_ascii_uppercase));
    let is_jumbled =
        follows_colon && value.len() >= 12 && value.contains(char::is_lowercase) && has_capitals_in_a_row();
    (is_mixed || is_jumbled || digits >= 10) && !value.starts_with(['/', ':', '('])
}
