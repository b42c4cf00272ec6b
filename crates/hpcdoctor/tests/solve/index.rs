//! The index reads modulefiles as sites write them, and keeps up with the site.

use hpcdoctor_modules::Flavor;

use crate::{BOTH, Small, strings};

impl Small {
    /// The commands that `solve` prints, which it has proven.
    #[track_caller]
    pub fn solved(&self, arguments: &str) -> String {
        let ran = self.run(&format!("hpcdoctor solve --format json {arguments}"));
        assert_eq!(ran.json()["solution"]["verified"], true, "{ran:#?}");
        strings(&ran.json()["solution"]["commands"]).join("; ")
    }
}

#[test]
fn it_notices_when_the_site_changes() {
    for flavor in BOTH {
        let site = Small::new(flavor);
        site.module("core/app/1", "").module("core/gcc/12", "module use @/gcc").module("core/lib/1", "");
        assert_eq!(site.solved("app"), "module load app/1");
        site.module("core/app/2", "");
        assert_eq!(site.solved("app"), "module load app/2");
        site.module("core/app/2", "prereq lib");
        assert_eq!(site.solved("app"), "module load lib/1 app/2");
        site.module("core/app/.version", "set ModulesVersion 1");
        assert_eq!(site.solved("app"), "module load app/1");
        site.module("gcc/mpi/8", "");
        assert_eq!(site.solved("mpi"), "module load gcc/12 mpi/8");
        site.lab.must("rm -r core/app/1 core/app/.version");
        assert_eq!(site.solved("app"), "module load lib/1 app/2");
    }
}

#[test]
fn the_starting_module_path_may_be_relative() {
    let site = Small::new(Flavor::Lmod);
    let ran = site.module("core/app/1.lua", "").run("MODULEPATH=./core/ hpcdoctor solve app");
    assert_eq!(ran.stdout, "module load app/1\n# Checked by loading it.\n");
}

#[test]
fn a_cache_that_is_broken_or_cannot_be_written_does_no_harm() {
    let site = Small::new(Flavor::Lmod);
    site.module("core/app/1.lua", "").solved("app");
    let stamp = || site.lab.must("stat -c '%i %a' .cache/hpcdoctor/*");
    let written = stamp();
    site.solved("app");
    assert_eq!(stamp(), written);
    site.lab.must("truncate -s 30 .cache/hpcdoctor/*");
    assert_eq!(site.solved("app"), "module load app/1");
    site.lab.must("rm -r .cache; touch .cache");
    assert_eq!(site.solved("app"), "module load app/1");
}

#[test]
fn a_folder_that_takes_two_modules_to_open_is_found() {
    let site = Small::new(Flavor::Lmod);
    site.module(
        "handshake.lua",
        "return { comnet = function()
           local compiler, network = os.getenv('SITE_COMPILER'), os.getenv('SITE_NET')
           if compiler and network then prepend_path('MODULEPATH', pathJoin('@/comnet', compiler, network)) end
         end }",
    );
    for (name, variable) in [("cce", "COMPILER"), ("gcc", "COMPILER"), ("ofi", "NET"), ("ucx", "NET")] {
        let code = format!(
            "family('{variable}') setenv('SITE_{variable}', myModuleName()) loadfile('@/handshake.lua')().comnet()"
        );
        site.module(&format!("core/{name}/1.lua"), &code);
    }
    site.module("comnet/cce/ofi/mpi/8.lua", "").module("comnet/gcc/ucx/mpi/7.lua", "");
    let sorted = |commands: String| {
        let mut words: Vec<&str> = commands.split(' ').skip(2).collect();
        words.sort_unstable();
        words.join(" ")
    };
    assert_eq!(sorted(site.solved("mpi/7")), "gcc/1 mpi/7 ucx/1");
    assert_eq!(sorted(site.solved("mpi cce")), "cce/1 mpi/8 ofi/1");
    let ran = site.run("hpcdoctor solve mpi cce ucx");
    assert!(ran.status == Some(1) && ran.stdout.contains("replace each other"), "{ran:#?}");
}

