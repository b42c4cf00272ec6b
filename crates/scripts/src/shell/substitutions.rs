//! Respells what the parser misreads inside `$(…)`.
//!
//! It ends one at the first `)` that nothing has opened, so there a `case` gets patterns like `(a)`. It also minds
//! quotes and brackets in comments, so lines that hold only a comment are emptied.

use std::ops::Range;

use super::is_among;

/// Each `$(` that is never closed, as in a comment, costs a scan of all that follows.
const MOST_UNCLOSED: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Brackets,
    Quotes,
    /// Between `case` and `in`.
    Subject,
    BeforePattern,
    Pattern,
    Branch,
}

/// Bytes of the text, and what takes their place.
type Change = (Range<usize>, &'static str);

pub fn respelled(text: &str) -> String {
    let (mut result, mut copied, mut scanned, mut unclosed) = (String::new(), 0, 0, 0);
    for (at, _) in text.match_indices("$(") {
        if at < scanned || unclosed == MOST_UNCLOSED {
            continue;
        }
        let Some((end, changes)) = scan(text.as_bytes(), at + 2) else {
            unclosed += 1;
            continue;
        };
        for (old, new) in changes {
            result.extend([&text[copied..old.start], new]);
            copied = old.end;
        }
        scanned = end;
    }
    result + &text[copied..]
}

/// The end of the substitution whose commands start `at` this byte, and the changes that it needs.
fn scan(text: &[u8], mut at: usize) -> Option<(usize, Vec<Change>)> {
    let (mut open, mut changes, mut starts_command) = (vec![Inside::Brackets], Vec::new(), true);
    while let Some(inside) = open.last_mut() {
        let rest = text.get(at..)?;
        let up_to = |ends: &[u8]| rest[1..].iter().position(|byte| ends.contains(byte)).map(|index| index + 1);
        let is_word_start = b" \t\n;&|()".contains(&text[at - 1]);
        let mut length = 1;
        match (*inside, rest) {
            (_, []) => return None,
            (Inside::Quotes, [b'"', ..]) => _ = open.pop(),
            (Inside::Quotes, [b'\\', ..]) | (_, [b'\\', b'\n', ..]) => length = 2,
            (Inside::Quotes, [b'$', b'(', ..]) => {
                open.push(Inside::Brackets);
                (length, starts_command) = (2, true);
            }
            (Inside::Quotes, _) | (_, [b' ' | b'\t', ..]) => {}
            (_, [b'#', ..]) if is_word_start => {
                length = up_to(b"\n")?;
                let starts_line = text[..at].iter().rfind(|byte| !b" \t".contains(byte)) == Some(&b'\n');
                changes.extend(starts_line.then_some((at..at + length, "")));
            }
            // The lines of a here-document are no commands.
            (_, [b'<', b'<', b'<', ..]) => length = 3,
            (_, [b'<', b'<', ..]) => return Some((at, changes)),
            (Inside::Branch, [b';', b';', b'&', ..]) => (*inside, length) = (Inside::BeforePattern, 3),
            (Inside::Branch, [b';', b';' | b'&', ..]) => (*inside, length) = (Inside::BeforePattern, 2),
            (_, [b'\n' | b';' | b'&' | b'|', ..]) => starts_command = true,
            (Inside::BeforePattern, [b'(', ..]) => *inside = Inside::Pattern,
            (Inside::BeforePattern, _) if word_of(rest) != "esac" => {
                changes.push((at..at, "("));
                (*inside, length, starts_command) = (Inside::Pattern, 0, false);
            }
            (_, [b'\\', ..]) => length = 2,
            (_, [b'\'', ..]) => length = up_to(b"'")? + 1,
            (_, [b'"', ..]) => open.push(Inside::Quotes),
            (_, [b'(', ..]) => {
                open.push(Inside::Brackets);
                starts_command = true;
            }
            (Inside::Pattern, [b')', ..]) => (*inside, starts_command) = (Inside::Branch, true),
            (Inside::Brackets, [b')', ..]) => _ = open.pop(),
            (_, [b')', ..]) => return None,
            _ => {
                let word = word_of(rest);
                length = word.len().max(1);
                match (*inside, if is_word_start { word } else { "" }) {
                    (Inside::Subject, "in") => *inside = Inside::BeforePattern,
                    (Inside::BeforePattern, _) => _ = open.pop(),
                    (Inside::Branch, "esac") if starts_command => _ = open.pop(),
                    (Inside::Brackets | Inside::Branch, "case") if starts_command => open.push(Inside::Subject),
                    _ => {}
                }
                starts_command &= is_among(word, "if then elif else while until do time { !");
            }
        }
        at += length;
    }
    Some((at, changes))
}

fn word_of(text: &[u8]) -> &str {
    let length = text.iter().take_while(|byte| !b" \t\n;&|<()'\"\\".contains(byte)).count();
    str::from_utf8(&text[..length]).unwrap_or_default()
}
