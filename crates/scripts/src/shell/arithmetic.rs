//! `$((…))`. An error is the hole that stands for the result.

use brush_parser::ast::{
    ArithmeticExpr as Expr, ArithmeticTarget as Target, BinaryOperator as Op, UnaryAssignmentOperator as Change,
    UnaryOperator,
};

use super::Shell;
use crate::unknown::{hole_in, is_hole};

const MOST_EXPRESSION_BYTES: usize = 2000;
/// How often one variable may name another.
const MOST_HOPS: usize = 4;
/// Stands in an expression for the text of a hole.
const UNKNOWN: &str = "__unknown";

type Number = Result<i64, String>;

impl Shell<'_> {
    pub(super) fn arithmetic(&mut self, expression: &str) -> Number {
        let text = if expression.contains(['$', '`']) { self.expand_document(expression) } else { expression.into() };
        self.number(&text.replace('"', ""), 0)
    }

    /// The value of text that is already expanded.
    pub(super) fn number(&mut self, text: &str, hops: usize) -> Number {
        let text = text.trim();
        if let (Ok(number), false) = (text.parse(), text.len() > 1 && text.starts_with('0')) {
            return Ok(number);
        }
        let is_small =
            text.len() <= MOST_EXPRESSION_BYTES && hops <= MOST_HOPS && self.may_parse(text) && self.spend(1);
        let parsed = is_small.then(|| brush_parser::arithmetic::parse(&text.replace(is_hole, UNKNOWN)).ok()).flatten();
        let result = match parsed {
            Some(expression) => self.evaluate(&expression, hops),
            None => Err(self.unknown("an arithmetic expression cannot be followed")),
        };
        result.map_err(|hole| hole_in(text).unwrap_or(hole))
    }

    fn evaluate(&mut self, expression: &Expr, hops: usize) -> Number {
        match expression {
            Expr::Literal(number) => Ok(*number),
            Expr::Reference(target) => self.read(target, hops),
            Expr::UnaryOp(operator, operand) => self.evaluate(operand, hops).map(|number| match operator {
                UnaryOperator::UnaryPlus => number,
                UnaryOperator::UnaryMinus => number.wrapping_neg(),
                UnaryOperator::BitwiseNot => !number,
                UnaryOperator::LogicalNot => (number == 0).into(),
            }),
            Expr::BinaryOp(operator, left, right) => match (operator, self.evaluate(left, hops)) {
                (Op::LogicalAnd, Ok(0)) => Ok(0),
                (Op::LogicalOr, Ok(left)) if left != 0 => Ok(1),
                (Op::Comma, _) => self.evaluate(right, hops),
                (_, left) => {
                    let right = self.evaluate(right, hops);
                    self.combine(operator, left?, right?)
                }
            },
            Expr::Conditional(test, yes, no) => {
                let chosen = if self.evaluate(test, hops)? != 0 { yes } else { no };
                self.evaluate(chosen, hops)
            }
            Expr::Assignment(target, value) => {
                let value = self.evaluate(value, hops);
                self.write(target, value, hops)
            }
            Expr::BinaryAssignment(operator, target, value) => {
                let (old, operand) = (self.read(target, hops), self.evaluate(value, hops));
                let value = old.and_then(|old| self.combine(operator, old, operand?));
                self.write(target, value, hops)
            }
            Expr::UnaryAssignment(change, target) => {
                let old = self.read(target, hops)?;
                let rises = matches!(change, Change::PrefixIncrement | Change::PostfixIncrement);
                let new = self.write(target, Ok(old.wrapping_add(if rises { 1 } else { -1 })), hops);
                if matches!(change, Change::PrefixIncrement | Change::PrefixDecrement) { new } else { Ok(old) }
            }
        }
    }

    fn combine(&mut self, operator: &Op, left: i64, right: i64) -> Number {
        let result = match operator {
            Op::Add => Some(left.wrapping_add(right)),
            Op::Subtract => Some(left.wrapping_sub(right)),
            Op::Multiply => Some(left.wrapping_mul(right)),
            Op::Divide => left.checked_div(right),
            Op::Modulo => left.checked_rem(right),
            Op::Power => u32::try_from(right).ok().map(|exponent| left.wrapping_pow(exponent)),
            Op::ShiftLeft => Some(left.wrapping_shl(right as u32)),
            Op::ShiftRight => Some(left.wrapping_shr(right as u32)),
            Op::BitwiseAnd => Some(left & right),
            Op::BitwiseOr => Some(left | right),
            Op::BitwiseXor => Some(left ^ right),
            Op::LessThan => Some((left < right).into()),
            Op::LessThanOrEqualTo => Some((left <= right).into()),
            Op::GreaterThan => Some((left > right).into()),
            Op::GreaterThanOrEqualTo => Some((left >= right).into()),
            Op::Equals => Some((left == right).into()),
            Op::NotEquals => Some((left != right).into()),
            Op::LogicalAnd | Op::LogicalOr => Some((right != 0).into()),
            Op::Comma => Some(right),
        };
        result.ok_or_else(|| self.unknown("the script divides by zero"))
    }

    fn read(&mut self, target: &Target, hops: usize) -> Number {
        let text = match target {
            Target::Variable(name) if name.contains(UNKNOWN) => return Err(self.unknown("a number is not known")),
            Target::Variable(name) => self.variable(name).text().map(String::from),
            Target::ArrayElement(name, index) => {
                let index = self.subscript(name, index, hops)?;
                self.element(name, &index)
            }
        };
        self.number(text.as_deref().unwrap_or("0"), hops + 1)
    }

    fn write(&mut self, target: &Target, value: Number, hops: usize) -> Number {
        let text = value.clone().map_or_else(|hole| hole, |number| number.to_string());
        match target {
            Target::Variable(name) => self.set(name, text),
            Target::ArrayElement(name, index) => {
                let key = self.subscript(name, index, hops).and_then(|index| self.key(name, &index));
                self.set_element(name, key, text);
            }
        }
        value
    }

    fn subscript(&mut self, array: &str, index: &Expr, hops: usize) -> Result<String, String> {
        match index {
            Expr::Reference(Target::Variable(key)) if self.variable(array).is_associative => Ok(key.clone()),
            _ => self.evaluate(index, hops).map(|number| number.to_string()),
        }
    }
}
