//! Each rule where it fires and where it nearly does. The GPUs are stand-ins: `--gpu`, or a KFD topology.

use hpcdoctor_lab::Ran;
use serde_json::Value;

use crate::offload::LIKE_CCE;
use crate::{Shop, rows};

const NO_CODE: &str = "gpu/no-code-for-gpu";
const XNACK: &str = "gpu/xnack-mismatch";
const UNIFIED: &str = "gpu/unified-memory-without-xnack";
const TOO_NEW: &str = "gpu/code-object-too-new";
const COMPRESSED: &str = "gpu/compressed-code-too-new";
const CPU: &str = "build/cpu-lacks-instructions";

impl Shop {
    /// `before` is shell code, such as an export.
    fn check(&self, before: &str, arguments: &str) -> Ran {
        self.lab.run(&format!("{before}\nhpcdoctor check --format json {arguments}"))
    }

    #[track_caller]
    fn assert_quiet(&self, before: &str, arguments: &str) {
        let ran = self.check(before, arguments);
        let ours = [NO_CODE, XNACK, UNIFIED, TOO_NEW, COMPRESSED, CPU];
        assert!(
            !ran.findings().iter().any(|it| ours.iter().any(|rule| it["rule"] == *rule)),
            "{arguments}: {}",
            ran.stdout
        );
    }

    /// Makes `root`, a machine that has `program` in `/opt` and copies of the libraries that it loads.
    fn install(&self, program: &str) {
        self.must(&format!(
            "mkdir -p root/opt; cp {program} root/opt/; ldd {program} | grep -o '/\\S*' | xargs cp -L --parents -t root"
        ));
    }
}

#[track_caller]
fn assert_says(finding: &Value, severity: &str, phrases: &[&str]) {
    assert_eq!(finding["severity"], severity, "{finding:#}");
    for phrase in phrases {
        assert!(finding.to_string().contains(phrase), "`{phrase}` is not in {finding:#}");
    }
}

#[test]
fn a_hip_program_for_gfx908_is_an_error_on_an_mi210_until_it_is_rebuilt() {
    let shop = Shop::new();
    shop.lab.write(
        "app.hip",
        "#include <hip/hip_runtime.h>\n__global__ void k(int *p) { *p = 1; }\nint main() { k<<<1, 1>>>(0); }",
    );
    let nodes = "root/sys/class/kfd/kfd/topology/nodes";
    shop.lab.write(&format!("{nodes}/0/properties"), "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0\n");
    let mi210 = "cpu_cores_count 0\nsimd_count 416\ngfx_target_version 90010\nvendor_id 4098\ndevice_id 29711\ncapability 746037888\n";
    shop.lab.write(&format!("{nodes}/1/properties"), mi210);
    shop.must("hipcc --offload-arch=gfx908 app.hip -o app");
    shop.install("app");
    let ran = shop.check("", "--root root /opt/app");
    assert_eq!((ran.status, ran.rules("error")), (Some(1), vec![NO_CODE.into()]));
    assert_says(&ran.finding(NO_CODE), "error", &["is for gfx908", "the GPU is gfx90a", "--offload-arch=gfx90a"]);

    shop.must("hipcc --offload-arch=gfx90a app.hip -o root/opt/app");
    let ran = shop.check("", "--root root /opt/app");
    assert_eq!((ran.status, ran.findings()), (Some(0), vec![]));

    let forced = "export HSA_OVERRIDE_GFX_VERSION=10.3.0";
    let fixes = shop.check(forced, "--root root /opt/app").checked_fixes(NO_CODE);
    shop.assert_quiet(&format!("{forced}; {}", fixes[0]), "--root root /opt/app");
}

#[test]
fn one_object_or_one_library_is_enough() {
    let shop = Shop::new();
    shop.must(
        "hip good --offload-arch=gfx90a --offload-arch=gfx908; hip stale --offload-arch=gfx908
         link app good.o stale.o; strip app -o stripped
         library() { gcc -shared -o lib$1.so ${@:2} -lamdhip64; link $1 -Wl,--no-as-needed,-rpath,$PWD -L. -l$1; }
         library old stale.o; library mixed good.o stale.o; library rocmixed good.o stale.o; library hipblaslt stale.o",
    );
    let finding = |file| shop.check("", &format!("--gpu gfx90a {file}")).finding(NO_CODE);
    assert_says(&finding("app"), "error", &["of stale.hip in app is for gfx908"]);
    assert_says(&finding("stripped"), "error", &["the object with the kernel stale: gfx908"]);
    assert_says(&finding("old"), "error", &["of libold.so is for gfx908", "load a build of libold.so"]);
    assert_says(&finding("mixed"), "warning", &["stale.hip: gfx908"]);
    for arguments in ["gfx908 app", "gfx908 old", "gfx90a rocmixed", "gfx90a hipblaslt", "sm_80 old"] {
        shop.assert_quiet("", &format!("--gpu {arguments}"));
    }
    assert_says(&shop.check("", "--gpu sm_80 app").finding(NO_CODE), "error", &["the GPU is sm_80"]);
    let unknown = shop.check("mkdir empty; cp app empty", "--root empty /app");
    assert!(rows(&unknown.json()["unchecked"], "what").contains(&"GPU targets".into()), "{}", unknown.stdout);
}

