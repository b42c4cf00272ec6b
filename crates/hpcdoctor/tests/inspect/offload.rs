//! The OpenMP offload images of LLVM, GCC and CCE.

use serde_json::{Value, json};

use crate::{Shop, rows};

#[test]
fn llvm_images_and_their_requirements_are_read() {
    let shop = Shop::new();
    shop.must(
        "openmp --offload-arch=gfx90a --offload-arch=gfx942:xnack+ -o plain
         openmp --offload-arch=gfx90a -DUSM -o shared; strip shared; openmp --offload-arch=gfx90a -DUSM -c -o shared.o",
    );
    let (plain, shared, object) = (shop.inspect("plain"), shop.inspect("shared"), shop.inspect("shared.o"));
    assert_eq!(rows(&plain["gpu_code"], "target format"), ["gfx90a llvm-offload", "gfx942:xnack+ llvm-offload"]);
    assert_eq!(rows(&plain["target_sets"], "bundles"), ["1"]);
    assert_eq!(rows(&object["gpu_code"], "target kind"), ["gfx90a bitcode"]);
    assert_eq!([&plain, &shared, &object].map(|file| &file["unified_shared_memory"]), [false, true, true]);
    assert_eq!(plain["openmp"]["name"], "LLVM");
}

#[test]
fn older_clang_states_its_requirements_in_code() {
    let shop = Shop::new();
    for (flags, required) in [("-O0 -DUSM", true), ("-O2 -DUSM", true), ("-O2", false)] {
        shop.must(&format!("clang-15 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu {flags} -c offload.c"));
        assert_eq!(shop.inspect("offload.o")["unified_shared_memory"], required, "{flags}");
    }
}

#[test]
fn gccs_image_is_found_among_the_data() {
    let shop = Shop::new();
    shop.must("gcc_offload -foffload-options=-march=gfx906 -o app; strip app; gcc_offload -c");
    let app = shop.inspect("app");
    assert_eq!(rows(&app["gpu_code"], "target format"), ["gfx906:xnack- gcc-offload"]);
    assert_eq!(app["unified_shared_memory"], Value::Null);
    assert!(shop.must("hpcdoctor inspect offload.o").contains("GCC chooses the target when it links"));
}

/// A stand-in with the layout of CCE 21's executables, around a real code object.
pub const LIKE_CCE: &str = r#"
asm(".ident \"Cray clang version 0.0.0.0  (c3fb8a56d0f4e468a9d0387a93105d6911ac9420)\"");
asm(".pushsection cray_omp_offloading_entries, \"a\"; .zero 32; .popsection");
#ifdef IMAGE
asm(".pushsection .rodata; .balign 4096; .incbin \"image.co\"; .popsection");
#endif
int main() { return 0; }
"#;

#[test]
fn cces_image_is_found_and_a_sign_alone_is_unknown() {
    let shop = Shop::new();
    shop.lab.write("cce.c", LIKE_CCE);
    shop.must(
        "hip k --cuda-device-only --no-gpu-bundle-output --offload-arch=gfx90a -mcode-object-version=6 -o image.co
         gcc -s -DIMAGE cce.c -o app -Wl,-rpath,/opt/cray/pe/cce/21.0.2/cce/x86_64/lib; gcc cce.c -o hidden; gcc main.c -o host",
    );
    let app = shop.inspect("--kernels app");
    assert_eq!(rows(&app["built_with"], "compiler version"), ["Cray CCE 21.0.2"]);
    assert_eq!(rows(&app["gpu_code"], "target code_object_version format"), ["gfx90a 6 cce-offload"]);
    assert_eq!(rows(&app["kernels"], "demangled"), ["k"]);
    assert_eq!(rows(&shop.inspect("hidden")["built_with"], "compiler version"), ["Cray CCE null"]);
    assert!(shop.must("hpcdoctor inspect hidden").contains("GPU code    unknown"));
    assert!(shop.must("hpcdoctor inspect host").contains("GPU code    none"));
    assert_eq!(shop.inspect("host")["gpu_code_unread"], json!([]));
}

/// No Clang here writes version 2, so real bitcode is packed as LLVM's header describes.
#[test]
fn the_second_version_of_offload_binaries_is_read() {
    let shop = Shop::new();
    let pack = r#"
import struct, sys
strings, maps, entries, images = b"arch\0gfx90a\0gfx942\0", b"", b"", b""
maps_at = 32 + 3 * 40
strings_at = maps_at + 2 * 24
for value, name in (5, "gfx90a.bc"), (12, "gfx942.bc"):
    image = open(name, "rb").read()
    entries += struct.pack("<HHIQQQQ", 2, 1, 0, maps_at + len(maps), 1, strings_at + len(strings) + len(images), len(image))
    maps += struct.pack("<QQQ", strings_at, strings_at + value, 6)
    images += image
body = entries + struct.pack("<HHIQQQQ", 0, 1, 1, 0, 0, 0, 0) + maps + strings + images
sys.stdout.buffer.write(b"\x10\xff\x10\xad" + struct.pack("<IQQQ", 2, 32 + len(body), 32, 3) + body)
"#;
    shop.lab.write("pack.py", pack);
    shop.must(
        "for it in gfx90a gfx942; do hip k --cuda-device-only --no-gpu-bundle-output -emit-llvm --offload-arch=$it -o $it.bc; done
         python3 pack.py >packed; gcc -c main.c; objcopy --add-section .llvm.offloading=packed main.o",
    );
    assert_eq!(rows(&shop.inspect("main.o")["gpu_code"], "target kind"), ["gfx90a bitcode", "gfx942 bitcode"]);
}
