//! Reads a command's options from a table of them.

use hpcdoctor_model::Env;

use crate::unknown::{is_blank, shown};

const MOST_JOINED_LETTERS: usize = 16;

/// Options separated by spaces: `long`, `long/s` or `/s`, then `=` if one takes a value, `==` for two,
/// and `?` for a value that must be joined to it. `name|alias` reads an alias as the name.
#[derive(Clone, Copy)]
pub struct Table {
    pub options: &'static [&'static str],
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// `-abc` is three options, and a long one may be shortened.
    Getopt,
    /// The same, and `-n=4` is `-n 4`.
    Argparse,
    /// `-name` is `--name`.
    OneDash,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// The long name, or else the letter.
    pub name: String,
    /// Two values are joined by `=`. Empty if there is none.
    pub value: String,
    /// As it was given, such as `-n 4`.
    pub spelled: String,
    pub is_known: bool,
}

impl Setting {
    /// The option `name`, if `variable` sets it.
    pub(crate) fn of_variable(env: &Env, variable: &str, name: &str) -> Option<Self> {
        let value = env.get(variable)?;
        Some(Self { name: name.into(), value: value.into(), spelled: format!("{variable}={value}"), is_known: true })
    }
}

#[derive(Default)]
pub struct Read {
    pub settings: Vec<Setting>,
    /// How many words the options took.
    pub length: usize,
    /// Why the next word may not be the first operand.
    pub unsure: Option<String>,
}

#[derive(Clone, Copy)]
struct Row {
    names: &'static str,
    letter: &'static str,
    values: &'static str,
}

impl Row {
    fn name(self) -> &'static str {
        self.names.split('|').next().filter(|name| !name.is_empty()).unwrap_or(self.letter)
    }
}

impl Table {
    fn rows(self) -> impl Iterator<Item = Row> + Clone {
        self.options.iter().flat_map(|part| part.split_ascii_whitespace()).map(|row| {
            let (names, values) = row.split_at(row.find(['=', '?']).unwrap_or(row.len()));
            let (names, letter) = names.split_once('/').unwrap_or((names, ""));
            Row { names, letter, values }
        })
    }

    pub fn long_names(self) -> impl Iterator<Item = &'static str> + Clone {
        self.rows().flat_map(|row| row.names.split('|')).filter(|name| !name.is_empty())
    }

    fn long(self, name: &str) -> Option<Row> {
        let exact = self.rows().find(|row| row.names.split('|').any(|known| known == name));
        exact.or_else(|| match self.style {
            Style::OneDash => self.short(name),
            Style::Getopt | Style::Argparse => {
                let mut longer = self.rows().filter(|row| row.names.split('|').any(|known| known.starts_with(name)));
                longer.next().filter(|_| longer.next().is_none())
            }
        })
    }

    fn short(self, letter: &str) -> Option<Row> {
        self.rows().find(|row| row.letter == letter)
    }

    /// Whether the words ended before this option got the value that it takes.
    pub fn lacks_value(self, setting: &Setting) -> bool {
        setting.value.is_empty()
            && !setting.spelled.contains([' ', '='])
            && self.rows().any(|row| row.name() == setting.name && row.values.contains('='))
    }

    /// Reads up to the first operand.
    pub fn read(self, words: &[String]) -> Read {
        let mut read = Read::default();
        while let Some(word) = words.get(read.length) {
            let following = &words[read.length + 1..];
            if word == "--" {
                return Read { length: read.length + 1, unsure: None, ..read };
            } else if is_blank(word) && !following.is_empty() {
                read.unsure = Some("a word before the program is not known".into());
                read.length += 1;
            } else if word.len() > 1 && word.starts_with('-') {
                self.read_option(word, following, &mut read);
            } else {
                break;
            }
        }
        read
    }

    fn read_option(self, word: &str, following: &[String], read: &mut Read) {
        let mut add = |row: Option<Row>, typed: &str, joined: Option<&str>| {
            let wanted = row.map_or(0, |row| row.values.matches('=').count());
            // `--env NAME=VALUE` has both values in one word.
            let wanted = if joined.is_some() {
                0
            } else if following.first().is_some_and(|next| next.contains('=')) {
                wanted.min(1)
            } else {
                wanted
            };
            let taken = &following[..wanted.min(following.len())];
            if row.is_none() && joined.is_none() && following.first().is_some_and(|next| !next.starts_with('-')) {
                read.unsure = Some(format!("whether {} takes a value is not known", shown(word)));
            }
            read.settings.push(Setting {
                name: row.map_or(typed, |row| row.name()).into(),
                value: joined.map_or_else(|| taken.join("="), String::from),
                spelled: taken.iter().fold(word.into(), |spelled, value| format!("{spelled} {value}")),
                is_known: row.is_some(),
            });
            read.length += taken.len();
        };
        if word.starts_with("--") || self.style == Style::OneDash {
            let body = word.trim_start_matches('-');
            let (name, joined) = body.split_once('=').map_or((body, None), |(name, value)| (name, Some(value)));
            match (self.long(name), body.split_at_checked(1)) {
                (None, Some((letter, number))) if number.parse::<u64>().is_ok() => {
                    add(self.short(letter), letter, Some(number))
                }
                (row, _) => add(row, name, joined),
            }
        } else {
            for (at, c) in word.char_indices().skip(1) {
                let (letter, rest) = word[at..].split_at(c.len_utf8());
                let rest = rest.strip_prefix('=').filter(|_| self.style == Style::Argparse).unwrap_or(rest);
                let row = self.short(letter);
                let takes_rest = row.is_none_or(|row| !row.values.is_empty());
                add(row, letter, Some(rest).filter(|rest| takes_rest && !rest.is_empty()));
                if takes_rest || at > MOST_JOINED_LETTERS {
                    break;
                }
            }
        }
        read.length += 1;
    }
}

/// The last setting of that name, which is the one that counts.
pub fn last<'s>(settings: &'s [Setting], name: &str) -> Option<&'s Setting> {
    settings.iter().rfind(|setting| setting.name == name)
}
