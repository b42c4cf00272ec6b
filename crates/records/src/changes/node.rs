//! Hardware and system software that differ. Host names, addresses and the like are left out.

use std::collections::{BTreeMap, BTreeSet};

use hpcdoctor_model::text::{counted, file_name, listing};
use hpcdoctor_stack::{Access, Nic};

use super::{Change, Comparison, Weight, paired};
use crate::replay::is_library_name;
use crate::{Entry, Snapshot};

const GPU: &str = "gpu/gpus-changed";
const NETWORK: &str = "fabric/network-changed";
const NODE: &str = "launcher/node-changed";

type Part = fn(&Snapshot) -> Option<String>;

const PARTS: [(&str, Weight, &str, Part); 18] = [
    (GPU, Weight::Likely, "GPUs", |it| {
        tally(it.node.gpus.found.iter().map(|gpu| gpu.target.as_deref().or(gpu.model.as_deref()).unwrap_or("unknown")))
    }),
    (GPU, Weight::Likely, "amdgpu driver", |it| it.node.gpus.amdgpu_driver.clone()),
    (GPU, Weight::Likely, "NVIDIA driver", |it| it.node.gpus.nvidia_driver.clone()),
    (GPU, Weight::Likely, "XNACK by default", |it| it.node.gpus.xnack_by_default.then(|| "on".into())),
    (GPU, Weight::Minor, "GPU firmware", |it| {
        all(it.node.gpus.found.iter().filter_map(|gpu| gpu.firmware.as_deref()).collect::<BTreeSet<_>>())
    }),
    (NETWORK, Weight::Likely, "Slingshot host software", |it| it.node.network.host_software.clone()),
    (NETWORK, Weight::Likely, "Slingshot NICs", |it| nics(&it.node.network.slingshot)),
    (NETWORK, Weight::Likely, "InfiniBand adapters", |it| nics(&it.node.network.infiniband)),
    (NETWORK, Weight::Possible, "versions in /opt/cray/libfabric", |it| all(&it.node.network.cray_libfabrics)),
    (NODE, Weight::Likely, "devices that cannot be opened", |it| {
        let devices = it.node.gpus.devices.iter().chain(&it.node.network.devices);
        all(devices.filter(|device| device.access != Access::Granted).map(|device| &device.path))
    }),
    (NODE, Weight::Likely, "architecture", |it| it.node.cpu.arch.clone()),
    (NODE, Weight::Likely, "instruction set", |it| it.node.cpu.level.map(|level| format!("x86-64-v{level}"))),
    (NODE, Weight::Possible, "container", |it| it.node.identity.container.clone()),
    (NODE, Weight::Possible, "glibc", |it| it.node.os.glibc.clone()),
    (NODE, Weight::Possible, "operating system", |it| it.node.os.name.clone()),
    (NODE, Weight::Possible, "kernel", |it| it.node.os.kernel.clone()),
    (NODE, Weight::Minor, "CPU", |it| it.node.cpu.model.clone()),
    (NODE, Weight::Minor, "cores", |it| it.node.cpu.cores.map(|cores| cores.to_string())),
];

fn all<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    Some(listing(items, usize::MAX)).filter(|text| !text.is_empty())
}

/// "8 x gfx90a"
fn tally<'a>(items: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    all(counts.iter().map(|(item, count)| format!("{count} x {item}")))
}

fn nics(nics: &[Nic]) -> Option<String> {
    all(nics.iter().map(|nic| format!("{}{}", nic.name, if nic.is_up == Some(false) { " (down)" } else { "" })))
}

