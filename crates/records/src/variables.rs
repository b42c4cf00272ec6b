//! The allowlist of variables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use hpcdoctor_model::{Env, Fact};
use hpcdoctor_stack::variables::{known_names, meant_name};

use crate::format::fingerprint;
use crate::secret_names::is_secret_name;
use crate::secrets::SECRET;
use crate::{Environment, Secrets};

/// `data/kept-variables.tsv` explains these.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Search,
    Setting,
    Derived,
    Context,
}

static KEPT: LazyLock<BTreeMap<&str, Role>> = LazyLock::new(|| {
    let of_stack = known_names().filter(|name| !is_secret_name(name));
    let mut kept: BTreeMap<&str, Role> = of_stack.map(|name| (name, Role::Setting)).collect();
    for (word, names) in include_str!("../../../data/kept-variables.tsv").lines().filter_map(|it| it.split_once('\t')) {
        let roles = [
            ("search", Role::Search),
            ("setting", Role::Setting),
            ("derived", Role::Derived),
            ("context", Role::Context),
        ];
        let role = roles.into_iter().find(|(known, _)| *known == word).map(|(_, role)| role);
        for name in names.split(' ') {
            match role {
                Some(role) => kept.insert(name, role),
                None => kept.remove(name),
            };
        }
    }
    kept
});

/// `None` for a variable that is not kept. A slip for a kept name is kept, since it is a finding.
pub(crate) fn role(name: &str) -> Option<Role> {
    KEPT.get(name).or_else(|| KEPT.get(meant_name(name).filter(|_| !is_secret_name(name))?)).copied()
}

/// Short enough that a name cannot be told from it.
fn mark(name: &str) -> String {
    format!("{:06x}", (fingerprint(name) >> 16) & 0xff_ffff)
}

impl Environment {
    pub(crate) fn of(env: &Env, secrets: &Secrets) -> Self {
        let (mut variables, mut others) = (BTreeMap::new(), BTreeSet::new());
        for (name, value) in env.listed() {
            match value {
                Fact::Absent => {}
                Fact::Known(value) if role(name).is_some() => _ = variables.insert(name.into(), secrets.scrub(value)),
                _ => _ = others.insert(mark(name)),
            }
        }
        Self { variables, others: (env.unlisted() == Fact::Absent).then_some(others) }
    }

    /// A variable that may have been set and not kept, or not kept whole, is unknown.
    pub fn fact(&self, name: &str) -> Fact<&str> {
        match self.variables.get(name) {
            Some(value) if value.contains(SECRET) => Fact::Unknown("part of it was taken for a secret".into()),
            Some(value) => Fact::Known(value),
            None if self.others.as_ref().is_some_and(|others| !others.contains(&mark(name))) => Fact::Absent,
            None => Fact::Unknown(NOT_KEPT.into()),
        }
    }

    /// The variables that say more than the list of modules does.
    pub fn telling(&self) -> impl Iterator<Item = (&String, &String)> {
        self.variables.iter().filter(|(name, _)| matches!(role(name), Some(Role::Search | Role::Setting)))
    }

    pub fn to_env(&self) -> Env {
        let mut env = Env::unknown(NOT_KEPT);
        KEPT.keys().filter(|name| self.fact(name) == Fact::Absent).for_each(|name| env.unset(name));
        self.variables.keys().for_each(|name| env.insert(name, self.fact(name).map(String::from)));
        env
    }
}

const NOT_KEPT: &str = "a snapshot keeps only some variables; pass the output of `env` to --env";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_not_kept_is_unknown_and_what_was_not_set_is_absent() {
        let set =
            [("SLURM_JWT", "a"), ("FI_CXI_COLL_MCAST_TOKEN", "b"), ("FI_CXI_COLL_MCAST_TOKN", "c"), ("HSA_XNAK", "1")];
        let kept = Environment::of(&Env::from_iter(set), &Secrets::default());
        assert_eq!(Vec::from_iter(kept.variables.keys()), ["HSA_XNAK"]);
        let env = kept.to_env();
        assert!(matches!(env.fact("SLURM_JWT"), Fact::Unknown(_)));
        assert_eq!((env.fact("HSA_XNACK"), env.fact("HSA_XNAK")), (Fact::Absent, Fact::Known("1")));
    }

    #[test]
    fn a_value_with_a_secret_taken_out_is_unknown() {
        let env = Env::from_iter([("DB_PASSWORD", "postgres"), ("LD_LIBRARY_PATH", "/opt/postgres/lib")]);
        let kept = Environment::of(&env, &Secrets::of(&env));
        assert!(matches!(kept.to_env().fact("LD_LIBRARY_PATH"), Fact::Unknown(_)));
    }

    #[test]
    fn no_kept_name_looks_like_a_secrets() {
        assert_eq!(Vec::from_iter(KEPT.keys().filter(|name| is_secret_name(name))), [&""; 0]);
    }
}
