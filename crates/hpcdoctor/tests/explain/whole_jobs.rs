//! A job's whole output: what its script stepped over, its work, its end and the site's epilogue.

use crate::{assert_has, explain_text, first, lead};

const NO_MODULE: &str = "Lmod has detected the following error: The following module(s) are unknown: \"frob/1.0\"\n";
const NO_COMMAND: &str = "/var/spool/slurmd/job12/slurm_script: line 4: frobstat: command not found\n";
const DENIED: &str = "mkdir: cannot create directory '/opt/frob': Permission denied\n";
const SEGFAULT: &str = "srun: error: n1: task 0: Segmentation fault\n";
const EXITED: &str = "srun: error: n1: task 0: Exited with exit code 1\n";
const CANCELLED: &str = "slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2024-03-01T00:10:00 ***\n";
const TIMED_OUT: &str = "slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2024-03-01T00:10:00 DUE TO TIME LIMIT ***\n";
const EPILOGUE: &str = "Job ID: 12\nCluster: c\nState: COMPLETED (exit code 0)\nNodes: 1\nCores per node: 8\n";

fn steps() -> String {
    String::from_iter((1..10).map(|step| format!("Step: {step} | Loss: 0.{step}\n")))
}

fn traceback(outermost: &str, exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/p/train.py\", line 9, in {outermost}\n    run()\n  \
         File \"/v/lib/python3.11/site-packages/frob/core.py\", line 3, in run\n    raise fault\n{exception}\n"
    )
}

#[track_caller]
fn assert_found(log: String, errors: &[&str], warnings: &[&str]) {
    let ran = explain_text(&log);
    assert_eq!(ran.rules("error"), errors, "{log}");
    assert_eq!(ran.rules("warning"), warnings, "{log}");
}

#[test]
fn a_failed_module_load_is_no_error_once_the_job_has_worked() {
    let steps = steps();
    assert_found(NO_MODULE.into(), &["modules/unknown-module"], &[]);
    assert_found(format!("{NO_MODULE}{steps}"), &[], &["modules/unknown-module"]);
    assert_found(format!("{NO_MODULE}{steps}{EXITED}"), &["launcher/task-exit"], &["modules/unknown-module"]);
    assert_found(
        format!("{NO_MODULE}starting\n{CANCELLED}"),
        &["launcher/cancelled-from-outside"],
        &["modules/unknown-module"],
    );
}

#[test]
fn a_failed_module_load_still_explains_what_is_missed_later() {
    let ran = explain_text(format!("{NO_MODULE}{}{NO_COMMAND}", steps()));
    assert_eq!((first(&ran)["rule"].as_str(), ran.status), (Some("modules/unknown-module"), Some(1)));
}

#[test]
fn greetings_of_ranks_are_no_work() {
    let greetings = String::from_iter((0..16).map(|rank| format!("hello from rank {rank}\n")));
    assert_eq!(first(&explain_text(format!("{NO_MODULE}{greetings}{EXITED}")))["rule"], "modules/unknown-module");
}

#[test]
fn a_slip_in_the_script_does_not_explain_a_later_failure() {
    for slip in [NO_COMMAND, DENIED] {
        assert_has(lead(&explain_text(format!("{slip}{SEGFAULT}"))), "Segmentation");
        let ran = explain_text(format!("{slip}reading mesh\nmesh read\nsolving\nFortran runtime error: Frob\n"));
        assert_has(lead(&ran), "Frob");
        assert_eq!(ran.rules("error").len(), 1);
        assert_eq!(lead(&explain_text(format!("{slip}{EXITED}"))), slip.trim_end());
    }
    let lack = traceback("<module>", "FileNotFoundError: [Errno 2] No such file or directory: 'stats.txt'");
    assert_has(lead(&explain_text(format!("{NO_COMMAND}a\nb\nc\n{lack}"))), "frobstat");
}

#[test]
fn a_quota_that_the_run_survives_is_a_warning() {
    let steps = steps();
    let exception = "OSError: [Errno 122] Disk quota exceeded: '/home/a/log'";
    for quota in ["tee: log: Disk quota exceeded\n".into(), traceback("_bootstrap", exception)] {
        assert_found(format!("{quota}{steps}"), &[], &["io/quota"]);
        assert_found(format!("{quota}{steps}{TIMED_OUT}"), &["launcher/time-limit"], &["io/quota"]);
    }
    assert_found(traceback("<module>", exception) + &steps, &["io/quota"], &[]);
}

#[test]
fn a_death_stands_whatever_the_script_or_the_site_says_next() {
    let deaths =
        [traceback("<module>", "KeyError: 'frob'"), "Segmentation fault (core dumped)\n".into(), TIMED_OUT.into()];
    for death in deaths {
        for after in [EPILOGUE, "Job finished successfully\n"] {
            assert_eq!(explain_text(format!("{death}{after}")).status, Some(1), "{death}{after}");
        }
    }
    assert_eq!(explain_text(traceback("load", "KeyError: 'frob'") + EPILOGUE).status, Some(0));
}

#[test]
fn a_traceback_names_the_last_call_in_the_programs_own_code() {
    assert_has(&first(&explain_text(traceback("<module>", "KeyError: 1")))["explanation"], "called from /p/train.py:9");
}

