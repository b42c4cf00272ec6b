//! The ELF header, the program headers and the dynamic section, checked as `open_verify` checks them.

use std::borrow::Cow;
use std::ops::Range;

use hpcdoctor_fs::File;
use object::elf::{self, DynamicTag, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader};
use object::{LittleEndian as LE, pod};

use super::{Architecture, MAGIC, Unloadable};
use crate::limits::MOST_NAME_BYTES;

/// Holds the headers, the interpreter's name and the notes of nearly every file.
const HEAD_BYTES: u64 = 2048;
/// A real dynamic section has a few KB.
const MOST_DYNAMIC_BYTES: u64 = 1 << 20;
const MOST_CONSTANT_BYTES: u64 = 4 << 20;
/// The smallest page of any modelled architecture.
const PAGE_BYTES: u64 = 4096;

pub(super) struct Layout {
    pub architecture: Architecture,
    /// `ET_EXEC`
    pub is_fixed: bool,
    pub interpreter: Option<String>,
    pub build_id: Option<String>,
    pub dynamic: Vec<(DynamicTag, u64)>,
    segments: Vec<Segment>,
}

struct Segment {
    address: u64,
    bytes: Range<u64>,
    is_writable: bool,
}

impl Layout {
    pub fn read(file: &File) -> Result<Self, Unloadable> {
        let head = file.head(HEAD_BYTES)?;
        if !head.starts_with(MAGIC) {
            let has = |word: &str| memchr::memmem::find(&head, word.as_bytes()).is_some();
            return Err(match () {
                _ if ["GNU ld script", "GROUP (", "GROUP(", "INPUT (", "INPUT("].into_iter().any(has) => {
                    Unloadable::LinkerScript
                }
                _ if head.len() < size_of::<FileHeader64<LE>>() => Unloadable::TooShort,
                _ => Unloadable::NotElf,
            });
        }
        match head.get(4) {
            Some(&class) if class == elf::ELFCLASS32.0 => Self::parse::<FileHeader32<LE>>(file, &head),
            _ => Self::parse::<FileHeader64<LE>>(file, &head),
        }
    }

