//! A script's plain words, such as `export FLAVOUR=gpu`, which a modulefile may compare or build a path from.
//!
//! A word that the script chose could complete `/projects/WORD/modules`, and so lead the tool to a stranger's
//! code. The tool therefore gets a word only if the site itself spells it. For any other it gets a mask, which
//! is as unequal to the site's words as the real one, and which comes off what the modulefile builds from it.

use hpcdoctor_model::{Env, Fact};

use crate::index::Effort;
use crate::shield::{MASK, unmask};
use crate::system::Site;
use crate::withheld::{Why, reads, withheld_variable};
use crate::{Failure, Outcome, Status};

const COMPARISONS: [&str; 5] = ["==", "~=", "!=", " eq", " ne"];
/// Lua and Tcl that can tell a mask from the word that it stands for.
const INSPECTIONS: &str = "isDir|isFile|lfs.|io.open|tonumber|match|find(|sub(|lower|upper|[file |[glob |[string |[expr |regexp| < | > |<=|>=";

impl Site {
    /// Vouches for the masked words of `env` that the site expects, as a run that asked for `modules` shows.
    pub fn admit_expected_words(&self, env: &Env, modules: &[String], outcome: &Outcome) {
        let words = self.memory().shield.masked_words(env);
        if words.is_empty() {
            return;
        }
        let (mut files, mut completed) = (newly_loaded(env, outcome), Vec::new());
        if let Status::Failed(failures) = &outcome.status {
            let hierarchy = self.hierarchy(env, Effort::Quick);
            files.extend(modules.iter().flat_map(|module| hierarchy.matching(module)).map(|id| hierarchy.file(id)));
            for failure in failures {
                if let Failure::Unknown { module, .. } = failure
                    && module.contains(MASK)
                    && let Fact::Known(name) = unmask(module, env)
                    && hierarchy.matching(&name).into_iter().next().is_some()
                {
                    completed.push(name);
                }
            }
        }
        files.extend(self.site_package());
        for code in files.iter().map(|file| self.code_of(file)) {
            for (name, word) in words.iter().filter(|(name, _)| reads(&code, name)) {
                let names_module = completed.iter().any(|module| module.split('/').any(|part| part == *word));
                if names_module || compares_with(&code, word) {
                    self.memory().shield.vouch(name, word);
                }
            }
        }
    }

    /// Fails if a modulefile that has just been loaded may have taken a mask otherwise than the word behind it.
    pub fn vet_masked_words(&self, env: &Env, outcome: &Outcome) -> Result<(), Why> {
        let words = self.memory().shield.masked_words(env);
        for file in newly_loaded(env, outcome).iter().filter(|_| !words.is_empty()) {
            let code = self.code_of(file);
            let tells_apart = |word: &str| {
                INSPECTIONS.split('|').any(|inspection| code.contains(inspection))
                    || places_of(&code, word).next().is_some()
            };
            if let Some((name, _)) = words.iter().find(|(name, word)| reads(&code, name) && tells_apart(word)) {
                return Err(withheld_variable(name));
            }
        }
        Ok(())
    }
}

fn newly_loaded(before: &Env, outcome: &Outcome) -> Vec<String> {
    let is_new = |file: &&str| !before.list("_LMFILES_").any(|old| old == *file);
    outcome.env.list("_LMFILES_").filter(is_new).map(String::from).collect()
}

/// What comes before and after each place where `word` stands whole, less its quotes.
fn places_of<'c>(code: &'c str, word: &'c str) -> impl Iterator<Item = (&'c str, &'c str)> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "._+@%/-".contains(c);
    let around = code.match_indices(word).map(|(at, _)| (&code[..at], &code[at + word.len()..]));
    around.filter(move |(before, after)| !before.ends_with(is_part) && !after.starts_with(is_part)).map(
        |(before, after)| (before.trim_end_matches(['"', '\'', ' ', '\t']), after.trim_start_matches(['"', '\'', ' '])),
    )
}

/// Whether `word` is compared with something, or is an arm of a Tcl `switch`.
fn compares_with(code: &str, word: &str) -> bool {
    let is_tcl_switch = code.starts_with("#%Module") && code.contains("switch ");
    places_of(code, word).any(|(before, after)| {
        COMPARISONS.iter().any(|operator| before.ends_with(operator))
            || is_tcl_switch && before.ends_with('\n') && after.starts_with('{')
    })
}
