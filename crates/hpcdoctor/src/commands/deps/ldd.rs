//! What `ldd -r` prints, without addresses.

use std::fmt::Write;

use hpcdoctor_elf::{Architecture, Slot, Unloadable, VersionFault, Via};
use hpcdoctor_model::text::harmless;

use super::Outcome;

pub(super) fn text(outcome: &Outcome) -> String {
    let process = outcome.process;
    let program = process.program();
    let spelling = |index: usize| &process.objects[index].spelling;
    let mut out = String::new();
    if !program.elf.is_dynamic {
        return "\tnot a dynamic executable\n".into();
    }
    for preload in &process.ignored_preloads {
        let is_32_bit = |(_, fault): &(_, Unloadable)| matches!(fault, Unloadable::Foreign(other) if !other.is_64_bit);
        let not_found = if preload.unmet.passed.iter().any(is_32_bit) {
            "wrong ELF class: ELFCLASS32"
        } else {
            "cannot open shared object file"
        };
        let why = preload.unmet.obstacle.as_ref().map_or(not_found, |(_, fault)| fault.loader_message());
        _ = writeln!(
            out,
            "ERROR: ld.so: object '{}' from {} cannot be preloaded ({why}): ignored.",
            preload.name, preload.source
        );
    }
    if let Some((unmet, (path, fault))) = process.unmet.iter().find_map(|unmet| Some((unmet, unmet.obstacle.as_ref()?)))
    {
        // These show only once the file has passed as ELF, and by then the loader goes by the name that was asked for.
        let is_late =
            matches!(fault, Unloadable::Program { .. } | Unloadable::NoDynamicSection | Unloadable::Misaligned);
        let file = if is_late { unmet.name.clone() } else { path.display().to_string() };
        _ = writeln!(
            out,
            "{}: error while loading shared libraries: {file}: {}",
            program.spelling,
            fault.loader_message()
        );
        return harmless(&out).into();
    }
    for unmet in &outcome.unmet_versions {
        let version = String::from_utf8_lossy(unmet.version.name);
        let complaint = match unmet.fault {
            VersionFault::Missing => format!("version `{version}' not found"),
            VersionFault::MissingWeak => format!("weak version `{version}' not found"),
            VersionFault::Unversioned | VersionFault::Unindexed => "no version information available".into(),
        };
        _ = writeln!(
            out,
            "{}: {}: {complaint} (required by {})",
            program.spelling,
            spelling(unmet.library),
            spelling(unmet.object)
        );
    }
    if program.elf.needed.is_empty() {
        out.push_str("\tstatically linked\n");
    } else {
        libraries(outcome, &mut out);
    }
    for missing in &outcome.unbound {
        let version =
            missing.symbol.version.map(|version| format!(", version {}", String::from_utf8_lossy(version.name)));
        _ = writeln!(
            out,
            "undefined symbol: {}{}\t({})",
            missing.symbol.text(),
            version.unwrap_or_default(),
            spelling(missing.object)
        );
    }
    harmless(&out).into()
}

fn libraries(outcome: &Outcome, out: &mut String) {
    let process = outcome.process;
    let vdso = match process.program().elf.architecture {
        Architecture::I386 => "\tlinux-gate.so.1\n",
        Architecture::PPC64LE => "\tlinux-vdso64.so.1\n",
        _ => "\tlinux-vdso.so.1\n",
    };
    // The loader lists itself straight after the library before it, ahead of any that are missing.
    let mut order = process.order.clone();
    let is_loader =
        |slot: &Slot| matches!(slot, Slot::Loaded(index) if process.objects[*index].via == Via::Interpreter);
    if let Some(own) = order.iter().position(is_loader) {
        let previous = order[..own].iter().rposition(|slot| matches!(slot, Slot::Loaded(_))).unwrap_or(0);
        order[previous + 1..=own].rotate_right(1);
    }
    let before_vdso = usize::from(order.get(1).is_some_and(is_loader));
    for (position, slot) in order.into_iter().enumerate() {
        _ = match slot {
            Slot::Loaded(0) => Ok(()),
            Slot::Loaded(index) => match &process.objects[index] {
                loaded if loaded.name == loaded.spelling => writeln!(out, "\t{}", loaded.name),
                loaded => writeln!(out, "\t{} => {}", loaded.name, loaded.spelling),
            },
            Slot::Unmet(index) => writeln!(out, "\t{} => not found", process.unmet[index].name),
        };
        if position == before_vdso {
            out.push_str(vdso);
        }
    }
}
