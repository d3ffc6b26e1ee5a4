//! Runs the reference cases through the command: in both modes, for both targets, and with the blacklist lifted.

#![cfg(feature = "cli")]

use std::path::Path;
use std::process::Command;

use bprop::v2::half::{bf16, f16};
use bprop::v2::num_complex::Complex64;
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

/// The unit in the last place of a tensor's largest finite element, for a float of so many significant bits.
fn last_place(tensor: &Value, bits: i32, least_exponent: i32) -> f64 {
    let largest = items(&tensor["data"]).iter().filter_map(Value::as_f64).fold(0.0, |most, x| x.abs().max(most));
    2f64.powi((largest.log2().floor() as i32).max(least_exponent) + 1 - bits)
}

/// The real number, or the complex one, that an element is if it is finite.
fn number(element: &Value) -> Option<Complex64> {
    match items(element) {
        [real, imaginary] => Some(Complex64::new(real.as_f64()?, imaginary.as_f64()?)),
        _ => element.as_f64().map(Complex64::from),
    }
}

/// A 16-bit float is written as a number near it.
fn nearest(element: &Value, dtype: &Value) -> Value {
    match (element.as_f64(), dtype.as_str()) {
        (Some(value), Some("f16")) => f16::from_f64(value).to_f64().into(),
        (Some(value), Some("bf16")) => bf16::from_f64(value).to_f64().into(),
        _ => element.clone(),
    }
}

/// The relative and the absolute tolerance.
fn tolerance(expect: &Value, tensor: &Value) -> [f64; 2] {
    match tensor["dtype"].as_str() {
        _ if expect["tolerance"].is_array() => serde_json::from_value(expect["tolerance"].clone()).unwrap(),
        Some("f32" | "c64") => [2e-4, 2e-5],
        Some("f64" | "c128") => [1e-7, 1e-9],
        Some("f16") => [0.0, 4.0 * last_place(tensor, 11, -14)],
        Some("bf16") => [0.0, 4.0 * last_place(tensor, 8, -126)],
        _ => [0.0, 0.0],
    }
}

fn is_close(got: &Value, want: &Value, tolerance @ [relative, absolute]: [f64; 2]) -> bool {
    match (number(got), number(want), items(got), items(want)) {
        _ if got.is_i64() && want.is_i64() => got == want,
        (Some(got), Some(want), ..) => (got - want).norm() <= absolute.max(relative * got.norm().max(want.norm())),
        (.., [a, b], [c, d]) => is_close(a, c, tolerance) && is_close(b, d, tolerance),
        _ => want.is_null() || got == want,
    }
}

fn tensor_fault(got: &Value, want: &Value, expect: &Value) -> Option<String> {
    if let Some(key) = ["dtype", "shape"].into_iter().find(|key| got[key] != want[key]) {
        return Some(format!("{key} {}, expected {}", got[key], want[key]));
    }
    let dtype = &want["dtype"];
    let (tolerance, got, want) = (tolerance(expect, want), items(&got["data"]), items(&want["data"]));
    if got.len() != want.len() {
        return Some(format!("{} elements, expected {}", got.len(), want.len()));
    }
    let at = got.iter().zip(want).position(|(got, want)| !is_close(got, &nearest(want, dtype), tolerance))?;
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
families!(complex narrow solvers special unary);
#[cfg(feature = "fft")]
families!(spectral);
