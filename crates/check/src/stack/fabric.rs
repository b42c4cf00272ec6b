//! libfabric's cxi provider, and the plugin through which RCCL and NCCL reach it.

use std::path::{Path, PathBuf};

use hpcdoctor_elf::{Elf, Loaded};
use hpcdoctor_model::text::command_line;
use hpcdoctor_model::{Evidence, Fact, Finding, Fix, Report, Severity};

use super::fixes::put_first;
use super::program::Program;
use super::survey::Survey;

const LIBFABRIC: &str = "libfabric.so.1";
const MOST_LIBFABRIC_BYTES: u64 = 256 << 20;
const DAY_IN_NANOSECONDS: i64 = 86_400_000_000_000;

pub(super) fn check(survey: &Survey, report: &mut Report) {
    if let Some(finding) = without_nic(survey) {
        report.unchecked.retain(|it| !it.what.starts_with("FI_PROVIDER"));
        report.add(finding);
    }
    report.findings.extend(without_cxi(survey));
    let Some(program) = survey.program else { return };
    report.findings.extend(updated_since_the_build(survey, program));
    let Some(ccl) = program.library("librccl.").or_else(|| program.library("libnccl.")) else { return };
    match survey.facts.get("network") {
        Some(Fact::Unknown(why)) => report.leave_unchecked("the network plugin of RCCL or NCCL", why),
        _ => report.findings.extend(without_plugin(survey, program, ccl)),
    }
}

/// Where nothing tells of other nodes, a program that starts without a launcher meets this one.
fn without_nic(survey: &Survey) -> Option<Finding> {
    let facts = &survey.facts;
    let is_only_node = matches!(facts.get("network"), Some(Fact::Unknown(_)))
        && facts.first("node_role") != Some("login")
        && survey.scene.launcher.is_empty()
        && survey.scene.machine.runs_here();
    (is_only_node && facts.first("asked_provider") == Some("cxi") && facts.get("local_network") == Some(&Fact::Absent))
        .then(|| survey.finding("fabric/cxi-without-nic", &[], &["asked_provider"]))
}

fn without_cxi(survey: &Survey) -> Option<Finding> {
    let (scene, fs) = (survey.scene, survey.files()?);
    let is_asked_for = scene.env.get("FI_PROVIDER").is_some_and(|name| name.eq_ignore_ascii_case("cxi"));
    if !is_asked_for && survey.facts.first("network") != Some("slingshot") {
        return None;
    }
    let (path, how) = match survey.program {
        Some(program) => program.library("libfabric.").map(|it| (it.path.clone(), program.loads(it)))?,
        None => {
            let path = survey.on_library_path(LIBFABRIC)?;
            (path.clone(), Evidence::about(&path, format!("{} is first on LD_LIBRARY_PATH", path.display())))
        }
    };
    if has_cxi(survey, &path, &*scene.loader.file(&path).ok()?) {
        return None;
    }
    let mut finding =
        survey.finding("fabric/libfabric-without-cxi", &[("path", path.to_str())], &["env.FI_PROVIDER", "network"]);
    finding.evidence.insert(0, how);
    let crays =
        scene.machine.local_network().cray_libfabrics.iter().rev().map(|it| format!("/opt/cray/libfabric/{it}/lib64"));
    let is_usable = |folder: &PathBuf| {
        let library = folder.join(LIBFABRIC);
        fs.exists(&library) && scene.loader.file(&library).is_ok_and(|elf| has_cxi(survey, &library, &elf))
    };
    // The module's own comes before the newest.
    let listed = scene.env.list("LD_LIBRARY_PATH").map(PathBuf::from);
    if let Some(folder) = listed.chain(crays.map(PathBuf::from)).find(is_usable) {
        finding.fixes.insert(0, put_first("put a libfabric with cxi first", "LD_LIBRARY_PATH", &folder));
    }
    Some(if is_asked_for && survey.program.is_some() {
        Finding { severity: Severity::Error, ..finding }
    } else {
        finding
    })
}

