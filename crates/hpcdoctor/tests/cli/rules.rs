//! The built-in rules as a whole, and a site's own.

use hpcdoctor_lab::{Lab, repository};
use hpcdoctor_rules::Catalog;

fn built_in() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.add_folder(&repository().join("rules")).unwrap();
    catalog
}

#[test]
fn every_example_passes() {
    Lab::new().must("hpcdoctor rules --test $REPO/rules");
}

#[test]
fn every_rule_has_a_source_and_unless_rust_decides_it_both_kinds_of_example() {
    let mut faults = Vec::new();
    for rule in built_in().rules() {
        let has_both = |is_log: bool| {
            let of_kind = || rule.examples.iter().filter(move |example| example.log.is_some() == is_log);
            of_kind().any(|example| example.quiet) && of_kind().any(|example| !example.quiet)
        };
        let has_conditions = rule.check.as_ref().is_some_and(|check| !check.when.is_empty());
        if rule.sources.is_empty() || (rule.log.is_some() && !has_both(true)) || (has_conditions && !has_both(false)) {
            faults.push(rule.id.clone());
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn rust_code_and_rule_files_name_the_same_rules() {
    let layers = hpcdoctor_model::Layer::ALL.iter().map(|layer| layer.as_str()).collect::<Vec<_>>().join("|");
    let named = Lab::new().run(&format!(r#"grep -rhoE '"({layers})/[a-z0-9-]*[a-z0-9]"' $REPO/crates/*/src"#)).stdout;
    let named: Vec<&str> = named.lines().map(|id| id.trim_matches('"')).collect();
    let catalog = built_in();
    let without_file: Vec<_> = named.iter().filter(|id| catalog.get(id).is_none()).collect();
    assert!(without_file.is_empty(), "named in the source, with no file: {without_file:?}");
    let in_rust = catalog.rules().filter(|rule| rule.check.as_ref().is_some_and(|check| check.when.is_empty()));
    let never_raised: Vec<_> = in_rust.map(|rule| &rule.id).filter(|id| !named.contains(&id.as_str())).collect();
    assert!(never_raised.is_empty(), "left to Rust code that does not raise them: {never_raised:?}");
}

#[test]
fn rules_are_listed_by_layer_or_by_word() {
    let lab = Lab::new();
    assert!(lab.must("hpcdoctor rules mpi").lines().all(|line| line.starts_with("mpi/")));
    let on_subject = lab.must("hpcdoctor rules XNACK").to_lowercase();
    assert!(on_subject.lines().count() > 2 && on_subject.lines().all(|line| line.contains("xnack")), "{on_subject}");
}
