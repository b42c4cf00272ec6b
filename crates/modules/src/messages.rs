//! What the tools say on standard error, as data.

use crate::{Failure, Replacement};

/// Lmod wraps in mid-sentence, so messages are read as one line.
fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// For each `start` in `text`, what follows it up to the first of `ends`, or to the end.
fn after<'a>(text: &'a str, start: &'a str, ends: &'a [&str]) -> impl Iterator<Item = &'a str> {
    text.split(start)
        .skip(1)
        .map(|rest| &rest[..ends.iter().filter_map(|end| rest.find(end)).min().unwrap_or(rest.len())])
}

fn names(list: &str) -> Vec<String> {
    let plain = |word: &str| word.split([',', '"']).map(|name| name.trim_end_matches('.').to_owned()).collect();
    let names = list.split(' ').flat_map(|word| range(word).map_or_else(|| plain(word), |range| vec![range]));
    names.filter(|name| !name.is_empty() && name != "or").collect()
}

/// `gcc@10:12` for Lmod's `between("gcc","10","12")`.
fn range(word: &str) -> Option<String> {
    let (function, arguments) = word.strip_suffix("\")")?.split_once("(\"")?;
    match (function, &arguments.split("\",\"").collect::<Vec<_>>()[..]) {
        ("atleast", [name, low]) => Some(format!("{name}@{low}:")),
        ("atmost", [name, high]) => Some(format!("{name}@:{high}")),
        (_, [name, low, high]) => Some(format!("{name}@{low}:{high}")),
        (_, rest) => rest.first().map(|name| (*name).into()),
    }
}

fn unknown(module: String) -> Failure {
    Failure::Unknown { module, versions: Vec::new(), similar: None }
}

/// Why a command failed. There is at least one reason.
pub(crate) fn failures(stderr: &str) -> Vec<Failure> {
    let mut failures = lmod_failures(&one_line(stderr));
    failures.extend(tcl_failures(stderr));
    failures.dedup();
    if failures.is_empty() {
        let text =
            one_line(&stderr.lines().filter(|line| !line.contains("ld.so: object")).collect::<Vec<_>>().join(" "));
        let message = after(&text, "the following error:", &["While processing"]).next().unwrap_or(&text);
        let file =
            after(&text, "Module Filename", &[]).flat_map(str::split_whitespace).find(|word| word.starts_with('/'));
        let message = file.map_or_else(|| message.into(), |file| format!("{file}: {}", message.trim()));
        failures.push(Failure::Refused { message: message.trim().chars().take(400).collect() });
    }
    failures
}

fn lmod_failures(text: &str) -> Vec<Failure> {
    const ENDS: &[&str] = &["While processing", "Please check", "Try:", "Lmod has", "The requested"];
    let lists = |start| after(text, start, ENDS).flat_map(names);
    let mut failures: Vec<Failure> = lists("module(s) are unknown:").map(unknown).collect();
    failures
        .extend(lists("cannot be loaded as requested:").map(|module| Failure::Hidden { module, routes: Vec::new() }));
    for sentence in after(text, "Cannot load module \"", ENDS) {
        let list = sentence.split_once("loaded:").or_else(|| sentence.split_once("set a conflict:"));
        let Some(((module, why), list)) = sentence.split_once('"').zip(list) else { continue };
        let (module, list) = (module.into(), names(list.1));
        failures.push(if why.contains("because") {
            Failure::Conflict { module, with: list }
        } else {
            Failure::Prerequisite { module, needs: list, any: why.contains("At least one") }
        });
    }
    failures.extend(after(text, "Swap failed: \"", &["\""]).map(|module| Failure::NotLoaded { module: module.into() }));
    // Without automatic swapping, Lmod advises the swap that it would have made.
    if text.contains("You can only have one") || text.contains("prevents the automatic swapping") {
        failures.extend(after(text, "$ module swap ", ENDS).filter_map(|advice| match &names(advice)[..] {
            [old, new, ..] => Some(Failure::Conflict { module: new.clone(), with: vec![old.clone()] }),
            _ => None,
        }));
    }
    failures
}

/// Environment Modules gives each module a block, which an unindented line starts.
fn tcl_failures(stderr: &str) -> Vec<Failure> {
    let blocks = stderr.replace("\n ", " ");
    let mut failures = Vec::new();
    for block in blocks.lines().map(one_line) {
        let subject = ["Loading ", "Module '"].iter().find_map(|start| after(&block, start, &[" ", "'"]).next());
        let module = subject.unwrap_or_default().to_owned();
        let lists = |start, ends| after(&block, start, ends).flat_map(names).collect::<Vec<_>>();
        failures.extend(lists("Unable to locate a modulefile for '", &["'"]).into_iter().map(unknown));
        let with = [
            lists("try \"module unload ", &["\""]),
            lists("ERROR: Conflicting ", &[" is ", " are "]),
            lists("conflicts with the currently loaded module(s) '", &["'"]),
        ]
        .concat();
        let needs = [
            lists("try \"module load ", &["\""]),
            lists(" must be loaded first: ", &["ERROR", "WARNING"]),
            lists("depends on one of the module(s) '", &["'"]),
        ]
        .concat();
        if !with.is_empty() {
            failures.push(Failure::Conflict { module, with });
        } else if !needs.is_empty() {
            failures.push(Failure::Prerequisite { module, needs, any: true });
        }
    }
    failures
}

/// The modules that Lmod replaced by others of their family.
pub(crate) fn replacements(stderr: &str) -> Vec<Replacement> {
    let text = one_line(stderr);
    let pairs = after(&text, "automatically replacing \"", &["\"."]).filter_map(|pair| pair.split_once("\" with \""));
    pairs.map(|(old, new)| Replacement { old: old.into(), new: new.into() }).collect()
}

/// The numbered list under Lmod's "Inactive Modules:".
pub(crate) fn inactive(stderr: &str) -> Vec<String> {
    let words = after(stderr, "Inactive Modules:\n", &["\n\n"]).flat_map(str::split_whitespace);
    words.filter(|word| !word.ends_with(')')).map(String::from).collect()
}
