//! What the script's own text shows: each rule where it fires, and where it must stay quiet.

use hpcdoctor_lab::Lab;

use crate::{alarms, check, check_with, checked_diff, cluster};

/// The options of `check`, the script after its `#!` line, and the one alarm or none.
const SCRIPTS: &[(&str, &str, &str)] = &[
    ("", "#SBATCH -N 2\nsrun -N 3 ./app", "error launcher/too-many-nodes"),
    ("", "#SBATCH -N 2\nsrun -N $SLURM_NNODES ./app", ""),
    ("", "#SBATCH -N 2-4\nsrun -N 3 ./app", ""),
    ("", "#SBATCH -N 2\nsalloc -N 4 srun -N 4 ./app", ""),
    ("", "#SBATCH -N 1\n#SBATCH hetjob\n#SBATCH -N 2\nsrun -N 3 ./app", ""),
    ("", "#SBATCH -N 2\nif [ $(date +%u) = 1 ]; then srun -N 3 ./app; fi", "warning launcher/too-many-nodes"),
    ("", "#SBATCH -N 2\nif false; then srun -N 3 ./app; fi\nf() { srun ./nosuch; }\nexit\nsrun ./nosuch", ""),
    ("", "#flux: -N 2\nflux run -N3 ./app", "error launcher/too-many-nodes"),
    ("", "#SBATCH -N2 --ntasks-per-node=4 # eight\nsrun -n 9 ./app", "error launcher/too-many-tasks"),
    ("", "#SBATCH -N2 --ntasks-per-node=4\nsrun -n $((SLURM_NNODES * 4)) ./app", ""),
    ("", "#SBATCH -N2 --ntasks-per-node=4 -c2\nsrun -n 16 -c1 ./app", ""),
    ("", "#SBATCH -N2 --ntasks-per-node=4\nsrun -O -n 16 ./app", ""),
    ("", "#SBATCH -N2 --ntasks-per-node=4 --exclusive\nsrun -n 16 ./app", "warning launcher/too-many-tasks"),
    ("", "#SBATCH -n 4\nmpirun -np 8 ./app", "warning launcher/too-many-tasks"),
    (
        "",
        "#PBS -l select=2\nN=$(wc -l <$PBS_NODEFILE)\nmpiexec -n $((N * 8)) --ppn 4 ./app",
        "error launcher/too-many-tasks",
    ),
    ("", "#PBS -l select=2\nN=$(wc -l <$PBS_NODEFILE)\nmpiexec -n $((N * 4)) --ppn 4 ./app", ""),
    ("", "#flux: -n 4\nflux run -n 8 ./app", "error launcher/too-many-tasks"),
    ("", "#flux: -N 1\nflux run -n 8 ./app", ""),
    ("", "#SBATCH -N 1\nsrun -n 4096 ./app", "warning launcher/too-many-cores"),
    ("", "#SBATCH -n 4 -c 2\nsrun -c 4 ./app", "error launcher/too-many-cores"),
    ("--site lumi", "#SBATCH -p standard-g -N 1 --ntasks-per-node=8 -c 8\nsrun ./app", "error launcher/too-many-cores"),
    ("--site lumi", "#SBATCH -p standard-g -N 1 --ntasks-per-node=8 -c 7\nsrun ./app", ""),
    ("--site lumi", "#SBATCH -p standard -N 1 --ntasks-per-node=8 -c 16\nsrun ./app", ""),
    ("--site frontier", "#SBATCH -N 2\nsrun -n 16 -c 8 ./app", "error launcher/too-many-cores"),
    ("--site frontier", "#SBATCH -N 2 --threads-per-core=2\nsrun -n 16 -c 14 ./app", ""),
    ("--site frontier", "#SBATCH -N 2 --gpus-per-node=9\nsrun ./app", "error launcher/too-many-gpus"),
    ("--site frontier", "#SBATCH -N 2\nsrun -n 32 --gpus-per-task=1 ./app", "error launcher/too-many-gpus"),
    ("--site lumi", "#SBATCH -p standard --gres=gpu:1\nsrun ./app", "error launcher/too-many-gpus"),
    ("", "#SBATCH -N 1 -n 8 --gres=gpu:a100:4\nsrun --gpus-per-task=1 ./app", "error launcher/too-many-gpus"),
    ("", "#SBATCH -N 2 -n 8 --gres=gpu:a100:4\nsrun --gpus-per-task=1 ./app", ""),
    ("", "#SBATCH -n 4 -c 7\nexport OMP_NUM_THREADS=8\nsrun ./app", "warning launcher/threads-exceed-cores"),
    ("", "#SBATCH -n 4 -c 7\nexport OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK\nsrun ./app", ""),
    ("", "#SBATCH -n 4\nexport OMP_NUM_THREADS=8\nsrun ./app", "warning launcher/threads-exceed-cores"),
    (
        "",
        "#SBATCH -N 1\nOMP_NUM_THREADS=7 srun --cpu-bind=mask_cpu:0xfe,7e00 ./app",
        "warning launcher/threads-exceed-cores",
    ),
    ("", "#SBATCH -N 1\nOMP_NUM_THREADS=7 srun --cpu-bind=mask_cpu:0xfe,fe00 ./app", ""),
    ("", "#PBS -l select=1\nmpiexec -n 4 -d 8 --env OMP_NUM_THREADS=16 ./app", "warning launcher/threads-exceed-cores"),
    ("", "#SBATCH -N 1\nset -e\n#SBATCH -t 10\nsrun ./app", "warning launcher/directive-ignored"),
    ("", "#SBATCH -N 1\n #SBATCH -t 10\nsrun ./app", "warning launcher/directive-ignored"),
    ("", "# flux: -N 1\nset -e\n# flux: -t 10\nflux run ./app", "error launcher/directive-ignored"),
    (
        "",
        "#SBATCH -N 1\n\n# more\n##SBATCH -N 9\n#S BATCH -q x\ncat >next.sh <<E\n#SBATCH -N 2\nE\necho '\n#SBATCH -N 3'",
        "",
    ),
    ("", "#SBATCH --cpu-per-task=2\nsrun ./app", "warning launcher/directive-mistyped"),
    ("", "#SBATCH --nodes=$N\nsrun ./app", "warning launcher/directive-mistyped"),
    ("", "#SBATCH --part=debug --plugin-option=1\nsrun ./app", ""),
    ("", "#SBATCH --cpus=2\nsrun ./app", "warning launcher/directive-mistyped"),
    ("", "#SBATCH -time 10\nsrun ./app", "warning launcher/directive-mistyped"),
    ("", "#SBATCH --time=1h\nsrun ./app", "error launcher/directive-mistyped"),
    ("", "#SBATCH nodes=1\nsrun ./app", "error launcher/directive-mistyped"),
    ("", "#SBATCH -A [your project]\nsrun ./app", "warning launcher/directive-mistyped"),
    ("", "#SBATCH -N2#it's two\nsrun -N 3 ./app", "error launcher/too-many-nodes"),
    ("", "#SBATCH -N 2-8:2\nsrun -N 4 ./app", ""),
    ("", "#SBATCH -N 1 --gpus=a100:2,v100:1\nsrun --gpus=3 ./app", ""),
    ("", "#SBATCH -n 2 --overcommit\nsrun -n 4 ./app", ""),
    ("", "#SBATCH -n 4\nexport SRUN_CPUS_PER_TASK=8 OMP_NUM_THREADS=8\nsrun -n 1 ./app", ""),
    ("", "#SBATCH -n 4 --exclusive -c 1\nexport SLURM_CPU_BIND=none OMP_NUM_THREADS=8\nsrun ./app", ""),
    ("", "#SBATCH -n 1 --tres-per-task=cpu=2\nsrun -c $SLURM_CPUS_PER_TASK ./app", ""),
    ("", "#SBATCH -n 1 -d afterok:7\nsrun ./staged", "warning launcher/missing-program"),
    (
        "--site lumi",
        "#SBATCH -p standard-g -N 1\n#SBATCH HetJob\n#SBATCH -p standard -N 1\nsrun --het-group=0 --gpus-per-node=8 ./app",
        "",
    ),
    ("", "set -e\n# flux: -N 1\n#\n# flux: -t 10\nflux run -N=1 ./app; flux submit --cc=1-2 ./app{cc}", ""),
    ("", "#flux: -N 1\n##flux: -t 10\nflux run ./app", "error launcher/directive-ignored"),
    ("", "#PBS -N job \\\n -l select=1\n#PBS -q debug\nmpiexec -n 8 --ppn 4 ./app", "error launcher/too-many-tasks"),
    ("", "#PBS -l select=1\nmpiexec -n 8 -ppn 4 ./app", "warning launcher/too-many-tasks"),
    ("", "#PBS -l select=1\nmpiexec -n 4 --depth=1 --cpu-bind core --env OMP_NUM_THREADS=2 ./app", ""),
    ("", "#SBATCH -N 1\nmpirun -d -np 1 ./app", ""),
    ("", "#SBATCH -N 1\nddt --connect srun -N 2 ./app", "warning launcher/too-many-nodes"),
    ("", "#SBATCH -N 1\nprofiler -o x -- srun -N 2 ./app", "warning launcher/too-many-nodes"),
    ("", "#SBATCH -N 1\nA=$(case $B in b) echo 1;; esac)\nsrun ./app", ""),
    ("", "#SBATCH -N 1\ncase a in\n  a) srun ./app >results/log ;;\nesac", "error io/missing-output-folder"),
    ("", "#SBATCH -n 1 -c 8\nsrun -n 8 ./app", "warning launcher/too-many-tasks"),
    ("--site frontier", "#SBATCH -N 1 -n 1 -c 56\nmpirun -n 8 ./app", ""),
    ("", "#SBATCH --time=10 (1)\n#SBATCH {extra}\nsrun ./app", ""),
    ("", "mpirun -np $NSLOTS ./app", ""),
    ("", "#SBATCH -N 1\ninstall -d out/a; cd out/a", ""),
    ("", "#SBATCH -N 1\ncp --target-directory=bin app job.sh; srun bin/app", ""),
    ("", "#SBATCH -N 1\nftn -openmp a.f90; srun ./a.out", ""),
    ("", "#SBATCH -N 1\nmkdir run; echo 'exec $*' >run/wrap; chmod -R +x run\nsrun run/wrap ./app", ""),
    ("", "#SBATCH -N 1\nmkdir new old; cp app new; rmdir old; mv new old; srun old/app", ""),
    ("", "#SBATCH -N 1\ncat <<EOF > \"in.$(echo \"$X\" | tr -d '(')\"\nx\nEOF\nsrun ./app", ""),
    ("", "#SBATCH -N 1\nrm -f *\ncd bin", ""),
    ("", "#SBATCH -N 1\ncp app wrap; echo 'exec $*' >>wrap\nsrun ./wrap ./app", ""),
    ("", "#SBATCH -N 1\nif true; then\nsrun ./app", "warning launcher/script-syntax"),
    ("", "#SBATCH -A <project>\nexport A=<your id>\nsrun -n {{ n }} @PROGRAM@ ./nosuch\nselect x in a; do :; done", ""),
    ("", "#SBATCH -N 1\nsrun numactl -m 0 rocprof --stats ./apps", "error launcher/missing-program"),
    ("", "#SBATCH -N 1\nsrun app; srun --plugin-option value ./app; srun $(tool) input", ""),
    ("", "#SBATCH -N 1\nmake; srun ./built", ""),
    ("", "#SBATCH -N 1\ncc x.c -o built; mkdir run; cp app run; cd run; srun ../built; srun ./app", ""),
    ("", "#SBATCH -N 1\nsrun -c $SLURM_CPUS_PER_TASK ./app", "warning launcher/count-missing"),
    ("", "#SBATCH -N 1\nsrun $PROGRAM input; srun $OPTIONS ./app $MORE", ""),
    ("", "#SBATCH -N 1\ncd $SCRATCH; srun ./staged; srun $TMPDIR/staged", ""),
    ("--site lumi", "#SBATCH -p newer -N 1 --gpus-per-node=16\nsrun ./app", "warning launcher/too-many-gpus"),
    ("", "#SBATCH -N 1\nsrun ./nosuch $UNSET", "error launcher/missing-program"),
    ("", "#SBATCH -N 1\nRUN=$SCRATCH/case-1\ncd $RUN", "warning io/missing-working-folder"),
    ("", "#SBATCH -N 1\ngit describe; tar czf a.tgz in\nsrun ./nosuch", "error launcher/missing-program"),
    (
        "",
        "#SBATCH -N 1\ncd $(mktemp -d); echo 'exec $*' >wrap; chmod +x wrap\nsrun ./wrap $LAB/nosuch",
        "warning launcher/missing-program",
    ),
    ("", "#SBATCH -N 1\nexport PATH=$LAB/bin\nmpiexec ./app", "error launcher/missing-program"),
    ("", "#SBATCH -N 1\nsrun $TOP/bin/app", "warning launcher/missing-program"),
    ("", "#SBATCH -N 1\nsrun --container-image=x /in/image", ""),
    ("", "#PBS -l select=1\nmpiexec ./app : -n 2 ./apps", "error launcher/missing-program"),
    ("", "#SBATCH -N 1\necho 'exec $*' >wrap\nsrun ./wrap ./app", "error launcher/cannot-execute"),
    ("", "#SBATCH -N 1\necho 'exec $*' >wrap\nsrun bash wrap ./app", ""),
    ("", "#SBATCH -N 1\nsrun ./app >results/$SLURM_JOB_ID.log", "error io/missing-output-folder"),
    ("", "#SBATCH -N 1\n[ -d results ] || mkdir results\nsrun ./app >results/log 2>/dev/null", ""),
    ("", "#flux: --output=logs/{{id}}.out\nmkdir logs", "error io/missing-output-folder"),
    ("", "#flux: --output=bin/{{id}}.out\nflux run ./app", ""),
    ("", "#SBATCH -N 1\ncd bim || exit 1", "error io/missing-working-folder"),
    ("", "#SBATCH -N 1\ncd bim 2>/dev/null || cd bin\ncd /scratch/$SLURM_JOB_ID", ""),
    ("", "#SBATCH -N 1\nsource env.sh\nsrun tool", "warning io/missing-sourced-file"),
    ("", "#SBATCH -N 1\n[ -f env.sh ] && source env.sh", ""),
    (
        "",
        "export LD_LIBRARY_PATH=/a\nexport LD_LIBRARY_PATH=$CRAY_LD_LIBRARY_PATH:/b",
        "warning loader/library-path-overwritten",
    ),
    (
        "",
        "export LD_LIBRARY_PATH=/a\nOLD=$LD_LIBRARY_PATH\nLD_LIBRARY_PATH=\"/b:${LD_LIBRARY_PATH}\"\nLD_LIBRARY_PATH=$OLD",
        "",
    ),
    ("", "#SBATCH -N 1\nsrun -N 2 ./app # hpcdoctor: ignore launcher/too-many-nodes, we submit with -N", ""),
    ("", "#SBATCH -N 1\n# hpcdoctor: ignore launcher\nsrun -N 2 ./nosuch", ""),
    ("", "#SBATCH -N 1\nsrun -N 2 ./app # hpcdoctor: ignore launcher/too-many-gpus", "error launcher/too-many-nodes"),
    ("", "#SBATCH -N 1\nA=$(case b in b) echo 2;; esac)\nsrun -N $A ./app", "error launcher/too-many-nodes"),
    ("", "#SBATCH -N 1\nsrun -n 1 \\ \n  ./app", "warning launcher/continuation-broken"),
    ("", "#SBATCH -N 1\nsrun ./app \\  # one\n  --two", "warning launcher/continuation-broken"),
    ("", "#SBATCH -N 1\nsrun ./app \\\n#  --one \\\n  --two", "warning launcher/continuation-broken"),
    ("", "#SBATCH -N 1\nsrun ./app \\\n  --one\n  --two", "warning launcher/continuation-broken"),
    ("", "#SBATCH -N 1\ncut -f1 -d\\ \nsrun ./app \\\n  -a \\ \n\nA=(\n -b\n)\ncase a in\n -h) ;;\nesac", ""),
    ("", "#SBATCH -N 1\n# srun ./app \\\n  --one\nsrun ./app {{ more }}\n  --two", ""),
    ("", "#SBATCH -N 1\nSIZE = 4", "warning launcher/assignment-spaced"),
    ("", "#SBATCH -N 1\nexport SIZE =$((2 * 2))", "warning launcher/assignment-spaced"),
    ("", "#SBATCH -N 1\necho = a; say() { :; }; say = b; banner =====; expr = 1; cat <<E\nA = 1\nE", ""),
    ("", "#SBATCH -N 1\n#BATCH --time=5\nsrun ./app", "warning launcher/directive-ignored"),
    ("", "#SBATCH -N 1\n#SBACTH -t 5\nsrun ./app", "warning launcher/directive-ignored"),
    ("", "#SBATCH -N 1\n#BATCH -N 2\n#xSBATCH -t 5\n# SBATCH -t 5\n#sbatch -t 5 job.sh\nsrun ./app", ""),
    ("", "#SBATCH -A\n#SBATCH -N 1\nsrun ./app", "warning launcher/directive-mistyped"),
    ("", "#SBATCH -A\n#SBATCH mine\n#SBATCH --mail-user= --exclusive\nsrun ./app", ""),
    ("", "#SBATCH --nodes=two\nsrun ./app", "warning launcher/directive-mistyped"),
    ("", "#SBATCH --mem=1G\n#SBATCH --mem-per-cpu=1G\nsrun ./app", "error launcher/directive-mistyped"),
    ("", "#SBATCH --mem=1G\n#SBATCH --mem=2G\nsrun ./app", ""),
    ("", "#SBATCH -N {nodes}\n{more}\n#SBATCH -p { queue }\ncd {top}\nOMP_NUM_THREADS={n:d} srun ./app", ""),
    ("", "#SBATCH -n %(tasks)d\nTOP=%(top)s\ncd $TOP; srun -c %(cpus)02d ./app", ""),
    ("", "#SBATCH -N !NODES -n #TASKS# -A @WHO\nsrun -n #TASKS# -c !CPUS @WHERE/app", ""),
    ("", "#SBATCH -J <%= job.name %>\n<%\nn = f(1)\n%>\n#SBATCH -N 1\nsrun -n <%= n %> ./app", ""),
    ("", "#SBATCH -N 1\nA=</where/it/is>\nB=<this, or that>\nsource <<your own folder>>/activate", ""),
    ("", "#SBATCH -N 1\n{% set\n  size = 2\n%}\n{# where\n  a = 1\n#}\nsrun ./app", ""),
    ("", "#SBATCH -N %NODES% -n __tasks__ --mem=<as you like>G\nsrun -N %NODES% -n __tasks__ -c ${{CPUS}} ./app", ""),
    ("", "#SBATCH -N 1\nsrun nvidia-cuda-mps-control -d", ""),
    ("", "#SBATCH -N 1\ncd {top}", "error io/missing-working-folder"),
    ("", "#SBATCH -N 1\nsrun ./app\n~", "warning launcher/cannot-execute"),
    ("", "#SBATCH -N 1\nsrun bash -c 'cd /nvme0/work'; cd /lscratch_tmp/a", ""),
    ("", "#SBATCH -N 1\necho 'nodetool; exec $*' >wrap\nsrun bash wrap ./app", "warning launcher/missing-program"),
    ("", "#SBATCH -N 1\necho 'exec $*' >wrap\nsrun bash wrap nosuch", "error launcher/missing-program"),
    ("", "#SBATCH -N 1\nsingularity exec $IMAGES/a.sif true", "warning container/image-missing"),
    ("", "export LD_LIBRARY_PATH=/a\nsbcast --send-libs app /tmp/app\nexport LD_LIBRARY_PATH=/tmp/app_libs", ""),
    (
        "",
        "#SBATCH -N 1\nwhile :; do ./app; ./app; ./app; ./app; squeue || break; done\nsrun -N 2 ./app",
        "error launcher/too-many-nodes",
    ),
    (
        "",
        "#SBATCH -N 1\nfor a in {1..999}; do for b in {1..999}; do :; done; mkdir $a; done\ncd 999 || :; srun -N 2 $LAB/app",
        "error launcher/too-many-nodes",
    ),
    ("--site archer2", "#SBATCH -p gpu -N 1 --gpus=8\nsrun ./app", "error launcher/too-many-gpus"),
    ("--site archer2", "#SBATCH -p standard -N 1 --ntasks-per-node=128\nsrun ./app", ""),
];

