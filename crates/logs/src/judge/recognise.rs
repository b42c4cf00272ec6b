//! Tries the signatures, with all their conditions, on the messages that the scan found.

use std::cmp::Reverse;

use foldhash::HashSet;
use hpcdoctor_model::{Fact, Facts};
use hpcdoctor_rules::{Condition, Role, Rule, Signature, Truth};

use super::candidate::{Candidate, Nature, Standing};
use super::tone::{self, Tone};
use super::{codes, fallback};
use crate::explainer::{Explainer, Source};
use crate::log::{Direction, Line, Log, Place};
use crate::pattern::{Found, Pattern};
use crate::scan::Tally;
use crate::tables::Kind;

/// How far back from a failure, or from the end, lines that only hint at an error are looked for.
const LOOK_BACK: usize = 40;
/// Of later messages only the first line is judged.
const MESSAGES_WITH_REPEATS: usize = 500;
const MOST_LOOK_BACKS: usize = 4;
const MOST_DECODED: usize = 200;

/// A line to be judged.
pub(super) struct Spot<'a> {
    pub log: &'a Log,
    log_index: usize,
    message: Option<usize>,
    pub line: Line,
}

impl<'a> Spot<'a> {
    pub fn candidate(&self, rule: &'a Rule, nature: Nature<'a>, found: &Found) -> Candidate<'a> {
        let alone = || {
            let mut tally = Tally::default();
            tally.add(self.line.rank, None);
            tally
        };
        Candidate {
            log: self.log,
            log_index: self.log_index,
            logs: [self.log_index].into(),
            message: self.message,
            line: self.line.clone(),
            part: found.range(),
            context: Vec::new(),
            others: Vec::new(),
            rule,
            nature,
            values: Facts::default(),
            tally: self.message.map_or_else(alone, |message| self.log.survey.messages[message].tally.clone()),
            standing: Standing::Live,
            tone: Tone::Plain,
            has_fatal_form: false,
        }
    }
}

pub(super) fn all<'a>(explainer: &Explainer<'a>, log: &'a Log, log_index: usize, facts: &Facts) -> Vec<Candidate<'a>> {
    let spots = spots(log, log_index);
    let mut candidates = Vec::new();
    for spot in &spots {
        let sources = explainer.triggered_by(spot.line.message());
        candidates.extend(signatures(explainer, spot, &sources, facts));
    }
    // A line stays accounted for when its rule gives way to another.
    let matched = Vec::from_iter(candidates.iter().map(|candidate| candidate.line.shape));
    candidates.retain(|candidate| candidate.tone != Tone::Quoted);
    settle_rivals(&mut candidates);
    let mut claimed = context_shapes(&candidates);
    claimed.extend(matched);
    add_guesses(explainer, &spots, &claimed, &mut candidates);
    let seen = spots.iter().map(|spot| spot.line.shape).chain(claimed).collect();
    for line in lines_before_failures(log, &candidates, seen) {
        candidates.extend(fallback::guess(explainer, &Spot { log, log_index, message: None, line }, Kind::Weak));
    }
    candidates.sort_by_key(|candidate| candidate.line.place);
    fallback::drop_parts_of_others(&mut candidates);
    if candidates.iter().any(Candidate::shows_failure) {
        let is_open =
            |one: &&mut Candidate| one.role().is_none_or(|role| role == Role::Symptom) && !one.is_consequence();
        for candidate in candidates.iter_mut().filter(is_open).take(MOST_DECODED) {
            if let Some(cause) = cause_by_code(explainer, candidate, facts) {
                *candidate = cause;
            }
        }
    }
    candidates
}

/// The rule that would know the message, had it spelt out its error number.
fn cause_by_code<'a>(explainer: &Explainer<'a>, vague: &Candidate<'a>, facts: &Facts) -> Option<Candidate<'a>> {
    let (meaning, _) = codes::decoded(vague.line.message())?;
    // The C library starts its wordings with a capital.
    let words = meaning.rsplit(", ").next().unwrap_or_default();
    let (initial, rest) = words.split_at_checked(1)?;
    let text = format!("{}: {meaning} {}{rest}", vague.line.text, initial.to_uppercase());
    let line = Line::new(vague.line.number, vague.line.place, text.as_bytes());
    let spot = Spot { log: vague.log, log_index: vague.log_index, message: vague.message, line };
    let mut rivals = signatures(explainer, &spot, &explainer.triggered_by(spot.line.message()), facts);
    settle_rivals(&mut rivals);
    let cause = rivals.into_iter().find(|one| one.role() == Some(Role::Cause) && one.tone <= Tone::Warned)?;
    Some(Candidate {
        line: vague.line.clone(),
        part: vague.part.clone(),
        has_fatal_form: vague.shows_failure(),
        ..cause
    })
}

