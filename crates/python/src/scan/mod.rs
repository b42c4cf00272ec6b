//! The imports of one Python file.

mod blocks;
mod statements;

use std::rc::Rc;

use memchr::{memchr_iter, memmem};

use blocks::Blocks;
pub use blocks::Guards;
use statements::{Statement, Statements};

/// Of modules and what is taken from them. Generated bindings have a few thousand.
pub const MOST_NAMES: usize = 20_000;
/// No path that is longer can be opened.
const MOST_NAME_BYTES: usize = 4096;
/// What code does to add a folder to the search.
const EXTENDING: [&str; 5] = ["sys.path.insert", "sys.path.append", "sys.path.extend", "sys.path =", "addsitedir"];
/// What else may make a module appear, such as running pip.
const CHANGING: [&str; 7] =
    ["sys.path", "sys.meta_path", "sys.modules", "sys import path", "\"pip\"", "'pip'", "system(\"pip"];

#[derive(Debug, Default)]
pub struct Source {
    pub imports: Vec<Import>,
    /// It has more than [`MOST_NAMES`].
    pub is_cut_short: bool,
    /// It adds to `sys.path`.
    pub extends_path: bool,
    /// It may make Python find modules in other places.
    pub changes_path: bool,
    /// It may load libraries, or make their symbols global, ahead of extension modules.
    pub opens_libraries: bool,
    /// It asks whether there is a GPU, and so may do without.
    pub asks_for_gpu: bool,
}

#[derive(Debug, PartialEq)]
pub struct Import {
    /// As it is written, with any leading dots.
    pub module: String,
    /// What `from` takes from it, which may be submodules.
    pub names: Vec<String>,
    pub line: u64,
    /// Its first line.
    pub text: Rc<str>,
    pub guards: Guards,
    /// A `try` around it goes on if it fails.
    pub is_forgiven: bool,
}

pub fn scan(text: &[u8]) -> Source {
    let (mut blocks, mut imports) = (Blocks::default(), Vec::new());
    let (mut line, mut counted, mut room) = (1, 0, MOST_NAMES);
    for statement in Statements::of(text) {
        if ends_the_program(&statement) {
            break;
        }
        let guards = blocks.enter(&statement);
        if guards.never_runs || room == 0 || !matches!(statement.keyword, b"import" | b"from") {
            continue;
        }
        line += memchr_iter(b'\n', &text[counted..statement.start]).count() as u64;
        counted = statement.start;
        let whole = &text[counted..counted + statement.keyword.len() + statement.rest.len()];
        let first = whole.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let first: Rc<str> = String::from_utf8_lossy(first[..first.len().min(200)].trim_ascii_end()).into();
        for (module, names) in modules_of(&statement, room) {
            room = room.saturating_sub(1 + names.len());
            imports.push(Import { module, names, line, text: first.clone(), guards, is_forgiven: false });
        }
    }
    let forgiving = blocks.forgiving_tries();
    for import in &mut imports {
        import.is_forgiven = import.guards.tried.is_some_and(|index| forgiving[index]);
    }
    let has = |marks: &[&str]| marks.iter().any(|mark| memmem::find(text, mark.as_bytes()).is_some());
    let extends_path = has(&EXTENDING);
    Source {
        imports,
        is_cut_short: room == 0,
        extends_path,
        changes_path: extends_path || has(&CHANGING),
        opens_libraries: has(&["CDLL(", "LoadLibrary(", "setdlopenflags("]),
        asks_for_gpu: has(&["is_available("]),
    }
}

/// People leave code that they no longer want below such a line.
fn ends_the_program(statement: &Statement) -> bool {
    statement.indent == 0
        && match statement.keyword {
            b"sys" => statement.rest.starts_with(b".exit("),
            b"exit" | b"quit" => statement.rest.starts_with(b"("),
            _ => false,
        }
}

