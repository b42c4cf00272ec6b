//! The MPI, GPU toolkit, OpenMP runtime and GASNet that a file was built against, or that it is.

use std::io;

use hpcdoctor_model::Version;

use super::{Component, Gasnet, Names, OpenMp, leading_version, version_after, version_in_folders};
use crate::elf::Elf;
use crate::mpi_name::{CRAY_MPICH, MPICH, MpiName, OPEN_MPI};
use crate::region::Fields;
use crate::{Depth, FileKind};

/// What stands before the version in an MPI library's own data.
const MPI_BANNERS: &[(&str, &str)] = &[
    ("CRAY MPICH version", CRAY_MPICH),
    ("Intel(R) MPI Library", "Intel MPI"),
    ("MVAPICH2 Version      :", "MVAPICH"),
    ("MPICH Version:", MPICH),
    ("Open MPI, package: ", OPEN_MPI),
];

const OPENMP_RUNTIMES: &[(&str, &str)] =
    &[("libcraymp.", "Cray"), ("libomp.", "LLVM"), ("libiomp5.", "Intel"), ("libnvomp.", "NVIDIA"), ("libgomp", "GNU")];

/// Libraries that GASNet is usually linked into.
const GASNET_CLIENTS: &[&str] = &["gasnet", "realm", "legion", "regent", "upcxx", "chpl", "caffeine"];

const GASNET_PROVIDERS: &[&str] = &["$GASNetOfiProvidersSupported: ", "$GASNetSupportedOFIProviders: "];

const DATA: &[&str] = &[".rodata", ".data"];

pub(super) fn mpi(elf: &Elf, names: &Names, depth: Depth) -> io::Result<Option<Component>> {
    let mpi_of = |soname: &str| MpiName::of(soname)?.product();
    let is_mpi = elf.dynamic.soname.as_deref().and_then(mpi_of).is_some();
    if depth >= Depth::Full && (is_mpi || names.one_of(Names::MPI).is_some()) {
        let banners = elf.strings_in(DATA, &Vec::from_iter(MPI_BANNERS.iter().map(|(lead, _)| *lead)))?;
        let of_banner = |banner: &String| {
            let (lead, name) = MPI_BANNERS.iter().find(|(lead, _)| banner.contains(lead))?;
            let version = version_after(banner, lead).or_else(|| version_after(banner, "ident:"))?;
            Some(Component { name, version: Some(version), evidence: banner.lines().next()?.into() })
        };
        if let Some(own) = banners.iter().find_map(of_banner) {
            return Ok(Some(own));
        }
        // MPICH's banner is put together at run time. In its relatives this string is the release that they derive from.
        let is_mpich = banners.iter().any(|banner| banner.starts_with("MPICH Version:"));
        let symbols = elf.symbols(if elf.has(".symtab") { ".symtab" } else { ".dynsym" })?;
        if let Some(symbol) = symbols.iter().find(|it| is_mpich && it.name == "MPII_Version_string" && it.section != 0)
        {
            let version = leading_version(elf.content_at(&symbol)?.head(64)?.text_at(0));
            return Ok(Some(Component { name: MPICH, version, evidence: symbol.name.into() }));
        }
    }
    let mut sonames = elf.dynamic.soname.iter().chain(&elf.dynamic.needed);
    Ok(sonames.find_map(|soname| {
        let name = mpi_of(soname)?;
        let leads: &[&str] = if name == OPEN_MPI { &["/openmpi/", "/openmpi-"] } else { &["/mpich/", "mpich-"] };
        let (version, folder) = version_in_folders(elf, leads).unzip();
        Some(Component { name, version, evidence: folder.map_or(soname.clone(), |it| format!("{soname} in {it}")) })
    }))
}

