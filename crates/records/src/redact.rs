//! Replaces the names of users and projects, each by one placeholder everywhere, so that paths still line up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use hpcdoctor_fs::Fs;
use hpcdoctor_model::{Env, Fix, Report};
use regex::Regex;
use serde_json::Value;

use crate::{Changes, Entry, Secrets, Snapshot};

const USER_VARIABLES: [&str; 4] = ["USER", "LOGNAME", "SLURM_JOB_USER", "PBS_O_LOGNAME"];
const PROJECT_VARIABLES: [&str; 8] = [
    "SLURM_JOB_ACCOUNT",
    "SLURM_ACCOUNT",
    "SBATCH_ACCOUNT",
    "SALLOC_ACCOUNT",
    "PBS_ACCOUNT",
    "PAWSEY_PROJECT",
    "PROJECT",
    "PROJECT_ID",
];
/// These name nobody, and replacing them would garble paths, messages and the words of the snapshot's format.
const COMMON_NAMES: &str = "root user users home admin nobody default shared share common software sw apps app opt lib \
    lib64 bin tmp scratch project projects work data build src test run job file folder link listed absent login compute \
    local include modules slurm flux pbs snapshot cray rocm cuda mpi linuxbrew spack conda supr snic jusers SHARED USER PROJECT";
/// Groups below this number belong to the system.
const FIRST_OWN_GROUP: u32 = 1000;

const NAME: &str = "[A-Za-z0-9_][A-Za-z0-9_.-]*";
/// Where centres keep users' and projects' folders, and how schedulers name them. `{U}` is a user and `{P}` a project.
const PLACES: [&str; 18] = [
    r"/(?:homes?|users|global/u[0-9]|sd|klemming/scratch)(?:/[a-z])+/{U}",
    r"/(?:jusers|userexternal|userinternal)/{U}",
    r"/lus/(?:home|work|scratch|store)/[A-Z]+[0-9]*/{P}/{U}",
    r"(?m)(?:^|[^A-Za-z0-9_.])/(?:eagle|grand|flare|leonardo_work)/{P}",
    r"/(?:scratch/projects|projects/(?:supr|snic)|store/cscs/[a-z0-9]+)/{P}",
    r"/(?:g/g[0-9]+|p/lustre[0-9]|usr/workspace|usr/WS[0-9]|autofs/nccs-svm1_home[0-9]|home[0-9]/[0-9]+)/{U}",
    r"/(?:lustre/orion|gpfs/alpine[0-9]?)/{P}(?:/scratch/{U})?",
    r"/(?:capstor|iopsstor)/scratch/cscs/{U}",
    r"/(?:work|home)/[a-z][0-9]+/{P}/{U}",
    r"/(?:home|users|Users)/{U}",
    r"/(?:scratch|projects?|projappl|flash|proj|cdirs)/{P}",
    r"(?-u:\b)(?<project>project_[0-9]{6,})",
    r#"(?:--account[= ]|\bAccount=|\baccount[=:] ?["']?){P}"#,
    r"(?:#SBATCH|#PBS|\bsrun|\bsbatch|\bsalloc|\bqsub)\b[^\n]*? -A ?{P}",
    r"\b(?:UserId=|USER=|LOGNAME=){U}",
    r"\buid=[0-9]+\({U}\)",
    r"\b(?:GroupId=|gid=[0-9]+\(){P}",
    r"(?m)^\[?{U}@[A-Za-z][A-Za-z0-9.-]*[: ][^\n]*[$>#] ",
];
static PLACE_PATTERNS: LazyLock<[Regex; PLACES.len()]> = LazyLock::new(|| {
    let filled =
        |place: &str| place.replace("{U}", &format!("(?<user>{NAME})")).replace("{P}", &format!("(?<project>{NAME})"));
    PLACES.map(|place| Regex::new(&filled(place)).expect("the tests use them"))
});
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[A-Za-z0-9._+-]+@[A-Za-z][A-Za-z0-9-]*(?:\.[A-Za-z0-9-]+)*\.[a-z]{2,}\b").expect("the tests use it")
});

