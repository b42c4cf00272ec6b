//! One pass over consecutive blocks: the distinct messages that match a pattern, and the facts.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

use super::sieve::Hit;
use super::survey::{Block, FIRST_PLACES, Message, Survey};
use super::tally::Tally;
use super::watch::Watch;
use crate::explainer::{Explainer, Source};
use crate::log::Place;
use crate::text::origin::{Naming, Placement};
use crate::text::prefix::Prefixed;
use crate::text::shape::{mix, shape};
use crate::text::{block, prefix, unwrap};

/// Further messages of a pattern are counted with its last one.
const MOST_MESSAGES_OF_PATTERN: usize = 100;
/// Past this, a new message is kept only if it is the first of its pattern.
const MOST_MESSAGES: usize = 1000;
/// Lines of one shape can differ in a number that matters, so a miss is trusted only after these tries.
const MISSES_BEFORE_TRUST: u32 = 200;
const REPEATS_BEFORE_TRUST: u32 = 100;
const MOST_REMEMBERED_SHAPES: usize = 100_000;
const MOST_PLACEMENTS: usize = 20_000;

#[derive(Clone, Copy)]
enum Verdict {
    Message(usize),
    Missed(u32),
}

pub(crate) struct Surveyor<'e> {
    explainer: &'e Explainer<'e>,
    pub survey: Survey,
    watch: Watch<'e>,
    hits: Vec<Hit>,
    verdicts: HashMap<u64, Verdict>,
    /// By shape alone: the message that such lines were, and how many in a row.
    familiar: HashMap<u64, (usize, u32)>,
    /// How much of the current block repeats messages that matter.
    repeated_bytes: usize,
    /// With many ranks, what follows a sign of wrapping is some blocks further on.
    wrapped_until: usize,
    /// How many messages each pattern has, and the last of them.
    of_pattern: HashMap<Source, (usize, usize)>,
}

impl<'e> Surveyor<'e> {
    pub fn new(explainer: &'e Explainer<'e>) -> Self {
        Self {
            explainer,
            survey: Survey::default(),
            watch: Watch::new(explainer),
            hits: Vec::new(),
            verdicts: HashMap::default(),
            familiar: HashMap::default(),
            repeated_bytes: 0,
            wrapped_until: 0,
            of_pattern: HashMap::default(),
        }
    }