impl Comparison<'_> {
    pub(super) fn hardware(&mut self) {
        for (rule, weight, what, part) in PARTS {
            self.note(rule, weight, what, self.both(part));
        }
        // Nodes of one kind differ by a few MiB.
        if let [Some(before), Some(after)] = self.both(|it| it.node.memory.total_mib)
            && before.abs_diff(after) > before / 20
        {
            let weight = if after < before { Weight::Possible } else { Weight::Minor };
            self.note(NODE, weight, "memory", [before, after].map(|mib| Some(format!("{} GiB", mib >> 10))));
        }
    }

    pub(super) fn system(&mut self) {
        let (old, new) = (self.old, self.new);
        for (option, limits) in paired(&old.limits, &new.limits) {
            let [Some(before), Some(after)] = limits.map(|limit| limit.map(|it| it.parse().unwrap_or(u64::MAX))) else {
                continue;
            };
            let weight = if after < before { Weight::Possible } else { Weight::Minor };
            self.note(NODE, weight, &format!("ulimit {option}"), limits);
        }
        self.mounts();
        match (&old.packages, &new.packages) {
            (Some(old), Some(new)) => {
                for (name, versions) in paired(old, new) {
                    let weight = if versions[0].is_some() { Weight::Possible } else { Weight::Minor };
                    self.note(NODE, weight, &format!("package {name}"), versions);
                }
            }
            (None, None) => {}
            _ => self.report.leave_unchecked("system packages", "one of the snapshots could not list them"),
        }
        self.own_libraries();
    }

    /// An automounter mounts and unmounts as users come and go, so one that is gone counts only if it was in use.
    fn mounts(&mut self) {
        let [old, new] = self.both(|snapshot| {
            let mounts = snapshot.mounts.iter();
            BTreeMap::from_iter(mounts.map(|it| (it.path.clone(), (it.file_system.clone(), it.is_read_only))))
        });
        for (path, mounts) in paired(&old, &new) {
            let files =
                self.old.programs.iter().flat_map(|it| it.libraries.iter().map(|it| &it.file).chain([&it.file]));
            let mut used = files.map(|file| &file.real_path).chain([&self.old.folder]);
            let is_used = used.any(|used| std::path::Path::new(used).starts_with(path));
            let is_automatic =
                mounts.contains(&None) && mounts.iter().flatten().any(|(kind, _)| kind.starts_with("nfs"));
            let weight = match () {
                _ if is_used => Weight::Likely,
                _ if is_automatic => continue,
                _ if mounts[0].is_some() => Weight::Possible,
                _ => Weight::Minor,
            };
            let shown = |(kind, is_read_only): &(String, bool)| {
                format!("{kind}{}", if *is_read_only { ", read-only" } else { "" })
            };
            self.note(NODE, weight, &format!("mount {path}"), mounts.map(|mount| mount.map(shown)));
        }
    }

    /// The libraries that programs could open later, in the folders that both snapshots have listed.
    fn own_libraries(&mut self) {
        let (old, new) = (self.old, self.new);
        let is_listed = |path: &str| {
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            [old, new].iter().all(|side| side.files.get(folder) == Some(&Entry::Listed))
        };
        let size = |entry: &Entry| if let Entry::File(file) = entry { Some(file.size) } else { None };
        let mut details = Vec::new();
        for (path, entries) in paired(&old.files, &new.files) {
            let how = match entries {
                _ if !is_library_name(file_name(path)) || !is_listed(path) => continue,
                [Some(_), None] => "is gone",
                [None, Some(_)] => "is new",
                [Some(Entry::Link(was)), Some(Entry::Link(is))] if was != is => "leads elsewhere",
                [Some(was), Some(is)] if size(was) != size(is) => "is another build",
                _ => continue,
            };
            details.push(format!("{path} {how}"));
        }
        if !details.is_empty() {
            details.sort_by_key(|detail| detail.ends_with("new"));
            let (before, after) = (Some("as recorded".into()), Some(counted(details.len(), "difference")));
            let weight = if old.programs.is_empty() { Weight::Possible } else { Weight::Minor };
            self.changes.push(Change {
                rule: NODE,
                weight,
                what: "the node's own libraries".into(),
                before,
                after,
                details,
            });
        }
    }
}