#[test]
fn each_rule_fires_and_has_near_misses() {
    let (lab, mut wrong) = (cluster(), Vec::new());
    for (options, script, expected) in SCRIPTS {
        let found = alarms(&check_with(&lab, &format!("#!/bin/bash\n{script}\n"), options)).join(", ");
        if found != *expected {
            wrong.push(format!("{script}\n=> {found:?}, not {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_verified_diff_applies_and_leaves_no_alarm() {
    let (lab, mut patched) = (cluster(), 0);
    for (options, script, _) in SCRIPTS.iter().filter(|(.., expected)| !expected.is_empty()) {
        let finding = check_with(&lab, &format!("#!/bin/bash\n{script}\n"), options).findings().remove(0);
        if finding["fixes"][0]["verified"] == true {
            lab.write("fix.diff", checked_diff(&finding));
            let fixed = lab.must("patch -sp0 <fix.diff; bash -n job.sh; cat job.sh");
            assert_eq!(alarms(&check_with(&lab, &fixed, options)), [""; 0], "{fixed}");
            patched += 1;
        }
    }
    assert!(patched >= 20, "{patched}");
}

#[test]
fn a_script_for_another_machine_has_its_absences_unchecked() {
    let lab = Lab::new();
    let script = "#!/bin/bash\n#PBS -l select=1\n#PBS -o logs/out\nmodule load nosuch\ncd /work\n. ./env.sh\nmpiexec ./app >a/b\n";
    let ran = check(&lab, script);
    assert_eq!((ran.status, alarms(&ran)), (Some(0), vec![]));
    assert!(ran.stdout.contains("neither a module system nor PBS"), "{}", ran.stdout);
    assert_eq!(ran.json()["tables"][0]["rows"][0], serde_json::json!(["7", "mpiexec", "./app"]));
    let pair = check(&lab, "module load cce/16.0.1 rocm/5.2.3 craype-accel-amd-gfx90a\n");
    assert_eq!(alarms(&pair), ["warning compiler/cce-rocm-too-old"]);
}

#[test]
fn a_program_behind_an_unknown_tool_gets_warnings() {
    let lab = cluster();
    lab.library("libgone.so", "", "");
    lab.program("user", "int main() {}", "-L. -lgone");
    lab.must("cp app bin/profiler");
    assert_eq!(alarms(&check(&lab, "srun profiler --mode 1 ./user\n")), ["warning loader/missing-library"]);
    assert_eq!(alarms(&check(&lab, "srun ./app ./user\n")), [""; 0]);
}

#[test]
fn a_plain_command_gives_its_launch_and_a_command_as_the_fix() {
    let lab = cluster();
    let scene =
        crate::scene([("PATH", lab.path("bin").display().to_string())].into_iter().collect(), lab.root().into());
    let words = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
    let launches =
        hpcdoctor_scripts::launches_of_command(&scene, &words("mpirun -np 2 -x A=1 env B=2 ./app $x")).unwrap();
    let [launch] = &launches[..] else { panic!("{} launches", launches.len()) };
    assert_eq!(launch.launcher.as_ref().unwrap().setting("ntasks"), Some("2"));
    assert_eq!((&launch.wrappers, &launch.words), (&words("env"), &words("./app $x")));
    assert_eq!([launch.scene.env.get("A"), launch.scene.env.get("B")], [Some("1"), Some("2")]);
    let report = hpcdoctor_scripts::check_command(&scene, &words("srun -n 2 ./apq")).unwrap();
    assert_eq!(report.findings[0].fixes[0].command.as_deref(), Some("srun -n 2 ./app"));
}

#[test]
fn pbs_starts_in_the_home_folder() {
    let lab = cluster();
    lab.write("job.sh", "#PBS -l select=1\nmpiexec -n 1 ./app\n");
    let ran = lab.run("PATH=$LAB/bin:$PATH HOME=$LAB/bin hpcdoctor check job.sh --format json");
    assert!(checked_diff(&ran.finding("launcher/missing-program")).contains("+cd \"$PBS_O_WORKDIR\""));
}

#[test]
fn sbatch_starts_a_pbs_script_where_it_is_submitted() {
    let lab = cluster();
    lab.write("job.sh", "#!/bin/bash\n#PBS -l nodes=1\nmpiexec -n 1 ./app\n");
    let ran = lab.run("rm bin/qsub; h=$(which hpcdoctor); PATH=$LAB/bin HOME=$LAB/bin $h check job.sh --format json");
    assert_eq!(alarms(&ran), [""; 0]);
}

#[test]
fn the_submitters_variables_win_over_directives() {
    let lab = cluster();
    lab.write("job.sh", "#!/bin/bash\n#SBATCH -N 1 -p standard --gpus-per-node=8 --export=NONE\nsrun true\n");
    let check = |variables| {
        lab.run(&format!("{variables} PATH=$LAB/bin:$PATH hpcdoctor check job.sh --site lumi --format json"))
    };
    assert_eq!(alarms(&check("")), ["error launcher/missing-program", "error launcher/too-many-gpus"]);
    assert_eq!(alarms(&check("SBATCH_PARTITION=standard-g SLURM_EXPORT_ENV=all")), [""; 0]);
}

#[test]
fn a_submission_has_its_script_and_its_first_components_options() {
    let mut submission =
        hpcdoctor_scripts::Submission::new(&["-e", "b", "--wait", "job.sh", "-o", "c"].map(String::from));
    submission.add_directives("#!/bin/sh\n#SBATCH -o 'a 1'#out\n#SBATCH -e a\n#SBATCH hetjob\n#SBATCH -o d\n");
    assert_eq!(submission.script.as_deref(), Some("job.sh"));
    assert_eq!(["output", "error"].map(|name| submission.setting(name)), [Some("a 1"), Some("b")]);
}

#[test]
fn a_diff_applies_to_a_file_as_it_was_saved() {
    let lab = cluster();
    lab.write("my job.sh", "#!/bin/bash\n#SBATCH -N 1\ntr -d '\r' </dev/null\n:\nsrun ./apq");
    let ran = lab.run("PATH=$LAB/bin:$PATH hpcdoctor check 'my job.sh' --format json");
    lab.write("fix.diff", checked_diff(&ran.finding("launcher/missing-program")));
    assert_eq!(lab.must("patch -stp0 -F0 <fix.diff; tail -1 'my job.sh'"), "srun ./app");
}

#[test]
fn a_size_that_the_log_does_not_complain_of_is_no_cause() {
    let lab = cluster();
    lab.write("job.sh", "#!/bin/bash\n#SBATCH -N 1\nsrun -N 2 ./app\n");
    lab.write("job.out", "srun: error: nid000002: task 1: Segmentation fault\n");
    let ran = lab.run("PATH=$LAB/bin:$PATH hpcdoctor explain job.out --script job.sh --format json");
    assert_eq!(alarms(&ran), ["error application/segfault", "warning launcher/too-many-nodes"]);
}

#[test]
fn a_script_may_be_submitted_from_its_own_folder() {
    let lab = cluster();
    lab.write("job.sh", "#!/bin/sh\n#SBATCH -N 1\nsrun ./app\n");
    let output = lab.must("cd bin; PATH=$PWD:$PATH hpcdoctor check $LAB/job.sh");
    assert!(output.contains("only if it is submitted"), "{output}");
}

#[test]
fn a_fault_in_a_sourced_file_cites_both_files() {
    let lab = cluster();
    lab.write("env.sh", "# settings\r\nexport A=1\r\n");
    let ran = check(&lab, "#!/bin/bash\n#SBATCH -N 1\n. ./env.sh\n");
    let evidence = &ran.finding("launcher/script-crlf")["evidence"];
    assert_eq!([&evidence[0]["path"], &evidence[1]["path"]], ["env.sh", "job.sh"]);
    lab.must(&format!("{}; . ./env.sh; [ $A = 1 ]", ran.checked_fixes("launcher/script-crlf")[0]));
}

#[test]
fn what_stands_before_the_first_line_is_named() {
    let lab = cluster();
    for start in ["\u{feff}#!/bin/bash\n", "\n#!/bin/bash\n", "# My job\n#!/bin/bash\n", ""] {
        let ran = check(&lab, &format!("{start}#SBATCH -N 1\nsrun ./app\n"));
        assert_eq!(alarms(&ran), ["error launcher/script-without-interpreter"]);
        assert_eq!(ran.findings()[0]["fixes"][0]["verified"], true);
    }
}

#[test]
fn csh_is_unchecked_but_for_its_directives() {
    let ran =
        check(&cluster(), "#!/bin/tcsh\n#SBATCH -N 1 -n 9 --ntasks-per-node=8\nif ($?A) then\nsrun ./nosuch\nendif\n");
    assert_eq!(alarms(&ran), ["error launcher/too-many-tasks"]);
    assert!(ran.stdout.contains("tcsh is not followed"));
}

#[test]
fn what_lies_past_a_guard_is_checked_with_warnings() {
    let ran = check(&cluster(), "#!/bin/bash\n#SBATCH -N 1\n[ -f input ] || exit 1\nsrun ./nosuch\n");
    assert_eq!(alarms(&ran), ["warning launcher/missing-program"]);
    assert!(ran.stdout.contains("stops at job.sh:3"));
}

#[test]
fn rm_takes_a_link_to_a_folder_away() {
    let lab = cluster();
    lab.write("job.sh", "#!/bin/bash\n#SBATCH -N 1\nrm -f latest; ln -s new latest; srun latest/tool\n");
    lab.must("mkdir old new; ln -s old latest; cp /bin/true new/tool; PATH=$LAB/bin:$PATH hpcdoctor check job.sh");
}

#[test]
fn a_launch_beyond_the_directives_is_an_error_only_where_slurm_gives_no_more() {
    let lab = cluster();
    let cases = [
        ("PartitionName=big OverSubscribe=EXCLUSIVE\n# Include more.conf", "error"),
        ("PartitionName=DEFAULT Nodes=ALL \\\n OverSubscribe=EXCLUSIVE", "warning"),
        ("JobSubmitPlugins=lua", "warning"),
        ("NodeName=n1 ThreadsPerCore=2", "warning"),
        ("Include more.conf", "warning"),
    ];
    let alarms_under = |settings: &str, script: &str| {
        lab.write("slurm.conf", settings);
        alarms(&check(&lab, &format!("#!/bin/bash\n#SBATCH -p small -n 1\n{script}\n")))
    };
    for (more, severity) in cases {
        let found = alarms_under(&format!("{}{more}\n", crate::SINGLE_CPUS), "srun -c 4 ./app");
        assert_eq!(found, [format!("{severity} launcher/too-many-cores")], "{more}");
    }
    assert_eq!(alarms_under("", "srun -c 4 ./app"), ["warning launcher/too-many-cores"]);
    assert_eq!(alarms_under("", "export OMP_NUM_THREADS=4; srun ./app; ./app"), [""; 0]);
}
