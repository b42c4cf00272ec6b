//! Slingshot and InfiniBand adapters.

use std::path::Path;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::Version;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Device, numa_node, numbered, value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    /// Slingshot 11, with Cassini NICs.
    Slingshot,
    /// Anything that speaks verbs, Slingshot 10 and RoCE included.
    InfiniBand,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Network {
    pub slingshot: Vec<Nic>,
    pub infiniband: Vec<Nic>,
    /// The release of the Slingshot host software, where the driver's source folder names it.
    pub host_software: Option<String>,
    /// The versions under `/opt/cray/libfabric`, oldest first.
    pub cray_libfabrics: Vec<String>,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Nic {
    pub name: String,
    pub is_up: Option<bool>,
    pub numa_node: Option<u32>,
}

impl Fabric {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Slingshot => "slingshot",
            Self::InfiniBand => "infiniband",
        }
    }
}

impl Network {
    pub(crate) fn read(fs: &Fs) -> Self {
        let places = ["/sys/class/cxi", "/sys/class/cxi_user"];
        let numbers = places.iter().map(|folder| numbered(fs, folder, "cxi")).find(|list| !list.is_empty());
        // A container may have the devices without their folders in /sys.
        let numbers = numbers.unwrap_or_else(|| {
            if fs.exists(Path::new("/dev/cxi0")) { numbered(fs, "/dev", "cxi") } else { Vec::new() }
        });
        let slingshot: Vec<Nic> = numbers.iter().map(|number| cassini(fs, format!("cxi{number}"))).collect();
        let mut cray_libfabrics = fs.names_in(Path::new("/opt/cray/libfabric"));
        cray_libfabrics.retain(|name| Version::parse(name).is_some());
        cray_libfabrics.sort_by_key(|name| Version::parse(name));
        Self {
            infiniband: fs
                .names_in(Path::new("/sys/class/infiniband"))
                .into_iter()
                .map(|name| verbs(fs, name))
                .collect(),
            host_software: if slingshot.is_empty() { None } else { host_software(fs) },
            devices: slingshot.iter().filter_map(|nic| Device::read(fs, &format!("/dev/{}", nic.name))).collect(),
            slingshot,
            cray_libfabrics,
        }
    }

    /// Slingshot nodes may have a verbs adapter too, for storage.
    pub fn fabric(&self) -> Option<Fabric> {
        let fabrics = [(&self.slingshot, Fabric::Slingshot), (&self.infiniband, Fabric::InfiniBand)];
        fabrics.into_iter().find(|(nics, _)| !nics.is_empty()).map(|(_, fabric)| fabric)
    }
}

fn cassini(fs: &Fs, name: String) -> Nic {
    let device = format!("/sys/class/cxi/{name}/device");
    // The first is Cassini 1's file, and the second Cassini 2's.
    let state = ["port/link", "port/0/link/state"].iter().find_map(|file| value(fs, format!("{device}/{file}")));
    let is_up = state.filter(|state| state != "unknown").map(|state| state == "up");
    Nic { name, is_up, numa_node: numa_node(fs, &device) }
}

fn verbs(fs: &Fs, name: String) -> Nic {
    let folder = format!("/sys/class/infiniband/{name}");
    let ports = numbered(fs, &format!("{folder}/ports"), "");
    let states = ports.iter().filter_map(|port| value(fs, format!("{folder}/ports/{port}/state")));
    let is_up = states.map(|state| state.ends_with("ACTIVE")).max();
    Nic { name, is_up, numa_node: numa_node(fs, &format!("{folder}/device")) }
}

/// HPE's packages carry the release in their names, as `SSHOT2.0.2` or `SHS12.0.1`.
fn host_software(fs: &Fs) -> Option<String> {
    let release = |name: &String| {
        let (_, rest) = name.split_once("SSHOT").or_else(|| name.split_once("SHS"))?;
        Version::parse(rest).filter(|_| name.contains("cxi"))
    };
    fs.names_in(Path::new("/usr/src")).iter().filter_map(release).max().map(|version| version.to_string())
}
