//! What everyday commands do to files.

use std::path::Path;

use hpcdoctor_fs::Kind;

use super::files::{Made, Presence};
use super::{Shell, base_name, is_among};
use crate::unknown::{is_known, shown};

/// Commands that make no file, unless their output is redirected.
const READERS: &str = "awk basename bc cat clear cmp column cut date df diff dirname du echo egrep expr false file find \
    free getconf getent grep groups head hostname id ldd less ls lscpu lspci md5sum more nm nproc nvidia-smi od paste \
    printenv printf ps pwd qstat readelf readlink realpath rev rocm-smi rocminfo amd-smi sacct scancel scontrol sed \
    seq sha256sum sinfo sleep sort squeue sstat stat sync tail test top tr true uname uniq uptime wc whereis which \
    whoami xthi fi_info hipconfig numastat lstopo pgrep pkill killall mail sbatch qsub flux jq chown chgrp tput logger \
    nvidia-cuda-mps-control";
const COMPILERS: &str = "cc CC ftn gcc g++ gfortran c++ clang clang++ flang amdclang amdclang++ amdflang hipcc hipfc \
    nvcc nvc nvc++ nvfortran icx icpx ifx ifort mpicc mpicxx mpic++ mpiCC mpif90 mpifort craycc crayCC crayftn pat_build \
    omnitrace-instrument rocprof-sys-instrument";
/// Commands that may leave programs and libraries anywhere.
const BUILDERS: &str = "make gmake cmake ninja meson bazel scons cargo configure spack eb pip pip3 tar unzip gunzip \
    bunzip2 unxz git svn wget curl scp patchelf";
const COPIERS: &str = "cp mv ln install rsync sbcast";
const FETCHING_VERBS: &str = "clone checkout switch pull reset submodule install";

