//! The words of a `module` or `ml` command.

use crate::Flavor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Load,
    Unload,
    Swap,
    Use,
    Unuse,
    /// Acts on all that is loaded: `purge`, `reload`.
    All,
    Reset,
    Restore,
    Ask,
    /// Only lists, or writes files.
    Skip,
    /// Changes the environment in a way that is not safe to repeat.
    Opaque,
}

/// Lmod's sub-commands. What follows a bar may be left out, and Lmod ignores whatever follows the name.
const OF_LMOD: [(Action, &str); 11] = [
    (Action::Load, "lo|ad ad|d try"),
    (Action::Unload, "unl|oad del|ete rem|ove rm era|se"),
    (Action::Swap, "sw|ap sw|itch"),
    (Action::Use, "use"),
    (Action::Unuse, "unu|se"),
    (Action::All, "pu|rge refr|esh rel|oad up|date"),
    (Action::Reset, "rese|t"),
    (Action::Restore, "r|estore"),
    (Action::Ask, "is-l|oaded is_l|oaded isl|oaded isL|oaded is-a|vail is_a|vail isa|vail isA|vail"),
    (
        Action::Skip,
        "av|ail cat|egory des|cribe disa|ble dis|play h|elp k|eyword last|-error last|_error ld l|ist mc|c ov|erview \
         s|ave sd sea|rch setd|efault sh|ow sl sp|ider table|list w|hatis",
    ),
    (Action::Opaque, "gd getd|efault"),
];

const OF_ENVIRONMENT_MODULES: [(Action, &str); 11] = [
    (Action::Load, "lo|ad add load-any add-any try-load try-add"),
    (Action::Unload, "unlo|ad del|ete rem|ove rm"),
    (Action::Swap, "sw|ap sw|itch"),
    (Action::Use, "use"),
    (Action::Unuse, "unuse"),
    (Action::All, "pu|rge ref|resh rel|oad up|date"),
    (Action::Reset, "reset"),
    (Action::Restore, "restore"),
    (Action::Ask, "is-loaded is-avail"),
    (
        Action::Skip,
        "al|iases apropos av|ailable cachebuild cacheclear config des|cribe disa|ble di|splay edit help info-loaded \
         inita|dd initclear initli|st initlo|ad initp|repend initrm initsw|ap inits|witch initunlo|ad is-saved is-used \
         keyword li|st lint mod-to-sh path paths save savelist saverm saveshow search sh-to-mod show spi|der \
         stashclear stashlist stashrm stashshow state test wh|atis",
    ),
    (Action::Opaque, "append-path autoinit clear prepend-path remove-path source stash stashpop"),
];

/// The only words that Lmod's `ml` takes for sub-commands. Any other is a module.
const OF_LMODS_ML: &str = "add av avail available cat category del delete describe disable gd getdefault help is-avail \
    isAvail is-loaded isloaded key keyword last-error last_error ld list listdefault load mcc ov overview purge r \
    refresh reset restore rm s save savelist sd search setdefault show sl spider sw swap switch tablelist try-add \
    tryadd try-load tryload unload unuse update use whatis";

/// Options that change only what is printed.
const WORDINESS: &str = "-q --quiet -t --terse -T --trace -D --debug --redirect --no-redirect --no-pager --show-hidden";
/// The same for Environment Modules alone. To Lmod, `-v` asks for its version.
const MORE_WORDINESS: &str = "-s --silent -v --verbose -l --long";
/// Options that are passed on.
const SAFE_OPTIONS: &str =
    "-f --force -I --ignore-cache --initial-load --latest --pin-versions --expert --novice --auto --no-auto -i --icase";
/// With these the tool prints something and stops.
const INFORMATION: &str = "-h -H -? --help -v -V --version --dumpversion --gitversion --config --config-json --mt";

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    pub action: Action,
    /// The options and the sub-command, as the tool gets them.
    pub lead: Vec<String>,
    pub operands: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Unreadable {
    Option(String),
    SubCommand(String),
}

fn action_of(flavor: Flavor, word: &str) -> Option<Action> {
    let fits = |name: &str| {
        let (least, more) = name.split_once('|').unwrap_or((name, ""));
        let rest = word.strip_prefix(least);
        rest.is_some_and(|rest| more.starts_with(rest) || flavor == Flavor::Lmod && rest.starts_with(more))
    };
    let table = if flavor == Flavor::Lmod { OF_LMOD } else { OF_ENVIRONMENT_MODULES };
    table.into_iter().find(|(_, names)| names.split(' ').any(fits)).map(|(action, _)| action)
}

