//! Link lines that really fail, and link once the printed fix is applied.

use hpcdoctor_lab::Lab;

use crate::{NOTHING, check, fired, project};

const X_HIP: &str = "link/language-flag-reaches-objects";
const HIP: &str = "-x hip --offload-arch=gfx90a -nogpulib -nogpuinc";
const KERNEL: &str = "#include <hip/hip_runtime.h>
__global__ void kernel(int *p) { *p = 1; }
int main(int count, char **) { if (count > 9) kernel<<<1, 1>>>(nullptr); }";

#[track_caller]
fn fails_until_fixed(lab: &Lab, build: &str, symptom: &str, rule: &str) {
    let failed = lab.run(&format!("({build}) 2>&1"));
    assert!(failed.status != Some(0) && failed.stdout.contains(symptom), "{failed:?}");
    let ran = check(lab, "b");
    assert_eq!((ran.status, ran.rules("error")), (Some(1), vec![rule.into()]));
    lab.must(&format!("{}\ncmake --build b; b/app", ran.checked_fixes(rule)[0]));
    assert_eq!(fired(&check(lab, "b")), NOTHING);
}

#[test]
fn x_hip_in_the_cached_flags_stops_the_compiler_test() {
    let lab = project("CXX", "add_executable(app main.cpp)");
    let configure = format!("cmake -S src -B b -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS='{HIP}'");
    fails_until_fixed(&lab, &configure, "expected unqualified-id", X_HIP);
}

#[test]
fn x_hip_that_the_project_adds_reaches_the_links_of_make_and_ninja() {
    for generator in ["Unix Makefiles", "Ninja"] {
        let commands = format!(
            "set(CMAKE_CXX_FLAGS \"${{CMAKE_CXX_FLAGS}} {HIP}\")\nadd_executable(app main.cpp)\nadd_executable(tool tool.c)"
        );
        // gcc links the C program, and would refuse --hip-link.
        let lab = project("C CXX", &commands);
        lab.write("src/tool.c", "int main(void) { return 0; }");
        lab.must(&format!("cmake -S src -B b -G '{generator}' -DCMAKE_CXX_COMPILER=clang++-19"));
        fails_until_fixed(&lab, "cmake --build b", "expected unqualified-id", X_HIP);
    }
}

#[test]
fn the_manuals_example_holds() {
    let lab = project("CXX", "set(CMAKE_CXX_FLAGS \"${CMAKE_CXX_FLAGS} -x hip\")\nadd_executable(app main.cpp)");
    lab.must("cmake -S src -B build -DCMAKE_CXX_COMPILER=clang++-19");
    hpcdoctor_lab::follow_manual("builds.md", |script| lab.run(script));
}

#[test]
fn x_hip_as_a_compile_option_is_fine_and_as_a_link_option_has_no_checked_fix() {
    let lab = project(
        "CXX",
        &format!(
            "add_executable(app main.cpp)\ntarget_compile_options(app PRIVATE {HIP})\ntarget_link_options(app PRIVATE ${{MORE}})"
        ),
    );
    lab.must("cmake -S src -B b -DCMAKE_CXX_COMPILER=clang++-19; cmake --build b");
    assert_eq!(fired(&check(&lab, "b")), NOTHING);
    lab.must("cmake b -DMORE=-xhip");
    assert_eq!(check(&lab, "b").finding(X_HIP)["fixes"][0]["verified"], false);
}

#[test]
fn a_makefile_is_followed_and_not_run() {
    let lab = project("", "");
    lab.write(
        "src/Makefile",
        format!(
            "CXX = clang++-19\nSTAMP := $(shell touch ran)\nOBJECTS = $(patsubst %.cpp,%.o,$(wildcard *.cpp))\n\
             ifneq ($(GPU),no)\nCXXFLAGS += \\\n  {HIP}\nendif\n\
             app: $(OBJECTS)\n\t$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ -o $@\n%.o: %.cpp\n\t$(CXX) $(CXXFLAGS) -c $< -o $@\n"
        ),
    );
    assert_eq!(check(&lab, "src/Makefile").finding(X_HIP)["evidence"][0]["line"], 6);
    for setting in ["GPU=no", "LDFLAGS='-x none'"] {
        assert_eq!(fired(&lab.run(&format!("{setting} hpcdoctor check --format json src/Makefile"))), NOTHING);
    }
    assert!(!lab.path("src/ran").exists());
    lab.must("if make -C src; then exit 1; fi; LDFLAGS='-x none' make -C src");
}

#[test]
fn relocatable_device_code_needs_the_flag_on_both_sides() {
    let lab = project(
        "CXX",
        "add_executable(app main.cpp)\ntarget_compile_options(app PRIVATE --offload-arch=gfx90a ${COMPILE})",
    );
    lab.write("src/main.cpp", KERNEL);
    lab.must(
        "cmake -S src -B b -G Ninja -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_COMPILER_FORCED=ON -DCOMPILE=-fgpu-rdc",
    );
    fails_until_fixed(&lab, "cmake --build b", "__hip_fatbin", "link/gpu-rdc-only-when-compiling");
    lab.must("cmake b -DCOMPILE=");
    assert_eq!(fired(&check(&lab, "b")), ["link/gpu-rdc-only-when-linking"]);
}

#[test]
fn relocatable_code_is_followed_through_an_archive() {
    let lab = project(
        "CXX",
        "add_library(k main.cpp)\ntarget_compile_options(k PRIVATE -x hip -fgpu-rdc)\nadd_executable(app main.cpp)\ntarget_link_libraries(app k)",
    );
    lab.must("cmake -S src -B b -DCMAKE_CXX_COMPILER=clang++-19");
    assert_eq!(check(&lab, "b").rules("warning"), ["link/gpu-rdc-only-when-compiling"]);
}
