//! Each of the loader's rules where it fires, and where it must not.

use hpcdoctor_lab::{Lab, tool};

use crate::{app_without_its_library, assert_fails_until_fixed, assert_mentions, check};

const HERE: &str = "export LD_LIBRARY_PATH=$LAB/lib;";

#[test]
fn a_missing_function_is_an_error_only_if_it_cannot_wait() {
    let lab = app_without_its_library();
    lab.library("lib/libgreet.so.1", "int greet() { return 0; } int rare() { return gone(); }", "");
    lab.must(&format!("{HERE} ./app"));
    assert_eq!(check(&lab, HERE, "./app").rules("warning"), ["loader/missing-symbol"]);
    let eager = format!("{HERE} export LD_BIND_NOW=1;");
    assert_ne!(lab.run(&format!("{eager} ./app")).status, Some(0));
    assert_eq!(check(&lab, &eager, "./app").rules("error"), ["loader/missing-symbol"]);
}

#[test]
fn a_variable_that_a_program_copies_must_exist_and_a_weak_one_need_not() {
    let lab = Lab::new();
    lab.library("lib/libv.so", "int copied, optional;", "");
    lab.program(
        "app",
        "extern int copied, optional __attribute__((weak)); int main() { return copied + !!&optional; }",
        "lib/libv.so",
    );
    lab.library("lib/libv.so", "int copied;", "");
    assert_eq!(check(&lab, HERE, "./app").findings().len(), 0);
    lab.library("lib/libv.so", "int other;", "");
    assert!(lab.run(&format!("{HERE} ./app")).stderr.contains("undefined symbol: copied"));
    assert_eq!(check(&lab, HERE, "./app").rules("error"), ["loader/missing-symbol"]);
}

#[test]
fn a_plugin_may_leave_symbols_to_its_host() {
    let lab = Lab::new();
    lab.library(
        "plugin.so",
        "extern int host_state, PyLong_Type; int run() { return host_call(host_state, &PyLong_Type); }",
        "-Wl,-z,now",
    );
    let ran = check(&lab, "", "plugin.so");
    assert_eq!((ran.status, ran.findings().len()), (Some(0), 0));
    assert_mentions(&ran.json()["unchecked"], &["symbols that a library leaves undefined"]);
}

#[test]
fn an_old_runtime_is_translated_into_the_gcc_that_it_takes() {
    let lab = Lab::new();
    lab.write("app.cc", "#include <condition_variable>\nint main(int n, char **) { std::condition_variable c; std::mutex m; std::unique_lock l(m); if (n > 5) c.wait(l); }");
    lab.must(&format!(
        "g++ app.cc -o app; mkdir -p env/conda-meta env/lib; cp {}/lib/libstdc++.so.6 env/lib",
        tool("old-libstdcxx").display()
    ));
    let finding = assert_fails_until_fixed(&lab, "export LD_LIBRARY_PATH=$LAB/env/lib;", "loader/shadowed-library");
    assert_mentions(
        &finding["title"],
        &["conda's libstdc++.so.6 is loaded in place of the system's", "GLIBCXX_3.4.30 (GCC 12"],
    );

    lab.must("g++ app.cc -o app -Wl,--disable-new-dtags,-rpath,$LAB/env/lib");
    assert_mentions(&assert_fails_until_fixed(&lab, "", "loader/shadowed-library")["fixes"], &["LD_PRELOAD"]);
}

#[test]
fn a_newer_glibc_is_translated_into_distributions() {
    let lab = Lab::new();
    lab.program("app", "int main() {}", "");
    lab.must("sed -i s/GLIBC_2.34/GLIBC_2.38/ app");
    assert!(lab.run("./app").stderr.contains("`GLIBC_2.38' not found"));
    assert_mentions(
        &check(&lab, "", "./app").finding("loader/missing-version"),
        &["SLES 15 SP6", "its newest is GLIBC_2.36"],
    );
}

