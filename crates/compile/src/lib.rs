//! Compilers and their command lines, as build systems record them.

mod compiler;
pub mod database;
mod options;
mod paths;
mod settings;
mod shell;
mod steps;
mod text;

pub use compiler::{Compiler, Compilers, Family};
pub use options::Options;
pub use paths::{is_fortran, is_object, is_source, normal};
pub use settings::{Setting, Settings};
pub use shell::{without_launchers, words};
pub use steps::{Compilation, Link, Steps};
pub use text::{Place, Text};
