//! The one interface through which files are read.
//!
//! A live node, `--root` and a container image are all an [`Fs`]: [`Tree`]s mounted into one
//! namespace. Symlinks are resolved inside that namespace, so no path leads out of it.

mod file;
mod host;
mod namespace;
mod queries;
mod read_ahead;
mod threads;
mod tree;

pub use file::{File, ReadAt};
pub use namespace::Fs;
pub use queries::MOST_TEXT_BYTES;
pub use threads::{for_each_file, start_threads};
pub use tree::{Entry, FileId, Kind, Metadata, Tree};
