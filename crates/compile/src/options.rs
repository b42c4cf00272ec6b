//! What the flags of a compile or link command ask for.

use std::path::{Path, PathBuf};

use hpcdoctor_model::text::file_name;

use crate::normal;

/// A command without its inputs and outputs, so that thousands of compilations share one.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub program: String,
    pub flags: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
}

impl Options {
    pub fn name(&self) -> &str {
        file_name(&self.program)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }

    /// Of two opposite flags the later one counts.
    pub fn switch(&self, on: &str, off: &str) -> Option<bool> {
        self.flags.iter().rfind(|flag| *flag == on || *flag == off).map(|flag| flag == on)
    }

    /// The values of `flag`, whether written `-Ivalue`, `-I value` or `--flag=value`.
    pub fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        // Most flags are -I and -D, and one byte rules them out.
        let candidates =
            self.flags.iter().enumerate().filter(|(_, word)| word.as_bytes().get(1) == flag.as_bytes().get(1));
        candidates.filter_map(move |(index, word)| match word.strip_prefix(flag)? {
            "" => self.flags.get(index + 1).map(String::as_str),
            rest if flag.len() == 2 || flag == "-isystem" => Some(rest),
            rest => rest.strip_prefix('='),
        })
    }

    /// The folders that these flags name, in the order of `flags`.
    pub fn folders(&self, flags: &[&str]) -> Vec<PathBuf> {
        flags.iter().flat_map(|flag| self.values(flag)).map(|folder| normal(&self.folder, folder)).collect()
    }

    /// Whether the compiler takes `source` as HIP.
    pub fn is_hip(&self, source: &Path) -> bool {
        let by_default =
            || source.extension().is_some_and(|ending| ending == "hip" || (self.name() == "hipcc" && ending != "c"));
        self.values("-x").last().map_or_else(by_default, |language| language == "hip")
    }

    pub fn has_relocatable_device_code(&self) -> bool {
        self.switch("-fgpu-rdc", "-fno-gpu-rdc") == Some(true)
    }

    /// The GPUs that the flags name, as `gfx90a:xnack+`, `sm_80`, or `compute_80` for PTX; each with its spelling.
    /// None if the flags leave some to the compiler, as `native`, `all` and `amdgcnspirv` do.
    pub fn gpu_targets(&self) -> Vec<(String, &str)> {
        let items = |flags: &'static [&str]| {
            let lists = flags.iter().flat_map(|flag| self.values(flag));
            lists.flat_map(|list| list.split([',', '[', ']', '"'])).filter(|item| !item.is_empty())
        };
        let is_gpu = |word: &&str| ["gfx", "sm_", "compute_"].iter().any(|start| word.starts_with(start));
        // The driver compiles PTX for later GPUs.
        let with_ptx = |word: &str| {
            let ptx = word.strip_prefix("sm_").map(|number| format!("compute_{number}"));
            [word.to_owned()].into_iter().chain(ptx)
        };
        let of_clang = Vec::from_iter(items(&["--offload-arch", "--amdgpu-target", "--cuda-gpu-arch"]));
        // With `-code`, nvcc's `-arch` only names the PTX on the way.
        let codes = Vec::from_iter(items(&["-code", "--gpu-code"]));
        let of_nvcc = Vec::from_iter(items(&["-arch", "--gpu-architecture"]).filter(|_| codes.is_empty()));
        let of_nvhpc = Vec::from_iter(items(&["-gpu"]).filter(|item| item.starts_with("cc")));
        let is_numbered = |item: &&str| item[2..].parse::<u32>().is_ok();
        if !of_clang.iter().chain(&of_nvcc).all(is_gpu) || !of_nvhpc.iter().all(is_numbered) {
            return Vec::new();
        }

        let mut targets = Vec::new();
        let is_for_directives = self.flags.iter().any(|flag| flag.starts_with("-fopenmp"))
            && !self.flags.iter().any(|flag| flag.contains("cuda"));
        let clang_keeps_ptx = !is_for_directives && !self.has("--no-cuda-include-ptx=all");
        for word in of_clang {
            targets.extend(with_ptx(word).take(1 + usize::from(clang_keeps_ptx)).map(|target| (target, word)));
        }
        for word in of_nvcc {
            targets.extend(with_ptx(word).map(|target| (target, word)));
        }
        for word in of_nvhpc {
            targets.extend(with_ptx(&word.replacen("cc", "sm_", 1)).map(|target| (target, word)));
        }
        // Alone for Clang, and inside `-foffload=` or `-foffload-options=` for GCC, whose NVIDIA code is all PTX.
        for flag in self.flags.iter().filter(|flag| !flag.starts_with("-I") && !flag.starts_with("-D")) {
            let Some((before, word)) = flag.split_once("-march=").filter(|(_, word)| is_gpu(word)) else { continue };
            let word = word.split(' ').next().unwrap_or(word);
            targets.extend(with_ptx(word).take(1 + usize::from(!before.is_empty())).map(|target| (target, word)));
        }
        let pairs = self.values("-gencode").chain(self.values("--generate-code"));
        let generated =
            pairs.filter_map(|pair| pair.split_once("code=")).flat_map(|(_, list)| list.split([',', '[', ']', '"']));
        targets.extend(generated.chain(codes).filter(is_gpu).map(|word| (word.to_owned(), word)));
        targets
    }
}
