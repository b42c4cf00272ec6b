//! The commands of `build.ninja`.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use hpcdoctor_compile::{Place, Steps, Text};
use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::quote;

use super::budget::Budget;

const MOST_INCLUDE_DEPTH: usize = 32;

struct Rule {
    command: String,
    response: Option<(String, String)>,
    place: Arc<Place>,
}

struct Reader<'a> {
    fs: &'a Fs,
    top: &'a Path,
    home: &'a Path,
    steps: &'a mut Steps,
    /// False when `compile_commands.json` has given them already.
    wants_compilations: bool,
    variables: HashMap<String, String>,
    rules: HashMap<String, Rule>,
    seen: HashSet<String>,
    budget: Budget,
}

/// Commands are taken to run in `home`.
pub fn read(fs: &Fs, text: &Arc<Text>, home: &Path, steps: &mut Steps) -> Result<()> {
    let (top, wants_compilations) = (text.path.parent().unwrap_or(home), steps.compilations.is_empty());
    let (variables, rules, seen, budget) = Default::default();
    Reader { fs, top, home, steps, wants_compilations, variables, rules, seen, budget }.file(text, 0)
}

/// Splits at line breaks that `is_break` accepts and no `$` escapes.
fn split_lines(mut rest: &str, is_break: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_escaped = |at: usize| rest[..at].bytes().rev().take_while(|b| *b == b'$').count() % 2 == 1;
        let end = rest.match_indices('\n').map(|(at, _)| at).find(|&at| is_break(&rest[at + 1..]) && !is_escaped(at));
        let (line, after) = end.map_or((rest, ""), |end| (&rest[..end], &rest[end + 1..]));
        let was_empty = std::mem::replace(&mut rest, after).is_empty();
        (!was_empty).then_some(line)
    })
}

fn binding(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(name, value)| (name.trim(), value.trim_start()))
}

/// The paths of a `build` line, still escaped; `:`, `|` and `||` are words of their own.
fn paths(line: &str) -> Vec<&str> {
    let (mut found, mut start, mut bytes) = (Vec::new(), 0, line.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'$' if !line[at..].starts_with("$\n") => _ = bytes.next(),
            b' ' | b':' | b'$' | b'\n' => {
                found.extend([&line[start..at], if byte == b':' { ":" } else { "" }]);
                start = at + 1;
            }
            _ => {}
        }
    }
    found.push(&line[start..]);
    found.retain(|path| !path.is_empty());
    found
}

/// What it gives is cut short once the budget is spent.
fn expand<'v>(mut rest: &str, budget: &Budget, value: &dyn Fn(&str) -> Cow<'v, str>) -> String {
    let mut out = String::new();
    let add = |name: &str, out: &mut String| {
        let value = value(name);
        *out += if budget.allows(out.len(), value.len()) { &value } else { "" };
    };
    while let Some((before, after)) = rest.split_once('$').filter(|(before, _)| budget.allows(out.len(), before.len()))
    {
        out += before;
        let length = |text: &str, more: &[u8]| {
            text.bytes().take_while(|b| b.is_ascii_alphanumeric() || more.contains(b)).count()
        };
        let name_length = length(after, b"_-");
        let braced = after.strip_prefix('{').map(|inside| inside.split_at(length(inside, b"_-.")));
        rest = if let Some((name, after)) = braced.and_then(|(name, after)| Some((name, after.strip_prefix('}')?))) {
            add(name, &mut out);
            after
        } else if let Some(after) = after.strip_prefix('\n') {
            after.trim_start_matches(' ')
        } else if name_length > 0 {
            add(&after[..name_length], &mut out);
            &after[name_length..]
        } else {
            let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
            out += escaped;
            after
        };
    }
    if budget.allows(out.len(), rest.len()) { out + rest } else { out }
}

