//! What one rank sees of itself and of its node.

use std::collections::BTreeSet;
use std::path::Path;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::Env;
use hpcdoctor_stack::{Machine, Node};
use serde::{Deserialize, Serialize};

use crate::topology::Topology;
use crate::{Set, set_of};

/// The innermost launcher comes first: `mpiexec` and Flux also run under Slurm, and leave its variables.
const RANK_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "FLUX_TASK_RANK", "PMI_RANK", "PALS_RANKID", "PMIX_RANK", "SLURM_PROCID"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Rank {
    pub(crate) host: String,
    pub(crate) number: u32,
    /// Keeps apart the answers of tasks that have no number.
    process: u32,
    /// The hardware threads that it may run on.
    pub(crate) cpus: Set,
    pub(crate) threads: Option<usize>,
    /// OpenMP will pin its first thread to the first of `cpus`.
    pub(crate) pins_threads: bool,
    /// The GPUs that it may open.
    pub(crate) reachable: Vec<Gpu>,
    /// How many more the node has.
    pub(crate) hidden: usize,
    /// How many of the node's GPUs the scheduler gave the step.
    pub(crate) granted: Option<usize>,
    /// Those of `reachable` that the runtime will show it, unless that cannot be told.
    pub(crate) visible: Option<Vec<usize>>,
    /// The variables that chose them.
    pub(crate) selectors: Vec<String>,
    pub(crate) topology: Topology,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gpu {
    pub address: String,
    pub domain: Option<u32>,
    pub is_amd: bool,
}

impl Rank {
    /// This process's own.
    pub fn observe(fs: &Fs, env: &Env, machine: &Machine) -> Self {
        let node = machine.node();
        let topology = Topology::read(fs, machine, &node);
        let status = fs.read_text(Path::new("/proc/self/status")).unwrap_or_default();
        let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).map(set_of);
        let online: Set = topology.domains.values().flatten().copied().collect();
        let reachable = reachable_gpus(fs, &node);
        let selectors = selectors(env, reachable.iter().any(|gpu| gpu.is_amd));
        let is_on = |name| env.get(name).map(|value| !value.eq_ignore_ascii_case("false"));
        Self {
            host: node.identity.hostname.clone().unwrap_or_default(),
            number: RANK_VARIABLES.iter().find_map(|name| env.get(name)?.parse().ok()).unwrap_or(0),
            process: std::process::id(),
            cpus: allowed
                .map_or_else(|| topology.usable.clone(), |cpus| if online.is_empty() { cpus } else { &cpus & &online }),
            threads: env
                .get("OMP_NUM_THREADS")
                .and_then(|list| list.split(',').next()?.trim().parse::<u16>().ok())
                .map(usize::from),
            pins_threads: is_on("OMP_PROC_BIND").unwrap_or(matches!(env.get("OMP_PLACES"), Some("cores" | "threads")))
                && matches!(env.get("OMP_PLACES"), None | Some("cores" | "threads")),
            hidden: node.gpus.hidden as usize + node.gpus.found.len() - reachable.len(),
            granted: env.get("SLURM_GPUS_ON_NODE").and_then(|count| count.parse().ok()),
            visible: selectors.iter().try_fold((0..reachable.len()).collect(), |shown, (_, list)| select(shown, list)),
            selectors: selectors.iter().map(|(name, list)| format!("{name}={list}")).collect(),
            reachable,
            topology,
        }
    }

    pub(crate) fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.visible.iter().flatten().filter_map(|index| self.reachable.get(*index))
    }

    pub(crate) fn only_gpu(&self) -> Option<&Gpu> {
        self.gpus().next().filter(|_| self.gpus().count() == 1)
    }
}

/// NVIDIA's driver lists the GPUs of other jobs too; only their devices are closed.
fn reachable_gpus(fs: &Fs, node: &Node) -> Vec<Gpu> {
    let is_closed = |address: &str| {
        let information = fs.read_text(Path::new(&format!("/proc/driver/nvidia/gpus/{address}/information"))).ok()?;
        let minor = information.lines().find_map(|line| line.strip_prefix("Device Minor:"))?.trim();
        let device = fs.host_path(Path::new(&format!("/dev/nvidia{minor}")))?;
        Some(rustix::fs::access(device, rustix::fs::Access::READ_OK).is_err())
    };
    let gpus = node.gpus.found.iter().enumerate().map(|(index, gpu)| Gpu {
        address: gpu.pci_address.clone().unwrap_or_else(|| index.to_string()),
        domain: gpu.numa_node,
        is_amd: gpu.target.as_ref().is_some_and(|target| target.starts_with("gfx")),
    });
    gpus.filter(|gpu| gpu.is_amd || is_closed(&gpu.address) != Some(true)).collect()
}

/// In the order in which they apply: HIP chooses among what ROCr shows it.
fn selectors(env: &Env, is_amd: bool) -> Vec<(&'static str, &str)> {
    let get = |name: &'static str| Some((name, env.get(name)?));
    if !is_amd {
        return get("CUDA_VISIBLE_DEVICES").into_iter().collect();
    }
    let of_hip =
        ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(get).find(|(_, list)| !list.is_empty());
    get("ROCR_VISIBLE_DEVICES").into_iter().chain(of_hip).collect()
}

/// The runtimes stop at the first entry that names no GPU, and show none twice. `None` for a list of UUIDs.
fn select(shown: Vec<usize>, list: &str) -> Option<Vec<usize>> {
    let mut seen = BTreeSet::new();
    let entries = list.split(',').map_while(|entry| shown.get(entry.trim().parse::<usize>().ok()?).copied());
    let entries = entries.filter(|gpu| seen.insert(*gpu));
    (!list.contains("GPU-") && !list.contains("MIG-")).then(|| entries.collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_ends_at_a_bad_entry_and_repeats_nothing() {
        let select = |list| super::select(vec![4, 5, 6], list);
        assert_eq!(["2,0", "1,1", "0,3,1", ""].map(|list| select(list).unwrap()), [&[6, 4][..], &[5], &[4], &[]]);
        assert_eq!(select("GPU-1f"), None);
    }
}
