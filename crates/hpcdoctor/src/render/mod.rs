//! Reports as text, JSON, SARIF and Markdown.

pub mod markdown;
mod sarif;
pub mod text;

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use hpcdoctor_model::Report;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Markdown,
    Ldd,
}

impl Format {
    /// The error for a command that cannot print this format.
    pub fn unsupported(self, instead: &str) -> anyhow::Error {
        let name = self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        anyhow::anyhow!("this command has no --format {name}; use {instead}")
    }
}

pub fn report(report: &Report, format: Format, verbose: bool) -> Result<String> {
    Ok(match format {
        Format::Text => text::report(report, verbose),
        Format::Json => json(report)?,
        Format::Sarif => sarif::report(report),
        Format::Markdown => markdown::report(report),
        Format::Ldd => bail!(format.unsupported("text, json, sarif or markdown")),
    })
}

/// Every JSON document starts with the version of its schema.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Document<T> {
    schema: u32,
    #[serde(flatten)]
    body: T,
}

pub fn json(body: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Document { schema: 1, body })? + "\n")
}

/// Writes to standard output, in colour only on a terminal. A closed pipe is no error.
pub fn print(text: &str) -> Result<()> {
    let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let shown = if colour || !text.contains('\x1b') { text } else { &anstream::adapter::strip_str(text).to_string() };
    match io::stdout().write_all(shown.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}
