//! What each launcher does to the environment of its tasks.

use std::path::{Path, PathBuf};

use hpcdoctor_model::EnvChange;
use hpcdoctor_model::text::is_variable_name;

use super::wrappers::IN_IMAGE;
use super::{Launcher, Line};
use crate::context::Context;
use crate::shell::{Shell, is_among};
use crate::unknown::is_known;

pub const IMAGE_OPTIONS: &str = "container container-image container-name environment uenv";

/// At some Flux sites `srun` is a script that calls `flux run`.
pub fn true_launcher(context: &Context, named: Launcher) -> Launcher {
    let calls_flux = |srun: PathBuf| {
        context.head(&srun).starts_with(b"#!")
            && context.scene.fs.read_text(&srun).is_ok_and(|text| text.contains("flux"))
    };
    match named {
        Launcher::Srun if context.which("flux").is_some() && context.which("srun").is_some_and(calls_flux) => {
            Launcher::SrunOverFlux
        }
        _ => named,
    }
}

pub fn add(shell: &mut Shell, line: &Line) {
    let per_task = match line.launcher {
        Launcher::Srun => {
            slurm_exports(shell, line);
            "SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_STEP_ID SLURMD_NODENAME"
        }
        Launcher::Flux | Launcher::SrunOverFlux => {
            flux_rules(shell, line);
            flux_pmi(shell, line);
            "FLUX_JOB_ID FLUX_TASK_RANK FLUX_TASK_LOCAL_ID FLUX_JOB_SIZE FLUX_JOB_NNODES"
        }
        Launcher::Mpiexec => {
            if line.setting("envnone").or(line.setting("envlist")).is_some() {
                let kept: Vec<&str> = line.values("envlist").flat_map(|list| list.split(',')).collect();
                keep_only(shell, |name| kept.contains(&name));
            }
            set_all(shell, line.values("env").chain(line.values("x")));
            ""
        }
    };
    for name in per_task.split_whitespace() {
        let hole = shell.reasons.word(format!("{name} differs from task to task"));
        shell.state.export(name, hole);
    }
    if line.launcher == Launcher::Srun {
        // The step's own sizes replace the job's.
        for (option, name) in
            [("ntasks", "SLURM_NTASKS"), ("nodes", "SLURM_NNODES"), ("cpus-per-task", "SLURM_CPUS_PER_TASK")]
        {
            line.setting(option).into_iter().for_each(|value| shell.state.export(name, value));
        }
    }
    if line.settings.iter().any(|setting| is_among(&setting.name, IMAGE_OPTIONS)) {
        shell.go_away(IN_IMAGE);
    }
    if line.setting("task-prolog").or(line.setting("env-file")).is_some() {
        shell.hide("the launcher takes variables from a file");
    }
    if let Some(folder) = line.setting("chdir") {
        shell.change_folder(Some(folder));
    }
}

fn set_all<'w>(shell: &mut Shell, items: impl Iterator<Item = &'w str>) {
    for item in items {
        match item.split_once('=') {
            Some((name, value)) if is_known(name) => shell.state.export(name, value),
            _ if !is_known(item) => shell.hide("the variables that the launcher passes on are not known"),
            _ => {}
        }
    }
}

fn keep_only(shell: &mut Shell, is_kept: impl Fn(&str) -> bool) {
    shell.state.variables.retain(|name, _| is_kept(name));
    shell.state.hidden = None;
}

/// `--export`, which `sbatch` hands on to `srun` in `SLURM_EXPORT_ENV`.
fn slurm_exports(shell: &mut Shell, line: &Line) {
    let inherited = || ["SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV"].iter().find_map(|name| shell.state.text(name));
    let Some(list) = line.setting("export").or_else(inherited).map(String::from) else { return };
    let items: Vec<&str> = list.split(',').collect();
    if is_known(&list) && !items.iter().any(|item| item.eq_ignore_ascii_case("all")) {
        keep_only(shell, |name| name.starts_with("SLURM") || items.contains(&name));
    }
    set_all(shell, items.into_iter());
}

/// `--env=NAME=VALUE`, `--env=-PATTERN` and `--env-remove=PATTERN`.
fn flux_rules(shell: &mut Shell, line: &Line) {
    for setting in line.settings.iter().filter(|setting| is_among(&setting.name, "env env-remove")) {
        let removed =
            if setting.name == "env" { setting.value.strip_prefix('-') } else { Some(setting.value.as_str()) };
        match removed {
            Some(name) if is_variable_name(name) => shell.state.unset(name),
            None if setting.value.contains('=') && !setting.value.contains(['$', '{']) => {
                set_all(shell, [setting.value.as_str()].into_iter());
            }
            _ => shell.hide("a rule of Flux's `--env` is not followed"),
        }
    }
}

/// Flux's `simple` PMI plugin puts the folder of its own libpmi first, and `cray-pals` takes it off again.
fn flux_pmi(shell: &mut Shell, line: &Line) {
    let context = shell.context;
    let has_pmi =
        |folder: &PathBuf| ["libpmi.so.0", "libpmi.so"].iter().any(|name| context.metadata(&folder.join(name)).is_ok());
    let named = context.scene.env.get("FLUX_PMI_LIBRARY_PATH").and_then(|library| Path::new(library).parent());
    let installed = context.library_folders_of("flux").into_iter().chain(["/usr/lib64".into(), "/usr/lib".into()]);
    let Some(folder) = named.map(PathBuf::from).into_iter().chain(installed.map(|lib| lib.join("flux"))).find(has_pmi)
    else {
        let why = "Flux's PMI library is not on this machine; check the script on the cluster";
        return shell.trace.report.leave_unchecked("the folder that Flux puts first in LD_LIBRARY_PATH", why);
    };
    let site_default = || {
        let read = |name| context.scene.fs.read_text(&Path::new("/etc/flux/shell").join(name)).unwrap_or_default();
        let is_setting = |line: &&str| !line.trim_start().starts_with("--") && line.contains("cray-pals");
        if (read("initrc.lua") + &read("initrc")).lines().any(|line| is_setting(&line)) {
            "cray-pals,simple"
        } else {
            "simple"
        }
    };
    let plugins =
        line.values("setopt").filter_map(|option| option.strip_prefix("pmi=")).last().unwrap_or_else(|| site_default());
    let uses = |plugin: &str| plugins.split(',').any(|named| named == plugin);
    let keeps_it =
        line.values("setopt").any(|option| option.starts_with("cray-pals.no-edit-env") && !option.ends_with("=0"));
    let folder = folder.display().to_string();
    if uses("cray-pals") && !keeps_it {
        if let Some(list) = shell.state.text("LD_LIBRARY_PATH") {
            let kept: Vec<&str> = list.split(':').filter(|entry| *entry != folder).collect();
            shell.set("LD_LIBRARY_PATH", kept.join(":"));
        }
    } else if ["simple", "pmi1", "pmi2"].into_iter().any(uses) {
        let library = EnvChange::set("FLUX_PMI_LIBRARY_PATH", format!("{folder}/libpmi.so"));
        shell.apply(&[EnvChange::prepend("LD_LIBRARY_PATH", folder), library]);
    }
}
