//! Where packages are found, compared with what real interpreters import.

use hpcdoctor_lab::Lab;

use crate::*;

/// Each module is in one place more than the last, so every place that is searched wins once.
fn with_namesakes(lab: &Lab, places: &[&str]) {
    let mut script = String::new();
    for index in 0..places.len() {
        places[index..].iter().for_each(|place| _ = lab.write(&format!("{place}/m{index}.py"), ""));
        script += &format!("try: import m{index}; print(m{index}.__file__)\nexcept ImportError: pass\n");
    }
    lab.write("code/body.py", script);
}

#[test]
fn modules_come_from_where_the_interpreter_takes_them() {
    let lab = with_venv();
    let user = |version| format!(".local/lib/python{version}/site-packages");
    lab.must(&format!(
        "{}; python -m venv --without-pip --copies --system-site-packages open",
        using("scientific-python")
    ));
    let open = "open/lib/python3.12/site-packages";
    with_namesakes(
        &lab,
        &[
            "code",
            "one",
            "two",
            SITE,
            open,
            "listed",
            "added",
            &user("3.11"),
            &user("3.12"),
            "base/lib/python3.12/site-packages",
        ],
    );
    for site in [SITE, open] {
        lab.write(&format!("{site}/a.pth"), "# a comment\r\n../../../../listed\r\n");
        lab.write(
            &format!("{site}/b.pth"),
            format!("import site; site.addsitedir('{}')\n", lab.path("added").display()),
        );
    }
    let conda = format!("{}/bin/python", tool("scientific-python").display());
    for python in ["$LAB/venv/bin/python", "$LAB/open/bin/python", "/usr/bin/python3", &conda] {
        for (variables, options) in [
            ("", ""),
            ("PYTHONPATH=one:$LAB/two", ""),
            ("PYTHONPATH=one", "-E"),
            ("PYTHONPATH=two PYTHONSAFEPATH=1", "-s"),
            ("PYTHONPATH=one", "-I"),
            ("PYTHONNOUSERSITE=1", ""),
            ("PYTHONUSERBASE=$LAB/base", "-u"),
            ("PYTHONPATH=one", "-S"),
        ] {
            lab.must(&format!("echo \"#!{python} {options}\" | cat - code/body.py >code/run; chmod +x code/run"));
            let real = lab.must(&format!("{variables} code/run | xargs -r realpath"));
            let report = lab.run(&format!("{variables} hpcdoctor check code/run --format json")).json();
            let rows = report["tables"][0]["rows"].as_array().into_iter().flatten();
            let found = rows.map(|row| std::fs::canonicalize(row[2].as_str().unwrap()).unwrap().display().to_string());
            assert_eq!(Vec::from_iter(found), Vec::from_iter(real.lines()), "{variables} {python} {options}");
        }
    }
}

#[test]
fn a_missing_package_is_an_error_only_if_it_is_sure_to_be_imported_and_missed() {
    let lab = with_venv();
    lab.write("helper.py", "import os, math, _ctypes\nimport nunpy\n");
    lab.write(&format!("{SITE}/numpy/__init__.py"), "");
    lab.write("run.py", "\u{feff}if __name__ == '__main__':\r\n    import helper\r\n");
    let finding = check(&lab, ACTIVATE, "run.py").finding("modules/python-package-missing");
    assert_eq!((&finding["evidence"][0]["path"], &finding["evidence"][0]["line"]), (&"helper.py".into(), &2.into()));
    assert!(finding["severity"] == "error" && finding.to_string().contains("but has numpy"), "{finding:#}");
    lab.write(&format!("{SITE}/rootutils.py"), "import sys\ndef set_up(folder): sys.path.insert(0, folder)\n");
    lab.write("io.py", "import absent\n");
    for script in [
        "try:\n    import helper\nexcept ImportError:\n    pass",
        "def later():\n    import absent",
        "import os\nif os.environ.get('X'): import absent",
        "'''\nimport absent\n'''",
        "import sys; sys.path.append('lib')\nimport beside",
        "import rootutils; rootutils.set_up('lib')\nimport beside",
        "import io, empty",
    ] {
        lab.write("run.py", script);
        lab.must(&format!("mkdir -p lib empty; touch lib/beside.py; {ACTIVATE}; python run.py"));
        assert_eq!(alarms(&check(&lab, ACTIVATE, "run.py")), [""; 0], "{script}");
    }
}

#[test]
fn a_projects_package_above_the_script_is_found() {
    const RULE: &str = "modules/python-package-off-path";
    let lab = with_venv();
    lab.must("mkdir -p src/model data wandb; touch src/model/__init__.py data/load.py wandb/run.log");
    for import in ["model", "data.load"] {
        lab.write("tools/run.py", format!("import {import}\n"));
        let (checked, explained) = (
            check(&lab, ACTIVATE, "tools/run.py"),
            lab.run(&format!("{ACTIVATE}; python tools/run.py 2>log; hpcdoctor explain log --format json")),
        );
        assert_eq!([checked.rules("error"), explained.rules("error")], [[RULE]; 2]);
        lab.must(&format!("{ACTIVATE}; {}; python tools/run.py", checked.checked_fixes(RULE)[0]));
    }
    lab.write("tools/run.py", "import wandb\n");
    assert_eq!(check(&lab, ACTIVATE, "tools/run.py").rules("error"), ["modules/python-package-missing"]);
}

