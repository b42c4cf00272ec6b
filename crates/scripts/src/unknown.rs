//! Text of which parts cannot be known.
//!
//! An unknown part is one private-use character, a *hole*, so it passes through quoting, joining and
//! splitting like any other text. Its code point says why it is unknown.

use foldhash::HashMap;

/// Holes that stand for any text: nothing, or several words.
const ANY: u32 = 0xF_0000;
/// Holes that stand for one word that is not empty, such as a job's ID.
const WORD: u32 = 0x10_0000;
const MOST_REASONS: usize = 0xFFFD;

/// What a template's placeholder turns into.
pub const PLACEHOLDER: char = '\u{100000}';
/// What a path of more than [`MOST_PATH_PARTS`] turns into.
pub const TOO_DEEP: char = '\u{100001}';
pub const MOST_PATH_PARTS: usize = 64;

pub fn is_hole(c: char) -> bool {
    c as u32 >= ANY
}

fn is_any(c: char) -> bool {
    (ANY..WORD).contains(&(c as u32))
}

pub fn is_known(text: &str) -> bool {
    text.is_ascii() || !text.contains(is_hole)
}

pub fn known(text: &str) -> Option<&str> {
    is_known(text).then_some(text)
}

/// Whether nothing at all is known of a word.
pub fn is_blank(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_hole)
}

/// Whether a word may really be no word, or several.
pub fn may_split(text: &str) -> bool {
    text.contains(is_any)
}

pub fn is_empty(text: &str) -> Option<bool> {
    if !text.is_empty() && text.chars().all(is_any) { None } else { Some(text.is_empty()) }
}

/// The first hole, as the value of something computed from `text`.
pub fn hole_in(text: &str) -> Option<String> {
    let index = text.chars().find(|c| is_hole(*c))? as u32 & 0xFFFF;
    char::from_u32(ANY + index).map(String::from)
}

pub fn shown(text: &str) -> String {
    text.replace(is_hole, "…")
}

/// Why each hole is one.
pub struct Reasons {
    list: Vec<String>,
    indexes: HashMap<String, u32>,
}

impl Default for Reasons {
    fn default() -> Self {
        let list = vec![
            "the script is a template; fill in its placeholders".into(),
            format!("a path has more than {MOST_PATH_PARTS} parts"),
        ];
        Self { list, indexes: HashMap::default() }
    }
}

impl Reasons {
    pub fn any(&mut self, why: String) -> String {
        self.hole(ANY, why)
    }

    pub fn word(&mut self, why: String) -> String {
        self.hole(WORD, why)
    }

    fn hole(&mut self, plane: u32, why: String) -> String {
        let index = *self.indexes.entry(why).or_insert_with_key(|why| {
            if self.list.len() < MOST_REASONS {
                self.list.push(why.clone());
            }
            self.list.len() as u32 - 1
        });
        char::from_u32(plane + index).unwrap_or(PLACEHOLDER).into()
    }

    /// `None` if all of `text` is known.
    pub fn why(&self, text: &str) -> Option<&str> {
        let index = text.chars().find(|c| is_hole(*c))? as usize & 0xFFFF;
        Some(self.list.get(index).unwrap_or(&self.list[0]))
    }
}
