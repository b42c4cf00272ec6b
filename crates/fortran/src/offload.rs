//! Whether directives reach the GPU, whatever the compiler.

use std::collections::{BTreeMap, HashSet};

use hpcdoctor_check::Scene;
use hpcdoctor_compile::Family;
use hpcdoctor_model::text::counted;
use hpcdoctor_model::{Confidence, Evidence, Fact, Facts, Fix, Report, Severity};
use hpcdoctor_stack::{Software, accel_module};

use crate::AddFlag;
use crate::statements::Line;
use crate::switches::{Model, Switch};
use crate::unit::{MOST_CITED, Unit};

pub const NO_FLAGS: &str = "the compile flags are not known; check the build folder, or keep a compile_commands.json in or above the source's folder";

pub fn check(scene: &Scene, units: &[Unit], add_flag: AddFlag, report: &mut Report) {
    let offloading: Vec<&Unit> = units.iter().filter(|unit| unit.outline.first_directive().is_some()).collect();
    if offloading.is_empty() {
        return;
    }
    if offloading.iter().any(|unit| unit.switches.compiler.is_none()) {
        report.leave_unchecked(
            "the traps of particular Fortran compilers",
            "the compiler is not known; load its module, set FC, or check the build folder",
        );
    }
    if offloading.iter().any(|unit| unit.switches.options.is_none()) {
        report.leave_unchecked("whether the offload directives are switched on", NO_FLAGS);
    }
    let gpus = gpus(scene, &offloading);
    for model in [Model::Acc, Model::Omp] {
        switched_off(scene, &offloading, model, &gpus, add_flag, report);
    }
    without_accelerator_target(scene, &offloading, &gpus, report);
    unified_memory(scene, &offloading, &gpus, report);
}

pub fn directive(unit: &Unit, model: Model) -> Option<&Line> {
    if model == Model::Acc { unit.outline.acc.as_ref() } else { unit.outline.omp_target.as_ref() }
        .filter(|line| line.is_sure)
}

/// The node's GPUs, or else those that the build is for.
fn gpus(scene: &Scene, units: &[&Unit]) -> Fact<Vec<String>> {
    let of_node = scene.machine.gpus(&scene.env).map(|kinds| kinds.into_iter().map(|kind| kind.target).collect());
    let of_flags =
        || units.iter().find_map(|unit| Some(unit.switches.options.as_ref()?.gpu_targets().into_iter().next()?.0));
    let of_module = || accelerator_target(scene).filter(|target| target != "host");
    match of_node {
        Fact::Known(_) => of_node,
        _ => of_flags().or_else(of_module).map_or(of_node, |target| Fact::Known(vec![target])),
    }
}

fn accelerator_target(scene: &Scene) -> Option<String> {
    Software::read(None, &scene.env).accel_target.map(|target| target.value)
}

fn switched_off(
    scene: &Scene,
    units: &[&Unit],
    model: Model,
    gpus: &Fact<Vec<String>>,
    add_flag: AddFlag,
    report: &mut Report,
) {
    let other = if model == Model::Acc { Model::Omp } else { Model::Acc };
    let is_on = |unit: &&&Unit, model| directive(unit, model).is_some() && unit.switches.of(model) == Switch::On;
    // Many projects carry both sets of directives, or build a source once for the CPU and once for the GPU.
    let uses_other = units.iter().any(|unit| is_on(&unit, other));
    let also_on: HashSet<_> = units.iter().filter(|unit| is_on(unit, model)).map(|unit| &unit.path).collect();
    let mut groups: BTreeMap<_, Vec<&Unit>> = BTreeMap::new();
    for unit in units.iter().filter(|unit| directive(unit, model).is_some() && !also_on.contains(&unit.path)) {
        let key = match unit.switches.of(model) {
            _ if uses_other && unit.switches.of(other) == Switch::On => continue,
            Switch::Wants(flag) => ("flag", flag),
            Switch::TurnedOff(flag) => ("off_flag", flag),
            Switch::On | Switch::Unknown => continue,
        };
        groups.entry(key).or_default().push(unit);
    }
    let gpu = gpus.as_ref().known().and_then(|gpus| gpus.first());
    for ((role, flag), group) in groups {
        let flag = flag.replace("GPU", gpu.map_or("TARGET", String::as_str));
        let mut values = Facts::default().with("model", if model == Model::Acc { "OpenACC" } else { "OpenMP target" });
        values.set("sources", counted(group.len(), "source"));
        values.set(if flag.is_empty() { "unsupported" } else { role }, &flag);
        let cited = group.iter().take(MOST_CITED).filter_map(|unit| Some(unit.cite(directive(unit, model)?)));
        let mut finding = scene.catalog.finding("build/offload-switched-off", &values).citing(cited);
        let command = group[0]
            .cite_command(&flag)
            .map(|line| if role == "flag" && !flag.is_empty() { line.labelled(format!("no {flag}")) } else { line });
        if let Some(command) = command {
            finding.evidence.insert(1, command);
        }
        // With no GPU in sight, or an explicit "no", this may well be meant as a CPU build.
        if also_on.is_empty() && (gpu.is_none() || role == "off_flag") {
            finding.severity = Severity::Note;
        }
        // What CCE does with neither flag has changed between releases.
        if role == "flag" && group[0].switches.family() == Some(Family::Cray) {
            finding.confidence = Confidence::Likely;
        }
        if let Some(fix) =
            finding.fixes.first_mut().filter(|_| role == "flag" && !flag.is_empty() && !flag.contains("TARGET"))
        {
            fix.command = add_flag(&flag);
        }
        report.add(finding);
    }
}

