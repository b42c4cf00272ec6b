//! What the loader sees of one ELF file: its program headers and what its dynamic section points to.
//! Section headers play no part.

mod layout;
mod outline;
mod relocations;
mod symbols;
mod tables;
mod unloadable;
mod versions;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, io};

use hpcdoctor_fs::{File, FileId, Fs, Metadata};
use object::elf;

use layout::Layout;
pub use outline::{Outline, Stance};
pub use relocations::Reference;
pub(crate) use symbols::Query;
pub use symbols::Symbol;
use symbols::Symbols;
pub use unloadable::Unloadable;
pub use versions::Version;

use crate::limits::{MOST_LIST_BYTES, MOST_LIST_ENTRIES, MOST_NAME_BYTES, MOST_NEEDS, MOST_VERSIONS};

pub const MAGIC: &[u8] = &elf::ELFMAG;

/// Files of different architectures pass each other by in a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Architecture {
    pub machine: u16,
    pub is_64_bit: bool,
}

impl Architecture {
    pub const X86_64: Self = Self { machine: elf::EM_X86_64.0, is_64_bit: true };
    pub const I386: Self = Self { machine: elf::EM_386.0, is_64_bit: false };
    pub const AARCH64: Self = Self { machine: elf::EM_AARCH64.0, is_64_bit: true };
    pub const PPC64LE: Self = Self { machine: elf::EM_PPC64.0, is_64_bit: true };
    const NAMES: [(Self, &'static str); 4] =
        [(Self::X86_64, "x86_64"), (Self::I386, "i386"), (Self::AARCH64, "aarch64"), (Self::PPC64LE, "powerpc64le")];

    /// As in Debian's folder names; `None` if we have no model of its loader.
    pub fn name(self) -> Option<&'static str> {
        Self::NAMES.into_iter().find(|(known, _)| *known == self).map(|(_, name)| name)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(_, known)| *known == name).map(|(architecture, _)| architecture)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "{}-bit machine {}", if self.is_64_bit { 64 } else { 32 }, self.machine),
        }
    }
}

pub struct Elf {
    pub architecture: Architecture,
    pub metadata: Metadata,
    /// Marked as a program, so that it cannot be loaded as a library.
    pub is_program: bool,
    /// `ET_EXEC`, as against position-independent.
    pub(crate) is_fixed: bool,
    pub is_dynamic: bool,
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// Libraries that go ahead of this one, and whether each may be missing.
    pub(crate) filters: Vec<(String, bool)>,
    /// `None` too where a RUNPATH overrides it.
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub binds_now: bool,
    pub(crate) skips_default_folders: bool,
    /// In hexadecimal.
    pub build_id: Option<String>,
    symbols: Symbols,
    relocations: relocations::Tables,
    references: OnceLock<Vec<Reference>>,
    /// Where its string constants lie in the file.
    constants: Range<u64>,
    /// Files that between them define all that this one needs. Any process with them all can skip the look-ups.
    pub(crate) suppliers: OnceLock<Vec<FileId>>,
    /// For the relocations, which are read only if a symbol is missing.
    source: (Fs, PathBuf),
    /// Set when this stands in for a file that is only on record.
    outline: Option<Box<Outline>>,
}

impl Elf {
    pub fn open(fs: &Fs, path: &Path) -> Result<Self, Unloadable> {
        Self::read(&fs.open(path)?, fs, path)
    }

    pub(crate) fn read(file: &File, fs: &Fs, path: &Path) -> Result<Self, Unloadable> {
        let layout = match Layout::read(file) {
            Err(Unloadable::Foreign(_) | Unloadable::Damaged(_))
                if file.head(outline::MARK.len() as u64)? == outline::MARK =>
            {
                return Outline::read(file, fs, path)?.within_limits();
            }
            read => read?,
        };
        let symbols = Symbols::read(file, &layout)?;
        let text = |offset: u64, most: usize| {
            let bytes = symbols.string(offset).ok_or(Unloadable::Damaged("a name lies outside its string table"))?;
            Unloadable::check_limit(bytes.len(), most, "bytes in a name or path")?;
            Ok::<_, Unloadable>(String::from_utf8_lossy(bytes).into_owned())
        };
        // One more than the limit is enough to be refused.
        let names = |tag| -> Result<Vec<String>, _> {
            layout.values(tag).take(MOST_NEEDS + 1).map(|offset| text(offset, MOST_NAME_BYTES)).collect()
        };
        let list = |tag| layout.value(tag).map(|offset| text(offset, MOST_LIST_BYTES)).transpose();
        let required = names(elf::DT_FILTER)?.into_iter().map(|name| (name, false));
        let has_flag = |tag, flag: u64| layout.value(tag).is_some_and(|flags| flags & flag != 0);
        let runpath = list(elf::DT_RUNPATH)?;
        let parsed = Self {
            architecture: layout.architecture,
            metadata: file.metadata,
            is_program: layout.is_fixed || has_flag(elf::DT_FLAGS_1, elf::DF_1_PIE.0),
            is_fixed: layout.is_fixed,
            is_dynamic: !layout.dynamic.is_empty(),
            soname: names(elf::DT_SONAME)?.pop(),
            needed: names(elf::DT_NEEDED)?,
            filters: required.chain(names(elf::DT_AUXILIARY)?.into_iter().map(|name| (name, true))).collect(),
            rpath: list(elf::DT_RPATH)?.filter(|_| runpath.is_none()),
            runpath,
            binds_now: layout.value(elf::DT_BIND_NOW).is_some()
                || has_flag(elf::DT_FLAGS, elf::DF_BIND_NOW.0)
                || has_flag(elf::DT_FLAGS_1, elf::DF_1_NOW.0),
            skips_default_folders: has_flag(elf::DT_FLAGS_1, elf::DF_1_NODEFLIB.0),
            relocations: relocations::Tables::locate(&layout)?,
            constants: layout.constants(),
            interpreter: layout.interpreter,
            build_id: layout.build_id,
            symbols,
            references: OnceLock::new(),
            suppliers: OnceLock::new(),
            source: (fs.clone(), path.into()),
            outline: None,
        };
        // A program's copy relocations are always needed, and the file is open now.
        if parsed.is_started() {
            _ = parsed.references.set(parsed.relocations.read(file, parsed.architecture)?);
        }
        parsed.within_limits()
    }

