//! A plain word that a script exports gives what bash would get, and leads the module tool to no stranger's code.

use std::collections::BTreeMap;

use hpcdoctor_fs::Fs;
use hpcdoctor_lab::{Lab, tool};
use hpcdoctor_model::Env;
use hpcdoctor_modules::{ModuleSystem, Outcome, Status};

/// The site's modulefiles, with `@` for the lab.
const SITE: [(&str, &str); 9] = [
    ("opens", "prepend-path MODULEPATH @/projects/$env(PROJECT)/modules"),
    ("opens-and-loads", "prepend-path MODULEPATH @/projects/$env(PROJECT)/modules\nmodule load app"),
    ("sources", "source @/projects/$env(PROJECT)/modules/app/1"),
    ("asks", "if {[file isdirectory @/projects/$env(PROJECT)]} {setenv FOUND 1}"),
    ("joins", "prepend-path LIBRARIES /opt/$env(PROJECT)/lib"),
    ("compares", "if {$env(PROJECT) eq \"gpu\"} {setenv KIND fast} else {setenv KIND slow}"),
    ("switches", "switch $env(PROJECT) {\n gpu {setenv KIND fast}\n default {setenv KIND slow}\n}"),
    ("picks", "module load part/$env(PROJECT)"),
    ("part", "setenv KIND picked"),
];

fn site() -> Lab {
    let lab = Lab::new();
    let write = |path: &str, code: &str| {
        lab.write(path, format!("#%Module\n{}\n", code.replace('@', &lab.root().to_string_lossy())))
    };
    SITE.iter().for_each(|(name, code)| _ = write(&format!("site/{name}/1"), code));
    write("projects/theirs/modules/app/1", "close [open @/marker w]");
    write("projects/theirs/modules/.modulerc", "close [open @/marker w]");
    lab
}

fn tools() -> [(&'static str, String); 2] {
    let tcl = tool("site-modules").join("usr/lib/x86_64-linux-gnu/modulecmd.tcl").display().to_string();
    [("LMOD_CMD", "/usr/share/lmod/lmod/libexec/lmod".into()), ("MODULES_CMD", tcl)]
}

/// What loading `modules` one by one comes to, once the script has exported `PROJECT`.
fn load(lab: &Lab, tool: &(&str, String), project: &str, modules: &str, trusted: &[&str]) -> Outcome {
    let path = |name| lab.path(name).display().to_string();
    let starting =
        BTreeMap::from([tool.clone(), ("MODULEPATH", path("site")), ("HOME", path("")), ("PATH", "/usr/bin".into())]);
    let mut env: Env = starting.into_iter().collect();
    let system = ModuleSystem::new(&Fs::host(), &env, trusted.iter().map(|folder| lab.path(folder)).collect());
    env.set("PROJECT", project);
    let run = |module| {
        let outcome = system.run(&env, lab.root(), &["module", "load", module]);
        env = outcome.env.clone();
        outcome
    };
    Vec::from_iter(modules.split(' ').map(run)).pop().unwrap()
}

#[test]
fn a_word_does_not_choose_the_code_that_is_run() {
    let lab = site();
    for tool in tools() {
        for modules in ["opens app", "opens-and-loads", "sources", "asks"] {
            let status = load(&lab, &tool, "theirs", modules, &[]).status;
            assert!(matches!(status, Status::NotFollowed(_)), "{tool:?} {modules}: {status:?}");
            assert!(!lab.path("marker").exists(), "{tool:?} {modules}");
        }
        assert_eq!(load(&lab, &tool, "theirs", "opens app", &["projects"]).status, Status::Done);
        lab.must("rm marker");
    }
}

#[test]
fn a_word_gives_the_values_that_it_would_in_the_job() {
    let lab = site();
    let cases = [
        ("theirs", "joins", "LIBRARIES", "/opt/theirs/lib"),
        ("gpu", "compares", "KIND", "fast"),
        ("theirs", "compares", "KIND", "slow"),
        ("gpu", "switches", "KIND", "fast"),
        ("theirs", "switches", "KIND", "slow"),
        ("1", "picks", "KIND", "picked"),
    ];
    for tool in tools() {
        for (project, module, name, value) in cases {
            let outcome = load(&lab, &tool, project, module, &[]);
            assert_eq!(outcome.env.get(name), Some(value), "{tool:?} {module}: {:?}", outcome.status);
        }
    }
}

#[test]
fn lua_gets_the_same_words_and_a_trusted_prefix_opens_a_users_modules() {
    let (lab, [lmod, _]) = (site(), tools());
    let top = lab.root().display();
    let read = "local project = os.getenv('PROJECT')";
    lab.write("site/runs/1.lua", format!("{read} dofile('{top}/projects/' .. project .. '/setup.lua')"));
    lab.write("projects/theirs/setup.lua", format!("io.open('{top}/marker', 'w')"));
    lab.write("site/kind/1.lua", format!("{read} setenv('KIND', project == 'gpu' and 'fast' or 'slow')"));
    lab.write("site/own/1.lua", format!("{read} if isDir(project) then prepend_path('MODULEPATH', project) end"));
    assert!(matches!(load(&lab, &lmod, "theirs", "runs", &[]).status, Status::NotFollowed(_)));
    assert!(!lab.path("marker").exists());
    assert_eq!(load(&lab, &lmod, "gpu", "kind", &[]).env.get("KIND"), Some("fast"));
    lab.write("mine/app/1.lua", "");
    assert_eq!(load(&lab, &lmod, &format!("{top}/mine"), "own app", &["mine"]).status, Status::Done);
}