/// Show it all that will be written with [`Redactor::learn_from`] first: a name in one path may be a word elsewhere.
#[derive(Default)]
pub struct Redactor {
    secrets: Secrets,
    keeps_names: bool,
    /// Home folders whose paths the user's name does not cover.
    homes: Vec<String>,
    placeholders: BTreeMap<String, String>,
}

impl Redactor {
    /// Takes out secrets alone.
    pub fn keeping_names(env: &Env) -> Self {
        Self { secrets: Secrets::of(env), keeps_names: true, ..Self::default() }
    }

    /// The binary is static and has no name service, so names come from the environment and from `/etc`.
    pub fn new(env: &Env, fs: &Fs, uid: u32, groups: &[u32]) -> Self {
        let mut redactor = Self::default();
        redactor.learn_from_env(env, fs);
        let table = |path| fs.read_text(Path::new(path)).unwrap_or_default();
        for row in table("/etc/passwd").lines() {
            if let [name, _, id, _, full_name, ..] = row.split(':').collect::<Vec<_>>()[..]
                && id.parse() == Ok(uid)
            {
                redactor.add("USER", name);
                redactor.add("USER", full_name.split(',').next().unwrap_or_default());
            }
        }
        for row in table("/etc/group").lines() {
            if let [name, _, id, ..] = row.split(':').collect::<Vec<_>>()[..]
                && id.parse().is_ok_and(|id| id >= FIRST_OWN_GROUP && groups.contains(&id))
            {
                redactor.add("PROJECT", name);
            }
        }
        redactor
    }

    pub fn learn_from_env(&mut self, env: &Env, fs: &Fs) {
        self.secrets.learn_from_env(env);
        for (kind, variables) in [("USER", &USER_VARIABLES[..]), ("PROJECT", &PROJECT_VARIABLES)] {
            let values = variables.iter().filter_map(|name| env.get(name)?.trim_end_matches('/').rsplit('/').next());
            values.for_each(|name| self.add(kind, name));
        }
        if let Some(home) = env.get("HOME").map(Path::new).filter(|home| home.components().count() > 2) {
            self.add("USER", &home.file_name().unwrap_or_default().to_string_lossy());
            let spellings = fs.canonicalize(home).into_iter().chain([home.components().collect()]);
            self.homes.extend(spellings.map(|path| path.display().to_string()).filter(|_| !self.keeps_names));
        }
    }

    pub fn learn_from(&mut self, text: &str) {
        self.secrets.learn_from(text);
        self.learn_names(text);
    }