#[test]
fn editable_installs_are_followed_and_other_code_in_pth_files_is_not_run() {
    let lab = with_venv();
    lab.write("project/mine/__init__.py", "");
    lab.write(
        &format!("{SITE}/__editable__.mine-1.pth"),
        "import __editable___mine_finder; __editable___mine_finder.install()",
    );
    let mapping = format!("MAPPING: dict[str, str] = {{'mine': '{}'}}\n", lab.path("project/mine").display());
    lab.write(&format!("{SITE}/__editable___mine_finder.py"), mapping);
    lab.write(&format!("{SITE}/hook.pth"), "import os, sys; os.mkdir('ran'); sys.path.append(os.getcwd())\n");
    lab.write("run.py", "import mine, absent\n");
    let ran = check(&lab, ACTIVATE, "run.py");
    assert!(alarms(&ran).is_empty() && !lab.path("ran").exists(), "{}", ran.stdout);
    assert!(ran.stdout.contains("project/mine") && ran.stdout.contains("hook.pth runs code"), "{}", ran.stdout);
}

#[test]
fn a_profiled_script_sees_the_working_folder_and_a_folder_runs_its_main_module() {
    let lab = with_venv();
    lab.must("mkdir app; touch top.py; echo import top >app/__main__.py");
    for (arguments, fails) in [("-m cProfile app/__main__.py", false), ("app", true)] {
        lab.write("job.sh", format!("#!/bin/bash\n{ACTIVATE}\npython {arguments}\n"));
        assert_eq!(lab.run("bash job.sh").status != Some(0), fails);
        assert_eq!(alarms(&check(&lab, ":", "job.sh")).len(), usize::from(fails));
    }
}

#[test]
fn what_a_hook_supplies_is_not_missed() {
    let lab = with_venv();
    lab.write("run.py", "import distutils\n");
    // The rest of this release of setuptools is too old for Python 3.12.
    lab.must(&format!(
        "{}; python -m venv --without-pip new; site=new/lib/python3.12/site-packages
        cp -a {}/lib/python3*/site-packages/{{*setuptools*,*distutils*}} $site
        : >$site/setuptools/__init__.py; new/bin/python run.py",
        using("scientific-python"),
        tool("setuptools").display()
    ));
    assert_eq!(alarms(&check(&lab, "source new/bin/activate", "run.py")), [""; 0]);
    assert_eq!(alarms(&check(&lab, "source new/bin/activate; rm new/lib/*/*/*.pth", "run.py")).len(), 1);

    // The finder of an editable install may lie in a package of its own, as with Hatch and PDM.
    lab.write(&format!("{SITE}/mine.pth"), "import _impl_mine\n");
    lab.write(&format!("{SITE}/_impl_mine.py"), "from editables.redirector import install\ninstall()\n");
    lab.write(&format!("{SITE}/editables/redirector.py"), "import sys\ndef install(): sys.path.append('src')\n");
    lab.must(&format!("mkdir src; touch src/mine.py; echo import mine >run.py; {ACTIVATE}; python run.py"));
    assert_eq!(alarms(&check(&lab, ACTIVATE, "run.py")), [""; 0]);
}

#[test]
fn what_is_past_a_limit_is_left_unchecked() {
    let lab = with_venv();
    for (make, limit) in [
        ("{ printf 'import os'; seq -f ,m%g 200000 | tr -d '\\n'; } >run.py", "over 20000 names"),
        (":", "only the first 20 are told"),
        ("truncate -s 17M run.py; echo '#!/usr/bin/env python3' | dd of=run.py conv=notrunc", "16 MiB"),
        ("echo import absent >run.py; seq 200000 >venv/lib/python3.11/site-packages/a.pth", "first 5000 entries"),
    ] {
        let ran = check(&lab, &format!("{make}; {ACTIVATE}; ulimit -v 1000000"), "run.py");
        assert!(ran.json()["unchecked"].to_string().contains(limit), "{ran:#?}");
    }
}

#[test]
fn the_user_site_that_hides_a_conda_package_is_named() {
    let (lab, conda) = (Lab::new(), using("scientific-python"));
    lab.write(".local/lib/python3.12/site-packages/numpy/__init__.py", "");
    lab.write("run.py", "import numpy\nnumpy.zeros(1)\n");
    assert_ne!(lab.run(&format!("{conda}; python run.py")).status, Some(0));
    let ran = check(&lab, &conda, "run.py");
    assert_eq!(alarms(&ran), ["warning modules/python-package-shadowed"]);
    lab.must(&format!("{conda}; {}; python run.py", ran.checked_fixes("modules/python-package-shadowed")[0]));
}

#[test]
fn packages_of_another_python_on_pythonpath_are_an_error() {
    let (lab, set_up) = with_foreign_numpy();
    let finding = fails_until_fixed(&lab, &set_up, "loader/other-python");
    assert!(finding.contains("numpy was built for Python 3.11, but this is Python 3.12"), "{finding}");
    fails_until_fixed(&lab, &format!("{}; export PYTHONHOME=/usr", using("scientific-python")), "modules/python-home");
}

#[test]
fn broken_and_hostile_input_gets_an_answer() {
    let lab = with_venv();
    lab.must("for i in $(seq 2000); do echo import m$((i + 1)) >m$i.py; done; echo 'import m1, run' >run.py");
    assert!(check(&lab, ACTIVATE, "run.py").stdout.contains("nest over"));
    lab.must("tail -c 100000 /usr/bin/bash | tr -d '\\0' >junk.py");
    assert_eq!(check(&lab, ACTIVATE, "junk.py").status, Some(0));
    lab.must("ln -sf /gone/python3 venv/bin/python3");
    assert!(check(&lab, ":", "venv").finding("loader/bad-interpreter").to_string().contains("/gone/python3"));
}
