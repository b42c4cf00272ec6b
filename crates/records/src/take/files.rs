//! Records the files that a check from another node will ask about: the checks are run, and what they touch is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hpcdoctor_check::{Scene, Target, judge_program, stack};
use hpcdoctor_elf::{Elf, Outline, Process, Stance, System, Unbound};
use hpcdoctor_fs::{File, Fs, Kind, Metadata, Tree, for_each_file};
use hpcdoctor_model::text::file_name;

use super::seconds;
use crate::replay::is_library_name;
use crate::{Entry, RecordedFile, Secrets, Snapshot};

/// The libraries whose needs and versions are kept even if no program is named. Of the rest, only the identity is.
const OUTLINED: &str = "libc.so. libm.so. libstdc++.so. libgcc_s.so. libgomp.so. libgfortran.so. libcuda.so. libcxi.so. \
    libfabric.so. libpmi libpals.so. libxpmem.so. libamdhip64.so. libhsa-runtime64.so. libmpi_gtl_";
/// Any of these may be a default folder of the node that reads the record.
const USUAL_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
const PRELOAD_FILE: &str = "/etc/ld.so.preload";
const TEXT_FILES: [&str; 3] = [PRELOAD_FILE, "/.info/version", "/version.json"];
const MOST_TEXT_BYTES: u64 = 16 << 10;
const MOST_LIBFABRIC_BYTES: u64 = 64 << 20;
/// The symbols by which the checks tell whose library it is.
const MARKERS: [&str; 4] = ["flux_pmi_library", "ompi_mpi_comm_world", "omp_get_num_threads", "ompt_start_tool"];
/// Of the symbols that one program cannot bind.
const MOST_SYMBOLS: usize = 100;

#[derive(Default)]
struct Touched {
    entries: BTreeMap<String, Entry>,
    opened: BTreeSet<PathBuf>,
    listed: BTreeSet<PathBuf>,
}

/// A file system that notes what is asked of it.
struct Watched(Fs, Arc<Mutex<Touched>>);

impl Watched {
    fn note(&self, act: impl FnOnce(&mut Touched)) {
        act(&mut self.1.lock().expect("no holder panics"));
    }
}

impl Tree for Watched {
    fn symlink_metadata(&self, path: &Path) -> io::Result<Metadata> {
        let metadata = self.0.symlink_metadata(path)?;
        let file = RecordedFile {
            size: metadata.len,
            modified: seconds(&metadata),
            mode: metadata.mode,
            ..RecordedFile::default()
        };
        match metadata.kind {
            Kind::Folder => self.note(|touched| _ = touched.entries.insert(text(path), Entry::Folder)),
            Kind::File => self.note(|touched| _ = touched.entries.insert(text(path), Entry::File(file))),
            Kind::Symlink | Kind::Special => {}
        }
        Ok(metadata)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let target = self.0.read_link(path)?;
        self.note(|touched| _ = touched.entries.insert(text(path), Entry::Link(text(&target))));
        Ok(target)
    }

