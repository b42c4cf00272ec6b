//! `report`, and that nothing leaks.

use hpcdoctor_lab::Lab;

use crate::{assert_has, lab_with_versions};

#[test]
fn planted_secrets_are_in_no_snapshot_record_or_report() {
    let lab = lab_with_versions();
    lab.write(
        "job.out",
        "+ export SLURM_JWT=LEAK01\nfetching https://me:LEAK02@example.org/a?sig=LEAK03\nshared: 77LEAK04\n\
         Authorization: Bearer LEAK05\n+ train --api-key LEAK06x7\nlogin with LEAK06x7 refused\n\
         -----BEGIN RSA PRIVATE KEY-----\nLEAK07\n-----END RSA PRIVATE KEY-----\n\
         RuntimeError: the server refused hub_token=LEAK08 and ghp_LEAK09abcdefghijklmnopqrstuvwxyz0123\n",
    );
    lab.must(
        "export PMI_SHARED_SECRET=77LEAK04 SLURM_JWT=LEAK10 FI_CXI_COLL_MCAST_TOKEN=LEAK11 MPICH_LICENCE=LEAK12 \
            https_proxy=http://a:LEAK13@proxy NCCL_TOPO_FILE=https://a:LEAK14@host/t OMP_AFFINITY_FORMAT='password=LEAK15'
        job='env HF_TOKEN=LEAK16 OTHER=LEAK17 ./app --token LEAK18 -pLEAK19 LEAK20 --db=pg://a:LEAK21@h --steps 50'
        hpcdoctor snapshot app -o taken.json; hpcdoctor run -- $job
        ln -sfn 2.0 sw/default; hpcdoctor run -- $job || true
        hpcdoctor report job.out app || true; hpcdoctor report job.out app --keep-names -o named.md || true",
    );
    let all = lab.must("cat taken.json .local/state/hpcdoctor/runs/*/* {named,hpcdoctor-report}.{md,snapshot.json}");
    assert_eq!(Vec::from_iter(all.match_indices("LEAK").map(|(at, _)| &all[at..at + 6])), [""; 0]);
    assert_has(&lab.read("hpcdoctor-report.md"), &["--steps 50", "the server refused", "NCCL_TOPO_FILE=https://"]);
}

#[test]
fn a_report_has_what_support_asks_for_and_no_names() {
    let lab = lab_with_versions();
    let shell = "export USER=alovelace SLURM_JOB_ACCOUNT=chm137 LOADEDMODULES=solver/1.0:cce/18.0.1
        export LD_LIBRARY_PATH=/lustre/orion/chm137/scratch/alovelace/lib:/users/cbabbage/lib";
    let ran = lab.run(&format!(
        "{shell}; hpcdoctor run -- ./app; ln -sfn 2.0 sw/default
        {{ seq 100; echo 'alovelace reads /scratch/project_465000123/mesh of cbabbage'; ./app; }} &>job.out
        hpcdoctor run -- ./app; hpcdoctor report job.out ./app"
    ));
    assert_eq!(ran.status, Some(1), "{ran:#?}");
    let (report, snapshot) = (lab.read("hpcdoctor-report.md"), lab.read("hpcdoctor-report.snapshot.json"));
    assert_has(
        &report,
        &[
            "loader/missing-symbol",
            "the link /home/USER/sw/default has moved: 1.0 -\\> 2.0",
            "Last worked at",
            "cce/18.0.1",
            "GCC",
            "libsolver.so.1 => /home/USER/sw/2.0/libsolver.so.1",
            "101 | USER reads /scratch/PROJECT2/mesh of USER3",
        ],
    );
    assert!(!report.contains(" 50 | 50"));
    let home = lab.root().file_name().unwrap().to_str().unwrap();
    for text in [&report, &snapshot] {
        assert_has(text, &["/lustre/orion/PROJECT/scratch/USER/lib:/users/USER3/lib"]);
        ["alovelace", "cbabbage", "chm137", "465000123", home]
            .iter()
            .for_each(|name| assert!(!text.contains(name), "{name}"));
    }

    // The paths still line up, so support can repeat the check from the snapshot alone.
    let support = Lab::new();
    support.write("s.json", snapshot);
    support
        .run("hpcdoctor check /home/USER/app --snapshot s.json --env s.json --format json")
        .finding("loader/missing-symbol");
}

