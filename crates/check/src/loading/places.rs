//! Folders that are not on the search path, in which the right library may be.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use hpcdoctor_elf::Process;

use super::is_system_file;
use crate::Scene;

const UNDER_A_PREFIX: [&str; 4] = ["lib", "lib64", "lib/llvm/lib", "llvm/lib"];
const CRAY_DEFAULTS: [&str; 2] = ["/opt/cray/pe/lib64", "/opt/cray/pe/lib64/cce"];
/// A program may lie in a home folder, which is not to be crawled.
const MOST_SUBFOLDERS: usize = 150;

/// The likeliest first.
pub(super) fn places(scene: &Scene, process: &Process) -> Vec<PathBuf> {
    let mut places: Vec<PathBuf> =
        scene.env.list("CRAY_LD_LIBRARY_PATH").map(|folder| scene.absolute(folder)).collect();
    let own = || process.scope().map(|(_, loaded)| loaded).filter(|loaded| !is_system_file(process, &loaded.path));
    let program = scene.fs.canonicalize(&process.program().path).unwrap_or_default();
    let homes = own().map(|loaded| &loaded.path).chain([&program]).filter_map(|path| path.parent());
    let mut seen = HashSet::default();
    for home in homes.filter(|home| seen.insert(*home)) {
        places.extend(under_prefix(scene, home));
        places.extend(home.parent().iter().flat_map(|prefix| ["lib", "lib64"].map(|name| prefix.join(name))));
    }
    places.extend(own().flat_map(|loaded| loaded.own_folders()).map(PathBuf::from));
    places.extend(named_prefixes(scene).iter().flat_map(|prefix| under_prefix(scene, prefix)));
    places.extend(CRAY_DEFAULTS.map(PathBuf::from));
    places.extend(program.parent().map(|home| subfolders(scene, home, 2)).unwrap_or_default());

    let mut seen = HashSet::default();
    // CUDA's stubs link, and then do nothing.
    places.retain(|place| seen.insert(place.clone()) && !place.ends_with("stubs") && scene.loader.has_folder(place));
    places
}

fn under_prefix(scene: &Scene, prefix: &Path) -> Vec<PathBuf> {
    let may_be_there = |name: &&str| name.split('/').next().is_some_and(|top| scene.loader.may_hold(prefix, top));
    let folders = UNDER_A_PREFIX.into_iter().filter(may_be_there).map(|name| prefix.join(name));
    [prefix.into()].into_iter().chain(folders).map(|path: PathBuf| path.components().collect()).collect()
}

/// Every folder that a variable names, as in `ROCM_PATH`, `PATH` or `-L/opt/xpmem/lib64`, taken as an install prefix.
fn named_prefixes(scene: &Scene) -> Vec<PathBuf> {
    let is_telling =
        |name: &str| !matches!(name, "PWD" | "OLDPWD" | "_" | "MODULEPATH" | "_LMFILES_") && !name.starts_with("__");
    let values = scene.env.iter().filter(|(name, _)| is_telling(name)).map(|(_, value)| value);
    let entries = values.flat_map(|value| value.split([':', ';']));
    let words = entries.flat_map(|entry| entry.split(' ').filter_map(|word| word.strip_prefix("-L")).chain([entry]));
    let as_prefix = |word: &str| {
        let is_part = |folder: &&Path| {
            ["bin", "sbin", "include", "pkgconfig", "cmake", "man", "share"].iter().any(|name| folder.ends_with(name))
        };
        Path::new(word).ancestors().find(|folder| !is_part(folder)).map(PathBuf::from)
    };
    let mut seen = HashSet::default();
    let prefixes = words.filter(|word| word.starts_with('/')).filter_map(as_prefix);
    prefixes.filter(|prefix| seen.insert(prefix.clone()) && scene.loader.has_folder(prefix)).collect()
}

/// The folders under `top`, breadth first, down to `depth` levels.
pub(super) fn subfolders(scene: &Scene, top: &Path, depth: usize) -> Vec<PathBuf> {
    let (mut found, mut level) = (Vec::new(), vec![top.to_path_buf()]);
    for _ in 0..depth {
        let children = level.iter().flat_map(|folder| scene.loader.subfolders(folder));
        level = children.take(MOST_SUBFOLDERS - found.len()).collect();
        found.extend(level.iter().cloned());
    }
    found
}
