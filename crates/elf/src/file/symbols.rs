//! The dynamic symbol table, and look-ups in it as `do_lookup_x` makes them.

use std::ops::Range;

use hpcdoctor_fs::File;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use object::{LittleEndian as LE, U16, U32};

use super::layout::{Layout, whole_items};
use super::tables::read_tables;
use super::versions::{self, HIDDEN, Record, Version};
use super::{Outline, Stance, Unloadable};
use crate::limits::MOST_CHAIN_LENGTH;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub version: Option<Version<'a>>,
    pub is_weak: bool,
    pub(crate) is_local: bool,
    /// A reference that only its very version satisfies.
    is_exact: bool,
}

impl Symbol<'_> {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.name)
    }
}

/// A reference, ready to be looked up in one file after another.
pub(crate) struct Query<'a> {
    name: &'a [u8],
    hash: u32,
    version: Option<&'a [u8]>,
    is_exact: bool,
    /// A call cannot use the stand-in address that a program has for a function that it imports.
    is_call: bool,
}

impl<'a> Query<'a> {
    pub fn new(symbol: &Symbol<'a>, is_call: bool) -> Self {
        let version = symbol.version.map(|version| version.name);
        Self { name: symbol.name, hash: elf::gnu_hash(symbol.name), version, is_exact: symbol.is_exact, is_call }
    }
}

/// A symbol table entry of either width.
#[derive(Clone, Copy)]
struct Entry {
    name: u32,
    is_undefined: bool,
    /// It has an address, and is of a type and visibility that other files can bind to.
    is_bindable: bool,
    is_weak: bool,
    is_local: bool,
}

impl Entry {
    fn of(symbol: &impl Sym<Endian = LE>) -> Self {
        use elf::{STT_COMMON, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT, STT_TLS};
        let (section, kind, binding) = (symbol.st_shndx(LE), symbol.st_type(), symbol.st_bind());
        let is_local =
            binding == elf::STB_LOCAL || matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL);
        let has_address = symbol.st_value(LE).into() != 0 || section == elf::SHN_ABS || kind == STT_TLS;
        let is_code_or_data = matches!(kind, STT_NOTYPE | STT_OBJECT | STT_FUNC | STT_COMMON | STT_TLS | STT_GNU_IFUNC);
        Self {
            name: symbol.st_name(LE),
            is_undefined: section == elf::SHN_UNDEF,
            is_bindable: has_address && is_code_or_data && !is_local,
            is_weak: binding == elf::STB_WEAK,
            is_local,
        }
    }
}

/// Ranges are of `Symbols::bytes`.
#[derive(Default)]
enum HashTable {
    #[default]
    None,
    Gnu {
        bloom: Range<usize>,
        shift: u32,
        buckets: Range<usize>,
        chains: Range<usize>,
        first: u32,
    },
    SystemV {
        buckets: Range<usize>,
        chains: Range<usize>,
    },
}

#[derive(Default)]
pub(super) struct Symbols {
    /// The tables, which usually lie side by side in the file and so take one read.
    bytes: Vec<u8>,
    is_64_bit: bool,
    strings: Range<usize>,
    entries: Range<usize>,
    version_indices: Range<usize>,
    hash: HashTable,
    versions: Vec<Record>,
    /// For each version index, its place in `versions`.
    version_places: Vec<u16>,
}

