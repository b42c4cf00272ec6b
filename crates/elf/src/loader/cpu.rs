//! What the CPU adds to a search: `$PLATFORM`, `glibc-hwcaps` and the older capability subfolders.
//! See `sysdeps/x86/cpu-features.c` and `elf/dl-hwcaps.c`.

use crate::Architecture;

pub(super) const LEVELS_FOLDER: &str = "glibc-hwcaps";

/// What a subfolder that a loader before glibc 2.37 searches may start with, on any CPU of the architecture.
pub(super) fn legacy_tops(architecture: Architecture) -> &'static [&'static str] {
    match architecture {
        Architecture::X86_64 => &["tls", "haswell", "avx512_1", "x86_64"],
        Architecture::AARCH64 => &["tls", "aarch64", "atomics"],
        Architecture::PPC64LE => &["tls", "power9", "altivec", "dfp"],
        _ => &["tls", "i686", "sse2"],
    }
}

pub(super) struct Cpu {
    pub platform: &'static str,
    /// Subfolders of `glibc-hwcaps`, best first.
    pub levels: &'static [&'static str],
    /// Older capability names, most significant first.
    capabilities: &'static [&'static str],
}

impl Cpu {
    /// This machine's CPU where it has that architecture, and otherwise one that clusters have.
    pub fn of(architecture: Architecture) -> Self {
        match architecture {
            Architecture::X86_64 => {
                let (level, is_intel) = x86_level_and_vendor();
                Self {
                    platform: if is_intel && level >= 3 { "haswell" } else { "x86_64" },
                    levels: &["x86-64-v4", "x86-64-v3", "x86-64-v2"][4 - level..],
                    capabilities: if is_intel && level == 4 { &["avx512_1", "x86_64"] } else { &["x86_64"] },
                }
            }
            Architecture::AARCH64 => Self { platform: "aarch64", levels: &[], capabilities: &["atomics"] },
            Architecture::PPC64LE => {
                Self { platform: "power9", levels: &["power9"], capabilities: &["altivec", "dfp"] }
            }
            _ => Self { platform: "i686", levels: &[], capabilities: &["sse2"] },
        }
    }

    /// `tls`, the platform and the capabilities.
    pub fn legacy_parts(&self) -> Vec<&'static str> {
        [&["tls", self.platform], self.capabilities].concat()
    }

    /// Every combination of the parts, fullest first.
    pub fn legacy_subfolders(&self) -> Vec<String> {
        let parts = self.legacy_parts();
        let combination = |bits: usize| {
            let chosen = parts.iter().enumerate().filter(|(i, _)| bits >> (parts.len() - 1 - i) & 1 == 1);
            chosen.map(|(_, part)| *part).collect::<Vec<_>>().join("/")
        };
        (1..1 << parts.len()).rev().map(combination).collect()
    }
}

#[cfg(target_arch = "x86_64")]
fn x86_level_and_vendor() -> (usize, bool) {
    macro_rules! has {
        ($($feature:tt),+) => { $(std::arch::is_x86_feature_detected!($feature))&&+ };
    }
    let steps = [
        has!("cmpxchg16b", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"),
        has!("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
        has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    ];
    let is_intel = std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu";
    (1 + steps.into_iter().take_while(|has_step| *has_step).count(), is_intel)
}

#[cfg(not(target_arch = "x86_64"))]
fn x86_level_and_vendor() -> (usize, bool) {
    (3, false)
}
