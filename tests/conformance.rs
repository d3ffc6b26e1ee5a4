//! Runs the reference cases through the command: in both modes, for both targets, and with the blacklist lifted.

#![cfg(feature = "cli")]

use std::path::Path;
use std::process::Command;

use serde_json::Value;

fn run(arguments: &[&str]) -> Vec<Value> {
    let output = Command::new(env!("CARGO_BIN_EXE_bprop")).args(arguments).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    parse_lines(&String::from_utf8(output.stdout).unwrap())
}

fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The relative and the absolute tolerance.
fn tolerance(expect: &Value, dtype: &Value) -> [f64; 2] {
    match dtype.as_str() {
        _ if expect["tolerance"].is_array() => serde_json::from_value(expect["tolerance"].clone()).unwrap(),
        Some("f32") => [2e-4, 2e-5],
        Some("f64") => [1e-7, 1e-9],
        _ => [0.0, 0.0],
    }
}

fn is_close(got: &Value, want: &Value, [relative, absolute]: [f64; 2]) -> bool {
    match (got.as_f64(), want.as_f64()) {
        _ if got.is_i64() && want.is_i64() => got == want,
        (Some(got), Some(want)) => (got - want).abs() <= absolute.max(relative * got.abs().max(want.abs())),
        _ => want.is_null() || got == want,
    }
}

fn tensor_fault(got: &Value, want: &Value, expect: &Value) -> Option<String> {
    if let Some(key) = ["dtype", "shape"].into_iter().find(|key| got[key] != want[key]) {
        return Some(format!("{key} {}, expected {}", got[key], want[key]));
    }
    let (tolerance, got, want) = (tolerance(expect, &want["dtype"]), items(&got["data"]), items(&want["data"]));
    if got.len() != want.len() {
        return Some(format!("{} elements, expected {}", got.len(), want.len()));
    }
    let at = got.iter().zip(want).position(|(got, want)| !is_close(got, want, tolerance))?;
    Some(format!("element {at} is {}, expected {}", got[at], want[at]))
}

fn case_fault(case: &Value, result: &Value) -> Option<String> {
    let expect = &case["expect"];
    let names_a_primitive =
        |error: &str| items(&case["nodes"]).iter().any(|node| error.contains(node["op"].as_str().unwrap()));
    match (expect["error"] == true, result["error"].as_str()) {
        (true, None) => Some("accepted an invalid program".into()),
        (true, Some(error)) => (!names_a_primitive(error)).then(|| format!("the error names no primitive: {error}")),
        (false, Some(error)) => Some(format!("refused: {error}")),
        (false, None) => ["outputs", "grads", "jvp", "hvp"].into_iter().find_map(|key| {
            let (got, want) = (items(&result[key]), items(expect.get(key)?));
            if got.len() != want.len() {
                return Some(format!("{key}: {} tensors, expected {}", got.len(), want.len()));
            }
            (0..got.len()).find_map(|at| Some(format!("{key}[{at}]: {}", tensor_fault(&got[at], &want[at], expect)?)))
        }),
    }
}

/// The flags that allow every name on the blacklist.
fn allowing_blacklist() -> Vec<&'static str> {
    let names = bprop::declarations().iter().map(|declaration| declaration.name());
    names.filter(|name| !bprop::can_expand(name)).flat_map(|name| ["--allow", name]).collect()
}

fn check(family: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/{family}.jsonl"));
    let cases = parse_lines(&std::fs::read_to_string(&path).unwrap());
    assert!(!cases.is_empty());
    let settings = [("cpu", vec![]), ("ascend", vec!["--target", "ascend"]), ("allowed", allowing_blacklist())];
    let mut faults = Vec::new();
    for (setting, flags) in &settings {
        for mode in ["eager", "graph"] {
            let results = run(&[&["grad", path.to_str().unwrap(), "--mode", mode], &flags[..]].concat());
            assert_eq!(results.len(), cases.len(), "{mode}, {setting}: one result for each case");
            for (case, result) in cases.iter().zip(&results) {
                assert_eq!(result["id"], case["id"]);
                let fault = case_fault(case, result);
                faults.extend(fault.map(|fault| format!("{} [{mode}, {setting}] {fault}", case["id"])));
            }
        }
    }
    assert!(
        faults.is_empty(),
        "{} faults, starting with:\n{}",
        faults.len(),
        faults[..faults.len().min(30)].join("\n")
    );
}

macro_rules! families {
    ($($family:ident)*) => {$(
        #[test]
        fn $family() {
            check(stringify!($family));
        }
    )*};
}

families!(activation binary control conv field graph index layers linalg loss norm reduce segment select shape);
families!(solvers special unary);
