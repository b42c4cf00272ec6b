//! Snapshots, their differences, run records and redaction.

mod changes;
mod format;
mod output;
mod redact;
mod replay;
mod secret_names;
mod secrets;
mod store;
mod stored;
mod take;
mod variables;

pub use changes::{Changes, Present};
pub use format::{Entry, Environment, Identity, Library, Mount, Program, RecordedFile, Run, Snapshot};
pub use output::Output;
pub use redact::Redactor;
pub use secrets::Secrets;
pub use store::{Key, Store};
pub use stored::is_snapshot;
pub use take::Recorder;