    fn parse<H: FileHeader<Endian = LE>>(file: &File, head: &[u8]) -> Result<Self, Unloadable> {
        let (header, _) = pod::from_bytes::<H>(head).map_err(|()| Unloadable::Damaged("it is cut short"))?;
        let architecture = Architecture { machine: header.e_machine(LE).0, is_64_bit: header.is_type_64() };
        let ident = header.e_ident();
        if architecture.name().is_none() {
            return Err(Unloadable::Foreign(architecture));
        }
        if !header.is_supported()
            || !header.is_little_endian()
            || ![elf::ELFOSABI_SYSV, elf::ELFOSABI_GNU].contains(&ident.os_abi)
        {
            return Err(Unloadable::Damaged("its identification bytes are invalid"));
        }
        if ![elf::ET_DYN, elf::ET_EXEC].contains(&header.e_type(LE)) {
            return Err(Unloadable::NotLinked);
        }
        let entry_size = size_of::<H::ProgramHeader>() as u64;
        if u64::from(header.e_phentsize(LE)) != entry_size {
            return Err(Unloadable::Damaged("its program headers have the wrong size"));
        }
        let in_head = |(offset, len): (u64, u64)| head.get(offset as usize..)?.get(..len as usize);
        let bytes = |(offset, len)| {
            in_head((offset, len)).map_or_else(|| file.range(offset, len).map(Cow::Owned), |part| Ok(part.into()))
        };
        let table = bytes((header.e_phoff(LE).into(), entry_size * u64::from(header.e_phnum(LE))))?;

        let is_fixed = header.e_type(LE) == elf::ET_EXEC;
        let mut layout = Self {
            architecture,
            is_fixed,
            interpreter: None,
            build_id: None,
            dynamic: Vec::new(),
            segments: Vec::new(),
        };
        let mut dynamic = None;
        for segment in whole_items::<H::ProgramHeader>(&table) {
            let (offset, len) = segment.file_range(LE);
            match segment.p_type(LE) {
                elf::PT_LOAD => layout.segments.push(Segment {
                    address: segment.p_vaddr(LE).into(),
                    bytes: offset..offset.saturating_add(len),
                    is_writable: segment.p_flags(LE).0 & elf::PF_W.0 != 0,
                }),
                // Files of debugging information keep the headers and drop the contents.
                elf::PT_DYNAMIC if len == 0 => return Err(Unloadable::NoDynamicSection),
                elf::PT_DYNAMIC => dynamic = Some((offset, len.min(MOST_DYNAMIC_BYTES))),
                elf::PT_INTERP if len > 0 && layout.interpreter.is_none() => {
                    let name = bytes((offset, len.min(MOST_NAME_BYTES as u64)))?;
                    layout.interpreter =
                        Some(String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into());
                }
                elf::PT_NOTE if layout.build_id.is_none() => {
                    layout.build_id = in_head((offset, len)).and_then(|notes| build_id::<H>(segment, notes));
                }
                _ => {}
            }
        }
        if layout.segments.is_empty() {
            return Err(Unloadable::Damaged("it has no loadable segment"));
        }
        // The real loader maps such a file, and dies of SIGBUS on touching the missing part.
        if layout.segments.iter().any(|segment| !segment.bytes.is_empty() && segment.bytes.end > file.metadata.len) {
            return Err(Unloadable::Damaged("it is cut short"));
        }
        let is_misaligned = |segment: &Segment| segment.address % PAGE_BYTES != segment.bytes.start % PAGE_BYTES;
        if layout.segments.iter().any(|segment| !segment.bytes.is_empty() && is_misaligned(segment)) {
            return Err(Unloadable::Misaligned);
        }
        if let Some(range) = dynamic {
            let section = bytes(range)?;
            let entries = whole_items::<H::Dyn>(&section).iter().map(|entry| (entry.tag(LE), entry.val(LE)));
            layout.dynamic = entries.take_while(|(tag, _)| *tag != elf::DT_NULL).collect();
        }
        Ok(layout)
    }

    pub fn values(&self, wanted: DynamicTag) -> impl Iterator<Item = u64> {
        self.dynamic.iter().filter(move |(tag, _)| *tag == wanted).map(|(_, value)| *value)
    }

    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).last()
    }

    /// The bytes of the file from the address in `tag` to the end of its segment.
    pub fn place(&self, tag: DynamicTag) -> Option<Range<u64>> {
        let address = self.value(tag)?;
        self.segments.iter().find_map(|segment| {
            let start = segment.bytes.start.checked_add(address.checked_sub(segment.address)?)?;
            (start < segment.bytes.end).then_some(start..segment.bytes.end)
        })
    }

    /// The last read-only segment, where linkers put string constants.
    pub fn constants(&self) -> Range<u64> {
        let last = self.segments.iter().rfind(|segment| !segment.is_writable && !segment.bytes.is_empty());
        last.map_or(0..0, |Segment { bytes, .. }| bytes.start..bytes.end.min(bytes.start + MOST_CONSTANT_BYTES))
    }
}

fn build_id<H: FileHeader<Endian = LE>>(segment: &H::ProgramHeader, notes: &[u8]) -> Option<String> {
    let mut notes = NoteIterator::<H>::new(LE, segment.p_align(LE), notes).ok()?.map_while(Result::ok);
    let note = notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
    Some(
        note.desc()
            .iter()
            .flat_map(|byte| [byte >> 4, byte & 15])
            .filter_map(|digit| char::from_digit(digit.into(), 16))
            .collect(),
    )
}

/// As many whole items as `bytes` holds.
pub(super) fn whole_items<T: pod::Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(items, _)| items)
}