impl Symbols {
    pub fn read(file: &File, layout: &Layout) -> Result<Self, Unloadable> {
        let Some(string_bytes) = layout.value(elf::DT_STRSZ) else { return Ok(Self::default()) };
        let has_gnu_hash = layout.value(elf::DT_GNU_HASH).is_some();
        let hash_tag = if has_gnu_hash { elf::DT_GNU_HASH } else { elf::DT_HASH };
        let tags = [elf::DT_STRTAB, elf::DT_SYMTAB, elf::DT_VERSYM, elf::DT_VERDEF, elf::DT_VERNEED, hash_tag];
        let (bytes, [strings, entries, version_indices, defined, needed, hash]) =
            read_tables(file, layout, tags, string_bytes)?;
        let versions = versions::parse(&bytes[defined], &bytes[needed]);
        let mut version_places =
            vec![u16::MAX; versions.iter().map(|record| usize::from(record.index) + 1).max().unwrap_or(0)];
        for (place, record) in (0..).zip(&versions).filter(|(_, record)| !record.is_base) {
            version_places[usize::from(record.index)] = place;
        }
        let is_64_bit = layout.architecture.is_64_bit;
        let mut symbols = Self {
            bytes,
            is_64_bit,
            strings,
            entries,
            version_indices,
            versions,
            version_places,
            hash: HashTable::None,
        };
        if !hash.is_empty() {
            let table = if has_gnu_hash { symbols.gnu_table(hash) } else { symbols.system_v_table(hash) };
            symbols.hash = table.ok_or(Unloadable::Damaged("its symbol hash table is invalid"))?;
            if symbols.has_long_chain() {
                return Err(Unloadable::past(MOST_CHAIN_LENGTH, "symbols in one hash chain"));
            }
        }
        Ok(symbols)
    }

    /// The tables that a file with just the outline's symbols and versions would have, with one hash chain.
    pub fn outlined(outline: &Outline) -> Self {
        let mut bytes = vec![0];
        let mut add = |name: &str| {
            bytes.extend(name.bytes().chain([0]));
            (bytes.len() - name.len() - 1) as u32
        };
        let defined = outline.versions.iter().flatten().map(|name| (name, None));
        let needed = outline.versions_needed.iter().flat_map(|(file, all)| all.iter().map(move |it| (it, Some(file))));
        let record = |(index, (name, library)): (u16, (&String, Option<&String>))| {
            let (name, library) = (add(name), library.map(|library| add(library)));
            Record { index, name, library, is_weak: false, is_hidden: false, is_base: false }
        };
        let versions = (2..HIDDEN).zip(defined.chain(needed)).map(record).collect();
        let mut table = vec![0; size_of::<Sym64<LE>>()];
        for (name, stance) in &outline.symbols {
            let is_global = u8::from(*stance != Stance::Lacks);
            let place = u8::from(*stance == Stance::Defines);
            // The name, the binding, the section, the address and the size.
            table.extend(add(name).to_le_bytes());
            table.extend([is_global << 4, 0, place, 0]);
            table.extend([u64::from(place), 0].map(u64::to_le_bytes).concat());
        }
        let (strings, count) = (0..bytes.len(), outline.symbols.len() as u32);
        bytes.extend(table);
        let entries = strings.end..bytes.len();
        bytes.extend([count, 0].into_iter().chain(0..count).flat_map(u32::to_le_bytes));
        let hash = HashTable::SystemV { buckets: entries.end..entries.end + 4, chains: entries.end + 4..bytes.len() };
        Self { bytes, is_64_bit: true, strings, entries, hash, versions, ..Self::default() }
    }

    fn gnu_table(&self, table: Range<usize>) -> Option<HashTable> {
        let &[buckets, first, bloom_words, shift] = self.words(&table).first_chunk()?;
        let bloom =
            table.start + 16..table.start + 16 + bloom_words.get(LE) as usize * if self.is_64_bit { 8 } else { 4 };
        let buckets = bloom.end..bloom.end + buckets.get(LE) as usize * 4;
        let is_sound = buckets.end <= table.end && bloom_words.get(LE).is_power_of_two() && shift.get(LE) < 32;
        is_sound.then(|| HashTable::Gnu {
            bloom,
            shift: shift.get(LE),
            chains: buckets.end..table.end,
            buckets,
            first: first.get(LE),
        })
    }

    fn system_v_table(&self, table: Range<usize>) -> Option<HashTable> {
        let buckets = table.start + 8..table.start + 8 + self.words(&table).first()?.get(LE) as usize * 4;
        (buckets.end <= table.end).then_some(HashTable::SystemV { chains: buckets.end..table.end, buckets })
    }

