//! `run` leaves the job as it would be alone, whatever happens to `run` itself.

use hpcdoctor_lab::{Cluster, Lab};

use crate::{assert_has, lab_with_versions};

/// Prints the number of each signal that it gets, until there is a file `stop`.
const COUNTER: &str = r#"
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
void note(int number) { char line[] = {'0' + number / 10, '0' + number % 10, '\n'}; write(1, line, 3); }
int main(void) {
    int numbers[] = {SIGHUP, SIGINT, SIGUSR1, SIGTERM, 40};
    for (int i = 0; i < 5; i++) signal(numbers[i], note);
    fclose(fopen("ready", "w"));
    while (access("stop", F_OK)) usleep(5000);
}"#;
const AWAIT: &str =
    "await() { for _ in {1..3000}; do eval \"$1\" && return; sleep .01; done; echo \"never: $1\"; exit 1; }";

#[test]
fn input_output_and_status_pass_untouched() {
    let lab = Lab::new();
    lab.must("head -c 20M /dev/urandom >in; hpcdoctor run -- tee /dev/stderr <in 2>err | cmp - in; cmp in err");
    let ran = lab.run("hpcdoctor run -- bash -c 'printf a; exit 42'");
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(42), "a"));
    let alternating = "bash -c 'for i in {1..500}; do echo $i; echo $i >&2; done' 2>&1";
    assert_eq!(lab.must(&format!("hpcdoctor run -- {alternating}")), lab.must(alternating));
    lab.must("test \"$(hpcdoctor run printf '%s|' -v --format $'\\xff')\" = $'-v|--format|\\xff|'");
    assert_eq!(lab.run("hpcdoctor run -- ./nothing").status, Some(127));
    assert_eq!(lab.run("hpcdoctor run -- ./in").status, Some(126));
}

#[test]
fn the_command_inherits_what_it_would_alone() {
    let lab = Lab::new();
    for look in ["env --list-signal-handling true 2>&1", "ls /proc/self/fd", "env -u _"] {
        let with = |wrapper| lab.must(&format!("trap '' HUP PIPE; exec 9</dev/null; {wrapper} {look}; true"));
        assert_eq!(with("hpcdoctor run --"), with(""));
        assert_eq!(with("PMI_RANK=1 hpcdoctor run --"), with("PMI_RANK=1"));
    }
}

#[test]
fn death_by_a_signal_is_passed_on_and_explained() {
    let lab = Lab::new();
    lab.program("crash", "int main(void) { return *(volatile int *)0; }", "");
    let ran = lab.run("exec hpcdoctor run -- ./crash");
    assert_eq!(ran.status, None);
    assert_has(&ran.stderr, &["application/segfault", "died of signal 11"]);
    let ran = lab.run("hpcdoctor run -- yes | head -1; echo ${PIPESTATUS[0]}");
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("y\n141\n", ""));
}

#[test]
fn each_signal_arrives_once_whoever_it_is_sent_to() {
    let lab = Lab::new();
    lab.program("counter", COUNTER, "");
    let seen = lab.must(&format!(
        "{AWAIT}; set -m; hpcdoctor run -- ./counter >seen & job=$!; await '[ -e ready ]'; count=0
        for signal in HUP INT USR1 40 TERM; do
            for whom in $job -$job \"$job $(pgrep -P $job)\"; do
                kill -$signal -- $whom; count=$((count + 1)); await '[ $(wc -l <seen) -ge $count ]'; sleep .3
            done
        done
        touch stop; wait $job; uniq -c seen | xargs"
    ));
    assert_eq!(seen, "3 01 3 02 3 10 3 40 3 15\n");
}

#[test]
fn a_reader_that_has_stalled_does_not_keep_a_terminated_job_alive() {
    let ended = Lab::new().must(&format!(
        "{AWAIT}; mkfifo out; exec 3<>out; hpcdoctor run -- sh -c 'seq 30000; touch ready; exec sleep 600' &>out &
        await '[ -e ready ]'; kill $!; await \"! kill -0 $! 2>&-\"; wait $! || echo $?"
    ));
    assert_eq!(ended, "143\n");
}

#[test]
fn a_command_whose_output_never_got_out_has_not_succeeded() {
    let ended = Lab::new().must(&format!(
        "{AWAIT}; mkfifo out; exec 3<>out; hpcdoctor run -- sh -c 'seq 30000; echo $$ >pid' &>out &
        await '[ -s pid ] && ! kill -0 $(<pid) 2>&-'; kill $!; await \"! kill -0 $! 2>&-\"; wait $! || echo $?"
    ));
    assert_eq!(ended, "1\n");
}

#[test]
fn a_terminal_stays_a_terminal() {
    let lab = Lab::new();
    lab.write(
        "job",
        "[ -t 0 -a -t 1 -a -t 2 ] && stty size <&1; read -r word; echo \"got $word\"; echo 'Bus error'; exit 1",
    );
    let on_terminal =
        |command: &str| format!("script -qec 'stty rows 31 cols 97; exec hpcdoctor run -- {command}' /dev/null");
    let ran = lab.run(&format!("echo typed | {}", on_terminal("bash job")));
    assert_eq!(ran.status, Some(1));
    assert_has(&ran.stdout, &["31 97\r\ngot typed\r\n", "application/bus-error"]);

    lab.program("counter", COUNTER, "");
    let keys = format!("{AWAIT}; {{ await '[ -e ready ]'; printf '\\3'; sleep .5; touch stop; }}");
    assert_eq!(lab.must(&format!("{keys} | {}", on_terminal("./counter"))), "^C02\r\n");

    lab.write("curses", "stty -echo <&1; echo; sleep .3; stty -a | grep -ow -- -echo; stty echo <&1");
    assert_has(&lab.must(&on_terminal("bash curses")), &["-echo"]);
}

