//! Turns the environment and the machine into named facts, each with how it is known.

use std::path::{Path, PathBuf};

use hpcdoctor_elf::Elf;
use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::{file_name, quote};
use hpcdoctor_model::{Evidence, Fact, Facts, Finding, Version};
use hpcdoctor_rules::Catalog;
use hpcdoctor_stack::{GpuKind, Install, Module, Role, Setting, Software, accel_module, versions};

use super::program::{GTL, Program};
use crate::Scene;

/// The variables that findings quote, and so the only ones whose values can reach a report.
const CITED_FAMILIES: [&str; 8] = ["MPICH_", "FI_", "HSA_", "OMP_", "NCCL_", "GASNET_", "OMNITRACE_", "ROCPROFSYS_"];

pub(super) struct Survey<'a> {
    pub scene: &'a Scene,
    pub program: Option<&'a Program<'a>>,
    pub software: Software,
    pub facts: Facts,
}

impl<'a> Survey<'a> {
    pub fn of(scene: &'a Scene, program: Option<&'a Program<'a>>) -> Self {
        let mut survey = Self { scene, program, software: Software::default(), facts: Facts::default() };
        let software = Software::read(survey.files(), &scene.env);
        survey.add_variables();
        survey.add_modules();
        survey.add_software(&software);
        survey.add_machine();
        survey.add_tools();
        let launcher = scene.launcher.first().map(|word| file_name(word));
        survey.facts.insert("launcher", launcher.map(|name| vec![name.into()]).into());
        match program {
            Some(program) => {
                survey.add_program(program);
                survey.add_openmp(program);
            }
            None => {
                survey.facts.insert("program", Fact::Absent);
                survey.add_installed_gtl(&software);
            }
        }
        survey.add_requests();
        Self { software, ..survey }
    }

