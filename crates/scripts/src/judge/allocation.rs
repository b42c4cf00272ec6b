//! Whether Slurm gives a job only what its directives ask for. Many sites give whole nodes, or cores with each GPU.

use std::path::Path;

use crate::context::Context;
use crate::job::SLURM_SETTINGS;

/// Under any of these a job may get more, or the file does not tell all.
const WIDENING: [&str; 3] = ["jobsubmitplugins=", "clifilterplugins=", "defcpupergpu="];

/// `partition` is the one that the script names.
pub fn is_exact(context: &Context, partition: Option<&str>) -> bool {
    let scene = &context.scene;
    let mut files = scene.env.get("SLURM_CONF").into_iter().chain(SLURM_SETTINGS);
    scene.elsewhere.is_none()
        && files
            .find_map(|file| scene.fs.read_text(Path::new(file)).ok())
            .is_some_and(|text| hands_out_single_cpus(&text.to_lowercase(), partition.map(str::to_lowercase)))
}

fn hands_out_single_cpus(settings: &str, partition: Option<String>) -> bool {
    let joined = settings.replace("\\\n", " ");
    let lines: Vec<&str> = joined.lines().filter_map(|line| line.split('#').next()).map(str::trim).collect();
    let is_used = |name: &str| name == "default" || partition.iter().all(|used| used.split(',').any(|it| it == name));
    let partitions = lines.iter().filter(|line| {
        line.strip_prefix("partitionname=").and_then(|rest| rest.split_whitespace().next()).is_some_and(is_used)
    });
    let widens = |word: &str| {
        word == "include"
            || WIDENING.iter().any(|setting| word.contains(setting))
            || word.starts_with("selecttypeparameters=") && word.contains("cr_socket")
            // A task then gets all the threads of a core.
            || word.strip_prefix("threadspercore=").is_some_and(|count| count != "1")
    };
    let takes_whole_nodes = |line: &&str| line.contains("=exclusive") || line.contains(" exclusive=");
    lines.iter().any(|line| line.starts_with("selecttype=select/cons_"))
        && !lines.iter().flat_map(|line| line.split_whitespace()).any(widens)
        && partitions.clone().next().is_some()
        && !partitions.clone().any(takes_whole_nodes)
}
