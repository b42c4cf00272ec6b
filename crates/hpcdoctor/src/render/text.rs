//! Reports for a terminal: cause first, evidence quoted, fix last.
//!
//! Everything that comes from a report passes through [`harmless`], so only our own escapes get out.

use std::fmt::Write;
use std::ops::Range;

use anstyle::{AnsiColor, Style};
use hpcdoctor_model::text::{counted, harmless, listing};
use hpcdoctor_model::{Evidence, Finding, Fix, Report, Severity, Table, Unchecked};
use textwrap::core::display_width;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const BLUE: Style = AnsiColor::BrightBlue.on_default().bold();

/// More is shown by `-v`.
const MOST_EVIDENCE: usize = 8;
/// A longer line is cut down to the part around the underline.
const MOST_QUOTED_BYTES: usize = 400;
const AS_ABOVE: &str = "as above";

pub fn report(report: &Report, verbose: bool) -> String {
    let mut page = Page::new();
    let (opening, following) = report.tables_around();
    for table in opening {
        page.table(table);
        page.gap();
    }
    let harmless = report.harmless.iter().filter(|_| verbose).map(|finding| (finding, "harmless"));
    let mut above = None;
    for (finding, kind) in report.findings.iter().map(|it| (it, it.severity.as_str())).chain(harmless) {
        page.finding(finding, kind, verbose);
        page.advice(finding, above.replace(finding), verbose);
        page.gap();
    }
    for table in following {
        page.table(table);
        page.gap();
    }
    page.unchecked(&report.unchecked);
    let mut closing = report.remarks.clone();
    if report.findings.is_empty() && report.unreadable.is_empty() {
        closing.insert(0, "No problem found.".into());
    }
    match report.harmless.len() {
        _ if verbose => {}
        0 => {}
        1 => closing.push("1 warning is known to be harmless (-v says why).".into()),
        count => closing.push(format!("{count} warnings are known to be harmless (-v lists them).")),
    }
    page.paragraph("", "", &closing.join(" "));
    page.finish()
}

/// Text that is being laid out for the terminal's width.
pub struct Page {
    out: String,
    width: usize,
    /// No terminal gave the width, so the reader may be `grep`.
    is_for_file: bool,
}

