//! Module commands give what they give in bash, and failures come back as data.

use hpcdoctor_fs::Fs;
use hpcdoctor_model::{Env, EnvChange, Fact};
use hpcdoctor_modules::{Failure, Flavor, ModuleSystem, Replacement, Status};

use crate::{BOTH, Small, words};

fn hierarchy(flavor: Flavor) -> Small {
    let site = Small::new(flavor);
    for (name, level) in [("cce/16", "cce"), ("cce/17", "cce"), ("gcc/12", "gcc")] {
        site.module(
            &format!("core/{name}"),
            &format!("family compiler\nprepend-path PATH /opt/{name}/bin\nmodule use @/{level}"),
        );
    }
    site.module("cce/mpi/8", "prepend-path LD_LIBRARY_PATH /opt/mpi/lib\nsetenv FLAGS \"-L/x 'a b' \\$HOME;\"");
    site.module("core/work/1", "prepend-path PATH $env(WORK)/bin\nappend-path LD_LIBRARY_PATH $env(WORK)/lib");
    site.module("core/rival/1", "conflict cce").module("core/app/1", "prereq gone");
    site.module("core/cpe/23", "setenv LMOD_MODULERCFILE @/rc\nsetenv MODULERCFILE @/rc");
    site.module("core/home/1", "setenv PLACES ~/a:~:/b~/é");
    site.module("rc", "module-version cce/16 default");
    site
}

/// Follows `export NAME=value` and module commands. `$PATH` may end a value.
fn follow(system: &ModuleSystem, site: &Small, mut env: Env, script: &str) -> Env {
    for line in script.lines() {
        match line.strip_prefix("export ").and_then(|rest| rest.split_once('=')) {
            Some((name, value)) => {
                let value = value.trim_matches('\'').replace("$PATH", env.get("PATH").unwrap_or_default());
                env.apply(&EnvChange::set(name, value));
            }
            None => env = system.run(&env, site.lab.root(), &words(line)).env,
        }
    }
    env
}

/// The lab's own locale would have Tcl garble what is not ASCII.
fn real_env(site: &Small, script: &str) -> Env {
    site.env_after(&format!("set -f; LC_ALL=C.UTF-8\n{script}\nLC_ALL=C"))
}

#[test]
fn the_environment_is_what_bash_gets() {
    let scripts = [
        "module load cce mpi\nmodule swap cce gcc",
        "export PATH=/mine/:./bin:$PATH\nmodule load cce/16\nmodule unload cce",
        "export LD_LIBRARY_PATH=/mine:/opt/mpi/lib:/last\nmodule load cce mpi",
        "export PATH=/opt/gcc/12/bin:/mine:$PATH\nmodule load gcc\nmodule purge",
        "export WORK=/scratch/me\nmodule load work\nmodule load gcc\nmodule unload work",
        "export WORK='/scratch/a b;c'\nexport LD_LIBRARY_PATH=/x/../y\nmodule load work",
        "module load cpe/23\nmodule load cce",
        "module load home",
        "module try-load gcc a*b\nmodule load cce/16 a*b\nmodule unload a*b gcc",
        "module loadd gcc",
        "module -v load gcc",
        "module use --append absent\nmodule load gcc nosuch\nmodule unuse absent",
    ];
    for site in BOTH.map(hierarchy) {
        for script in scripts {
            let (system, starting) = site.system(&[]);
            // Lmod's table records how long its search took, and has our stand-ins for folders that it was not shown.
            let has_same_table = !["nosuch", "a*b", "use"].iter().any(|word| script.contains(word));
            let is_users =
                |(name, _): &(&str, &str)| !name.starts_with("__") && (has_same_table || !name.starts_with("_Module"));
            let (ours, real) = (follow(&system, &site, starting, script), real_env(&site, script));
            let [ours, real] = [&ours, &real].map(|env| env.iter().filter(is_users).collect::<Vec<_>>());
            assert_eq!(ours, real, "{:?}: {script}", site.flavor);
        }
    }
}

#[test]
fn what_is_unknown_stays_unknown() {
    for site in BOTH.map(hierarchy) {
        let (system, mut env) = site.system(&[]);
        ["PATH", "WORK", "FLAGS"].iter().for_each(|name| env.insert(*name, Fact::Unknown(format!("why {name}"))));
        let env = follow(&system, &site, env, "module load cce\nmodule load mpi");
        assert_eq!(env.fact("PATH"), Fact::Unknown("why PATH".into()));
        assert_eq!((env.get("LD_LIBRARY_PATH"), env.get("FLAGS").is_some()), (Some("/opt/mpi/lib"), true));
        let env = follow(&system, &site, env, "module load work");
        assert_eq!(env.fact("LD_LIBRARY_PATH"), Fact::Unknown("why WORK".into()));
        assert_eq!(env.get("LOADEDMODULES"), Some("cce/17:mpi/8:work/1"));
    }
}

#[test]
fn a_value_that_no_process_can_be_given_becomes_unknown() {
    let site = hierarchy(Flavor::Lmod);
    let (system, mut env) = site.system(&[]);
    env.set("LD_LIBRARY_PATH", "/a:".repeat(30_000));
    let env = follow(&system, &site, env, "module load cce mpi");
    assert!(matches!(env.fact("LD_LIBRARY_PATH"), Fact::Unknown(_)) && env.get("FLAGS").is_some());
}

