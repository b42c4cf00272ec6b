//! Jobs that a real Slurm refuses or fails, and that run once the printed fix is applied.

use hpcdoctor_lab::Cluster;

/// The rule, the job, and what Slurm or the job says.
const JOBS: &[(&str, &str, &str)] = &[
    ("launcher/missing-program", "#SBATCH -n 1 --export=SOME=1\nPATH=$PATH:/bin\nsrun echo ran\n", "execve(): echo"),
    ("launcher/too-many-nodes", "#SBATCH -N 1\nsrun -N 2 ./app\n", "Only allocated 1 nodes asked for 2"),
    ("launcher/too-many-tasks", "#SBATCH -n 2\nsrun -n 4 ./app\n", "More processors requested than permitted"),
    ("launcher/too-many-cores", "#SBATCH -n 2 -c 1\nsrun -c 2 ./app\n", "More processors requested than permitted"),
    ("launcher/too-many-tasks", "#SBATCH -N 1 -n 4 --ntasks-per-node=2\nsrun ./app\n", "submission failed"),
    ("launcher/missing-program", "#SBATCH -n 1\nsrun ./apq\n", "No such file or directory"),
    ("launcher/directive-mistyped", "#SBATCH --ntaks=1\nsrun ./app\n", "unrecognized option"),
    ("launcher/directive-mistyped", "#SBATCH --ntasks = 1\nsrun ./app\n", "Invalid numeric value"),
    ("launcher/directive-mistyped", "#SBATCH –n 1\nsrun ./app\n", "Invalid directive"),
    ("launcher/directive-mistyped", "#SBATCH -n=1\nsrun ./app\n", "Invalid numeric value"),
    ("launcher/directive-mistyped", "#SBATCH -n 1 --time=0.5h\nsrun ./app\n", "Invalid --time"),
    ("launcher/directive-mistyped", "#SBATCH -n 1 --mem=0.5MiB\nsrun ./app\n", "Invalid --mem"),
    ("launcher/script-crlf", "#SBATCH -n 1\r\nsrun ./app\r\n", "DOS line breaks"),
    ("io/missing-output-folder", "#SBATCH -n 1\n#SBATCH -e logs/%j.err\nsrun ./app\n", "FAILED"),
    (
        "loader/missing-library",
        "#SBATCH -n 1\nexport LD_LIBRARY_PATH=$PWD/lib\nsrun --export=NONE ./user\n",
        "libused.so",
    ),
];

/// In each job's folder: submits it, applies the first fix, and submits it again.
const TRY_ALL: &str = r#"
submit() {
  rm -f out
  if id=$(sbatch --parsable -o out job.sh 2>"$1"); then
    until scontrol show job "$id" | grep -E 'JobState=(COMPLETED|FAILED)' >>"$1"; do sleep 0.2; done
    cat out >>"$1"
  fi
}
try() {
  submit before
  hpcdoctor check job.sh --format json >report
  python3 -c 'import json; fix = json.load(open("report"))["findings"][0]["fixes"][0]
print("patch -p0 <<\\END\n" + fix["diff"] + "END" if "diff" in fix else fix["command"])' | bash
  submit after
}
for folder in job*; do (cd "$folder" && try) & done
wait
"#;

#[test]
fn what_slurm_fails_is_found_and_the_fix_makes_it_run() {
    let cluster = Cluster::new(2);
    let lab = &cluster.lab;
    lab.must("mkdir lib");
    lab.program("app", "int main() { puts(\"ran\"); }", "");
    lab.library("lib/libused.so", "", "");
    lab.program("user", "int main() { puts(\"ran\"); }", "-Llib -lused");
    for (index, (_, job, _)) in JOBS.iter().enumerate() {
        lab.write(&format!("job{index}/job.sh"), format!("#!/bin/bash\n{job}"));
        lab.must(&format!("cp -r app user lib job{index}"));
    }
    lab.write("try-all", TRY_ALL);
    cluster.must("timeout 120 bash try-all");
    for (index, (rule, job, message)) in JOBS.iter().enumerate() {
        let [before, report, after] = ["before", "report", "after"].map(|name| lab.read(&format!("job{index}/{name}")));
        assert!(before.contains(message), "{job}{before}");
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["findings"][0]["rule"], *rule, "{job}{report:#}");
        assert!(after.contains("COMPLETED") && after.contains("ran"), "{job}{report:#}{after}");
    }
}

#[test]
fn a_directive_is_called_mistyped_just_when_sbatch_refuses_it() {
    let directives = [
        "-t 5",
        "-t 5:30",
        "-t 1-0",
        "-t 0-",
        "--time=0-1:2:3",
        "-t UNLIMITED",
        "-t 1h",
        "-t 1:2:3:4",
        "-t 1:",
        "-t 0.5",
        "--mem=1",
        "--mem=1mb",
        "--mem=1K",
        "--mem=0.5G",
        "--mem=1MiB",
        "--mem=1 MB",
        "-J 'a b'",
        "-J a b",
        "-J it's",
        "-J a # it's",
        "-J a#b c",
        "-J '#' -n1",
        "--exclusive user",
        "--exclusive=user",
        "--wait -n1",
        "--cpu-bind=none",
        "--mpi=pmi2",
        "--cpus=1",
        "--ntasks-per-n=1",
        "-nodes=1",
        "ntasks=1",
        "-N one",
        "--ntasks=",
        "-c x",
        "-n",
        "-n\n#SBATCH -N1",
        "-n\n#SBATCH 1",
        "--mail-user=",
        "--mail-type=START",
        "--mail-type=START,end",
        "--mem=1 --mem=2",
        "--mem=1 --mem-per-cpu=1",
    ];
    let cluster = Cluster::new(1);
    let differs = |directive: &&str| {
        cluster.lab.write("job.sh", format!("#!/bin/bash\n#SBATCH {directive}\n"));
        let is_refused = cluster.run("sbatch --test-only job.sh").status != Some(0);
        cluster.run("hpcdoctor check job.sh").stdout.contains("launcher/directive-mistyped") != is_refused
    };
    assert_eq!(Vec::from_iter(directives.into_iter().filter(differs)), [""; 0]);
}
