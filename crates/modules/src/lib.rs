//! The site's module tool and an index of its modulefiles.

mod changes;
mod command;
mod follow;
mod index;
mod messages;
mod names;
mod outcome;
mod output;
mod root;
mod shield;
mod suppliers;
mod system;
mod tool;
mod trust;
mod versions;
mod withheld;
mod words;

pub use index::{Effect, Hierarchy, ModuleId, Modulefile, Way};
use names::tidied;
pub use names::{answers_to, short_name, version_of};
pub use outcome::{Failure, Outcome, Replacement, Status};
pub use suppliers::Supplier;
pub use system::ModuleSystem;
pub use tool::Flavor;
