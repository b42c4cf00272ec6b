//! `#SBATCH`, `#PBS` and `flux:` lines, read as their schedulers read them.

use std::rc::Rc;

use hpcdoctor_model::text::nearest;
use hpcdoctor_model::{Confidence, Facts, Severity};
use hpcdoctor_rules::Catalog;
use hpcdoctor_stack::Scheduler;

use super::sbatch::{self, Slip};
use super::{Job, title};
use crate::launch::options::{Setting, Table};
use crate::launch::tables::{FLUX, QSUB, SBATCH};
use crate::shell::is_among;
use crate::source::{Edit, Place, Source};
use crate::trace::{Notice, Trace};
use crate::unknown::{is_blank, is_known};

/// Lines and their options together.
const MOST_DIRECTIVES: usize = 1000;
/// A line with one of these may be still to be filled in.
const TEMPLATE_MARKS: [char; 6] = ['{', '[', '(', '<', '%', '@'];

/// The scheduler of which `line` is a directive, and its options.
pub fn directive(line: &str) -> Option<(Scheduler, &str)> {
    let after =
        |word: &str| line.strip_prefix(word).filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '-']));
    let of = |word, scheduler| after(word).map(|options| (scheduler, options));
    let of_flux = || {
        let (_, options) = flux_sentinel(line).filter(|_| line.starts_with('#'))?;
        options.trim_start().starts_with('-').then_some((Scheduler::Flux, options))
    };
    of("#SBATCH", Scheduler::Slurm).or_else(|| of("#PBS", Scheduler::Pbs)).or_else(of_flux)
}

/// Splits a line after `flux:`, if no word comes before that.
fn flux_sentinel(line: &str) -> Option<(&str, &str)> {
    let tag = line.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '_');
    let options = tag.strip_prefix("flux:").or(tag.strip_prefix("FLUX:"))?;
    Some(line.split_at(line.len() - options.len()))
}

pub fn is_command(line: &str) -> bool {
    !matches!(line.trim().as_bytes(), [] | [b'#', ..])
}

pub fn read(
    script: &Rc<Source>,
    catalog: &Catalog,
    is_installed: impl Fn(Scheduler) -> bool,
    trace: &mut Trace,
) -> Job {
    let mut is_quoted = vec![false; script.lines.len() + 2];
    for number in script.parsed.quoted_lines.iter().cloned().flatten() {
        is_quoted.get_mut(number).into_iter().for_each(|flag| *flag = true);
    }
    let readable = script.parsed.problems.iter().find_map(|problem| problem.ends_at).unwrap_or(usize::MAX);
    let lines: Vec<(&str, usize)> = script.masked.text.lines().zip(1..).collect();
    // A placeholder that has a line to itself stands for more directives, or for nothing.
    let ends_header = |line: &str| is_command(line) && !is_blank(line.trim());
    let first_command = lines.iter().find(|(line, _)| ends_header(line)).map_or(usize::MAX, |(_, number)| *number);
    let all: Vec<(Scheduler, &str, usize)> = (lines.iter())
        .filter(|(_, number)| *number < first_command || (*number < readable && is_quoted.get(*number) == Some(&false)))
        .filter_map(|(line, number)| directive(line.trim_start()).map(|(scheduler, rest)| (scheduler, rest, *number)))
        .take(MOST_DIRECTIVES + 1)
        .collect();
    // A script may carry directives for several schedulers.
    let named = |scheduler: &Scheduler| all.iter().any(|(named, ..)| named == scheduler);
    let Some(&(first, ..)) = all.first() else { return Job::default() };
    let mut candidates = [first, Scheduler::Slurm, Scheduler::Flux, Scheduler::Pbs].into_iter().filter(named);
    let is_mixed = candidates.clone().any(|scheduler| scheduler != first);
    let scheduler = candidates.find(|scheduler| is_mixed && is_installed(*scheduler)).unwrap_or(first);
    let job = Job { scheduler: Some(scheduler), ..Job::default() };
    if all.len() + all.iter().map(|(_, options, _)| options.matches(" -").count()).sum::<usize>() > MOST_DIRECTIVES {
        trace.report.leave_unchecked("the directives", format!("there are more than {MOST_DIRECTIVES}"));
        return job;
    }
    let mut reader = Reader { script, catalog, trace, scheduler, job, awaits_value: false };
    let own: Vec<_> = all.iter().filter(|(named, ..)| *named == scheduler).map(|(_, rest, at)| (*rest, *at)).collect();
    match scheduler {
        Scheduler::Flux => reader.read_flux(&own, &lines),
        _ => reader.read_header(&own, first_command),
    }
    if scheduler == Scheduler::Slurm {
        reader.misspelt_prefixes(lines.iter().take_while(|(_, number)| *number < first_command));
        reader.rival_memory_sizes();
    }
    reader.job
}

