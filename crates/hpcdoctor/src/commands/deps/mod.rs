//! `hpcdoctor deps`: which libraries get loaded, and why those?

mod ldd;
mod symbol;
mod tree;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use hpcdoctor_check::Scene;
use hpcdoctor_elf::{Process, Unbound, UnmetVersion};
use hpcdoctor_model::text::harmless;
use serde_json::json;

use crate::inputs::container;
use crate::render::{self, Format};
use crate::session::Session;

/// Which libraries get loaded, and why those? Reads the files and runs nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hpcdoctor deps ./app                          a tree, with how each library was found and what it hides
  hpcdoctor deps ./app --symbol PMI_Allgather   who needs the symbol, and who defines it
  hpcdoctor deps ./app --format ldd             what `ldd -r` would print
  hpcdoctor deps app.sif --exec /app --rocm     the same inside a container

Exit status: 1 if a program would not start.")]
pub struct Args {
    /// Programs, shared libraries or container images
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Show who needs and who defines this symbol; C++ and Fortran names may be given as in source
    #[arg(long, value_name = "NAME")]
    symbol: Option<String>,
    #[command(flatten, next_help_heading = "Container images")]
    container: container::Options,
}

pub fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let format = session.options.format;
    if matches!((format, &args.symbol), (Format::Sarif | Format::Markdown, _) | (Format::Ldd, Some(_))) {
        bail!(format.unsupported(if args.symbol.is_some() {
            "text or json with --symbol"
        } else {
            "text, json or ldd"
        }));
    }
    let mut scene = session.scene()?;
    let (mut documents, mut fails, mut is_troubled) = (Vec::new(), false, false);
    for given in &args.files {
        if format == Format::Ldd && args.files.len() > 1 {
            render::print(&format!("{}:\n", harmless(&given.to_string_lossy())))?;
        }
        let path = spelled(session, &mut scene, given);
        let load = if format == Format::Ldd { Scene::trace } else { Scene::load };
        let (process, inside) = match container::in_place(&scene, &path, &args.container, load) {
            Ok(loaded) => loaded,
            Err(error) => {
                crate::complain(&crate::inputs::why_unreadable(&scene, given, &error));
                is_troubled = true;
                continue;
            }
        };
        let (outcome, scene) = (Outcome::of(&process), inside.as_ref().map_or(&scene, |(inside, _)| inside));
        fails |= outcome.fails();
        match (format, &args.symbol) {
            (Format::Json, Some(name)) => documents.push(symbol::json(scene, &process, name)),
            (Format::Json, None) => documents.push(tree::json(scene, &outcome)),
            (Format::Ldd, _) => render::print(&ldd::text(&outcome))?,
            (_, Some(name)) => render::print(&symbol::text(scene, &process, name))?,
            (_, None) => render::print(&tree::text(scene, &outcome, session.options.verbose))?,
        }
    }
    if format == Format::Json {
        render::print(&render::json(json!({"files": documents}))?)?;
    }
    // Freeing every library's tables would take a good part of the run.
    std::mem::forget(scene);
    Ok(ExitCode::from(if is_troubled { crate::TROUBLE } else { fails.into() }))
}

/// The file keeps the spelling that it was given, as in `ldd`'s output.
fn spelled(session: &Session, scene: &mut Scene, given: &Path) -> PathBuf {
    let located = session.locate(scene, given);
    let spelled = if given.parent() == Some(Path::new("")) { Path::new(".").join(given) } else { given.into() };
    if scene.absolute(given) == located { spelled } else { located }
}

/// A process with all of its symbols bound.
struct Outcome<'a> {
    process: &'a Process,
    unmet_versions: Vec<UnmetVersion<'a>>,
    unbound: Vec<Unbound<'a>>,
}

impl<'a> Outcome<'a> {
    fn of(process: &'a Process) -> Self {
        Self { process, unmet_versions: process.unmet_versions(), unbound: process.unbound() }
    }

    fn fails(&self) -> bool {
        let is_program = self.process.program().elf.is_started();
        !self.process.unmet.is_empty()
            || self.process.interpreter_fault.is_some()
            || self.unmet_versions.iter().any(|unmet| unmet.fault.is_fatal())
            || (is_program && self.unbound.iter().any(|missing| !missing.is_lazy))
    }
}
