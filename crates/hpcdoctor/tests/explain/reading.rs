//! The same failure, however the log was labelled, stored or padded.

use hpcdoctor_lab::{Lab, follow_manual};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{NO_VNI, assert_has, explain, explain_text, first};

const RULE: &str = "fabric/no-vni";

#[track_caller]
fn assert_found_on(ran: &hpcdoctor_lab::Ran, line: u64) {
    let finding = first(ran);
    assert_eq!(
        (finding["rule"].as_str(), finding["evidence"][0]["line"].as_u64()),
        (Some(RULE), Some(line)),
        "{finding:#}"
    );
    assert_eq!((ran.status, ran.rules("error").len()), (Some(1), 1), "{ran:#?}");
}

#[test]
fn labels_colours_and_line_ends_change_nothing() {
    let prefixes =
        ["", "  12: ", "[1,3]<stderr>:", "[rank3]: ", "2025-01-02T03:04:05.1234567Z ", "x1c0s0b0n0 4: ", "      "];
    for prefix in prefixes {
        let colour = |line: &str| line.replace("domain", "\x1b[1;31mdomain\x1b[0m\x1b[K");
        let log = String::from_iter(NO_VNI.lines().map(|line| format!("{prefix}{}\r\n", colour(line))));
        assert_found_on(&explain_text(log), 2);
    }
}

#[test]
fn a_log_copied_from_a_web_page_is_read() {
    assert_found_on(&explain_text(NO_VNI.replace(' ', "\u{a0}").replace("rank(s)", "°")), 2);
}

#[test]
fn progress_bars_holes_and_stray_bytes_are_seen_through() {
    let (start, rest) = NO_VNI.split_once('\n').unwrap();
    let log = [b"\xef\xbb\xbf\xff\xfe", start.as_bytes(), b"\n 10%\r 99%\r", &[0; 600_000], rest.as_bytes()].concat();
    let ran = explain_text(log);
    assert_found_on(&ran, 2);
    assert!(crate::lead(&ran).starts_with("*** FATAL"));
}

#[test]
fn compressed_logs_and_pipes_are_read() {
    let lab = Lab::new();
    lab.write("plain", NO_VNI);
    for packer in ["gzip", "zstd", "xz", "cat"] {
        lab.must(&format!("(echo start | {packer}; {packer} <plain) >log"));
        assert_found_on(&explain(&lab, ""), 3);
        assert_found_on(&lab.run("cat log | hpcdoctor explain --log-only --format json -"), 3);
    }
}

#[test]
fn a_truncated_archive_is_explained_as_far_as_it_goes() {
    let lab = Lab::new();
    lab.write("plain", NO_VNI);
    lab.must("seq 100000 | cat plain - | gzip >whole; head -c 100000 whole >log");
    let ran = explain(&lab, "");
    assert_found_on(&ran, 2);
    assert_has(ran.stderr, "cannot be read after line");
}

#[test]
fn an_archive_that_needs_too_much_memory_is_refused() {
    for packer in ["xz --lzma2=dict=192MiB,mf=hc3", "zstd --long=28"] {
        let ran = Lab::new().run(&format!("seq 9 | {packer} >log; ulimit -v 1000000; hpcdoctor explain log"));
        assert_eq!(ran.status, Some(2));
        assert_has(ran.stderr, "the limit of 128 MiB");
    }
}

#[test]
fn slurmstepd_is_not_a_part_of_the_nodes_name() {
    let ran = explain_text("slurmstepd-nid000001: error: execve(): /a/app: No such file or directory\n");
    assert_eq!(first(&ran)["evidence"][0]["label"], "on nid000001");
}

#[test]
fn the_manual_shows_what_is_printed() {
    let lab = Lab::new();
    let ranks = String::from_iter((0..64).map(|rank| format!("{rank}: cxil_map: write error\n")));
    let ends = "srun: error: nid001234: tasks 0-31: Aborted\nsrun: error: nid001235: tasks 32-63: Aborted\n";
    lab.write("job.out", format!("starting\n{ranks}{ends}srun: Terminating StepId=1.0\n"));
    follow_manual("explain.md", |script| lab.run(script));
}

