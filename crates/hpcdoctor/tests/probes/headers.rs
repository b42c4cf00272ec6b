//! Stand-ins with the faults of old Slingshot headers, and the real compilers.

use hpcdoctor_lab::Lab;

use crate::{assert_clean, assert_says, cure};

const EMPTY: &str = "static inline int cxi_cq_empty(struct cxi_cq *cq) { return !cq; }\n";

fn install(lab: &Lab, prefix: &str, annotation: &str, more: &str) {
    let inline = "struct cxi_cq;\nstatic inline int cxi_eq_empty(void) { return 1; }\n";
    lab.write(&format!("{prefix}/include/cxi_prov_hw.h"), format!("#pragma once\n{inline}{more}"));
    let uapi =
        format!("#pragma once\nenum {{ CXI_MAP_PIN }};\nstruct cxi_command {{\n  void {annotation} *resp;\n}};\n");
    lab.write(&format!("{prefix}/include/uapi/misc/cxi.h"), uapi);
    let library = "#include <cxi_prov_hw.h>\n#include <uapi/misc/cxi.h>\nint cxil_open_device(int);\n";
    lab.write(&format!("{prefix}/include/libcxi/libcxi.h"), library);
}

fn with_tree() -> Lab {
    let lab = Lab::new();
    lab.write(
        "tree/prov/cxip.c",
        "#include <libcxi/libcxi.h>\r\nstatic int cxi_own(void) { return cxil_open_device(CXI_MAP_PIN) + cxi_eq_empty(); }\r\n\
        int is_empty(struct cxi_cq *cq) {\r\n  return cxi_own() && cxi_cq_empty(cq);\r\n}\r\n\
        #ifdef HAVE_NEWER\r\nint newer(void) { return cxil_newer(); }\r\n#endif\r\n",
    );
    lab
}

#[test]
fn both_faults_of_old_slingshot_headers_are_found_and_the_fix_compiles() {
    let lab = with_tree();
    install(&lab, "old", "__user", "");
    for compiler in ["gcc", "clang-19"] {
        let setting = format!("export CC={compiler} CPPFLAGS=-I$LAB/old/include");
        let ran = lab.run(&format!("{setting}; hpcdoctor probe headers tree --format json"));
        assert_eq!(ran.rules("error"), ["build/headers-do-not-compile", "build/headers-lack-name"]);
        assert_eq!(ran.finding("build/headers-do-not-compile")["evidence"][0]["text"], "void __user *resp;");
        let lacking = ran.finding("build/headers-lack-name");
        assert!(lacking["title"].to_string().contains("lack cxi_cq_empty, which"), "{lacking:#}");
        assert_eq!(
            (&lacking["evidence"][0]["path"], &lacking["evidence"][0]["line"]),
            (&"tree/prov/cxip.c".into(), &4.into())
        );
        assert_says(&ran, "build/headers-lack-name", "newer than 2.0.2");
        let fix = &ran.checked_fixes("build/headers-do-not-compile")[0];
        assert!(fix.ends_with("/old/include -D__user='"), "{fix}");
        let compile = "echo '#include <uapi/misc/cxi.h>' | $CC $CPPFLAGS -fsyntax-only -xc -";
        assert!(lab.run(&format!("{setting}; {compile}")).stderr.contains("__user"));
        lab.must(&format!("{setting}; {fix}; {compile}"));
    }
}

#[test]
fn good_headers_are_quiet_and_are_offered_in_place_of_old_ones() {
    let lab = with_tree();
    install(&lab, "old", "", "");
    install(&lab, "new one", "", EMPTY);
    assert_clean(&lab.run("hpcdoctor probe headers tree -I 'new one/include' --format json"));
    let setting = "export CPATH=$LAB/old/include CMAKE_PREFIX_PATH=\"$LAB/new one\"";
    cure(&lab, setting, "hpcdoctor probe headers tree", "build/headers-lack-name");
}

#[test]
fn a_missing_include_and_a_missing_header_are_told_apart() {
    let lab = Lab::new();
    install(&lab, "old", "__user", "static inline bool cxi_is_full(void) { return -ENOSPC; }\n");
    let fix = cure(&lab, "export CPATH=old/include", "hpcdoctor probe headers", "build/headers-do-not-compile");
    assert_eq!(fix, "export CPPFLAGS='-D__user= -include errno.h -include stdbool.h'");
    let ran = lab.run("rm old/include/cxi_prov_hw.h; hpcdoctor probe headers -I old/include --format json");
    assert_eq!(ran.rules("error"), ["build/headers-incomplete"]);
    assert_clean(&lab.run("hpcdoctor probe headers --format json"));
}

#[test]
fn another_family_is_added_as_data_and_works_on_real_headers() {
    let lab = Lab::new();
    lab.write("ofi.toml", "\u{feff}[[family]]\r\ntitle = 'libfabric'\r\nheaders = ['rdma/fabric.h', 'rdma/fi_domain.h']\r\nprefixes = ['fi_', 'FI_']\r\n");
    let many: String = (0..50).map(|number| format!("fi_never{number}();")).collect();
    lab.write("tree/a.c", format!("void f(void) {{ fi_mr_reg(FI_SEND); fi_getinfo(FI_VERSION(1, 5)); {many} }}"));
    let ran = lab.run("CC=clang-19 hpcdoctor probe headers tree --families ofi.toml --format json");
    assert_says(&ran, "build/headers-lack-name", "and 44 more");
    assert!(ran.stdout.contains("The tree uses 54 names of libfabric; the headers have 4."), "{ran:#?}");
}

#[test]
fn a_tree_with_too_many_names_is_refused() {
    let ran = Lab::new()
        .run("seq 900000 | sed 's/.*/cxi_&();/' | tr -d '\\n' >a.c; ulimit -v 1000000; hpcdoctor probe headers a.c");
    assert!(ran.status == Some(2) && ran.stderr.contains("the limit of 5000 names"), "{ran:#?}");
}