#[test]
fn a_folder_that_the_sites_own_functions_name_is_found_by_loading() {
    let site = Small::new(Flavor::Lmod);
    site.module("package/SitePackage.lua", "sandbox_registration({ stack_folder = function() return '@/stack' end })");
    site.module("core/stack/1.lua", "prepend_path('MODULEPATH', stack_folder() .. '/all')")
        .module("stack/all/app/1.lua", "");
    let ran = site.run("LMOD_PACKAGE_PATH=$LAB/package hpcdoctor solve app");
    assert_eq!(ran.stdout, "module load stack/1 app/1\n# Checked by loading it.\n");
}

/// `solve` picks for each name what the real tool loads for it.
#[track_caller]
fn picks_as_the_tool_does(site: &Small, names: &str) {
    let picked = site.env_after(&format!("module load {names}"));
    let picked: Vec<&str> = picked.list("LOADEDMODULES").collect();
    assert_eq!(site.solved(names), format!("module load {}", picked.join(" ")), "{:?}", site.flavor);
}

#[test]
fn the_newest_version_is_the_one_that_the_tool_takes_for_it() {
    let versions =
        "1.9 1.10 1.10rc1 1.10p1 1.10-2 1.10.1 1.10-gcc-9.3 1.10-gcc-12.1 1.10-GCCcore 1.10-foss 1.10dev v2 .2";
    let versions: Vec<&str> = versions.split(' ').collect();
    for site in BOTH.map(Small::new) {
        let pairs = versions
            .iter()
            .enumerate()
            .flat_map(|(at, one)| versions[at + 1..].iter().take(2).map(move |other| [one, other]));
        let write = |(number, pair): (usize, [&&str; 2])| {
            pair.iter().for_each(|version| _ = site.module(&format!("core/p{number}/{version}"), ""));
            format!("p{number}")
        };
        picks_as_the_tool_does(&site, &pairs.enumerate().map(write).collect::<Vec<_>>().join(" "));
    }
}

#[test]
fn marks_count_as_they_do_for_the_tool() {
    let names = ["linked", "both", "top", "user", "hidden", "dotted", "twice"];
    for site in BOTH.map(Small::new) {
        for (name, version) in names.iter().flat_map(|name| ["1", "2", "3", ".4"].map(|version| (name, version))) {
            site.module(&format!("core/{name}/{version}"), "");
        }
        let hide = if site.flavor == Flavor::Lmod { "hide-version" } else { "module-hide" };
        site.module("core/both/.version", "set ModulesVersion 1")
            .module("core/both/.modulerc", "module-version both/2 default")
            .module("core/.modulerc", &format!("module-version top/1 default\n{hide} hidden/3"))
            .module("core/user/.modulerc", "module-version user/2 default")
            .module(
                ".modulerc",
                "module-version user/1 default\nmodule-version twice/2 default\nmodule-version twice/1 default",
            )
            .module("core/dotted/.version", "set ModulesVersion .4");
        // Environment Modules would call the module `linked/default`.
        if site.flavor == Flavor::Lmod {
            site.lab.must("ln -s 1 core/linked/default");
        }
        picks_as_the_tool_does(&site, &names.join(" "));
    }
}

#[test]
fn a_range_of_versions_in_a_modulefile_is_kept_to() {
    for site in BOTH.map(Small::new) {
        (1..=12).for_each(|version| _ = site.module(&format!("core/lib/{version}"), ""));
        if site.flavor == Flavor::Lmod {
            site.module("core/app/1.lua", "prereq(between('lib', '1', '<3'))");
        } else {
            site.lab.write("core/app/1", "#%Module\nprereq lib @1:3\nconflict lib@3\n");
        }
        assert_eq!(site.solved("app"), "module load lib/2 app/1");
    }
}

#[test]
fn a_sticky_module_that_is_in_the_way_is_forced_out() {
    let site = Small::new(Flavor::Lmod);
    site.module("core/base/1.lua", "add_property('lmod', 'sticky')").module("core/app/1.lua", "conflict('base')");
    let ran = site.run("module load base; eval \"$(hpcdoctor solve app | tee lines)\"; cat lines; echo $LOADEDMODULES");
    assert_eq!(
        ran.stdout,
        "module --force unload base/1\nmodule load app/1\n# Checked by loading it. No longer loaded: base/1.\napp/1\n"
    );
}

