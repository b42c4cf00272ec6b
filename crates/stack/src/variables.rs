//! Slips in the names and values of the variables that MPI, libfabric, ROCm, OpenMP and NCCL read.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hpcdoctor_model::text::nearest;
use strsim::osa_distance;

use crate::gpu_kind::overriding_target;

const FAMILIES: [&str; 5] = ["MPICH", "FI", "HSA", "OMP", "NCCL"];
/// In a shorter name, one letter's difference is as likely to be another variable, such as `MPICH_CC`.
const SHORTEST_WITH_ONE_SLIP: usize = 8;
const SHORTEST_WITH_TWO_SLIPS: usize = 20;

/// Each name, with the description of its values.
static KNOWN: LazyLock<BTreeMap<&str, &str>> = LazyLock::new(|| {
    let rows = include_str!("../../../data/variables.tsv").lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| row.split_once('\t').unwrap_or((row, ""))).collect()
});

pub fn known_names() -> impl Iterator<Item = &'static str> {
    KNOWN.keys().copied()
}

/// The variable that `name` is a slip for, if it is none itself and one is very close.
pub fn meant_name(name: &str) -> Option<&'static str> {
    let (family, rest) = name.split_once('_')?;
    if !FAMILIES.contains(&family) {
        // Only letters swapped after the first count here: `KMP_`, `GOMP_`, `RCCL_` and `CNCL_` are other families.
        let is_swapped = |known: &&str| {
            known.len() == family.len()
                && family.starts_with(&known[..1])
                && family.bytes().all(|letter| known.as_bytes().contains(&letter))
                && osa_distance(known, family) == 1
        };
        return Some(KNOWN.get_key_value(format!("{}_{rest}", FAMILIES.into_iter().find(is_swapped)?).as_str())?.0);
    }
    if KNOWN.contains_key(name) || name.len() < SHORTEST_WITH_ONE_SLIP {
        return None;
    }
    let typed = name.to_uppercase();
    let most_slips = if name.len() < SHORTEST_WITH_TWO_SLIPS { 1 } else { 2 };
    let is_candidate = |known: &&str| known.starts_with(family) && known.len().abs_diff(typed.len()) <= most_slips;
    let scored = KNOWN.keys().copied().filter(is_candidate).map(|known| (osa_distance(&typed, known), known));
    let (slips, known) = scored.min()?;
    (slips <= most_slips && !is_counterpart(&typed, known)).then_some(known)
}

/// Whether two names differ as real pairs do, so that a table which has one may well lack the other.
fn is_counterpart(one: &str, other: &str) -> bool {
    const PAIRS: [(&str, &str); 10] = [
        ("MIN", "MAX"),
        ("TX", "RX"),
        ("INTER", "INTRA"),
        // The vector and the non-blocking forms of MPI's collectives.
        ("ALLTOALLV", "ALLTOALL"),
        ("GATHERV", "GATHER"),
        ("SCATTERV", "SCATTER"),
        ("_IALL", "_ALL"),
        ("_IGATHER", "_GATHER"),
        ("_IREDUCE", "_REDUCE"),
        ("_ISCATTER", "_SCATTER"),
    ];
    // A number at the end picks a device, as in `HSA_OVERRIDE_GFX_VERSION_1`.
    let is_numbered = one.rsplit_once('_').is_some_and(|(stem, number)| stem == other && number.parse::<u32>().is_ok());
    let plain = |name: &str| PAIRS.iter().fold(name.replace(char::is_numeric, "0"), |name, (a, b)| name.replace(a, b));
    is_numbered || (one != other && plain(one) == plain(other))
}

pub struct BadValue {
    /// What it may be, in words.
    pub allowed: Vec<&'static str>,
    pub meant: Option<&'static str>,
}

