//! What `sbatch` makes of its command line and of `#SBATCH` lines.

use hpcdoctor_model::text::nearest;
use hpcdoctor_stack::Scheduler;

use super::directives::{directive, is_command};
use crate::launch::options::{self, Setting};
use crate::launch::tables::{SBATCH, SRUN};
use crate::shell::is_among;
use crate::unknown::is_known;

const COUNTS: &str = "nodes ntasks ntasks-per-node cpus-per-task";

/// A job as it was submitted.
pub struct Submission {
    settings: Vec<Setting>,
    /// The script's name.
    pub script: Option<String>,
}

impl Submission {
    /// `arguments` are those of `sbatch`.
    pub fn new(arguments: &[String]) -> Self {
        let read = SBATCH.read(arguments);
        let script = arguments.get(read.length).filter(|_| options::last(&read.settings, "wrap").is_none());
        Self { script: script.cloned(), settings: read.settings }
    }

    /// Adds the script's directives, over which the command line wins.
    pub fn add_directives(&mut self, text: &str) {
        let header = text.lines().take_while(|line| !is_command(line)).filter_map(directive);
        let lines = header.filter(|(scheduler, _)| *scheduler == Scheduler::Slurm).filter_map(|(_, line)| words(line));
        let first_component = lines.take_while(|words| !starts_component(words));
        self.settings.splice(..0, first_component.flat_map(|words| SBATCH.read(&words).settings));
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        options::last(&self.settings, name).map(|setting| setting.value.as_str())
    }
}

/// `None` if a quote is never closed. Unlike the shell, `sbatch` ends a line at a `#` inside a word.
pub fn words(line: &str) -> Option<Vec<String>> {
    let (mut quote, mut is_escaped) = (None, false);
    let end = line.find(|c| {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ => return c == '#' && quote.is_none(),
        }
        false
    });
    quote.is_none().then(|| shlex::split(&line[..end.unwrap_or(line.len())]).unwrap_or_default())
}

pub fn starts_component(words: &[String]) -> bool {
    words.first().is_some_and(|word| is_among(&word.to_lowercase(), "hetjob packjob"))
}

/// A mistake in a directive.
pub struct Slip {
    pub typed: String,
    pub reason: String,
    pub meant: Option<String>,
    /// `sbatch` refuses the script, whatever plugins the site has.
    pub is_refused: bool,
}

impl Slip {
    pub fn new(typed: &str, reason: String) -> Self {
        Self { typed: typed.into(), reason, meant: None, is_refused: false }
    }

    pub fn meaning(self, meant: String) -> Self {
        Self { meant: Some(meant), ..self }
    }

    pub fn refused(self) -> Self {
        Self { is_refused: true, ..self }
    }
}

fn is_long_name(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    SBATCH.long_names().any(|long| long == name)
}

pub fn slip_in_option(setting: &Setting) -> Option<Slip> {
    let Setting { name, value, spelled, .. } = setting;
    let first = spelled.split(' ').next().unwrap_or(spelled);
    let has_wrong_form = |is_valid: fn(&str) -> bool| {
        value.starts_with(|c: char| c.is_ascii_digit()) && is_known(value) && !is_valid(value)
    };
    Some(if !setting.is_known && SRUN.long_names().any(|long| long == name) {
        Slip::new(first, format!("--{name} is an option of srun, not of sbatch"))
    } else if !first.starts_with("--") && is_long_name(&first[1..]) {
        Slip::new(first, format!("{first} needs two dashes")).meaning(format!("-{first}"))
    } else if !first.starts_with("--") && first.get(2..3) == Some("=") {
        Slip::new(first, format!("The = in {first} becomes part of the value")).meaning(first.replacen('=', " ", 1))
    } else if value.contains('$') && !is_among(name, "wrap comment") {
        Slip::new(value, format!("Slurm does not expand the variable in {value}"))
    } else if SBATCH.lacks_value(setting) {
        Slip::new(first, format!("{first} has no value"))
    } else if is_among(name, COUNTS)
        && is_known(value)
        && !value.starts_with(|c: char| c.is_ascii_digit() || "+=".contains(c))
    {
        Slip::new(first, format!("--{name} needs a number, and gets `{value}`"))
    } else if name == "mail-type" && is_known(value) && !value.split(',').any(is_mail_type) {
        let meant = value.eq_ignore_ascii_case("start").then(|| "BEGIN".into());
        Slip { meant, ..Slip::new(value, format!("`{value}` is no mail type, as BEGIN, END, FAIL and ALL are")) }
    } else if is_among(name, "time time-min") && has_wrong_form(is_time) {
        let reason = format!("{value} is no time for Slurm, which takes MINUTES or [DAYS-]HH:MM:SS");
        Slip { meant: as_time(value), ..Slip::new(value, reason).refused() }
    } else if is_among(name, "mem mem-per-cpu mem-per-gpu tmp") && has_wrong_form(is_size) {
        let reason = format!("{value} is no size for Slurm, which takes a whole number and K, M, G or T");
        Slip { meant: as_size(value), ..Slip::new(value, reason).refused() }
    } else {
        return None;
    })
}

