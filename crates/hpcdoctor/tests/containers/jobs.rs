//! `apptainer exec` lines in job scripts.

use crate::{Dock, alarms};

fn with_app() -> Dock {
    let dock = Dock::new();
    dock.library("site/lib/libx.so", "host", "");
    dock.program("work/img/usr/bin/app", "site/lib/libx.so");
    dock.must("build img");
    dock
}

fn check(dock: &Dock, lines: &str) -> hpcdoctor_lab::Ran {
    dock.0.write("work/job.sh", format!("#!/bin/bash\nexport LD_LIBRARY_PATH=$LAB/site/lib\n{lines}\n"));
    dock.check("", "job.sh")
}

#[test]
fn the_finding_cites_the_line_and_its_diff_cures_the_job() {
    let dock = with_app();
    for line in ["apptainer exec $IMAGE app", "apptainer exec -e \\\n  \"$IMAGE\" bash -c 'cd /; env A=1 app'"] {
        let ran = check(&dock, &format!("IMAGE=$PWD/img.sif\n{line}"));
        assert!(dock.run("source job.sh").stderr.contains("libx.so: cannot open"));
        let finding = ran.finding("container/library-not-bound");
        assert_eq!((&finding["evidence"][0]["line"], &finding["fixes"][0]["verified"]), (&4.into(), &true.into()));
        dock.0.write("work/fix.diff", finding["fixes"][0]["diff"].as_str().unwrap());
        assert_eq!(dock.must("patch -s job.sh fix.diff; source job.sh"), "host\n");
        assert_eq!(alarms(&dock.check("", "job.sh")), [""; 0]);
    }
}

#[test]
fn a_path_given_with_env_is_overridden_on_the_line() {
    let dock = with_app();
    let fixes = check(&dock, "apptainer exec --env LD_LIBRARY_PATH=/opt/a img.sif app")
        .checked_fixes("container/library-not-bound");
    assert_eq!(dock.must(&fixes[0]), "host\n");
}

#[test]
fn what_is_not_known_raises_no_alarm() {
    let dock = with_app();
    for lines in [
        "apptainer exec -B $LAB/site/lib:/x --env LD_LIBRARY_PATH=/x img.sif app",
        "apptainer exec -B \"$(cat binds)\" img.sif app",
        "apptainer exec $1 img.sif app",
        "eval \"$(site-setup)\"; apptainer exec img.sif app",
        "echo LD_LIBRARY_PATH=$PWD >vars; apptainer exec --env-file vars img.sif app",
        "apptainer exec --overlay extra.img img.sif app",
        "apptainer exec docker://ubuntu app",
        "apptainer pull new.sif docker://ubuntu; apptainer exec new.sif app",
        "mkdir -p out; apptainer exec -B out:/out img.sif env",
        "echo env >wrap; chmod +x wrap; apptainer exec img.sif ./wrap",
        "apptainer exec img.sif bash -c 'eval \"$(setup)\"; app'",
    ] {
        assert_eq!(alarms(&check(&dock, lines)), [""; 0], "{lines}");
    }
}

#[test]
fn a_file_of_variables_passes_on_only_what_it_sets() {
    let dock = with_app();
    dock.0.write("work/vars", "# PATH=/none\nLD_LIBRARY_PATH=$LAB/site/lib\n");
    let line = "PATH=$LAB/tool/bin; apptainer exec -B $LAB/site --env-file vars img.sif app";
    assert_eq!(dock.must("apptainer exec -B $LAB/site --env-file vars img.sif app"), "host\n");
    assert_eq!(alarms(&check(&dock, line)), [""; 0]);
}

#[test]
fn a_scripts_own_home_is_not_the_one_that_is_bound() {
    let dock = with_app();
    dock.must("cp /usr/bin/true ../home/mine");
    assert_eq!(alarms(&check(&dock, "export HOME=$PWD; apptainer exec img.sif $LAB/home/mine")), [""; 0]);
    assert_ne!(dock.must("HOME=$PWD; apptainer exec img.sif sh -c 'echo $HOME'"), dock.must("pwd"));
}

#[test]
fn the_image_and_the_binds_must_be_there() {
    let dock = with_app();
    dock.must("head -c 50000 img.sif >cut.sif");
    for (line, rule) in [
        ("apptainer exec cut.sif app", "container/image-damaged"),
        ("apptainer exec -B out:/out img.sif env", "container/bind-source-missing"),
        ("apptainer exec img.sif python3 train.py", "container/command-missing"),
    ] {
        assert_eq!(check(&dock, line).rules("error"), [rule], "{line}");
    }
    // A machine with no module system is not taken for the one that the script is meant for.
    assert_eq!(alarms(&check(&dock, "singularity run gone.sif")), [""; 0]);
    let on_site = "echo 'singularity run gone.sif' >job.sh; hpcdoctor check job.sh --format json";
    assert_eq!(hpcdoctor_lab::Site::new().run(on_site).rules("error"), ["container/image-missing"]);
}
