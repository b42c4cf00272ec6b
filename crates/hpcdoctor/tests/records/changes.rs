//! `diff`, and the same comparison at the end of a failed `run`.

use hpcdoctor_lab::{Lab, Ran, Site};

use crate::{assert_has, lab_with_versions};

fn titles(ran: &Ran) -> Vec<String> {
    ran.findings().iter().map(|finding| finding["title"].as_str().unwrap().into()).collect()
}

/// The commands that restore the old state, all of which are checked.
fn restoring(ran: &Ran) -> String {
    let steps = ran.json()["restore"].as_array().unwrap().clone();
    assert!(!steps.is_empty() && steps.iter().all(|step| step["verified"] == true), "{}", ran.stdout);
    Vec::from_iter(steps.iter().map(|step| step["command"].as_str().unwrap())).join("\n")
}

#[test]
fn a_moved_default_is_the_first_thing_after_the_failed_jobs_own_output() {
    let site = Site::new();
    site.write("app.c", "int PMI_Allgather(); int main() { puts(\"step 1\"); fflush(0); PMI_Allgather(); }");
    site.must(
        "gcc -w -include stdio.h app.c -o app -L/opt/cray/pe/pmi/default/lib -lpmi -Wl,-rpath,/opt/cray/pe/pmi/default/lib
        hpcdoctor run -- ./app
        mkdir -p /opt/cray/pe/pmi/6.2.0/lib && cp /usr/lib64/flux/libpmi.so.0 /opt/cray/pe/pmi/6.2.0/lib
        ln -sfn 6.2.0 /opt/cray/pe/pmi/default",
    );
    let failed = site.run("hpcdoctor run -- ./app 2>&1");
    assert_eq!(failed.status, Some(127));
    let mut after = failed.stdout.lines().skip_while(|line| !line.starts_with("./app: symbol lookup error")).skip(1);
    assert_eq!(
        after.next(),
        Some("changed: the link /opt/cray/pe/pmi/default has moved: 6.1.15 -> 6.2.0"),
        "{failed:#?}"
    );
    let fix = after.skip_while(|line| !line.starts_with("To restore")).nth(2).unwrap();
    assert_eq!(site.must(&format!("{fix}; hpcdoctor run -- ./app 2>&1")), "step 1\n");
}

#[test]
fn a_modules_new_default_is_undone_by_loading_the_old_one() {
    let site = Site::new();
    site.must("module load rocm/6.0.3; hipcc kernel.hip -o app; hpcdoctor snapshot ./app -o old.json");
    let now = "module load rocm/6.2.4; export HSA_XNACK=1";
    let ran = site.run(&format!("{now}; hpcdoctor diff old.json --format json"));
    assert_has(&titles(&ran).join("\n"), &["module: rocm/6.0.3 -> rocm/6.2.4", "HSA_XNACK: none -> 1"]);
    assert!(titles(&ran)[0].contains("libamdhip64.so.6"), "{}", ran.stdout);
    let after = site.run(&format!("{now}\n{}\nhpcdoctor diff old.json --format json", restoring(&ran)));
    assert_eq!(after.rules("warning"), [""; 0], "{}", after.stdout);
}

