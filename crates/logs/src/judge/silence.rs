//! Tells a job that hung from one that was slow, by the time stamps before Slurm ended it.

use super::candidate::Candidate;
use crate::log::{Direction, Line};
use crate::pattern::Pattern;

const LINES_BACK: usize = 300;
const FEWEST_STAMPS: usize = 4;
const SHORTEST_HANG: i64 = 600;
/// Time zones lie a multiple of this apart, and a container's is often not the node's.
const ZONE_STEP: i64 = 1800;

/// The program's last line with a time stamp, and what the wait after it shows.
pub(super) fn before(end: &Candidate) -> Option<(Line, String)> {
    let ended = seconds(end.line.message().split_once(" CANCELLED AT ")?.1)?;
    let is_slurms = |line: &Line| ["srun: ", "slurmstepd", "error: "].iter().any(|by| line.message().starts_with(by));
    let earlier = end.log.walk_all_ranks(&end.line, Direction::Back).take(LINES_BACK).filter(|line| !is_slurms(line));
    let mut stamped = earlier.enumerate().filter_map(|(back, line)| Some((seconds(line.time.as_ref()?)?, back, line)));
    let (last, back, line) = stamped.next()?;
    let mut times = Vec::from_iter([last].into_iter().chain(stamped.map(|(time, ..)| time)));
    times.sort_unstable();
    times.dedup();
    let pause = times.array_windows().map(|[one, next]| next - one).max().filter(|_| times.len() >= FEWEST_STAMPS)?;
    let (silence, usual) = (ended - last, (2 * pause).max(60));
    let verdict = if (0..=usual).contains(&silence) {
        format!(" It was still printing {} before the end, so it had not hung.", duration(silence))
    } else if back == 0 && silence >= SHORTEST_HANG.max(3 * usual) && silence % ZONE_STEP > usual.min(120) {
        format!(
            " It printed nothing for the last {}, after pauses of at most {}, so it probably hung there, unless its \
             output was buffered.",
            duration(silence),
            duration(pause)
        )
    } else {
        return None;
    };
    Some((line, verdict))
}

/// Counted from an arbitrary day.
fn seconds(stamp: &str) -> Option<i64> {
    static STAMP: Pattern =
        Pattern::new(r"^(?<Y>\d{4})[-/](?<M>\d\d)[-/](?<D>\d\d)[T ](?<h>\d\d):(?<m>\d\d):(?<s>\d\d)");
    let found = STAMP.find(stamp)?;
    let [year, month, day, hour, minute, second] = ["Y", "M", "D", "h", "m", "s"]
        .map(|name| found.group(name).and_then(|text| text.parse().ok()).unwrap_or(0_i64));
    // A year that starts in March has its leap day last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(((days * 24 + hour) * 60 + minute) * 60 + second)
}

fn duration(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}
