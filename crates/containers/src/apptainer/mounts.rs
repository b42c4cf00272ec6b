//! The container's files: the image with each kind of bind laid over it, in Apptainer's order.

use std::io;
use std::path::{Path, PathBuf};

use hpcdoctor_check::Scene;
use hpcdoctor_fs::{Entry, File, FileId, Fs, Kind, Metadata, Tree};
use hpcdoctor_model::text::file_name;

use super::runtime::lines_of;
use super::{Bind, Options, Runtime, UNKNOWN};
use crate::libraries::system_folders;
use crate::{Images, Job, Unreadable};

/// Where `--nv`, `--rocm` and `--containlibs` put their libraries.
pub const LIBS: &str = "/.singularity.d/libs";
/// Binding one of these as the working folder would hide the image's own.
const NO_WORKING_FOLDERS: [&str; 10] = ["/", "/etc", "/bin", "/mnt", "/usr", "/var", "/opt", "/sbin", "/lib", "/lib64"];
const NOT_OF_HOSTFS: [&str; 6] = ["/proc", "/sys", "/dev", "/run", "/boot", "/var"];
/// Sites that bind each library for itself have two or three hundred.
const MOST_MOUNTS: usize = 1000;
const GPU_DEVICES: [(&str, &[&str]); 2] = [("rocm", &["kfd", "dri"]), ("nv", &["nvidia"])];

pub struct Mount {
    /// With the container's symlinks resolved.
    pub at: PathBuf,
    /// `None` for an empty folder or the content of another image.
    pub source: Option<PathBuf>,
    /// The option or variable that asks for it; `None` for what Apptainer binds by itself.
    pub asked_by: Option<String>,
}

pub struct Mounted {
    pub fs: Fs,
    pub cwd: PathBuf,
    pub home: String,
    pub mounts: Vec<Mount>,
    pub sourceless: Vec<Bind>,
    pub doubt: Option<String>,
}

