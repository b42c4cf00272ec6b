//! Why the loader cannot use a file.

use std::{fmt, io};

use super::Architecture;

#[derive(Clone, Debug, PartialEq)]
pub enum Unloadable {
    Unreadable(io::ErrorKind, String),
    TooShort,
    NotElf,
    LinkerScript,
    /// An object file or a core dump.
    NotLinked,
    /// A file of debugging information, or a static program in a library's place.
    NoDynamicSection,
    /// A program in a library's place.
    Program {
        is_fixed: bool,
    },
    /// Built for another machine than the process, or for one whose loader we do not model, such as a GPU.
    Foreign(Architecture),
    /// A segment's place in the file does not fit its address, as `strip` may leave it after `patchelf`.
    Misaligned,
    Damaged(&'static str),
    /// The real loader might take it, but we do not. The text follows "it".
    PastLimit(String),
}

impl Unloadable {
    pub(crate) fn check_limit(count: usize, most: usize, what: &str) -> Result<(), Self> {
        if count > most { Err(Self::past(most, what)) } else { Ok(()) }
    }

    pub(crate) fn past(most: usize, what: &str) -> Self {
        Self::PastLimit(format!("goes past the limit of {most} {what}"))
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Unreadable(io::ErrorKind::NotFound, _))
    }

    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Unreadable(io::ErrorKind::PermissionDenied, _))
    }

    /// In the words of glibc.
    pub fn loader_message(&self) -> &'static str {
        match self {
            Self::Unreadable(..) | Self::PastLimit(_) => "cannot read file data",
            Self::TooShort => "file too short",
            Self::NotElf | Self::LinkerScript | Self::Damaged(_) => "invalid ELF header",
            Self::NotLinked => "only ET_DYN and ET_EXEC can be loaded",
            Self::NoDynamicSection => "object file has no dynamic section",
            Self::Program { is_fixed: true } => "cannot dynamically load executable",
            Self::Program { is_fixed: false } => "cannot dynamically load position-independent executable",
            Self::Foreign(_) => "cannot open shared object file",
            Self::Misaligned => "ELF load command address/offset not page-aligned",
        }
    }
}

impl fmt::Display for Unloadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(_, why) => write!(f, "cannot be read: {why}"),
            Self::TooShort => f.write_str("is too short to be an ELF file"),
            Self::NotElf => f.write_str("is not an ELF file"),
            Self::LinkerScript => f.write_str("is a linker script, which only the linker can use"),
            Self::NotLinked => f.write_str("is neither a program nor a shared library"),
            Self::NoDynamicSection => f.write_str("has no dynamic section"),
            Self::Program { .. } => f.write_str("is a program, not a library"),
            Self::Foreign(architecture) => write!(f, "is built for {architecture}"),
            Self::Misaligned => f.write_str("has a segment that is not aligned to a page"),
            Self::Damaged(how) => write!(f, "is a damaged ELF file: {how}"),
            Self::PastLimit(how) => f.write_str(how),
        }
    }
}

impl std::error::Error for Unloadable {}

impl From<io::Error> for Unloadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Damaged("it is cut short"),
            kind => Self::Unreadable(kind, error.to_string()),
        }
    }
}

impl From<Unloadable> for io::Error {
    fn from(fault: Unloadable) -> Self {
        match fault {
            Unloadable::Unreadable(kind, why) => Self::new(kind, why),
            other => Self::new(io::ErrorKind::InvalidData, format!("it {other}")),
        }
    }
}
