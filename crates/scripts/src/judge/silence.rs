//! `# hpcdoctor: ignore ID`, at the end of a line or on the line above it.

use std::rc::Rc;

use hpcdoctor_model::text::nearest;
use hpcdoctor_model::{Finding, Layer, Report};
use hpcdoctor_rules::Catalog;

use crate::source::Source;
use crate::trace::Notice;

const MOST_REMARKS: usize = 20;

/// The rules and layers that a line's comment names; none for all of them.
fn silenced_by(line: &str) -> Option<Vec<String>> {
    let line = line.to_lowercase();
    let rest = line.split('#').skip(1).find_map(|comment| {
        let verb = comment.trim_start().strip_prefix("hpcdoctor")?.trim_start_matches([':', ' ']);
        ["ignore", "disable", "allow"].iter().find_map(|word| verb.strip_prefix(word))
    })?;
    let words = rest.split([' ', '\t', ',', '=', '[', ']', '(', ')']).filter(|word| !word.is_empty());
    // A reason may follow the names.
    Some(words.take_while(|word| word.contains('/') || Layer::named(word).is_some()).map(String::from).collect())
}

fn silences(line: &str, finding: &Finding) -> bool {
    silenced_by(line).is_some_and(|names| {
        names.is_empty() || names.iter().any(|name| *name == finding.rule || name == finding.layer.as_str())
    })
}

pub fn is_silenced(notice: &Notice) -> bool {
    let mut cited = notice.finding.evidence.iter().filter(|evidence| evidence.line.is_some());
    cited.any(|evidence| silences(&evidence.text, &notice.finding))
        || notice.place.trail().any(|place| {
            let above = place.source.line(place.lines.start.saturating_sub(1));
            let above = Some(above)
                .filter(|line| line.trim_start().starts_with('#') && crate::job::directives::directive(line).is_none());
            place
                .lines
                .clone()
                .map(|number| place.source.line(number))
                .chain(above)
                .any(|line| silences(line, &notice.finding))
        })
}

/// A slip in a rule's name would silence nothing, so it is pointed out.
pub fn check_names(script: &Rc<Source>, catalog: &Catalog, report: &mut Report) {
    for (line, number) in script.lines.iter().zip(1..).filter(|(line, _)| line.contains("hpcdoctor")) {
        let unknown =
            silenced_by(line).into_iter().flatten().filter(|id| id.contains('/') && catalog.get(id).is_none());
        for id in unknown.take(MOST_REMARKS.saturating_sub(report.remarks.len())) {
            let near = nearest(&id, catalog.entries().iter().map(|entry| &*entry.id));
            let hint = near.map_or(".".into(), |near| format!("; did you mean {near}?"));
            report.remarks.push(format!("Line {number} ignores {id}, which is no rule{hint}"));
        }
    }
}