    /// Scans the block in `raw` (see [`block::bounds`]), and gives it as patterns saw it.
    pub fn scan<'r>(&mut self, index: usize, raw: &'r mut [u8]) -> Cow<'r, [u8]> {
        let is_whole_log = index == 0 && raw.len() <= block::BLOCK;
        let bounds = block::bounds(index, raw);
        let mut text = Cow::Borrowed(block::clean(&mut raw[bounds]));
        let was_storm = std::mem::take(&mut self.repeated_bytes) > block::BLOCK / 2;
        let mut hits = std::mem::take(&mut self.hits);
        if !was_storm {
            self.watch.find(&text, &mut hits);
        }
        if !was_storm && hits.iter().any(|hit| self.watch.source(hit) == Source::Wrapping) {
            self.wrapped_until = index + 8;
        }
        // A short log may be a piece of Spack's output without its heading.
        let may_be_wrapped = is_whole_log || was_storm || index < self.wrapped_until;
        let rejoined = may_be_wrapped.then(|| unwrap::rejoin(&text)).flatten();
        let is_wrapped = rejoined.is_some();
        if let Some(rejoined) = rejoined {
            text = rejoined.into();
            self.watch.find(&text, &mut hits);
        }
        if was_storm {
            self.scan_storm(index, &text, &mut hits);
        } else {
            self.note_all(index, &text, &hits);
        }
        self.hits = hits;
        for message in
            self.survey.messages.iter_mut().rev().take_while(|message| message.places[0].block == index as u32)
        {
            message.lines_before = block::count_lines(&text[..message.places[0].start as usize]) as u32;
        }
        self.survey.blocks.push(Block { newlines: block::count_lines(&text) as u32, is_wrapped });
        self.watch.adapt(&text);
        text
    }

    /// Where most lines repeat known messages, it is quicker to go line by line and search only the rest.
    fn scan_storm(&mut self, index: usize, text: &[u8], hits: &mut Vec<Hit>) {
        let mut search = |this: &mut Self, range: Range<usize>| {
            this.watch.find(&text[range.clone()], hits);
            hits.iter_mut().for_each(|hit| hit.at += range.start as u32);
            this.note_all(index, text, hits);
        };
        let (mut searched, mut start) = (0, 0);
        for end in memchr::memchr_iter(b'\n', text) {
            let parts = prefix::split(&text[start..end]);
            if let Some(&(message, REPEATS_BEFORE_TRUST..)) = self.familiar.get(&shape(parts.message)) {
                if searched < start {
                    search(self, searched..start);
                }
                self.count(message, Place::new(index, start..end), &parts);
                self.repeated_bytes += end - start;
                searched = end + 1;
            }
            start = end + 1;
        }
        search(self, searched..text.len());
    }

    fn note_all(&mut self, index: usize, text: &[u8], mut hits: &[Hit]) {
        while let Some(first) = hits.first() {
            let line = block::line_around(text, first.at as usize);
            let in_line;
            (in_line, hits) = hits.split_at(hits.iter().take_while(|hit| (hit.at as usize) < line.end).count().max(1));
            self.note(&text[line.clone()], Place::new(index, line), in_line);
        }
    }

    fn note(&mut self, line: &[u8], place: Place, hits: &[Hit]) {
        let parts = prefix::split(line);
        let (mut triggers, mut last_fact) = (0_u64, None);
        for hit in hits {
            match self.watch.source(hit) {
                Source::Wrapping => {}
                Source::Fact(fact) => {
                    if self.watch.count_idle(hit) && last_fact.replace(fact) != Some(fact) {
                        self.survey.read_fact(self.explainer, fact, &String::from_utf8_lossy(parts.message), place);
                    }
                }
                // The order of a line's hits depends on where the line starts.
                _ => triggers = triggers.wrapping_add(mix(0, hit.trigger.into())),
            }
        }
        if triggers == 0 {
            return;
        }
        let shape = shape(parts.message);
        let key = shape ^ triggers;
        let message = match self.verdicts.get(&key).copied().unwrap_or(Verdict::Missed(0)) {
            Verdict::Message(message) => Some(message),
            Verdict::Missed(MISSES_BEFORE_TRUST..) => None,
            Verdict::Missed(misses) => {
                let message = self.try_patterns(line, place, hits, key);
                if self.verdicts.len() >= MOST_REMEMBERED_SHAPES {
                    self.verdicts =
                        self.survey.messages.iter().map(|m| m.key).zip((0..).map(Verdict::Message)).collect();
                }
                self.verdicts.insert(key, message.map_or(Verdict::Missed(misses + 1), Verdict::Message));
                message
            }
        };
        let matched = message.map_or(&[][..], |message| &self.survey.messages[message].sources);
        for hit in hits {
            let source = self.watch.source(hit);
            if !matches!(source, Source::Fact(_)) && (source.is_dispensable() || !matched.contains(&source)) {
                self.watch.count_idle(hit);
            }
        }
        let Some(message) = message else { return };
        let Message { key: first_key, sources, .. } = &self.survey.messages[message];
        if *first_key == key && !sources.iter().all(|source| source.is_dispensable()) {
            self.repeated_bytes += line.len();
            let (familiar, repeats) = self.familiar.entry(shape).or_insert((message, 0));
            (*familiar, *repeats) = (message, if *familiar == message { repeats.saturating_add(1) } else { 0 });
        }
        self.count(message, place, &parts);
    }

    fn count(&mut self, message: usize, place: Place, parts: &Prefixed) {
        let Message { places, last, tally, naming, .. } = &mut self.survey.messages[message];

        if places.len() < FIRST_PLACES {
            places.push(place);
        }
        *last = place;
        if self.survey.placements.len() < MOST_PLACEMENTS
            && let Some(placement) = Placement::stated_in(parts.message)
        {
            self.survey.placements.push(placement);
        }
        tally.add(parts.rank.or_else(|| naming.rank(parts.message)), parts.host.or_else(|| naming.host(parts.message)));
    }

    fn try_patterns(&mut self, line: &[u8], place: Place, hits: &[Hit], key: u64) -> Option<usize> {
        let (explainer, message) = (self.explainer, prefix::split(line).message);
        let mut sources = Vec::from_iter(hits.iter().map(|hit| self.watch.source(hit)));
        sources.sort_unstable();
        sources.dedup();
        sources.retain(|source| {
            !matches!(source, Source::Fact(_) | Source::Wrapping) && explainer.pattern(*source).is_match(message)
        });
        let known = self.survey.messages.len();
        let index = self.message_for(&sources, || Message {
            places: Vec::new(),
            last: place,
            text: line.into(),
            lines_before: 0,
            tally: Tally::default(),
            sources: sources.clone(),
            key,
            naming: Naming::of(message),
        })?;
        if index == known {
            // The versions in a failing path count even if their triggers have been dropped.
            let message = String::from_utf8_lossy(message);
            for source in explainer.triggered_by(&message) {
                if let Source::Fact(fact) = source {
                    self.survey.read_fact(explainer, fact, &message, place);
                }
            }
        }
        Some(index)
    }

    /// Where a line of a new shape that matches `sources` is counted.
    fn message_for(&mut self, sources: &[Source], new: impl FnOnce() -> Message) -> Option<usize> {
        let state = |source| self.of_pattern.get(source).copied().unwrap_or_default();
        let most = if self.survey.messages.len() < MOST_MESSAGES { MOST_MESSAGES_OF_PATTERN } else { 1 };
        if sources.iter().all(|source| state(source).0 >= most) {
            return Some(state(sources.first()?).1);
        }
        let index = self.survey.messages.len();
        for source in sources {
            let (count, last) = self.of_pattern.entry(*source).or_default();
            (*count, *last) = (*count + 1, index);
        }
        self.survey.messages.push(new());
        Some(index)
    }
}
