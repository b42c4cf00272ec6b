//! The real compilers, each with a fault of its own.

use hpcdoctor_lab::{Lab, Site, tool};

use crate::{assert_clean, assert_says, cells, cure};

const PROBE: &str = "hpcdoctor probe compiler";

/// A setting that leaves only these compilers on `PATH`.
fn only(compilers: &str) -> String {
    format!(
        "mkdir -p bin; for it in as ld sleep {compilers}; do ln -sf /usr/bin/$it bin; done; PATH=${{PATH%%:*}}:$LAB/bin"
    )
}

#[test]
fn nvcc_builds_for_the_named_gpu() {
    let setting = format!("{}; export CUDACXX={}/bin/nvcc", only("gcc g++ rm"), tool("cuda").display());
    let ran = Lab::new().run(&format!("{setting}; {PROBE} --gpu sm_80 --format json"));
    assert_clean(&ran);
    let row = cells(&ran, "CUDA");
    assert!(row[0].ends_with("-arch=sm_80") && row[1..] == ["ok", "ok", "no GPU here"], "{row:?}");
    assert_eq!(cells(&ran, "Fortran"), ["none on PATH"]);
}

#[test]
fn a_failure_to_compile_link_or_run_is_explained_and_its_fix_works() {
    let lab = Lab::new();
    let gcc = only("gcc");
    assert_eq!(
        cure(&lab, &format!("{gcc}; export CFLAGS=-march=zen9 CPATH=/opt"), PROBE, "compiler/unknown-cpu"),
        "unset CFLAGS"
    );
    let gcc = "PATH=${PATH%%:*}:$LAB/bin";
    let ran = lab.run(&format!("{gcc}; LDFLAGS=-lnosuch {PROBE} --format json"));
    assert_eq!(
        (&cells(&ran, "C")[1..], ran.rules("error")),
        (&["ok".to_owned(), "FAILS".into()][..], vec!["link/library-not-found".into()])
    );
    lab.library("lib/libextra.so", "", "");
    let ran = lab.run(&format!("{gcc}; LDFLAGS='-Wl,--no-as-needed -Llib -lextra' {PROBE} --format json"));
    assert_eq!(cells(&ran, "C")[1..], ["ok", "ok", "FAILS"]);
    assert_says(&ran, "loader/missing-library", "libextra.so");
    assert_eq!(lab.run(&format!("{gcc}; CC=nosuch-cc {PROBE} --format json")).rules("error").len(), 1);
}

#[test]
fn a_compiler_that_hangs_is_a_finding() {
    let lab = Lab::new();
    lab.write("slow", "#!/bin/sh\nsleep 600\n");
    let ran = lab.run(&format!("chmod +x slow; {}; CXX=./slow {PROBE} --timeout 1 --format json", only("")));
    assert_says(&ran, "compiler/probe-stopped", "C++ test hung for 1 s in compiling");
}

#[test]
fn crays_wrappers_are_used_and_a_region_that_stays_on_the_host_is_noticed() {
    let ran = Site::new().run(&format!("{PROBE} --format json"));
    assert_eq!(
        [&cells(&ran, "C++")[..], &cells(&ran, "MPI C")].concat(),
        ["CC", "ok", "ok", "ok", "cc", "ok", "ok", "ok"]
    );
    assert_eq!(cells(&ran, "OpenMP offload Fortran")[3], "on the HOST");
    assert_says(&ran, "gpu/offload-stays-on-host", "module load craype-accel-amd-gfx90a");
}

#[test]
fn a_test_program_can_open_itself_by_name_as_hip_does() {
    let lab = Lab::new();
    lab.write(
        "self.h",
        r#"#include <unistd.h>
        __attribute__((constructor)) static void open_self(void) {
          static char name[4096];
          if (readlink("/proc/self/exe", name, sizeof name - 1) < 0 || access(name, R_OK)) _exit(1);
        }"#,
    );
    assert_clean(&lab.run(&format!("{}; CFLAGS='-include self.h' {PROBE} --format json", only("gcc"))));
}

#[test]
fn hip_is_not_run_from_a_noexec_scratch_folder() {
    let site = Site::new();
    site.write("hip.sh", "while [ $1 != -o ]; do shift; done; echo 'int main() {}' | gcc -xc - -o $2");
    let probe = |options| {
        let script = format!("mount -t tmpfs -o {options} none scratch && TMPDIR=$PWD/scratch {PROBE} --format json");
        cells(&site.run(&format!("export HIPCXX='sh hip.sh'; mkdir -p scratch; unshare -rm sh -c '{script}'")), "HIP")
            .remove(3)
    };
    assert_eq!(["noexec", "exec"].map(probe), ["not tried", "ok"]);
}

#[test]
fn an_interruption_leaves_no_scratch_folder() {
    let lab = Lab::new();
    lab.write("cc.sh", "ls $LAB/scratch | grep hpcdoctor- >>$LAB/seen && kill -TERM $PPID && exec sleep 60");
    let probe = format!("TMPDIR=$LAB/scratch CC=\"sh $LAB/cc.sh\" {PROBE}");
    assert_eq!(lab.run(&format!("mkdir scratch; {probe}; echo $?; ls -A scratch")).stdout, "143\n");
    assert!(lab.read("seen").starts_with("hpcdoctor-"));
}
