//! Reads the shell code that the tool prints. None of it is run.

use std::iter::Peekable;
use std::str::Chars;

use hpcdoctor_model::Fact;
use hpcdoctor_model::text::is_variable_name;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Output {
    pub assignments: Vec<(String, Fact<String>)>,
    pub functions: Vec<String>,
    /// The last command is false.
    pub failed: bool,
    /// A command that may change any variable.
    pub opaque: Option<String>,
}

#[derive(Default)]
struct Word {
    text: String,
    /// The shell would replace a part of it.
    expands: bool,
    quoted: bool,
}

impl Word {
    /// Whether an assignment's value, or an entry of it, starts here.
    fn is_at_entry(&self) -> bool {
        self.text.split_once('=').is_some_and(|(_, value)| value.is_empty() || value.ends_with(':'))
    }
}

/// Words after which another command starts.
const JOINTS: [&str; 10] = ["&&", "||", "|", "!", "{", "if", "then", "elif", "else", "do"];
/// Commands that can change the shell itself. A program cannot.
const OF_THE_SHELL: &str =
    ". source eval export unset declare typeset cd pushd module ml conda mamba micromamba spack activate deactivate";

/// `home` is what the shell puts for a tilde, which Environment Modules does not quote.
pub(crate) fn parse(code: &str, home: Option<&str>) -> Output {
    let (mut output, mut characters) = (Output::default(), code.chars().peekable());
    let (mut braces, mut branches) = (0_usize, 0_usize);
    while characters.peek().is_some() {
        let words = statement(&mut characters, home);
        let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
        let count = |brace| words.iter().filter(|word| !word.quoted && word.text == brace).count();
        let in_function = braces > 0;
        braces = (braces + count("{")).saturating_sub(count("}"));
        match texts[..] {
            _ if in_function => continue,
            ["if" | "case" | "for" | "while", ..] => branches += 1,
            ["fi" | "esac" | "done", ..] => branches = branches.saturating_sub(1),
            _ => {}
        }
        match texts[..] {
            [] | ["export" | "unset", "-f", ..] => {}
            [name, "()", ..] | ["function", name, ..] => output.functions.push(name.into()),
            [name, ..] if name.ends_with("()") => output.functions.push(name.trim_end_matches("()").into()),
            ["alias", definition] => output.functions.extend(definition.split('=').next().map(String::from)),
            _ if branches > 0 => output.note_other(&texts),
            ["unset", ref names @ ..] => {
                output.assignments.extend(names.iter().map(|name| ((*name).into(), Fact::Absent)));
            }
            ["false" | "/bin/false"] | ["test", "0", "=", "1"] => output.failed = true,
            ["export", ..] => output.assignments.extend(words[1..].iter().filter_map(assignment)),
            [_] if let Some(assignment) = assignment(&words[0]) => output.assignments.push(assignment),
            _ => output.note_other(&texts),
        }
    }
    output
}

impl Output {
    /// Takes in a statement that a modulefile wrote itself.
    fn note_other(&mut self, words: &[&str]) {
        let changes_shell = |command: &[&str]| match command {
            [] | ["export" | "unset", "-f", ..] => false,
            [word] if word.split_once('=').is_some_and(|(name, _)| is_variable_name(name)) => true,
            [name, ..] => {
                OF_THE_SHELL.split(' ').chain(self.functions.iter().map(String::as_str)).any(|it| it == *name)
            }
        };
        if words.split(|word| JOINTS.contains(word)).any(changes_shell) {
            self.opaque = Some(words.join(" "));
        }
    }
}

fn assignment(word: &Word) -> Option<(String, Fact<String>)> {
    let (name, value) = word.text.split_once('=').filter(|(name, _)| is_variable_name(name))?;
    let unknown = || Fact::Unknown(format!("a module leaves it to the shell to work out {name}"));
    Some((name.into(), if word.expands { unknown() } else { Fact::Known(value.into()) }))
}

/// The words up to the next `;` or newline.
fn statement(characters: &mut Peekable<Chars>, home: Option<&str>) -> Vec<Word> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Word>, None);
    while let Some(c) = characters.next() {
        match (quote, c) {
            (None, ';' | '\n') => break,
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '#') if word.is_none() => while characters.next_if(|c| *c != '\n').is_some() {},
            (None, '\'' | '"') => (quote, word.get_or_insert_default().quoted) = (Some(c), true),
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = characters.next_if(|next| quote.is_none() || "$`\"\\\n".contains(*next));
                let word = word.get_or_insert_default();
                word.quoted = true;
                word.text.extend(escaped.or(Some('\\')).filter(|c| *c != '\n'));
            }
            (None, '~') if let Some(word) = word.as_mut().filter(|word| word.is_at_entry()) => {
                let is_own = characters.peek().is_none_or(|next| "/:; \n".contains(*next));
                word.expands |= !is_own || home.is_none();
                word.text += home.unwrap_or_default();
            }
            _ => {
                let word = word.get_or_insert_default();
                word.expands |= quote != Some('\'') && matches!(c, '$' | '`');
                word.text.push(c);
            }
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parse(code: &str) -> Output {
        super::parse(code, Some("/home/me"))
    }

    fn set(name: &str, value: &str) -> (String, Fact<String>) {
        (name.into(), Fact::Known(value.into()))
    }

    #[test]
    fn each_tools_way_of_quoting_is_read() {
        let output =
            parse("A=a\\ b\\;\\$x;\nexport A;\nB=\"q\\\"\\d\"; export B;\nC=c ;export C;unset D;\nexport E='$e'");
        let expected =
            [set("A", "a b;$x"), set("B", "q\"\\d"), set("C", "c"), ("D".into(), Fact::Absent), set("E", "$e")];
        assert_eq!(output.assignments, expected);
    }

    #[test]
    fn a_functions_body_does_nothing_yet() {
        let output = parse("f () { A=1; if x; then { false; }; fi; source y; \n};\nalias g=ls\\;\\ x;\nB=2;");
        assert_eq!((output.assignments, output.functions), (vec![set("B", "2")], vec!["f".into(), "g".into()]));
        assert_eq!((output.failed, output.opaque), (false, None));
    }

    #[test]
    fn what_only_a_shell_could_work_out_is_unknown() {
        let output = parse("A=$(pwd);\nulimit -s unlimited;\nsource /x/setup.sh;\ntest 0 = 1;");
        assert!(matches!(output.assignments[..], [(_, Fact::Unknown(_))]));
        assert_eq!((output.failed, output.opaque.as_deref()), (true, Some("source /x/setup.sh")));
    }

    #[test]
    fn only_what_can_change_the_shell_is_opaque() {
        for code in
            ["cd /x;", "[ -d /x ] && export A=1;", "if x; then\nA=1\nfi", "f () { A=1; };\nf;", "conda activate"]
        {
            assert!(parse(code).opaque.is_some(), "{code}");
        }
        for code in ["echo see module help;", "[[ -n \"$B\" ]] && export -f f;", "if x; then echo a; fi;\nA=1;"] {
            assert_eq!(parse(code).opaque, None, "{code}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn an_escaped_value_comes_back_whatever_follows(value in "[ -~é]{0,40}", rest in "[ -~\n]{0,60}") {
            let escaped: String = value.chars().flat_map(|c| ['\\', c]).collect();
            prop_assert_eq!(&parse(&format!("A={escaped};\n{rest}")).assignments[0], &set("A", &value));
        }
    }
}
