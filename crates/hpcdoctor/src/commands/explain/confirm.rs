//! Holds what a log says about files and space against the machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hpcdoctor_check::{Scene, confirm_loader_failure};
use hpcdoctor_model::text::{command_line, nearest};
use hpcdoctor_model::{Confidence, Evidence, Facts, Finding, Fix, Layer};

use super::whose::absolute_paths;

/// A quota server that takes longer is not waited for.
const QUOTA_PATIENCE: Duration = Duration::from_secs(5);
/// With less room than this, a file system is as good as full.
const LEAST_FREE_BYTES: u64 = 16 << 20;
const LEAST_FREE_FILES: u64 = 16;
/// The names under which signatures capture a file.
const FILE_VALUES: [&str; 4] = ["path", "file", "program", "command"];

/// `values` are those that the finding's signature captured.
pub fn with_machine(scene: &Scene, mut finding: Finding, values: &Facts) -> Finding {
    if finding.layer == Layer::Loader {
        return confirm_loader_failure(scene, finding, values);
    }
    let Some(line) = finding.evidence.first().map(|evidence| evidence.text.clone()) else { return finding };
    let says = |words: &str| line.to_ascii_lowercase().contains(words);
    let captured = FILE_VALUES.iter().find_map(|name| values.first(name)).map(Path::new);
    let named = captured.or_else(|| absolute_paths(&line).last());
    if says("no space left") || says("quota exceeded") {
        check_space(scene, &mut finding, named, says("quota"));
    } else if let Some(command) = captured.filter(|_| says("command not found")) {
        check_command(scene, &mut finding, &command.to_string_lossy());
    } else if let Some(path) =
        named.filter(|_| says("no such file") && !matches!(finding.layer, Layer::Compiler | Layer::Link))
    {
        check_missing_file(scene, &mut finding, path);
    }
    finding
}

fn check_command(scene: &Scene, finding: &mut Finding, command: &str) {
    if let Some(found) = scene.which(command) {
        let text = format!("this shell finds {command} at {}, so the job's PATH differed", found.display());
        finding.evidence.push(Evidence::about(&found, text));
        let advice = format!("in the job, load the modules that this shell has, or call {}", found.display());
        finding.fixes.insert(0, Fix::advice(advice));
    } else if let Some(supplier) = scene.modules.program_suppliers(&scene.env, command).into_iter().next() {
        finding
            .evidence
            .push(Evidence::about(&supplier.file, format!("a module supplies {}", supplier.file.display())));
        let load = format!("module load {}", command_line(&supplier.modules));
        finding.fixes.insert(0, Fix::command("load its module in the job, before the command", load));
    }
}

fn check_missing_file(scene: &Scene, finding: &mut Finding, path: &Path) {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return };
    let whole = scene.absolute(path);
    let is_bare_name = path == Path::new(name);
    if scene.fs.exists(&whole) {
        let why = match path {
            _ if is_bare_name && finding.layer == Layer::Launcher => {
                format!("; a program in the working folder is started as ./{name}")
            }
            path if path.is_relative() => ", so the job may have run in another folder".into(),
            _ => ", so it was made later, or the compute nodes do not mount it".into(),
        };
        return finding.evidence.push(Evidence::about(&whole, format!("{} exists now{why}", whole.display())));
    }
    if let Some(found) = scene.which(name) {
        let text = format!("{name} is not there, but is on PATH: {}", found.display());
        finding.evidence.push(Evidence::about(&found, text));
        finding.fixes.insert(
            0,
            Fix::advice(format!("use the {name} on PATH, {}, in place of {}", found.display(), path.display())),
        );
        return;
    }
    // Where a relative path was looked for is not known.
    let Some(folder) = whole.ancestors().find(|folder| scene.fs.exists(folder)).filter(|_| path.is_absolute()) else {
        return;
    };
    let Some(missing) = whole.strip_prefix(folder).ok().and_then(|rest| rest.iter().next()?.to_str()) else { return };
    let names = scene.fs.names_in(folder);
    let hint =
        nearest(missing, names.iter().map(String::as_str)).map_or_else(String::new, |near| format!(", but has {near}"));
    finding.evidence.push(Evidence::about(folder, format!("{} has no {missing}{hint}", folder.display())));
}

fn check_space(scene: &Scene, finding: &mut Finding, path: Option<&Path>, is_quota: bool) {
    let path = path.map_or_else(|| scene.cwd.clone(), |path| scene.absolute(path));
    let Some(folder) = path.ancestors().find(|folder| scene.fs.is_folder(folder)) else { return };
    let Some(on_host) = scene.fs.host_path(folder).filter(|_| folder != Path::new("/") && scene.fs.is_host()) else {
        return;
    };
    let Ok(space) = rustix::fs::statvfs(&on_host) else { return };
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    let place = folder.display();
    let exhausted = if space.f_blocks > 0 && free < LEAST_FREE_BYTES {
        Some(format!("the file system of {place} is full now"))
    } else if space.f_files > 0 && space.f_favail < LEAST_FREE_FILES {
        Some(format!("the file system of {place} has run out of inodes"))
    } else {
        is_quota.then(|| exceeded_quota(scene, &on_host)).flatten()
    };
    let text = match exhausted {
        Some(text) => {
            finding.confidence = Confidence::Proven;
            text
        }
        None if is_quota => format!(
            "the file system of {place} has {} free, so the limit is a user's, group's or project's",
            in_words(free)
        ),
        None => format!(
            "{place} has {} free here and now: it was freed since, or the compute node has its own",
            in_words(free)
        ),
    };
    finding.evidence.push(Evidence::about(folder, text));
}

/// Lustre's and the kernel's quota tools both put a star after a figure that is over its limit.
fn exceeded_quota(scene: &Scene, folder: &Path) -> Option<String> {
    let (user, group) =
        (rustix::process::getuid().as_raw().to_string(), rustix::process::getgid().as_raw().to_string());
    let folder = folder.to_str()?;
    let queries: [&[&str]; 3] = [
        &["lfs", "quota", "-q", "-u", &user, folder],
        &["lfs", "quota", "-q", "-g", &group, folder],
        &["quota", "-ugw"],
    ];
    queries.into_iter().find_map(|words| {
        // A tool in the working folder could be anyone's.
        let search_path = Vec::from_iter(scene.env.list("PATH").filter(|entry| entry.starts_with('/'))).join(":");
        let tool: PathBuf = scene.fs.which(words[0], &search_path, Path::new("/"))?;
        let answer = hpcdoctor_process::run(Command::new(tool).args(&words[1..]), QUOTA_PATIENCE).ok()?.stdout;
        let is_over = |word: &str| word.ends_with('*') && word.starts_with(|c: char| c.is_ascii_digit());
        let row = answer
            .lines()
            .map(|row| Vec::from_iter(row.split_whitespace()))
            .find(|row| row.iter().copied().any(is_over))?;
        Some(format!("`{}` marks a limit as exceeded now: {}", command_line(words), row.join(" ")))
    })
}

fn in_words(bytes: u64) -> String {
    match bytes >> 30 {
        0 => format!("{} MiB", bytes >> 20),
        gibibytes @ ..10_000 => format!("{gibibytes} GiB"),
        _ => format!("{} TiB", bytes >> 40),
    }
}
