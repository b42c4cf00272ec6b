//! `cd`, `pushd` and `popd`.

use std::path::Path;

use hpcdoctor_model::Facts;

use super::Shell;
use super::files::Presence;
use super::missing::Wanted;
use crate::unknown::is_known;

impl Shell<'_> {
    pub(super) fn cd(&mut self, words: &[&str]) {
        let target = words.iter().copied().find(|word| *word == "-" || !word.starts_with('-'));
        self.change_folder(target);
        if words.contains(&"-P")
            && let Ok(real) = self.context.scene.fs.canonicalize(Path::new(&self.state.cwd))
        {
            self.start_in(&real.to_string_lossy());
        }
        if target == Some("-") {
            self.print(&format!("{}\n", self.state.cwd));
        }
    }

    pub(super) fn turn_folder_stack(&mut self, command: &str, words: &[&str]) {
        let old = self.state.cwd.clone();
        let target = match (command, words) {
            (_, []) => self.state.folder_stack.pop(),
            ("pushd", [folder] | ["--", folder]) if !folder.starts_with(['+', '-']) => Some((*folder).into()),
            _ => {
                let hole = self.unknown(&format!("this form of `{command}` is not followed"));
                self.state.folder_stack.fill(hole.clone());
                Some(hole)
            }
        };
        let Some(target) = target else { return self.state.status = Some(1) };
        self.change_folder(Some(&target));
        if command == "pushd" && self.state.status == Some(0) {
            self.spend(self.state.folder_stack.len() / 16);
            self.state.folder_stack.push(old);
        }
    }

    pub fn change_folder(&mut self, word: Option<&str>) {
        let named = |shell: &mut Self, name| shell.variable(name).text().map(String::from);
        let target = match word {
            None => named(self, "HOME"),
            Some("-") => named(self, "OLDPWD"),
            Some(word) => Some(word.into()),
        };
        // `cd $SCRATCH` with no SCRATCH here is more likely to have one in the job than to be meant so.
        if word.is_none_or(str::is_empty) && self.spelling.iter().skip(1).any(|(word, _)| word.contains('$')) {
            let hole = self.unknown("the folder is named by a variable that is not set");
            return self.start_in(&hole);
        }
        let Some(target) = target.filter(|target| !target.is_empty()) else { return };
        match self.look(&target) {
            Presence::Missing(path) if self.state.text("CDPATH").is_none() => {
                self.missing(Wanted::WorkingFolder, Facts::default(), &target, &path);
                if let Some(name) = self.gap_in(&target) {
                    let hole = self.unknown(&format!("{name} is not set"));
                    return self.start_in(&hole);
                } else if self.state.files.any_writer().is_none() {
                    self.state.status = Some(1);
                    return;
                }
            }
            Presence::Unknown(why) if is_known(&target) => {
                self.trace.leave_unchecked(format!("the folder {target}"), why);
            }
            _ => {}
        }
        let (old, new) = (self.state.cwd.clone(), self.resolve(&target));
        self.state.export("OLDPWD", old);
        self.start_in(&new);
    }
}
