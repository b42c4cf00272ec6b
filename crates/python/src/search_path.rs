//! `sys.path`, as the interpreter and `site.py` would build it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashSet;
use hpcdoctor_check::Scene;
use hpcdoctor_model::Fact;

use crate::files::Files;
use crate::interpreter::Interpreter;
use crate::invocation::{Entry, Invocation};
use crate::scan::scan;

/// Parts of the lines of code in common `.pth` files, whose import hooks supply no new package.
const HARMLESS_CODE: [&str; 2] = ["import _virtualenv", "has_mfs"];
/// Lines of `.pth` files and entries of PYTHONPATH. A Spack environment has some hundreds.
const MOST_ENTRIES: usize = 5000;
/// How far a `.pth` file is followed through others, and through the modules that it imports.
const MOST_DEPTH: usize = 3;

/// Why a folder is on the path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Script,
    Variable,
    Standard,
    User,
    Site,
}

pub struct Root {
    pub folder: PathBuf,
    pub origin: Origin,
}

#[derive(Default)]
pub struct SearchPath {
    pub roots: Vec<Root>,
    /// The top-level names that editable installs map, each with the folder that holds it.
    pub editables: Vec<(String, PathBuf)>,
    /// Why Python may also look elsewhere.
    pub doubt: Option<String>,
    /// Why anything at all may be ahead of what was found.
    pub unknown_variable: Option<String>,
    /// It gives Python 3.12 and later a `distutils`.
    pub has_setuptools_hook: bool,
    /// The folders that have been added, or found not to be there.
    seen: HashSet<PathBuf>,
    entries: usize,
}

impl SearchPath {
    pub fn of(scene: &Scene, files: &Files, python: &Interpreter, invocation: &Invocation) -> Self {
        let (mut path, flags) = (Self::default(), &invocation.flags);
        let folder_of = |script: &Path| Some(scene.fs.canonicalize(script).ok()?.parent()?.to_owned());
        let first = match &invocation.entry {
            _ if flags.no_script_folder || flags.variable(scene, "PYTHONSAFEPATH").is_some() => None,
            Entry::Script(script) => folder_of(script),
            Entry::Frames(frames) => {
                let is_installed = |file: &Path| file.iter().any(|part| part.to_string_lossy().ends_with("-packages"));
                frames.iter().find(|(file, _)| !is_installed(file)).and_then(|(script, _)| folder_of(script))
            }
            Entry::Module(_) | Entry::Code(_) => Some(scene.cwd.clone()),
            Entry::Packages(_) | Entry::Unknown => None,
        };
        let own = first.into_iter().chain(flags.keeps_working_folder.then(|| scene.cwd.clone()));
        path.roots.extend(own.map(|folder| Root { folder, origin: Origin::Script }));
        for entry in flags.variable(scene, "PYTHONPATH").into_iter().flat_map(|list| list.split(':')) {
            if !path.has_room() {
                break;
            }
            path.add(files, scene.absolute(entry), Origin::Variable);
        }
        if let (Fact::Unknown(why), false) = (scene.env.fact("PYTHONPATH"), flags.no_variables) {
            path.unknown_variable = Some(format!("PYTHONPATH is not known: {why}"));
            path.doubt.clone_from(&path.unknown_variable);
        }
        let standard = python.base.join(format!("{}/python{}", python.library_folder, python.version));
        path.add(files, standard.clone(), Origin::Standard);
        path.add(files, standard.join("lib-dynload"), Origin::Standard);
        // SUSE builds keep only the compiled modules in lib64.
        path.add(files, python.base.join(format!("lib64/python{}/lib-dynload", python.version)), Origin::Standard);
        if flags.no_site {
            return path;
        }
        let own = python.venv.iter().flat_map(|venv| site_folders(python, &venv.prefix));
        own.for_each(|folder| path.add_site(files, folder, Origin::Site, 0));
        if let Some(base) = python.user_base(scene, flags) {
            path.add_site(files, base.join(format!("lib/python{}/site-packages", python.version)), Origin::User, 0);
        }
        if python.venv.as_ref().is_none_or(|venv| venv.sees_base_packages) {
            base_folders(files, python).into_iter().for_each(|folder| path.add_site(files, folder, Origin::Site, 0));
        }
        let customised = path.roots.iter().find(|root| files.listing(&root.folder).has("sitecustomize.py"));
        let customiser = customised.map(|root| root.folder.join("sitecustomize.py"));
        if let Some(file) = customiser.filter(|file| files.source(file).is_ok_and(|source| source.changes_path)) {
            path.doubt_for(&file, "changes sys.path");
        }
        path
    }