/// `words` starts with `module` or `ml`. An `ml` that unloads and loads makes two requests.
pub(crate) fn parse(flavor: Flavor, words: &[&str]) -> Result<Vec<Request>, Unreadable> {
    let is_ml = words.first() == Some(&"ml");
    let (mut lead, mut operands, mut found, mut strange) = (Vec::new(), Vec::new(), None, None);
    let mut words = words.iter().skip(1).copied();
    while let Some(word) = words.next() {
        let spelled = word.replace('_', "-");
        let is_among = |options: &str| options.split(' ').any(|option| option == spelled);
        let is_use = found == Some(Action::Use);
        match word {
            _ if is_among(WORDINESS) || flavor != Flavor::Lmod && is_among(MORE_WORDINESS) => {}
            _ if is_among(INFORMATION) => return Ok(Vec::new()),
            _ if is_among(SAFE_OPTIONS) => lead.push(word),
            "-a" | "--append" | "-p" | "--prepend" if is_use => lead.push(word),
            "--priority" if is_use => {
                lead.extend([word, words.next().filter(|number| number.parse::<i32>().is_ok()).unwrap_or("0")]);
            }
            _ if word.starts_with("--") => strange = Some(word),
            _ if word.starts_with('-') && !is_ml && (found != Some(Action::Load) || flavor != Flavor::Lmod) => {
                strange = Some(word);
            }
            _ if found.is_none() && operands.is_empty() => {
                let is_module = is_ml && flavor == Flavor::Lmod && OF_LMODS_ML.split(' ').all(|known| known != word);
                found = action_of(flavor, word).filter(|_| !is_module);
                match found {
                    Some(_) => lead.push(word),
                    None if is_ml => operands.push(word),
                    None => return Err(Unreadable::SubCommand(word.into())),
                }
            }
            _ => operands.push(word),
        }
    }
    if flavor == Flavor::Lmod && !matches!(found, Some(Action::Use | Action::Unuse)) {
        operands.iter_mut().for_each(|name| *name = name.trim());
    }
    let request = |action, verb: Option<&str>, operands: &[&str]| Request {
        action,
        lead: lead.iter().copied().chain(verb).map(String::from).collect(),
        operands: operands.iter().copied().map(String::from).collect(),
    };
    match (found, strange) {
        (Some(Action::Skip), _) => Ok(Vec::new()),
        (None, _) if operands.is_empty() => Ok(Vec::new()),
        (_, Some(option)) => Err(Unreadable::Option(option.into())),
        (Some(action), _) => Ok(vec![request(action, None, &operands)]),
        (None, _) if flavor == Flavor::Lmod => Ok(vec![request(Action::Load, Some("load"), &operands)]),
        (None, _) => {
            let unloads: Vec<&str> = operands.iter().filter_map(|word| word.strip_prefix('-')).collect();
            operands.retain(|word| !word.starts_with('-'));
            let both =
                [request(Action::Unload, Some("unload"), &unloads), request(Action::Load, Some("load"), &operands)];
            Ok(both.into_iter().filter(|request| !request.operands.is_empty()).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(flavor: Flavor, line: &str) -> Result<Vec<String>, Unreadable> {
        let spell =
            |request: Request| format!("{:?}: {}", request.action, [request.lead, request.operands].concat().join(" "));
        parse(flavor, &line.split(' ').collect::<Vec<_>>()).map(|requests| requests.into_iter().map(spell).collect())
    }

    #[test]
    fn ml_loads_and_unloads() {
        assert_eq!(read(Flavor::Lmod, "ml -gcc cce").unwrap(), ["Load: load -gcc cce"]);
        assert_eq!(read(Flavor::EnvironmentModules, "ml -gcc cce").unwrap(), ["Unload: unload gcc", "Load: load cce"]);
        assert_eq!(read(Flavor::Lmod, "ml sw gcc cce").unwrap(), ["Swap: sw gcc cce"]);
        assert_eq!(read(Flavor::Lmod, "ml sp").unwrap(), ["Load: load sp"]);
    }

    #[test]
    fn each_tool_has_its_own_spellings() {
        assert_eq!(read(Flavor::Lmod, "module loadd gcc\r").unwrap(), ["Load: loadd gcc"]);
        assert_eq!(read(Flavor::EnvironmentModules, "module loadd gcc"), Err(Unreadable::SubCommand("loadd".into())));
        assert_eq!(read(Flavor::Lmod, "ml test").unwrap(), ["Load: load test"]);
        assert_eq!(read(Flavor::Lmod, "module -v load gcc"), Ok(Vec::new()));
        assert_eq!(read(Flavor::EnvironmentModules, "module -v load gcc").unwrap(), ["Load: load gcc"]);
    }

    #[test]
    fn what_lists_or_writes_asks_for_nothing() {
        for line in ["ml", "module -t list", "module s", "module save mine", "module --version", "module av --odd"] {
            assert_eq!(read(Flavor::Lmod, line), Ok(Vec::new()), "{line}");
        }
    }

    #[test]
    fn only_known_options_are_passed_on() {
        assert_eq!(read(Flavor::Lmod, "module -q --force purge").unwrap(), ["All: --force purge"]);
        assert_eq!(read(Flavor::Lmod, "module use -a /x").unwrap(), ["Use: use -a /x"]);
        assert_eq!(read(Flavor::Lmod, "module --odd load a"), Err(Unreadable::Option("--odd".into())));
        assert_eq!(read(Flavor::Lmod, "module laod a"), Err(Unreadable::SubCommand("laod".into())));
    }
}
