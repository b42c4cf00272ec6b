//! What the guide for sites shows, under real Slurm and ReFrame.

use hpcdoctor_lab::{Cluster, shown_in_manual, tool};

#[test]
fn the_task_prolog_warns_once_and_lets_the_job_run() {
    let cluster = Cluster::new(1);
    cluster.lab.write("prolog", shown_in_manual("sites.md", "sh", "print hpcdoctor"));
    let job = "chmod +x prolog; srun -n2 --task-prolog=$LAB/prolog echo ran";
    assert_eq!(cluster.must(job), "ran\nran\n");
    let output = cluster.must(&format!("export MPICH_GPU_SUPORT_ENABLED=1; {job}"));
    assert_eq!(
        (output.matches("did you mean MPICH_GPU_SUPPORT_ENABLED?").count(), output.matches("ran\n").count()),
        (1, 2),
        "{output}"
    );
}

#[test]
fn the_reframe_check_fails_once_a_node_differs() {
    let cluster = Cluster::new(3);
    cluster.lab.write("check.py", shown_in_manual("sites.md", "python", "rfm"));
    cluster.lab.write(
        "site.json",
        r#"{"systems": [{"name": "lab", "hostnames": ["uan01"], "partitions":
            [{"name": "debug", "scheduler": "squeue", "launcher": "srun", "environs": ["builtin"]}]}]}"#,
    );
    let reframe = format!("{}/bin/reframe -C site.json -c check.py --nocolor -r", tool("reframe").display());
    assert!(cluster.must(&reframe).contains("[  PASSED  ] Ran 1/1"));
    cluster.change_node("nid000002", "echo 'PRETTY_NAME=Older' >older; mount --bind older /etc/os-release");
    let ran = cluster.run(&reframe);
    assert!(ran.status == Some(1) && ran.stdout.contains("nid000002"), "{}", ran.stdout);
}
