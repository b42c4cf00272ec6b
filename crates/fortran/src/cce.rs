//! Known traps of the Cray Fortran compiler.

use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Family, Options};
use hpcdoctor_model::{Fact, Facts, Report, Severity, Version};

use crate::AddFlag;
use crate::offload::{NO_FLAGS, directive};
use crate::switches::{Model, Switch, cray_items};
use crate::unit::{MOST_CITED, Unit};

const NO_VERSION: &str = "the version of CCE is not known; load its module";

pub fn check(scene: &Scene, units: &[Unit], add_flag: AddFlag, report: &mut Report) {
    let units: Vec<&Unit> = units.iter().filter(|unit| unit.switches.family() == Some(Family::Cray)).collect();
    declare_create(scene, &units, report);
    defaultmap(scene, &units, report);
    let offloads = |unit: &&Unit| {
        [Model::Acc, Model::Omp]
            .into_iter()
            .any(|model| unit.switches.may_offload(model) && directive(unit, model).is_some())
    };
    let offloading: Vec<&Unit> = units.into_iter().filter(offloads).collect();
    debug_flags(scene, &offloading, report);
    acc_model(scene, &offloading, add_flag, report);
}

fn version(unit: &Unit) -> Option<&Version> {
    unit.switches.compiler.as_ref()?.version.as_ref()
}

fn declare_create(scene: &Scene, units: &[&Unit], report: &mut Report) {
    const WHAT: &str = "allocatable module arrays in `declare create`";
    // Some releases turn OpenACC on unasked, so only an explicit "no" rules it out.
    let units = units.iter().filter(|unit| !matches!(unit.switches.acc, Switch::TurnedOff(_)));
    let mut arrays = Vec::new();
    for (unit, array) in units.flat_map(|unit| unit.outline.created.iter().map(move |array| (unit, array))) {
        match version(unit) {
            None => report.leave_unchecked(WHAT, NO_VERSION),
            Some(version) if version.major() >= 17 => {}
            Some(version) if array.directive.is_sure && array.declaration.is_sure => {
                arrays.push((unit, array, version))
            }
            Some(_) if unit.switches.options.is_none() => report.leave_unchecked(WHAT, NO_FLAGS),
            Some(_) => report.leave_unchecked(
                WHAT,
                "they stand under an #if that an included file decides; check the preprocessed source",
            ),
        }
    }
    let Some((_, first, version)) = arrays.first() else { return };
    let mut values = Facts::default().with("cce", version).with("first", &first.name);
    values.insert("arrays", Fact::Known(arrays.iter().map(|(_, array, _)| array.name.clone()).collect()));
    let mut finding = scene.catalog.finding("compiler/cce-declare-create", &values);
    for (unit, array, _) in arrays.iter().take(MOST_CITED) {
        for line in [unit.cite(&array.directive), unit.cite(&array.declaration).labelled("allocatable, in a module")] {
            if !finding.evidence.contains(&line) {
                finding.evidence.push(line);
            }
        }
    }
    report.add(finding);
}

fn defaultmap(scene: &Scene, units: &[&Unit], report: &mut Report) {
    let affected = units
        .iter()
        .filter(|unit| unit.switches.may_offload(Model::Omp) && version(unit) == Version::parse("21.0.2").as_ref());
    let lines = affected
        .filter_map(|unit| unit.outline.defaultmap.as_ref().filter(|line| line.is_sure).map(|line| unit.cite(line)));
    let cited: Vec<_> = lines.take(MOST_CITED).collect();
    if !cited.is_empty() {
        report.add(scene.catalog.finding("compiler/cce-defaultmap", &Facts::default()).citing(cited));
    }
}

/// The flag that trades optimisation for debugging, as it is spelled in the command.
fn unoptimising_flag(options: &Options) -> Option<String> {
    let levels = options.values("-O").flat_map(|list| list.split(','));
    let is_optimised = levels.filter_map(|level| level.parse::<u8>().ok()).last().is_some_and(|level| level > 0);
    match options.values("-G").last() {
        Some(level @ ("0" | "1")) if options.has("-G") => Some(format!("-G {level}")),
        Some(level @ ("0" | "1")) => Some(format!("-G{level}")),
        None if options.has("-g") && !is_optimised => Some("-g".into()),
        _ => None,
    }
}

fn debug_flags(scene: &Scene, units: &[&Unit], report: &mut Report) {
    let all_checks = |unit: &Unit| {
        let options = unit.switches.options.as_ref()?;
        let letters = options.values("-e").find(|letters| letters.contains('D'))?;
        Some(if options.has(&format!("-e{letters}")) { format!("-e{letters}") } else { format!("-e {letters}") })
    };
    if let Some((unit, flag)) = units.iter().find_map(|unit| Some((unit, all_checks(unit)?))) {
        let finding =
            scene.catalog.finding("compiler/cce-debug-checks-in-kernels", &Facts::default().with("flag", &flag));
        report.add(
            finding.citing(unit.cite_command(&flag)).citing(unit.outline.first_directive().map(|line| unit.cite(line))),
        );
    }
    let mut debugged: Vec<_> =
        units.iter().filter_map(|unit| Some((unit, unoptimising_flag(unit.switches.options.as_ref()?)?))).collect();
    debugged.sort_by_key(|(unit, _)| unit.outline.collapse.is_none());
    let Some((first, flag)) = debugged.first() else { return };
    let mut finding = scene.catalog.finding("compiler/cce-debug-changes-offload", &Facts::default().with("flag", flag));
    if first.outline.collapse.is_none() {
        finding.severity = Severity::Note;
    }
    let loops = debugged
        .iter()
        .filter_map(|(unit, _)| Some(unit.cite(unit.outline.collapse.as_ref()?).underlining("collapse")));
    report.add(finding.citing(first.cite_command(flag)).citing(loops.take(MOST_CITED)));
}

fn acc_model(scene: &Scene, units: &[&Unit], add_flag: AddFlag, report: &mut Report) {
    let lacking = |unit: &Unit| -> Vec<&str> {
        let models = || {
            unit.switches
                .options
                .iter()
                .flat_map(|options| cray_items(options))
                .filter_map(|item| item.strip_prefix("acc_model="))
                .flat_map(|list| list.split(':'))
        };
        ["auto_async_none", "no_fast_addr"]
            .into_iter()
            .filter(|setting| !models().any(|given| given == *setting))
            .collect()
    };
    let Some((unit, settings)) = units
        .iter()
        .filter(|unit| unit.outline.kernel.is_some())
        .map(|unit| (unit, lacking(unit)))
        .find(|(_, settings)| !settings.is_empty())
    else {
        return;
    };
    let flags = settings.iter().map(|setting| format!("-h acc_model={setting}")).collect::<Vec<_>>().join(" ");
    let mut finding = scene.catalog.finding("compiler/cce-acc-model-defaults", &Facts::default().with("flags", &flags));
    if let Some(fix) = finding.fixes.first_mut() {
        fix.command = add_flag(&flags);
    }
    report.add(finding.citing(unit.outline.kernel.as_ref().map(|line| unit.cite(line))));
}
