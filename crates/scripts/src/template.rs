//! Turns the placeholders of templates, and those left for people to fill in, into holes.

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
}

pub fn mask(text: &str) -> Masked {
    let mut masked = Masked::default();
    let mut lines = text.lines();
    while let Some(mut line) = lines.next() {
        // `qsub` joins these lines before the shell sees them.
        let mut joined = 0;
        if line.starts_with("#PBS") {
            while let Some((start, next)) = line.strip_suffix('\\').and_then(|start| Some((start, lines.next()?))) {
                masked.add(start);
                (line, joined) = (next, joined + 1);
            }
        }
        let is_directive = ["#SBATCH", "#PBS"].iter().any(|word| line.starts_with(word));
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

impl Masked {
    fn add(&mut self, line: &str) {
        let (mut rest, is_for_flux) = (line, line.contains("flux"));
        while let Some(start) = rest.find(['{', '!', '@', '<']) {
            self.text.push_str(&rest[..start]);
            rest = &rest[start..];
            let near = &rest[..rest.floor_char_boundary(MOST_PLACEHOLDER_BYTES)];
            let length = placeholder_length(near).filter(|_| !self.text.ends_with(['<', '$']));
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
fn placeholder_length(text: &str) -> Option<usize> {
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
        [b'<', first, ..] if first.is_ascii_alphabetic() => {
            let (name, after) = inside('>')?;
            let is_phrase = name.chars().all(|c| is_name(c) || " -./".contains(c));
            // These are redirections: `<in >out`, `<in 2>err` and `<in>out`.
            let redirects = [" ", " 1", " 2"].iter().any(|end| name.ends_with(end))
                || after.starts_with(|c: char| c.is_ascii_alphanumeric() || "$&>".contains(c));
            (is_phrase && !redirects).then_some(name.len() + 2)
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