struct Reader<'r> {
    script: &'r Rc<Source>,
    catalog: &'r Catalog,
    trace: &'r mut Trace,
    scheduler: Scheduler,
    job: Job,
    /// The last line ended in an option whose value is on this one.
    awaits_value: bool,
}

impl Reader<'_> {
    /// Slurm and PBS stop reading at the first command.
    fn read_header(&mut self, directives: &[(&str, usize)], first_command: usize) {
        let (early, late) = directives.split_at(directives.partition_point(|(_, number)| *number < first_command));
        for &(options, number) in early {
            let line = self.script.line(number);
            if line.starts_with('#') || self.scheduler == Scheduler::Pbs {
                self.read_line(options, number);
            } else {
                let edit = self.replacing(number, line.trim_start());
                self.ignored(number, "it is indented").propose("start it in the first column", Some(edit));
            }
        }
        self.late(late, first_command, "the first command");
    }

    /// `#BATCH` and `#sbatch`, where no real directive gives that option, and so the job lacks it.
    fn misspelt_prefixes<'l>(&mut self, header: impl Iterator<Item = &'l (&'l str, usize)>) {
        for &(line, number) in header.take(MOST_DIRECTIVES) {
            let Some((prefix, options)) = line.split_once([' ', '\t']) else { continue };
            let Some(words) = sbatch::words(options).filter(|_| sbatch::is_misspelt_prefix(prefix)) else { continue };
            let read = SBATCH.read(&words);
            let is_lacking = |setting: &Setting| setting.is_known && self.job.setting(&setting.name).is_none();
            if read.length == words.len() && read.settings.iter().any(is_lacking) {
                let edit = Place::at(self.script, number).replacing(prefix, "#SBATCH");
                self.ignored(number, &format!("it starts with {prefix}")).propose("write #SBATCH", edit);
            }
        }
    }

    /// As `_validate_memory_options` in Slurm's `slurm_opt.c`.
    fn rival_memory_sizes(&mut self) {
        let mut sizes = self.job.settings.iter().filter(|(it, _)| is_among(&it.name, "mem mem-per-cpu mem-per-gpu"));
        let Some((first, _)) = sizes.next() else { return };
        if let Some((other, place)) = sizes.find(|(it, _)| it.name != first.name && !self.script.masked.has_logic) {
            let reason = format!("Slurm takes --{} or --{}, but not both", first.name, other.name);
            self.mistyped(&place.clone(), Slip::new(&other.spelled, reason).refused());
        }
    }

    /// Flux takes one block of directives, anywhere, in which each starts as the first does.
    fn read_flux(&mut self, directives: &[(&str, usize)], lines: &[(&str, usize)]) {
        let sentinel_of = |number: usize| flux_sentinel(lines[number - 1].0).map_or("", |(sentinel, _)| sentinel);
        let (first, sentinel) = (directives[0].1, sentinel_of(directives[0].1));
        let prefix = sentinel.trim_end_matches(|c: char| c == ':' || c.is_alphabetic()).trim_end();
        let ends_block =
            |line: &str| !line.trim().is_empty() && !line.starts_with(prefix) && flux_sentinel(line).is_none();
        let end = lines[first..].iter().find(|(line, _)| ends_block(line)).map_or(usize::MAX, |(_, number)| *number);
        let (block, late) = directives.split_at(directives.partition_point(|(_, number)| *number < end));
        for &(options, number) in block {
            let own = sentinel_of(number);
            if own == sentinel {
                self.read_line(options, number);
                continue;
            }
            let is_disabled = own.matches('#').count() > sentinel.matches('#').count();
            let options = self.script.line(number).get(own.len()..).unwrap_or_default();
            let edit = self.replacing(number, &format!("{sentinel}{}{options}", if is_disabled { " #" } else { "" }));
            let summary = if is_disabled { "comment out only its options" } else { "start it like the first" };
            self.ignored(number, &format!("it does not start with `{sentinel}`, as the first does"))
                .propose(summary, Some(edit));
        }
        self.late(late, end, "the line that ends the directives");
    }

    fn table(&self) -> Table {
        match self.scheduler {
            Scheduler::Slurm => SBATCH,
            Scheduler::Flux => FLUX,
            Scheduler::Pbs => QSUB,
        }
    }

    fn read_line(&mut self, options: &str, number: usize) {
        let (place, is_slurm) = (Place::at(self.script, number), self.scheduler == Scheduler::Slurm);
        let words = if is_slurm { sbatch::words(options) } else { shlex::split(options).or(Some(Vec::new())) };
        let Some(mut words) = words else {
            return self.mistyped(&place, Slip::new("", "A quote in this directive is never closed".into()).refused());
        };
        if is_slurm && sbatch::starts_component(&words) {
            self.job.is_heterogeneous = true;
            words.remove(0);
        }
        let read = self.table().read(&words);
        let is_stray = |word: &&String| is_known(word) && !word.starts_with(TEMPLATE_MARKS) && *word != "...";
        let stray = words.get(read.length).filter(is_stray).filter(|_| is_slurm && read.unsure.is_none());
        let mut stray = stray.map(|word| sbatch::slip_in_operand(word, read.settings.last()));
        // `sbatch` joins all the lines before it reads them, so a value may stand on the next.
        let next = directive(self.script.line(number + 1)).map(|(_, options)| options.trim_start());
        let is_value_next = next.is_some_and(|next| !next.starts_with('-'));
        if std::mem::take(&mut self.awaits_value) {
            stray = None;
        }
        for setting in read.settings {
            self.awaits_value = is_slurm && is_value_next && SBATCH.lacks_value(&setting);
            let slip = (is_slurm && !self.awaits_value).then(|| sbatch::slip_in_option(&setting)).flatten();
            if let Some(slip) = slip.or_else(|| self.misspelling(&setting)) {
                self.mistyped(&place, slip);
                // It was meant as that option's value.
                stray = None;
            } else if !self.job.is_heterogeneous {
                self.job.settings.push((setting, place.clone()));
            }
        }
        stray.into_iter().for_each(|slip| self.mistyped(&place, slip));
    }

    /// An option that is far from all known ones is probably a plugin's.
    fn misspelling(&self, setting: &Setting) -> Option<Slip> {
        if setting.is_known || !setting.spelled.starts_with("--") || !is_known(&setting.name) {
            return None;
        }
        let (name, names) = (&*setting.name, self.table().long_names());
        let longer: Vec<&str> = names.clone().filter(|long| long.starts_with(name)).collect();
        let near = if longer.is_empty() { nearest(name, names) } else { nearest(name, longer.iter().copied()) };
        let reason = match longer.len() {
            0 => format!("{} has no option --{name}", title(self.scheduler)),
            count => format!("--{name} is short for {count} of {}'s options", title(self.scheduler)),
        };
        let slip = Slip { meant: near.map(|near| format!("--{near}")), ..Slip::new(&format!("--{name}"), reason) };
        (near.is_some() || !longer.is_empty()).then_some(slip)
    }

    fn mistyped(&mut self, place: &Rc<Place>, slip: Slip) {
        let facts = Facts::default().with("reason", &slip.reason);
        let mut finding = self.catalog.finding("launcher/directive-mistyped", &facts);
        let options = self.script.line(place.lines.start).split('#').nth(1).unwrap_or_default();
        if slip.is_refused && !options.contains(TEMPLATE_MARKS) {
            (finding.severity, finding.confidence) = (Severity::Error, Confidence::Proven);
        }
        let notice = self.trace.add(Notice::new(finding, place, &slip.typed));
        if let Some(meant) = slip.meant {
            notice.propose(&format!("write {meant}"), place.replacing(&slip.typed, &meant));
        }
    }

    fn ignored(&mut self, number: usize, reason: &str) -> &mut Notice {
        let is_refused = self.scheduler == Scheduler::Flux;
        let facts = Facts::default().with("title", title(self.scheduler)).with("reason", reason);
        let mut finding = self
            .catalog
            .finding("launcher/directive-ignored", &facts.with("verb", if is_refused { "refuses" } else { "ignores" }));
        if is_refused {
            finding.severity = Severity::Error;
        }
        let line = self.script.line(number).trim();
        self.trace.add(Notice::new(finding, &Place::at(self.script, number), line))
    }

    fn replacing(&self, number: usize, line: &str) -> Edit {
        Edit { source: self.script.clone(), lines: number..number + 1, text: format!("{line}\n") }
    }

    /// For directives past the line `end`, which is `what`.
    fn late(&mut self, directives: &[(&str, usize)], end: usize, what: &str) {
        let (script, numbers) = (self.script, Vec::from_iter(directives.iter().map(|(_, number)| *number)));
        let Some(last) = numbers.last() else { return };
        let is_header =
            |number: &usize| script.line(*number).starts_with("#!") || directive(script.line(*number)).is_some();
        let lines = (1..end).rfind(is_header).map_or(1, |header| header + 1)..last + 1;
        let moved = numbers.iter().map(|number| script.line(*number).trim_start());
        let others =
            lines.clone().filter(|number| numbers.binary_search(number).is_err()).map(|number| script.line(number));
        let text = moved.chain(others).flat_map(|line| [line, "\n"]).collect();
        let mut edit = Some(Edit { source: script.clone(), text, lines });
        for number in numbers {
            let notice = self.ignored(number, &format!("it comes after {what}"));
            notice.cite(&Place::at(script, end), "", what);
            notice.propose(&format!("move it above {what}"), edit.take());
        }
    }
}
