//! The little of a source that the rules need.

use std::collections::{BTreeSet, HashMap};

use crate::conditional::{Kept, Macros, split_name};
use crate::statements::{self, Form, Kind, Line, Statement};

/// An allocatable module variable that `declare create` names.
#[derive(Debug)]
pub struct Created {
    pub name: String,
    pub directive: Line,
    pub declaration: Line,
}

#[derive(Debug, Default)]
pub struct Outline {
    /// The first of each kind of directive; a sure one if there is any.
    pub acc: Option<Line>,
    pub omp_target: Option<Line>,
    pub kernel: Option<Line>,
    pub collapse: Option<Line>,
    pub unified_memory: Option<Line>,
    pub defaultmap: Option<Line>,
    pub created: Vec<Created>,
    pub defines: BTreeSet<String>,
    pub uses: HashMap<String, Line>,
}

impl Outline {
    pub fn of(source: &str, form: Form, macros: Macros) -> Self {
        let mut reader = Reader::default();
        statements::read(source, form, macros, |statement| match statement.kind {
            Kind::Code => statement.text.split(';').for_each(|code| reader.code(code.trim_ascii(), statement)),
            Kind::Acc => reader.acc(statement),
            Kind::Omp => reader.omp(statement),
        });
        reader.leave_declarations();
        reader.outline
    }

    pub fn first_directive(&self) -> Option<&Line> {
        self.acc.as_ref().or(self.omp_target.as_ref()).or(self.unified_memory.as_ref())
    }
}

#[derive(Default)]
struct Reader {
    outline: Outline,
    /// Set between `module` and its `contains`.
    module: Option<Declarations>,
}

#[derive(Default)]
struct Declarations {
    /// Open type definitions and interface blocks, whose variables are not the module's.
    nesting: usize,
    allocatable: HashMap<String, Line>,
    created: Vec<(String, Line)>,
}

impl Reader {
    fn code(&mut self, code: &str, statement: &Statement) {
        let (word, rest) = split_name(code);
        let rest = rest.trim_ascii_start();
        let (next, after) = split_name(rest);
        match word {
            "use" => {
                let name = match rest.split_once("::") {
                    Some((nature, _)) if nature.trim_matches([',', ' ']) == "intrinsic" => "",
                    Some((_, named)) => split_name(named.trim_start()).0,
                    None => next,
                };
                if !name.is_empty() && statement.kept == Kept::Yes && !self.outline.uses.contains_key(name) {
                    self.outline.uses.insert(name.into(), statement.line());
                }
            }
            "module" if !next.is_empty() && after.is_empty() => {
                self.outline.defines.insert(next.into());
                self.enter_declarations();
            }
            "submodule" if rest.starts_with('(') && !rest.contains('=') => self.enter_declarations(),
            _ => {
                let Some(module) = &mut self.module else { return };
                let ended = if word == "end" { Some(next) } else { word.strip_prefix("end") };
                match (word, ended) {
                    (_, Some("type" | "interface")) => module.nesting = module.nesting.saturating_sub(1),
                    ("interface" | "abstract", _) => module.nesting += 1,
                    ("type", _) if !rest.starts_with('(') => module.nesting += 1,
                    (_, Some("module" | "submodule")) => self.leave_declarations(),
                    _ if module.nesting > 0 => {}
                    ("contains" | "end", _) => self.leave_declarations(),
                    _ => {
                        for name in allocatables(code) {
                            module.allocatable.insert(name.into(), statement.line());
                        }
                    }
                }
            }
        }
    }

    fn enter_declarations(&mut self) {
        self.leave_declarations();
        self.module = Some(Declarations::default());
    }

    fn leave_declarations(&mut self) {
        let Some(module) = self.module.take() else { return };
        for (name, directive) in module.created {
            if let Some(declaration) = module.allocatable.get(&name).cloned() {
                self.outline.created.push(Created { name, directive, declaration });
            }
        }
    }

    fn acc(&mut self, statement: &Statement) {
        keep_first(&mut self.outline.acc, statement);
        let (word, clauses) = keyword(&statement.text);
        if matches!(word, "parallel" | "kernels" | "serial") {
            keep_first(&mut self.outline.kernel, statement);
        }
        if word == "declare"
            && let Some(module) = self.module.as_mut().filter(|module| module.nesting == 0)
        {
            for (_, list) in
                clauses_of(clauses).filter(|(name, _)| matches!(*name, "create" | "pcreate" | "present_or_create"))
            {
                module.created.extend(
                    names_in(list.strip_prefix("zero:").unwrap_or(list)).map(|name| (name.into(), statement.line())),
                );
            }
        } else if clauses.contains("collapse") {
            keep_first(&mut self.outline.collapse, statement);
        }
    }

    fn omp(&mut self, statement: &Statement) {
        let (word, rest) = keyword(&statement.text);
        if word == "requires" && rest.contains("unified_shared_memory") {
            keep_first(&mut self.outline.unified_memory, statement);
        }
        if word == "target" || word == "declare" && rest.trim_start_matches([' ', '_']).starts_with("target") {
            keep_first(&mut self.outline.omp_target, statement);
        }
        if word == "target" && !matches!(keyword(rest.trim_start_matches('_')).0, "data" | "enter" | "exit" | "update")
        {
            keep_first(&mut self.outline.kernel, statement);
        }
        if matches!(word, "target" | "teams" | "distribute") && rest.contains("collapse") {
            keep_first(&mut self.outline.collapse, statement);
        }
        if word == "target" && rest.contains("defaultmap") {
            keep_first(&mut self.outline.defaultmap, statement);
        }
    }
}

