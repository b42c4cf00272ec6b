//! Gathers every folder that some folders lead to, reading again only those that have changed.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::folder::{Folder, Gateway};
use super::gateways::{self, Settings};
use super::listing::Listing;
use super::{Effort, cache};
use crate::system::Site;

/// How long a check waits for an index. What it has read by then is kept for the next.
const QUICK: Duration = Duration::from_secs(3);
const THOROUGH: Duration = Duration::from_secs(3600);
/// Folders of other `MODULEPATH`s that stay in the cache.
const MOST_UNUSED_FOLDERS: usize = 2000;
/// Starting the interpreter costs as much as reading dozens of files, but a batch that runs out of time is lost.
const FILES_IN_A_BATCH: usize = 500;
const GATEWAYS_IN_A_BATCH: usize = 50;

struct Builder<'a> {
    site: &'a Site,
    effort: Effort,
    deadline: Instant,
    cached: HashMap<String, Folder>,
    /// The folders that have been compared with the disk.
    compared: HashSet<String>,
    folders: Vec<Folder>,
    has_changed: bool,
}

/// The folders, and whether there was time for all of them.
pub(super) fn build(site: &Site, tops: &[String], effort: Effort) -> (Vec<Folder>, bool) {
    let deadline = Instant::now() + if effort == Effort::Thorough { THOROUGH } else { QUICK };
    let cached = cache::read(site).into_iter().flatten().map(|folder| (folder.path.clone(), folder)).collect();
    let (compared, folders) = Default::default();
    let mut builder = Builder { site, effort, deadline, cached, compared, folders, has_changed: false };
    let is_complete = builder.finish(tops).is_some();
    if builder.has_changed {
        let unused = builder.cached.values().take(MOST_UNUSED_FOLDERS);
        cache::write(site, &builder.folders.iter().chain(unused).collect::<Vec<_>>());
    }
    (builder.folders, is_complete)
}

fn gateways_of(folder: &Folder) -> impl Iterator<Item = (usize, &Gateway)> {
    folder.modules.iter().enumerate().filter_map(|(place, module)| Some((place, module.gateway.as_deref()?)))
}

impl Builder<'_> {
    fn finish(&mut self, tops: &[String]) -> Option<()> {
        self.gather(tops)?;
        while self.explore()? {
            // What was reached through an opening that is gone must go too.
            self.cached.extend(self.folders.drain(..).map(|folder| (folder.path.clone(), folder)));
            self.gather(tops)?;
        }
        Some(())
    }

    /// Takes in `tops`, and all that they are known to lead to.
    fn gather(&mut self, tops: &[String]) -> Option<()> {
        let (mut level, mut seen) = (tops.to_vec(), HashSet::default());
        while !level.is_empty() {
            level.retain(|path| seen.insert(path.clone()));
            let (start, refreshed) = (self.folders.len(), self.refresh(&level));
            self.folders.extend(level.drain(..).filter_map(|path| self.cached.remove(&path)));
            refreshed?;
            for folder in &self.folders[start..] {
                let opened = gateways_of(folder).flat_map(|(_, gateway)| &gateway.openings).map(|(path, _)| path);
                let may_follow =
                    |opened: &&String| !seen.contains(*opened) && self.site.may_follow(&folder.path, opened);
                level.extend(opened.filter(may_follow).cloned());
            }
        }
        Some(())
    }

    /// Reads those of these folders into `cached` that it lacks, or that have changed.
    fn refresh(&mut self, paths: &[String]) -> Option<()> {
        let mut stale = Vec::new();
        for path in paths.iter().filter(|path| self.compared.insert((*path).clone())) {
            self.deadline.checked_duration_since(Instant::now())?;
            if !self.cached.get(path).is_some_and(|folder| folder.is_current(self.effort == Effort::Thorough)) {
                self.cached.remove(path);
                stale.push(path);
            }
        }
        let mut batch: Vec<Listing> = Vec::new();
        for path in &stale {
            batch.push(Listing::of(self.site, path, self.deadline)?);
            let files: usize = batch.iter().map(|listing| listing.files.len()).sum();
            if files >= FILES_IN_A_BATCH || stale.last() == Some(path) {
                let folders = Folder::read_all(self.site, std::mem::take(&mut batch), self.deadline)?;
                self.cached.extend(folders.into_iter().map(|folder| (folder.path.clone(), folder)));
                self.has_changed = true;
            }
        }
        Some(())
    }

    /// Brings what each module opens up to date, and says whether any needed it.
    fn explore(&mut self) -> Option<bool> {
        let site = self.site;
        let all = || self.folders.iter().flat_map(gateways_of).map(|(_, gateway)| gateway);
        let reads: HashSet<&str> = all().flat_map(|gateway| &gateway.reads).map(String::as_str).collect();
        let known = Settings::of(if reads.is_empty() { &[] } else { &self.folders }, |name| reads.contains(name));
        let mut appeared: HashSet<&String> = all().flat_map(|gateway| &gateway.missing).collect();
        appeared.retain(|path| gateways::is_folder(site, path));
        let is_stale = |(_, gateway): &(usize, &Gateway)| {
            gateway.digest != Some(known.digest(site, &gateway.reads))
                || gateway.missing.iter().any(|path| appeared.contains(path))
        };
        let places = |(at, folder)| gateways_of(folder).filter(is_stale).map(move |(place, _)| (at, place));
        let stale: Vec<(usize, usize)> = self.folders.iter().enumerate().flat_map(places).collect();
        let mut explored = !stale.is_empty();
        if explored {
            self.has_changed = true;
            let settings = Settings::of(&self.folders, |_| true);
            for places in stale.chunks(GATEWAYS_IN_A_BATCH) {
                gateways::explore(site, &mut self.folders, places, &settings, self.deadline)?;
            }
        } else if self.effort == Effort::Thorough {
            for Folder { path, modules, .. } in &mut self.folders {
                for module in modules {
                    let Some(gateway) = module.gateway.as_mut().filter(|gateway| gateway.needs_real_load) else {
                        continue;
                    };
                    let opened = gateways::really_opened(site, path, &module.name);
                    gateway.openings.extend(opened.into_iter().map(|path| (path, Vec::new())));
                    (gateway.needs_real_load, self.has_changed, explored) = (false, true, true);
                }
            }
        }
        Some(explored)
    }
}
