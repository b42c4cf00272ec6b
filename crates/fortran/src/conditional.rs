//! Which lines the preprocessor keeps, as far as that can be known.

use std::collections::HashMap;

const PREDEFINED: [&str; 9] = ["__", "_CRAY", "_RELEASE", "_CUDA", "_ACCEL", "_LP64", "_REENTRANT", "linux", "unix"];

/// Ordered so that nested conditions combine with `min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    No,
    Maybe,
    Yes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Macro {
    Undefined,
    /// With its value, if that is a number.
    Defined(Option<i64>),
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Macros {
    pub named: HashMap<String, Macro>,
    /// Whether every definition has been seen, so that other names are undefined.
    pub complete: bool,
}

impl Macros {
    fn get(&self, name: &str) -> Macro {
        // Compilers predefine more names than any table lists. Projects use some with one underscore too.
        let may_be_predefined = PREDEFINED.iter().any(|start| name.starts_with(start));
        let unlisted = if self.complete && !may_be_predefined { Macro::Undefined } else { Macro::Unknown };
        self.named.get(name).copied().unwrap_or(unlisted)
    }
}

pub struct Preprocessor {
    macros: Macros,
    open: Vec<Group>,
}

/// One `#if` … `#endif`.
struct Group {
    outer: Kept,
    branch: Kept,
    /// Whether this or an earlier branch is the one taken.
    taken: Kept,
}

impl Preprocessor {
    pub fn new(macros: Macros) -> Self {
        Self { macros, open: Vec::new() }
    }

    pub fn kept(&self) -> Kept {
        self.open.last().map_or(Kept::Yes, |group| group.outer.min(group.branch))
    }

    /// `line` is what follows the `#`. Fypp's conditions, which start with `:`, are never decided.
    pub fn follow(&mut self, line: &str) {
        let (is_fypp, line) = (line.starts_with(':'), line.trim_start_matches(':').trim_start());
        let (word, rest) = split_name(line);
        let rest = rest.split("/*").next().unwrap_or(rest).trim();
        let (name, body) = split_name(rest);
        let condition = || {
            let value = match word {
                _ if is_fypp => None,
                "ifdef" => is_defined(self.macros.get(name)),
                "ifndef" => is_defined(self.macros.get(name)).map(|defined| 1 - defined),
                "else" => Some(1),
                _ => Expression { rest, macros: &self.macros, depth: 0 }.whole(),
            };
            value.map_or(Kept::Maybe, |value| if value == 0 { Kept::No } else { Kept::Yes })
        };
        match (word, self.kept()) {
            ("if" | "ifdef" | "ifndef", outer) => {
                self.open.push(Group { outer, branch: condition(), taken: condition() })
            }
            ("elif" | "else", _) => {
                let holds = condition();
                if let Some(group) = self.open.last_mut() {
                    let still_open = match group.taken {
                        Kept::No => Kept::Yes,
                        Kept::Maybe => Kept::Maybe,
                        Kept::Yes => Kept::No,
                    };
                    (group.branch, group.taken) = (holds.min(still_open), holds.max(group.taken));
                }
            }
            ("endif", _) => _ = self.open.pop(),
            ("define" | "undef", Kept::Maybe) => _ = self.macros.named.insert(name.into(), Macro::Unknown),
            ("define", Kept::Yes) => {
                _ = self.macros.named.insert(name.into(), Macro::Defined(body.trim().parse().ok()))
            }
            ("undef", Kept::Yes) => _ = self.macros.named.insert(name.into(), Macro::Undefined),
            ("include", Kept::Yes | Kept::Maybe) => self.macros.complete = false,
            _ => {}
        }
    }
}

fn is_defined(state: Macro) -> Option<i64> {
    (state != Macro::Unknown).then(|| i64::from(state != Macro::Undefined))
}

/// The identifier or number that `text` starts with, and the rest.
pub fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|b| !b.is_ascii_alphanumeric() && b != b'_').unwrap_or(text.len()))
}