    fn learn_names(&mut self, text: &str) {
        for found in PLACE_PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let is_path = found[0].starts_with('/');
            if let Some(user) = found.name("user") {
                self.add("USER", user.as_str().trim_end_matches('.'));
            }
            let Some(project) = found.name("project") else { continue };
            // As in /scratch/out.log, /scratch/1234 and /home/ada/projects/hdf5.
            let is_file = project.as_str().contains('.') && !text[project.end()..].starts_with('/');
            let is_number = is_path && project.as_str().bytes().all(|byte| byte.is_ascii_digit());
            let is_users_own = is_path && self.ends_in_a_users_folder(&text[..found.get_match().start()]);
            if !(is_file || is_number || is_users_own) {
                self.add("PROJECT", project.as_str().trim_end_matches('.'));
            }
        }
    }

    fn ends_in_a_users_folder(&self, text: &str) -> bool {
        const LONGEST_PATH: usize = 4096;
        let near = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_PATH))..];
        let path = near.rsplit([' ', '\t', '\n', ':', '"', '\'', '=', ',', ';']).next().unwrap_or_default();
        let is_user = |part: &str| self.placeholders.get(part).is_some_and(|it| it.starts_with("USER"));
        path.split('/').any(|part| is_user(part) || ["~", "$HOME", ".", ".."].contains(&part))
    }

    pub fn learn_from_report(&mut self, report: &Report) {
        self.learn_from(&Vec::from_iter(texts_of_report(&mut report.clone()).iter().map(|it| it.as_str())).join("\n"));
    }

    pub fn learn_from_changes(&mut self, changes: &Changes) {
        self.learn_from_report(&Report { findings: changes.findings.clone(), ..Report::default() });
        changes.restore.iter().flat_map(|fix| &fix.command).for_each(|command| self.learn_from(command));
    }

    pub fn learn_from_snapshot(&mut self, snapshot: &Snapshot) {
        self.learn_names(&snapshot.to_json());
    }

    fn add(&mut self, kind: &str, name: &str) {
        let is_name = name.len() > 1 && !COMMON_NAMES.split(' ').any(|common| common == name);
        if is_name && !self.keeps_names && !self.placeholders.contains_key(name) {
            let taken = BTreeSet::from_iter(self.placeholders.values().filter(|taken| taken.starts_with(kind))).len();
            let placeholder = if taken == 0 { kind.into() } else { format!("{kind}{}", taken + 1) };
            // An account is CHM137 to the scheduler, and chm137 in paths.
            if name.contains(|c: char| c.is_ascii_digit()) {
                self.placeholders
                    .extend([name.to_lowercase(), name.to_uppercase()].map(|it| (it, placeholder.clone())));
            }
            self.placeholders.insert(name.into(), placeholder);
        }
    }

    pub fn text(&self, text: &str) -> String {
        let mut text = self.secrets.scrub(text);
        if !self.keeps_names && text.contains('@') {
            text = ADDRESS.replace_all(&text, "[address]").into_owned();
        }
        let homes = self.homes.iter().map(|home| (home.as_str(), "/home/USER"));
        let mut names = Vec::from_iter(homes.chain(self.placeholders.iter().map(|(name, to)| (&**name, &**to))));
        names.retain(|(name, _)| text.contains(name));
        names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        if names.is_empty() { text } else { replace_names(&text, &names) }
    }

    pub fn report(&self, report: &mut Report) {
        let findings = report.findings.iter_mut().chain(&mut report.harmless);
        findings.flat_map(|finding| &mut finding.evidence).for_each(|evidence| evidence.span = None);
        texts_of_report(report).into_iter().for_each(|text| *text = self.text(text));
    }

    pub fn changes(&self, changes: &Changes) -> Changes {
        let Changes { findings, unchecked, mut restore } = changes.clone();
        let mut report = Report { findings, unchecked, ..Report::default() };
        self.report(&mut report);
        restore.iter_mut().flat_map(texts_of).for_each(|text| *text = self.text(text));
        Changes { findings: report.findings, unchecked: report.unchecked, restore }
    }

    pub fn snapshot(&self, snapshot: &Snapshot) -> Result<Snapshot> {
        let redacted = self.json(serde_json::to_value(snapshot)?);
        let mut snapshot: Snapshot = serde_json::from_value(redacted).context("cannot redact the snapshot")?;
        snapshot.is_redacted |= !self.keeps_names;
        if snapshot.files.contains_key("/home/USER") {
            snapshot.files.entry("/home".into()).or_insert(Entry::Folder);
        }
        Ok(snapshot)
    }

    /// Of the keys, only paths are the user's own text.
    fn json(&self, value: Value) -> Value {
        let field =
            |(key, value): (String, Value)| (if key.contains('/') { self.text(&key) } else { key }, self.json(value));
        match value {
            Value::String(text) => self.text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => Value::Object(fields.into_iter().map(field).collect()),
            other => other,
        }
    }
}

fn texts_of_report(report: &mut Report) -> Vec<&mut String> {
    let mut texts: Vec<&mut String> = Vec::new();
    for finding in report.findings.iter_mut().chain(&mut report.harmless) {
        texts.extend([&mut finding.title, &mut finding.explanation]);
        for evidence in &mut finding.evidence {
            texts.extend([&mut evidence.text].into_iter().chain(&mut evidence.path).chain(&mut evidence.label));
        }
        texts.extend(finding.fixes.iter_mut().flat_map(texts_of));
    }
    texts.extend(report.unchecked.iter_mut().flat_map(|item| [&mut item.what, &mut item.why]));
    for table in &mut report.tables {
        texts.extend([&mut table.title].into_iter().chain(table.rows.iter_mut().flatten()));
    }
    texts.extend(report.remarks.iter_mut().chain(&mut report.unreadable));
    texts
}

