//! A file's text, and places in it that findings can quote.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::Evidence;
use hpcdoctor_model::text::plain;

/// The largest projects write a `build.ninja` of a few hundred megabytes.
const MOST_BYTES: u64 = 1 << 30;
/// Of a longer line, such as JSON without line breaks, only the surroundings are quoted.
const MOST_QUOTED_BYTES: usize = 4096;

pub struct Text {
    pub path: PathBuf,
    pub content: String,
}

impl Text {
    pub fn read(fs: &Fs, path: &Path) -> io::Result<Arc<Self>> {
        Ok(Self::new(path, plain(&fs.read(path, MOST_BYTES)?)))
    }

    pub fn new(path: impl Into<PathBuf>, content: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), content: content.into() })
    }

    /// Where `part` starts, which is a slice of the content.
    pub(crate) fn offset(&self, part: &str) -> usize {
        part.as_ptr() as usize - self.content.as_ptr() as usize
    }

    /// The place of `part`, which is a slice of the content.
    pub fn place(self: &Arc<Self>, part: &str) -> Place {
        let start = self.offset(part);
        Place { text: self.clone(), range: start..start + part.len(), fallback: None }
    }

    pub fn whole(self: &Arc<Self>) -> Place {
        self.place(&self.content)
    }
}

/// Line numbers are counted only for the few places that are quoted.
#[derive(Clone)]
pub struct Place {
    text: Arc<Text>,
    range: Range<usize>,
    fallback: Option<Arc<Place>>,
}

impl Place {
    /// Adds somewhere else to look for a word, such as where a command's variables are set.
    #[must_use]
    pub fn or(self, other: Arc<Place>) -> Self {
        Self { fallback: Some(other), ..self }
    }

    /// The line that holds `word`, underlined; failing that, the first line.
    pub fn cite(&self, word: &str) -> Evidence {
        let mut places = std::iter::successors(Some(self), |place| place.fallback.as_deref());
        places
            .find_map(|place| Some(place.quote(place.find(word)?, word.len())))
            .unwrap_or_else(|| self.quote(self.range.start, 0))
    }

    fn find(&self, word: &str) -> Option<usize> {
        let part = &self.text.content[self.range.clone()];
        let stands_alone = |&start: &usize| {
            let is_glued = word.starts_with('-') && part[..start].ends_with(|c: char| c.is_alphanumeric() || c == '-');
            !word.is_empty() && !is_glued && !part[start + word.len()..].starts_with(char::is_alphanumeric)
        };
        Some(self.range.start + part.match_indices(word).map(|(start, _)| start).find(stands_alone)?)
    }

    fn quote(&self, at: usize, length: usize) -> Evidence {
        let content = &self.text.content;
        let start = content[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let end = content[at..].find('\n').map_or(content.len(), |newline| at + newline);
        let start = start.max(content.floor_char_boundary(at.saturating_sub(MOST_QUOTED_BYTES)));
        let end = end.min(content.floor_char_boundary(at + length + MOST_QUOTED_BYTES));
        let number = memchr::memchr_iter(b'\n', &content.as_bytes()[..start]).count() + 1;
        let span = (length > 0).then_some(at - start..at - start + length);
        Evidence { span, ..Evidence::quote(&self.text.path, number as u64, &content[start..end]) }
    }
}
