//! A command in a container: the processes that it starts, and what is wrong with them.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use hpcdoctor_check::{Scene, Target, check_program, judge_program};
use hpcdoctor_elf::{Loaded, Process};
use hpcdoctor_model::{Fact, Report, Severity};

use crate::apptainer::{Bind, DEFAULT_PATH, UNKNOWN, gpu_binds};
use crate::libraries::{Mpi, all_folders};
use crate::{
    Command, Container, Image, Images, Invocation, Runtime, Shell, Unreadable, checks, enroot, overview, plan,
};

const RUNSCRIPT: &str = "/.singularity.d/runscript";
const MOST_PROGRAMS: usize = 16;
/// The host's modules are passed on in these, but say nothing of the image's software.
const OF_MODULES: [&str; 5] = ["LOADEDMODULES", "_LMFILES_", "CRAY_", "PE_", "LMOD_FAMILY_"];
const OF_INSTALLS: [&str; 4] = ["ROCM_PATH", "HIP_PATH", "CUDA_HOME", "CUDA_PATH"];

pub struct Job<'a> {
    pub(crate) host: &'a Scene,
    pub(crate) invocation: Invocation,
    pub(crate) runtime: Runtime,
    pub(crate) image: Image,
    pub(crate) images: &'a Images,
    pub(crate) shell: &'a dyn Shell,
    is_enroots: bool,
    /// No program was named, so the image's MPI stands in for the programs that use it.
    pub(crate) is_survey: bool,
    known: OfHost,
}

/// What every trial would learn of the host again.
#[derive(Default)]
struct OfHost {
    folders: OnceCell<Vec<PathBuf>>,
    mpis: OnceCell<Vec<Mpi>>,
    nv_binds: OnceCell<Vec<Bind>>,
    rocm_binds: OnceCell<Vec<Bind>>,
}

/// One start of the container on the model.
pub(crate) struct Trial {
    pub container: Container,
    pub started: Vec<Started>,
    /// The command that the container lacks.
    pub missing: Option<String>,
    unchecked: Report,
}

pub(crate) struct Started {
    pub command: Command,
    pub path: PathBuf,
    /// For Python, with the extension modules that the command imports.
    pub process: Process,
    is_python: bool,
}

impl<'a> Job<'a> {
    pub fn new(
        host: &'a Scene,
        invocation: Invocation,
        images: &'a Images,
        shell: &'a dyn Shell,
    ) -> Result<Self, Unreadable> {
        let image = images.open(&host.fs, &host.absolute(&invocation.image))?;
        let runtime = Runtime::find(host, &invocation.runtime);
        let (is_enroots, is_survey, known) = Default::default();
        Ok(Self { host, invocation, runtime, image, images, shell, is_enroots, is_survey, known })
    }

    /// For an image that is named without a runtime: one that Enroot made is taken to run under Enroot.
    #[must_use]
    pub fn under_its_own_runtime(mut self) -> Self {
        if let Some(settings) = enroot::settings(&self.image) {
            self.invocation.settings.extend(settings);
            self.is_enroots = true;
        }
        self
    }

    /// Also judges the image's MPI and GPU runtime against the host, whatever the command uses.
    #[must_use]
    pub fn surveying(self) -> Self {
        Self { is_survey: true, ..self }
    }

    /// The findings, with fixes that work from outside the container.
    pub fn check(&self) -> Result<Report, Unreadable> {
        let trial = self.trial(self.host, &self.invocation);
        let mut report = plan::with_fixes(self, &trial);
        report.tables.push(overview::table(self, &trial));
        if self.is_enroots {
            enroot::retell(&mut report);
        } else if self.runtime.config_file.is_none() {
            let why =
                "there is no apptainer.conf here, so Apptainer's defaults are assumed; pass the site's with --bind";
            report.leave_unchecked("the site's own binds", why);
        }
        if let Some(why) = &trial.container.doubt {
            for finding in std::mem::take(&mut report.findings) {
                match finding.severity == Severity::Note || checks::is_settled(&finding) {
                    true => report.findings.push(finding),
                    false => checks::leave_open(&mut report, &finding, why),
                }
            }
        }
        self.image.was_sound().map(|()| report)
    }

