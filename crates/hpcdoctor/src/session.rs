//! The shared options and the settings, turned into what commands work with.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_elf::Loader;
use hpcdoctor_fs::{Fs, MOST_TEXT_BYTES};
use hpcdoctor_model::text::{counted, nearest, plain};
use hpcdoctor_model::{Env, Finding, Layer, Report};
use hpcdoctor_modules::ModuleSystem;
use hpcdoctor_records::{Snapshot, is_snapshot};
use hpcdoctor_rules::Catalog;
use hpcdoctor_stack::{Choice, Machine, pasted_environment};

use crate::render::{self, Format};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Options {
    /// How to print the result; ldd is for `deps`
    #[arg(long, global = true, default_value = "text", ignore_case = true)]
    pub format: Format,
    /// Also show harmless messages, sources and what is usually left out
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Treat DIR as / for every file of the machine
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Judge for the node recorded in this snapshot
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// Judge for a known site's compute nodes
    #[arg(long, global = true, value_name = "NAME[/PARTITION]")]
    pub site: Option<String>,
    /// Judge for this GPU, such as gfx90a or sm_80
    #[arg(long, global = true, value_name = "TARGET")]
    pub gpu: Option<String>,
    /// Use someone else's environment: a snapshot, or pasted `env` or `module list` output
    #[arg(long, global = true, value_name = "FILE")]
    pub env: Option<PathBuf>,
    /// Add the rules in DIR
    #[arg(long, global = true, value_name = "DIR")]
    pub rules: Vec<PathBuf>,
    /// Leave out a rule's findings, or a whole layer's
    #[arg(long, global = true, value_name = "ID", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// Also evaluate the modulefiles under DIR, which are code
    #[arg(long, global = true, value_name = "DIR")]
    pub trust_modules: Vec<PathBuf>,
}

pub struct Session {
    pub options: Options,
    /// This process's own environment and folder, whatever the options say.
    pub own_env: Env,
    pub own_cwd: PathBuf,
    settings: Settings,
    catalog: OnceLock<Arc<Catalog>>,
    recorded: OnceLock<Arc<Snapshot>>,
    given_env: OnceLock<Env>,
}

impl Session {
    pub fn new(options: Options) -> Result<Self> {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        let own_env: Env = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        let own_cwd = std::env::current_dir().context("the working folder is gone; cd to one that exists")?;
        let mut settings = Settings::load(&own_env, &own_cwd)?;
        settings.overlay(Settings {
            rules: options.rules.clone(),
            ignore: options.ignore.clone(),
            site: options.site.clone(),
            gpu: options.gpu.clone(),
            trust_modules: options.trust_modules.iter().map(|folder| own_cwd.join(folder)).collect(),
        });
        Ok(Self {
            options,
            own_env,
            own_cwd,
            settings,
            catalog: OnceLock::new(),
            recorded: OnceLock::new(),
            given_env: OnceLock::new(),
        })
    }

    pub fn built_in_rules() -> Catalog {
        Catalog::unpack(include_bytes!(concat!(env!("OUT_DIR"), "/rules.bin")))
    }

    pub fn catalog(&self) -> Result<Arc<Catalog>> {
        if let Some(catalog) = self.catalog.get() {
            return Ok(catalog.clone());
        }
        let mut catalog = Self::built_in_rules();
        for folder in &self.settings.rules {
            catalog.add_folder(folder)?;
        }
        // Settings outlive rules, so only what was just typed has to exist.
        for id in self.options.ignore.iter().map(|id| id.trim().to_lowercase()) {
            if Layer::named(&id).is_none() && catalog.get(&id).is_none() {
                bail!("--ignore: {}", no_such_rule(&catalog, &id));
            }
        }
        Ok(self.catalog.get_or_init(|| Arc::new(catalog)).clone())
    }

    /// The machine and the environment that the options describe.
    pub fn scene(&self) -> Result<Scene> {
        let (fs, cwd) = match &self.options.root {
            Some(root) => {
                let fs = Fs::rooted(root).with_context(|| format!("--root {}", root.display()))?;
                (fs, self.inside_root(&self.own_cwd).unwrap_or_else(|| "/".into()))
            }
            None => (Fs::host(), self.own_cwd.clone()),
        };
        let env = match &self.options.env {
            Some(path) => self.given_env(path).with_context(|| format!("--env {}", path.display()))?,
            None => self.own_env.clone(),
        };
        let recorded = self.recorded_node()?;
        let (live, fs) = (fs.clone(), recorded.map_or(fs.clone(), |snapshot| snapshot.files_over(&fs)));
        let elsewhere = match recorded {
            _ if self.options.env.is_none() || self.options.root.is_some() => None,
            Some(snapshot) => snapshot
                .is_blind_to(&env, &fs)
                .then(|| "LD_LIBRARY_PATH has folders that are neither here nor in the snapshot".into()),
            None => Some("the environment is someone else's; pass their --snapshot or --root too".into()),
        };
        let Settings { site, gpu, trust_modules, .. } = &self.settings;
        let machine = match recorded {
            // A lasting setting describes the usual nodes, and the snapshot one in particular.
            Some(snapshot) => Machine::recorded(snapshot.node.clone()).choosing(&Choice {
                site: self.options.site.clone(),
                gpu: self.options.gpu.clone(),
                elsewhere: false,
            }),
            None => {
                Machine::new(&fs, &env, Choice { site: site.clone(), gpu: gpu.clone(), elsewhere: elsewhere.is_some() })
            }
        };
        let is_from_settings = self.options.site.is_none() && self.options.gpu.is_none();
        let machine = if is_from_settings { machine.context("in hpcdoctor.toml")? } else { machine? };
        Ok(Scene {
            machine: Arc::new(machine),
            modules: Arc::new(ModuleSystem::new(&live, &self.own_env, trust_modules.clone())),
            catalog: self.catalog()?,
            loader: Arc::new(Loader::new(fs.clone())),
            launcher: Vec::new(),
            is_partial: self.options.root.is_some() && hpcdoctor_check::is_partial_tree(&fs),
            inspections: Arc::default(),
            fs,
            env,
            cwd,
            elsewhere,
        })
    }

