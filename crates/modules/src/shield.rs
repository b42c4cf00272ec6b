//! Keeps a script's variables from steering the tool, and yet gives the values that bash would get.
//!
//! A value that the starting environment had, or that the tool printed, is vouched for and reaches the
//! tool as it is. Any other is *masked*: it becomes text that names no file, whatever a modulefile
//! joins it to, and is turned back in what the tool prints.

use std::collections::BTreeMap;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use hpcdoctor_model::text::is_variable_name;
use hpcdoctor_model::{Env, Fact};

/// Part of every mask. Its last name is longer than a file's can be, so nobody can make such a folder.
pub(crate) const MASK: &str = "/dev/null/hpcdoctor\
    ________________________________________________________________\
    ________________________________________________________________\
    ________________________________________________________________\
    ________________________________________________________________";
/// Leads the mask of a word, since the tool would tidy a first `/` away in `/projects/WORD`.
const WORD: &str = "hpcdoctor-word";
/// Just under the kernel's limit for one variable.
const MOST_VALUE_BYTES: usize = 120 << 10;

/// Lists of files that the tool evaluates. Lmod takes the first that is set, and Environment Modules the last.
pub(crate) const RC_LISTS: [&str; 3] = ["LMOD_MODULERC", "LMOD_MODULERCFILE", "MODULERCFILE"];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The tool's own record of what is loaded. It is code, or names code.
    State,
    /// A setting of the tool, its interpreter or the loader.
    Setting,
    /// Places where the process looks for code.
    Search,
    Data,
}

fn role(name: &str) -> Role {
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    match name {
        "PATH" | "LD_LIBRARY_PATH" | "LD_PRELOAD" | "LUA_PATH" | "LUA_CPATH" | "TCLLIBPATH" | "HOME" => Role::Search,
        // Sites open a folder of the user's own modules by these.
        "USER" | "LOGNAME" => Role::Search,
        "MODULEPATH" | "LD_RUN_PATH" => Role::Data,
        _ if RC_LISTS.contains(&name) => Role::Data,
        "LOADEDMODULES" | "_LMFILES_" => Role::State,
        _ if starts(&["_ModuleTable", "__LMOD_", "__MODULES_", "MODULES_LM", "_LMFILES_"]) => Role::State,
        _ if name.ends_with("_modshare") => Role::State,
        "ENV" | "SHELLOPTS" | "IFS" | "GLIBC_TUNABLES" | "PATH_TO_LUA" => Role::Setting,
        _ if starts(&["LMOD_", "MODULES", "MODULE_VERSION", "LUA_", "TCL", "BASH", "LD_", "MALLOC_"]) => Role::Setting,
        _ if is_variable_name(name) => Role::Data,
        _ => Role::Setting,
    }
}

/// What has been vouched for so far.
#[derive(Default)]
pub(crate) struct Shield {
    /// By variable, the entries of its colon-separated values.
    entries: HashMap<String, HashSet<String>>,
    /// By variable and value, the form in which the tool printed its state.
    states: HashMap<(String, String), String>,
}

impl Shield {
    pub fn new(starting: &Env) -> Self {
        let mut shield = Self::default();
        for (name, value) in starting.iter() {
            shield.vouch(name, value);
            shield.keep_state(name, value, value);
        }
        shield
    }

    /// Vouches for the entries of a value that hold nothing masked.
    pub fn vouch(&mut self, name: &str, printed: &str) {
        let entries = printed.split(':').filter(|entry| !entry.contains(MASK));
        self.entries.entry(name.into()).or_default().extend(entries.map(String::from));
    }

    /// If this is a part of the tool's state, notes the form in which the tool must get it back.
    pub fn keep_state(&mut self, name: &str, value: &str, printed: &str) {
        if role(name) == Role::State {
            self.states.insert((name.into(), value.into()), printed.into());
        }
    }

    pub fn vouches(&self, name: &str, entry: &str) -> bool {
        self.entries.get(name).is_some_and(|entries| entries.contains(entry))
    }

