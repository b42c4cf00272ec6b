//! What the loader needs to know of a file, kept so that it can stand in where the file is out of reach.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use hpcdoctor_fs::{File, Fs};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::symbols::Symbols;
use super::{Architecture, Elf, Reference, Unloadable};

/// Starts like an ELF file, so that it is taken for one, but for a machine that there is not.
pub(super) const MARK: &[u8] = b"\x7fELF outline ";

/// What the dynamic loader reads of a program or library.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outline {
    /// `x86_64`, `i386`, `aarch64` or `powerpc64le`
    pub architecture: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_program: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_static: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub binds_now: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interpreter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soname: Option<String>,
    pub needed: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpath: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runpath: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_id: Option<String>,
    /// The symbol versions that it defines; null if they are not known.
    pub versions: Option<Vec<String>>,
    /// By the library that they are needed from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub versions_needed: BTreeMap<String, Vec<String>>,
    /// Nothing is known of a symbol that is not listed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub symbols: BTreeMap<String, Stance>,
    /// Telling strings of its constant data, such as a loader's default folders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub strings: Vec<String>,
}

/// How a file stands to a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stance {
    Defines,
    Lacks,
    /// Leaves it to another file, and looks it up at the first call.
    Calls,
    /// Leaves it to another file, and looks it up at the start.
    Needs,
}

impl Outline {
    /// With no symbols and no strings.
    pub fn of(elf: &Elf) -> Self {
        if let Some(outline) = &elf.outline {
            return (**outline).clone();
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut versions_needed: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for version in elf.versions_needed().filter(|version| !version.is_weak) {
            versions_needed.entry(text(version.library.unwrap_or_default())).or_default().push(text(version.name));
        }
        Self {
            architecture: elf.architecture.to_string(),
            is_program: elf.is_program,
            is_static: !elf.is_dynamic,
            binds_now: elf.binds_now,
            interpreter: elf.interpreter.clone(),
            soname: elf.soname.clone(),
            needed: elf.needed.clone(),
            rpath: elf.rpath.clone(),
            runpath: elf.runpath.clone(),
            build_id: elf.build_id.clone(),
            versions: Some(elf.versions_defined().map(|version| text(version.name)).collect()),
            versions_needed,
            ..Self::default()
        }
    }

    /// The content of a file that [`Elf::open`] reads as the outlined one.
    pub fn stand_in(&self) -> Vec<u8> {
        [MARK, &serde_json::to_vec(self).expect("its keys are strings")].concat()
    }

    pub(super) fn read(file: &File, fs: &Fs, path: &Path) -> Result<Elf, Unloadable> {
        let damaged = || Unloadable::Damaged("its identification bytes are invalid");
        let bytes = file.read_all(hpcdoctor_fs::MOST_TEXT_BYTES)?;
        let outline: Self = serde_json::from_slice(&bytes[MARK.len()..]).map_err(|_| damaged())?;
        let reference = |(symbol, stance): (u32, &Stance)| {
            let is_call = *stance == Stance::Calls;
            (is_call || *stance == Stance::Needs).then_some(Reference { symbol, is_call, is_copy: false })
        };
        Ok(Elf {
            architecture: Architecture::named(&outline.architecture).ok_or_else(damaged)?,
            metadata: file.metadata,
            is_program: outline.is_program,
            is_fixed: false,
            constants: 0..0,
            is_dynamic: !outline.is_static,
            interpreter: outline.interpreter.clone(),
            soname: outline.soname.clone(),
            needed: outline.needed.clone(),
            filters: Vec::new(),
            rpath: outline.rpath.clone(),
            runpath: outline.runpath.clone(),
            binds_now: outline.binds_now,
            skips_default_folders: false,
            build_id: outline.build_id.clone(),
            symbols: Symbols::outlined(&outline),
            relocations: Default::default(),
            references: Vec::from_iter((1..).zip(outline.symbols.values()).filter_map(reference)).into(),
            suppliers: OnceLock::new(),
            source: (fs.clone(), path.into()),
            outline: Some(outline.into()),
        })
    }
}
