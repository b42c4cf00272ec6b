//! The stored formats as text.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::format::SCHEMA;
use crate::{Run, Snapshot};

const AGAIN: &str = "make one with `hpcdoctor snapshot -o FILE`";

/// The fields that every version has.
#[derive(Deserialize)]
struct Head {
    schema: Option<u64>,
    kind: Option<String>,
}

/// The JSON in `text`, past any lines that a job, a launcher or a ticket put above it.
fn document(text: &str) -> Option<&str> {
    let starts = text.match_indices('{').map(|(at, _)| at);
    let mut at_line_start =
        starts.filter(|at| matches!(text[..*at].trim_end_matches(' ').as_bytes().last(), None | Some(b'\n')));
    at_line_start.find(|at| text[at + 1..].trim_start().starts_with('"')).map(|at| &text[at..])
}

/// Whether `text` is meant as a snapshot or a run record, though perhaps a damaged one.
pub fn is_snapshot(text: &str) -> bool {
    document(text).is_some_and(|json| json.contains("\"schema\"") || json.contains("\"written_by\""))
}

fn first_value<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    T::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| match error.is_eof() {
        true => anyhow::anyhow!("it is cut short; copy it again, or {AGAIN}"),
        false => anyhow::anyhow!("it is damaged ({error}); {AGAIN}"),
    })
}

/// The kind of the document, and its text.
fn open(text: &str) -> Result<(String, &str)> {
    let json = document(text).with_context(|| format!("it is not a snapshot; {AGAIN}"))?;
    match first_value(json)? {
        Head { schema: Some(schema), .. } if schema > SCHEMA.into() => bail!(
            "it is from a newer hpcdoctor: its format is version {schema}, and this release ({}) reads up to \
             version {SCHEMA}; upgrade hpcdoctor to open it",
            env!("CARGO_PKG_VERSION")
        ),
        Head { schema: Some(1..), kind: Some(kind) } if kind == "snapshot" || kind == "run" => Ok((kind, json)),
        _ => bail!("it is JSON, but not a snapshot; {AGAIN}"),
    }
}

impl Snapshot {
    /// Takes a run record too, for its snapshot.
    pub fn parse(text: &str) -> Result<Self> {
        match open(text)? {
            (kind, json) if kind == "run" => Ok(first_value::<Run>(json)?.snapshot),
            (_, json) => first_value(json),
        }
    }

    /// Indented, but with one line for each of the node's many files.
    pub fn to_json(&self) -> String {
        const NO_FILES: &str = "\"files\": {}\n}";
        let compact = |(path, entry)| format!("\n    {}: {}", json(path), json(entry));
        let files = self.files.iter().map(compact).collect::<Vec<_>>().join(",");
        let rest = serde_json::to_string_pretty(&Self { files: Default::default(), ..self.clone() });
        let rest = rest.expect("its keys are strings");
        format!("{}\"files\": {{{files}\n  }}\n}}\n", rest.strip_suffix(NO_FILES).expect("the files come last"))
    }
}

impl Run {
    pub fn new(command: Vec<String>, status: u8, seconds: u64, snapshot: Snapshot) -> Self {
        Self { schema: SCHEMA, kind: "run".into(), command, status, seconds, snapshot }
    }

    pub fn parse(text: &str) -> Result<Self> {
        first_value(open(text)?.1)
    }

    pub fn to_json(&self) -> String {
        json(self) + "\n"
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("its keys are strings")
}