#[test]
fn what_only_passes_a_failure_on_gives_way() {
    let worker = traceback("<module>", "KeyError: Caught KeyError in DataLoader worker process 0.");
    assert_eq!(lead(&explain_text(worker + &traceback("fetch", "KeyError: 'frob'"))), "KeyError: 'frob'");
    let timeout = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=2, OpType=BROADCAST)";
    let thrown =
        format!("terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  {timeout}\n");
    assert_found(thrown, &["fabric/collective-timeout"], &[]);
    let abort = format!("Permission denied\nExecution terminated because of runtime error\n{EXITED}");
    assert_eq!(lead(&explain_text(abort)), "Permission denied");
}

#[test]
fn a_warning_does_not_explain_a_cancellation() {
    assert_found(
        format!("WARNING: frob initialization failed\n{CANCELLED}"),
        &["launcher/cancelled-from-outside"],
        &[],
    );
    assert_found(format!("ERROR: frob is amiss\n{}{CANCELLED}", steps()), &["launcher/cancelled-from-outside"], &[]);
    assert_found(
        format!("Error in kernel 7 is 1.6e-14 compared to reference\n{CANCELLED}"),
        &["launcher/cancelled-from-outside"],
        &[],
    );
    assert_has(lead(&explain_text(format!("ERROR: frob is amiss\n{CANCELLED}"))), "frob is amiss");
}

#[test]
fn time_stamps_tell_a_hang_from_a_slow_job() {
    let explanation = |start: &str| {
        let steps = String::from_iter((0..6).map(|step| format!("{start}:{step}0,123 - step {step}\n")));
        first(&explain_text(steps + TIMED_OUT))["explanation"].to_string()
    };
    assert_has(explanation("2024-03-01 00:09"), "still printing 10 s before");
    assert_has(explanation("2024-02-29 21:20"), "nothing for the last 2 h 49 min");
    // The program's clock may be two hours behind.
    assert!(!explanation("2024-02-29 22:09").contains("probably hung"));
}

#[test]
fn a_programs_last_words_are_a_failure_without_a_launchers_report() {
    for (line, words) in [
        ("python3: can't open file 'run.py': [Errno 2] No such file or directory", "run.py"),
        ("# UNRECOVERABLE ERROR (ierr=1)", "ierr"),
        (" * [ABORT]    *\n *  \\___/     Frob is amiss.    *", "Frob is amiss"),
    ] {
        let ran = explain_text(format!("{line}\n"));
        assert_eq!(ran.status, Some(1), "{line}");
        assert_has(&first(&ran)["title"], words);
    }
}

#[test]
fn petscs_record_of_configuring_holds_only_probes() {
    let probes =
        format!("Starting configure run at noon\nclang: error: unknown argument '-PIC'\n{}", "x\ny\n".repeat(100));
    assert_found(probes.clone(), &[], &[]);
    let ran = explain_text(probes + "UNABLE to CONFIGURE with GIVEN OPTIONS\nFrob is needed\n");
    assert_has(&first(&ran)["title"], "Frob is needed");
}

#[test]
fn what_a_cancelled_job_says_as_it_dies_is_no_cause() {
    let dying = "BrokenPipeError: [Errno 32] Broken pipe\n";
    assert_found(format!("{CANCELLED}{dying}"), &["launcher/cancelled-from-outside"], &[]);
}

#[test]
fn a_line_that_announces_a_traceback_gives_way_to_it() {
    let log = format!("Fatal error on a.mid:\n{}{EXITED}", traceback("save", "KeyError: 'frob'"));
    assert_eq!(lead(&explain_text(log)), "KeyError: 'frob'");
}

#[test]
fn a_warning_at_start_up_does_not_explain_a_much_later_failure() {
    let warning = "libfabric:1:2::core:core:cuda_gdrcopy_hmem_init():201<warn> gdr_open failed!\n";
    assert_has(lead(&explain_text(format!("{warning}{}{SEGFAULT}", steps().repeat(100)))), "Segmentation");
}

#[test]
fn a_failure_explains_the_time_limit_unless_the_job_worked_on() {
    let failure = "ib_mlx5_log.c:177  Transport retry count exceeded on mlx5_0:1/IB\n";
    assert_eq!(first(&explain_text(format!("{failure}{TIMED_OUT}")))["rule"], "fabric/retries-exceeded");
    assert_eq!(first(&explain_text(format!("{failure}{}{TIMED_OUT}", steps())))["rule"], "launcher/time-limit");
    assert_eq!(first(&explain_text(format!("{TIMED_OUT}{failure}")))["rule"], "launcher/time-limit");
}

#[test]
fn a_script_that_signs_off_did_without_its_module() {
    assert_found(format!("{NO_MODULE}score: 0.7\nDONE\n"), &[], &["modules/unknown-module"]);
    let ran = explain_text(format!("{NO_MODULE}{NO_COMMAND}DONE\n"));
    assert_eq!((first(&ran)["rule"].as_str(), ran.status), (Some("modules/unknown-module"), Some(1)));
}

#[test]
fn the_words_under_a_heading_are_cited_in_its_place() {
    let ran = explain_text("ncclInternalError: Internal check failed.\nLast error:\nfrob is amiss\n");
    assert_has(&first(&ran)["explanation"], "Just after it came: frob is amiss");
}
