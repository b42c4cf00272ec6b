//! Each language, from the build's command to a folder that works elsewhere.

use hpcdoctor_lab::Lab;

use crate::{RULE, assert_reproduces, lab_with, reduce};

#[test]
fn a_gcc_crash_in_over_20000_lines_comes_down_to_under_30() {
    let lab = lab_with("stencil.cpp");
    lab.must("mkdir obj; echo precious | tee obj/s.o obj/s.d; seq -f 'extern int table%g;' 15000 >tables.h");
    let ran = reduce(
        &lab,
        "--no-cvise -- g++ -Wall -Werror -fPIC -include tables.h -DN=1 -MD -MF obj/s.d -save-temps=obj -o obj/s.o -c stencil.cpp",
    );
    let reduction = &ran.json()["reduction"];
    assert!(reduction["lines_before"].as_u64().unwrap() > 20_000, "{reduction:#}");
    assert!(lab.read("stencil-crash/crash.cpp").lines().count() < 30, "{reduction:#}");
    assert_eq!(reduction["command"], "g++ -c crash.cpp");
    let place = "in expand_expr_real_1, at expr.cc";
    assert!(lab.read("stencil-crash/REPORT.md").contains("expand\\_expr\\_real\\_1"));
    assert!(lab.read("stencil-crash/compiler-output.txt").contains(place));
    assert_reproduces(&lab, "stencil-crash", place);
    assert_eq!(
        lab.must("ls -A . obj | xargs; cat obj/*"),
        ".: obj stencil-crash stencil.cpp tables.h tmp obj: s.d s.o\nprecious\nprecious\n"
    );

    assert!(lab.run("g++ -c stencil.cpp").stderr.contains(place));
    for fix in ran.checked_fixes(RULE) {
        lab.must(&format!("rm obj/s.o; {fix}; test -s obj/s.o"));
    }
}

#[test]
fn a_crash_of_the_amdgpu_back_end_is_narrowed_to_one_gpu() {
    let lab = lab_with("kernel.hip");
    hpcdoctor_lab::follow_manual("reduce.md", |script| lab.run(script));
    assert_reproduces(&lab, "kernel-crash", "f64 = fpow");
}

#[test]
fn a_crash_on_the_host_side_of_hip_keeps_the_hosts_text() {
    let lab = Lab::new();
    lab.must("mkdir tmp");
    lab.write(
        "a.cpp",
        "int unused;\n#ifndef __HIP_DEVICE_COMPILE__\nint\n#pragma clang __debug parser_crash\nx;\n#endif\n",
    );
    let ran = reduce(&lab, "--no-cvise -- clang++-19 -x hip -nogpulib -nogpuinc --offload-arch=gfx90a -c a.cpp");
    assert!(ran.json()["reduction"]["command"].as_str().unwrap().contains("--cuda-host-only"));
    assert!(!lab.read("a-crash/crash.cpp").contains("unused"));
    assert_reproduces(&lab, "a-crash", "PLEASE submit a bug report");
}

#[test]
fn it_does_not_drift_to_a_second_crash_in_the_same_file() {
    let lab = Lab::new();
    lab.must("mkdir tmp");
    lab.write("two.c", "double f(int n) {\n  return __builtin_powi(1.5, n);\n}\nvoid *g() {\n  return __builtin_thread_pointer();\n}\n");
    let ran = reduce(&lab, "--no-cvise -- clang-19 --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -c two.c");
    assert!(ran.finding(RULE)["title"].as_str().unwrap().contains("fpow"));
    let reduced = lab.read("two-crash/crash.c");
    assert!(reduced.contains("powi") && !reduced.contains("thread_pointer"), "{reduced}");
}

fn fortran_build() -> Lab {
    let lab = lab_with("labels.F90");
    lab.write("limits.inc", "integer, parameter :: most = 4\n");
    lab.write("base/timers.f90", "module timers\ninteger :: ticks\nend module\n");
    lab.write("base/text.f90", "module text\nuse timers\ncharacter(:), allocatable :: labels(:)\nend module\n");
    lab.write("base/names.f90", "module names\nuse text\ninteger :: unused\nend module\n");
    lab.must("mkdir mods; gfortran -Jmods -fsyntax-only base/{timers,text,names}.f90");
    lab
}

const GFORTRAN: &str = r#"--no-cvise -- gfortran -O2 -J mods '-DSUFFIX="b"' -c labels.F90"#;

#[test]
fn fortran_takes_in_the_source_of_the_modules_that_it_needs() {
    let lab = fortran_build();
    let ran = reduce(&lab, GFORTRAN);
    assert_eq!(ran.json()["reduction"]["command"], "gfortran -c crash.F90");
    let reduced = lab.read("labels-crash/crash.F90");
    assert!(
        reduced.starts_with("module text") && !reduced.contains("timers") && !reduced.contains("unused"),
        "{reduced}"
    );
    assert_reproduces(&lab, "labels-crash", "internal compiler error");
}

#[test]
fn a_module_without_source_goes_along_as_a_module_file() {
    let lab = fortran_build();
    lab.must("rm -r base");
    reduce(&lab, GFORTRAN);
    assert_eq!(lab.must("ls labels-crash/modules"), "names.mod\n");
    assert_reproduces(&lab, "labels-crash", "internal compiler error");
}

#[test]
fn fixed_form_with_crlf_keeps_its_columns_and_continuations() {
    let lab = Lab::new();
    lab.must("mkdir tmp");
    let crashing = "      SUBROUTINE S(R)\n      CHARACTER(:), ALLOCATABLE ::\n     &  R(:)\n      ASSOCIATE (Y => R // 'B')\n      R = Y\n      END ASSOCIATE\n      END\n";
    let other = "C     NOT NEEDED\n      SUBROUTINE T(N)\n      DO 10 I = 1, N\n   10 CONTINUE\n      END\n";
    lab.write("old.f", format!("{other}{crashing}").replace('\n', "\r\n"));
    reduce(&lab, "--no-cvise -- gfortran -c old.f");
    assert_eq!(lab.read("old-crash/crash.f"), crashing);
}
