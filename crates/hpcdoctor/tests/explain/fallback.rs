//! Made-up messages in real forms, which no rule can know.

use crate::{assert_has, explain_text, first};

const ENDED: &str = "srun: error: nid001: task 0: Exited with exit code 1\n";

#[test]
fn an_unknown_failure_is_located_quoted_and_given_a_layer() {
    let cases = [
        ("a.cpp:3:1: error: frob is amiss", 1, "compiler"),
        ("a.f90(7): error #9999: frob is amiss", 1, "compiler"),
        ("\"a.cu\", line 4: error: frob is amiss", 1, "compiler"),
        ("NVFORTRAN-S-9999-frob is amiss (a.f90: 3)", 1, "compiler"),
        ("a.f90:3:4:\n\n    3 | x\n      | 1\nError: frob is amiss at (1)", 5, "compiler"),
        ("ld.lld: error: frob is amiss", 1, "link"),
        ("ninja: error: frob is amiss", 1, "build"),
        ("  >> 12    a.c:1:2: error: frob is am\n           iss", 1, "compiler"),
        ("ERROR in cuFFT call: frob is amiss", 1, "gpu"),
        ("[n1:123:0] wireup.c:9 UCX  ERROR frob is amiss", 1, "fabric"),
        ("srun: error: frob is amiss", 1, "launcher"),
        ("rocprof: ERROR: frob is amiss", 1, "tool"),
        ("ERROR: apptainer: frob is amiss", 1, "container"),
        ("ERROR in netCDF call: frob is amiss", 1, "io"),
        (
            "Traceback (most recent call last):\n  File \"t.py\", line 2, in f\nRuntimeError: cuDNN: frob is amiss",
            3,
            "gpu",
        ),
        ("ERROR: frob is amiss", 1, "application"),
        ("could not go on: frob is amiss", 1, "application"),
    ];
    for (message, line, layer) in cases {
        let ran = explain_text(format!("{message}\n{ENDED}"));
        let finding = first(&ran);
        assert_eq!(
            (finding["evidence"][0]["line"].as_u64(), finding["layer"].as_str()),
            (Some(line), Some(layer)),
            "{finding:#}"
        );
        assert_has(format!("{} {}", finding["title"], finding["explanation"]), "frob is amiss");

        assert_eq!(ran.status, Some(1), "{message}");
    }
}

#[test]
fn the_reason_in_an_error_stack_is_its_last_line() {
    let finding = first(&explain_text(
        "Fatal error in PMPI_Frob: Frob class, error stack:\nPMPI_Frob(12).....: MPI_Frob(comm=0x4) failed\n\
         MPIR_Frob(34).....:\nMPIDI_frob_ep(56).: frob is amiss\n",
    ));
    assert_has(&finding["explanation"], "frob is amiss");
    assert_eq!((finding["layer"].as_str(), finding["evidence"][1]["line"].as_u64()), (Some("mpi"), Some(4)));
}

#[test]
fn open_mpis_boxes_are_one_message() {
    let edge = "-".repeat(74);
    let finding = first(&explain_text(format!(
        "{edge}\nA frob was requested, but it\ncould not be had.\n\n  Host: n1\n{edge}\n{ENDED}"
    )));
    assert_eq!(finding["title"], "A frob was requested, but it could not be had.");
    assert_eq!(finding["layer"], "mpi");
}

#[test]
fn the_applications_own_fault_is_called_that() {
    let finding = first(&explain_text(format!("ERROR: the mesh has a hole\n{ENDED}")));
    assert_has(&finding["explanation"], "not recognised");
    assert_has(&finding["explanation"], "application's own");
}

#[test]
fn what_a_script_misses_after_a_crash_is_not_the_cause() {
    let ran =
        explain_text(format!("ERROR: frob is amiss\n{ENDED}mv: cannot stat 'out.h5': No such file or directory\n"));
    assert_has(&first(&ran)["title"], "frob is amiss");
}

#[test]
fn alarming_words_in_a_healthy_log_are_no_error() {
    let logs = [
        "max error: 4.4e-06\nError norm = 0.001\nERROR: 0\n0 tests failed",
        "gcc -Werror -Wfatal-errors -c error.c -o error.o\n+ echo 'FATAL ERROR: none'",
        "a.c:1:2: error: frob\nmake: [Makefile:3: a.o] Error 1 (ignored)",
        "ERROR: fetch failed with exit code 7, retrying\nfetched",
        "1: terminate called after throwing an instance of 'Frob'\n1/1 Test #1: throws ... Passed\n100% tests passed, 0 tests failed out of 1",
        "Exception ignored in: <function Frob.__del__>\nTraceback (most recent call last):\n  File \"t.py\", line 2, in f\nFrobError: late",
        "    3 |   abort(\"FATAL ERROR: Assertion failed\");\n      |   ^~~~~",
    ];
    for log in logs {
        let ran = explain_text(log);
        assert_eq!(ran.status, Some(0), "{log}\n{}", ran.stdout);
    }
}

#[test]
fn a_bare_error_number_leads_to_the_rule_for_its_meaning() {
    for (message, rule) in [
        ("Cuda driver error 209 in call at file 'k.h' in line 3.", "gpu/no-kernel-image"),
        ("GPU error: cudaMalloc returned 2 at a.cu:3", "gpu/out-of-memory"),
        ("frob: write failed, errno = 122", "io/quota"),
    ] {
        assert_eq!(first(&explain_text(format!("{message}\n{ENDED}")))["rule"], rule);
    }
}

