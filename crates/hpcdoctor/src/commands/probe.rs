//! `hpcdoctor probe`: does it really work here?

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hpcdoctor_model::Report;
use hpcdoctor_model::text::{listing, quote};
use hpcdoctor_probes::fabric::{self, Hints};
use hpcdoctor_probes::headers::{self, Family};
use hpcdoctor_probes::{Prober, mpi, ompt, probe_compilers, remove_scratch_folders};
use hpcdoctor_scheduler::{Launch, Launcher};

use super::binding::line::LaunchLine;
use crate::session::Session;
use crate::{interruption, progress};

/// Does it really work here? Runs small live tests, and never asks for an allocation
#[derive(clap::Args)]
#[command(subcommand_value_name = "NAME", subcommand_help_heading = "Probes", disable_help_subcommand = true)]
#[command(after_help = "\
Examples:
  hpcdoctor probe                        all that apply here
  hpcdoctor probe fabric ./app           the providers of the libfabric that app loads
  hpcdoctor probe headers ~/libfabric    whether the Slingshot headers can build this tree
  hpcdoctor probe mpi ./app              two ranks of app's MPI under this job's launcher

A program that you name is never run. Only its libraries are loaded.")]
pub struct Args {
    #[command(subcommand)]
    probe: Option<Probe>,
    /// End a test that takes longer, and report it as hung
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

#[derive(clap::Subcommand)]
enum Probe {
    /// Ask libfabric for its providers, say where a missing one went, and register memory
    #[command(after_help = "\
Examples:
  hpcdoctor probe fabric --provider cxi                   why does fi_getinfo give -61?
  srun -n1 hpcdoctor probe fabric ./app --caps FI_HMEM    as a task sees it, with GPU memory asked for")]
    Fabric {
        /// Take the libfabric that this program loads, and not this shell's
        program: Option<PathBuf>,
        /// The provider that should be there [default: FI_PROVIDER, and cxi on Slingshot]
        #[arg(short, long, value_name = "NAME")]
        provider: Option<String>,
        /// Capabilities that the program asks for, as in FI_TAGGED,FI_HMEM
        #[arg(short, long, value_name = "LIST")]
        caps: Vec<String>,
        /// The endpoint type that the program asks for: rdm, msg or dgram
        #[arg(short = 't', long, value_name = "TYPE")]
        endpoint: Option<String>,
    },
    /// Compile the Slingshot headers, and look in them for what a source tree uses
    #[command(after_help = "\
Examples:
  hpcdoctor probe headers ~/libfabric                  with the compiler and flags of CC, CPPFLAGS and CFLAGS
  hpcdoctor probe headers . -I ~/shs-12/include        with another copy of the headers")]
    Headers {
        #[arg(value_name = "SOURCE-TREE")]
        tree: Option<PathBuf>,
        /// Look for headers here first
        #[arg(short = 'I', long, value_name = "DIR")]
        include: Vec<String>,
        /// Also test the families of headers that this TOML file describes
        #[arg(long, value_name = "FILE")]
        families: Vec<PathBuf>,
    },
    /// Find what the OpenMP runtime gives a profiler
    #[command(after_help = "\
Examples:
  hpcdoctor probe ompt          the runtime of the loaded C compiler
  hpcdoctor probe ompt ./app    the runtime that app loads")]
    Ompt {
        /// Take the runtime that this program loads
        program: Option<PathBuf>,
    },
    /// Compile, link and run C, C++, Fortran, MPI, HIP, CUDA, OpenMP offload and OpenACC
    #[command(after_help = "\
Examples:
  hpcdoctor probe compiler                 through the loaded wrappers, or CC, CXX and FC
  hpcdoctor probe compiler --gpu gfx90a    on a login node, for the compute nodes' GPU")]
    Compiler,
    /// Run a few ranks under the launcher, with host and GPU buffers
    #[command(after_help = "\
Examples:
  hpcdoctor probe mpi                                 the MPI of mpicc or cc, under this job's launcher
  hpcdoctor probe mpi ./app -- srun -n4 --mpi=pmix    app's MPI, under this launch line")]
    Mpi {
        /// Take the MPI that this program loads
        program: Option<PathBuf>,
        /// A launcher and its options. A program after them counts as PROGRAM
        #[arg(last = true, value_name = "LAUNCH-LINE")]
        launch: Vec<String>,
    },
    /// Show the cores, GPUs and NICs that each rank gets
    #[command(after_help = "\
Examples:
  hpcdoctor probe binding                                       this job's tasks, with no option
  hpcdoctor probe binding -- srun -n8 -c7 --gpu-bind=closest    under this launch line")]
    Binding {
        /// A launcher and its options
        #[arg(last = true, value_name = "LAUNCH-LINE")]
        launch: Vec<String>,
    },
    #[command(external_subcommand)]
    Unknown(Vec<String>),
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let options = &session.options;
    // The ranks of `binding` can read a topology under --root.
    let refuses_root = options.root.is_some() && !matches!(args.probe, Some(Probe::Binding { .. }));
    if refuses_root || options.env.is_some() || options.snapshot.is_some() {
        bail!("a probe runs on this node and in this shell; for --root, --env or --snapshot use `hpcdoctor check`");
    }
    interruption::end_after(remove_scratch_folders)?;
    let limit = Duration::from_secs(args.timeout);
    let prober = Prober { scene: session.scene()?, limit, is_named: args.probe.is_some() };
    let mut report = Report::default();
    match args.probe {
        Some(probe) => report = probe.run(session, &prober)?,
        None => Probe::all().into_iter().for_each(|probe| match probe.run(session, &prober) {
            Ok(found) => report.absorb(found),
            Err(error) => report.unreadable.push(format!("probe {}: {error:#}", probe.name())),
        }),
    }
    report.rank();
    session.conclude(report)
}

impl Probe {
    fn all() -> Vec<Self> {
        vec![
            Self::Compiler,
            Self::Headers { tree: None, include: Vec::new(), families: Vec::new() },
            Self::Fabric { program: None, provider: None, caps: Vec::new(), endpoint: None },
            Self::Ompt { program: None },
            Self::Mpi { program: None, launch: Vec::new() },
            Self::Binding { launch: Vec::new() },
        ]
    }

