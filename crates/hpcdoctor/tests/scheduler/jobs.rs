//! `explain --job` under a real Slurm.

use hpcdoctor_lab::{Cluster, Lab, Ran, follow_manual};

use crate::{NONE, assert_refused, assert_says, script};

/// Submits a job, waits for its end, and gives its ID.
fn submit(cluster: &Cluster, arguments: &str) -> String {
    cluster.run(&format!("sbatch --parsable --wait {arguments}")).stdout.trim().into()
}

fn explain(cluster: &Cluster, id: &str) -> Ran {
    cluster.run(&format!("hpcdoctor explain --format json --job {id}"))
}

/// Slurm looks at time limits every 30 s, so all these jobs share one wait.
#[test]
fn a_time_limit_is_named_and_told_from_a_hang() {
    let cluster = Cluster::new(4);
    let jobs = [
        ("-e /dev/null", "sleep 600"),
        ("-e %j.err", "export MPICH_GPU_SUPPORT_ENABLED=1 NCCL_DEBUG=WARN\necho entering allreduce\nsrun ./app 600"),
        ("", "date '+%F %T step 41'; sleep 600"),
        ("-e %j.err", "while sleep 1; do echo step; done"),
        ("", "echo step 7; sleep 600"),
        ("-e %j.err -D other/quiet", "echo starting; while sleep 1; do date >checkpoint; done"),
    ];
    cluster.must("mkdir -p other/quiet; cp /bin/sleep app");
    for (id, (options, body)) in (1..).zip(jobs) {
        script(&cluster.lab, &format!("{id}.sh"), body);
        cluster.must(&format!("sbatch -t 5 {options} {id}.sh"));
    }
    cluster.must(
        "until [[ $(squeue -h -t R | wc -l) == 6 ]]; do sleep 0.2; done
         for id in {1..6}; do scontrol update job $id EndTime=now+23; done
         while [[ $(squeue -h) ]]; do sleep 1; done",
    );
    assert_eq!(cluster.lab.read("slurm-1.out"), "");
    let empty = explain(&cluster, "1");
    assert_eq!((empty.status, empty.rules("error")), (Some(1), vec!["launcher/time-limit".into()]));
    assert_says(&empty.json()["unchecked"], &["printed nothing at all", "accounting storage is disabled"]);

    let hung = cluster.run("hpcdoctor explain --format json --site lumi --job 2");
    assert_eq!(hung.rules("error"), ["application/hang", "launcher/time-limit"]);
    let known = ["entering allreduce", "FI_MR_CACHE_MONITOR=userfaultfd", "MPICH_GPU_SUPPORT_ENABLED=0"];
    assert_says(&hung.finding("application/hang"), &known);
    let by_stamps = explain(&cluster, "3").finding("application/hang");
    assert_says(&by_stamps, &["step 41"]);
    assert!(!by_stamps["fixes"].to_string().contains("known hang"), "no Slingshot here: {by_stamps:#}");

    for (id, evidence) in [("4", "step"), ("5", "step 7"), ("6", "checkpoint was written")] {
        let slow = explain(&cluster, id);
        assert_eq!(slow.rules("error"), ["launcher/time-limit"], "job {id}");
        assert_says(&slow.findings()[0]["evidence"], &[evidence]);
    }
}

#[test]
fn the_controller_alone_explains_jobs_with_empty_logs() {
    let cluster = Cluster::new(4);
    script(&cluster.lab, "killed.sh", "exec 2>/dev/null; srun bash -c 'kill -9 $$'");
    cluster.must(
        "sbatch -J 'two words' -o '%x %j.log' killed.sh an argument
         sbatch --wrap 'kill -SEGV $$'
         sbatch --wrap true
         sbatch -o /nowhere/log --wrap true
         sbatch --wrap 'exit 3'
         sbatch -a 1-3 --wrap 'exit $((SLURM_ARRAY_TASK_ID == 2))'
         while [[ $(squeue -h) ]]; do sleep 0.2; done",
    );
    assert_eq!(cluster.lab.read("two words 1.log"), "");
    let killed = explain(&cluster, "1");
    assert_eq!(killed.rules("error"), ["application/killed"]);
    assert_says(&killed.json()["tables"], &["two words 1.log", "killed.sh", "nid00000"]);
    assert_eq!(explain(&cluster, "2").rules("error"), ["application/segfault"]);
    let good = explain(&cluster, "3");
    assert_eq!((good.status, good.findings()), (Some(0), Vec::new()));
    assert_eq!(explain(&cluster, "4").rules("error"), ["launcher/working-directory"]);
    assert_says(&explain(&cluster, "5").finding("launcher/job-failed"), &["status 3"]);
    assert_says(&explain(&cluster, "6").json(), &["Job 6_2 ", "1 of the job's 3 parts failed"]);

    let held = cluster.must("sbatch --parsable --hold --wrap true");
    assert_says(&explain(&cluster, held.trim()).finding("launcher/job-waiting"), &["until it is released"]);
    cluster.must(&format!("scancel {held}"));
    assert_eq!(explain(&cluster, held.trim()).rules("error"), ["launcher/job-cancelled"]);
    assert_refused(&explain(&cluster, "999"), "job 999 is not known");
    assert_refused(&cluster.run("hpcdoctor explain --job=--all"), "no job ID");

    let lost = cluster.must(
        "id=$(sbatch --parsable --no-requeue -w nid000004 --wrap 'sleep 600')
         until [[ $(squeue -h -t R) ]]; do sleep 0.2; done
         scontrol update node=nid000004 state=down reason=test; echo $id
         until [[ $(squeue -h -t NF) ]]; do sleep 0.2; done",
    );
    assert_eq!(explain(&cluster, lost.trim()).rules("error")[0], "launcher/node-failure");
}

