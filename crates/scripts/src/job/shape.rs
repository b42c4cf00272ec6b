//! How many nodes, tasks, cores and GPUs a job or a launch asks for.

use std::rc::Rc;

use crate::launch::options::Setting;
use crate::source::{Edit, Place};

/// A number that an option gives.
#[derive(Clone)]
pub struct Count {
    /// `None` if the option is there, and its value is not known.
    pub number: Option<u64>,
    pub spelled: String,
    pub place: Rc<Place>,
}

impl Count {
    /// Asks for `number` instead, if the script spells the option out.
    pub fn changed_to(&self, number: u64) -> Option<Edit> {
        let start = self.spelled.strip_suffix(&self.number?.to_string()).filter(|_| number > 0)?;
        self.place.replacing(&self.spelled, &format!("{start}{number}"))
    }
}

#[derive(Clone, Default)]
pub struct Shape {
    pub nodes: Option<Count>,
    pub tasks: Option<Count>,
    pub tasks_per_node: Option<Count>,
    pub cpus_per_task: Option<Count>,
    pub cpus_per_node: Option<Count>,
    pub gpus: Option<Count>,
    pub gpus_per_node: Option<Count>,
    pub gpus_per_task: Option<Count>,
    /// The fewest CPUs that an explicit binding leaves a task.
    pub bound_cpus: Option<Count>,
    pub is_exclusive: bool,
    /// Tasks may share CPUs.
    pub overcommits: bool,
    /// Tasks are not tied to their share of the CPUs.
    pub is_unbound: bool,
    /// It asks for the hardware threads or cores that a site leaves out by default.
    pub widens_node: bool,
    /// The CPUs follow from something that is not counted here, such as the GPUs.
    pub has_other_cpus: bool,
}

pub fn number(count: &Option<Count>) -> Option<u64> {
    count.as_ref()?.number
}

impl Shape {
    pub fn of<'s>(settings: impl Iterator<Item = (&'s Setting, &'s Rc<Place>)>) -> Self {
        let mut shape = Self::default();
        for (setting, place) in settings {
            let value = setting.value.as_str();
            let counted = |number, spelled: &str| Some(Count { number, spelled: spelled.into(), place: place.clone() });
            let count = || counted(small_number(value), &setting.spelled);
            // A GPU's type may stand before its count. Several types are not added up.
            let last = value.rsplit(':').next().filter(|_| !value.contains(','));
            let gpus = || counted(last.and_then(small_number), &setting.spelled);
            match setting.name.as_str() {
                "nodes" => shape.nodes = count(),
                "ntasks" => shape.tasks = count(),
                "ntasks-per-node" => shape.tasks_per_node = count(),
                "cpus-per-task" => shape.cpus_per_task = count(),
                "gpus" => shape.gpus = gpus(),
                "gpus-per-node" => shape.gpus_per_node = gpus(),
                "gpus-per-task" => shape.gpus_per_task = gpus(),
                "gres" if value.starts_with("gpu:") || value == "none" => shape.gpus_per_node = gpus(),
                "exclusive" => shape.is_exclusive = value.is_empty(),
                "overcommit" | "tasks-per-core" => shape.overcommits = true,
                "map-by" => shape.overcommits |= value.to_lowercase().contains(":oversubscribe"),
                "threads-per-core" | "ntasks-per-core" => shape.widens_node |= value != "1",
                "hint" => shape.widens_node |= value == "multithread",
                "core-spec" | "thread-spec" => shape.widens_node = true,
                "cpus-per-gpu" | "mincpus" | "ntasks-per-gpu" | "ntasks-per-socket" | "cores" | "tres-per-task" => {
                    shape.has_other_cpus = true
                }
                "cpu-bind" | "bind-to" => {
                    shape.is_unbound = value
                        .split(',')
                        .any(|kind| matches!(kind, "none" | "no" | "sockets" | "socket" | "ldoms" | "numa"));
                    shape.bound_cpus =
                        fewest_bound(value).and_then(|cpus| counted(cpus, setting.spelled.split(['=', ' ']).next()?));
                }
                "l" => value.split(',').for_each(|resource| shape.read_pbs(resource, counted)),
                _ => {}
            }
        }
        shape
    }

    /// `select=2:ncpus=64:mpiprocs=4:ngpus=4` and `nodes=2:ppn=4`.
    fn read_pbs(&mut self, resource: &str, counted: impl Fn(Option<u64>, &str) -> Option<Count>) {
        let is_chunk = resource.starts_with("select=") || resource.starts_with("nodes=");
        for part in resource.split(':').filter(|_| is_chunk && !resource.contains('+')) {
            let Some((name, value)) = part.split_once('=') else { continue };
            let field = match name {
                "select" | "nodes" => &mut self.nodes,
                "mpiprocs" | "ppn" => &mut self.tasks_per_node,
                "ncpus" => &mut self.cpus_per_node,
                "ngpus" | "gpus" => &mut self.gpus_per_node,
                _ => continue,
            };
            *field = counted(small_number(value), part);
        }
    }

    pub fn nodes(&self) -> Option<u64> {
        number(&self.nodes)
    }

    pub fn tasks(&self) -> Option<u64> {
        self.tasks.as_ref().map_or_else(|| Some(self.nodes()? * number(&self.tasks_per_node)?), |tasks| tasks.number)
    }

    /// The tasks on the fullest node, at the least.
    pub fn tasks_on_a_node(&self) -> Option<u64> {
        let spread = || Some(number(&self.tasks)?.div_ceil(self.nodes()?));
        // With a total, the number for each node is only a limit.
        spread().or_else(|| Some(number(&self.tasks_per_node)?.min(number(&self.tasks).unwrap_or(u64::MAX))))
    }

    pub fn cpus_per_task(&self) -> Option<u64> {
        self.cpus_per_task.as_ref().map_or(Some(1), |cpus| cpus.number)
    }

    pub fn gpus_on_a_node(&self) -> Option<(u64, &Count)> {
        let per_node = self.gpus_per_node.as_ref().and_then(|count| Some((count.number?, count)));
        let spread = self.gpus.as_ref().and_then(|count| Some((count.number?.div_ceil(self.nodes()?), count)));
        let per_task = self
            .gpus_per_task
            .as_ref()
            .and_then(|count| Some((count.number? * self.tasks_on_a_node().unwrap_or(1), count)));
        [per_node, spread, per_task].into_iter().flatten().max_by_key(|(gpus, _)| *gpus)
    }

    /// PBS lists each node once for each of its `mpiprocs`.
    pub fn node_file_lines(&self) -> Option<u64> {
        Some(self.nodes()? * self.tasks_per_node.as_ref().map_or(Some(1), |count| count.number)?)
    }
}

/// Small enough that no product of three overflows.
fn small_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number| (1..1 << 21).contains(number))
}

/// `Some` for a binding that lists CPUs, with their number if that is known.
fn fewest_bound(binding: &str) -> Option<Option<u64>> {
    let list = |kind: &str| binding.split_once(kind).map(|(_, list)| list.get(1..).unwrap_or_default());
    let bits = |mask: &str| {
        let digits = mask.split('*').next()?.trim_start_matches("0x").chars();
        digits.map(|digit| Some(u64::from(digit.to_digit(16)?.count_ones()))).sum::<Option<u64>>()
    };
    match (list("mask_cpu"), list("map_cpu"), list("list")) {
        (Some(masks), ..) => Some(masks.split(',').map(bits).min().flatten()),
        (_, Some(_), _) => Some(Some(1)),
        (.., Some(_)) => Some(None),
        _ => None,
    }
}
