//! The allocation that this shell is in, and the commands that start tasks in it. None requests an allocation.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hpcdoctor_model::text::plain;
use hpcdoctor_model::{Env, hostlist};

use crate::query::{ask, read, which};

/// Files in which PBS, LSF and MPICH's users list the nodes.
const HOST_FILES: [&str; 3] = ["PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "HYDRA_HOST_FILE"];

/// What srun would inherit from the job's own shape, or from the user's wishes for their own steps.
const SRUN_INHERITS: [&str; 23] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_TRES",
    "SLURM_CPUS_PER_GPU",
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPUS",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_HINT",
    "SLURM_HOSTFILE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Slurm,
    Flux,
    /// HPE's `mpiexec`.
    Pals,
    /// The `mpiexec` of MPICH and Intel MPI.
    Hydra,
    OpenMpi,
}

#[derive(Clone, Debug)]
pub struct Launcher {
    pub kind: Kind,
    /// Each node once, in the scheduler's order. Empty for an `mpiexec` that stays on this node.
    pub hosts: Vec<String>,
    /// Slurm's job.
    job: String,
}

/// A launcher with its options, to be followed by a program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub words: Vec<String>,
    unset: &'static [&'static str],
}

impl Launcher {
    /// The launcher of the allocation that this shell is in; `None` outside any. `env` is this process's own.
    pub fn of_allocation(env: &Env) -> Result<Option<Self>> {
        // Flux comes first, since it also runs inside Slurm's jobs.
        if Self::is_in_own_flux(env) {
            let hosts = expand(&ask(env, &["flux", "getattr", "hostlist"])?)?;
            return Ok(Some(Self { kind: Kind::Flux, hosts, job: String::new() }));
        }
        if let Some(job) = env.get("SLURM_JOB_ID") {
            return Self::of_slurm_job(env, job).map(Some);
        }
        let Some(file) = HOST_FILES.iter().find_map(|name| env.get(name)) else { return Ok(None) };
        let hosts = hosts_in(&plain(read(file)?.as_bytes()));
        ensure!(!hosts.is_empty(), "{file} lists no node");
        Self::mpiexec(env, hosts).map(Some)
    }

    /// The site's own instance belongs to another user, and `flux run` there would request an allocation.
    pub fn is_in_own_flux(env: &Env) -> bool {
        let is_us = |owner: String| owner.trim() == rustix::process::getuid().as_raw().to_string();
        env.get("FLUX_URI").is_some() && ask(env, &["flux", "getattr", "security.owner"]).is_ok_and(is_us)
    }

    /// The `mpiexec` on `PATH`, for these hosts.
    pub fn mpiexec(env: &Env, hosts: Vec<String>) -> Result<Self> {
        Ok(Self { kind: Self::kind_of_mpiexec(env, "mpiexec")?, hosts: distinct(hosts), job: String::new() })
    }

    /// Whose `mpiexec` or `mpirun` this is.
    pub fn kind_of_mpiexec(env: &Env, command: &str) -> Result<Kind> {
        let path = which(env, command);
        let path = path.with_context(|| format!("{command} is not on PATH; load the MPI's module, or cray-pals"))?;
        if path.canonicalize().is_ok_and(|real| real.to_string_lossy().contains("pals")) {
            return Ok(Kind::Pals);
        }
        let version = ask(env, &[command, "--version"])?;
        let marks = [
            ("HYDRA", Kind::Hydra),
            ("Intel(R) MPI", Kind::Hydra),
            ("Open MPI", Kind::OpenMpi),
            ("OpenRTE", Kind::OpenMpi),
        ];
        let kind = marks.into_iter().find(|(mark, _)| version.contains(mark)).map(|(_, kind)| kind);
        kind.with_context(|| format!("{} is not the launcher of MPICH, Intel MPI, Open MPI or PALS", path.display()))
    }

    /// For a job that is running, which need not be this shell's.
    pub fn of_slurm_job(env: &Env, job: &str) -> Result<Self> {
        ensure!(job.parse::<u32>().is_ok(), "{job} is not the number of a Slurm job");
        let inherited = env.get("SLURM_JOB_NODELIST").filter(|_| env.get("SLURM_JOB_ID") == Some(job));
        let list = match inherited {
            Some(list) => list.into(),
            None => ask(env, &["squeue", "--noheader", "--states=RUNNING", "--format=%N", "--jobs", job])?,
        };
        let hosts = expand(list.lines().next().unwrap_or_default())?;
        ensure!(!hosts.is_empty(), "job {job} is not running");
        Ok(Self { kind: Kind::Slurm, hosts, job: job.into() })
    }

