//! Three real libfabrics, and a stand-in for the cxi provider as a plugin of one of them.

use std::collections::BTreeSet;

use hpcdoctor_lab::{Cluster, Lab, Ran, tool};

use crate::{STAND_INS, assert_clean, assert_says, cells, cure, rows};

const PROBE: &str = "hpcdoctor probe fabric";

/// Builds the plugin. Returns a setting under which it works, on a libfabric that starts quickly.
fn with_cxi(lab: &Lab) -> String {
    lab.library("slingshot/libcxi.so.1", "", "");
    lab.must(&format!(
        "mkdir plugins; gcc -shared -fPIC {STAND_INS}/cxi.c -o plugins/libcxi-fi.so -Wl,--no-as-needed slingshot/libcxi.so.1"
    ));
    format!(
        "export FI_PROVIDER=cxi FI_PROVIDER_PATH=$LAB/plugins LD_LIBRARY_PATH=$LAB/slingshot:{}/lib NIC=/dev/null SLINGSHOT_VNIS=9",
        tool("libfabric-2.6").display()
    )
}

/// Runs the probe where `/dev/cxi0` has this mode, with no capability that would override it.
fn with_device(lab: &Lab, setting: &str, mode: &str, arguments: &str) -> Ran {
    lab.run(&format!(
        "{setting}; unset NIC; touch cxi0; chmod {mode} cxi0
        bwrap --unshare-user --cap-drop ALL --bind / / --dev /dev --bind cxi0 /dev/cxi0 {PROBE} --format json {arguments}"
    ))
}

#[test]
fn it_agrees_with_fi_info_on_three_real_builds() {
    let lab = Lab::new();
    let (old, new) = (tool("libfabric-1.15").display().to_string(), tool("libfabric-2.6").display().to_string());
    // 2.6 comes without fi_info, and Debian's works with it.
    for (version, setting) in [
        ("1.17", String::new()),
        ("1.15", format!("export PATH={old}/bin:$PATH LD_LIBRARY_PATH={old}/lib")),
        ("2.6", format!("export LD_LIBRARY_PATH={new}/lib")),
    ] {
        for filter in ["", "export FI_PROVIDER=^tcp,shm"] {
            let theirs = lab
                .must(&format!("{setting}\n{filter}\nfi_info | awk '/^provider/ {{p=$2}} /domain:/ {{print p, $2}}'"));
            let ran = lab.run(&format!("{setting}\n{filter}\n{PROBE} --format json"));
            assert_clean(&ran);
            assert!(ran.json()["tables"][0]["title"].to_string().contains(&format!("libfabric {version}:")));
            let mut ours = BTreeSet::new();
            for row in rows(&ran, 0).iter().filter(|row| row[1] != "not offered") {
                ours.extend(row[1].replace(" and ", ", ").split(", ").map(|domain| format!("{} {domain}", row[0])));
            }
            assert_eq!(ours, theirs.lines().map(String::from).collect(), "{version} {filter}");
            assert!(rows(&ran, 0).iter().any(|row| row.last().unwrap() == "registered"));
        }
    }
}

#[test]
fn minus_61_for_cxi_is_explained_and_the_fix_cures_fi_info() {
    let lab = Lab::new();
    assert!(lab.run("FI_PROVIDER=cxi fi_info").stderr.contains("fi_getinfo: -61"));
    let ran = lab.run(&format!("FI_PROVIDER=cxi {PROBE} --format json"));
    assert_eq!((ran.status, ran.rules("error")), (Some(1), vec!["fabric/provider-not-built".into()]));
    assert_says(&ran, "fabric/provider-not-built", "returned -61");
    lab.must(&format!("export FI_PROVIDER=cxi; {}; fi_info", ran.checked_fixes("fabric/provider-not-built")[0]));
    let partly = lab.run(&format!("FI_PROVIDER=cxi,tcp {PROBE} --format json"));
    assert_eq!((partly.status, partly.rules("warning").len()), (Some(0), 1));
}

#[test]
fn it_takes_the_libfabric_of_the_program_and_its_dependencies_through_the_programs_rpath() {
    let (lab, old) = (Lab::new(), tool("libfabric-1.15").display().to_string());
    lab.library("own/libextra.so", "", "");
    lab.must(&format!(
        "cp -L {old}/lib/libfabric.so.1 own; patchelf --remove-rpath --add-needed libextra.so own/libfabric.so.1"
    ));
    let flags = format!("own/libfabric.so.1 -Wl,--disable-new-dtags,-rpath,$LAB/own:{old}/lib");
    lab.program("app", "int main() { creat(\"ran\", 0600); }", &flags);
    let ran = lab.run(&format!("{PROBE} app --format json"));
    assert_clean(&ran);
    assert!(ran.json()["tables"][0]["title"].to_string().contains("libfabric 1.15"));
    assert!(!lab.path("ran").exists());
    assert_says(
        &lab.run(&format!("rm own/libextra.so; {PROBE} app --format json")),
        "fabric/library-unloadable",
        "libextra.so",
    );
}

