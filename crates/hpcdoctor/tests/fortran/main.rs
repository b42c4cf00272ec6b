//! `check` on Fortran sources. gfortran is real; CCE is only its name, version and flags.

use hpcdoctor_lab::{Lab, Ran};

const NOTHING: [&str; 0] = [];
const CCE_16: &str = "LOADEDMODULES=PrgEnv-cray/8.4.0:cce/16.0.1:craype-accel-amd-gfx90a";
const DECLARE_CREATE: &str = "compiler/cce-declare-create";
const SWITCHED_OFF: &str = "build/offload-switched-off";
const FOREIGN_MODULE: &str = "compiler/module-file-of-other-compiler";

const FIELDS: &str = "module fields
#ifdef POINTERS
  real, pointer :: q(:)
  !$acc declare link(q)
#else
  real, allocatable :: q(:)
  !$acc declare create(q)
#endif
end module
";
const LOOPS: &str = "program loops
  real :: a(9, 9)
  !$acc parallel loop collapse(2)
  do i = 1, 9; do j = 1, 9; a(i, j) = 0; end do; end do
end program
";
const UNIFIED: &str =
    "program p\n!$omp requires &\n!$omp& unified_shared_memory\n!$omp target\n!$omp end target\nend\n";

fn check(lab: &Lab, environment: &str, arguments: &str) -> Ran {
    lab.run(&format!("{environment} hpcdoctor check --format json {arguments}"))
}

/// Checks `source` as `command` compiles it, by way of a database in a build folder beside it.
fn compiled(source: &str, command: &str, environment: &str, arguments: &str) -> Ran {
    let lab = Lab::new();
    let file = lab.write("src/a.F90", source);
    let entry = serde_json::json!([{"directory": lab.path("build"), "file": file, "command": format!("{command} -c {}", file.display())}]);
    lab.write("build/compile_commands.json", entry.to_string());
    check(&lab, environment, &format!("src/a.F90 {arguments}"))
}

fn alone(name: &str, source: &str, environment: &str, arguments: &str) -> Ran {
    let lab = Lab::new();
    lab.write(name, source);
    check(&lab, environment, &format!("{name} {arguments}"))
}

#[test]
fn declare_create_depends_on_the_version_and_the_macros() {
    let warnings = |command, environment: &str| compiled(FIELDS, command, environment, "").rules("warning");
    assert_eq!(warnings("ftn -h acc", CCE_16), [DECLARE_CREATE]);
    assert_eq!(warnings("ftn -hacc -DPOINTERS", CCE_16), NOTHING);
    assert_eq!(warnings("ftn -hnoacc", CCE_16), NOTHING);
    assert_eq!(warnings("ftn -hacc", &CCE_16.replace("16.0.1", "17.0.0")), NOTHING);
    assert_eq!(warnings("gfortran -fopenacc", CCE_16), NOTHING);
    let undecided = alone("a.F90", FIELDS, CCE_16, "");
    assert_eq!(undecided.rules("warning"), NOTHING);
    assert!(undecided.json()["unchecked"].to_string().contains("declare create"));
}

#[test]
fn a_lone_source_is_judged_for_the_loaded_compiler_in_either_form() {
    let fixed = "      MODULE M\r\nC     FIELDS\r\n      REAL, ALLOCATABLE ::\r\n     &  Q(:)\r\nC$ACC DECLARE\r\nC$ACC& CREATE(Q)\r\n      END MODULE\r\n";
    let free = "module m\nreal, allocatable :: q(:)\n!$acc declare create(q)\nend module\n";
    for (name, source, line) in [("m.f", fixed, 5), ("m.f90", free, 3), ("m.f", free, 3), ("attachment.txt", free, 3)] {
        let finding = alone(name, source, CCE_16, "").finding(DECLARE_CREATE);
        assert_eq!(finding["evidence"][0]["line"], line, "{name}");
        assert!(finding["fixes"].to_string().contains("declare link(q)"));
    }
    let unknown = alone("m.f90", free, "", "");
    assert!(unknown.findings().is_empty() && unknown.json()["unchecked"].to_string().contains("compiler is not known"));
}

