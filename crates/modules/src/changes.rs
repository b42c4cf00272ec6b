//! Which modules a command loaded, replaced or left inactive.

use hpcdoctor_model::Env;

use crate::command::{Action, Request};
use crate::{Outcome, Replacement, Status, answers_to, messages, short_name};

/// Fills in the lists of `outcome`, from the environment `before` it and from what the tool said.
pub(crate) fn note_changes(outcome: &mut Outcome, before: &Env, request: &Request, stderr: &str) {
    let was_loaded: Vec<&str> = before.list("LOADEDMODULES").collect();
    let now_loaded: Vec<&str> = outcome.env.list("LOADEDMODULES").collect();
    outcome.loaded = now_loaded.iter().filter(|name| !was_loaded.contains(name)).map(|name| (*name).into()).collect();
    let in_full = |name: String| was_loaded.iter().find(|old| answers_to(old, &name)).map_or(name, |old| (*old).into());
    outcome.inactive = messages::inactive(stderr).into_iter().map(in_full).collect();
    if !matches!(request.action, Action::Load | Action::Swap | Action::Use | Action::Unuse) {
        return;
    }

    let announced = messages::replacements(stderr);
    let gone = was_loaded.iter().copied().filter(|name| !now_loaded.contains(name));
    // A later name on the line can also replace an earlier one.
    let is_fleeting = |name: &&str| {
        request.action == Action::Load
            && outcome.status == Status::Done
            && !now_loaded.iter().chain(&was_loaded).any(|loaded| answers_to(loaded, name))
    };
    let as_announced = |name| announced.iter().find(|pair| answers_to(&pair.old, name)).map_or(name, |pair| &pair.old);
    let fleeting = request.operands.iter().rev().skip(1).map(String::as_str).map(as_announced).filter(is_fleeting);
    let successor = |old: &str| {
        let of_family = announced.iter().find(|pair| pair.old == old).map(|pair| short_name(&pair.new));
        let new = outcome.loaded.iter().find(|new| short_name(new) == of_family.unwrap_or(short_name(old)))?;
        Some(Replacement { old: old.into(), new: new.clone() })
    };
    outcome.replaced = gone.chain(fleeting).filter(|old| !removes(request, old)).filter_map(successor).collect();
}

/// Whether the request itself names `module` for removal.
fn removes(request: &Request, module: &str) -> bool {
    let swapped = request.operands.first().filter(|_| request.action == Action::Swap).map(String::as_str);
    let mut named = request.operands.iter().filter_map(|word| word.strip_prefix('-')).chain(swapped);
    named.any(|name| name.split('/').next() == module.split('/').next())
}
