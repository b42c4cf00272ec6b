//! `compile_commands.json`.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use hpcdoctor_fs::Fs;
use serde::Deserialize;

use crate::{Steps, Text, normal, words};

pub const NAME: &str = "compile_commands.json";

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow, default)]
    directory: Cow<'a, str>,
    #[serde(borrow)]
    file: Cow<'a, str>,
    #[serde(borrow, default)]
    command: Cow<'a, str>,
    #[serde(default)]
    arguments: Vec<Cow<'a, str>>,
}

/// Entries are parsed one at a time, which tells where each stands and keeps only one in memory.
pub fn read(fs: &Fs, text: &Arc<Text>, steps: &mut Steps) -> Result<()> {
    let beside = text.path.parent().unwrap_or(Path::new("/"));
    // A ticket may have put a title or a code fence above it.
    let starts = text.content.lines().map(str::trim_start).find(|line| line.starts_with('['));
    let Some(mut rest) = starts.map(|line| &text.content[text.offset(line) + 1..]) else {
        bail!("it is not a JSON list of compile commands; have the build system write it again");
    };
    loop {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        if rest.starts_with(']') {
            return steps.within_limit();
        }
        let mut entries = serde_json::Deserializer::from_str(rest).into_iter::<Entry>();
        let entry = entries.next().and_then(Result::ok).ok_or_else(|| {
            let line = text.place(rest).cite("").line.unwrap_or(1);
            anyhow!("the entry at line {line} is cut short or is no compile command; have the build system write the file again")
        })?;
        let (written, after) = rest.split_at(entries.byte_offset());
        let command = if entry.arguments.is_empty() { words(&entry.command) } else { entry.arguments };
        steps.add_command(fs, &command, &normal(beside, &entry.directory), Some(&entry.file), &text.place(written));
        rest = after;
    }
}
