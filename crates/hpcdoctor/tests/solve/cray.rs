//! `solve` on the stand-in Cray site, with the built-in rules.

use hpcdoctor_lab::{Lab, Site, follow_manual};

use crate::strings;

#[test]
fn the_printed_lines_load_and_check_has_nothing_against_them() {
    for site in [Site::new(), Site::with_environment_modules()] {
        let cases = [
            ("'cce>=19' 'rocm>=7' cray-mpich --gpu gfx90a", "cce/21.* rocm/7.* cray-mpich/9.* craype-accel-amd-gfx90a"),
            ("PrgEnv-gnu cray-hdf5-parallel", "PrgEnv-gnu/* gcc-native/* cray-hdf5-parallel/*"),
            ("rccl-net-plugin", "rccl-net-plugin/1.0 rocm/6.2.4"),
        ];
        for (wants, expected) in cases {
            site.must(&format!(
                "hpcdoctor solve {wants} --format json >answer; grep -q '\"verified\": true' answer
                 source <(hpcdoctor solve {wants} | grep ^module); set -f
                 for module in {expected}; do [[ :$LOADEDMODULES: == *:$module:* ]]; done"
            ));
            let ran =
                site.run(&format!("source <(hpcdoctor solve {wants} | grep ^module); hpcdoctor check --format json"));
            let is_pairing = |rule: &String| rule.contains("rocm");
            assert!(ran.rules("error").is_empty() && !ran.rules("warning").iter().any(is_pairing), "{wants}: {ran:#?}");
        }
    }
}

#[test]
fn a_set_with_warnings_comes_with_the_smallest_conflict() {
    let site = Site::new();
    site.lab.must("cd root/opt/cray/pe/lmod/modulefiles/core/rocm; rm .version; ls | grep -vx 5.2.3 | xargs rm");
    let ran = site.run("hpcdoctor solve cce/16.0.1 cray-fftw rocm --gpu gfx90a --format json");
    assert_eq!(ran.status, Some(0), "{ran:#?}");
    assert!(ran.rules("warning").contains(&"compiler/cce-rocm-too-old".into()), "{ran:#?}");
    assert!(strings(&ran.json()["solution"]["modules"]).contains(&"rocm/5.2.3".into()));
    assert_eq!(strings(&ran.json()["conflict"]["wants"]), ["cce/16.0.1", "rocm"]);
    let reasons = strings(&ran.json()["conflict"]["reasons"]).join("\n");
    assert!(reasons.contains("needs ROCm 5.5.1") && reasons.contains("and rocm 5.2.3"), "{reasons}");
}

#[test]
fn wishes_that_cannot_be_met_are_errors_in_words() {
    let site = Site::new();
    for (wants, words) in [
        ("'rocm>=9'", "no module is rocm>=9; this site has rocm 5.2.3"),
        ("hdf5", "did you mean cray-hdf5?"),
        ("cray-hdf5 rocm cray-hdf5-parallel", "conflicts with"),
        ("cce gcc-native", "of the family compiler"),
    ] {
        let ran = site.run(&format!("hpcdoctor solve {wants} --format json"));
        assert_eq!(ran.status, Some(1), "{ran:#?}");
        assert!(ran.finding("modules/no-set-fits")["title"].as_str().unwrap().contains(words), "{ran:#?}");
    }
    assert!(site.must("hpcdoctor solve ROCM --format markdown").starts_with("```sh\nmodule load "));
}

#[test]
fn it_works_on_a_root_from_outside() {
    let site = Site::new();
    let modules = "/opt/cray/pe/lmod/modulefiles";
    let start = format!("export MODULEPATH={modules}/core:{modules}/craype-targets/default");
    let printed = site.lab.must(&format!("{start}; hpcdoctor --root root solve PrgEnv-cray cray-hdf5-parallel"));
    assert!(printed.contains("cray-mpich/8.1.31") && printed.contains("# Checked by loading it."), "{printed}");
}

#[test]
fn without_a_module_system_or_a_wish_it_says_so() {
    for (arguments, words) in
        [("cce", "no module system"), ("", "name the modules"), ("'cce>=x'", "not a version range")]
    {
        let ran = Lab::new().run(&format!("hpcdoctor solve {arguments}"));
        assert!(ran.status == Some(2) && ran.stderr.contains(words), "{ran:#?}");
    }
}

#[test]
fn a_release_keeps_the_versions_that_it_swaps_in() {
    let printed =
        Site::new().must("hpcdoctor solve cpe/23.09 | grep ^module >lines; source ./lines; echo $LOADEDMODULES");
    assert!(printed.contains("cce/16.0.1") && printed.contains("craype/2.7.23"), "{printed}");
}

#[test]
fn the_manual_is_true() {
    follow_manual("solve.md", |script| Site::new().run(script));
}
