//! Real MPICH and Open MPI, under their own launchers, each other's, and Slurm's.

use std::collections::BTreeSet;

use hpcdoctor_lab::{Cluster, Lab, tool};

use crate::{STAND_INS, assert_clean, assert_says, cells, cure};

const PROBE: &str = "hpcdoctor probe mpi";
const ALONE: &str = "launcher/ranks-run-alone";
const APP: &str = r#"#include <mpi.h>
    int main() { int size; MPI_Init(0, 0); MPI_Comm_size(MPI_COMM_WORLD, &size); printf("%d\n", size); MPI_Finalize(); }"#;

fn with_app(lab: &Lab) {
    lab.program("app", APP, "$(pkg-config --cflags mpich) -lmpich");
}

fn open_mpi() -> String {
    format!(
        "export PATH={}/bin:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
        tool("openmpi").display()
    )
}

#[test]
fn an_mpich_program_under_open_mpis_launcher_is_caught_and_the_fix_makes_one_job() {
    let lab = Lab::new();
    with_app(&lab);
    assert_eq!(lab.must(&format!("{}; mpiexec --oversubscribe -n 2 ./app", open_mpi())), "1\n1\n");
    for arguments in ["app", "-- mpirun --oversubscribe -n 2 ./app"] {
        let ran = lab.run(&format!("{}; {PROBE} --format json {arguments}", open_mpi()));
        assert_eq!(ran.rules("error"), [ALONE]);
        assert_eq!(lab.must(&format!("{}; {}", open_mpi(), ran.checked_fixes(ALONE)[0])), "2\n2\n");
    }
}

#[test]
fn no_file_is_written_that_an_interruption_could_leave() {
    let lab = Lab::new();
    with_app(&lab);
    lab.library("liblist.so", r#"int MPI_Init() { system("ls -A $LAB >>$LAB/seen"); _exit(0); }"#, "");
    lab.run(&format!("TMPDIR=$LAB LD_PRELOAD=$LAB/liblist.so {PROBE} app"));
    let seen = lab.read("seen");
    assert_eq!(BTreeSet::from_iter(seen.lines()), ["app", "liblist.so", "seen"].into());
}

#[test]
fn a_binary_that_other_nodes_lack_is_no_fault_of_mpi() {
    let cluster = Cluster::new(2);
    with_app(&cluster.lab);
    cluster.lab.must("mkdir local; cp $(which hpcdoctor) local");
    cluster.change_node("nid000002", "mount -t tmpfs none local");
    let ran = cluster.allocated(2, "SLURM_MPI_TYPE=none local/hpcdoctor probe mpi app");
    assert!(ran.status == Some(2) && ran.stderr.contains("that the nodes share"), "{ran:#?}");
}

#[test]
fn each_mpi_is_clean_under_its_own_launcher() {
    for setting in [String::new(), open_mpi() + " OMPI_CC=gcc"] {
        let ran = Lab::new().run(&format!("{setting}\n{PROBE} --format json"));
        assert_clean(&ran);
        assert!(cells(&ran, "ranks")[0].starts_with("one job of 2 ranks") && cells(&ran, "host buffers") == ["ok"]);
    }
}

#[test]
fn under_real_slurm_the_plugin_that_works_is_found() {
    let cluster = Cluster::new(2);
    with_app(&cluster.lab);
    let ran = cluster.allocated(2, &format!("SLURM_MPI_TYPE=none {PROBE} app --format json"));
    assert_eq!(ran.checked_fixes(ALONE), ["export SLURM_MPI_TYPE=pmi2"]);
    let ran = cluster.allocated(2, &format!("{PROBE} --format json -- srun -n2 --label --mpi none ./app"));
    assert_eq!(cluster.allocated(2, &ran.checked_fixes(ALONE)[0]).stdout.matches(": 2\n").count(), 2);
    let ran = cluster.allocated(2, &format!("SLURM_MPI_TYPE=pmi2 {PROBE} app --format json"));
    assert_clean(&ran);
    assert!(["nid000001", "nid000002"].iter().all(|node| cells(&ran, "ranks")[0].contains(node)));
}

#[test]
fn gpu_buffers_are_tried() {
    let lab = Lab::new();
    lab.must(&format!("mpicc -shared -fPIC {STAND_INS}/gpu.c -o libamdhip64.so; cp libamdhip64.so libmpi_gtl_hsa.so"));
    lab.program("app", APP, "$(pkg-config --cflags mpich) -L. -lamdhip64 -lmpich -Wl,-rpath,$LAB");
    let unpromised = lab.run(&format!("{PROBE} app --format json"));
    assert_eq!(
        (unpromised.rules("note"), cells(&unpromised, "host buffers")),
        (vec!["mpi/gpu-buffers-fail".into()], vec!["ok".into()])
    );
    let gtl = "export LD_PRELOAD=$LAB/libmpi_gtl_hsa.so";
    assert_eq!(cure(&lab, gtl, &format!("{PROBE} app"), "mpi/gpu-buffers-fail"), "export MPICH_GPU_SUPPORT_ENABLED=1");
}

#[test]
fn failures_hangs_and_wrong_sums_are_findings() {
    let lab = Lab::new();
    with_app(&lab);
    let fix = cure(&lab, "export UCX_TLS=nosuch", &format!("{PROBE} app"), "fabric/ucx-no-transport");
    assert!(fix.starts_with("unset UCX_TLS"), "{fix}");
    lab.library("libwrong.so", "int MPI_Allreduce() { return 0; }", "");
    lab.library("libhang.so", "int MPI_Init() { pause(); }", "");
    let with = |library: &str, limit: u32| {
        lab.run(&format!("LD_PRELOAD=$LAB/{library} {PROBE} app --timeout {limit} --format json"))
    };
    assert_eq!(with("libwrong.so", 60).rules("error"), ["mpi/wrong-sum"]);
    assert_says(&with("libhang.so", 3), "mpi/probe-stopped", "hung for 3 s in MPI_Init");
}
