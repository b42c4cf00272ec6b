//! Container images as inputs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_containers::{Images, Invocation, Job};
use hpcdoctor_model::Report;
use hpcdoctor_scripts::ShellModel;

/// Enough of a file to tell whether it is an image.
const HEAD_BYTES: u64 = 64;

/// Apptainer's options, under its own names. Its variables count too.
#[derive(clap::Args)]
#[group(id = "container")]
pub struct Options {
    /// The program in the image, or a quoted command
    #[arg(long, value_name = "PROGRAM")]
    exec: Option<String>,
    /// Bind a path of the host's, as Apptainer does
    #[arg(short = 'B', long, value_name = "SOURCE[:TARGET],…")]
    bind: Vec<String>,
    /// Leave out default binds: home, cwd, tmp, bind-paths, or a path
    #[arg(long, value_name = "WHAT,…")]
    no_mount: Vec<String>,
    /// Bind neither home, /tmp, the working folder nor the site's paths
    #[arg(long)]
    contain: bool,
    /// The same, and pass no variables on
    #[arg(long)]
    containall: bool,
    /// Pass no variables on but APPTAINERENV_*
    #[arg(long)]
    cleanenv: bool,
    /// Do not bind the home folder
    #[arg(long)]
    no_home: bool,
    /// Bind the host's libraries for AMD GPUs
    #[arg(long)]
    rocm: bool,
    /// Bind the host's NVIDIA driver
    #[arg(long)]
    nv: bool,
}

impl Options {
    fn job<'a>(&self, scene: &'a Scene, images: &'a Images, image: &Path) -> Result<Job<'a>> {
        let lists = [("bind", &self.bind), ("no-mount", &self.no_mount)];
        let lists = lists.into_iter().flat_map(|(name, values)| values.iter().map(move |it| (name.into(), it.clone())));
        let switches = [
            ("contain", self.contain),
            ("containall", self.containall),
            ("cleanenv", self.cleanenv),
            ("no-home", self.no_home),
            ("rocm", self.rocm),
            ("nv", self.nv),
        ];
        let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| (name.into(), "true".into()));
        let names_file = |text: &String| {
            images.open(&scene.fs, image).is_ok_and(|it| it.fs.exists(&Path::new("/").join(text)))
                || scene.which(text).is_some()
        };
        let command = match &self.exec {
            Some(text) if text.contains('/') && names_file(text) => vec![text.clone()],
            Some(text) => shlex::split(text)
                .filter(|words| !words.is_empty())
                .context("--exec needs a program, with any quotes closed")?,
            None => Vec::new(),
        };
        let is_singularity = scene.which("apptainer").is_none() && scene.which("singularity").is_some();
        let invocation = Invocation {
            runtime: if is_singularity { "singularity" } else { "apptainer" }.into(),
            settings: lists.chain(switches).collect(),
            image: image.display().to_string(),
            is_run: command.is_empty(),
            command,
        };
        Ok(Job::new(scene, invocation, images, &ShellModel)?.under_its_own_runtime())
    }
}

/// `head` is the start of a file, or `None` for a folder.
pub fn is_image(scene: &Scene, path: &Path, head: Option<&[u8]>, options: &Options) -> bool {
    options.exec.is_some() || hpcdoctor_containers::is_image(&scene.fs, path, head)
}

pub fn check(scene: &Scene, image: &Path, options: &Options) -> Result<Report> {
    let images = Images::default();
    let job = options.job(scene, &images, image)?;
    if options.exec.is_some() {
        return Ok(job.check()?);
    }
    let mut report = job.surveying().check()?;
    report.leave_unchecked("the image's programs, but for what its runscript starts", "name one with --exec PROGRAM");
    Ok(report)
}

/// Applies `act` to the program that an image would run, or to the file itself if it is no image.
pub fn in_place<T>(
    scene: &Scene,
    path: &Path,
    options: &Options,
    act: impl Fn(&Scene, &Path) -> std::io::Result<T>,
) -> Result<(T, Option<(Scene, PathBuf)>)> {
    let file = scene.absolute(path);
    // A plain file is the usual case, and is not opened twice.
    if options.exec.is_none() {
        let head = || scene.fs.open(&file).and_then(|file| file.head(HEAD_BYTES)).ok();
        match act(scene, path) {
            Err(_) if is_image(scene, &file, head().as_deref(), options) => {}
            outcome => return Ok((outcome?, None)),
        }
    }
    let images = Images::default();
    let job = options.job(scene, &images, &file)?;
    let (inside, program) = match (job.program()?, &options.exec) {
        (Some(found), _) => found,
        (None, Some(command)) => {
            bail!("the container has no compiled program for `{command}`; `hpcdoctor check` says more")
        }
        (None, None) => bail!("a container image; name a program in it with --exec PROGRAM"),
    };
    let outcome = act(&inside, &program);
    job.image().was_sound()?;
    Ok((outcome?, Some((inside, program))))
}
