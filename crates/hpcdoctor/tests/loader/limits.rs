//! What is past a limit is refused by that limit's name, under a memory cap.

use hpcdoctor_lab::Lab;

use crate::{app_without_its_library, assert_mentions, check};

/// Writes `big.so`, a sparse library whose dynamic section has the entries of a Python expression.
/// Its strings, which are `lib0`, `lib1` and so on at every 8th byte, start at address 2^20.
const FORGE: &str = r#"forge() { python3 -c '
import struct, sys
entries = b"".join(struct.pack("<QQ", *entry) for entry in [(5, 1 << 20), (10, 1 << 16), *eval(sys.argv[1]), (0, 0)])
with open("big.so", "wb") as file:
    file.write(struct.pack("<4s4B8xHHI3QI6H", b"\x7fELF", 2, 1, 1, 0, 3, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0))
    file.write(struct.pack("<2I6Q", 1, 4, 0, 0, 0, 1 << 31, 1 << 31, 4096))
    file.write(struct.pack("<2I6Q", 2, 4, 176, 176, 0, len(entries), len(entries), 8) + entries)
    file.seek(1 << 20)
    file.write(b"".join(struct.pack("8s", b"lib%d" % number) for number in range(8000)))
    file.truncate(1 << 31)
' "$1"; }"#;

#[track_caller]
fn assert_refused(lab: &Lab, making: &str, arguments: &str, limit: &str) {
    let ran = lab.run(&format!("{FORGE}\n{making}\nulimit -v 1000000; hpcdoctor check {arguments}"));
    assert!(ran.status == Some(2) && ran.stderr.contains(&format!("the limit of {limit}")), "{making}\n{ran:#?}");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let lab = Lab::new();
    let library = "echo 'int v;' | gcc -shared -xc - -o big.so";
    for (making, limit) in [
        ("forge '[(1, 0)] * 60000'", "2048 needed libraries"),
        ("forge '[(10, 1 << 30)]'", "512 MiB of symbol tables"),
        ("forge '[(7, 1 << 21), (8, 1 << 30)]'", "512 MiB of relocations"),
        (&format!("{library} -Wl,-soname,$(printf %05000d 0)"), "4096 bytes in a name"),
        (&format!("printf -- '-rpath %02000000d' 0 >list; {library} -Wl,@list"), "1048576 bytes in a name or path"),
        (&format!("{library} -Wl,-rpath,$(seq -s: 5000)"), "4096 folders in an RPATH"),
        (&format!("printf 'V%d {{}};' $(seq 5000) >map; {library} -Wl,--version-script,map"), "4096 symbol versions"),
    ] {
        assert_refused(&lab, making, "big.so", limit);
    }
}

#[test]
fn a_hash_table_that_is_one_long_chain_is_refused() {
    let lab = Lab::new();
    // In the first, names of `az` and `bY` collide. In the second, `aq` and `ba` do.
    for (style, pair) in [("gnu", "{az,bY}"), ("sysv", "{aq,ba}")] {
        let making =
            format!("printf 'int %s;' {} | gcc -shared -xc - -o big.so -Wl,--hash-style={style}", pair.repeat(14));
        assert_refused(&lab, &making, "big.so", "4096 symbols in one hash chain");
    }
}

#[test]
fn a_process_past_a_limit_is_refused() {
    let lab = app_without_its_library();
    assert_refused(&lab, "export LD_LIBRARY_PATH=$(seq -s: 5000)", "app", "4096 entries in LD_LIBRARY_PATH");
    assert_refused(
        &lab,
        "echo PATH=/bin$'\\n'LD_PRELOAD=$(seq -s: 5000) >env",
        "--env env app",
        "4096 entries in LD_PRELOAD",
    );
    let as_library = "forge '[(1, 0)] * 60000'; mv big.so libgreet.so.1; export LD_LIBRARY_PATH=.";
    assert_refused(&lab, as_library, "app", "2048 needed libraries");
    let many = "for i in $(seq 0 9); do forge '[(1, 8 * n) for n in range(2000)]'; mv big.so lib$i; done";
    assert_refused(&lab, &format!("rm lib*.1; {many}; export LD_LIBRARY_PATH=."), "lib0", "16384 libraries");
}

#[test]
fn a_tree_past_a_limit_is_refused() {
    assert_refused(&Lab::new(), "mkdir -p $(printf 'd/%.0s' $(seq 200))", "d", "128 levels of folders");
}

#[test]
fn many_missing_libraries_below_the_limit_are_all_told() {
    let ran = check(&Lab::new(), &format!("{FORGE}; forge '[(1, 8 * n) for n in range(300)]';"), "big.so");
    assert_mentions(&ran.findings()[0], &["lib0 is not found, nor are 299 other libraries", "lib298 and lib299"]);
}
