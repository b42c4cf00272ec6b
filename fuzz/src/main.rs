//! One libFuzzer binary for every parser. `FUZZ_PARSER` chooses which, and `FUZZ_ROOT` is a scratch root
//! into which each input is written as the file that the parser reads.

#![no_main]

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use hpcdoctor_check::{Scene, check_program};
use hpcdoctor_fs::Fs;
use hpcdoctor_inspect::{Depth, inspect};
use hpcdoctor_logs::{Explainer, Options};
use hpcdoctor_model::Env;
use hpcdoctor_model::text::plain;
use hpcdoctor_records::Snapshot;
use hpcdoctor_rules::Catalog;
use hpcdoctor_stack::{Choice, Machine, pasted_environment};

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_PARSER").expect("FUZZ_PARSER is set"));
static ROOT: LazyLock<PathBuf> = LazyLock::new(|| std::env::var("FUZZ_ROOT").expect("FUZZ_ROOT is set").into());
static EXPLAINER: LazyLock<Explainer> = LazyLock::new(|| Explainer::new(&SCENE.catalog));
static SCENE: LazyLock<Scene> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    catalog.add_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../rules")).expect("the rules load");
    let fs = Fs::rooted(&ROOT).expect("the root exists");
    let env: Env =
        [("PATH", "/usr/bin"), ("HOME", "/"), ("LOADEDMODULES", "cce/16.0.1:PrgEnv-cray")].into_iter().collect();
    let choice = Choice { site: Some("lumi".into()), ..Choice::default() };
    Scene {
        machine: Arc::new(Machine::new(&fs, &env, choice).expect("the site is known")),
        modules: Arc::new(hpcdoctor_modules::ModuleSystem::new(&fs, &env, Vec::new())),
        loader: Arc::new(hpcdoctor_elf::Loader::new(fs.clone())),
        catalog: Arc::new(catalog),
        cwd: "/".into(),
        launcher: Vec::new(),
        elsewhere: None,
        is_partial: false,
        inspections: Arc::default(),
        fs,
        env,
    }
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scene = &SCENE.refreshed();
    let written = |path: &'static str| {
        std::fs::write(ROOT.join(&path[1..]), input).expect("the root is writable");
        Path::new(path)
    };
    match PARSER.as_str() {
        "elf" => _ = check_program(scene, written("/input")),
        "gpu" => _ = scene.fs.open(written("/input")).and_then(|file| inspect(&file, Depth::Kernels)),
        "cache" => {
            written("/etc/ld.so.cache");
            _ = scene.load(Path::new("/app"));
        }
        "log" => _ = EXPLAINER.explain_text("log", input, &Options::default()),
        "script" => _ = hpcdoctor_scripts::check_script(scene, written("/job.sh")),
        "fortran" => {
            let name = if input.len().is_multiple_of(4) { "/input.F" } else { "/input.F90" };
            _ = hpcdoctor_fortran::check_files(scene, &[written(name).into()]);
        }
        "build" => _ = hpcdoctor_builds::check_file(scene, written("/input")),
        "python" => _ = hpcdoctor_python::check_script(scene, written("/input.py")).expect("the root has a Python"),
        "snapshot" => match Snapshot::parse(&plain(input)) {
            Ok(snapshot) => {
                _ = check_program(&scene.with_fs(Arc::new(snapshot).files_over(&scene.fs)), Path::new("/app"))
            }
            Err(_) => _ = pasted_environment(&plain(input)),
        },
        "rule" => {
            written("/rules/io/input.toml");
            let mut catalog = Catalog::default();
            if catalog.add_folder(&ROOT.join("rules")).is_ok() {
                catalog
                    .rules()
                    .flat_map(|rule| rule.examples.iter().map(|it| rule.finding(&it.facts_for(rule))))
                    .for_each(drop);
            }
        }
        "image" => {
            let Ok(image) = hpcdoctor_containers::Image::open(&scene.fs, written("/input")) else { return };
            let (files, _) = image.fs.walk(Path::new("/"), |folder| folder.iter().count() < 6);
            files.iter().take(32).for_each(|file| _ = image.fs.read(file, 1 << 20));
        }
        other => panic!("there is no parser {other}"),
    }
});
