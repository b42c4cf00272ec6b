//! `nodes` under a real Slurm and MPICH's `mpiexec`, and `diff` on many snapshots.

use hpcdoctor_lab::{Cluster, Lab, Ran, follow_manual};

use crate::{NONE, assert_says, script};

fn excluded(ran: &Ran) -> String {
    let json = ran.json();
    let table = json["tables"].as_array().unwrap().iter().find(|table| table["title"] == "To exclude");
    table.map_or("", |table| table["rows"][0][0].as_str().unwrap()).into()
}

#[test]
fn one_different_node_and_one_that_hangs_are_found_beside_a_running_step() {
    let cluster = Cluster::new(5);
    cluster.lab.library("lib/libsolver.so", "int f(){return 0;}", "");
    cluster.lab.library("old/libsolver.so", "int f(){return 1;}", "");
    cluster.lab.program("app", "int main(){return f();}", "-Llib -lsolver -Wl,-rpath,$LAB/lib");
    let busy = "srun -n10 sleep 600 & until [[ $(squeue -hs -o %j | grep sleep) ]]; do sleep 0.1; done";
    let healthy = cluster.allocated(5, &format!("{busy}; SLURM_LABELIO=1 hpcdoctor nodes ./app --format json"));
    assert_eq!((healthy.status, healthy.findings()), (Some(0), Vec::new()), "{healthy:#?}");
    assert_says(&healthy.json()["tables"][0]["rows"][0], &["nid[000001-000005]"]);

    assert_eq!(cluster.allocated(5, "srun -n5 hpcdoctor nodes | grep -c 'Ran hpcdoctor'").stdout, "1\n");

    cluster.change_node("nid000002", "mount --bind old lib");
    let stop = "kill -STOP $(<slurm/nid000004.pid)";
    let ran = cluster
        .allocated(5, &format!("{stop}; hpcdoctor nodes ./app -t 4 --format json; kill -CONT $(<slurm/nid000004.pid)"));
    assert_says(
        &ran.finding("launcher/node-silent"),
        &["No answer from nid000004\"", "--exclude='nid[000002,000004]'"],
    );
    assert_says(&ran.finding("loader/node-other-library"), &["libsolver.so is another file on nid000002 "]);
    assert_eq!(excluded(&ran), "nid[000002,000004]");
}

#[test]
fn the_manual_is_true() {
    let cluster = Cluster::new(4);
    cluster.lab.library("lib/libsolver.so", "int f(){return 0;}", "");
    cluster.lab.library("old/libsolver.so", "int f(){return 1;}", "");
    cluster.lab.program("app", "int main(){return f();}", "-Llib -lsolver -Wl,-rpath,$LAB/lib");
    cluster.change_node("nid000002", "mount --bind old lib");
    let signal = |name| format!("kill -{name} $(<slurm/nid000004.pid)");
    follow_manual("nodes.md", |script| {
        cluster.allocated(4, &format!("{}\n{script}{}", signal("STOP"), signal("CONT")))
    });
}

#[test]
fn leaving_out_the_listed_nodes_cures_the_job() {
    let cluster = Cluster::new(4);
    cluster.lab.library("lib/libsolver.so", "int f(){return 0;}", "");
    cluster.lab.program("app", "int main(){return f();}", "-Llib -lsolver -Wl,-rpath,$LAB/lib");
    cluster.change_node("nid000003", "mount -t tmpfs none lib");
    assert_eq!(cluster.allocated(4, "srun ./app").status, Some(127));
    let cured = cluster.allocated(4, "srun -N3 -n3 -x \"$(hpcdoctor nodes --list ./app)\" ./app");
    assert_eq!(cured.status, Some(0), "{cured:#?}");

    let id =
        cluster.must("sbatch --parsable -N4 --wrap 'sleep 600'; until [[ $(squeue -h -t R) ]]; do sleep 0.1; done");
    let from_login = cluster.run(&format!("hpcdoctor nodes ./app --format json --job {id}"));
    assert_says(&from_login.finding("loader/node-lacks-library"), &["libsolver.so cannot be found on nid000003"]);
}

#[test]
fn a_dead_file_system_is_named() {
    let cluster = Cluster::new(3);
    // With no daemon behind it, a FUSE mount never answers.
    let mount = "mount -i -t fuse.sshfs -o fd=3,rootmode=40000,user_id=0,group_id=0 dead scratch";
    cluster.change_node("nid000002", &format!("mkdir scratch; exec 3<>/dev/fuse; {mount}; sleep 600 &>/dev/null &"));
    let ran = cluster.allocated(3, "hpcdoctor nodes -t 6 --format json");
    assert_says(&ran.finding("io/node-mount-stalls"), &["scratch does not answer on nid000002"]);
    assert_eq!(excluded(&ran), "nid000002");
}

#[test]
fn mpiexec_reaches_the_hosts_of_a_list_or_a_file() {
    let lab = Lab::new();
    lab.write("hosts", "# two nodes\n127.0.0.1:4\n127.0.0.2:4\n");
    for how in ["hpcdoctor nodes --hosts '127.0.0.[1-2]'", "HYDRA_HOST_FILE=hosts hpcdoctor nodes"] {
        let ran = lab.run(&format!("HYDRA_LAUNCHER=fork {how} --format json true"));
        assert_eq!((ran.status, ran.findings()), (Some(0), Vec::new()), "{ran:#?}");
        assert_says(&ran.json()["tables"][0]["rows"][0], &["127.0.0.[1-2]"]);
    }
}

