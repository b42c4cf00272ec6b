//! A login node limits each user's processes, and threads count among them.

use hpcdoctor_lab::Lab;

#[test]
fn work_that_is_shared_among_threads_is_done_without_them() {
    let lab = Lab::new();
    lab.must(
        "chmod 755 .; cp $(type -p hpcdoctor) .; mkdir src bin
         for n in {1..30}; do printf 'module m%d\\nend module\\n' $n >src/m$n.f90; cp /bin/ls bin/ls$n; done",
    );
    // The limit does not bind root.
    let limited = "$([ $UID != 0 ] || echo setpriv --reuid 65534 --regid 65534 --clear-groups) prlimit --nproc=1";
    assert_ne!(lab.run(&format!("{limited} sh -c '(:)'")).status, Some(0));
    for command in ["check src", "check bin"] {
        assert_eq!(lab.must(&format!("{limited} ./hpcdoctor {command}")), lab.must(&format!("./hpcdoctor {command}")));
    }
}
