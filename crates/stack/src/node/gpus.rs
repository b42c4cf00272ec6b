//! AMD GPUs from KFD's topology, and NVIDIA GPUs from their driver's files in `/proc`.

use std::path::Path;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::Version;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Device, field, numa_node, numbered, value};
use crate::table::rows;

const MODELS: &str = include_str!("../../../../data/gpus.tsv");
const TOPOLOGIES: [&str; 2] = ["/sys/class/kfd/kfd/topology/nodes", "/sys/devices/virtual/kfd/kfd/topology/nodes"];
const PCI_DEVICES: &str = "/sys/bus/pci/devices";
const NVIDIA_GPUS: &str = "/proc/driver/nvidia/gpus";
/// The bit of KFD's `capability` from which ROCm takes the `sramecc` feature.
const SRAM_ECC: u64 = 1 << 26;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gpus {
    /// In the order in which the runtime numbers them.
    pub found: Vec<Gpu>,
    /// GPUs that the kernel lists but does not let this process read, as outside a job's cgroup.
    pub hidden: u32,
    /// The kernel module's version, which is not a ROCm version. The kernel's own module has none.
    pub amdgpu_driver: Option<String>,
    pub nvidia_driver: Option<String>,
    /// Whether XNACK is on when `HSA_XNACK` does not say.
    pub xnack_by_default: bool,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gpu {
    /// Such as `gfx90a` or `sm_80`; `None` for an NVIDIA model that the table lacks.
    pub target: Option<String>,
    pub model: Option<String>,
    pub sramecc: Option<bool>,
    pub compute_units: Option<u64>,
    pub firmware: Option<String>,
    pub pci_address: Option<String>,
    pub numa_node: Option<u32>,
}

impl Gpus {
    pub(crate) fn read(fs: &Fs) -> Self {
        let mut gpus = Self::default();
        gpus.read_amd(fs);
        gpus.read_nvidia(fs);
        gpus
    }

    fn read_amd(&mut self, fs: &Fs) {
        let Some(topology) = TOPOLOGIES.into_iter().find(|folder| fs.is_folder(Path::new(folder))) else { return };
        self.amdgpu_driver = value(fs, "/sys/module/amdgpu/version");
        self.xnack_by_default = value(fs, "/sys/module/amdgpu/parameters/noretry").is_some_and(|text| text == "0");
        self.devices.extend(Device::read(fs, "/dev/kfd"));
        for node in numbered(fs, topology, "") {
            match fs.read_text(Path::new(&format!("{topology}/{node}/properties"))) {
                Ok(properties) => self.add_kfd_node(fs, &properties),
                Err(error) => self.hidden += u32::from(error.kind() == std::io::ErrorKind::PermissionDenied),
            }
        }
    }

    fn add_kfd_node(&mut self, fs: &Fs, properties: &str) {
        let number = |key| field(properties, key, ' ')?.parse::<u64>().ok();
        let Some(simds) = number("simd_count").filter(|count| *count > 0) else { return };
        let device_id = format!("{:x}", number("device_id").unwrap_or(0));
        let row = rows::<3>(MODELS).find(|[_, _, ids]| ids.split(' ').any(|id| id == device_id));
        let version = number("gfx_target_version").filter(|version| *version > 0);
        let target = version.map(|version| gfx_name(version / 10000, version / 100 % 100, version % 100));
        let location = number("location_id").map(|id| pci_location(number("domain").unwrap_or(0), id));
        self.found.push(Gpu {
            target: target.or(row.map(|[_, target, _]| target.into())),
            model: row.map(|[model, ..]| model.into()),
            sramecc: number("capability").map(|bits| bits & SRAM_ECC != 0),
            compute_units: number("simd_per_cu").and_then(|per_unit| simds.checked_div(per_unit)),
            firmware: number("fw_version").map(|version| version.to_string()),
            // A partition has the NUMA domain of the whole GPU.
            numa_node: location.as_ref().and_then(|(slot, function)| {
                [*function, 0].iter().find_map(|function| numa_node(fs, &format!("{PCI_DEVICES}/{slot}.{function}")))
            }),
            pci_address: location.map(|(slot, function)| format!("{slot}.{function}")),
        });
        let render = number("drm_render_minor").map(|minor| format!("/dev/dri/renderD{minor}"));
        self.devices.extend(render.and_then(|path| Device::read(fs, &path)));
    }

    fn read_nvidia(&mut self, fs: &Fs) {
        let in_banner = |banner: String| {
            let is_version = |word: &&str| word.contains('.') && Version::parse(word).is_some();
            banner.lines().next()?.split_whitespace().find(is_version).map(String::from)
        };
        self.nvidia_driver = value(fs, "/proc/driver/nvidia/version").and_then(in_banner);
        let addresses = fs.names_in(Path::new(NVIDIA_GPUS));
        if !addresses.is_empty() {
            self.devices.extend(Device::read(fs, "/dev/nvidiactl"));
        }
        for address in addresses {
            let information = value(fs, format!("{NVIDIA_GPUS}/{address}/information")).unwrap_or_default();
            let model = field(&information, "Model", ':');
            self.found.push(Gpu {
                target: model.and_then(target_of_model).map(String::from),
                model: model.map(|name| name.trim_start_matches("NVIDIA ").into()),
                firmware: field(&information, "Video BIOS", ':').map(String::from),
                numa_node: numa_node(fs, &format!("{PCI_DEVICES}/{address}")),
                pci_address: Some(address),
                ..Gpu::default()
            });
        }
    }
}

/// The slot and the function in KFD's `location_id`. A partition's number takes the function's place; the kernel
/// puts it in the lowest bits or in the highest.
fn pci_location(domain: u64, id: u64) -> (String, u64) {
    (format!("{domain:04x}:{:02x}:{:02x}", (id >> 8) & 0xff, (id >> 3) & 31), (id & 7) | (id >> 28))
}

pub(crate) fn gfx_name(major: u64, minor: u64, step: u64) -> String {
    format!("gfx{major}{minor:x}{step:x}")
}

/// The target of a GPU named like `MI250X` or `NVIDIA A100-SXM4-40GB`.
pub(crate) fn target_of_model(name: &str) -> Option<&'static str> {
    let is_named = |model: &str| name.split([' ', '-']).any(|word| word.eq_ignore_ascii_case(model));
    rows(MODELS).find(|[model, _]| is_named(model)).map(|[_, target]| target)
}
