//! The commands and words of a line that a build system gives to the shell.

use std::borrow::Cow;

use hpcdoctor_model::text::file_name;

/// Splits at `;`, `&&`, `||`, `|` and brackets, outside quotes.
pub(crate) fn commands(line: &str) -> Vec<&str> {
    let (mut commands, mut start, mut quote) = (Vec::new(), 0, None);
    let mut bytes = line.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, quote) {
            (b'\\', None | Some(b'"')) => _ = bytes.next(),
            (b'"' | b'\'', None) => quote = Some(byte),
            (_, Some(mark)) if mark == byte => quote = None,
            (b';' | b'&' | b'|' | b'(' | b')', None) => {
                commands.push(&line[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    commands.push(&line[start..]);
    commands
}

/// The command that assignments, `env`, a compiler cache or libtool go on to run.
pub fn without_launchers<'a, 'w>(mut words: &'a [Cow<'w, str>]) -> &'a [Cow<'w, str>] {
    if let Some(mode) = words.iter().take(12).rposition(|word| word.starts_with("--mode=")) {
        words = &words[mode + 1..];
    }
    loop {
        let Some(first) = words.first() else { return words };
        let skipped = match file_name(first) {
            "ccache" | "sccache" | "distcc" | "env" | "time" | "nice" | "if" | "then" | "else" | "do" | "{" => 1,
            "kokkos_launch_compiler" => 3,
            "cmake" if words.get(2).is_some_and(|word| word == "env" || word == "time") => 3,
            _ if first.split_once('=').is_some_and(|(name, _)| !name.contains('/')) => 1,
            _ => return words,
        };
        words = words.get(skipped..).unwrap_or_default();
    }
}

/// The words of a shell command. Most hold no quotes, and are split without copying.
pub fn words(line: &str) -> Vec<Cow<'_, str>> {
    let Some(first_quote) = memchr::memchr3(b'"', b'\'', b'\\', line.as_bytes()) else {
        return line.split_ascii_whitespace().map(Cow::Borrowed).collect();
    };
    let last_quote = memchr::memrchr3(b'"', b'\'', b'\\', line.as_bytes()).unwrap_or(first_quote);
    let start = line[..first_quote].rfind(' ').unwrap_or(0);
    // The blank after a backslash belongs to the word.
    let end =
        line[last_quote..].match_indices(' ').map(|(at, _)| last_quote + at).find(|&at| !line[..at].ends_with('\\'));
    let (before, quoted, after) =
        (&line[..start], &line[start..end.unwrap_or(line.len())], &line[end.unwrap_or(line.len())..]);
    let bare = |part| str::split_ascii_whitespace(part).map(Cow::Borrowed);
    bare(before).chain(shlex::Shlex::new(quoted).map(Cow::Owned)).chain(bare(after)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    #[test]
    fn operators_need_no_blanks_and_do_not_count_in_quotes() {
        let commands = super::commands(r#"(cd a&&cc '-DA=;' "-DB=\"|" -DC=\(;ls)"#);
        assert_eq!(commands, ["", "cd a", "", r#"cc '-DA=;' "-DB=\"|" -DC=\("#, "ls", ""]);
    }

    #[test]
    fn the_quick_split_agrees_with_a_full_shell_lexer() {
        let mut runner =
            TestRunner::new_with_rng(Config::with_cases(2000), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let agrees = |line: String| {
            if let Some(expected) = shlex::split(&line) {
                assert_eq!(super::words(&line), expected, "{line}");
            }
            Ok(())
        };
        runner.run(&r#"[aé =\\"'-]{0,16}"#, agrees).unwrap();
    }
}