    fn read_dir(&self, path: &Path) -> io::Result<Vec<hpcdoctor_fs::Entry>> {
        self.0.read_dir(path).inspect(|_| self.note(|touched| _ = touched.listed.insert(path.into())))
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        self.0.open(path).inspect(|_| self.note(|touched| _ = touched.opened.insert(path.into())))
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A scene that notes which of its files are looked at. What is loaded through it is not read again for the record.
pub struct Recorder {
    pub scene: Scene,
    touched: Arc<Mutex<Touched>>,
}

impl Recorder {
    pub fn over(live: &Scene) -> Self {
        let touched = Arc::<Mutex<Touched>>::default();
        Self { scene: live.with_fs(Fs::from_tree(Watched(live.fs.clone(), touched.clone()))), touched }
    }
}

pub(super) fn record(Recorder { scene, touched }: Recorder, snapshot: &Snapshot) -> BTreeMap<String, Entry> {
    let scene = scene.with_env(snapshot.environment.to_env());
    let system = scene.loader.system(snapshot.architecture());
    let is_outlined = |path: &&String| OUTLINED.split(' ').any(|start| file_name(path).starts_with(start));
    system.cached.iter().filter(is_outlined).for_each(|path| _ = scene.loader.file(Path::new(path)));
    _ = scene.fs.open(Path::new(PRELOAD_FILE));
    stack::judge_environment(&scene);
    let programs = snapshot.programs.iter().map(|program| Path::new(&program.file.path));
    let judged = programs.filter(|program| judge_program(&scene, program).is_ok());
    let processes = Vec::from_iter(judged.filter_map(|program| Target::of(program).load(&scene).ok()));
    let unbound = Vec::from_iter(processes.iter().filter(|process| process.unmet.is_empty()).flat_map(unbound));

    let listed = touched.lock().expect("no holder panics").listed.clone();
    let verdicts = list_folders(&scene, snapshot, &system, listed);
    let Touched { mut entries, opened, .. } = std::mem::take(&mut *touched.lock().expect("no holder panics"));
    entries.extend(verdicts);
    let interpreter = scene.fs.canonicalize(&system.interpreter).ok();
    for path in &opened {
        let Some(Entry::File(file)) = entries.get_mut(&text(path)) else { continue };
        if TEXT_FILES.iter().any(|end| text(path).ends_with(end)) {
            let content = scene.fs.read(path, MOST_TEXT_BYTES).ok();
            file.text = content.map(|bytes| Secrets::default().scrub(&String::from_utf8_lossy(&bytes)));
        } else if let Ok(elf) = scene.loader.file(path) {
            let strings =
                if Some(path) == interpreter.as_ref() { system.strings.clone() } else { cxi_sign(&scene.fs, path) };
            file.elf = Some(Outline { symbols: stances(&elf, &unbound), strings, ..Outline::of(&elf) }.into());
        }
    }
    entries.entry(PRELOAD_FILE.into()).or_insert(Entry::Absent);
    entries.insert(text(&link_free(&scene.fs, &system.cache_path)), Entry::Cache(system.cached));
    entries
}

/// Looks at every library in the node's own folders, and says of each folder whether it is listed or absent.
fn list_folders(
    scene: &Scene,
    snapshot: &Snapshot,
    system: &System,
    touched: BTreeSet<PathBuf>,
) -> Vec<(String, Entry)> {
    let multiarch = ["/lib", "/usr/lib"].map(|top| format!("{top}/{}-linux-gnu", snapshot.architecture()).into());
    let mut folders = touched;
    folders.extend(USUAL_FOLDERS.map(PathBuf::from).into_iter().chain(multiarch).chain(system.folders.clone()));
    folders.extend(system.cached.iter().filter_map(|path| Some(Path::new(path).parent()?.into())));
    folders.extend(scene.env.list("LD_LIBRARY_PATH").map(|folder| scene.absolute(folder)));
    let verdict = |folder: PathBuf| match scene.fs.metadata(&folder) {
        Err(error) => (error.kind() == io::ErrorKind::NotFound).then(|| (text(&folder), Entry::Absent)),
        Ok(_) if !snapshot.is_nodes_own(&folder) => None,
        Ok(_) => {
            let names = scene.fs.read_dir(&folder).ok()?.into_iter().map(|entry| entry.name);
            let libraries = Vec::from_iter(names.filter(|name| is_library_name(&name.to_string_lossy())));
            for_each_file(&libraries, |name| _ = scene.fs.canonicalize(&folder.join(name)));
            Some((text(&folder), Entry::Listed))
        }
    };
    let distinct: BTreeSet<PathBuf> = folders.iter().map(|folder| link_free(&scene.fs, folder)).collect();
    distinct.into_iter().filter_map(verdict).collect()
}

/// The path with symlinks resolved as far as it exists.
pub(crate) fn link_free(fs: &Fs, path: &Path) -> PathBuf {
    let resolved = |above: &Path| {
        Some(fs.canonicalize(above).ok()?.components().chain(path.strip_prefix(above).ok()?.components()).collect())
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.into())
}

/// A libfabric that opens the Slingshot library itself shows it only in a string.
fn cxi_sign(fs: &Fs, path: &Path) -> Vec<String> {
    const SIGN: &str = "libcxi.so";
    let has_sign = file_name(&text(path)).starts_with("libfabric.so")
        && fs.read(path, MOST_LIBFABRIC_BYTES).map_or(true, |it| memchr::memmem::find(&it, SIGN.as_bytes()).is_some());
    Vec::from_iter(has_sign.then(|| SIGN.into()))
}

/// The symbols that a program cannot bind though their versions are there, each with the file that needs it.
fn unbound(process: &Process) -> Vec<(&Arc<Elf>, Unbound<'_>)> {
    let refused = process.unmet_versions();
    let has_version = |missing: &Unbound| refused.iter().all(|unmet| Some(unmet.version) != missing.symbol.version);
    let missing = process.unbound().into_iter().filter(has_version).take(MOST_SYMBOLS);
    missing.map(|missing| (&process.objects[missing.object].elf, missing)).collect()
}

/// How a file stands to each symbol that one of the programs cannot bind, so that this can be shown elsewhere too.
fn stances(elf: &Arc<Elf>, unbound: &[(&Arc<Elf>, Unbound)]) -> BTreeMap<String, Stance> {
    let markers = MARKERS.into_iter().filter(|name| elf.defines(name));
    let mut stances = BTreeMap::from_iter(markers.map(|name| (name.into(), Stance::Defines)));
    for (needer, missing) in unbound {
        let own = if elf.satisfies(&missing.symbol) { Stance::Defines } else { Stance::Lacks };
        let stance = stances.entry(missing.symbol.text().into_owned()).or_insert(own);
        if Arc::ptr_eq(needer, elf) && *stance != Stance::Needs {
            *stance = if missing.is_lazy { Stance::Calls } else { Stance::Needs };
        }
    }
    stances
}
