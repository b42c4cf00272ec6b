//! SquashFS 4, read in place: only the folders and blocks that are asked for.

mod inode;
mod store;

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use hpcdoctor_fs::{Entry, File, FileId, Metadata, ReadAt, Tree};
use rustix::io::Errno;

use self::inode::{Body, Inode, Listing};
pub use self::store::number;
use self::store::{Compressor, Extent, Store};
use crate::image::Unreadable;

pub const MAGIC: &[u8] = b"hsqs";
const SUPERBLOCK_BYTES: u64 = 96;
const FRAGMENTS_IN_A_BLOCK: u64 = 512;
/// 128 GiB at the usual block size.
const MOST_BLOCKS: u64 = 1 << 20;
/// For all the folders that are looked into, which are kept. It is room for over a million names.
const MOST_LISTING_BYTES: u64 = 32 << 20;
/// Linux's own limit. A folder of a damaged image can hold itself.
const MOST_PATH_BYTES: usize = 4096;

pub struct SquashFs {
    store: Arc<Store>,
    device: u64,
    block_size: u64,
    root: u64,
    inode_table: u64,
    folder_table: u64,
    fragment_table: u64,
    /// By the reference to their inodes, with their total size.
    listings: Mutex<(HashMap<u64, Arc<Listing>>, u64)>,
}

impl SquashFs {
    /// The file system that starts at byte `start` of `file`.
    pub fn open(file: &File, start: u64) -> Result<Self, Unreadable> {
        let damaged = |why: &str| Unreadable::Damaged(why.into());
        let head = file.range(start, SUPERBLOCK_BYTES).map_err(|_| damaged("it is cut short"))?;
        let field = |at, len| number(&head, at, len);
        let (block_size, len) = (field(12, 4), field(40, 8));
        let is_sound = (12..=20).contains(&field(22, 2)) && block_size == 1 << field(22, 2);
        if head.starts_with(MAGIC) && (1..4).contains(&field(28, 2)) {
            return Err(Unreadable::Unsupported("its SquashFS is older than version 4".into()));
        } else if !head.starts_with(MAGIC) || field(28, 2) != 4 || !is_sound {
            return Err(damaged("its SquashFS superblock is garbled"));
        }
        Unreadable::unless_whole(file, start, len)?;
        let compressor = match field(20, 2) {
            1 => Compressor::Gzip,
            2 => return Err(Unreadable::Unsupported("it is compressed with lzma".into())),
            3 => return Err(Unreadable::Unsupported("it is compressed with lzo".into())),
            4 => Compressor::Xz,
            5 => Compressor::Lz4,
            6 => Compressor::Zstd,
            _ => return Err(damaged("its superblock names no known compressor")),
        };
        let mut identity = DefaultHasher::new();
        (file.metadata.id, start).hash(&mut identity);
        let tree = Self {
            store: Arc::new(Store::new(file.clone(), start, len, compressor)),
            device: identity.finish(),
            block_size,
            root: field(32, 8),
            inode_table: field(64, 8),
            folder_table: field(72, 8),
            fragment_table: field(80, 8),
            listings: Mutex::default(),
        };
        match tree.listing(tree.root) {
            Ok(_) => Ok(tree),
            Err(_) => Err(tree.store.fault.get().cloned().unwrap_or_else(|| damaged("its top is not a folder"))),
        }
    }

    /// Set once a read has met damage or a limit.
    pub fn fault(&self) -> Arc<OnceLock<Unreadable>> {
        self.store.fault.clone()
    }

    fn listing(&self, reference: u64) -> io::Result<Arc<Listing>> {
        let (known, total) = &mut *self.listings.lock().expect("no holder panics");
        if let Some(listing) = known.get(&reference) {
            return Ok(listing.clone());
        }
        let inode = Inode::read(&self.store, self.inode_table, reference)?;
        let Body::Folder { block, offset } = inode.body else { return Err(Errno::NOTDIR.into()) };
        *total += inode.len;
        if *total > MOST_LISTING_BYTES {
            let why = format!("its folders list over {} MiB of names", MOST_LISTING_BYTES >> 20);
            return Err(self.store.failing(Unreadable::Unsupported(why)));
        }
        let listing = Arc::new(Listing::read(&self.store, self.folder_table.saturating_add(block), offset, inode.len)?);
        known.insert(reference, listing.clone());
        Ok(listing)
    }

