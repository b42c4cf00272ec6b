//! More nodes, tasks, cores or GPUs than the job or a node has.

use hpcdoctor_model::{Evidence, Facts};
use hpcdoctor_stack::Scheduler;

use super::allocation;
use super::node::Node;
use crate::context::Context;
use crate::job::Job;
use crate::job::shape::{Count, Shape, number};
use crate::launch::options::Setting;
use crate::launch::{Launcher, Step};
use crate::trace::{Notice, Trace};

const NODES: &str = "launcher/too-many-nodes";
const TASKS: &str = "launcher/too-many-tasks";
const CORES: &str = "launcher/too-many-cores";
const GPUS: &str = "launcher/too-many-gpus";

/// Variables that `srun` takes for options.
const SRUN_VARIABLES: [(&str, &str); 4] = [
    ("SLURM_CPU_BIND", "cpu-bind"),
    ("SLURM_HINT", "hint"),
    ("SLURM_OVERCOMMIT", "overcommit"),
    ("SLURM_THREADS_PER_CORE", "threads-per-core"),
];

const OVERSUBSCRIBES: &str = "some MPIs then put several ranks on one core";

pub struct Sizes<'s> {
    context: &'s Context,
    pub(super) scheduler: Option<Scheduler>,
    pub(super) job: Shape,
    pub(super) node: Option<Node>,
    /// The job may get more than it asks for.
    pub(super) may_be_widened: bool,
}

/// A number, and the option from which it comes.
type Amount<'a> = (u64, &'a Count);

impl<'s> Sizes<'s> {
    pub fn new(context: &'s Context, job: &Job) -> Self {
        Self {
            context,
            scheduler: job.scheduler,
            job: job.shape(),
            node: Node::of(&context.scene, job.node_choice("partition")),
            may_be_widened: context.scene.machine.site().is_some()
                || job.scheduler == Some(Scheduler::Slurm) && !allocation::is_exact(context, job.setting("partition")),
        }
    }

    pub fn check(&self, trace: &mut Trace) {
        if self.node.is_none() && self.scheduler.is_some() {
            let why = "the size of a compute node is not known; pass --site or --snapshot";
            trace.report.leave_unchecked("cores and GPUs against the node's", why);
        }
        let job = &self.job;
        let contradiction = self.beyond_job(TASKS, times(&job.tasks, Some(1)), times(&job.tasks_per_node, job.nodes()));
        let of_job = [self.gpus_beyond_node(job), contradiction.or_else(|| self.cpus_beyond_node(job, self.scheduler))];
        // A launch would only repeat what the job that it inherits from has been told.
        let is_told = of_job.each_ref().map(Option::is_some);
        of_job.into_iter().flatten().for_each(|notice| _ = trace.add(notice));
        for step in trace.steps.clone() {
            let found = self.check_step(&step).into_iter().zip(is_told).filter(|(_, is_told)| !is_told);
            for mut notice in found.filter_map(|(notice, _)| notice) {
                let unsure = step.may_not_run.then_some("this line may not run").or(step.line.unsure.as_deref());
                notice.doubt_if(unsure);
                trace.add(notice);
            }
        }
    }

    /// What a launch asks for by itself, and with what `srun` takes over from the job.
    pub(super) fn shapes(&self, step: &Step) -> (Shape, Shape) {
        let variables = SRUN_VARIABLES.iter().filter(|_| step.line.launcher == Launcher::Srun);
        let defaults =
            Vec::from_iter(variables.filter_map(|(variable, name)| Setting::of_variable(&step.env, variable, name)));
        let own = Shape::of(defaults.iter().chain(&step.line.settings).map(|setting| (setting, &step.place)));
        let (mut whole, job) = (own.clone(), &self.job);
        if !step.has_own_allocation && !step.line.is_part {
            let or_jobs = |own: &Option<Count>, jobs: &Option<Count>| own.clone().or_else(|| jobs.clone());
            whole.nodes = or_jobs(&own.nodes, &job.nodes);
            whole.widens_node |= job.widens_node;
            whole.overcommits |= job.overcommits;
            if step.line.launcher != Launcher::Flux && self.scheduler == Some(Scheduler::Slurm) {
                whole.cpus_per_task = or_jobs(&own.cpus_per_task, &job.cpus_per_task);
                // Which of the two `srun` reads depends on Slurm's release.
                let mut given =
                    ["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"].into_iter().filter_map(|it| step.env.get(it));
                if own.cpus_per_task.is_none() && given.any(|cpus| cpus.parse().ok() != job.cpus_per_task()) {
                    whole.cpus_per_task =
                        Some(Count { number: None, spelled: String::new(), place: step.place.clone() });
                }
                whole.gpus_per_task = or_jobs(&own.gpus_per_task, &job.gpus_per_task).filter(|_| {
                    own.gpus_per_task.is_some()
                        || (own.gpus.is_none() && own.gpus_per_node.is_none() && step.line.launcher == Launcher::Srun)
                });
                if own.tasks.is_none() && own.tasks_per_node.is_none() {
                    whole.tasks = job.tasks.clone().filter(|_| own.nodes.is_none());
                    whole.tasks_per_node = job.tasks_per_node.clone();
                }
            }
        }
        (own, whole)
    }

