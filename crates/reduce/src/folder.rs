//! The folder for the vendor. From its first moment it holds a source that is known to crash.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hpcdoctor_model::text::{command_line, quote};

use crate::trial::Case;

pub const SCRIPT: &str = "reproduce.sh";

pub struct Folder {
    pub path: PathBuf,
}

impl Folder {
    pub fn must_be_free(path: &Path) -> Result<()> {
        if path.symlink_metadata().is_ok() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            bail!("{} exists and is no empty folder; name a new one with -o", path.display());
        }
        Ok(())
    }

    /// Makes `wanted`, or else the first of `NAME`, `NAME-2` and so on that is free.
    pub fn create(wanted: Option<PathBuf>, name: &Path) -> Result<Self> {
        let cannot = |path: &Path| format!("cannot make {}; name another folder with -o", path.display());
        if let Some(path) = wanted {
            std::fs::create_dir_all(&path).with_context(|| cannot(&path))?;
            return Ok(Self { path });
        }
        let mut path = name.to_owned();
        for number in 2.. {
            match std::fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    path = format!("{}-{number}", name.display()).into()
                }
                made => {
                    made.with_context(|| cannot(&path))?;
                    break;
                }
            }
        }
        Ok(Self { path })
    }

    pub fn keep(&self, case: &Case) -> Result<()> {
        save(&self.path.join(case.compile.source()), &case.text, 0o666)?;
        let script = format!(
            "#!/bin/bash\n\
             # Shows the crash, and ends with the compiler's status. Set COMPILER to try another.\n\
             cd \"$(dirname \"$0\")\" || exit\n\
             compiler={}\n\
             {}\"${{COMPILER:-$compiler}}\" {}\n",
            quote(&case.compile.program),
            case.compile
                .assignments()
                .iter()
                .map(|(name, value)| format!("export {}\n", quote(&format!("{name}={value}"))))
                .collect::<String>(),
            command_line(&self.words(case)[1..]),
        );
        save(&self.path.join(SCRIPT), &script, 0o777)
    }

    /// The command as it runs inside the folder, wherever that is moved.
    pub fn words(&self, case: &Case) -> Vec<String> {
        let inside = format!("{}/", self.path.display());
        case.compile.words().iter().map(|word| word.replace(&inside, "")).collect()
    }
}

/// Replaces a file in one step, so that it is never half written.
pub fn save(path: &Path, text: &str, mode: u32) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    let draft = builder.permissions(PermissionsExt::from_mode(mode)).tempfile_in(path.with_file_name(""));
    let saved = draft.and_then(|mut draft| {
        draft.write_all(text.as_bytes())?;
        Ok(draft.persist(path).map(drop)?)
    });
    saved.with_context(|| format!("cannot write {}", path.display()))
}
