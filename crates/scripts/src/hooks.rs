//! The two places where Python and containers join in: commands that change the environment, and
//! programs that start other programs out of sight.

use hpcdoctor_model::Report;

use crate::context::Context;
use crate::shell::{Shell, base_name, is_among};
use crate::trace::Start;

const CONTAINER_RUNTIMES: &str = "apptainer singularity podman podman-hpc docker shifter sarus enroot ch-run";

/// Follows a command that changes the shell's environment by means of its own. `false` for any other.
///
/// `shell.env()` gives the environment before it, and `shell.adopt(&env)` takes the one after it.
pub fn change_environment(shell: &mut Shell, words: &[String]) -> bool {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words[..] {
        _ if shell.python_environment(&words) => {}
        ["spack", "load" | "unload", ..]
        | ["spack", "env", "activate" | "deactivate", ..]
        | ["uenv", "view" | "modules", ..]
        | ["pyenv", "activate" | "shell", ..] => shell.hide(&format!("`{} {}` is not followed", words[0], words[1])),
        ["spacktivate" | "despacktivate" | "workon", ..] | ["source" | ".", "activate" | "deactivate", ..] => {
            shell.hide("the change of environment is not followed");
        }
        // These define the commands above, and would take long to follow.
        ["source" | ".", file, ..] if file.ends_with("spack/setup-env.sh") || file.ends_with("profile.d/conda.sh") => {
            shell.hide(&format!("{} is not followed", base_name(file)));
        }
        _ => return false,
    }
    true
}

/// Judges a command whose real program lies behind it. `None` for a program that stands for itself.
///
/// `start.words` is the command and `start.scene` the place where it starts. The findings get the
/// script's lines, and their `Fix::changes` become diffs, like those of any program.
pub fn judge_command(context: &Context, start: &Start) -> Option<Report> {
    if let Some(report) = crate::container::judge(context, start) {
        return Some(report);
    }
    let name = base_name(start.words.first()?);
    let what = if is_among(name, CONTAINER_RUNTIMES) { "the program in the container" } else { "what Python imports" };
    if !runs_its_arguments(name) {
        return None;
    }
    let mut report = Report::default();
    report.leave_unchecked(what, format!("what `{name}` starts is not followed"));
    Some(report)
}

/// Whether [`judge_command`] takes the command.
pub fn runs_its_arguments(word: &str) -> bool {
    let name = base_name(word);
    is_among(name, CONTAINER_RUNTIMES) || name.starts_with("python") || is_among(name, "torchrun deepspeed accelerate")
}
