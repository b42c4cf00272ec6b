//! The order of a module's versions, which each tool has its own rule for, and ranges of them.

use crate::{Flavor, answers_to, short_name, version_of};

/// Lmod's marks for the end of a version, and for a patch level. Both sort after any word.
const END: &str = "*zfinal";
const PATCH: &str = "*zfinal-";
const ZERO: &str = "000000000";

impl Flavor {
    /// Text that sorts as the tool sorts versions, oldest first.
    pub(crate) fn sort_key(self, version: &str) -> String {
        match self {
            Self::Lmod => lmods_key(&version.to_lowercase()),
            // Tcl's dictionary order.
            Self::EnvironmentModules => pieces(&version.to_lowercase()).map(padded).collect(),
        }
    }

    /// Whether `module` is among those that a modulefile means by `name`.
    ///
    /// Beside a plain name that is `gcc@12`, `gcc@11,12` or `gcc@11:12`, where either end may be left out.
    /// An end with `<` in it is not a part of the range, as in Lmod's `between`.
    pub(crate) fn is_meant(self, module: &str, name: &str) -> bool {
        let Some((base, choices)) = name.split_once('@').filter(|_| !answers_to(module, name)) else {
            return answers_to(module, name);
        };
        let is = |version: &str| answers_to(module, &format!("{base}/{version}"));
        let key = self.sort_key(version_of(module));
        let lies_on = |side, end: &str| {
            let order = key.cmp(&self.sort_key(end.trim_matches(['<', '>'])));
            // Environment Modules takes `:12` to include 12.3.
            let is_at_end = order.is_eq() || self != Self::Lmod && is(end);
            end.is_empty() || order == side || is_at_end && !end.contains(['<', '>'])
        };
        short_name(module) == base
            && choices.split(',').any(|choice| match choice.split_once(':') {
                Some((low, high)) => {
                    lies_on(std::cmp::Ordering::Greater, low) && lies_on(std::cmp::Ordering::Less, high)
                }
                None => is(choice),
            })
    }
}

/// Numbers, words, and single other characters.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let belongs = |c: char| {
            c.is_ascii_digit() && first.is_ascii_digit() || c.is_ascii_alphabetic() && first.is_ascii_alphabetic()
        };
        let piece;
        (piece, rest) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()).max(first.len_utf8()));
        Some(piece)
    })
}

fn padded(piece: &str) -> String {
    if piece.starts_with(|c: char| c.is_ascii_digit()) { format!("{piece:0>9}") } else { piece.into() }
}

/// A word marks a pre-release, even after a dash: `2.0rc1` and `2.0-gcc` come before `2.0`, and `2.0-1` after it.
fn lmods_key(version: &str) -> String {
    let version = version.replace("-p", "-");
    let spelled = pieces(&version).enumerate().filter_map(|(place, piece)| match piece {
        "." => (place == 0).then(|| ZERO.into()),
        "-" | "p" => Some(PATCH.into()),
        "pre" | "preview" | "rc" => Some("*c".into()),
        "dev" => Some("*@".into()),
        _ if piece.starts_with(|c: char| c.is_ascii_digit()) => Some(padded(piece)),
        _ => Some(format!("*{piece}")),
    });
    let mut parts: Vec<String> = Vec::new();
    for part in spelled.chain([END.into()]) {
        let dropped = match &*part {
            END => &[ZERO, PATCH][..],
            _ if part.starts_with('*') => &[PATCH, ZERO],
            _ => &[],
        };
        for filler in dropped {
            while parts.pop_if(|last| last == filler).is_some() {}
        }
        parts.push(part);
    }
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_the_ends_that_its_tool_gives_it() {
        let meant = |flavor: Flavor, name| {
            let all = ["gcc/9.4", "gcc/11", "gcc/12", "gcc/12.3", "gcc-native/12"];
            all.into_iter().filter(|module| flavor.is_meant(module, name)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(meant(Flavor::Lmod, "gcc@10:12"), "gcc/11 gcc/12");
        assert_eq!(meant(Flavor::Lmod, "gcc@11<:"), "gcc/12 gcc/12.3");
        assert_eq!(meant(Flavor::EnvironmentModules, "gcc@10:12"), "gcc/11 gcc/12 gcc/12.3");
        assert_eq!(meant(Flavor::EnvironmentModules, "gcc@9,11"), "gcc/9.4 gcc/11");
    }
}
