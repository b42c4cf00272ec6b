//! What the paths in a command are, by their names.

use std::path::{Component, Path, PathBuf};

use hpcdoctor_model::text::file_name;

/// `path` as seen from `folder`, without `.` and `..`.
pub fn normal(folder: &Path, path: &str) -> PathBuf {
    let joined = folder.join(path);
    if !path.contains("./") && !path.ends_with('.') {
        return joined;
    }
    let mut clean = PathBuf::new();
    for component in joined.components() {
        if component == Component::ParentDir { _ = clean.pop() } else { clean.push(component) }
    }
    clean
}

/// An object file or a library.
pub fn is_object(word: &str) -> bool {
    !word.starts_with('-')
        && ([".o", ".obj", ".lo", ".a", ".so"].iter().any(|ending| word.ends_with(ending))
            || file_name(word).contains(".so."))
}

pub fn is_source(word: &str) -> bool {
    let is_c_like = || {
        word.rsplit_once('.')
            .is_some_and(|(_, ending)| matches!(ending, "c" | "cc" | "cpp" | "cxx" | "C" | "cu" | "hip"))
    };
    !word.starts_with('-') && (is_c_like() || is_fortran(Path::new(word)))
}

/// By its name alone.
pub fn is_fortran(path: &Path) -> bool {
    let endings = ["f", "for", "ftn", "f77", "fpp", "f90", "f95", "f03", "f08", "f18", "cuf", "fypp"];
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}