fn without_accelerator_target(scene: &Scene, units: &[&Unit], gpus: &Fact<Vec<String>>, report: &mut Report) {
    let depends_on_module = |unit: &&&Unit| {
        let names_target =
            unit.switches.options.iter().flat_map(|options| &options.flags).any(|flag| flag.contains("accel="));
        unit.switches
            .compiler
            .as_ref()
            .is_some_and(|compiler| compiler.family == Family::Cray && compiler.is_cray_wrapper)
            && !names_target
    };
    let cite = |unit: &&Unit| {
        Some(
            unit.cite(
                [Model::Acc, Model::Omp]
                    .into_iter()
                    .filter(|&model| unit.switches.may_offload(model))
                    .find_map(|model| directive(unit, model))?,
            ),
        )
    };
    let cited: Vec<Evidence> = units.iter().filter(depends_on_module).filter_map(cite).take(MOST_CITED).collect();
    if cited.is_empty() || accelerator_target(scene).is_some() {
        return;
    }
    if scene.env.list("LOADEDMODULES").next().is_none() && scene.env.get("PE_ENV").is_none() {
        return report
            .leave_unchecked("the accelerator target", "no module is loaded here; load those that you build with");
    }
    let mut values = Facts::default();
    if let Fact::Known(gpus) = gpus {
        values.set("module", accel_module(gpus[0].split(':').next().unwrap_or_default()));
    }
    report.add(scene.catalog.finding("modules/offload-without-accel-target", &values).citing(cited));
}

fn unified_memory(scene: &Scene, units: &[&Unit], gpus: &Fact<Vec<String>>, report: &mut Report) {
    const WHAT: &str = "XNACK for `requires unified_shared_memory`";
    let requiring = units.iter().filter(|unit| unit.switches.may_offload(Model::Omp));
    let (sure, unsure): (Vec<_>, Vec<_>) = requiring
        .filter_map(|unit| Some((unit, unit.outline.unified_memory.as_ref()?)))
        .partition(|(_, line)| line.is_sure);
    if sure.is_empty() && unsure.is_empty()
        || matches!(gpus, Fact::Known(gpus) if !gpus.iter().any(|gpu| gpu.starts_with("gfx")))
    {
        return;
    }
    let cited =
        || sure.iter().take(MOST_CITED).map(|(unit, line)| unit.cite(line).underlining("unified_shared_memory"));
    for (unit, _) in &sure {
        let targets = unit.switches.options.as_ref().map(|options| options.gpu_targets()).unwrap_or_default();
        if let Some((target, _)) =
            targets.first().filter(|_| targets.iter().all(|(target, _)| target.contains("xnack-")))
        {
            let values = Facts::default().with("target", target).with("better", target.replace("xnack-", "xnack+"));
            return report.add(
                scene
                    .catalog
                    .finding("gpu/unified-memory-built-xnack-off", &values)
                    .citing(cited())
                    .citing(unit.cite_command(target)),
            );
        }
    }
    // The driver may turn XNACK on by default, and some GPUs have no such mode to turn on.
    let is_off = |scene: &Scene| match scene.machine.gpus(&scene.env) {
        Fact::Known(kinds) => kinds.iter().any(|kind| kind.xnack == Fact::Known(false)),
        _ => scene.env.get("HSA_XNACK") != Some("1"),
    };
    match (gpus, scene.env.fact("HSA_XNACK")) {
        (_, Fact::Unknown(why)) => report.leave_unchecked(WHAT, why),
        _ if !is_off(scene) => {}
        (Fact::Unknown(why), _) => report.leave_unchecked(WHAT, why),
        (Fact::Absent, _) => report.leave_unchecked(WHAT, "no GPU on this node; pass --gpu or --site"),
        _ if sure.is_empty() => report.leave_unchecked(WHAT, NO_FLAGS),
        (Fact::Known(_), now) => {
            let state = now.known().map_or("HSA_XNACK is not set".into(), |value| format!("HSA_XNACK={value}"));
            let mut finding = scene
                .catalog
                .finding("gpu/source-requires-xnack", &Facts::default())
                .citing(cited())
                .citing([Evidence::statement(state)]);
            let try_fix = |fix: &mut Fix| fix.verified = !is_off(&scene.changed(&fix.changes));
            finding.fixes.iter_mut().for_each(try_fix);
            report.add(finding);
        }
    }
}
