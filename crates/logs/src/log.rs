//! A scanned log, and the way back to the lines around a place in it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use hpcdoctor_model::Evidence;

use crate::scan::{Survey, read_block};
use crate::text::prefix::Prefixed;
use crate::text::shape::shape;
use crate::text::{block, prefix, unwrap};

const MOST_CACHED_BLOCKS: usize = 32;
/// How many lines are passed over in search of the same rank's next one.
const LONGEST_WALK: usize = 20_000;
/// Once this many lines have been passed over in all, walks are short, so that no log takes long.
const MOST_STEPS: usize = 5_000_000;
const SHORT_WALK: usize = 200;

pub struct Log {
    /// As evidence cites it.
    pub name: String,
    /// Why the end of a damaged or truncated log could not be read.
    pub cut_short: Option<String>,
    pub(crate) survey: Survey,
    /// The number of the first line of each block, and of the line after the last.
    first_lines: Vec<u64>,
    store: Store,
    steps_taken: Cell<usize>,
    cache: RefCell<VecDeque<(usize, Arc<Vec<u8>>)>>,
}

pub(crate) enum Store {
    File(File),
    /// Opened again when needed, since a job may have more logs than a process may hold open.
    Path(PathBuf),
    Kept(BTreeMap<usize, Arc<Vec<u8>>>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub block: u32,
    pub start: u32,
    pub end: u32,
}

/// A line without its colours.
#[derive(Clone, Debug)]
pub struct Line {
    /// Counted from 1.
    pub number: u64,
    pub text: String,
    /// From the launcher's label.
    pub rank: Option<u32>,
    /// The time stamp in front of it, as it was printed.
    pub time: Option<String>,
    pub(crate) place: Place,
    pub(crate) shape: u64,
    pub(crate) indent: usize,
    message: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Back,
    On,
}

impl Place {
    pub fn new(block: usize, bytes: Range<usize>) -> Self {
        Self { block: block as u32, start: bytes.start as u32, end: bytes.end as u32 }
    }
}

impl Line {
    pub(crate) fn new(number: u64, place: Place, bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes.trim_ascii_end()).into_owned();
        let parts = prefix::split(text.as_bytes());
        let time = parts.time.map(|time| String::from_utf8_lossy(time).into_owned());
        let message = text.len() - parts.message.len()..text.len();
        Self { number, rank: parts.rank, time, place, shape: shape(parts.message), indent: parts.indent, message, text }
    }

    /// Without rank and time prefixes, and without blanks at either end.
    pub fn message(&self) -> &str {
        &self.text[self.message.clone()]
    }

    /// Cites the line, and underlines a part of its message.
    pub(crate) fn evidence(&self, log: &Log, part: Option<Range<usize>>) -> Evidence {
        let span = part.map(|part| self.message.start + part.start..self.message.start + part.end);
        Evidence { span, ..Evidence::quote(&log.name, self.number, &self.text) }
    }
}

impl Log {
    pub(crate) fn new(name: String, survey: Survey, store: Store) -> Self {
        let mut first_lines = vec![1];
        survey
            .blocks
            .iter()
            .for_each(|block| first_lines.push(first_lines[first_lines.len() - 1] + u64::from(block.newlines)));
        Self { name, cut_short: None, survey, first_lines, store, steps_taken: Cell::new(0), cache: RefCell::default() }
    }

    /// The number of its last line that is not blank.
    pub fn line_count(&self) -> u64 {
        self.last_lines(1).first().map_or(self.first_lines[self.first_lines.len() - 1] - 1, |line| line.number)
    }

    /// Its last lines in order, without blank ones and immediate repeats.
    pub fn last_lines(&self, most: usize) -> Vec<Line> {
        let end = Place::new(self.survey.blocks.len(), 0..0);
        let number = self.first_lines[self.survey.blocks.len()];
        let mut lines = Vec::from_iter(self.walk(&Line::new(number, end, b""), Direction::Back).take(most));
        lines.reverse();
        lines
    }

    /// The lines with these numbers, without blank ones. Of a stream, only those near a message are kept.
    pub fn lines(&self, numbers: Range<u64>) -> Vec<Line> {
        let block = self.first_lines.partition_point(|first| *first < numbers.start).saturating_sub(1);
        let start = Line::new(self.first_lines[block], Place::new(block, 0..0), b"");
        let lines = self.steps(&start, Direction::On, |_| true).flatten();
        lines
            .skip_while(|line| line.number < numbers.start)
            .take_while(|line| line.number < numbers.end)
            .take(LONGEST_WALK)
            .collect()
    }

    fn block(&self, index: usize) -> Option<Arc<Vec<u8>>> {
        let mut cache = self.cache.borrow_mut();
        if let Some((_, text)) = cache.iter().find(|(cached, _)| *cached == index) {
            return Some(text.clone());
        }
        let is_wrapped = self.survey.blocks.get(index)?.is_wrapped;
        let text = match &self.store {
            Store::Kept(blocks) => return blocks.get(&index).cloned(),
            Store::File(file) => read_block(file, index, is_wrapped),
            Store::Path(path) => File::open(path).and_then(|file| read_block(&file, index, is_wrapped)),
        };
        let text = Arc::new(text.ok()?);
        cache.truncate(MOST_CACHED_BLOCKS - 1);
        cache.push_front((index, text.clone()));
        Some(text)
    }

