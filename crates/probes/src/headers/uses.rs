//! The names that a source tree expects from a library's headers.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hpcdoctor_check::Scene;
use hpcdoctor_fs::MOST_TEXT_BYTES;
use hpcdoctor_model::{Evidence, Report};
use memchr::memmem;

const SOURCES: [&str; 10] = ["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx", "cu", "hip"];
/// A name that one of these mentions is one that the build defines or checks for.
const BUILD_FILES: [&str; 6] = ["m4", "ac", "am", "in", "cmake", "build"];
/// A build leaves these folders out unless it is asked.
const OPTIONAL_FOLDERS: [&str; 5] = ["test", "tests", "fabtests", "examples", "contrib"];
/// After any other word, a name is being declared.
const BEFORE_EXPRESSIONS: [&str; 5] = ["return", "else", "case", "do", "sizeof"];
/// The compiler is asked about each. libfabric uses some hundreds of Slingshot's.
const MOST_NAMES: usize = 5000;
/// How much of a long line is quoted, before a name and after it.
const QUOTED_BYTES: usize = 200;

/// The most telling use of a name.
pub struct Use {
    pub is_call: bool,
    /// It is under an `#if` or among the tests, so a build may never compile it.
    pub is_optional: bool,
    pub evidence: Evidence,
}

#[derive(Default)]
struct Scan {
    uses: Vec<(String, Use)>,
    /// What the tree itself declares.
    own: Vec<String>,
}

pub fn in_tree(scene: &Scene, tree: &Path, prefixes: &[String], report: &mut Report) -> Result<BTreeMap<String, Use>> {
    let top = scene.absolute(tree);
    scene.fs.metadata(&top).with_context(|| tree.display().to_string())?;
    let is_visible = |folder: &Path| !folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let (files, failures) =
        if scene.fs.is_folder(&top) { scene.fs.walk(&top, is_visible) } else { (vec![top.clone()], Vec::new()) };
    let finders = Vec::from_iter(prefixes.iter().map(memmem::Finder::new));
    let scan_file = |path: &PathBuf| {
        let has_ending = |list: &[&str]| path.extension().is_some_and(|it| list.iter().any(|known| it == *known));
        let is_source = has_ending(&SOURCES);
        if !is_source && !has_ending(&BUILD_FILES) && !path.ends_with("CMakeLists.txt") {
            return Ok(Scan::default());
        }
        let bytes = scene.fs.read(path, MOST_TEXT_BYTES).map_err(|error| (path.clone(), error))?;
        if !finders.iter().any(|prefix| prefix.find(&bytes).is_some()) {
            return Ok(Scan::default());
        }
        let (text, inner) = (String::from_utf8_lossy(&bytes), path.strip_prefix(&top).unwrap_or(path));
        if !is_source {
            let words = text.split(|c: char| !is_word(c)).map(|word| word.strip_prefix('D').unwrap_or(word));
            return Ok(Scan {
                own: words.filter(|it| is_of(prefixes, it)).map(String::from).collect(),
                uses: Vec::new(),
            });
        }
        let is_optional = inner.iter().any(|part| OPTIONAL_FOLDERS.iter().any(|name| part == *name));
        Ok(scan(&tree.join(inner).components().collect::<PathBuf>(), &text, prefixes, is_optional))
    };
    let scans = hpcdoctor_fs::for_each_file(&files, scan_file);
    let (mut uses, mut own) = (BTreeMap::<String, Use>::new(), HashSet::new());
    for scan in scans.into_iter().chain(failures.into_iter().map(Err)) {
        let scan = scan.unwrap_or_else(|(path, error)| {
            report.leave_unchecked(path.display().to_string(), error.to_string());
            Scan::default()
        });
        own.extend(scan.own);
        for (name, found) in scan.uses {
            if uses.get(&name).is_none_or(|known| known.is_optional && !found.is_optional) {
                uses.insert(name, found);
            }
        }
    }
    uses.retain(|name, _| !own.contains(name));
    ensure!(
        uses.len() <= MOST_NAMES,
        "{} uses more than the limit of {MOST_NAMES} names; give a part of it",
        tree.display()
    );
    Ok(uses)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_of(prefixes: &[String], word: &str) -> bool {
    prefixes.iter().any(|prefix| word.len() > prefix.len() && word.starts_with(prefix))
}

/// Words and single marks with their offsets, and "\n" where a line really ends. Comments and literals are left out.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let mut at = 0;
    let pieces = std::iter::from_fn(move || {
        let first = text[at..].chars().next()?;
        let rest = &text[at..];
        let until = |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |it| from + it + end.len());
        let (length, is_kept) = match first {
            '/' if rest.starts_with("/*") => (until("*/", 2), false),
            '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
            '\\' if rest.starts_with("\\\n") || rest.starts_with("\\\r\n") => (until("\n", 1), false),
            '"' | '\'' => {
                let mut is_escaped = true;
                let ends = |c: char| {
                    let is_end = !is_escaped && (c == first || c == '\n');
                    is_escaped = !is_escaped && c == '\\';
                    is_end
                };
                (rest.find(ends).map_or(rest.len(), |end| end + usize::from(!rest[end..].starts_with('\n'))), false)
            }
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), first == '\n' || !first.is_whitespace()),
        };
        at += length;
        Some(is_kept.then(|| (at - length, &rest[..length])))
    });
    pieces.flatten()
}

/// Whether the tokens after `#ifndef` go on to define the same name.
fn is_guard<'a>(mut after: impl Iterator<Item = &'a str>) -> bool {
    let name = after.next();
    after.skip_while(|token| *token == "\n").take(3).map(Some).eq([Some("#"), Some("define"), name])
}

