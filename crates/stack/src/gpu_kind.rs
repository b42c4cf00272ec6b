//! A kind of GPU, as users name it and as its runtime sees it.

use anyhow::{Result, bail};
use hpcdoctor_model::{Env, Fact};

use crate::node::{gfx_name, target_of_model};

/// One kind of GPU, as a program will find it.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuKind {
    /// Such as `gfx90a` or `sm_80`.
    pub target: String,
    pub model: Option<String>,
    /// How many a node has.
    pub count: Option<u32>,
    pub sramecc: Option<bool>,
    /// Whether the process runs with XNACK on. Absent for a GPU that has no such mode.
    pub xnack: Fact<bool>,
}

impl GpuKind {
    pub(crate) fn new(target: &str, model: Option<String>, count: Option<u32>) -> Self {
        Self { target: target.into(), model, count, sramecc: None, xnack: Fact::Absent }
    }

    /// Takes `gfx90a:xnack+`, `sm_80`, a model's name, or the name that Cray's modules give a target.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let is_number = |digits: &&str| {
            digits.starts_with(|c: char| c.is_ascii_digit()) && digits.bytes().all(|b| b.is_ascii_hexdigit())
        };
        let amd = ["gfx", "amd_gfx", "amd-gfx"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let nvidia = ["sm_", "sm", "nvidia"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let mut kind = match (amd.filter(is_number), nvidia.filter(is_number), target_of_model(name)) {
            (Some(digits), ..) if digits.len() > 2 => Self::new(&format!("gfx{digits}"), None, None),
            // The `a` of `sm_90a` marks code; the GPU is an `sm_90`.
            (_, Some(digits), _) => Self::new(&format!("sm_{}", digits.trim_end_matches(['a', 'f'])), None, None),
            (.., Some(target)) => Self::new(target, Some(name.to_uppercase()), None),
            _ => {
                bail!("`{text}` is not a GPU target such as gfx90a, gfx942:xnack+ or sm_80, nor a model such as MI250X")
            }
        };
        for feature in parts {
            match feature {
                "xnack+" | "xnack-" => kind.xnack = Fact::Known(feature.ends_with('+')),
                "sramecc+" | "sramecc-" => kind.sramecc = Some(feature.ends_with('+')),
                _ => bail!("`{feature}` is not one of xnack+, xnack-, sramecc+ and sramecc-"),
            }
        }
        Ok(kind)
    }

    pub fn is_amd(&self) -> bool {
        self.target.starts_with("gfx")
    }

    /// What ROCm's runtime makes of the GPU, given its variables.
    pub(crate) fn seen_with(mut self, env: &Env, xnack_by_default: bool) -> Self {
        if !self.is_amd() {
            return self;
        }
        let is_one_of = |target: &str, families: &[&str]| families.iter().any(|family| target.starts_with(family));
        // The kernel decides this, so an overridden target does not count.
        let chooses_per_process = is_one_of(&self.target, &["gfx90a", "gfx94", "gfx95"]);
        if let Some(target) = env.get("HSA_OVERRIDE_GFX_VERSION").and_then(overriding_target) {
            self.target = target;
        }
        if let Some(switch @ ("0" | "1")) = env.get("HSA_ENABLE_SRAMECC") {
            self.sramecc = Some(switch == "1");
        }
        self.xnack = match (self.xnack, env.fact("HSA_XNACK")) {
            _ if !is_one_of(&self.target, &["gfx8", "gfx9", "gfx101"]) => Fact::Absent,
            (Fact::Known(named), _) => Fact::Known(named),
            (_, Fact::Known("1")) if !chooses_per_process && !xnack_by_default => Fact::Unknown(
                "this GPU follows HSA_XNACK=1 only if amdgpu is loaded with noretry=0; rocminfo shows the mode".into(),
            ),
            (_, Fact::Known(switch @ ("0" | "1"))) => Fact::Known(switch == "1"),
            (_, Fact::Unknown(why)) => Fact::Unknown(why),
            _ => Fact::Known(xnack_by_default),
        };
        self
    }
}

/// The target that a value of `HSA_OVERRIDE_GFX_VERSION` names. ROCm does not start with any other form.
pub(crate) fn overriding_target(value: &str) -> Option<String> {
    let numbers: Option<Vec<u8>> = value.split('.').map(|number| number.trim_start().parse().ok()).collect();
    let [major @ ..64, minor, step] = numbers?[..] else { return None };
    Some(gfx_name(major.into(), minor.into(), step.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(gpu: &str, name: &str, value: &str) -> GpuKind {
        GpuKind::parse(gpu).unwrap().seen_with(&Env::from_iter([(name, value)]), false)
    }

    #[test]
    fn models_are_named_in_any_case() {
        let targets =
            ["mi250", "MI210", "mi300X", "MI355X", "h100", "GH200"].map(|it| GpuKind::parse(it).unwrap().target);
        assert_eq!(targets, ["gfx90a", "gfx90a", "gfx942", "gfx950", "sm_90", "sm_90"]);
    }

    #[test]
    fn only_three_numbers_override_the_target() {
        let target = |value| seen("gfx908", "HSA_OVERRIDE_GFX_VERSION", value).target;
        assert_eq!(["9.0.10", "9.0.a", "10.3", "9.0.10.1"].map(target), ["gfx90a", "gfx908", "gfx908", "gfx908"]);
    }

    #[test]
    fn the_variables_set_the_features_where_the_kernel_lets_them() {
        assert_eq!(seen("gfx90a", "HSA_XNACK", "1").xnack, Fact::Known(true));
        assert!(matches!(seen("gfx908", "HSA_XNACK", "1").xnack, Fact::Unknown(_)));
        assert_eq!(seen("gfx90a:sramecc+", "HSA_ENABLE_SRAMECC", "0").sramecc, Some(false));
    }
}
