//! Flags and compilers with which the user's own source compiles.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Compilers, Family, is_fortran};
use hpcdoctor_model::text::{command_line, quote};
use hpcdoctor_model::{Env, Fix};
use serde::Serialize;

use crate::Reducer;
use crate::command::{Argument, Compile, Role};
use crate::signature::pattern;
use crate::trial::{Case, Ran, Trials};

const MOST_FLAG_FIXES: usize = 3;
/// Of those on `PATH`, and again of those in modules.
const MOST_COMPILERS: usize = 6;

const GCC_FLAGS: &str = "-fno-tree-vectorize, -fno-inline, -fno-ipa-cp, -fno-ipa-sra, -fno-tree-pre, -fno-tree-sra, \
    -fno-schedule-insns2, -fno-var-tracking-assignments, -fno-frontend-optimize";
const LLVM_FLAGS: &str = "-fno-slp-vectorize, -fno-vectorize, -fno-unroll-loops, -fno-inline, -fno-strict-aliasing";
const AMDGPU_FLAGS: &str = "-mllvm -amdgpu-early-inline-all=false -mllvm -amdgpu-function-calls=false, \
    -mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false";
const CRAY_FORTRAN_FLAGS: &str = "-hipa0, -hvector0, -hscalar0, -hfp0";
const C_COMPILERS: &str = "gcc clang amdclang craycc icx nvc";
const CXX_COMPILERS: &str = "g++ clang++ amdclang++ crayCC icpx nvc++";
const HIP_COMPILERS: &str = "hipcc amdclang++ clang++ crayCC";
const FORTRAN_COMPILERS: &str = "gfortran flang flang-new amdflang crayftn ifx ifort nvfortran";
const COMPILER_MODULES: &str = "cce gcc gcc-native amd rocm aocc llvm nvhpc nvidia intel intel-oneapi";

/// One change to the user's command, and what came of it.
#[derive(Clone, Serialize)]
pub struct Attempt {
    pub change: String,
    pub result: &'static str,
    #[serde(skip)]
    pub fix: Option<Fix>,
}

/// The first line of `--version` that has a number in it, and all of it.
pub fn version(trials: &Trials, compile: &Compile, env: Option<&Env>) -> Result<(String, String)> {
    let ran = trials.run(compile, &[compile.program.clone(), "--version".into()], None, env)?;
    let all = if ran.succeeded() { ran.messages() } else { String::new() };
    let line = all.lines().find(|line| line.contains(|c: char| c.is_ascii_digit())).unwrap_or(&compile.name);
    Ok((line.trim().into(), all))
}

