//! What the soname of an MPI's library tells.

pub const OPEN_MPI: &str = "Open MPI";
pub const MPICH: &str = "MPICH";
pub(crate) const CRAY_MPICH: &str = "Cray MPICH";

/// Cray builds its MPICH once for each of these compilers.
const CRAY_COMPILERS: [&str; 6] = ["cray", "gnu", "amd", "aocc", "nvidia", "intel"];

#[derive(Clone, Copy)]
pub struct MpiName<'a> {
    /// What follows `libmpi`, without the hash that a wheel adds.
    suffix: &'a str,
    number: &'a str,
}

impl<'a> MpiName<'a> {
    pub fn of(soname: &'a str) -> Option<Self> {
        let rest = soname.strip_prefix("libmpi")?;
        let (stem, number) = rest.split_once(".so").unwrap_or((rest, ""));
        Some(Self { suffix: stem.split('-').next()?, number: number.split('.').nth(1).unwrap_or_default() })
    }

    /// The library with the C interface, as against bindings and helpers.
    pub fn is_main(self) -> bool {
        let plain = self.suffix.strip_prefix("ch").unwrap_or(self.suffix);
        matches!(plain, "" | "_ibm") || cray_compiler_in(plain).is_some()
    }

    /// The `gnu` of `libmpi_gnu_123.so.12` or `libmpifort_gnu_123.so.12`.
    pub fn cray_compiler(self) -> Option<&'static str> {
        cray_compiler_in(self.suffix.strip_prefix("fort").unwrap_or(self.suffix))
    }

    /// [`OPEN_MPI`] or [`MPICH`], whose ABI a main library has.
    pub fn family(self) -> Option<&'static str> {
        match self.number {
            _ if !self.is_main() => None,
            "20" | "40" | "80" => Some(OPEN_MPI),
            "12" => Some(MPICH),
            _ => None,
        }
    }

    /// The implementation. `libmpi.so.12` is the ABI that MPICH's relatives share.
    pub(crate) fn product(self) -> Option<&'static str> {
        match (self.suffix, self.number) {
            _ if self.cray_compiler().is_some() => Some(CRAY_MPICH),
            ("_mpifh" | "_usempif08", _) => Some(OPEN_MPI),
            ("ch" | "chfort" | "chcxx", _) => Some(MPICH),
            ("" | "fort", "12") => Some("MPICH ABI"),
            ("_abi", _) => Some("MPI standard ABI"),
            _ => self.family(),
        }
    }
}

fn cray_compiler_in(suffix: &str) -> Option<&'static str> {
    let rest = suffix.strip_prefix('_')?;
    CRAY_COMPILERS.into_iter().find(|compiler| rest.starts_with(compiler))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_the_product_and_the_family() {
        for (soname, product, family) in [
            ("libmpi_gnu_123.so.12", Some(CRAY_MPICH), Some(MPICH)),
            ("libmpifort_cray.so.12", Some(CRAY_MPICH), None),
            ("libmpi_gtl_hsa.so.0", None, None),
            ("libmpi.so.12", Some("MPICH ABI"), Some(MPICH)),
            ("libmpich.so.12", Some(MPICH), Some(MPICH)),
            ("libmpi.so.40", Some(OPEN_MPI), Some(OPEN_MPI)),
            ("libmpi-3f0a9c12.so.40.30.4", Some(OPEN_MPI), Some(OPEN_MPI)),
            ("libmpi_mpifh.so.40", Some(OPEN_MPI), None),
            ("libmpir.so.12", None, None),
        ] {
            let name = MpiName::of(soname).unwrap();
            assert_eq!((name.product(), name.family()), (product, family), "{soname}");
        }
    }
}
