//! Link lines that cannot work.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Compilation, Family, Link, Options, Text, is_object};
use hpcdoctor_model::text::counted;
use hpcdoctor_model::{Confidence, Evidence, Facts, Finding, Fix, Report, Severity};

use crate::build::Build;

const MOST_CITED: usize = 4;
const TAKE_A_FILE: [&str; 7] = ["-Xlinker", "-Xoffload-linker", "-L", "-l", "-I", "-rpath", "-Xcompiler"];
const LINKER_FLAGS: [&str; 3] = ["CMAKE_EXE_LINKER_FLAGS", "CMAKE_SHARED_LINKER_FLAGS", "CMAKE_MODULE_LINKER_FLAGS"];

pub fn check(scene: &Scene, build: &Build, report: &mut Report) {
    // A bad flag in the cache stops CMake at its compiler test, before it has written any link line.
    let expected: Vec<Link> = build.configured().iter().filter_map(|it| it.link(&build.folder)).collect();
    let written = &build.steps.links;
    let expected = expected.iter().filter(|_| written.is_empty() || !build.spack.0.is_empty());
    objects_as_source(scene, build, written.iter().chain(expected).collect(), report);
    relocatable_device_code(scene, build, report);
    if written.is_empty() && !build.steps.compilations.is_empty() && build.steps.archives.is_empty() {
        report.leave_unchecked(
            "link lines",
            "none is recorded here; check the folder that holds the Make or Ninja files",
        );
    }
}

/// The `-x` in force at the first object that it reaches: as written, its language, and that object.
fn language_of_objects(flags: &[String]) -> Option<(String, &str, &str)> {
    let mut in_force = None;
    for (index, word) in flags.iter().enumerate() {
        match word.strip_prefix("-x").or(word.strip_prefix("--language=")) {
            Some("") => in_force = flags.get(index + 1).map(|language| (format!("-x {language}"), language.as_str())),
            // Intel's `-xHost` and the like name processors.
            Some(language @ ("hip" | "cuda" | "c" | "c++" | "f95" | "f95-cpp-input" | "none")) => {
                in_force = Some((word.clone(), language))
            }
            // The value of another flag is no input of the driver's.
            _ if index > 0 && TAKE_A_FILE.contains(&&*flags[index - 1]) => {}
            _ if is_object(word) => {
                let is_language = |language: &str| {
                    ["hip", "cu", "cuda", "c", "c++"].contains(&language)
                        || language.starts_with("f95")
                        || language.starts_with("f77")
                };
                if let Some((flag, language)) = in_force.clone().filter(|(_, language)| is_language(language)) {
                    return Some((flag, language, word));
                }
            }
            _ => {}
        }
    }
    None
}

fn objects_as_source(scene: &Scene, build: &Build, links: Vec<&Link>, report: &mut Report) {
    // Kokkos's nvcc_wrapper drops the flag when it links.
    let judged = links.into_iter().filter(|link| link.options.name() != "nvcc_wrapper");
    let faulty: Vec<_> = judged.filter_map(|link| Some((link, language_of_objects(&link.options.flags)?))).collect();
    let Some((first, (flag, language, _))) = faulty.first() else { return };
    let mut finding = scene
        .catalog
        .finding("link/language-flag-reaches-objects", &Facts::default().with("flag", flag).with("language", language));
    let is_written = |link: &Link| !link.output.as_os_str().is_empty();
    for (link, (flag, _, object)) in faulty.iter().take(MOST_CITED) {
        let label =
            if is_written(link) { format!("applies to {object}") } else { "also goes on every link line".into() };
        finding.evidence.push(link.place.cite(flag).labelled(label));
    }
    let script = build
        .cmake
        .value("CMAKE_HOME_DIRECTORY")
        .and_then(|top| Text::read(&scene.fs, &Path::new(top).join("CMakeLists.txt")).ok());
    let script_lines = || {
        script.iter().flat_map(|text| {
            text.content.lines().filter(|line| !line.trim_start().starts_with('#')).map(move |line| (text, line))
        })
    };
    let in_cache = build
        .configured()
        .into_iter()
        .flat_map(|it| it.flags)
        .find(|setting| setting.value.contains(flag))
        .map(|setting| setting.place.clone());
    let in_script = || {
        script_lines()
            .find(|(_, line)| line.contains("CMAKE_CXX_FLAGS") && line.contains(flag))
            .map(|(text, line)| text.place(line))
    };
    let origin = in_cache.or_else(in_script);
    if is_written(first) {
        finding
            .evidence
            .extend(origin.iter().map(|place| place.cite(flag).labelled("set here, for compiling and linking alike")));
    } else if build.cmake.get("CMAKE_CACHEFILE_DIR").is_none() {
        (finding.severity, finding.confidence) = (Severity::Warning, Confidence::Likely);
    }
    let more = if *language == "hip" { "--hip-link" } else { "" };
    if let Some(mut fix) = add_linker_flags(scene, build, &first.options, "-x none", more) {
        // The linker flags follow the compiler's, so the cure holds if nothing later repeats the flag or replaces them.
        let is_replaced = script_lines()
            .any(|(_, line)| line.contains("_LINKER_FLAGS") && !line.contains("${CMAKE_") && !line.contains("APPEND"));
        let is_cured = |link: &Link| {
            let mut flags = link.options.flags.clone();
            let at = flags.iter().position(|word| word == flag || word == language).map_or(0, |at| at + 1);
            flags.insert(at, "-xnone".into());
            language_of_objects(&flags).is_none()
        };
        fix.verified &= origin.is_some() && !is_replaced && faulty.iter().all(|(link, _)| is_cured(link));
        finding.fixes[0] = fix;
    }
    report.add(finding);
}

