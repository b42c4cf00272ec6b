//! How much the model takes on. Each is several times what real software has.

/// `DT_NEEDED` and filter entries of one file.
pub const MOST_NEEDS: usize = 2048;
/// Libraries of one process. A missing one counts once for each file that needs it.
pub const MOST_LIBRARIES: usize = 16_384;
/// `PATH_MAX`, past which no file opens.
pub const MOST_NAME_BYTES: usize = 4096;
/// Of an RPATH, in which Spack may pad each of some hundred folders.
pub const MOST_LIST_BYTES: usize = 1 << 20;
/// Of one RPATH, `LD_LIBRARY_PATH` or list of preloads.
pub const MOST_LIST_ENTRIES: usize = 4096;
/// That one file defines and needs.
pub const MOST_VERSIONS: usize = 4096;
/// Symbols under one bucket of a hash table, all of which a look-up may pass.
pub const MOST_CHAIN_LENGTH: usize = 4096;
/// Of one file's symbol tables, and of its relocations.
pub const MOST_TABLE_MIB: usize = 512;
