//! A case that is wrong gives a short error with its cause.

use serde_json::{Value, json};

use crate::support::*;

fn assert_each_refused(table: impl IntoIterator<Item = (&'static str, Value, &'static str)>) {
    for (pointer, value, phrase) in table {
        assert_refused(square_with(pointer, value), &["standard input:1", phrase]);
    }
}

#[test]
fn unknown_names_come_with_the_nearest() {
    let misspelt_attribute = json!([{"op": "ReduceSum", "args": ["x"], "attrs": {"keepdims": true}, "outs": ["y"]}]);
    assert_each_refused([
        ("/tangent", json!([]), "unknown key `tangent`; did you mean `tangents`?"),
        ("/nodes/0/attr", json!({}), "did you mean `attrs`?"),
        ("/inputs/x/dtpye", json!("f32"), "did you mean `dtype`?"),
        ("/nodes/0/op", json!("mul"), "did you mean `Mul`?"),
        ("/nodes/0/op", json!("Swich"), "did you mean `Switch`?"),
        ("/nodes", misspelt_attribute, "did you mean `keep_dims`?"),
        ("/inputs/x/dtype", json!("float32"), "f32"),
    ]);
}

#[test]
fn a_newer_version_is_refused_before_its_keys() {
    let mut case = square_with("/version", json!(2));
    case["devices"] = json!([]);
    assert_refused(case, &["version 2"]);
}

#[test]
fn each_name_is_defined_once() {
    assert_each_refused([
        ("/nodes/0/args", json!(["x", "y"]), "node `y`: Mul: `y` is not defined"),
        ("/nodes/0/outs", json!(["x"]), "`x` is defined twice"),
        ("/outputs", json!(["answer"]), "`outputs`: `answer` is not defined"),
        ("/wrt", json!(["y"]), "`y` is not an input"),
        ("/wrt", json!(["x", "x"]), "listed twice"),
    ]);
    let twice = square().to_string().replace("\"inputs\":{", &format!("\"inputs\":{{\"x\":{},", scalar(1.0)));
    assert_refused(twice, &["`x` is defined twice"]);
    assert_refused(square().to_string().replacen('{', "{\"wrt\":[],", 1), &["duplicate key `wrt`"]);
}

#[test]
fn a_node_must_fit_its_primitive() {
    assert_each_refused([
        ("/nodes/0/args", json!(["x"]), "Mul: input `y` is missing"),
        ("/nodes/0/args", json!(["x", null]), "Mul: input `y` is missing"),
        ("/nodes/0/args", json!(["x", "x", "x"]), "too many for Mul"),
        ("/nodes/0/args", json!(["x", ["x"]]), "Mul: `y` is one tensor"),
        ("/nodes/0/args", json!(["x", 2]), "must be a name"),
        ("/nodes/0/outs", json!(["y", "z"]), "Mul: gives 1 outputs, not 2"),
        ("/nodes/0/params", json!([]), "only a Function"),
    ]);
}

#[test]
fn data_must_fit_its_tensor() {
    let of = |dtype: &str, data: Value| json!({"dtype": dtype, "shape": [1], "data": [data]});
    assert_each_refused([
        ("/inputs/x/data", json!([1]), "input `x`: `data` has length 1, but f64[2] needs 2"),
        ("/inputs/x/data", json!([[1, 2]]), "flat"),
        ("/inputs/x/data", json!([1, null]), "expected a number"),
        ("/inputs/x/data", json!([1, "2"]), "expected a number"),
        ("/inputs/x/data", json!(null), "`--inputs`"),
        ("/inputs/x", of("f32", json!(1e39)), "fits f32"),
        ("/inputs/x", of("i32", json!(1i64 << 31)), "fits i32"),
        ("/inputs/x", of("i64", json!(1.5)), "fits i64"),
        ("/inputs/x", of("i64", json!("nan")), "fits i64"),
        ("/inputs/x", of("bool", json!(2)), "true or false"),
        ("/inputs/x/shape", json!([-2]), "negative"),
        ("/inputs/x/shape", json!([1i64 << 40, 0, 1i64 << 40]), "overflows"),
        ("/inputs/x/shape", json!([1i64 << 40]), "--max-tensor-bytes"),
    ]);
}

#[test]
fn douts_and_tangents_must_fit_their_values() {
    assert_each_refused([
        ("/douts", json!([]), "`douts` has length 0, but `outputs` has length 1"),
        ("/douts", json!([scalar(1.0)]), "`douts[0]`: it is f64[], but its output is f64[2]"),
        ("/tangents", json!([]), "`tangents` has length 0"),
        ("/tangents", json!([scalar(1.0)]), "`tangents[0]`: it is f64[], but `x` is f64[2]"),
    ]);
}

#[test]
fn nesting_and_messages_are_bounded() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    assert_refused(
        square_with("/nodes/0/attrs", json!({"a": "?"})).to_string().replace("\"?\"", &nested),
        &["127 deep"],
    );
    let run = grad(square_with("/outputs", json!(["z".repeat(100_000)])), &[]);
    run.assert_fails(1, &["is not defined"]);
    assert!(run.stdout.len() < 1000);
}

#[test]
fn every_subcommand_names_a_bad_line_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let misshapen = square_with("/nodes/0/op", json!("MatMul"));
    std::fs::write(folder.path().join("a.jsonl"), format!("{{\"inputs\n{misshapen}\n{}", square())).unwrap();
    for (subcommand, success) in [("grad", "grads"), ("graph", "Mul(x, x)"), ("bench", "median")] {
        let run = Run::of(command(&[subcommand, "a.jsonl"]).current_dir(&folder));
        run.assert_fails(1, &["a.jsonl:1:", "a.jsonl:2: node `y`: MatMul"]);
        assert!(run.stdout.contains(success), "{run:?}");
    }
}
