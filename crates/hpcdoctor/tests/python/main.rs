//! Python scripts and environments, against real interpreters, conda environments and wheels.

mod explain;
mod gpu;
mod jobs;
mod libraries;
mod search;

use hpcdoctor_lab::{Lab, Ran, tool};

/// Where the lab's venv keeps its packages.
const SITE: &str = "venv/lib/python3.11/site-packages";
const ENDING: &str = "cpython-311-x86_64-linux-gnu.so";
const ACTIVATE: &str = "source venv/bin/activate";

/// A lab with an empty venv of the system's Python.
fn with_venv() -> Lab {
    let lab = Lab::new();
    lab.must("/usr/bin/python3 -m venv --without-pip venv");
    lab
}

/// The source of an extension module that calls `function` when it is imported.
fn extension_source(name: &str, function: &str) -> String {
    format!(
        "#include <python3.11/Python.h>\nint {function}();\n\
         static PyModuleDef module = {{PyModuleDef_HEAD_INIT, \"{name}\"}};\n\
         PyObject *PyInit_{name}(void) {{ {function}(); return PyModule_Create(&module); }}\n"
    )
}

/// A package in the venv whose extension module `_core` calls `function`.
fn package(lab: &Lab, name: &str, function: &str, flags: &str) {
    lab.write(&format!("{SITE}/{name}/__init__.py"), "from . import _core\n");
    lab.library(&format!("{SITE}/{name}/_core.{ENDING}"), &extension_source("_core", function), flags);
}

/// The package `solver`, which needs a library that is only in `deps/lib`.
fn with_solver() -> Lab {
    let lab = with_venv();
    lab.library("deps/lib/libsolve.so.1", "int solve() { return 0; }", "");
    package(&lab, "solver", "solve", "deps/lib/libsolve.so.1");
    lab
}

/// The command that puts an installed environment first on `PATH`.
fn using(environment: &str) -> String {
    format!("export PATH={}/bin:$PATH", tool(environment).display())
}

/// A `run.py` that imports NumPy, and the commands after which Python 3.12 finds that of Python 3.11.
fn with_foreign_numpy() -> (Lab, String) {
    let (lab, wheels) = (Lab::new(), tool("wheels"));
    lab.write("run.py", "import numpy\n");
    (
        lab,
        format!("{}; export PYTHONPATH={}/lib/python3.11/site-packages", using("scientific-python"), wheels.display()),
    )
}

fn check(lab: &Lab, set_up: &str, arguments: &str) -> Ran {
    lab.run(&format!("{set_up}; hpcdoctor check {arguments} --format json"))
}

/// The errors and warnings, each as `severity rule`.
fn alarms(ran: &Ran) -> Vec<String> {
    ["error", "warning"]
        .iter()
        .flat_map(|kind| ran.rules(kind).into_iter().map(move |it| format!("{kind} {it}")))
        .collect()
}

/// `run.py` fails for real with this error, and runs after the checked fix.
#[track_caller]
fn fails_until_fixed(lab: &Lab, set_up: &str, rule: &str) -> String {
    assert_ne!(lab.run(&format!("{set_up}; python run.py")).status, Some(0));
    let ran = check(lab, set_up, "run.py");
    assert_eq!(ran.rules("error"), [rule], "{}", ran.stdout);
    lab.must(&format!("{set_up}; {}; python run.py; hpcdoctor check run.py", ran.checked_fixes(rule)[0]));
    ran.finding(rule).to_string()
}