/// `common` suits any driver and `for_clang` only Clang, yet the linker flags reach the links of every language.
/// The fix is marked as checked where every driver takes its flags; the caller has to try it on the link lines.
fn add_linker_flags(scene: &Scene, build: &Build, driver: &Options, common: &str, for_clang: &str) -> Option<Fix> {
    let drivers: HashSet<&str> =
        build.steps.links.iter().map(|link| link.options.program.as_str()).chain([driver.program.as_str()]).collect();
    let configured = build.configured();
    let language = configured
        .iter()
        .find(|it| it.compiler.is_some_and(|compiler| compiler.value == driver.program))
        .map_or("CXX", |it| it.language);
    // CMake's own tests link with the compiler of every language.
    let is_alone = drivers.len() == 1 && (!build.steps.links.is_empty() || configured.len() == 1);
    let (both, own) = (format!("{common} {for_clang}"), format!("CMAKE_{language}_STANDARD_LIBRARIES"));
    let additions: Vec<(&str, &str)> = match (build.is_cmake(), is_alone) {
        (false, _) => vec![("LDFLAGS", &both)],
        (true, true) => LINKER_FLAGS.iter().map(|name| (*name, both.as_str())).collect(),
        (true, false) => LINKER_FLAGS
            .iter()
            .map(|name| (*name, common))
            .chain([(own.as_str(), for_clang)])
            .filter(|(_, flags)| !flags.is_empty())
            .collect(),
    };
    let family = |program: &str| build.compilers.identify(scene, program).map(|compiler| compiler.family);
    let others_agree = common.is_empty()
        || drivers
            .iter()
            .all(|&other| other == driver.program || matches!(family(other), Some(Family::Gnu | Family::Llvm)));
    let takes_them = for_clang.is_empty() || language != "Fortran" && family(&driver.program) != Some(Family::Gnu);
    let fix = Fix::command(
        format!("add `{}` to the link flags, and build again", both.trim()),
        build.reconfigure(&additions).filter(|_| takes_them)?,
    );
    Some(Fix { verified: build.is_cmake() && others_agree && build.spack.0.is_empty(), ..fix })
}