impl Reader<'_> {
    fn global(&self, text: &str) -> String {
        expand(text, &self.budget, &|name| self.variable(name))
    }

    fn variable(&self, name: &str) -> Cow<'_, str> {
        self.variables.get(name).map_or("", String::as_str).into()
    }

    fn file(&mut self, text: &Arc<Text>, depth: usize) -> Result<()> {
        ensure!(depth < MOST_INCLUDE_DEPTH, "its includes are nested past the limit of {MOST_INCLUDE_DEPTH}");
        self.budget.read(text.content.len());
        for block in split_lines(&text.content, |next| !next.starts_with(' ')) {
            let mut lines = split_lines(block, |_| true);
            let head = lines.next().unwrap_or_default();
            match head.split_once(' ') {
                _ if head.starts_with('#') => {}
                Some(("build", edge)) => self.edge(edge, lines.filter_map(binding), &text.place(block)),
                Some(("rule", name)) => {
                    let bindings: HashMap<&str, &str> = lines.filter_map(binding).collect();
                    let get = |name| bindings.get(name).map(|value| value.to_string());
                    let rule = Rule {
                        command: get("command").unwrap_or_default(),
                        response: get("rspfile").zip(get("rspfile_content")),
                        place: text.place(block).into(),
                    };
                    self.rules.insert(name.trim().into(), rule);
                }
                Some(("include" | "subninja", path)) => {
                    let path = self.global(path.trim());
                    if self.seen.insert(path.clone()) {
                        let included = Text::read(self.fs, &self.top.join(&path))
                            .with_context(|| format!("cannot read {path}, which it includes"))?;
                        self.file(&included, depth + 1)?;
                    }
                }
                _ => {
                    let Some((name, value)) = binding(head) else { continue };
                    let value = self.global(value);
                    self.budget.hold(self.variable(name).len(), value.len());
                    self.variables.insert(name.into(), value);
                }
            }
            self.budget.check()?;
            self.steps.within_limit()?;
        }
        Ok(())
    }

    fn edge<'t>(&mut self, line: &str, bindings: impl Iterator<Item = (&'t str, &'t str)>, place: &Place) {
        let paths = paths(line);
        let Some(colon) = paths.iter().position(|path| *path == ":") else { return };
        let Some(rule) = paths.get(colon + 1).and_then(|name| self.rules.get(*name)) else { return };
        // CMake's custom commands are tests, generators and its own bookkeeping.
        if rule.command == "$COMMAND"
            || !self.wants_compilations
                && (rule.command.contains(" -c ") || rule.command.contains("cmake_ninja_depends"))
        {
            return;
        }
        let bindings: HashMap<&str, &str> = bindings.collect();
        let explicit = |paths: &[&str]| {
            let paths = paths
                .iter()
                .take_while(|path| !path.starts_with('|'))
                .map(|path| quote(&self.global(path)).into_owned());
            paths.collect::<Vec<_>>().join(" ")
        };
        let value = |name: &str| match (name, bindings.get(name)) {
            ("in" | "in_newline", _) => explicit(&paths[colon + 2..]).into(),
            ("out", _) => explicit(&paths[..colon]).into(),
            (_, Some(value)) => self.global(value).into(),
            (_, None) => self.variable(name),
        };
        let expand = |text| expand(text, &self.budget, &value);
        let mut command = expand(&rule.command);
        if let Some((file, content)) = &rule.response {
            command = command.replacen(&format!("@{}", expand(file)), &expand(content), 1);
        }
        self.steps.add_line(self.fs, &command, self.home, &place.clone().or(rule.place.clone()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    use super::*;

    fn steps(content: &str) -> Result<Steps> {
        let mut steps = Steps::default();
        read(&Fs::host(), &Text::new("/nowhere/build.ninja", content), Path::new("/b"), &mut steps).map(|()| steps)
    }

    #[test]
    fn escapes_continuations_and_response_files_are_followed() {
        let content = "cc = CC\nrule ld\n  command = $cc ${flags} @$out.rsp -o $out\n  rspfile = $out.rsp\n  rspfile_content = $in\n\
            build app: ld my$ a.o $\n    b$:c.o | dep.a\n  flags = -x $\n    hip\n";
        assert_eq!(steps(content).unwrap().links[0].options.flags, ["-x", "hip", "my a.o", "b:c.o"]);
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = [
            "rule r\n  command = cc $in -o $out\n",
            "build ",
            "a.o",
            ":",
            " r ",
            "$",
            "\n",
            " ",
            "é",
            "{",
            "}",
            "|",
            "=",
        ];
        let texts = proptest::collection::vec(proptest::sample::select(pieces.to_vec()), 0..30)
            .prop_map(|parts| parts.concat());
        let mut runner =
            TestRunner::new_with_rng(Config::with_cases(2000), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        runner
            .run(&texts, |text| steps(&text).map(drop).map_err(|error| TestCaseError::fail(error.to_string())))
            .unwrap();
    }
}
