//! How much a run did after a message. One that went on to do its work did not die of it.

use foldhash::HashMap;

use super::fallback::is_frame;
use crate::log::{Direction, Line, Log};
use crate::pattern::Pattern;

/// More kinds of line than the advice under an error, or a banner, has.
const KINDS_OF_WORK: usize = 25;
/// Sites and trackers such as wandb print up to this many after a job, however it ended.
const KINDS_OF_EPILOGUE: usize = 120;
/// A line that comes this often with other numbers is a time step or an epoch.
const STEPS_OF_WORK: usize = 6;
const FARTHEST: usize = 1500;

/// What a job prints without computing: traced commands, variables, modules, tables, stacks and complaints.
static IDLE_TALK: Pattern = Pattern::new(concat!(
    r"^(?:[+|=^~@*-]|\w+=\S*$|\d+\) |\[ ?\d+\] |\[\S+:\d+(?::\d+)*\] |frame |wandb: |srun: |slurmstepd|Traceback )",
    r"|rror|RROR|arning|WARN|[Ff]ail|[Aa]bort|annot |not found|No such|denied|exceeded|0x[0-9a-f]{4}|[0-9A-F]{16}|NCCL INFO"
));

#[derive(Default)]
pub(super) struct Progress {
    /// Distinct lines of ordinary output.
    kinds: usize,
    /// The most repeats of one of them, each with other numbers.
    steps: usize,
}

impl Progress {
    /// From `line` to the line with the number `end`, or to the end of the log.
    pub fn after(log: &Log, line: &Line, end: Option<u64>) -> Self {
        let mut progress = Self::default();
        let mut seen: HashMap<u64, (usize, Line)> = HashMap::default();
        let mut is_quoted_source = false;
        let later = log.walk(line, Direction::On).take(FARTHEST);
        for next in later.take_while(|next| end.is_none_or(|end| next.number < end)) {
            let is_idle = std::mem::replace(&mut is_quoted_source, next.message().starts_with("File \""));
            if is_idle || is_frame(&next) || IDLE_TALK.is_match(next.message()) {
                continue;
            }
            let (steps, last) = seen.entry(next.shape).or_insert_with(|| (1, next.clone()));
            if last.rank == next.rank && last.message() != next.message() && !names_a_rank(next.message()) {
                (*steps, *last) = (*steps + 1, next);
            }
            progress.steps = progress.steps.max(*steps);
            progress.kinds = seen.len();
            if progress.is_more_than_epilogue() {
                break;
            }
        }
        progress
    }

    pub fn is_work(&self) -> bool {
        self.kinds >= KINDS_OF_WORK || self.steps >= STEPS_OF_WORK
    }

    pub fn is_more_than_epilogue(&self) -> bool {
        self.kinds >= KINDS_OF_EPILOGUE || self.steps >= STEPS_OF_WORK
    }

    /// Whether something else has started and spoken.
    pub fn has_moved_on(&self) -> bool {
        self.kinds + self.steps > 3
    }
}

/// Every rank greets with its own number, which is no sign of a loop.
fn names_a_rank(text: &str) -> bool {
    ["rank", "Rank", "RANK", "task ", "PE ", "rocess "].iter().any(|word| text.contains(word))
}
