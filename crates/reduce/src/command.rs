//! A compile command, made to run in any folder without writing outside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Options, is_fortran, is_object, is_source, without_launchers};
use hpcdoctor_model::text::command_line;

/// These name a file or folder to write, in the next word or joined on.
const WRITE_TO: &str = "-o --output-file --output -MF -MT -MQ -MJ -dumpdir -dumpbase -dumpbase-ext -aux-info \
    --serialize-diagnostics -dependency-file -odir --keep-dir";
/// Flags that start so ask for files or decoration beside the object.
const SIDE_OUTPUTS: &str = "-MD -MMD -MP -Wp,-M -save-temps --save-temps -fdump- -fopt-info -ftime-trace= -Wa,-a \
    -MJ -MQ -Wl,-Map -Wl,--Map -Wl,--dependency-file -Wl,--why-extract -Wl,--out-implib \
    -foptimization-record-file -fcrash-diagnostics -fmodules-cache-path -fdeps- -fmodule-output -fproc-stat-report \
    -fdiagnostics-format -fdiagnostics-color -fcolor-diagnostics -fmessage-length -qopt-report-file -hpl=";
/// Where Fortran modules are written, and also read.
const MODULE_FOLDERS: &str = "-J -module-dir -module";
const INCLUDE_PATHS: &str = "-I -isystem -iquote -idirafter -include-pch -include -imacros";
const OTHER_PATHS: &str = "-L -B -isysroot --sysroot --rocm-path --hip-path --rocm-device-lib-path \
    --hip-device-lib-path --cuda-path --gcc-toolchain --gcc-install-dir -fplugin -fpass-plugin -fprofile-use \
    -fprofile-instr-use -fprofile-sample-use -specs --config -fintrinsic-modules-path";
const TAKE_A_WORD: &str = "-x -D -U -l -mllvm -mmlir -Xclang -Xflang -Xlinker -Xassembler -Xpreprocessor -Xcompiler \
    -Xptxas -Xarch_device -Xarch_host -Xopenmp-target --param -target -arch -gencode -ccbin";
/// Flags that start so say what is compiled and for what, which a report should state even if it is the default.
const ESSENTIAL: &str = "--offload-arch --amdgpu-target --cuda-gpu-arch --cuda-device-only --cuda-host-only -nogpuinc";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Source,
    /// Left out of every trial.
    Output,
    /// A folder to search, or a file to include.
    Include,
    Macro,
    /// An object or a library.
    Linked,
    Essential,
    Other,
}

/// A flag with its value, or an input.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub role: Role,
    pub typed: Vec<String>,
    /// With absolute paths.
    pub words: Vec<String>,
}

impl Argument {
    pub fn new(role: Role, words: &[&str]) -> Self {
        let words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        Self { role, typed: words.clone(), words }
    }

    /// One that the user did not type, and that no fix shows.
    pub fn search(folder: &Path) -> Self {
        Self { role: Role::Include, typed: Vec::new(), words: vec![format!("-I{}", folder.display())] }
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        self.words.first().is_some_and(|word| word.starts_with(prefix))
    }
}

#[derive(Clone, Debug)]
pub struct Compile {
    /// What stands before the compiler, such as `ccache`. Trials take only its assignments.
    pub launcher: Vec<String>,
    /// As typed, and as it is run.
    pub name: String,
    pub program: String,
    pub arguments: Vec<Argument>,
}

