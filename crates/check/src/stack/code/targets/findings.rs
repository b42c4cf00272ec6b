//! The values and the evidence that go into the findings of a trial.

use hpcdoctor_inspect::{Bundle, Depth, Format, ImageKind, Target, Vendor, inspect, may_set_variable};
use hpcdoctor_model::text::listing;
use hpcdoctor_model::{Confidence, EnvChange, Evidence, Facts, Finding, Severity};
use hpcdoctor_stack::GpuKind;

use super::{Binary, Trial};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
const MOST_OBJECTS_CITED: usize = 4;

impl Trial<'_> {
    pub(super) fn facts(&self, binary: &Binary, built: &str) -> Facts {
        let facts = Facts::default().with("file", binary.name).with("built", built).with("gpu", &self.gpu.processor);
        if binary.is_subject { facts } else { facts.with("library", binary.name) }
    }

    pub(super) fn no_code(&self, binary: &Binary, lacking: &[&Bundle], is_partial: bool) -> Finding {
        let built = targets_of(lacking);
        let mut facts = self.facts(binary, &built);
        let origins: Option<Vec<&String>> = lacking.iter().map(|bundle| bundle.origin.as_ref()).collect();
        facts.set(
            "subject",
            match origins.filter(|_| is_partial) {
                Some(origins) => format!("The GPU code of {} in {}", listing(origins, 2), binary.name),
                None if is_partial => format!("Some of the GPU code of {}", binary.name),
                None => format!("The GPU code of {}", binary.name),
            },
        );
        let is_amd = self.gpu.vendor() == Vendor::Amd;
        facts.set("vendor", if is_amd { "amd" } else { "nvidia" });
        let mut images = lacking.iter().flat_map(|bundle| &bundle.images);
        let is_foreign = images.clone().all(|image| image.target.vendor() != self.gpu.vendor());
        facts.set(
            "toolchain",
            match lacking[0].format {
                Format::CceOffload => "cce",
                Format::GccOffload => "gcc",
                Format::LlvmOffload => "llvm",
                Format::Hip | Format::Cuda | Format::Bare if is_foreign => "foreign",
                Format::Hip | Format::Cuda | Format::Bare if is_amd => "hip",
                Format::Hip | Format::Cuda | Format::Bare => "cuda",
            },
        );
        if let Some((number, _)) = self.gpu.capability() {
            facts.set("capability", number);
        }
        if images.clone().any(|image| image.target.processor == self.gpu.processor && image.target.sramecc.is_some()) {
            facts.set("gpu", Target { xnack: None, ..self.gpu.clone() });
        }
        // What the target suits, and the runtime still does not load, was ruled out by a variable.
        if let Some(image) = images.find(|image| image.target.runs_on(&self.gpu)) {
            facts.set("ruled_out", if image.kind == ImageKind::Ptx { "ptx" } else { "sass" });
        }
        let real = self.scene.machine.gpus(&self.scene.env.changed(&[EnvChange::unset(OVERRIDE)])).known();
        let fits_really = |kind: &GpuKind| lacking.iter().all(|bundle| self.fits(bundle, &Target::parse(&kind.target)));
        if let Some(kind) = real.iter().flatten().find(|kind| kind.target != self.gpu.processor && fits_really(kind)) {
            facts.set("real", &kind.target);
        }
        self.scene
            .catalog
            .finding("gpu/no-code-for-gpu", &facts)
            .citing([holds(binary, &built, is_partial), self.gpu_evidence()])
    }

    pub(super) fn wrong_mode(&self, binary: &Binary, lacking: &[&Bundle], mode: bool) -> Finding {
        let needed = Target { xnack: Some(!mode), sramecc: None, ..self.gpu.clone() };
        let facts = self.facts(binary, &needed.to_string()).with("setting", u8::from(!mode));
        let finding =
            self.scene.catalog.finding("gpu/xnack-mismatch", &facts.with("mode", if mode { "on" } else { "off" }));
        let mut finding = finding.citing([holds(binary, &targets_of(lacking), false), self.xnack_evidence()]);
        if self.scene.fs.open(binary.path).and_then(|file| may_set_variable(&file, "HSA_XNACK")).unwrap_or(false) {
            (finding.severity, finding.confidence) = (Severity::Warning, Confidence::Possible);
            finding.evidence.push(Evidence::about(binary.path, format!("{} may set HSA_XNACK itself", binary.name)));
        }
        finding
    }

    pub(super) fn gpu_evidence(&self) -> Evidence {
        let model = self.kind.model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
        let forced = self.scene.env.get(OVERRIDE).filter(|_| self.kind.is_amd());
        let forced = forced.map(|version| format!(", as {OVERRIDE}={version} makes it appear")).unwrap_or_default();
        Evidence::statement(format!("the GPU of {} is {}{model}{forced}", self.scene.machine.whose(), self.kind.target))
    }

    pub(super) fn xnack_evidence(&self) -> Evidence {
        Evidence::statement(match self.scene.env.get("HSA_XNACK") {
            Some(switch @ ("0" | "1")) => format!("HSA_XNACK={switch}"),
            Some(other) => format!("HSA_XNACK={other}, but only 0 and 1 count, so the driver's default holds"),
            None => "HSA_XNACK is not set, so the driver's default holds".into(),
        })
    }

    /// Names the objects that lack code, by their source file or else by a kernel.
    pub(super) fn objects(&self, binary: &Binary, lacking: &[&Bundle], total: usize) -> Vec<Evidence> {
        let file = self.scene.fs.open(binary.path).ok();
        let thorough = file.as_ref().filter(|_| !binary.is_subject).and_then(|file| inspect(file, Depth::Full).ok());
        let name = |bundle: &Bundle| {
            let same = thorough.iter().flat_map(|it| &it.gpu.bundles).find(|it| it.offset == bundle.offset);
            let by_kernel = || {
                Some(format!(
                    "the object with the kernel {}",
                    bundle.kernels(file.as_ref()?).ok()??.first()?.demangled()
                ))
            };
            same.unwrap_or(bundle).origin.clone().or_else(by_kernel)
        };
        let named = lacking
            .iter()
            .take(MOST_OBJECTS_CITED)
            .filter_map(|it| Some(format!("{}: {}", name(it)?, targets_of(&[it]))));
        let count = format!("it has {total} objects with GPU code, and the other {} would load", total - lacking.len());
        named.chain([count]).map(|text| Evidence::about(binary.path, text)).collect()
    }
}

fn holds(binary: &Binary, built: &str, is_partial: bool) -> Evidence {
    let part = if is_partial { "objects with " } else { "" };
    Evidence::about(binary.path, format!("{} has {part}code for {built} only", binary.path.display()))
}

fn targets_of(bundles: &[&Bundle]) -> String {
    let mut targets: Vec<&Target> =
        bundles.iter().flat_map(|bundle| &bundle.images).map(|image| &image.target).collect();
    targets.sort();
    targets.dedup();
    listing(targets, 8)
}
