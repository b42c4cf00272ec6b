//! Job scripts: against real bash, both module tools and a real Slurm.

mod against_bash;
mod limits;
mod on_site;
mod own_modules;
mod slurm;
mod text;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use hpcdoctor_check::Scene;
use hpcdoctor_fs::Fs;
use hpcdoctor_lab::{Lab, Ran, repository};
use hpcdoctor_model::Env;
use hpcdoctor_modules::ModuleSystem;
use hpcdoctor_stack::{Choice, Machine};
use serde_json::Value;

/// A Slurm that gives a job only the CPUs that it asks for.
const SINGLE_CPUS: &str = "SelectType=select/cons_tres\nPartitionName=small Nodes=ALL\n";

/// A lab with a program `app` and, so that scripts are meant for it, commands with the schedulers' names.
fn cluster() -> Lab {
    let lab = Lab::new();
    lab.program("app", "int main() {}", "");
    lab.must("mkdir bin; for name in sbatch flux qsub; do cp app bin/$name; done");
    lab.write("slurm.conf", SINGLE_CPUS);
    lab
}

/// For tests that call the library.
fn scene(env: Env, cwd: PathBuf) -> Scene {
    let (fs, mut catalog) = (Fs::host(), hpcdoctor_rules::Catalog::default());
    catalog.add_folder(&repository().join("rules")).unwrap();
    Scene {
        machine: Arc::new(Machine::new(&fs, &env, Choice::default()).unwrap()),
        modules: Arc::new(ModuleSystem::new(&fs, &env, Vec::new())),
        loader: Arc::new(hpcdoctor_elf::Loader::new(fs.clone())),
        catalog: Arc::new(catalog),
        launcher: Vec::new(),
        elsewhere: None,
        is_partial: false,
        inspections: Arc::default(),
        cwd,
        env,
        fs,
    }
}

fn check_with(lab: &Lab, script: &str, options: &str) -> Ran {
    lab.write("job.sh", script);
    lab.run(&format!("SLURM_CONF=$LAB/slurm.conf PATH=$LAB/bin:$PATH hpcdoctor check job.sh --format json {options}"))
}

fn check(lab: &Lab, script: &str) -> Ran {
    check_with(lab, script, "")
}

/// The errors and warnings, each as `severity rule`.
fn alarms(ran: &Ran) -> Vec<String> {
    let of = |severity| ran.rules(severity).into_iter().map(move |rule| format!("{severity} {rule}"));
    of("error").chain(of("warning")).collect()
}

/// The first verified fix that has a diff.
#[track_caller]
fn checked_diff(finding: &Value) -> &str {
    let mut fixes = finding["fixes"].as_array().into_iter().flatten();
    let diff = fixes.find_map(|fix| fix["diff"].as_str().filter(|_| fix["verified"] == true));
    diff.unwrap_or_else(|| panic!("no verified diff in {finding:#}"))
}