#[test]
fn a_million_ordinary_lines_hide_nothing() {
    let lab = Lab::new();
    lab.write("case", NO_VNI);
    lab.must("steps() { seq -f 'step %g error: 1.5e-07' 500000; }; (steps; cat case; steps) >log");
    assert_found_on(&explain(&lab, ""), 500_002);
    assert_found_on(&lab.run("cat log | hpcdoctor explain --log-only --format json -"), 500_002);
}

#[test]
fn repeats_on_512_ranks_fold_into_one_finding() {
    let of_ranks = |line: &str| String::from_iter((0..512).map(|rank| format!("{rank:3}: {line}\n")));
    let program = String::from_iter(NO_VNI.lines().take(3).map(of_ranks));
    let launcher =
        (0..4).map(|node| format!("srun: error: nid00{node}: tasks {}-{}: Aborted\n", node * 128, node * 128 + 127));
    let ran = explain_text(program + &String::from_iter(launcher));
    assert_found_on(&ran, 513);
    assert_eq!(first(&ran)["evidence"][0]["label"], "on 512 ranks (0-511) of nid[000-003]");
}

#[test]
fn one_endless_line_takes_little_memory() {
    let lab = Lab::new();
    lab.write("case", NO_VNI.replace('\n', " "));
    lab.must("(head -c 60000000 /dev/zero | tr '\\0' x; cat case) >log");
    let ran = lab.run("cat log | /usr/bin/time -qf %M -o peak hpcdoctor explain --log-only --format json -");
    assert_eq!(first(&ran)["rule"], RULE);
    assert!(lab.read("peak").trim().parse::<u32>().unwrap() < 40_000);
}

#[test]
fn what_is_no_log_is_refused_with_the_next_step() {
    let lab = Lab::new();
    for (argument, advice) in
        [("/bin/ls", "hpcdoctor check"), (".", "is a folder"), ("gone", "No such file"), ("- -", "only once")]
    {
        let ran = lab.run(&format!("hpcdoctor explain {argument}"));
        assert_eq!(ran.status, Some(2));
        assert_has(ran.stderr, advice);
    }
    assert_has(lab.must("hpcdoctor explain /dev/null"), "Nothing in 0 lines");
}

#[test]
fn more_logs_than_open_files_are_read() {
    let lab = Lab::new();
    lab.write("case", NO_VNI);
    lab.must("for rank in {1..40}; do seq 9000 | cat - case >$rank.out; done");
    let ran = lab.run("ulimit -n 16; hpcdoctor explain --log-only --format json *.out");
    assert_found_on(&ran, 9002);
    assert_has(&first(&ran)["evidence"][0]["label"], "in 40 logs");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 24, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_message_is_found_wherever_a_block_ends(offset in 0..400_usize, is_one_line: bool) {
        let padding = if is_one_line { " " } else { "\n" }.repeat((256 << 10) - offset);
        let lines = padding.matches('\n').count() as u64;
        assert_found_on(&explain_text(padding + NO_VNI), lines + 2);
    }

    #[test]
    fn scraps_of_messages_never_crash_it(scraps in prop::collection::vec(prop::sample::select(&SCRAPS[..]), 0..400)) {
        let ran = explain_text([&[b"log\n".as_slice()][..], &scraps].concat().concat());
        prop_assert!(matches!(ran.status, Some(0 | 1)), "{ran:#?}");
    }
}

const SCRAPS: [&[u8]; 30] = [
    b"\n",
    b"\n",
    b"\n",
    b"\r",
    b"\0",
    b"\x1b",
    b"\x1b[",
    b"\x1b]",
    b"\xff",
    "é".as_bytes(),
    b" ",
    b"     ",
    b"12",
    b": ",
    b"[",
    b"]",
    b"  >> 7    ",
    b"CMake Error",
    b":",
    b"Lmod has detected the following error: ",
    b"found in build log",
    b"ValueError: ",
    b"File \"",
    b"Fatal error in PMPI_Wait",
    b"a.c:1:2: error: ",
    b"checking x...",
    b"srun: error: n1: tasks ",
    b"Aborted",
    b"ERROR",
    b"/opt/rocm-6.0",
];
