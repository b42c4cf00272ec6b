//! The rule format, its conditions and templates, and the catalogue.
//!
//! `docs/writing-rules.md` is the manual of the format.

mod catalog;
mod codes;
mod condition;
mod files;
mod rule;
mod signature;
pub mod symbols;
mod template;
mod triggers;
mod validate;

pub use catalog::{Catalog, Entry};
pub use codes::decode;
pub use condition::{Condition, Truth};
pub use rule::{Check, Example, FixTemplate, Note, Rule};
pub use signature::{Role, Signature};
pub use template::Template;
pub use triggers::{SHORTEST_TRIGGER, triggers_avoiding, triggers_of};
pub use validate::facts;
