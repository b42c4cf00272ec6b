//! No script, however odd, crashes the check or keeps it busy.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::cluster;

#[test]
fn endless_and_deep_scripts_end_quickly() {
    let nested = |open: &str, close: &str, depth| format!("{}echo x{}", open.repeat(depth), close.repeat(depth));
    let scripts = [
        "while true; do srun ./app; done".into(),
        "f() { f | f & f; }; f".into(),
        "source job.sh; source job.sh".into(),
        "A=xx; while :; do A=$A$A; B+=($A); export C$((i++))=$A; done".into(),
        "for a in {1..999}; do for b in {1..999}; do [ $(date) ] && mkdir $a.$b && break; done; done".into(),
        "echo {1..99999999999999999999} {a,b}{a,b}{1..9999}{1..9999} ~99999999999999999999 99999999999>x".into(),
        "A=A; echo $((A)) $((1 / 0)) $((2 ** 99999999999)) ${A:9223372036854775807:9} $(seq 1 0 5) /*/*/*/*/*/*".into(),
        "echo {199999999999999999991".into(),
        "cat <<''".into(),
        "eval \"cat <<'' \\\\\"".into(),
        "A=x; for i in {1..16}; do A=$A$A; done; for i in {1..300}; do export V$i=$A; done; while :; do ./app; done"
            .into(),
        "A=x; for i in {1..16}; do A=$A$A; done; while :; do B[i++]=$A; C=${B[@]//x/$A}; done".into(),
        "for i in {1..12}; do PATH=$PATH:$PATH; done; while :; do a; b; c; done".into(),
        format!(": {{{}}}", "{1..9999},".repeat(20_000)),
        format!("{} hpcdoctor", "#".repeat(500_000)),
        "{{a}}".repeat(100_000),
        "cd a;".repeat(100_000),
        format!("srun {}./app", "-z ".repeat(100_000)),
        (0..20_000).map(|n| format!("module load a{n}\n")).collect(),
        (0..10_000).map(|n| format!("f{n}() {{ :; }}; [ $1 ] && g() {{ :; }}\n")).collect(),
        "cat <<'' $( $( ))".into(),
        nested("function f { ", "; }", 50_000),
        nested("while ", "", 100_000),
        nested("{ case a in a) ;; esac; ", "; }", 30_000),
        format!("a[{}]=1", nested("${a[", "]}", 30)),
        format!("cat <<E\n{}\nE", nested("${a:-)", "", 60)),
        "echo $(cat <<'')".into(),
        "env ".repeat(50_000),
        "srun ".repeat(50_000),
        format!("[[ {} a ]]", "! ".repeat(100_000)),
        format!("case $(a) in {} esac", "a) b=1;; ".repeat(20_000)),
        format!("if $(a); then :; {} fi", "elif b; then :; ".repeat(20_000)),
        nested("$(", ")", 19_000),
        nested("$(", ")", 100_000),
        nested("( ", " )", 100_000),
        nested("(", "", 13),
        nested("${a[", "]}", 30),
        nested("'${a:-'\"${a:-", "}\"", 11),
        nested("{ ", "; }", 50_000),
        nested("case a in a) ", "\nesac", 30),
        nested("while $(a); do ", "; done", 35),
    ];
    let lab = cluster();
    for script in scripts {
        lab.write("job.sh", format!("#!/bin/bash\n{script}\n"));
        let ran = lab.run("ulimit -t 20 -v 1000000; hpcdoctor check job.sh");
        assert!(
            matches!(ran.status, Some(0 | 1)) && ran.stderr.is_empty(),
            "{script:.80}: {:?} {:.300}",
            ran.status,
            ran.stderr
        );
    }
    lab.write("job.sh", "#\n".repeat(1 << 20));
    assert!(lab.run("hpcdoctor check job.sh").stderr.contains("limit of 1 MiB"));
    let scene = crate::scene(hpcdoctor_model::Env::default(), lab.root().into());
    let refusal = hpcdoctor_scripts::launches_of_text(&scene, "copy".as_ref(), &lab.read("job.sh")).err().unwrap();
    assert!(refusal.to_string().contains("limit of 1 MiB"));
}

#[test]
fn each_limit_is_named() {
    let scripts = [
        ("for a in {1..999}; do for b in {1..999}; do :; done; done".into(), "too long to follow to its end"),
        (":;".repeat(100_001), "more than 100000 steps"),
        ("f() { f; }; f".into(), "nest too deeply"),
        ("for i in {1..99}; do srun ./app; done".into(), "at most 64 times"),
        ("( ".repeat(300), "nested too deeply"),
        (": $a\n".repeat(20_001), "more than 20000 expansions"),
        (format!("cat <<E {}\nE", "a ".repeat(9000)), "more than 16384 bytes follow"),
        ("#SBATCH -n 1\n".repeat(1001), "more than 1000"),
        (format!("srun ./{}app", "a/".repeat(70)), "more than 64 parts"),
        ("for i in {1..9}; do PATH=$PATH:$PATH; done; srun nosuch".into(), "more than 500 folders"),
        ("A=x; for i in {1..18}; do A=$A$A; done; srun ./$A".into(), "a value is too long"),
        ("srun ./app{1..10001}".into(), "brace expansion is too large"),
    ];
    let lab = cluster();
    for (script, limit) in scripts {
        lab.write("job.sh", format!("#!/bin/bash\n{script}\n"));
        let ran = lab.run("ulimit -v 1000000; PATH=$LAB/bin:$PATH hpcdoctor check job.sh --format json");
        assert!(ran.json()["unchecked"].to_string().contains(limit), "{script:.80}: {:.2000}", ran.stdout);
    }
}

#[test]
fn scripts_with_pieces_moved_about_are_followed() {
    let corpus = include_str!("followed.txt").replace("module", "mod")
        + "#SBATCH -N é --gres=gpu:\nflux run -é\nmpiexec -x\n<a>{{";
    let characters: Vec<char> = corpus.chars().collect();
    let pieces = prop::collection::vec((0..characters.len(), 1..200usize), 1..6);
    let config = Config {
        cases: 6,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let lab = cluster();
    let outcome = TestRunner::new(config).run(&prop::collection::vec(pieces, 100), |scripts| {
        for (index, pieces) in scripts.iter().enumerate() {
            let text = pieces.iter().flat_map(|(start, length)| characters.iter().skip(*start).take(*length));
            lab.write(&format!("jobs/{index}.sh"), text.collect::<String>());
        }
        let ran = lab.run("ulimit -t 60; PATH=$LAB/bin:$PATH hpcdoctor check jobs/*.sh");
        prop_assert!(matches!(ran.status, Some(0 | 1)) && ran.stderr.is_empty(), "{:?} {}", ran.status, ran.stderr);
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{:.2000}", error.to_string()));
}