impl Reducer<'_> {
    pub(crate) fn try_workarounds(&mut self, scene: &Scene, original: &Compile) -> Result<Vec<Attempt>> {
        self.begin("trying other flags");
        let mut attempts = self.try_flags(scene, original)?;
        self.begin("trying other compilers");
        attempts.extend(self.try_compilers(scene, original)?);
        attempts.extend(self.try_modules(scene, original)?);
        // What changes the meaning of the program comes last.
        attempts.sort_by_key(|attempt| attempt.change.starts_with("leave out"));
        Ok(attempts)
    }

    /// `None` if it was cut short.
    fn judge(&self, change: String, ran: &Ran, command: String) -> Option<Attempt> {
        let result = match (ran.status()?.success(), ran.crash()) {
            (true, _) => "compiles",
            (false, Some(crash)) if self.signature.matches(&crash) => "the same crash",
            (false, Some(_)) => "crashes",
            (false, None) => "stops with an error",
        };
        Some(Attempt { fix: ran.succeeded().then(|| Fix::command(&change, command).checked()), change, result })
    }

    fn try_flags(&self, scene: &Scene, original: &Compile) -> Result<Vec<Attempt>> {
        let family = Compilers::default().identify(scene, &original.program).map(|compiler| compiler.family);
        let options = original.options();
        let lists = match family {
            Some(Family::Gnu) => vec![GCC_FLAGS],
            Some(Family::Cray) if is_fortran(original.source()) => vec![CRAY_FORTRAN_FLAGS],
            _ if options.is_hip(original.source()) => vec![LLVM_FLAGS, AMDGPU_FLAGS],
            Some(Family::Llvm | Family::Cray) => vec![LLVM_FLAGS],
            _ => vec![],
        };
        let is_level = |flag: &Argument| pattern!("^-O([0-9sgz]|fast)?$").is_match(&flag.words.concat());
        let mut attempts: Vec<Attempt> = Vec::new();
        let mut attempt = |change: String, edit: &dyn Fn(&Compile) -> Compile| -> Result<bool> {
            // The small case is quick, and rules most out.
            let small = self.trials.case(&Case { compile: edit(&self.best.compile), text: self.best.text.clone() })?;
            if !small.succeeded() || attempts.iter().filter(|attempt| attempt.fix.is_some()).count() >= MOST_FLAG_FIXES
            {
                return Ok(false);
            }
            let changed = edit(original);
            let ran = self.trials.compile(&changed)?;
            attempts.extend(self.judge(change, &ran, changed.typed()));
            Ok(ran.succeeded())
        };
        for flags in lists.iter().flat_map(|list| list.split(", ")) {
            let added = Argument::new(Role::Other, &flags.split(' ').collect::<Vec<_>>());
            attempt(format!("add {flags}"), &|compile| compile.clone().with(added.clone()))?;
        }
        for level in ["-O2", "-O1", "-O0"].into_iter().filter(|level| !options.has(level)) {
            let at_level = |compile: &Compile| compile.without(is_level).with(Argument::new(Role::Other, &[level]));
            if attempt(format!("compile this file at {level}"), &at_level)? {
                break;
            }
        }
        for needed in self.best.compile.arguments.iter().filter(|flag| flag.role == Role::Other && !is_level(flag)) {
            attempt(format!("leave out {}", command_line(&needed.typed)), &|compile| {
                compile.without(|flag| flag == needed)
            })?;
        }
        Ok(attempts)
    }

    fn try_compilers(&self, scene: &Scene, original: &Compile) -> Result<Vec<Attempt>> {
        let source = original.source();
        let names = match source.extension() {
            _ if is_fortran(source) => FORTRAN_COMPILERS,
            _ if original.options().is_hip(source) => HIP_COMPILERS,
            Some(ending) if ending == "c" && !original.name.contains("++") => C_COMPILERS,
            _ => CXX_COMPILERS,
        };
        let is_compiler = |file: &String| {
            let stem = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            names.split(' ').any(|name| file == name || stem.strip_suffix('-') == Some(name))
        };
        let real = |name: &str| scene.which(name).and_then(|path| path.canonicalize().ok());
        let folders = scene.env.list("PATH").map(|folder| scene.absolute(Path::new(folder)));
        let found: BTreeSet<String> =
            folders.flat_map(|folder| scene.fs.names_in(&folder)).filter(is_compiler).collect();
        let mut seen = BTreeSet::from([None, real(&original.program)]);
        let mut attempts = Vec::new();
        for name in found.into_iter().filter(|name| seen.insert(real(name))).take(MOST_COMPILERS) {
            let other = Compile { program: name.clone(), name, ..original.clone() };
            let change = format!("use {} ({})", other.name, version(&self.trials, &other, None)?.0);
            attempts.extend(self.judge(change, &self.trials.compile(&other)?, other.typed()));
        }
        Ok(attempts)
    }

    /// The same command under other versions of the loaded compiler modules, newest first.
    fn try_modules(&self, scene: &Scene, original: &Compile) -> Result<Vec<Attempt>> {
        let loaded: Vec<&str> = scene.env.list("LOADEDMODULES").collect();
        let names = loaded.iter().filter_map(|module| module.split('/').next());
        let names: Vec<&str> = names.filter(|name| COMPILER_MODULES.split(' ').any(|known| known == *name)).collect();
        let Some(hierarchy) =
            (!names.is_empty() && !self.trials.is_over()).then(|| scene.modules.hierarchy(&scene.env)).flatten()
        else {
            return Ok(Vec::new());
        };
        let mut others: Vec<String> =
            names.iter().flat_map(|name| hierarchy.names(&hierarchy.matching(name))).collect();
        others.retain(|module| !loaded.contains(&module.as_str()));
        others.sort_by_key(|module| {
            std::cmp::Reverse(module.rsplit('/').next().and_then(hpcdoctor_model::Version::parse))
        });
        others.dedup();
        let mut seen = BTreeSet::from([version(&self.trials, original, None)?.1]);
        let mut attempts = Vec::new();
        for module in others {
            if attempts.len() == MOST_COMPILERS || self.trials.is_over() {
                break;
            }
            let Some(env) = scene.modules.after_loading(&scene.env, std::slice::from_ref(&module)) else { continue };
            // A module that leaves the compiler as it was, or takes it away, is no other compiler.
            if scene.with_env(env.clone()).which(&original.program).is_none()
                || !seen.insert(version(&self.trials, original, Some(&env))?.1)
            {
                continue;
            }
            let ran = self.trials.run(original, &original.words(), None, Some(&env))?;
            let command = format!("module load {} && {}", quote(&module), original.typed());
            attempts.extend(self.judge(format!("load {module}"), &ran, command));
        }
        Ok(attempts)
    }
}