impl Shell<'_> {
    /// Follows a command that is no application. `false` if it is not one of those.
    pub(super) fn tool(&mut self, words: &[String], input: Option<&str>) -> bool {
        let name = base_name(&words[0]);
        // The user's own `./test` is not the system's.
        if words[0].contains('/') && name != "configure" && !words[0].ends_with(&format!("/bin/{name}")) {
            return false;
        }
        let arguments: Vec<&str> = words[1..].iter().map(String::as_str).collect();
        let operands: Vec<&str> = arguments.iter().copied().filter(|word| !word.starts_with('-')).collect();
        let has = |letter: char, long: &str| {
            arguments.iter().any(|word| {
                *word == long || (word.starts_with('-') && !word.starts_with("--") && word.contains(letter))
            })
        };
        let product = |shell: &mut Self| Made::Something(shell.unknown(&format!("the job makes it with `{name}`")));
        self.state.status = Some(0);
        match name {
            "mkdir" => operands.iter().for_each(|folder| self.make_folder(folder)),
            "touch" => {
                for file in operands {
                    if matches!(self.look(file), Presence::Missing(_)) {
                        self.write_file(file, "", false);
                    }
                }
            }
            "rm" => {
                let takes_folders = has('r', "--recursive") || has('R', "--recursive");
                for file in operands {
                    let is_link = self.context.scene.fs.read_link(self.resolve(file).as_ref()).is_ok();
                    if takes_folders || is_link || !self.is_folder(file) {
                        self.make(file, Made::Removed);
                    }
                }
            }
            // Only what is empty goes.
            "rmdir" => {
                let made = Made::Something(self.unknown("`rmdir` may have removed it"));
                operands.iter().for_each(|folder| self.make(folder, made.clone()));
                self.state.status = None;
            }
            "find" if arguments.iter().any(|word| word.starts_with("-exec")) => return false,
            "chmod" => operands.iter().skip(1).for_each(|file| self.make_executable(file)),
            "tee" => {
                let text = input.map_or_else(|| self.unknown("what `tee` reads is not known"), String::from);
                self.print(&text);
                for file in operands.iter().filter(|file| is_known(base_name(file)) || file.contains('/')) {
                    self.expect_folder_for(file);
                    self.write_file(file, &text, has('a', "--append"));
                }
            }
            _ if is_among(name, COPIERS) && arguments.iter().any(|word| moves_target(name, word)) => self.builds(name),
            _ if is_among(name, COPIERS) => {
                let made = product(self);
                let (target, sources) = match &operands[..] {
                    [only] => (".", std::slice::from_ref(only)),
                    [target, sources @ ..] if has('t', "--target-directory") && name != "rsync" => (*target, sources),
                    [sources @ .., target] => (*target, sources),
                    [] => return true,
                };
                let is_folder = self.is_folder(target);
                for source in sources {
                    let keeps_name = is_folder && !source.ends_with(['/', '.']);
                    self.make(
                        &if keeps_name { format!("{target}/{}", base_name(source)) } else { target.into() },
                        made.clone(),
                    );
                }
                if name == "sbcast" {
                    self.make(&format!("{target}_libs"), made);
                }
            }
            _ if is_among(name, COMPILERS) => {
                let made = product(self);
                let named =
                    arguments.iter().position(|word| *word == "-o").and_then(|at| arguments.get(at + 1).copied());
                let joined = arguments.iter().find_map(|word| word.strip_prefix("-o").filter(|rest| !rest.is_empty()));
                let instrumented =
                    operands.last().filter(|_| name == "pat_build").map(|program| format!("{program}+pat"));
                // What looks like `-oNAME` may be another option, such as `-openmp`.
                let products = named.map_or([joined, instrumented.as_deref().or(Some("a.out"))], |it| [Some(it), None]);
                products.into_iter().flatten().for_each(|file| self.make(file, made.clone()));
                self.print_unknown(&format!("`{name}` is not run"));
            }
            "git" | "spack" | "pip" | "pip3" if !operands.iter().any(|verb| is_among(verb, FETCHING_VERBS)) => {
                self.print_unknown(&format!("`{name}` is not run"));
            }
            "tar" if !has('x', "--extract") && arguments.first().is_some_and(|first| !first.contains('x')) => {
                self.state.status = None;
            }
            _ if is_among(name, BUILDERS) => self.builds(name),
            _ if is_among(name, READERS) => match self.known_output(name, &arguments, input) {
                Some(output) => self.print(&output),
                None => {
                    if name == "sed" && has('i', "--in-place") {
                        let made = product(self);
                        operands.last().into_iter().for_each(|file| self.make(file, made.clone()));
                    }
                    self.print_unknown(&format!("`{}` is not run", shown(name)));
                }
            },
            _ => return false,
        }
        true
    }

    /// Follows a tool that may leave programs and libraries anywhere.
    pub(super) fn builds(&mut self, tool: &str) {
        let hole = self.unknown(&format!("the job may make it with `{tool}`"));
        self.files_mut().builder.get_or_insert(hole);
        self.print_unknown(&format!("`{tool}` is not run"));
    }

    fn is_folder(&self, word: &str) -> bool {
        match self.look(word) {
            Presence::Here(_, file) => file.kind == Kind::Folder,
            Presence::Made(made) => made == Made::Folder,
            _ => false,
        }
    }

    fn make_folder(&mut self, word: &str) {
        let path = self.resolve(word);
        for folder in Path::new(&path).ancestors().filter_map(|folder| folder.to_str()) {
            if folder.is_empty()
                || !self.spend(1)
                || matches!(self.look(folder), Presence::Here(..) | Presence::Made(..))
            {
                break;
            }
            self.make(folder, Made::Folder);
        }
    }

    fn make_executable(&mut self, word: &str) {
        match self.look(word) {
            Presence::Made(Made::Text { content, .. }) => self.make(word, Made::Text { content, is_executable: true }),
            Presence::Here(path, _) => _ = self.trace.made_executable.insert(path),
            Presence::Made(Made::Folder) => _ = self.trace.made_executable.insert(self.resolve(word).into()),
            // `chmod +x *.sh` may reach any of them.
            Presence::Unknown(_) if !is_known(word) => _ = self.trace.made_executable.insert("/".into()),
            _ => {}
        }
    }

    pub(super) fn is_made_executable(&self, path: &Path) -> bool {
        let unknown = Path::new("/");
        path.ancestors().chain([unknown]).any(|above| self.trace.made_executable.contains(above))
    }
}

/// Whether this argument of a copying tool makes other files than the last operand says.
fn moves_target(tool: &str, word: &str) -> bool {
    let letters = match tool {
        "install" => "dDT",
        "rsync" => "R",
        _ => "T",
    };
    match word.strip_prefix('-') {
        Some(long) if long.starts_with('-') => {
            long.starts_with("-target-directory=") || is_among(long, "-parents -no-target-directory -directory -mkpath")
        }
        Some(short) => short.contains(|letter| letters.contains(letter)),
        None => tool == "rsync" && word.contains(':'),
    }
}
