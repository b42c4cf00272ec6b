//! Container images, and what Apptainer makes of them.
//!
//! An [`Image`] is read in place, and a container is an image with binds and variables. A [`Job`] starts
//! a command in one, judges what it loads, and tries fixes by entering a changed container.

mod apptainer;
mod checks;
mod enroot;
mod image;
mod job;
mod libraries;
mod overview;
mod plan;
mod remedy;
mod squashfs;
mod wants;

use hpcdoctor_check::Scene;
use hpcdoctor_model::Env;

use self::apptainer::{Container, Runtime};
pub use self::apptainer::{Invocation, UNKNOWN};
pub use self::checks::is_node_local;
pub use self::image::{Image, Images, Unreadable, is_image};
pub use self::job::Job;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Follows shell text without running it. An image's environment and runscript are shell scripts.
pub trait Shell {
    /// The exported variables after `text`.
    fn source(&self, scene: &Scene, text: &str) -> Env;
    /// What a command starts, through any shells and wrappers.
    fn commands(&self, scene: &Scene, words: &[String]) -> Vec<Command>;
}

/// A command at the moment when it would start.
pub struct Command {
    pub words: Vec<String>,
    pub scene: Scene,
    /// Why it may not be reached, or may be something else.
    pub doubt: Option<String>,
}
