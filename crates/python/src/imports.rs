//! Follows imports from the entry point to extension modules, in the order in which Python would.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use hpcdoctor_check::Scene;
use hpcdoctor_model::Evidence;

use crate::finder::{Code, Finder, Module, may_be_built_in};
use crate::invocation::Entry;
use crate::scan::{Import, MOST_NAMES, Source, scan};
use crate::search_path::Origin;
use crate::variants;

/// PyTorch with Transformers has about 3,000.
const MOST_MODULES: usize = 50_000;
/// Python's own limit on recursion ends a chain of imports sooner.
const MOST_DEPTH: usize = 250;
/// Any larger package extends `sys.path` somewhere, for ends of its own.
const HELPER_MODULES: usize = 10;

/// How much a failure to import matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// An installed package does without it.
    Optional,
    /// The user's code imports it under a condition, in a function or under `try`.
    Guarded,
    Certain,
}

/// How a module comes to be imported.
#[derive(Clone)]
pub struct Cause {
    pub need: Need,
    /// The last line of the user's code on the way.
    pub line: Option<Rc<Evidence>>,
    /// The installed module that asks for it, unless the user's code does.
    pub importer: Option<Rc<str>>,
}

pub struct Reached {
    pub name: Rc<str>,
    /// `None` for a top-level name that is found nowhere.
    pub module: Option<Rc<Module>>,
    pub cause: Cause,
    /// The user's code names it.
    pub is_direct: bool,
    /// What its package opens just before it.
    pub preloads: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Imports {
    /// In the order of their first import.
    pub reached: Vec<Reached>,
    /// The packages that may change the search, that add to `sys.path`, and that open libraries.
    /// The user's code goes by "".
    pub path_changers: HashSet<String>,
    path_extenders: HashSet<String>,
    pub library_openers: HashSet<String>,
    pub asks_for_gpu: bool,
    /// mpi4py looks for an MPI library to choose its build by, and finds none.
    pub lacks_mpi: Option<Cause>,
    /// What could not be followed, and why.
    pub gaps: Vec<(String, String)>,
}

impl Reached {
    pub fn package(&self) -> &str {
        top_level(&self.name)
    }

    /// For this Python or another.
    pub fn is_compiled(&self) -> bool {
        self.module.as_ref().is_some_and(|module| matches!(module.code, Code::Extension(_) | Code::Foreign(_)))
    }

    pub fn extension(&self) -> Option<&Path> {
        if let Code::Extension(path) = &self.module.as_ref()?.code { Some(path) } else { None }
    }
}

impl Imports {
    pub fn of(scene: &Scene, finder: &Finder, entry: &Entry) -> Self {
        let mut walk = Walk { scene, finder, imports: Self::default(), positions: HashMap::default(), depth: 0 };
        let cause = |need| Cause { need, line: None, importer: None };
        match entry {
            Entry::Script(script) => walk.script(script, &cause(Need::Certain)),
            Entry::Code(code) => walk.run(&scan(code.as_bytes()), &File::main(None), &cause(Need::Certain)),
            Entry::Module(name) => walk.main_module(name, &cause(Need::Certain)),
            Entry::Packages(names) => names.iter().for_each(|(name, need)| _ = walk.import(name, &cause(*need))),
            Entry::Frames(frames) => walk.frames(frames, &cause(Need::Certain)),
            Entry::Unknown => {}
        }
        walk.imports
    }

    /// A package that the user's code seems to import in order to extend `sys.path`, as with `rootutils` or `findspark`.
    pub fn path_helper(&self) -> Option<&str> {
        let names = self.packages().filter(|(reached, _)| reached.is_direct).map(|(reached, _)| &*reached.name);
        let is_small = |name: &&str| self.reached.iter().filter(|it| it.package() == *name).count() <= HELPER_MODULES;
        names.filter(|name| self.path_extenders.contains(*name)).find(is_small)
    }

