//! Options that `configure` took and did nothing with.

use std::collections::HashSet;

use hpcdoctor_check::Scene;
use hpcdoctor_compile::{Text, normal};
use hpcdoctor_model::text::nearest;
use hpcdoctor_model::{Confidence, Evidence, Facts, Fix, Report};
use hpcdoctor_stack::versions::is_within;

use crate::read::config_log::ConfigLog;

/// Packaging tools pass these to every project.
const HABITUAL: [&str; 5] = [
    "enable_option_checking",
    "enable_dependency_tracking",
    "enable_silent_rules",
    "enable_maintainer_mode",
    "enable_silent",
];

/// `--with-NAME[=VALUE]`, `--enable-NAME[=VALUE]` or their opposites.
pub struct Choice<'a> {
    pub word: &'a str,
    /// The word without its value.
    pub option: &'a str,
    pub name: &'a str,
    pub is_wanted: bool,
    /// The shell variable that it sets.
    variable: String,
}

impl<'a> Choice<'a> {
    pub fn all(log: &'a ConfigLog) -> impl Iterator<Item = Self> {
        log.command.iter().filter_map(|word| {
            let (option, value) = word.split_once('=').unwrap_or((word, "yes"));
            let (verb, name) = option.strip_prefix("--")?.split_once('-')?;
            let family = match verb {
                "with" | "without" => "with",
                "enable" | "disable" => "enable",
                _ => return None,
            };
            let variable = format!("{family}_{}", name.replace(['-', '+', '.'], "_"));
            Some(Self {
                word,
                option,
                name,
                is_wanted: verb == family && !matches!(value, "no" | "auto" | "check"),
                variable,
            })
        })
    }
}

/// The option variables that a `configure` script does something with.
struct Script<'a> {
    used: HashSet<&'a str>,
    declared: HashSet<&'a str>,
    /// It builds names at run time, or hands its options to other scripts, so `used` is not all.
    is_open_ended: bool,
}

impl<'a> Script<'a> {
    fn read(content: &'a str) -> Self {
        let list =
            content.split_once("\nac_user_opts='").and_then(|(_, rest)| rest.split('\'').next()).unwrap_or_default();
        let mut script = Self {
            used: HashSet::new(),
            declared: HashSet::new(),
            is_open_ended: content.contains("\nac_subdirs_all='"),
        };
        for (at, start) in content.match_indices("with_").chain(content.match_indices("enable_")) {
            let (before, rest) = content.split_at(at);
            let (name, after) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()));
            if before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_') {
                continue;
            }
            script.is_open_ended |= name == start && after.starts_with('$') && !after.starts_with("$ac_useropt");
            // A declaration with no action is a test for the variable and one assignment from it.
            let is_test = after.starts_with("+y}") || after.starts_with("+set}");
            let is_bare_assignment = before.ends_with("val=$")
                && after.strip_prefix(';').is_some_and(|next| next.trim_start().starts_with("fi\n"));
            let is_first_alone = before.ends_with('\n')
                && after.starts_with('\n')
                && list.as_bytes().as_ptr_range().contains(&rest.as_ptr());
            if is_first_alone {
                script.declared.insert(name);
            } else if !is_test && !is_bare_assignment {
                script.used.insert(name);
            }
        }
        script
    }

    /// The variable in use that was most likely meant.
    fn meant(&self, variable: &str) -> Option<&'a str> {
        let (family, name) = variable.split_once('_')?;
        let is_part = |short: &str, long: &str| {
            long.strip_prefix(short).is_some_and(|rest| rest.starts_with('_') && rest.len() < 4)
        };
        let related = self.used.iter().copied().filter(|other| {
            is_part(other, variable)
                || is_part(variable, other)
                || other.split_once('_').is_some_and(|(_, it)| it == name)
        });
        related.min().or_else(|| {
            let known = || self.used.intersection(&self.declared).copied().filter(|it| it.starts_with(family));
            let near =
                nearest(name, known().map(strip)).filter(|near| near.len() > 3 && near.get(..1) == name.get(..1))?;
            known().find(|it| strip(it) == near)
        })
    }
}

fn strip(variable: &str) -> &str {
    variable.split_once('_').map_or(variable, |(_, name)| name)
}

pub fn check(scene: &Scene, log: &ConfigLog, report: &mut Report) {
    let choices: Vec<Choice> = Choice::all(log).filter(|choice| !HABITUAL.contains(&&*choice.variable)).collect();
    let Some(program) = log.command.first().filter(|_| !choices.is_empty()) else { return };
    let text = Text::read(&scene.fs, &normal(&log.folder, program))
        .ok()
        .filter(|text| text.content.contains("\nac_user_opts='"));
    let script = text.as_ref().map(|text| Script::read(&text.content));
    let warning = log.messages.iter().find(|message| message.text.starts_with("WARNING: unrecognized options:"));
    if script.is_none() {
        report.leave_unchecked(
            "options that configure accepts and never reads",
            format!("{program} is not beside the log; check the folder where it ran"),
        );
    }
    for choice in &choices {
        let warned = warning.filter(|message| message.text.split([' ', ',']).any(|word| word == choice.option));
        let (is_ignored, meant) = match (&script, libfabric_json(log)) {
            (_, Some(working)) if choice.variable.starts_with("with_json") => {
                (choice.variable != working, Some(working))
            }
            (Some(script), _) if script.used.contains(&*choice.variable) => continue,
            (Some(script), _) => (!script.is_open_ended || warned.is_some(), script.meant(&choice.variable)),
            (None, _) => (warned.is_some(), None),
        };
        if !is_ignored {
            continue;
        }
        let mut values = Facts::default().with("option", choice.option);
        log.package.iter().for_each(|(name, version)| values.set("package", format!("{name} {version}").trim()));
        if choice.variable.starts_with("with_json") && libfabric_json(log).is_some() {
            values.set("libfabric_json", "yes");
        }
        let mut finding = scene
            .catalog
            .finding("build/configure-option-ignored", &values)
            .citing([log.command_place.cite(choice.option)]);
        finding.evidence.extend(warned.map(|message| message.place.cite(choice.option)));
        if let Some(text) =
            text.as_ref().filter(|_| script.as_ref().is_some_and(|script| !script.used.contains(&*choice.variable)))
        {
            finding
                .evidence
                .push(Evidence::about(&text.path, format!("{} never uses ${}", text.path.display(), choice.variable)));
            finding.confidence = Confidence::Proven;
        }
        if let Some(meant) = meant.filter(|_| choice.is_wanted) {
            let option = format!("--{}", meant.replace('_', "-"));
            let replaced = |word: &String| {
                if word == choice.word { word.replacen(choice.option, &option, 1) } else { word.clone() }
            };
            let fix = Fix::command(
                format!("use {option}, which this configure does read"),
                log.rerun(log.command.iter().map(replaced)),
            );
            finding.fixes[0] =
                Fix { verified: script.as_ref().is_some_and(|script| script.used.contains(meant)), ..fix };
        }
        report.add(finding);
    }
}

/// The spelling that works in this libfabric. Before 2.0.0 it is not the one that `--help` lists.
fn libfabric_json(log: &ConfigLog) -> Option<&'static str> {
    let (_, version) = log.package.as_ref().filter(|(name, _)| name == "libfabric")?;
    // The change came between the previews of 2.0.0.
    let is_preview = version.starts_with("2.0.0") && version.len() > "2.0.0".len();
    [(">=1.21, <2", "with_json"), (">=2", "with_json_c")]
        .into_iter()
        .find(|(range, _)| !is_preview && is_within(version, range))
        .map(|(_, variable)| variable)
}
