//! `files/` has a case, and what the first release's `bprop grad` made of it, with and without `--out`. Never remake them.

use std::process::Command;

use bprop::prelude::*;
use serde_json::Value;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/files");

#[test]
fn the_case_gives_the_same_results() {
    let released: Value = serde_json::from_str(include_str!("files/results.json")).unwrap();
    for mode in ["eager", "graph"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bprop"));
        let output = command.args(["grad", "case.json", "--mode", mode]).current_dir(FOLDER).output().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), released, "{mode}");
    }
}

#[test]
fn saved_tensors_of_every_dtype_load() -> Result<()> {
    let saved = bprop::train::load(format!("{FOLDER}/results.safetensors"))?;
    let expected: [(&str, DType, &[usize], &[f64]); 6] = [
        ("outputs.0", DType::F64, &[3], &[1.0, 4.0, 9.0]),
        ("outputs.1", DType::F32, &[3, 2], &[2.0, 4.0, 2.0, 4.0, 0.5, -1.0]),
        ("outputs.2", DType::Bool, &[3], &[1.0, 1.0, 1.0]),
        ("outputs.3", DType::I32, &[3], &[1.0, 1.0, 0.0]),
        ("outputs.4", DType::I64, &[3], &[1.0, 1.0, 0.0]),
        ("outputs.5", DType::F64, &[], &[f64::NEG_INFINITY]),
    ];
    for (name, dtype, shape, data) in expected {
        assert_eq!(saved[name].meta()?, Abstract::new(dtype, shape), "{name}");
        assert_eq!(saved[name].cast(DType::F64).to_vec::<f64>()?, data, "{name}");
    }
    assert_eq!(saved.len(), 13);
    Ok(())
}
