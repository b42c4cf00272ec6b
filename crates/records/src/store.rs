//! The last good run of each program in each folder, and the failure after it.
//!
//! A record is one small file that is replaced by a rename, so no lock is needed, which parallel file systems
//! often lack. Programs are spread over a fixed number of shelves, and each keeps only its newest records.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use hpcdoctor_model::Env;
use hpcdoctor_model::text::file_name;

use crate::format::fingerprint;
use crate::output::{UNFINISHED, write_private};
use crate::variables::{Role, role};
use crate::{Run, Snapshot};

const SHELVES: u64 = 32;
const MOST_ON_A_SHELF: usize = 32;
/// A file that has been unfinished for this long was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(600);
/// A record this young is not replaced by an equal one, which spares the file system a job array's writes.
const FRESH: Duration = Duration::from_secs(60);

/// What runs are matched by.
#[derive(Clone)]
pub struct Key {
    /// An absolute path, or the bare name of a program that `PATH` leads to.
    pub program: String,
    pub folder: PathBuf,
}

pub struct Store(PathBuf);

impl Store {
    pub fn of(env: &Env) -> Result<Self> {
        let state = env.own_folder("XDG_STATE_HOME", ".local/state");
        Ok(Self(state.context("set HOME or XDG_STATE_HOME to an absolute path")?.join("runs")))
    }

    fn path(&self, key: &Key, is_good: bool) -> PathBuf {
        let name = file_name(&key.program).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let both = fingerprint(&format!("{}\0{}", key.program, key.folder.display()));
        let shelf = format!("{:02}", (fingerprint(&name) >> 16) % SHELVES);
        self.0.join(shelf).join(format!("{name:.40}-{both:016x}{}.json", if is_good { "" } else { ".failed" }))
    }

    pub fn last_good(&self, key: &Key) -> Result<Option<Run>> {
        read(&self.path(key, true))
    }

    /// The last run, if it failed.
    pub fn failure(&self, key: &Key) -> Result<Option<Run>> {
        read(&self.path(key, false))
    }

    pub fn remember(&self, key: &Key, run: &Run) -> Result<()> {
        let path = self.path(key, run.status == 0);
        let shelf = path.parent().expect("it is on a shelf");
        if run.status == 0 {
            _ = fs::remove_file(self.path(key, false));
        }
        let is_equal = |kept: Run| {
            (kept.status, &kept.command) == (run.status, &run.command)
                && essence(kept.snapshot) == essence(run.snapshot.clone())
        };
        if age(&path).is_some_and(|age| age < FRESH) && read(&path).ok().flatten().is_some_and(is_equal) {
            return Ok(());
        }
        let cannot = || format!("cannot write in {}", self.0.display());
        DirBuilder::new().recursive(true).mode(0o700).create(shelf).with_context(cannot)?;
        write_private(&path, &run.to_json()).with_context(cannot)?;
        tidy(shelf);
        Ok(())
    }
}

fn read(path: &Path) -> Result<Option<Run>> {
    let text = match fs::read_to_string(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        text => text.map_err(anyhow::Error::from),
    };
    text.and_then(|text| Run::parse(&text)).map(Some).with_context(|| format!("the record {}", path.display()))
}

fn essence(mut snapshot: Snapshot) -> impl PartialEq {
    snapshot.environment.variables.retain(|name, _| role(name) != Some(Role::Context));
    let Snapshot { programs, modules, environment, links, node, packages, .. } = snapshot;
    (programs, modules, environment.variables, links, node.gpus, node.network, node.os, packages)
}

/// Zero for a file from a node whose clock is ahead.
fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

/// The oldest go first, and failures never push out good runs. Another process may be doing the same.
fn tidy(shelf: &Path) {
    let mut records = Vec::new();
    for entry in fs::read_dir(shelf).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with(UNFINISHED) {
            records.push((name.ends_with(".failed.json"), entry.path()));
        } else if age(&entry.path()).is_some_and(|age| age > ABANDONED) {
            _ = fs::remove_file(entry.path());
        }
    }
    for has_failed in [false, true] {
        let mut paths = Vec::from_iter(records.iter().filter(|record| record.0 == has_failed).map(|record| &record.1));
        let most = if has_failed { MOST_ON_A_SHELF / 4 } else { MOST_ON_A_SHELF };
        if paths.len() > most {
            paths.sort_by_cached_key(|path| age(path).unwrap_or(Duration::MAX));
            paths[most..].iter().for_each(|path| _ = fs::remove_file(path));
        }
    }
}
