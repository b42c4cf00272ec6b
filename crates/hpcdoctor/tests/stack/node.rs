//! What is read of a node, and which node programs are judged for.

use hpcdoctor_fs::Fs;
use hpcdoctor_lab::Site;
use hpcdoctor_model::{Env, Fact};
use hpcdoctor_stack::{Choice, Machine, Node};

use crate::{assert_quiet, assert_says, check, row};

#[test]
fn the_table_describes_each_kind_of_node() {
    for (kind, label, text) in [
        ("mi250x", "GPUs", "8 x gfx90a (MI250X) on this node, XNACK off, amdgpu 6.10.5 from ROCm 6.3"),
        ("mi250x", "network", "Slingshot, cxi0, cxi1, cxi2 and cxi3, host software 11.1.0"),
        ("mi300a", "system", "x86-64-v4, 64 cores"),
        ("a100", "GPUs", "4 x sm_80 (A100-SXM4-40GB) on this node, driver 535.183.06"),
        ("infiniband", "network", "InfiniBand, mlx5_0"),
        ("login", "node", "uan01, login node"),
    ] {
        let ran = check(&Site::new().on_node(kind), "", "");
        assert_quiet(&ran);
        assert!(row(&ran, label).contains(text), "{}", row(&ran, label));
    }
}

#[test]
fn a_recorded_node_gives_the_same_answers() {
    let (site, env) = (Site::new(), Env::from_iter([("HSA_XNACK", "1")]));
    let live = Machine::new(&Fs::rooted(&site.root()).unwrap(), &env, Choice::default()).unwrap();
    let recorded = Machine::recorded(serde_json::from_str(&serde_json::to_string(&live.node()).unwrap()).unwrap());
    assert_eq!((recorded.gpus(&env), recorded.cpu(), recorded.fabric()), (live.gpus(&env), live.cpu(), live.fabric()));
    let gpu = &recorded.gpus(&env).known().unwrap()[0];
    assert_eq!((gpu.sramecc, &gpu.xnack), (Some(true), &Fact::Known(true)));
    assert_eq!(recorded.node().memory.numa[3].cpus, "48-63,112-127");
}

#[test]
fn a_login_node_is_judged_for_the_sites_compute_nodes() {
    let site = Site::new().on_node("login");
    let build = "module load rocm; hipcc --offload-arch=gfx908 kernel.hip -o app";
    let unknown = check(&site, build, "./app");
    assert_quiet(&unknown);
    assert!(unknown.json()["unchecked"].to_string().contains("--site"));
    site.write("/appl/lumi/README", "");
    assert_eq!(check(&site, "module load rocm", "./app").status, Some(1));

    let machine = Machine::new(&Fs::rooted(&site.root()).unwrap(), &Env::default(), Choice::default()).unwrap();
    let cores = |name| {
        machine.for_partition(name).node_types().iter().map(|it| (it.usable_cores(), it.gpus)).collect::<Vec<_>>()
    };
    assert_eq!(
        [cores("dev-g"), cores("small"), cores("new")],
        [vec![(56, 8)], vec![(128, 0)], vec![(56, 8), (128, 0)]]
    );
}

#[test]
fn code_for_another_gpu_is_an_error_until_it_is_rebuilt() {
    let site = Site::new();
    let build = |target| {
        check(
            &site,
            &format!("module load rocm; hipcc --offload-arch={target} kernel.hip -o app; in-root ./app"),
            "./app",
        )
    };
    let wrong = build("gfx908");
    assert_says(&wrong, "error", &wrong.rules("error")[0], &["gfx908", "--offload-arch=gfx90a"]);
    assert_quiet(&build("gfx90a"));
}

#[test]
fn a_missing_device_file_is_noticed() {
    let site = Site::new();
    site.lab.must("rm root/dev/kfd");
    assert_says(&check(&site, "", ""), "warning", "gpu/device-not-accessible", &["/dev/kfd is missing"]);
    site.lab.must("rm -r root/dev");
    assert_quiet(&check(&site, "", ""));
}

