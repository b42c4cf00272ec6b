//! With C-Vise, without it, and stopped half way.

use crate::{assert_reproduces, lab_with, reduce};

const PLACE: &str = "in emit_move_insn, at expr.cc";

#[test]
fn cvise_goes_further_and_an_interrupt_keeps_its_best_and_leaves_no_child() {
    let lab = lab_with("task.c");
    let ran = lab.run(
        "set -m; TMPDIR=$LAB/tmp hpcdoctor reduce --time-limit 3m --format json -- gcc -fopenmp -c task.c 2>log &
        until grep -qs C-Vise log || ! kill -0 $!; do sleep 0.1; done
        size=$(wc -c <task-crash/crash.c)
        while [ $(wc -c <task-crash/crash.c) -ge $size ] && kill -0 $!; do sleep 0.1; done
        kill -INT $!; wait $!",
    );
    assert_eq!(ran.json()["reduction"]["end"], "interrupted", "{ran:#?}");
    assert_eq!(lab.run("sleep 0.5; ls -l /proc/*/cwd 2>/dev/null | grep $LAB/tmp; ls -A tmp").stdout, "");
    assert_eq!(
        lab.must("ls -A task-crash | xargs"),
        "REPORT.md compiler-output.txt compiler-version.txt crash.c reproduce.sh\n"
    );
    assert_reproduces(&lab, "task-crash", PLACE);
}

#[test]
fn without_cvise_it_does_the_rest_and_says_how_to_get_it() {
    let lab = lab_with("task.c");
    lab.must("mkdir bin; ln -s /usr/bin/{gcc,as} $(command -v hpcdoctor) bin");
    let ran = lab.run("PATH=$LAB/bin hpcdoctor reduce --format json -- gcc -fopenmp -c task.c");
    assert!(ran.json()["unchecked"][0]["why"].as_str().unwrap().contains("github.com/marxin/cvise"), "{ran:#?}");
    assert!(lab.read("task-crash/crash.c").lines().count() < 10);
    assert_reproduces(&lab, "task-crash", PLACE);
}

#[test]
fn the_time_limit_ends_a_compiler_that_hangs_and_keeps_the_best() {
    let lab = lab_with("task.c");
    lab.write("cc", "#!/bin/sh\ngrep -qs printf crash.c || [ ! -e crash.c ] || sleep 600\nexec gcc \"$@\"\n");
    lab.must("chmod +x cc");
    let ran = reduce(&lab, "--time-limit 8s -- ./cc -fopenmp -c task.c");
    assert_eq!(ran.json()["reduction"]["end"], "out-of-time");
    assert!(lab.run("gcc -fopenmp -c task-crash/crash.c").stderr.contains(PLACE));
    assert_eq!(lab.run("sleep 0.5; ls -l /proc/*/cwd 2>/dev/null | grep $LAB/tmp").stdout, "");
}

#[test]
fn under_nohup_a_hang_up_does_not_stop_it() {
    let lab = lab_with("task.c");
    lab.write("cc", "#!/bin/sh\nkill -HUP $(cat $LAB/pid)\nexec gcc \"$@\"\n");
    let ran = lab.run(
        "chmod +x cc; echo $$ >pid; exec nohup hpcdoctor reduce --no-cvise --format json -- ./cc -fopenmp -c task.c",
    );
    assert!(ran.json()["reduction"]["lines"].as_u64().unwrap() < 10, "{ran:#?}");
}
