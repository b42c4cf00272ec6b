//! Turns the placeholders of templates, and those left for people to fill in, into holes.

use hpcdoctor_model::text::is_variable_name;

use crate::unknown::PLACEHOLDER;

/// A longer stretch between two marks is no placeholder.
const MOST_PLACEHOLDER_BYTES: usize = 200;

#[derive(Default)]
pub struct Masked {
    /// Has the same lines as the original.
    pub text: String,
    pub placeholders: Vec<String>,
    /// The template chooses among its lines, so any of them may be left out.
    pub has_logic: bool,
    /// The first characters of the [`borrowed_length`] styles that its directives use.
    borrowed: Vec<char>,
}

pub fn mask(text: &str) -> Masked {
    let mut masked = Masked { borrowed: borrowed_styles(text), ..Masked::default() };
    let mut lines = text.lines();
    let mut code_end = None;
    while let Some(mut line) = lines.next() {
        if let Some(end) = code_end.or_else(|| opened_code(line.trim_start())) {
            (code_end, masked.has_logic) = (Some(end).filter(|end| !line.contains(end)), true);
            masked.text.push('\n');
            continue;
        }
        // `qsub` joins these lines before the shell sees them.
        let mut joined = 0;
        if line.starts_with("#PBS") {
            while let Some((start, next)) = line.strip_suffix('\\').and_then(|start| Some((start, lines.next()?))) {
                masked.add(start);
                (line, joined) = (next, joined + 1);
            }
        }
        let is_directive = is_directive(line);
        let trimmed = line.trim();
        if trimmed.starts_with('#') && !is_directive {
            masked.text.push_str(line);
        } else if trimmed.starts_with("{%") && trimmed.ends_with("%}") {
            masked.has_logic = true;
            // A list of continued lines goes on past the tag.
            if masked.text.ends_with("\\\n") {
                masked.text.push('\\');
            }
        } else if !trimmed.starts_with(".TBG_") {
            masked.add(line);
        }
        masked.text.extend(std::iter::repeat_n('\n', 1 + joined));
    }
    masked
}

/// What ends the template's own code or comment, if `line` starts some that is not part of a command.
fn opened_code(line: &str) -> Option<&'static str> {
    match line.as_bytes() {
        [b'<', b'%', rest @ ..] if !rest.starts_with(b"=") => Some("%>"),
        [b'{', b'%', ..] if !line.contains("%}") => Some("%}"),
        [b'{', b'#'] | [b'{', b'#', b' ' | b'-', ..] => Some("#}"),
        _ => None,
    }
}

fn is_directive(line: &str) -> bool {
    line.starts_with("#SBATCH") || line.starts_with("#PBS")
}

/// No shell reads a directive, so a value there in such a style shows that the script is a template.
fn borrowed_styles(text: &str) -> Vec<char> {
    let options = text.lines().filter(|line| is_directive(line)).filter_map(|line| line.split(" # ").next());
    let values = options.flat_map(|line| line.match_indices([' ', '=']).map(|(at, _)| &line[at + 1..]));
    let is_used = |mark: &char| values.clone().any(|it| it.starts_with(*mark) && borrowed_length(it).is_some());
    ['{', '%', '!', '#', '@', '_'].into_iter().filter(is_used).collect()
}

/// The length of a placeholder in a style that could also be the shell's, or another program's, syntax:
/// `{name}`, `%(name)s`, `%NAME%`, `#NAME#`, `__name__`, `!NAME` and `@NAME`.
fn borrowed_length(text: &str) -> Option<usize> {
    let text = &text[..text.floor_char_boundary(MOST_PLACEHOLDER_BYTES)];
    let is_name = |name: &str| is_variable_name(name.trim().split(['.', ':']).next().unwrap_or_default());
    let capitals = text.get(1..)?.bytes().take_while(|byte| matches!(byte, b'A'..=b'Z' | b'_')).count();
    match text.as_bytes() {
        [b'{', ..] => text.find('}').filter(|end| is_name(&text[1..*end]) && !text[..*end].contains("..")),
        [b'%', b'(', ..] => {
            let end = text.find(')').filter(|end| is_name(&text[2..*end]))?;
            text[end..].find(['s', 'd', 'i', 'f', 'g']).filter(|width| *width < 6).map(|width| end + width)
        }
        [b'#' | b'%', ..] => Some(capitals + 1).filter(|end| capitals > 1 && text[*end..].starts_with(&text[..1])),
        [b'_', b'_', ..] => text[2..].find("__").filter(|end| is_variable_name(&text[2..end + 2])).map(|end| end + 3),
        [b'!' | b'@', ..] => {
            Some(capitals).filter(|_| capitals > 1 && !text[capitals + 1..].starts_with(char::is_lowercase))
        }
        _ => None,
    }
    .map(|last| last + 1)
}

