//! Help, man pages, completions, and the docs that are made from the product.

use hpcdoctor_lab::Lab;

#[test]
fn every_command_has_examples_and_a_man_page() {
    let lab = Lab::new();
    let help = lab.must("hpcdoctor generate man man1; hpcdoctor --help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.len() >= 13, "{help}");
    for command in commands {
        assert!(lab.must(&format!("hpcdoctor {command} --help")).contains("Examples:"), "{command}");
        assert!(lab.must(&format!("man -l man1/hpcdoctor-{command}.1")).contains("SYNOPSIS"), "{command}");
    }
}

#[test]
fn bash_completes_commands() {
    let complete = "source <(hpcdoctor generate completions bash); COMP_WORDS=(hpcdoctor exp); COMP_CWORD=1";
    assert_eq!(
        Lab::new().run(&format!("{complete}; _hpcdoctor hpcdoctor exp hpcdoctor; echo ${{COMPREPLY[@]}}")).stdout,
        "explain\n"
    );
}

#[test]
fn generated_docs_are_current() {
    let ran = Lab::new().run(
        "$REPO/scripts/generate-docs docs && for page in $(find docs -type f); do diff $page $REPO/$page || exit; done",
    );
    assert_eq!(ran.status, Some(0), "run scripts/generate-docs\n{}", ran.stdout);
}

#[test]
fn a_newcomers_slips_are_answered_with_the_next_step() {
    let lab = Lab::new();
    for (typed, said) in [
        ("/bin/ls", "hpcdoctor check /bin/ls"),
        ("check ls", "pass /usr/bin/ls"),
        ("deps ls", "pass /usr/bin/ls"),
        ("inspect ls", "pass /usr/bin/ls"),
        ("check -", "`explain -`"),
    ] {
        let ran = lab.run(&format!("hpcdoctor {typed}"));
        assert!(ran.status == Some(2) && ran.stderr.contains(said), "{ran:#?}");
    }
}