impl Page {
    pub fn new() -> Self {
        let of_terminal = || Some(rustix::termios::tcgetwinsize(std::io::stdout()).ok()?.ws_col.into());
        let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).or_else(of_terminal);
        let columns = columns.filter(|columns| *columns > 0);
        Self { out: String::new(), width: columns.unwrap_or(100).clamp(40, 120), is_for_file: columns.is_none() }
    }

    pub fn finish(mut self) -> String {
        if self.out.ends_with("\n\n") {
            self.out.pop();
        }
        self.out
    }

    pub fn gap(&mut self) {
        self.out.push('\n');
    }

    /// One line that is not wrapped, so that it can be pasted.
    pub fn line(&mut self, lead: &str, style: Style, text: &str) {
        _ = writeln!(self.out, "{lead}{style}{}{style:#}", harmless(text));
    }

    /// `lead` is our own text and may be styled; later lines start with `indent`.
    pub fn paragraph(&mut self, lead: &str, indent: &str, text: &str) {
        self.styled_paragraph(lead, indent, Style::new(), text);
    }

    pub fn styled_paragraph(&mut self, lead: &str, indent: &str, style: Style, text: &str) {
        if text.is_empty() {
            return;
        }
        // Paths and flags stay whole, so that they can be copied.
        let options = textwrap::Options::new(self.width).break_words(false);
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
        let styled_lead = format!("{lead}{style}");
        let wrapped = textwrap::fill(&harmless(text), options.initial_indent(&styled_lead).subsequent_indent(indent));
        _ = writeln!(self.out, "{wrapped}{style:#}");
    }

    pub fn table(&mut self, table: &Table) {
        if !table.title.is_empty() {
            self.line("", BOLD, &table.title);
        }
        let heading = Some((&table.columns, DIM)).filter(|_| !table.columns.is_empty());
        let rows: Vec<_> = heading.into_iter().chain(table.rows.iter().map(|row| (row, Style::new()))).collect();
        let width_of = |cell: &String| display_width(&harmless(cell));
        let columns = rows.iter().map(|(row, _)| row.len()).max().unwrap_or(0);
        let widest = |column| rows.iter().filter_map(|(row, _)| row.get(column)).map(width_of).max().unwrap_or(0);
        let widths: Vec<usize> = (0..columns).map(widest).collect();
        for (row, style) in rows {
            let padded =
                row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - width_of(cell) + 2));
            self.line(if table.title.is_empty() { "" } else { "  " }, style, padded.collect::<String>().trim_end());
        }
    }

    fn finding(&mut self, finding: &Finding, kind: &str, verbose: bool) {
        let colour = match finding.severity {
            Severity::Error => RED,
            Severity::Warning => YELLOW,
            Severity::Note => BLUE,
        };
        let lead = format!("{colour}{kind}[{}]{colour:#}: ", harmless(&finding.rule));
        if self.is_for_file {
            self.line(&lead, BOLD, &finding.title);
        } else {
            self.styled_paragraph(&lead, "  ", BOLD, &finding.title);
        }
        let (shown, hidden) =
            finding.evidence.split_at(finding.evidence.len().min(if verbose { usize::MAX } else { MOST_EVIDENCE }));
        let digits =
            shown.iter().filter_map(|evidence| evidence.line).max().map_or(2, |line| line.to_string().len().max(2));
        let margin = " ".repeat(digits);
        let (bullet, hanging) = (format!("{margin} {BLUE}={BLUE:#} "), format!("{margin}   "));
        let mut last_path = None;
        for evidence in shown {
            let Some(line) = evidence.line else {
                self.paragraph(&bullet, &hanging, &evidence.text);
                last_path = None;
                continue;
            };
            if last_path.replace(&evidence.path) != Some(&evidence.path) {
                let place = format!("{}:{line}", evidence.path.as_deref().unwrap_or("<stdin>"));
                self.line(&format!("{margin}{BLUE}-->{BLUE:#} "), Style::new(), &place);
                self.line(&margin, BLUE, " |");
            }
            self.quotation(evidence, line, digits, colour);
        }
        if !hidden.is_empty() {
            self.paragraph(&bullet, &hanging, &format!("and {} (-v shows them)", counted(hidden.len(), "more place")));
        }
    }

    /// What the finding `above` has just said is not said again.
    fn advice(&mut self, finding: &Finding, above: Option<&Finding>, verbose: bool) {
        let twin = above.filter(|above| above.rule == finding.rule);
        let why = match finding.confidence {
            hpcdoctor_model::Confidence::Proven => "why".into(),
            unsure => format!("why ({unsure})"),
        };
        let is_explained = twin.is_some_and(|twin| twin.explanation == finding.explanation);
        self.paragraph(
            &format!("{BOLD}{why}{BOLD:#}: "),
            "  ",
            if is_explained { AS_ABOVE } else { &finding.explanation },
        );
        for source in finding.sources.iter().filter(|_| verbose && twin.is_none()) {
            self.line("see: ", DIM, source);
        }
        if twin.is_some_and(|twin| twin.fixes == finding.fixes && !twin.fixes.is_empty()) {
            self.fix(&Fix::advice(AS_ABOVE));
        } else {
            finding.fixes.iter().for_each(|fix| self.fix(fix));
        }
    }

    fn quotation(&mut self, evidence: &Evidence, line: u64, digits: usize, colour: Style) {
        let span = evidence.span.clone().filter(|span| evidence.text.get(span.clone()).is_some());
        let [before, marked, after] = excerpt(&evidence.text, span.unwrap_or(0..0));
        self.line(&format!("{BLUE}{line:>digits$} |{BLUE:#} "), Style::new(), &[&*before, &marked, &after].concat());
        let (start, length) = (display_width(&before), display_width(&marked));
        // Under a line that the terminal wraps, carets would point at the wrong place.
        let fits = digits + 3 + start + length + display_width(&after) <= self.width;
        let carets =
            if fits && length > 0 { format!("{}{} ", " ".repeat(start), "^".repeat(length)) } else { String::new() };
        let remark = carets + evidence.label.as_deref().unwrap_or_default();
        if !remark.is_empty() {
            self.line(&format!("{BLUE}{:digits$} |{BLUE:#} ", ""), colour, remark.trim_end());
        }
    }

    pub fn fix(&mut self, fix: &Fix) {
        let word = if fix.verified { "fix (checked)" } else { "fix" };
        self.paragraph(&format!("{GREEN}{word}{GREEN:#}: "), "  ", &fix.summary);
        match &fix.diff {
            Some(diff) => diff.lines().for_each(|line| {
                let colour = match line.as_bytes() {
                    [b'+', ..] => AnsiColor::Green.on_default(),
                    [b'-', ..] => AnsiColor::Red.on_default(),
                    _ => Style::new(),
                };
                self.line("    ", colour, line);
            }),
            // Indenting the later lines of a command could change what it does.
            None => fix.command.iter().for_each(|command| self.line("    ", BOLD, command)),
        }
    }

    /// One paragraph for each reason.
    pub fn unchecked(&mut self, unchecked: &[Unchecked]) {
        let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
        for item in unchecked {
            match reasons.iter_mut().find(|(why, _)| *why == item.why) {
                Some((_, subjects)) => subjects.push(&item.what),
                None => reasons.push((&item.why, vec![&item.what])),
            }
        }
        for (why, subjects) in &reasons {
            self.paragraph(&format!("{BOLD}not checked{BOLD:#}: "), "  ", &format!("{}: {why}", listing(subjects, 6)));
        }
        if !reasons.is_empty() {
            self.gap();
        }
    }
}

/// The text before, in and after `span`, ready to print and cut down if it is very long.
fn excerpt(text: &str, span: Range<usize>) -> [String; 3] {
    let start = if text.len() > MOST_QUOTED_BYTES { span.start.saturating_sub(MOST_QUOTED_BYTES / 2) } else { 0 };
    let start = text.floor_char_boundary(start);
    let end = text.floor_char_boundary(span.end.max(start + MOST_QUOTED_BYTES));
    let shown = |range: Range<usize>| harmless(&text[range]).replace('\t', "    ");
    let dots = |is_cut| if is_cut { "..." } else { "" };
    [
        dots(start > 0).to_owned() + &shown(start..span.start),
        shown(span.clone()),
        shown(span.end..end) + dots(end < text.len()),
    ]
}
