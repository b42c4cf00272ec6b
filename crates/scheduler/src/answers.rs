//! How a task's answer gets back through a launcher's standard output.
//!
//! Launchers put labels in front of lines, mix tasks' output, and cut long lines. So an answer goes
//! in short pieces, each of which says to what it belongs: `<hpcdoctor:HASH:INDEX:COUNT:BASE64>`.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use flate2::write::ZlibEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MARK: &str = "<hpcdoctor:";
/// With its frame a piece stays under the 1,024 bytes that Slurm passes on whole.
const PIECE_BYTES: usize = 660;
const MOST_ANSWER_BYTES: usize = 1 << 20;

/// Equal answers arrive as one, so each must name its sender.
pub fn send(answer: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    let mut packer = ZlibEncoder::new(Vec::new(), Compression::default());
    packer.write_all(&serde_json::to_vec(answer)?)?;
    let packed = packer.finish()?;
    let (hash, count) =
        (BuildHasherDefault::<DefaultHasher>::default().hash_one(&packed), packed.len().div_ceil(PIECE_BYTES));
    for (index, piece) in packed.chunks(PIECE_BYTES).enumerate() {
        // One write, so that nothing lands in the middle of it.
        out.write_all(format!("{MARK}{hash:x}:{index}:{count}:{}>\n", BASE64.encode(piece)).as_bytes())?;
        out.flush()?;
    }
    Ok(())
}

/// The answers that arrived whole, in the order in which they did.
pub fn received<T: DeserializeOwned>(output: &str) -> impl Iterator<Item = T> {
    let mut unfinished: HashMap<u64, BTreeMap<usize, Vec<u8>>> = HashMap::new();
    let (mut unpacker, mut json) = (Decompress::new(true), Vec::with_capacity(MOST_ANSWER_BYTES));
    output.split(MARK).skip(1).filter_map(move |frame| {
        let mut fields = frame.split_once('>')?.0.splitn(4, ':');
        let owner = u64::from_str_radix(fields.next()?, 16).ok()?;
        let (index, count): (usize, usize) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let pieces = unfinished.entry(owner).or_default();
        pieces.insert(index, BASE64.decode(fields.next()?).ok()?);
        if pieces.len() < count {
            return None;
        }
        let packed = unfinished.remove(&owner)?.into_values().collect::<Vec<_>>().concat();
        unpacker.reset(true);
        json.clear();
        let status = unpacker.decompress_vec(&packed, &mut json, FlushDecompress::Finish).ok()?;
        serde_json::from_slice(&json).ok().filter(|_| status == Status::StreamEnd)
    })
}

/// The first lines that the launcher or a wrapper printed, which say why answers are missing.
pub fn complaints(finished: &hpcdoctor_process::Finished) -> Vec<&str> {
    let lines = finished.stderr.lines().chain(finished.stdout.lines()).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.contains(MARK)).take(4).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    type Answer = (usize, Vec<u64>);

    fn lines_of(answers: &[Answer]) -> Vec<String> {
        let mut out = Vec::new();
        answers.iter().for_each(|answer| send(answer, &mut out).unwrap());
        String::from_utf8(out).unwrap().lines().map(String::from).collect()
    }

    fn shuffled() -> impl Strategy<Value = (Vec<Answer>, Vec<String>)> {
        prop::collection::vec(prop::collection::vec(any::<u64>(), 0..300), 1..6).prop_flat_map(|bodies| {
            let answers: Vec<Answer> = bodies.into_iter().enumerate().collect();
            (Just(answers.clone()), Just(lines_of(&answers)).prop_shuffle())
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

        #[test]
        fn answers_survive_any_order_with_labels_and_noise((answers, lines) in shuffled(), noise in "[ -~\n]{0,30}") {
            prop_assert!(lines.iter().all(|line| line.len() < 1000));
            let output: String = lines.iter().map(|line| format!("12: {noise}{line}\r\n{MARK}{noise}")).collect();
            let mut got: Vec<Answer> = received(&output).collect();
            got.sort();
            prop_assert_eq!(got, answers);
        }

        #[test]
        fn a_damaged_piece_costs_only_its_own_answer((answers, mut lines) in shuffled()) {
            let end = lines[0].len();
            lines[0].replace_range(end - 9..end - 5, "");
            let got: Vec<Answer> = received(&lines.join("\n")).collect();
            prop_assert_eq!(got.len(), answers.len() - 1);
            prop_assert!(got.iter().all(|answer| answers.contains(answer)));
        }
    }
}
