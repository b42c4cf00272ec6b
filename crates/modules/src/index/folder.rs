//! The modules of one `MODULEPATH` folder.

use std::time::Instant;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::file_name;
use serde::{Deserialize, Serialize};

use super::describe::{self, Context, Effect, Job, describe, remarks};
use super::listing::{Listing, RC_FILES, Stamp, stamp};
use crate::system::Site;
use crate::{Flavor, short_name};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Folder {
    /// As `MODULEPATH` names it, tidied.
    pub path: String,
    pub modules: Vec<Modulefile>,
    pub marks: Marks,
    /// Each folder under it, and each file, with what shows that it is unchanged.
    folders: Vec<(String, Stamp)>,
    files: Vec<(String, Stamp)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Modulefile {
    /// With its version.
    pub name: String,
    pub(super) is_lua: bool,
    pub(super) answer: String,
    /// Only for a module that may change `MODULEPATH`.
    pub(super) gateway: Option<Box<Gateway>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Gateway {
    /// The folders that it opens, each when its context holds.
    pub openings: Vec<(String, Context)>,
    /// Folders that it would open if they existed.
    pub missing: Vec<String>,
    pub reads: Vec<String>,
    /// A digest of the values that `reads` could have when it was explored.
    pub digest: Option<u64>,
    /// It uses the site's own functions or programs, so only a real load shows what it opens.
    pub needs_real_load: bool,
}

/// What rc files and `default` links say.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Marks {
    /// In the order in which the tool meets them.
    pub defaults: Vec<String>,
    pub hidden: Vec<String>,
    pub aliases: Vec<(String, String)>,
}

impl Modulefile {
    pub fn effects(&self) -> impl Iterator<Item = Effect<'_>> {
        describe::effects(&self.answer)
    }

    /// The folders that it adds to a colon-separated list.
    pub(crate) fn adds<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = &'a str> {
        describe::added(&self.answer, variable)
    }

    /// The variables that it sets outright, with those that record its family.
    pub fn variables(&self) -> impl Iterator<Item = (String, &str)> {
        self.effects().filter_map(|effect| match effect {
            Effect::Set(name, value) => Some((name.into(), value)),
            Effect::Family(family) => Some((format!("LMOD_FAMILY_{}", family.to_uppercase()), short_name(&self.name))),
            _ => None,
        })
    }

    pub(super) fn file_in(&self, folder: &str) -> String {
        format!("{folder}/{}{}", self.name, if self.is_lua { ".lua" } else { "" })
    }
}

impl Marks {
    /// Takes in the answer for an rc file that lies beside the versions of `name`.
    pub fn add(&mut self, answer: &str, name: &str) {
        let in_full = |module: &str| match module.trim_start_matches('.').strip_prefix('/') {
            Some(version) => format!("{name}/{version}"),
            None if module.contains('/') || name.is_empty() => module.into(),
            None => format!("{name}/{module}"),
        };
        for (module, symbol) in remarks(answer, "version").filter_map(|fields| fields.split_once('\t')) {
            let module = in_full(module);
            match symbol {
                "default" => self.defaults.push(module),
                _ => self.aliases.push((format!("{}/{symbol}", short_name(&module)), module)),
            }
        }
        let aliases = remarks(answer, "alias").filter_map(|fields| fields.split_once('\t'));
        self.aliases.extend(aliases.map(|(alias, module)| (alias.into(), module.into())));
        self.hidden.extend(remarks(answer, "hide").map(String::from));
    }
}

impl Folder {
    /// Whether no file has come or gone and, if `closely`, none has been edited.
    pub fn is_current(&self, closely: bool) -> bool {
        let host = Fs::host();
        let files = if closely { &self.files[..] } else { &[] };
        self.folders.iter().chain(files).all(|(path, then)| stamp(&host, path) == *then)
    }

    /// `None` if time ran out.
    pub fn read_all(site: &Site, listings: Vec<Listing>, deadline: Instant) -> Option<Vec<Self>> {
        let files = listings.iter().flat_map(|listing| listing.files.iter().map(move |(file, _)| (listing, file)));
        let jobs = files.map(|(listing, file)| Job { file: file.clone(), name: listing.name_of(file), context: &[] });
        let mut answers = describe(site, &jobs.collect::<Vec<_>>(), &[], deadline)?.into_iter();
        Some(listings.into_iter().map(|listing| Self::new(site.tool.flavor, listing, &mut answers)).collect())
    }

    /// Takes one answer for each file.
    fn new(flavor: Flavor, listing: Listing, answers: impl Iterator<Item = String>) -> Self {
        let (mut modules, mut marks) = (Vec::new(), Marks::default());
        for ((file, _), answer) in listing.files.iter().zip(answers) {
            let name = listing.name_of(file);
            if !RC_FILES.contains(&file_name(file)) {
                let gateway = remarks(&answer, "gateway").next().map(|_| Box::default());
                modules.push(Modulefile { name: name.into(), is_lua: file.ends_with(".lua"), answer, gateway });
                continue;
            }
            let (before, beside) = (marks.defaults.len(), name.rsplit_once('/').map_or("", |(name, _)| name));
            marks.add(&answer, beside);
            // Lmod takes no default from an rc file at the top of a folder.
            if flavor == Flavor::Lmod && beside.is_empty() {
                marks.defaults.truncate(before);
            }
        }
        marks.defaults.extend(listing.linked);
        // Of a Lua and a Tcl file for one module, Lmod takes the Lua file.
        modules.sort_by(|a, b| (&a.name, !a.is_lua).cmp(&(&b.name, !b.is_lua)));
        modules.dedup_by(|a, b| a.name == b.name);
        Self { path: listing.path, modules, marks, folders: listing.folders, files: listing.files }
    }
}