    /// The files that the program will meet, if we have them.
    pub fn files(&self) -> Option<&'a Fs> {
        self.scene.elsewhere.is_none().then_some(self.scene.loader.fs())
    }

    /// By the GPUs, or where they are unknown by the modules.
    pub fn is_for_nvidia(&self) -> bool {
        let starts = |name, start| self.facts.first(name).is_some_and(|value| value.starts_with(start));
        let by_modules =
            || self.facts.first("cuda").is_some() || starts("accel_target", "sm_") || starts("prgenv", "nv");
        self.facts.first("gpu_vendor").map_or_else(by_modules, |vendor| vendor == "nvidia")
    }

    pub fn on_library_path(&self, name: &str) -> Option<PathBuf> {
        let fs = self.files()?;
        self.scene
            .env
            .list("LD_LIBRARY_PATH")
            .map(|folder| self.scene.absolute(folder).join(name))
            .find(|path| fs.exists(path))
    }

    /// The value of one of the launcher's options, in any of the ways of writing it.
    pub fn launch_option(&self, short: &str, long: &str) -> Option<&'a str> {
        let words = &self.scene.launcher;
        words.iter().enumerate().rev().find_map(|(index, word)| match word.strip_prefix(long) {
            _ if word == long || word == short => words.get(index + 1).map(String::as_str),
            Some(rest) => rest.strip_prefix('='),
            None => word.strip_prefix(short).filter(|_| !short.is_empty()),
        })
    }

    /// A rule's finding, from the facts and `values`, with the evidence of the `cited` facts.
    pub fn finding(&self, id: &str, values: &[(&str, Option<&str>)], cited: &[&str]) -> Finding {
        finding(&self.scene.catalog, id, self.facts.clone(), values, cited)
    }

    /// What variables ask for. One that is not known asks for nothing, so that a module list stays quiet about them.
    fn add_requests(&mut self) {
        let env = &self.scene.env;
        let uses_libfabric = self.program.is_none() || self.facts.get("libfabric") != Some(&Fact::Absent);
        let preloaded = env.get("LD_PRELOAD").and_then(|list| list.split([':', ' ']).find(|path| path.contains(GTL)));
        // With the program's files at hand, the loader shows whether the preload takes.
        let preloaded = preloaded.filter(|_| self.program.is_none() || self.files().is_none());
        let linked = || self.program?.need(|name| name.starts_with(GTL));
        let is_on = env.get("MPICH_GPU_SUPPORT_ENABLED") == Some("1");
        let provider = env.get("FI_PROVIDER").filter(|_| uses_libfabric);
        for (name, found) in [
            ("gpu_aware_mpi", is_on.then(|| ("yes".into(), setting("MPICH_GPU_SUPPORT_ENABLED", "1").text))),
            ("asked_provider", provider.map(|name| (name.to_lowercase(), setting("FI_PROVIDER", name).text))),
            (
                "gtl",
                match preloaded {
                    Some(path) => Some((path.into(), format!("{path} is preloaded"))),
                    None => linked().map(|name| (name.into(), format!("{name} is linked or preloaded"))),
                },
            ),
        ] {
            match found {
                Some((value, how)) => self.know(name, value, how),
                None => self.facts.insert(name, Fact::Absent),
            }
        }
    }

    fn add_installed_gtl(&mut self, software: &Software) {
        let Some(mpich) = Software::chosen(&software.cray_mpich).next().filter(|_| self.files().is_some()) else {
            return;
        };
        let usual = || Some(Path::new("/opt/cray/pe/mpich").join(mpich.version.as_ref()?));
        let Some(root) = mpich.root.clone().or_else(usual) else { return };
        for (name, toolkits) in [("hsa", &software.rocm), ("cuda", &software.cuda)] {
            let path = root.join(format!("gtl/lib/libmpi_gtl_{name}.so.0"));
            if let Some(Ok(elf)) = (!toolkits.is_empty()).then(|| self.scene.loader.file(&path)) {
                self.add_gtl(&path, &elf);
            }
        }
    }

    /// The major releases that a GTL itself asks for.
    pub fn add_gtl(&mut self, path: &Path, gtl: &Elf) {
        for (fact, runtime) in [("gtl_rocm", "libamdhip64.so."), ("gtl_cuda", "libcudart.so.")] {
            let major = |name: &'_ String| Some((name.clone(), Version::parse(name.strip_prefix(runtime)?)?.major()));
            if let Some((soname, major)) = gtl.needed.iter().find_map(major) {
                self.facts.set(fact, major);
                self.facts.cite(fact, Evidence::about(path, format!("{} needs {soname}", path.display())));
            }
        }
    }

    /// NVIDIA's forward compatibility package takes the place of the driver's own library.
    fn add_compatibility_driver(&mut self) -> Option<()> {
        let kernels = Version::parse(self.facts.first("nvidia_driver")?)?;
        self.facts.cite(
            "nvidia_driver",
            Evidence::statement(format!("the NVIDIA driver is {}", self.facts.first("nvidia_driver")?)),
        );
        let real = self.scene.fs.canonicalize(&self.on_library_path("libcuda.so.1")?).ok()?;
        let version =
            real.file_name()?.to_str()?.strip_prefix("libcuda.so.").filter(|it| Version::parse(it) > Some(kernels))?;
        self.know("nvidia_driver", version, format!("{} is first on LD_LIBRARY_PATH", real.display()));
        Some(())
    }

    fn add_variables(&mut self) {
        self.facts.add_env(&self.scene.env);
        for (name, value) in self.scene.env.iter() {
            if CITED_FAMILIES.iter().any(|family| name.starts_with(family)) {
                self.facts.cite(&format!("env.{name}"), setting(name, value));
            }
        }
    }

    fn add_modules(&mut self) {
        self.facts.insert("module.*", self.unless_loaded());
        for module in Module::loaded(&self.scene.env) {
            let name = format!("module.{}", module.name);
            self.facts.set(&name, module.version);
            self.facts.cite(&name, Evidence::statement(format!("module {module} is loaded")));
        }
    }

    /// What holds for something that a module would bring, when there is no sign of it.
    fn unless_loaded(&self) -> Fact<Vec<String>> {
        self.scene.env.fact("LOADEDMODULES").map(|_| Vec::new())
    }

    fn add_software(&mut self, software: &Software) {
        for (name, label, found) in [
            ("cpe", "CPE", &software.cpe),
            ("prgenv", "programming environment", &software.prgenv),
            ("cce", "CCE", &software.cce),
            ("gcc", "GCC", &software.gcc),
            ("accel_target", "accelerator target", &software.accel_target),
            ("network_target", "network target", &software.network_target),
        ] {
            match found {
                Some(Setting { value, how }) => self.know(name, value, format!("{label} {value}: {how}")),
                None => self.facts.insert(name, self.unless_loaded()),
            }
        }
        let open_mpi: Vec<Install> =
            software.other_mpi.iter().filter(|mpi| mpi.product == "Open MPI").cloned().collect();
        for (name, installs) in [
            ("rocm", &software.rocm),
            ("cuda", &software.cuda),
            ("cray_mpich", &software.cray_mpich),
            ("openmpi", &open_mpi),
            ("libfabric", &software.libfabric),
        ] {
            self.add_installs(name, installs);
        }
    }

    fn add_installs(&mut self, name: &str, installs: &[Install]) {
        let mut distinct: Vec<(&String, &Install)> = Vec::new();
        for install in Software::chosen(installs) {
            let is_new = |version: &&String| !distinct.iter().any(|(known, _)| versions::agree(known, version));
            if let Some(version) = install.version.as_ref().filter(is_new) {
                distinct.push((version, install));
            }
        }
        let fact = match Software::chosen(installs).next() {
            None => self.unless_loaded(),
            Some(Install { product, route, .. }) if distinct.is_empty() => {
                Fact::Unknown(format!("{route} does not show which {product} it is"))
            }
            Some(_) => Fact::Known(distinct.iter().map(|(version, _)| (*version).clone()).collect()),
        };
        self.facts.insert(name, fact);
        distinct.iter().for_each(|(_, install)| self.facts.cite(name, reached(install)));
    }

    fn add_machine(&mut self) {
        let machine = &self.scene.machine;
        let (identity, node, gpus) = (machine.identity(), machine.whose(), machine.gpus(&self.scene.env));
        let each = |value: fn(&GpuKind) -> String| gpus.as_ref().map(|kinds| kinds.iter().map(value).collect());
        self.facts.insert("gpu", each(|kind| kind.target.clone()));
        self.facts.insert("gpu_module", each(|kind| accel_module(&kind.target)));
        self.facts.insert("gpu_vendor", each(|kind| if kind.is_amd() { "amd" } else { "nvidia" }.into()));
        if let Fact::Known(kinds) = &gpus {
            let has = Evidence::statement(format!("GPUs of {node}: {}", describe_gpus(kinds)));
            ["gpu", "gpu_vendor"].iter().for_each(|name| self.facts.cite(name, has.clone()));
        }
        let xnack = match &gpus {
            Fact::Known(kinds) => kinds.first().map_or(Fact::Absent, |kind| kind.xnack.clone()),
            other => other.as_ref().map(|_| false),
        };
        let network = machine.fabric().map(|fabric| fabric.as_str());
        let role = identity.role.map(|role| if role == Role::Login { "login" } else { "compute" });
        let unknown = |why: &str| Fact::Unknown(why.to_owned());
        let local_network = match &self.scene.elsewhere {
            Some(why) => unknown(why),
            None => machine.local_network().fabric().map(|fabric| fabric.as_str()).into(),
        };
        for (name, fact) in [
            ("xnack", xnack.map(|is_on| if is_on { "on" } else { "off" })),
            ("amdgpu_driver", machine.amdgpu_driver()),
            ("nvidia_driver", machine.nvidia_driver()),
            ("network", network.clone()),
            ("local_network", local_network),
            ("node", Fact::Known(node.as_str())),
            ("node_role", role.map_or_else(|| unknown("nothing shows whether this is a login node"), Fact::Known)),
            ("site", machine.site().map(|site| site.name.as_str()).into()),
            ("scheduler", machine.scheduler().map(|scheduler| scheduler.as_str()).into()),
            ("container", identity.container.as_deref().into()),
        ] {
            self.facts.insert(name, fact.map(|value| vec![value.into()]));
        }
        if let Fact::Known(network) = network {
            self.facts.cite("network", Evidence::statement(format!("network of {node}: {network}")));
        }
        self.add_compatibility_driver();
        let release = machine.local_network().host_software.clone();
        let unnamed = || Fact::Unknown("no file here names the release of the Slingshot host software".into());
        self.facts.insert("slingshot", release.map_or_else(unnamed, |release| Fact::Known(vec![release])));
    }

    pub fn know(&mut self, name: &str, value: impl ToString, how: String) {
        self.facts.set(name, value);
        self.facts.cite(name, Evidence::statement(how));
    }
}

