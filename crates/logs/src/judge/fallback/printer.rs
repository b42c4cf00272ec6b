//! Guesses a message's layer from who printed it.

use hpcdoctor_model::Layer;

use crate::log::{Direction, Line, Log};
use crate::tables::PRINTERS;

pub(super) fn of_words(text: &str) -> Option<Layer> {
    // A folder's name says where a program is, not what went wrong.
    let without_folders = |word| if str::matches(word, '/').count() > 1 { word.rsplit('/').next() } else { Some(word) };
    let text = Vec::from_iter(text.split(' ').filter_map(without_folders)).join(" ").to_ascii_lowercase();
    // Slurm runs every job script under this name.
    let text = text.replace("slurm_script", "");
    let starts_word = |at: usize| !text[..at].ends_with(|c: char| c.is_ascii_alphabetic());
    let has = |word: &&str| text.match_indices(*word).any(|(at, _)| word.len() > 5 || starts_word(at));
    PRINTERS.iter().find(|printer| printer.words.iter().any(has)).map(|printer| printer.layer)
}

/// `frame` is a line of a traceback or backtrace.
pub(super) fn of_frame(frame: &str) -> Option<Layer> {
    PRINTERS.iter().find(|printer| printer.frames.iter().any(|part| frame.contains(part))).map(|printer| printer.layer)
}

/// If make or Ninja gives up just after `line`, the layer of the step that it was running.
pub(super) fn of_build_step(log: &Log, line: &Line) -> Option<Layer> {
    let has = |line: &Line, signs: &[&str]| signs.iter().any(|sign| line.message().contains(sign));
    let later = Vec::from_iter(log.walk(line, Direction::On).take(5));
    let end = later.iter().position(|line| has(line, &["make: ***", "]: ***", "ninja: build stopped"]))?;
    let shows = |signs| later[..=end].iter().any(|line| has(line, signs));
    Some(if shows(&["ld returned", "linker command failed", ".so] "][..]) {
        Layer::Link
    } else if shows(&[" generated", ".o] "]) {
        Layer::Compiler
    } else {
        Layer::Build
    })
}
