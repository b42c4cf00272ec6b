//! Flux, PBS and PALS cannot be installed here. These stand-ins print what their sources and manuals say.

use hpcdoctor_lab::{Lab, Ran};

use crate::{assert_refused, assert_says, script};

/// Runs hpcdoctor with only the stand-ins for a scheduler.
fn run(lab: &Lab, variables: &str, arguments: &str) -> Ran {
    lab.must("mkdir -p bin; ln -sf /usr/bin/{cat,date,env,id} bin");
    lab.run(&format!(
        "hpcdoctor=$(which hpcdoctor); PATH=$LAB/bin USER=alice {variables} $hpcdoctor --format json {arguments}"
    ))
}

fn flux_job(lab: &Lab, ending: &str) {
    let job = format!(
        r#"{{"id": 1, "jobid": "ƒ2Ab3", "userid": $(id -u), "username": "alice", "name": "run", "state": "INACTIVE",
           "t_run": $((EPOCHSECONDS - 7200)).5, "t_cleanup": $EPOCHSECONDS.1, "duration": 7200.0,
           "nodelist": "tioga[11-12]", "cwd": "$LAB", {ending}}}"#
    );
    let specification = r##"{"attributes": {"system": {"files": {"script": {"data": "#!/bin/sh\ntrue\n"}},
        "shell": {"options": {"output": {"stdout": {"type": "file", "path": "flux-{{id}}.out"}}}}}}}"##;
    let body = format!(
        "job=$(cat <<END\n{job}\nEND\n)
         case $* in
           'jobs --json --filter'*) echo \"{{\\\"jobs\\\": [$job]}}\" ;;
           'jobs --json '*) echo \"$job\" ;;
           'job info ƒ2Ab3 jobspec') echo '{specification}' ;;
           *) exit 1 ;;
         esac"
    );
    script(lab, "bin/flux", &body);
}

#[test]
fn flux_jobs_are_explained() {
    let lab = Lab::new();
    lab.must("echo 'cycle 12' >flux-f2Ab3.out; touch -d '110 minutes ago' flux-f2Ab3.out");
    flux_job(&lab, r#""result": "TIMEOUT", "waitstatus": 14"#);
    let hung = run(&lab, "", "explain");
    assert_says(&hung.findings()[0], &["application/hang", "1 h 50 min", "cycle 12", "likely"]);
    flux_job(&lab, r#""result": "FAILED", "waitstatus": 35584"#);
    assert_eq!(run(&lab, "", "explain --job f2Ab3").rules("error"), ["application/segfault"]);
    let exception = r#""exception": {"occurred": true, "severity": 0, "type": "node-failure", "note": "lost tioga12"}"#;
    flux_job(&lab, &format!(r#""result": "FAILED", {exception}"#));
    assert_says(&run(&lab, "", "explain --job f2Ab3").finding("launcher/node-failure"), &["lost tioga12"]);
}

#[test]
fn pbs_jobs_are_explained() {
    let lab = Lab::new();
    script(&lab, "bin/qselect", "echo 81.polaris-pbs-01");
    lab.write("run.o81", "");
    for (status, rule) in [
        (-29, "launcher/time-limit"),
        (-27, "launcher/out-of-memory"),
        (265, "application/killed"),
        (-25, "launcher/job-failed"),
    ] {
        let record = format!(
            "Job Id: 81.polaris-pbs-01\n    Job_Name = run\n    Job_Owner = alice@login\n    resources_used.mem = 2097152kb
    job_state = F\n    exec_host = x3001c0s1b0n0/0*64+x3001c0s1b0n1/0*64\n    Join_Path = oe
    Output_Path = login:$LAB/ru\n\tn.o81\n    Resource_List.walltime = 01:00:00\n    stime = $(date -d '1 hour ago' '+%a %b %e %T %Y')
    obittime = $(date '+%a %b %e %T %Y')\n    Variable_List = PBS_O_HOME=/home/alice,\n\tPBS_O_WORKDIR=$LAB\n    Exit_status = {status}"
        );
        script(&lab, "bin/qstat", &format!("[[ $* == '-x -f 81'* ]] && cat <<END\n{record}\nEND"));
        let ran = run(&lab, "", "explain");
        assert_eq!(ran.rules("error"), [rule]);
        assert_says(&ran.json()["tables"], &["x3001c0s1b0n[0-1]", "2.0 GiB", "1 h of 1 h", "/run.o81"]);
    }
}

#[test]
fn nodes_goes_through_flux_exec_but_never_in_the_sites_own_instance() {
    let lab = Lab::new();
    lab.must("for n in 1 2 3; do mkdir n$n; $REPO/crates/lab/site/make-node n$n mi300a tioga$n; done; rm -r n3/sys/class/cxi/cxi3");
    let flux = r#"case "$1 $2" in
        'getattr security.owner') echo "$OWNER" ;;
        'getattr hostlist') echo 'tioga[1-3]' ;;
        'exec --noinput') [[ $3 == --rank=0-2 ]] && for n in 1 2 3; do "${@:4}" --root n$n; done ;;
        *) exit 1 ;;
      esac"#;
    script(&lab, "bin/flux", flux);
    let ran = run(&lab, "FLUX_URI=local:///x OWNER=$UID", "nodes");
    assert_says(&ran.finding("fabric/node-lacks-nic"), &["--requires=-host:tioga3"]);
    assert_refused(&run(&lab, "FLUX_URI=local:///x OWNER=765", "nodes"), "no allocation");
    assert_refused(&run(&lab, "FLUX_URI=local:///x OWNER=765", "probe binding -- flux run -n2"), "would request");
}

