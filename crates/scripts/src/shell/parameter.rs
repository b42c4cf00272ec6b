//! `$NAME` and every form of `${…}`.

use brush_parser::ParserOptions;
use brush_parser::word::{
    Parameter, ParameterExpr as Expr, ParameterTestType, ParameterTransformOp, SpecialParameter as Special,
    SubstringMatchKind,
};

use super::state::{Key, Value};
use super::{Shell, steps_to_copy};
use crate::unknown::{hole_in, is_empty, is_known, may_split};

pub(super) enum Expanded {
    Text(String),
    /// A field each, as from `"$@"`.
    Items(Vec<String>),
    /// A word of the script that takes the parameter's place.
    Word(String),
}

/// A parameter's values. There are none if it is not set.
struct Values {
    items: Vec<String>,
    /// `Some(true)` for `*`, which joins them, and `Some(false)` for `@`.
    all: Option<bool>,
}

impl Values {
    fn one(text: Option<String>) -> Self {
        Self { items: Vec::from_iter(text), all: None }
    }

    /// Whether a default would take its place.
    fn is_missing(&self, test: &ParameterTestType) -> Option<bool> {
        let is_empty = is_empty(&self.items.concat())?;
        Some(self.items.is_empty() || (is_empty && matches!(test, ParameterTestType::UnsetOrNull)))
    }

    fn hole(&self) -> Expanded {
        Expanded::Text(hole_in(&self.items.concat()).unwrap_or_default())
    }
}