#[test]
fn real_rocrand_suits_an_mi250x_in_both_modes_and_no_mi300() {
    let shop = Shop::new();
    shop.must("link app -Wl,--no-as-needed -l:librocrand.so.1");
    shop.assert_quiet("", "--gpu gfx90a app");
    shop.assert_quiet("export HSA_XNACK=1", "--gpu gfx90a app");
    assert_says(&shop.check("", "--gpu gfx942 app").finding(NO_CODE), "error", &["librocrand.so.1", "gfx90a:xnack+"]);
}

#[test]
fn rocblas_is_judged_by_its_folder_of_kernels() {
    let shop = Shop::new();
    shop.must(
        "hip k --offload-arch=gfx908; gcc -shared k.o -o librocblas.so.4 -lamdhip64
         link app -Wl,--no-as-needed,-rpath,$PWD -L. -l:librocblas.so.4",
    );
    shop.assert_quiet("", "--gpu gfx90a app");
    shop.must("mkdir -p rocblas/library own; touch rocblas/library/{TensileLibrary_lazy_gfx90a.dat,Kernels.so-000-gfx90a-xnack+.hsaco} own/TensileLibrary_gfx942.dat");
    shop.assert_quiet("", "--gpu gfx90a app");
    shop.assert_quiet("export ROCBLAS_TENSILE_LIBPATH=own", "--gpu gfx942 app");
    assert_says(
        &shop.check("", "--gpu gfx942 app").finding(NO_CODE),
        "error",
        &["rocblas/library has kernels for gfx90a\""],
    );
}

#[test]
fn sass_ptx_and_the_links_stub_are_counted_properly() {
    let shop = Shop::new();
    // The links name no target, so nvcc adds a stub for sm_52 that must not count either way.
    shop.must("cuda sass -gencode arch=compute_80,code=sm_80; cuda ptx -arch=sm_80; nvcc main.c sass.o -o sass; nvcc main.c ptx.o -o ptx");
    for arguments in ["sm_80 sass", "sm_86 sass", "sm_90 ptx"] {
        shop.assert_quiet("", &format!("--gpu {arguments}"));
    }
    assert_says(
        &shop.check("", "--gpu sm_90 sass").finding(NO_CODE),
        "error",
        &["of sass is for sm_80,", "-arch=sm_90"],
    );
    assert_says(&shop.check("", "--gpu sm_52 ptx").finding(NO_CODE), "error", &["of ptx is for sm_80 and compute_80"]);
    assert_eq!(
        shop.check("export CUDA_DISABLE_PTX_JIT=1", "--gpu sm_90 ptx").checked_fixes(NO_CODE),
        ["unset CUDA_DISABLE_PTX_JIT"]
    );
}

#[test]
fn offloading_compilers_get_their_own_flags() {
    let shop = Shop::new();
    shop.lab.write("cce.c", LIKE_CCE);
    shop.must(
        "hip k --cuda-device-only --no-gpu-bundle-output --offload-arch=gfx908 -o image.co; gcc -DIMAGE cce.c -o cce; gcc cce.c -o hidden
         openmp --offload-arch=gfx908 --offload-arch=gfx942 -o llvm",
    );
    assert_says(
        &shop.check("", "--gpu gfx90a cce").finding(NO_CODE),
        "error",
        &["module load craype-accel-amd-gfx90a"],
    );
    assert_says(&shop.check("", "--gpu gfx90a llvm").finding(NO_CODE), "error", &["-fopenmp --offload-arch=gfx90a"]);
    shop.assert_quiet("", "--gpu gfx942 llvm");
    shop.assert_quiet("export OMP_TARGET_OFFLOAD=DISABLED", "--gpu gfx90a llvm");
    assert!(
        rows(&shop.check("", "--gpu gfx90a hidden").json()["unchecked"], "what")
            .contains(&"the GPU code of hidden".into())
    );
}

