//! Standard output, and the commands whose output can be known without running them.

use super::expand::sequence;
use super::files::Presence;
use super::{MOST_VALUE_BYTES, Shell, base_name};
use crate::unknown::{hole_in, is_known, known};

impl Shell<'_> {
    pub(super) fn capture(&mut self, act: impl FnOnce(&mut Self)) -> String {
        let (outer, mark) = (self.state.output.replace(String::new()), self.escaped.len());
        act(self);
        for other in self.escaped.iter_mut().skip(mark) {
            other.output.clone_from(&outer);
        }
        std::mem::replace(&mut self.state.output, outer).unwrap_or_default()
    }

    pub(super) fn print(&mut self, text: &str) {
        match &mut self.state.output {
            Some(output) if output.len() + text.len() > MOST_VALUE_BYTES => {
                self.state.output = Some(self.unknown("the output is too long"));
            }
            Some(output) => output.push_str(text),
            None => {}
        }
    }

    pub(super) fn print_unknown(&mut self, what: &str) {
        if self.state.output.is_some() {
            let hole = self.unknown(what);
            self.print(&hole);
        }
        self.state.status = None;
    }

    /// What the command prints, if it is one of those that can be worked out.
    pub(super) fn known_output(&mut self, name: &str, arguments: &[&str], input: Option<&str>) -> Option<String> {
        let line = |text: &str| Some(format!("{text}\n"));
        let real = |shell: &Self, path| match shell.look(path) {
            Presence::Here(path, _) => line(shell.context.scene.fs.canonicalize(&path).ok()?.to_str()?),
            _ => None,
        };
        match (name, arguments) {
            ("echo", _) => {
                let is_option = |word: &&&str| {
                    word.len() > 1 && word.starts_with('-') && word[1..].chars().all(|c| "neE".contains(c))
                };
                let (options, words) = arguments.split_at(arguments.iter().take_while(is_option).count());
                let (options, text) = (options.concat(), words.join(" "));
                let text = if options.contains('e') { unescape(&text)? } else { text };
                Some(if options.contains('n') { text } else { text + "\n" })
            }
            ("printf", ["--", format, values @ ..] | [format, values @ ..]) => printf(format, values),
            ("cat", [] | ["-"]) => input.map(String::from),
            ("uname", [] | ["-s"]) => line("Linux"),
            ("pwd", [] | ["-L"]) => line(&self.state.cwd),
            ("pwd", ["-P"]) => real(self, "."),
            ("realpath", [path]) | ("readlink", ["-f" | "-e", path]) => real(self, path),
            ("dirname", [path] | ["--", path]) if is_known(base_name(path)) => line(split_path(path).0),
            ("basename", [path] | ["--", path]) => line(split_path(known(path)?).1),
            ("basename", [path, suffix]) if !path.starts_with('-') => {
                let name = split_path(known(path)?).1;
                line(name.strip_suffix(known(suffix)?).filter(|rest| !rest.is_empty()).unwrap_or(name))
            }
            ("which", [command]) | ("command", ["-v", command]) | ("type", ["-p" | "-P", command]) => {
                match self.find_command(command) {
                    Presence::Here(path, _) => line(path.to_str()?),
                    _ => None,
                }
            }
            ("seq", _) => {
                let numbers = match arguments.iter().map(|word| word.parse().ok()).collect::<Option<Vec<i64>>>()?[..] {
                    [last] => sequence(1, 1, last),
                    [first, last] => sequence(first, 1, last),
                    [first, step, last] => sequence(first, step, last),
                    _ => None,
                };
                let lines: String = numbers?.map(|number| format!("{number}\n")).collect();
                self.spend(lines.len() / 256).then_some(lines)
            }
            ("expr", [left, operator @ ("+" | "-" | "*" | "/" | "%"), right]) => {
                let (left, right) = (left.parse::<i64>().ok()?, right.parse::<i64>().ok()?);
                line(&self.number(&format!("{left} {operator} {right}"), 0).ok()?.to_string())
            }
            _ => None,
        }
    }
}

/// What `dirname` and `basename` print. Unlike `Path`, they take `.` and `..` for names.
fn split_path(path: &str) -> (&str, &str) {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some((folder, name)) => (Some(folder.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or("/"), name),
        None if path.starts_with('/') => ("/", "/"),
        None => (".", path.trim_end_matches('/')),
    }
}

/// `%s`, `%d` and their widths.
pub(super) fn printf(format: &str, values: &[&str]) -> Option<String> {
    let (format, mut values, mut output) = (unescape(known(format)?)?, values.iter(), String::new());
    loop {
        let (mut rest, before) = (format.as_str(), values.len());
        while let Some((text, specification)) = rest.split_once('%') {
            let (width, tail) = specification.split_at(specification.find(|c: char| !c.is_ascii_digit())?);
            let size = if width.is_empty() { 0 } else { width.parse::<u8>().ok()?.into() };
            let conversion = tail.chars().next()?;
            let value = if conversion == '%' { "%" } else { values.next().copied().unwrap_or_default() };
            output += text;
            output += &match conversion {
                's' | '%' if size == 0 => value.into(),
                's' | 'd' | 'i' if !is_known(value) => hole_in(value)?,
                's' => format!("{value:>size$}"),
                'd' | 'i' if width.starts_with('0') => format!("{:0size$}", value.parse::<i64>().ok()?),
                'd' | 'i' => format!("{:size$}", value.parse::<i64>().ok()?),
                _ => return None,
            };
            rest = &tail[1..];
        }
        output += rest;
        if output.len() > MOST_VALUE_BYTES {
            return None;
        }
        if values.len() == 0 || values.len() == before {
            return Some(output);
        }
    }
}

/// The backslash escapes of `$'…'`, `printf` and `echo -e` that matter in names and scripts.
/// `None` for the others, on which the three differ.
pub(super) fn unescape(text: &str) -> Option<String> {
    let (mut plain, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some('n')) => plain.push('\n'),
            (_, Some('t')) => plain.push('\t'),
            (_, Some('r')) => plain.push('\r'),
            (_, Some(quoted @ ('\\' | '\'' | '"'))) => plain.push(quoted),
            (_, Some('0'..='7' | 'x' | 'u' | 'U' | 'c')) => return None,
            (_, next) => plain.extend(std::iter::once(c).chain(next)),
        }
    }
    Some(plain)
}
