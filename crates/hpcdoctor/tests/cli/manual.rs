//! The manual and the help show nothing that the product would refuse.

use hpcdoctor_lab::Lab;

#[test]
fn a_test_follows_every_page_with_an_example() {
    let unfollowed = Lab::new().must(
        r##"cd $REPO/docs; for page in $(grep -l '^\$ ' *.md); do grep -rq "\"$page[\"#]" ../crates/hpcdoctor/tests || echo $page; done"##,
    );
    assert_eq!(unfollowed, "");
}

#[test]
fn every_option_that_is_shown_exists() {
    let lab = Lab::new();
    let shown = lab.must("hpcdoctor generate man man; cat $REPO/README.md $REPO/docs/*.md; sed 's/\\\\-/-/g' man/*");
    let commands = lab.must("ls man | sed -n 's/^hpcdoctor-\\([a-z]*\\).1$/\\1/p'");
    let mut tried = 0;
    for command in commands.lines() {
        let help = lab.must(&format!("sed 's/\\\\-/-/g' man/hpcdoctor-{command}*.1"));
        for rest in shown.split(&format!("hpcdoctor {command} ")).skip(1) {
            let line = rest.split(['\n', '`', '|', ')', '=']).next().unwrap();
            let own = line.split(' ').take_while(|word| !["--", ""].contains(word));
            for option in own.filter(|word| word.starts_with("--")) {
                tried += 1;
                assert!(help.contains(&format!("{option}\\fR")), "hpcdoctor {command} {line}");
            }
        }
    }
    assert!(tried > 40, "{tried}");
}

#[test]
fn every_link_within_the_manual_leads_somewhere() {
    let broken = Lab::new().must(
        r##"for page in $REPO/*.md $REPO/docs/*.md; do
             cd ${page%/*}
             for link in $(grep -oP '(?<!\\)\]\(\K[^):]+(?=\))' $page || true); do
               file=${link%%#*}; file=${file:-$page}
               [[ -e $file && ($link != *#* || $(grep '^#' $file | tr -d '`,' | tr 'A-Z ' 'a-z-') == *"#-${link#*#}"*) ]] ||
                 echo $page $link
             done
           done"##,
    );
    assert_eq!(broken, "");
}
