//! Tells the kinds of input to `check` apart by content, and hands each to its checker.

pub mod container;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hpcdoctor_check::stack::check_unlinked;
use hpcdoctor_check::{Scene, check_files, check_program};
use hpcdoctor_elf::Unloadable;
use hpcdoctor_model::Report;

use crate::progress;

/// Enough of a file to tell what it is.
const HEAD_BYTES: u64 = 4096;

/// An input that cannot be read is reported, and the others are still checked.
pub fn check(scene: &Scene, paths: &[PathBuf], container: &container::Options) -> Report {
    let mut report = Report::default();
    // Programs that are named together are checked together, so that a shared cause is told once.
    let is_binary = |path: &&PathBuf| paths.len() > 1 && scene.loader.file(path).is_ok();
    let (binaries, others): (Vec<&PathBuf>, Vec<_>) = paths.iter().partition(is_binary);
    if !binaries.is_empty() {
        report = check_binaries(scene, &binaries.into_iter().cloned().collect::<Vec<_>>()).0;
    }
    for path in others {
        match check_one(scene, path, container) {
            Ok(found) => report.absorb(found),
            Err(error) => report.unreadable.push(why_unreadable(scene, path, &error)),
        }
    }
    report
}

/// Why a file that the user named could not be read.
pub fn why_unreadable(scene: &Scene, path: &Path, error: &anyhow::Error) -> String {
    let absolute = scene.absolute(path);
    let bare_name = absolute.strip_prefix(&scene.cwd).ok().filter(|_| !scene.fs.exists(&absolute));
    // The command on PATH is not taken unasked: it need not be the `test` that failed to build here.
    let advice = match bare_name.and_then(Path::to_str) {
        Some("-") => "; only `explain -` and `--env -` read standard input".into(),
        name => name
            .and_then(|name| scene.which(name))
            .map_or_else(String::new, |command| format!("; for the command of that name, pass {}", command.display())),
    };
    format!("{}: {error:#}{advice}", path.display())
}

fn check_one(scene: &Scene, path: &Path, container: &container::Options) -> Result<Report> {
    let head = if scene.fs.is_folder(path) { None } else { Some(scene.fs.open(path)?.head(HEAD_BYTES)?) };
    match head.as_deref() {
        Some(head) if head.starts_with(hpcdoctor_elf::MAGIC) || head.starts_with(b"!<arch>\n") => {
            match scene.loader.file(path) {
                Err(Unloadable::NotLinked | Unloadable::NotElf | Unloadable::Foreign(_)) => {
                    Ok(check_unlinked(scene, path)?)
                }
                _ => Ok(check_program(scene, path)?),
            }
        }
        head if container::is_image(scene, path, head, container) => container::check(scene, path, container),
        None if hpcdoctor_builds::is_build_folder(&scene.fs, path) => hpcdoctor_builds::check_folder(scene, path),
        None if hpcdoctor_python::is_environment(&scene.fs, path) => hpcdoctor_python::check_environment(scene, path),
        None => check_tree(scene, path),
        Some([]) => bail!("the file is empty"),
        Some(head) if hpcdoctor_builds::is_build_file(path, head) => hpcdoctor_builds::check_file(scene, path),
        Some(head) if hpcdoctor_fortran::is_source(path, head) => hpcdoctor_fortran::check_files(scene, &[path.into()]),
        Some(head) if hpcdoctor_python::is_script(path, head) => hpcdoctor_python::check_script(scene, path),
        Some(head) if hpcdoctor_scripts::is_script(path, head) => hpcdoctor_scripts::check_script(scene, path),
        Some(_) => bail!("not a kind of file that `check` knows; for a log, use `hpcdoctor explain`"),
    }
}

/// An install tree or a source tree: its programs, libraries and Fortran sources.
fn check_tree(scene: &Scene, top: &Path) -> Result<Report> {
    let (files, failures) = scene.fs.walk(top, |folder| !folder.ends_with(".git"));
    // The name alone decides here, so that no file is opened twice.
    let (sources, files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| hpcdoctor_fortran::is_source(path, &[]));
    let (mut report, others) = check_binaries(scene, &files);
    let makefile = top.join("Makefile");
    if others.contains(&makefile) {
        report.absorb(hpcdoctor_builds::check_file(scene, &makefile)?);
    }
    if !sources.is_empty() {
        report.absorb(hpcdoctor_fortran::check_files(scene, &sources)?);
    } else if others.len() == files.len() && !others.contains(&makefile) {
        report.leave_unchecked(
            top.display().to_string(),
            "it holds no program, library or Fortran source; name a job script itself",
        );
    }
    report.unreadable.extend(failures.iter().map(|(folder, error)| format!("{}: {error}", folder.display())));
    Ok(report)
}

fn check_binaries(scene: &Scene, files: &[PathBuf]) -> (Report, Vec<PathBuf>) {
    let bar = progress::bar("checking", files.len());
    check_files(scene, files, || bar.inc(1))
}