pub fn mount(job: &Job, host: &Scene, cwd: &Path, options: &Options) -> Mounted {
    let (runtime, image) = (&job.runtime, &job.image);
    let is_contained = options.is_on("contain");
    let is_wanted = |what: &str| !options.list("no-mount").any(|own| own == what);
    let is_on = |what: &str| is_wanted(what) && !runtime.says(&format!("mount {what}"), "no");
    let takes_users = !runtime.says("user bind control", "no");
    let uses = |gpu: &str| {
        options.is_on(gpu)
            || (runtime.says(&format!("always use {gpu}"), "yes") && !options.is_on(&format!("no-{gpu}")))
    };
    let home = options.last("home").map_or_else(|| accounts_home(host), String::from);
    let (home_source, home) = home.split_once(':').unwrap_or((&home, &home));
    let (mounts, sourceless) = (Vec::new(), Vec::new());
    let mut made =
        Mounted { fs: image.fs.clone(), cwd: "/".into(), home: home.into(), mounts, sourceless, doubt: None };

    if is_on("dev") && (is_contained || runtime.says("mount dev", "minimal")) {
        made.empty("/dev");
        let starts: Vec<&str> = GPU_DEVICES.iter().filter(|(gpu, _)| uses(gpu)).flat_map(|it| it.1).copied().collect();
        let names = host.fs.names_in(Path::new("/dev")).into_iter();
        for name in names.filter(|name| starts.iter().any(|start| name.starts_with(start))) {
            made.share(host, &format!("/dev/{name}"));
        }
    } else if is_on("dev") {
        made.share(host, "/dev");
    }
    if is_wanted("hostfs") && runtime.says("mount hostfs", "yes") {
        let table = lines_of(&host.fs, Path::new("/proc/self/mountinfo"));
        let points = table.iter().filter_map(|line| line.split(' ').nth(4));
        let is_taken = |point: &&str| *point != "/" && !NOT_OF_HOSTFS.iter().any(|top| point.starts_with(top));
        points.filter(is_taken).for_each(|point| made.share(host, point));
    }
    if is_wanted("bind-paths") && !is_contained {
        for bind in runtime.settings("bind path").flat_map(|text| Bind::list(text, "")) {
            if is_wanted(&bind.target) {
                _ = made.bind(host, &bind, None);
            }
        }
    }
    ["proc", "sys"].into_iter().filter(|what| is_on(what)).for_each(|what| made.share(host, &format!("/{what}")));
    let is_custom_home = options.last("home").is_some();
    if (is_on("home") || (is_wanted("home") && is_custom_home)) && !options.is_on("no-home") && home != "/" {
        match is_contained && !is_custom_home {
            true => made.empty(home),
            false => _ = made.bind(host, &Bind::new(home_source, home, ""), None),
        }
    }
    for folder in ["/tmp", "/var/tmp"].into_iter().filter(|_| is_on("tmp")) {
        if is_contained { made.empty(folder) } else { made.share(host, folder) }
    }
    options.list("scratch").for_each(|folder| made.empty(folder));
    if takes_users {
        let of_gpus = ["nv", "rocm"].into_iter().filter(|gpu| uses(gpu)).flat_map(|gpu| job.gpu_binds(gpu)).cloned();
        let named =
            options.given("containlibs").flat_map(|(list, by)| list.split(',').map(|it| library(it.trim(), by)));
        let mut binds = options.binds();
        binds.sort_by(|a, b| Path::new(&a.target).cmp(Path::new(&b.target)));
        // Of two binds at one place, the first stays.
        binds.dedup_by(|later, first| Path::new(&later.target) == Path::new(&first.target));
        for bind in of_gpus.chain(named).chain(binds).filter(|it| !it.source.is_empty() && !it.source.contains(UNKNOWN))
        {
            let is_skipped = is_contained && bind.source.starts_with("/dev");
            let outcome = match &bind.image_folder {
                Some(folder) => made.bind_image(host, job.images, &bind, folder),
                None => made.bind(host, &bind, Some(&bind.asked_by)),
            };
            if outcome.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) && !is_skipped {
                made.sourceless.push(bind);
            }
        }
    }
    if takes_users && is_wanted("cwd") && !is_contained {
        made.add_working_folder(host, cwd);
    }
    let asked = options.last("cwd").or(options.last("pwd")).map(PathBuf::from);
    let places = asked.into_iter().chain((!is_contained).then(|| cwd.into())).chain([home.into()]);
    made.cwd = places.into_iter().find(|place| place.is_absolute() && made.fs.is_folder(place)).unwrap_or("/".into());
    made
}

/// Apptainer asks the system for it, so a script's own `HOME` does not count. Ours is as the login set it.
fn accounts_home(host: &Scene) -> String {
    let is_ours = host.elsewhere.is_none() && host.env.get("USER") == std::env::var("USER").ok().as_deref();
    let ours = std::env::var("HOME").ok().filter(|_| is_ours);
    ours.unwrap_or_else(|| host.env.get("HOME").unwrap_or("/").into())
}

fn library(source: &str, asked_by: &str) -> Bind {
    Bind::new(source, &format!("{LIBS}/{}", file_name(source)), asked_by)
}

/// Libraries are taken by the start of their names from the host's loader cache, and programs from its `PATH`.
pub fn gpu_binds(host: &Scene, runtime: &Runtime, gpu: &str) -> Vec<Bind> {
    let (listed, asked_by) = (runtime.gpu_files(gpu), format!("--{gpu}"));
    let (libraries, others): (Vec<&String>, Vec<_>) = listed.iter().partition(|entry| entry.contains(".so"));
    let mut binds: Vec<Bind> = Vec::new();
    for folder in system_folders(&host.fs) {
        let names = host.fs.names_in(&folder).into_iter();
        for name in names.filter(|name| libraries.iter().any(|start| name.starts_with(*start))) {
            let (path, bind) = (folder.join(&name), library(&folder.join(&name).to_string_lossy(), &asked_by));
            let is_cached = host.loader.file(&path).is_ok_and(|elf| {
                elf.architecture.is_64_bit && (name.ends_with(".so") || elf.soname.as_ref() == Some(&name))
            });
            if is_cached && binds.iter().all(|known| known.target != bind.target) {
                binds.push(bind);
            }
        }
    }
    let by_path = libraries.iter().filter(|entry| entry.starts_with('/') && host.fs.exists(Path::new(entry)));
    binds.extend(by_path.map(|path| library(path, &asked_by)));
    let program = |name: &&String| Some(Bind::new(host.which(name)?.to_str()?, &format!("/usr/bin/{name}"), &asked_by));
    binds.extend(others.iter().filter(|entry| !entry.contains('/')).filter_map(program));
    binds
}

