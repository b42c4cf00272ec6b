//! Finds the site's module tool, and starts it.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::Env;
use hpcdoctor_model::text::file_name;
use hpcdoctor_process::Finished;
use rustix::fs::{MemfdFlags, memfd_create};

/// Lmod searches the whole site before it says that a module is unknown.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Where packages put the tool, for a shell that has a `MODULEPATH` but never ran the tool's start-up file.
const USUAL_PLACES: [&str; 5] = [
    "/opt/cray/pe/lmod/lmod/libexec/lmod",
    "/usr/share/lmod/lmod/libexec/lmod",
    "/usr/share/Modules/libexec/modulecmd.tcl",
    "/usr/lib/x86_64-linux-gnu/modulecmd.tcl",
    "/usr/lib/aarch64-linux-gnu/modulecmd.tcl",
];

/// Plain English messages. Lmod saves a user's cache only when making it took longer than its "short time".
const SETTINGS: [(&str, &str); 10] = [
    ("LANG", "C.UTF-8"),
    ("LMOD_LANG", "en"),
    ("LMOD_COLORIZE", "no"),
    ("LMOD_PAGER", "none"),
    ("LMOD_REDIRECT", "no"),
    ("LMOD_SHORT_TIME", "1000000000"),
    ("LMOD_TERM_WIDTH", "10000"),
    ("MODULES_COLOR", "never"),
    ("MODULES_PAGER", "cat"),
    ("MODULES_VERBOSITY", "normal"),
];

/// These would silence or garble what is read, or make Lmod start programs to measure the terminal.
const LEFT_OUT: [&str; 4] = ["LMOD_QUIET", "LC_ALL", "LC_CTYPE", "TERM"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Lmod,
    EnvironmentModules,
}

pub(crate) struct Tool {
    pub flavor: Flavor,
    pub program: PathBuf,
    search_path: String,
}

impl Tool {
    pub fn find(starting: &Env) -> Option<Self> {
        let host = Fs::host();
        let search_path = starting.list("PATH").filter(|folder| folder.starts_with('/'));
        let search_path = search_path.chain(["/usr/bin", "/bin"]).collect::<Vec<_>>().join(":");
        let mut named = ["LMOD_CMD", "MODULES_CMD"];
        if starting.get("BASH_FUNC__module_raw%%").is_some() && starting.get("_ModuleTable001_").is_none() {
            named.reverse();
        }
        let named = named.into_iter().filter_map(|name| starting.get(name)).map(PathBuf::from);
        let in_home = ["libexec/lmod", "libexec/modulecmd.tcl", "bin/modulecmd"]
            .into_iter()
            .filter_map(|inside| Some(Path::new(starting.get("MODULESHOME")?).join(inside)));
        let unnamed = starting.list("MODULEPATH").take(1).flat_map(|_| {
            host.which("modulecmd", &search_path, Path::new("/")).into_iter().chain(USUAL_PLACES.map(PathBuf::from))
        });
        let program = named.chain(in_home).chain(unnamed).find(|path| path.is_absolute() && host.exists(path))?;
        let is_lmod = program.ends_with("lmod") || starting.get("LMOD_CMD").is_some_and(|lmod| program == *lmod);
        Some(Self { flavor: if is_lmod { Flavor::Lmod } else { Flavor::EnvironmentModules }, program, search_path })
    }

    /// The interpreter of the tool itself if it is of this language, or else the one on the starting `PATH`.
    pub fn interpreter(&self, language: &str) -> Option<PathBuf> {
        let host = Fs::host();
        let head = host.open(&self.program).and_then(|file| file.head(256)).unwrap_or_default();
        let head = String::from_utf8_lossy(&head);
        let shebang = head.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
        let own = shebang.split_whitespace().filter(|word| file_name(word).starts_with(language));
        own.chain([language]).find_map(|word| host.which(word, &self.search_path, Path::new("/")))
    }

    pub fn run(&self, arguments: &[String], variables: &BTreeMap<String, String>) -> Result<Finished, String> {
        let tclsh = self.program.extension().filter(|ending| *ending == "tcl").and_then(|_| self.interpreter("tclsh"));
        let mut command = Command::new(tclsh.as_ref().unwrap_or(&self.program));
        command.args(tclsh.is_some().then_some(&self.program)).arg("bash").args(arguments);
        command.env_clear().envs(variables.iter().filter(|(name, _)| !LEFT_OUT.contains(&name.as_str())));
        // No relative path may lead into the working folder, which can be a stranger's.
        command.envs(SETTINGS).current_dir(self.program.with_file_name(""));
        let name = self.program.display();
        match hpcdoctor_process::run(&mut command, TIME_LIMIT) {
            Ok(Finished { status: None, .. }) => Err(format!("{name} did not finish in {} s", TIME_LIMIT.as_secs())),
            Ok(finished) => Ok(finished),
            Err(error) => Err(format!("{name} did not start: {error}")),
        }
    }
}

/// Text that a child process can read as a file, though it is on no disk.
pub(crate) struct Script(std::fs::File);

impl Script {
    pub fn new(text: &str) -> std::io::Result<Self> {
        let mut file = std::fs::File::from(memfd_create("hpcdoctor", MemfdFlags::CLOEXEC)?);
        file.write_all(text.as_bytes())?;
        Ok(Self(file))
    }

    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }
}