#[test]
fn hardware_counts_and_churn_does_not() {
    let site = Site::new();
    site.must("SLURM_JOB_ID=1 SLURMD_NODENAME=nid000001 ROCR_VISIBLE_DEVICES=0 hpcdoctor snapshot -o old.json");
    let site = site.on_node("mi250x nid000007");
    let job = "export SLURM_JOB_ID=2 SLURMD_NODENAME=nid000007 ROCR_VISIBLE_DEVICES=3 PMI_SHARED_SECRET=7";
    assert_has(&site.must(&format!("{job}; hpcdoctor diff old.json")), &["No change found."]);

    site.write("/sys/module/amdgpu/version", "6.12.12");
    site.lab.must(
        "cd root; mv usr/src/cray-cxi-driver-1.0.0-SHS{11.1.0,12.0.1}; rm -r sys/class/kfd/kfd/topology/nodes/11",
    );
    site.must("ulimit -Ss 4096; hpcdoctor snapshot -o new.json; rm /usr/lib64/libcxi.so");
    let ran = site.run("hpcdoctor diff old.json new.json --format json");
    let expected = [
        "GPUs: 8 x gfx90a -> 7 x gfx90a",
        "amdgpu driver: 6.10.5 -> 6.12.12",
        "Slingshot host software: 11.1.0 -> 12.0.1",
    ];
    assert_eq!(titles(&ran)[..3], expected);
    assert!(titles(&ran)[3].starts_with("ulimit -s: "));
    assert_has(&site.must("hpcdoctor diff new.json"), &["/usr/lib64/libcxi.so is gone"]);
}

#[test]
fn an_old_library_is_offered_only_while_it_is_installed() {
    let lab = lab_with_versions();
    lab.must("patchelf --force-rpath --set-rpath $LAB/sw/default app; hpcdoctor snapshot app -o old.json; ln -sfn 2.0 sw/default");
    assert_eq!(lab.run("./app").status, Some(127));
    lab.must(&format!("{}; ./app", restoring(&lab.run("hpcdoctor diff old.json --format json"))));

    let ran = lab.run("rm -r sw/1.0 sw/2.0/*; hpcdoctor diff old.json");
    assert_eq!(ran.status, Some(1));
    assert!(ran.stdout.starts_with("breaking change: the link"), "{ran:#?}");
    assert_has(&ran.stdout, &["libsolver.so.1 is not found any more", "cannot be found here"]);
}

#[test]
fn a_rebuilt_program_and_a_library_replaced_in_place_are_told() {
    let lab = lab_with_versions();
    lab.must("hpcdoctor run -- ./app; touch app sw/1.0/*");
    assert_has(&lab.must("hpcdoctor diff ./app"), &["No change found."]);
    lab.library("sw/1.0/libsolver.so.1", "int solve(void) { return 1; }", "");
    lab.program("app", "int main() { return solve(); }", "sw/1.0/libsolver.so.1 -Wl,-rpath,$LAB/sw/default");
    let ran = lab.run("hpcdoctor diff ./app --format json");
    assert_eq!(ran.rules("warning"), ["application/program-changed", "loader/library-changed"]);
}

#[test]
fn packages_come_from_dpkg_and_from_rpm() {
    let lab = Lab::new();
    let spec = "Name: cray-libcxi\nVersion: %{number}\nRelease: 1\nSummary: s\nLicense: MIT\n%description\n%files\n";
    lab.write("package.spec", spec);
    let ran = lab.run(
        "set -e; for number in 0.9 1.0; do
            rpmbuild -bb --quiet -D \"number $number\" package.spec >&2
            rpm --dbpath $LAB/$number/var/lib/rpm -i --justdb --nodeps rpmbuild/RPMS/*/*-$number-1.*.rpm
            hpcdoctor --root $number snapshot -o $number.json
        done
        hpcdoctor diff 0.9.json 1.0.json --format json",
    );
    assert_eq!(titles(&ran), ["package cray-libcxi: 0.9-1 -> 1.0-1"]);
    let libc = lab.must("dpkg-query -Wf '${Version}' libc6");
    assert_eq!(lab.run("hpcdoctor snapshot").json()["packages"]["libc6"], libc);
}

#[test]
fn the_manuals_example_holds() {
    let site = Site::new();
    site.must("module load rocm/6.0.3; hipcc kernel.hip -o app; hpcdoctor snapshot ./app -o works.json");
    site.write("/sys/module/amdgpu/version", "6.12.12");
    let now = "module load rocm/6.2.4; export HSA_XNACK=1";
    hpcdoctor_lab::follow_manual("snapshots.md", |script| site.run(&format!("{now}\n{script}")));
}
