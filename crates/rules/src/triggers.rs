//! The fixed text in a pattern, which is all that the scan of a log looks for.

use anyhow::{Context, Result, ensure};
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};

/// A shorter literal would stop the scan on too many ordinary lines.
pub const SHORTEST_TRIGGER: usize = 7;

/// Literals of `least` bytes or more, of which every line that `pattern` matches holds one.
pub fn triggers_of(pattern: &str, least: usize) -> Result<Vec<String>> {
    // Whatever stands around them, these are everyday words.
    let is_common = |literal: &str| {
        let word = literal.trim_matches(|c: char| !c.is_ascii_alphabetic());
        (word.len() <= 9 && word.bytes().all(|byte| byte.is_ascii_lowercase()))
            || ["Error", "ERROR", "not found"].contains(&word)
    };
    triggers_avoiding(pattern, least, &is_common)
}

/// The same, with as few common literals as the pattern allows.
pub fn triggers_avoiding(pattern: &str, least: usize, is_common: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
    let hir = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(pattern)?;
    // Long literals are rare, and each further one costs start-up time.
    let merit = |literals: &[String]| {
        let length = shortest(literals);
        let is_rare = !literals.iter().any(|literal| is_common(literal));
        (
            length.min(least),
            is_rare,
            length.min(SHORTEST_TRIGGER),
            2 * length.min(24) as isize - literals.len() as isize,
        )
    };
    let mut literals =
        required_literals(&hir, &merit).filter(|literals| shortest(literals) >= least).with_context(|| {
            format!("the pattern `{pattern}` needs fixed text of {least} characters or more in each alternative")
        })?;
    ensure!(!literals.concat().contains(['\n', '\0']), "the pattern `{pattern}` must match within one line");
    literals.sort();
    literals.dedup();
    Ok(literals)
}

fn shortest(literals: &[String]) -> usize {
    literals.iter().map(String::len).min().unwrap_or(0)
}

fn required_literals<M: Ord>(hir: &Hir, merit: &dyn Fn(&[String]) -> M) -> Option<Vec<String>> {
    /// A literal that spans more parts than this is long enough already.
    const LONGEST_RUN: usize = 12;
    let prefixes = |hir: &Hir| -> Option<Vec<String>> {
        let sequence = Extractor::new().limit_class(6).limit_total(32).extract(hir);
        sequence.literals()?.iter().map(|literal| String::from_utf8(literal.as_bytes().into()).ok()).collect()
    };
    let of_part = |part| required_literals(part, merit);
    match hir.kind() {
        HirKind::Capture(group) => of_part(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => of_part(&repeated.sub),
        HirKind::Alternation(branches) => Some(branches.iter().map(of_part).collect::<Option<Vec<_>>>()?.concat()),
        HirKind::Concat(parts) => {
            let from_each_part = (0..parts.len())
                .map(|start| prefixes(&Hir::concat(parts[start..].iter().take(LONGEST_RUN).cloned().collect())));
            from_each_part.chain(parts.iter().map(of_part)).flatten().max_by_key(|literals| merit(literals))
        }
        _ => prefixes(hir),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_branch_gives_a_trigger() {
        assert_eq!(triggers_of(r"^\w+: (disk is full|quota of \d+)", 7).unwrap(), [": disk is full", ": quota of "]);
        assert_eq!(triggers_of(r"error: .* no such provider\s", 7).unwrap(), [" no such provider"]);
        assert!(triggers_of(r"disk is full|\d+", 7).is_err());
    }

    #[test]
    fn a_common_literal_gives_way_to_a_rare_one() {
        assert_eq!(triggers_of(r"PMI_Get.* returned", 7).unwrap(), ["PMI_Get"]);
        let is_common = |literal: &str| literal.contains("step");
        assert_eq!(triggers_avoiding(r"time step \d+ is NaN", 4, &is_common).unwrap(), [" is NaN"]);
    }
}
