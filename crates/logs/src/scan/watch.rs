//! The triggers that one thread looks for. They adapt to the log, so that none that it says all the
//! time slows the scan.

use std::borrow::Cow;

use hpcdoctor_rules::{SHORTEST_TRIGGER, triggers_avoiding};
use memchr::memmem::{self, Finder};

use super::sieve::{GramCounts, Hit, Sieve, Trigger};
use crate::explainer::{Explainer, Source};

/// A trigger that was seen this often to no purpose is the log's ordinary talk.
const IDLE_HITS: u32 = 2000;
/// Each trigger that is too short for the sieve takes a pass of its own.
const MOST_SHORT_TRIGGERS: usize = 6;
const SHORTEST_STAND_IN: usize = 3;

pub(super) struct Watch<'e> {
    explainer: &'e Explainer<'e>,
    triggers: Cow<'e, [Trigger<'e>]>,
    states: Vec<State>,
    sieve: Cow<'e, Sieve>,
    short: Vec<(u32, Finder<'e>)>,
    grams: Option<GramCounts>,
    /// Grams followed since the last tuning, and how many it takes to pay for another.
    followed: usize,
    tune_after: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Watched {
        idle_hits: u32,
    },
    /// It is common, and its pattern has nothing better.
    Unavoidable,
    Dropped,
}

impl<'e> Watch<'e> {
    pub fn new(explainer: &'e Explainer<'e>) -> Self {
        Self {
            explainer,
            triggers: Cow::Borrowed(&explainer.triggers),
            states: vec![State::Watched { idle_hits: 0 }; explainer.triggers.len()],
            sieve: Cow::Borrowed(&explainer.sieve),
            short: Vec::new(),
            grams: None,
            followed: 0,
            tune_after: 50_000,
        }
    }

    pub fn source(&self, hit: &Hit) -> Source {
        self.triggers[hit.trigger as usize].source
    }

    /// Puts the triggers in `text` in `hits`, in order.
    pub fn find(&mut self, text: &[u8], hits: &mut Vec<Hit>) {
        self.followed += self.sieve.sift(&self.triggers, text, hits);
        let sifted = hits.len();
        for (trigger, finder) in &self.short {
            hits.extend(finder.find_iter(text).map(|at| Hit { at: at as u32, trigger: *trigger }));
        }
        if hits.len() > sifted {
            hits.sort_by_key(|hit| hit.at);
        }
    }

    /// Counts a hit that told nothing new, and says whether its trigger still deserves a look.
    pub fn count_idle(&mut self, hit: &Hit) -> bool {
        let State::Watched { idle_hits } = &mut self.states[hit.trigger as usize] else { return false };
        *idle_hits = idle_hits.saturating_add(1);
        *idle_hits <= IDLE_HITS
    }

    /// Called after each block, which serves as the sample.
    pub fn adapt(&mut self, block: &[u8]) {
        if self.followed < self.tune_after {
            return;
        }
        (self.followed, self.tune_after) = (0, self.tune_after.saturating_mul(8).min(16_000_000));
        for index in 0..self.states.len() {
            if matches!(self.states[index], State::Watched { idle_hits: IDLE_HITS.. }) {
                let source = self.triggers[index].source;
                let can_go = source.is_dispensable() || self.replace(source, block);
                self.states[index] = if can_go { State::Dropped } else { State::Unavoidable };
            }
        }
        let grams = self.grams.get_or_insert_with(GramCounts::new);
        grams.add(&block[..block.len() / 4]);
        let is_sifted = |index: usize| {
            self.states[index] != State::Dropped && self.triggers[index].literal.len() >= SHORTEST_TRIGGER
        };
        self.sieve = Cow::Owned(Sieve::tuned(&self.triggers, is_sifted, grams));
    }

    /// Gives a pattern triggers that are not in `sample`, if it has any.
    fn replace(&mut self, source: Source, sample: &[u8]) -> bool {
        let is_common = |literal: &str| memmem::find(sample, literal.as_bytes()).is_some();
        let pattern = self.explainer.pattern(source).source();
        let Ok(literals) = triggers_avoiding(pattern, SHORTEST_STAND_IN, &is_common) else { return false };
        let short = literals.iter().filter(|literal| literal.len() < SHORTEST_TRIGGER).count();
        if literals.iter().any(|literal| is_common(literal)) || self.short.len() + short > MOST_SHORT_TRIGGERS {
            return false;
        }
        for (state, _) in self.states.iter_mut().zip(&*self.triggers).filter(|(_, old)| old.source == source) {
            *state = State::Dropped;
        }
        for literal in literals {
            let literal: &[u8] = literal.leak().as_bytes();
            if literal.len() < SHORTEST_TRIGGER {
                self.short.push((self.triggers.len() as u32, Finder::new(literal)));
            }
            self.triggers.to_mut().push(Trigger { literal, source });
            self.states.push(State::Watched { idle_hits: 0 });
        }
        true
    }
}
