//! Files that would expand without end.

use hpcdoctor_lab::Lab;

#[test]
fn past_a_limit_a_file_is_refused_under_a_memory_cap() {
    let doubled = |line: &str, times| format!("yes -- '{line}' | head -{times}");
    let cases = [
        ("build.ninja", format!("echo a = x; {}", doubled("a = $a$a", 99)), "limit of 8 MiB"),
        ("build.ninja", format!("echo a = x; {}; seq -f 'b%g = $a' 999", doubled("a = $a$a", 22)), "128 MiB for all"),
        ("Makefile", format!("echo a = x; {}", doubled("a := $a$a", 99)), "limit of 8 MiB"),
        (
            "Makefile",
            format!("echo a = x; {}; echo 'b := $(subst x,$a,$a)'", doubled("a := $a$a", 20)),
            "limit of 8 MiB",
        ),
        (
            "a.ninja",
            "for i in {0..40}; do echo include $((i + 1)).n >$i.n; done; echo include 0.n".into(),
            "limit of 32",
        ),
        ("a.ninja", "seq 9999; truncate -s 2G a.ninja".into(), "limit of 1024 MiB"),
        ("Makefile", doubled("ifdef A", 101), "limit of 100"),
        ("Makefile", "seq -f '-include %g.mk' 1001".into(), "limit of 1000 files"),
        (
            "link.txt",
            format!("{} >r; echo cc $({}) a.o -o a", doubled("-g", 9999), doubled("@$LAB/r", 999).replace('\'', "")),
            "limit of 384 MiB",
        ),
    ];
    for (name, content, limit) in cases {
        let ran = Lab::new().run(&format!("{{ {content}; }} >{name}; ulimit -v 1000000; hpcdoctor check {name}"));
        assert!(ran.status == Some(2) && ran.stderr.contains(limit), "{content}\n{ran:#?}");
    }
}