    /// The top-level packages that were found, apart from the standard library's.
    pub fn packages(&self) -> impl Iterator<Item = (&Reached, &Module)> {
        let found = self.reached.iter().filter_map(|reached| Some((reached, &**reached.module.as_ref()?)));
        found.filter(|(reached, module)| !reached.name.contains('.') && module.origin != Origin::Standard)
    }
}

pub fn top_level(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

struct Walk<'a> {
    scene: &'a Scene,
    finder: &'a Finder<'a>,
    imports: Imports,
    /// Indices into `reached`. `None` for what is no module, such as a function that `from` takes.
    positions: HashMap<Rc<str>, Option<usize>>,
    depth: usize,
}

/// The file whose imports are being followed.
struct File<'a> {
    path: Option<&'a Path>,
    /// Its module, unless it is the user's code.
    installed_as: Option<Rc<str>>,
    /// What one dot stands for.
    package: &'a str,
    is_main: bool,
}

impl<'a> File<'a> {
    fn main(path: Option<&'a Path>) -> Self {
        Self { path, installed_as: None, package: "", is_main: true }
    }

    fn of_module(path: &'a Path, name: &'a Rc<str>, module: &Module) -> Self {
        let parent = name.rsplit_once('.').map_or("", |(parent, _)| parent);
        let package = if module.folders.is_empty() { parent } else { name };
        let installed_as = (module.origin != Origin::Script).then(|| name.clone());
        Self { path: Some(path), installed_as, package, is_main: false }
    }

    /// `None` for an import that is not followed.
    fn need_of(&self, import: &Import) -> Option<Need> {
        let guards = import.guards;
        match &self.installed_as {
            _ if guards.only_as_main && !self.is_main => None,
            None if guards.is_conditional || guards.is_in_function || guards.tried.is_some() => Some(Need::Guarded),
            Some(_) if guards.is_in_function => None,
            Some(_) if guards.is_conditional || import.is_forgiven => Some(Need::Optional),
            _ => Some(Need::Certain),
        }
    }

    fn absolute_name(&self, module: &str) -> Option<String> {
        let rest = module.trim_start_matches('.');
        let Some(levels_up) = (module.len() - rest.len()).checked_sub(1) else { return Some(rest.into()) };
        let base = self.package.rsplitn(levels_up + 1, '.').nth(levels_up).filter(|base| !base.is_empty())?;
        Some(if rest.is_empty() { base.into() } else { format!("{base}.{rest}") })
    }
}

