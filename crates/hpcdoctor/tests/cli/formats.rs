//! Each output format is valid, and keeps a log's text as text.

use hpcdoctor_lab::{Lab, tool};

use crate::failed_job;

#[test]
fn json_and_sarif_follow_their_schemas() {
    let lab = failed_job();
    let validate = format!("{}/bin/check-jsonschema --regex-variant python --schemafile", tool("jsonschema").display());
    lab.must(&format!(
        "for format in json sarif; do
           hpcdoctor explain job.out --format $format >log.$format || true
           hpcdoctor check --site lumi --format $format >stack.$format || true
           hpcdoctor check /bin/true missing --format $format >unreadable.$format || true
         done
         {validate} $REPO/docs/schemas/findings.schema.json *.json
         {validate} {}/schema.json --default-filetype json *.sarif",
        tool("sarif").display()
    ));
    let result = &lab.run("cat log.sarif").json()["runs"][0]["results"][0];
    assert_eq!((&result["ruleId"], &result["level"]), (&"loader/missing-library".into(), &"error".into()));
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 2);
}

#[test]
fn markdown_has_no_markup_from_the_log() {
    let page = failed_job().run("hpcdoctor explain job.out --format markdown").stdout;
    assert!(page.contains("````text\njob.out:2: ./app: error while"), "{page}");
    let mut outside_blocks = page.split("````").step_by(2);
    assert!(outside_blocks.all(|text| !text.contains("<b>") && !text.contains("[x]")), "{page}");
}

#[test]
fn text_is_wrapped_and_coloured_only_on_request_and_passes_no_control_character() {
    let lab = failed_job();
    let text = |setting: &str| lab.run(&format!("{setting} hpcdoctor explain job.out")).stdout;
    assert!(!text("").contains(|c: char| c.is_control() && c != '\n'));
    assert!(text("CLICOLOR_FORCE=1").contains("\u{1b}[") && !text("CLICOLOR_FORCE=1").contains(['\u{7}', '\u{9b}']));
    assert!(!text("CLICOLOR_FORCE=1 NO_COLOR=1").contains('\u{1b}'));
    let narrow = text("COLUMNS=60");
    assert!(narrow.lines().skip_while(|line| !line.starts_with("why")).all(|line| line.len() <= 60), "{narrow}");
}

#[test]
fn text_does_not_repeat_the_advice_of_the_finding_above() {
    let lab = Lab::new();
    ["gone/libone.so", "gone/libtwo.so"].into_iter().for_each(|path| lab.library(path, "", ""));
    lab.program("app", "int main() {}", "gone/*");
    let text = lab.run("rm -r gone; hpcdoctor check app").stdout;
    assert_eq!(text.matches("why: This shared library").count(), 1, "{text}");
    assert!(text.contains("libtwo.so is not found") && text.contains("why: as above\nfix: as above\n"), "{text}");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let ran = failed_job().run("hpcdoctor rules --format json | head -c 1; exit ${PIPESTATUS[0]}");
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
}