    fn reference(&self, path: &Path) -> io::Result<u64> {
        if path.as_os_str().len() > MOST_PATH_BYTES {
            return Err(Errno::NAMETOOLONG.into());
        }
        path.iter().skip(1).try_fold(self.root, |folder, name| {
            self.listing(folder)?.find(name.as_bytes()).ok_or_else(|| Errno::NOENT.into())
        })
    }

    fn inode(&self, path: &Path) -> io::Result<Inode<'_>> {
        Inode::read(&self.store, self.inode_table, self.reference(path)?)
    }

    fn metadata(&self, inode: &Inode) -> Metadata {
        let id = FileId { device: self.device, inode: inode.number };
        Metadata {
            kind: inode.kind(),
            id,
            len: inode.len,
            mode: inode.mode,
            owner: 0,
            group: 0,
            modified: inode.modified,
        }
    }

    fn fragment(&self, index: u64) -> io::Result<Extent> {
        let pointer = self.store.raw(self.fragment_table.saturating_add(index / FRAGMENTS_IN_A_BLOCK * 8), 8)?;
        let entry =
            self.store.metadata(number(&pointer, 0, 8), (index % FRAGMENTS_IN_A_BLOCK * 16) as usize)?.take(12)?;
        Ok(Extent::of_data(number(&entry, 0, 8), number(&entry, 8, 4) as u32))
    }
}

impl Tree for SquashFs {
    fn symlink_metadata(&self, path: &Path) -> io::Result<Metadata> {
        Ok(self.metadata(&self.inode(path)?))
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        match self.inode(path)? {
            Inode { body: Body::Symlink, mut rest, len, .. } => Ok(OsStr::from_bytes(&rest.take(len as usize)?).into()),
            _ => Err(ErrorKind::InvalidInput.into()),
        }
    }

    fn read_dir(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let listing = self.listing(self.reference(path)?)?;
        Ok(listing.iter().map(|(name, kind)| Entry { name: OsStr::from_bytes(name).into(), kind }).collect())
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let mut inode = self.inode(path)?;
        let (mut at, fragment) = match inode.body {
            Body::File { start, fragment } => (start, fragment),
            Body::Folder { .. } => return Err(Errno::ISDIR.into()),
            _ => return Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file")),
        };
        let count = if fragment.is_some() { inode.len / self.block_size } else { inode.len.div_ceil(self.block_size) };
        if count > MOST_BLOCKS {
            let why = format!("{} has over {MOST_BLOCKS} blocks", path.display());
            return Err(self.store.failing(Unreadable::Unsupported(why)));
        }
        let mut parts = Vec::new();
        for word in inode.rest.take(count as usize * 4)?.chunks(4) {
            let extent = Extent::of_data(at, number(word, 0, 4) as u32);
            at = at.saturating_add(extent.len.into());
            parts.push(extent);
        }
        let tail = fragment.map(|(index, offset)| self.fragment(index).map(|extent| (extent, offset))).transpose()?;
        let content = Content { store: self.store.clone(), block_size: self.block_size, len: inode.len, parts, tail };
        Ok(File::new(content, self.metadata(&inode)))
    }
}

struct Content {
    store: Arc<Store>,
    block_size: u64,
    len: u64,
    parts: Vec<Extent>,
    /// The block that holds the end of the file along with others', and where in it that starts.
    tail: Option<(Extent, usize)>,
}

impl ReadAt for Content {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let within = offset % self.block_size;
        let count = self.len.saturating_sub(offset).min(self.block_size - within).min(buffer.len() as u64) as usize;
        let whole = self.parts.get((offset / self.block_size) as usize).map(|extent| (*extent, 0));
        match whole.or(self.tail).filter(|(extent, _)| count > 0 && extent.len > 0) {
            Some((extent, start)) => {
                let (block, start) = (self.store.block(extent, self.block_size as usize)?, start + within as usize);
                let bytes = block.get(start..start + count);
                buffer[..count]
                    .copy_from_slice(bytes.ok_or_else(|| self.store.damaged("a file's block is too short"))?);
            }
            // A block of zeros is not stored.
            None => buffer[..count].fill(0),
        }
        Ok(count)
    }
}
