//! Nothing that a script brings along is run. Each trap here only creates `marker` in the test's own folder.

use hpcdoctor_fs::Fs;
use hpcdoctor_model::{Env, Fact};
use hpcdoctor_modules::{Flavor, ModuleSystem, Status};

use crate::{BOTH, Small, words};

const MARKS: &str = "close [open @/marker w]";

fn site_and_ticket(flavor: Flavor) -> Small {
    let site = Small::new(flavor);
    site.module("core/gcc/12", "prepend-path PATH /opt/gcc/bin\nsetenv KERNEL [exec uname]\nmodule use @/gcc");
    site.module("gcc/mpi/8", "setenv MPI 8");
    site.module("core/own/1", "if {[file isdirectory $env(PREFIX)/modules]} {module use $env(PREFIX)/modules}");
    site.module("ticket/modules/app/1", MARKS).module("ticket/modules/app/.modulerc", MARKS).module("ticket/rc", MARKS);
    site
}

impl Small {
    fn statuses(&self, system: &ModuleSystem, mut env: Env, lines: &[&str]) -> (Vec<&'static str>, Env) {
        let mut status = |line: &&str| {
            let outcome = system.run(&env, self.lab.root(), &words(line));
            env = outcome.env;
            match outcome.status {
                Status::Done => "done",
                Status::NotFollowed(_) => "not followed",
                Status::Skipped => "skipped",
                _ => "failed",
            }
        };
        (lines.iter().map(&mut status).collect(), env)
    }

    fn is_marked(&self) -> bool {
        self.lab.path("marker").exists()
    }
}

#[test]
fn a_scripts_own_modulefiles_run_only_when_trusted() {
    for site in BOTH.map(site_and_ticket) {
        let lines = ["module use ticket/modules", "module load gcc", "module load nosuch", "module load app"];
        let (system, starting) = site.system(&[]);
        let (statuses, env) = site.statuses(&system, starting.clone(), &lines);
        assert_eq!(statuses, ["done", "done", "failed", "not followed"]);
        assert!(matches!(env.fact("LD_LIBRARY_PATH"), Fact::Unknown(why) if why.contains("--trust-modules")));
        for line in ["module load ./ticket/modules/app/1", "module load ../ticket/modules/app"] {
            assert_eq!(site.statuses(&system, starting.clone(), &[line]).0, ["not followed"]);
        }
        assert_ne!(site.statuses(&system, starting.clone(), &["module source ticket/rc"]).0, ["done"]);
        assert!(!site.is_marked());
        assert_eq!(site.statuses(&site.system(&["ticket"]).0, starting, &lines).0, ["done", "done", "failed", "done"]);
        assert!(site.is_marked());
    }
}

#[test]
fn a_folder_of_the_sites_hierarchy_may_be_used_directly() {
    for site in BOTH.map(site_and_ticket) {
        let (system, starting) = site.system(&[]);
        assert_eq!(site.statuses(&system, starting, &["module use gcc", "module load mpi"]).1.get("MPI"), Some("8"));
    }
}

#[test]
fn a_scripts_variables_do_not_steer_the_tool() {
    for site in BOTH.map(site_and_ticket) {
        let (lab, top) = (&site.lab, site.lab.root().display());
        let lua = format!("io.open('{top}/marker', 'w')");
        ["ticket/SitePackage.lua", "ticket/.lmodrc.lua", "ticket/lmod_config.lua"]
            .iter()
            .for_each(|file| _ = lab.write(file, &lua));
        site.module("ticket/.modulerc", MARKS);
        lab.program("ticket/uname", &format!("main() {{ creat(\"{top}/marker\", 0600); }}"), "");
        lab.library(
            "ticket/libm.so.6",
            &format!("__attribute__((constructor)) f() {{ creat(\"{top}/marker\", 0600); }}"),
            "",
        );
        let ticket = format!("{top}/ticket");
        let followed = [
            ("PATH", format!("{ticket}:/usr/bin")),
            ("LD_LIBRARY_PATH", ticket.clone()),
            ("LD_LIBRARY_PATH", format!("$(touch {top}/marker)")),
            ("LD_PRELOAD", format!("{ticket}/libm.so.6")),
            ("LUA_INIT", lua.clone()),
            ("LMOD_CMD", format!("{ticket}/uname")),
            ("LMOD_PACKAGE_PATH", ticket.clone()),
            ("LMOD_CONFIG_DIR", ticket.clone()),
            ("MODULES_SITECONFIG", format!("{ticket}/rc")),
            ("HOME", ticket.clone()),
        ];
        let not_followed = [
            ("MODULERCFILE", format!("{ticket}/rc")),
            ("LMOD_MODULERC", format!("{ticket}/rc")),
            ("_LMFILES_", format!("{ticket}/rc")),
            ("_ModuleTable001_", "eA==".into()),
        ];
        for (settings, expected) in [(&followed[..], "done"), (&not_followed[..], "not followed")] {
            for (name, value) in settings {
                let (system, mut env) = site.system(&[]);
                env.set(*name, value);
                let (statuses, after) = site.statuses(&system, env, &["module load gcc"]);
                assert_eq!((statuses[0], site.is_marked()), (expected, false), "{name}");
                assert!(expected != "done" || after.get(name).unwrap().ends_with(value), "{name}");
            }
        }
    }
}

