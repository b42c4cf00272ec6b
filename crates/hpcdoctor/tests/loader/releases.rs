//! The real loaders of other distributions, each in a root of its own, with `lib64` folders.

use hpcdoctor_lab::{Lab, tool};

use crate::oracle;

/// Where a copy of the library goes, each in its turn. `/opt` is in the RPATH, and `/cached` in the cache.
const PLACES: &str = "usr/lib64 usr/lib opt/tls opt/x86_64 opt/haswell opt/tls/x86_64 opt/glibc-hwcaps/x86-64-v2 \
    opt/aarch64 opt/atomics opt/tls/aarch64/atomics by/lib64 by/x86_64 by/haswell by/aarch64 \
    cached cached/tls cached/x86_64 cached/haswell cached/xeon_phi cached/glibc-hwcaps/x86-64-v2";

/// `run` starts a program of the root in that root.
fn assert_same_search(release: &str, target: &str, interpreter: &str, run: &str) {
    let lab = Lab::new();
    lab.must(&format!(
        "sysroot=$(echo {}/*/sysroot); mkdir -p root/{{etc,lib,lib64,sbin}}; echo /cached >root/etc/ld.so.conf
         cp $sysroot/lib64/libc.so.6 root/lib64; cp $sysroot/lib64/ld-linux* root{interpreter}; cp $sysroot/sbin/ldconfig root/sbin
         cc() {{ clang-19 --target={target}-linux-gnu -fuse-ld=lld -fPIC -nostdlib -xc - -xnone \"$@\"; }}
         echo 'int v;' | cc -shared -Wl,-soname,libv.so -o libv.so
         echo 'int _start;' | cc libv.so root/lib64/libc.so.6 -Wl,-rpath,'/opt:/by/$LIB:/by/$PLATFORM' -o root/app",
        tool(release).display()
    ));
    let mut found = 0;
    for place in PLACES.split(' ') {
        let real = lab.must(&format!(
            "mkdir -p root/cached root/{place}; cp libv.so root/{place}; {run} /sbin/ldconfig 2>/dev/null
             {run} {interpreter} --list /app 2>&1 || true"
        ));
        let ours = lab.run(&format!("hpcdoctor deps --root root --format ldd /app; rm root/{place}/libv.so")).stdout;
        let line = |text| oracle::without_addresses(text).into_iter().find(|line| line.contains("libv.so => /"));
        assert_eq!(line(&real), line(&ours), "{release}, {place}:\n{real}\n{ours}");
        found += usize::from(line(&real).is_some());
    }
    assert!(found >= 4, "{release} found only {found}");
}

#[test]
fn each_release_searches_its_own_folders() {
    for release in ["glibc-2.17", "glibc-2.28", "glibc-2.34", "glibc-2.39"] {
        assert_same_search(release, "x86_64", "/lib64/ld-linux-x86-64.so.2", "bwrap --bind root /");
    }
}

#[test]
fn so_does_the_loader_for_aarch64() {
    // The emulator is a dynamic program of this machine, and brings its own loader along.
    let emulator = "bwrap --bind root / --ro-bind /usr /host /host/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 \
        --inhibit-cache --library-path /host/lib/x86_64-linux-gnu /host/bin/qemu-aarch64";
    assert_same_search("glibc-2.28-aarch64", "aarch64", "/lib/ld-linux-aarch64.so.1", emulator);
}
