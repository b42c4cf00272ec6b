//! The node that we look from, and the node that programs will run on, which is often another.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::listing;
use hpcdoctor_model::{Env, Fact};

use crate::node::{Cpu, Fabric, Gpus, Identity, Memory, Network, Node, Os, Role, Scheduler, target_of_model};
use crate::{GpuKind, NodeType, Site};

/// What the user said about the node that programs will run on.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// `NAME[/PARTITION]`
    pub site: Option<String>,
    pub gpu: Option<String>,
    /// The environment is someone else's, so this node's hardware says nothing about theirs.
    pub elsewhere: bool,
}

/// The node that programs will run on: this one, a site's compute nodes, or one with a named GPU.
/// Nothing is read until it is asked for.
#[derive(Clone)]
pub struct Machine {
    here: Arc<Here>,
    /// Set when the user or a job script says where, so that this node no longer counts.
    named: Option<Place>,
    gpu: Option<GpuKind>,
}

#[derive(Clone)]
struct Place {
    site: &'static Site,
    node_types: Vec<&'static NodeType>,
}

/// The parts of a [`Node`], each read once.
#[derive(Default)]
struct Here {
    /// `None` for a recorded node, and for someone else's.
    fs: Option<Fs>,
    env: Env,
    is_foreign: bool,
    identity: OnceLock<Identity>,
    os: OnceLock<Os>,
    cpu: OnceLock<Cpu>,
    memory: OnceLock<Memory>,
    gpus: OnceLock<Gpus>,
    network: OnceLock<Network>,
}

impl Machine {
    pub fn new(fs: &Fs, env: &Env, choice: Choice) -> Result<Self> {
        let fs = (!choice.elsewhere).then(|| fs.clone());
        Self::at(Here { fs, env: env.clone(), is_foreign: choice.elsewhere, ..Here::default() }).choosing(&choice)
    }

    /// The machine as it was seen from the node of a snapshot.
    pub fn recorded(node: Node) -> Self {
        Self::at(Here {
            identity: node.identity.into(),
            os: node.os.into(),
            cpu: node.cpu.into(),
            memory: node.memory.into(),
            gpus: node.gpus.into(),
            network: node.network.into(),
            ..Here::default()
        })
    }

    fn at(here: Here) -> Self {
        Self { here: Arc::new(here), named: None, gpu: None }
    }

    /// Applies `--site` and `--gpu`.
    pub fn choosing(self, choice: &Choice) -> Result<Self> {
        let named = choice.site.as_deref().map(Place::parse).transpose().context("--site")?;
        let gpu = choice.gpu.as_deref().map(GpuKind::parse).transpose().context("--gpu")?;
        Ok(Self { named: named.or(self.named), gpu: gpu.or(self.gpu), here: self.here })
    }

    /// The machine for a partition, queue or constraint that a job script names, such as
    /// `standard-g` or `gpu&hbm80g`. A name that the site's profile lacks changes nothing.
    #[must_use]
    pub fn for_partition(&self, names: &str) -> Self {
        let named = self.site().and_then(|site| Place::selected(site, names));
        Self { named: named.or_else(|| self.named.clone()), ..self.clone() }
    }

    /// All of the node that we look from. It is empty but for its identity when that is someone else's.
    pub fn node(&self) -> Node {
        Node {
            identity: self.identity().clone(),
            os: self.local_os().clone(),
            cpu: self.local_cpu().clone(),
            memory: self.here.part(&self.here.memory, Memory::read).clone(),
            gpus: self.local_gpus().clone(),
            network: self.local_network().clone(),
        }
    }

    /// Whether the node that we look from is a snapshot's.
    pub fn is_recorded(&self) -> bool {
        self.here.fs.is_none() && !self.here.is_foreign
    }

    pub fn identity(&self) -> &Identity {
        self.here.identity.get_or_init(|| Identity::read(self.here.fs.as_ref(), &self.here.env))
    }

    pub fn local_os(&self) -> &Os {
        self.here.part(&self.here.os, Os::read)
    }

    pub fn local_cpu(&self) -> &Cpu {
        self.here.part(&self.here.cpu, Cpu::read)
    }