    /// The variables that the tool gets in place of `env`. Entries of data that `is_trusted` stay as they are.
    pub fn variables(
        &self,
        env: &Env,
        starting: &Env,
        is_trusted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, String>, String> {
        let mut variables = BTreeMap::new();
        let unlisted = starting.iter().map(|(name, _)| name).filter(|name| env.get(name).is_none());
        for name in env.listed().map(|(name, _)| name).chain(unlisted) {
            let at_start = || starting.get(name).map(String::from);
            let value = match (role(name), env.fact(name)) {
                (_, Fact::Absent) => at_start().filter(|_| name == "HOME"),
                (Role::State, Fact::Known("")) => Some(String::new()),
                (Role::State, Fact::Known(value)) => {
                    let printed = self.states.get(&(name.into(), value.into())).cloned();
                    Some(printed.ok_or_else(|| format!("{name} was not set by this shell's module tool"))?)
                }
                (Role::State, Fact::Unknown(why)) => return Err(why),
                (Role::Setting, Fact::Known(value)) if value.split(':').all(|entry| self.vouches(name, entry)) => {
                    Some(value.into())
                }
                (Role::Setting, _) => at_start(),
                (_, Fact::Known(value)) if let Some(shown) = self.shown(name, value, &is_trusted) => Some(shown),
                // The tool may need to find programs, such as its interpreter.
                _ if name == "PATH" => Some(format!("{}:{}", at_start().unwrap_or_default(), unknown(name))),
                _ => Some(unknown(name)),
            };
            variables.extend(value.map(|value| (name.to_owned(), value)));
        }
        Ok(variables)
    }

    /// The words in `env` that are masked, each with its variable.
    pub fn masked_words<'e>(&self, env: &'e Env) -> Vec<(&'e str, &'e str)> {
        let entries = env.iter().flat_map(|(name, value)| value.split(':').map(move |entry| (name, entry)));
        entries.filter(|(name, entry)| is_word(name, entry) && !self.vouches(name, entry)).collect()
    }

    /// A value with its entries masked where they must be. `None` if no process can be given it.
    fn shown(&self, name: &str, value: &str, is_trusted: impl Fn(&str) -> bool) -> Option<String> {
        (value.len() <= MOST_VALUE_BYTES && !value.contains('\0')).then_some(())?;
        let passes = |entry: &str| {
            entry.is_empty()
                || self.vouches(name, entry)
                || role(name) == Role::Data && is_plain(entry) && is_trusted(entry)
        };
        let show = |entry: &str| match entry {
            _ if passes(entry) => entry.into(),
            _ if is_word(name, entry) => format!("{WORD}{}", encoded(entry)),
            _ => mask(entry),
        };
        let entries: Vec<_> = value.split(':').map(show).collect();
        Some(entries.join(":")).filter(|shown| shown.len() <= MOST_VALUE_BYTES)
    }
}

/// No shell acts on it, and it does not climb out of a folder that it is joined to.
pub(crate) fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "._+=,@%/-".contains(c)) && !text.contains("..")
}

/// Data that is neither a path nor shell syntax.
fn is_word(name: &str, entry: &str) -> bool {
    !entry.is_empty() && !entry.contains('/') && is_plain(entry) && role(name) == Role::Data && !name.ends_with("PATH")
}

/// A plain path keeps its shape, so that the tool tidies it as it would the real one.
pub(crate) fn mask(entry: &str) -> String {
    match (is_plain(entry) && entry != "/", entry.starts_with('/')) {
        (true, true) => format!("{MASK}absolute{entry}"),
        (true, false) => format!("{MASK}relative/{entry}"),
        (false, _) => encoded(entry),
    }
}

fn encoded(entry: &str) -> String {
    entry.bytes().fold(format!("{MASK}encoded-"), |mut text, byte| {
        _ = write!(text, "{byte:02x}");
        text
    }) + "-"
}

fn unknown(name: &str) -> String {
    format!("{MASK}unknown-{name}-")
}

/// What `printed` stands for. It is unknown if a part of it came from an unknown variable of `env`.
pub(crate) fn unmask(printed: &str, env: &Env) -> Fact<String> {
    let printed = printed.replace(&format!("{WORD}{MASK}"), MASK);
    let mut parts = printed.split(MASK);
    let mut value = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let tagged = |tag| part.strip_prefix(tag).and_then(|rest: &str| rest.split_once('-'));
        if let Some(path) = part.strip_prefix("absolute").or_else(|| part.strip_prefix("relative/")) {
            value += path;
        } else if let Some(rest) = part.strip_prefix("relative") {
            value = value + "." + rest;
        } else if let Some((hex, rest)) = tagged("encoded-") {
            let bytes = (0..hex.len()).step_by(2).filter_map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
            value = value + &String::from_utf8_lossy(&bytes.collect::<Vec<_>>()) + rest;
        } else {
            return Fact::Unknown(match tagged("unknown-").map(|(name, _)| env.fact(name)) {
                Some(Fact::Unknown(why)) => why,
                _ => "a module makes it from a value that the module tool is not shown".into(),
            });
        }
    }
    Fact::Known(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_mask_is_inert_and_comes_off(entry in "[a-c/.]{1,8}|[ -9;-~é\n]{1,30}") {
            let masked = mask(&entry);
            prop_assert!(masked.starts_with("/dev/null/") && is_plain(&masked));
            let printed = format!("/a:{masked}/lib:{masked}");
            prop_assert_eq!(unmask(&printed, &Env::default()), Fact::Known(format!("/a:{entry}/lib:{entry}")));
        }
    }
}
