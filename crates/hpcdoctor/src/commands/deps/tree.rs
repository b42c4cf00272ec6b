//! The libraries as a tree, each under the object that first asked for it, and the same as JSON.

use std::collections::BTreeSet;
use std::fmt::Write;

use hpcdoctor_check::Scene;
use hpcdoctor_elf::{Process, Slot, Start, Unmet, Via};
use hpcdoctor_model::text::{counted, harmless};
use hpcdoctor_rules::symbols::{readable, with_release};
use serde_json::{Value, json};

use super::Outcome;
use crate::render::text::{BOLD, DIM, RED, YELLOW};

const MOST_SYMBOLS: usize = 20;

pub(super) fn text(scene: &Scene, outcome: &Outcome, verbose: bool) -> String {
    let process = outcome.process;
    let program = process.program();
    let mut out = format!("{BOLD}{}{BOLD:#}\n", harmless(&program.spelling));
    if let (Some(fault), Some(interpreter)) = (&process.interpreter_fault, &program.elf.interpreter) {
        _ = writeln!(out, "{RED}its interpreter {} {fault}{RED:#}", harmless(interpreter));
    } else if program.elf.needed.is_empty() {
        out.push_str("needs no shared library\n");
    }
    if !process.uses_glibc() {
        out.push_str("its loader is not glibc's, and may search otherwise than is shown\n");
    } else if process.start == Start::Privileged {
        out.push_str("it is set-user-ID or set-group-ID, so the loader ignores LD_LIBRARY_PATH and $ORIGIN\n");
    }
    // Each entry waits with the branches to its left, and whether it is the last of its parent's.
    let mut pending = vec![(Slot::Loaded(0), String::new(), true)];
    while let Some((slot, stem, is_last)) = pending.pop() {
        let (branch, trunk) = if is_last { ("└── ", "    ") } else { ("├── ", "│   ") };
        let below = if slot == Slot::Loaded(0) { String::new() } else { format!("{stem}{trunk}") };
        match slot {
            Slot::Unmet(index) => {
                unmet_lines(scene, process, &process.unmet[index], (&format!("{stem}{branch}"), &below), &mut out)
            }
            Slot::Loaded(index) => {
                let children = children(process, index);
                if index != 0 {
                    let beside = format!("{below}{}", if children.is_empty() { "" } else { "│ " });
                    loaded_lines(scene, process, index, (&format!("{stem}{branch}"), &beside), &mut out);
                }
                pending.extend(
                    children
                        .into_iter()
                        .rev()
                        .enumerate()
                        .map(|(from_end, child)| (child, below.clone(), from_end == 0)),
                );
            }
        }
    }
    problems(outcome, verbose, &mut out);
    out
}

fn children(process: &Process, parent: usize) -> Vec<Slot> {
    let parent_of = |slot: &Slot| match *slot {
        Slot::Loaded(0) => None,
        Slot::Loaded(index) => process.objects[index].requester.or(Some(0)),
        Slot::Unmet(index) => Some(process.unmet[index].requester),
    };
    process.order.iter().copied().filter(|slot| parent_of(slot) == Some(parent)).collect()
}

fn loaded_lines(scene: &Scene, process: &Process, index: usize, (lead, below): (&str, &str), out: &mut String) {
    let loaded = &process.objects[index];
    let (name, path, via) =
        (harmless(loaded.soname()), loaded.path.to_string_lossy(), process.describe(loaded.via).to_string());
    _ = writeln!(out, "{lead}{BOLD}{name}{BOLD:#} => {} {DIM}[{}]{DIM:#}", harmless(&path), harmless(&via));
    for (hidden, _) in scene.loader.hidden_by(process, index) {
        let line = format!("hides {} [{}]", hidden.path.display(), process.describe(hidden.via));
        _ = writeln!(out, "{below}{YELLOW}{}{YELLOW:#}", harmless(&line));
    }
}

fn unmet_lines(scene: &Scene, process: &Process, unmet: &Unmet, (lead, below): (&str, &str), out: &mut String) {
    let verdict =
        unmet.obstacle.as_ref().map_or("not found".into(), |(path, fault)| format!("{} {fault}", path.display()));
    _ = writeln!(out, "{lead}{RED}{} => {}{RED:#}", harmless(&unmet.name), harmless(&verdict));
    let stages = scene
        .loader
        .searched(process, unmet.requester)
        .into_iter()
        .filter(|_| unmet.obstacle.is_none() && !unmet.name.contains('/'));
    let searched = stages.map(|(via, folders)| {
        let folders: Vec<String> = folders.iter().map(|folder| format!(" {}", folder.display())).collect();
        format!("searched {}{}{}", process.describe(via), if folders.is_empty() { "" } else { ":" }, folders.concat())
    });
    let passed = unmet.passed.iter().map(|(path, fault)| format!("passed over {}, which {fault}", path.display()));
    searched.chain(passed).for_each(|line| _ = writeln!(out, "{below}{DIM}{}{DIM:#}", harmless(&line)));
}

