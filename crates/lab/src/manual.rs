//! Holds the examples of the manual against the product.

use crate::{Ran, repository};

/// Runs the `$ ` commands in the code blocks of `docs/PAGE`, all in one script, and expects the lines that are shown
/// with them in that order. `PAGE#Start of a heading` takes that section alone.
///
/// Lines may be left out and wrapped in another way, `…` stands for any text, and `/work` for the scratch folder.
#[track_caller]
pub fn follow_manual(page: &str, run: impl FnOnce(&str) -> Ran) {
    let (file, heading) = page.split_once('#').unwrap_or((page, ""));
    let text = read_page(file);
    let sections = text.split("\n## ").filter(|section| section.starts_with(heading));
    let blocks = sections.flat_map(|section| section.split("```").skip(1).step_by(2));
    let lines = blocks.filter(|block| block.contains("\n$ ")).flat_map(|block| block.lines().skip(1));
    let (commands, shown): (Vec<&str>, Vec<&str>) = lines.partition(|line| line.starts_with("$ "));
    assert!(!commands.is_empty() && !shown.is_empty(), "{page} shows no example");

    let script: String = commands.iter().map(|command| format!("{}\n", &command[2..])).collect();
    let printed = run(&format!("echo \"${{LAB:-/work}}\"; export COLUMNS=120; exec 2>&1\n{script}")).stdout;
    let (scratch, printed) = printed.split_once('\n').expect("the script ran");
    let printed = printed.replace(scratch, "/work");
    let unwrapped = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = &*unwrapped(&printed);
    for piece in shown.iter().flat_map(|line| line.split('…')).map(unwrapped) {
        rest =
            rest.split_once(&piece).unwrap_or_else(|| panic!("{page} shows `{piece}`, which is not in\n{printed}")).1;
    }
}

/// The first code block of `docs/PAGE` in this language that has `part` in it.
#[track_caller]
pub fn shown_in_manual(page: &str, language: &str, part: &str) -> String {
    let text = read_page(page);
    let mut blocks = text.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.find(|block| block.contains(part)).expect("the page has such a block").into()
}

fn read_page(page: &str) -> String {
    std::fs::read_to_string(repository().join("docs").join(page)).expect("the page exists")
}