fn relocatable_device_code(scene: &Scene, build: &Build, report: &mut Report) {
    let steps = &build.steps;
    let mut all_options =
        steps.distinct().map(|compilation| &*compilation.options).chain(steps.links.iter().map(|link| &link.options));
    if !all_options.any(Options::has_relocatable_device_code) {
        return;
    }
    let of_object: HashMap<&PathBuf, &Compilation> =
        steps.compilations.iter().filter_map(|it| Some((it.object.as_ref()?, it))).collect();
    let relocatable = |it: &&Compilation| it.options.has_relocatable_device_code() && it.options.is_hip(&it.source);
    // Of an archive, one member speaks for all: a relocatable one if there is any.
    let speaker = |members: &Vec<PathBuf>| {
        members
            .iter()
            .filter_map(|member| of_object.get(member).copied())
            .max_by_key(|it| (relocatable(it), it.options.is_hip(&it.source)))
    };
    let of_archive: HashMap<&PathBuf, &Compilation> =
        steps.archives.iter().filter_map(|(path, members)| Some((path, speaker(members)?))).collect();
    let (mut lacking, mut needless) = (Vec::new(), Vec::new());
    for link in &steps.links {
        let options = &link.options;
        let inputs: Vec<_> = link
            .inputs()
            .filter_map(|input| {
                Some((*of_object.get(&input).or(of_archive.get(&input))?, of_object.contains_key(&input)))
            })
            .collect();
        let is_hip_link = options.name() == "hipcc"
            || options.has("--hip-link")
            || options.has("--offload-link")
            || options.values("-x").any(|language| language == "hip");
        // A partial link leaves the device code for later, and the new driver finds it by itself.
        let is_exempt = options.has("-r") || options.has("--offload-new-driver") || options.has("--offload-link");
        let compiled = inputs
            .iter()
            .filter(|(it, _)| relocatable(it) && !it.options.has("--offload-new-driver"))
            .max_by_key(|(_, is_direct)| *is_direct);
        match compiled {
            Some(&(compilation, is_direct)) if !(is_exempt || is_hip_link && options.has_relocatable_device_code()) => {
                lacking.push((link, compilation, is_direct))
            }
            None if options.has_relocatable_device_code() && !inputs.iter().any(|(it, _)| relocatable(it)) => {
                needless.extend(inputs.iter().find(|(it, _)| it.options.is_hip(&it.source)).map(|(it, _)| (link, *it)));
            }
            _ => {}
        }
    }
    if let Some(finding) = device_link_missing(scene, build, &lacking) {
        report.add(finding);
    }
    if let Some((link, compilation)) = needless.first() {
        let finding = scene
            .catalog
            .finding("link/gpu-rdc-only-when-linking", &Facts::default().with("output", link.output.display()));
        report.add(
            finding.citing([
                link.place.cite("-fgpu-rdc"),
                compilation.place.cite("").labelled("compiled without -fgpu-rdc"),
            ]),
        );
    }
}

fn device_link_missing(scene: &Scene, build: &Build, lacking: &[(&Link, &Compilation, bool)]) -> Option<Finding> {
    let &(link, compilation, is_direct) = lacking.iter().max_by_key(|(.., is_direct)| *is_direct)?;
    let missing: Vec<&str> = ["-fgpu-rdc", "--hip-link"].into_iter().filter(|flag| !link.options.has(flag)).collect();
    let targets = compilation.options.gpu_targets().into_iter().filter(|_| link.options.gpu_targets().is_empty());
    let flags: Vec<String> = missing
        .iter()
        .map(|flag| flag.to_string())
        .chain(targets.map(|(target, _)| format!("--offload-arch={target}")))
        .collect();
    let (flags, first_missing) = (flags.join(" "), missing.first().unwrap_or(&"-fgpu-rdc"));
    let values = Facts::default().with("output", link.output.display()).with("flags", &flags);
    let mut finding = scene.catalog.finding("link/gpu-rdc-only-when-compiling", &values);
    finding.evidence =
        vec![link.place.cite("").labelled(format!("no {first_missing}")), compilation.place.cite("-fgpu-rdc")];
    finding.evidence.extend(
        (lacking.len() > 1)
            .then(|| Evidence::statement(format!("{} have this fault", counted(lacking.len(), "link line")))),
    );
    // The linker takes from an archive only what is called.
    if !is_direct {
        (finding.severity, finding.confidence) = (Severity::Warning, Confidence::Likely);
    }
    if let Some(mut fix) = add_linker_flags(scene, build, &link.options, "", &flags) {
        // The flags would also reach links that have no relocatable code, which some releases refuse.
        let same_driver = build.steps.links.iter().filter(|other| {
            other.options.program == link.options.program && !other.options.has_relocatable_device_code()
        });
        let is_cured =
            |other: &Link| other.options.program == link.options.program && !other.options.has("-fno-gpu-rdc");
        fix.verified &= same_driver.count() <= lacking.len() && lacking.iter().all(|(other, ..)| is_cured(other));
        finding.fixes[0] = fix;
    }
    Some(finding)
}
