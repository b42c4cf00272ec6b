//! What a Fortran source needs beside itself: included files and modules.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use hpcdoctor_compile::is_fortran;

use crate::Reducer;
use crate::command::{Argument, Compile, Role};
use crate::pieces::Syntax;
use crate::preprocess::{read, texts};
use crate::signature::pattern;
use crate::trial::Case;

/// Bounds on includes, which may form a circle, and on the search for modules' sources.
const MOST_INCLUDES: usize = 2000;
const MOST_INCLUDED_BYTES: usize = 16 << 20;
const MOST_FOLDERS: usize = 2000;

pub fn syntax(compile: &Compile) -> Syntax {
    let line = compile.words().join(" ") + " ";
    let says = |flags: [&str; 4]| flags.iter().any(|flag| line.contains(&format!(" {flag} ")));
    let ending = compile.source().extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let by_name = ["f", "for", "f77", "fpp"].contains(&&*ending);
    if !is_fortran(compile.source()) {
        Syntax::C
    } else if says(["-ffixed-form", "-f fixed", "-fixed", "-Mfixed"])
        || (by_name && !says(["-ffree-form", "-f free", "-free", "-Mfree"]))
    {
        Syntax::FixedForm
    } else {
        Syntax::FreeForm
    }
}

pub fn is_preprocessed(compile: &Compile) -> bool {
    let ending = compile.source().extension().unwrap_or_default().to_string_lossy();
    let asks = |flag: &Argument| ["-cpp", "-fpp", "-eZ", "-eT", "-Mpreprocess"].contains(&&*flag.words.concat());
    ending.starts_with('F') || ending == "fpp" || compile.arguments.iter().any(asks)
}

fn folders(compile: &Compile) -> Vec<PathBuf> {
    let beside = compile.source().parent().filter(|folder| folder.is_absolute());
    beside.map(PathBuf::from).into_iter().chain(compile.options().folders(&["-I", "-p"])).collect()
}

/// The preprocessor leaves `include` lines alone. One that the compiler's own folders supply stays.
pub fn with_includes(text: &str, compile: &Compile) -> String {
    let include = pattern!(r#"(?im)^[ \t]*include[ \t]*['"]([^'"\n]+)['"].*"#);
    let (folders, mut text, mut from) = (folders(compile), text.to_owned(), 0);
    let most_bytes = text.len() + MOST_INCLUDED_BYTES;
    for _ in 0..MOST_INCLUDES {
        let Some(found) = include.captures_at(&text, from).filter(|_| text.len() < most_bytes) else { break };
        let line = found.get_match().range();
        from = line.end;
        if let Some(content) = folders.iter().find_map(|folder| read(&folder.join(&found[1])).ok()) {
            from = line.start;
            text.replace_range(line, &content);
        }
    }
    text
}

pub fn defined(text: &str) -> BTreeSet<String> {
    let module = pattern!(r"(?im)^[ \t]*module[ \t]+([a-z0-9_]+)[ \t]*(?:[!;].*)?$");
    module.captures_iter(text).map(|found| found[1].to_lowercase()).collect()
}

/// The modules that `text` uses and does not define.
pub fn needed(text: &str) -> BTreeSet<String> {
    let uses = pattern!(r"(?im)^[ \t]*(?:use(?:[ \t]+|[ \t]*(?:, *non_intrinsic *)?:: *)|submodule *\( *)([a-z0-9_]+)");
    let used: BTreeSet<String> = uses.captures_iter(text).map(|found| found[1].to_lowercase()).collect();
    used.difference(&defined(text)).cloned().collect()
}

/// The source of each module in or under `tops`. The nearest wins.
fn module_sources(tops: Vec<PathBuf>, report: &Path) -> HashMap<String, PathBuf> {
    let (mut queue, mut sources) = (tops, HashMap::new());
    let mut seen = BTreeSet::from([report.to_owned()]);
    for index in 0..MOST_FOLDERS {
        let Some(folder) = queue.get(index).cloned() else { break };
        // An earlier report holds cut-down copies of the same modules.
        if !seen.insert(folder.clone()) || folder.join(crate::folder::SCRIPT).exists() {
            continue;
        }
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                queue.extend((!entry.file_name().to_string_lossy().starts_with('.')).then_some(path));
            } else if is_fortran(&path) && path.is_file() {
                for module in defined(&read(&path).unwrap_or_default()) {
                    sources.entry(module).or_insert_with(|| path.clone());
                }
            }
        }
    }
    sources
}

impl Reducer<'_> {
    /// Puts the sources of the modules that are still used ahead of the text, one layer at a time,
    /// cutting it down after each. Those that have no source are copied as module files.
    pub(crate) fn take_in_modules(&mut self, original: &Compile) -> Result<()> {
        if needed(&self.best.text).is_empty() {
            return Ok(());
        }
        let mut tops = folders(original);
        tops.extend(
            original.source().ancestors().nth(2).filter(|above| above.components().count() > 2).map(PathBuf::from),
        );
        let sources = module_sources(tops, &self.folder.path);
        let mut tried = BTreeSet::new();
        while let Some(source) =
            needed(&self.best.text).iter().filter_map(|name| sources.get(name)).find(|path| !tried.contains(path))
        {
            tried.insert(source);
            self.begin("taking in modules");
            let compile = original.each_source().swap_remove(0).on(&source.to_string_lossy());
            let Some(text) = texts(&self.trials, &compile).next().transpose()? else { continue };
            // The flags that find what this module uses may have been dropped.
            let searching = folders(original)
                .iter()
                .map(|folder| Argument::search(folder))
                .fold(self.best.compile.clone(), Compile::with);
            if self.adopt(Case {
                compile: searching,
                text: in_order_of_use(&format!("{text}\n{}", self.best.text), self.syntax),
            })? {
                self.drop_code()?;
                self.drop_flags()?;
            }
        }
        self.copy_module_files(original)
    }

    fn copy_module_files(&mut self, original: &Compile) -> Result<()> {
        let (copies, folders) = (self.folder.path.join("modules"), folders(original));
        for module in needed(&self.best.text) {
            let names = [format!("{module}.mod"), format!("{}.mod", module.to_uppercase()), format!("{module}.smod")];
            for name in names {
                if let Some(file) = folders.iter().map(|folder| folder.join(&name)).find(|file| file.is_file()) {
                    std::fs::create_dir_all(&copies)?;
                    std::fs::copy(file, copies.join(name))?;
                }
            }
        }
        if copies.exists() {
            let compile = self.best.compile.without(|flag| flag.role == Role::Include).with(Argument::search(&copies));
            if !self.adopt(Case { compile, text: self.best.text.clone() })? {
                std::fs::remove_dir_all(copies)?;
            }
        }
        Ok(())
    }
}

/// `text` with each program unit after the modules that it uses.
fn in_order_of_use(text: &str, syntax: Syntax) -> String {
    let unit = |piece: crate::pieces::Piece| {
        let unit = &text[piece.whole];
        (unit, defined(unit), needed(unit))
    };
    let mut waiting: Vec<_> = syntax.pieces(text).into_iter().map(unit).collect();
    let mut ordered = String::new();
    while !waiting.is_empty() {
        let is_waiting = |module: &String| waiting.iter().any(|(_, defines, _)| defines.contains(module));
        let ready = waiting.iter().position(|(_, _, needs)| !needs.iter().any(is_waiting));
        ordered += waiting.remove(ready.unwrap_or(0)).0;
    }
    ordered
}
