//! Environments as users paste them into tickets: `env`, `export -p`, `module list`, or their `module load` lines.

mod modules;

use anyhow::{Result, bail, ensure};
use hpcdoctor_model::text::is_variable_name;
use hpcdoctor_model::{Env, Fact};

/// A shell always has `PATH` and some of these. Without them, the paste is an excerpt.
const SHELL_VARIABLES: [&str; 4] = ["HOME", "USER", "SHLVL", "PWD"];
/// Judging them takes time for each pair. A large EasyBuild stack loads 300 modules, which set 2,000 variables.
const MOST_MODULES: usize = 1000;
const MOST_VARIABLES: usize = 20_000;

/// A variable, from a line of `env` or from a command.
struct Assignment {
    name: String,
    value: String,
    is_command: bool,
}

/// Reads `env` or `module list` output, or both, with whatever prose and prompts surround them.
pub fn pasted_environment(text: &str) -> Result<Env> {
    // A backslash continues a command, but in the output of `env` it may end a value.
    let is_value = |line: &str| !line.ends_with(' ') && line.split_once('=').is_some_and(|it| is_variable_name(it.0));
    let continued = |line: &str| line.strip_suffix("\\\n").filter(|start| !is_value(start)).map(|it| format!("{it} "));
    let text = String::from_iter(text.split_inclusive('\n').map(|line| continued(line).unwrap_or_else(|| line.into())));
    let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(['>', ' ', '\t']).trim_end());
    let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
    let assignments = assignments(&lines);
    ensure!(
        assignments.len() <= MOST_VARIABLES,
        "it sets more than the limit of {MOST_VARIABLES} variables; pass one `env`"
    );
    let has = |wanted: &str| assignments.iter().any(|it| it.name == wanted && !it.value.contains('$'));
    let is_whole = has("PATH") && SHELL_VARIABLES.into_iter().any(has);
    let modules = modules::loaded(&lines);
    let mut env = match () {
        () if is_whole => Env::default(),
        () if !assignments.is_empty() => Env::unknown("only some variables were given; pass the whole output of `env`"),
        () if modules.is_some() => Env::unknown("a module list does not show variables; pass the output of `env`"),
        () if modules::is_avail(&lines) => {
            bail!("this looks like `module avail`, with no module marked as loaded; pass `module list` or `env`")
        }
        () => {
            bail!("found no variables, and no modules named in full; pass the output of `env` or of `module list 2>&1`")
        }
    };
    if let Some(modules) = modules {
        env.set("LOADEDMODULES", modules.join(":"));
    }
    for Assignment { name, value, is_command } in assignments {
        // A line of an excerpt may be a script's, as in `OMP_NUM_THREADS=$N srun ./app`.
        let shell_marks: &[char] = if is_command {
            &['$', '`']
        } else if is_whole {
            &[]
        } else {
            &['$', '`', ' ', ';']
        };
        let unexpanded = || Fact::Unknown(format!("a shell command sets {name}; pass the output of `env`"));
        let value = if value.contains(shell_marks) { unexpanded() } else { Fact::Known(value) };
        env.insert(name, value);
    }
    let count = env.list("LOADEDMODULES").count();
    ensure!(count <= MOST_MODULES, "it names more than the limit of {MOST_MODULES} modules; pass one `module list`");
    Ok(env)
}