#[test]
fn a_scanner_that_crashes_or_stalls_leaves_the_output_flowing() {
    for signal in ["KILL", "STOP"] {
        let lab = Lab::new();
        lab.write("job", format!("kill -{signal} $(pgrep -P $PPID -x hpcdoctor-scan) && seq 3000000"));
        let ran = lab.run("set -o pipefail; hpcdoctor run -- bash job | cmp - <(seq 3000000)");
        assert_eq!(ran.status, Some(0), "{ran:#?}");
        assert_has(&ran.stderr, &["not recorded"]);
    }
}

#[test]
fn the_job_starts_though_the_checks_stall() {
    // Opening a FIFO that nobody writes never returns, like opening a file on a dead server.
    let ran = Lab::new().run("mkfifo stalled; timeout 60 hpcdoctor run --strict --snapshot stalled -- echo ran");
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(0), "ran\n"));
    assert_has(&ran.stderr, &["did not finish in 2 s"]);
    let ran = Lab::new().run("echo 'not toml' >hpcdoctor.toml; hpcdoctor run -- echo ran");
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(0), "ran\n"));
}

#[test]
fn a_full_or_read_only_home_costs_only_the_record() {
    for home in ["--size 4096 --tmpfs $LAB/home", "--ro-bind $LAB/home $LAB/home"] {
        let job = "head -c 1M /dev/zero >$HOME/fill 2>&-; hpcdoctor run -- echo ran";
        let ran =
            Lab::new().run(&format!("mkdir home; bwrap --dev-bind / / {home} --setenv HOME $LAB/home bash -c '{job}'"));
        assert_eq!((ran.status, ran.stdout.as_str()), (Some(0), "ran\n"), "{ran:#?}");
        assert_has(&ran.stderr, &["this run is not recorded: cannot write"]);
    }
}

#[test]
fn a_process_that_is_left_behind_neither_holds_up_the_end_nor_loses_its_output() {
    let lab = Lab::new();
    lab.write("job", "(until [ -e ended ]; do sleep .01; done; echo late) & echo early");
    assert_eq!(lab.must("{ hpcdoctor run -- bash job; touch ended; } | cat"), "early\nlate\n");
}

#[test]
fn a_warning_never_blocks_and_an_error_only_with_strict() {
    let lab = lab_with_versions();
    let warned = lab.run("ln -sfn 2.0 sw/default; hpcdoctor run --strict -- ./app");
    assert_eq!((warned.stdout.as_str(), warned.stderr.starts_with("warning[")), ("starting\n", true), "{warned:#?}");
    assert_eq!(lab.run("rm sw/default; hpcdoctor run -- ./app").status, Some(127));
    let stopped = lab.run("hpcdoctor run --strict -- ./app");
    assert_eq!(stopped.status, Some(1));
    assert_has(&stopped.stderr, &["loader/missing-library", "was not started"]);
    assert!(!stopped.stderr.contains("error while loading"));
}

#[test]
fn the_schedulers_notice_in_the_log_names_the_time_limit_while_the_command_still_runs() {
    let lab = Lab::new();
    lab.program("counter", COUNTER, "");
    let notice =
        "slurmstepd-nid000001: error: *** JOB 2 ON nid000001 CANCELLED AT 2027-01-02T14:51:18 DUE TO TIME LIMIT ***";
    lab.must(&format!(
        "{AWAIT}; set -m; hpcdoctor run -- ./counter &>>log & await '[ -e ready ]'
        echo '{notice}' >>log; kill -- -$!; (await 'grep -q launcher/time-limit log') || failed=1
        touch stop; wait $!; test -z \"${{failed:-}}\""
    ));
}

#[test]
fn it_reports_when_slurm_ends_the_job() {
    let cluster = Cluster::new(1);
    cluster.lab.write("step", "echo 'write: Disk quota exceeded'; touch ready; exec sleep 600");
    for launcher in ["srun", ""] {
        // Slurm looks at time limits only twice a minute. A cancellation ends a job by the same steps.
        let job = format!("#!/bin/bash\nSLURM_JOB_END_TIME=$(date +%s) hpcdoctor run -- {launcher} bash step\n");
        cluster.lab.write("job.sh", job);
        let log = cluster.must(&format!(
            "{AWAIT}; rm -f ready; job=$(sbatch --parsable -o log job.sh); await '[ -e ready ]'; sleep .5
            scancel $job; await '[ -z \"$(squeue -h)\" ]'; cat log"
        ));
        assert_has(&log, &["io/quota", "launcher/time-limit", "No good run"]);
    }
}

#[test]
fn output_that_a_full_disk_lost_is_no_success() {
    let status = |script| Lab::new().run(script).status;
    assert_eq!(status("hpcdoctor run -- echo result >/dev/full"), status("/bin/echo result >/dev/full"));
    assert_eq!(status("hpcdoctor run -- sh -c 'echo result; exit 7' >/dev/full"), Some(7));
    assert_eq!(status("hpcdoctor run -- sh -c 'echo result; echo remark >&2' 2>/dev/full"), Some(0));
}
