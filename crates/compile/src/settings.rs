//! Named values that a build system has saved.

use std::collections::HashMap;
use std::sync::Arc;

use hpcdoctor_model::Evidence;
use hpcdoctor_model::text::is_variable_name;

use crate::{Place, Text};

#[derive(Clone)]
pub struct Setting {
    pub name: String,
    /// CMake's type, such as `FILEPATH`; empty elsewhere.
    pub kind: String,
    pub value: String,
    pub place: Place,
}

impl Setting {
    pub fn is_on(&self) -> bool {
        ["ON", "TRUE", "YES", "Y", "1"].iter().any(|word| self.value.eq_ignore_ascii_case(word))
    }

    pub fn cite(&self) -> Evidence {
        self.place.cite(&self.value)
    }
}

#[derive(Clone, Default)]
pub struct Settings(pub Vec<Setting>);

impl Settings {
    /// `NAME:TYPE=value`, as in `CMakeCache.txt`.
    pub fn from_cache(text: &Arc<Text>) -> Self {
        let setting = |line: &str| {
            let (key, value) = line.trim().split_once('=').filter(|(key, _)| !key.starts_with(['#', '/']))?;
            let (name, kind) = key.rsplit_once(':').unwrap_or((key, ""));
            let value = value.strip_prefix('\'').and_then(|value| value.strip_suffix('\'')).unwrap_or(value);
            Some(Setting { name: name.into(), kind: kind.into(), value: value.into(), place: text.place(line) })
        };
        Self(text.content.lines().filter_map(setting).collect())
    }

    /// The one-line `set(NAME value)` commands of a CMake script. `${NAME}` is its own earlier value.
    pub fn from_cmake(text: &Arc<Text>) -> Self {
        let (mut settings, mut positions) = (Vec::<Setting>::new(), HashMap::new());
        for line in text.content.lines() {
            let Some((command, rest)) = line.split_once('(') else { continue };
            if command.trim().eq_ignore_ascii_case("set")
                && let Some((arguments, _)) = rest.rsplit_once(')')
                && let [name, value, ..] = &crate::words(arguments)[..]
            {
                let position = *positions.entry(name.to_string()).or_insert(settings.len());
                if position == settings.len() {
                    let (kind, value) = Default::default();
                    settings.push(Setting { name: name.to_string(), kind, value, place: text.place(line) });
                }
                let setting = &mut settings[position];
                setting.place = text.place(line);
                match value.split_once(&format!("${{{name}}}")) {
                    Some((before, after)) => {
                        setting.value.insert_str(0, before);
                        setting.value += after;
                    }
                    None => setting.value = value.to_string(),
                }
            }
        }
        Self(settings)
    }

    /// `NAME='value'`, as in `config.log`, and `NAME=value; export NAME`, as Spack writes it.
    pub fn from_shell(text: &Arc<Text>, part: &str) -> Self {
        let setting = |line: &str| {
            let (name, rest) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
            if !is_variable_name(name) {
                return None;
            }
            let quoted = rest.trim_end().strip_suffix(&format!("; export {name}")).unwrap_or(rest);
            let value = shlex::split(quoted)?.join(" ");
            Some(Setting { name: name.into(), kind: String::new(), value, place: text.place(line) })
        };
        Self(part.lines().filter_map(setting).collect())
    }

    /// A setting that is there and not empty.
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.0.iter().rfind(|setting| setting.name == name).filter(|setting| !setting.value.is_empty())
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.get(name).map(|setting| setting.value.as_str())
    }
}
