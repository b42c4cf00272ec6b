//! A program that has lost its modules may lack a hundred libraries, which makes one finding for a reader.

use foldhash::{HashMap, HashSet};
use hpcdoctor_model::text::{counted, listing};
use hpcdoctor_model::{Evidence, Finding, Report};

pub(crate) const FEWEST_FOLDED: usize = 5;

/// Folds many missing libraries with the same explanation and the same first fix into the first of them.
/// Trials compare findings by their titles, so this comes after all of those.
pub fn fold_missing_libraries(report: &mut Report) {
    let mut groups: HashMap<_, Vec<(usize, String)>> = HashMap::default();
    for (index, finding) in report.findings.iter().enumerate() {
        let fix = finding.fixes.first().map(|fix| (fix.command.clone(), fix.diff.clone()));
        if let Some(name) = missing_library(finding) {
            groups.entry((finding.severity, finding.explanation.clone(), fix)).or_default().push((index, name.into()));
        }
    }
    let mut is_folded = vec![false; report.findings.len()];
    for group in groups.into_values().filter(|group| group.len() >= FEWEST_FOLDED) {
        let others = &group[1..];
        // Each file that lacks something is still named.
        let mut cited = HashSet::from_iter(report.findings[group[0].0].evidence.iter().map(|it| it.path.clone()));
        let theirs = others.iter().flat_map(|(index, _)| &report.findings[*index].evidence);
        let further = Vec::from_iter(theirs.filter(|it| it.path.is_some() && cited.insert(it.path.clone())).cloned());
        let first = &mut report.findings[group[0].0];
        first.title += &format!(", nor are {}", counted(others.len(), "other library"));
        let names = listing(others.iter().map(|(_, name)| name), usize::MAX);
        first.evidence.push(Evidence::statement(format!("also not found: {names}")));
        first.evidence.extend(further);
        others.iter().for_each(|(index, _)| is_folded[*index] = true);
    }
    let mut is_folded = is_folded.into_iter();
    report.findings.retain(|_| is_folded.next() == Some(false));
}

fn missing_library(finding: &Finding) -> Option<&str> {
    finding.title.strip_suffix(" is not found").filter(|_| finding.rule == "loader/missing-library")
}