    /// Whether look-ups would take time with the square of the number of symbols.
    fn has_long_chain(&self) -> bool {
        let starts = |buckets| self.words(buckets).iter().map(|start| start.get(LE));
        match &self.hash {
            HashTable::None => false,
            // Chains lie end to end, and what follows the last one may be anything.
            HashTable::Gnu { buckets, chains, first, .. } => {
                let Some(start) = starts(buckets).max().filter(|start| *start != 0) else { return false };
                let chains = self.words(chains);
                let (others, last) = chains.split_at(chains.len().min(start.saturating_sub(*first) as usize));
                let mut stretches = others.chunks_exact(MOST_CHAIN_LENGTH).chain(last.get(..MOST_CHAIN_LENGTH));
                stretches.any(|stretch| stretch.iter().all(|hash| hash.get(LE) & 1 == 0))
            }
            // Sound chains share no symbol, so together they are no longer than the table.
            HashTable::SystemV { buckets, chains } => {
                let mut places = starts(buckets).flat_map(|start| self.system_v_chain(chains, start).enumerate());
                places.by_ref().take(chains.len() / 4).any(|(place, _)| place == MOST_CHAIN_LENGTH)
                    || places.next().is_some()
            }
        }
    }

    fn system_v_chain(&self, chains: &Range<usize>, start: u32) -> impl Iterator<Item = u32> {
        let chains = self.words(chains);
        let chain = std::iter::successors(Some(start), |index| Some(chains.get(*index as usize)?.get(LE)));
        chain.take_while(|index| *index != 0)
    }

    fn words(&self, range: &Range<usize>) -> &[U32<LE>] {
        whole_items(&self.bytes[range.clone()])
    }

    pub fn string(&self, offset: u64) -> Option<&[u8]> {
        let rest = self.bytes[self.strings.clone()].get(offset as usize..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }

    fn string_is(&self, offset: u32, text: &[u8]) -> bool {
        let rest = self.bytes[self.strings.clone()].get(offset as usize..).unwrap_or_default();
        rest.get(text.len()) == Some(&0) && rest.starts_with(text)
    }

    #[inline]
    fn entry(&self, index: u32) -> Option<Entry> {
        let bytes = &self.bytes[self.entries.clone()];
        match self.is_64_bit {
            true => whole_items::<Sym64<LE>>(bytes).get(index as usize).map(Entry::of),
            false => whole_items::<Sym32<LE>>(bytes).get(index as usize).map(Entry::of),
        }
    }

    /// The version's index, with the [`HIDDEN`] bit.
    fn version_index(&self, index: u32) -> Option<u16> {
        Some(whole_items::<U16<LE>>(&self.bytes[self.version_indices.clone()]).get(index as usize)?.get(LE))
    }

    fn record(&self, version_index: u16) -> Option<&Record> {
        self.versions.get(usize::from(*self.version_places.get(usize::from(version_index & !HIDDEN))?))
    }

    fn version(&self, record: &Record) -> Version<'_> {
        let text = |offset: u32| self.string(offset.into()).unwrap_or_default();
        Version {
            name: text(record.name),
            library: record.library.map(text),
            is_weak: record.is_weak,
            index: record.index,
        }
    }