/// It stops one past the limit.
fn assignments(lines: &[&str]) -> Vec<Assignment> {
    let mut found = Vec::new();
    let mut add = |name: &str, value: &str, is_command| {
        if is_variable_name(name) && found.len() <= MOST_VARIABLES {
            found.push(Assignment { name: name.into(), value: value.into(), is_command });
        }
    };
    let mut lines = lines.iter();
    while let Some(line) = lines.next() {
        let declared = ["declare -x ", "declare -rx "].iter().find_map(|prefix| line.strip_prefix(prefix));
        if let Some(rest) = line.trim_start_matches("$ ").strip_prefix("export ") {
            // Where `;` is quoted, the text before it is no command.
            let first_command = rest.split_once(';').and_then(|(first, _)| shlex::split(first));
            let words = first_command.or_else(|| shlex::split(rest)).unwrap_or_default();
            words.iter().map_while(|word| word.split_once('=')).for_each(|(name, value)| add(name, value, true));
        } else if let Some((name, value)) = declared.unwrap_or(line).split_once('=') {
            if value.starts_with("() {") {
                // An exported function, whose body may hold assignments.
                _ = value.ends_with('}') || lines.any(|line| *line == "}");
                continue;
            }
            let words = value.starts_with(['"', '\'']).then(|| shlex::split(value)).flatten();
            add(name, words.as_deref().filter(|words| words.len() == 1).map_or(value, |words| &words[0]), false);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use hpcdoctor_model::Fact;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn modules(text: &str) -> String {
        pasted_environment(text).unwrap().get("LOADEDMODULES").unwrap().into()
    }

    #[test]
    fn every_form_of_list_gives_the_same_modules() {
        for text in [
            "\nCurrently Loaded Modules:\n  1) cce/16.0.1 (S)   3) rocm/5.2.3\n  2) craype-network-ofi\n\n  Where:\n   S:  Sticky",
            "Currently Loaded Modules: 1) cce/16.0.1 2) craype-network-ofi 3) rocm/5.2.3\nInactive Modules:\n 1) fftw/3",
            "Hi,\n> $ module list\n> Currently Loaded Modulefiles:\n> 1) cce/16.0.1(default) 2) craype-network-ofi <aL>\n> 3) rocm/5.2.3",
            "Currently Loaded Modulefiles:\ncce/16.0.1(default)\ncraype-network-ofi\nrocm/5.2.3\n",
            "me@uan01:~> module -t list\ncce/16.0.1\ncraype-network-ofi\n\nrocm/5.2.3\n",
            "--- /opt/core ---\n cce/15.0.1  cce/16.0.1 (L,D)\n craype-network-ofi (L)\n rocm/5.2.3 <L>\n rocm/6.0.0 (D)",
            "cce/16.0.1\rcraype-network-ofi\rrocm/5.2.3",
            "1) cce/16.0.1\n2) craype-network-ofi\n3) rocm/5.2.3",
            "No modules loaded\nCurrently Loaded Modules:\n1) cce/16.0.1 2) craype-network-ofi 3) rocm/5.2.3\nI tried 1) this",
            "module load rocm/6.0.0 cce/16.0.1 # both\nmodule load craype-network-ofi\nmodule swap rocm rocm/5.2.3",
            "me@uan01:~> ml cce/16.0.1 craype-network-ofi\n[me@login1 run]$ ml av fftw\n$ ml rocm/5.2.3 2> log.txt",
            "ml cce/16.0.1 fftw hdf5 craype-network-ofi rocm/6.0.0; ml -fftw; ml del hdf5; ml sw rocm rocm/5.2.3",
            "module load fftw; module --force purge && module -q load cce/16.0.1 \\\n craype-network-ofi\\\n rocm/5.2.3",
        ] {
            assert_eq!(modules(text), "cce/16.0.1:craype-network-ofi:rocm/5.2.3", "{text}");
        }
    }

    #[test]
    fn what_a_paste_leaves_out_is_unknown() {
        let unlisted = |text| pasted_environment(text).unwrap().fact("HSA_XNACK").map(String::from);
        assert!(matches!(unlisted("cce/16.0.1"), Fact::Unknown(_)));
        let script = pasted_environment("export A=1\nmodule load PrgEnv-cray craype-accel-amd-$GPU").unwrap();
        assert!(matches!(script.fact("LOADEDMODULES"), Fact::Unknown(_)));
        assert!(matches!(unlisted("PE_ENV=CRAY\nPATH=/bin"), Fact::Unknown(_)));
        assert_eq!(unlisted("HOME=/u\nBASH_FUNC_ml%%=() {  a;\nHSA_XNACK=1\n}\nPATH=/bin"), Fact::Absent);
        assert_eq!(unlisted("SEPARATOR=\\\nHSA_XNACK=1"), Fact::Known("1".into()));
        assert_eq!(unlisted("declare -x HSA_XNACK=\"1\""), Fact::Known("1".into()));
    }

    #[test]
    fn a_scripts_lines_give_only_what_needs_no_shell() {
        let threads = |text| pasted_environment(text).unwrap().fact("OMP_NUM_THREADS").map(String::from);
        for text in [
            "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK",
            "OMP_NUM_THREADS=7 srun ./app",
            "export OMP_NUM_THREADS=$(nproc --all)",
        ] {
            assert!(matches!(threads(text), Fact::Unknown(_)), "{text}");
        }
        for text in [
            "export A='x;y' OMP_NUM_THREADS=7 B=1",
            "$ export OMP_NUM_THREADS=7; srun ./app",
            "export OMP_NUM_THREADS=\"7\" # one's cores",
        ] {
            assert_eq!(threads(text), Fact::Known("7".into()), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "my job fails", "---- /opt/modulefiles ----\n  cce/16.0.1 (D)  rocm/6.0.0", "/opt/m:\ncce/1\n"]
        {
            assert!(pasted_environment(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_list_in_columns_is_read_in_its_numbered_order(
            names in prop::collection::vec("[a-h]{1,9}/[0-9.]{1,6}", 1..30),
            height in 1..9usize,
        ) {
            let row = |top| names.iter().enumerate().skip(top).step_by(height).map(|(i, name)| format!("  {}) {name}", i + 1));
            let rows: Vec<String> = (0..height).map(|top| row(top).collect()).collect();
            prop_assert_eq!(modules(&format!("Currently Loaded Modules:\n{}", rows.join("\n"))), names.join(":"));
        }

        #[test]
        fn no_text_makes_it_panic(text in "(module |swap|Currently Loaded Modules:|[0-9]\\) |A=|\\(\\) \\{|\n|\\PC){0,40}") {
            _ = pasted_environment(&text);
        }
    }
}
