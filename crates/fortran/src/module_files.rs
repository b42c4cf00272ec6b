//! `.mod` files that another compiler wrote.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Compiler, Family};
use hpcdoctor_fs::Fs;
use hpcdoctor_model::{Confidence, Evidence, Facts, Finding, Report, Severity};

use crate::unit::{MOST_CITED, Unit};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Writer {
    /// With the version of its format.
    Gfortran(u64),
    LlvmFlang,
    /// Also NVIDIA's, from which it descends.
    ClassicFlang,
    /// Cray's and Intel's formats are not published.
    Other,
    /// Of no compiler that is known.
    Text,
}

impl Writer {
    fn of(fs: &Fs, path: &Path) -> Option<Self> {
        let file = fs.open(path).ok()?;
        let mut head = file.head(64).ok().filter(|head| !head.is_empty())?;
        if head.starts_with(b"\x1f\x8b") {
            head.clear();
            flate2::read::GzDecoder::new(file.reader(0)).take(64).read_to_end(&mut head).ok()?;
        }
        let head = String::from_utf8_lossy(&head);
        Some(match head.strip_prefix("GFORTRAN module version '") {
            Some(rest) => Self::Gfortran(rest.split('\'').next()?.parse().ok()?),
            None if head.trim_start_matches('\u{feff}').starts_with("!mod$ v") => Self::LlvmFlang,
            None if head.starts_with('V') && head.get(3..).is_some_and(|rest| rest.starts_with(" :0x")) => {
                Self::ClassicFlang
            }
            // LAMMPS, NEURON, Go and Linux have text files of that ending.
            None if head.contains(|c: char| c.is_control() && !c.is_whitespace()) => Self::Other,
            None => Self::Text,
        })
    }

    fn is_foreign_to(self, compiler: &Compiler) -> bool {
        match (self, compiler.family) {
            (Self::Gfortran(format), Family::Gnu) => match compiler.version.as_ref().map(|version| version.major()) {
                Some(5..=7) => format != 14,
                Some(8..=14) => format != 15,
                Some(15..) => format < 15,
                _ => false,
            },
            (_, Family::Gnu) | (Self::Gfortran(_), _) => true,
            (Self::LlvmFlang, family) => family != Family::Llvm,
            (Self::ClassicFlang, family) => !matches!(family, Family::Llvm | Family::Nvidia),
            (Self::Other | Self::Text, _) => false,
        }
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gfortran(..14) => "gfortran 4",
            Self::Gfortran(14) => "gfortran 5 to 7",
            Self::Gfortran(15) => "gfortran 8 to 14",
            Self::Gfortran(_) => "gfortran 15 or later",
            Self::LlvmFlang => "LLVM Flang",
            Self::ClassicFlang => "nvfortran or classic Flang",
            Self::Other | Self::Text => "another compiler",
        })
    }
}

/// Lists each folder once, and opens each module file once.
struct Folders<'a> {
    fs: &'a Fs,
    modules: HashMap<OsString, Arc<HashMap<String, PathBuf>>>,
    writers: HashMap<PathBuf, Option<Writer>>,
}

impl Folders<'_> {
    fn modules(&mut self, folder: PathBuf) -> Arc<HashMap<String, PathBuf>> {
        let list = |folder: &OsString| {
            let folder = Path::new(folder);
            let files = self.fs.names_in(folder).into_iter();
            Arc::new(
                files.filter_map(|file| Some((file.strip_suffix(".mod")?.to_owned(), folder.join(&file)))).collect(),
            )
        };
        self.modules.entry(folder.into()).or_insert_with_key(list).clone()
    }

    fn writer(&mut self, path: &Path) -> Option<Writer> {
        *self.writers.entry(path.into()).or_insert_with(|| Writer::of(self.fs, path))
    }
}

/// Where the compiler writes the modules that a source defines.
fn output_folder(unit: &Unit) -> Option<PathBuf> {
    let options = unit.switches.options.as_ref()?;
    Some(options.folders(&["-J", "-module", "-module-dir"]).pop().unwrap_or_else(|| options.folder.clone()))
}

