//! Reads a folder of `LAYER/NAME.toml` files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hpcdoctor_model::text::plain;

use crate::Rule;

const MOST_RULE_BYTES: u64 = 64 << 10;

/// The rules in the order of their paths, parsed and not yet checked.
pub(crate) fn read(folder: &Path) -> Result<Vec<(PathBuf, Rule)>> {
    let mut rules = Vec::new();
    for layer in sorted_entries(folder)? {
        ensure!(!is_toml(&layer), "{}: a rule goes in the folder of its layer, as in mpi/NAME.toml", layer.display());
        let paths = if layer.is_dir() { sorted_entries(&layer)? } else { Vec::new() };
        for path in paths.into_iter().filter(|path| is_toml(path)) {
            let rule = parse(&path).with_context(|| naming(&path))?;
            rules.push((path, rule));
        }
    }
    Ok(rules)
}

pub(crate) fn naming(path: &Path) -> String {
    format!("in the rule {}", path.display())
}

fn parse(path: &Path) -> Result<Rule> {
    let metadata = path.metadata()?;
    ensure!(
        metadata.is_file() && metadata.len() <= MOST_RULE_BYTES,
        "a rule is a file of at most {} KiB",
        MOST_RULE_BYTES >> 10
    );
    let name = |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    let id = format!("{}/{}", name(path.parent().and_then(Path::file_name)), name(path.file_stem()));
    Ok(Rule { id, ..toml::from_str(&plain(&std::fs::read(path)?))? })
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Without the hidden ones, which editors and Git leave.
fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = list().with_context(|| format!("cannot read the rules in {}", folder.display()))?;
    paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}
