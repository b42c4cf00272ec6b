//! What the tool is not shown, and when that leaves its answer in doubt.

use std::collections::BTreeMap;
use std::path::Path;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::text::quote;
use hpcdoctor_model::{Env, Fact};

use crate::index::Effort;
use crate::shield::{MASK, RC_LISTS};
use crate::system::Site;
use crate::{Failure, tidied};

/// Why a command is not followed.
pub(crate) type Why = String;

/// The settings of either tool, less their prefix, that decide whether a module loads.
const DECISIVE_SETTINGS: &str = "ADVANCED_VERSION_SPEC AUTO_HANDLING AUTO_SWAP CACHED_LOADS CONFLICT_UNLOAD \
    DISABLE_NAME_AUTOSWAP DISABLE_SAME_NAME_AUTOSWAP DOWNSTREAM_CONFLICTS EXACT_MATCH EXPERT EXTENDED_DEFAULT ICASE \
    IGNORE_CACHE IMPLICIT_DEFAULT PIN_VERSIONS TMOD_FIND_FIRST";

pub(crate) fn untrusted(path: &str) -> Why {
    format!("modulefiles are code, and {path} is not the site's; to follow it, pass --trust-modules {}", quote(path))
}

impl Site {
    /// Whether the tool may see this entry of `MODULEPATH`, or of a list of rc files.
    pub fn may_evaluate(&self, variable: &str, path: &str) -> bool {
        let tidy = tidied(path);
        let is_vouched = [path, &tidy].iter().any(|path| self.memory().shield.vouches(variable, path));
        let is_led_to = || {
            variable == "MODULEPATH"
                && Fs::host().is_folder(Path::new(&self.on_host(path)))
                && path.starts_with('/')
                && !path.contains("..")
                && self.index(&[], Effort::Quick).has_folder(&self.in_root(&tidy))
        };
        is_vouched && self.is_sites_own(path) || self.is_trusted(path) || is_led_to()
    }

    /// Whether it is root's, or the user has named it.
    pub fn is_trusted(&self, path: &str) -> bool {
        if !path.starts_with('/') {
            return false;
        }
        let on_host = self.on_host(path);
        // Environment Modules expands variables in a folder's name, and Lmod passes the name through a shell.
        let judge = || !on_host.contains(|c| "$`;|&<>()'\"\\\n".contains(c)) && self.trust.covers(Path::new(&on_host));
        *self.memory().trusted_folders.entry(path.into()).or_insert_with(judge)
    }

    /// Fails if a folder or rc file that the tool was not shown could have a say about one of `modules`.
    pub fn vet_withheld<'a>(&self, env: &Env, modules: impl Iterator<Item = &'a str> + Clone) -> Result<(), Why> {
        if modules.clone().next().is_none() {
            return Ok(());
        }
        let withheld = |variable| env.list(variable).filter(move |path| !self.may_evaluate(variable, path));
        for folder in withheld("MODULEPATH") {
            let names = Fs::host().names_in(Path::new(&self.on_host(folder)));
            let has = |module: &str| {
                let first = module.trim_start_matches('-').split(['/', '@']).next().unwrap_or_default();
                names.iter().any(|name| name.starts_with(".modulerc") || name.trim_end_matches(".lua") == first)
            };
            if !folder.starts_with('/') || folder.contains('$') || modules.clone().any(has) {
                return Err(untrusted(folder));
            }
        }
        let mut files = RC_LISTS.into_iter().flat_map(withheld);
        files.find(|file| Fs::host().exists(Path::new(&self.on_host(file)))).map_or(Ok(()), |file| Err(untrusted(file)))
    }

    /// Fails if the failure of a command for `modules` may come from what the tool, given `variables`, was not shown.
    pub fn vet_failure(
        &self,
        env: &Env,
        variables: &BTreeMap<String, String>,
        modules: &[String],
        failure: &Failure,
    ) -> Result<(), Why> {
        vet_settings(env, variables)?;
        let (Failure::Unknown { module: words, .. }
        | Failure::Hidden { module: words, .. }
        | Failure::Refused { message: words }) = failure
        else {
            return Ok(());
        };
        if words.contains(MASK) {
            return Err(
                "a modulefile uses a value that the script set; export it here, or pass --trust-modules DIR".into()
            );
        }
        self.vet_withheld(env, [words.as_str()].into_iter())?;
        // A site may open a user's own modules if the folder that some variable names is there, as LUMI does.
        let masked = variables.iter().filter(|(name, value)| value.contains(MASK) && !name.ends_with("PATH"));
        let masked: Vec<&String> = masked.map(|(name, _)| name).collect();
        if masked.is_empty() {
            return Ok(());
        }
        let mut files: Vec<String> = env.list("_LMFILES_").map(String::from).collect();
        files.extend(self.site_package());
        files.extend(words.split([' ', ':']).filter(|word| word.starts_with('/')).map(String::from));
        // A load that fails leaves no trace of the modules that came before on its line.
        let hierarchy = self.hierarchy(env, Effort::Quick);
        let earlier = modules.iter().take_while(|module| *module != words);
        files.extend(earlier.flat_map(|module| hierarchy.matching(module)).map(|id| hierarchy.file(id)));
        for file in files {
            let code = self.code_of(&file);
            if let Some(name) = masked.iter().find(|name| reads(&code, name)) {
                return Err(match env.fact(name) {
                    Fact::Unknown(why) => why,
                    Fact::Known(path) if path.starts_with('/') => untrusted(path),
                    _ => withheld_variable(name),
                });
            }
        }
        Ok(())
    }

    /// The site's own additions to Lmod.
    pub fn site_package(&self) -> impl Iterator<Item = String> {
        self.starting.list("LMOD_PACKAGE_PATH").map(|folder| format!("{folder}/SitePackage.lua"))
    }

    pub fn code_of(&self, file: &str) -> String {
        Fs::host().read_text(Path::new(&self.on_host(file))).unwrap_or_default()
    }
}

pub(crate) fn withheld_variable(name: &str) -> Why {
    format!("the module tool is not given a script's own {name}; export it here, and check again")
}

fn vet_settings(env: &Env, variables: &BTreeMap<String, String>) -> Result<(), Why> {
    let is_withheld = |(name, value): &(&str, &str)| {
        let setting = name.strip_prefix("LMOD_").or_else(|| name.strip_prefix("MODULES_"));
        DECISIVE_SETTINGS.split(' ').any(|decisive| Some(decisive) == setting)
            && variables.get(*name).is_none_or(|given| given != value)
    };
    env.iter().find(is_withheld).map_or(Ok(()), |(name, _)| Err(withheld_variable(name)))
}

/// Whether Lua or Tcl code asks for a variable's value.
pub(crate) fn reads(code: &str, name: &str) -> bool {
    code.match_indices(name).any(|(at, _)| {
        let before = code[..at].trim_end_matches([' ', '(', '"', '\'']);
        let is_whole = !code[at + name.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        is_whole && before.ends_with("env") && !before.ends_with("setenv") && !before.ends_with("pushenv")
    })
}
