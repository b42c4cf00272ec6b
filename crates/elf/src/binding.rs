//! Symbol versions and symbols: what `dl-version.c` and `dl-lookup.c` would complain of.

use foldhash::HashSet;
use hpcdoctor_fs::{FileId, for_each_file};

use crate::file::Query;
use crate::{Elf, Process, Reference, Slot, Symbol, Version};

/// A symbol that `object` refers to and nothing defines.
#[derive(Clone, Copy)]
pub struct Unbound<'a> {
    pub object: usize,
    pub symbol: Symbol<'a>,
    /// The program starts, and fails only if it makes the call.
    pub is_lazy: bool,
}

/// A version that `object` needs and `library` does not define.
#[derive(Clone, Copy)]
pub struct UnmetVersion<'a> {
    pub object: usize,
    pub library: usize,
    pub version: Version<'a>,
    pub fault: VersionFault,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VersionFault {
    /// The program does not start.
    Missing,
    /// The loader warns and goes on.
    MissingWeak,
    /// The library defines no versions. The loader warns and goes on.
    Unversioned,
    /// A look-up ends in a library with no version table at all, on which glibc before 2.41 fails an assertion.
    Unindexed,
}

impl VersionFault {
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::Missing | Self::Unindexed)
    }
}

impl Process {
    pub fn unmet_versions(&self) -> Vec<UnmetVersion<'_>> {
        let mut unmet = Vec::new();
        for (object, loaded) in self.scope() {
            let mut last: Option<(&[u8], Option<usize>)> = None;
            for version in loaded.elf.versions_needed() {
                let name = version.library.unwrap_or_default();
                let find = || (name, self.first_by_name(&String::from_utf8_lossy(name)));
                let (_, found) = *last.insert(last.filter(|(known, _)| *known == name).unwrap_or_else(find));
                let Some(library) = found else { continue };
                let elf = &self.objects[library].elf;
                let is_looked_up_there = || {
                    let mut wanted = loaded.elf.imports().filter(|symbol| symbol.version == Some(version));
                    wanted.any(|symbol| self.supplier_of(&symbol) == Some(library))
                };
                let fault = match () {
                    _ if elf.defines_version(version.name) || !elf.knows_versions() => continue,
                    _ if !elf.has_version_table() && self.glibc.is_older_than(41) && is_looked_up_there() => {
                        VersionFault::Unindexed
                    }
                    _ if elf.versions_defined().next().is_none() => VersionFault::Unversioned,
                    _ if version.is_weak => VersionFault::MissingWeak,
                    _ => VersionFault::Missing,
                };
                unmet.push(UnmetVersion { object, library, version, fault });
            }
        }
        unmet
    }

    /// One entry for each failed look-up, in the order in which `ldd -r` prints them.
    pub fn unbound(&self) -> Vec<Unbound<'_>> {
        let present: HashSet<FileId> = self.scope().map(|(_, loaded)| loaded.elf.metadata.id).collect();
        let is_settled = |object: &usize| {
            self.objects[*object]
                .elf
                .suppliers
                .get()
                .is_some_and(|suppliers| suppliers.iter().all(|id| present.contains(id)))
        };
        let open: Vec<usize> = self.relocation_order().into_iter().filter(|object| !is_settled(object)).collect();
        for_each_file(&open, |object| self.bind(*object)).concat()
    }

    /// The object in which a look-up of `symbol` ends.
    pub fn supplier_of(&self, symbol: &Symbol) -> Option<usize> {
        self.scope().find(|(_, loaded)| loaded.elf.satisfies(symbol)).map(|(index, _)| index)
    }

    fn bind<'a>(&'a self, object: usize) -> Vec<Unbound<'a>> {
        let loaded = &self.objects[object];
        let elf = &loaded.elf;
        // We ask only whether something defines a symbol, so the likeliest files can go first:
        // the last one that answered, and the object's own libraries.
        let own = loaded
            .needs
            .iter()
            .filter_map(|need| if let Slot::Loaded(index) = need.met_by { Some(index) } else { None });
        let mut candidates: Vec<&Elf> = Vec::new();
        let mut is_listed = vec![false; self.objects.len()];
        for index in own.chain(self.scope().map(|(index, _)| index)) {
            if !std::mem::replace(&mut is_listed[index], true) {
                candidates.push(&self.objects[index].elf);
            }
        }
        let mut suppliers: Vec<FileId> = Vec::new();
        let last_version = self.last_usable_version(elf);
        let as_looked_up = |mut symbol: Symbol<'a>| {
            symbol.version = symbol.version.filter(|version| version.index <= last_version);
            symbol
        };
        let mut is_defined = |symbol: &Symbol, reference: Reference| {
            let query = Query::new(symbol, reference.is_call);
            let is_barred = |candidate: &Elf| reference.is_copy && std::ptr::eq(candidate, &**elf);
            let Some(position) =
                candidates.iter().position(|candidate| candidate.answers(&query) && !is_barred(candidate))
            else {
                return false;
            };
            if !suppliers.contains(&candidates[position].metadata.id) {
                suppliers.push(candidates[position].metadata.id);
            }
            candidates[..=position].rotate_right(1);
            true
        };

        // Relocations are most of a large library, and matter only if one of its imports is missing.
        let as_call = Reference { symbol: 0, is_call: true, is_copy: false };
        let are_imports_met =
            elf.imports().map(as_looked_up).all(|symbol| symbol.is_weak || is_defined(&symbol, as_call));
        let references = if are_imports_met && !elf.is_started() { &[] } else { elf.references() };
        let may_wait = !elf.binds_now && !self.binds_now && object < self.opened_from;
        let mut unbound = Vec::new();
        for reference in references.iter().filter(|reference| reference.is_copy || !are_imports_met) {
            let Some(symbol) = elf.symbol(reference.symbol).map(as_looked_up) else { continue };
            if !symbol.is_weak && !symbol.is_local && !is_defined(&symbol, *reference) {
                unbound.push(Unbound { object, symbol, is_lazy: reference.is_call && may_wait });
            }
        }
        if unbound.is_empty() && self.unmet.is_empty() {
            _ = elf.suppliers.set(suppliers);
        }
        unbound
    }

    /// A trace goes on past a missing library, with a table of versions that ends at the last one from elsewhere.
    fn last_usable_version(&self, elf: &Elf) -> u16 {
        if self.unmet.is_empty() {
            return u16::MAX;
        }
        let is_found = |version: &Version| {
            let name = String::from_utf8_lossy(version.library.unwrap_or_default());
            self.first_by_name(&name).is_some()
        };
        elf.versions_defined()
            .chain(elf.versions_needed().filter(is_found))
            .map(|version| version.index)
            .max()
            .unwrap_or(0)
    }

    /// `find_needed`. A library that one object failed to find hides the same that a later one found.
    fn first_by_name(&self, name: &str) -> Option<usize> {
        let found = self.answering_to(name)?;
        let mut earlier = self.order.iter().take_while(|slot| **slot != Slot::Loaded(found));
        let is_hidden = !self.unmet.is_empty()
            && earlier.any(|slot| matches!(slot, Slot::Unmet(index) if self.unmet[*index].name == name));
        (!is_hidden).then_some(found)
    }

    /// Dependencies before their users, as `_dl_sort_maps_dfs` has them. The program comes last.
    fn relocation_order(&self) -> Vec<usize> {
        let mut is_seen = vec![false; self.objects.len()];
        is_seen[0] = true;
        let mut order = Vec::new();
        // Each object waits with the number of its needs that have been followed.
        let mut pending: Vec<(usize, usize)> = self.scope().map(|(index, _)| (index, 0)).collect();
        while let Some((index, followed)) = pending.pop() {
            if followed == 0 && std::mem::replace(&mut is_seen[index], true) {
                continue;
            }
            match self.objects[index].needs.get(followed).map(|need| need.met_by) {
                Some(Slot::Loaded(next)) => pending.extend([(index, followed + 1), (next, 0)]),
                Some(Slot::Unmet(_)) => pending.push((index, followed + 1)),
                None => order.push(index),
            }
        }
        order.push(0);
        order
    }
}
