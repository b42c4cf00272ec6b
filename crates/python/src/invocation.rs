//! From a command line to the interpreter that it starts, and the code that this runs.

use std::path::{Path, PathBuf};

use hpcdoctor_check::Scene;
use hpcdoctor_model::text::file_name;

use crate::imports::Need;

/// Linux reads no more of a `#!` line.
const HEAD_BYTES: u64 = 256;
/// Commands and modules that run the script or module among their arguments.
const RUNNERS: [&str; 3] = ["torchrun", "deepspeed", "accelerate"];
const RUNNING_MODULES: [&str; 8] = [
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "mpi4py",
    "mpi4py.run",
    "mpi4py.futures",
    "cProfile",
    "pdb",
];

#[derive(Clone)]
pub struct Invocation {
    pub interpreter: PathBuf,
    pub flags: Flags,
    pub entry: Entry,
}

#[derive(Clone, Default)]
pub struct Flags {
    /// `-E`
    pub no_variables: bool,
    /// `-s`
    pub no_user_site: bool,
    /// `-S`
    pub no_site: bool,
    /// `-P`
    pub no_script_folder: bool,
    /// `-m cProfile`, which leaves the working folder behind the script's own.
    pub keeps_working_folder: bool,
}

#[derive(Clone)]
pub enum Entry {
    Script(PathBuf),
    Module(String),
    Code(String),
    /// Installed modules, imported with no script.
    Packages(Vec<(String, Need)>),
    /// The files and lines of a traceback, outermost first. Their imports are known to have run.
    Frames(Vec<(PathBuf, u64)>),
    /// Standard input, or nothing that imports.
    Unknown,
}

impl Flags {
    /// One of Python's own variables, for which empty means unset.
    pub fn variable<'a>(&self, scene: &'a Scene, name: &str) -> Option<&'a str> {
        scene.env.get(name).filter(|value| !self.no_variables && !value.is_empty())
    }
}

impl Invocation {
    pub fn new(interpreter: &Path, entry: Entry) -> Self {
        Self { interpreter: interpreter.into(), flags: Flags::default(), entry }
    }

    /// With the interpreter that the shell has on its `PATH`.
    pub fn in_shell(scene: &Scene, entry: Entry) -> Option<Self> {
        let mut folders = scene.env.list("PATH").chain(["/usr/bin"]);
        let found = folders.find_map(|folder| interpreter_in(scene, &scene.absolute(folder)))?;
        Some(Self::new(&found, entry))
    }

    /// `program` is the file that `words[0]` runs. `None` if that is not Python.
    pub fn of_command(scene: &Scene, program: Option<&Path>, words: &[String]) -> Option<Self> {
        let program = &program.map(Path::to_owned).or_else(|| scene.which(words.first()?))?;
        let arguments: Vec<&str> = words.get(1..)?.iter().map(String::as_str).collect();
        let name = program.file_name()?.to_str()?;
        if is_interpreter(name) {
            return Some(Self::of_arguments(scene, program, &arguments));
        }
        let mut invocation = Self::of_script(scene, program)?;
        if RUNNERS.contains(&name) {
            invocation.entry = entry_among(scene, &arguments);
        }
        Some(invocation)
    }

    /// A script as its `#!` line starts it.
    pub fn of_script(scene: &Scene, script: &Path) -> Option<Self> {
        let head = scene.fs.open(script).ok()?.head(HEAD_BYTES).ok()?;
        let words = python_line(&head)?;
        let interpreter = if words[0].contains('/') { scene.absolute(words[0]) } else { scene.which(words[0])? };
        Some(Self { entry: Entry::Script(script.into()), ..Self::of_arguments(scene, &interpreter, &words[1..]) })
    }

    fn of_arguments(scene: &Scene, interpreter: &Path, arguments: &[&str]) -> Self {
        let (mut invocation, mut words) = (Self::new(interpreter, Entry::Unknown), arguments.iter().copied());
        while let Some(word) = words.next().filter(|word| *word != "-") {
            let Some(letters) = word.strip_prefix('-') else {
                let path = scene.absolute(word);
                invocation.entry =
                    Entry::Script(if scene.fs.is_folder(&path) { path.join("__main__.py") } else { path });
                break;
            };
            let flags = &mut invocation.flags;
            for (index, letter) in letters.char_indices().take_while(|_| !letters.starts_with('-')) {
                flags.no_variables |= matches!(letter, 'E' | 'I');
                flags.no_user_site |= matches!(letter, 's' | 'I');
                flags.no_script_folder |= matches!(letter, 'P' | 'I');
                flags.no_site |= letter == 'S';
                if !"cmWX".contains(letter) {
                    continue;
                }
                let value = Some(&letters[index + 1..]).filter(|rest| !rest.is_empty()).or_else(|| words.next());
                flags.keeps_working_folder = value == Some("cProfile");
                invocation.entry = match (letter, value.unwrap_or_default()) {
                    ('c', code) => Entry::Code(code.into()),
                    ('m', module) if RUNNING_MODULES.contains(&module) => entry_among(scene, &Vec::from_iter(words)),
                    ('m', module) => Entry::Module(module.into()),
                    _ => break,
                };
                return invocation;
            }
        }
        invocation
    }
}

/// Runners have dozens of options, so their script is told by its name.
fn entry_among(scene: &Scene, arguments: &[&str]) -> Entry {
    let mut takes_module = false;
    for (index, word) in arguments.iter().enumerate() {
        let is_value = index > 0 && arguments[index - 1].starts_with("--") && arguments[index - 1] != "--module";
        let is_value = is_value && !arguments[index - 1].contains('=');
        match *word {
            "--no-python" | "--no_python" => break,
            "-m" | "--module" => takes_module = true,
            _ if word.starts_with('-') => {}
            _ if word.ends_with(".py") => return Entry::Script(scene.absolute(word)),
            _ if takes_module && !is_value => return Entry::Module((*word).into()),
            _ => {}
        }
    }
    Entry::Unknown
}

pub fn interpreter_in(scene: &Scene, folder: &Path) -> Option<PathBuf> {
    ["python3", "python"].map(|name| folder.join(name)).into_iter().find(|path| scene.fs.exists(path))
}

/// Whether a command of this name runs the Python code that its arguments name.
pub fn is_python_command(name: &str) -> bool {
    is_interpreter(name) || RUNNERS.contains(&name)
}

/// `python`, `python3` or `python3.13t`, but not `python3-config`.
fn is_interpreter(name: &str) -> bool {
    let version = name.strip_prefix("python").map(|version| version.trim_end_matches(['m', 't']));
    version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// The interpreter and options of a `#!` line that names Python.
pub fn python_line(head: &[u8]) -> Option<Vec<&str>> {
    let mut lines = head.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').map(|line| str::from_utf8(line).ok());
    let first = lines.next()??;
    // pip and conda write this where the interpreter's path is too long for the first line.
    let line = lines.next().flatten().and_then(|second| second.strip_prefix("'''exec' ")).unwrap_or(first);
    let mut words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let interpreter = words.find(|word| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('='))?;
    let options = words.take_while(|word| word.starts_with('-'));
    is_interpreter(file_name(interpreter)).then(|| [interpreter].into_iter().chain(options).collect())
}
