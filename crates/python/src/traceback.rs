//! From a failed import in a log back to the file at fault.

use std::path::{Path, PathBuf};

use hpcdoctor_check::{Scene, confirm_loader_failure};
use hpcdoctor_model::text::file_name;
use hpcdoctor_model::{Evidence, Facts, Finding, Layer, Severity};

use crate::environment::is_environment;
use crate::files::Files;
use crate::invocation::{Entry, Invocation, interpreter_in};
use crate::judge::{self, Run};

/// What signatures capture, the most telling first.
const NAMES: [&str; 4] = ["symbol", "version", "library", "package"];
const SHADOWED: &str = "modules/python-package-shadowed";

/// `lines` lead up to the message of `finding`, and `values` are what its signature captured.
///
/// Gives what is to take the finding's place, or `None` if the lines hold no traceback of files that are here.
pub fn trace_import_error(scene: &Scene, finding: &Finding, values: &Facts, lines: &[&str]) -> Option<Vec<Finding>> {
    let frames = frames_in(scene, lines, finding);
    frames.last().filter(|(file, _)| scene.fs.exists(file))?;
    let files = frames.iter().map(|(file, _)| &**file).chain(values.first("object").map(Path::new));
    let invocation = match files.filter_map(|file| interpreter_of(scene, file)).next() {
        Some(interpreter) => Invocation::new(&interpreter, Entry::Frames(frames)),
        None => Invocation::in_shell(scene, Entry::Frames(frames))?,
    };
    let files = Files::new(&scene.fs);
    let found = judge::check(scene, &files, &invocation).findings;
    let name = NAMES.iter().find_map(|name| values.first(name));
    let name = name.map(file_name);
    let is_named = |found: &&Finding| match name {
        Some(name) => found.title.contains(name) || found.evidence.iter().any(|it| it.text.contains(name)),
        None => found.rule == finding.rule,
    };
    let causes = found.iter().filter(|found| found.rule != SHADOWED);
    let same_rule = || causes.clone().find(|found| found.rule == finding.rule && found.is_error());
    let first = match causes.clone().filter(is_named).min_by_key(|found| found.severity).or_else(same_rule) {
        Some(cause) => Finding { severity: finding.severity, ..joined(finding, cause) },
        None => differed(&Run::of(scene, &files, &invocation).ok()?, finding, values),
    };
    let shadows = found.iter().filter(|found| found.rule == SHADOWED);
    Some(
        [first]
            .into_iter()
            .chain(shadows.map(|found| Finding { severity: Severity::Warning, ..found.clone() }))
            .collect(),
    )
}

/// The frames of the last traceback, and of the one that it was raised from, outermost first.
fn frames_in(scene: &Scene, lines: &[&str], finding: &Finding) -> Vec<(PathBuf, u64)> {
    let is_start = |line: &&str| line.starts_with("Traceback (most recent call last)");
    let mut start = lines.iter().rposition(is_start).unwrap_or(0);
    let is_chained = |start: usize| start > 0 && lines[start - 1].contains("above exception");
    let mut parts = vec![&lines[start..]];
    while is_chained(start) {
        let earlier = lines[..start].iter().rposition(is_start).unwrap_or(0);
        parts.push(&lines[earlier..start]);
        start = earlier;
    }
    let log = finding.evidence.first().and_then(|evidence| evidence.path.as_ref()).map(|log| scene.absolute(log));
    let frame = |line: &&str| {
        let (file, rest) = line.strip_prefix("File \"")?.split_once("\", line ")?;
        // Python before 3.9 names the script as it was typed.
        let places = [Some(scene.absolute(file)), log.as_ref().map(|log| log.with_file_name("").join(file))];
        let path = places.into_iter().flatten().find(|path| scene.fs.exists(path)).unwrap_or_else(|| file.into());
        Some((path, rest.split(',').next()?.parse().ok()?)).filter(|_| !file.starts_with('<'))
    };
    let frames = parts.into_iter().flatten().filter_map(frame);
    frames.filter(|(path, _)| !path.ends_with("runpy.py") && !path.ends_with("importlib/__init__.py")).collect()
}

/// The Python of the environment that a file is installed in, unless the shell's only borrows it.
fn interpreter_of(scene: &Scene, file: &Path) -> Option<PathBuf> {
    let site = file.ancestors().find(|folder| folder.ends_with("site-packages"))?;
    let is_borrowed = scene.env.list("PYTHONPATH").any(|entry| scene.absolute(entry) == site);
    let prefix = site.ancestors().nth(3).filter(|prefix| !is_borrowed && is_environment(&scene.fs, prefix))?;
    interpreter_in(scene, &prefix.join("bin"))
}

fn joined(from_log: &Finding, from_files: &Finding) -> Finding {
    let own = from_files.evidence.iter().filter(|evidence| !evidence.text.starts_with(judge::DOUBT));
    Finding { evidence: from_log.evidence.iter().chain(own).cloned().collect(), ..from_files.clone() }
}

/// The import works here, so the job's environment was another.
fn differed(run: &Run, finding: &Finding, values: &Facts) -> Finding {
    let (scene, python) = (run.scene, &run.python.path);
    let named = run.imports.reached.iter().find(|reached| Some(&*reached.name) == values.first("package"));
    if let Some(module) = named.and_then(|reached| reached.module.as_ref()) {
        let (python, place) = (python.display(), module.place().display());
        let text = format!("{python} finds it at {place}, so the job ran another Python or had another PYTHONPATH");
        return finding.clone().citing([Evidence::about(module.place(), text)]);
    }
    if finding.layer != Layer::Loader {
        return finding.clone();
    }
    let library = values.first("library").filter(|_| values.first("object").is_none());
    let needs_it = |extension: &&Path| {
        library.is_some_and(|name| scene.load(extension).is_ok_and(|process| process.answering_to(name).is_some()))
    };
    let mut values = values.clone().with("program", python.display());
    if let Some(extension) = run.imports.reached.iter().filter_map(|reached| reached.extension()).find(needs_it) {
        values.set("object", extension.display());
    }
    confirm_loader_failure(scene, finding.clone(), &values)
}
