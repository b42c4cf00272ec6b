//! From the user's command to one file that needs no header.

use std::path::Path;

use anyhow::Result;
use hpcdoctor_compile::is_fortran;

use crate::command::{Argument, Compile, Role, is_stage};
use crate::fortran;
use crate::signature::Signature;
use crate::trial::{Case, Trials};

/// Line markers are kept only if the crash needs them. The last way is that of Cray's Fortran.
const WAYS: [&[&str]; 3] = [&["-E", "-P"], &["-E"], &["-eP"]];

pub struct Start {
    pub case: Case,
    pub is_preprocessed: bool,
    pub output: String,
    pub signature: Signature,
}

/// The most self-contained form of `original` that still has its crash.
pub fn start(trials: &Trials, original: &Compile, signature: &Signature) -> Result<Option<Start>> {
    let attempt = |case: Case, is_preprocessed| -> Result<Option<Start>> {
        let ran = trials.case(&case)?;
        let same = ran.crash().filter(|crash| signature.matches(crash));
        Ok(same.map(|signature| Start { case, is_preprocessed, output: ran.messages(), signature }))
    };
    let mut narrowed = original.each_source();
    if narrowed.len() > 1 || narrowed[0].arguments != original.arguments {
        narrowed.push(original.clone());
    }
    for compile in narrowed.iter().flat_map(sides) {
        for text in texts(trials, &compile) {
            let is_spent = |argument: &Argument| {
                // Fortran still needs its folders, for modules. Without line markers, system headers raise warnings.
                argument.role == Role::Macro
                    || (argument.role == Role::Include && !is_fortran(compile.source()))
                    || argument.starts_with("-Werror")
                    || argument.starts_with("-pedantic-errors")
            };
            let mut bare = renamed(compile.without(is_spent));
            if is_clang_offload(&compile) && !compile.options().has("-nogpuinc") {
                bare = bare.with(Argument::new(Role::Essential, &["-nogpuinc"]));
            }
            if let Some(start) = attempt(Case { compile: bare, text: text? }, true)? {
                return Ok(Some(start));
            }
        }
    }
    for compile in narrowed {
        if let Some(start) = attempt(Case { text: read(compile.source())?, compile: renamed(compile) }, false)? {
            return Ok(Some(start));
        }
    }
    Ok(None)
}

pub fn read(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(path)?).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// The text of the command's source, by each way of preprocessing that works.
pub fn texts(trials: &Trials, compile: &Compile) -> impl Iterator<Item = Result<String>> {
    let source = compile.source();
    let as_it_is = is_fortran(source) && !fortran::is_preprocessed(compile);
    let ways = if as_it_is { &[] } else { &WAYS[..if is_fortran(source) { 3 } else { 2 }] };
    let by_compiler = ways.iter().filter_map(move |way| {
        let preprocess = || {
            let ran =
                trials.compile(&compile.without(|flag| is_stage(&flag.words)).with(Argument::new(Role::Other, way)))?;
            let beside = Path::new(source.file_name().unwrap_or_default()).with_extension("i");
            let written = read(&ran.folder.path().join(beside)).ok();
            let has_worked = ran.succeeded();
            let outputs = [ran.finished.stdout].into_iter().chain(written);
            Ok(outputs.filter(|_| has_worked).find(|text| !text.trim().is_empty()))
        };
        preprocess().transpose()
    });
    let texts = as_it_is.then(|| read(source)).into_iter().chain(by_compiler);
    texts.map(move |text| Ok(if is_fortran(source) { fortran::with_includes(&text?, compile) } else { text? }))
}

fn is_clang_offload(compile: &Compile) -> bool {
    let options = compile.options();
    let is_cuda = compile.source().extension().is_some_and(|ending| ending == "cu") && options.name().contains("clang");
    options.is_hip(compile.source()) || is_cuda
}

/// HIP is compiled once for each GPU and once for the host, each time from different preprocessed text.
fn sides(compile: &Compile) -> Vec<Compile> {
    let is_chosen = compile.arguments.iter().any(|flag| flag.starts_with("--cuda-host-only"));
    if !is_clang_offload(compile) || is_chosen {
        return vec![compile.clone()];
    }
    let flag = |word: &str| Argument::new(Role::Essential, &[word]);
    let options = compile.options();
    let names_gpu = |flag: &Argument| {
        ["--offload-arch", "--amdgpu-target", "--cuda-gpu-arch"].iter().any(|name| flag.starts_with(name))
    };
    let for_one = |(gpu, _): (String, &str)| compile.without(names_gpu).with(flag(&format!("--offload-arch={gpu}")));
    let mut sides: Vec<Compile> =
        options.gpu_targets().into_iter().filter(|(gpu, word)| gpu == word).map(for_one).collect();
    if sides.is_empty() {
        sides.push(compile.clone());
    }
    if options.has("--cuda-device-only") {
        return sides;
    }
    let devices = sides.into_iter().map(|side| side.with(flag("--cuda-device-only")));
    devices.chain([compile.clone().with(flag("--cuda-host-only"))]).collect()
}

/// The command on `crash.ENDING`, which still finds the files beside the real source.
fn renamed(compile: Compile) -> Compile {
    let source = compile.source().to_owned();
    let ending = source.extension().unwrap_or_default().to_string_lossy();
    // C-Vise's C++ passes go by the ending, and do not know `.hip`.
    let mut compile = compile.on(&format!("crash.{}", if ending == "hip" { "cpp" } else { &ending }));
    if ending == "hip" && compile.options().values("-x").next().is_none() {
        compile.arguments.insert(0, Argument::new(Role::Essential, &["-x", "hip"]));
    }
    compile.with(Argument::search(source.parent().unwrap_or(Path::new("/"))))
}
