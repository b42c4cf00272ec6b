//! Turns proposed edits into fixes, by following the edited script again.

use hpcdoctor_model::{Finding, Fix, Report};

use crate::context::Context;
use crate::judge;
use crate::shell::MOST_STEPS;
use crate::source::Edit;
use crate::trace::{Proposal, Trace};

/// Each trial follows the whole script, though module commands and programs that it leaves alone are remembered.
const MOST_TRIALS: usize = 24;
/// Long scripts get fewer trials, so that all of them together read no more than this.
const TRIAL_BYTES: usize = 1 << 20;
/// The same, for scripts that take long to follow.
const TRIAL_STEPS: usize = MOST_STEPS;

struct Trials<'t> {
    context: &'t Context,
    before: Report,
    is_blind: bool,
    left: usize,
    /// Each fix that worked, and the findings that remained with it.
    cures: Vec<(Fix, Report)>,
}

/// The findings of `trace`, with their fixes.
pub fn with_fixes(context: &Context, trace: &Trace) -> Vec<Finding> {
    let before = judge::findings(trace);
    let mut findings = before.findings.clone();
    findings.sort_by_key(|finding| finding.severity);
    let length = context.source(&context.script).map_or(0, |script| script.masked.text.len());
    let left = (TRIAL_BYTES / length.max(1)).min(TRIAL_STEPS / trace.work.max(1)).min(MOST_TRIALS);
    let mut trials = Trials { context, before, is_blind: is_blind(trace), left, cures: Vec::new() };
    for finding in &mut findings {
        let notices = trace.notices.iter().filter(|notice| notice.finding.same_fault(finding));
        let proposals: Vec<&[Proposal]> = notices.map(|notice| &notice.proposals[..]).collect();
        let ways = proposals[0].chunk_by(|a, b| a.summary == b.summary);
        let tried: Vec<Fix> = ways.filter_map(|ways| trials.best_of(ways, &proposals, finding)).collect();
        finding.fixes.splice(0..0, tried);
    }
    // What cures one fault often cures those that follow from it.
    for finding in findings.iter_mut().filter(|finding| finding.is_error()) {
        let is_root_cure = |fix: &Fix| fix.verified && fix.command.is_none();
        let cures = |(fix, after): &&(Fix, Report)| is_root_cure(fix) && trials.before.is_cured_in(after, finding);
        if let Some((fix, _)) = trials.cures.iter().find(cures).filter(|_| !finding.fixes.iter().any(is_root_cure)) {
            finding.fixes.insert(0, fix.clone());
        }
    }
    findings.iter_mut().for_each(|finding| finding.fixes.sort_by_key(|fix| !fix.verified));
    findings
}

impl Trials<'_> {
    /// The first way that works. Nothing if each was tried and left the fault, or made another.
    fn best_of(&mut self, ways: &[Proposal], everywhere: &[&[Proposal]], fault: &Finding) -> Option<Fix> {
        let mut fallback = None;
        for (index, way) in ways.iter().enumerate() {
            // A fault on several lines may need the same edit on each.
            let alike = everywhere
                .iter()
                .filter_map(|others| others.iter().filter(|other| other.summary == way.summary).nth(index));
            let on_each = Edit::combined(alike.map(|other| other.edit.clone()).collect())
                .filter(|all| all.lines != way.edit.lines);
            for edit in std::iter::once(way.edit.clone()).chain(on_each) {
                let fix = Fix { command: way.command.clone(), diff: edit.diff(), ..Fix::advice(&way.summary) };
                if self.left > 0 && edit.breaks_syntax() {
                    continue;
                }
                match self.after(&edit) {
                    Some(after) if self.is_cured(fault, &after) => {
                        self.cures.push((fix.clone().checked(), after));
                        return Some(fix.checked());
                    }
                    Some(after)
                        if after.findings.iter().any(|left| left.same_fault(fault) || self.is_made_by(left, &edit)) => {
                    }
                    _ => _ = fallback.get_or_insert(fix),
                }
            }
        }
        fallback
    }

    /// One wrong version that gives way to another is no cure.
    fn is_cured(&self, fault: &Finding, after: &Report) -> bool {
        let comes_back = |left: &Finding| left.rule == fault.rule && self.is_new(left);
        self.before.is_cured_in(after, fault) && !after.findings.iter().any(comes_back)
    }

    fn is_new(&self, finding: &Finding) -> bool {
        !self.before.findings.iter().any(|old| old.same_fault(finding))
    }

    /// Whether an error is the edit's own, and not one that was waiting behind the fault.
    fn is_made_by(&self, finding: &Finding, edit: &Edit) -> bool {
        finding.is_error()
            && self.is_new(finding)
            && finding.evidence.first().is_some_and(|first| edit.text.lines().any(|line| line == first.text))
    }

    fn after(&mut self, edit: &Edit) -> Option<Report> {
        self.left = self.left.checked_sub(1)?;
        let edited = self.context.with_text(&edit.source.path, &edit.edited_text());
        let trace = judge::judge(&edited, &edited.source(&edited.script).ok()?);
        // A fault that can no longer be seen has not been shown to be gone.
        (self.is_blind || !is_blind(&trace)).then(|| judge::findings(&trace))
    }
}

fn is_blind(trace: &Trace) -> bool {
    trace.starts.iter().any(|start| start.hidden.is_some())
}