impl Mounted {
    fn bind(&mut self, host: &Scene, bind: &Bind, asked_by: Option<&str>) -> io::Result<()> {
        let source = host.absolute(&bind.source);
        self.lay(&host.fs, &source, &bind.target, Some(source.clone()), asked_by)
    }

    fn bind_image(&mut self, host: &Scene, images: &Images, bind: &Bind, folder: &str) -> io::Result<()> {
        match images.open(&host.fs, &host.absolute(&bind.source)) {
            Ok(image) => {
                _ = self.lay(&image.fs, &Path::new("/").join(folder), &bind.target, None, Some(&bind.asked_by))
            }
            Err(Unreadable::Io(error)) if error.kind() == io::ErrorKind::NotFound => return Err(error.kind().into()),
            Err(why) => self.doubt = Some(format!("{}: {why}", bind.source)),
        }
        Ok(())
    }

    /// Binds a path of the host's at the same place, if the host has it.
    fn share(&mut self, host: &Scene, path: &str) {
        _ = self.bind(host, &Bind::new(path, path, ""), None);
    }

    fn empty(&mut self, at: &str) {
        _ = self.lay(&Fs::from_tree(Empty), Path::new("/"), at, None, None);
    }

    fn lay(&mut self, fs: &Fs, from: &Path, at: &str, source: Option<PathBuf>, by: Option<&str>) -> io::Result<()> {
        if self.mounts.len() == MOST_MOUNTS {
            self.doubt.get_or_insert_with(|| format!("only the first {MOST_MOUNTS} binds are made"));
            return Ok(());
        }
        let at = Path::new("/").join(at);
        self.fs = self.fs.bind(fs, from, &at)?;
        self.mounts.push(Mount { at: self.fs.canonicalize(&at).unwrap_or(at), source, asked_by: by.map(String::from) });
        Ok(())
    }

    fn add_working_folder(&mut self, host: &Scene, cwd: &Path) {
        let Ok(real) = host.fs.canonicalize(cwd) else { return };
        let is_barred = |path: &Path| {
            NO_WORKING_FOLDERS.iter().any(|top| path == *top)
                || NOT_OF_HOSTFS[..3].iter().any(|top| path.starts_with(top))
        };
        let identity = |fs: &Fs| fs.metadata(cwd).ok().map(|folder| folder.id);
        // A folder that is reached through a symlink is left for the user to bind.
        let is_there = identity(&self.fs) == identity(&host.fs) || self.mounts.iter().any(|mount| mount.at == *cwd);
        if !is_barred(cwd) && real == *cwd && !is_there {
            self.share(host, &cwd.to_string_lossy());
        }
    }
}

struct Empty;

impl Tree for Empty {
    fn symlink_metadata(&self, path: &Path) -> io::Result<Metadata> {
        let id = FileId { device: u64::MAX - 1, inode: 0 };
        let top = Metadata { kind: Kind::Folder, id, len: 0, mode: 0o777, owner: 0, group: 0, modified: 0 };
        (path == "/").then_some(top).ok_or(io::ErrorKind::NotFound.into())
    }

    fn read_link(&self, _: &Path) -> io::Result<PathBuf> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn read_dir(&self, path: &Path) -> io::Result<Vec<Entry>> {
        self.symlink_metadata(path).map(|_| Vec::new())
    }

    fn open(&self, _: &Path) -> io::Result<File> {
        Err(io::ErrorKind::NotFound.into())
    }
}
