//! `hpcdoctor inspect`: what files were built with, and for which GPUs.

mod tables;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_inspect::{Bundle, Depth, FileKind, GpuCode, ImageKind, Kernel, Provenance, Target, Variant, inspect};
use hpcdoctor_model::Table;
use serde::Serialize;

use crate::inputs::container;
use crate::render::text::Page;
use crate::render::{self, Format, markdown};
use crate::session::Session;

/// What was this built with, and for which GPUs?
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor inspect ./app                            compilers, MPI, ROCm or CUDA, GPU targets
  hpcdoctor inspect build/*.o libsolver.a            which object was built for another GPU?
  hpcdoctor inspect --kernels ./app | head -30       the kernels that spill most
  hpcdoctor inspect --kernels --gpu gfx90a lib.so    only the kernels that this GPU would run
  hpcdoctor inspect app.sif --exec /app              a file in a container image
  hpcdoctor inspect -v ./app                         with the evidence, and where each image lies")]
pub struct Args {
    /// Programs, libraries, objects, archives, GPU code objects or container images. They are read, never run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// List each kernel's registers, spills, scratch, LDS and occupancy, worst first
    #[arg(long)]
    kernels: bool,
    #[command(flatten, next_help_heading = "Container images")]
    container: container::Options,
}

#[derive(Default, Serialize)]
struct Output {
    files: Vec<Described>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreadable: Vec<String>,
}

#[derive(Serialize)]
struct Described {
    path: String,
    kind: FileKind,
    #[serde(flatten)]
    provenance: Provenance,
    gpu_code: Vec<Variant>,
    /// If there are any, an empty `gpu_code` does not mean that the file has none.
    gpu_code_unread: Vec<String>,
    unified_shared_memory: Option<bool>,
    /// Several if the file's objects were not all built for the same targets.
    target_sets: Vec<TargetSet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundles: Option<Vec<Bundle>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernels: Option<Vec<Listed>>,
    /// The targets whose code has no list of kernels to read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kernels_unlisted: Vec<Target>,
}

#[derive(Serialize)]
struct TargetSet {
    targets: Vec<Target>,
    bundles: usize,
    origins: Vec<String>,
}

#[derive(Serialize)]
struct Listed {
    target: Target,
    demangled: String,
    #[serde(flatten)]
    kernel: Kernel,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let format = session.options.format;
    if !matches!(format, Format::Text | Format::Json | Format::Markdown) {
        bail!(format.unsupported("text, json or markdown"));
    }
    let (mut scene, mut output) = (session.scene()?, Output::default());
    for given in &args.files {
        let path = session.locate(&mut scene, given);
        let describe = |scene: &Scene, path: &Path| describe(scene, path, args.kernels, session);
        match container::in_place(&scene, &path, &args.container, describe) {
            Ok((described, inside)) => {
                let program = inside.map(|(_, program)| format!(":{}", program.display())).unwrap_or_default();
                output.files.push(Described { path: format!("{}{program}", given.display()), ..described });
            }
            Err(error) => output.unreadable.push(crate::inputs::why_unreadable(&scene, given, &error)),
        }
    }
    let all_tables = || output.files.iter().flat_map(|file| tables::of(file, session.options.verbose));
    render::print(&match format {
        Format::Json => render::json(&output)?,
        Format::Markdown => all_tables().map(|table| markdown::table(&table)).collect(),
        _ => page(all_tables()),
    })?;
    output.unreadable.iter().for_each(|why| crate::complain(why));
    Ok(if output.unreadable.is_empty() { ExitCode::SUCCESS } else { crate::TROUBLE.into() })
}

/// What `inspect` shows of one file, for a ticket.
pub fn summary(scene: &Scene, path: &Path, session: &Session) -> io::Result<Vec<Table>> {
    let described = Described { path: path.display().to_string(), ..describe(scene, path, false, session)? };
    Ok(tables::of(&described, false))
}

fn page(tables: impl Iterator<Item = Table>) -> String {
    let mut page = Page::new();
    for table in tables {
        page.table(&table);
        page.gap();
    }
    page.finish()
}

fn describe(scene: &Scene, path: &Path, with_kernels: bool, session: &Session) -> io::Result<Described> {
    if scene.fs.is_folder(path) {
        return Err(io::Error::other("a folder; name the files in it, or use `hpcdoctor check` on it"));
    }
    let mut found = inspect(&scene.fs.open(path)?, if with_kernels { Depth::Kernels } else { Depth::Full })?;
    let (kernels, kernels_unlisted) = match with_kernels {
        true => take_kernels(&mut found.gpu, chosen_gpus(scene, session).as_deref()),
        false => Default::default(),
    };
    Ok(Described {
        path: String::new(),
        kind: found.kind,
        provenance: found.provenance,
        gpu_code: found.gpu.variants(),
        target_sets: target_sets(&found.gpu.bundles),
        gpu_code_unread: found.gpu.unread,
        unified_shared_memory: found.gpu.unified_shared_memory,
        bundles: session.options.verbose.then_some(found.gpu.bundles),
        kernels: with_kernels.then_some(kernels),
        kernels_unlisted,
    })
}

/// Only what was typed narrows the list: the GPU of the node that one happens to be on does not.
fn chosen_gpus(scene: &Scene, session: &Session) -> Option<Vec<Target>> {
    session.options.gpu.as_ref().or(session.options.site.as_ref())?;
    Some(scene.machine.gpus(&scene.env).known()?.iter().map(|gpu| Target::parse(&gpu.target)).collect())
}

/// Worst first, and each once: every source file that uses a template has its own copy.
fn take_kernels(code: &mut GpuCode, gpus: Option<&[Target]>) -> (Vec<Listed>, Vec<Target>) {
    let (mut kernels, mut unlisted) = (Vec::new(), Vec::new());
    let images = code.bundles.iter_mut().flat_map(|bundle| &mut bundle.images);
    for image in images.filter(|image| gpus.is_none_or(|gpus| gpus.iter().any(|gpu| image.target.runs_on(gpu)))) {
        match image.kernels.take() {
            Some(own) => kernels.extend(own.into_iter().map(|kernel| (&image.target, kernel))),
            None if image.kind == ImageKind::Ptx || unlisted.contains(&image.target) => {}
            None => unlisted.push(image.target.clone()),
        }
    }
    kernels.sort_by(|(a_target, a), (b_target, b)| (a.rank(), &a.name, a_target).cmp(&(b.rank(), &b.name, b_target)));
    kernels.dedup();
    // A name recurs for each target, and is slow to demangle.
    let mut names = HashMap::new();
    let list = |(target, kernel): (&Target, Kernel)| {
        let demangled = names.entry(kernel.name.clone()).or_insert_with(|| kernel.demangled()).clone();
        Listed { target: target.clone(), demangled, kernel }
    };
    (kernels.into_iter().map(list).collect(), unlisted)
}

/// The commonest first.
fn target_sets(bundles: &[Bundle]) -> Vec<TargetSet> {
    let mut groups = BTreeMap::<_, Vec<&Bundle>>::new();
    // A link's stub is shown only to account for a target that no real code has.
    let real = bundles.iter().filter(|bundle| !bundle.is_link_stub());
    let real: HashSet<&Target> = real.flat_map(|bundle| &bundle.images).map(|image| &image.target).collect();
    for bundle in
        bundles.iter().filter(|it| !it.is_link_stub() || it.images.iter().any(|it| !real.contains(&it.target)))
    {
        let targets: BTreeSet<&Target> = bundle.images.iter().map(|image| &image.target).collect();
        groups.entry(targets).or_default().push(bundle);
    }
    let origin = |it: &Bundle| it.origin.clone().or_else(|| it.is_link_stub().then(|| "a stub with no kernels".into()));
    let sets = groups.into_iter().map(|(targets, bundles)| TargetSet {
        targets: targets.into_iter().cloned().collect(),
        bundles: bundles.len(),
        origins: bundles.iter().filter_map(|bundle| origin(bundle)).collect(),
    });
    let mut sets: Vec<TargetSet> = sets.collect();
    sets.sort_by_key(|set| std::cmp::Reverse(set.bundles));
    sets
}
