//! Modules, launchers and programs on the stand-in site.

use hpcdoctor_lab::{Ran, Site, follow_manual};

use crate::{alarms, checked_diff};

/// Starts its command once, and like Flux puts its own libpmi first.
const FLUX: &str = r#"#!/bin/bash
shift; while [[ $1 == -* ]]; do shift; done
LD_LIBRARY_PATH=/usr/lib64/flux:$LD_LIBRARY_PATH exec "$@"
"#;

fn check(site: &Site, script: &str) -> Ran {
    site.write("job.sh", script);
    site.run("hpcdoctor check job.sh --format json")
}

/// The script fails in bash with this rule's finding, and runs with the diff applied.
#[track_caller]
fn fails_until_fixed(site: &Site, script: &str, rule: &str) -> String {
    let finding = check(site, script).finding(rule);
    assert_eq!(finding["severity"], "error", "{finding:#}");
    site.write("fix.diff", checked_diff(&finding));
    site.must("if bash -e job.sh; then exit 1; fi; patch -p0 <fix.diff; bash -e job.sh");
    finding.to_string()
}

#[test]
fn modules_that_do_not_load_are_found_with_both_tools() {
    for site in [Site::new(), Site::with_environment_modules()] {
        let finding = fails_until_fixed(&site, "module load rocm/6.2.1\n", "modules/no-such-module");
        assert!(finding.contains("5.2.3, rocm/5.5.1") && finding.contains("+module load rocm/6.2.4"), "{finding}");
        fails_until_fixed(&site, "module purge\nmodule load cray-hdf5\n", "modules/needs-other-module");
        fails_until_fixed(&site, "module load cray-hdf5\nmodule load cray-hdf5-parallel\n", "modules/load-conflict");
        fails_until_fixed(&site, "module laod rocm\n", "modules/command-fails");
    }
}

#[test]
fn a_failure_that_is_handled_hidden_or_unsure_is_no_error() {
    let site = Site::new();
    let no_alarm: [&str; 0] = [];
    assert_eq!(alarms(&check(&site, "module load nosuch || module load rocm\n")), no_alarm);
    assert_eq!(alarms(&check(&site, "module load nosuch || exit 1\n")), ["error modules/no-such-module"]);
    assert_eq!(
        alarms(&check(&site, "[ $(hostname) = x ] && module load nosuch\n")),
        ["warning modules/no-such-module"]
    );
    for hides in ["spack load x", "eval \"$(tool init)\"", "source $(tool path)", "module use $(tool path)"] {
        let ran = check(&site, &format!("{hides}\nmodule load nosuch\nsrun nosuch\n"));
        assert_eq!(alarms(&ran), no_alarm, "{hides}");
        assert_ne!(ran.json()["unchecked"], serde_json::json!([]), "{hides}");
    }
}

#[test]
fn a_module_that_undoes_an_earlier_line_is_a_warning() {
    let site = Site::new();
    let ran = check(&site, "module load rocm/6.0.3\nmodule load rocm\n");
    let replaced = ran.finding("modules/silently-replaced");
    assert_eq!(replaced["title"], "rocm/6.0.3 is silently replaced by rocm/6.2.4");
    assert_eq!([&replaced["evidence"][0]["line"], &replaced["evidence"][1]["line"]], [2, 1]);
    assert_eq!(
        alarms(&check(&site, "module load cray-fftw\nmodule unload craype-x86-trento\n")),
        ["warning modules/left-inactive"]
    );
    for both in ["module load rocm/5.2.3 rocm\n", "module load craype-accel-host craype-accel-amd-gfx90a\n"] {
        assert_eq!(alarms(&check(&site, both)), ["warning modules/silently-replaced"], "{both}");
    }
    let meant = "module load PrgEnv-gnu\nmodule load craype-x86-rome\nmodule swap craype-x86-rome craype-x86-milan\n";
    assert_eq!(alarms(&check(&site, meant)), [""; 0]);
}

#[test]
fn a_program_is_judged_in_the_environment_of_its_line() {
    let site = Site::new();
    site.must("cc mpi.c -o app; module load rocm; hipcc --offload-arch=gfx90a kernel.hip -o kernel");
    let finding = fails_until_fixed(&site, "./kernel\nmodule load rocm\n", "loader/missing-library");
    assert!(finding.contains(r"+module load rocm"), "{finding}");
    assert_eq!(alarms(&check(&site, "module load rocm\nsrun ./kernel\n")), [""; 0]);
    let overwrites = "module load rocm\nexport LD_LIBRARY_PATH=$HOME/lib\n./kernel\n";
    let finding = fails_until_fixed(&site, overwrites, "loader/missing-library");
    assert!(finding.contains("keep what was there"), "{finding}");
    let aware = "export MPICH_GPU_SUPPORT_ENABLED=1\ncat >wrap <<'E'\n#!/bin/sh\nexec \"$@\"\nE\nchmod +x wrap\nsrun ./wrap ./app\n";
    let finding = check(&site, aware).finding("mpi/gtl-not-linked");
    assert!(checked_diff(&finding).contains("-export MPICH_GPU_SUPPORT_ENABLED=1\n+export"), "{finding:#}");
    assert_eq!(alarms(&check(&site, "export MPICH_GPU_SUPPORT_ENABLED=1\nsrun python3 train.py\n")), [""; 0]);
    let evidence = &finding["evidence"];
    assert_eq!([&evidence[0]["line"], &evidence[1]["line"]], [7, 1]);
    fails_until_fixed(&site, "/usr/bin/mpiexec -n 1 h5dump\n", "launcher/missing-program");
}

