//! Programs and libraries that differ, and the moved links behind them.

use std::collections::BTreeMap;

use hpcdoctor_model::text::{file_name, listing};

use super::{Change, Comparison, Weight, paired};
use crate::{Entry, Identity, Library, Program, Snapshot};

const LINK: &str = "loader/link-moved";
const LIBRARY: &str = "loader/library-changed";

/// Each program of `old` with its counterpart: the one of the same path, or name, or else the only one.
pub(super) fn counterparts<'a>(old: &'a Snapshot, new: &'a Snapshot) -> Vec<(&'a Program, Option<&'a Program>)> {
    let counterpart = |program: &Program| {
        let by = |key: fn(&str) -> &str| new.programs.iter().find(|it| key(&it.file.path) == key(&program.file.path));
        let only = new.programs.first().filter(|_| (old.programs.len(), new.programs.len()) == (1, 1));
        by(|path| path).or_else(|| by(file_name)).or(only)
    };
    old.programs.iter().map(|program| (program, counterpart(program))).collect()
}

impl Program {
    pub(super) fn library(&self, name: &str) -> Option<&Library> {
        self.libraries.iter().find(|library| library.name == name)
    }
}

impl Snapshot {
    fn all_links(&self) -> BTreeMap<&str, &str> {
        let of_files = self.files.iter().filter_map(|(path, entry)| match entry {
            Entry::Link(target) => Some((path, target)),
            _ => None,
        });
        let files = self.programs.iter().flat_map(|it| it.libraries.iter().map(|it| &it.file).chain([&it.file]));
        let passed = files.flat_map(|file| &file.links).map(|(link, target)| (link, target));
        self.links.iter().chain(of_files).chain(passed).map(|(link, target)| (&**link, &**target)).collect()
    }
}

/// Changes by rule, subject and values, so that one cause is told once.
#[derive(Default)]
struct Causes(Vec<(Change, Vec<String>)>);

impl Causes {
    /// `name` joins the subject, and `detail` the evidence.
    fn add(&mut self, cause: Change, name: Option<&str>, detail: String) {
        let is_same = |(it, _): &(Change, _)| {
            (it.rule, &it.what, &it.before, &it.after) == (cause.rule, &cause.what, &cause.before, &cause.after)
        };
        let (weight, index) = (cause.weight, self.0.iter().position(is_same).unwrap_or(self.0.len()));
        if index == self.0.len() {
            self.0.push((cause, Vec::new()));
        }
        let (change, names) = &mut self.0[index];
        change.weight = change.weight.min(weight);
        if !change.details.contains(&detail) {
            change.details.push(detail);
        }
        if let Some(name) = name.filter(|name| names.iter().all(|known| known != name)) {
            names.push(name.into());
        }
    }
}

fn change(rule: &'static str, weight: Weight, what: &str, before: &str, after: &str) -> Change {
    Change {
        rule,
        weight,
        what: what.into(),
        before: Some(before.into()),
        after: Some(after.into()),
        details: Vec::new(),
    }
}

fn folder(file: &Identity) -> &str {
    file.real_path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn build(file: &Identity) -> String {
    match (&file.build_id, jiff::Timestamp::from_second(file.modified)) {
        (Some(id), _) => format!("build {id:.12}"),
        (None, Ok(time)) => format!("{} bytes of {time}", file.size),
        (None, Err(_)) => format!("{} bytes", file.size),
    }
}

impl Comparison<'_> {
    pub(super) fn programs(&mut self) {
        let links = self.new.all_links();
        let mut causes = Causes::default();
        for (old, new) in counterparts(self.old, self.new) {
            let Some(new) = new else {
                let why = "the newer snapshot does not have that program";
                self.report.leave_unchecked(format!("the libraries of {}", old.file.path), why);
                continue;
            };
            if !old.file.is_same_build(&new.file) {
                let (rule, weight) = ("application/program-changed", Weight::Likely);
                let cause = moved_link(&old.file, &links, weight).unwrap_or_else(|| {
                    change(rule, weight, file_name(&new.file.path), &build(&old.file), &build(&new.file))
                });
                causes.add(cause, None, format!("the program is {}", new.file.real_path));
            }
            libraries(old, new, &links, &mut causes);
        }
        if self.old.programs.is_empty() {
            self.report.leave_unchecked("libraries", "the older snapshot has no program; name one when you take it");
        }
        let named = |(change, names): (Change, Vec<String>)| match names.is_empty() {
            true => change,
            false => Change { what: listing(names, 3), ..change },
        };
        let mut changes = Vec::from_iter(causes.0.into_iter().map(named));
        changes.extend(self.other_links(&changes));
        // A moved link is the cause of what changed behind it, a module included.
        let worst = changes.iter().map(|change| change.weight).min();
        for change in changes.iter_mut().filter(|change| change.rule == LINK && change.weight == Weight::Likely) {
            change.weight = worst.filter(|_| change.what.ends_with("/default")).unwrap_or(change.weight);
        }
        changes.sort_by_key(|change| change.rule != LINK);
        self.changes.extend(changes);
    }

    /// The moved links that no recorded library goes through.
    fn other_links(&self, known: &[Change]) -> Vec<Change> {
        let moved = |(link, targets): (&String, [Option<&String>; 2])| {
            let [Some(before), Some(after)] = targets else { return None };
            let is_new = before != after && known.iter().all(|change| change.what != *link);
            let product = link.strip_suffix("/default").map(file_name).unwrap_or_default();
            let [was, is] = self.both(|it| it.modules.iter().find(|it| it.split('/').next() == Some(product)).cloned());
            let is_searched = ["PATH", "PYTHONPATH", "LD_LIBRARY_PATH"].iter().any(|name| {
                self.new
                    .environment
                    .variables
                    .get(*name)
                    .is_some_and(|list| list.split(':').any(|it| it.starts_with(link)))
            });
            let weight = match () {
                _ if was != is => Weight::Likely,
                _ if is_searched || self.old.programs.is_empty() => Weight::Possible,
                _ => Weight::Minor,
            };
            is_new.then(|| change(LINK, weight, link, before, after))
        };
        paired(&self.old.links, &self.new.links).into_iter().filter_map(moved).collect()
    }
}