/// A value of `None` is unknown, as is anything but logic and comparisons.
struct Expression<'a> {
    rest: &'a str,
    macros: &'a Macros,
    depth: usize,
}

impl Expression<'_> {
    const MOST_DEPTH: usize = 100;

    fn whole(mut self) -> Option<i64> {
        self.either().filter(|_| self.rest.trim().is_empty())
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn either(&mut self) -> Option<i64> {
        let mut value = self.both();
        while self.take("||") {
            value = match (value, self.both()) {
                (Some(0), other) | (other, Some(0)) => other.map(|value| i64::from(value != 0)),
                (None, None) => None,
                _ => Some(1),
            };
        }
        value
    }

    fn both(&mut self) -> Option<i64> {
        let mut value = self.comparison();
        while self.take("&&") {
            value = match (value, self.comparison()) {
                (Some(0), _) | (_, Some(0)) => Some(0),
                (left, right) => left.and(right).map(|_| 1),
            };
        }
        value
    }

    fn comparison(&mut self) -> Option<i64> {
        let left = self.operand();
        let Some(operator) = ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|token| self.take(token)) else {
            return left;
        };
        let right = self.operand();
        let order = left?.cmp(&right?);
        Some(i64::from(match operator {
            "==" => order.is_eq(),
            "!=" => order.is_ne(),
            "<=" => order.is_le(),
            ">=" => order.is_ge(),
            "<" => order.is_lt(),
            _ => order.is_gt(),
        }))
    }

    fn operand(&mut self) -> Option<i64> {
        if self.depth == Self::MOST_DEPTH {
            return None;
        }
        self.depth += 1;
        let value = if self.take("!") {
            self.operand().map(|value| i64::from(value == 0))
        } else if self.take("(") {
            let inner = self.either();
            if self.take(")") { inner } else { None }
        } else if split_name(self.rest.trim_start()).0 == "defined" && self.take("defined") {
            let has_bracket = self.take("(");
            let (name, rest) = split_name(self.rest.trim_start());
            self.rest = rest;
            _ = has_bracket && self.take(")");
            is_defined(self.macros.get(name))
        } else {
            let (name, rest) = split_name(self.rest.trim_start());
            self.rest = rest;
            name.parse().ok().or_else(|| match self.macros.get(name) {
                Macro::Undefined if name.starts_with(|c: char| !c.is_ascii_digit()) => Some(0),
                Macro::Defined(value) => value,
                _ => None,
            })
        };
        self.depth -= 1;
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept_after(lines: &[&str]) -> Kept {
        let named = [("ON".into(), Macro::Defined(Some(2))), ("OFF".into(), Macro::Undefined)].into();
        let mut preprocessor = Preprocessor::new(Macros { named, complete: false });
        lines.iter().for_each(|line| preprocessor.follow(line));
        preprocessor.kept()
    }

    #[test]
    fn an_unknown_macro_matters_only_where_it_decides() {
        assert_eq!(kept_after(&["if defined(WHO) && defined OFF"]), Kept::No);
        assert_eq!(kept_after(&["if WHO > 1 || (ON >= 2 && !OFF) /* why */"]), Kept::Yes);
        assert_eq!(kept_after(&["if ON + 1 == 3"]), Kept::Maybe);
        assert_eq!(kept_after(&["if defined_ON"]), Kept::Maybe);
        assert_eq!(kept_after(&["if (ON && ON) == 1"]), Kept::Yes);
        assert_eq!(kept_after(&["ifdef WHO", "else"]), Kept::Maybe);
        assert_eq!(kept_after(&["ifdef WHO", "elif ON", "else"]), Kept::No);
        assert_eq!(kept_after(&["ifdef OFF", "if ON", "endif", "else"]), Kept::Yes);
        assert_eq!(kept_after(&["define WHO", "ifndef WHO"]), Kept::No);
        assert_eq!(kept_after(&[&format!("if {}", "(!".repeat(100_000))]), Kept::Maybe);
    }
}
