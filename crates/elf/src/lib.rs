//! Dynamic ELF files and a model of glibc's loader, which reads files and runs nothing.
//!
//! [`Elf`] is what the loader sees of one file. [`Loader::start`] follows `elf/rtld.c`, `dl-deps.c`
//! and `dl-load.c` to a [`Process`], whose methods follow `dl-version.c` and `dl-lookup.c`.

mod binding;
mod file;
mod limits;
mod loader;
mod memo;
mod process;

pub use binding::{Unbound, UnmetVersion, VersionFault};
pub use file::{Architecture, Elf, MAGIC, Outline, Reference, Stance, Symbol, Unloadable, Version};
pub use loader::{Launch, Loader, Namesake, Start, System, cache_of};
pub use memo::Memo;
pub use process::{IgnoredPreload, Loaded, Need, Process, Slot, Unmet, Via};
