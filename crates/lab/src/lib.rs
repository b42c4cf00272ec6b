//! What tests share: scratch folders, real compilers and the built binary.
//!
//! A missing tool fails a test; nothing is skipped. `scripts/test` installs the tools.

mod cluster;
mod manual;
mod site;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub use cluster::Cluster;
pub use manual::{follow_manual, shown_in_manual};
pub use site::Site;

/// The top of the source tree.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("crates/lab is two deep").into()
}

/// The binary that Cargo built beside this test, or the one that `HPCDOCTOR_BINARY` names.
pub fn binary() -> PathBuf {
    std::env::var_os("HPCDOCTOR_BINARY").map(PathBuf::from).unwrap_or_else(|| {
        let test = std::env::current_exe().expect("the test has a path");
        test.ancestors().nth(2).expect("tests lie in deps/").join("hpcdoctor")
    })
}

/// A conda or Python environment that `scripts/install-test-tools` made.
pub fn tool(name: &str) -> PathBuf {
    let home = || PathBuf::from(std::env::var_os("HOME").expect("HOME is set")).join(".cache/hpcdoctor-lab");
    let path = std::env::var_os("HPCDOCTOR_LAB").map_or_else(home, PathBuf::from).join(name);
    assert!(path.exists(), "{} is missing: run scripts/install-test-tools", path.display());
    path
}

/// A scratch folder in which bash runs with a bare environment and `hpcdoctor` on its `PATH`.
pub struct Lab {
    folder: tempfile::TempDir,
}

impl Default for Lab {
    fn default() -> Self {
        Self { folder: tempfile::Builder::new().prefix("lab").tempdir().expect("a scratch folder") }
    }
}

impl Lab {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().expect("it is in the lab")).expect("the lab is writable");
        std::fs::write(&path, content).expect("the lab is writable");
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The command that runs `script`. `$LAB` and `$HOME` are the folder; `$REPO` is the source tree.
    pub fn bash(&self, script: &str) -> Command {
        let bin = binary().parent().expect("it is in a folder").display().to_string();
        let mut command = Command::new("/bin/bash");
        command.args(["-c", script]).current_dir(self.root()).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{bin}:/usr/bin:/bin:/usr/sbin:/sbin")).env("LC_ALL", "C");
        command.env("HOME", self.root()).env("LAB", self.root()).env("REPO", repository());
        command
    }

    /// Runs a script that may fail.
    pub fn run(&self, script: &str) -> Ran {
        let output = self.bash(script).output().expect("bash starts");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs a script of which every command must succeed, and returns its output.
    #[track_caller]
    pub fn must(&self, script: &str) -> String {
        let ran = self.run(&format!("set -euo pipefail\n{script}"));
        assert_eq!(ran.status, Some(0), "{script}\n{ran:#?}");
        ran.stdout
    }

    /// Compiles C into a shared library whose soname is its file name.
    #[track_caller]
    pub fn library(&self, name: &str, source: &str, flags: &str) {
        let soname = hpcdoctor_model::text::file_name(name);
        self.program(name, source, &format!("-shared -fPIC -Wl,-soname,{soname} {flags}"));
    }

    /// Compiles C into a program, which needs every library that `flags` names.
    #[track_caller]
    pub fn program(&self, name: &str, source: &str, flags: &str) {
        self.write(&format!("{name}.c"), source);
        self.must(&format!("gcc -w '{name}.c' -o '{name}' -Wl,--no-as-needed {flags}; rm '{name}.c'"));
    }
}

#[derive(Debug)]
pub struct Ran {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self:#?}"))
    }

    /// The findings of a run with `--format json`.
    #[track_caller]
    pub fn findings(&self) -> Vec<Value> {
        self.json()["findings"].as_array().unwrap_or_else(|| panic!("no findings in {self:#?}")).clone()
    }

    /// The rules that fired with this severity.
    #[track_caller]
    pub fn rules(&self, severity: &str) -> Vec<String> {
        let fired = self.findings().into_iter().filter(|finding| finding["severity"] == severity);
        fired.filter_map(|finding| finding["rule"].as_str().map(String::from)).collect()
    }

    #[track_caller]
    pub fn finding(&self, rule: &str) -> Value {
        let found = self.findings().into_iter().find(|finding| finding["rule"] == rule);
        found.unwrap_or_else(|| panic!("{rule} did not fire:\n{}", self.stdout))
    }

    /// The commands of a finding's verified fixes; there is at least one.
    #[track_caller]
    pub fn checked_fixes(&self, rule: &str) -> Vec<String> {
        let finding = self.finding(rule);
        let verified = finding["fixes"].as_array().into_iter().flatten().filter(|fix| fix["verified"] == true);
        let commands: Vec<String> = verified.filter_map(|fix| fix["command"].as_str().map(String::from)).collect();
        assert!(!commands.is_empty(), "no verified fix in {finding:#}");
        commands
    }
}