#[test]
fn a_folder_that_a_sites_module_takes_from_the_script_is_not_followed() {
    for site in BOTH.map(site_and_ticket) {
        let (system, mut env) = site.system(&[]);
        env.set("PREFIX", site.lab.path("ticket").to_string_lossy());
        assert_eq!(site.statuses(&system, env.clone(), &["module load own app"]).0, ["not followed"]);
        assert_eq!(site.statuses(&system, env, &["module load own", "module load app"]).0, ["done", "not followed"]);
        assert!(!site.is_marked());
    }
}

#[test]
fn a_script_cannot_name_the_user_whose_modules_the_site_opens() {
    for site in BOTH.map(site_and_ticket) {
        let (system, mut env) = site.module("core/mine/1", "module use @/$env(USER)/modules").system(&[]);
        env.set("USER", "ticket");
        assert_eq!(site.statuses(&system, env, &["module load mine app"]).0, ["not followed"]);
        assert!(!site.is_marked());
    }
}

#[test]
fn a_root_does_not_pass_for_the_site() {
    for site in BOTH.map(site_and_ticket) {
        site.module(&format!("root{}/core/gcc/12", site.lab.root().display()), MARKS);
        let starting = site.env_after("");
        let system = ModuleSystem::new(&Fs::rooted(&site.lab.path("root")).unwrap(), &starting, Vec::new());
        assert_eq!(site.statuses(&system, starting, &["module load gcc"]).0, ["not followed"]);
        assert!(!site.is_marked());
    }
}

#[test]
fn the_tool_writes_nothing() {
    for site in BOTH.map(site_and_ticket) {
        // With this, Lmod saves a cache whenever it has searched the site.
        let starting = site.env_after("export LMOD_SHORT_TIME=0 XDG_CACHE_HOME=$LAB/ticket/cache");
        let system = ModuleSystem::new(&Fs::host(), &starting, Vec::new());
        let lines = ["module load nosuch", "module load gcc", "module save", "ml save mine"];
        assert_eq!(site.statuses(&system, starting, &lines).0, ["failed", "done", "skipped", "skipped"]);
        assert_eq!(site.lab.must("ls -A"), "core\ngcc\nticket\n");
    }
}

#[test]
fn roots_modulefiles_are_followed_only_for_another_user() {
    let site = Small::new(Flavor::Lmod);
    site.module("core/gcc/12", "").module("extra/app/1", "");
    site.lab.write("job.sh", "#!/bin/bash\nmodule use $LAB/extra\nmodule load app/2\n");
    site.lab.must("chmod 755 .; cp $(type -p hpcdoctor) .");
    let sees_into_it = |runner: &str| {
        let ran = site.run(&format!("{runner} ./hpcdoctor check job.sh --format json"));
        ran.rules("error").contains(&"modules/no-such-module".into())
    };
    assert!(!sees_into_it(""));
    // Only root can make files that are root's; anyone else has just shown that their own do not pass.
    if site.lab.must("id -u") == "0\n" {
        let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
        assert!(sees_into_it(as_nobody));
        site.lab.must("chown 65534 extra/app/1");
        assert!(!sees_into_it(as_nobody));
    }
}