    pub fn local_gpus(&self) -> &Gpus {
        self.here.part(&self.here.gpus, Gpus::read)
    }

    pub fn local_network(&self) -> &Network {
        self.here.part(&self.here.network, Network::read)
    }

    /// The site that was named, or else recognised.
    pub fn site(&self) -> Option<&'static Site> {
        self.named.as_ref().map(|place| place.site).or_else(|| Site::named(self.identity().cluster.as_ref()?).ok())
    }

    pub fn scheduler(&self) -> Option<Scheduler> {
        self.named.as_ref().and_then(|place| place.site.scheduler).or_else(|| self.identity().scheduler)
    }

    /// The site's node types on which a job may land; none at an unknown site.
    pub fn node_types(&self) -> Vec<&'static NodeType> {
        self.place().map(|place| place.node_types).unwrap_or_default()
    }

    fn place(&self) -> Option<Place> {
        self.named.clone().or_else(|| {
            let Identity { cluster, partition, .. } = self.identity();
            let place = Place::parse(cluster.as_ref()?).ok()?;
            partition.as_ref().and_then(|name| Place::selected(place.site, name)).or(Some(place))
        })
    }

    /// Whether programs will run on the node that we look from, so that its drivers and devices count.
    pub fn runs_here(&self) -> bool {
        if self.named.is_some() || self.gpu.is_some() || self.here.is_foreign {
            return false;
        }
        match (&self.identity().cluster, self.identity().role) {
            (None, _) | (_, Some(Role::Compute)) => true,
            (Some(_), Some(Role::Login)) => false,
            (Some(_), None) => !self.local_gpus().found.is_empty(),
        }
    }

    /// The node that programs will run on, in words: "this node", "LUMI's standard-g nodes".
    pub fn whose(&self) -> String {
        match self.place() {
            _ if self.runs_here() && self.here.fs.is_some() => "this node".into(),
            _ if self.runs_here() => "the recorded node".into(),
            _ if self.gpu.is_some() => "the node that --gpu describes".into(),
            Some(Place { site, node_types }) => match node_types[..] {
                [only] if site.node_types.len() > 1 => format!("{}'s {} nodes", site.title, only.names[0]),
                _ => format!("{}'s compute nodes", site.title),
            },
            None => "the node".into(),
        }
    }

    /// Each kind of GPU that a program started with `env` may meet. Code for any one of them may be enough.
    pub fn gpus(&self, env: &Env) -> Fact<Vec<GpuKind>> {
        let by_default = self.runs_here() && self.local_gpus().xnack_by_default;
        self.gpu_hardware().map(|kinds| kinds.into_iter().map(|kind| kind.seen_with(env, by_default)).collect())
    }

    fn gpu_hardware(&self) -> Fact<Vec<GpuKind>> {
        let unknown = |why: &str| Fact::Unknown(format!("{why}; pass --site, --gpu or --snapshot"));
        if let Some(named) = &self.gpu {
            return Fact::Known(vec![named.clone()]);
        }
        let local = self.runs_here().then(|| self.local_gpus());
        let mut kinds: Vec<GpuKind> = Vec::new();
        for gpu in local.iter().flat_map(|gpus| &gpus.found) {
            let Some(target) = &gpu.target else {
                return unknown(&format!(
                    "the target of the GPU {} is not known",
                    gpu.model.as_deref().unwrap_or("here")
                ));
            };
            match kinds.iter_mut().find(|kind| kind.target == *target) {
                Some(kind) => kind.count = kind.count.map(|count| count + 1),
                None => {
                    kinds.push(GpuKind { sramecc: gpu.sramecc, ..GpuKind::new(target, gpu.model.clone(), Some(1)) })
                }
            }
        }
        match (local, self.place()) {
            _ if !kinds.is_empty() => Fact::Known(kinds),
            (Some(gpus), _) if gpus.hidden > 0 => unknown("this node's GPUs are hidden from this shell"),
            (_, Some(place)) => Some(place.gpus()).filter(|kinds| !kinds.is_empty()).into(),
            (Some(_), None) => unknown("no GPU on this node"),
            (None, None) => unknown("the environment does not say which machine it is from"),
        }
    }

    /// Of several node types, the one that can run the most.
    pub fn cpu(&self) -> Fact<Cpu> {
        let is_other_hardware = self.identity().role == Some(Role::Login);
        let local = (self.runs_here() && !is_other_hardware).then(|| self.local_cpu().clone());
        let of_site = || self.node_types().iter().map(|node| node.cpu()).max_by_key(|cpu| (cpu.flags.len(), cpu.cores));
        let cpu = local.filter(|cpu| cpu.arch.is_some()).or_else(of_site);
        cpu.map_or_else(
            || Fact::Unknown("the compute node's CPU is not known; pass --site or --snapshot".into()),
            Fact::Known,
        )
    }

    /// Every site with a profile has Slingshot. A node without a fast NIC says little, since it may be a login node.
    pub fn fabric(&self) -> Fact<Fabric> {
        match self.site().map(|_| Fabric::Slingshot).or_else(|| self.local_network().fabric()) {
            Some(Fabric::InfiniBand) if self.is_cray_login() => Fact::Unknown(
                "the adapters of a Cray's login node need not be those of its compute nodes; pass --site or --snapshot"
                    .into(),
            ),
            Some(fabric) => Fact::Known(fabric),
            None if self.runs_here() && self.identity().role == Some(Role::Compute) => Fact::Absent,
            None => Fact::Unknown("no Slingshot or InfiniBand adapter is in sight; pass --site or --snapshot".into()),
        }
    }

    fn is_cray_login(&self) -> bool {
        self.identity().role == Some(Role::Login) && !self.local_network().cray_libfabrics.is_empty()
    }

    pub fn amdgpu_driver(&self) -> Fact<&str> {
        self.driver(self.local_gpus().amdgpu_driver.as_deref())
    }

    pub fn nvidia_driver(&self) -> Fact<&str> {
        self.driver(self.local_gpus().nvidia_driver.as_deref())
    }

    fn driver<'a>(&self, local: Option<&'a str>) -> Fact<&'a str> {
        match local {
            Some(version) if self.runs_here() => Fact::Known(version),
            _ if self.runs_here() && !self.local_gpus().found.is_empty() => Fact::Absent,
            _ => {
                Fact::Unknown("the GPU driver's version is not known; run on a GPU node, or pass its --snapshot".into())
            }
        }
    }
}