impl Compile {
    pub fn parse(scene: &Scene, given: &[String]) -> Result<Self> {
        let mut words = Vec::new();
        let split =
            |line: &str| hpcdoctor_compile::words(line).into_iter().map(|word| word.into_owned().into()).collect();
        for word in given {
            words.append(&mut match word.strip_prefix('@') {
                Some(file) => split(&scene.fs.read_text(&scene.absolute(file)).with_context(|| word.clone())?),
                None if given.len() == 1 => split(word),
                None => vec![word.as_str().into()],
            });
        }
        let command = without_launchers(&words);
        let Some((name, rest)) = command.split_first() else { bail!("the command names no compiler") };
        let rest: Vec<&str> = rest.iter().map(|word| &**word).collect();
        if let Some(operator) = rest.iter().find(|word| ["&&", "||", ";", "|"].contains(word)) {
            bail!("`{operator}` joins several commands; go to the folder and give only the one that compiles");
        }
        let found = scene.which(name).with_context(|| format!("{name}: no such compiler; load its module first"))?;
        let mut compile = Self {
            launcher: words[..words.len() - command.len()].iter().map(|word| word.to_string()).collect(),
            name: name.to_string(),
            program: if name.contains('/') { found.display().to_string() } else { name.to_string() },
            arguments: arguments(&rest, &scene.cwd, name.ends_with("ftn")),
        };
        if compile.sources().next().is_none() {
            bail!(
                "the command names no C, C++, HIP or Fortran source; give the compiler's own command, \
                 which `make VERBOSE=1` or `ninja -v` prints"
            );
        }
        if let Some(missing) = compile.sources().find(|source| !source.is_file()) {
            bail!("{}: no such file; run this in the folder where the build runs the command", missing.display());
        }
        if compile.sources().any(is_fortran) {
            compile.arguments.insert(0, Argument::search(&scene.cwd));
        }
        Ok(compile)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        self.arguments.iter().filter(|argument| argument.role == Role::Source).map(|source| Path::new(&source.words[0]))
    }

    pub fn source(&self) -> &Path {
        self.sources().next().expect("parsing made sure of a source")
    }

    pub fn words(&self) -> Vec<String> {
        let arguments = self.arguments.iter().filter(|argument| argument.role != Role::Output);
        std::iter::once(&self.program).chain(arguments.flat_map(|argument| &argument.words)).cloned().collect()
    }

