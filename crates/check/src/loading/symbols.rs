//! Symbol versions and symbols that nothing in the process defines.

use std::collections::BTreeMap;

use foldhash::HashSet;
use hpcdoctor_elf::{Process, Unbound, UnmetVersion, VersionFault};
use hpcdoctor_model::{Evidence, Fact, Facts, Finding, Report, Severity, Version};

use super::near_miss::near_miss;
use super::shadowing::Shadows;
use super::{Fault, Lack, text};
use crate::Scene;

/// Explaining a near miss searches every library's symbols, and one explains the rest.
const MOST_NEAR_MISS_SEARCHES: usize = 3;

pub(super) fn faults<'a>(
    scene: &Scene,
    process: &'a Process,
    mut unbound: Vec<Unbound<'a>>,
    report: &mut Report,
) -> Vec<Fault<'a>> {
    let mut unmet_versions = process.unmet_versions();
    unmet_versions.retain(|unmet| unmet.fault != VersionFault::MissingWeak);
    let refused = unmet_versions.iter().filter(|unmet| unmet.fault == VersionFault::Missing);
    let refused = HashSet::from_iter(refused.map(|unmet| (unmet.object, unmet.version.name)));
    let is_refused =
        |missing: &Unbound| missing.symbol.version.is_some_and(|it| refused.contains(&(missing.object, it.name)));
    unbound.retain(|missing| !is_refused(missing));
    let outlined = Vec::from_iter(process.scope().filter(|(_, loaded)| !loaded.elf.knows_symbols()));
    if !unbound.is_empty() && !outlined.is_empty() {
        report.leave_unchecked("symbols", "those of some libraries are not on record; check on the node itself");
        unbound.retain(|missing| outlined.iter().all(|(_, loaded)| loaded.elf.knows_symbol(&missing.symbol.text())));
    }
    // Of a symbol that is both called and addressed, the use that cannot wait counts.
    unbound.sort_by_key(|missing| (missing.object, missing.is_lazy));
    let mut seen = HashSet::default();
    unbound.retain(|missing| seen.insert((missing.object, missing.symbol.name)));

    let shadows = Shadows::new(scene, process);
    let by_library = group(unmet_versions, |unmet| unmet.library);
    let mut faults: Vec<Fault> = by_library.map(|(_, unmet)| version_fault(scene, process, &shadows, unmet)).collect();
    for (shadow, missing) in group(unbound, |missing| shadows.explaining(&Lack::Symbol(missing.symbol))) {
        match shadow {
            Some(shadow) => {
                let users = missing.iter().map(|missing| missing.object);
                let names = missing.iter().map(|missing| text(missing.symbol.name)).collect();
                faults.push(shadows.fault(shadow, users, ("symbol", names), Lack::Symbol(missing[0].symbol)));
            }
            None => {
                let by_user = group(missing, |missing| missing.object);
                faults.extend(by_user.filter_map(|(_, missing)| symbol_fault(scene, process, missing, report)));
            }
        }
    }
    faults
}

fn group<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> impl Iterator<Item = (K, Vec<T>)> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_iter()
}

