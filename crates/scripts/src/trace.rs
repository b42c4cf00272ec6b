//! What following a script leaves behind.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use hpcdoctor_check::Scene;
use hpcdoctor_model::{Confidence, Evidence, Finding, Report, Severity};

use crate::launch::Step;
use crate::shell::files::Files;
use crate::source::{Edit, Place};

const MOST_NOTICES: usize = 500;
/// How the evidence starts that says why a finding is no error.
pub const DOUBT: &str = "only a warning: ";

#[derive(Default)]
pub struct Trace {
    pub steps: Vec<Rc<Step>>,
    pub starts: Vec<Start>,
    pub notices: Vec<Notice>,
    /// What went unchecked, and remarks.
    pub report: Report,
    /// What `chmod` has reached, with all below it. `/` stands for files whose names are not known.
    pub made_executable: HashSet<PathBuf>,
    /// The files whose text has been checked.
    pub read: Vec<PathBuf>,
    /// How often each line has started something.
    pub visits: HashMap<(PathBuf, usize), usize>,
    /// The steps that following it has taken.
    pub work: usize,
    /// Takes the notices past the limit.
    spare: Option<Notice>,
}

impl Trace {
    /// For what a script may leave unchecked on each of its lines.
    pub fn leave_unchecked(&mut self, what: String, why: String) {
        match self.report.unchecked.len() {
            ..MOST_NOTICES => self.report.leave_unchecked(what, why),
            _ => self.report.leave_unchecked("more of the same", format!("only the first {MOST_NOTICES} are listed")),
        }
    }

    pub fn add(&mut self, notice: Notice) -> &mut Notice {
        let repeats = |known: &Notice| {
            known.finding.same_fault(&notice.finding)
                && known.finding.severity <= notice.finding.severity
                && !known.is_handled
                && known.place.is_same(&notice.place)
        };
        if self.notices.len() == MOST_NOTICES {
            self.report.leave_unchecked("further faults", format!("only the first {MOST_NOTICES} are reported"));
        } else if !self.notices.iter().any(repeats) {
            return self.notices.push_mut(notice);
        }
        self.spare.insert(notice)
    }
}

/// A program at the moment when it would start, or the end of a script that starts none.
pub struct Start {
    pub place: Rc<Place>,
    pub step: Option<Rc<Step>>,
    pub wrappers: Vec<String>,
    /// The program and its arguments. They may have holes.
    pub words: Vec<String>,
    pub program: Program,
    pub scene: Scene,
    /// Why nothing that is found here is an error.
    pub doubt: Option<String>,
    /// Why other modules may be loaded than the environment says.
    pub hidden: Option<String>,
    /// Earlier commands may have put Python modules in place.
    pub may_follow_new_code: bool,
    pub origins: Rc<BTreeMap<String, Rc<Place>>>,
    pub named_modules: Rc<Vec<String>>,
    /// Those of its words that lack a variable that is not set, and its name.
    pub gaps: Vec<(String, String)>,
    /// What the script has made so far, for a command whose files are looked for later.
    pub files: Option<Rc<Files>>,
    /// Why a file that is not here may be there when the job runs.
    pub absence: Option<String>,
}

pub enum Program {
    Compiled(PathBuf),
    /// Says why it cannot be looked at.
    Unknown(String),
    /// A command of the system's, or one about which there is a finding already.
    Other,
}

impl Program {
    pub fn compiled(&self) -> Option<&Path> {
        if let Self::Compiled(path) = self { Some(path) } else { None }
    }
}

/// A finding, with its place and the edits that may cure it.
pub struct Notice {
    pub finding: Finding,
    pub place: Rc<Place>,
    pub proposals: Vec<Proposal>,
    /// It is a command's failure, which a script can test for.
    pub can_be_handled: bool,
    pub is_handled: bool,
}

#[derive(Clone)]
pub struct Proposal {
    /// Proposals with the same summary are ways to do one thing, of which the first that works is kept.
    pub summary: String,
    pub command: Option<String>,
    pub edit: Edit,
}

impl Notice {
    pub fn new(finding: Finding, place: &Rc<Place>, word: &str) -> Self {
        let finding = finding.citing(place.quote(word));
        Self { finding, place: place.clone(), proposals: Vec::new(), can_be_handled: false, is_handled: false }
    }

    pub fn propose(&mut self, summary: &str, edit: Option<Edit>) {
        self.proposals.extend(edit.map(|edit| Proposal { summary: summary.into(), command: None, edit }));
    }

    /// Makes an error a warning, and says why.
    pub fn doubt(&mut self, why: &str) {
        if self.finding.is_error() {
            self.finding.severity = Severity::Warning;
            self.finding.confidence = self.finding.confidence.max(Confidence::Likely);
            self.finding.evidence.push(Evidence::statement(format!("{DOUBT}{why}")));
        }
    }

    pub fn doubt_if(&mut self, why: Option<impl AsRef<str>>) {
        if let Some(why) = why {
            self.doubt(why.as_ref());
        }
    }

    /// Cites another line that has a part in the fault.
    pub fn cite(&mut self, place: &Place, word: &str, label: &str) {
        let quoted = place.quote(word).swap_remove(0).labelled(label);
        if !self.finding.evidence.iter().any(|known| (&known.path, known.line) == (&quoted.path, quoted.line)) {
            let after_quotes = self.finding.evidence.iter().take_while(|known| known.line.is_some()).count();
            self.finding.evidence.insert(after_quotes, quoted);
        }
    }
}