    /// The last program that the command starts, and where. `None` if it is missing or cannot be told.
    pub fn program(&self) -> Result<Option<(Scene, PathBuf)>, Unreadable> {
        let mut trial = self.trial(self.host, &self.invocation);
        // An object file or an archive is no process.
        if let ([word], None) = (&self.invocation.command[..], trial.started.first())
            && trial.missing.is_none()
            && word.contains('/')
        {
            let inside = trial.container.inside;
            return self.image.was_sound().map(|()| Some((inside.clone(), inside.absolute(word))));
        }
        let is_named = |started: &Started| !started.command.words.is_empty();
        let last = trial.started.pop().filter(|last| is_named(last) && trial.missing.is_none());
        self.image.was_sound().map(|()| last.map(|started| (started.command.scene, started.path)))
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The likeliest first.
    pub(crate) fn host_mpis(&self) -> &[Mpi] {
        self.known.mpis.get_or_init(|| Mpi::among(self.host, self.host_folders()).collect())
    }

    /// Where the host's programs may find a library, the likeliest first.
    pub(crate) fn host_folders(&self) -> &[PathBuf] {
        self.known.folders.get_or_init(|| all_folders(self.host))
    }

    /// What the option `nv` or `rocm` brings in.
    pub(crate) fn gpu_binds(&self, option: &str) -> &[Bind] {
        let known = if option == "nv" { &self.known.nv_binds } else { &self.known.rocm_binds };
        known.get_or_init(|| gpu_binds(self.host, &self.runtime, option))
    }

    pub(crate) fn trial(&self, host: &Scene, invocation: &Invocation) -> Trial {
        let container = Container::enter(self, host, invocation);
        let inside = container.inside.clone();
        let mut trial = Trial { container, started: Vec::new(), missing: None, unchecked: Report::default() };
        let runscript = invocation.is_run.then(|| RUNSCRIPT.to_owned());
        let words: Vec<String> = runscript.into_iter().chain(invocation.command.iter().cloned()).collect();
        if trial.container.options.last("app").is_some() && invocation.is_run {
            trial.unchecked.leave_unchecked("the program in the container", "an app's runscript is not followed");
        } else if !words.is_empty() && (!invocation.is_run || inside.fs.exists(Path::new(RUNSCRIPT))) {
            trial.follow(&inside, words, self.shell);
        }
        if self.is_survey
            && trial.libraries().all(|loaded| hpcdoctor_check::mpi_family(loaded).is_none())
            && let Some(mpi) = Mpi::among(&inside, &all_folders(&inside)).next()
        {
            trial.start(Command { words: Vec::new(), scene: inside.clone(), doubt: None }, mpi.path);
        }
        trial
    }
}

impl Trial {
    fn follow(&mut self, inside: &Scene, mut words: Vec<String>, shell: &dyn Shell) {
        let typed = Command { words: words.clone(), scene: inside.clone(), doubt: None };
        let Some(path) = self.find(&typed, true) else { return };
        // The shell or wrapper is a process too, and meets the same bound libraries.
        let head = inside.fs.open(&path).and_then(|file| file.head(256)).unwrap_or_default();
        let head = String::from_utf8_lossy(&head);
        match head.strip_prefix("#!").and_then(|line| line.lines().next()?.split_whitespace().next()) {
            Some(interpreter) if !inside.fs.exists(Path::new(interpreter)) => {
                return self.missing = Some(interpreter.into());
            }
            Some(interpreter) => self.start(Command { words: Vec::new(), ..typed }, interpreter.into()),
            None => self.start(typed, path.clone()),
        }
        if inside.loader.file(&path).is_ok_and(|elf| !elf.is_started()) {
            return;
        }
        words[0] = path.display().to_string();
        for command in shell.commands(inside, &words) {
            if let Some(path) = self.find(&command, false) {
                self.start(command, path);
            }
        }
    }

