//! More OpenMP threads than a task has CPUs.

use std::fmt::Display;

use hpcdoctor_model::Facts;
use hpcdoctor_model::text::counted;
use hpcdoctor_stack::Scheduler;

use super::sizes::Sizes;
use crate::job::shape::Count;
use crate::launch::Launcher;
use crate::shell::is_among;
use crate::trace::{Notice, Start};

const VARIABLE: &str = "OMP_NUM_THREADS";

impl Sizes<'_> {
    pub fn too_many_threads(&self, start: &Start) -> Option<Notice> {
        let value = start.scene.env.get(VARIABLE)?;
        let threads: u64 = value.split(',').next()?.trim().parse().ok()?;
        let (cpus, set_by) = self.cpus_of(start).filter(|(cpus, _)| (1..threads).contains(cpus))?;
        let facts = Facts::default().with("threads", threads).with("cpus", counted(cpus as usize, "CPU"));
        let set_at = start.origins.get(VARIABLE).unwrap_or(&start.place);
        let finding = start.scene.catalog.finding("launcher/threads-exceed-cores", &facts);
        let mut notice = Notice::new(finding, set_at, VARIABLE);
        if let Some(count) = &set_by {
            notice.cite(&count.place, &count.spelled, "the CPUs of a task");
        }
        notice.cite(&start.place, "", "starts the threads");
        let setting = |number: &dyn Display| format!("{VARIABLE}={number}");
        let changed = set_at.replacing(&setting(&value), &setting(&cpus));
        let added = || start.place.preceded_by(&format!("export {}", setting(&cpus)));
        notice.propose("start one thread for each CPU", Some(changed.unwrap_or_else(added)));
        notice.propose("or give each task more CPUs", set_by.and_then(|count| count.changed_to(threads)));
        Some(notice)
    }

    /// The CPUs that the program may use, and the option that says so.
    fn cpus_of(&self, start: &Start) -> Option<(u64, Option<Count>)> {
        let job = &self.job;
        let has_only_its_cpus = self.scheduler == Some(Scheduler::Slurm) && !job.is_exclusive && !job.has_other_cpus;
        let Some(step) = &start.step else {
            // What the script starts by itself has all of the job's CPUs on the first node.
            let tasks = job.tasks_on_a_node().or(job.tasks()).or(job.cpus_per_task.as_ref().map(|_| 1))?;
            let cpus = (tasks * job.cpus_per_task()?, job.cpus_per_task.clone());
            let is_meant = job.cpus_per_task.is_some() || !self.may_be_widened;
            return (has_only_its_cpus && is_meant && start.words.first()?.contains('/')).then_some(cpus);
        };
        let (_, shape) = self.shapes(step);
        let is_rebound =
            start.wrappers.iter().any(|wrapper| is_among(wrapper, "numactl taskset hwloc-bind likwid-pin"));
        let roams = shape.is_unbound || is_rebound;
        // PALS counts its depth in hardware threads, unless it binds to whole cores.
        if step.line.launcher == Launcher::Mpiexec
            && step.line.setting("cpu-bind").is_some_and(|it| it.ends_with("core"))
        {
            return None;
        }
        let bound = shape.bound_cpus.clone().filter(|_| !is_rebound);
        if let Some(count) = bound.or(shape.cpus_per_task.clone().filter(|_| !roams || has_only_its_cpus)) {
            return Some((count.number?, Some(count)));
        }
        if let Some(node) = self.node.as_ref().filter(|node| !node.is_guess) {
            return Some((node.threads / shape.tasks_on_a_node()?, None));
        }
        let takes_default = step.line.launcher == Launcher::Srun && !step.has_own_allocation && job.tasks().is_some();
        (takes_default && has_only_its_cpus && !roams && !self.may_be_widened).then_some((1, None))
    }
}
