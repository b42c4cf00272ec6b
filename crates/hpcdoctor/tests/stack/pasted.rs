//! `check --env`: what users paste into tickets, against the version tables.

use hpcdoctor_lab::{Lab, Ran};

use crate::{assert_quiet, assert_says, fired, row};

fn judge(text: &str, options: &str) -> Ran {
    let lab = Lab::new();
    lab.write("ticket.txt", text);
    lab.run(&format!("hpcdoctor check --env ticket.txt --format json {options}"))
}

/// As Lmod lists them.
fn listed(modules: &str, options: &str) -> Ran {
    let entries = modules.split_whitespace().zip(1..).map(|(name, number)| format!("  {number}) {name}\n"));
    judge(&format!("\nCurrently Loaded Modules:\n{}", entries.collect::<String>()), options)
}

const FOR_MI250X: &str = "PrgEnv-cray/8.4.0 craype-accel-amd-gfx90a";

#[test]
fn cce_16_with_rocm_5_2_is_a_warning_that_names_the_minimum() {
    let commands = "module load cpe/23.09\nmodule load craype-x86-trento craype-accel-amd-gfx90a\n\
        module load PrgEnv-cray\nmodule load amd-mixed/5.2.3\nmodule load LUMI/23.09 partition/G\n";
    for ran in [judge(commands, ""), listed(&format!("{FOR_MI250X} cce/16.0.1 cray-mpich/8.1.27 amd-mixed/5.2.3"), "")]
    {
        assert_says(&ran, "warning", "compiler/cce-rocm-too-old", &["ROCm 5.5.1", "module load amd-mixed/5.5.1"]);
        assert_eq!((fired(&ran).len(), ran.status), (1, Some(0)));
        assert!(row(&ran, "goes with").contains("ROCm 5.5.1 for CCE 16.0.1"));
    }
    assert_quiet(&listed(&format!("{FOR_MI250X} cce/16.0.0 rocm/5.2.3"), ""));
    assert_quiet(&listed("PrgEnv-cray/8.4.0 cce/16.0.1", ""));
}

#[test]
fn every_pairing_that_frontier_recommends_is_quiet() {
    for (cpe, cce, mpich, rocms) in [
        ("22.12", "15.0.0", "8.1.23", "5.3.0 5.4.0 5.4.3"),
        ("23.03", "15.0.1", "8.1.25", "5.3.0 5.4.0 5.4.3"),
        ("23.05", "16.0.0", "8.1.26", "5.3.0 5.5.1 5.7.1"),
        ("23.09", "16.0.1", "8.1.27", "5.5.1 5.7.1"),
        ("23.12", "17.0.0", "8.1.28", "5.3.0 5.7.0 5.7.1"),
        ("24.03", "17.0.1", "8.1.29", "6.0.0 6.2.4"),
        ("24.07", "18.0.0", "8.1.30", "6.0.0 6.1.3 6.2.4"),
        ("24.11", "18.0.1", "8.1.31", "6.0.0 6.2.4 6.3.1"),
        ("25.03", "19.0.0", "8.1.32", "6.2.4 6.3.1"),
        ("25.09", "20.0.0", "9.0.1", "6.0.0 6.4.2"),
        ("26.03", "21.0.0", "9.1.0", "7.0.2 7.2.0"),
    ] {
        for rocm in rocms.split(' ') {
            assert_quiet(&listed(
                &format!("{FOR_MI250X} cpe/{cpe} cce/{cce} cray-mpich/{mpich} rocm/{rocm}"),
                "--site frontier",
            ));
        }
    }
}

#[test]
fn each_version_rule_has_its_edge() {
    for (rule, fires, near_miss) in [
        ("compiler/cce-rocm-too-old", "cce/17.0.1 rocm/5.7.1", "cce/17.0.0 rocm/5.7.1"),
        ("compiler/cce-rocm-too-new", "cce/16.0.1 rocm/6.0.3", "cce/17.0.1 rocm/6.0.3"),
        ("mpi/cray-mpich-rocm", "cray-mpich/9.0.1 rocm/7.0.2", "cray-mpich/9.1.0 rocm/7.14"),
        ("mpi/cray-mpich-rocm", "cray-mpich/8.1.25 rocm/5.5.1", "cray-mpich/8.1.26 rocm/5.5.1"),
        ("mpi/cray-mpich-cuda", "cray-mpich/8.1.30 cudatoolkit/23.9_11.8", "cray-mpich/8.1.30 cudatoolkit/24.11_12.6"),
        ("mpi/cray-mpich-libfabric", "cray-mpich/8.1.27 libfabric/1.22.0", "cray-mpich/8.1.28 libfabric/1.22.0"),
        ("gpu/mixed-rocm", "amd/6.0.0 rocm/6.2.4", "amd/6.4.3 rocm/6.4.3leakfix"),
        ("tool/perftools-rocm", "perftools-base/23.12.0 perftools rocm/5.5.1", "perftools-base/23.12.0 rocm/5.5.1"),
    ] {
        assert_eq!(listed(&format!("{FOR_MI250X} {fires}"), "").rules("warning"), [rule]);
        assert_quiet(&listed(&format!("{FOR_MI250X} {near_miss}"), ""));
    }
}

