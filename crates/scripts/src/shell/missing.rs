//! Findings about programs, folders and files that are not there.

use std::path::Path;

use hpcdoctor_model::text::{command_line, nearest, quote};
use hpcdoctor_model::{Evidence, Facts, Fix};

use super::files::{Made, Presence};
use super::{Shell, base_name};
use crate::source::Edit;
use crate::trace::Notice;
use crate::unknown::is_known;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Program,
    OutputFolder,
    WorkingFolder,
    SourcedFile,
}

impl Shell<'_> {
    /// Notices that the folder in which a file is to be written does not exist.
    pub(super) fn expect_folder_for(&mut self, file: &str) {
        if let Some((folder, path)) = self.absent_folder_of(file) {
            self.missing(Wanted::OutputFolder, Facts::default(), folder, &path);
            // One finding is enough.
            self.make(folder, Made::Folder);
        }
    }

    /// The folder of `file` as it is spelled and resolved, if it is known not to exist.
    pub fn absent_folder_of<'f>(&mut self, file: &'f str) -> Option<(&'f str, std::path::PathBuf)> {
        let (folder, _) = file.rsplit_once('/').filter(|(folder, _)| !folder.is_empty())?;
        match self.look(folder) {
            Presence::Missing(path) => return Some((folder, path)),
            Presence::Unknown(why) if is_known(folder) && !file.starts_with("/dev/") => {
                self.trace.leave_unchecked(format!("the folder {folder}"), why);
            }
            _ => {}
        }
        None
    }

    /// The variable that is not set, and would have been part of `word`.
    pub(super) fn gap_in(&self, word: &str) -> Option<String> {
        let is_from = |text: &str| text.len() > 1 && (word.starts_with(text) || text.starts_with(&format!("{word}/")));
        self.gaps.iter().rfind(|(text, _)| is_from(text)).map(|(_, name)| name.clone())
    }

    /// Records that `word`, which leads to `path`, is not there.
    pub fn missing(&mut self, wanted: Wanted, mut facts: Facts, word: &str, path: &Path) -> &mut Notice {
        let files = &self.state.files;
        let (rule, writer) = match wanted {
            Wanted::Program => ("launcher/missing-program", files.writer.as_deref()),
            Wanted::OutputFolder => ("io/missing-output-folder", files.any_writer()),
            Wanted::WorkingFolder => ("io/missing-working-folder", files.any_writer()),
            Wanted::SourcedFile => ("io/missing-sourced-file", files.any_writer()),
        };
        let (writer, unset) = (writer.map(|hole| self.why(hole)), self.gap_in(word));
        unset.iter().for_each(|name| facts.set("unset", name));
        let (name, here, mut proposals) = (base_name(word), self.here.clone(), Vec::new());
        let is_where_submitted = self.context.metadata(&self.context.scene.cwd.join(word)).is_ok();
        if is_where_submitted && self.state.text("PBS_JOBID").is_some() {
            let edit = here.trail().last().map(|top| top.preceded_by(r#"cd "$PBS_O_WORKDIR""#));
            proposals.push(("PBS starts the job in your home folder; go to where it was submitted".into(), edit));
        } else if wanted == Wanted::OutputFolder {
            let edit = here.preceded_by(&command_line(["mkdir", "-p", word]));
            proposals.push(("make the folder first".into(), Some(edit).filter(|_| unset.is_none())));
        } else if wanted == Wanted::Program && matches!(self.look(word), Presence::Here(..)) {
            proposals.push(("name it by its path".into(), here.replacing(word, &format!("./{word}"))));
        } else if let Some(folder) = path.parent().filter(|folder| folder.is_absolute()) {
            let neighbours = self.context.names_in(folder);
            self.spend(neighbours.len() / 200);
            let near = nearest(name, neighbours.iter().map(String::as_str)).filter(|near| *near != name);
            proposals
                .extend(near.map(|near| (format!("use {near}, which is there"), here.replacing(name, &quote(near)))));
        }
        let notice = self.notice(rule, &facts.with("name", word).with("path", path.display()), word);
        notice.can_be_handled = true;
        proposals.into_iter().for_each(|(summary, edit): (String, _)| notice.propose(&summary, edit));
        notice.doubt_if(writer.or(unset.map(|name| format!("{name} may be set when the job is submitted"))));
        notice
    }

    pub(super) fn missing_program(&mut self, word: &str, path: &Path) -> &mut Notice {
        let (place, is_bare) = (self.launch_place(), !word.contains('/'));
        let name = base_name(word);
        // A tool that is looked for under one prefix often comes from another.
        let is_tool = Path::new(word).parent().is_some_and(|folder| folder.ends_with("bin"));
        let on_path = match is_tool.then(|| self.find_command(name)) {
            Some(Presence::Here(path, _)) => Some(path),
            _ => None,
        };
        let suppliers = ((is_bare || is_tool) && on_path.is_none())
            .then(|| self.context.scene.modules.program_suppliers(&self.env(), name));
        let text = place.source.text(place.lines.clone());
        let ends_in_name = |spelled: &&str| spelled.trim_end_matches(['"', '\'']).ends_with(&format!("/{name}"));
        let by_name = text.split_whitespace().find(ends_in_name).and_then(|spelled| place.replacing(spelled, name));
        let mut folders = self.state.text("PATH").unwrap_or_default().split(':');
        let stray = folders.find(|folder| is_bare && self.is_stray(folder, name));
        let doubt = stray.map(|folder| format!("{folder} is on PATH, and the job's nodes may have it there"));
        let facts = if is_bare { Facts::default().with("bare", word) } else { Facts::default() };
        let notice = self.missing(Wanted::Program, facts, word, path);
        notice.doubt_if(doubt);
        if let Some(found) = on_path {
            notice.finding.evidence.push(Evidence::about(&found, format!("{} is on PATH", found.display())));
            notice.propose(&format!("use {}, which is on PATH", found.display()), by_name.clone());
        }
        for supplier in suppliers.iter().flatten().take(2) {
            let edit = place.preceded_by(&format!("module load {}", command_line(&supplier.modules)));
            let edit = match by_name.clone().filter(|_| is_tool) {
                Some(renamed) if edit.lines == (renamed.lines.start..renamed.lines.start) => {
                    Some(Edit { text: edit.text + &renamed.text, ..renamed })
                }
                renamed => Edit::combined([edit].into_iter().chain(renamed).collect()),
            };
            notice.propose(&format!("load {}, which has it", supplier.modules.join(" ")), edit);
        }
        notice
    }

    /// `path` is the file, unless the script writes it.
    pub(super) fn not_executable(&mut self, word: &str, path: Option<&Path>) {
        let (edit, files) = (self.launch_place().preceded_by(&command_line(["chmod", "+x", word])), &self.state.files);
        let writer = files.builder.as_deref().or(files.writer.as_deref()).map(|hole| self.why(hole));
        let notice = self.notice("launcher/cannot-execute", &Facts::default().with("name", word), word);
        notice.propose("have the script allow it", Some(edit));
        let now = path.map(|path| Fix::command("allow it now", command_line(["chmod", "+x", &path.to_string_lossy()])));
        notice.finding.fixes.extend(now);
        notice.doubt_if(writer);
    }
}
