//! `probe fabric`: asks libfabric for its providers, and registers memory with one.

mod hints;
mod missing;
mod opening;

use std::path::{Path, PathBuf};

use anyhow::Result;
use hpcdoctor_check::{Scene, mpi_family};
use hpcdoctor_model::text::listing;
use hpcdoctor_model::{EnvChange, Evidence, Finding, Fix, Report, Severity, Table};
use hpcdoctor_stack::Fabric;

use crate::child::{FABRIC, Ran};
use crate::library::{Library, loader_errors, process_of};
use crate::trial::Trials;
use crate::{Prober, distinct, row};
pub use hints::Hints;

const LIBFABRIC: &str = "libfabric.so.1";

#[derive(Default)]
pub struct Question {
    pub program: Option<PathBuf>,
    pub provider: Option<String>,
    pub hints: Hints,
    /// This very command line, for running the probe again as a task of the allocation.
    pub own_command: Vec<String>,
}

/// One run of the child.
struct Answer<'a> {
    prober: &'a Prober,
    question: &'a Question,
    library: Library,
    /// The providers that the user or `FI_PROVIDER` names.
    named: Vec<String>,
    ran: Ran,
}

pub fn probe(prober: &Prober, question: &Question) -> Result<Report> {
    let again = |prober: &Prober| ask(prober, question);
    let trials = Trials { prober, before: &again(prober)?, again: &again };
    Ok(trials.report(|finding| {
        match finding.rule.as_str() {
            "fabric/provider-not-built" => trials.offer(finding, other_libfabrics(&prober.scene)),
            "fabric/no-vni" => return opening::try_as_task(prober, question, finding),
            "fabric/provider-without-device" | "fabric/provider-without-permission" => return,
            _ => {}
        }
        trials.blame_variables(finding, |name| name.starts_with("FI_") && name != "FI_PROVIDER");
    }))
}

fn ask(prober: &Prober, question: &Question) -> Result<Report> {
    let (scene, program) = (&prober.scene, question.program.as_deref());
    let process = process_of(scene, program)?;
    // Open MPI and Intel MPI open it once they run.
    let through_mpi = || Library::among(&process, |it| mpi_family(it).is_some())?.opens(scene, LIBFABRIC);
    let linked = Library::among(&process, |it| it.soname().starts_with("libfabric"));
    let is_linked = linked.is_some();
    let Some(library) = linked.or_else(through_mpi).or_else(|| Library::opened(scene, &process, LIBFABRIC)) else {
        if let Some(program) = program.filter(|_| process.unmet.iter().any(|it| it.name.starts_with("libfabric"))) {
            return Ok(loader_errors(scene, program));
        }
        let mut report = Report::default();
        report.leave_unchecked(
            "libfabric",
            format!("the loader finds no {LIBFABRIC}; load its module, or name a program"),
        );
        return Ok(report);
    };
    let filter = scene.env.get("FI_PROVIDER").filter(|list| !list.starts_with('^'));
    let list = question.provider.as_deref().or(filter).unwrap_or_default();
    let named = distinct(list.split(',').filter(|name| !name.is_empty()).map(str::to_lowercase));
    let expects_cxi = scene.machine.fabric().known() == Some(Fabric::Slingshot) || missing::links(&library, "cxi");
    // The lnx provider joins others, which it reaches past the filter.
    let is_implied = expects_cxi && question.provider.is_none() && !named.iter().any(|name| name == "lnx");
    let implied = is_implied.then(|| "cxi".to_owned());
    let wanted = distinct(named.iter().cloned().chain(implied));
    let ran = prober.run_from_memory(FABRIC, |command| {
        let Hints { capabilities, endpoint } = question.hints;
        command.args(prober.child_arguments(&library.to_open())).args([capabilities.to_string(), endpoint.to_string()]);
        command.args(&wanted).env("FI_LOG_LEVEL", "warn").env_remove("FI_LOG_PROV").env_remove("FI_LOG_SUBSYS");
    })?;
    let answer = Answer { prober, question, library, named, ran };
    let mut report = answer.judge(&wanted);
    if let Some(program) = program.filter(|_| !is_linked) {
        report
            .remarks
            .push(format!("{} does not link libfabric; this is the one that it would open.", program.display()));
    }
    Ok(report)
}