/// The first word of a directive, if it is one that matters. In fixed form no blank need follow it.
fn keyword(text: &str) -> (&str, &str) {
    const WORDS: [&str; 12] = [
        "parallel",
        "kernels",
        "serial",
        "declare",
        "requires",
        "target",
        "teams",
        "distribute",
        "data",
        "enter",
        "exit",
        "update",
    ];
    WORDS.into_iter().find_map(|word| Some((word, text.trim_start().strip_prefix(word)?))).unwrap_or(("", text))
}

fn keep_first(slot: &mut Option<Line>, statement: &Statement) {
    if slot.as_ref().is_none_or(|line| !line.is_sure && statement.kept == Kept::Yes) {
        *slot = Some(statement.line());
    }
}

/// The names that a declaration or an `allocatable` statement makes allocatable.
fn allocatables(code: &str) -> impl Iterator<Item = &str> {
    let list = match code.split_once("::") {
        _ if !code.contains("allocatable") => None,
        Some((attributes, list)) => names_in(attributes).any(|name| name == "allocatable").then_some(list),
        None => code.strip_prefix("allocatable").filter(|list| !list.contains('=')),
    };
    names_in(list.unwrap_or_default())
}

/// Splits at the `separator`s outside brackets. A `)` that closes the last bracket may be one.
fn split_outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        depth == 0 && c == separator
    })
}

/// `a` and `b` of `a(:,:), b`.
fn names_in(list: &str) -> impl Iterator<Item = &str> {
    split_outside_brackets(list, ',').map(|item| split_name(item.trim_start()).0).filter(|name| !name.is_empty())
}

/// Each `name(arguments)`.
fn clauses_of(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let clauses = split_outside_brackets(text, ')').filter_map(|clause| clause.split_once('('));
    clauses.map(|(name, arguments)| (name.trim_matches([' ', '\t', ',']), arguments))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    use super::*;

    fn created(source: &str) -> Vec<String> {
        Outline::of(source, Form::of(source), Macros::default()).created.into_iter().map(|array| array.name).collect()
    }

    fn runner() -> TestRunner {
        TestRunner::new_with_rng(Config::with_cases(500), TestRng::deterministic_rng(RngAlgorithm::ChaCha))
    }

    #[test]
    fn only_the_modules_own_allocatables_count() {
        let source = "module m
            type t; real, allocatable :: part(:); end type
            interface
              subroutine s(dummy); real, allocatable :: dummy(:); end subroutine
            end interface
            real :: part(3), dummy, late(:) ! allocatable :: part
            character(9) :: allocatable_too = 'it''s !;&'; REAL(8), Dimension(:,:), ALLOCATABLE :: A, kept_home
            type(t), allocatable :: things(:)
            allocatable late
            !$ACC DECLARE copyin(kept_home), CREATE(part, dummy, a, &
            ! a remark
            !$acc& late, allocatable_too) create(things)
            !!$acc declare create(kept_home)
            contains
            subroutine inner; real, allocatable :: local(:)
            !$acc declare create(local)
            end subroutine
            end module";
        assert_eq!(created(source), ["a", "late", "things"]);
    }

    #[test]
    fn a_statement_may_be_continued_at_any_column_in_both_forms() {
        let (code, directive) = ("real, allocatable :: one(:,:), two(:)", "declare create(one,two)");
        let check = |(i, j): (usize, usize)| {
            let ((a, b), (c, d)) = (code.split_at(i), directive.split_at(j));
            let free = format!("module m\n{a}&\n  &{b}\n!$acc {c}&\n!$acc &{d}\nend\n");
            let fixed = format!(
                "      MODULE M\nC remark\n{:72}CARD0010\n     1{b}\nC$ACC {c}\n*$ACC+{d}\n      END\n",
                format!("      {a}")
            );
            assert_eq!(
                (created(&free), created(&fixed)),
                (vec!["one".into(), "two".into()], vec!["one".into(), "two".into()]),
                "{fixed}"
            );
            Ok(())
        };
        runner().run(&(1..code.len(), 1..directive.len()), check).unwrap();
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = [
            "module m\n",
            "\n",
            "     ",
            "!$acc",
            "c$omp",
            "&",
            "'",
            "é",
            "#if ",
            "#else\n",
            "(",
            ")",
            "\t",
            "use ",
            "::",
            "\\",
            " declare create(",
            "1",
        ];
        let texts = proptest::collection::vec(proptest::sample::select(pieces.to_vec()), 0..40)
            .prop_map(|parts| parts.concat());
        let check = |text: String| {
            for form in [Form::Free, Form::Fixed] {
                assert!(Outline::of(&text, form, Macros::default()).created.is_empty());
            }
            Ok(())
        };
        runner().run(&texts, check).unwrap();
    }
}
