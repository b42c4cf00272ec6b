//! One image: what kind of code it is, and for which target.

use std::io;

use super::{Image, ImageKind, bitcode};
use crate::elf::{EM_AMDGPU, EM_CUDA, Elf, Header};
use crate::region::{Fields, Region, invalid};
use crate::target::AMD_SPIRV;
use crate::{Depth, Target, kernels};

/// `EF_AMDGPU_MACH` from 0x20 on, as ROCR-Runtime's `amd_hsa_elf.h` and LLVM's `ELF.h` number it.
const AMD_PROCESSORS: &str = "600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906 \
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a \
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950 \
    - 9-generic 10-1-generic 10-3-generic 11-generic 1152 - - 1153 12-generic 1251 12-5-generic - - - 9-4-generic";

impl Image {
    pub(super) fn new(target: Target, kind: ImageKind, content: &Region) -> Self {
        Self {
            target,
            kind,
            code_object_version: None,
            ptx_version: None,
            compressed: false,
            offset: Some(content.start),
            size: content.len,
            toolkit: None,
            is_empty: false,
            kernels: None,
        }
    }
}

/// `named` is the target that the container gives, by which the runtime chooses. `None` if it is not for a GPU.
pub fn read(content: &Region, named: Option<Target>, depth: Depth) -> io::Result<Option<Image>> {
    content.count_image()?;
    let head = content.head(64)?;
    Ok(match Header::parse(&head) {
        Some(header) if header.machine == EM_AMDGPU => Some(read_amd(content, &header, named, depth)?),
        Some(header) if header.machine == EM_CUDA => {
            let mut image = Image::new(named.unwrap_or_else(|| cubin_target(&header)), ImageKind::Sass, content);
            if depth >= Depth::Full {
                open_nvidia(&mut image, content, depth)?;
            }
            Some(image)
        }
        _ if head.starts_with(bitcode::MAGIC) && named.is_none() => {
            let target = bitcode::target(&content.head(bitcode::MOST_FRONT_BYTES)?);
            target.map(|target| Image::new(target, ImageKind::Bitcode, content))
        }
        _ => match named {
            Some(target) if target.processor == AMD_SPIRV => Some(Image::new(target, ImageKind::Spirv, content)),
            Some(target) if head.starts_with(bitcode::MAGIC) => Some(Image::new(target, ImageKind::Bitcode, content)),
            Some(target) if head.starts_with(b"//") && target.capability().is_some() => {
                let target = Target::parse(&target.processor.replace("sm_", "compute_"));
                Some(Image::new(target, ImageKind::Ptx, content))
            }
            Some(target) if content.len > 0 => {
                return Err(invalid(format!("the image for {target} is of no known kind")));
            }
            _ => None,
        },
    })
}

fn read_amd(content: &Region, header: &Header, named: Option<Target>, depth: Depth) -> io::Result<Image> {
    let target = match named.or_else(|| amd_target(header)) {
        Some(target) => target,
        None => kernels::amd::target(&Elf::parse(content)?)?,
    };
    let kernels = if depth == Depth::Kernels { kernels::amd::read(&Elf::parse(content)?, &target)? } else { None };
    let code_object_version = Some(header.abi_version.saturating_add(2));
    Ok(Image { code_object_version, kernels, ..Image::new(target, ImageKind::CodeObject, content) })
}

fn amd_target(header: &Header) -> Option<Target> {
    let index = (header.flags as usize & 0xff).checked_sub(0x20)?;
    let name = AMD_PROCESSORS.split(' ').nth(index).filter(|name| *name != "-")?;
    // Two bits each: unsupported, any, off, on. Before version 4, "any" cannot be told from "on".
    let feature =
        |shift: u32| Some(header.flags >> shift & 3).filter(|it| *it >= 2 && header.abi_version >= 2).map(|it| it == 3);
    Some(Target { processor: format!("gfx{name}"), xnack: feature(8), sramecc: feature(10) })
}

fn cubin_target(header: &Header) -> Target {
    let (number, specific) = match header.abi_version {
        ..=7 => (header.flags & 0xff, header.flags & 0x800),
        _ => (header.flags >> 8 & 0xff, header.flags & 0x8),
    };
    Target::parse(&format!("sm_{number}{}", if specific == 0 { "" } else { "a" }))
}

/// Fills in what only the content of a cubin or of PTX tells.
pub fn open_nvidia(image: &mut Image, content: &Region, depth: Depth) -> io::Result<()> {
    let head = content.head(512)?;
    let Some(header) = Header::parse(&head) else {
        image.toolkit = toolkit_in(&head);
        return Ok(());
    };
    let elf = Elf::parse(content)?;
    // Older cubins have the release, times ten, in place of ELF's version.
    let in_header = (header.version > 1).then(|| format!("{}.{}", header.version / 10, header.version % 10));
    image.toolkit = toolkit_in(&elf.bytes_of(elf.section(".note.nv.tkinfo"))?).or(in_header);
    if depth == Depth::Kernels {
        image.kernels = Some(kernels::nvidia::read(&elf, &image.target)?);
    }
    Ok(())
}

fn toolkit_in(bytes: &[u8]) -> Option<String> {
    const LEAD: &[u8] = b"Cuda compilation tools, release ";
    let start = memchr::memmem::find(bytes, LEAD)? + LEAD.len();
    Some(bytes.text_at(start as u64).split_once(',')?.0.into())
}