/// `unmet` are all of one library.
fn version_fault<'a>(
    scene: &Scene,
    process: &Process,
    shadows: &Shadows,
    mut unmet: Vec<UnmetVersion<'a>>,
) -> Fault<'a> {
    // The newest comes first, since whatever has it has the others.
    let number = |name: &[u8]| Version::parse(text(name).rsplit('_').next()?);
    unmet.sort_by_cached_key(|unmet| {
        (unmet.version.name.starts_with(b"CXXABI"), std::cmp::Reverse(number(unmet.version.name)))
    });
    let (newest, library) = (unmet[0], &process.objects[unmet[0].library]);
    let mut names: Vec<String> = unmet.iter().map(|unmet| text(unmet.version.name)).collect();
    names.dedup();
    let lack = Lack::Version { library: newest.library, version: newest.version.name };
    let is_versioned = newest.fault == VersionFault::Missing;
    if is_versioned && let Some(shadow) = shadows.explaining(&lack) {
        return shadows.fault(shadow, [newest.object], ("version", names), lack);
    }
    let rule = if is_versioned { "loader/missing-version" } else { "loader/unversioned-library" };
    let user = &process.objects[newest.object];
    let mut values = Facts::default()
        .with("library", library.path.display())
        .with("version", &names[0])
        .with("object", user.path.display());
    let is_fatal = unmet.iter().any(|unmet| unmet.fault == VersionFault::Unindexed);
    if is_fatal {
        values.set("aborts", true);
    }
    let family = names[0].trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let defined =
        library.elf.versions_defined().map(|version| version.name).filter(|name| name.starts_with(family.as_bytes()));
    let best = defined.max_by_key(|name| number(name)).map(|name| format!("; its newest is {}", text(name)));
    let loaded = format!(
        "loaded: {}, through {}{}",
        library.path.display(),
        process.describe(library.via),
        best.unwrap_or_default()
    );
    let needed = Evidence::about(&user.path, format!("{} needs {}", user.path.display(), names[0]));
    let finding = scene.catalog.finding(rule, &values).citing([needed, Evidence::about(&library.path, loaded)]);
    let finding = Finding { severity: if is_fatal { Severity::Error } else { finding.severity }, ..finding };
    names.push(library.path.display().to_string());
    Fault::new(finding, &library.path.to_string_lossy(), names, lack)
}

/// `missing` are all of one object, those that cannot wait first.
fn symbol_fault<'a>(
    scene: &Scene,
    process: &Process,
    mut missing: Vec<Unbound<'a>>,
    report: &mut Report,
) -> Option<Fault<'a>> {
    let user = &process.objects[missing[0].object];
    let is_plugin = !process.program().elf.is_started();
    if is_plugin {
        missing.retain(|missing| !missing.symbol.name.starts_with(b"Py") && !missing.symbol.name.starts_with(b"_Py"));
    }
    let candidates = missing.iter().enumerate().take(MOST_NEAR_MISS_SEARCHES);
    let near = candidates.into_iter().find_map(|(index, missing)| Some((index, near_miss(process, &missing.symbol)?)));
    // A plugin's host may define anything, but a versioned symbol was in a library when the plugin was linked.
    let was_linked = |missing: &Unbound| !is_plugin || missing.symbol.version.is_some();
    let is_certain = missing.iter().any(|missing| was_linked(missing) && !missing.is_lazy);
    if let Some((index, _)) = near {
        missing.swap(0, index);
    } else if !missing.iter().all(was_linked) {
        let why = "the program that loads such a library may define them; check that program";
        report.leave_unchecked("symbols that a library leaves undefined", why);
        missing.retain(was_linked);
    }

    let names: Vec<String> = missing.iter().map(|missing| text(missing.symbol.name)).collect();
    let first = missing.first()?.symbol;
    let mut values = Facts::default().with("object", user.path.display()).with("symbol", &names[0]);
    values.insert("other_symbols", Fact::Known(names[1..].to_vec()));
    if !is_certain {
        values.set("excuse", if was_linked(&missing[0]) { "lazy" } else { "plugin" });
    }
    let expected = first.version.and_then(|version| {
        Some((text(version.name), &process.objects[process.answering_to(&text(version.library?))?]))
    });
    let from =
        expected.as_ref().map(|(version, library)| format!(" in version {version}, from {}", library.path.display()));
    let mut evidence = vec![Evidence::about(
        &user.path,
        format!("{} needs {}{}", user.path.display(), names[0], from.unwrap_or_default()),
    )];
    if let Some((_, near)) = near {
        values.set("near_miss", near.kind);
        values.set("near_detail", near.detail);
        evidence.push(Evidence::about(
            &near.library,
            format!("near miss: {} defines {}", near.library.display(), near.symbol),
        ));
    }
    let finding = scene.catalog.finding("loader/missing-symbol", &values).citing(evidence);
    let finding = Finding { severity: if is_certain { Severity::Error } else { Severity::Warning }, ..finding };
    Some(Fault::new(finding, &text(first.name), names, Lack::Symbol(first)))
}
