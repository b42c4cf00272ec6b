//! What is stored. Every later release must open these files whole.
//!
//! Tests hold the published schemas and the fixtures to these types, those of other crates included.
//! A change to any of them takes a new [`SCHEMA`], and the old fixtures must still open.

use std::collections::{BTreeMap, BTreeSet};

use hpcdoctor_elf::Outline;
use hpcdoctor_stack::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SCHEMA: u32 = 1;

/// A node, an environment and some programs, as `hpcdoctor snapshot` found them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    /// The version of this format.
    pub schema: u32,
    /// Always `snapshot`.
    pub kind: String,
    /// The release of hpcdoctor that wrote it.
    pub written_by: String,
    /// In UTC, as RFC 3339 has it.
    pub taken: String,
    /// Whether placeholders stand for the names of users and projects, as in the snapshot beside a report.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_redacted: bool,
    /// The working folder.
    pub folder: String,
    pub node: Node,
    /// The network and parallel file systems.
    pub mounts: Vec<Mount>,
    /// Soft limits by their option of `ulimit`, in its units.
    pub limits: BTreeMap<String, String>,
    pub environment: Environment,
    /// In the order of loading.
    pub modules: Vec<String>,
    /// The versions that the environment selects, by product.
    pub stack: BTreeMap<String, String>,
    /// The versions of the stack's system packages; null if they could not be listed.
    pub packages: Option<BTreeMap<String, String>>,
    /// The targets of the site's `default` links, and of the links on the way to the search paths' folders.
    pub links: BTreeMap<String, String>,
    pub programs: Vec<Program>,
    /// The node's own libraries and the files that the checks looked at, by paths with no symlink on the way.
    /// A run's snapshot has none.
    pub files: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Mount {
    pub path: String,
    /// Such as `lustre` or `nfs4`.
    pub file_system: String,
    pub is_read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Environment {
    /// Those on the allowlist, with any secret in a value taken out.
    pub variables: BTreeMap<String, String>,
    /// A fingerprint of the name of each other variable, by which a longer allowlist can tell unset from not
    /// kept. Null if the environment was only partly known.
    pub others: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    pub file: Identity,
    /// In the order of look-up.
    pub libraries: Vec<Library>,
    /// The libraries that it needs and the loader does not find.
    pub missing: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Library {
    /// As it is asked for.
    pub name: String,
    /// What led the loader to it, in words.
    pub through: String,
    pub file: Identity,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// Absolute, with symlinks left as they are.
    pub path: String,
    pub real_path: String,
    /// The symlinks between the two, each with its target, in the order in which they are followed.
    pub links: Vec<(String, String)>,
    pub build_id: Option<String>,
    pub size: u64,
    /// Seconds since 1970.
    pub modified: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Absent,
    Folder,
    /// A folder of which every library is on record.
    Listed,
    Link(String),
    File(RecordedFile),
    /// The loader's cache, as the files that it names.
    Cache(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedFile {
    pub size: u64,
    /// Seconds since 1970.
    pub modified: i64,
    pub mode: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elf: Option<Box<Outline>>,
    /// Kept only of a product's version file and of `/etc/ld.so.preload`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// A command that `hpcdoctor run` ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The version of this format.
    pub schema: u32,
    /// Always `run`.
    pub kind: String,
    /// A word that might be a secret reads `[withheld]`.
    pub command: Vec<String>,
    /// As a shell gives it: 128 and the number for a signal.
    pub status: u8,
    pub seconds: u64,
    /// Taken as it started.
    pub snapshot: Snapshot,
}

impl Identity {
    /// Whether both have the same content, as far as the record can tell.
    pub fn is_same_build(&self, other: &Self) -> bool {
        match (&self.build_id, &other.build_id) {
            (Some(one), Some(other)) => one == other,
            _ => (self.size, self.modified) == (other.size, other.modified),
        }
    }
}

/// 64 bits of FNV-1a, which unlike the standard library's hash stays the same between releases.
pub(crate) fn fingerprint(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