/// The first few and the last of each message's repeats, in order.
fn spots(log: &Log, log_index: usize) -> Vec<Spot<'_>> {
    let mut places = Vec::new();
    for (index, message) in log.survey.messages.iter().enumerate() {
        let all = message.places.iter().chain([&message.last]);
        places
            .extend(all.take(if index < MESSAGES_WITH_REPEATS { usize::MAX } else { 1 }).map(|place| (*place, index)));
    }
    places.sort_unstable();
    places.dedup();
    let spot = |(place, index): (Place, usize)| {
        let message = &log.survey.messages[index];
        let number = log.first_line(place) + u64::from(message.lines_before);
        let kept = || (place == message.places[0]).then(|| Line::new(number, place, &message.text));
        Some(Spot { log, log_index, message: Some(index), line: log.completed(log.line_at(place).or_else(kept)?) })
    };
    places.into_iter().filter_map(spot).collect()
}

fn add_guesses<'a>(
    explainer: &Explainer<'a>,
    spots: &[Spot<'a>],
    claimed: &HashSet<u64>,
    candidates: &mut Vec<Candidate<'a>>,
) {
    for spot in spots {
        if !claimed.contains(&spot.line.shape) {
            candidates.extend(fallback::guess(explainer, spot, Kind::Weak));
        } else if let Some(known) = candidates.iter_mut().find(|known| known.line.place == spot.line.place)
            && known.signature().is_some_and(|signature| signature.survivable && signature.role <= Role::Symptom)
            && let Some(guess) = fallback::guess(explainer, spot, Kind::Strong)
        {
            known.has_fatal_form = guess.shows_failure() || guess.ends_traceback();
        }
    }
    candidates.sort_by_key(|candidate| candidate.line.place);
}

/// The lines that lead up to the first failures and to the end, unless their shapes are in `seen`.
fn lines_before_failures(log: &Log, candidates: &[Candidate], mut seen: HashSet<u64>) -> Vec<Line> {
    let failures = candidates.iter().filter(|candidate| candidate.shows_failure());
    // A vague line cannot outrank a cause.
    if failures.clone().any(|failure| failure.role() == Some(Role::Cause) && !failure.is_of_build()) {
        return log.last_lines(LOOK_BACK / 8).into_iter().filter(|line| seen.insert(line.shape)).collect();
    }
    let mut lines = log.last_lines(LOOK_BACK);
    for failure in failures.take(MOST_LOOK_BACKS) {
        // The rank that failed first need not be the one that reports it.
        lines.extend(log.walk_all_ranks(&failure.line, Direction::Back).take(LOOK_BACK));
    }
    lines.sort_by_key(|line| line.place);
    lines.retain(|line| seen.insert(line.shape));
    lines
}

/// The lines that belong to recognised messages. What stands around a consequence may still be the cause.
fn context_shapes(candidates: &[Candidate]) -> HashSet<u64> {
    let context = candidates.iter().filter(|candidate| !candidate.is_consequence()).flat_map(|known| &known.context);
    context.map(|line| line.shape).collect()
}

fn signatures<'a>(explainer: &Explainer<'a>, spot: &Spot<'a>, sources: &[Source], facts: &Facts) -> Vec<Candidate<'a>> {
    let mut candidates: Vec<Candidate> = Vec::new();
    for source in sources {
        let Source::Signature { entry, .. } = *source else { continue };
        let rule = explainer.rule(entry);
        if candidates.last().is_none_or(|last| !std::ptr::eq(last.rule, rule))
            && let Some(signature) = &rule.log
            && let Some(found) = explainer.pattern(*source).find(spot.line.message())
        {
            candidates.extend(apply(spot, rule, signature, &found, facts));
        }
    }
    candidates
}

