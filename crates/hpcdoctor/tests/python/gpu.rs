//! GPU builds of packages against the node. CuPy is a real wheel; PyTorch and JAX are stand-ins with their layout.

use hpcdoctor_lab::{Lab, Site, follow_manual};

use crate::*;

const RULE: &str = "gpu/package-for-other-gpu";

#[test]
fn a_real_cuda_wheel_is_flagged_for_lumi_and_not_for_nvidia_or_cpu_nodes() {
    let (lab, wheel) = (Lab::new(), tool("cuda-wheel").display().to_string());
    lab.write("run.py", "import cupy\n");
    for subject in ["run.py", &wheel] {
        let on = |site| check(&lab, &using("cuda-wheel"), &format!("{subject} --site {site}"));
        assert_eq!(alarms(&on("lumi")), [format!("error {RULE}")]);
        assert_eq!(on("perlmutter/gpu").rules("error"), [""; 0]);
        assert_eq!(on("lumi/standard").rules("error"), [""; 0]);
    }
}

#[test]
fn builds_of_pytorch_and_jax_are_told_apart() {
    let lab = with_venv();
    let torch = |cuda: &str, hip: &str| {
        lab.write(&format!("{SITE}/torch/__init__.py"), "");
        lab.write(&format!("{SITE}/torch/version.py"), format!("cuda: Optional[str] = {cuda}\nhip = {hip}\n"));
    };
    let on = |script: &str, gpu: &str| {
        lab.write("run.py", script);
        alarms(&check(&lab, ACTIVATE, &format!("run.py --gpu {gpu}"))).concat().replace(RULE, "")
    };
    torch("'12.4'", "None");
    assert_eq!([on("import torch", "gfx90a"), on("import torch", "sm_80")], ["error ", ""]);
    assert_eq!(on("import torch\ngpu = torch.cuda.is_available()", "gfx90a"), "warning ");
    assert_eq!(on("try: import torch\nexcept ImportError: pass", "gfx90a"), "warning ");
    torch("None", "'6.2.41133'");
    assert_eq!([on("import torch", "gfx90a"), on("import torch", "sm_80")], ["", "error "]);
    torch("None", "None");
    assert_eq!(on("import torch", "gfx90a"), "warning ");

    lab.write(&format!("{SITE}/jax/__init__.py"), "");
    assert_eq!(on("import jax", "gfx90a"), "warning ");
    lab.write(&format!("{SITE}/jax_plugins/xla_cuda12/__init__.py"), "");
    assert_eq!([on("import jax", "gfx90a"), on("import jax", "sm_80")], ["error ", ""]);
    lab.write(&format!("{SITE}/jax_rocm7_plugin-0.7.1.dist-info/METADATA"), "");
    assert_eq!(on("import jax", "gfx90a"), "");
}

#[test]
fn an_extension_needs_code_for_the_gpu() {
    let site = Site::new();
    site.write("core.c", extension_source("kernels", "getpid"));
    site.must(&format!(
        "module load rocm; /usr/bin/python3 -m venv --without-pip venv; echo import kernels >run.py
         hipcc -fPIC -c --offload-arch=gfx942 kernel.hip -o kernel.o
         gcc -shared -fPIC core.c kernel.o -L$ROCM_PATH/lib -lamdhip64 -o {SITE}/kernels.{ENDING}"
    ));
    let on = |gpu| site.run(&format!("module load rocm; {ACTIVATE}; hpcdoctor check run.py --format json --gpu {gpu}"));
    assert_eq!(alarms(&on("gfx90a")), ["error gpu/no-code-for-gpu"]);
    assert_eq!(alarms(&on("gfx942")), [""; 0]);
    assert_eq!(alarms(&on("sm_80")), [format!("warning {RULE}")]);
}

#[test]
fn a_wheels_rocm_beside_the_one_that_the_gtl_loads_is_named() {
    let site = Site::new();
    site.write("torch.c", extension_source("_C", "getpid"));
    site.write("mpi.c", extension_source("MPI", "getpid"));
    site.must(&format!(
        "module load rocm; /usr/bin/python3 -m venv --without-pip venv; mkdir -p {SITE}/{{torch/lib,mpi4py}}
         cp -L /opt/rocm-5.5.1/lib/{{libamdhip64.so.5,libhsa-runtime64.so.1}} {SITE}/torch/lib
         echo 'from . import _C' >{SITE}/torch/__init__.py; touch {SITE}/mpi4py/__init__.py
         link() {{ gcc -shared -fPIC -Wl,--no-as-needed \"$@\"; }}
         link torch.c {SITE}/torch/lib/libamdhip64.so.5 -Wl,--disable-new-dtags,-rpath,'$ORIGIN/lib' -o {SITE}/torch/_C.{ENDING}
         link mpi.c $CRAY_MPICH_DIR/lib/libmpi.so $CRAY_MPICH_ROOTDIR/gtl/lib/libmpi_gtl_hsa.so -o {SITE}/mpi4py/MPI.{ENDING}"
    ));
    let check = |script: &str| {
        site.write("run.py", script);
        let set_up = format!("module load rocm; export MPICH_GPU_SUPPORT_ENABLED=1; {ACTIVATE}");
        site.run(&format!("{set_up}; python run.py && hpcdoctor check run.py --format json"))
    };
    let finding = check("from mpi4py import MPI\nimport torch\n").finding("gpu/bundled-rocm");
    assert!(finding["title"].as_str().unwrap().contains("torch brings its own HIP runtime, and libmpi_gtl_hsa"));
    assert_eq!(alarms(&check("from mpi4py import MPI\n")), [""; 0]);
}

#[test]
fn the_manual_is_true() {
    let lab = Lab::new();
    lab.write("train.py", "import cupy\n");
    follow_manual("python.md", |script| lab.run(&format!("{}\n{script}", using("cuda-wheel"))));
}