#[test]
fn nodes_goes_through_pals_on_the_nodes_of_pbs() {
    let lab = Lab::new();
    lab.write("hosts", "\u{feff}x1.hsn.cm\r\nx1.hsn.cm\r\n\r\nx2.hsn.cm\r\n");
    let mpiexec =
        r#"[[ ${*:1:6} == '-n 2 --ppn 1 --cpu-bind none' ]] && PALS_RANKID=0 "${@:7}"; echo 'ping failed on x2' >&2"#;
    script(&lab, "opt/cray/pals/bin/mpiexec", mpiexec);
    lab.must("mkdir bin; ln -s $LAB/opt/cray/pals/bin/mpiexec bin");
    let ran = run(&lab, "PBS_NODEFILE=hosts", "nodes");
    assert_says(&ran.finding("launcher/node-silent"), &["No answer from x2.hsn.cm", "ping failed"]);
}

/// The real Slurm of the other tests has no memory cgroup.
#[test]
fn slurms_own_kill_for_memory_is_named_and_a_later_jobs_log_is_not_read() {
    let lab = Lab::new();
    lab.write("case7/out", "Segmentation fault\n");
    let record = "JobId=7 JobName=a=b c\n   UserId=alice($UID) GroupId=g(1)\n   JobState=OUT_OF_MEMORY Reason=OutOfMemory
   BatchFlag=1 ExitCode=0:125\n   StartTime=$((EPOCHSECONDS - 4000)) EndTime=$((EPOCHSECONDS - 3600))\n   NodeList=n[1-2]
   AllocTRES=cpu=8,mem=16G,node=2\n   WorkDir=$LAB/case7\n   StdOut=$LAB/case7/out";
    script(&lab, "bin/scontrol", &format!("[[ $1 == show ]] && echo \"{record}\""));
    let ran = run(&lab, "", "explain --job 7");
    assert_eq!(ran.rules("error"), ["launcher/out-of-memory"]);
    assert_says(&ran.json(), &["Job 7 (a=b c)", "8.0 GiB allowed on each node", "written again after the job"]);
}

#[test]
fn sacct_is_read_as_its_release_prints() {
    let lab = Lab::new();
    lab.must("touch slurm-7.out errors");
    script(&lab, "bin/scontrol", "exit 1");
    let row = "7|7|$UID|alice|FAILED|9:0|$((EPOCHSECONDS - 9))|$EPOCHSECONDS||||n1||||$LAB|run|||errors|sbatch -e errors it's.sh";
    let sacct = format!(
        r#"case $1 in
          --version) echo "slurm $RELEASE" ;;
          --helpformat) echo FailedNode StdOut StdErr SubmitLine ;;
          --noheader) row="{row}"; echo "${{row//|/$'\x1f'}}" ;;
        esac"#
    );
    script(&lab, "bin/sacct", &sacct);
    for (release, rule) in [("25.05.3", "application/killed"), ("25.11.0", "launcher/job-failed")] {
        let ran = run(&lab, &format!("RELEASE={release}"), "explain --job 7");
        assert_eq!(ran.rules("error"), [rule]);
        assert_says(&ran.json()["tables"], &["/slurm-7.out and ", "/errors"]);
    }
}

#[test]
fn a_node_that_takes_the_whole_launch_with_it_is_singled_out() {
    let lab = Lab::new();
    let srun = r#"list=$SLURM_JOB_NODELIST
      while [[ $1 == -* ]]; do [[ $1 == --nodelist=* ]] && list=${1#*=}; shift; done
      range=${list//[^0-9-]/}
      ((${range%-*} <= 27 && 27 <= ${range#*-})) && echo 'srun: error: Application launch failed' >&2 && exit 1
      for ((n = ${range%-*}; n <= ${range#*-}; n++)); do SLURMD_NODENAME=n$n "$@"; done"#;
    script(&lab, "bin/srun", srun);
    let ran = run(&lab, "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n[10-41]", "nodes");
    assert_says(&ran.finding("launcher/node-silent"), &["No answer from n27\"", "--exclude=n27\""]);
}
