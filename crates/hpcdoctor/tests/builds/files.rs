//! Files that were renamed, saved on Windows or damaged.

use crate::{cache, check, fired};

#[test]
fn a_cache_is_known_by_its_content() {
    let lab = cache("");
    lab.write(
        "ticket.txt",
        "\u{feff}My cache:\r\n\r\nCMAKE_CXX_FLAGS:STRING=-xhip\r\nCMAKE_CACHEFILE_DIR:INTERNAL=/b\r\n",
    );
    assert_eq!(fired(&check(&lab, "ticket.txt")), ["link/language-flag-reaches-objects"]);
}

#[test]
fn a_toolchain_file_is_read_too() {
    let lab = cache("");
    lab.write("lumi.cmake", "set(CMAKE_HIP_ARCHITECTURES \"gfx908\" CACHE STRING \"\")\n");
    assert_eq!(fired(&check(&lab, "lumi.cmake --site lumi")), ["gpu/build-target-not-on-node"]);
}

#[test]
fn a_damaged_file_is_named_and_the_rest_is_still_judged() {
    let lab = cache("CMAKE_HIP_ARCHITECTURES:STRING=gfx90a\nKokkos_ARCH_VEGA908:BOOL=ON");
    lab.write(
        "b/compile_commands.json",
        "[\n{\"directory\": \"/b\", \"file\": \"a.c\", \"command\": \"cc -c a.c\"},\n{\"directory\": ",
    );
    let ran = check(&lab, "b");
    assert_eq!(ran.status, Some(2));
    assert!(ran.stderr.contains("compile_commands.json: the entry at line 3 is cut short"), "{ran:?}");
    lab.must("rm b/compile_commands.json; printf 'include build.ninja\\n' >b/build.ninja");
    assert_eq!(fired(&check(&lab, "b")), ["gpu/build-targets-disagree"]);
}

#[test]
fn a_database_may_stand_in_a_code_fence() {
    let lab = cache("");
    let entry = r#"{"directory": "/b", "file": "a.hip", "command": "hipcc --offload-arch=gfx908 -c a.hip"}"#;
    lab.write("b/compile_commands.json", format!("Ours:\n```json\n[\n{entry}\n]\n```\n"));
    assert_eq!(fired(&check(&lab, "b --gpu gfx90a")), ["gpu/build-target-not-on-node"]);
}