#[test]
fn a_general_rule_names_what_the_message_names() {
    let finding = first(&explain_text("Fatal Error: Cannot open module file 'mpi_f08.mod' for reading at (1)\n"));
    assert_has(&finding["explanation"], "mpi_f08.mod");
}

#[test]
fn the_step_at_which_make_stops_tells_the_layer() {
    for (target, layer) in [("a.cpp.o", "compiler"), ("liba.so", "link"), ("all", "build")] {
        let log = format!("error: frob is amiss\nmake: *** [Makefile:3: {target}] Error 1\n");
        assert_eq!(first(&explain_text(log))["layer"], layer);
    }
}

#[test]
fn the_launchers_last_words_do_not_hide_its_error() {
    assert_has(&first(&explain_text(format!("srun: error: Unable to frob\n{ENDED}")))["title"], "Unable to frob");
}

#[test]
fn an_error_framed_in_hashes_is_found_and_a_comment_proves_nothing() {
    let banner = "### FATAL ERROR in the frobnicator\n";
    assert_has(&first(&explain_text(format!("{banner}{ENDED}")))["title"], "frobnicator");
    assert_eq!(explain_text("# the solver exits with exit code 3 on a FATAL ERROR\nsolved\n").status, Some(0));
}

#[test]
fn a_librarys_failure_goes_before_the_crash_that_follows_it() {
    let crash = "free(): double free detected in tcache 2\n";
    assert_eq!(first(&explain_text(format!("ofi: could not frob\n{crash}")))["layer"], "fabric");
    assert_eq!(first(&explain_text(format!("WARNING: ofi: could not frob\n{crash}")))["layer"], "application");
}

#[test]
fn the_exception_that_reports_a_network_fault_is_not_its_cause() {
    let log = "NCCL WARN NET/IB : Got completion with status=12\nterminate called after throwing an instance of 'E'\n";
    assert_eq!(first(&explain_text(log))["rule"], "fabric/retries-exceeded");
}

#[test]
fn a_crash_belongs_to_the_library_of_its_innermost_frame() {
    for (library, rule) in [("libmpi.so.12", "mpi/crash-inside"), ("libmine.so", "application/segfault")] {
        let frames =
            format!("[ 0] /lib/libc.so.6(+0x1)[0x1]\n[ 1] /lib/{library}(f+0x2)[0x2]\n[ 2] libpapi.so(+0x3)[0x3]");
        assert_eq!(first(&explain_text(format!("Signal: Segmentation fault (11)\n{frames}\n")))["rule"], rule);
    }
}

#[test]
fn a_probe_that_stops_make_is_a_failure() {
    let log = "conftest.c:1:2: error: frob is amiss\nmake: *** [Makefile:3: check] Error 1\n";
    assert_eq!(explain_text(log).rules("error"), ["compiler/source-error"]);
}

#[test]
fn a_scripts_grumbles_do_not_explain_a_later_failure() {
    for grumble in ["job.sh: line 2: nvidia-smi: command not found", "fatal: not a git repository: .git"] {
        let log = format!("{grumble}\nstep 1\nmesh read\nsolver ready\nSegmentation fault (core dumped)\n");
        assert_eq!(first(&explain_text(log))["rule"], "application/segfault");
    }
}

#[test]
fn what_a_run_outlived_by_far_is_not_its_cause() {
    let steps = String::from_iter((0..600).map(|step| format!("step {step}\n")));
    for early in ["job.sh: line 2: frob: command not found", "cat: /sys/a/b: Permission denied"] {
        let log = format!("{early}\n{steps}Segmentation fault (core dumped)\n");
        assert_eq!(first(&explain_text(log))["rule"], "application/segfault");
    }
}

const SPACK_FAILED: &str = "==> Error: ProcessError: Command exited with status 2:\n";

#[test]
fn spacks_excerpt_does_not_undo_its_failure() {
    let ran = explain_text(format!(
        "{SPACK_FAILED}1 warning found in build log:\n     61    config.status: creating Makefile\n"
    ));
    assert_eq!(ran.status, Some(1));
}

#[test]
fn an_unknown_failure_under_spack_is_the_builds() {
    assert_eq!(first(&explain_text(format!("frob: error: it is amiss\n{SPACK_FAILED}")))["layer"], "build");
    let ran = explain_text(format!("==> Warning: Missing a source id for frob\n{SPACK_FAILED}"));
    assert_has(crate::lead(&ran), "ProcessError");
}

#[test]
fn an_ignored_error_in_the_last_step_is_a_warning() {
    let ran = explain_text("ld: cannot find -lfrob\nmake: [app] Error 1 (ignored)\n");
    assert_eq!(ran.rules("warning"), ["link/library-not-found"]);
}

#[test]
fn make_ignores_every_error_of_a_step_and_none_of_an_earlier_one() {
    let errors = String::from_iter((0..150).map(|n| format!("a.c:{n}: undefined reference to `nc_get_{n}'\n")));
    let later = String::from_iter(('a'..='z').map(|name| format!("cc -c {name}.c\n")));
    let ignored =
        format!("{errors}collect2: error: ld returned 1 exit status\nmake: [tool] Error 1 (ignored)\n{later}");
    assert_eq!(explain_text(&ignored).status, Some(0));
    let ran = explain_text(format!("{ignored}---> Problems building executables, look for errors in the build log\n"));
    assert_eq!(ran.rules("error"), ["link/netcdf-not-linked"]);
    let ran = explain_text(format!("ld: cannot find -lfrob\nmake: *** [app] Error 1\n{ignored}"));
    assert_eq!(ran.rules("error"), ["link/library-not-found"]);
}