impl Answer<'_> {
    fn judge(&self, wanted: &[String]) -> Report {
        let (prober, ran) = (self.prober, &self.ran);
        if let Some(why) = ran.last("unloadable") {
            return [self.unloadable(&self.library.file().path, why)].into_iter().collect();
        }
        let mut report = Report::default();
        if ran.count("listed") > 0 {
            report.tables.push(self.table());
        }
        if !ran.is_done() {
            let finding = prober.stopped("fabric/probe-stopped", "libfabric", ran.step(), ran);
            report.add(finding.citing([self.library.evidence()]));
            return report;
        }
        wanted.iter().filter(|name| !self.is_offered(name)).for_each(|name| report.add(self.why_missing(name)));
        if self.named.is_empty() && ran.count("offer") == 0 {
            report.add(prober.finding("fabric/no-provider", &[]).citing([self.library.evidence()]));
        }
        for provider in self.tried() {
            report.findings.extend(self.refused_hints(provider).or_else(|| self.why_not_opened(provider)));
        }
        if !wanted.iter().any(|name| name == "cxi") && !self.is_listed("cxi") {
            report
                .remarks
                .push("Slingshot's cxi provider is not built into this libfabric, so asking for it gives -61.".into());
        }
        report
    }

    fn is_listed(&self, provider: &str) -> bool {
        self.ran.records("provider").any(|[name]| name.eq_ignore_ascii_case(provider))
    }

    fn is_offered(&self, provider: &str) -> bool {
        self.ran.records("asked").any(|record| record == [provider, "0"])
    }

    /// The providers whose domains were opened. libfabric's own choice counts only if the user made none.
    fn tried(&self) -> Vec<&str> {
        let counts = |name: &&str| self.named.is_empty() || self.named.iter().any(|named| named == name);
        distinct(self.ran.records("asked").filter(|[_, status]| *status == "0").map(|[name, _]| name).filter(counts))
    }

    fn table(&self) -> Table {
        let offers = || self.ran.records::<3>("offer");
        let rows = distinct(offers().map(|[provider, ..]| provider)).into_iter().map(|provider| {
            let own = || offers().filter(|[name, ..]| *name == provider);
            let endpoints = distinct(own().map(|[_, _, kind]| hints::endpoint_name(kind.parse().unwrap_or(0))));
            let domains = distinct(own().map(|[_, domain, _]| domain));
            row([
                provider,
                &listing(domains, 8),
                &endpoints.join(" ").replace("FI_EP_", ""),
                self.registration(provider),
            ])
        });
        let is_in_use = |name: &&str| offers().any(|[offered, ..]| offered.split(';').any(|part| part == *name));
        let idle = self.ran.records("provider").map(|[name]| name).filter(|name| !is_in_use(name));
        // Those that only wrap another provider would be noise.
        let idle = distinct(idle.filter(|name| !name.starts_with("ofi_") && !name.starts_with("off_")));
        Table {
            title: format!("libfabric {}: {}", self.ran.last("version").unwrap_or_default(), self.library.origin()),
            columns: row(["provider", "domains", "endpoints", "memory"]),
            rows: rows.chain(idle.into_iter().map(|name| row([name, "not offered"]))).collect(),
        }
    }

    fn refused_hints(&self, provider: &str) -> Option<Finding> {
        let [_, status] = self.ran.records("hinted").find(|[name, _]| *name == provider)?;
        let refused = self.ran.records("refused").filter(|[name, _]| *name == provider);
        let refused = listing(refused.map(|[_, bit]| self.question.hints.name_of(bit.parse().unwrap_or(0))), 8);
        let seen = format!("fi_getinfo offers {provider} with no hints, and returns {status} with them");
        let finding = self.prober.finding("fabric/hints-refused", &[("provider", provider), ("refused", &refused)]);
        Some(finding.citing([Evidence::statement(seen), self.library.evidence()]))
    }

    /// `file` is libfabric or a provider's plugin.
    fn unloadable(&self, file: &Path, why: &str) -> Finding {
        let name = file.display().to_string();
        let mut finding = self.prober.finding("fabric/library-unloadable", &[("file", &name)]);
        finding.evidence.extend([Evidence::about(file, why), self.library.evidence()]);
        let faults = loader_errors(&self.prober.scene, file).findings;
        let cures = faults.into_iter().flat_map(|fault| fault.fixes).filter(|fix| fix.command.is_some());
        finding.fixes.splice(0..0, distinct(cures));
        finding
    }

    /// The warnings that a provider itself gave, without their process, time and place in the source.
    fn warnings_of(&self, provider: &str) -> Vec<Evidence> {
        let tag = format!(":{}:", provider.split(';').next().unwrap_or_default());
        let warnings = self.ran.finished.stderr.lines().filter_map(|line| line.split_once("<warn> "));
        let own =
            warnings.filter(|(place, text)| place.contains(&tag) || text.contains(&format!(" {provider} fi_version")));
        let texts = distinct(own.map(|(_, text)| text.trim()));
        texts.into_iter().take(4).map(|text| Evidence::statement(format!("{provider} says: {text}"))).collect()
    }

    /// An error only if nothing that was named works.
    fn severity_for(&self, provider: &str) -> Severity {
        let is_fatal =
            self.named.iter().any(|name| name == provider) && !self.named.iter().any(|it| self.is_offered(it));
        if is_fatal { Severity::Error } else { Severity::Warning }
    }
}

/// The others on the library path, and then Cray's, newest first.
fn other_libfabrics(scene: &Scene) -> impl Iterator<Item = Fix> {
    let crays =
        scene.machine.local_network().cray_libfabrics.iter().rev().map(|it| format!("/opt/cray/libfabric/{it}/lib64"));
    let folders =
        distinct(scene.env.list("LD_LIBRARY_PATH").map(String::from).chain(crays).chain(["/usr/lib64".into()]));
    folders.into_iter().filter(|folder| scene.fs.exists(&scene.absolute(folder).join(LIBFABRIC))).map(|folder| {
        Fix::environment("put a libfabric that has it first", vec![EnvChange::prepend("LD_LIBRARY_PATH", folder)])
    })
}