/// The line that holds `word` at `offset`, or of a long one the part around it.
fn line_around<'a>(text: &'a str, offset: usize, word: &str) -> &'a str {
    let before = &text[text.floor_char_boundary(offset.saturating_sub(QUOTED_BYTES))..offset];
    let start = offset - before.rsplit('\n').next().unwrap_or_default().len();
    let end = text.floor_char_boundary(offset + word.len() + QUOTED_BYTES);
    text[start..end].lines().next().unwrap_or_default().trim()
}

fn scan(path: &Path, text: &str, prefixes: &[String], is_optional: bool) -> Scan {
    let (mut tokens, mut scan) = (tokens(text), Scan::default());
    // How many `#if` are open, and at which depth the outermost real condition is, include guards being none.
    let (mut depth, mut condition) = (0usize, None);
    let (mut directive, mut enumeration, mut starts_line) = ("", false, true);
    // The two tokens before this one, across line ends.
    let mut before = ["", ""];
    let (mut line, mut counted, mut seen) = (1, 0, HashSet::new());
    while let Some((offset, word)) = tokens.next() {
        let after = || tokens.clone().map(|(_, token)| token);
        match word {
            "\n" if !directive.is_empty() => (directive, before) = ("", ["", ";"]),
            "#" if starts_line => {
                directive = after().next().unwrap_or_default();
                match directive {
                    "if" | "ifdef" | "ifndef" => {
                        depth += 1;
                        condition =
                            condition.or((directive != "ifndef" || !is_guard(after().skip(1))).then_some(depth));
                    }
                    "endif" => (depth, condition) = (depth.saturating_sub(1), condition.filter(|at| *at < depth)),
                    _ => {}
                }
            }
            "enum" => enumeration = true,
            ";" | "}" | "(" if enumeration && (word != "(" || before[1].starts_with(is_word)) => enumeration = false,
            _ if is_of(prefixes, word) => {
                let next = after().next();
                let is_call = next == Some("(");
                let is_member = matches!(before, [_, "." | "#"] | ["-", ">"] | [":", ":"]);
                let is_tag = matches!(before[1], "struct" | "union" | "enum" | "class" | "goto");
                // In `#define A cxi_b(x)`, the macro's name is no type.
                let follows_type =
                    before[0] != "define" && !BEFORE_EXPRESSIONS.contains(&before[1]) && before[1].starts_with(is_word);
                let is_constant = !word.contains(|c: char| c.is_ascii_lowercase());
                let is_declared = follows_type
                    || (before[1] == "*" && !is_constant)
                    || (enumeration && matches!(before[1], "{" | ","));
                if is_tag || is_member || next == Some("#") || directive == "include" {
                } else if is_declared || !matches!(directive, "" | "define") {
                    scan.own.push(word.into());
                } else if is_call || is_constant {
                    let is_optional = is_optional || condition.is_some();
                    // Twice the limit, since a name may be both.
                    if seen.len() <= 2 * MOST_NAMES && seen.insert((word, is_optional)) {
                        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..offset]).count() as u64;
                        counted = offset;
                        let evidence = Evidence::quote(path, line, line_around(text, offset, word)).underlining(word);
                        scan.uses.push((word.into(), Use { is_call, is_optional, evidence }));
                    }
                }
            }
            _ => {}
        }
        starts_line = word == "\n";
        if !starts_line {
            before = [before[1], word];
        }
    }
    scan
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The names that the text needs, with `?` after an optional one.
    fn needed(text: &str) -> Vec<String> {
        let scan = scan(Path::new("a.c"), text, &["cxi_".into(), "CXI_".into()], false);
        let foreign = scan.uses.iter().filter(|(name, _)| !scan.own.contains(name));
        foreign.map(|(name, found)| format!("{name}{}", if found.is_optional { "?" } else { "" })).collect()
    }

    #[test]
    fn calls_and_constants_are_uses() {
        let text = "#ifndef A_H\r\n#define A_H\r\n#define B \\\r\n cxi_b(1)\r\nint f() { return cxi_a(2 * CXI_C); }\n\
                    #ifdef NEW\nint x = cxi_d();\n#endif\nint g() { switch (1) { case 1: cxi_e(); } }\n#endif";
        assert_eq!(needed(text), ["cxi_b", "cxi_a", "CXI_C", "cxi_d?", "cxi_e"]);
    }

    #[test]
    fn what_the_tree_declares_or_only_mentions_is_not() {
        let text = "/* cxi_a() */ // cxi_b()\nchar *s = \"\\\"cxi_c()\"; static int\ncxi_d(void) { return cxi_d(); }\n\
                    enum e { CXI_E, CXI_F = (1 << 2), CXI_G }; int (*cxi_h)(int);\n#define CXI_I 1\n#include <cxi_j.h>\n\
                    #if defined(CXI_K)\n#endif\nvoid f(struct cxi_l *p) { p->cxi_m(CXI_E, CXI_G, CXI_I, CXI_K); cxi_h(1); n::cxi_o(); }";
        assert_eq!(needed(text), [""; 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_is_scanned_and_quoted_truly(text in r#"(cxi_a|CXI_B|if|endif|enum|define|[#(){};*/"'\\ \né]){0,40}"#) {
            for (name, found) in scan(Path::new("a.c"), &text, &["cxi_".into(), "CXI_".into()], false).uses {
                prop_assert!(text.lines().nth(found.evidence.line.unwrap() as usize - 1).unwrap().contains(&name));
            }
        }
    }
}
