//! Logs that real compilers, build systems and programs write here.

use hpcdoctor_lab::{Lab, tool};

use crate::{assert_has, explain, first, lead};

#[track_caller]
fn assert_healthy(lab: &Lab, logs: &str) {
    lab.must(&format!("for log in {logs}; do hpcdoctor explain $log; done"));
}

/// Runs a script that must fail, and checks what is made of its output.
#[track_caller]
fn assert_explained(lab: &Lab, script: &str, layers: &[&str], cited: &str) {
    assert_ne!(lab.run(&format!("({script}) >log 2>&1")).status, Some(0));
    let ran = explain(lab, "");
    let finding = first(&ran);
    let lines =
        Vec::from_iter(finding["evidence"].as_array().unwrap().iter().take(3).map(|line| line["text"].to_string()));
    assert_has(lines.join("\n"), cited);
    assert!(layers.contains(&finding["layer"].as_str().unwrap()), "{finding:#}");
    assert_eq!(ran.status, Some(1), "{finding:#}");
}

#[test]
fn an_autotools_build_is_healthy_until_a_needed_probe_fails() {
    let lab = Lab::new();
    lab.write("a.c", "int main(void) { return 0; }\n");
    lab.write("Makefile.am", "bin_PROGRAMS = a\nall-local:\n\t-$(CC) -c nosuch.c\n");
    lab.write(
        "configure.ac",
        "AC_INIT([a], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CHECK_HEADERS([nosuch.h])\n\
         AC_CHECK_FUNCS([nosuch_call])\nAC_CHECK_LIB([nosuch], [f])\n\
         if test -n \"$STRICT\"; then AC_CHECK_LIB([vital], [f], [], [AC_MSG_ERROR([giving up])])\nfi\n\
         AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    );
    lab.must("(autoreconf -i && ./configure && make) >log 2>&1; grep -q 'undefined reference' config.log");
    assert_healthy(&lab, "log config.log");
    assert_explained(&lab, "STRICT=1 ./configure >/dev/null 2>&1 || ! cat config.log", &["link", "build"], "-lvital");
}

#[test]
fn a_cmake_build_is_healthy_until_its_source_breaks() {
    let lab = Lab::new();
    lab.write("a.c", "int main(void) { return 0; }\n");
    lab.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(a C)\ninclude(CheckIncludeFile)\ninclude(CheckFunctionExists)\n\
         check_include_file(nosuch.h A)\ncheck_function_exists(nosuch_call B)\nfind_package(NoSuch)\n\
         if(STRICT)\nmessage(FATAL_ERROR \"The frobnicator that this project is built around has to be chosen by hand before \
         anything else\")\nendif()\nadd_executable(a a.c)\n",
    );
    lab.must("(cmake -B build --debug-trycompile && cmake --build build -v) >log 2>&1");
    assert_healthy(&lab, "log build/CMakeFiles/CMake[EC]*.[ly]*");
    lab.write("a.c", "int main(void) { return 1 +; }\n");
    assert_explained(&lab, "cmake --build build", &["compiler"], "expected expression");
    assert_explained(&lab, "cmake -B build -DSTRICT=1", &["build"], "chosen by hand before anything else");
    assert_explained(&lab, "LDFLAGS=-lvital cmake -B other", &["link", "build"], "cannot find -lvital");
}

#[test]
fn cmakes_first_error_leads_though_only_a_later_one_is_known() {
    let lab = Lab::new();
    lab.write("CMakeLists.txt", "project(a NONE)\nmessage(SEND_ERROR \"no cake\")\nfind_package(Tea REQUIRED)\n");
    assert_explained(&lab, "cmake -B build", &["build"], "no cake");
}

#[test]
fn archivers_and_bash_are_understood() {
    let lab = Lab::new();
    lab.write("dos.sh", "\r\nexit 1\n");
    for (script, rule) in [
        ("ar qc -Wl,-x a.a", "link/archiver-flags"),
        ("llvm-ar-19 qc -Wl,-x a.a", "link/archiver-flags"),
        ("bash dos.sh", "launcher/carriage-returns"),
    ] {
        lab.run(&format!("{script} >log 2>&1"));
        assert_eq!(first(&explain(&lab, ""))["rule"], rule);
    }
}

#[test]
fn a_pip_install_that_compiles_is_healthy_until_its_source_breaks() {
    let lab = Lab::new();
    lab.write("package/a.c", "#include <Python.h>\nPyMODINIT_FUNC PyInit_a(void) { return NULL; }\n");
    lab.write(
        "package/setup.py",
        "import os, setuptools\nos.system('echo \"#include <nosuch.h>\" >probe.c; cc -c probe.c')\n\
         setuptools.setup(name='a', version='1', ext_modules=[setuptools.Extension('a', ['a.c'])])\n",
    );
    let python = tool("setuptools").join("bin/python");
    let install = format!(
        "{} -m pip install --no-index --no-build-isolation --no-cache-dir --target site ./package",
        python.display()
    );
    lab.must(&format!("{install} -v >log 2>&1; grep -q 'fatal error' log"));
    assert_healthy(&lab, "log");
    lab.write("package/a.c", "int f(void) { return 1 +; }\n");
    lab.must("sed -i /os.system/d package/setup.py; rm -r package/build");
    assert_explained(&lab, &install, &["compiler"], "expected expression");
}

#[test]
fn compilers_failures_are_found() {
    let lab = Lab::new();
    lab.write("a.f90", "program a\nimplicit none\nx = 1\nend\n");
    assert_explained(&lab, "gfortran -fdiagnostics-color=always a.f90", &["compiler"], "no IMPLICIT type");
    lab.write("a.c", "void f(void) {\n#pragma clang __debug crash\n}\n");
    assert_explained(
        &lab,
        "LLVM_DISABLE_SYMBOLIZATION=1 clang-19 -fno-crash-diagnostics -c a.c",
        &["compiler"],
        "PLEASE submit",
    );
    lab.write("b.c", "void g(void); int main(void) { g(); }\n");
    assert_explained(&lab, "make b", &["link"], "undefined reference to `g'");
}

#[test]
fn programs_failures_are_found() {
    let lab = Lab::new();
    lab.write("a.cc", "#include <stdexcept>\nint main() { throw std::runtime_error(\"no cake\"); }\n");
    assert_explained(&lab, "g++ a.cc && ./a.out; exit 1", &["application"], "no cake");
    lab.program("asserts", "#include <assert.h>\nint main(int n) { assert(n > 5); }", "");
    assert_explained(&lab, "./asserts; exit 1", &["application"], "n > 5");
    lab.write(
        "m.c",
        "#include <mpi.h>\nint main(int n) { MPI_Init(0, 0); MPI_Send(&n, 1, MPI_INT, 7, 0, MPI_COMM_WORLD); }\n",
    );
    assert_explained(
        &lab,
        // Hydra can end before it has passed on the last output of its ranks.
        "mpicc.mpich -w m.c && mpiexec.mpich -n 2 sh -c './a.out 2>>ranks' || ! cat ranks",
        &["mpi", "application"],
        "Invalid rank",
    );
}

#[test]
fn of_chained_python_exceptions_the_innermost_leads() {
    let lab = Lab::new();
    lab.write(
        "a.py",
        "try:\n    int('cake')\nexcept ValueError as error:\n    raise RuntimeError('no input') from error\n",
    );
    lab.run("python3 a.py 2>log");
    let ran = explain(&lab, "");
    assert_has(lead(&ran), "'cake'");
    assert_eq!(ran.status, Some(1));
}