    /// The folders that packages are installed in.
    pub fn installed(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| !matches!(root.origin, Origin::Script | Origin::Standard))
    }

    fn doubt_for(&mut self, file: &Path, what: &str) {
        self.doubt.get_or_insert_with(|| format!("{} {what}", file.display()));
    }

    /// Counts one more entry.
    fn has_room(&mut self) -> bool {
        self.entries += 1;
        if self.entries == MOST_ENTRIES + 1 {
            self.doubt = Some(format!("only the first {MOST_ENTRIES} entries of PYTHONPATH and .pth files are read"));
        }
        self.entries <= MOST_ENTRIES
    }

    fn add(&mut self, files: &Files, folder: PathBuf, origin: Origin) {
        if !self.seen.insert(folder.clone()) {
            return;
        }
        if files.listing(&folder).names().next().is_some() {
            self.roots.push(Root { folder, origin });
        } else if folder.extension().is_some_and(|ending| ending == "zip" || ending == "egg" || ending == "whl") {
            self.doubt_for(&folder, "is an archive, which is not read");
        }
    }

    /// `depth` counts the `.pth` files that led here.
    fn add_site(&mut self, files: &Files, folder: PathBuf, origin: Origin, depth: usize) {
        self.add(files, folder.clone(), origin);
        let listing = files.listing(&folder);
        for name in listing.names().filter(|name| name.ends_with(".pth") && !name.starts_with('.')) {
            let (file, is_read) = (folder.join(name), |line: &&str| !line.is_empty() && !line.starts_with('#'));
            // Folders may add each other.
            let text = if self.seen.insert(file.clone()) { files.fs.read_text(&file).ok() } else { None };
            for line in text.iter().flat_map(|text| text.lines()).map(str::trim_end).filter(is_read) {
                if !self.has_room() {
                    return;
                } else if line.starts_with("import ") || line.starts_with("import\t") {
                    self.read_code(files, &file, line, origin, depth);
                } else {
                    self.add(files, folder.join(line).components().collect(), origin);
                }
            }
        }
    }

    /// Understands `site.addsitedir("/folder")`, and setuptools' hook and the finders of its editable installs.
    fn read_code(&mut self, files: &Files, file: &Path, line: &str, origin: Origin, depth: usize) {
        let added =
            line.split_once("addsitedir(").filter(|(_, rest)| rest.starts_with("'/") || rest.starts_with("\"/"));
        let finder = line["import ".len()..].split(';').next().filter(|name| name.starts_with("__editable__"));
        let finder = finder.and_then(|name| files.fs.read_text(&file.with_file_name(format!("{name}.py"))).ok());
        if let Some(folder) = added.and_then(|(_, rest)| quoted(rest).next()).filter(|_| depth < MOST_DEPTH) {
            self.add_site(files, folder.into(), origin, depth + 1);
        } else if line.contains("_distutils_hack") {
            self.has_setuptools_hook = true;
        } else if let Some(mapping) = finder.iter().flat_map(|text| text.lines()).find(|it| it.starts_with("MAPPING")) {
            for [name, target] in Vec::from_iter(quoted(mapping)).as_chunks().0 {
                match Path::new(target).parent().filter(|_| Path::new(target).ends_with(name)) {
                    Some(folder) => self.editables.push(((*name).into(), folder.into())),
                    None => self.doubt_for(file, "maps a package to a folder of another name"),
                }
            }
        } else if !HARMLESS_CODE.iter().any(|known| line.contains(known)) && may_change_path(files, file, line) {
            self.doubt_for(file, "runs code that may add to the search");
        }
    }
}

/// By the line itself, or by the modules beside the `.pth` file that it leads to.
fn may_change_path(files: &Files, file: &Path, line: &str) -> bool {
    let (mut level, mut seen) = (vec![Rc::new(scan(line.as_bytes()))], HashSet::default());
    for _ in 0..MOST_DEPTH {
        if level.iter().any(|source| source.changes_path) {
            return true;
        }
        let names = level.iter().flat_map(|source| &source.imports).map(|import| import.module.replace('.', "/"));
        let places = names
            .filter(|name| !name.starts_with('/') && seen.insert(name.clone()))
            .map(|name| file.with_file_name(name));
        let paths = places.flat_map(|place| [place.with_extension("py"), place.join("__init__.py")]);
        level = paths.filter_map(|path| files.source(&path).ok()).collect();
    }
    false
}

/// The contents of the string literals in a line.
pub fn quoted(line: &str) -> impl Iterator<Item = &str> {
    line.split(['\'', '"']).skip(1).step_by(2)
}

fn site_folders(python: &Interpreter, prefix: &Path) -> Vec<PathBuf> {
    let mut names = vec![python.library_folder, "lib"];
    names.dedup();
    names.iter().map(|name| prefix.join(format!("{name}/python{}/site-packages", python.version))).collect()
}

/// Distributions patch `site.py`: Debian to `dist-packages`, the others to look in /usr/local first.
fn base_folders(files: &Files, python: &Interpreter) -> Vec<PathBuf> {
    let (base, version) = (&python.base, &python.version);
    if base != Path::new("/usr") {
        site_folders(python, base)
    } else if files.fs.exists(Path::new("/etc/debian_version")) {
        let folders = [format!("local/lib/python{version}"), "lib/python3".into(), format!("lib/python{version}")];
        folders.map(|folder| base.join(folder).join("dist-packages")).into()
    } else {
        [site_folders(python, &base.join("local")), site_folders(python, base)].concat()
    }
}