/// The compiler's own word comes first, then the folder that it linked from, then the soname's major.
/// A site's `amd` compiler module may be of another major release than the ROCm that is linked.
pub fn rocm(elf: &Elf, comments: &[String]) -> Option<Component> {
    let own = elf.dynamic.soname.as_deref().filter(|soname| soname.starts_with("libamdhip64.so"));
    let hip = own.or_else(|| elf.needs("libamdhip64.so"));
    let major = hip.and_then(|soname| version_after(soname, ".so."));
    let fits =
        |(version, _): &(String, &str)| major.as_deref().is_none_or(|major| version.split('.').next() == Some(major));
    let of_compilers = comments.iter().filter_map(|line| Some((version_after(line, " roc-")?, line.as_str())));
    // A static library may come from an older release, and the newest is what the runtime must serve.
    let of_compiler = of_compilers.filter(fits).max_by_key(|(version, _)| Version::parse(version));
    let of_folder = || version_in_folders(elf, &["/rocm-", "/rocm/"]).filter(fits);
    let (version, evidence) = of_compiler.or_else(of_folder).unzip();
    let evidence = evidence.or(hip).or_else(|| elf.needs("libhsa-runtime64.so"))?.into();
    Some(Component { name: "ROCm", version: version.or(major), evidence })
}

pub fn cuda(elf: &Elf, toolkit: Option<&str>) -> Option<Component> {
    let of_code = toolkit.map(|release| (release.to_owned(), "the release recorded in its GPU code"));
    let runtime = elf.needs("libcudart.so");
    let of_folder = || runtime.and_then(|_| version_in_folders(elf, &["/cuda-", "/cuda/"]));
    // All of CUDA 11 has the soname libcudart.so.11.0.
    let of_soname = || Some((version_after(runtime?, ".so.")?.split('.').next()?.to_owned(), runtime?));
    let (version, evidence) = of_code.or_else(of_folder).or_else(of_soname).unzip();
    Some(Component { name: "CUDA", version, evidence: evidence.or_else(|| elf.needs("libcuda.so"))?.into() })
}

pub fn openmp(elf: &Elf) -> io::Result<Option<OpenMp>> {
    let named = |soname: &String| {
        let (_, name) = OPENMP_RUNTIMES.iter().find(|(start, _)| soname.starts_with(start))?;
        (!soname.contains("-plugin-")).then(|| OpenMp { name, soname: soname.clone(), ompt: None })
    };
    match elf.dynamic.soname.as_ref().and_then(named) {
        Some(own) => {
            let has_ompt = !elf.strings_in(&[".dynstr", ".rodata"], &["ompt_start_tool"])?.is_empty();
            Ok(Some(OpenMp { ompt: Some(has_ompt), ..own }))
        }
        None => Ok(elf.dynamic.needed.iter().find_map(named)),
    }
}

/// GASNet embeds strings such as `$GASNetConduitName: OFI $` for this purpose.
pub(super) fn gasnet(elf: &Elf, names: &Names, depth: Depth) -> io::Result<Option<Gasnet>> {
    let soname = elf.dynamic.soname.as_deref().unwrap_or_default();
    let is_client = GASNET_CLIENTS.iter().any(|client| soname.contains(client));
    // A program need not keep any symbol of it, and has no soname to go by.
    let is_opaque = depth >= Depth::Full && elf.kind() != Some(FileKind::Library);
    if !(is_client || is_opaque || names.one_of(Names::GASNET).is_some()) {
        return Ok(None);
    }
    let idents = elf.strings_in(DATA, &[&["$GASNetConfig: ", "$GASNetConduitName: "], GASNET_PROVIDERS].concat())?;
    let ident = |key: &str| idents.iter().find_map(|it| Some(it.split_once(key)?.1.split_once(" $")?.0));
    let configuration = ident("$GASNetConfig: ");
    let in_configuration = || configuration?.split_once("CONDUIT=")?.1.split(['(', '-', ',']).next();
    let conduit = ident("$GASNetConduitName: ").or_else(in_configuration).map(str::to_lowercase);
    let version = configuration.and_then(|text| version_after(text, "RELEASE="));
    let providers = GASNET_PROVIDERS.iter().find_map(|key| ident(key)).map(String::from);
    let is_there = version.is_some() || conduit.is_some();
    Ok(is_there.then(|| Gasnet { version, conduit, providers, configuration: configuration.map(String::from) }))
}
