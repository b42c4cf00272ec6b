//! Shell commands, sorted into compilations, archives and links.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::file_name;

use crate::shell::commands;
use crate::{Options, Place, is_fortran, is_object, is_source, normal, without_launchers, words};

/// For the distinct commands of one build. Each word counts with what its string takes.
const MOST_HELD_BYTES: usize = 384 << 20;
const BYTES_OF_A_STRING: usize = 48;
/// With any of these the output is no program or library. The last four are nvcc's.
const STOP_BEFORE_LINKING: [&str; 7] = ["-c", "-S", "--compile", "-dc", "--device-c", "-dw", "--device-w"];

pub struct Compilation {
    pub options: Arc<Options>,
    pub source: PathBuf,
    pub object: Option<PathBuf>,
    pub place: Place,
}

pub struct Link {
    /// Order matters on a link line, so here the flags include the inputs.
    pub options: Options,
    pub output: PathBuf,
    pub place: Place,
}

impl Link {
    pub fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        self.options.flags.iter().filter(|word| is_object(word)).map(|word| normal(&self.options.folder, word))
    }
}

#[derive(Default)]
pub struct Steps {
    pub compilations: Vec<Compilation>,
    pub links: Vec<Link>,
    /// The members of each static library.
    pub archives: HashMap<PathBuf, Vec<PathBuf>>,
    /// The index of one compilation for each distinct set of options.
    distinct: Vec<usize>,
    /// By the hash of their words.
    shared: foldhash::HashMap<u64, Arc<Options>>,
    responses: HashMap<PathBuf, Vec<String>>,
    held_bytes: usize,
}

impl Steps {
    pub fn distinct(&self) -> impl Iterator<Item = &Compilation> {
        self.distinct.iter().map(|&index| &self.compilations[index])
    }

    /// Past the limit, further commands are not taken in.
    pub fn within_limit(&self) -> Result<()> {
        ensure!(
            self.held_bytes <= MOST_HELD_BYTES,
            "its commands take more than the limit of {} MiB; check a part of the build",
            MOST_HELD_BYTES >> 20
        );
        Ok(())
    }

    /// Counts words that are about to be kept, and says whether there is room.
    fn hold<S: AsRef<str>>(&mut self, words: &[S], more_each: usize) -> bool {
        self.held_bytes += words.iter().map(|word| word.as_ref().len() + more_each + BYTES_OF_A_STRING).sum::<usize>();
        self.held_bytes <= MOST_HELD_BYTES
    }

    /// Takes in a line of one or more commands. Those that neither compile nor link are passed over.
    pub fn add_line(&mut self, fs: &Fs, line: &str, folder: &Path, place: &Place) {
        let mut folder = Cow::Borrowed(folder);
        for command in commands(line) {
            match &words(command)[..] {
                [cd, to] if cd == "cd" => folder = normal(&folder, to).into(),
                command => self.add_command(fs, command, &folder, None, place),
            }
        }
    }

    /// `source` is given where the record names it.
    pub(crate) fn add_command(
        &mut self,
        fs: &Fs,
        words: &[Cow<str>],
        folder: &Path,
        source: Option<&str>,
        place: &Place,
    ) {
        if self.held_bytes > MOST_HELD_BYTES {
            return;
        }
        let words = self.with_response_files(fs, words, folder);
        let Some((program, arguments)) = without_launchers(&words).split_first() else { return };
        let name = file_name(program);
        let in_folder = folder.as_os_str().len();
        if matches!(name, "echo" | "printf") {
            return;
        }
        if name.split('-').any(|part| part == "ar") && self.hold(arguments, in_folder) {
            let mut files = arguments.iter().filter(|word| is_object(word)).map(|word| normal(folder, word));
            if let Some(archive) = files.next() {
                self.archives.entry(archive).or_default().extend(files);
            }
            return;
        }
        let (mut flags, mut sources, mut output) = (Vec::with_capacity(arguments.len()), Vec::new(), None);
        let mut rest = arguments.iter().map(|word| &**word);
        while let Some(word) = rest.next() {
            match word {
                "-o" => output = rest.next(),
                "-MF" | "-MT" | "-MQ" => _ = rest.next(),
                _ if Some(word) == source || is_source(word) => sources.push(word),
                _ => flags.push(word),
            }
        }
        // Ninja's Fortran goes in two steps, of which the first has the real source and all the flags.
        let preprocesses = flags.iter().any(|flag| matches!(*flag, "-E" | "-eP"));
        sources.retain(|source| !source.contains("-pp.f") && (!preprocesses || is_fortran(Path::new(source))));
        let only_compiles = preprocesses || source.is_some() || flags.iter().any(|it| STOP_BEFORE_LINKING.contains(it));
        if !only_compiles && (output.is_none() || (sources.is_empty() && !flags.iter().any(|word| is_object(word)))) {
            return;
        }
        let options = |flags: &[&str]| Options {
            program: program.to_string(),
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            folder: folder.into(),
        };
        let sources = source.map_or(sources, |source| vec![source]);
        let key = self.shared.hasher().hash_one((folder.as_os_str(), program, &flags));
        let is_new = !sources.is_empty() && !self.shared.contains_key(&key);
        let per_source = 2 * in_folder + output.map_or(0, str::len) + size_of::<Compilation>();
        if !self.hold(&sources, per_source) || (is_new || !only_compiles) && !self.hold(&flags, 0) {
            return;
        }
        if is_new {
            self.distinct.push(self.compilations.len());
            self.shared.insert(key, Arc::new(options(&flags)));
        }
        self.compilations.extend(sources.iter().map(|source| Compilation {
            options: self.shared[&key].clone(),
            source: normal(folder, source),
            object: output.filter(|_| only_compiles).map(|object| normal(folder, object)),
            place: place.clone(),
        }));
        if let Some(output) = output.filter(|_| !only_compiles) {
            self.links.push(Link { options: options(&flags), output: normal(folder, output), place: place.clone() });
        }
    }

    /// Replaces each `@FILE` that can be read with the words in it.
    fn with_response_files<'a>(
        &mut self,
        fs: &Fs,
        given: &'a [Cow<'a, str>],
        folder: &Path,
    ) -> Cow<'a, [Cow<'a, str>]> {
        if !given.iter().any(|word| word.starts_with('@')) {
            return given.into();
        }
        let (mut all, mut bytes) = (Vec::new(), 0);
        for word in given {
            let Some(file) = word.strip_prefix('@') else {
                all.push(word.clone());
                continue;
            };
            let read = |path: &PathBuf| {
                fs.read_text(path).ok().and_then(|text| shlex::split(&text)).unwrap_or_else(|| vec![word.to_string()])
            };
            let inside = self.responses.entry(normal(folder, file)).or_insert_with_key(read);
            bytes += inside.iter().map(|word| word.len() + BYTES_OF_A_STRING).sum::<usize>();
            if bytes > MOST_HELD_BYTES / 4 {
                self.held_bytes = MOST_HELD_BYTES + 1;
                return Vec::new().into();
            }
            all.extend(inside.iter().cloned().map(Cow::Owned));
        }
        all.into()
    }
}
