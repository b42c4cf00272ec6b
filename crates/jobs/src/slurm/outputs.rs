//! Where sbatch sent a job's output, when Slurm no longer says.

use std::path::PathBuf;

use hpcdoctor_scripts::Submission;

use crate::Job;

/// Slurm pads to no more.
const MOST_DIGITS: usize = 10;

pub fn paths(job: &Job, submission: Option<Submission>) -> Vec<PathBuf> {
    let mut patterns: Vec<String> = job.logs.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    if let Some(mut submission) = submission.filter(|_| patterns.is_empty()) {
        job.script.iter().for_each(|script| submission.add_directives(&script.text));
        let default = if job.id.contains('_') { "slurm-%A_%a.out" } else { "slurm-%j.out" };
        patterns.push(submission.setting("output").unwrap_or(default).into());
        patterns.extend(submission.setting("error").map(String::from));
    }
    patterns.iter().map(|pattern| job.folder.clone().unwrap_or_default().join(expand(pattern, job))).collect()
}

fn expand(pattern: &str, job: &Job) -> String {
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }
    let (array, index) = job.id.split_once('_').unwrap_or((&job.file_id, "4294967294"));
    let hosts = job.nodes.as_deref().and_then(hpcdoctor_model::hostlist::expand).unwrap_or_default();
    let (mut expanded, mut rest) = (String::new(), pattern);
    while let Some((text, tail)) = rest.split_once('%') {
        let mut after = tail.trim_start_matches(|c: char| c.is_ascii_digit()).chars();
        let width = tail[..tail.len() - after.as_str().len()].parse().unwrap_or(0).min(MOST_DIGITS);
        let padded = |number: &str| format!("{number:0>width$}");
        expanded += text;
        expanded += &match after.next() {
            Some('j' | 'J') => padded(&job.file_id),
            Some('A') => padded(array),
            Some('a') => padded(index),
            Some('b') => padded(&index[index.floor_char_boundary(index.len().saturating_sub(1))..]),
            Some('n' | 't') => padded("0"),
            Some('s') => "batch".into(),
            Some('N') => hosts.first().cloned().unwrap_or_default(),
            Some('u') => job.user.clone(),
            Some('x') => job.name.clone(),
            Some('%') | None => "%".into(),
            Some(other) => format!("%{other}"),
        };
        rest = after.as_str();
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_filled_in_as_sbatch_does() {
        let job = Job {
            id: "12_3".into(),
            file_id: "15".into(),
            name: "%j".into(),
            nodes: Some("n[4-5]".into()),
            ..Job::default()
        };
        let filled =
            ["%A_%3a.out", "%x-%j", "%N%%", "%99j", "é%é%", "%2b", "\\%j"].map(|pattern| expand(pattern, &job));
        assert_eq!(filled, ["12_003.out", "%j-15", "n4%", "0000000015", "é%é%", "03", "%j"]);
    }
}