/// The first link on the way to `file` that leads elsewhere now.
fn moved_link(file: &Identity, links: &BTreeMap<&str, &str>, weight: Weight) -> Option<Change> {
    file.links.iter().find_map(|(link, before)| {
        let after = links.get(link.as_str()).filter(|after| *after != before)?;
        // What follows the version is the same in both, and long.
        let same = before.rsplit('/').zip(after.rsplit('/')).take_while(|(was, is)| was == is).count();
        let [before, after] = [before, *after].map(|target| target.rsplitn(same + 1, '/').last().unwrap_or(target));
        Some(change(LINK, weight, link, before, after))
    })
}

fn libraries(old: &Program, new: &Program, links: &BTreeMap<&str, &str>, causes: &mut Causes) {
    for name in new.missing.iter().filter(|name| !old.missing.contains(name)) {
        let was = old.library(name).map(|library| &library.file);
        let detail = match was {
            Some(file) => format!("{name} is not found any more; it was {}", file.real_path),
            None => format!("{name} is needed now, and not found"),
        };
        match was.and_then(|file| moved_link(file, links, Weight::Breaks)) {
            Some(link) => causes.add(link, None, detail),
            None => causes.add(
                change(LIBRARY, Weight::Breaks, "", was.map_or("not needed", folder), "not found"),
                Some(name),
                detail,
            ),
        }
    }
    for Library { name, through, file } in &new.libraries {
        let Some(Library { file: was, through: was_through, .. }) = old.library(name) else {
            let before = if old.missing.contains(name) { "not found" } else { "not loaded" };
            let detail = format!("{name} is {}, through {through}", file.real_path);
            causes.add(change(LIBRARY, Weight::Possible, "", before, "loaded"), Some(name), detail);
            continue;
        };
        let (is_same_place, is_same_build) = (was.real_path == file.real_path, was.is_same_build(file));
        if is_same_place && is_same_build {
            continue;
        }
        let weight = if is_same_build { Weight::Minor } else { Weight::Likely };
        let detail = match () {
            _ if is_same_place => format!("{}: {} -> {}", file.real_path, build(was), build(file)),
            _ if through == was_through => format!("{name} is now {}, through {through}", file.real_path),
            _ => format!("{name} is now {}, through {through} and not {was_through}", file.real_path),
        };
        match moved_link(was, links, weight).filter(|_| was.path == file.path) {
            Some(link) if folder(was) != folder(file) => causes.add(link, None, detail),
            _ if folder(was) == folder(file) => {
                causes.add(change(LIBRARY, weight, "", folder(was), "another build there"), Some(name), detail);
            }
            _ => causes.add(change(LIBRARY, weight, "", folder(was), folder(file)), Some(name), detail),
        }
    }
    // What a missing library would have brought in is not a change of its own.
    for gone in old.libraries.iter().filter(|it| new.library(&it.name).is_none() && new.missing.is_empty()) {
        let detail = format!("{} was {}", gone.name, gone.file.real_path);
        causes.add(change(LIBRARY, Weight::Possible, "", "loaded", "not loaded"), Some(&gone.name), detail);
    }
}