impl Here {
    fn part<'a, T: Default>(&self, cell: &'a OnceLock<T>, read: fn(&Fs) -> T) -> &'a T {
        cell.get_or_init(|| self.fs.as_ref().map(read).unwrap_or_default())
    }
}

impl Place {
    fn parse(text: &str) -> Result<Self> {
        let (name, partition) = text.split_once('/').map_or((text, None), |(name, rest)| (name, Some(rest.trim())));
        let site = Site::named(name)?;
        if let Some(place) = partition.and_then(|partition| Self::selected(site, partition)) {
            return Ok(place);
        }
        if let Some(unknown) =
            partition.filter(|name| !site.partitions.iter().any(|known| known.eq_ignore_ascii_case(name)))
        {
            let known = site.node_types.iter().flat_map(|node| &node.names);
            bail!("{}'s profile has no partition `{unknown}`; it has {}", site.title, listing(known, usize::MAX));
        }
        Ok(Self::selected(site, name).unwrap_or_else(|| Self { site, node_types: site.usual_node_types() }))
    }

    fn selected(site: &'static Site, names: &str) -> Option<Self> {
        let named: Vec<&NodeType> = names.split([',', '&', '|']).filter_map(|name| site.node_type(name)).collect();
        let is_named = |node: &&NodeType| named.iter().any(|other| std::ptr::eq(*other, *node));
        (!named.is_empty()).then(|| Self { site, node_types: site.node_types.iter().filter(is_named).collect() })
    }

    fn gpus(&self) -> Vec<GpuKind> {
        let kind = |node: &&NodeType| {
            Some(GpuKind::new(target_of_model(node.gpu.as_ref()?)?, node.gpu.clone(), Some(node.gpus)))
        };
        self.node_types.iter().filter_map(kind).collect()
    }
}