impl Walk<'_> {
    fn script(&mut self, path: &Path, cause: &Cause) {
        self.run_file(&File::main(Some(path)), cause);
    }

    fn main_module(&mut self, name: &str, cause: &Cause) {
        let Some(module) = self.import(name, cause) else { return };
        let name: Rc<str> = if module.folders.is_empty() { name.into() } else { format!("{name}.__main__").into() };
        if let Some(main) = self.import(&name, cause)
            && let Code::Source(path) = &main.code
        {
            self.run_file(&File { is_main: true, ..File::of_module(path, &name, &main) }, cause);
        }
    }

    fn frames(&mut self, frames: &[(PathBuf, u64)], cause: &Cause) {
        for (index, (path, line)) in frames.iter().enumerate() {
            let Ok(source) = self.finder.files.source(path) else { continue };
            let roots = self.finder.path.roots.iter();
            let places = roots.filter_map(|root| Some((path.parent()?.strip_prefix(&root.folder).ok()?, root.origin)));
            let (inside, origin) = places.min_by_key(|(inside, _)| inside.as_os_str().len()).unzip();
            let package = inside.and_then(Path::to_str).unwrap_or_default().replace('/', ".");
            let installed_as = origin.filter(|origin| *origin != Origin::Script).map(|_| package.as_str().into());
            let file = File { package: &package, installed_as, ..File::main(Some(path)) };
            // What the script had imported before decides which libraries were there already.
            for import in source.imports.iter().filter(|it| it.line == *line || (index == 0 && it.line < *line)) {
                let need = if import.line == *line { Some(Need::Certain) } else { file.need_of(import) };
                need.into_iter().for_each(|need| self.statement(import, &file, need, cause));
            }
        }
    }

    fn run_file(&mut self, file: &File, cause: &Cause) {
        let Some(path) = file.path else { return };
        match self.finder.files.source(path) {
            Ok(source) => self.run(&source, file, cause),
            Err(why) => self.imports.gaps.push((format!("what {} imports", path.display()), why)),
        }
    }

    fn run(&mut self, source: &Source, file: &File, cause: &Cause) {
        let owner = || file.installed_as.as_deref().map_or("", top_level).to_owned();
        self.imports.path_changers.extend(source.changes_path.then(owner));
        self.imports.path_extenders.extend(source.extends_path.then(owner));
        self.imports.library_openers.extend(source.opens_libraries.then(owner));
        self.imports.asks_for_gpu |= source.asks_for_gpu && file.installed_as.is_none();
        if source.is_cut_short {
            self.give_up(format!("a file imports over {MOST_NAMES} names"));
        }
        for import in &source.imports {
            if let Some(need) = file.need_of(import) {
                self.statement(import, file, need, cause);
            }
        }
    }

    fn statement(&mut self, import: &Import, file: &File, need: Need, outer: &Cause) {
        let Some(name) = file.absolute_name(&import.module) else { return };
        let own_line = file.path.filter(|_| file.installed_as.is_none()).map(|path| {
            let path = path.strip_prefix(&self.scene.cwd).unwrap_or(path);
            Rc::new(Evidence::quote(path, import.line, &*import.text).underlining(&import.module))
        });
        let line = own_line.or_else(|| outer.line.clone());
        let cause = Cause { need: need.min(outer.need), line, importer: file.installed_as.clone() };
        if self.import(&name, &cause).is_some_and(|module| !module.folders.is_empty()) {
            import.names.iter().for_each(|child| _ = self.load(&format!("{name}.{child}"), &cause));
        }
    }

    /// Imports a module after the packages above it.
    fn import(&mut self, name: &str, cause: &Cause) -> Option<Rc<Module>> {
        for (end, _) in name.match_indices('.') {
            self.load(&name[..end], cause)?;
        }
        self.load(name, cause)
    }

    /// A module is followed again when it turns out to matter more than before.
    fn load(&mut self, name: &str, cause: &Cause) -> Option<Rc<Module>> {
        let known = self.positions.get(name).copied();
        let position = known.unwrap_or_else(|| self.discover(name, cause))?;
        let reached = &mut self.imports.reached[position];
        reached.is_direct |= cause.importer.is_none();
        if known.is_some() && reached.cause.need >= cause.need {
            return reached.module.clone();
        }
        reached.cause = cause.clone();
        let (name, module) = (reached.name.clone(), reached.module.clone()?);
        match &module.code {
            Code::Source(_) if self.depth == MOST_DEPTH => self.give_up(format!("they nest over {MOST_DEPTH} deep")),
            Code::Source(path) => {
                self.depth += 1;
                self.run_file(&File::of_module(path, &name, &module), cause);
                self.depth -= 1;
            }
            _ => {}
        }
        Some(module)
    }

    fn discover(&mut self, name: &str, cause: &Cause) -> Option<usize> {
        if self.imports.reached.len() == MOST_MODULES {
            self.give_up(format!("there are over {MOST_MODULES} modules"));
            return None;
        }
        let mut preloads = Vec::new();
        let module = match name.rsplit_once('.') {
            None => self.finder.top_level(name),
            Some((parent, child)) => {
                let parent = self.imports.reached[(*self.positions.get(parent)?)?].module.clone()?;
                match variants::choose(self.scene, self.finder, name, &parent) {
                    variants::Choice::Usual => self.finder.submodule(&parent, child),
                    variants::Choice::Build(code, library) => {
                        preloads.extend(library);
                        Some(Module { code, folders: Vec::new(), ..(*parent).clone() })
                    }
                    variants::Choice::NoMpi => {
                        self.imports.lacks_mpi = Some(cause.clone());
                        return None;
                    }
                }
            }
        };
        let name: Rc<str> = name.into();
        let is_of_note = module.is_some() || !(name.contains('.') || may_be_built_in(&name));
        let position = is_of_note.then_some(self.imports.reached.len());
        self.positions.insert(name.clone(), position);
        let reached = Reached { name, module: module.map(Rc::new), cause: cause.clone(), is_direct: false, preloads };
        self.imports.reached.extend(is_of_note.then_some(reached));
        position
    }

    fn give_up(&mut self, why: String) {
        let gap = ("further imports".into(), why);
        if !self.imports.gaps.contains(&gap) {
            self.imports.gaps.push(gap);
        }
    }
}
