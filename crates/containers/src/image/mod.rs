//! Images: SIF files, SquashFS files and unpacked folders.

mod sif;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use hpcdoctor_fs::{File, Fs, Kind, Metadata};

use crate::squashfs::{self, SquashFs};

/// Each open image has a cache of its own.
const MOST_KEPT_OPEN: usize = 4;
/// What makes an image a program. Before SIF, the file system came right after it.
const LAUNCH_LINE: &[u8] = b"#!/usr/bin/env run-singularity\n";

#[derive(Clone)]
pub struct Image {
    pub path: PathBuf,
    /// The image's own files, with nothing bound.
    pub fs: Fs,
    pub format: &'static str,
    /// It carries a writable layer, which is not read.
    pub has_overlay: bool,
    fault: Arc<OnceLock<Unreadable>>,
}

/// The images opened last. Each trial of a fix opens them again, and should find their blocks decompressed.
#[derive(Default)]
pub struct Images(RefCell<Vec<(Metadata, Image)>>);

#[derive(Clone, Debug)]
pub enum Unreadable {
    Io(Arc<io::Error>),
    Damaged(String),
    /// It may well be sound.
    Unsupported(String),
}

/// `head` is the start of a file, or `None` for a folder.
pub fn is_image(fs: &Fs, path: &Path, head: Option<&[u8]>) -> bool {
    match head {
        Some(head) => {
            let is_named_so = path.extension().is_some_and(|ending| ending == "sif" || ending == "sqsh");
            sif::is_sif(head) || head.starts_with(LAUNCH_LINE) || head.starts_with(squashfs::MAGIC) || is_named_so
        }
        // An install tree has programs and libraries too, but not a distribution's.
        None => fs.subtree(path).is_ok_and(|top| {
            let has = |name: &str| top.exists(Path::new(name));
            path.parent().is_some() && (has("/.singularity.d") || (has("/etc/os-release") && has("/bin/sh")))
        }),
    }
}

impl Images {
    pub fn open(&self, fs: &Fs, path: &Path) -> Result<Image, Unreadable> {
        let (metadata, mut open) = (fs.metadata(path)?, self.0.borrow_mut());
        if metadata.kind == Kind::Folder {
            return Image::open(fs, path);
        }
        if let Some((_, image)) = open.iter().find(|(known, _)| *known == metadata) {
            return Ok(Image { path: path.into(), ..image.clone() });
        }
        let image = Image::open(fs, path)?;
        open.insert(0, (metadata, image.clone()));
        open.truncate(MOST_KEPT_OPEN);
        Ok(image)
    }
}

impl Image {
    pub fn open(fs: &Fs, path: &Path) -> Result<Self, Unreadable> {
        if !fs.is_folder(path) {
            return Self::of_file(&fs.open(path)?, path);
        }
        let (fs, fault) = (fs.subtree(path)?, Arc::default());
        Ok(Self { path: path.into(), fs, format: "unpacked", has_overlay: false, fault })
    }

    pub fn of_file(file: &File, path: &Path) -> Result<Self, Unreadable> {
        let head = file.head(2048)?;
        let body = head.strip_prefix(LAUNCH_LINE).unwrap_or(&head);
        let (format, start, has_overlay) = match body {
            _ if sif::is_sif(&head) => sif::read(file).map(|sif| ("SIF", sif.start, sif.has_overlay))?,
            _ if body.starts_with(squashfs::MAGIC) => ("SquashFS", (head.len() - body.len()) as u64, false),
            [] => return Err(Unreadable::Damaged("it is empty".into())),
            _ if body.get(1080..1082) == Some(&[0x53, 0xEF]) => {
                return Err(Unreadable::Unsupported("it is an ext3 image".into()));
            }
            _ if body.get(257..262) == Some(b"ustar") || body.starts_with(&[0x1F, 0x8B]) => {
                return Err(Unreadable::Unsupported("it is an archive".into()));
            }
            _ => return Err(Unreadable::Damaged("it starts like neither a SIF nor a SquashFS file".into())),
        };
        let tree = SquashFs::open(file, start)?;
        Ok(Self { path: path.into(), fault: tree.fault(), fs: Fs::from_tree(tree), format, has_overlay })
    }

    /// Fails if any read so far has met damage or a limit, since what was concluded from it is then void.
    pub fn was_sound(&self) -> Result<(), Unreadable> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }
}

impl Unreadable {
    pub(crate) fn unless_whole(file: &File, start: u64, len: u64) -> Result<(), Self> {
        match (start.saturating_add(len), file.metadata.len) {
            (end, has) if end > has => Err(Self::Damaged(format!("it is cut short, at {has} of {end} bytes or more"))),
            _ => Ok(()),
        }
    }
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        Self::Io(error.into())
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Damaged(why) => write!(f, "the image is damaged: {why}; copy, pull or build it again"),
            Self::Unsupported(why) => {
                write!(
                    f,
                    "{why}, which cannot be read in place; unpack it (`apptainer build --sandbox`) and name the folder"
                )
            }
        }
    }
}

impl std::error::Error for Unreadable {}
