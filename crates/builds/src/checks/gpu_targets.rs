//! GPU targets that differ between the flags, Kokkos and the machine.

use std::path::Path;

use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Compilation, Options, Place, Settings, Text};
use hpcdoctor_inspect::{Depth, Target, inspect};
use hpcdoctor_model::text::listing;
use hpcdoctor_model::{Confidence, Evidence, Fact, Facts, Report, Severity};
use hpcdoctor_stack::{GpuKind, Software};

use crate::build::Build;

const ARCHITECTURE_LISTS: [&str; 4] =
    ["CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_CUDA_ARCHITECTURES"];
/// Of distinct lists of GPUs, and of the GPUs in one. Each is compared with each.
const MOST_CLAIMS: usize = 64;
/// How many objects are opened to learn what a compiler chose by itself.
const MOST_INSPECTED: usize = 8;

/// One part of the build, and the GPUs that it is for.
struct Claim {
    targets: Vec<Target>,
    /// False for a setting that the project may override or not use.
    is_compiled: bool,
    evidence: Evidence,
}

impl Claim {
    fn names(&self) -> String {
        let is_real = |target: &&Target| !target.is_virtual() || self.targets.iter().all(Target::is_virtual);
        listing(self.targets.iter().filter(is_real), 4)
    }

    fn runs_on(&self, gpu: &Target) -> bool {
        self.targets.iter().any(|target| target.runs_on(gpu))
    }

    fn meets(&self, other: &Claim) -> bool {
        let as_gpu =
            |target: &Target| Target { processor: target.processor.replace("compute_", "sm_"), ..target.clone() };
        other.targets.iter().any(|target| self.runs_on(&as_gpu(target)))
            || self.targets.iter().any(|target| other.runs_on(&as_gpu(target)))
    }
}

#[derive(Default)]
struct Claims(Vec<Claim>);

impl Claims {
    /// Only the first of those that name the same targets is kept, and cited.
    fn add(&mut self, names: impl IntoIterator<Item = String>, is_compiled: bool, cite: impl FnOnce() -> Evidence) {
        let mut targets: Vec<Target> = names.into_iter().map(|name| Target::parse(&name)).collect();
        targets.sort();
        targets.dedup();
        let is_full = self.0.len() == MOST_CLAIMS;
        match self.0.iter_mut().find(|claim| claim.targets == targets) {
            Some(claim) => claim.is_compiled |= is_compiled,
            None if targets.is_empty() || targets.len() > MOST_CLAIMS || is_full => {}
            None => self.0.push(Claim { targets, is_compiled, evidence: cite() }),
        }
    }

    fn add_flags(&mut self, options: &Options, is_compiled: bool, place: &Place) {
        let targets = options.gpu_targets();
        self.add(targets.iter().map(|(name, _)| name.clone()), is_compiled, || place.cite(targets[0].1));
    }
}

pub fn check(scene: &Scene, build: &Build, report: &mut Report) {
    let claims = claims(scene, build, report).0;
    if claims.is_empty() {
        return;
    }
    let same_vendor = |one: &Claim, other: &Claim| one.targets[0].vendor() == other.targets[0].vendor();
    let mut pairs =
        claims.iter().enumerate().flat_map(|(index, one)| claims[index + 1..].iter().map(move |other| (one, other)));
    if let Some((one, other)) = pairs.find(|(one, other)| same_vendor(one, other) && !one.meets(other)) {
        let finding = scene.catalog.finding(
            "gpu/build-targets-disagree",
            &Facts::default().with("one", one.names()).with("other", other.names()),
        );
        report.add(finding.citing([one, other].map(|claim| claim.evidence.clone())));
    }
    match scene.machine.gpus(&scene.env) {
        Fact::Known(kinds) => against_machine(scene, &claims, &kinds, report),
        Fact::Unknown(why) => report.leave_unchecked("GPU targets", why),
        Fact::Absent => report
            .leave_unchecked("GPU targets", "the chosen nodes have no GPU; pass --gpu, or --site with a partition"),
    }
}

fn against_machine(scene: &Scene, claims: &[Claim], kinds: &[GpuKind], report: &mut Report) {
    // The job, not this shell, decides the XNACK mode.
    let gpus: Vec<Target> =
        kinds.iter().map(|kind| Target { sramecc: kind.sramecc, ..Target::parse(&kind.target) }).collect();
    let (fitting, unfit): (Vec<&Claim>, Vec<&Claim>) =
        claims.iter().partition(|claim| gpus.iter().any(|gpu| claim.runs_on(gpu)));
    let Some(worst) = unfit.iter().find(|claim| claim.is_compiled).or(unfit.first()) else { return };
    let gpu = &kinds[0].target;
    let mut values = Facts::default().with("targets", worst.names()).with("gpu", gpu);
    match gpu.strip_prefix("sm_") {
        Some(number) => values.set("capability", number),
        None => values.set("kokkos_arch", format!("AMD_{}", gpu.to_uppercase())),
    }
    let mut finding = scene
        .catalog
        .finding("gpu/build-target-not-on-node", &values)
        .citing(unfit.iter().take(4).map(|claim| claim.evidence.clone()));
    finding.evidence.push(Evidence::statement(format!("{}: {}", scene.machine.whose(), listing(&gpus, 4))));
    // Some projects build one part for each GPU and choose at run time.
    if !fitting.is_empty() {
        (finding.severity, finding.confidence) = (Severity::Warning, Confidence::Likely);
    }
    report.add(finding);
}

