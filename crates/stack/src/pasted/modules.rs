//! The modules that a paste shows as loaded.

use super::MOST_MODULES;

const VERBS: [&str; 12] =
    ["load", "add", "swap", "switch", "sw", "unload", "rm", "del", "delete", "remove", "purge", "reset"];
/// The commands of `ml` that name no module to load.
const QUERIES: [&str; 10] = ["list", "av", "avail", "spider", "show", "help", "whatis", "use", "save", "restore"];

pub fn loaded<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    listed_modules(lines).or_else(|| match is_avail(lines) {
        true => marked_modules(lines),
        false => requested_modules(lines).or_else(|| bare_modules(lines)),
    })
}

/// Whether they are the output of `module avail`.
pub fn is_avail(lines: &[&str]) -> bool {
    lines.iter().any(|line| line.starts_with("--") && line.ends_with("--") && line.contains(" /"))
}

/// The last list that has a heading, or else the numbered entries of one that lost it.
fn listed_modules<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let says = |line: &str, words: &str| line.to_lowercase().contains(words);
    let is_empty_list = |line: &str| says(line, "no modules loaded") || says(line, "no modulefiles currently");
    let heading = lines.iter().rposition(|line| says(line, "currently loaded mod") || is_empty_list(line));
    let rest = &lines[heading.unwrap_or(0)..];
    if heading.is_some() && is_empty_list(rest[0]) {
        return Some(Vec::new());
    }
    let (mut entries, mut words) = (Vec::new(), rest.iter().flat_map(|line| line.split_whitespace()).peekable());
    while let Some(word) = words.next() {
        // Lmod numbers its other lists too: inactive modules, and those that it reloaded.
        if ["inactive", "where:", "key:", "reloaded:", "change:"].iter().any(|end| end.eq_ignore_ascii_case(word)) {
            break;
        }
        if let Some(number) = word.strip_suffix(')').and_then(|digits| digits.parse::<u32>().ok()) {
            if entries.iter().take(1).any(|(first, _)| *first == number) {
                break;
            }
            entries.extend(words.peek().and_then(|word| module_name(word)).map(|name| (number, name)));
        }
    }
    entries.sort_by_key(|(number, _)| *number);
    let numbered: Vec<&str> = entries.into_iter().map(|(_, name)| name).collect();
    match heading {
        Some(_) if numbered.is_empty() => bare_modules(&rest[1..]),
        Some(_) => Some(numbered),
        None => Some(numbered).filter(|names| names.iter().any(|name| name.contains('/'))),
    }
}

/// Those that `module avail` marks as loaded, as with `(L,D)` or `<aL>`.
fn marked_modules<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let is_mark = |word: &str| {
        word.starts_with(['(', '<']) && word.split(['(', '<', ',', ':', '>', ')']).any(|it| matches!(it, "L" | "aL"))
    };
    let words: Vec<&str> = lines.iter().flat_map(|line| line.split_whitespace()).collect();
    let marked = words.windows(2).filter(|pair| is_mark(pair[1])).filter_map(|pair| module_name(pair[0]));
    Some(Vec::from_iter(marked)).filter(|names| !names.is_empty())
}

/// The output of `module -t list`: one name to a line.
fn bare_modules<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let is_terse_avail = |line: &&str| line.starts_with('/') && line.ends_with(':') && !line.contains(' ');
    let names: Vec<&str> =
        lines.iter().filter(|line| !line.contains(' ')).filter_map(|line| module_name(line)).collect();
    let is_telling = |name: &&str| name.contains('/') || name.starts_with("craype") || name.starts_with("PrgEnv");
    (names.iter().any(is_telling) && !lines.iter().any(is_terse_avail)).then_some(names)
}

/// What a series of `module` commands asks for, unless it takes a shell to tell. Modules that those load in turn
/// stay unknown.
fn requested_modules<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let short = |name: &'a str| name.split('/').next().unwrap_or(name);
    let is_prgenv = |name: &str| name.starts_with("PrgEnv-");
    let mut loaded: Vec<&str> = Vec::new();
    for words in module_commands(lines) {
        let Some((&verb, words)) = words.split_first().filter(|(verb, _)| VERBS.contains(verb)) else { continue };
        if words.iter().any(|word| word.contains(['$', '`'])) {
            return None;
        }
        let names: Vec<&str> = words.iter().copied().filter_map(module_name).collect();
        if loaded.len().max(names.len()) > MOST_MODULES {
            return Some([loaded, names].concat());
        }
        let added = match verb {
            "load" | "add" => &names[..],
            "swap" | "switch" | "sw" => &names[names.len().saturating_sub(1)..],
            _ => &[],
        };
        let is_named = |old| names.iter().any(|new| short(new) == short(old) || (is_prgenv(new) && is_prgenv(old)));
        loaded.retain(|old| !matches!(verb, "purge" | "reset") && !is_named(old));
        loaded.extend(added);
    }
    Some(loaded).filter(|names| !names.is_empty())
}

/// The verb and the names of each `module` or `ml` command, without its options and redirections.
fn module_commands<'a>(lines: &[&'a str]) -> impl Iterator<Item = Vec<&'a str>> {
    let is_prompt = |word: &str| word.ends_with(['$', '>', '%']);
    let words_of = move |command: Vec<&'a str>| {
        let start = command.iter().take(4).position(|word| matches!(*word, "module" | "ml"))?;
        if start > 0 && !is_prompt(command[start - 1]) {
            return None;
        }
        let words = command[start + 1..].iter().take_while(|word| !word.contains('>'));
        let (dashed, words): (Vec<&str>, Vec<&str>) = words.partition(|word| word.starts_with('-'));
        if command[start] != "ml" || words.first().is_some_and(|word| VERBS.contains(word) || QUERIES.contains(word)) {
            return Some(vec![words]);
        }
        // Lmod's `ml NAME` loads it, and `ml -NAME` unloads it.
        let unloaded = dashed.iter().map(|word| &word[1..]);
        Some(vec![["unload"].into_iter().chain(unloaded).collect(), [vec!["load"], words].concat()])
    };
    let code = lines.iter().filter_map(|line| line.split('#').next());
    let commands = code.flat_map(|line| line.split([';', '&', '|']));
    commands.filter_map(move |it| words_of(it.split_whitespace().collect())).flatten()
}

/// A word of a listing without the marks that are joined to it, as in `craype/2.7.0(default)`.
fn module_name(word: &str) -> Option<&str> {
    let name = word.split(['(', '<', '{']).next()?;
    let is_name = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_./+@~".contains(&b));
    (is_name && name.starts_with(|c: char| c.is_ascii_alphanumeric())).then_some(name)
}
