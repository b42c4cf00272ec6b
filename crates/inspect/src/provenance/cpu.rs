//! The CPU that a file asks for.

use std::io;

use serde::Serialize;

use super::MOST_DISTINCT;
use crate::elf::{EM_X86_64, Elf};
use crate::region::Fields;

const NT_GNU_PROPERTY: u32 = 5;
const X86_ISA_NEEDED: u32 = 0xc000_8002;

/// The x86-64 level whose instructions each `-march` may use.
const LEVELS: &[(u8, &str)] = &[
    (1, "x86-64 k8 opteron nocona core2 amdfam10 barcelona"),
    (
        2,
        "x86-64-v2 nehalem corei7 westmere sandybridge corei7-avx ivybridge core-avx-i silvermont goldmont tremont bdver1 bdver2 bdver3 btver2",
    ),
    (
        3,
        "x86-64-v3 haswell core-avx2 broadwell skylake alderlake raptorlake meteorlake arrowlake lunarlake sierraforest knl knm bdver4 znver1 znver2 znver3",
    ),
    (
        4,
        "x86-64-v4 skylake-avx512 cannonlake cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake sapphirerapids emeraldrapids graniterapids diamondrapids znver4 znver5",
    ),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Cpu {
    /// `x86_64` or `aarch64`, as `uname -m` spells them.
    pub architecture: Option<&'static str>,
    /// The x86-64 level, 1 to 4, below which the loader refuses the file.
    pub declared_level: Option<u8>,
    /// What its source files were compiled for, where that was recorded.
    pub march: Vec<March>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct March {
    /// The option, with one that raises or lowers its level, as in `-march=x86-64 -mavx2`.
    pub option: String,
    /// The x86-64 level, if the name is known.
    pub level: Option<u8>,
}

impl Cpu {
    pub(super) fn read(elf: &Elf, producers: &[String]) -> io::Result<Self> {
        let architecture = match elf.header.machine {
            EM_X86_64 => Some("x86_64"),
            183 => Some("aarch64"),
            21 => Some("ppc64le"),
            243 => Some("riscv64"),
            _ => None,
        };
        let properties =
            if elf.header.machine == EM_X86_64 { elf.note(".note.gnu.property", NT_GNU_PROPERTY)? } else { None };
        let mut cpu =
            Self { architecture, declared_level: properties.and_then(|it| declared_level(&it)), march: Vec::new() };
        producers.iter().filter_map(|producer| march(producer)).for_each(|march| cpu.add(march));
        Ok(cpu)
    }

    pub(super) fn absorb(&mut self, other: Cpu) {
        self.architecture = self.architecture.or(other.architecture);
        self.declared_level = self.declared_level.max(other.declared_level);
        other.march.into_iter().for_each(|march| self.add(march));
    }

    fn add(&mut self, march: March) {
        if self.march.len() < MOST_DISTINCT && !self.march.contains(&march) {
            self.march.push(march);
        }
    }
}

fn declared_level(properties: &[u8]) -> Option<u8> {
    let mut at = 0;
    while at < properties.len() {
        if properties.u32_at(at) == X86_ISA_NEEDED {
            return (properties.u32_at(at + 8) & 0xf).checked_ilog2().map(|bit| bit as u8 + 1);
        }
        at += 8 + (properties.u32_at(at + 4) as usize).next_multiple_of(8);
    }
    None
}

fn march(producer: &str) -> Option<March> {
    let options = || producer.split(' ').map(|option| option.trim_matches('\''));
    let name = options().filter_map(|option| option.strip_prefix("-march=")).next_back()?;
    let named = LEVELS.iter().find(|(_, names)| names.split(' ').any(|it| it == name)).map(|(level, _)| *level);
    let mut march = March { option: format!("-march={name}"), level: named };
    for option in options() {
        let level = match option {
            "-mavx512f" => march.level.map(|level| level.max(4)),
            "-mavx2" => march.level.map(|level| level.max(3)),
            "-mno-avx512f" => march.level.map(|level| level.min(3)),
            "-mno-avx2" | "-mno-avx" => march.level.map(|level| level.min(2)),
            _ => continue,
        };
        if level != march.level {
            march = March { option: format!("-march={name} {option}"), level };
        }
    }
    Some(march)
}