fn problems(outcome: &Outcome, verbose: bool, out: &mut String) {
    let process = outcome.process;
    let name = |index: usize| process.objects[index].file_name();
    let preloads = process.ignored_preloads.iter().map(|preload| format!("ignored preload {}", preload.name));
    let versions = outcome.unmet_versions.iter().filter(|unmet| unmet.fault.is_fatal()).map(|unmet| {
        let version = with_release(&String::from_utf8_lossy(unmet.version.name));
        format!("missing version {version} of {}, needed by {}", name(unmet.library), name(unmet.object))
    });
    // With a library missing, its symbols are too.
    let unbound = outcome.unbound.iter().filter(|_| verbose || process.unmet.is_empty());
    let symbols: BTreeSet<_> = unbound.map(|missing| (missing.object, missing.symbol.text())).collect();
    let shown = if verbose { symbols.len() } else { symbols.len().min(MOST_SYMBOLS) };
    let undefined = symbols
        .iter()
        .take(shown)
        .map(|(object, symbol)| format!("undefined symbol {}, needed by {}", readable(symbol), name(*object)));
    preloads.chain(versions).chain(undefined).for_each(|line| _ = writeln!(out, "{RED}{}{RED:#}", harmless(&line)));
    if symbols.len() > shown {
        _ = writeln!(out, "and {} (-v shows them)", counted(symbols.len() - shown, "more symbol"));
    }
    if outcome.fails() || !symbols.is_empty() {
        out.push_str("`hpcdoctor check` on it finds the cause and a fix.\n");
    }
}

pub(super) fn json(scene: &Scene, outcome: &Outcome) -> Value {
    let process = outcome.process;
    let path = |index: usize| process.objects[index].path.to_string_lossy();
    let libraries = process.order.iter().filter(|slot| **slot != Slot::Loaded(0)).map(|slot| match *slot {
        Slot::Loaded(index) => {
            let loaded = &process.objects[index];
            let hides = scene
                .loader
                .hidden_by(process, index)
                .into_iter()
                .map(|(hidden, _)| json!({"path": hidden.path.to_string_lossy(), "via": word(hidden.via)}));
            json!({
                "name": loaded.name, "soname": loaded.elf.soname, "path": path(index), "via": word(loaded.via),
                "needed_by": loaded.requester.map(path), "needs": loaded.elf.needed, "hides": Vec::from_iter(hides),
            })
        }
        Slot::Unmet(index) => {
            let unmet = &process.unmet[index];
            let why = unmet
                .obstacle
                .as_ref()
                .map_or("not found".into(), |(path, fault)| format!("{} {fault}", path.display()));
            json!({"name": unmet.name, "path": null, "needed_by": path(unmet.requester), "why": why})
        }
    });
    let versions = outcome.unmet_versions.iter().filter(|unmet| unmet.fault.is_fatal()).map(|unmet| {
        json!({"version": String::from_utf8_lossy(unmet.version.name), "library": path(unmet.library), "needed_by": path(unmet.object)})
    });
    let symbols = outcome.unbound.iter().map(|missing| {
        let version = missing.symbol.version.map(|version| String::from_utf8_lossy(version.name));
        json!({"name": missing.symbol.text(), "version": version, "needed_by": path(missing.object), "lazy": missing.is_lazy})
    });
    json!({
        "path": path(0), "interpreter": process.program().elf.interpreter, "starts": !outcome.fails(),
        "libraries": Vec::from_iter(libraries), "missing_versions": Vec::from_iter(versions), "undefined_symbols": Vec::from_iter(symbols),
    })
}

fn word(via: Via) -> &'static str {
    match via {
        Via::Program | Via::Path => "path",
        Via::Interpreter => "interpreter",
        Via::Preload => "preload",
        Via::Rpath(_) => "rpath",
        Via::LibraryPath => "LD_LIBRARY_PATH",
        Via::Runpath(_) => "runpath",
        Via::Cache => "ld.so.cache",
        Via::Default => "default",
    }
}
