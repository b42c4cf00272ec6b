//! The walk-through's commands print what it shows, in that order.

use hpcdoctor_lab::{Lab, follow_manual};

#[track_caller]
fn follow(heading: &str) {
    follow_manual(&format!("walk-through.md#{heading}"), |script| {
        Lab::new().run(&format!("cp $REPO/examples/walk-through/* .\n{script}"))
    });
}

#[test]
fn a_launcher_shadows_pmi() {
    follow("A program that fails");
}

#[test]
fn cce_and_rocm_disagree() {
    follow("A compiler and a ROCm");
}

#[test]
fn fortran_faults_on_the_gpu() {
    follow("Fortran that compiles");
}

#[test]
fn cxi_is_not_offered() {
    follow("A provider");
}

#[test]
fn a_profiler_aborts() {
    follow("A profiler");
}
