//! Gives each input to the command as a case file. Any panic is a finding, also one that bprop would catch.

#![no_main]

mod mutation;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use tempfile::TempDir;

const LIMITS: [&str; 3] = ["--max-tensor-bytes=16384", "--max-call-depth=64", "--threads=1"];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a temporary folder"));

fuzz_target!(|text: &[u8]| {
    let path = FOLDER.path().join("case.jsonl");
    std::fs::write(&path, text).expect("the folder is writable");
    let file = path.to_str().expect("the path is UTF-8");
    for mode in ["--mode=eager", "--mode=graph"] {
        bprop::cli::main_with(["bprop", "grad", file, mode].into_iter().chain(LIMITS));
    }
});

// Most changes to bytes end in the parser, so most changes are made to the parsed case.
fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    match (random.u8(..8) > 0).then(|| mutation::mutated(&data[..size], &mut random)) {
        Some(text) if text.len() <= room => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => fuzzer_mutate(data, size, room),
    }
});
