//! Scratch folders, which an interrupted probe does not leave behind.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use tempfile::TempDir;

static MADE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(crate) fn scratch_folder() -> Result<TempDir> {
    let mut made = MADE.lock().expect("no holder panics");
    let folder = tempfile::Builder::new().prefix("hpcdoctor-").tempdir();
    let folder = folder.context("cannot make a scratch folder; set TMPDIR to one that you can write in")?;
    made.push(folder.path().into());
    Ok(folder)
}

/// No other is made for as long as the result is kept.
pub fn remove_scratch_folders() -> impl Sized {
    let made = MADE.lock().expect("no holder panics");
    made.iter().for_each(|folder| _ = std::fs::remove_dir_all(folder));
    made
}
