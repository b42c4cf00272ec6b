//! Where each compiler keeps GPU code in a host's ELF file.

use super::walk::Walk;
use super::{Format, GpuCode, clang_bundle, requires, sources};
use crate::elf::Elf;
use crate::region::invalid;
use crate::{Depth, Target};

/// Sections that hold GPU code and nothing else.
const HOLDERS: &[(&str, Format)] = &[
    (".hip_fatbin", Format::Hip),
    (".nv_fatbin", Format::Cuda),
    ("__nv_relfatbin", Format::Cuda),
    (".llvm.offloading", Format::LlvmOffload),
    (".cray.llvm.offloading", Format::CceOffload),
];

/// Sections that show that GPU code is registered. Without a holder it lies among the file's data.
const SIGNS: &[(&str, Format)] = &[
    ("cray_omp_offloading_entries", Format::CceOffload),
    ("omp_offloading_entries", Format::LlvmOffload),
    ("llvm_offload_entries", Format::LlvmOffload),
    (".gnu.offload_funcs", Format::GccOffload),
    (".hipFatBinSegment", Format::Hip),
    (".nvFatBinSegment", Format::Cuda),
];

/// Libraries that only a file with offloaded regions needs.
const OFFLOAD_RUNTIMES: &[(&str, Format)] = &[("libcrayacc", Format::CceOffload), ("libaccdevice", Format::Cuda)];

pub fn of_host_file(elf: &Elf, depth: Depth) -> GpuCode {
    let mut walk = Walk::new(depth);
    if elf.sections.is_empty() {
        walk.code.unread.push("the file has no section headers, by which GPU code is found".into());
    }
    read_holders(elf, &mut walk);
    let sections = SIGNS.iter().filter(|(name, _)| elf.has(name)).copied();
    let runtimes = OFFLOAD_RUNTIMES.iter().filter_map(|(prefix, format)| Some((elf.needs(prefix)?, *format)));
    let mut is_searched = false;
    for (sign, format) in sections.chain(runtimes) {
        if is_explained(elf, &walk, format) {
            continue;
        }
        walk.follow(sign, |walk| {
            if !std::mem::replace(&mut is_searched, true) {
                for data in [".rodata", ".lrodata", ".data", ".ldata"].iter().filter_map(|name| elf.section(name)) {
                    walk.search(&elf.content(data)?, format)?;
                }
            }
            match is_explained(elf, walk, format) {
                true => Ok(()),
                false if elf.has(".gnu.offload_lto_.opts") => Err(invalid("GCC chooses the target when it links")),
                false => Err(invalid("this points to GPU code, but no image was found")),
            }
        });
    }
    let mut code = walk.code;
    code.unified_shared_memory = requires::unified_shared_memory(elf).unwrap_or(None);
    if depth >= Depth::Full && elf.is_linked() && code.bundles.len() > 1 {
        // The names only add to what is known without them.
        _ = sources::name(elf, &mut code.bundles);
    }
    code
}

fn read_holders(elf: &Elf, walk: &mut Walk) {
    let has_linked_fatbin = elf.has(".nv_fatbin");
    for section in elf.sections.iter().filter(|section| section.size > 0) {
        let name = elf.name(section);
        // An object with relocatable device code has a section for each target.
        let (format, named) = match name.as_bytes().starts_with(clang_bundle::MAGIC) {
            true if name.contains("__host-") => continue,
            true if name.contains("-cray-") => (Format::CceOffload, Target::within(name)),
            true if name.contains("__hip") => (Format::Hip, Target::within(name)),
            true => (Format::LlvmOffload, Target::within(name)),
            false => match HOLDERS.iter().find(|(holder, _)| *holder == name) {
                // The linked code is what runs; what it was linked from stays in the file beside it.
                Some(("__nv_relfatbin", _)) if has_linked_fatbin => continue,
                Some((_, format)) => (*format, None),
                None => continue,
            },
        };
        walk.follow(name, |walk| match section.is_stored() {
            true => walk.content(&elf.content(section)?, format, named),
            false => Err(invalid("its content was moved out of this file")),
        });
    }
}

/// Whether what has been read, or has been found unreadable, accounts for a sign of `format`.
fn is_explained(elf: &Elf, walk: &Walk, format: Format) -> bool {
    let has = |format| walk.code.bundles.iter().any(|bundle| bundle.format == format);
    let is_offload = |format| !matches!(format, Format::Hip | Format::Cuda);
    let has_holder = HOLDERS.iter().any(|(name, held)| *held == format && elf.has(name));
    // LLVM's table of entries also serves HIP and CUDA.
    let is_shared = format == Format::LlvmOffload && !elf.has("omp_offloading_entries") && walk.containers_seen > 0;
    let has_offload = walk.code.bundles.iter().any(|bundle| is_offload(bundle.format));
    has(format)
        || has_holder
        || is_shared
        || has_offload && (is_offload(format) || !elf.is_linked())
        || !walk.code.unread.is_empty()
}
