//! Small live tests, each in a child process with a time limit.
//!
//! hpcdoctor is linked statically and loads no library. What must load one is a small dynamic C program in
//! `children/`, which is embedded here and started from memory. `programs/` has what the user's compilers are given.

mod child;
mod compiler;
pub mod fabric;
pub mod headers;
mod library;
pub mod mpi;
pub mod ompt;
mod scratch;
mod toolchain;
mod trial;

use std::time::Duration;

use hpcdoctor_check::Scene;
use hpcdoctor_model::{EnvChange, Facts, Finding};

pub use compiler::probe as probe_compilers;
pub use scratch::remove_scratch_folders;

/// What every probe works with. The scene must be this machine's.
#[derive(Clone)]
pub struct Prober {
    pub scene: Scene,
    /// For each child.
    pub limit: Duration,
    /// The user asked for this very probe, and not for all that apply.
    pub is_named: bool,
}

impl Prober {
    fn changed(&self, changes: &[EnvChange]) -> Self {
        Self { scene: self.scene.changed(changes), limit: self.limit, is_named: self.is_named }
    }

    /// An empty value is left out.
    fn finding(&self, rule: &str, values: &[(&str, &str)]) -> Finding {
        let given = values.iter().filter(|(_, value)| !value.is_empty());
        self.scene.catalog.finding(rule, &given.fold(Facts::default(), |facts, (name, value)| facts.with(name, value)))
    }
}

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}

/// Each item once, in the order that they first come.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}
