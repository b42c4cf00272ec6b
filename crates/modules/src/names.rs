//! Modules' names and paths as text.

use std::path::{Component, Path, PathBuf};

/// `cce` of `cce/17.0.1`.
pub fn short_name(module: &str) -> &str {
    module.rsplit_once('/').map_or(module, |(name, _)| name)
}

/// `17.0.1` of `cce/17.0.1`; empty if it has no version.
pub fn version_of(module: &str) -> &str {
    module.rsplit_once('/').map_or("", |(_, version)| version)
}

/// Whether `name` can mean `module`: `cce`, `cce/17` and `cce/17.0.1` all can mean the last.
pub fn answers_to(module: &str, name: &str) -> bool {
    module.strip_prefix(name).is_some_and(|rest| {
        rest.is_empty() || rest.starts_with('/') || name.contains('/') && rest.starts_with(['.', '-', '_'])
    })
}

/// Without `.`, `..` and doubled slashes.
pub(crate) fn tidied(path: impl AsRef<Path>) -> String {
    let tidy = path.as_ref().components().fold(PathBuf::new(), |mut tidy, part| {
        if part != Component::ParentDir || !tidy.pop() {
            tidy.push(part);
        }
        tidy
    });
    tidy.display().to_string()
}