#[test]
fn a_failure_says_what_would_work() {
    for site in BOTH.map(hierarchy) {
        let (system, starting) = site.system(&[]);
        let failure = |env: &Env, line| match system.run(env, site.lab.root(), &words(line)).status {
            Status::Failed(mut failures) => failures.remove(0),
            other => panic!("{line}: {other:?}"),
        };
        let list = |names: &[&str]| names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
        let unknown = |module: &str, versions, similar: Option<&str>| Failure::Unknown {
            module: module.into(),
            versions: list(versions),
            similar: similar.map(String::from),
        };
        assert_eq!(failure(&starting, "module load cce/15"), unknown("cce/15", &["cce/16", "cce/17"], None));
        assert_eq!(failure(&starting, "ml rivl"), unknown("rivl", &[], Some("rival")));
        assert_eq!(failure(&starting, "module load gcc/1*"), unknown("gcc/1*", &["gcc/12"], None));
        match site.flavor {
            Flavor::Lmod => {
                assert!(follow(&system, &site, starting.clone(), "ml gcc\t").get("LOADEDMODULES").is_some())
            }
            _ => assert_eq!(failure(&starting, "module load gcc\r"), unknown("gcc\r", &["gcc/12"], None)),
        }
        let routes = vec![list(&["cce/17"]), list(&["cce/16"])];
        assert_eq!(failure(&starting, "module load mpi"), Failure::Hidden { module: "mpi".into(), routes });
        let with_cce = follow(&system, &site, starting.clone(), "module load cce");
        assert_eq!(
            failure(&with_cce, "module load rival"),
            Failure::Conflict { module: "rival/1".into(), with: list(&["cce"]) }
        );
        let lacking = failure(
            &starting,
            if site.flavor == Flavor::Lmod { "module load app" } else { "module load --no-auto app" },
        );
        assert!(matches!(&lacking, Failure::Prerequisite { needs, .. } if *needs == ["gone"]), "{lacking:?}");
        assert_eq!(
            system.run(&with_cce, site.lab.root(), &words("module is-loaded gcc")).status,
            Status::Answered(false)
        );
    }
}

#[test]
fn a_range_that_is_required_is_told_as_a_module_to_load() {
    let site = hierarchy(Flavor::Lmod);
    let (system, starting) = site.module("core/picky/1.lua", "prereq(between('cce', '15', '<17'))").system(&[]);
    let needs = Failure::Prerequisite { module: "picky/1".into(), needs: vec!["cce/16".into()], any: false };
    assert_eq!(system.run(&starting, site.lab.root(), &words("module load picky")).status, Status::Failed(vec![needs]));
}

#[test]
fn a_failure_that_the_scripts_own_setting_avoids_is_not_told() {
    let site = hierarchy(Flavor::Lmod);
    let (strict, script) = ("export LMOD_AUTO_SWAP=no", "export LMOD_AUTO_SWAP=yes\nmodule load cce");
    let starting = site.env_after(strict);
    let system = ModuleSystem::new(&Fs::host(), &starting, Vec::new());
    let status = |script| {
        system.run(&follow(&system, &site, starting.clone(), script), site.lab.root(), &words("module load gcc")).status
    };
    assert!(matches!(status("module load cce"), Status::Failed(_)));
    assert_eq!(site.run(&format!("{strict}\n{script}\nmodule load gcc")).status, Some(0));
    assert!(matches!(status(script), Status::NotFollowed(why) if why.contains("LMOD_AUTO_SWAP")));
}

#[test]
fn what_lmod_replaces_or_leaves_inactive_is_told() {
    let site = hierarchy(Flavor::Lmod);
    let (system, starting) = site.system(&[]);
    let env = follow(&system, &site, starting, "module load cce mpi");
    let run = |line| system.run(&env, site.lab.root(), &words(line));
    let replaced = |new: &str| [Replacement { old: "cce/17".into(), new: new.into() }];
    assert_eq!(run("module -q load gcc").replaced, replaced("gcc/12"));
    assert_eq!(run("module load gcc").inactive, ["mpi/8"]);
    assert_eq!(run("ml cce/16").replaced, replaced("cce/16"));
    assert_eq!(run("module swap cce gcc").replaced, []);
    let fleeting = |line| system.run(&site.env_after(""), site.lab.root(), &words(line)).replaced;
    assert_eq!(fleeting("module load cce gcc"), replaced("gcc/12"));
    assert_eq!(fleeting("module load cce/17 cce/16"), replaced("cce/16"));
    assert_eq!(fleeting("module load cce mpi"), []);
}

#[test]
fn a_roots_hierarchy_is_followed_with_its_own_paths() {
    for flavor in BOTH {
        let site = Small::new(flavor);
        site.module("root/sw/core/env/1", "module load cce\nmodule load mpi");
        site.module("root/sw/core/cce/17", "prepend-path MODULEPATH /sw/cce");
        site.module("root/sw/cce/mpi/8", "prepend-path PATH /sw/mpi/bin");
        let starting = site.env_after("export MODULEPATH=/sw/core");
        let system = ModuleSystem::new(&Fs::rooted(&site.lab.path("root")).unwrap(), &starting, Vec::new());
        let env = follow(&system, &site, starting, "module load env");
        assert_eq!((env.get("MODULEPATH"), env.list("PATH").next()), (Some("/sw/cce:/sw/core"), Some("/sw/mpi/bin")));
        let env = follow(&system, &site, env, "module purge");
        assert_eq!(
            (env.get("MODULEPATH"), env.list("PATH").any(|entry| entry == "/sw/mpi/bin")),
            (Some("/sw/core"), false)
        );
    }
}

#[test]
fn without_a_module_system_nothing_is_followed() {
    let system = ModuleSystem::new(&Fs::host(), &Env::default(), Vec::new());
    assert_eq!(system.flavor(), None);
    let outcome = system.run(&Env::default(), "/".as_ref(), &words("module load cce"));
    assert!(matches!((outcome.status, outcome.env.fact("PATH")), (Status::NotFollowed(_), Fact::Unknown(_))));
}