    pub(crate) fn free_memory(&self) {
        self.cache.take();
    }

    /// Nothing if its block is gone, or the file has changed.
    pub(crate) fn line_at(&self, place: Place) -> Option<Line> {
        let text = self.block(place.block as usize)?;
        let bytes = text.get(place.start as usize..place.end as usize)?;
        Some(Line::new(self.first_line(place) + block::count_lines(&text[..place.start as usize]), place, bytes))
    }

    pub(crate) fn first_line(&self, place: Place) -> u64 {
        self.first_lines[place.block as usize]
    }

    /// The lines that a reader would take to come next: those of the same rank or of none,
    /// without blank ones and without the copies that other ranks print.
    pub(crate) fn walk(&self, from: &Line, direction: Direction) -> impl Iterator<Item = Line> + use<'_> {
        self.walk_rank(from, from.rank, direction)
    }

    /// The same for what one process writes in one go, which other ranks' lines do not spread far.
    pub(crate) fn walk_near(&self, from: &Line, direction: Direction) -> impl Iterator<Item = Line> + use<'_> {
        const NEAR: u64 = 1500;
        let start = from.number;
        self.walk(from, direction).take_while(move |line| line.rank.is_none() || line.number.abs_diff(start) <= NEAR)
    }

    pub(crate) fn walk_all_ranks(&self, from: &Line, direction: Direction) -> impl Iterator<Item = Line> + use<'_> {
        self.walk_rank(from, None, direction)
    }

    fn walk_rank(&self, from: &Line, rank: Option<u32>, direction: Direction) -> impl Iterator<Item = Line> + use<'_> {
        let mut previous = (from.shape, from.rank, from.message().to_owned());
        let is_new = move |parts: &Prefixed| {
            if rank.is_some() && parts.rank.is_some() && parts.rank != rank {
                return false;
            }
            let shape = shape(parts.message);
            let is_copy = shape == previous.0 && (parts.rank != previous.1 || parts.message == previous.2.as_bytes());
            if !is_copy {
                previous = (shape, parts.rank, String::from_utf8_lossy(parts.message).into_owned());
            }
            !is_copy
        };
        let most = if self.steps_taken.get() < MOST_STEPS { LONGEST_WALK } else { SHORT_WALK };
        self.steps(from, direction, is_new).take(most).inspect(|_| self.steps_taken.update(|taken| taken + 1)).flatten()
    }

    /// `line` with the wrapped pieces that lie in the next block, as they do when many ranks take turns.
    pub(crate) fn completed(&self, line: Line) -> Line {
        if !unwrap::may_be_wrapped(&line.text) {
            return line;
        }
        let pieces = self.walk(&line, Direction::On).take(3).take_while(|next| next.place.block > line.place.block);
        let text = pieces.fold(line.text.clone(), |text, next| text + "\n" + &next.text);
        match unwrap::rejoin(text.as_bytes()) {
            Some(text) => {
                Line::new(line.number, line.place, text.split(|byte| *byte == b'\n').next().unwrap_or_default())
            }
            None => line,
        }
    }

    /// The next `count` lines, whatever their ranks.
    pub(crate) fn adjacent(&self, from: &Line, direction: Direction, count: usize) -> impl Iterator<Item = Line> {
        self.steps(from, direction, |_| true).take(LONGEST_WALK).flatten().take(count)
    }

    /// An item for each line, which is nothing if the line is blank or not wanted.
    fn steps<F: FnMut(&Prefixed) -> bool>(
        &self,
        from: &Line,
        direction: Direction,
        mut is_wanted: F,
    ) -> impl Iterator<Item = Option<Line>> + use<'_, F> {
        let (mut index, mut number) = (from.place.block as usize, from.number);
        let mut text = self.block(index).or_else(|| (index == self.survey.blocks.len()).then(Arc::default));
        let mut here = from.place.start as usize..from.place.end as usize;
        text.take_if(|text| text.len() < here.end);
        let step = move || loop {
            let current = text.as_ref()?;
            let next = match direction {
                Direction::On => block::line_from(current, here.end),
                Direction::Back => block::line_before(current, here.start),
            };
            let Some(next) = next else {
                index = if direction == Direction::On { index + 1 } else { index.checked_sub(1)? };
                text = self.block(index);
                let edge = if direction == Direction::On { 0 } else { text.as_ref()?.len() };
                (here, number) = (edge..edge, self.first_lines[index + usize::from(direction == Direction::Back)]);
                continue;
            };
            match direction {
                Direction::On => number += block::count_lines(&current[here.end..next.start]),
                Direction::Back => number = number.saturating_sub(block::count_lines(&current[next.end..here.start])),
            }
            here = next;
            let parts = prefix::split(&current[here.clone()]);
            let place = Place::new(index, here.clone());
            let is_wanted = !parts.message.is_empty() && is_wanted(&parts);
            return Some(is_wanted.then(|| Line::new(number, place, &current[here.clone()])));
        };
        std::iter::from_fn(step).fuse()
    }
}
