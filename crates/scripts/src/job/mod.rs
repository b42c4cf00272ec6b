//! The job that a script's directives ask for, and the shell in which the scheduler starts it.

pub mod directives;
pub mod outputs;
pub mod sbatch;
pub mod shape;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use hpcdoctor_model::Env;
use hpcdoctor_stack::Scheduler;

use self::shape::Shape;
use crate::context::Context;
use crate::launch::additions::IMAGE_OPTIONS;
use crate::launch::options::Setting;
use crate::launch::wrappers::IN_IMAGE;
use crate::shell::{Shell, base_name, is_among};
use crate::source::{Place, Source, find_word};

#[derive(Default)]
pub struct Job {
    /// Whose directives the script has.
    pub scheduler: Option<Scheduler>,
    /// Those that the scheduler reads, for the first component.
    pub settings: Vec<(Setting, Rc<Place>)>,
    /// The job has several components, each with its own sizes.
    pub is_heterogeneous: bool,
}

impl Job {
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.iter().rfind(|(setting, _)| setting.name == name).map(|(setting, _)| setting.value.as_str())
    }

    pub fn shape(&self) -> Shape {
        let settings = self.settings.iter().filter(|_| !self.is_heterogeneous);
        Shape::of(settings.map(|(setting, place)| (setting, place)))
    }

    /// The value of an option that chooses the kind of node for all of the job.
    pub fn node_choice(&self, name: &str) -> Option<&str> {
        self.setting(name).filter(|_| !self.is_heterogeneous)
    }

    /// `sbatch` prefers these variables to the directives.
    pub fn add_submitters_settings(&mut self, env: &Env, script: &Rc<Source>) {
        for name in SET_BY_VARIABLES.split(' ').filter(|_| self.scheduler == Some(Scheduler::Slurm)) {
            let variable = format!("SBATCH_{}", name.replace('-', "_").to_uppercase());
            let setting = Setting::of_variable(env, &variable, name);
            self.settings.extend(setting.map(|setting| (setting, Place::at(script, 1))));
        }
    }

    /// Decides whether the script is meant for this machine, and for which of its nodes.
    pub fn situate(&self, context: &mut Context, script: &Source) {
        let scene = &mut context.scene;
        for name in ["clusters", "partition", "constraint"].into_iter().filter_map(|name| self.node_choice(name)) {
            scene.machine = Arc::new(scene.machine.for_partition(name));
        }
        let mentions = |word| {
            let commands = script.lines.iter().filter(|line| !line.trim_start().starts_with('#'));
            commands.into_iter().any(|line| find_word(line, word).is_some())
        };
        let launches_with =
            || [("srun", Scheduler::Slurm), ("flux", Scheduler::Flux)].into_iter().find(|(word, _)| mentions(word));
        let scheduler = self.scheduler.or_else(|| launches_with().map(|(_, scheduler)| scheduler));
        if context.absence.is_some()
            || scene.modules.flavor().is_some()
            || scheduler.is_some_and(|it| is_installed(context, it))
        {
            return;
        }
        let lacks =
            scheduler.map_or("no module system".into(), |it| format!("neither a module system nor {}", title(it)));
        context.absence = Some(format!("this machine has {lacks}, so the script is meant for another; check it there"));
        // A script that needs neither may be for this machine, whose libraries then count.
        if scheduler.is_some() || mentions("module") {
            context.scene.elsewhere.clone_from(&context.absence);
        }
    }

    /// Gives the shell what the scheduler gives a job.
    pub fn enter(&self, shell: &mut Shell) {
        let submit_folder = shell.state.cwd.clone();
        let Some(scheduler) = self.scheduler else {
            // The sizes may be on the command line that submits it.
            return ["SLURM_SUBMIT_DIR", "PBS_O_WORKDIR"]
                .iter()
                .for_each(|name| shell.set(name, submit_folder.clone()));
        };
        let prefix = format!("{}_", scheduler.as_str().to_uppercase());
        // The submitting shell may be inside another job.
        shell.state.variables.retain(|name, _| !name.starts_with(&prefix) || is_among(name, KEPT_FROM_SUBMITTER));
        let set_later = |shell: &mut Shell, names: &str| {
            for name in names.split_whitespace() {
                let hole = shell.reasons.word(format!("{name} gets its value when the job runs"));
                shell.state.export(name, hole);
            }
        };
        // The scheduler runs a copy of the script.
        shell.state.name =
            shell.reasons.word(format!("{} runs a copy of the script from its spool folder", title(scheduler)));
        shell.set("BASH_SOURCE", shell.state.name.clone());
        match scheduler {
            Scheduler::Slurm => {
                set_later(
                    shell,
                    "SLURM_JOB_ID SLURM_JOBID SLURM_JOB_NODELIST SLURM_NODELIST SLURM_NNODES SLURM_JOB_NUM_NODES",
                );
                shell.state.export("SLURM_SUBMIT_DIR", submit_folder);
                self.set_slurm_variables(shell);
                if self.setting("array").is_some() {
                    set_later(shell, "SLURM_ARRAY_TASK_ID SLURM_ARRAY_JOB_ID");
                }
            }
            Scheduler::Flux => set_later(shell, "FLUX_URI"),
            Scheduler::Pbs => {
                set_later(shell, "PBS_JOBID PBS_NODEFILE");
                shell.state.export("PBS_O_WORKDIR", submit_folder);
                shell.node_file_lines = self.shape().node_file_lines();
            }
        }
        let passed = self.settings.iter().filter(|(setting, _)| is_among(&setting.name, "export v env"));
        for (name, value) in
            passed.flat_map(|(setting, _)| setting.value.split(',')).filter_map(|item| item.split_once('='))
        {
            shell.state.export(name, value);
        }
        self.enter_folder(shell, scheduler);
        let waits = |setting: &Setting| setting.name == "dependency" || setting.value.starts_with("depend=");
        if self.settings.iter().any(|(setting, _)| waits(setting)) {
            let hole = shell.reasons.any("the job that this one waits for may make it".into());
            Rc::make_mut(&mut shell.state.files).writer = Some(hole);
        }
        if self.settings.iter().any(|(setting, _)| is_among(&setting.name, IMAGE_OPTIONS)) {
            shell.go_away(IN_IMAGE);
        }
    }

    fn set_slurm_variables(&self, shell: &mut Shell) {
        let shape = self.shape();
        let numbers =
            [("SLURM_NNODES SLURM_JOB_NUM_NODES", shape.nodes()), ("SLURM_NTASKS SLURM_NPROCS", shape.tasks())];
        for (names, number) in numbers.into_iter().filter_map(|(names, number)| Some((names, number?))) {
            names.split(' ').for_each(|name| shell.state.export(name, number.to_string()));
        }
        for option in ["cpus-per-task", "ntasks-per-node", "gpus", "gpus-per-node", "gpus-per-task"] {
            let name = format!("SLURM_{}", option.replace('-', "_").to_uppercase());
            match self.setting(option) {
                Some(value) => shell.state.export(&name, value),
                // `${SLURM_CPUS_PER_TASK:-1}` counts on this.
                None if option == "cpus-per-task" && !shape.has_other_cpus && !self.is_heterogeneous => {
                    shell.state.unset(&name)
                }
                None => {}
            }
        }
        let script = base_name(&shell.context.script.to_string_lossy()).to_owned();
        shell.state.export("SLURM_JOB_NAME", self.setting("job-name").unwrap_or(&script));
        for (option, name) in [("account", "SLURM_JOB_ACCOUNT"), ("partition", "SLURM_JOB_PARTITION")] {
            self.setting(option)
                .filter(|value| !value.contains(','))
                .into_iter()
                .for_each(|value| shell.state.export(name, value));
        }
        if let Some(list) = self.setting("export").filter(|list| !list.eq_ignore_ascii_case("all")) {
            if shell.state.text("SLURM_EXPORT_ENV").is_none() {
                shell.state.export("SLURM_EXPORT_ENV", list);
            }
            if !list.split(',').any(|item| item.eq_ignore_ascii_case("all")) {
                let why = "with --export the job starts from a fresh login, not from this shell";
                shell.trace.report.leave_unchecked("the modules that the job starts with", why);
            }
        }
    }

    fn enter_folder(&self, shell: &mut Shell, scheduler: Scheduler) {
        let first_line = shell.here.clone();
        let named =
            |names: &'static str| self.settings.iter().filter(move |(setting, _)| is_among(&setting.name, names));
        for (setting, place) in named("chdir") {
            shell.here = place.clone();
            shell.change_folder(Some(&setting.value));
        }
        for (setting, place) in named("output error") {
            shell.here = place.clone();
            outputs::expect_folder(shell, Some(scheduler), &setting.value, true);
        }
        // `sbatch` reads `#PBS` lines too, and starts the job where it was submitted.
        let is_for_sbatch = || is_installed(shell.context, Scheduler::Slurm) && !is_installed(shell.context, scheduler);
        if scheduler == Scheduler::Pbs && self.setting("chdir").is_none() && !is_for_sbatch() {
            let home = shell.state.text("HOME").map(String::from).unwrap_or_else(|| shell.unknown("HOME is not set"));
            shell.start_in(&home);
        }
        shell.here = first_line;
    }
}