    fn within_limits(self) -> Result<Self, Unloadable> {
        Unloadable::check_limit(self.needed.len() + self.filters.len(), MOST_NEEDS, "needed libraries")?;
        Unloadable::check_limit(self.symbols.version_count(), MOST_VERSIONS, "symbol versions")?;
        let folders = self.rpath.iter().chain(&self.runpath).flat_map(|list| list.split(':'));
        Unloadable::check_limit(folders.count(), MOST_LIST_ENTRIES, "folders in an RPATH")?;
        Ok(self)
    }

    /// Whether the kernel starts it, as against a library that something else loads.
    pub fn is_started(&self) -> bool {
        self.is_program || (self.interpreter.is_some() && self.soname.is_none())
    }

    /// The read-only data of a small file, such as the loader itself.
    pub(crate) fn constant_data(&self) -> io::Result<Vec<u8>> {
        if let Some(outline) = &self.outline {
            return Ok(format!("{}\0", outline.strings.join("\0")).into());
        }
        let (fs, path) = &self.source;
        fs.open(path)?.range(self.constants.start, self.constants.end - self.constants.start)
    }

    /// Every use of a symbol that the loader looks up, in the order that it does.
    pub fn references(&self) -> &[Reference] {
        let (fs, path) = &self.source;
        let read = || self.relocations.read(&fs.open(path)?, self.architecture);
        self.references.get_or_init(|| read().unwrap_or_default())
    }

    pub fn symbol(&self, index: u32) -> Option<Symbol<'_>> {
        self.symbols.get(index)
    }

    /// The symbols that it leaves to other files.
    pub fn imports(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.symbols.undefined()
    }

    /// The symbols that it offers to other files.
    pub fn exports(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.symbols.exported()
    }

    /// Whether it offers `name`, in any version.
    pub fn defines(&self, name: &str) -> bool {
        self.definitions(name).next().is_some()
    }

    /// One for each version of `name`.
    pub fn definitions<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Symbol<'a>> {
        self.symbols.named(name.as_bytes())
    }

    /// Whether a look-up of another file's symbol would end here.
    pub fn satisfies(&self, wanted: &Symbol) -> bool {
        self.answers(&Query::new(wanted, true))
    }

    pub(crate) fn answers(&self, query: &Query) -> bool {
        self.symbols.answers(query)
    }

    /// The symbol versions that it defines, such as `GLIBC_2.34`.
    pub fn versions_defined(&self) -> impl Iterator<Item = Version<'_>> {
        self.symbols.versions().filter(|version| version.library.is_none())
    }

    pub fn defines_version(&self, name: &[u8]) -> bool {
        self.symbols.defines_version(name)
    }

    /// False for a file without a symbol table, of which nothing can be said to be missing.
    pub fn knows_symbols(&self) -> bool {
        self.outline.is_none() && self.symbols.get(0).is_some()
    }

    /// Whether it stands in for a file that is only on record.
    pub fn is_outline(&self) -> bool {
        self.outline.is_some()
    }

    /// Whether it is known if it defines `name`. An outline knows that of a few symbols.
    pub fn knows_symbol(&self, name: &str) -> bool {
        self.outline.as_ref().map_or_else(|| self.knows_symbols(), |outline| outline.symbols.contains_key(name))
    }

    pub(crate) fn knows_versions(&self) -> bool {
        self.outline.as_ref().map_or_else(|| self.knows_symbols(), |outline| outline.versions.is_some())
    }

    pub fn versions_needed(&self) -> impl Iterator<Item = Version<'_>> {
        self.symbols.versions().filter(|version| version.library.is_some())
    }

    /// Whether it has a table of versions at all, for what it defines or for what it needs.
    pub(crate) fn has_version_table(&self) -> bool {
        self.symbols.version_count() > 0
    }
}