pub fn bad_value(name: &str, value: &str) -> Option<BadValue> {
    if value.is_empty() || !FAMILIES.contains(&name.split('_').next()?) {
        return None;
    }
    let mut words = KNOWN.get(name)?.split(' ');
    let (kind, allowed): (&str, Vec<&str>) = (words.next()?, words.collect());
    match kind {
        "switch" => {
            let means = |words: [&str; 5]| words.contains(&value.trim().to_lowercase().as_str());
            let on = means(["1", "true", "on", "yes", "enabled"]).then_some("1");
            let off = means(["0", "false", "off", "no", "disabled"]).then_some("0");
            (!matches!(value, "0" | "1")).then(|| BadValue { allowed: vec!["0", "1"], meant: on.or(off) })
        }
        "gfx" => overriding_target(value)
            .is_none()
            .then(|| BadValue { allowed: vec!["three numbers, such as 9.0.10 for gfx90a"], meant: None }),
        "counts" => {
            let is_valid = value.split(',').all(|count| count.trim().parse::<u32>().is_ok_and(|count| count > 0));
            (!is_valid).then(|| BadValue { allowed: vec!["whole numbers above 0"], meant: None })
        }
        _ => {
            let is_it =
                |word: &&str| if kind == "exact" { *word == value } else { word.eq_ignore_ascii_case(value.trim()) };
            let is_one_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            let meant = nearest(value, allowed.iter().copied())?;
            (is_one_word && !allowed.iter().any(is_it)).then_some(BadValue { allowed, meant: Some(meant) })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_told_from_other_variables() {
        for (typed, meant) in [
            ("MPICH_GPU_SUPPORT_ENABLE", "MPICH_GPU_SUPPORT_ENABLED"),
            ("MPICH_GPU_SUPORT_ENABLE", "MPICH_GPU_SUPPORT_ENABLED"),
            ("OMP_NUM_THREAD", "OMP_NUM_THREADS"),
            ("OPM_NUM_THREADS", "OMP_NUM_THREADS"),
            ("OMP_num_threads", "OMP_NUM_THREADS"),
            ("HSA_XNAK", "HSA_XNACK"),
            ("FI_CXI_OVFLOW_BUF_SIZE", "FI_CXI_OFLOW_BUF_SIZE"),
            ("NCCL_SOCKET_IFNAMES", "NCCL_SOCKET_IFNAME"),
        ] {
            assert_eq!(meant_name(typed), Some(meant));
        }
        let others = "MPICH_DIR MPICH_CC MPICH_CXX MPICH_F90 NCCL_HOME NCCL_ROOT NCCL_DIR HSA_PATH OMP_ARGS \
            KMP_STACKSIZE GOMP_STACKSIZE RCCL_DEBUG MPICH_GATHERV_MAX_COMM_SIZE MPICH_ALLTOALLV_SHORT_MSG FI_NEW_THING \
            HSA_OVERRIDE_GFX_VERSION_1 MPICH_IREDUCE_SCATTER_COMMUTATIVE_LONG_MSG_SIZE MPICH_NOLOCAL CNCL_DEBUG HAS_DEBUG";
        others.split(' ').for_each(|name| assert_eq!(meant_name(name), None, "{name}"));
    }

    #[test]
    fn only_a_value_that_is_surely_wrong_is_flagged() {
        let meant = |name, value| bad_value(name, value).map(|bad| bad.meant);
        assert_eq!(meant("HSA_XNACK", "true"), Some(Some("1")));
        assert_eq!(meant("OMP_PLACES", "core"), Some(Some("cores")));
        assert_eq!(meant("FI_MR_CACHE_MONITOR", "MEMHOOKS"), Some(Some("memhooks")));
        assert_eq!(meant("OMP_NUM_THREADS", "0"), Some(None));
        assert_eq!(meant("HSA_OVERRIDE_GFX_VERSION", "9.0.a"), Some(None));
        assert_eq!(meant("FI_CXI_RX_MATCH_MODE", "HYBRID"), Some(Some("hybrid")));
        for (name, value) in [
            ("HSA_OVERRIDE_GFX_VERSION", "10.3.0"),
            ("MPICH_GPU_SUPPORT_ENABLED", "true"),
            ("OMP_PLACES", "cores(4)"),
            ("OMP_PLACES", "CORES"),
            ("OMP_NUM_THREADS", "4,2"),
            ("FI_PROVIDER", "^cxi"),
            ("FI_MR_CACHE_MONITOR", "newer"),
        ] {
            assert_eq!(meant(name, value), None, "{name}={value}");
        }
    }
}