    fn name(&self) -> &str {
        match self {
            Self::Fabric { .. } => "fabric",
            Self::Headers { .. } => "headers",
            Self::Ompt { .. } => "ompt",
            Self::Compiler => "compiler",
            Self::Mpi { .. } => "mpi",
            Self::Binding { .. } => "binding",
            Self::Unknown(words) => &words[0],
        }
    }

    fn run(&self, session: &Session, prober: &Prober) -> Result<Report> {
        let _running = progress::spinner(format!("running the {} probe", self.name()));
        let scene = &prober.scene;
        let find = |given: &Option<PathBuf>| {
            let on_path = |given: &PathBuf| scene.which(given.to_str()?).filter(|_| !given.exists());
            given.as_ref().map(|given| on_path(given).unwrap_or_else(|| scene.absolute(given)))
        };
        match self {
            Self::Fabric { program, provider, caps, endpoint } => {
                let (program, hints) = (find(program), Hints::parse(caps, endpoint.as_deref())?);
                let own = std::env::current_exe().context("cannot find hpcdoctor's own file")?;
                let words = [own.as_path(), "probe".as_ref(), "fabric".as_ref()].into_iter().chain(program.as_deref());
                let own_command =
                    words.map(|word| word.display().to_string()).chain(["--provider=cxi".into()]).collect();
                fabric::probe(prober, &fabric::Question { program, provider: provider.clone(), hints, own_command })
            }
            Self::Headers { tree, include, families } => {
                let mut known = Family::built_in();
                for file in families {
                    known.extend(Family::read(&scene.absolute(file))?);
                }
                let mut prober = prober.clone();
                for folder in include.iter().rev() {
                    anyhow::ensure!(
                        scene.fs.is_folder(&scene.absolute(folder)),
                        "-I {folder}: there is no such folder"
                    );
                    let rest = prober.scene.env.get("CPPFLAGS").unwrap_or_default();
                    let flags = format!("{} {rest}", quote(&format!("-I{}", scene.absolute(folder).display())));
                    prober.scene.env.set("CPPFLAGS", flags.trim());
                }
                headers::probe(&prober, &known, tree.as_deref())
            }
            Self::Ompt { program } => ompt::probe(prober, find(program).as_deref()),
            Self::Compiler => probe_compilers(prober),
            Self::Mpi { program, launch } => {
                let rank = super::answer::asking("mpi", session)?;
                let Some(line) =
                    (!launch.is_empty()).then(|| LaunchLine::of(launch, session, scene)).transpose()?.flatten()
                else {
                    return mpi::probe(prober, find(program).as_deref(), None, &rank);
                };
                let (command, mut prober) = (line.command(&[]), prober.clone());
                let text = |word: &OsStr| word.to_string_lossy().into_owned();
                for (name, value) in command.get_envs() {
                    prober.scene.env.set(text(name), text(value.unwrap_or_default()));
                }
                let launch = Launch::of([command.get_program()].into_iter().chain(command.get_args()).map(text));
                let program = find(&program.clone().or(line.program.first().map(PathBuf::from)));
                mpi::probe(&prober, program.as_deref(), Some(mpi::Line { launch, shown: line.around(&[]) }), &rank)
            }
            Self::Binding { .. } if !prober.is_named && Launcher::of_allocation(&scene.env)?.is_none() => {
                let mut report = Report::default();
                report.leave_unchecked("binding", mpi::NO_ALLOCATION);
                Ok(report)
            }
            Self::Binding { launch } => super::binding::probe(session, launch, prober.limit),
            Self::Unknown(_) => {
                bail!(
                    "there is no probe {}; the probes are {}",
                    self.name(),
                    listing(Self::all().iter().map(Self::name), 9)
                )
            }
        }
    }
}