#[test]
fn near_misses_are_explained() {
    let greet = "#include <string>\nint greet(std::string) { return 0; }";
    let caller = "#include <string>\nint greet(std::string); int main() { return greet(\"\"); }";
    let grid = "module grid\ncontains\nsubroutine init\nend subroutine\nend module";
    let cases = [
        (
            "g++ -xc++",
            greet,
            caller,
            "g++ -xc++ -D_GLIBCXX_USE_CXX11_ABI=0",
            greet,
            ["greet(std::__cxx11::string)", "old std::string ABI"],
        ),
        ("g++ -xc++", greet, caller, "g++ -xc++", "int greet(int) { return 0; }", ["greet(int)", "other parameters"]),
        (
            "gcc -xc",
            "int f() {}",
            "int main() { f(); }",
            "g++ -xc++",
            "void f() {}",
            ["defines f()", "extern \\\"C\\\""],
        ),
        (
            "gfortran -xf95 -ffree-form",
            "subroutine s\nend",
            "call s\nend",
            "gfortran -xf95 -ffree-form -fno-underscoring",
            "subroutine s\nend",
            ["s_", "underscores"],
        ),
        (
            "gfortran -xf95 -ffree-form",
            grid,
            "use grid\ncall init\nend",
            "gcc -xc",
            "void init$grid_() {}",
            ["init of Fortran module grid", "Cray Fortran"],
        ),
    ];
    for (compiler, library, program, other_compiler, other_library, expected) in cases {
        let lab = Lab::new();
        for (name, source) in [("library", library), ("program", program), ("other", other_library)] {
            lab.write(name, source);
        }
        lab.must(&format!(
            "mkdir lib; {compiler} -w -shared -fPIC library -o lib/libx.so; {compiler} -w program -o app -Llib -lx -Wl,-z,now
             {other_compiler} -w -shared -fPIC other -o lib/libx.so; ! LD_LIBRARY_PATH=lib ./app"
        ));
        assert_mentions(&check(&lab, HERE, "./app").finding("loader/missing-symbol"), &expected);
    }
}

#[test]
fn two_openmp_runtimes_are_a_warning_and_one_under_two_names_is_not() {
    let lab = Lab::new();
    lab.program("app", "int main() {}", "-lgomp -l:libomp.so.5");
    assert_eq!(check(&lab, "", "./app").rules("warning"), ["loader/duplicate-openmp"]);
    lab.must("mkdir lib; ln -s /usr/lib/llvm-19/lib/libomp.so.5 lib/libgomp.so.1");
    assert_eq!(check(&lab, HERE, "./app").rules("warning"), [""; 0]);
}

#[test]
fn two_mpis_are_an_error_when_calls_cross_their_abis() {
    let lab = Lab::new();
    let open_mpi = tool("openmpi").display().to_string();
    lab.write("solver.c", "#include <mpi.h>\nint solve() { int rank; return MPI_Comm_rank(MPI_COMM_WORLD, &rank); }");
    lab.write("app.c", "#include <mpi.h>\nint solve(); int main() { MPI_Init(0, 0); solve(); return MPI_Finalize(); }");
    let build_app = "mpicc.mpich app.c -o app libsolver.so -Wl,-rpath,$LAB,--allow-shlib-undefined";
    lab.must(&format!("gcc -shared -fPIC solver.c -o libsolver.so -I{open_mpi}/include -L{open_mpi}/lib -lmpi -Wl,-rpath,{open_mpi}/lib"));
    lab.must(&format!("{build_app}; ! ./app"));
    assert_mentions(
        &check(&lab, "", "./app").finding("loader/duplicate-mpi"),
        &["\"error\"", "libmpi.so.40", "needed by libsolver.so"],
    );
    lab.must(&format!("mpicc.mpich -shared -fPIC solver.c -o libsolver.so; {build_app}; ./app"));
    assert!(!check(&lab, "", "./app").stdout.contains("loader/"));
}

#[test]
fn two_major_versions_and_two_rocms_are_warnings() {
    for (first, second, rule) in [
        ("lib/libhdf5.so.103", "lib/libhdf5.so.200", "loader/duplicate-library"),
        ("lib/libamdhip64.so.5", "lib/libamdhip64.so.6", "loader/duplicate-rocm"),
        ("rocm-5.7.1/lib/libamdhip64.so.5", "rocm-5.4.3/lib/librocblas.so.0", "loader/duplicate-rocm"),
        ("rocm-5.7.1/lib/libamdhip64.so.5", "rocm-5.7.1/lib/librocblas.so.0", ""),
        ("lib/libmpi_cray.so.12", "lib/libmpi_gtl_hsa.so.0", ""),
    ] {
        let lab = Lab::new();
        [first, second].iter().for_each(|name| lab.library(name, "int x;", ""));
        lab.program(
            "app",
            "int main() {}",
            &format!("{first} {second} -Wl,-rpath,$LAB/lib:$LAB/rocm-5.7.1/lib:$LAB/rocm-5.4.3/lib"),
        );
        let fired =
            check(&lab, "", "./app").rules("warning").into_iter().filter(|rule| rule.starts_with("loader/duplicate"));
        assert_eq!(String::from_iter(fired), rule, "{first} {second}");
    }
}

