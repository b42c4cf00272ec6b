//! Deleting what the crash does not need.
//!
//! Code depends on what stands before it, so the sweep goes backwards and cuts down each needed piece
//! before it moves on. By the time that it reaches the headers, little of them is still in use.

use std::ops::Range;

use anyhow::Result;

use crate::Reducer;
use crate::command::Role;
use crate::fortran;
use crate::pieces::Syntax;
use crate::trial::Case;

/// Blocks nested deeper are kept or dropped whole.
const MOST_DEPTH: usize = 64;
/// Up to this many lines, trying each two neighbours together is cheap.
const FEW_LINES: usize = 200;

/// Deletes from the end of the first `left` items, in growing steps, and gives the last that must stay.
fn last_needed(mut left: usize, mut delete: impl FnMut(Range<usize>) -> Result<bool>) -> Result<Option<usize>> {
    let mut step = 1;
    while left > 0 && delete(left - step..left)? {
        left -= step;
        step = (step * 4).min(left);
    }
    // Now one of the last `step` is needed.
    while step > 1 {
        let half = step / 2;
        if delete(left - half..left)? {
            left -= half;
            step -= half;
        } else {
            step = half;
        }
    }
    Ok(left.checked_sub(1))
}

impl Reducer<'_> {
    pub(crate) fn drop_flags(&mut self) -> Result<()> {
        self.begin("dropping flags");
        // Assignments go into the vendor's script, and may hold secrets.
        for index in (0..self.best.compile.launcher.len()).rev() {
            let mut case = self.best.clone();
            case.compile.launcher.remove(index);
            self.adopt(case)?;
        }
        let arguments = self.best.compile.arguments.iter().enumerate();
        let optional = arguments.filter(|(_, argument)| !matches!(argument.role, Role::Source | Role::Essential));
        let optional: Vec<usize> = optional.map(|(index, _)| index).collect();
        let mut left = optional.len();
        let mut delete = |range: Range<usize>| {
            let mut case = self.best.clone();
            optional[range].iter().rev().for_each(|&index| _ = case.compile.arguments.remove(index));
            self.adopt(case)
        };
        while let Some(needed) = last_needed(left, &mut delete)? {
            left = needed;
        }
        Ok(())
    }

    pub(crate) fn drop_code(&mut self) -> Result<()> {
        self.begin("dropping code");
        loop {
            let tidy = self.syntax.tidy(&self.best.text);
            if tidy != self.best.text {
                self.adopt_text(tidy)?;
            }
            let size = self.best.text.len();
            self.sweep(0..size, 0)?;
            if self.best.text.len() == size {
                return Ok(());
            }
        }
    }

    pub(crate) fn adopt_text(&mut self, text: String) -> Result<bool> {
        self.adopt(Case { compile: self.best.compile.clone(), text })
    }

    fn delete(&mut self, range: Range<usize>) -> Result<bool> {
        let text = &self.best.text;
        let rest = [&text[..range.start], &text[range.end..]].concat();
        // Without a module's source the compiler would quietly read the build's module file instead.
        let loses_module = self.syntax != Syntax::C
            && fortran::defined(&text[range]).intersection(&fortran::needed(&rest)).next().is_some();
        Ok(!loses_module && self.adopt_text(rest)?)
    }

    fn sweep(&mut self, body: Range<usize>, depth: usize) -> Result<()> {
        let pieces = self.syntax.pieces(&self.best.text[body.clone()]);
        let span = |range: Range<usize>| {
            body.start + pieces[range.start].whole.start..body.start + pieces[range.end - 1].whole.end
        };
        let mut left = pieces.len();
        if depth > MOST_DEPTH || (left > 1 && depth > 0 && self.delete(span(0..left))?) {
            return Ok(());
        }
        while !self.trials.is_over()
            && let Some(needed) = last_needed(left, |range| self.delete(span(range)))?
        {
            left = needed;
            // Some can only go together, such as a directive and its end.
            if needed > 0 && self.best.lines() <= FEW_LINES && self.delete(span(needed - 1..needed + 1))? {
                left -= 1;
                continue;
            }
            for inner in pieces[needed].bodies.iter().rev() {
                self.sweep(body.start + inner.start..body.start + inner.end, depth + 1)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_few_needed_items_among_many_take_few_trials() {
        let (needed, mut found, mut trials, mut left) = ([9999, 5000, 4999, 0], Vec::new(), 0, 10_000);
        let mut delete = |range: std::ops::Range<usize>| {
            trials += 1;
            Ok(!needed.iter().any(|item| range.contains(item)))
        };
        while let Some(item) = super::last_needed(left, &mut delete).unwrap() {
            found.push(item);
            left = item;
        }
        assert_eq!(found, needed);
        assert!(trials < 50, "{trials}");
    }
}
