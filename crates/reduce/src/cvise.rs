//! Driving C-Vise, which calls this program back to judge each candidate.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use hpcdoctor_model::text::command_line;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use crate::Reducer;
use crate::folder::save;
use crate::pieces::Syntax;
use crate::signature::Signature;
use crate::trial::{confined, crash, messages};

#[derive(Serialize, Deserialize)]
struct Test {
    words: Vec<String>,
    assignments: Vec<(String, String)>,
    source: PathBuf,
    signature: Signature,
    /// Gets each candidate that passes. C-Vise's own copy may be half written when it is stopped.
    passed: PathBuf,
}

/// Whether the candidate in the working folder has the crash that the file `test` describes.
pub fn is_same_crash(test: &Path) -> Result<bool> {
    let test: Test = serde_json::from_slice(&std::fs::read(test)?)?;
    let folder = TempDir::new_in(std::env::current_dir()?)?;
    let text = std::fs::read(&test.source)?;
    std::fs::write(folder.path().join(&test.source), &text)?;
    // The compiler stays in C-Vise's process group, and so ends with it.
    let ran = confined(&test.words, folder.path()).envs(test.assignments).output()?;
    let is_same = crash(ran.status, &messages(&ran.stdout, &ran.stderr)).is_some_and(|it| test.signature.matches(&it));
    if is_same && str::from_utf8(&text).is_ok() {
        let copy = NamedTempFile::new_in(test.passed.parent().unwrap_or(Path::new(".")))?;
        std::fs::write(&copy, text)?;
        copy.persist(&test.passed)?;
    }
    Ok(is_same)
}

impl Reducer<'_> {
    /// Gives C-Vise's last words if it failed.
    pub(crate) fn run_cvise(&mut self, cvise: &Path, jobs: usize, callback: &[String]) -> Result<Option<String>> {
        self.begin("running C-Vise");
        let work = TempDir::new_in(&self.trials.scratch)?;
        let at = |name: &str| work.path().join(name);
        let test = Test {
            words: self.best.compile.words(),
            assignments: self.best.compile.assignments(),
            source: self.best.compile.source().into(),
            signature: self.signature.clone(),
            passed: at("passed"),
        };
        std::fs::write(at("test.json"), serde_json::to_vec(&test)?)?;
        std::fs::write(work.path().join(&test.source), &self.best.text)?;
        // The script lies in the report's folder, because $TMPDIR may be mounted noexec.
        let script = tempfile::TempPath::try_from_path(self.folder.path.join(".same-crash"))?;
        let call = command_line(callback.iter().cloned().chain([at("test.json").display().to_string()]));
        save(&script, &format!("#!/bin/bash\nexec {call}\n"), 0o755)?;
        symlink(&script, at("same-crash"))?;

        let mut words = vec![cvise.display().to_string(), format!("--n={jobs}")];
        words.push(format!("--timeout={}", self.trials.limit.as_secs()));
        words.extend(["--tidy", "--shaddap", "--skip-key-off"].map(String::from));
        if self.syntax != Syntax::C {
            words.extend(["--not-c", "--remove-pass=IndentPass::regular,IndentPass::final"].map(String::from));
        }
        words.extend(["./same-crash".into(), test.source.display().to_string()]);
        let mut command = confined(&words, work.path());
        let Self { trials, best, folder, progress, .. } = self;
        let mut take_smaller = || {
            match std::fs::read_to_string(&test.passed) {
                Ok(text) if text.len() < best.text.len() => best.text = text,
                _ => return Ok(()),
            }
            progress("running C-Vise", best.lines());
            folder.keep(best)
        };
        let mut kept = Ok(());
        let meanwhile = || {
            kept = take_smaller();
            kept.is_ok()
        };
        let finished = trials.supervise(command.env("LC_ALL", "C.UTF-8"), Duration::MAX, meanwhile)?;
        kept.and_then(|()| take_smaller())?;
        match finished.status {
            // Its last step lays the text out, which makes it longer.
            Some(status) if status.success() => {
                _ = self.adopt_text(std::fs::read_to_string(work.path().join(&test.source))?)?
            }
            Some(status) => {
                let said = messages(finished.stdout.as_bytes(), finished.stderr.as_bytes());
                return Ok(Some(said.trim().lines().last().map_or(status.to_string(), String::from)));
            }
            None => {}
        }
        Ok(None)
    }
}
