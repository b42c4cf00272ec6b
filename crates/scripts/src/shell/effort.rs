//! What a text will cost the parser, which backtracks: some brackets multiply the work on all that they enclose.

use brush_parser::Token;

/// For the tokens of one script. A script of the largest size, with little nesting, takes a quarter of it.
const MOST_SCRIPT_EFFORT: usize = 2 << 20;
const MOST_WORD_EFFORT: usize = 1 << 20;
const MOST_NESTING: usize = 200;
/// The parser recurses for each of these operators.
const MOST_CHAINED: usize = 2000;

/// The brackets that are open, each with what closes it.
#[derive(Default)]
struct Brackets<T> {
    /// With how often the parser may read what is inside.
    open: Vec<(T, usize)>,
    effort: usize,
}

impl<T: PartialEq + Copy> Brackets<T> {
    fn passes(&self) -> usize {
        self.open.last().map_or(1, |(_, passes)| *passes)
    }

    fn awaited(&self) -> Option<T> {
        self.open.last().map(|(closer, _)| *closer)
    }

    fn open(&mut self, closer: T, factor: usize) {
        self.open.push((closer, self.passes() * factor));
    }

    /// Counts one token or byte. `false` past a limit.
    fn count(&mut self, most: usize) -> bool {
        self.effort += self.passes();
        self.effort <= most && self.open.len() <= MOST_NESTING
    }
}

/// The error is the line at which it gets too much.
pub fn of_script(tokens: &[Token]) -> Result<usize, usize> {
    let (mut brackets, mut starts_command) = (Brackets::<&str>::default(), true);
    let (mut chained, mut is_in_test) = (0, false);
    for token in tokens {
        let (text, is_operator) = (token.to_str(), matches!(token, Token::Operator(..)));
        match text {
            "(" if is_operator => brackets.open(")", 2),
            "{" => brackets.open("}", 1),
            "case" if starts_command => brackets.open("esac", 2),
            "if" if starts_command => brackets.open("fi", 1),
            "for" | "while" | "until" if starts_command => brackets.open("done", 1),
            ")" | "}" | "esac" | "fi" | "done" if is_operator || starts_command => {
                // The `)` after a pattern closes nothing. A pattern such as `if)` has opened nothing.
                let at = brackets.open.iter().rposition(|(closer, _)| *closer == text || *closer == "esac");
                if let Some(at) = at.filter(|at| brackets.open[*at].0 == text) {
                    brackets.open.truncate(at);
                }
            }
            "[[" | "]]" => is_in_test = text == "[[",
            "!" | "&&" | "||" | "coproc" => chained += 1,
            ";" | "\n" if !is_in_test => chained = 0,
            _ => {}
        }
        if !brackets.count(MOST_SCRIPT_EFFORT) || chained > MOST_CHAINED {
            return Err(token.location().start.line);
        }
        starts_command =
            is_operator || super::is_among(text, "if then else elif while until do { ! time coproc } fi done esac ]]");
    }
    Ok(brackets.effort)
}

/// For a word, a here-document, a pattern or arithmetic. `None` if it is too much, or a number would overflow.
pub fn of_word(text: &str) -> Option<usize> {
    let (mut brackets, mut digits, mut before) = (Brackets::<u8>::default(), 0, b' ');
    // After these the parser reads a number, and panics if that overflows.
    let has_counts = text.contains(['{', '~']);
    for byte in text.bytes() {
        let awaited = brackets.awaited();
        match byte {
            _ if before == b'\\' && awaited != Some(b'\'') => {}
            _ if awaited == Some(byte) => _ = brackets.open.pop(),
            b'"' | b'\'' | b'`' if !matches!(awaited, None | Some(b'"' | b'\'')) => brackets.open(byte, 1),
            b'(' | b'{' | b'[' if before != b'$' && matches!(awaited, Some(b'"' | b'\'')) => {}
            b'(' => brackets.open(b')', if before == b'$' { 3 } else { 2 }),
            b'{' => brackets.open(b'}', 3),
            // A subscript is read again for each form of `${…}`.
            b'[' if before.is_ascii_alphanumeric() || b"_$".contains(&before) => brackets.open(b']', 16),
            b'[' => brackets.open(b']', 1),
            _ => {}
        }
        digits = if byte.is_ascii_digit() { digits + 1 } else { 0 };
        before = if before == b'\\' { b' ' } else { byte };
        if !brackets.count(MOST_WORD_EFFORT) || (has_counts && digits > 18) {
            return None;
        }
    }
    Some(brackets.effort)
}
