//! `--ignore`, `--rules` and `hpcdoctor.toml`.

use hpcdoctor_lab::{Lab, shown_in_manual};

use crate::failed_job;

/// The rule with which the manual starts.
fn documented_rule() -> String {
    shown_in_manual("writing-rules.md", "toml", "")
}

#[test]
fn an_ignored_rule_neither_shows_nor_sets_the_status() {
    let lab = failed_job();
    assert_eq!(lab.run("hpcdoctor explain job.out").status, Some(1));
    lab.must("hpcdoctor explain job.out --ignore loader/missing-library; hpcdoctor explain job.out --ignore Loader");
    assert!(
        lab.run("hpcdoctor explain job.out --ignore loader/missing-libary")
            .stderr
            .contains("did you mean loader/missing-library?")
    );
    for place in ["hpcdoctor.toml", ".config/hpcdoctor/hpcdoctor.toml", "site.toml"] {
        lab.write(place, "\u{feff}# Ours\r\nignore = ['loader/missing-library']\r\n");
        lab.must(&format!(
            "mkdir -p sub; cd sub; HPCDOCTOR_CONFIG=$LAB/site.toml hpcdoctor explain ../job.out; rm ../{place}"
        ));
    }
}

#[test]
fn a_slip_in_the_settings_names_the_file_and_the_key() {
    let lab = failed_job();
    lab.write("hpcdoctor.toml", "ignor = []\n");
    let ran = lab.run("hpcdoctor explain job.out");
    assert!(
        ran.status == Some(2) && ran.stderr.contains("hpcdoctor.toml") && ran.stderr.contains("`ignor`"),
        "{ran:#?}"
    );
    lab.write("hpcdoctor.toml", "site = 'lumo'\n");
    assert!(lab.run("hpcdoctor check").stderr.contains("in hpcdoctor.toml"));
}

#[test]
fn a_site_adds_the_rule_that_the_manual_shows() {
    let lab = Lab::new();
    lab.write("site/io/project-ended.toml", documented_rule().replace('\n', "\r\n"));
    lab.write(
        "job.out",
        "touch: /scratch/p7/out: Read-only file system\nsrun: error: nid001: task 0: Exited with exit code 1\n",
    );
    lab.must("hpcdoctor rules --test site; hpcdoctor rules --rules site io/project-ended");
    lab.write("hpcdoctor.toml", "rules = ['site']");
    let first = &lab.run("hpcdoctor explain job.out --format json").findings()[0];
    assert_eq!(
        (&first["rule"], &first["fixes"][0]["command"]),
        (&"io/project-ended".into(), &"rsync -a /scratch/p7/ ~/saved/".into())
    );
}

#[test]
fn a_slip_in_a_rule_is_an_error_when_it_is_loaded() {
    for (right, wrong, said) in [
        ("of project {project}", "of project {projekt}", "did you mean `project`?"),
        ("severity", "severty", "unknown field `severty`"),
        (r"(?<project>\w+)", r"(?<project>\w+", "unclosed group"),
        (r"'/scratch/(?<project>\w+)/\S*: Read-only file system'", r"'(?<project>\w+)'", "fixed text"),
        ("role = \"cause\"", "role = \"cause\"\nwhen = [{ fact = \"cce\" }]", "exactly one of"),
    ] {
        let lab = Lab::new();
        lab.write("site/io/ended.toml", documented_rule().replace(right, wrong));
        let ran = lab.run("hpcdoctor rules --rules site");
        assert!(ran.status == Some(2) && ran.stderr.contains("ended.toml") && ran.stderr.contains(said), "{ran:#?}");
    }
}

#[test]
fn what_settings_leave_out_is_counted() {
    let lab = Lab::new();
    lab.write("hpcdoctor.toml", "ignore = ['loader']");
    assert!(lab.must("LD_PRELOAD=libgone.so hpcdoctor check /bin/true").contains("hpcdoctor.toml: 1 finding"));
}

#[test]
fn a_strangers_settings_in_a_folder_open_to_all_are_not_taken() {
    let lab = failed_job();
    lab.write("hpcdoctor.toml", "ignore = ['loader']");
    let status = |mode| lab.run(&format!("chown nobody *.toml; chmod {mode} .; hpcdoctor explain job.out")).status;
    assert_eq!((status("775"), status("1777")), (Some(0), Some(1)));
}

#[test]
fn the_environment_of_a_running_process_can_be_judged() {
    let said = Lab::new().must("env A=1 FI_PROVIDR=cxi B=2 cat /proc/self/environ | hpcdoctor check --env -");
    assert!(said.contains("FI_PROVIDR is set"), "{said}");
}