#[test]
fn log_text_cannot_break_out_of_its_block() {
    let lab = Lab::new();
    lab.write(
        "job.out",
        "```\n# BROKE\n`````\n~~~\n\r```\n<script>BROKE</script>\nValueError: ``` <b>BROKE</b> [BROKE](x)\n",
    );
    let html = lab.run("hpcdoctor report job.out -o - | cmark --unsafe").stdout;
    assert_has(&html, &["# BROKE", "&lt;script&gt;BROKE"]);
    assert!(![">BROKE", "<a ", "<script"].iter().any(|markup| html.contains(markup)), "{html}");
}

#[test]
fn neither_an_earlier_report_nor_the_log_is_overwritten() {
    let lab = Lab::new();
    lab.must("echo edited >hpcdoctor-report.md; echo fine >job.out; hpcdoctor report; test -s hpcdoctor-report-2.snapshot.json");
    assert_eq!(lab.run("hpcdoctor report job.out -o job.out").status, Some(2));
    assert_eq!([lab.read("hpcdoctor-report.md"), lab.read("job.out")], ["edited\n", "fine\n"]);
}

#[test]
fn no_output_takes_the_place_of_a_file_that_matters() {
    let lab = lab_with_versions();
    lab.must(
        "hpcdoctor snapshot -o works.snapshot.json; cp works.snapshot.json hpcdoctor-report.snapshot.json
        echo mine | tee locked.json old.md >old.snapshot.json; chmod a-w locked.json; env >env.txt; sha1sum app *.* >sums",
    );
    for (command, says) in [
        ("snapshot -o app", "is a program"),
        ("snapshot -o locked.json", "write-protected"),
        ("snapshot --env env.txt -o env.txt", "one of the inputs"),
        ("snapshot -o sw", "is a folder"),
        ("report -o works.md", "belongs to no report"),
        ("report --since old.snapshot.json -o old.md", "one of the inputs"),
    ] {
        let ran = lab.run(&format!("hpcdoctor {command}"));
        assert!(ran.status == Some(2) && ran.stderr.contains(says), "{command}: {ran:#?}");
    }
    assert_has(&lab.must("hpcdoctor report; sha1sum -c sums"), &["Wrote hpcdoctor-report-2.md"]);
}

#[test]
fn a_jobs_log_is_added_to_and_a_replaced_file_keeps_its_mode() {
    let lab = Lab::new();
    lab.must("{ echo before; hpcdoctor snapshot -o /dev/stdout; hpcdoctor report -o /dev/stderr; } >>log 2>>err");
    assert!(lab.read("log").starts_with("before\n{") && lab.read("err").starts_with("# "));
    let modes = "touch s; chmod 664 s; umask 077; hpcdoctor snapshot -o s; umask 0; hpcdoctor run -- true
        stat -c %a s .local/state/hpcdoctor/runs/*/*";
    assert_eq!(lab.must(modes), "664\n600\n");
}

#[test]
fn a_secret_is_known_from_the_start_of_the_log_and_from_a_given_environment() {
    let lab = Lab::new();
    lab.write("theirs.txt", "PATH=/usr/bin\nHOME=/h/o/me\nHUB_TOKEN=LEAKtwo\n");
    lab.must("{ echo '+ export HF_TOKEN=LEAK-1'; seq 100; echo 'refused LEAK-1 and LEAKtwo'; } >job.out");
    assert_has(&lab.run("hpcdoctor report job.out --env theirs.txt -o -").stdout, &["refused [secret] and [secret]"]);
}

#[test]
fn nothing_is_restored_from_placeholders_or_from_a_name_that_is_a_command() {
    let lab = Lab::new();
    lab.must("PYTHONPATH=$HOME/lib HSA_XNACK=1 hpcdoctor report -o r.md || true");
    lab.must(r#"sed -i 's/"HSA_XNACK"/"A;touch made;B": "1", &/' r.snapshot.json"#);
    let restore = &lab.run("hpcdoctor diff r.snapshot.json --format json").json()["restore"];
    assert_eq!(restore[0]["command"], "export HSA_XNACK=1", "{restore:#}");
}

#[test]
fn the_manuals_examples_hold() {
    let lab = lab_with_versions();
    lab.write("job.out", "starting\n");
    hpcdoctor_lab::follow_manual("report.md", |script| lab.run(script));
}