    /// A bare name that a script calls may be a function or a builtin that is not known here.
    fn find(&mut self, command: &Command, is_typed: bool) -> Option<PathBuf> {
        let (word, scene) = (command.words.first()?, &command.scene);
        let is_path = word.contains('/');
        let found = match scene.env.fact("PATH") {
            _ if word.contains(UNKNOWN) => Err("its name is not known".into()),
            _ if is_path => {
                Ok(Some(scene.absolute(word)).filter(|path| scene.fs.exists(path) && !scene.fs.is_folder(path)))
            }
            Fact::Unknown(why) => Err(format!("the container's PATH is not known: {why}")),
            path => Ok(scene.fs.which(word, path.known().unwrap_or(DEFAULT_PATH), &scene.cwd)),
        };
        match (found, &command.doubt) {
            (Ok(Some(path)), _) => return Some(path),
            (Ok(None), None) if is_typed || is_path => _ = self.missing.get_or_insert(word.clone()),
            (Ok(None), Some(why)) if is_path => self.unchecked.leave_unchecked(format!("the program {word}"), why),
            (Ok(None), _) => {}
            (Err(why), _) => self.unchecked.leave_unchecked(format!("the program {word} in the container"), why),
        }
        None
    }

    fn start(&mut self, mut command: Command, path: PathBuf) {
        forget_host_software(&mut command.scene);
        let is_known = |known: &Started| {
            let loader_sees =
                |scene: &Scene| [crate::LIBRARY_PATH, "LD_PRELOAD"].map(|it| scene.env.get(it).map(String::from));
            known.path == path
                && (!known.is_python || known.command.words.get(1..) == command.words.get(1..))
                && loader_sees(&known.command.scene) == loader_sees(&command.scene)
        };
        self.started.retain(|known| !is_known(known));
        let python = hpcdoctor_python::target_of_command(&command.scene, Some(&path), &command.words);
        let is_python = python.is_some();
        match python.unwrap_or_else(|| Target::of(&path)).load(&command.scene) {
            _ if self.started.len() == MOST_PROGRAMS => {
                self.unchecked
                    .leave_unchecked("further programs", format!("only the first {MOST_PROGRAMS} are judged"));
            }
            Ok(process) => self.started.push(Started { command, path, process, is_python }),
            Err(why) => self.unchecked.leave_unchecked(format!("the program {}", path.display()), why.to_string()),
        }
    }

    pub fn libraries(&self) -> impl Iterator<Item = &Loaded> {
        self.started.iter().flat_map(Started::objects)
    }

    pub fn is_hosts(&self, loaded: &Loaded) -> bool {
        self.container.origin(&loaded.path).is_some()
    }

    /// Each fault as the loader and the stack see it. `with_fixes` are those that work inside.
    pub fn judge(&self, job: &Job, with_fixes: bool) -> Report {
        let mut report = self.unchecked.clone();
        if let Some(finding) = checks::wrong_architecture(job, self) {
            return Report::from_iter([finding]);
        }
        checks::add(job, self, &mut report);
        for Started { command, path, is_python, .. } in &self.started {
            let found = match (is_python, with_fixes) {
                (true, _) => hpcdoctor_python::check_command(&command.scene, Some(path), &command.words),
                (false, true) => check_program(&command.scene, path).ok(),
                (false, false) => judge_program(&command.scene, path).ok(),
            };
            let mut found = found.unwrap_or_default();
            for finding in found.findings.iter_mut().filter(|_| command.doubt.is_some()) {
                finding.severity = finding.severity.max(Severity::Warning);
            }
            report.absorb(found);
        }
        report
    }
}

impl Started {
    pub fn objects(&self) -> impl Iterator<Item = &Loaded> {
        self.process.scope().map(|(_, loaded)| loaded)
    }

    pub fn library(&self, start: &str) -> Option<&Loaded> {
        self.objects().find(|loaded| loaded.soname().starts_with(start))
    }
}

fn forget_host_software(scene: &mut Scene) {
    let is_hosts = |name: &str| {
        OF_MODULES.iter().any(|start| name.starts_with(start) && !name.starts_with("CRAY_ACC_"))
            || (OF_INSTALLS.contains(&name) && scene.env.get(name).is_none_or(|path| !scene.fs.exists(Path::new(path))))
    };
    let names: Vec<String> =
        scene.env.listed().map(|(name, _)| name).filter(|name| is_hosts(name)).map(String::from).collect();
    names.iter().for_each(|name| scene.env.unset(name));
}
