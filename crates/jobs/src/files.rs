//! The files that a job left behind.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hpcdoctor_scheduler::query::read;

use crate::{Job, Script};

/// A folder on a parallel file system can hold millions of files, and each look at one is slow.
const MOST_NAMES: usize = 100_000;
const MOST_LOOKS: usize = 2000;
const MOST_FOLDERS: usize = 8;
const MOST_LOGS: usize = 64;
const LOG_ENDINGS: [&str; 7] = ["out", "err", "log", "stdout", "stderr", "OU", "ER"];

fn files_in(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MOST_NAMES);
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// When a regular file was last written.
pub(crate) fn written(path: impl AsRef<Path>) -> Option<i64> {
    Some(path.as_ref().metadata().ok().filter(|file| file.is_file())?.mtime())
}

/// `slurm-12.out`, `run.err`, or PBS's `name.o12`.
fn is_named_like_log(name: &str) -> bool {
    let is_numbered = |ending: &str| ending.strip_prefix(['o', 'e']).is_some_and(|id| id.parse::<u64>().is_ok());
    name.split('.').skip(1).any(|ending| LOG_ENDINGS.contains(&ending) || is_numbered(ending))
}

/// Whether `id` stands in `name`, and not as a part of a longer number.
fn carries(name: &str, id: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let stands_alone = |(at, _)| !name[..at].ends_with(is_digit) && !name[at + id.len()..].starts_with(is_digit);
    !id.is_empty() && name.match_indices(id).any(stands_alone)
}

/// The newest file in `folder` that is named like a job's log, and the other stream of the same job.
pub fn newest_log(folder: &Path) -> Vec<PathBuf> {
    let is_candidate = |name: &str| is_named_like_log(name) && name != "a.out" && !name.starts_with('.');
    let mut logs: Vec<(String, PathBuf)> = files_in(folder).filter(|(name, _)| is_candidate(name)).collect();
    // Later jobs have higher numbers.
    logs.sort_by(|(a, _), (b, _)| (b.len(), b).cmp(&(a.len(), a)));
    let dated = logs.iter().take(MOST_LOOKS).filter_map(|(name, path)| {
        let file = path.metadata().ok().filter(|file| file.is_file() && file.mode() & 0o111 != 0o111)?;
        Some((file.mtime(), file.mtime_nsec(), name))
    });
    let Some((.., newest)) = dated.max() else { return Vec::new() };
    let twins = [("out", "err"), (".OU", ".ER"), (".o", ".e")].into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    let mut twins =
        twins.filter_map(|(from, to)| newest.rsplit_once(from).map(|(head, tail)| [head, to, tail].concat()));
    let twin = twins.find(|twin| logs.iter().any(|(name, _)| name == twin));
    std::iter::once(newest.clone()).chain(twin).map(PathBuf::from).collect()
}

/// Keeps the logs that are there and are this job's. If none is, looks for files named after the job.
pub(crate) fn settle_logs(job: &mut Job) {
    let mut named = std::mem::take(&mut job.logs);
    named.dedup();
    if job.started.is_none() {
        return;
    }
    let is_numbered = |name: &str| [&job.id, &job.file_id].iter().any(|id| carries(name, id));
    let mut lacking = Vec::new();
    for path in &named {
        // A name without the job's number is used again by the next job. The job's folder was named before it had one.
        let inner = job.folder.iter().flat_map(|folder| folder.ancestors()).find_map(|top| path.strip_prefix(top).ok());
        let is_shared = !is_numbered(&inner.unwrap_or(path).to_string_lossy());
        match written(path) {
            Some(time) if is_shared && job.ended.is_some_and(|ended| time > ended + 300) => {
                lacking.push(format!("{} was written again after the job had ended", path.display()));
            }
            Some(_) => job.logs.push(path.clone()),
            None if path.exists() => lacking.push(format!("the output went to {}", path.display())),
            None => lacking.push(format!("{} is not there, or may not be read", path.display())),
        }
    }
    if job.logs.is_empty() {
        let mut folders: Vec<&Path> =
            named.iter().filter_map(|path| path.parent()).chain(job.folder.as_deref()).collect();
        folders.dedup();
        let files =
            folders.into_iter().flat_map(files_in).filter(|(name, _)| is_named_like_log(name) && is_numbered(name));
        job.logs = files.map(|(_, path)| path).filter(|path| written(path) >= job.started).take(MOST_LOGS).collect();
        job.logs.sort();
    }
    if job.logs.is_empty() {
        let unnamed =
            if job.is_interactive { "the job was interactive" } else { "the scheduler does not say where it is" };
        let why = lacking.pop().unwrap_or_else(|| unnamed.into());
        job.gaps.push(("the job's log", format!("{why}; if you have it, name it after --job {}", job.id)));
    }
}

/// Takes the scheduler's copy of the script, or else the file, unless that was edited since.
pub(crate) fn settle_script(job: &mut Job, copy: Option<String>, path: Option<PathBuf>) {
    let on_disk = path.as_ref().and_then(|path| read(path).ok());
    let is_unchanged = || job.started.is_none_or(|started| path.as_ref().and_then(written) <= Some(started));
    match (copy, on_disk) {
        (Some(text), on_disk) => {
            let is_same = on_disk.is_some_and(|on_disk| on_disk.trim_end() == text.trim_end());
            job.script = Some(Script { path: path.filter(|_| is_same), text });
        }
        (None, Some(text)) if is_unchanged() => job.script = Some(Script { path, text }),
        (None, Some(_)) => job.gaps.push(("the job's script", "it was edited after the job; pass --script".into())),
        (None, None) => job.gaps.push(("the job's script", "the scheduler has no copy; pass --script".into())),
    }
}

/// The data file that was written last while the job ran, in its folder or one below.
pub(crate) fn last_written(job: &Job) -> Option<(i64, PathBuf)> {
    let during = job.started?..=job.ended.unwrap_or(i64::MAX);
    let script = job.script.as_ref().and_then(|script| script.path.as_ref());
    let is_other =
        |(name, path): &(String, PathBuf)| !name.starts_with('.') && !job.logs.contains(path) && Some(path) != script;
    let touched = |folder: &Path| {
        let files = files_in(folder).filter(is_other).take(MOST_LOOKS);
        let files = files.filter_map(|(_, path)| Some((path.symlink_metadata().ok()?, path)));
        files.filter(|(file, _)| during.contains(&file.mtime())).collect::<Vec<_>>()
    };
    let (folders, files): (Vec<_>, Vec<_>) =
        touched(job.folder.as_ref()?).into_iter().partition(|(file, _)| file.is_dir());
    let all = files.into_iter().chain(folders.iter().take(MOST_FOLDERS).flat_map(|(_, folder)| touched(folder)));
    // Other jobs of the same folder write their logs there too.
    let data = all.filter(|(file, path)| file.is_file() && file.mode() & 0o100 == 0 && !is_jobs_log(path));
    data.map(|(file, path)| (file.mtime(), path)).max()
}

/// Unlike a program's own `run.log`, it carries a job's number.
fn is_jobs_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_named_like_log(&name) && name.contains(|c: char| c.is_ascii_digit())
}
