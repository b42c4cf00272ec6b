//! `inspect`, and the rules that judge a program's code, on what real compilers build.

mod amd;
mod damage;
mod nvidia;
mod offload;
mod provenance;
mod rules;

use hpcdoctor_lab::{Lab, tool};
use serde_json::Value;

/// HIP that needs no ROCm headers, so that Clang 19 can build it for any target. `-DNAME=` names its kernel.
const KERNEL: &str = r#"
#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__global__ void NAME(int *p) { *p = 1; }
"#;

const CUDA: &str = "
__global__ void NAME(int *p, int n) {
    __shared__ int s[100];
    int a[64];
    for (int i = 0; i < n; i++) a[i] = p[i];
    s[n] = a[p[0]];
    __syncthreads();
    *p = s[1];
}";

const OPENMP: &str = "
#ifdef USM
#pragma omp requires unified_shared_memory
#endif
int main() {
    int x = 0;
#pragma omp target map(x)
    x = 1;
    return !x;
}";

/// A lab with sources, and shell functions that build them.
struct Shop {
    lab: Lab,
}

impl Shop {
    fn new() -> Self {
        let lab = Lab::new();
        lab.write("kernel.hip", KERNEL);
        lab.write("kernel.cu", CUDA);
        lab.write("offload.c", OPENMP);
        lab.write("main.c", "int main() { return 0; }");
        let (cuda, gcc) = (tool("cuda"), tool("gcc-offload/usr"));
        let functions = format!(
            r#"
            # hipcc takes an nvcc on the PATH as the sign of an NVIDIA machine.
            export HIP_PLATFORM=amd PATH=$PATH:{cuda}/bin
            # hip NAME FLAGS... and cuda NAME FLAGS... make NAME.o, with the kernel NAME.
            hip() {{ cp kernel.hip $1.hip; clang++-19 -x hip -nogpulib -nogpuinc -O2 -fPIC -DNAME=$1 -c $1.hip "${{@:2}}"; }}
            cuda() {{ cp kernel.cu $1.cu; nvcc -Wno-deprecated-gpu-targets -DNAME=$1 -c $1.cu "${{@:2}}"; }}
            link() {{ gcc main.c -o "$@" -Wl,--no-as-needed -lamdhip64; }}
            openmp() {{ clang-19 -fopenmp -nogpulib offload.c -L/usr/lib/llvm-19/lib -lomptarget.devicertl -Wl,-rpath,/usr/lib/llvm-19/lib "$@"; }}
            gcc_offload() {{
                LD_LIBRARY_PATH={gcc}/lib/x86_64-linux-gnu PATH=$PATH:{gcc}/bin \
                gcc -B{gcc}/lib/gcc/x86_64-linux-gnu/12/ -B{gcc}/bin/ -fopenmp -foffload=amdgcn-amdhsa offload.c "$@"
            }}
            "#,
            cuda = cuda.display(),
            gcc = gcc.display(),
        );
        lab.write("functions.sh", functions);
        Self { lab }
    }

    #[track_caller]
    fn must(&self, script: &str) -> String {
        self.lab.must(&format!(". ./functions.sh\n{script}"))
    }

    /// The description of one file.
    #[track_caller]
    fn inspect(&self, arguments: &str) -> Value {
        let ran = self.lab.run(&format!("hpcdoctor inspect --format json {arguments}"));
        assert_eq!((ran.status, &ran.json()["schema"]), (Some(0), &1.into()), "{ran:#?}");
        ran.json()["files"][0].take()
    }
}

/// The given fields of each element of a list, joined by spaces.
#[track_caller]
fn rows(list: &Value, fields: &str) -> Vec<String> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let row = |item: &Value| fields.split(' ').map(|field| word(&item[field])).collect::<Vec<_>>().join(" ");
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).iter().map(row).collect()
}

/// The given fields of every image of every bundle, which `-v` lists.
fn images(file: &Value, fields: &str) -> Vec<String> {
    file["bundles"].as_array().unwrap().iter().flat_map(|bundle| rows(&bundle["images"], fields)).collect()
}

fn sorted(mut list: Vec<String>) -> Vec<String> {
    list.sort();
    list
}

#[test]
fn the_manual_is_true() {
    let shop = Shop::new();
    let kernel = |name: &str, body: &str| {
        format!("#include <hip/hip_runtime.h>\n__global__ void {name}(float *p) {{ {body} }}\n")
    };
    shop.lab.write("halo.hip", kernel("pack", "*p = 1;"));
    let riemann = "float a[256]; for (int i = 0; i < 256; i++) a[i] = p[i]; *p = a[(int)p[threadIdx.x]];";
    let transpose = "__shared__ float s[8192]; s[threadIdx.x] = *p; __syncthreads(); *p = s[1];";
    shop.lab.write("solver.hip", kernel("riemann", riemann) + &kernel("transpose", transpose));
    shop.must(
        "hipcc --offload-arch=gfx908 -c halo.hip; hipcc --offload-arch=gfx90a -c solver.hip
         link app halo.o solver.o -Wl,--no-as-needed -lmpich",
    );
    hpcdoctor_lab::follow_manual("inspect.md", |script| shop.lab.run(script));
}
