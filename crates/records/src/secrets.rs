//! Takes tokens, passwords and keys out of text.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use hpcdoctor_fs::Fs;
use hpcdoctor_model::Env;
use regex::{Captures, Regex};

use crate::secret_names::{SHORTEST_SECRET, VALUE, bare, is_secret_name, named_values};
use crate::variables;

pub(crate) const SECRET: &str = "[secret]";
const WITHHELD: &str = "[withheld]";
const SHORTEST_RANDOM: usize = 24;
/// A token has this many letters and digits in a row, and `hf_transfer-0.1.8-py3` has not.
const SHORTEST_RUN: usize = 12;

/// How the tokens of GitHub, GitLab, Hugging Face, Slack, AWS, Google, PyPI and npm start, and JSON web tokens.
const TOKEN_STARTS: [&str; 19] = [
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "hf_",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "ASIA",
    "AIza",
    "ya29.",
    "pypi-",
    "npm_",
    "eyJ",
];

/// Each has a cheap sign without which it cannot match, since compiling takes longer than a snapshot.
/// The group `value` is taken out.
static PATTERNS: [(&[&str], LazyLock<Regex>); 8] = [
    (
        &["PRIVATE KEY"],
        LazyLock::new(|| pattern(r"(?s)BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?<value>.*?)(?:-----END|\z)")),
    ),
    (&["://"], LazyLock::new(|| pattern(r#"://(?<value>[^\s/"']+|[^\s/:"']+:[^\s"'0-9][^\s"']*)@"#))),
    (&["://"], LazyLock::new(|| pattern(r#"://[^\s?"']+\?(?<value>[^\s"']+)"#))),
    (
        &["://"],
        LazyLock::new(|| pattern(r#"(?:hooks\.slack\.com/|/api/webhooks/|anaconda\.org/t/)(?<value>[^\s"']+)"#)),
    ),
    (
        &["uthorization", "UTHORIZATION", "ookie"],
        LazyLock::new(|| pattern(r#"(?:[Aa]uthorization|AUTHORIZATION|[Cc]ookie)["']?: +["']?(?<value>[^\n"']+)"#)),
    ),
    (&["earer ", "assword "], LazyLock::new(|| pattern(&format!(r"(?:[Bb]earer|[Pp]assword(?: is)?) +{VALUE}")))),
    (
        &["-u", "sshpass"],
        LazyLock::new(|| pattern(&format!(r#"(?:^|\s)(?:(?:-u|--user)[ =]["']?[^\s:]+:|sshpass -p ?){VALUE}"#))),
    ),
    (
        &[" login ", "mysql"],
        LazyLock::new(|| {
            let with_p = r"(?:(?:docker|podman|skopeo|registry|remote) login|mysql[a-z]*)(?: [^\s;|&]+)*? -p ?";
            pattern(&format!(r"(?:{with_p}|wandb login(?: --\S+)* +){VALUE}"))
        }),
    ),
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the tests use every pattern")
}

/// Knows secrets by their form, by the name in front of them, and by the values that an environment holds.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest first.
    known: Vec<String>,
}

impl Secrets {
    pub fn of(env: &Env) -> Self {
        let mut secrets = Self::default();
        secrets.learn_from_env(env);
        secrets
    }

    pub(crate) fn learn_from_env(&mut self, env: &Env) {
        self.learn(env.iter().filter(|(name, _)| is_secret_name(name)).flat_map(|(_, value)| value.lines()));
    }

    /// Also knows what `text` shows to be a secret, for where it comes again without its name.
    pub(crate) fn learn_from(&mut self, text: &str) {
        // "PASS: test_halo" names no secret.
        let is_word = |value: &str| value.chars().all(|c| c.is_alphabetic() || "_-.".contains(c));
        self.learn(named_values(text).into_iter().map(|range| bare(&text[range])).filter(|value| !is_word(value)));
    }

    fn learn<'a>(&mut self, values: impl Iterator<Item = &'a str>) {
        // GOOGLE_APPLICATION_CREDENTIALS and the like name a file, which is no secret.
        let is_secret =
            |value: &&str| value.len() >= SHORTEST_SECRET && (!value.starts_with('/') || looks_random(value));
        self.known.extend(values.filter(is_secret).map(String::from));
        self.known.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        self.known.dedup();
    }

    pub(crate) fn scrub(&self, text: &str) -> String {
        let mut text = self.known.iter().fold(text.to_owned(), |text, secret| text.replace(secret, SECRET));
        for (signs, pattern) in &PATTERNS {
            if signs.iter().any(|sign| text.contains(sign)) {
                text = pattern.replace_all(&text, without_value).into_owned();
            }
        }
        let mut scrubbed = String::with_capacity(text.len());
        let mut done = 0;
        for value in named_values(&text) {
            scrubbed.extend([&text[done..value.start], SECRET]);
            done = value.end;
        }
        scrubbed += &text[done..];
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-+/.".contains(c);
        let pieces = scrubbed.split_inclusive(|c| !is_in_word(c)).flat_map(|piece| {
            let word = piece.trim_end_matches(|c| !is_in_word(c));
            [without_tokens(word), piece[word.len()..].into()]
        });
        pieces.collect()
    }

    /// A command for a run record. Any argument may be a password, so only those that plainly are none stay:
    /// the names of options, small numbers, files, and kept variables. The first `trusted` words are the launcher's.
    pub fn command(&self, words: &[String], trusted: usize, fs: &Fs, cwd: &Path) -> Vec<String> {
        let is_plain = |value: &str| {
            (value.len() <= 5 && value.parse::<f64>().is_ok()) || fs.exists(&cwd.join(value)) || value.is_empty()
        };
        let is_option = |word: &str| match word.strip_prefix('-') {
            Some(name) if name.starts_with('-') => name.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c)),
            Some(letters) => letters.len() <= 2 || (letters.starts_with(['n', 'N', 'c']) && is_plain(&letters[1..])),
            None => false,
        };
        let kept = |(index, word): (usize, &String)| {
            let earlier = |by| index.checked_sub(by).map_or("", |at| &words[at]);
            let before = earlier(1);
            // As in `mpiexec -genv NAME VALUE`.
            let sets_variable = ["-env", "-genv"].contains(&earlier(2)) && variables::role(before).is_none();
            let is_named = (before.starts_with('-') || is_variable(before)) && is_secret_name(before);
            let is_harmless = |value: &str| is_plain(value) || (index < trusted && !value.contains(['=', ' ']));
            match word.split_once('=') {
                _ if (is_named || sets_variable) && !before.contains('=') => WITHHELD.into(),
                Some((name, _)) if variables::role(name).is_some() => self.scrub(word),
                Some((name, value)) if is_option(name) && is_harmless(value) => self.scrub(word),
                Some((name, _)) if is_option(name) || is_variable(name) => format!("{name}={WITHHELD}"),
                None if index == 0 || is_option(word) || is_harmless(word) => self.scrub(word),
                _ => WITHHELD.into(),
            }
        };
        words.iter().enumerate().map(kept).collect()
    }
}

fn is_variable(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}

fn without_value(found: &Captures) -> String {
    let (all, value) = (found.get_match(), found.name("value").expect("every pattern has it"));
    let text = all.as_str();
    format!("{}{SECRET}{}", &text[..value.start() - all.start()], &text[value.end() - all.start()..])
}

fn without_tokens(word: &str) -> Cow<'_, str> {
    let is_token = |part: &str| {
        let has_start = || TOKEN_STARTS.iter().any(|start| part.starts_with(start));
        let is_long_run = |run: &str| run.len() >= SHORTEST_RUN && !run.bytes().all(|it| it.is_ascii_lowercase());
        (part.len() >= 20 && has_start() && part.split(['_', '-', '.']).any(is_long_run)) || looks_random(part)
    };
    match word {
        _ if word.len() < 20 => word.into(),
        _ if !word.starts_with(['/', '.']) && is_token(word) => SECRET.into(),
        _ => {
            word.split('/').map(|part| if is_token(part) { SECRET } else { part }).collect::<Vec<_>>().join("/").into()
        }
    }
}

/// Base64 of random bytes changes between small letters, capitals and digits at most of its characters.
fn looks_random(word: &str) -> bool {
    let class =
        |byte: u8| [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit].iter().position(|is| is(&byte));
    // Mangled symbols do too.
    if word.len() < SHORTEST_RANDOM || word.starts_with('_') || word.contains("_Z") {
        return false;
    }
    let classes = Vec::from_iter(word.bytes().filter_map(class));
    let changes = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let count = |wanted| classes.iter().filter(|class| **class == wanted).count();
    let is_mixed = count(0).min(count(1)) * 6 >= word.len() && count(2) > 0;
    is_mixed && changes * 100 >= word.len() * 42 && classes.len() * 100 >= word.len() * 85
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn secrets_go_in_every_form() {
        let secrets = Secrets::of(&Env::from_iter([("PMI_SHARED_SECRET", "8812345XYZZY")]));
        for text in [
            "the value is 8812345XYZZY.",
            "+ export SLURM_JWT=XYZZY",
            "curl -H \"X-Api-Key:XYZZY\"",
            "db password:XYZZY",
            "Logging in with token: abcdefXYZZYlmn",
            "AZURE_SAS_SIGNATURE=XYZZY",
            "srun --export=ALL,HF_TOKEN=XYZZY ./app",
            "declare -x AWS_SECRET_ACCESS_KEY=\"a XYZZY\"",
            "{\"api_key\": \"XYZZY\", \"n\": 1}",
            "os.environ['WANDB_API_KEY'] = 'XYZZY'",
            "train --hub-token XYZZY --epochs 3",
            "Command '['login', '--password', 'XYZZY']' returned 1",
            "db_password: XYZZY",
            "machine example.org login me password XYZZY",
            "Authorization: Bearer XYZZY",
            "Authorization: Basic XYZZY",
            "Authorization: Token XYZZY",
            "curl -H 'Cookie: a=b; session=XYZZY' https://example.org",
            r#"body={\"token\": \"XYZZY\"}"#,
            r#"PASSWORD="a\"XYZZY" TOKEN=b'XYZZY' KEY='it'\''s XYZZY'"#,
            "SECRET='cut short XYZZY",
            "SSHPASS=XYZZY clientKey=XYZZY",
            "  pass: XYZZY",
            "using the token: XYZZY7",
            "password:XYZZY7",
            "setenv HF_TOKEN XYZZY",
            "setenv(\"HF_TOKEN\", \"XYZZY\")",
            "aws configure set aws_secret_access_key XYZZY7",
            "<password>XYZZY</password>",
            "+ wandb login --relogin XYZZY",
            "docker login -u me -p XYZZY example.org",
            "mysql -h db -pXYZZY",
            "POST https://hooks.slack.com/services/T0/B0/XYZZY",
            "curl -u me:XYZZY https://example.org",
            "git clone https://me:XYZZY@example.org/a.git",
            "git clone https://me:a/b@XYZZY@example.org/a.git",
            "GET https://example.org/f?X-Amz-Date=1&s=XYZZY failed",
            "using ghp_XYZZY1234567890abcdefghijklmnopqrstu",
            "got eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJtZSJ9.XYZZY",
            "id wJalrXUtnFEMI/K7MdEnG/bPxRfiCYXYZZYq3T8z",
            "-----BEGIN OPENSSH PRIVATE KEY-----\nXYZZY\n-----END OPENSSH PRIVATE KEY-----",
        ] {
            assert!(!secrets.scrub(text).contains("XYZZY"), "{}", secrets.scrub(text));
        }
    }

    #[test]
    fn what_support_needs_stays() {
        for text in [
            "/opt/cray/pe/mpich/8.1.31/ofi/cray/17.0/lib:/sw/spack/hdf5-1.14.3-q7zl3kd5mvo2xw4ybn6tfh3cjr2usaei/lib",
            "undefined symbol: _ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_",
            "/home/pat:/opt/auth:/sw/hf_transfer-0.1.8-py3/lib:/sw/sk-learn-1.5.2-foss:/data/ASIA_domain_2020_run01",
            "botocore.exceptions.NoCredentialsError: Unable to locate credentials",
            "during RTL pass: expand",
            "token.c:12:5: error: unexpected token: identifier in Lexer::Token::next2, caught sig=11",
            "libsecret-1.so.0: cannot open; libsecret-1.so.0 => /usr/lib/a.so; /home/pat: No such file",
            "HF_TOKEN is not set, see std::vector<Key>::at",
            "KeyError: 'mesh' with max_tokens=512 and TOKENIZERS_PARALLELISM=false, PWD=/tmp",
            "build 4f1c2a9be0d3577a1c09e8d2b6f4a3c5d7e9f012 of SciPy-bundle/2023.07-gfbf-2023a",
            "srun: error: nid000001: task 3: Segmentation fault, see https://example.org/a/b",
        ] {
            assert_eq!(Secrets::default().scrub(text), text);
        }
    }

    #[test]
    fn what_follows_the_bare_word_pass_or_key_is_no_secret() {
        let text = "PASS gfx90a\nMissing key rocm-6.2.4";
        assert_eq!(Secrets::default().scrub(text), text);
    }

    #[test]
    fn a_command_keeps_only_what_is_plainly_no_secret() {
        let words =
            "srun -n4 --mpi=pmi2 --export=ALL,A=b env HSA_XNACK=1 X=y /bin/sh --steps=50 -p swordfish --pin 123456";
        let words = Vec::from_iter(words.split(' ').map(String::from));
        assert_eq!(
            Secrets::default().command(&words, 5, &Fs::host(), Path::new("/")).join(" ").replace(WITHHELD, "?"),
            "srun -n4 --mpi=pmi2 --export=? env HSA_XNACK=1 X=? /bin/sh --steps=50 -p ? --pin ?"
        );
        let words = "mpiexec -genv licence swordfish -genv HSA_XNACK 1 -x MY_TOKEN swordfish /bin/sh";
        let words = Vec::from_iter(words.split(' ').map(String::from));
        assert_eq!(
            Secrets::default().command(&words, 11, &Fs::host(), Path::new("/")).join(" ").replace(WITHHELD, "?"),
            "mpiexec -genv licence ? -genv HSA_XNACK 1 -x MY_TOKEN ? /bin/sh"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_named_secret_goes_whatever_surrounds_it(before in "[a-zé:=/ -]{0,30}", after in "\\PC{0,30}") {
            let scrubbed = Secrets::default().scrub(&format!("{before}\nMY_TOKEN=XYZZY {after}"));
            prop_assert!(!scrubbed.contains("XYZZY"));
        }
    }
}