    /// The snapshot that `--snapshot` names. It is read once, since it may be a pipe.
    pub fn recorded_node(&self) -> Result<Option<&Arc<Snapshot>>> {
        let Some(path) = &self.options.snapshot else { return Ok(None) };
        if self.recorded.get().is_none() {
            _ = self.recorded.set(read_snapshot(path).context("--snapshot")?.into());
        }
        Ok(self.recorded.get())
    }

    fn given_env(&self, path: &Path) -> Result<Env> {
        if let Some(env) = self.given_env.get() {
            return Ok(env.clone());
        }
        // `env -0` and /proc/PID/environ end each variable with a NUL.
        let bytes = read_bytes(path)?;
        let entries = bytes.split(|byte| *byte == 0);
        let ends = |entry: &[u8]| (entry.len() > 1 && entry.contains(&b'=')).then_some(&b'\n');
        let text = plain(&Vec::from_iter(entries.flat_map(|entry| entry.iter().chain(ends(entry))).copied()));
        let env =
            if is_snapshot(&text) { Snapshot::parse(&text)?.environment.to_env() } else { pasted_environment(&text)? };
        Ok(self.given_env.get_or_init(|| env).clone())
    }

    /// Where a path from the command line lies in `scene`.
    ///
    /// Under `--root` it may be given with or without the root in front. A relative path that only
    /// the working folder has is bound into the scene, since the user asked for that very file.
    pub fn locate(&self, scene: &mut Scene, given: &Path) -> PathBuf {
        let on_host: PathBuf = self.own_cwd.join(given).components().collect();
        if let Some(inside) = self.inside_root(&on_host) {
            return inside;
        }
        let inside = scene.absolute(given);
        if given.is_absolute() || self.options.root.is_none() || scene.fs.exists(&inside) {
            return inside;
        }
        // A script names its files by the folder that it is submitted from.
        let head = Fs::host().open(&on_host).and_then(|file| file.head(4096)).unwrap_or_default();
        let with_folder = hpcdoctor_scripts::is_script(&on_host, &head)
            && !given.starts_with("..")
            && !scene.fs.exists(&self.own_cwd);
        let (bound, cwd) = if with_folder { (&self.own_cwd, &self.own_cwd) } else { (&on_host, &scene.cwd) };
        if let Ok(fs) = scene.fs.bind(&Fs::host(), bound, bound) {
            *scene = Scene { is_partial: scene.is_partial, cwd: cwd.clone(), ..scene.with_fs(fs) };
            return on_host;
        }
        inside
    }

    fn inside_root(&self, on_host: &Path) -> Option<PathBuf> {
        let root = self.own_cwd.join(self.options.root.as_ref()?);
        let rest = on_host.strip_prefix(&root).ok().or_else(|| on_host.strip_prefix(root.canonicalize().ok()?).ok())?;
        Some(Path::new("/").join(rest).components().collect())
    }

    /// The rules and layers whose findings are left out.
    pub fn ignored(&self) -> &[String] {
        &self.settings.ignore
    }

    pub fn drop_ignored(&self, report: &mut Report) {
        let is_ignored = |finding: &Finding| {
            let names = [finding.rule.as_str(), finding.layer.as_str()];
            self.settings.ignore.iter().any(|id| names.iter().any(|name| name.eq_ignore_ascii_case(id.trim())))
        };
        report.findings.retain(|finding| !is_ignored(finding));
    }

    /// Prints a report in the chosen format, and gives the exit status that goes with it.
    pub fn conclude(&self, mut report: Report) -> Result<ExitCode> {
        let found = report.findings.len();
        self.drop_ignored(&mut report);
        if let ignored @ 1.. = found - report.findings.len() {
            report.remarks.push(format!("Left out by --ignore or hpcdoctor.toml: {}.", counted(ignored, "finding")));
        }
        report.unreadable.iter().for_each(|why| crate::complain(why));
        render::print(&render::report(&report, self.options.format, self.options.verbose)?)?;
        Ok(ExitCode::from(match (report.has_error(), report.unreadable.is_empty()) {
            (true, _) => 1,
            (false, true) => 0,
            (false, false) => crate::TROUBLE,
        }))
    }
}

pub fn no_such_rule(catalog: &Catalog, id: &str) -> String {
    match nearest(id, catalog.entries().iter().map(|entry| &*entry.id)) {
        Some(near) => format!("there is no rule {id}; did you mean {near}?"),
        None => format!("there is no rule {id}; `hpcdoctor rules` lists them"),
    }
}

pub fn read_snapshot(path: &Path) -> Result<Snapshot> {
    read_input(path).and_then(|text| Snapshot::parse(&text)).with_context(|| path.display().to_string())
}

/// A text file that the user names for us to work from. It may be a pipe, and `-` is standard input.
pub fn read_input(path: &Path) -> Result<String> {
    Ok(plain(&read_bytes(path)?))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    use std::io::Read;
    let file = std::fs::File::open(if path == "-" { Path::new("/dev/stdin") } else { path })?;
    let mut bytes = Vec::new();
    if file.take(MOST_TEXT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_TEXT_BYTES {
        bail!("larger than the limit of {} MiB", MOST_TEXT_BYTES >> 20);
    }
    Ok(bytes)
}