pub fn check(scene: &Scene, units: &[Unit], report: &mut Report) {
    let mut folders = Folders { fs: &scene.fs, modules: HashMap::new(), writers: HashMap::new() };
    let defined =
        units.iter().flat_map(|unit| unit.outline.defines.iter().map(move |name| (name.as_str(), output_folder(unit))));
    let defined: HashSet<(&str, Option<PathBuf>)> = defined.collect();
    let mut searches = HashMap::new();
    // By folder, since that is what the user has to replace.
    let mut faults: BTreeMap<PathBuf, (Facts, bool, Vec<Evidence>)> = BTreeMap::new();
    for unit in units.iter().filter(|unit| !unit.outline.uses.is_empty()) {
        let Some(compiler) = &unit.switches.compiler else { continue };
        let search: &Vec<_> = searches.entry((Arc::as_ptr(&unit.switches), unit.path.parent())).or_insert_with(|| {
            let options = unit.switches.options.as_ref();
            let beside = unit
                .path
                .parent()
                .filter(|_| options.is_none() || compiler.family == Family::Gnu)
                .map(Path::to_path_buf);
            let named =
                options.map(|options| options.folders(&["-I", "-J", "-module", "-module-dir"])).unwrap_or_default();
            let order = options.map(|options| options.folder.clone()).into_iter().chain(beside).chain(named);
            order.map(|folder| folders.modules(folder)).filter(|modules| !modules.is_empty()).collect()
        });
        let mut uses: Vec<_> = unit
            .outline
            .uses
            .iter()
            .filter(|(name, _)| !search.is_empty() && !unit.outline.defines.contains(*name))
            .collect();
        uses.sort_by_key(|(_, line)| line.number);
        for (name, line) in uses {
            // CCE writes names in capitals, and prefers them.
            let capitals = (compiler.family == Family::Cray).then(|| name.to_uppercase());
            let find = |modules: &Arc<HashMap<String, PathBuf>>| {
                capitals.iter().chain([name]).find_map(|name| modules.get(name).cloned())
            };
            let Some(file) = search.iter().find_map(find) else { continue };
            let Some(writer) = folders.writer(&file).filter(|writer| writer.is_foreign_to(compiler)) else { continue };
            let folder = file.parent().unwrap_or(&file).to_path_buf();
            let is_built_here = defined.contains(&(name.as_str(), Some(folder.clone())));
            let values =
                Facts::default().with("file", file.display()).with("writer", writer).with("compiler", compiler);
            let (_, is_sure, cited) = faults.entry(folder).or_insert((values, false, Vec::new()));
            // A leftover of this very build is replaced only if its source is compiled again.
            *is_sure |= unit.switches.options.is_some() && !is_built_here;
            if cited.len() < MOST_CITED {
                cited.push(unit.cite(line).labelled(format!("reads {}", file.display())));
            }
        }
    }
    for (values, is_sure, cited) in faults.into_values() {
        let mut finding = scene.catalog.finding("compiler/module-file-of-other-compiler", &values).citing(cited);
        if !is_sure {
            (finding.severity, finding.confidence) = (Severity::Warning, Confidence::Likely);
        }
        report.add(finding);
    }
}

/// Module files in `folders` that `compiler` cannot read, whether or not a source is known to use them.
pub fn check_leftovers(scene: &Scene, folders: &[PathBuf], compiler: &Compiler) -> Option<Finding> {
    let in_folder = |folder: &PathBuf| {
        scene
            .fs
            .names_in(folder)
            .into_iter()
            .filter(|name| name.ends_with(".mod"))
            .map(|name| folder.join(name))
            .collect::<Vec<_>>()
    };
    let written = folders.iter().flat_map(in_folder).filter_map(|file| Some((Writer::of(&scene.fs, &file)?, file)));
    let foreign: Vec<_> = written
        .filter(|(writer, _)| *writer != Writer::Text && writer.is_foreign_to(compiler))
        .take(MOST_CITED)
        .collect();
    let (writer, file) = foreign.first()?;
    let values = Facts::default().with("file", file.display()).with("writer", writer).with("compiler", compiler);
    let cited =
        foreign.iter().map(|(writer, file)| Evidence::about(file, format!("{} is from {writer}", file.display())));
    let finding = scene.catalog.finding("compiler/module-file-of-other-compiler", &values).citing(cited);
    Some(Finding { severity: Severity::Warning, confidence: Confidence::Likely, ..finding })
}