#[test]
fn without_a_gpu_target_a_pairing_is_only_a_note() {
    let ran = listed("PrgEnv-cray/8.4.0 cce/16.0.1 cray-mpich/8.1.27 rocm/6.0.3", "");
    assert_eq!(ran.rules("note"), ["modules/accel-target-missing", "compiler/cce-rocm-too-new", "mpi/cray-mpich-rocm"]);
}

#[test]
fn a_version_newer_than_the_tables_is_unchecked() {
    for modules in ["cce/33.0.0 cray-mpich/12.0.0 rocm/6.2.4", "cce/16.0.1 cray-mpich/8.1.27 rocm/11.0.0"] {
        let ran = listed(&format!("{FOR_MI250X} {modules}"), "");
        assert_quiet(&ran);
        assert_eq!(ran.json()["unchecked"].to_string().matches("the version tables do not cover").count(), 2);
    }
}

#[test]
fn a_cpe_that_did_not_take_is_a_note() {
    assert_says(&listed("cpe/26.03 cce/18.0.1", ""), "note", "modules/cpe-not-applied", &["cce/21.0.0"]);
    assert_quiet(&listed("cpe/25.09 cce/20.0.2 cray-mpich/8.1.33", ""));
}

#[test]
fn this_machine_says_nothing_about_a_pasted_environment() {
    let ran = judge(
        "PATH=/opt/rocm-6.0.3/bin:/usr/bin\r\nHOME=/u\r\nROCM_PATH=/opt/rocm-5.7.1\r\nOMP_TOOL_LIBRARIES=/u/tool.so\r\n",
        "",
    );
    assert_eq!(fired(&ran), ["gpu/mixed-rocm"]);
    assert_eq!(row(&ran, "system"), "");
}

#[test]
fn a_site_is_recognised_from_its_modules_or_variables() {
    for (text, gpus) in [
        ("1) craype-x86-trento 2) cce/18.0.1 3) DefApps", "8 x gfx90a (MI250X) on Frontier"),
        ("init-lumi/0.2", "8 x gfx90a (MI250X) on LUMI"),
        ("LCSCHEDCLUSTER=tuolumne", "4 x gfx942 (MI300A) on Tuolumne"),
        ("HOSTNAME=tioga11", "gfx90a (MI250X) or 4 x gfx942"),
        ("PAWSEY_CLUSTER=setonix", "gfx90a"),
        ("SLURM_CLUSTER_NAME=adastra", "gfx90a (MI250X) or 4 x gfx942"),
        ("NERSC_HOST=perlmutter", "4 x sm_80 (A100) on Perlmutter"),
        ("HOST=polaris-login-02", "sm_80"),
        ("CLUSTER_NAME=daint", "4 x sm_90 (GH200)"),
        ("CLUSTER_NAME=eiger", "none on Alps's eiger nodes"),
        ("SLURM_CLUSTER_NAME=lumi\nSLURM_JOB_PARTITION=small", "none on LUMI"),
        ("1) DefApps 2) xl/16.1", "pass --site"),
    ] {
        let found = row(&judge(text, ""), "GPUs");
        assert!(found.contains(gpus), "{text}: {found}");
    }
}

#[test]
fn bad_input_says_what_to_do() {
    for (text, options, advice) in [
        ("it crashes", "", "module list"),
        ("A=1", "--site lummi", "did you mean lumi?"),
        ("A=1", "--site lumi/gpu", "standard-g"),
        ("A=1", "--gpu radeon", "gfx90a"),
    ] {
        let ran = judge(text, options);
        assert!(ran.status == Some(2) && ran.stderr.contains(advice), "{ran:#?}");
    }
}

#[test]
fn a_paste_past_a_limit_is_refused() {
    for (lines, limit) in
        [("module load m&/1", "1000 modules"), ("&) m&/1", "1000 modules"), ("OMP_NUM_THREAD&=1", "20000 variables")]
    {
        let ran =
            Lab::new().run(&format!("seq 500000 | sed 's|.*|{lines}|' >t; ulimit -v 1000000; hpcdoctor check --env t"));
        assert!(ran.status == Some(2) && ran.stderr.contains(&format!("the limit of {limit}")), "{ran:#?}");
    }
}

#[test]
fn the_manual_is_true() {
    let lab = Lab::new();
    lab.write(
        "ticket.txt",
        "module load init-lumi cpe/23.09 PrgEnv-cray craype-x86-trento craype-accel-amd-gfx90a amd-mixed/5.2.3",
    );
    hpcdoctor_lab::follow_manual("stack.md", |script| lab.run(script));
}

#[test]
fn a_folder_of_things_built_with_a_rocm_is_no_second_rocm() {
    let with = |folder| judge(&format!("LOADEDMODULES=rocm/6.2.4\nLD_LIBRARY_PATH={folder}:/opt/rocm-6.2.4/lib"), "");
    assert_quiet(&with("/sw/aws-ofi-rccl/rocm-6.0.0/lib"));
    assert_eq!(fired(&with("/opt/rocm-6.0.0/lib")), ["gpu/mixed-rocm"]);
}

#[test]
fn only_so_many_slips_are_listed() {
    let ran = Lab::new().run(
        "printf '%s=1\\n' MPICH_GPU_SUPPORT_ENABLED{A..Z}{A..Z} >t; ulimit -v 1000000; hpcdoctor check --env t --format json",
    );
    assert_eq!(ran.rules("warning").len(), 20);
    assert!(ran.json()["unchecked"].to_string().contains("the limit of 20 slips"));
}
