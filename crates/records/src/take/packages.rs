//! The system packages of the stack, from dpkg's list or from `rpm`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::Env;

use crate::format::fingerprint;
use crate::output::write_private;

type Packages = BTreeMap<String, String>;

/// How the names of the packages start that a parallel program's fate depends on.
const STARTS: &str = "amdgpu cray-cassini cray-cxi cray-libcxi cray-lustre cray-pals cray-pmi cray-slingshot cray-xpmem \
    cuda-driver flux- gdrcopy glibc hsa-rocr hip-runtime kmod-amdgpu kmod-lustre kmod-nvidia libamdhip64 libc6 libcuda1 \
    libcxi libfabric libgcc libgfortran libgomp libhsa-runtime libibverbs libmpich libnvidia-compute libopenmpi libpmi \
    libstdc++ libucx lustre-client mpich nvidia-driver nvidia-kernel openmpi openpbs pbspro pmix rdma-core rocm-core \
    slingshot slurm ucx xpmem";
const UNTELLING_ENDS: [&str; 7] = ["-dev", "-devel", "-doc", "-dbg", "-debuginfo", "-static", "-cross"];
const MOST_STATUS_BYTES: u64 = 64 << 20;
const RPM_FOLDERS: [&str; 2] = ["/usr/lib/sysimage/rpm", "/var/lib/rpm"];
const RPM_DATABASES: [&str; 3] = ["Packages.db", "rpmdb.sqlite", "Packages"];
const RPM_TIME: Duration = Duration::from_secs(5);

pub(super) fn of_the_stack(fs: &Fs, own_env: &Env) -> Option<Packages> {
    from_dpkg(fs).or_else(|| from_rpm(fs, own_env))
}

fn is_of_stack(name: &str) -> bool {
    STARTS.split(' ').any(|start| name.starts_with(start)) && !UNTELLING_ENDS.iter().any(|end| name.ends_with(end))
}

fn from_dpkg(fs: &Fs) -> Option<Packages> {
    let status = fs.read(Path::new("/var/lib/dpkg/status"), MOST_STATUS_BYTES).ok().filter(|it| !it.is_empty())?;
    let installed = |start: usize| {
        let mut lines = status[start..].split(|byte| *byte == b'\n').map_while(|line| str::from_utf8(line).ok());
        let name = lines.next()?.strip_prefix("Package: ").filter(|name| is_of_stack(name))?;
        let mut fields = lines.take_while(|line| !line.is_empty());
        fields.find(|line| line.starts_with("Status: ")).filter(|line| line.ends_with(" installed"))?;
        Some((name.into(), fields.find_map(|line| line.strip_prefix("Version: "))?.into()))
    };
    let starts = memchr::memmem::find_iter(&status, b"\nPackage: ").map(|at| at + 1);
    Some([0].into_iter().chain(starts).filter_map(installed).collect())
}

/// `rpm` takes far longer than the rest of a snapshot, so its answer is kept for as long as its database is the same.
fn from_rpm(fs: &Fs, own_env: &Env) -> Option<Packages> {
    let mut databases = RPM_FOLDERS.iter().flat_map(|folder| RPM_DATABASES.map(|name| Path::new(folder).join(name)));
    let (database, metadata) = databases.find_map(|path| Some((path.clone(), fs.metadata(&path).ok()?)))?;
    let key = fingerprint(&format!("{STARTS} {} {}", metadata.len, metadata.modified));
    let cache =
        own_env.own_folder("XDG_CACHE_HOME", ".cache").map(|folder| folder.join(format!("packages-{key:016x}.json")));
    let kept = cache.as_ref().and_then(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok());
    kept.or_else(|| {
        let packages = ask_rpm(&fs.host_path(database.parent()?)?)?;
        if let Some(path) = cache {
            _ = path.parent().map(std::fs::create_dir_all);
            _ = write_private(&path, &serde_json::to_string(&packages).ok()?);
        }
        Some(packages)
    })
}

fn ask_rpm(database_folder: &Path) -> Option<Packages> {
    let mut rpm = Command::new("rpm");
    rpm.env_clear().env("PATH", "/usr/bin:/bin").arg("--dbpath").arg(database_folder);
    rpm.args(["-qa", "--nodigest", "--nosignature", "--qf", r"%{NAME} %{VERSION}-%{RELEASE}\n"]);
    let listed = hpcdoctor_process::run(&mut rpm, RPM_TIME).ok().filter(|finished| finished.succeeded())?.stdout;
    let mut rows =
        Vec::from_iter(listed.lines().filter_map(|line| line.split_once(' ')).filter(|row| is_of_stack(row.0)));
    rows.sort_unstable();
    rows.dedup();
    let versions = |rows: &[(&str, &str)]| Vec::from_iter(rows.iter().map(|row| row.1)).join(", ");
    Some(rows.chunk_by(|a, b| a.0 == b.0).map(|rows| (rows[0].0.into(), versions(rows))).collect())
}