#[test]
fn the_xnack_mode_must_suit_the_code() {
    let shop = Shop::new();
    shop.lab.write(
        "sets.c",
        "#include <stdlib.h>\n__attribute__((constructor)) void set() { setenv(\"HSA_XNACK\", \"1\", 1); }",
    );
    shop.must(
        "hip on --offload-arch=gfx90a:xnack+; hip off --offload-arch=gfx90a:xnack-; hip any --offload-arch=gfx90a
         link on on.o; link off off.o; link any any.o; link both on.o off.o; link sets on.o sets.c",
    );
    for (before, file, fix) in
        [("", "on", "1"), ("export HSA_XNACK=true", "on", "1"), ("export HSA_XNACK=1", "off", "0")]
    {
        let (arguments, fix) = (format!("--gpu gfx90a {file}"), format!("export HSA_XNACK={fix}"));
        let ran = shop.check(before, &arguments);
        assert_eq!((ran.rules("error"), ran.checked_fixes(XNACK)), (vec![XNACK.into()], vec![fix.clone()]));
        shop.assert_quiet(&fix, &arguments);
        shop.assert_quiet(before, "--gpu gfx90a any");
    }
    // Either mode fails one of the two objects.
    assert!(!rows(&shop.check("", "--gpu gfx90a both").finding(XNACK)["fixes"], "verified").contains(&"true".into()));
    assert_says(&shop.check("", "--gpu gfx90a sets").finding(XNACK), "warning", &["may set HSA_XNACK itself"]);
}

#[test]
fn unified_shared_memory_needs_xnack() {
    let shop = Shop::new();
    shop.must("openmp --offload-arch=gfx90a -DUSM -o shared; openmp --offload-arch=gfx90a -o mapped");
    assert_eq!(shop.check("", "--gpu gfx90a shared").checked_fixes(UNIFIED), ["export HSA_XNACK=1"]);
    shop.assert_quiet("export HSA_XNACK=1", "--gpu gfx90a shared");
    shop.assert_quiet("", "--gpu gfx90a mapped");
}

#[test]
fn the_runtime_must_know_the_form_of_the_code() {
    let shop = Shop::new();
    shop.must(
        "hip v5 --offload-arch=gfx90a; hip v6 --offload-arch=gfx9-generic -mcode-object-version=6; hip packed --offload-arch=gfx90a --offload-compress
         link v5 v5.o; link v6 v6.o; link packed packed.o
         mkdir -p rocm-6.3.1/{lib,.info}; echo 6.3.1 >rocm-6.3.1/.info/version; cp -L /usr/lib/x86_64-linux-gnu/libamdhip64.so.5 rocm-6.3.1/lib",
    );
    assert_says(
        &shop.check("", "--gpu gfx906 v6").finding(TOO_NEW),
        "error",
        &["version 6", "ROCm 5.2", "ROCm 6.3", "-mcode-object-version=5"],
    );
    assert_says(&shop.check("", "--gpu gfx90a packed").finding(COMPRESSED), "warning", &["ROCm 5.2"]);
    shop.assert_quiet("", "--gpu gfx90a v5");
    let newer = "export LD_LIBRARY_PATH=$PWD/rocm-6.3.1/lib";
    shop.assert_quiet(newer, "--gpu gfx906 v6");
    shop.assert_quiet(newer, "--gpu gfx90a packed");
    assert_says(&shop.check(newer, "--gpu gfx90a v6").finding(NO_CODE), "error", &["gfx9-generic"]);
}

#[test]
fn avx512_is_an_error_on_frontier_and_fine_on_tuolumne() {
    let shop = Shop::new();
    shop.lab.write("part.c", "int part(int x) { return x + 1; }");
    shop.must(
        "gcc main.c -Wl,-z,x86-64-v4 -o declared; gcc -g -march=skylake-avx512 main.c -o recorded; gcc -g -march=znver3 main.c -o zen3
         gcc -g -mavx512f -c part.c; gcc -g main.c part.o -o chooses; clang-19 -frecord-gcc-switches -march=znver4 main.c -o switches
         gcc -shared part.c -Wl,-z,x86-64-v4 -o libpart.so; gcc main.c -Wl,--no-as-needed,-rpath,$PWD -L. -lpart -o user",
    );
    for (file, severity, words) in [
        ("declared", "error", "declares that it needs x86-64-v4"),
        ("recorded", "error", "-march=skylake-avx512"),
        ("switches", "error", "-march=znver4"),
        ("user", "error", "libpart.so was built for x86-64-v4"),
        ("chooses", "warning", "-march=x86-64 -mavx512f"),
    ] {
        assert_says(
            &shop.check("", &format!("--site frontier {file}")).finding(CPU),
            severity,
            &[words, "AVX-512", "-march=x86-64-v3"],
        );
        shop.assert_quiet("", &format!("--site tuolumne {file}"));
    }
    shop.assert_quiet("", "--site frontier zen3");
}

#[test]
fn cuda_code_on_an_amd_gpu_is_not_told_to_change_a_flag() {
    let shop = Shop::new();
    shop.must("cuda a -arch=sm_80; nvcc -arch=sm_80 main.c a.o -o app");
    let fixes = shop.check("", "app --gpu gfx90a").finding(NO_CODE)["fixes"].to_string();
    assert!(fixes.contains("HIP back end") && !fixes.contains("--offload-arch"), "{fixes}");
}