/// The provider is built in, opens libcxi itself, or is a plugin. Its other strings are in every libfabric.
fn has_cxi(survey: &Survey, path: &Path, elf: &Elf) -> bool {
    let fs = &survey.scene.fs;
    let beside = fs.canonicalize(path).map(|real| real.with_file_name("libfabric"));
    let mut folders =
        survey.scene.env.list("FI_PROVIDER_PATH").map(|folder| survey.scene.absolute(folder)).chain(beside);
    let names_libcxi = || {
        fs.read(path, MOST_LIBFABRIC_BYTES).map_or(true, |bytes| memchr::memmem::find(&bytes, b"libcxi.so").is_some())
    };
    elf.needed.iter().any(|name| name.starts_with("libcxi."))
        || (elf.is_outline() && elf.needed.is_empty())
        || folders.any(|folder| fs.exists(&folder.join("libcxi-fi.so")))
        || survey.scene.inspections.names_libcxi.get(&elf.metadata, names_libcxi)
}

/// GASNet fixes some of the provider's properties when it is configured.
fn updated_since_the_build(survey: &Survey, program: &Program) -> Option<Finding> {
    let (holder, _) = program.inspected().find(|(_, found)| found.provenance.gasnet.is_some())?;
    let is_newer =
        |it: &&Loaded| it.elf.metadata.modified.saturating_sub(holder.elf.metadata.modified) > DAY_IN_NANOSECONDS;
    let library = ["libfabric.", "libcxi."].iter().filter_map(|name| program.library(name)).find(is_newer)?;
    let values = [("holder", Some(holder.file_name())), ("library", Some(library.soname()))];
    let is_relevant = survey.facts.first("gasnet_conduit") == Some("ofi");
    is_relevant.then(|| survey.finding("fabric/updated-since-build", &values, &[]).citing([program.loads(library)]))
}

fn without_plugin(survey: &Survey, program: &Program, ccl: &Loaded) -> Option<Finding> {
    let scene = survey.scene;
    let (wanted, named) = (scene.env.get("NCCL_NET").map(str::to_lowercase), scene.env.get("NCCL_NET_PLUGIN"));
    let is_required = wanted.as_deref().is_some_and(|net| net == "ofi" || net.contains("libfabric"));
    let is_declined = (wanted.is_some() && !is_required)
        || named == Some("none")
        || survey.launch_option("-N", "--nodes") == Some("1");
    if !is_required && (is_declined || survey.facts.first("network") != Some("slingshot")) {
        return None;
    }
    let is_rccl = ccl.soname().starts_with("librccl");
    // Releases of RCCL differ in which of the two names they look for.
    let stems: &[&str] = if is_rccl { &["librccl-net", "libnccl-net"] } else { &["libnccl-net"] };
    let by_name =
        |name: &str| stems.iter().map(|stem| format!("{stem}-{name}.so")).chain([name.into()]).collect::<Vec<_>>();
    let mut names: Vec<String> = stems.iter().map(|stem| format!("{stem}.so")).collect();
    names.extend(named.into_iter().flat_map(|list| list.split(',')).flat_map(by_name));
    if names.iter().any(|name| program.would_open(ccl, name).is_some()) {
        return None;
    }
    let values = [("ccl", Some(if is_rccl { "RCCL" } else { "NCCL" })), ("plugin", Some(names[0].as_str()))];
    let mut finding =
        survey.finding("fabric/ccl-without-plugin", &values, &["env.NCCL_NET", "env.NCCL_NET_PLUGIN", "network"]);
    finding.evidence.insert(0, program.loads(ccl));
    let of_site = || Some(vec![scene.machine.site()?.ccl_plugin.clone()?]);
    let supplier = scene.modules.library_suppliers(&scene.env, &names[0]).into_iter().next();
    if let Some(modules) = supplier.map(|supplier| supplier.modules).or_else(of_site) {
        let command = format!("module load {}", command_line(modules));
        finding.fixes = vec![Fix::command("load the plugin's module", command)];
    }
    Some(if is_required { Finding { severity: Severity::Error, ..finding } } else { finding })
}