#[test]
fn a_missing_interpreter_and_an_ignored_preload_are_named() {
    let lab = Lab::new();
    for interpreter in ["/opt/glibc/ld.so", "/opt/alpine/ld-musl-x86_64.so.1"] {
        lab.program("app", "int main() {}", &format!("-Wl,--dynamic-linker,{interpreter}"));
        assert_eq!(lab.run("./app").status, Some(127));
        assert_eq!(check(&lab, "", "./app").rules("error"), ["loader/missing-interpreter"]);
    }
    assert_eq!(check(&lab, "LD_PRELOAD=/nowhere/libtool.so", "/bin/true").rules("warning"), ["loader/preload-ignored"]);
}

#[test]
fn an_ignored_preload_is_named_as_it_is_written_even_with_no_program() {
    let lab = Lab::new();
    for program in ["/bin/true", ""] {
        let finding = check(&lab, "LD_PRELOAD='/opt/xalt/$LIB/libxalt.so'", program).finding("loader/preload-ignored");
        assert_mentions(&finding, &["library /opt/xalt/$LIB/libxalt.so is", "LD_PRELOAD=/opt/xalt/$LIB"]);
        assert!(!check(&lab, "LD_PRELOAD='/$LIB/libm.so.6'", program).stdout.contains("loader/"));
    }
}

#[test]
fn two_major_versions_with_symbol_versions_of_their_own_do_not_meet() {
    let lab = Lab::new();
    for (second_version, warnings) in [("V3", 0), ("V1", 1)] {
        for (major, version) in [(1, "V1"), (3, second_version)] {
            lab.write("map", format!("{version} {{ *; }};"));
            let source = format!("int major() {{ return {major}; }}");
            lab.library(&format!("lib/libssl.so.{major}"), &source, "-Wl,--version-script,map");
        }
        lab.library("lib/libuser.so", "int ask() { return major(); }", "lib/libssl.so.3");
        lab.program("app", "int main() { return ask() != 3; }", "lib/libssl.so.1 lib/libuser.so -Wl,-rpath-link,lib");
        assert_eq!(lab.run(&format!("{HERE} ./app")).status, Some(warnings));
        assert_eq!(check(&lab, HERE, "app").rules("warning").len(), warnings as usize);
    }
}

#[test]
fn a_missing_library_hides_no_missing_version_and_a_missing_driver_no_symbol() {
    let lab = app_without_its_library();
    lab.must("sed -i s/GLIBC_2.34/GLIBC_2.99/ app");
    let ran = check(&lab, "", "app");
    assert_eq!(ran.rules("error"), ["loader/missing-library", "loader/missing-version"]);
    assert!(ran.checked_fixes("loader/missing-library")[0].contains("LD_LIBRARY_PATH"));

    lab.library("libcuda.so.1", "int cuInit() {}", "");
    lab.program("app", "int main() { return cuInit() + greet(); }", "libcuda.so.1 lib/libgreet.so.1 -Wl,-z,now");
    lab.must("rm libcuda.so.1");
    assert_eq!(check(&lab, HERE, "app").status, Some(0));
    lab.library("lib/libgreet.so.1", "int other;", "");
    assert_mentions(&check(&lab, HERE, "app").finding("loader/missing-symbol")["title"], &["needs greet"]);
}

#[test]
fn a_pasted_environment_with_folders_that_are_not_here_proves_nothing() {
    let lab = app_without_its_library();
    lab.write("theirs.txt", "HOME=/users/bob\nPATH=/bin\nLD_LIBRARY_PATH=/users/bob/lib\n");
    let ran = check(&lab, "", "--env theirs.txt ./app");
    assert_eq!(ran.status, Some(0));
    assert_mentions(&ran.json()["unchecked"], &["libgreet.so.1"]);
}