impl Masked {
    fn add(&mut self, line: &str) {
        let (mut rest, is_for_flux) = (line, line.contains("flux"));
        while let Some(start) = rest.find(['{', '!', '@', '<', '%', '#', '_']) {
            self.text.push_str(&rest[..start]);
            rest = &rest[start..];
            let near = &rest[..rest.floor_char_boundary(MOST_PLACEHOLDER_BYTES)];
            // No shell takes `${{NAME}}`, which is how a template in Python's style spells `${NAME}`.
            if near.starts_with("{{") && self.text.ends_with('$') {
                self.text.pop();
            }
            let length = placeholder_length(near, is_directive(line))
                .or_else(|| borrowed_length(near).filter(|_| near.starts_with(&self.borrowed[..])))
                .filter(|_| !self.text.ends_with(['<', '$']) && !self.text.ends_with("${"));
            let (taken, after) = rest.split_at(length.unwrap_or(1));
            rest = after;
            if length.is_none() {
                self.text.push_str(taken);
                continue;
            }
            self.text.push(PLACEHOLDER);
            self.has_logic |= taken.starts_with("{%");
            // Flux fills in `{{id}}` and the like by itself.
            if !(is_for_flux && taken.starts_with("{{")) && self.placeholders.len() < 100 {
                self.placeholders.push(taken.into());
            }
        }
        self.text.push_str(rest);
    }
}

/// The length of the placeholder with which `text` starts.
fn placeholder_length(text: &str, is_in_directive: bool) -> Option<usize> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let inside = |end: char| text[1..].split_once(end);
    match text.as_bytes() {
        // `{{a,b},c}` and `{{a,b},{c,d}}` are brace expansions.
        [b'{', b'{', ..] => text.find("}}").filter(|end| !text[..*end].contains('}')).map(|end| end + 2),
        [b'{', b'%', ..] => text.find("%}").map(|end| end + 2),
        [b'!', ..] if text.starts_with("!TBG_") => Some(text[1..].find(|c| !is_name(c)).map_or(text.len(), |n| n + 1)),
        [b'@', b'A'..=b'Z', ..] => {
            inside('@').filter(|(name, _)| name.chars().all(is_name)).map(|(name, _)| name.len() + 2)
        }
        [b'<', b'%', ..] => text.find("%>").map(|end| end + 2),
        // The tag of a here-document is one word.
        [b'<', b'<', ..] => {
            let (phrase, _) = text[2..].split_once(">>")?;
            let is_words = phrase.split(' ').all(|word| !word.is_empty() && word.chars().all(char::is_alphabetic));
            (is_words && phrase.contains(' ')).then_some(phrase.len() + 4)
        }
        [b'<', first, ..] if first.is_ascii_alphabetic() || *first == b'/' => {
            let (name, after) = inside('>')?;
            let is_phrase = name.chars().all(|c| is_name(c) || " -./,".contains(c));
            // These are redirections: `<in >out`, `<in 2>err` and `<in>out`.
            let redirects = [" ", " 1", " 2"].iter().any(|end| name.ends_with(end))
                || after.starts_with(|c: char| c.is_ascii_alphanumeric() || "$&>".contains(c));
            (is_phrase && (is_in_directive || !redirects)).then_some(name.len() + 2)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_become_holes_and_shell_syntax_stays() {
        let masked = mask("#SBATCH -A <project id>\nsrun -n {{ n }} @EXE@ !TBG_args\n{%- if x %}\n");
        assert_eq!(crate::unknown::shown(&masked.text), "#SBATCH -A …\nsrun -n … … …\n\n");
        assert!(masked.has_logic);
        let shell = "a <in >out; b <in 2>err; c <in>out <<EOF> f; echo {{a,b},{c,d}} ${x[@]} ${!y} me@HOST\n";
        assert_eq!(mask(shell).text, shell);
    }
}
