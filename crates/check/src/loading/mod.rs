//! The loader's rules: what is missing from a process, what is there twice, and what would cure it.

mod confirm;
mod duplicates;
mod folding;
mod libraries;
mod near_miss;
mod partial;
mod places;
mod remedies;
mod shadowing;
mod symbols;

use std::path::Path;

pub use confirm::confirm_loader_failure;
pub use duplicates::{mpi_family, mpi_family_of_soname};
pub(crate) use folding::FEWEST_FOLDED;
pub use folding::fold_missing_libraries;
use hpcdoctor_elf::{Elf, Loaded, Process, Symbol, Unbound, Via};
use hpcdoctor_model::{Fact, Finding, Report};
pub(crate) use libraries::ignored_preloads;
pub use partial::is_partial_tree;
pub(crate) use partial::lacks_only_runtimes;
pub(crate) use remedies::add_remedies;

use crate::Scene;

pub(crate) struct Fault<'a> {
    pub finding: Finding,
    /// Equal for the faults of different programs that have one cause.
    pub cause: String,
    /// What the loader's own message could name: libraries, symbols and versions.
    names: Vec<String>,
    lack: Option<Lack<'a>>,
}

/// What another library would have to provide.
#[derive(Clone)]
enum Lack<'a> {
    Library { name: &'a str, requester: usize, is_absent: bool },
    Version { library: usize, version: &'a [u8] },
    Symbol(Symbol<'a>),
}

impl Lack<'_> {
    fn is_met_by(&self, elf: &Elf) -> bool {
        match self {
            Lack::Library { .. } => true,
            Lack::Version { version, .. } => elf.defines_version(version),
            Lack::Symbol(symbol) => elf.satisfies(symbol),
        }
    }

    /// The loaded libraries of which a namesake might meet it.
    fn suspects<'p>(&self, process: &'p Process) -> impl Iterator<Item = usize> + use<'p> {
        let only = match self {
            Lack::Library { .. } => Some(usize::MAX),
            Lack::Version { library, .. } => Some(*library),
            Lack::Symbol(_) => None,
        };
        let libraries = process.scope().filter(|(_, loaded)| loaded.requester.is_some()).map(|(index, _)| index);
        libraries.filter(move |index| only.is_none_or(|only| only == *index))
    }
}

impl<'a> Fault<'a> {
    fn new(finding: Finding, subject: &str, names: Vec<String>, lack: Lack<'a>) -> Self {
        Self { cause: format!("{} {subject}", finding.rule), finding, names, lack: Some(lack) }
    }

    /// The name of the library, if the fault is that none was found.
    pub fn absent_library(&self) -> Option<&str> {
        if let Some(Lack::Library { name, is_absent: true, .. }) = self.lack { Some(name) } else { None }
    }
}

impl From<Finding> for Fault<'_> {
    fn from(finding: Finding) -> Self {
        Self { cause: format!("{} {}", finding.rule, finding.title), finding, names: Vec::new(), lack: None }
    }
}

/// What cannot be judged is noted in `report`.
pub(crate) fn faults<'a>(scene: &Scene, process: &'a Process, report: &mut Report) -> Vec<Fault<'a>> {
    if let Some(why) = beyond_the_model(scene, process) {
        report.leave_unchecked("libraries and symbols", why);
        return Vec::new();
    }
    let mut faults =
        if scene.is_partial { partial::faults(scene, process, report) } else { libraries::faults(scene, process) };
    if !scene.is_partial && process.interpreter_fault.is_none() {
        let unbound = unbound_in_spite_of_libraries(process).unwrap_or_else(|| {
            if !faults.iter().any(|fault| fault.finding.is_error()) {
                report
                    .leave_unchecked("symbols", "any may be in a library that is missing here; check where it is not");
            }
            Vec::new()
        });
        faults.extend(symbols::faults(scene, process, unbound, report));
    }
    if let Some(why) = (!faults.is_empty()).then(|| doubt(scene, process)).flatten() {
        faults.iter().for_each(|fault| {
            report.leave_unchecked(format!("whether it holds there that {}", fault.finding.title), &why)
        });
        faults.clear();
    }
    faults.extend(duplicates::findings(scene, process).into_iter().map(Fault::from));
    faults
}

/// Without all of its libraries, a process lacks symbols as a matter of course. Only a driver's are known by name.
fn unbound_in_spite_of_libraries(process: &Process) -> Option<Vec<Unbound<'_>>> {
    let prefixes =
        process.unmet.iter().map(|unmet| libraries::driver_prefix(&unmet.name)).collect::<Option<Vec<_>>>()?;
    let mut unbound = process.unbound();
    unbound.retain(|missing| !prefixes.iter().any(|prefix| missing.symbol.name.starts_with(prefix.as_bytes())));
    Some(unbound)
}

fn beyond_the_model(scene: &Scene, process: &Process) -> Option<String> {
    let elf = &process.program().elf;
    let has_loader = process.objects.iter().any(|loaded| loaded.via == Via::Interpreter);
    if !process.uses_glibc() && (process.interpreter_fault.is_none() || scene.is_partial) {
        return Some("the program's loader is not glibc's, which is the one that is modelled".into());
    }
    // A cross compiler's libraries, for one. A program that cannot start is a finding.
    (!elf.is_started() && !has_loader && scene.fs.is_host()).then(|| {
        format!(
            "this machine has no loader for {} libraries; pass the --root or --snapshot of one that has",
            elf.architecture
        )
    })
}

/// Why the search that we made may not be the one that the program will make.
fn doubt(scene: &Scene, process: &Process) -> Option<String> {
    let unknown = ["LD_LIBRARY_PATH", "LD_PRELOAD"].into_iter().find_map(|name| match scene.env.fact(name) {
        Fact::Unknown(why) => Some(format!("{name} is not known: {why}")),
        _ => None,
    });
    // What is closed to us may be open to them.
    let is_hidden = |folder| scene.fs.read_dir(&scene.absolute(folder)).is_err();
    let lacks_folders = || scene.env.list("LD_LIBRARY_PATH").any(is_hidden);
    let own = process.objects.iter().flat_map(Loaded::own_folders).filter_map(Path::to_str);
    let mut folders = own.chain(scene.env.list("LD_LIBRARY_PATH")).chain(scene.env.list("LD_PRELOAD"));
    let garbled = folders.find(|folder| folder.contains(char::REPLACEMENT_CHARACTER));
    let garbled = garbled.map(|folder| format!("{folder} is not UTF-8, and was not searched; `ldd -r` can tell"));
    unknown.or(garbled).or_else(|| scene.elsewhere.clone().filter(|_| lacks_folders()))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn is_system_file(process: &Process, path: &Path) -> bool {
    process.default_folders().any(|folder| path.parent() == Some(folder))
}
