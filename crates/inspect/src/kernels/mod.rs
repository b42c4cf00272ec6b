//! What each kernel takes of a GPU's registers and memory.

pub mod amd;
pub mod nvidia;

use std::cmp::Reverse;

use hpcdoctor_rules::symbols::demangle_name;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Kernel {
    /// As the linker knows it.
    pub name: String,
    /// Vector registers for each thread; on NVIDIA, its only kind. From gfx90a on, `agprs` are among them.
    pub vgprs: u32,
    pub agprs: Option<u32>,
    pub sgprs: Option<u32>,
    /// NVIDIA's code does not record spills; they are part of `scratch_bytes`.
    pub vgpr_spills: Option<u32>,
    pub sgpr_spills: Option<u32>,
    /// For each thread.
    pub scratch_bytes: u32,
    /// Recursion or indirect calls take scratch beyond `scratch_bytes`.
    pub dynamic_stack: bool,
    /// Static LDS or shared memory, for each work-group.
    pub lds_bytes: u32,
    /// `None` on a processor whose limits are not known.
    pub occupancy: Option<Occupancy>,
}

/// The waves or warps that fit on one SIMD unit at a time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Occupancy {
    pub waves: u32,
    pub most_waves: u32,
    pub limited_by: Option<&'static str>,
}

impl Occupancy {
    /// `limits` are the waves that each resource has room for.
    fn within(most_waves: u32, limits: &[(&'static str, u32)]) -> Self {
        let tightest = limits.iter().filter(|(_, waves)| *waves < most_waves).min_by_key(|(_, waves)| *waves);
        let waves = tightest.map_or(most_waves, |(_, waves)| (*waves).max(1));
        Self { waves, most_waves, limited_by: tightest.map(|(name, _)| *name) }
    }
}

impl Kernel {
    pub fn spills(&self) -> u32 {
        self.vgpr_spills.unwrap_or(0).saturating_add(self.sgpr_spills.unwrap_or(0))
    }

    /// Sorts the worst first: by spills, then scratch, occupancy and registers.
    pub fn rank(&self) -> impl Ord + use<> {
        let percent = self.occupancy.map_or(100, |it| 100 * it.waves / it.most_waves);
        (Reverse(self.spills()), Reverse(self.scratch_bytes), percent, Reverse(self.vgprs))
    }

    /// The name as it was written, without its parameters.
    pub fn demangled(&self) -> String {
        demangle_name(&self.name).unwrap_or_else(|| self.name.clone())
    }
}

/// How many waves' worth of `used` registers fit in a file of `total`, handed out `granule` at a time.
fn waves_by_registers(total: u32, granule: u32, used: u32) -> u32 {
    total / used.clamp(1, total).next_multiple_of(granule)
}
