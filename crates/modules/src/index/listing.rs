//! The files of one `MODULEPATH` folder that the tool would read.

use std::path::Path;
use std::time::Instant;

use hpcdoctor_fs::{Fs, Kind};
use hpcdoctor_model::text::file_name;

use crate::system::Site;
use crate::trust::MOST_DEPTH;
use crate::{Flavor, short_name};

/// Of those in one folder, Lmod reads only the first, and none beside a `default` link.
pub(super) const RC_FILES: [&str; 3] = [".modulerc.lua", ".modulerc", ".version"];

/// What shows that a file or folder is unchanged.
pub(super) type Stamp = Option<(i64, u64)>;

pub(super) fn stamp(host: &Fs, path: &str) -> Stamp {
    host.metadata(Path::new(path)).ok().map(|metadata| (metadata.modified, metadata.len))
}

/// All paths but `path` are the host's.
pub(super) struct Listing {
    pub path: String,
    top: String,
    pub folders: Vec<(String, Stamp)>,
    pub files: Vec<(String, Stamp)>,
    /// The modules that `default` links lead to.
    pub linked: Vec<String>,
}

impl Listing {
    /// `None` if time ran out.
    pub fn of(site: &Site, path: &str, deadline: Instant) -> Option<Self> {
        let (host, flavor, (folders, files, linked)) = (Fs::host(), site.tool.flavor, Default::default());
        let mut listing = Self { path: path.into(), top: site.on_host(path), folders, files, linked };
        let top_id = Vec::from_iter(host.metadata(Path::new(&listing.top)).map(|metadata| metadata.id));
        let mut pending = vec![(listing.top.clone(), top_id)];
        while let Some((inside, above)) = pending.pop() {
            deadline.checked_duration_since(Instant::now())?;
            listing.folders.push((inside.clone(), stamp(&host, &inside)));
            for name in names_read(flavor, host.names_in(Path::new(&inside))) {
                let path = format!("{inside}/{name}");
                let Ok(metadata) = host.metadata(Path::new(&path)) else { continue };
                let target = (name == "default").then(|| host.read_link(Path::new(&path)).ok()).flatten();
                match (metadata.kind, target) {
                    (_, Some(target)) => {
                        let version = target.to_string_lossy();
                        let version = file_name(&version).trim_end_matches(".lua");
                        listing.linked.push(format!("{}/{version}", short_name(listing.name_of(&path))));
                    }
                    // A link to a folder above it would be walked for ever.
                    (Kind::Folder, _) if above.len() < MOST_DEPTH && !above.contains(&metadata.id) => {
                        pending.push((path, [&above[..], &[metadata.id]].concat()));
                    }
                    (Kind::File, _) if is_evaluated(flavor, &host, &path) => {
                        listing.files.push((path, Some((metadata.modified, metadata.len))));
                    }
                    _ => {}
                }
            }
        }
        Some(listing)
    }

    pub fn name_of<'a>(&self, file: &'a str) -> &'a str {
        file[self.top.len() + 1..].trim_end_matches(".lua")
    }
}

fn names_read(flavor: Flavor, mut names: Vec<String>) -> Vec<String> {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let lmods = RC_FILES.into_iter().find(|name| has(name) && !has("default"));
    let is_passed_over = |name: &str| flavor == Flavor::Lmod && RC_FILES.contains(&name) && lmods != Some(name);
    names.retain(|name| !is_passed_over(name) && !is_ignored(name));
    // Environment Modules reads `.version` before `.modulerc`.
    names.reverse();
    names
}

fn is_ignored(name: &str) -> bool {
    [".git", ".svn", "CVS", ".lua", ".modulecache"].contains(&name)
        || ["__", "#", ".#", ".version."].iter().any(|start| name.starts_with(start))
        || ["~", "#", ".swp"].iter().any(|end| name.ends_with(end))
        || name.contains(char::is_control)
}

fn is_evaluated(flavor: Flavor, host: &Fs, path: &str) -> bool {
    if path.ends_with(".lua") {
        return flavor == Flavor::Lmod;
    }
    host.open(Path::new(path)).and_then(|file| file.head(8)).is_ok_and(|head| head == b"#%Module")
}