#[test]
fn filters_hints_and_variables_are_named() {
    let lab = Lab::new();
    let new = format!("export LD_LIBRARY_PATH={}/lib", tool("libfabric-2.6").display());
    let with = |variables: &str| format!("{new} {variables}");
    assert_eq!(
        cure(&lab, &with("FI_PROVIDER=udp"), &format!("{PROBE} -p tcp"), "fabric/provider-filtered"),
        "unset FI_PROVIDER"
    );
    assert_eq!(cure(&lab, &with("FI_PROVIDER=tpc"), PROBE, "fabric/provider-not-built"), "export FI_PROVIDER=tcp");
    let refused = lab.run(&format!("{new}; {PROBE} -p udp -t dgram --caps msg,FI_ATOMIC --format json"));
    assert_says(&refused, "fabric/hints-refused", "does not offer");
    assert!(lab.run(&format!("{new}; fi_info -p udp -t FI_EP_DGRAM -c 'FI_MSG|FI_ATOMIC'")).stderr.contains("-61"));
    assert_clean(&lab.run(&format!("{new}; {PROBE} -p tcp -t rdm --caps tagged,rma --format json")));
}

#[test]
fn each_step_at_which_cxi_goes_missing_is_told_apart() {
    let lab = Lab::new();
    let works = with_cxi(&lab);
    let probe = |change: &str| lab.run(&format!("{works}; {change}; {PROBE} --format json"));
    let only = |ran: Ran, rule: &str, words: &str| {
        assert_eq!(ran.rules("error"), [rule], "{ran:#?}");
        assert_says(&ran, rule, words);
    };
    let healthy = with_device(&lab, &works, "600", "");
    assert_clean(&healthy);
    assert_eq!(cells(&healthy, "cxi"), ["cxi0", "RDM", "registered"]);
    only(probe("LD_LIBRARY_PATH=${LD_LIBRARY_PATH#*:}"), "fabric/library-unloadable", "libcxi.so.1");
    only(probe("unset NIC"), "fabric/provider-without-device", "/dev/cxi*");
    only(with_device(&lab, &works, "000", ""), "fabric/provider-without-permission", "/dev/cxi0");
    only(with_device(&lab, &format!("{works} FI_PROVIDER=^cxi"), "600", "-p cxi"), "fabric/provider-filtered", "^cxi");
    only(
        with_device(&lab, &format!("{works} FAULT=retry-handler"), "600", ""),
        "fabric/provider-offers-nothing",
        "not running for device",
    );
    only(probe("unset SLINGSHOT_VNIS; export SLURM_STEP_ID=0"), "fabric/no-vni", "SLINGSHOT_VNIS is not set");
    only(probe("export FAULT=invalid"), "fabric/provider-does-not-open", "fi_mr_reg");
    only(probe("export FAULT=memory; ulimit -l 64"), "fabric/locked-memory", "is 64");
    assert_eq!(probe("unset SLINGSHOT_VNIS").status, Some(0), "a shell is expected to have no VNI");
    let hidden = format!("{works} FI_PROVIDER_PATH=$LAB FI_UNIVERSE_SIZE=8; LD_LIBRARY_PATH+=:$LAB/plugins");
    assert_eq!(cure(&lab, &hidden, &format!("{PROBE} -p cxi"), "fabric/provider-not-built"), "unset FI_PROVIDER_PATH");
}

#[test]
fn a_crash_and_a_hang_are_findings() {
    let lab = Lab::new();
    let works = with_cxi(&lab);
    for (fault, words) in [("crash", "crashed in fi_mr_reg"), ("hang", "hung for 3 s in fi_domain")] {
        let ran = lab.run(&format!("{works} FAULT={fault}; {PROBE} --timeout 3 --format json"));
        assert_eq!(ran.status, Some(1));
        assert_says(&ran, "fabric/probe-stopped", words);
    }
}

#[test]
fn in_an_allocation_the_way_to_a_vni_is_tried_under_real_slurm() {
    let prolog = Lab::new();
    let script = prolog
        .write("prolog", "#!/bin/sh\n[ \"$SLURM_NETWORK\" != single_node_vni ] || echo export SLINGSHOT_VNIS=9\n");
    prolog.must("chmod +x prolog");
    let cluster = Cluster::with_settings(1, &[&format!("TaskProlog={}", script.display())]);
    let ran = cluster.allocated(1, &format!("{}; unset SLINGSHOT_VNIS; {PROBE} --format json", with_cxi(&cluster.lab)));
    assert!(ran.checked_fixes("fabric/no-vni")[0].starts_with("export SLURM_NETWORK=single_node_vni; srun"));
}

#[test]
fn lnx_is_not_said_to_hide_cxi() {
    let lab = Lab::new();
    let setting = with_cxi(&lab);
    let hides = |provider| {
        let ran = with_device(&lab, &format!("{setting} FI_PROVIDER={provider}"), "666", "--site lumi");
        ran.rules("warning").contains(&"fabric/provider-filtered".into())
    };
    assert_eq!(["tcp", "lnx"].map(hides), [true, false]);
}