fn texts_of(fix: &mut Fix) -> impl Iterator<Item = &mut String> {
    [&mut fix.summary].into_iter().chain(&mut fix.command).chain(&mut fix.diff)
}

/// In one pass, so that no placeholder is taken for a name.
fn replace_names(text: &str, names: &[(&str, &str)]) -> String {
    let (mut replaced, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let before = &text[..text.len() - rest.len()];
        let is_here = |name: &str| rest.strip_prefix(name).is_some_and(|after| stands_alone(before, name, after));
        let same = &rest[..next.len_utf8()];
        let (old, new) = names.iter().copied().find(|(name, _)| is_here(name)).unwrap_or((same, same));
        replaced += new;
        rest = &rest[old.len()..];
    }
    replaced
}

/// A name of two letters could be any word, and counts only in paths and the like.
fn stands_alone(before: &str, name: &str, after: &str) -> bool {
    let is_word_start =
        !before.ends_with(char::is_alphanumeric) || (name.starts_with('/') && before.ends_with(['L', 'I']));
    let is_all = before.is_empty() && after.is_empty();
    let is_distinct = name.len() > 2 || before.ends_with(['/', '=']) || after.starts_with('@') || is_all;
    is_word_start && !after.starts_with(char::is_alphanumeric) && is_distinct
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str) -> String {
        let env = Env::from_iter([("USER", "ada"), ("HOME", "/nfs/h7/ada"), ("SLURM_JOB_ACCOUNT", "chm137")]);
        let mut redactor = Redactor::new(&env, &Fs::host(), u32::MAX, &[]);
        redactor.learn_from(text);
        redactor.text(text)
    }

    #[test]
    fn each_name_gets_one_placeholder() {
        for (text, expected) in [
            ("-L/nfs/h7/ada/lib by ada, not adam", "-L/home/USER/lib by USER, not adam"),
            ("/lustre/orion/chm137/scratch/bob/a and bob_run", "/lustre/orion/PROJECT/scratch/USER2/a and USER2_run"),
            ("/pfs/lustrep2/scratch/project_465000001/x", "/pfs/lustrep2/scratch/PROJECT2/x"),
            ("/global/homes/c/carol/x /pscratch/sd/c/carol", "/global/homes/c/USER2/x /pscratch/sd/c/USER2"),
            (
                "/cfs/klemming/home/k/kim/x /auto/home/users/d/a/dan",
                "/cfs/klemming/home/k/USER2/x /auto/home/users/d/a/USER3",
            ),
            (
                "/cfs/klemming/projects/supr/naiss1/x /eagle/fold/x",
                "/cfs/klemming/projects/supr/PROJECT3/x /eagle/PROJECT2/x",
            ),
            ("/lus/work/CT10/cin42/eve/x /sw/eagle/lib9", "/lus/work/CT10/PROJECT2/USER2/x /sw/eagle/lib9"),
            ("/work/e05/e05/dave/x", "/work/PROJECT2/PROJECT2/USER2/x"),
            ("#SBATCH -N 2 -A m4321\nm4321 is over", "#SBATCH -N 2 -A PROJECT2\nPROJECT2 is over"),
            ("--account=bio99 UserId=erin(1) uid=5(fay)", "--account=PROJECT2 UserId=USER2(1) uid=5(USER3)"),
            ("gus@uan01:~> ls, to a.b@example.org", "USER2@uan01:~> ls, to [address]"),
            ("-DPATH=/home/ada/sw;/scratch/climate42/sw", "-DPATH=/home/USER/sw;/scratch/PROJECT2/sw"),
            ("#SBATCH -A CHM137 by /home/user2", "#SBATCH -A PROJECT by /home/USER2"),
            ("/home/bob/projects/hdf5/a cray-hdf5", "/home/USER2/projects/hdf5/a cray-hdf5"),
            ("~/scratch/mesh/a /scratch/4711/a job 4711 mesh", "~/scratch/mesh/a /scratch/4711/a job 4711 mesh"),
            ("/scratch/out.log hdf5@1.14.3 memcpy@GLIBC_2.14", "/scratch/out.log hdf5@1.14.3 memcpy@GLIBC_2.14"),
        ] {
            assert_eq!(redacted(text), expected);
        }
    }
}