impl Shell<'_> {
    pub(super) fn parameter(&mut self, expression: &Expr) -> Expanded {
        let word = |word: &Option<String>| word.clone().unwrap_or_default();
        match expression {
            Expr::Parameter { parameter, indirect } | Expr::IndicateErrorIfNullOrUnset { parameter, indirect, .. } => {
                let values = self.values(parameter, *indirect);
                if let (Parameter::Named(name), []) = (parameter, &values.items[..]) {
                    self.unset_read = Some(name.clone());
                    // `${NAME:?}` says that the value comes from whoever submits the job.
                    if !matches!(expression, Expr::Parameter { .. }) {
                        let hole = self.unknown(&format!("{name} must be set by whoever runs the script"));
                        self.set(name, hole.clone());
                        return Expanded::Text(hole);
                    }
                }
                self.joined(values)
            }
            Expr::UseDefaultValues { parameter, indirect, test_type, default_value }
            | Expr::AssignDefaultValues { parameter, indirect, test_type, default_value } => {
                let values = self.values(parameter, *indirect);
                match (values.is_missing(test_type), expression, parameter) {
                    (Some(true), Expr::AssignDefaultValues { .. }, Parameter::Named(name)) => {
                        let text = self.expand_text(&word(default_value));
                        self.set(name, text.clone());
                        Expanded::Text(text)
                    }
                    (Some(true), ..) => Expanded::Word(word(default_value)),
                    (Some(false), ..) => self.joined(values),
                    (None, ..) => values.hole(),
                }
            }
            Expr::UseAlternativeValue { parameter, indirect, test_type, alternative_value } => {
                let values = self.values(parameter, *indirect);
                match values.is_missing(test_type) {
                    Some(true) => Expanded::Text(String::new()),
                    Some(false) => Expanded::Word(word(alternative_value)),
                    None => values.hole(),
                }
            }
            Expr::ParameterLength { parameter, indirect } => {
                let values = self.values(parameter, *indirect);
                match (values.all, values.items.concat()) {
                    (Some(_), all) if !may_split(&all) => Expanded::Text(values.items.len().to_string()),
                    (None, text) if is_known(&text) => Expanded::Text(text.chars().count().to_string()),
                    _ => values.hole(),
                }
            }
            Expr::RemoveSmallestPrefixPattern { parameter, indirect, pattern }
            | Expr::RemoveLargestPrefixPattern { parameter, indirect, pattern }
            | Expr::RemoveSmallestSuffixPattern { parameter, indirect, pattern }
            | Expr::RemoveLargestSuffixPattern { parameter, indirect, pattern } => {
                let at_start = matches!(
                    expression,
                    Expr::RemoveSmallestPrefixPattern { .. } | Expr::RemoveLargestPrefixPattern { .. }
                );
                let longest = matches!(
                    expression,
                    Expr::RemoveLargestPrefixPattern { .. } | Expr::RemoveLargestSuffixPattern { .. }
                );
                let pattern = self.expand_pattern(&word(pattern));
                self.mapped(parameter, *indirect, |shell, text| {
                    shell.replace_end(text, &pattern, "", at_start, longest)
                })
            }
            // What `&` stands for changed in bash 5.2.
            Expr::ReplaceSubstring { parameter, indirect, pattern, replacement, match_kind }
                if !word(replacement).contains('&') =>
            {
                let (pattern, new) = (self.expand_pattern(pattern), self.expand_text(&word(replacement)));
                self.mapped(parameter, *indirect, |shell, text| match match_kind {
                    SubstringMatchKind::Prefix => shell.replace_end(text, &pattern, &new, true, true),
                    SubstringMatchKind::Suffix => shell.replace_end(text, &pattern, &new, false, true),
                    SubstringMatchKind::FirstOccurrence => shell.replace(text, &pattern, &new, 1),
                    SubstringMatchKind::Anywhere => shell.replace(text, &pattern, &new, 0),
                })
            }
            Expr::Transform { parameter, indirect, op: ParameterTransformOp::ToUpperCase } => {
                self.mapped(parameter, *indirect, |_, text| Some(text.to_uppercase()))
            }
            Expr::Transform { parameter, indirect, op: ParameterTransformOp::ToLowerCase } => {
                self.mapped(parameter, *indirect, |_, text| Some(text.to_lowercase()))
            }
            Expr::UppercasePattern { parameter, indirect, pattern }
            | Expr::LowercasePattern { parameter, indirect, pattern }
            | Expr::UppercaseFirstChar { parameter, indirect, pattern }
            | Expr::LowercaseFirstChar { parameter, indirect, pattern }
                if word(pattern).is_empty() =>
            {
                let raises = matches!(expression, Expr::UppercasePattern { .. } | Expr::UppercaseFirstChar { .. });
                let is_whole = matches!(expression, Expr::UppercasePattern { .. } | Expr::LowercasePattern { .. });
                self.mapped(parameter, *indirect, |_, text| {
                    let (start, rest) = text.split_at(if is_whole { text.len() } else { text.ceil_char_boundary(1) });
                    Some(if raises { start.to_uppercase() } else { start.to_lowercase() } + rest)
                })
            }
            Expr::Substring { parameter, indirect, offset, length } => {
                let length = length.as_ref().map(|length| self.arithmetic(&length.value)).transpose();
                match (self.arithmetic(&offset.value), length) {
                    (Ok(offset), Ok(length)) => self.substring(parameter, *indirect, offset, length),
                    (Err(hole), _) | (_, Err(hole)) => Expanded::Text(hole),
                }
            }
            Expr::MemberKeys { variable_name, concatenate } => {
                let items = match &self.variable(variable_name).value {
                    Value::Unset => Vec::new(),
                    Value::Text(text) => vec![hole_in(text).unwrap_or_else(|| "0".into())],
                    Value::Array(items) => items.keys().map(Key::to_string).collect(),
                };
                self.joined(Values { items, all: Some(*concatenate) })
            }
            _ => Expanded::Text(self.unknown("this form of ${…} is not followed")),
        }
    }

    fn joined(&self, values: Values) -> Expanded {
        match values.all {
            Some(false) => Expanded::Items(values.items),
            _ => {
                let separator: String = self.state.text("IFS").unwrap_or(" ").chars().take(1).collect();
                Expanded::Text(values.items.join(&separator))
            }
        }
    }

    fn mapped(
        &mut self,
        parameter: &Parameter,
        indirect: bool,
        change: impl Fn(&mut Self, &str) -> Option<String>,
    ) -> Expanded {
        let mut values = self.values(parameter, indirect);
        for item in &mut values.items {
            let changed = hole_in(item).or_else(|| change(self, item));
            *item = changed.unwrap_or_else(|| self.unknown("a pattern cannot be followed"));
        }
        self.joined(values)
    }

    fn substring(&mut self, parameter: &Parameter, indirect: bool, offset: i64, length: Option<i64>) -> Expanded {
        let range = |count: usize| {
            let count = count as i64;
            let start = if offset < 0 { count.saturating_add(offset) } else { offset };
            let end = length.map_or(count, |length| if length < 0 { count } else { start }.saturating_add(length));
            if start < 0 || start > count { 0..0 } else { start as usize..end.clamp(start, count) as usize }
        };
        let mut values = self.values(parameter, indirect);
        if values.all.is_none() {
            let cut = |text: &str| text.chars().collect::<Vec<_>>()[range(text.chars().count())].iter().collect();
            return self.mapped(parameter, indirect, |_, text| Some(cut(text)));
        }
        if matches!(parameter, Parameter::Special(_)) {
            values.items.insert(0, self.state.name.clone());
        }
        if may_split(&values.items.concat()) {
            return values.hole();
        }
        values.items = values.items[range(values.items.len())].to_vec();
        self.joined(values)
    }

    fn values(&mut self, parameter: &Parameter, indirect: bool) -> Values {
        if indirect {
            let name = self.values(parameter, false).items.concat();
            let target = self
                .may_parse(&name)
                .then(|| brush_parser::word::parse_parameter(&name, &ParserOptions::default()).ok())
                .flatten();
            return match target.filter(|_| !name.contains('!')) {
                Some(target) => self.values(&target, false),
                None => Values::one(hole_in(&name)),
            };
        }
        let arguments = self.state.arguments.clone();
        Values::one(match parameter {
            Parameter::Named(name) => self.variable(name).text().map(String::from),
            Parameter::NamedWithIndex { name, index } => self.element(name, index),
            Parameter::NamedWithAllIndices { name, concatenate } => {
                let items = match &self.variable(name).value {
                    Value::Unset => Vec::new(),
                    Value::Text(text) => vec![text.clone()],
                    Value::Array(items) => items.values().cloned().collect(),
                };
                self.spend(steps_to_copy(&items));
                return Values { items, all: Some(*concatenate) };
            }
            Parameter::Positional(number) => {
                let index = *number as usize - 1;
                let shifts_it = arguments.iter().take(index).find(|earlier| may_split(earlier));
                shifts_it.map_or_else(|| arguments.get(index).cloned(), |earlier| hole_in(earlier))
            }
            Parameter::Special(Special::AllPositionalParameters { concatenate }) => {
                self.spend(steps_to_copy(arguments.iter()));
                return Values { items: arguments.to_vec(), all: Some(*concatenate) };
            }
            Parameter::Special(Special::PositionalParameterCount) => {
                let unsure = arguments.iter().find(|argument| may_split(argument));
                unsure.map_or_else(|| Some(arguments.len().to_string()), |argument| hole_in(argument))
            }
            Parameter::Special(Special::ShellName) => Some(self.state.name.clone()),
            Parameter::Special(Special::CurrentOptionFlags) => Some("hB".into()),
            Parameter::Special(Special::LastExitStatus) if self.state.status.is_some() => {
                self.state.status.map(|status| status.to_string())
            }
            Parameter::Special(special) => {
                Some(self.reasons.word(format!("${special} is known only when the job runs")))
            }
        })
    }

    pub(super) fn element(&mut self, name: &str, index: &str) -> Option<String> {
        let key = match self.key(name, index) {
            Ok(key) => key,
            Err(hole) => return Some(hole),
        };
        match &self.variable(name).value {
            Value::Unset => None,
            Value::Text(text) if key == Key::Index(0) => Some(text.clone()),
            Value::Text(text) => hole_in(text),
            Value::Array(items) => {
                let mut earlier = items.range(..&key).filter(|_| matches!(key, Key::Index(_)));
                earlier
                    .find(|(_, item)| may_split(item))
                    .map_or_else(|| items.get(&key).cloned(), |(_, item)| hole_in(item))
            }
        }
    }

    /// The error is a hole.
    pub(super) fn key(&mut self, name: &str, index: &str) -> Result<Key, String> {
        let variable = self.variable(name);
        if variable.is_associative {
            let text = self.expand_text(index);
            return hole_in(&text).map_or(Ok(Key::Name(text)), Err);
        }
        let index = self.arithmetic(index)?;
        Ok(Key::Index(if index < 0 { index.saturating_add(variable.value.next_index()) } else { index }))
    }
}

impl Value {
    pub(super) fn next_index(&self) -> i64 {
        match self {
            Value::Array(items) => match items.last_key_value() {
                Some((Key::Index(last), _)) => last.saturating_add(1),
                _ => 0,
            },
            Value::Text(_) => 1,
            Value::Unset => 0,
        }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Key::Index(index) => index.fmt(f),
            Key::Name(name) => name.fmt(f),
        }
    }
}
