//! Images against the stand-in Cray site, whose MPI, GTL and ROCm are stand-ins. Apptainer is real.

use hpcdoctor_lab::{Ran, Site, follow_manual, tool};

use crate::{HELPERS, alarms};

/// `box` has a program with an MPICH of its own, and this ROCm.
struct Cray(Site);

impl Cray {
    fn with_rocm(release: &str) -> Self {
        let cray = Self(Site::new());
        cray.must(&format!(
            "base img; mkdir -p img/opt/mpich/lib; cp -a /opt/rocm-{release} img/opt; ln -s rocm-{release} img/opt/rocm
            echo 'int MPI_Init() {{ return 0; }} int MPI_Comm_rank() {{}} int MPI_Comm_size() {{}} int MPI_Finalize() {{ return 0; }}' |
                gcc -xc - -shared -fPIC -Wl,-soname,libmpi.so.12 -o img/opt/mpich/lib/libmpi.so.12
            link() {{ gcc mpi.c -I$MPICH_DIR/include -Wl,--no-as-needed img/opt/mpich/lib/libmpi.so.12 \"$@\"; }}
            link -o img/usr/bin/app; link -o img/usr/bin/gpu-app img/opt/rocm/lib/libamdhip64.so
            mkdir -p img/.singularity.d/env
            echo export LD_LIBRARY_PATH=/opt/mpich/lib:/opt/rocm/lib >img/.singularity.d/env/90-environment.sh; command apptainer -s build -F --sandbox box img"
        ));
        cray
    }

    fn entering(script: &str) -> String {
        format!("{HELPERS}; export PATH=$PATH:{}/bin MPICH_VERSION_DISPLAY=1\n{script}", tool("apptainer").display())
    }

    #[track_caller]
    fn must(&self, script: &str) -> String {
        self.0.must(&Self::entering(script))
    }

    fn check(&self, setup: &str, arguments: &str) -> Ran {
        self.0.run(&Self::entering(&format!("{setup}\nhpcdoctor check --format json box {arguments}")))
    }
}

const NOT_REPLACED: &str = "container/mpi-not-replaced";
const GPU_AWARE: &str = "export MPICH_GPU_SUPPORT_ENABLED=1";

#[test]
fn the_printed_binds_put_cray_mpich_in_place_of_the_images() {
    let cray = Cray::with_rocm("6.2.4");
    for (setup, program) in [("", "app"), (GPU_AWARE, "gpu-app")] {
        let (run, exec) = (format!("apptainer exec box {program}"), format!("--exec {program}"));
        assert!(!cray.must(&format!("{setup}\n{run}")).contains("CRAY MPICH"));
        let ran = cray.check(setup, &exec);
        assert_eq!(alarms(&ran), [NOT_REPLACED], "{}", ran.stdout);
        let fixed = format!("{setup}\n{}", ran.checked_fixes(NOT_REPLACED)[0]);
        assert!(fixed.contains("/opt/cray,") && fixed.contains("/gnu/12.3/lib-abi-mpich"), "{fixed}");
        assert!(cray.must(&format!("{fixed}\n{run}")).contains("CRAY MPICH"), "{fixed}");
        assert_eq!(alarms(&cray.check(&fixed, &exec)), [""; 0]);
    }
    assert_eq!(alarms(&cray.check("", "")), [NOT_REPLACED]);
    assert_eq!(alarms(&cray.check("", "--exec env")), [""; 0]);
}

#[test]
fn the_images_rocm_is_held_against_the_gtl_and_the_driver() {
    let (cray, rule) = (Cray::with_rocm("7.0.2"), "container/gtl-needs-other-runtime");
    assert_eq!(alarms(&cray.check("", "")), [NOT_REPLACED, rule]);
    let ran = cray.check("echo 6.3.6 >/sys/module/amdgpu/version", "");
    assert!(alarms(&ran).contains(&"gpu/rocm-newer-than-driver".into()), "{}", ran.stdout);
    cray.must("echo 6.10.5 >/sys/module/amdgpu/version");
    let fix = &cray.check("", "--exec gpu-app").checked_fixes(NOT_REPLACED)[0];
    let preload = format!("{fix}; {GPU_AWARE} APPTAINERENV_LD_PRELOAD=$CRAY_MPICH_ROOTDIR/gtl/lib/libmpi_gtl_hsa.so.0");
    let failed = cray.0.run(&Cray::entering(&format!("{preload}; apptainer exec box gpu-app")));
    assert!(failed.stderr.contains("libamdhip64.so.6: cannot open"), "{failed:#?}");
    assert_eq!(cray.check(&preload, "--exec gpu-app").rules("error"), [rule]);
}

#[test]
fn cray_mpich_needs_the_hosts_fabric_devices_and_launcher_files() {
    let cray = Cray::with_rocm("6.2.4");
    let fix = &cray.check("", "--exec app").checked_fixes(NOT_REPLACED)[0];
    for (setup, options, rule) in [
        ("", "--contain", "container/device-hidden"),
        ("mkdir -p /var/spool/slurmd", "", "container/launcher-files-hidden"),
        (
            "mkdir -p /var/spool/slurm{,d}; echo SlurmdSpoolDir=/var/spool/slurm/%n >conf; export SLURM_CONF=conf",
            "-B /var/spool/slurmd",
            "container/launcher-files-hidden",
        ),
        (
            "echo 'int fi_getinfo() {}' | gcc -xc - -shared -Wl,-soname,libfabric.so.1 -o img/opt/mpich/lib/libfabric.so.1
            command apptainer -s build -F --sandbox box img; APPTAINERENV_LD_LIBRARY_PATH=$MPICH_DIR/lib-abi-mpich:/opt/mpich/lib:/opt/cray/pe/lib64",
            "",
            "fabric/libfabric-without-cxi",
        ),
    ] {
        let (setup, options) = (format!("{fix}\n{setup}"), format!("--exec app {options}"));
        let ran = cray.check(&setup, &options);
        assert_eq!(alarms(&ran), [rule], "{}", ran.stdout);
        assert_eq!(alarms(&cray.check(&format!("{setup}\n{}", ran.checked_fixes(rule)[0]), &options)), [""; 0]);
    }
    assert_eq!(alarms(&cray.check(fix, "--exec gpu-app --containall --rocm -B /dev/cxi0")), [""; 0]);
}

#[test]
fn the_manual_is_true() {
    let cray = Cray::with_rocm("6.2.4");
    cray.must(
        "gcc mpi.c -I$MPICH_DIR/include img/opt/mpich/lib/libmpi.so.12 -Wl,-rpath,/opt/mpich/lib -o img/usr/bin/solver
        rm -r img/.singularity.d; command apptainer -s build app.sif img",
    );
    follow_manual("containers.md", |script| cray.0.run(&Cray::entering(script)));
}