/// For a word that is neither an option nor an option's value. `before` is the option ahead of it.
pub fn slip_in_operand(word: &str, before: Option<&Setting>) -> Slip {
    let slip = |reason: &str| Slip::new(word, format!("Slurm cannot read `{word}`: {reason}")).refused();
    let bare = word.trim_start_matches(['–', '—', '−', '‐', '‑', '-']);
    let dashes = if is_long_name(bare) { "--" } else { "-" };
    match before.filter(|option| option.value == "=") {
        Some(option) => {
            let (typed, name) = (format!("{} {word}", option.spelled), option.spelled.trim_end_matches([' ', '=']));
            let joint = if name.starts_with("--") { '=' } else { ' ' };
            Slip { typed, ..slip("an option takes no spaces around its =") }.meaning(format!("{name}{joint}{word}"))
        }
        None if bare != word && !word.starts_with('-') => {
            slip("its dash is a typographic one").meaning(format!("{dashes}{bare}"))
        }
        None if is_long_name(word) && word.contains('=') => slip("it has no dashes").meaning(format!("--{word}")),
        None => {
            let near = nearest(word, ["hetjob"]).map(String::from);
            Slip { meant: near, ..slip("it is no option; quote a value with spaces, and start a comment with #") }
        }
    }
}

/// `#SBATCH` in other letters' case, with one letter lost, or with its letters out of order.
/// An added character is how people turn a directive off.
pub fn is_misspelt_prefix(word: &str) -> bool {
    const RIGHT: &str = "SBATCH";
    let Some(typed) = word.strip_prefix('#').filter(|typed| *typed != RIGHT).map(str::to_uppercase) else {
        return false;
    };
    let is_shuffled = typed.len() == RIGHT.len() && RIGHT.chars().all(|letter| typed.contains(letter));
    is_shuffled || RIGHT.chars().any(|lost| RIGHT.replace(lost, "") == typed)
}

/// As `parse_mail_type` in Slurm's `proc_args.c`, which passes over other words if there is one of these.
fn is_mail_type(word: &str) -> bool {
    const TYPES: &str = "none array_tasks begin end fail invalid_depend requeue all stage_out time_limit \
        time_limit_90 time_limit_80 time_limit_50";
    is_among(&word.to_lowercase(), TYPES)
}

/// As `_is_valid_timespec` in Slurm's `parse_time.c`.
fn is_time(text: &str) -> bool {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<&str> = clock.split(':').collect();
    is_number(days)
        && parts.len() <= 3
        && parts.iter().all(|part| is_number(part) && (parts.len() == 1 || !part.is_empty()))
}

/// As `str_to_mbytes` in Slurm's `proc_args.c`.
fn is_size(text: &str) -> bool {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit()).to_lowercase();
    unit.is_empty() || is_among(&unit, "k m g t kb mb gb tb")
}

/// The number in `1.5G` or `30min`, times the factor of its unit, rounded up.
fn in_units(text: &str, units: &[(&str, u32)]) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let (_, factor) = units.iter().find(|(names, _)| is_among(&unit.to_lowercase(), names))?;
    Some((number.parse::<f64>().ok()? * f64::from(*factor)).ceil() as u64)
}

fn as_time(text: &str) -> Option<String> {
    let minutes = in_units(text, &[("m min mins", 1), ("h hr hrs hour hours", 60), ("d day days", 24 * 60)])?;
    Some(format!("{}:{:02}:00", minutes / 60, minutes % 60))
}

fn as_size(text: &str) -> Option<String> {
    let mib = in_units(text, &[("m mb mi mib", 1), ("g gb gi gib", 1 << 10), ("t tb ti tib", 1 << 20)])?;
    Some(if mib.is_multiple_of(1024) { format!("{}G", mib >> 10) } else { format!("{mib}M") })
}