fn apply<'a>(
    spot: &Spot<'a>,
    rule: &'a Rule,
    signature: &'a Signature,
    found: &Found,
    facts: &Facts,
) -> Option<Candidate<'a>> {
    let mut candidate = spot.candidate(rule, Nature::Known(signature), found);
    take_values(&mut candidate.values, found);
    let looks_around = [&signature.context, &signature.needs, &signature.unless].iter().any(|list| !list.is_empty());
    let reach = if looks_around { signature.within } else { 0 };
    let own = close_by(spot.log, &spot.line, reach);
    let adjacent = [Direction::On, Direction::Back].map(|direction| spot.log.adjacent(&spot.line, direction, reach));
    let foreign = adjacent.into_iter().flatten().filter(|line| spot.line.rank.is_some() && line.rank != spot.line.rank);
    let foreign = Vec::from_iter(foreign.filter(|line| line.rank.is_some()));
    let anyone = || std::iter::once(&spot.line).chain(&own).chain(&foreign);

    if patterns(&signature.unless).any(|pattern| anyone().any(|line| pattern.is_match(line.message()))) {
        return None;
    }
    let mut needed = Vec::new();
    for pattern in patterns(&signature.needs) {
        if let Some((line, found)) = anyone().find_map(|line| Some((line, pattern.find(line.message())?))) {
            take_values(&mut candidate.values, &found);
            needed.push(line);
        }
    }
    if needed.is_empty() && !signature.needs.is_empty() {
        return None;
    }
    let mut cited = Vec::new();
    for pattern in patterns(&signature.context) {
        if let Some((line, found)) = anyone().find_map(|line| Some((line, pattern.find(line.message())?))) {
            take_values(&mut candidate.values, &found);
            cited.push(line);
        }
    }
    for line in needed.into_iter().take(1).chain(cited) {
        if line.place != spot.line.place && candidate.context.iter().all(|known| known.place != line.place) {
            candidate.context.push(line.clone());
        }
    }
    if !signature.when.is_empty() {
        let mut facts = facts.clone();
        facts.extend(candidate.all_values());
        if Condition::all_of(&signature.when, &facts) != Truth::Yes {
            return None;
        }
    }
    if is_recovered(spot, signature) {
        candidate.standing = Standing::Recovered;
    }
    candidate.tone = tone::of(&candidate);
    Some(candidate)
}

fn patterns(sources: &[String]) -> impl Iterator<Item = &'static Pattern> {
    sources.iter().map(|source| Pattern::shared(source))
}

/// The first value of a name stays.
fn take_values(values: &mut Facts, found: &Found) {
    for (name, value) in found.groups() {
        if values.get(name).is_none() {
            values.set(name, value);
        }
    }
}

/// The nearest first, and of two as near the later.
fn close_by(log: &Log, line: &Line, reach: usize) -> Vec<Line> {
    let sides = [Direction::On, Direction::Back].map(|direction| log.walk(line, direction).take(reach).enumerate());
    let mut lines = Vec::from_iter(sides.into_iter().flatten());
    lines.sort_by_key(|(distance, _)| *distance);
    lines.into_iter().map(|(_, line)| line).collect()
}

fn is_recovered(spot: &Spot, signature: &Signature) -> bool {
    const SOON: usize = 300;
    if signature.recovered_by.is_empty() {
        return false;
    }
    let at_end = spot.log.last_lines(SOON).into_iter().filter(|line| line.place > spot.line.place);
    let later = Vec::from_iter(spot.log.walk(&spot.line, Direction::On).take(SOON).chain(at_end));
    patterns(&signature.recovered_by).any(|pattern| later.iter().any(|line| pattern.is_match(line.message())))
}

/// Where several rules match one message, leaves the one that knows most.
fn settle_rivals(candidates: &mut Vec<Candidate>) {
    let mut overridden = HashSet::default();
    for candidate in candidates.iter() {
        let Some(signature) = candidate.signature() else { continue };
        if candidates.iter().any(|other| signature.overrides.contains(&other.rule.id)) {
            // What stands around a consequence may still be the cause.
            let reach = if candidate.is_consequence() { 0 } else { signature.within };
            let near = close_by(candidate.log, &candidate.line, reach);
            for line in near.iter().chain(&candidate.context).chain([&candidate.line]) {
                overridden.extend(signature.overrides.iter().map(|id| (id.as_str(), line.shape)));
            }
        }
    }
    candidates.retain(|candidate| !overridden.contains(&(candidate.rule.id.as_str(), candidate.line.shape)));
    candidates.sort_by_key(|candidate| {
        let signature = candidate.signature().expect("only signatures have been tried");
        let conditions = usize::from(!signature.needs.is_empty()) + usize::from(!signature.when.is_empty());
        let role = [Role::Cause, Role::Noise, Role::Symptom].iter().position(|role| *role == signature.role);
        (
            candidate.line.place,
            role.unwrap_or(3),
            Reverse(conditions),
            candidate.rule.confidence,
            Reverse(candidate.part.len()),
        )
    });
    // A consequence on the line of a cause stays, since it shows that the run failed.
    candidates.dedup_by(|later, first| {
        later.line.place == first.line.place && (!later.is_consequence() || first.role() == Some(Role::Noise))
    });
}

impl Candidate<'_> {
    /// Its values, with the groups that a condition asks about and that took no part as absent.
    pub fn all_values(&self) -> Facts {
        let mut values = self.values.clone();
        let Some(signature) = self.signature() else { return values };
        for name in self.rule.conditions().flat_map(Condition::facts) {
            let group = format!("<{name}>");
            let mut sources = signature.patterns.iter().chain(&signature.context).chain(&signature.needs);
            if values.get(name).is_none() && sources.any(|source| source.contains(&group)) {
                values.insert(name, Fact::Absent);
            }
        }
        values
    }
}
