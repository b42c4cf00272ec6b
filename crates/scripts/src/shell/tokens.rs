//! The tokens of a script, with a way round each thing that the tokenizer or the parser gets wrong.

use brush_parser::{Token, TokenizerError, TokenizerOptions};

use hpcdoctor_model::text::is_variable_name;

use super::{effort, is_among, substitutions};
use crate::unknown::PLACEHOLDER;

/// The first of the private-use characters that stand for ASCII ones.
const DISGUISE: u32 = 0xE000;

pub fn of(text: &str, options: &TokenizerOptions) -> Result<Vec<Token>, TokenizerError> {
    // The tokenizer never ends if the text does in the line of a here-document with an empty tag.
    let mut tokens =
        brush_parser::uncached_tokenize_str(&(disguised(&substitutions::respelled(text)) + "\n\n"), options)?;
    let revealed = |c: char| u8::try_from((c as u32).wrapping_sub(DISGUISE)).map_or(c, char::from);
    for token in &mut tokens {
        if let Token::Word(word, _) = token
            && !word.is_ascii()
        {
            *word = word.chars().map(revealed).collect();
        }
    }
    Ok(respelled(&tokens))
}

/// Between `<<` and the end of its line the tokenizer tears expansions apart, so there they pass for letters.
fn disguised(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let (mut awaits_document, mut depth, mut before) = (false, 0, ' ');
    let mut is_quoted = false;
    for (at, c) in text.char_indices() {
        let starts_expansion = awaits_document && c == '$' && text[at + 1..].starts_with(['(', '{', '[']);
        let is_line_end = c == '\n' || text[at..].starts_with("\\\n");
        let is_hidden = (starts_expansion || depth > 0 || result.ends_with(disguise('$'))) && !is_line_end;
        match c {
            '\n' if before != '\\' => (awaits_document, depth, is_quoted) = (false, 0, false),
            '\'' if depth > 0 => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '{' | '[' if is_hidden => depth += 1,
            ')' | '}' | ']' if depth > 0 => depth -= 1,
            '<' if before != '<' && text[at..].starts_with("<<") => awaits_document |= !text[at..].starts_with("<<<"),
            _ => {}
        }
        result.push(if is_hidden && c.is_ascii() { disguise(c) } else { c });
        before = c;
    }
    result
}

fn disguise(c: char) -> char {
    char::from_u32(DISGUISE + c as u32).unwrap_or(c)
}

/// Respells what the parser would misread, or would not survive.
fn respelled(tokens: &[Token]) -> Vec<Token> {
    let mut result = Vec::with_capacity(tokens.len());
    let mut is_in_loop_head = false;
    for (index, token) in tokens.iter().enumerate() {
        let (text, span) = (token.to_str(), token.location());
        let later = |ahead: usize| tokens.get(index + ahead).map_or("", Token::to_str);
        let word = |text: &str| Token::Word(text.into(), span.clone());
        let operator = |text: &str| Token::Operator(text.into(), span.clone());
        let starts_command = index == 0 || matches!(tokens[index - 1], Token::Operator(..));
        let touches_next = tokens.get(index + 1).is_some_and(|next| next.location().start.index == span.end.index);
        let is_descriptor = later(1).starts_with(['<', '>']) && touches_next;
        is_in_loop_head = (text, later(1)) == ("for", "(") || (is_in_loop_head && !matches!(text, "do" | "{"));
        match text {
            "select" if starts_command && later(2) == "in" => result.push(word("for")),
            ";;" if is_in_loop_head => result.extend([operator(";"), operator(";")]),
            // Neither arithmetic, nor a pattern.
            "(" if later(1) == "(" && !touches_next && !is_in_loop_head => {
                result.push(token.clone());
                let is_subshell = index == 0 || (starts_command && !is_among(tokens[index - 1].to_str(), "( && ||"));
                result.extend(is_subshell.then(|| operator("\n")));
            }
            "esac" if starts_command && later(1) == ")" => result.extend([token.clone(), operator("\n")]),
            _ if is_descriptor && text.starts_with('{') && text.ends_with('}') => result.push(word("10")),
            _ if is_descriptor && text.len() > 9 && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                result.push(word(&format!("'{text}'")));
            }
            // Each word is tried as an assignment, whose subscript may nest.
            _ if text.split_once('[').is_some_and(|(name, _)| is_variable_name(name) && !is_quick(text)) => {
                result.push(word(&PLACEHOLDER.to_string()));
            }
            _ => result.push(token.clone()),
        }
    }
    result
}

fn is_quick(word: &str) -> bool {
    effort::of_word(word).is_some_and(|effort| effort / word.len() < 1000)
}
