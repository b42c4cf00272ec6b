//! Compilers, MPI, OpenMP runtimes and GASNet, and the forms of the output.

use serde_json::Value;

use crate::{Shop, rows};

#[test]
fn start_up_objects_do_not_count_as_compilers() {
    let shop = Shop::new();
    shop.lab.write("part.f90", "subroutine part\nprint *, 1\nend");
    shop.lab.write("crt.s", ".ident \"GCC: (SUSE Linux) 7.5.0\"\n.section .note.GNU-stack");
    shop.must(
        "clang-19 main.c -o clang; gcc -c crt.s; gcc -nostartfiles crt.o main.c -e main -o suse; gcc -shared main.c crt.o -o suse.so
         gfortran -c part.f90; clang-19 main.c part.o -lgfortran -o mixed
         g++ -g -gz -xc++ -c main.c; gfortran -g -gz main.o part.f90 -o debug",
    );
    let built = |file| rows(&shop.inspect(file)["built_with"], "compiler version languages");
    assert!(shop.must("readelf -p .comment clang").contains("GCC: "));
    assert_eq!(built("clang"), ["Clang 19.1.7 []"]);
    assert_eq!([built("suse"), built("suse.so")], [["GCC 12.2.0 []"]; 2]);
    assert_eq!(built("mixed"), ["Clang 19.1.7 []", r#"GCC 12.2.0 ["Fortran"]"#]);
    assert_eq!(built("debug"), [r#"GCC 12.2.0 ["C++","Fortran"]"#]);
}

/// These compilers cannot be installed here, so their marks and symbols stand in for them.
#[test]
fn a_compiler_that_leaves_no_mark_is_known_by_its_runtime() {
    let shop = Shop::new();
    let ifort =
        "Intel(R) Fortran Intel(R) 64 Compiler for applications running on Intel(R) 64, Version 18.0.0.128 Build 1";
    for (mark, symbols, expected) in [
        ("", "__intel_new_feature_proc_init", "Intel null []"),
        ("", "__intel_new_feature_proc_init, for_set_reentrancy", r#"Intel Fortran null ["Fortran"]"#),
        (ifort, "for_write_seq_lis", r#"Intel Fortran 18.0.0.128 ["Fortran"]"#),
        ("Intel(R) Fortran 24.0-1640", "for_write_seq_lis", r#"Intel Fortran 24.0 ["Fortran"]"#),
        (" NVC++ 23.9-0", "pghpf_init", r#"NVIDIA HPC 23.9 ["Fortran"]"#),
        ("PGF90 13.9-0", "pghpf_init", r#"PGI 13.9 ["Fortran"]"#),
        ("", "wait_for_stop_core", "GCC 12.2.0 []"),
    ] {
        shop.lab.program("app", &format!(r#"asm(".ident \"{mark}\""); int {symbols}; int main() {{}}"#), "");
        assert_eq!(rows(&shop.inspect("app")["built_with"], "compiler version languages"), [expected]);
    }
}

#[test]
fn mpi_and_rocm_come_from_sonames_folders_and_the_compiler() {
    let shop = Shop::new();
    for soname in ["libmpi_gnu_123.so.12", "libmpi_gtl_hsa.so.0", "libamdhip64.so.6"] {
        shop.lab.library(&format!("lib/{soname}"), "", "");
    }
    let rpath = "-Wl,-rpath,/opt/rocm-5.7.1/lib:/opt/cray/pe/mpich/8.1.31/ofi/gnu/12.3/lib";
    shop.lab.program("cray", "int main() {}", &format!("lib/* {rpath}"));
    let ident = "AMD clang version 18.0.0git (https://github.com/RadeonOpenCompute/llvm-project roc-6.2.4 24392 1e2c)";
    shop.lab.program("amd", &format!(r#"asm(".ident \"{ident}\""); int main() {{}}"#), "lib/*");
    let named = |it: &Value| rows(&Value::Array(vec![it.clone()]), "name version").concat();
    let (cray, amd) = (shop.inspect("cray"), shop.inspect("amd"));
    assert_eq!([&cray["mpi"], &cray["rocm"], &amd["rocm"]].map(named), ["Cray MPICH 8.1.31", "ROCm 6", "ROCm 6.2.4"]);
    assert_eq!(cray["gtl"], "libmpi_gtl_hsa.so.0");
    assert_eq!(rows(&amd["built_with"], "compiler version"), ["AMD Clang 18.0.0"]);
    let version = shop.must("mpichversion --version | awk '{ print $NF; exit }'");
    assert_eq!(
        named(&shop.inspect("/usr/lib/x86_64-linux-gnu/libmpich.so.12")["mpi"]),
        format!("MPICH {}", version.trim())
    );
}

#[test]
fn ompt_is_told_from_the_runtimes_content_and_not_its_name() {
    let shop = Shop::new();
    assert_eq!(shop.inspect("/usr/lib/x86_64-linux-gnu/libgomp.so.1")["openmp"]["ompt"], false);
    assert_eq!(shop.inspect("/usr/lib/llvm-19/lib/libgomp.so")["openmp"]["ompt"], true);
}

#[test]
fn gasnet_is_found_in_a_stripped_program() {
    let shop = Shop::new();
    let source = r#"
        char volatile config[] = "$GASNetConfig: (libgasnet.a) RELEASE=2022.9.2,SPEC=0.16,CONDUIT=OFI(OFI-0.5/OFI-0.5),THREADMODEL=PAR $";
        int main() {}"#;
    shop.lab.program("app", source, "-s");
    let gasnet = &shop.inspect("app")["gasnet"];
    assert_eq!([&gasnet["version"], &gasnet["conduit"]], ["2022.9.2", "ofi"]);
}

#[test]
fn root_is_honoured_and_a_files_text_stays_text() {
    let shop = Shop::new();
    shop.lab.program("root/opt/real", r#"asm(".ident \"Linker: <b>|\\033[2J\""); int main() {}"#, "");
    shop.must("ln -s /opt/real root/opt/app");
    assert_eq!(shop.inspect("--root root /opt/app")["path"], "/opt/app");
    let markdown = shop.must("hpcdoctor inspect --root root --format markdown /opt/app");
    assert!(markdown.contains(r"| Linker | \<b\>\|") && !markdown.contains('\x1b'), "{markdown}");
    assert!(shop.must("hpcdoctor inspect root/opt/real").contains(r"\u{1b}[2J"));
}

#[test]
fn the_rocm_is_the_newest_that_fits_the_linked_runtime() {
    let shop = Shop::new();
    let ident = |release| format!(r#"asm(".ident \"AMD clang version 17.0.0 (llvm-project roc-{release} 1)\"");"#);
    shop.lab.write("parts.c", ["4.5.2", "5.1.0", "5.2.3", "6.0.0"].map(ident).concat());
    shop.must("link app parts.c");
    assert_eq!(shop.inspect("app")["rocm"]["version"], "5.2.3");
}