    /// `count` tasks of one MPI job, spread over as many nodes as there are, beside running steps.
    /// Flux alone has no such overlap, and waits for free cores.
    pub fn tasks(&self, count: usize) -> Launch {
        let hosts = &self.hosts[..count.min(self.hosts.len())];
        let (nodes, each) = (hosts.len(), count.div_ceil(hosts.len().max(1)));
        match self.kind {
            Kind::Slurm => self.srun(&format!("--nodes={nodes} --ntasks={count} --overcommit")),
            Kind::Flux => Launch::of(format!("flux run -N{nodes} -n{count}").split(' ')),
            _ => self.mpiexec_on(hosts, count, each),
        }
    }

    /// One unbound task on each of `hosts`, beside running steps. They are no MPI job, so one may fail alone.
    pub fn on_each(&self, hosts: &[String]) -> Launch {
        let (count, is_all) = (hosts.len(), hosts.len() == self.hosts.len());
        match self.kind {
            Kind::Slurm => self
                .srun(&format!("--nodes={count} --ntasks={count} --ntasks-per-node=1 --whole --cpu-bind=none"))
                .with(["--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--no-kill"])
                .with((!is_all).then(|| format!("--nodelist={}", hostlist::compress(hosts)))),
            Kind::Flux => {
                let wanted: HashSet<&String> = hosts.iter().collect();
                let ranks = (0..).zip(&self.hosts).filter(|(_, host)| wanted.contains(host)).map(|(rank, _)| rank);
                Launch::of(["flux", "exec", "--noinput", &format!("--rank={}", hostlist::ranges(ranks))])
            }
            Kind::Pals => self.mpiexec_on(hosts, count, 1).with(["--cpu-bind", "none"]),
            Kind::Hydra => self.mpiexec_on(hosts, count, 1).with(["-disable-auto-cleanup"]),
            Kind::OpenMpi => self.mpiexec_on(hosts, count, 1).with(["--bind-to", "none"]),
        }
    }

    /// The tasks that the job asked for, placed as its own launch line would place them with no option.
    pub fn as_allocated(&self) -> Launch {
        match self.kind {
            Kind::Slurm => Launch::of(["srun", &format!("--jobid={}", self.job), "--overlap"]),
            _ => self.tasks(self.hosts.len().max(1)),
        }
    }

    /// With `--jobid`, srun fails where it would otherwise ask for an allocation.
    fn srun(&self, shape: &str) -> Launch {
        let line = format!("srun --jobid={} --overlap --job-name=hpcdoctor --export=ALL {shape}", self.job);
        Launch { unset: &SRUN_INHERITS, ..Launch::of(line.split(' ')) }
    }

    fn mpiexec_on(&self, hosts: &[String], count: usize, each: usize) -> Launch {
        let launch = Launch::of(["mpiexec", "-n", &count.max(1).to_string()]);
        let (list, each) = (hosts.join(","), each.to_string());
        match self.kind {
            Kind::OpenMpi if hosts.is_empty() => launch.with(["--oversubscribe"]),
            Kind::OpenMpi => launch.with(["--oversubscribe", "--map-by", "node", "--host", &list]),
            _ if hosts.is_empty() => launch,
            // PALS reads PBS's list itself, and ten thousand names do not fit in one argument.
            Kind::Pals if hosts.len() == self.hosts.len() => launch.with(["--ppn", &each]),
            Kind::Pals => launch.with(["--ppn", &each, "--hosts", &list]),
            _ => launch.with(["-ppn", &each, "-hosts", &list]),
        }
    }
}

impl Launch {
    pub fn of(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::default().with(words)
    }

    #[must_use]
    pub fn with(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    /// The command that starts `program`, to which its arguments can be added.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut words = self.words.iter().map(OsStr::new).chain([program.as_ref()]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        for name in self.unset {
            command.env_remove(name);
        }
        command
    }
}

fn expand(list: &str) -> Result<Vec<String>> {
    hostlist::expand(list).with_context(|| format!("the scheduler's nodes are not {}: {}", hostlist::FORM, list.trim()))
}

/// A line is a name, perhaps followed by `:4`, `slots=4` or a comment.
fn hosts_in(file: &str) -> Vec<String> {
    let names = file.lines().filter_map(|line| line.trim().split([' ', '\t', ':', '#']).next());
    names.filter(|name| !name.is_empty()).map(String::from).collect()
}

fn distinct(mut hosts: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    hosts.retain(|host| seen.insert(host.clone()));
    hosts
}