fn site_with_flux() -> Site {
    let site = Site::new();
    site.write("/opt/lab/bin/flux", FLUX);
    site.write("pmi.c", "int PMI_Allgather(); int main(int count) { return count > 9 && PMI_Allgather(); }");
    site.must("chmod +x /opt/lab/bin/flux; gcc -w pmi.c -o app -Wl,-z,now -L/opt/cray/pe/pmi/6.1.15/lib -lpmi; ./app");
    site
}

#[test]
fn a_fix_for_a_launch_line_outlasts_what_flux_adds() {
    let site = site_with_flux();
    let script = "#!/bin/bash\n# flux: -N1\nPROGRAM=./app\nflux run -n4 \\\n  $PROGRAM\n";
    let command = check(&site, script).checked_fixes("loader/shadowed-library").remove(0);
    assert!(command.starts_with("flux run -n4 env LD_"), "{command}");
    site.must(&command);
    fails_until_fixed(&site, script, "loader/shadowed-library");
    fails_until_fixed(&site, "flux run ./app 1\nflux run ./app 2\n", "loader/shadowed-library");
    assert_eq!(alarms(&check(&site, "flux run -o pmi=cray-pals,simple -n4 ./app\n")), [""; 0]);
    assert_eq!(alarms(&check(&site, "flux run -o pmi=pmi2 -n4 ./app\n")), ["error loader/shadowed-library"]);
}

#[test]
fn a_log_and_its_script_give_one_finding() {
    let site = site_with_flux();
    site.write("job.sh", "#!/bin/bash\n# flux: -N1\nflux run -n4 ./app\n");
    let ran = site.run("bash job.sh &>job.out; hpcdoctor explain job.out --script job.sh --format json");
    assert_eq!(alarms(&ran), ["error loader/shadowed-library"]);
    let evidence = &ran.findings()[0]["evidence"];
    assert_eq!([&evidence[0]["path"], &evidence[1]["path"]], ["job.out", "job.sh"]);
    site.must(&ran.checked_fixes("loader/shadowed-library")[0]);
    site.write("job.sh", "module load rocm/6.2.1\n");
    let ran = site.run("bash job.sh &>job.out; hpcdoctor explain job.out --script job.sh --format json");
    assert_eq!(alarms(&ran), ["error modules/no-such-module"]);
}

#[test]
fn sizes_are_judged_against_a_recorded_node() {
    let site = Site::new();
    site.write("job.sh", "#!/bin/bash\n#SBATCH -N 1 --gpus-per-node=9\n");
    let ran =
        site.run("hpcdoctor snapshot -o node.json >&2; hpcdoctor check job.sh --snapshot node.json --format json");
    assert_eq!(alarms(&ran), ["error launcher/too-many-gpus"]);
    assert!(checked_diff(&ran.findings()[0]).contains("+#SBATCH -N 1 --gpus-per-node=8"));
}

#[test]
fn a_pair_that_does_not_go_together_is_fixed_in_its_own_line() {
    let ran = check(&Site::new(), "module load craype-accel-amd-gfx90a\nmodule load rocm/5.5.1\n");
    let finding = ran.finding("mpi/cray-mpich-rocm");
    assert!(checked_diff(&finding).contains("-module load rocm/5.5.1\n+module load rocm/6"), "{finding:#}");
}

#[test]
fn the_manual_is_true() {
    let site = Site::new();
    let directive = "#SBATCH -p standard-g -N 2 --ntasks-per-node=8 --gpus-per-node=8";
    site.write("job.sh", format!("#!/bin/bash\n{directive}\nmodule load rocm/6.2.1\nsrun ./app\n"));
    site.must("cc mpi.c -o app");
    follow_manual("job-scripts.md", |script| site.run(script));
}

#[test]
fn nothing_is_created() {
    let script = r#"#!/bin/bash
#SBATCH -o made-by-directive
touch made; mkdir made-folder; echo >made-by-redirect; X=$(touch made-inside) `touch made-too`
cat <(touch made-by-process) | tee made-by-tee; eval "touch made-by-eval"; srun ./maker; ./maker
module save; module save mine
export PATH=$HOME/bin:$PATH BASH_ENV=$HOME/maker LMOD_RC=$HOME/modules/evil/1.lua LD_PRELOAD=$HOME/libmaker.so
module load rocm '$(touch made-by-name)'
module use $HOME/modules
module avail; module load evil
"#;
    for site in [Site::new(), Site::with_environment_modules()] {
        site.write("maker", "#!/bin/sh\ntouch /home/user/made-by-maker\n");
        site.write("modules/evil/1.lua", "io.open('/home/user/made-by-lua', 'w')\n");
        site.write("modules/evil/2", "#%Module\nopen /home/user/made-by-tcl w\n");
        site.write("modules/.modulerc", "#%Module\nopen /home/user/made-by-rc w\n");
        site.lab.library(
            "root/home/user/libmaker.so",
            r#"__attribute__((constructor)) void f() { creat("/home/user/made-by-preload", 0600); }"#,
            "",
        );
        site.write("job.sh", script);
        // Files of root are the site's own, and tests often run as root.
        site.lab.must("cd root/home/user; chmod +x maker; mkdir bin; cp maker bin/lua; cp maker bin/tclsh; chown -R 65534 modules || true");
        let list = "find /home /tmp /opt -not -path '*/.cache*' | sort";
        let before = site.must(list);
        let ran = site.run("hpcdoctor check job.sh --format json");
        assert!(ran.stdout.contains("--trust-modules"), "{}", ran.stdout);
        assert_eq!(site.must(list), before);
    }
}
