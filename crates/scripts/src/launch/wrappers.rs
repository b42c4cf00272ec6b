//! Commands that start the command that follows them.

use hpcdoctor_model::EnvChange;

use super::options::{Style, Table, last};
use super::tables::SRUN;
use crate::shell::{base_name, is_among};

/// Name, options, and how many operands come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("env", "ignore-environment/i unset/u= chdir/C= null/0 debug/v", 0),
    (
        "numactl",
        "interleave/i= preferred/p= preferred-many/P= physcpubind/C= cpunodebind/N= membind/m= localalloc/l all/a balancing/b",
        0,
    ),
    ("taskset", "cpu-list/c all-tasks/a", 1),
    ("time", "format/f= output/o= append/a portability/p verbose/v quiet/q", 0),
    ("timeout", "signal/s= kill-after/k= preserve-status foreground verbose/v", 1),
    ("nice", "adjustment/n=", 0),
    ("ionice", "class/c= classdata/n= ignore/t", 0),
    ("nohup", "", 0),
    ("setsid", "wait/w fork/f", 0),
    ("stdbuf", "input/i= output/o= error/e=", 0),
    ("unbuffer", "", 0),
    ("strace", "/f /c /t /T /r /y /q /v output/o= /e= /s= /E=", 0),
    ("ltrace", "/f /c /t /T output/o= /e= /s=", 0),
    ("valgrind", "quiet/q verbose/v", 0),
    ("compute-sanitizer", "tool= log-file= leak-check=", 0),
    ("hpcrun", "event/e= output/o= trace/t count/c=", 0),
    ("likwid-pin", "/c= /C= /s= /q", 0),
    (
        "rocprof",
        "/i= /o= /d= /t= /m= stats hip-trace hsa-trace sys-trace roctx-trace kfd-trace parallel-kernels basenames= timestamp= flush-rate= trace-start= trace-period=",
        0,
    ),
    (
        "rocprofv2",
        "input/i= output-file/o= output-directory/d= plugin= hip-trace hsa-trace sys-trace roctx-trace kernel-trace hip-api hsa-api basenames",
        0,
    ),
    (
        "nsys",
        "output/o= trace/t= force-overwrite/f= sample/s= duration/d= delay/y= capture-range/c= backtrace/b= stats= mpi-impl= cuda-memory-usage=",
        0,
    ),
    (
        "ncu",
        "export/o= force-overwrite/f kernel-name/k= launch-count/c= launch-skip/s= set= metrics= section= target-processes=",
        0,
    ),
    ("perf", "event/e= output/o= freq/F= /g /d all-cpus/a call-graph= repeat/r=", 0),
    ("pat_run", "/g= /w /r /u /m=", 0),
    ("tau_exec", "/T=", 0),
];
/// These, and the ones above too, take their command after `--`.
const AFTER_DASHES: &str = "rocprofv3 rocprof-sys-run rocprof-sys-sample rocprof-compute omnitrace-run omnitrace-sample \
    omniperf hwloc-bind vtune advisor unitrace hpcdoctor uenv";

#[derive(Default)]
pub struct Wrapped<'w> {
    pub command: &'w [String],
    /// The command gets none of the wrapper's variables.
    pub clears: bool,
    pub changes: Vec<EnvChange>,
    pub folder: Option<String>,
    /// Why the command sees other files.
    pub hides: Option<&'static str>,
}

/// Where a launch line may start among the arguments of a tool that is no known wrapper.
pub fn handed_on(words: &[String]) -> &[String] {
    let is_debugger = is_among(base_name(&words[0]), "ddt map perf-report totalview tvconnect");
    let is_start = |at: &usize| words[at - 1] == "--" || (is_debugger && super::launcher_of(&words[*at..]).is_some());
    (1..words.len()).find(is_start).map_or(&[], |at| &words[at..])
}

pub const IN_IMAGE: &str = "it runs in an image, which is not followed";

/// `None` if the first word is no wrapper.
pub fn parse(words: &[String]) -> Option<Wrapped<'_>> {
    let (name, mut rest) = (base_name(words.first()?), &words[1..]);
    let after = |mark: &str| rest.iter().position(|word| word == mark).map_or(&[][..], |at| &rest[at + 1..]);
    let plain = |command| Some(Wrapped { command, ..Wrapped::default() });
    let (options, operands) = match name {
        "uenv" if rest.first().is_some_and(|verb| is_among(verb, "run start")) => {
            return Some(Wrapped { command: after("--"), hides: Some(IN_IMAGE), ..Wrapped::default() });
        }
        "gdb" | "rocgdb" | "cuda-gdb" => return plain(after("--args")),
        "salloc" => return plain(&rest[SRUN.read(rest).length..]),
        _ if is_among(name, AFTER_DASHES) => return plain(after("--")),
        _ => WRAPPERS.iter().find(|(known, ..)| *known == name).map(|(_, options, operands)| (options, *operands))?,
    };
    if is_among(name, "nsys perf") {
        let starts = rest.first().is_some_and(|verb| is_among(verb, "profile launch record stat"));
        rest = if starts { &rest[1..] } else { &[] };
    }
    let read = Table { options: std::slice::from_ref(options), style: Style::Getopt }.read(rest);
    // An option that is not in the table may have taken the next word, so only `--` can tell.
    let is_unsure = read.unsure.is_some() && name != "env";
    let command = if is_unsure { after("--") } else { rest.get(read.length + operands..).unwrap_or_default() };
    if name != "env" {
        return if is_unsure && command.is_empty() { None } else { plain(command) };
    }
    let (assignments, command) =
        command.split_at(command.iter().take_while(|word| word.contains('=') || *word == "-").count());
    let unset =
        read.settings.iter().filter(|setting| setting.name == "unset").map(|setting| EnvChange::unset(&setting.value));
    let set =
        assignments.iter().filter_map(|word| word.split_once('=')).map(|(name, value)| EnvChange::set(name, value));
    let clears = last(&read.settings, "ignore-environment").is_some() || assignments.iter().any(|word| word == "-");
    let folder = last(&read.settings, "chdir").map(|setting| setting.value.clone());
    Some(Wrapped {
        command,
        clears,
        changes: unset.chain(set).collect(),
        folder,
        hides: read.unsure.map(|_| "a word that `env` gets is not known"),
    })
}