pub const SLURM_SETTINGS: [&str; 3] =
    ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"];

const SET_BY_VARIABLES: &str =
    "account clusters constraint export gpus gpus-per-node gpus-per-task gres job-name partition";

/// Settings of the user's, which no earlier job has left.
const KEPT_FROM_SUBMITTER: &str = "SLURM_CONF SLURM_MPI_TYPE SLURM_NETWORK SLURM_CLUSTER_NAME SLURM_CPU_BIND SLURM_HINT \
    SLURM_EXPORT_ENV FLUX_PMI_LIBRARY_PATH";

pub fn title(scheduler: Scheduler) -> &'static str {
    match scheduler {
        Scheduler::Slurm => "Slurm",
        Scheduler::Flux => "Flux",
        Scheduler::Pbs => "PBS",
    }
}

pub fn is_installed(context: &Context, scheduler: Scheduler) -> bool {
    let found = |commands: &[&str]| commands.iter().find_map(|command| context.which(command));
    match scheduler {
        Scheduler::Flux => found(&["flux"]).is_some(),
        Scheduler::Pbs => found(&["qsub"]).is_some(),
        // A workstation may have the distribution's package, with no cluster behind it.
        Scheduler::Slurm => found(&["sbatch", "srun"]).is_some_and(|command| {
            let is_configured = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JOB_ID"]
                .iter()
                .any(|name| context.scene.env.get(name).is_some())
                || SLURM_SETTINGS.iter().any(|file| context.metadata(Path::new(file)).is_ok());
            let is_packaged =
                context.scene.fs.is_host() && ["/usr/bin", "/bin"].iter().any(|top| command.starts_with(top));
            is_configured || !is_packaged
        }),
    }
}
