//! The container's variables. The image's scripts start from nothing, `APPTAINERENV_*` overrides them,
//! and the host's variables fill in only what is still unset.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;
use hpcdoctor_check::Scene;
use hpcdoctor_model::text::{is_variable_name, quote};
use hpcdoctor_model::{Env, EnvChange, Fact};

use super::{LIBS, Options, Runtime, UNKNOWN};
use crate::libraries::system_folders;
use crate::{LIBRARY_PATH, Shell};

pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const SCRIPTS: &str = "/.singularity.d/env";
const NOT_PASSED: [&str; 4] = ["HOME", "PATH", "PWD", LIBRARY_PATH];
/// These apply after all of the image's scripts.
const PATH_OVERRIDES: [&str; 3] = ["PREPEND_PATH", "APPEND_PATH", "PATH"];

type Overrides = BTreeMap<String, Fact<String>>;

/// `inside` has the container's files and working folder.
pub fn of(host: &Scene, inside: &Scene, runtime: &Runtime, options: &Options, home: &str, shell: &dyn Shell) -> Env {
    let overrides = overrides(host, runtime, options, shell);
    let mut starting = Env::from_iter([("HOME", home)]);
    options.last("app").into_iter().for_each(|app| starting.set("SINGULARITY_APPNAME", app));
    let (script, is_injected) = script(inside, &overrides, options.is_on("no-eval"));
    let own = shell.source(&inside.with_env(starting), &script);

    let is_clean = options.is_on("cleanenv");
    let mut env = match (own.unlisted(), host.env.unlisted()) {
        (Fact::Unknown(why), _) => Env::unknown(why),
        (_, Fact::Unknown(why)) if !is_clean => Env::unknown(why),
        _ => Env::default(),
    };
    let is_passed = |name: &str| {
        let is_own =
            |prefix: &&str| name.strip_prefix(prefix).is_some_and(|it| it.starts_with('_') || it.starts_with("ENV_"));
        !is_clean && !runtime.prefixes().iter().any(is_own) && !options.list("no-env").any(|own| own == name)
    };
    let passed = host.env.listed().filter(|(name, _)| is_passed(name) && !NOT_PASSED.contains(name));
    env.unset(LIBRARY_PATH);
    let unknown = overrides.iter().filter(|(_, value)| is_injected && matches!(value, Fact::Unknown(_)));
    let set = own.listed().filter(|(_, value)| **value != Fact::Absent);
    for (name, value) in passed.chain(set).chain(unknown.map(|(name, value)| (name.as_str(), value))) {
        env.insert(name, value.clone());
    }
    finish_library_path(&mut env, inside, runtime);
    env.set("APPTAINER_CONTAINER", "/");
    env
}

/// `--env` wins over `--env-file`, that over `APPTAINERENV_`, and that over `SINGULARITYENV_`.
fn overrides(host: &Scene, runtime: &Runtime, options: &Options, shell: &dyn Shell) -> Overrides {
    let mut overrides = Overrides::new();
    for prefix in runtime.prefixes().iter().rev().map(|prefix| format!("{prefix}ENV_")) {
        let set = host.env.listed().filter(|(_, value)| **value != Fact::Absent);
        overrides.extend(set.filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?.into(), value.clone()))));
    }
    for file in options.list("env-file").map(|file| host.absolute(file)) {
        let text = host.fs.read_text(&file).unwrap_or_default();
        let after = shell.source(host, &format!("set -a; . {}", quote(&file.to_string_lossy())));
        // The file can read the host's variables, but passes on only those that it sets.
        let lines = text.lines().map(|line| line.trim_start().trim_start_matches("export "));
        let named: HashSet<&str> = lines.filter_map(|line| line.split('=').next()).collect();
        let is_changed = |name: &str| after.get(name).is_some_and(|value| host.env.get(name) != Some(value));
        let assigned = after.listed().filter(|(name, _)| named.contains(name) || is_changed(name));
        overrides.extend(assigned.map(|(name, value)| (name.into(), value.clone())));
    }
    overrides.extend(options.variables().map(|(name, value)| match value.contains(UNKNOWN) {
        true => (name.into(), Fact::Unknown("the value of --env is not known".into())),
        false => (name.into(), Fact::Known(value.into())),
    }));
    overrides.retain(|name, _| name != "HOME" && is_variable_name(name));
    overrides
}

