//! `test`, `[ … ]` and `[[ … ]]`. `None` is a truth that is not known.

use brush_parser::ast::{BinaryPredicate as Binary, ExtendedTestExpr, TestExpr, UnaryPredicate as Unary};
use hpcdoctor_fs::Kind;

use super::Shell;
use super::files::{Made, Presence};
use super::state::{Key, Value};
use crate::unknown::{is_empty, is_hole, is_known, known};

const MOST_TEST_WORDS: usize = 64;

pub(super) fn or(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(true) || b == Some(true) { Some(true) } else { a.and(b) }
}

fn and(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    not(or(not(a), not(b)))
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|holds| !holds)
}

pub(super) fn equal(a: &str, b: &str) -> Option<bool> {
    if is_known(a) && is_known(b) {
        return Some(a == b);
    }
    let mut known_starts = a.chars().zip(b.chars()).take_while(|(a, b)| !is_hole(*a) && !is_hole(*b));
    let one_is_empty = is_empty(a).zip(is_empty(b)).is_some_and(|(a, b)| a != b);
    (one_is_empty || known_starts.any(|(a, b)| a != b)).then_some(false)
}

impl Shell<'_> {
    pub(super) fn test(&mut self, words: &[String]) -> Option<bool> {
        let nesting = words.iter().filter(|word| *word == "(").count();
        self.spend((1 << nesting.min(8)) / 4);
        if words.len() > MOST_TEST_WORDS || nesting > 8 {
            return None;
        }
        match brush_parser::test_command::parse(words) {
            Ok(expression) => self.test_expression(&expression),
            // Bash complains, and the test fails.
            Err(_) => words.iter().all(|word| is_known(word)).then_some(false),
        }
    }

    fn test_expression(&mut self, expression: &TestExpr) -> Option<bool> {
        match expression {
            TestExpr::False => Some(false),
            TestExpr::Literal(text) => not(is_empty(text)),
            TestExpr::And(a, b) => and(self.test_expression(a), self.test_expression(b)),
            TestExpr::Or(a, b) => or(self.test_expression(a), self.test_expression(b)),
            TestExpr::Not(inner) => not(self.test_expression(inner)),
            TestExpr::Parenthesized(inner) => self.test_expression(inner),
            TestExpr::UnaryTest(predicate, operand) => self.unary(predicate, operand),
            TestExpr::BinaryTest(predicate, left, right) => {
                self.binary(predicate, left, right, |_, text| text.trim().parse().ok())
            }
        }
    }

    pub(super) fn extended_test(&mut self, expression: &ExtendedTestExpr) -> Option<bool> {
        match expression {
            ExtendedTestExpr::And(a, b) => and(self.extended_test(a), self.extended_test(b)),
            ExtendedTestExpr::Or(a, b) => or(self.extended_test(a), self.extended_test(b)),
            ExtendedTestExpr::Not(inner) => not(self.extended_test(inner)),
            ExtendedTestExpr::Parenthesized(inner) => self.extended_test(inner),
            ExtendedTestExpr::UnaryTest(predicate, operand) => {
                let operand = self.expand_text(&operand.value);
                self.unary(predicate, &operand)
            }
            ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                let (left, word) = (self.expand_text(&left.value), &right.value);
                match predicate {
                    Binary::StringExactlyMatchesPattern => self.matches(&left, word),
                    Binary::StringDoesNotExactlyMatchPattern => not(self.matches(&left, word)),
                    Binary::StringMatchesRegex => self.matches_regex(&left, word),
                    // The parser takes any expression that starts with a quote for plain text.
                    Binary::StringContainsSubstring if word[1..].find(&word[..1]) != Some(word.len() - 2) => None,
                    _ => {
                        let right = self.expand_text(word);
                        self.binary(predicate, &left, &right, |shell, text| shell.number(text, 0).ok())
                    }
                }
            }
        }
    }

    /// `=~`, which leaves its groups in `BASH_REMATCH`.
    fn matches_regex(&mut self, text: &str, word: &str) -> Option<bool> {
        self.state.variables.remove("BASH_REMATCH");
        if word.contains(['"', '\'']) || self.state.options.nocasematch {
            return None;
        }
        let expression = self.expand_document(word);
        let regex = self.regex(known(&expression)?.into())?;
        let groups = regex.captures(known(text)?);
        let texts =
            groups.iter().flat_map(|groups| groups.iter()).map(|group| group.map_or("", |group| group.as_str()));
        let items = texts.zip(0..).map(|(text, index)| (Key::Index(index), text.into()));
        self.state.variable_mut("BASH_REMATCH").value = Value::Array(items.collect());
        Some(groups.is_some())
    }

    fn binary(
        &mut self,
        predicate: &Binary,
        left: &str,
        right: &str,
        number: fn(&mut Self, &str) -> Option<i64>,
    ) -> Option<bool> {
        let mut order = || Some(number(self, left)?.cmp(&number(self, right)?));
        match predicate {
            Binary::StringExactlyMatchesString | Binary::StringExactlyMatchesPattern => equal(left, right),
            Binary::StringDoesNotExactlyMatchString | Binary::StringDoesNotExactlyMatchPattern => {
                not(equal(left, right))
            }
            Binary::StringContainsSubstring => Some(known(left)?.contains(known(right)?)),
            Binary::LeftSortsBeforeRight => Some(known(left)? < known(right)?),
            Binary::LeftSortsAfterRight => Some(known(left)? > known(right)?),
            Binary::ArithmeticEqualTo => Some(order()?.is_eq()),
            Binary::ArithmeticNotEqualTo => Some(order()?.is_ne()),
            Binary::ArithmeticLessThan => Some(order()?.is_lt()),
            Binary::ArithmeticLessThanOrEqualTo => Some(order()?.is_le()),
            Binary::ArithmeticGreaterThan => Some(order()?.is_gt()),
            Binary::ArithmeticGreaterThanOrEqualTo => Some(order()?.is_ge()),
            _ => None,
        }
    }

    fn unary(&mut self, predicate: &Unary, operand: &str) -> Option<bool> {
        match predicate {
            Unary::StringHasZeroLength => return is_empty(operand),
            Unary::StringHasNonZeroLength => return not(is_empty(operand)),
            Unary::ShellVariableIsSetAndAssigned if !operand.contains('[') => {
                return self.variable(known(operand)?).text().map_or(Some(false), |text| is_empty(text).map(|_| true));
            }
            Unary::ShellVariableIsSetAndAssigned
            | Unary::ShellVariableIsSetAndNameRef
            | Unary::ShellOptionEnabled
            | Unary::FdIsOpenTerminal => return None,
            _ if operand.is_empty() => return Some(false),
            _ => {}
        }
        let (kind, is_executable, is_empty) = match self.look(operand) {
            Presence::Here(_, file) => (file.kind, file.mode & 0o111 != 0, Some(file.len == 0)),
            Presence::Made(Made::Folder) => (Kind::Folder, true, Some(false)),
            Presence::Made(Made::Text { content, is_executable }) => (Kind::File, is_executable, is_empty(&content)),
            Presence::Missing(_) if self.state.files.any_writer().is_none() => return Some(false),
            _ => return None,
        };
        match predicate {
            Unary::FileExists | Unary::FileExistsAndIsReadable => Some(true),
            Unary::FileExistsAndIsDir => Some(kind == Kind::Folder),
            Unary::FileExistsAndIsRegularFile => Some(kind == Kind::File),
            Unary::FileExistsAndIsExecutable => Some(is_executable),
            Unary::FileExistsAndIsNotZeroLength => not(is_empty),
            _ => None,
        }
    }
}