#[test]
fn unified_shared_memory_needs_xnack_on_amd_gpus() {
    let rule = "gpu/source-requires-xnack";
    let fix = &alone("a.f90", UNIFIED, "HSA_XNACK=0", "--gpu gfx90a").checked_fixes(rule)[0];
    assert_eq!(alone("a.f90", UNIFIED, &format!("{fix};"), "--gpu gfx90a").rules("warning"), NOTHING);
    assert_eq!(alone("a.f90", UNIFIED, "", "--gpu sm_90").rules("warning"), NOTHING);
    for gpu in ["--gpu gfx90a:xnack+", "--gpu gfx1100"] {
        assert_eq!(alone("a.f90", UNIFIED, "", gpu).rules("warning"), NOTHING);
    }
    assert!(alone("a.f90", UNIFIED, "", "").json()["unchecked"].to_string().contains("XNACK"));
    let built_for = |target| {
        compiled(UNIFIED, &format!("amdflang -fopenmp --offload-arch={target}"), "HSA_XNACK=1", "").rules("warning")
    };
    assert_eq!(built_for("gfx90a:xnack-"), ["gpu/unified-memory-built-xnack-off"]);
    assert_eq!(built_for("gfx90a:xnack+"), NOTHING);
}

#[test]
fn the_printed_command_switches_the_directives_on_in_a_real_build() {
    for generator in ["Unix Makefiles", "Ninja"] {
        let lab = Lab::new();
        lab.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(p Fortran)\nadd_executable(app a.f90)",
        );
        lab.write("a.f90", LOOPS);
        let offloads = || lab.must("cmake --build b; nm b/app").contains("GOACC_parallel");
        lab.must(&format!("cmake -B b -G '{generator}'"));
        assert!(!offloads());
        assert_eq!(check(&lab, "", "b").rules("note"), [SWITCHED_OFF]);
        let finding = check(&lab, "", "b --gpu gfx90a").finding(SWITCHED_OFF);
        assert_eq!(finding["severity"], "warning");
        lab.must(finding["fixes"][0]["command"].as_str().unwrap());
        assert!(offloads() && check(&lab, "", "b --gpu gfx90a").findings().is_empty());
    }
}

#[test]
fn each_compiler_has_its_own_switch() {
    let target = "!$omp target\n!$omp end target\nend\n";
    let both = format!("!$acc kernels\n!$acc end kernels\n{target}");
    for (source, command, wanted) in [
        (target, "amdflang -fopenmp", Some("--offload-arch=gfx90a")),
        (target, "nvfortran -mp", Some("-mp=gpu")),
        (target, "ftn -hacc", Some("-homp")),
        (target, "ftn -h noacc,omp", None),
        (&both, "ftn -fopenmp", None),
        (LOOPS, "nvfortran -acc=gpu", None),
        (target, "flang -fopenmp --offload-targets=amdgcn-amd-amdhsa", None),
        ("#ifndef CPU\n!$acc kernels\n#endif\nend\n", "gfortran -Wp,-DCPU", None),
        ("#ifndef _LP64\n!$acc kernels\n#endif\nend\n", "gfortran", None),
        ("!$omp parallel\n!$omp end parallel\nend\n", "gfortran", None),
        ("#ifdef _OPENACC\n!$acc kernels\n#endif\nend\n", "gfortran", None),
    ] {
        let ran = compiled(source, command, CCE_16, "");
        match wanted {
            Some(flag) => assert!(ran.finding(SWITCHED_OFF)["fixes"].to_string().contains(flag), "{command}"),
            None => assert_eq!(ran.rules("warning"), NOTHING, "{command}"),
        }
    }
}

#[test]
fn cce_needs_an_accelerator_module() {
    let finding = compiled(LOOPS, "ftn -hacc", "LOADEDMODULES=PrgEnv-cray/8.6.0:cce/18.0.1", "--gpu gfx90a")
        .finding("modules/offload-without-accel-target");
    assert_eq!(finding["fixes"][0]["command"], "module load craype-accel-amd-gfx90a");
}

