//! An `apptainer exec` or `run` command line, and the variables that stand for its options.

use std::path::Path;

use hpcdoctor_model::{Env, Fact};

use super::{Bind, Runtime};

/// Stands in a word for a part that is not known.
pub const UNKNOWN: char = '…';

/// The options that take a value.
const VALUED: &str = "add-caps app arch apply-cgroups authfile bind blkio-weight blkio-weight-device cdi-dirs config \
    containlibs cpu-shares cpus cpuset-cpus cpuset-mems cwd data device dmtcp-launch dmtcp-restart dns docker-host \
    docker-password docker-username drop-caps env env-file fusemount home hostname memory memory-reservation \
    memory-swap mount netns-path network network-args no-env no-mount overlay pem-path pids-limit platform \
    pwd runscript-timeout scratch security shell tmpdir workdir";
const NOT_MODELLED: [&str; 5] = ["data", "device", "fusemount", "nvccli", "oci"];
const LETTERS: [(char, &str); 9] = [
    ('B', "bind"),
    ('H', "home"),
    ('o', "overlay"),
    ('S', "scratch"),
    ('W', "workdir"),
    ('s', "shell"),
    ('c', "contain"),
    ('C', "containall"),
    ('e', "cleanenv"),
];
/// The options that matter here, each with the variables that set it, less their prefix.
const VARIABLES: [(&str, &[&str]); 23] = [
    ("app", &["APP", "APPNAME"]),
    ("bind", &["BIND", "BINDPATH"]),
    ("cleanenv", &["CLEANENV"]),
    ("compat", &["COMPAT"]),
    ("contain", &["CONTAIN"]),
    ("containall", &["CONTAINALL"]),
    ("containlibs", &["CONTAINLIBS"]),
    ("cwd", &["CWD", "TARGET_CWD"]),
    ("env-file", &["ENV_FILE"]),
    ("home", &["HOME"]),
    ("mount", &["MOUNT"]),
    ("no-env", &["NOENV"]),
    ("no-eval", &["NO_EVAL"]),
    ("no-home", &["NO_HOME"]),
    ("no-mount", &["NO_MOUNT"]),
    ("no-nv", &["NV_OFF", "NO_NV"]),
    ("no-rocm", &["ROCM_OFF", "NO_ROCM"]),
    ("nv", &["NV"]),
    ("nvccli", &["NVCCLI"]),
    ("overlay", &["OVERLAY", "OVERLAYIMAGE"]),
    ("pwd", &["PWD", "TARGET_PWD"]),
    ("rocm", &["ROCM"]),
    ("scratch", &["SCRATCH", "SCRATCHDIR"]),
];

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// `apptainer` or `singularity`, perhaps with a folder.
    pub runtime: String,
    /// Long names with their values; a switch has `true`.
    pub settings: Vec<(String, String)>,
    pub image: String,
    /// The image's runscript gets `command` as its arguments.
    pub is_run: bool,
    pub command: Vec<String>,
}

impl Invocation {
    /// `None` for any command but `exec` and `run` of Apptainer or Singularity.
    pub fn parse(words: &[String]) -> Option<Self> {
        let (runtime, rest) = words.split_first()?;
        Path::new(runtime).file_name().filter(|name| *name == "apptainer" || *name == "singularity")?;
        let mut rest = rest.iter();
        let mut action = rest.next()?;
        while action.starts_with('-') {
            action = rest.nth(usize::from(action == "-c" || action == "--config"))?;
        }
        let is_run = Some(action == "run").filter(|is_run| *is_run || action == "exec")?;
        let (mut settings, is_valued) = (Vec::new(), |name: &str| VALUED.split(' ').any(|valued| valued == name));
        let image = loop {
            let word = rest.next()?;
            match (word.strip_prefix("--"), word.strip_prefix('-')) {
                (Some(""), _) => break rest.next()?,
                (Some(long), _) => settings.push(match long.split_once('=') {
                    Some((name, value)) => (name.into(), value.into()),
                    None => (long.into(), if is_valued(long) { rest.next()?.clone() } else { "true".into() }),
                }),
                (None, Some(letters)) => {
                    for (at, letter) in letters.char_indices() {
                        let Some((_, name)) = LETTERS.iter().find(|(own, _)| *own == letter) else { continue };
                        let value = match &letters[at + 1..] {
                            _ if !is_valued(name) => "true",
                            "" => rest.next()?,
                            attached => attached.strip_prefix('=').unwrap_or(attached),
                        };
                        settings.push((name.to_string(), value.into()));
                        if is_valued(name) {
                            break;
                        }
                    }
                }
                (None, None) => break word,
            }
        };
        Some(Self {
            runtime: runtime.clone(),
            settings,
            image: image.clone(),
            is_run,
            command: rest.cloned().collect(),
        })
    }