/// What Apptainer's start-up script does for this image, and whether the overrides are part of that.
fn script(inside: &Scene, overrides: &Overrides, is_literal: bool) -> (String, bool) {
    let default_path = format!("[ -n \"${{PATH+set}}\" ] || export PATH={DEFAULT_PATH}\n");
    let complete =
        |folder| format!("case \":$PATH:\" in *:{folder}:*) ;; *) export PATH=${{PATH:+$PATH:}}{folder};; esac\n");
    let complete_path: String = DEFAULT_PATH.split(':').map(complete).collect();
    let (mut injection, mut last) = (default_path.clone(), String::new());
    for name in overrides.keys().filter(|name| !PATH_OVERRIDES.contains(&name.as_str())) {
        let Fact::Known(value) = &overrides[name] else { continue };
        let value = if name == LIBRARY_PATH && !value.is_empty() { format!("{value}:{LIBS}") } else { value.clone() };
        injection += &format!("export {name}={}\n", evaluated(&value, is_literal));
    }
    for (name, (before, after)) in PATH_OVERRIDES.iter().zip([("", ":$PATH"), ("$PATH:", ""), ("", "")]) {
        if let Some(Fact::Known(value)) = overrides.get(*name).filter(|value| **value != Fact::Known(String::new())) {
            injection += &format!("user_{name}={}\n", evaluated(value, is_literal));
            last += &format!("export PATH={before}${{user_{name}:-$PATH}}{after}\n");
        }
    }
    if !inside.fs.is_folder(Path::new(SCRIPTS)) {
        let own = if inside.fs.exists(Path::new("/environment")) {
            format!(". /environment\n{complete_path}")
        } else {
            String::new()
        };
        return (own + &injection + &last, true);
    }
    let (mut script, mut is_injected) = (String::new(), false);
    for name in inside.fs.names_in(Path::new(SCRIPTS)).iter().filter(|name| name.ends_with(".sh")) {
        let source = format!(". {}\n", quote(&format!("{SCRIPTS}/{name}")));
        is_injected |= name == "99-base.sh";
        script += &match name.as_str() {
            "90-environment.sh" => default_path.clone() + &source,
            "10-docker2singularity.sh" | "10-docker.sh" => source + &complete_path,
            "99-base.sh" => source + &injection,
            _ => source,
        };
    }
    (script + &default_path + &last, is_injected)
}

/// Apptainer has the shell evaluate a value once more, so `$PATH` in it is the image's.
fn evaluated(value: &str, is_literal: bool) -> String {
    if is_literal { quote(value).into() } else { format!("\"{}\"", value.replace('"', "\\\"")) }
}

/// What Apptainer 1.5 added.
fn finish_library_path(env: &mut Env, inside: &Scene, runtime: &Runtime) {
    let [first, last] = ["PREPEND", "APPEND"]
        .map(|end| env.get(&format!("{end}_{LIBRARY_PATH}")).filter(|value| !value.is_empty()).map(String::from));
    let is_default = env.get(LIBRARY_PATH) == Some(LIBS);
    let matters = first.is_some() || last.is_some() || (is_default && !inside.fs.names_in(Path::new(LIBS)).is_empty());
    if !matters || env.get(LIBRARY_PATH).is_none() || !runtime.puts_image_first() {
        return;
    }
    if is_default && ["/sbin/ldconfig", "/bin/sed"].iter().all(|tool| inside.fs.exists(Path::new(tool))) {
        for folder in system_folders(&inside.fs).iter().rev() {
            env.apply(&EnvChange::prepend(LIBRARY_PATH, folder.to_string_lossy()));
        }
    }
    let whole: Vec<&str> = [first.as_deref(), env.get(LIBRARY_PATH), last.as_deref()].into_iter().flatten().collect();
    env.set(LIBRARY_PATH, whole.join(":"));
}
