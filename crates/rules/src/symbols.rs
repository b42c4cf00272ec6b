//! Symbols and symbol versions, put into words.

use hpcdoctor_model::Version;

const RELEASES: &str = include_str!("../../../data/symbol-versions.tsv");
/// Longer names are templates that nobody reads, and can expand without bound.
const MOST_SYMBOL_BYTES: usize = 2000;

/// A C++ symbol as it reads in source.
pub fn demangle(symbol: &str) -> Option<String> {
    (symbol.len() <= MOST_SYMBOL_BYTES).then(|| spell(symbol, &Default::default()))?
}

/// The same without its parameters and its result.
pub fn demangle_name(symbol: &str) -> Option<String> {
    spell(symbol, &cpp_demangle::DemangleOptions::new().no_params().no_return_type())
}

fn spell(symbol: &str, options: &cpp_demangle::DemangleOptions) -> Option<String> {
    /// Fails once it is full, which stops the demangler.
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > 8 * MOST_SYMBOL_BYTES { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok())??;
    let mut text = Bounded(String::new());
    parsed.structured_demangle(&mut text, options).ok()?;
    Some(text.0.replace("basic_string<char, std::char_traits<char>, std::allocator<char> >", "string"))
}

/// How each Fortran compiler spells `name` from `module`.
pub fn module_spellings(module: &str, name: &str) -> [(&'static str, String); 6] {
    [
        ("gfortran", format!("__{module}_MOD_{name}")),
        ("Cray Fortran", format!("{name}${module}_")),
        ("Intel Fortran", format!("{module}_mp_{name}_")),
        ("LLVM flang", format!("_QM{module}P{name}")),
        ("LLVM flang", format!("_QM{module}E{name}")),
        ("nvfortran or classic flang", format!("{module}_{name}_")),
    ]
}

/// The module and the name in a Fortran symbol, where the spelling shows them.
pub fn module_member(symbol: &str) -> Option<(&str, &str)> {
    let gnu = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let cray = || symbol.strip_suffix('_')?.split_once('$').map(|(name, module)| (module, name));
    let intel = || symbol.strip_suffix('_')?.split_once("_mp_");
    let flang = || symbol.strip_prefix("_QM")?.split_once(['P', 'E']);
    gnu().or_else(cray).or_else(intel).or_else(flang)
}

pub fn readable(symbol: &str) -> String {
    match module_member(symbol) {
        Some((module, name)) => format!("{name} of Fortran module {module}"),
        None => demangle(symbol).unwrap_or_else(|| symbol.into()),
    }
}

/// `GLIBCXX_3.4.30` is "GLIBCXX_3.4.30 (GCC 12 or later)".
pub fn with_release(version: &str) -> String {
    release(version).map_or_else(|| version.into(), |release| format!("{version} ({release} or later)"))
}

fn release(version: &str) -> Option<String> {
    let rows = || RELEASES.lines().filter_map(|row| row.split_once('\t'));
    let (family, number) = version.rsplit_once('_')?;
    match (family, Version::parse(number)) {
        ("GLIBC", Some(wanted)) => {
            let first_with_it = |distribution: &&str| {
                rows().find(|(name, glibc)| {
                    name.starts_with(distribution) && Version::parse(glibc).is_some_and(|has| has >= wanted)
                })
            };
            let names: Vec<&str> =
                ["RHEL", "SLES", "Ubuntu"].iter().filter_map(first_with_it).map(|(name, _)| name).collect();
            Some(if names.is_empty() {
                format!("glibc {number}")
            } else {
                format!("glibc {number}, as in {},", names.join(", "))
            })
        }
        // From GCC 7 on, libgfortran's and libgcc's versions are named after the release.
        ("GFORTRAN" | "GCC", Some(release)) if release.major() >= 7 => Some(format!("GCC {}", release.major())),
        _ => rows().find(|(name, _)| *name == version).map(|(_, gcc)| format!("GCC {gcc}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_in_source() {
        assert_eq!(
            readable("_Z5greetNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"),
            "greet(std::__cxx11::string)"
        );
        for symbol in ["__grid_MOD_init", "init$grid_", "grid_mp_init_", "_QMgridPinit"] {
            assert_eq!(readable(symbol), "init of Fortran module grid");
        }
        assert_eq!(readable("PMI_Allgather"), "PMI_Allgather");
    }

    #[test]
    fn versions_name_their_release() {
        assert_eq!(with_release("GLIBCXX_3.4.30"), "GLIBCXX_3.4.30 (GCC 12 or later)");
        assert_eq!(with_release("GFORTRAN_10"), "GFORTRAN_10 (GCC 10 or later)");
        assert_eq!(
            with_release("GLIBC_2.34"),
            "GLIBC_2.34 (glibc 2.34, as in RHEL 9, SLES 15 SP6, Ubuntu 22.04, or later)"
        );
        assert_eq!(with_release("FABRIC_1.7"), "FABRIC_1.7");
    }
}