    pub fn versions(&self) -> impl Iterator<Item = Version<'_>> {
        self.versions.iter().map(|record| self.version(record))
    }

    pub fn defines_version(&self, name: &[u8]) -> bool {
        self.versions.iter().any(|record| record.library.is_none() && self.string_is(record.name, name))
    }

    pub fn version_count(&self) -> usize {
        self.versions.len()
    }

    pub fn get(&self, index: u32) -> Option<Symbol<'_>> {
        let entry = self.entry(index)?;
        let record = self.version_index(index).and_then(|version_index| self.record(version_index));
        Some(Symbol {
            name: self.string(entry.name.into())?,
            version: record.map(|record| self.version(record)),
            is_weak: entry.is_weak,
            is_local: entry.is_local,
            is_exact: record.is_some_and(|record| record.is_hidden),
        })
    }

    fn all(&self, wanted: impl Fn(Entry) -> bool) -> impl Iterator<Item = Symbol<'_>> {
        // Nothing records the length of the table. What may follow it ends with the hash chains, if there are any.
        let count = match &self.hash {
            HashTable::Gnu { buckets, chains, first, .. }
                if self.words(buckets).iter().any(|start| start.get(LE) != 0) =>
            {
                first.saturating_add(chains.len() as u32 / 4)
            }
            HashTable::SystemV { chains, .. } => chains.len() as u32 / 4,
            _ => u32::MAX,
        };
        let entries = (1..count).map_while(|index| Some((index, self.entry(index)?)));
        entries.filter(move |(_, entry)| wanted(*entry)).filter_map(|(index, _)| self.get(index))
    }

    pub fn undefined(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.all(|entry| entry.is_undefined && !entry.is_local)
    }

    pub fn exported(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.all(|entry| !entry.is_undefined && entry.is_bindable)
    }

    pub fn named<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = Symbol<'a>> {
        let mut indices = Vec::new();
        self.any_namesake(
            &Query { name, hash: elf::gnu_hash(name), version: None, is_exact: false, is_call: true },
            |index| {
                indices.push(index);
                false
            },
        );
        indices.into_iter().filter_map(|index| self.get(index))
    }

    /// `check_match`
    #[inline]
    pub fn answers(&self, query: &Query) -> bool {
        let mut default_versions = 0;
        let found = self.any_namesake(query, |index| {
            let Some(version_index) = self.version_index(index) else { return true };
            let is_default = version_index & HIDDEN == 0;
            match (query.version, self.record(version_index)) {
                (Some(wanted), Some(record)) => self.string_is(record.name, wanted),
                (Some(_), None) => is_default && !query.is_exact,
                // An unversioned reference takes the oldest version, or else the only default one.
                (None, _) => {
                    default_versions += usize::from(is_default);
                    version_index & !HIDDEN < 3
                }
            }
        });
        found || default_versions == 1
    }

    /// Whether `accept` takes any of the bindable symbols with the query's name.
    #[inline]
    fn any_namesake(&self, query: &Query, mut accept: impl FnMut(u32) -> bool) -> bool {
        let mut is_taken = |index: u32| {
            let fits = |entry: Entry| {
                entry.is_bindable && !(entry.is_undefined && query.is_call) && self.string_is(entry.name, query.name)
            };
            self.entry(index).is_some_and(fits) && accept(index)
        };
        let bucket = |buckets: &Range<usize>, hash: u32| {
            let buckets = self.words(buckets);
            hash.checked_rem(buckets.len() as u32).map_or(0, |slot| buckets[slot as usize].get(LE))
        };
        match &self.hash {
            HashTable::None => false,
            HashTable::Gnu { bloom, shift, buckets, chains, first } => {
                let word_bits = if self.is_64_bit { 64 } else { 32 };
                let word_start = query.hash as usize & (bloom.len() * 8 - 1) & !(word_bits - 1);
                let is_set = |hash: u32| {
                    let bit = word_start + (hash as usize & (word_bits - 1));
                    self.bytes[bloom.start + bit / 8] >> (bit % 8) & 1 == 1
                };
                if !(is_set(query.hash) & is_set(query.hash >> shift)) {
                    return false;
                }
                let start = bucket(buckets, query.hash);
                let chain = self.words(chains).get(start.wrapping_sub(*first) as usize..).filter(|_| start != 0);
                for (index, hash) in (start..u32::MAX).zip(chain.unwrap_or_default()) {
                    if (hash.get(LE) ^ query.hash) >> 1 == 0 && is_taken(index) {
                        return true;
                    }
                    if hash.get(LE) & 1 == 1 {
                        break;
                    }
                }
                false
            }
            HashTable::SystemV { buckets, chains } => {
                self.system_v_chain(chains, bucket(buckets, elf::hash(query.name))).any(is_taken)
            }
        }
    }
}
