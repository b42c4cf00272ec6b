//! A source together with the way it is compiled.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Compilation, Compilers, Place, Text};
use hpcdoctor_fs::for_each_file;
use hpcdoctor_model::Evidence;

use crate::outline::Outline;
use crate::statements::Line;
use crate::switches::Switches;

/// More places than this add nothing to a finding.
pub const MOST_CITED: usize = 12;

pub struct Wanted {
    pub path: PathBuf,
    pub switches: Arc<Switches>,
    pub command: Option<Place>,
}

impl Wanted {
    pub fn compiled<'a>(
        scene: &Scene,
        compilations: impl Iterator<Item = &'a Compilation>,
        compilers: &Compilers,
    ) -> Vec<Self> {
        let (mut of_program, mut of_options) = (HashMap::new(), HashMap::new());
        let want = |compilation: &'a Compilation| {
            let options = &compilation.options;
            let switches = of_options.entry(Arc::as_ptr(options)).or_insert_with(|| {
                let compiler =
                    of_program.entry(&options.program).or_insert_with(|| compilers.identify(scene, &options.program));
                Arc::new(Switches::new(compiler.clone(), Some(options.clone())))
            });
            Self {
                path: compilation.source.clone(),
                switches: switches.clone(),
                command: Some(compilation.place.clone()),
            }
        };
        compilations.map(want).collect()
    }
}

pub struct Unit {
    pub path: PathBuf,
    pub switches: Arc<Switches>,
    pub command: Option<Place>,
    pub outline: Outline,
}

impl Unit {
    /// Also gives the sources that could not be read. One that is compiled twice is read once.
    pub fn read_all(scene: &Scene, mut wanted: Vec<Wanted>) -> (Vec<Self>, Vec<(PathBuf, io::Error)>) {
        wanted.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        let fs = &scene.fs;
        let read = |ways: &&[Wanted]| -> Result<Vec<Self>, _> {
            let text = Text::read(fs, &ways[0].path).map_err(|error| (ways[0].path.clone(), error))?;
            let unit = |Wanted { path, switches, command }: &Wanted| Self {
                outline: Outline::of(&text.content, switches.form(path, &text.content), switches.macros()),
                path: path.clone(),
                switches: switches.clone(),
                command: command.clone(),
            };
            Ok(ways.iter().map(unit).collect())
        };
        let files: Vec<&[Wanted]> = wanted.chunk_by(|a, b| a.path == b.path).collect();
        let (mut units, mut unreadable) = (Vec::new(), Vec::new());
        for result in for_each_file(&files, read) {
            match result {
                Ok(ways) => units.extend(ways),
                Err(failure) => unreadable.push(failure),
            }
        }
        (units, unreadable)
    }

    pub fn cite(&self, line: &Line) -> Evidence {
        Evidence::quote(&self.path, line.number, &*line.text)
    }

    pub fn cite_command(&self, word: &str) -> Option<Evidence> {
        self.command.as_ref().map(|place| place.cite(word))
    }
}
