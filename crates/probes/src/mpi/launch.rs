//! Which launcher the probe may use, and which others might suit the MPI better.

use std::path::Path;

use hpcdoctor_check::mpi_family;
use hpcdoctor_inspect::OPEN_MPI;
use hpcdoctor_scheduler::{Kind, Launch, Launcher};

use crate::library::Library;
use crate::{Prober, distinct};

/// One rank on each node, within these bounds.
const FEWEST_RANKS: usize = 2;
const MOST_RANKS: usize = 8;

/// A launcher with its options and wrappers, which cannot request an allocation.
#[derive(Clone)]
pub struct Line {
    pub launch: Launch,
    /// As the user would type it.
    pub shown: Vec<String>,
}

impl Line {
    pub(super) fn of(launch: Launch) -> Self {
        Self { shown: launch.words.clone(), launch }
    }

    /// The allocation's launcher. Outside any, a probe that is named may still use an `mpiexec` on this node.
    pub(super) fn usual(prober: &Prober, allocation: Option<&Launcher>) -> Option<Self> {
        let on_this_node = || Launcher::mpiexec(&prober.scene.env, Vec::new()).ok().filter(|it| it.kind != Kind::Pals);
        let launcher = allocation.cloned().or_else(|| prober.is_named.then(on_this_node)?)?;
        Some(Self::of(launcher.tasks(launcher.hosts.len().clamp(FEWEST_RANKS, MOST_RANKS))))
    }

    pub(super) fn is_srun(&self) -> bool {
        Path::new(&self.launch.words[0]).ends_with("srun")
    }

    /// With another value for its `--mpi`, if it has that option.
    pub(super) fn with_plugin(&self, plugin: &str) -> Option<Self> {
        let mut line = self.clone();
        for words in [&mut line.launch.words, &mut line.shown] {
            let at = words.iter().position(|word| word == "--mpi" || word.starts_with("--mpi="))?;
            let last = at + usize::from(words[at] == "--mpi");
            words.splice(at..=last, [format!("--mpi={plugin}")]);
        }
        Some(line)
    }
}

/// The values of `srun --mpi` that may suit the library, the likeliest first.
pub fn slurm_plugins(mpi: &Library) -> &'static [&'static str] {
    match mpi_family(mpi.file()) {
        Some(OPEN_MPI) => &["pmix", "pmi2"],
        _ if mpi.path().contains("/cray/") => &["cray_shasta", "pmi2"],
        _ => &["pmi2", "pmix"],
    }
}

/// The launchers that were installed with the library. Debian keeps each MPI's under a name of its own.
pub fn own_launchers(prober: &Prober, mpi: &Library) -> Vec<String> {
    let fs = &prober.scene.fs;
    let debians = if mpi_family(mpi.file()) == Some(OPEN_MPI) { "mpiexec.openmpi" } else { "mpiexec.mpich" };
    let real = fs.canonicalize(&mpi.file().path).unwrap_or_default();
    let beside = |prefix: &Path| {
        [debians, "mpiexec"].map(|name| prefix.join("bin").join(name)).into_iter().find(|it| fs.exists(it))
    };
    let found = real.ancestors().skip(2).take(2).filter_map(beside).map(|path| path.display().to_string());
    distinct(found.filter(|path| Launcher::kind_of_mpiexec(&prober.scene.env, path).is_ok()))
}
