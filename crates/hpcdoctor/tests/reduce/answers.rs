//! Commands that do not crash, bad input, and ways round a crash.

use crate::{RULE, lab_with, reduce};

#[test]
fn a_compile_that_works_or_only_fails_is_told_apart_and_leaves_nothing() {
    let lab = lab_with("task.c");
    let works = lab.run("hpcdoctor reduce -- gcc -c task.c");
    assert!(works.status == Some(0) && works.stdout.contains("without a crash"), "{works:#?}");
    let fails = lab.run("hpcdoctor reduce --format json -- gcc -include absent.h -c task.c");
    assert_eq!(fails.rules("error"), ["build/missing-header"]);
    assert!(fails.stdout.contains("fails without crashing"));
    assert_eq!(lab.must("ls -A"), "task.c\ntmp\n");
}

#[test]
fn bad_input_says_what_to_do() {
    let lab = lab_with("task.c");
    let cases = [
        ("-- make all", "make VERBOSE=1"),
        ("-- nosuchcc -c task.c", "no such compiler"),
        ("-- gcc -c gone.c", "gone.c: no such file"),
        ("-- 'cd src && gcc -c task.c'", "several commands"),
        ("-o . -- gcc -fopenmp -c task.c", "name a new one"),
        ("--time-limit 5 -- gcc -c task.c", "as in 90s"),
    ];
    for (arguments, advice) in cases {
        let ran = lab.run(&format!("hpcdoctor reduce {arguments}"));
        assert!(ran.status == Some(2) && ran.stderr.contains(advice), "{ran:#?}");
    }
}

#[test]
fn of_several_sources_the_one_that_crashes_is_reduced_and_an_old_report_stays() {
    let lab = lab_with("task.c");
    lab.write("main.c", "int main() {}\n");
    lab.write("flags", "-fopenmp -g\r\n");
    lab.write("main-crash/notes", "mine");
    let ran = reduce(&lab, "--no-cvise -- MY_TOKEN=LEAK gcc @flags main.c task.c -o app");
    assert!(lab.read("main-crash-2/crash.c").contains("omp task"));
    assert_eq!(lab.must("ls main-crash"), "notes\n");
    let fixes = ran.checked_fixes(RULE);
    assert_eq!(fixes.last().unwrap(), "MY_TOKEN=LEAK gcc -g main.c task.c -o app");
    assert!(!lab.must("cat main-crash-2/*").contains("LEAK"));
    lab.must(&format!("{}; ./app", fixes.last().unwrap()));
}

#[test]
fn another_version_of_the_compilers_module_is_a_checked_fix() {
    let lab = lab_with("stencil.cpp");
    lab.must("sed -i '/#include/d; /std::/d' stencil.cpp");
    for (version, compiler) in [("17.0.1", "g++"), ("18.0.1", "clang++-19")] {
        lab.write(&format!("{version}/CC"), format!("#!/bin/sh\nexec {compiler} \"$@\"\n"));
        lab.write(
            &format!("modules/cce/{version}.lua"),
            format!("prepend_path('PATH', '{}')\n", lab.path(version).display()),
        );
    }
    let shell = "chmod +x */CC; export LMOD_CMD=/usr/share/lmod/lmod/libexec/lmod MODULEPATH=$LAB/modules
        module() { eval \"$($LMOD_CMD bash \"$@\")\"; }; module load cce/17.0.1";
    let ran = lab.run(&format!("{shell}; hpcdoctor reduce --no-cvise --format json -- CC -c stencil.cpp"));
    let fix = "module load cce/18.0.1 && CC -c stencil.cpp";
    assert!(ran.checked_fixes(RULE).contains(&fix.into()), "{ran:#?}");
    assert!(lab.read("stencil-crash/REPORT.md").contains("cce/17.0.1"));
    assert_eq!(lab.run(&format!("{shell}; {fix} && test -s stencil.o")).status, Some(0));
}
