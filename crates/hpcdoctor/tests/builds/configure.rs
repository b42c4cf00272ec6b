//! The logs of scripts that real Autoconf wrote.

use hpcdoctor_lab::Lab;

use crate::{NOTHING, check, fired};

const IGNORED: &str = "build/configure-option-ignored";
const DROPPED: &str = "build/configure-dropped-feature";

fn package(name_and_version: &str, body: &str) -> Lab {
    let lab = Lab::new();
    lab.write("configure.ac", format!("AC_INIT({name_and_version})\nAC_PROG_CC\n{body}\nAC_OUTPUT\n"));
    lab.must("autoconf");
    lab
}

#[test]
fn each_libfabric_reads_one_spelling_of_the_json_option() {
    for (version, variable, wrong, right) in [
        ("1.21.0", "with_json", "--with-json-c", "--with-json"),
        ("2.0.0", "with_json_c", "--with-json", "--with-json-c"),
    ] {
        let body = format!(
            "AC_ARG_WITH([json-c], [help])\nCPPFLAGS=-I${variable}\nAC_CHECK_HEADER([json-c/json.h], [touch found], [], [/**/])"
        );
        let lab = package(&format!("[libfabric], [{version}]"), &body);
        lab.write("sw/json-c/json.h", "");
        lab.must(&format!("./configure {wrong}=$LAB/sw 'CFLAGS=-O1 -g'; test ! -e found"));
        let fix = &check(&lab, ".").checked_fixes(IGNORED)[0];
        assert!(fix.contains(&format!("{right}=")) && fix.contains("'CFLAGS=-O1 -g'"), "{fix}");
        lab.must("mkdir ticket; cp config.log ticket/wrong.txt");
        lab.must(&format!("{fix}; test -e found; cp config.log ticket/right.txt"));
        assert!(fired(&check(&lab, "ticket/wrong.txt")).contains(&IGNORED.into()));
        assert_eq!((fired(&check(&lab, ".")), fired(&check(&lab, "ticket/right.txt"))), (vec![], vec![]));
    }
}

#[test]
fn a_misspelt_option_is_caught_and_a_working_one_is_not() {
    let lab = package(
        "[app], [1]",
        "AC_ARG_ENABLE([threads], [help], [threads=$enableval])\nAC_ARG_WITH([hdf5], [help], [hdf5=$withval])",
    );
    lab.must("./configure --enable-threads --with-hdf5=/sw --disable-dependency-tracking");
    assert_eq!(fired(&check(&lab, ".")), NOTHING);
    lab.must("./configure --enable-thraeds");
    assert!(check(&lab, "config.log").checked_fixes(IGNORED)[0].contains("--enable-threads"));
    lab.must("./configure --enable-trends");
    assert_eq!(check(&lab, "config.log").finding(IGNORED)["fixes"][0]["verified"], false);
}

#[test]
fn a_dropped_feature_comes_with_the_probes_own_error() {
    let body = "AC_ARG_ENABLE([cxi], [help], [wanted=$enableval])
        AC_CHECK_HEADER([windows.h], [], [], [/**/])
        AC_MSG_NOTICE([*** Configuring cxi provider])
        AC_CHECK_HEADER([uapi/misc/nic.h], [AC_MSG_NOTICE([cxi provider: include])], [AC_MSG_NOTICE([cxi provider: disabled])], [/**/])";
    let lab = package("[fabric], [1]", body);
    lab.write("inc/uapi/misc/nic.h", "struct s { void __user *resp; };");
    lab.must("./configure --enable-cxi CPPFLAGS=-Iinc");
    let finding = check(&lab, ".").finding(DROPPED);
    assert!(
        finding["evidence"][0]["text"].to_string().contains("before '*' token")
            && !finding.to_string().contains("windows.h"),
        "{finding}"
    );
    for arguments in ["CPPFLAGS=-Iinc", "--enable-cxi 'CPPFLAGS=-Iinc -D__user='"] {
        lab.must(&format!("./configure {arguments}"));
        assert_eq!(fired(&check(&lab, ".")), NOTHING);
    }
}

#[test]
fn a_library_may_be_dropped_without_a_word_or_stop_configure() {
    let body = "AC_ARG_WITH([zest], [help], [AC_CHECK_LIB([zest], [zest_init])])
        AC_ARG_WITH([m], [help], [AC_CHECK_LIB([m], [nothing_of_the_kind]) AC_CHECK_LIB([m], [cos])])
        AC_ARG_ENABLE([strict], [help], [AC_CHECK_HEADER([absent.h], [], [AC_MSG_FAILURE([a header is needed])], [/**/])])";
    let lab = package("[app], [1]", body);
    lab.must("./configure --with-zest --with-m");
    let ran = check(&lab, ".");
    assert_eq!(fired(&ran), [DROPPED]);
    assert!(ran.finding(DROPPED)["title"].to_string().contains("cannot find -lzest"));
    lab.must("if ./configure --enable-strict; then exit 1; fi");
    let finding = check(&lab, ".").finding("build/configure-stopped");
    assert!(
        finding["title"].to_string().contains("a header is needed")
            && finding["evidence"][0]["text"].to_string().contains("absent.h"),
        "{finding}"
    );
}

#[test]
fn automakes_link_lines_are_read() {
    let lab = Lab::new();
    lab.write(
        "configure.ac",
        "AC_INIT([a], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT",
    );
    lab.write("Makefile.am", "bin_PROGRAMS = app\napp_SOURCES = app.c");
    lab.write("app.c", "int main(void) { return 0; }");
    lab.must("autoreconf -i; ./configure --enable-silent-rules; make");
    assert_eq!(fired(&check(&lab, ".")), NOTHING);
    lab.must("./configure 'CFLAGS=-x c'; rm app; if make; then exit 1; fi");
    let fix = check(&lab, ".").finding("link/language-flag-reaches-objects")["fixes"][0]["command"].clone();
    lab.must(&format!("{}; make", fix.as_str().unwrap()));
}