#[test]
fn the_script_is_joined_for_its_owner_alone() {
    let cluster = Cluster::new(1);
    cluster.lab.library("lib/libgone.so", "int f(){return 0;}", "");
    cluster.lab.program("app", "int main(){return f();}", "-Llib -lgone");
    script(&cluster.lab, "job.sh", "srun ./app 2>/dev/null");
    let id = submit(&cluster, "job.sh");
    let own = cluster.run("hpcdoctor explain --format json");
    assert_eq!(own.rules("error")[0], "loader/missing-library");
    assert_says(&own.json(), &[&format!("Job {id} is the last of yours that failed"), "job.sh"]);

    cluster.must("chmod 755 .; cp $(which hpcdoctor) .");
    let other = cluster.run(&format!("setpriv --reuid=65534 ./hpcdoctor explain --format json --job {id}"));
    assert_eq!(other.rules("error"), ["launcher/job-failed"]);
    assert_says(&other.json()["unchecked"], &["the job is root's"]);
}

#[test]
fn the_database_explains_a_job_that_the_controller_has_forgotten() {
    let cluster = Cluster::with_accounting(1);
    cluster.lab.program("hog", "int main(){memset(malloc(96<<20),1,96<<20);sleep(3);raise(9);}", "-include stdlib.h");
    cluster.lab.program("crash", "int main(){raise(11);}", "");
    script(&cluster.lab, "hog.sh", "#SBATCH -o logs/%x-%4j.txt --mem=100M\nexec 2>/dev/null; srun ./hog");
    script(&cluster.lab, "on.sh", "srun ./crash 2>/dev/null; true");
    script(&cluster.lab, "forgetful/scontrol", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1");
    cluster.must("mkdir logs; sbatch on.sh; sbatch --wait hog.sh || true; until [[ $(sacct -nXP -j 2 -o State) == FAILED ]]; do sleep 0.5; done");
    let explain = |id| cluster.run(&format!("PATH=$LAB/forgetful:$PATH hpcdoctor explain --format json --job {id}"));

    let went_on = explain(1);
    assert_says(&went_on.finding("application/segfault"), &["step 1.0 (crash)", "COMPLETED"]);
    let starved = explain(2);
    assert_says(&starved.finding("launcher/out-of-memory"), &["step 2.0", "100 MiB allowed"]);
    assert_says(&starved.json()["tables"], &["logs/hog.sh-0002.txt", "/hog.sh"]);
    follow_manual("jobs.md", |script| cluster.run(script));
}

#[test]
fn with_no_failed_job_the_newest_log_is_taken() {
    let lab = Lab::new();
    let explain = || lab.run("hpcdoctor=$(which hpcdoctor); PATH=/nowhere $hpcdoctor explain --format json");
    assert_refused(&explain(), "This folder has no job log");
    lab.must("echo 'Segmentation fault' >slurm-9.out; touch -d '1 hour ago' slurm-9.out; echo done >run.o10; echo x >notes.txt");
    assert_eq!(explain().rules("error"), NONE);
    lab.must("echo 'cp: error writing x: Disk quota exceeded' >run.e10; touch run.o10");
    assert_eq!(explain().rules("error"), ["io/quota"]);
    assert_says(&explain().json()["remarks"], &["run.o10 and run.e10"]);
}