    /// What is wrong with the GPUs, and with the rest.
    fn check_step(&self, step: &Step) -> [Option<Notice>; 2] {
        let (own, whole) = self.shapes(step);
        let [gpus, mut rest] = self.check_shapes(step, &own, &whole);
        let without_jobs_cpus = Shape { cpus_per_task: own.cpus_per_task.clone(), ..whole };
        if rest.is_some() && self.check_shapes(step, &own, &without_jobs_cpus)[1].is_none() {
            rest.take_if(|_| step.line.launcher == Launcher::Mpiexec);
            rest.iter_mut().for_each(|it| it.doubt("srun of Slurm 22.05 and 23.02 does not take over the job's -c"));
        }
        [gpus, rest]
    }

    fn check_shapes(&self, step: &Step, own: &Shape, whole: &Shape) -> [Option<Notice>; 2] {
        let on_node = [self.gpus_beyond_node(whole), self.cpus_beyond_node(whole, step.line.launcher.scheduler())];
        if step.has_own_allocation || self.scheduler.is_none() {
            return on_node;
        }
        if let Some(notice) = self.beyond_job(NODES, times(&own.nodes, Some(1)), times(&self.job.nodes, Some(1))) {
            return [None, Some(notice)];
        }
        let [gpus, cpus] = on_node;
        // Of equals the first is kept, and the node's size is the plainer limit if it is known.
        let surer = |node: Option<Notice>, job: Option<Notice>| {
            let both = if self.node.is_some() { [node, job] } else { [job, node] };
            both.into_iter().flatten().min_by_key(|notice| notice.finding.severity)
        };
        [surer(gpus, self.gpus_beyond_job(own, whole)), surer(cpus, self.cpus_beyond_job(step, own, whole))]
    }

    fn has_whole_nodes(&self) -> bool {
        self.job.is_exclusive || (self.scheduler == Some(Scheduler::Flux) && self.job.tasks.is_none())
    }

    /// Whether the directives, and not just the hardware, may be what limits a launch.
    fn directives_limit(&self) -> bool {
        !self.has_whole_nodes() || self.node.is_none()
    }

