//! Real tracebacks, taken back to the file at fault.

use hpcdoctor_lab::Lab;

use crate::*;

fn explain(lab: &Lab, of_job: &str, of_shell: &str, options: &str) -> Ran {
    assert_ne!(lab.run(&format!("{of_job}; python run.py >job.out 2>&1")).status, Some(0));
    lab.run(&format!("{of_shell}; hpcdoctor explain job.out --format json {options}"))
}

#[test]
fn an_import_error_leads_to_the_library_and_a_fix_that_works() {
    let lab = with_solver();
    lab.write("run.py", "def main():\n    import solver\n\nmain()\n");
    // The traceback tells which environment it was.
    let ran = explain(&lab, ACTIVATE, "export SOLVER_ROOT=$LAB/deps", "");
    let first = &ran.findings()[0];
    assert!(first["severity"] == "error" && first["evidence"][0]["path"] == "job.out", "{first:#}");
    assert!(first.to_string().contains(&format!("solver/_core.{ENDING}")), "{first:#}");
    lab.must(&format!("{ACTIVATE}; {}; python run.py", ran.checked_fixes("loader/missing-library")[0]));

    let ran = explain(&lab, ACTIVATE, "export LD_LIBRARY_PATH=$LAB/deps/lib", "");
    assert!(ran.stdout.contains("which the job must set too"), "{}", ran.stdout);
    assert!(!explain(&lab, ACTIVATE, ACTIVATE, "--log-only").stdout.contains("_core.cpython"));
}

#[test]
fn an_undefined_symbol_leads_to_the_library_that_is_loaded_in_place_of_the_right_one() {
    let lab = with_solver();
    lab.library("old/libsolve.so.1", "int other() { return 0; }", "");
    lab.write("run.py", "import solver\n");
    let set_up = format!("{ACTIVATE}; export LD_LIBRARY_PATH=$LAB/old:$LAB/deps/lib");
    let fixes = explain(&lab, &set_up, &set_up, "").checked_fixes("loader/shadowed-library");
    lab.must(&format!("{set_up}; {}; python run.py", fixes[0]));
}

#[test]
fn numpys_long_message_leads_to_pythonpath() {
    let (lab, set_up) = with_foreign_numpy();
    let ran = explain(&lab, &set_up, &set_up, "");
    assert_eq!(ran.findings()[0]["rule"], "loader/other-python", "{}", ran.stdout);
    assert!(ran.findings()[0]["evidence"].as_array().unwrap().iter().any(|cited| cited["path"] == "run.py"));
    lab.must(&format!("{set_up}; {}; python run.py", ran.checked_fixes("loader/other-python")[0]));
}

#[test]
fn a_package_that_this_shell_has_shows_that_the_job_ran_another_python() {
    let lab = with_venv();
    lab.write("run.py", "import h5py\n");
    let ran = explain(&lab, ACTIVATE, &using("wheels"), "");
    assert!(ran.finding("modules/python-package-missing").to_string().contains("the job ran another Python"));
}
