//! Joins a loader's message in a log with the program that it names, if that is here.

use std::path::{Path, PathBuf};

use hpcdoctor_elf::{Loaded, Process};
use hpcdoctor_model::text::file_name;
use hpcdoctor_model::{Confidence, EnvChange, Evidence, Facts, Finding};

use super::places::{places, subfolders};
use super::{Fault, beyond_the_model, is_system_file, shadowing};
use crate::program::Examination;
use crate::{Scene, Target};

/// `values` are what the signature captured: `program`, `object`, `library`, `symbol` and `version`.
/// The finding comes back unchanged unless the files here are evidently those that the log is about.
pub fn confirm_loader_failure(scene: &Scene, finding: Finding, values: &Facts) -> Finding {
    let wanted = ["symbol", "version", "library"].into_iter().find_map(|kind| Some((kind, values.first(kind)?)));
    let (Some(wanted), Some(target)) = (wanted, named_target(scene, &finding, values)) else { return finding };
    let Some(process) = target.load(scene).ok().filter(|process| fits(process, wanted)) else { return finding };
    let examination = Examination::of(scene, &target, &process);
    if let Some(fault) = fault_naming(&examination, wanted.1) {
        return joined(&finding, examination.with_fixes(fault));
    }
    if examination.report.has_error() || beyond_the_model(scene, &process).is_some() {
        return finding;
    }
    let differed = format!(
        "{} has no such fault in this shell, so the job's environment or node differed.",
        process.program().file_name()
    );
    let replayed = match wanted {
        ("library", name) => without_library_path(scene, &target, name),
        _ => with_namesake(scene, &target, &process, wanted),
    };
    let mut finding = replayed
        .map_or(finding.clone(), |replayed| Finding { confidence: Confidence::Likely, ..joined(&finding, replayed) });
    finding.explanation = format!("{differed} {}", finding.explanation);
    finding
}

/// The program that printed the message, or else the library that was being opened.
fn named_target(scene: &Scene, finding: &Finding, values: &Facts) -> Option<Target> {
    let log_folder = finding
        .evidence
        .first()
        .and_then(|evidence| Some(scene.absolute(evidence.path.as_ref()?).parent()?.to_owned()));
    let find = |name: &str| {
        let nearby = [&scene.cwd]
            .into_iter()
            .chain(&log_folder)
            .map(|folder| folder.join(name).components().collect::<PathBuf>());
        nearby.chain(scene.which(name)).find(|path| scene.loader.file(path).is_ok())
    };
    let (program, object) = (values.first("program").and_then(find), values.first("object").and_then(find));
    let is_loaded_by = |program: &Path, object: &Path| {
        let name = object.file_name();
        scene.load(program).is_ok_and(|process| {
            process.scope().any(|(_, loaded)| loaded.path.file_name() == name) || !process.unmet.is_empty()
        })
    };
    match (program, object) {
        (Some(program), Some(object)) if !is_loaded_by(&program, &object) => {
            Some(Target { program, opened: vec![object] })
        }
        (program, object) => Some(Target::of(&program.or(object)?)),
    }
}

/// A program of the same name that does not even ask for this is some other program.
fn fits(process: &Process, (kind, name): (&str, &str)) -> bool {
    let file = file_name(name);
    process.scope().any(|(_, loaded)| match kind {
        "symbol" => {
            loaded.elf.imports().any(|symbol| symbol.name == name.as_bytes())
                || (loaded.elf.is_started() && loaded.elf.defines(name))
        }
        "version" => loaded.elf.versions_needed().any(|version| version.name == name.as_bytes()),
        _ => loaded.elf.needed.iter().any(|needed| needed == file || needed == name),
    }) || process.ignored_preloads.iter().any(|preload| preload.name == name)
}

fn fault_naming<'a>(examination: &'a Examination, name: &str) -> Option<&'a Fault<'a>> {
    examination.faults.iter().find(|fault| fault.names.iter().any(|named| named == name))
}

/// The diagnosis from the files, with the log's lines first. The log has shown how bad it is.
fn joined(from_log: &Finding, from_files: Finding) -> Finding {
    let evidence = from_log.evidence.iter().cloned().chain(from_files.evidence).collect();
    Finding { severity: from_log.severity, evidence, ..from_files }
}

/// A library that this shell finds only through its own `LD_LIBRARY_PATH`, which the job lacked.
fn without_library_path(scene: &Scene, target: &Target, name: &str) -> Option<Finding> {
    let mut bare = scene.changed(&[EnvChange::unset("LD_LIBRARY_PATH")]);
    // Under another name its folders are off the search path, but still among the places to look in.
    bare.env.set("FORMER_LIBRARY_PATH", scene.env.get("LD_LIBRARY_PATH")?);
    let finding = replay(&bare, target, name)?;
    Some(
        finding
            .citing([Evidence::statement("this shell finds it through LD_LIBRARY_PATH, which the job must set too")]),
    )
}

/// A namesake of a loaded library that fails in just this way when it comes first.
fn with_namesake(scene: &Scene, target: &Target, process: &Process, (kind, name): (&str, &str)) -> Option<Finding> {
    let has_it = |loaded: &&Loaded| {
        if kind == "symbol" { loaded.elf.defines(name) } else { loaded.elf.defines_version(name.as_bytes()) }
    };
    let right = process.libraries().find(has_it)?;
    // Launchers keep their libraries in subfolders of the system's, as in /usr/lib64/flux.
    let mut folders = places(scene, process);
    folders.extend(
        scene
            .loader
            .namesakes(process, right.requester?, &right.name)
            .iter()
            .filter_map(|(found, _)| Some(found.path.parent()?.into())),
    );
    folders.extend(process.default_folders().flat_map(|folder| subfolders(scene, folder, 1)));
    if !is_system_file(process, &right.path) {
        folders.extend(
            right
                .path
                .ancestors()
                .skip(2)
                .take(2)
                .filter(|top| top.iter().count() > 2)
                .flat_map(|top| subfolders(scene, top, 2)),
        );
    }
    folders.iter().filter(|folder| scene.loader.may_hold(folder, &right.name)).find_map(|folder| {
        let wrong = folder.join(&right.name);
        scene.loader.library(&wrong, process).ok().filter(|elf| elf.metadata.id != right.elf.metadata.id)?;
        let replayed =
            replay(&scene.changed(&[EnvChange::prepend("LD_LIBRARY_PATH", folder.to_string_lossy())]), target, name)?;
        let evidence = [
            Evidence::about(
                &wrong,
                format!(
                    "would fail in just this way: {}, if it came first in the job's LD_LIBRARY_PATH",
                    wrong.display()
                ),
            ),
            Evidence::about(&right.path, format!("loaded in this shell: {}, which defines it", right.path.display())),
        ];
        let finding = shadowing::finding(scene, process, [&wrong, &right.path], kind, &[name.into()]);
        Some(Finding { fixes: replayed.fixes, ..finding.citing(evidence) })
    })
}

fn replay(scene: &Scene, target: &Target, name: &str) -> Option<Finding> {
    let process = target.load(scene).ok()?;
    let examination = Examination::of(scene, target, &process);
    Some(examination.with_fixes(fault_naming(&examination, name)?))
}