    pub fn assignments(&self) -> Vec<(String, String)> {
        let pairs = self.launcher.iter().filter(|word| !word.starts_with('-')).filter_map(|word| word.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The command for the user's own folder, with its outputs.
    pub fn typed(&self) -> String {
        let arguments = self.arguments.iter().flat_map(|argument| &argument.typed);
        command_line(self.launcher.iter().chain([&self.name]).chain(arguments))
    }

    pub fn options(&self) -> Options {
        Options { program: self.program.clone(), flags: self.words().split_off(1), folder: PathBuf::from("/") }
    }

    #[must_use]
    pub fn without(&self, is_dropped: impl Fn(&Argument) -> bool) -> Self {
        let mut changed = self.clone();
        changed.arguments.retain(|argument| !is_dropped(argument));
        changed
    }

    #[must_use]
    pub fn with(mut self, argument: Argument) -> Self {
        self.arguments.push(argument);
        self
    }

    /// The same command on another file in place of its first source.
    #[must_use]
    pub fn on(mut self, file: &str) -> Self {
        if let Some(source) = self.arguments.iter_mut().find(|argument| argument.role == Role::Source) {
            *source = Argument::new(Role::Source, &[file]);
        }
        self
    }

    /// For each source, the command that compiles it alone and links nothing.
    pub fn each_source(&self) -> Vec<Self> {
        let stops_early = self.arguments.iter().any(|argument| is_stage(&argument.words));
        let alone = |source: &Path| {
            let is_other = |other: &Argument| other.role == Role::Source && Path::new(&other.words[0]) != source;
            let compile = self.without(|argument| argument.role == Role::Linked || is_other(argument));
            if stops_early { compile } else { compile.with(Argument::new(Role::Essential, &["-c"])) }
        };
        self.sources().map(alone).collect()
    }
}

/// Whether the flag says how far to compile.
pub fn is_stage(words: &[String]) -> bool {
    matches!(words, [word] if ["-c", "-S", "-fsyntax-only"].contains(&word.as_str()))
}

fn arguments(mut words: &[&str], cwd: &Path, is_cray_fortran: bool) -> Vec<Argument> {
    let mut all = Vec::new();
    while let [word, ..] = words {
        let lists = [WRITE_TO, MODULE_FOLDERS, INCLUDE_PATHS, OTHER_PATHS, TAKE_A_WORD];
        let is_listed = lists.iter().flat_map(|list| list.split_whitespace()).any(|flag| flag == *word);
        // Cray's Fortran may set a blank after any one-letter flag, as in `-h omp` and `-R b`.
        let is_spaced = is_cray_fortran && word.len() == 2 && word.starts_with('-') && !"cgGSEvV".contains(&word[1..]);
        let length = match words {
            ["-Xclang", _, "-Xclang", value, ..] if !value.starts_with('-') => 4,
            [_, next, ..] if is_listed && *word != "-fprofile-use" || is_spaced && !is_input(next) => 2,
            _ => 1,
        };
        all.push(argument(&words[..length], cwd, is_cray_fortran));
        words = &words[length..];
    }
    all
}

fn is_input(word: &str) -> bool {
    let has_rarer_ending = [".i", ".ii", ".c++", ".CPP", ".hipi"].iter().any(|ending| word.ends_with(ending));
    is_source(word) || (has_rarer_ending && !word.starts_with('-'))
}

fn argument(typed: &[&str], cwd: &Path, is_cray_fortran: bool) -> Argument {
    let word = if typed[0] == "-Xclang" && typed.len() > 1 { typed[1] } else { typed[0] };
    let starts = |list: &str| list.split_whitespace().any(|flag| word.starts_with(flag));
    // The value of a flag in `list`: the last word, or what is joined on.
    let value = |list: &str| {
        list.split_whitespace().find_map(|flag| match word.strip_prefix(flag)? {
            "" => typed[1..].last().copied(),
            rest => rest
                .strip_prefix('=')
                .or((flag.len() == 2 || ["-isystem", "-MF", "-MT"].contains(&flag)).then_some(rest)),
        })
    };
    let as_typed = |role| Argument::new(role, typed);
    let anchored = |role, path: &str| {
        let mut argument = as_typed(role);
        // A header that `-include` names may be one that the search path supplies.
        if let Some(last) = argument.words.last_mut().filter(|_| cwd.join(path).exists()) {
            last.replace_range(last.len() - path.len().., &cwd.join(path).to_string_lossy());
        }
        argument
    };
    let is_flag_with_o = ["-openmp", "-opt", "-objc", "-offload"].iter().any(|flag| word.starts_with(flag));
    if is_input(word) {
        Argument { words: vec![cwd.join(word).display().to_string()], ..as_typed(Role::Source) }
    } else if is_object(word) {
        anchored(Role::Linked, word)
    } else if value(WRITE_TO).is_some() && !is_flag_with_o || starts(SIDE_OUTPUTS) {
        as_typed(Role::Output)
    } else if let Some(folder) = value(MODULE_FOLDERS).or(value("-Q").filter(|_| is_cray_fortran)) {
        Argument { words: Argument::search(&cwd.join(folder)).words, ..as_typed(Role::Include) }
    } else if let Some(path) = value(INCLUDE_PATHS).or(value("-p").filter(|_| is_cray_fortran)) {
        anchored(Role::Include, path)
    } else if let Some(path) = value(OTHER_PATHS) {
        anchored(Role::Other, path)
    } else if starts("-D -U") {
        as_typed(Role::Macro)
    } else if starts(ESSENTIAL) || is_stage(&[word.into()]) || ["-x", "-xhip", "-xc++", "-xc"].contains(&word) {
        as_typed(Role::Essential)
    } else {
        as_typed(Role::Other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_trials(line: &str, is_cray_fortran: bool) -> String {
        let words: Vec<&str> = line.split(' ').collect();
        let kept = arguments(&words, Path::new("/usr"), is_cray_fortran);
        let kept = kept.iter().filter(|argument| argument.role != Role::Output);
        kept.map(|argument| argument.words.join("~")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn outputs_go_and_inputs_become_absolute() {
        let line = "-MD -MT a.o -MF a.d -oa.o -Wp,-MMD,x.d -MJa.json -Wl,-Map=a.map -Iinclude -isystem lib -include config.h -Jmods -D A=b.c -c a.c";
        assert_eq!(
            in_trials(line, false),
            "-I/usr/include -isystem~/usr/lib -include~config.h -I/usr/mods -D~A=b.c -c /usr/a.c"
        );
        assert_eq!(
            in_trials("-Xclang -include -Xclang lib -openmp", false),
            "-Xclang~-include~-Xclang~/usr/lib -openmp"
        );
        assert_eq!(in_trials("-h omp -R b -p lib -c a.f90", true), "-h~omp -R~b -p~/usr/lib -c /usr/a.f90");
    }
}