fn claims(scene: &Scene, build: &Build, report: &mut Report) -> Claims {
    let mut claims = Claims::default();
    for compilation in build.steps.distinct() {
        claims.add_flags(&compilation.options, true, &compilation.place);
    }
    for link in build.steps.links.iter().filter(|link| link.options.has_relocatable_device_code()) {
        claims.add_flags(&link.options, true, &link.place);
    }
    let untargeted =
        build.steps.distinct().filter(|it| it.options.is_hip(&it.source) && it.options.gpu_targets().is_empty());
    untargeted.take(MOST_INSPECTED).for_each(|compilation| by_default(scene, build, compilation, &mut claims, report));
    if build.steps.compilations.is_empty() || !build.spack.0.is_empty() {
        for configured in build.configured() {
            if let Some(link) = configured.link(&build.folder) {
                claims.add_flags(&configured.options(&build.folder), false, &link.place);
            }
        }
        for setting in ARCHITECTURE_LISTS.iter().filter_map(|name| build.cmake.get(name)) {
            claims.add(setting.value.split([';', ',', ' ']).flat_map(architecture), false, || setting.cite());
        }
    }
    for setting in build.cmake.0.iter().filter(|setting| setting.is_on()) {
        claims.add(setting.name.strip_prefix("Kokkos_ARCH_").into_iter().flat_map(kokkos_targets), false, || {
            setting.place.cite(&setting.name)
        });
    }
    let installed = build
        .cmake
        .value("Kokkos_DIR")
        .and_then(|folder| Text::read(&scene.fs, &Path::new(folder).join("KokkosConfigCommon.cmake")).ok());
    if let Some(setting) =
        installed.as_ref().map(Settings::from_cmake).as_ref().and_then(|settings| settings.get("Kokkos_ARCH"))
    {
        claims.add(setting.value.split(';').flat_map(kokkos_targets), true, || {
            setting.cite().labelled("the installed Kokkos")
        });
    }
    if let Some((record, module)) = accelerator_module(build) {
        let target = Software::read(None, &[("LOADEDMODULES", module)].into_iter().collect()).accel_target;
        claims.add(target.map(|target| target.value).filter(|target| target != "host"), false, || record.cite(module));
    }
    claims
}

/// The module from which Cray's wrappers take their target.
fn accelerator_module(build: &Build) -> Option<(&Place, &str)> {
    let record = build.cmake.get("CMAKE_CRAYPE_LOADEDMODULES").or(build.spack.get("LOADEDMODULES"))?;
    Some((&record.place, record.value.split(':').find(|module| module.starts_with("craype-accel-"))?))
}

/// With no target, the compiler takes the GPU of the node that it runs on, or an old default.
fn by_default(scene: &Scene, build: &Build, compilation: &Compilation, claims: &mut Claims, report: &mut Report) {
    let inspected = |object| Some((object, inspect(&scene.fs.open(object).ok()?, Depth::Quick).ok()?));
    match compilation.object.as_deref().and_then(inspected) {
        Some((object, found)) => {
            let targets: Vec<String> = found.gpu.targets().iter().map(ToString::to_string).collect();
            let label = format!("names no GPU; {} holds code for {}", object.display(), listing(&targets, 4));
            claims.add(targets, true, || compilation.place.cite("").labelled(label));
        }
        None if accelerator_module(build).is_some() => {}
        None => report.leave_unchecked(
            "the GPU of HIP sources that name none",
            "the compiler chooses it; add --offload-arch, or check again after building",
        ),
    }
}

/// An item of CMake's lists: `gfx90a`, or `80` for both machine code and PTX.
fn architecture(item: &str) -> Vec<String> {
    let (number, only) = item.split_once('-').unwrap_or((item, ""));
    let kinds = [("sm", "virtual"), ("compute", "real")]
        .into_iter()
        .filter(|(_, unless)| only != *unless && number.starts_with(|c: char| c.is_ascii_digit()));
    kinds.map(|(kind, _)| format!("{kind}_{number}")).chain(item.starts_with("gfx").then(|| item.into())).collect()
}

/// From `VEGA90A`, `AMD_GFX942_APU` or `AMPERE80`.
fn kokkos_targets(arch: &str) -> Vec<String> {
    let after = |starts: &[&str]| {
        starts
            .iter()
            .find_map(|start| arch.strip_prefix(start))
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let amd = after(&["AMD_GFX", "VEGA", "NAVI"])
        .map(|number| format!("gfx{}", number.trim_end_matches("_APU").to_lowercase()));
    let nvidia = after(&["KEPLER", "MAXWELL", "PASCAL", "VOLTA", "TURING", "AMPERE", "ADA", "HOPPER", "BLACKWELL"]);
    // Kokkos keeps PTX too, and only warns on a later GPU.
    amd.into_iter().chain(nvidia.into_iter().flat_map(architecture)).collect()
}
