//! Wishes, as the user types them and as a program or a GPU implies them.

use anyhow::{Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_model::{Version, VersionRange};
use hpcdoctor_modules::{Hierarchy, ModuleId, short_name, version_of};

/// Wanting one of these means code for a GPU.
const GPU_TOOLKITS: [&str; 6] = ["rocm", "amd", "amd-mixed", "cuda", "cudatoolkit", "nvhpc"];
const ACCELERATOR: &str = "craype-accel-";

/// `cce`, `cce/17`, `cce>=17,<19` or `cce@17`.
#[derive(Clone, Debug)]
pub struct Want {
    text: String,
    name: String,
    range: Option<VersionRange>,
}

/// One of `options` must be in the set.
#[derive(Clone)]
pub(crate) struct Need {
    pub label: String,
    pub options: Vec<ModuleId>,
    /// The set may also do without.
    pub is_optional: bool,
}

impl Want {
    /// A want may be spread over several words, as in `cce '>=' 17`, and a word may hold several.
    pub fn parse_all(words: &[String]) -> Result<Vec<Self>> {
        let is_operator = |c: char| "<>=!@".contains(c);
        let mut texts: Vec<String> = Vec::new();
        for word in words.iter().flat_map(|word| word.split_whitespace()) {
            match texts.last_mut() {
                Some(last)
                    if word.starts_with(is_operator)
                        && last.ends_with(|c: char| c.is_ascii_digit())
                        && last.contains(is_operator) =>
                {
                    *last += &format!(",{word}");
                }
                Some(last) if word.starts_with(is_operator) || last.ends_with(is_operator) => *last += word,
                _ => texts.push(word.trim_matches(',').into()),
            }
        }
        let parse = |text: &str| {
            let (name, bounds) = text.split_at(text.find(is_operator).unwrap_or(text.len()));
            let exact = bounds.strip_prefix(['@', '=']).map(|version| version.trim_start_matches('='));
            let (name, range) = match exact.filter(|version| !version.is_empty() && !version.contains(is_operator)) {
                _ if name.is_empty() => bail!("`{text}` names no module; write it as in 'cce>=17'"),
                Some(version) => (format!("{name}/{version}"), None),
                None if bounds.is_empty() => (name.into(), None),
                None => (name.into(), Some(bounds.parse().map_err(anyhow::Error::msg)?)),
            };
            Ok(Self { text: text.into(), name, range })
        };
        texts.iter().map(|text| parse(text.trim_end_matches(','))).collect()
    }

    /// The module's name as the site spells it, without a version.
    pub(crate) fn module<'a>(&'a self, site: &'a Hierarchy) -> &'a str {
        let name = short_name(&self.name);
        let spelled = || site.all().map(|id| short_name(site.name(id))).find(|known| known.eq_ignore_ascii_case(name));
        if site.matching(name).is_empty() { spelled().unwrap_or(name) } else { name }
    }

    pub(crate) fn need(&self, site: &Hierarchy) -> Need {
        let mut options = site.matching(&self.name.replacen(short_name(&self.name), self.module(site), 1));
        if let Some(range) = &self.range {
            options.retain(|id| {
                Version::parse(version_of(site.name(*id))).is_some_and(|version| range.contains(&version))
            });
        }
        Need { label: self.text.clone(), options, is_optional: false }
    }
}

/// On a Cray, GPU code needs the target's module. One that is loaded stays, unless the GPU is known to be another.
pub(crate) fn accelerator(scene: &Scene, site: &Hierarchy, wants: &[Want], names_gpu: bool) -> Option<Need> {
    if wants.iter().any(|want| want.name.starts_with(ACCELERATOR)) {
        return None;
    }
    let is_for_gpu = |name: &&str| name.starts_with(ACCELERATOR) && !name.ends_with("-host");
    let loaded = site.loaded().iter().map(|id| site.name(*id)).find(is_for_gpu);
    let has_toolkit = wants.iter().any(|want| GPU_TOOLKITS.contains(&want.module(site)));
    (names_gpu || has_toolkit || loaded.is_some()).then_some(())?;
    let gpus = scene.machine.gpus(&scene.env).known().unwrap_or_default();
    let mut names: Vec<String> = gpus.iter().map(|kind| hpcdoctor_stack::accel_module(&kind.target)).collect();
    names.extend(loaded.filter(|_| names.is_empty()).map(String::from));
    let options: Vec<ModuleId> = names.iter().flat_map(|name| site.matching(name)).collect();
    (!options.is_empty()).then(|| Need { label: names.join(" or "), options, is_optional: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Vec<String>> {
        let spell = |want: Want| format!("{} {}", want.name, want.range.is_some());
        Ok(Want::parse_all(&[line.into()])?.into_iter().map(spell).collect())
    }

    #[test]
    fn wants_are_read_however_they_are_spaced() {
        for line in ["cce>=17,<19 rocm/6", "cce >= 17, < 19, rocm=6", "cce >=17 <19 rocm@6", "cce>=17, <19\r\nrocm==6"]
        {
            assert_eq!(read(line).unwrap(), ["cce true", "rocm/6 false"], "{line}");
        }
    }

    #[test]
    fn a_broken_want_is_refused() {
        for line in [">=17", "cce>=", "cce=>17", "cce>new"] {
            assert!(read(line).is_err(), "{line}");
        }
    }
}
