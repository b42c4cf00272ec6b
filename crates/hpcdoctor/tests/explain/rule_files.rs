//! What the author of a rule meets.

use hpcdoctor_lab::{Lab, repository};

use crate::{assert_has, explain, first};

const HEAD: &str = "title = 'It is {header|gone}'\nseverity = 'error'\nconfidence = 'likely'\nexplanation = 'Why.'\n";
const LOG: &str = "[log]\nrole = 'cause'\npatterns = ['cannot do without (?<header>\\S+)']\n";

fn with_rule(body: &str) -> Lab {
    let lab = Lab::new();
    lab.write("site/build/own.toml", format!("{HEAD}{body}"));
    lab
}

#[test]
fn a_slip_is_refused_with_the_file_and_the_way_out() {
    for (slip, advice) in [
        ("overrides = ['io/qouta']", "did you mean `io/quota`?"),
        ("caused_by = ['network']", "there is no rule `network`"),
        ("when = [{ fact = 'weather', is = 'bad' }]", "rules --facts"),
        ("when = [{ fact = 'log.crey', present = true }]", "did you mean `log.cray`?"),
        ("narrows = [{ rule = 'io/quota', group = 'header', to = 'a' }]", "has a group `header`"),
        ("[[note]]\ntext = '{header:base}'", "there are file, folder, symbol"),
        ("[[example]]\nfacts = { rocn = '6' }", "did you mean `rocm`?"),
    ] {
        let ran = with_rule(&format!("{LOG}{slip}")).run("hpcdoctor rules --test site");
        assert_eq!(ran.status, Some(2), "{slip}");
        assert_has(&ran.stderr, "site/build/own.toml");
        assert_has(&ran.stderr, advice);
    }
    assert_has(Lab::new().must("hpcdoctor rules --facts"), "log.cray");
}

#[test]
fn a_rule_that_nothing_tests_or_raises_is_pointed_out() {
    assert_has(with_rule(LOG).must("hpcdoctor rules --test site"), "build/own is untested");
    assert_has(with_rule("[check]\nwhat = 'x'").must("hpcdoctor rules --test site"), "build/own can never fire");
}

#[test]
fn a_narrowing_rule_knows_each_compilers_wording() {
    let narrows = "narrows = [{ rule = 'build/missing-header', group = 'header', to = 'cake\\w*\\.h' }]";
    let lab = with_rule(&format!("[log]\nrole = 'cause'\n{narrows}"));
    for compiler in ["gcc", "clang-19"] {
        for (header, rule) in [("cakes.h", "build/own"), ("pancake.h", "build/missing-header")] {
            lab.run(&format!("echo '#include <{header}>' >a.c; {compiler} -c a.c 2>log"));
            assert_eq!(first(&explain(&lab, "--rules site"))["rule"], rule);
        }
    }
}

#[test]
fn the_manuals_rule_passes_its_examples() {
    let manual = std::fs::read_to_string(repository().join("docs/writing-rules.md")).unwrap();
    let lab = Lab::new();
    lab.write("site/io/ended.toml", manual.split("```").nth(1).unwrap().trim_start_matches("toml"));
    assert_has(lab.must("hpcdoctor rules --test site"), "2 examples of 1 rule: 0 failed");
}

#[test]
fn a_rule_past_a_limit_is_refused() {
    for (excess, limit) in [
        (format!("# {}", "x".repeat(70_000)), "at most 64 KiB"),
        ("within = 2001".into(), "at most 2000"),
        ("unless = ['(?:(?:x{999}){999}){999}']".into(), "size limit"),
    ] {
        let ran = with_rule(&format!("{LOG}{excess}")).run("ulimit -v 1000000; hpcdoctor rules --test site");
        assert_eq!(ran.status, Some(2));
        assert_has(ran.stderr, limit);
    }
}
