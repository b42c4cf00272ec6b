//! `check` on folders that real CMake, Autoconf and Make have left.

mod configure;
mod files;
mod gpu_targets;
mod limits;
mod links;
mod makefiles;
mod stacks;

use hpcdoctor_lab::{Lab, Ran};

const NOTHING: [&str; 0] = [];

fn check(lab: &Lab, arguments: &str) -> Ran {
    lab.run(&format!("hpcdoctor check --format json {arguments}"))
}

#[track_caller]
fn fired(ran: &Ran) -> Vec<String> {
    ["error", "warning", "note"].into_iter().flat_map(|severity| ran.rules(severity)).collect()
}

/// A CMake project in `src`, with these languages and commands.
fn project(languages: &str, commands: &str) -> Lab {
    let lab = Lab::new();
    lab.write(
        "src/CMakeLists.txt",
        format!("cmake_minimum_required(VERSION 3.20)\nproject(p {languages})\n{commands}\n"),
    );
    lab.write("src/main.cpp", "int main() { return 0; }\n");
    lab
}

/// A cache from a machine whose compilers are not here.
fn cache(entries: &str) -> Lab {
    let lab = Lab::new();
    lab.write("b/CMakeCache.txt", format!("# This is the CMakeCache file.\n{entries}\n"));
    lab
}

#[test]
fn a_healthy_project_in_three_languages_with_mpi_raises_nothing() {
    let lab = project(
        "C CXX Fortran",
        "add_subdirectory(lib)
        add_executable(app main.cpp)
        add_executable(solver solver.f90)
        find_package(MPI COMPONENTS Fortran)
        target_link_libraries(solver kinds MPI::MPI_Fortran)",
    );
    lab.write(
        "src/lib/CMakeLists.txt",
        "add_library(kinds SHARED kinds.F90)\ntarget_include_directories(kinds PUBLIC ${CMAKE_CURRENT_BINARY_DIR})",
    );
    lab.write("src/lib/kinds.F90", "module kinds\nend module\n");
    lab.write("src/solver.f90", "use kinds\nuse mpi\nend\n");
    for (folder, options) in [("make", ""), ("ninja", "-G Ninja"), ("ninja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")] {
        lab.must(&format!("cmake -S src -B {folder} {options}; cmake --build {folder}"));
        let ran = check(&lab, folder);
        assert_eq!((fired(&ran), &ran.json()["unchecked"]), (vec![], &serde_json::json!([])));
        assert!(
            ran.stdout.contains("3 compile commands and 3 link lines") && ran.stdout.contains("2 Fortran sources"),
            "{ran:?}"
        );
    }
}
