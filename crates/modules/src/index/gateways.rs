//! Finds the folders that modules open.
//!
//! On a Cray that takes several modules: the compiler opens `comnet/COMPILER/NETWORK` if a network module has
//! set its variable. So a modulefile is tried with each value that modules give to the variables that it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::path::Path;
use std::time::Instant;

use foldhash::fast::FixedState;
use hpcdoctor_fs::Fs;

use super::describe::{Context, Job, added, describe, remarks};
use super::folder::{Folder, Gateway};
use crate::Status;
use crate::system::Site;

/// How many variables of other modules are tried together.
const MOST_CONDITIONS: usize = 2;
/// How many contexts of one size are tried for one modulefile.
const MOST_CONTEXTS: usize = 400;

/// The values that the site's modules give to each variable.
pub(super) struct Settings(BTreeMap<String, BTreeSet<String>>);

impl Settings {
    pub fn of(folders: &[Folder], is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut settings = BTreeMap::<_, BTreeSet<_>>::new();
        let variables = folders.iter().flat_map(|folder| &folder.modules).flat_map(|module| module.variables());
        for (name, value) in variables.filter(|(name, _)| is_wanted(name) && !name.ends_with("PATH")) {
            settings.entry(name).or_default().insert(value.to_owned());
        }
        Self(settings)
    }

    fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0.get(name).into_iter().flatten().map(String::as_str).chain(name.starts_with('?').then_some("1"))
    }

    /// Changes when the values that these variables can have do. What is loaded now does not change it.
    pub fn digest(&self, site: &Site, reads: &[String]) -> u64 {
        let is_passing = |name: &str| {
            name.ends_with("PATH") || name.contains("_FAMILY_") || ["LOADEDMODULES", "_LMFILES_", "PWD"].contains(&name)
        };
        let values =
            |name: &String| self.0.get(name).ok_or_else(|| site.starting.get(name).filter(|_| !is_passing(name)));
        FixedState::default().hash_one(reads.iter().map(values).collect::<Vec<_>>())
    }
}

/// A folder, and a module in it.
type Place = (usize, usize);

/// Explores the modules at these places. `None` if time ran out.
pub(super) fn explore(
    site: &Site,
    folders: &mut [Folder],
    places: &[Place],
    settings: &Settings,
    deadline: Instant,
) -> Option<()> {
    let hidden: Vec<&str> = settings.0.keys().map(String::as_str).collect();
    let mut found: BTreeMap<Place, Gateway> = BTreeMap::new();
    let mut exists: BTreeMap<String, bool> = BTreeMap::new();
    let mut trials: BTreeSet<(Place, Context)> = places.iter().map(|place| (*place, Context::new())).collect();
    while !trials.is_empty() {
        let jobs = trials.iter().map(|((at, place), context)| {
            let module = &folders[*at].modules[*place];
            Job { file: module.file_in(&site.on_host(&folders[*at].path)), name: &module.name, context }
        });
        let answers = describe(site, &jobs.collect::<Vec<_>>(), &hidden, deadline)?;
        let mut next: BTreeMap<Place, BTreeSet<Context>> = BTreeMap::new();
        for ((place, context), answer) in trials.iter().zip(&answers) {
            let gateway = found.entry(*place).or_default();
            gateway.needs_real_load |= context.is_empty() && remarks(answer, "inexact").next().is_some();
            for path in added(answer, "MODULEPATH").map(|path| site.indexed(path)) {
                let is_known =
                    |(known, when): &(String, Context)| *known == path && when.iter().all(|one| context.contains(one));
                if !*exists.entry(path.clone()).or_insert_with(|| is_folder(site, &path)) {
                    gateway.missing.push(path);
                } else if !gateway.openings.iter().any(is_known) {
                    gateway.openings.push((path, context.clone()));
                }
            }
            for name in remarks(answer, "read") {
                gateway.reads.push(name.into());
                let contexts = next.entry(*place).or_default();
                let room =
                    if context.len() < MOST_CONDITIONS { MOST_CONTEXTS.saturating_sub(contexts.len()) } else { 0 };
                for value in settings.values(name).take(room) {
                    let mut wider = [context.clone(), vec![(name.into(), value.into())]].concat();
                    wider.sort();
                    contexts.insert(wider);
                }
            }
        }
        trials = next
            .into_iter()
            .flat_map(|(place, contexts)| contexts.into_iter().map(move |context| (place, context)))
            .collect();
    }
    for ((at, place), mut gateway) in found {
        for list in [&mut gateway.reads, &mut gateway.missing] {
            list.sort();
            list.dedup();
        }
        gateway.digest = Some(settings.digest(site, &gateway.reads));
        folders[at].modules[place].gateway = Some(Box::new(gateway));
    }
    Some(())
}

pub(super) fn is_folder(site: &Site, path: &str) -> bool {
    Fs::host().is_folder(Path::new(&site.on_host(path)))
}

/// The folders that the real tool opens on loading `module` of `folder`, with nothing else loaded.
pub(super) fn really_opened(site: &Site, folder: &str, module: &str) -> Vec<String> {
    let follow = |env: &_, words: &[&str]| site.follow_unexplained(env, Path::new("/"), words);
    site.memory().shield.vouch("MODULEPATH", folder);
    let purged = follow(&site.starting, &["module", "--force", "purge"]).env;
    let before = follow(&purged, &["module", "use", folder]).env;
    let after = follow(&before, &["module", "load", module]);
    let is_new = |path: &&str| after.status == Status::Done && !before.list("MODULEPATH").any(|old| old == *path);
    after.env.list("MODULEPATH").filter(is_new).map(|path| site.indexed(path)).collect()
}
