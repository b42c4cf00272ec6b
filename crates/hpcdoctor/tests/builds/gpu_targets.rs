//! Flags, Kokkos and the machine.

use hpcdoctor_lab::Lab;

use crate::{NOTHING, cache, check, fired};

const NOT_ON_NODE: &str = "gpu/build-target-not-on-node";
const DISAGREE: &str = "gpu/build-targets-disagree";

fn compiled_with(commands: &[&str]) -> Lab {
    let lab = Lab::new();
    let entry = |command: &&str| serde_json::json!({"directory": lab.path("b"), "file": "k.hip", "command": format!("{command} -c k.hip -o k.o")});
    lab.write("b/compile_commands.json", serde_json::Value::from_iter(commands.iter().map(entry)).to_string());
    lab
}

#[test]
fn flags_are_judged_against_the_gpu() {
    for (command, gpu, fits) in [
        ("hipcc --offload-arch=gfx908", "gfx90a", false),
        ("ccache hipcc --offload-arch=gfx908,gfx90a:xnack+", "gfx90a", true),
        ("nvcc -arch=sm_70", "sm_90", true),
        ("nvcc -gencode arch=compute_70,code=sm_70", "sm_80", false),
        ("nvcc '--generate-code=arch=compute_80,code=[compute_80,sm_80]'", "sm_90", true),
        ("clang++ -x cuda --cuda-gpu-arch=sm_70", "sm_80", true),
        ("clang -fopenmp --offload-arch=sm_70", "sm_80", false),
        ("hipcc --offload-arch=gfx908,native", "gfx90a", true),
        ("hipcc --offload-arch=gfx908 --offload-arch=amdgcnspirv", "gfx90a", true),
        ("nvcc -arch=all -gencode arch=compute_70,code=sm_70", "sm_80", true),
        ("gcc -fopenmp -foffload-options=amdgcn-amdhsa=-march=gfx908", "gfx90a", false),
        ("nvcc -arch sm_90", "sm_80", false),
    ] {
        let errors = check(&compiled_with(&[command]), &format!("b --gpu {gpu}")).rules("error");
        assert_eq!(errors, Vec::from_iter((!fits).then_some(NOT_ON_NODE)), "{command}");
    }
}

#[test]
fn with_no_gpu_in_sight_only_disagreement_shows() {
    let ran = check(&compiled_with(&["hipcc --offload-arch=gfx90a", "hipcc --offload-arch=gfx942"]), "b");
    assert_eq!(fired(&ran), [DISAGREE]);
    assert!(ran.json()["unchecked"].to_string().contains("GPU targets"));
    assert_eq!(
        fired(&check(&compiled_with(&["hipcc --offload-arch=gfx90a", "hipcc --offload-arch=gfx942,gfx90a"]), "b")),
        NOTHING
    );
}

#[test]
fn kokkos_must_agree_whether_built_along_or_installed() {
    let flags = "CMAKE_CXX_FLAGS:STRING=--offload-arch=gfx90a";
    assert_eq!(fired(&check(&cache(&format!("{flags}\nKokkos_ARCH_AMD_GFX942_APU:BOOL=ON")), "b")), [DISAGREE]);
    let fine =
        cache(&format!("{flags}\nKokkos_ARCH_VEGA90A:BOOL=ON\nKokkos_ARCH_VEGA908:BOOL=OFF\nKokkos_ARCH_ZEN3:BOOL=ON"));
    assert_eq!(fired(&check(&fine, "b --site lumi")), NOTHING);
    let ampere = cache("Kokkos_ARCH_AMPERE80:BOOL=ON");
    assert_eq!(fired(&check(&ampere, "b --gpu sm_90")), NOTHING);
    assert_eq!(fired(&check(&ampere, "b --gpu sm_70")), [NOT_ON_NODE]);
    fine.write("kokkos/KokkosConfigCommon.cmake", "SET(Kokkos_ARCH ZEN3;VEGA908)");
    fine.must("echo Kokkos_DIR:PATH=$LAB/kokkos >>b/CMakeCache.txt");
    assert_eq!(fired(&check(&fine, "b")), [DISAGREE]);
}

#[test]
fn the_object_tells_what_hipcc_chose_by_itself() {
    let lab = compiled_with(&["hipcc"]);
    assert_eq!(fired(&check(&lab, "b --gpu gfx90a")), NOTHING);
    lab.write("b/k.hip", "__attribute__((global)) void k() {}");
    lab.must("cd b; hipcc -include hip/hip_runtime.h -c k.hip -o k.o");
    assert!(check(&lab, "b --gpu gfx90a").finding(NOT_ON_NODE)["title"].to_string().contains("gfx803"));
}

#[test]
fn a_cuda_build_for_an_amd_gpu_is_told_that_it_needs_hip() {
    let says =
        |gpu| check(&compiled_with(&["nvcc -arch=sm_90a"]), &format!("b --gpu {gpu}")).finding(NOT_ON_NODE).to_string();
    assert!(says("gfx90a").contains("hipify-perl") && !says("sm_80").contains("hipify-perl"));
}