    pub fn words(&self) -> Vec<String> {
        let options = self.settings.iter().flat_map(|(name, value)| {
            std::iter::once(format!("--{name}")).chain((value != "true").then(|| value.clone()))
        });
        let start = [self.runtime.clone(), if self.is_run { "run" } else { "exec" }.into()];
        start.into_iter().chain(options).chain([self.image.clone()]).chain(self.command.iter().cloned()).collect()
    }
}

/// The options in force: those of the command line, then those of the variables.
pub struct Options {
    /// Name, value, and the option or variable that gave it.
    settings: Vec<(String, String, String)>,
    /// Why there may be others.
    pub doubt: Option<String>,
}

impl Options {
    pub fn of(invocation: &Invocation, env: &Env, runtime: &Runtime) -> Self {
        let typed = invocation.settings.iter().map(|(name, value)| (name.clone(), value.clone(), format!("--{name}")));
        let mut options = Self { settings: typed.collect(), doubt: None };
        for (name, keys) in VARIABLES {
            for variable in keys.iter().map(|key| runtime.variable(env, "_", key)) {
                let adds = matches!(name, "bind" | "mount") || options.last(name).is_none();
                match env.fact(&variable).map(str::trim) {
                    Fact::Known(value) if adds && !value.is_empty() => {
                        options.settings.push((name.into(), value.into(), variable));
                    }
                    Fact::Unknown(why) if name == "bind" || env.listed().any(|(own, _)| own == variable) => {
                        options.doubt.get_or_insert(format!("{variable} is not known: {why}"));
                    }
                    _ => {}
                }
            }
        }
        let matters = |name: &str| VARIABLES.iter().any(|(own, _)| *own == name);
        if let Some((.., by)) =
            options.settings.iter().find(|(name, value, _)| matters(name) && value.contains(UNKNOWN))
        {
            options.doubt = Some(format!("the value of {by} is not known"));
        } else if let Some(name) = NOT_MODELLED.iter().find(|name| options.last(name).is_some_and(|it| it != "false")) {
            options.doubt = Some(format!("what --{name} does is not modelled"));
        } else if options.is_on("nv") && runtime.says("use nvidia-container-cli", "yes") {
            options.doubt = Some("what nvidia-container-cli binds is not modelled".into());
        }
        options
    }

    /// Each value of an option, with what gave it.
    pub fn given<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.settings.iter().filter(move |(own, ..)| own == name).map(|(_, value, by)| (value.as_str(), by.as_str()))
    }

    pub fn last<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.given(name).last().map(|(value, _)| value)
    }

    /// The entries of an option that takes lists.
    pub fn list<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.given(name).flat_map(|(value, _)| value.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
    }

    /// Also through the options that imply it.
    pub fn is_on(&self, name: &str) -> bool {
        let implied_by = match name {
            "contain" | "cleanenv" => Some("containall"),
            "containall" | "no-eval" => Some("compat"),
            _ => None,
        };
        matches!(self.last(name), Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
            || implied_by.is_some_and(|other| self.is_on(other))
    }

    pub fn binds(&self) -> Vec<Bind> {
        let lists = self.given("bind").flat_map(|(text, by)| Bind::list(text, by));
        lists.chain(self.given("mount").flat_map(|(text, by)| Bind::mounts(text, by))).collect()
    }

    /// The pairs of `--env`, which is a list only if it has more than one `=`.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.given("env").flat_map(|(text, _)| {
            text.splitn(if text.matches('=').count() > 1 { usize::MAX } else { 1 }, ',').map(|it| it.trim_matches('"'))
        });
        pairs.filter_map(|pair| pair.split_once('='))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<String> {
        Some(Invocation::parse(&line.split(' ').map(String::from).collect::<Vec<_>>())?.words().join(" "))
    }

    #[test]
    fn the_image_is_the_first_word_that_no_option_takes() {
        assert_eq!(
            parse("singularity -s -c x.conf exec -eB/a -B /b --pwd=/c --nv -W w a.sif app -B x").unwrap(),
            "singularity exec --cleanenv --bind /a --bind /b --pwd /c --nv --workdir w a.sif app -B x"
        );
        assert_eq!(parse("apptainer build a.sif a.def"), None);
        assert_eq!(parse("apptainer exec --bind"), None);
    }
}