fn modules_of(statement: &Statement, most: usize) -> Vec<(String, Vec<String>)> {
    let rest = String::from_utf8_lossy(statement.rest);
    let code = rest.lines().filter_map(|line| line.split('#').next()).collect::<Vec<_>>().join(" ");
    let code = code.replace(['(', ')', '\\', '\t', '*'], " ");
    let is_dotted_name = |word: &&str| {
        word.len() <= MOST_NAME_BYTES && word.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.')
    };
    let listed = |list: &str| -> Vec<String> {
        let firsts = list.split(',').filter_map(|item| item.split_whitespace().next());
        firsts.filter(is_dotted_name).take(most).map(String::from).collect()
    };
    if statement.keyword == b"import" {
        return listed(&code).into_iter().map(|module| (module, Vec::new())).collect();
    }
    let code = code.replacen(".import ", ". import ", 1);
    let Some((module, names)) = code.split_once(" import ") else { return Vec::new() };
    let module = module.replace(' ', "");
    if module.is_empty() || !is_dotted_name(&&*module) { Vec::new() } else { vec![(module, listed(names))] }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each import as `module[names]`, then `?` if conditional, `f` in a function, `t` if forgiven and `m` as main.
    fn summary(text: &str) -> String {
        let describe = |import: &Import| {
            let Guards { is_conditional, is_in_function, only_as_main, .. } = import.guards;
            let marks = [(is_conditional, "?"), (is_in_function, "f"), (import.is_forgiven, "t"), (only_as_main, "m")];
            let marks: String = marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| *mark).collect();
            format!("{}[{}]{marks}", import.module, import.names.join(","))
        };
        scan(text.as_bytes()).imports.iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_form_of_import_is_read() {
        let text = "\u{feff}import a.b as c, d; from . import (e as f,  # import no\n  g,\n)\nfrom ..h.i \\\n import *\n\
                    from.import j\nimportant = 1\n";
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            assert_eq!(summary(&text), "a.b[] d[] .[e,g] ..h.i[] .[j]");
            assert_eq!(scan(text.as_bytes()).imports[3].line, 4);
        }
    }

    #[test]
    fn strings_and_comments_hold_no_imports() {
        let text = "'''\nimport a\n\\'''\n'''\nx = \"\\\"; import b\" # ; import c\ny = ('(',\n'import d')\nimport e";
        assert_eq!(summary(text), "e[]");
    }

    #[test]
    fn blocks_guard_their_imports() {
        for (text, expected) in [
            ("if x: import a\nelse:\n\timport b\nimport c", "a[]? b[]? c[]"),
            ("def f(x: int = {1: 2}) -> int:\n  import a\nclass C:\n  import b", "a[]f b[]"),
            ("if typing.TYPE_CHECKING:\n  import a\nelse:\n  import b", "b[]"),
            ("if x or TYPE_CHECKING:\n  import a", "a[]?"),
            ("if __NUMPY_SETUP__:\n  pass\nelif x:\n  import a\nelse:\n  import b", "a[]? b[]?"),
            ("if __name__ == \"__main__\":\n  import a", "a[]m"),
            ("try:\n  import a\nexcept ImportError:\n  import b\nfinally:\n  import c", "a[]t b[]? c[]"),
            ("try: import a\nexcept E:\n  if x:\n    raise X\n  else:\n    raise\nimport b", "a[] b[]"),
            ("try: import a\nexcept E:\n  if x:\n    raise", "a[]t"),
            ("try:\n  try: import a\n  except E: raise\nexcept E: pass", "a[]t"),
            ("if x: exit()\nimport a\nsys.exit(0)\nimport b", "a[]"),
            ("with suppress(ImportError):\n  import a", "a[]?"),
        ] {
            assert_eq!(summary(text), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_gives_imports_on_lines_that_it_has(
            text in r#"(import |from |try|except|if |else|raise|'''|[a.é'"\\#():;,\n\r\t ]){0,60}"#
        ) {
            for import in scan(text.as_bytes()).imports {
                let line = text.split('\n').nth(import.line as usize - 1).unwrap();
                prop_assert!(line.contains("import") || line.contains("from"));
            }
        }
    }
}