#[test]
fn cces_debug_flags_and_defaults() {
    let with = |flags: &str| compiled(LOOPS, &format!("ftn -hacc {flags}"), CCE_16, "");
    for flags in ["-g", "-G0", "-O2 -G 1"] {
        assert_eq!(with(flags).rules("warning"), ["compiler/cce-debug-changes-offload"], "{flags}");
    }
    assert_eq!(with("-g -O2,ipa1").rules("warning"), NOTHING);
    assert_eq!(with("-e D").rules("warning"), ["compiler/cce-debug-checks-in-kernels"]);
    assert_eq!(
        (with("-G2 -em").rules("warning"), with("-G2").rules("note")),
        (vec![], vec!["compiler/cce-acc-model-defaults".into()])
    );
    assert!(with("-G2 -hacc_model=auto_async_none:no_fast_addr").findings().is_empty());
}

#[test]
fn defaultmap_is_a_trap_in_one_release() {
    let source = "!$omp target defaultmap(tofrom:scalar)\n!$omp end target\nend\n";
    let under = |version| alone("a.f90", source, &CCE_16.replace("16.0.1", version), "").rules("warning");
    assert_eq!((under("21.0.2"), under("20.0.0")), (vec!["compiler/cce-defaultmap".into()], vec![]));
}

#[test]
fn a_module_file_must_come_from_the_same_compiler() {
    let lab = Lab::new();
    lab.write("lib/kinds.f90", "module kinds\nend module\n");
    lab.must("cd lib; gfortran -c kinds.f90");
    let (user, include) = ("use, non_intrinsic :: Kinds\nend\n", format!("-I {}", lab.path("lib").display()));
    let errors = |compiler: &str| compiled(user, &format!("{compiler} {include}"), CCE_16, "").rules("error");
    assert_eq!(errors("gfortran"), NOTHING);
    assert_eq!(errors("mpif90"), NOTHING);
    assert_eq!(errors("ftn"), [FOREIGN_MODULE]);
    lab.write("user.f90", user);
    for damage in [
        "zcat kinds.mod | sed \"1s/'15'/'14'/\" | gzip >old; mv old kinds.mod",
        "echo '!mod$ v1 sum:027e02e1ec8ee360' >kinds.mod",
    ] {
        lab.must(&format!("cd lib; {damage}; if gfortran -I. -c ../user.f90; then exit 1; fi"));
        assert_eq!(errors("mpif90"), [FOREIGN_MODULE]);
    }
    assert_eq!(compiled("end\n", &format!("gfortran {include}"), "", "").rules("error"), NOTHING);
}

#[test]
fn a_text_file_named_mod_is_no_leftover() {
    let lab = Lab::new();
    lab.write("b/CMakeCache.txt", "CMAKE_Fortran_COMPILER:FILEPATH=/usr/bin/gfortran\n");
    lab.write("b/potential.mod", "pair_style sw\n");
    assert_eq!(check(&lab, "", "b").rules("warning"), NOTHING);
    lab.write("b/kinds.mod", "\r\0\0\0\x01\0\0\0k820309");
    assert_eq!(check(&lab, "", "b").rules("warning"), [FOREIGN_MODULE]);
}

#[test]
fn a_line_that_names_many_arrays_is_not_copied_for_each() {
    let names = Vec::from_iter((0..100_000).map(|number| format!("a{number}"))).join(",");
    let source = format!("module m\nallocatable {names}\n!$acc declare create({names})\nend\n");
    assert_eq!(alone("m.f90", &source, &format!("ulimit -v 1000000; {CCE_16}"), "").rules("warning"), [DECLARE_CREATE]);
}

#[test]
fn the_manuals_example_holds() {
    let site = hpcdoctor_lab::Site::new();
    site.write("fields.f90", "module fields\n  real, allocatable :: q(:,:)\n  !$acc declare create(q)\nend module\n");
    hpcdoctor_lab::follow_manual("fortran.md", |script| site.run(script));
}
