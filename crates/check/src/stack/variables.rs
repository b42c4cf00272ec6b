//! Variables that no library will read as the user meant.

use hpcdoctor_model::{EnvChange, Fact, Facts, Fix, Report};
use hpcdoctor_stack::variables::{bad_value, meant_name};

use super::survey::{Survey, setting};

/// The fix of each is tried on the whole environment.
const MOST_SLIPS: usize = 20;

pub(super) fn check(survey: &Survey, report: &mut Report) {
    let (env, catalog) = (&survey.scene.env, &survey.scene.catalog);
    let before = report.findings.len();
    for (name, value) in env.iter() {
        if report.findings.len() - before == MOST_SLIPS {
            let why = format!("the limit of {MOST_SLIPS} slips is reached; correct those, and check again");
            return report.leave_unchecked("the names and values of further variables", why);
        }
        if let Some(meant) = meant_name(name).filter(|meant| env.get(meant) != Some(value)) {
            let mut finding =
                catalog.finding("modules/misspelt-variable", &Facts::default().with("name", name).with("meant", meant));
            let changes = vec![EnvChange::set(meant, value), EnvChange::unset(name)];
            finding.fixes.push(Fix::environment(format!("set {meant}"), changes));
            report.add(finding.citing([setting(name, value)]));
        } else if let Some(bad) = bad_value(name, value) {
            let mut values = Facts::default().with("name", name).with("value", value);
            values.insert("allowed", Fact::Known(bad.allowed.iter().map(|word| (*word).into()).collect()));
            let mut finding = catalog.finding("modules/invalid-variable", &values);
            finding.fixes.push(match bad.meant {
                Some(meant) => Fix::environment(format!("set it to {meant}"), vec![EnvChange::set(name, meant)]),
                None => Fix::advice("set it to a valid value, or unset it"),
            });
            report.add(finding.citing([setting(name, value)]));
        }
    }
}