#[test]
fn a_runtime_is_held_against_the_driver() {
    let site = Site::new();
    let load = "module load rocm/6.2.4 craype-accel-amd-gfx90a";
    site.write("/sys/module/amdgpu/version", "6.0.5\n");
    assert_says(&check(&site, load, ""), "warning", "gpu/rocm-newer-than-driver", &["from ROCm 5.5", "5.7"]);
    site.write("/sys/module/amdgpu/version", "6.3.6\n");
    assert_quiet(&check(&site, load, ""));

    let site = site.on_node("a100");
    let cuda = |version| format!("module unload cray-mpich; export CUDA_HOME=/opt/cuda-{version}");
    assert_says(&check(&site, &cuda("13.0"), ""), "warning", "gpu/cuda-newer-than-driver", &["580", "535.183.06"]);
    assert_quiet(&check(&site, &cuda("12.9"), ""));
    site.write("/opt/compat/libcuda.so.580.65.06", "");
    let compatible = format!(
        "{}; ln -s libcuda.so.580.65.06 /opt/compat/libcuda.so.1; export LD_LIBRARY_PATH=/opt/compat",
        cuda("13.0")
    );
    assert_quiet(&check(&site, &compatible, ""));
}

#[test]
fn ptx_needs_a_driver_as_new_as_its_toolkit() {
    let site = Site::new().on_node("a100");
    site.write("kernel.cu", "__global__ void kernel() {}\nint main() { kernel<<<1, 1>>>(); }\n");
    let nvcc = hpcdoctor_lab::tool("cuda").join("bin/nvcc");
    let build = |code| {
        check(&site, &format!("{} -gencode arch=compute_80,code={code} kernel.cu -o app", nvcc.display()), "./app")
    };
    assert_says(&build("compute_80"), "error", "gpu/ptx-too-new", &["only PTX 8.", "535.183.06"]);
    assert_quiet(&build("sm_80"));
}

fn node_of(site: &Site) -> Node {
    Machine::new(&Fs::rooted(&site.root()).unwrap(), &Env::default(), Choice::default()).unwrap().node()
}

#[test]
fn the_link_of_either_cassini_is_read() {
    let site = Site::new();
    site.lab.must("rm root/sys/class/cxi/cxi[23]/device/port/link");
    site.write("/sys/class/cxi/cxi1/device/port/link", "down");
    site.write("/sys/class/cxi/cxi2/device/port/0/link/state", "up\n");
    let links = Vec::from_iter(node_of(&site).network.slingshot.iter().map(|nic| nic.is_up));
    assert_eq!(links, [Some(true), Some(false), Some(true), None]);
}

#[test]
fn a_partition_of_a_gpu_lies_in_its_numa_domain() {
    let site = Site::new().on_node("cpu");
    site.write("/sys/bus/pci/devices/0000:05:00.0/numa_node", "2\n");
    for (node, location) in [0x500, 0x501, 0x2000_0500].into_iter().enumerate() {
        let properties = format!("simd_count 152\ngfx_target_version 90402\nlocation_id {location}\ndomain 0\n");
        site.write(&format!("/sys/class/kfd/kfd/topology/nodes/{node}/properties"), properties);
    }
    let places = Vec::from_iter(node_of(&site).gpus.found.into_iter().map(|gpu| (gpu.pci_address, gpu.numa_node)));
    assert_eq!(places, [0, 1, 2].map(|partition| (Some(format!("0000:05:00.{partition}")), Some(2))));
}

#[test]
fn a_login_nodes_own_adapter_is_not_taken_for_the_fabric() {
    let site = Site::new().on_node("infiniband uan01");
    assert_eq!(check(&site, "export FI_PROVIDER=cxi", "").rules("warning"), [""; 0]);
}
