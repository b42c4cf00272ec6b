//! Judges a program in the place where it would start.

mod loading;
mod program;
mod scene;
pub mod stack;
mod tree;

pub use loading::{confirm_loader_failure, fold_missing_libraries, is_partial_tree, mpi_family, mpi_family_of_soname};
pub use program::{Target, check_program, check_target, judge_program};
pub use scene::Scene;
pub use tree::check_files;