#[test]
fn mpiexec_finds_a_different_node_and_one_that_hangs() {
    let cluster = Cluster::new(4);
    cluster.lab.library("lib/libsolver.so", "int f(){return 0;}", "");
    cluster.lab.program("app", "int main(){return f();}", "-Llib -lsolver -Wl,-rpath,$LAB/lib");
    cluster.change_node("nid000001", "mount -t tmpfs none lib");
    let ssh = r#"while [[ $1 == -* ]]; do shift; done
      [[ $1 == nid000003 ]] && exec sleep 600
      exec nsenter -m -u -t $(<$LAB/slurm/$1.pid) bash -c "cd $LAB; ${*:2}""#;
    script(&cluster.lab, "ssh", ssh);
    // Hosts whose address is this machine's would be started without ssh.
    let ran = cluster.run(
        "for n in 1 2 3 4; do echo 127.0.1.$n nid00000$n; done >slurm/hosts; echo 127.0.0.1 uan01 >>slurm/hosts
         HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=$LAB/ssh hpcdoctor nodes ./app --hosts 'nid00000[1-4]' -t 4 --format json",
    );
    assert_says(&ran.finding("loader/node-lacks-library"), &["found on nid000001\""]);
    assert_eq!(excluded(&ran), "nid[000001,000003]");
}

#[test]
fn a_digest_is_small_and_holds_no_secret() {
    let lab = Lab::new();
    lab.must("mkdir lib; gcc -shared -xc /dev/null -o one.so; for n in {1..400}; do cp one.so lib/libpart$n.so; done");
    lab.program("app", "int main(){}", "-Llib $(printf -- '-lpart%d ' {1..400}) -Wl,-rpath,$LAB/lib");
    let sent = lab.must("SLURM_JWT=hush1 PMI_SHARED_SECRET=hush2 hpcdoctor answer node $LAB/app | tee sent");
    assert!(sent.len() < 6000, "{} bytes", sent.len());
    let digest = lab.must("cut -d: -f5 sent | tr -d '>\\n' | { base64 -d 2>/dev/null || true; } | pigz -dz");
    assert!(digest.contains("libpart1.so") && !digest.contains("hush"), "{digest}");
}

/// Snapshots of MI250X nodes, each changed by a command that runs in its root.
fn diff(changes: &[&str]) -> Ran {
    let lab = Lab::new();
    lab.must("mkdir usual; $REPO/crates/lab/site/make-node usual mi250x; echo 'mds:/s /scratch lustre rw 0 0' >usual/proc/mounts");
    for (n, change) in (1..).zip(changes) {
        let changed = format!("cp -a usual n{n}; (cd n{n}; echo nid{n} >proc/sys/kernel/hostname; {change})");
        lab.must(&format!("{changed}; hpcdoctor snapshot --root n{n} -o {n}.json"));
    }
    lab.run("hpcdoctor diff *.json --format json")
}

#[test]
fn each_kind_of_odd_node_is_named_from_snapshots() {
    let ran = diff(&[
        "echo 'MemTotal: 526000000 kB' >proc/meminfo",
        "rm -r sys/class/kfd/kfd/topology/nodes/7",
        "echo down >sys/class/cxi/cxi1/device/port/link",
        "echo 6.3.6 >sys/module/amdgpu/version",
        ": >proc/mounts",
        "echo 'MemTotal: 461000000 kB' >proc/meminfo",
        "echo 'nas:/h /home/bob nfs rw 0 0' >>proc/mounts",
    ]);
    let expected = [
        ("gpu/node-lacks-gpu", "GPUs on nid2: 7; on 6 others: 8"),
        ("fabric/node-lacks-nic", "on nid3: 3"),
        ("launcher/node-other-system", "amdgpu driver on nid4: 6.3.6"),
        ("io/node-lacks-mount", "/scratch on nid5: not mounted"),
        ("launcher/node-is-smaller", "memory on nid6: "),
        ("launcher/nodes-differ", "/home/bob on nid7"),
    ];
    expected.iter().for_each(|(rule, evidence)| assert_says(&ran.finding(rule), &[evidence]));
    assert_eq!((ran.status, excluded(&ran).as_str()), (Some(1), "nid[2-6]"));
}

#[test]
fn no_node_is_excluded_for_a_tie_or_for_being_of_another_kind() {
    let older = "echo 6.3.6 >sys/module/amdgpu/version";
    let tie = diff(&[":", ":", older, older]);
    assert_eq!((tie.rules("warning"), excluded(&tie)), (vec!["launcher/node-other-system".into()], String::new()));
    let mixed = diff(&[":", ":", "rm -r sys/class/kfd; sed -i s/64-Core/7763/ proc/cpuinfo"]);
    assert_eq!(mixed.rules("error"), NONE);
    assert_eq!((mixed.rules("note"), excluded(&mixed)), (vec!["launcher/nodes-differ".into()], String::new()));
}
