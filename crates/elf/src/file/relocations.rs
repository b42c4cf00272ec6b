//! The relocations that name a symbol. A symbol that none names is never looked up.

use std::io;
use std::ops::Range;

use hpcdoctor_fs::File;
use object::LittleEndian as LE;
use object::elf::{self, Rel32, Rela64, RelocationType};

use super::layout::{Layout, whole_items};
use super::{Architecture, Unloadable};
use crate::limits::MOST_TABLE_MIB;

/// A whole number of entries of either width.
const CHUNK_BYTES: u64 = 24 << 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reference {
    pub symbol: u32,
    /// A call through the PLT, which may be bound when it is first made.
    pub is_call: bool,
    /// The program has its own copy of the variable, which a library must fill.
    pub is_copy: bool,
}

#[derive(Default)]
pub(super) struct Tables([Range<u64>; 2]);

impl Tables {
    pub fn locate(layout: &Layout) -> Result<Self, Unloadable> {
        let (start, size, relative, entry_size) = match layout.architecture.is_64_bit {
            true => (elf::DT_RELA, elf::DT_RELASZ, elf::DT_RELACOUNT, size_of::<Rela64<LE>>()),
            false => (elf::DT_REL, elf::DT_RELSZ, elf::DT_RELCOUNT, size_of::<Rel32<LE>>()),
        };
        let table = |start, size, skipped: u64| {
            let place = layout.place(start).unwrap_or_default();
            let end = place.start.saturating_add(layout.value(size).unwrap_or(0)).min(place.end);
            place.start.saturating_add(skipped).min(end)..end
        };
        // The relative ones come first, are most of the table, and name no symbol.
        let mut data = table(start, size, layout.value(relative).unwrap_or(0).saturating_mul(entry_size as u64));
        let calls = table(elf::DT_JMPREL, elf::DT_PLTRELSZ, 0);
        if data.end == calls.end {
            data.end = calls.start.max(data.start);
        }
        let bytes = (data.end - data.start) + (calls.end - calls.start);
        Unloadable::check_limit(bytes.div_ceil(1 << 20) as usize, MOST_TABLE_MIB, "MiB of relocations")?;
        Ok(Self([data, calls]))
    }

    pub fn read(&self, file: &File, architecture: Architecture) -> io::Result<Vec<Reference>> {
        let (call, copy) = match architecture {
            Architecture::X86_64 => (elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_COPY),
            Architecture::AARCH64 => (elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_COPY),
            Architecture::PPC64LE => (elf::R_PPC64_JMP_SLOT, elf::R_PPC64_COPY),
            _ => (elf::R_386_JMP_SLOT, elf::R_386_COPY),
        };
        let mut references: Vec<Reference> = Vec::new();
        let mut add = |symbol: u32, kind: RelocationType| {
            let reference = Reference { symbol, is_call: kind == call, is_copy: kind == copy };
            // The loader remembers its last look-up, and so reports a run of the same only once.
            if symbol != 0 && kind.0 != 0 && references.last() != Some(&reference) {
                references.push(reference);
            }
        };
        for table in &self.0 {
            for start in table.clone().step_by(CHUNK_BYTES as usize) {
                let bytes = file.range(start, CHUNK_BYTES.min(table.end - start))?;
                if architecture.is_64_bit {
                    whole_items::<Rela64<LE>>(&bytes)
                        .iter()
                        .for_each(|entry| add(entry.r_sym(LE, false), entry.r_type(LE, false)));
                } else {
                    whole_items::<Rel32<LE>>(&bytes).iter().for_each(|entry| add(entry.r_sym(LE), entry.r_type(LE)));
                }
            }
        }
        Ok(references)
    }
}
