//! `probe binding` on a LUMI-G node's topology, against LUMI's documentation.
//!
//! The node is a tree of files, and a stand-in for srun writes each rank's CPUs into it and points the rank at it.

use hpcdoctor_lab::{Lab, Ran};

use crate::{NONE, assert_says, script};

const MAP: &str = "--cpu-bind=map_cpu:49,57,17,25,1,9,33,41";
const MASK: &str =
    "--cpu-bind=mask_cpu:fe000000000000,fe00000000000000,fe0000,fe000000,fe,fe00,fe00000000,fe0000000000";

/// With no binding it fills the usable cores in order, 7 to a rank.
const SRUN: &str = r#"
while [[ $1 == -* ]]; do
  case $1 in -n*) count=${1#-n} ;; --cpu-bind=*) kind=${1%%:*}; IFS=, read -ra list <<<"${1#*:}" ;; esac
  shift
done
for ((rank = 0; rank < count; rank++)); do
  case $kind in
    *map_cpu) cpus=${list[rank]} ;;
    *mask_cpu) cpus=$(for cpu in {0..63}; do ((0x${list[rank]} >> cpu & 1)) && echo $cpu; done | paste -sd,) ;;
    *) cpus=$((8 * rank + 1))-$((8 * rank + 7)) ;;
  esac
  echo "Cpus_allowed_list: $cpus" >node/proc/self/status
  SLURM_PROCID=$rank SLURM_LOCALID=$rank "$@" --root node
done"#;

/// `domains` are those of GPUs 0 to 7.
fn node(domains: &str) -> Lab {
    let lab = Lab::new();
    lab.must(&format!(
        "mkdir node; $REPO/crates/lab/site/make-node node mi250x; cd node; n=0
         for domain in {domains}; do
           device=sys/bus/pci/devices/$(printf '0000:%x:00.0' $((0xc1 + 5 * n))); n=$((n + 1))
           mkdir -p $device; echo $domain >$device/numa_node
         done
         mkdir -p sys/devices/system/cpu/cpu{{0..63}}/topology proc/self sys/fs/cgroup/job_1
         for core in {{0..63}}; do echo $core,$((core + 64)) >sys/devices/system/cpu/cpu$core/topology/thread_siblings_list; done
         echo 0::/job_1/step_0/user/task_0 >proc/self/cgroup
         for first in {{1..121..8}}; do echo $first-$((first + 6)); done | paste -sd, >sys/fs/cgroup/job_1/cpuset.cpus.effective"
    ));
    script(&lab, "bin/srun", SRUN);
    script(&lab, "select_gpu", "export ROCR_VISIBLE_DEVICES=$SLURM_LOCALID\nexec $*");
    lab
}

fn lumi_g() -> Lab {
    node("3 3 1 1 0 0 2 2")
}

fn probe(lab: &Lab, line: &str) -> Ran {
    lab.run(&format!("PATH=$LAB/bin:$PATH SLURM_JOB_ID=1 hpcdoctor probe binding --format json {line}"))
}

#[test]
fn the_advice_is_lumis_and_lumis_own_lines_are_clean() {
    let lab = lumi_g();
    let far = probe(&lab, "-- srun -n8 ./select_gpu ./app");
    assert_says(&far.json()["tables"][1], &[MAP, MASK]);
    assert_says(&far.finding("gpu/far-from-cores"), &["rank 0 runs in NUMA domain 0, with GPU 0 in domain 3"]);
    assert_eq!(far.checked_fixes("gpu/far-from-cores"), [format!("srun -n8 {MASK} ./select_gpu ./app")]);

    let pure = probe(&lab, &format!("-- srun -n8 {MAP} ./select_gpu ./app"));
    assert_eq!(pure.rules("warning"), NONE);
    assert_eq!(
        pure.json()["tables"][0]["rows"][0],
        serde_json::json!(["0", "nid000001", "49", "-", "3", "0", "3", "cxi3"])
    );
    assert_eq!(probe(&lab, &format!("-- OMP_NUM_THREADS=7 srun -n8 {MASK} ./select_gpu ./app")).rules("warning"), NONE);
    let starved = probe(&lab, &format!("-- OMP_NUM_THREADS=7 srun -n8 {MAP} ./select_gpu ./app"));
    assert!(starved.checked_fixes("launcher/rank-lacks-cores")[0].contains(MASK));
}

#[test]
fn the_advice_follows_the_topology_and_the_sites_reserved_cores() {
    let in_order = probe(&node("0 0 1 1 2 2 3 3"), "-- srun -n8 ./select_gpu");
    assert_eq!(in_order.rules("warning"), NONE);
    assert_says(&in_order.json()["tables"][1], &["map_cpu:1,9,17,25,33,41,49,57"]);

    let lab = lumi_g();
    lab.must("rm node/proc/self/cgroup");
    assert_says(
        &probe(&lab, "-- srun -n8").json()["tables"][1],
        &["map_cpu:48,56,", "ROCR_VISIBLE_DEVICES=$SLURM_LOCALID"],
    );
    assert_says(&probe(&lab, "--site lumi -- srun -n8").json()["tables"][1], &[MAP, MASK]);
}

#[test]
fn gpus_shared_by_accident_are_told_from_those_shared_evenly() {
    let lab = lumi_g();
    let one = probe(&lab, &format!("-- ROCR_VISIBLE_DEVICES=0 srun -n8 {MAP} ./app"));
    assert_says(&one.finding("gpu/ranks-share-gpu"), &["ranks 0-7 share GPU 0"]);
    assert!(one.checked_fixes("gpu/ranks-share-gpu")[0].contains("ROCR_VISIBLE_DEVICES=$SLURM_LOCALID"));

    let pairs = "--cpu-bind=map_cpu:49,52,57,60,17,20,25,28,1,4,9,12,33,36,41,44";
    let blind = probe(&lab, &format!("-- srun -n16 {pairs} ./select_gpu ./app"));
    assert_says(&blind.finding("gpu/rank-without-gpu"), &["rank 8 has ROCR_VISIBLE_DEVICES=8"]);
    let even = probe(&lab, &format!("-- {}", blind.checked_fixes("gpu/rank-without-gpu")[0]));
    assert_eq!(even.rules("warning"), NONE);
    assert_eq!(even.json()["tables"][0]["rows"][15][5], "7");

    let siblings = probe(&lab, "-- srun -n2 --cpu-bind=map_cpu:1,65");
    assert_says(&siblings.finding("launcher/ranks-share-cores"), &["share core 1, with 55 cores of the job idle"]);
}

#[test]
fn the_manual_is_true() {
    let lab = lumi_g();
    hpcdoctor_lab::follow_manual("binding.md", |script| {
        lab.run(&format!("export PATH=$LAB/bin:$PATH SLURM_JOB_ID=1\n{script}"))
    });
}
