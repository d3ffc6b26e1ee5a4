//! `--inputs` and `--out`.

use std::fs;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

fn tensor_file(name: &str, dtype: Dtype, shape: &[usize], data: &[u8]) -> Vec<u8> {
    safetensors::serialize([(name, TensorView::new(dtype, shape.into(), data).unwrap())], None).unwrap()
}

fn file_of(name: &str) -> Vec<u8> {
    tensor_file(name, Dtype::F64, &[2], bytemuck::cast_slice(&[1f64, 2.0]))
}

fn without_data() -> Value {
    square_with("/inputs/x", json!({"dtype": "f64", "shape": [2]}))
}

/// A folder with a file `in`, and an `out` from an earlier run.
fn folder(inputs: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), inputs).unwrap();
    fs::write(folder.path().join("out"), "earlier").unwrap();
    folder
}

fn grad_in(folder: &TempDir, case: impl ToString, out: &str) -> Run {
    Run::of(grad_command(case, &["--inputs", "in", "--out", out]).current_dir(folder))
}

#[track_caller]
fn assert_untouched(folder: &TempDir) {
    assert_eq!(fs::read(folder.path().join("out")).unwrap(), b"earlier");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
}

#[test]
fn tensors_come_from_one_file_and_go_to_another() {
    let (folder, mut case) = (folder(&file_of("x")), without_data());
    case["tangents"] = json!([vector(&[3.0, 5.0])]);
    let run = grad_in(&folder, case, "out");
    assert_eq!((run.status, &*run.stdout, fs::read_dir(&folder).unwrap().count()), (0, "", 2), "{run:?}");
    let bytes = fs::read(folder.path().join("out")).unwrap();
    let written = SafeTensors::deserialize(&bytes).unwrap();
    let expected =
        [("outputs.0", [1f64, 4.0]), ("grads.x", [2.0, 4.0]), ("jvp.0", [6.0, 20.0]), ("hvp.x", [6.0, 10.0])];
    assert_eq!(written.len(), expected.len());
    for (name, data) in expected {
        assert_eq!(
            written.tensor(name).unwrap(),
            TensorView::new(Dtype::F64, vec![2], bytemuck::cast_slice(&data)).unwrap()
        );
    }
}

#[test]
fn every_dtype_is_read_and_written() {
    let dtypes =
        [("f32", Dtype::F32), ("f64", Dtype::F64), ("i32", Dtype::I32), ("i64", Dtype::I64), ("bool", Dtype::BOOL)];
    let stored =
        [("f16", Dtype::F16), ("bf16", Dtype::BF16), ("u8", Dtype::U8), ("i8", Dtype::I8), ("c64", Dtype::C64)];
    for (name, dtype) in dtypes.into_iter().chain(stored) {
        let data: Vec<u8> = (0..3 * dtype.bitsize() / 8).map(|at| u8::from(at % 3 == 0)).collect();
        let folder = folder(&tensor_file("x", dtype, &[3, 1], &data));
        let case = json!({"inputs": {"x": {"dtype": name, "shape": [3, 1]}}, "nodes": [], "outputs": ["x"], "wrt": []});
        assert_eq!(grad_in(&folder, case, "new").status, 0);
        assert_eq!(fs::read(folder.path().join("new")).unwrap(), tensor_file("outputs.0", dtype, &[3, 1], &data));
    }
}

#[test]
fn a_view_is_written_in_row_major_order() {
    let (folder, attrs) = (folder(&file_of("x")), json!({"shape": [2, 2]}));
    let mut case = square_with("/nodes", json!([{"op": "BroadcastTo", "args": ["x"], "attrs": attrs, "outs": ["y"]}]));
    case["wrt"] = json!([]);
    assert_eq!(grad_in(&folder, case, "out").status, 0);
    let expected = tensor_file("outputs.0", Dtype::F64, &[2, 2], bytemuck::cast_slice(&[1f64, 2.0, 1.0, 2.0]));
    assert_eq!(fs::read(folder.path().join("out")).unwrap(), expected);
}

#[test]
fn a_bad_tensor_file_is_named_and_clobbers_nothing() {
    let whole = file_of("x");
    let table = [
        (file_of("xs"), "input `x`: in has no tensor of that name; did you mean `xs`?"),
        (tensor_file("x", Dtype::F32, &[2], &[0; 8]), "the case says f64[2], but in holds f32[2]"),
        (tensor_file("x", Dtype::U16, &[2], &[0; 4]), "in holds `x` as u16; convert it"),
        (tensor_file("x", Dtype::F64, &[1, 2], &[0; 16]), "but in holds f64[1, 2]"),
        (Vec::new(), "in: not a whole safetensors file"),
        (whole[..20].to_vec(), "header's length"),
        (whole[..whole.len() - 1].to_vec(), "describes 16 bytes of data, and 15 follow"),
        (vec![0xFF; 64], "header's length"),
        (whole.iter().map(|&byte| if byte == b'{' { b'(' } else { byte }).collect(), "its header"),
    ];
    for (bytes, phrase) in table {
        let folder = folder(&bytes);
        grad_in(&folder, without_data(), "out").assert_fails(1, &[phrase]);
        assert_untouched(&folder);
    }
}

#[test]
fn out_is_written_only_for_one_good_case() {
    let folder = folder(&file_of("x"));
    grad_in(&folder, format!("{0}\n{0}", square()), "out").assert_fails(1, &["`--out` takes one case"]);
    grad_in(&folder, square_with("/nodes/0/args", json!(["x"])), "out").assert_fails(1, &["Mul"]);
    grad_in(&folder, square(), "in").assert_fails(1, &["would overwrite an input"]);
    grad_in(&folder, square(), "absent/out").assert_fails(1, &["absent/out"]);
    grad_in(&folder, square(), ".").assert_fails(1, &["error: .:"]);
    assert_untouched(&folder);
}

#[test]
fn a_tensor_in_a_file_is_held_to_the_size_limit() {
    let (folder, flags) = (folder(&file_of("x")), ["--inputs", "in", "--out", "out", "--max-tensor-bytes", "15"]);
    Run::of(grad_command(without_data(), &flags).current_dir(&folder)).assert_fails(1, &["input `x`", "limit of 15"]);
    assert_untouched(&folder);
}