    fn may_have_more(&self) -> Option<&'static str> {
        let may = self.has_whole_nodes() || self.may_be_widened;
        may.then_some("it runs if the job has whole nodes with room for it")
    }

    fn gpus_beyond_job(&self, own: &Shape, whole: &Shape) -> Option<Notice> {
        let (job, nodes) = (&self.job, whole.nodes());
        let wanted =
            first_given([(&own.gpus, Some(1)), (&own.gpus_per_node, nodes), (&whole.gpus_per_task, whole.tasks())]);
        let limit = first_given([(&job.gpus_per_node, nodes), (&job.gpus, Some(1)), (&job.gpus_per_task, job.tasks())]);
        let mut notice = self.beyond_job(GPUS, wanted, limit.filter(|_| self.directives_limit()))?;
        notice.doubt_if(self.may_have_more());
        Some(notice)
    }

    fn cpus_beyond_job(&self, step: &Step, own: &Shape, whole: &Shape) -> Option<Notice> {
        let (job, launcher, is_pbs) = (&self.job, step.line.launcher, self.scheduler == Some(Scheduler::Pbs));
        let asked_by = [&own.tasks, &own.tasks_per_node, &own.cpus_per_task].into_iter().flatten().next();
        let asked_by = asked_by.filter(|_| !whole.overcommits)?;
        let room = times(&whole.nodes, number(&own.tasks_per_node));
        if let Some(mut notice) = self.beyond_job(TASKS, times(&own.tasks, Some(1)), room) {
            // PALS refuses it. Hydra, which has `-ppn` too, starts again at the first node.
            let is_pals = is_pbs && own.tasks_per_node.as_ref().is_some_and(|count| count.spelled.starts_with("--"));
            let may_ignore = launcher != Launcher::Flux && !is_pals;
            notice.doubt_if(may_ignore.then_some("the launcher may put more tasks on a node than it was told"));
            return Some(notice);
        }
        let set_by = job.tasks.as_ref().or(job.tasks_per_node.as_ref());
        let set_by = set_by.filter(|_| !job.has_other_cpus && self.directives_limit())?;
        let (tasks, jobs_tasks, jobs_cpus) = (whole.tasks()?, job.tasks()?, job.cpus_per_task()?);
        let cpus = if launcher == Launcher::Srun { whole } else { own }.cpus_per_task()?;
        let mut notice = match &own.cpus_per_task {
            Some(count) if (tasks <= jobs_tasks || cpus != jobs_cpus) && !self.has_whole_nodes() && !is_pbs => {
                let set_by = job.cpus_per_task.as_ref().unwrap_or(set_by);
                self.beyond_job(CORES, Some((tasks * cpus, count)), Some((jobs_tasks * jobs_cpus, set_by)))
            }
            _ => {
                let room = if is_pbs { jobs_tasks } else { jobs_tasks.max(jobs_tasks * jobs_cpus / cpus) };
                self.beyond_job(TASKS, Some((tasks, asked_by)), Some((room, set_by)))
            }
        }?;
        notice.doubt_if(self.may_have_more().or((launcher == Launcher::Mpiexec).then_some(OVERSUBSCRIBES)));
        Some(notice)
    }

    fn gpus_beyond_node(&self, shape: &Shape) -> Option<Notice> {
        self.beyond_node(GPUS, shape.gpus_on_a_node()?, self.node.as_ref().unwrap_or(Node::LARGEST).gpus?)
    }

    fn cpus_beyond_node(&self, shape: &Shape, scheduler: Option<Scheduler>) -> Option<Notice> {
        let node = (!shape.overcommits).then(|| self.node.as_ref().unwrap_or(Node::LARGEST))?;
        let limit = match scheduler {
            Some(Scheduler::Flux) => node.cores,
            // Sites that set cores aside also give a job one thread of each core, unless it asks for more.
            Some(Scheduler::Slurm) if node.usable_cores < node.cores && !shape.widens_node => node.usable_cores,
            _ => node.threads,
        };
        let of_tasks = shape.cpus_per_task().map(|cpus| cpus * shape.tasks_on_a_node().unwrap_or(1));
        let counts = [&shape.cpus_per_node, &shape.cpus_per_task, &shape.tasks_per_node, &shape.tasks];
        let mut counts = counts.into_iter().flatten();
        let mut notice =
            self.beyond_node(CORES, (number(&shape.cpus_per_node).or(of_tasks)?, counts.next()?), limit)?;
        counts.for_each(|count| notice.cite(&count.place, &count.spelled, "the tasks"));
        notice.doubt_if(scheduler.is_none().then_some(OVERSUBSCRIBES));
        Some(notice)
    }

    fn beyond_job(&self, rule: &str, wanted: Option<Amount>, limit: Option<Amount>) -> Option<Notice> {
        let (wanted, (limit, set_by)) = (wanted?, limit?);
        let mut notice =
            self.beyond(rule, wanted, limit, Facts::default().with("holder", "the job").with("scope", ""))?;
        notice.cite(&set_by.place, &set_by.spelled, "what the job gets");
        let larger = (u128::from(set_by.number?) * u128::from(wanted.0)).div_ceil(limit.into());
        notice.propose("or make the job larger", set_by.changed_to(larger as u64));
        Some(notice)
    }

    fn beyond_node(&self, rule: &str, wanted: Amount, limit: u64) -> Option<Notice> {
        let holder = if self.node.is_some() { "a node" } else { "a very large node" };
        let facts = Facts::default().with("holder", holder).with("scope", " on one node");
        let mut notice = self.beyond(rule, wanted, limit, facts)?;
        match &self.node {
            Some(node) => {
                notice.finding.evidence.push(Evidence::statement(format!("judged for {}", node.whose)));
                notice.doubt_if(node.is_guess.then_some("the job's nodes may be of a larger kind"));
            }
            None => {
                notice.proposals.clear();
                notice.doubt("the size of a compute node is not known");
            }
        }
        Some(notice)
    }

    fn beyond(&self, rule: &str, (wanted, asked_by): Amount, limit: u64, facts: Facts) -> Option<Notice> {
        let facts = (wanted > limit).then(|| facts.with("wanted", wanted).with("limit", limit))?;
        let mut notice =
            Notice::new(self.context.scene.catalog.finding(rule, &facts), &asked_by.place, &asked_by.spelled);
        let smaller = u128::from(asked_by.number.unwrap_or(0)) * u128::from(limit) / u128::from(wanted);
        notice.propose("ask for no more than there is", asked_by.changed_to(smaller as u64));
        Some(notice)
    }
}

fn times(count: &Option<Count>, factor: Option<u64>) -> Option<Amount<'_>> {
    let count = count.as_ref()?;
    Some((count.number?.checked_mul(factor?)?, count))
}

/// The first count that is given, times its factor.
fn first_given(counts: [(&Option<Count>, Option<u64>); 3]) -> Option<Amount<'_>> {
    counts.into_iter().find(|(count, _)| count.is_some()).and_then(|(count, factor)| times(count, factor))
}
