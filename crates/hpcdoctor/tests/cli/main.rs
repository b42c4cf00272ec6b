//! What all commands share: rules, settings, output formats and help.

mod formats;
mod help;
mod manual;
mod rules;
mod settings;
mod sites;
mod threads;
mod walk_through;

use hpcdoctor_lab::Lab;

/// A lab whose `job.out` has one error, on a line full of things that could be taken for markup.
fn failed_job() -> Lab {
    let lab = Lab::new();
    let line =
        "./app: error while loading shared libraries: lib<b>[x](y){0}```\u{7}\u{9b}.so: cannot open shared object file";
    lab.write("job.out", format!("starting\n{line}: No such file or directory\n"));
    lab
}