pub(super) fn finding(
    catalog: &Catalog,
    id: &str,
    mut facts: Facts,
    values: &[(&str, Option<&str>)],
    cited: &[&str],
) -> Finding {
    let evidence: Vec<Evidence> = cited.iter().flat_map(|name| facts.evidence(name)).cloned().collect();
    for (name, value) in values {
        facts.insert(*name, value.map(|value| vec![value.into()]).into());
    }
    catalog.finding(id, &facts).citing(evidence)
}

pub(super) fn setting(name: &str, value: &str) -> Evidence {
    Evidence::statement(format!("{name}={}", quote(value)))
}

/// "ROCm 6.2.4: hipcc on PATH, in /opt/rocm-6.2.4"
pub(super) fn reached(install: &Install) -> Evidence {
    let text = format!(
        "{} {}: {}",
        install.product,
        install.version.as_deref().unwrap_or("of unknown version"),
        install.route
    );
    match &install.root {
        Some(root) => Evidence::about(root, format!("{text}, in {}", root.display())),
        None => Evidence::statement(text),
    }
}

/// "8 x gfx90a (MI250X) or 4 x gfx942 (MI300A)"
pub(super) fn describe_gpus(kinds: &[GpuKind]) -> String {
    let describe = |kind: &GpuKind| {
        let count = kind.count.map(|count| format!("{count} x ")).unwrap_or_default();
        let model = kind.model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
        format!("{count}{}{model}", kind.target)
    };
    kinds.iter().map(describe).collect::<Vec<_>>().join(" or ")
}