#[test]
fn a_search_that_meets_its_limit_does_not_say_that_no_set_fits() {
    let site = Small::new(Flavor::Lmod);
    (0..600)
        .for_each(|number| _ = site.module(&format!("core/p{number}.lua"), &format!("depends_on('p{}')", number + 1)));
    let ran = site.run("ulimit -v 1000000; hpcdoctor solve p0");
    assert!(ran.status == Some(2) && ran.stderr.contains("500 modules"), "{ran:#?}");
}

#[test]
fn indexing_starts_and_writes_nothing_and_survives_broken_modulefiles() {
    let site = Small::new(Flavor::Lmod);
    site.module("core/a/1.lua", "os.execute('touch @/marker') capture('touch @/marker') io.open('@/marker', 'w')");
    site.module("core/b/1", "exec touch @/marker\nopen @/marker w").module("core/c/1.lua", "while true do end");
    site.module("core/d/1", "if {").module("core/app/1.lua", "").module("core/app/2.lua", "LmodError('retired')");
    site.lab.must("ln -s .. core/app/loop");
    assert_eq!(site.solved("app"), "module load app/1");
    assert!(!site.lab.path("marker").exists());
}

#[test]
fn what_follows_a_sites_own_tcl_package_is_read() {
    for flavor in BOTH {
        let site = Small::new(flavor);
        site.lab
            .write("tcl/pkgIndex.tcl", "package ifneeded site 1 {package provide site 1; proc on_login {} {return 0}}");
        let code = "lappend auto_path @/tcl\npackage require site\nif [on_login] {setenv A 1}\nprereq cc/1";
        site.module("core/mpi/1", code).module("core/cc/1", "").module("core/cc/2", "");
        assert_eq!(site.solved("mpi"), "module load cc/1 mpi/1");
    }
}

#[test]
fn a_module_may_stand_for_a_version_of_itself() {
    for flavor in BOTH {
        let site = Small::new(flavor);
        site.module("core/python/recommended", "module load python/3.9").module("core/python/3.9", "");
        assert_eq!(site.solved("python/recommended"), "module load python/recommended");
    }
}

#[test]
fn what_a_later_module_brings_is_named_if_an_earlier_one_needs_it() {
    for flavor in BOTH {
        let site = Small::new(flavor);
        site.module("core/libs/1", "conflict libs").module("core/libs/2", "conflict libs");
        site.module("core/mpi/1", "prereq libs").module("core/tools/1", "prereq mpi\nmodule load libs/1");
        assert_eq!(site.solved("tools"), "module load libs/1 mpi/1 tools/1");
    }
}

#[test]
fn a_bundle_may_swap_out_what_it_has_brought() {
    let site = Small::new(Flavor::Lmod);
    site.module("core/blas/1", "").module("core/blas/2", "").module("core/base/1", "module load blas/1");
    site.module("core/bundle/1", "module load base/1\nmodule swap blas/1 blas/2");
    assert_eq!(site.solved("bundle"), "module load bundle/1");
}

#[test]
fn a_shell_that_builds_for_the_host_gets_a_gpu_target_only_with_a_gpu_wish() {
    let site = Small::new(Flavor::Lmod);
    for target in ["host", "amd-gfx90a"] {
        site.module(&format!("core/craype-accel-{target}.lua"), "family('accel')");
    }
    site.module("core/zlib/1.lua", "").module("core/rocm/6.lua", "");
    let solved = |want| site.run(&format!("module load craype-accel-host; hpcdoctor solve --site lumi {want}")).stdout;
    assert!(solved("zlib").starts_with("module load zlib/1\n"), "{}", solved("zlib"));
    assert!(solved("rocm").starts_with("module load rocm/6 craype-accel-amd-gfx90a\n"), "{}", solved("rocm"));
}
