//! Runs the command, and builds small cases.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

pub const MODES: [&str; 2] = ["eager", "graph"];

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { status: output.status.code().expect("not killed by a signal"), stdout, stderr }
    }

    /// Each line of standard output, as JSON.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The one line of a run that succeeded.
    #[track_caller]
    pub fn result(&self) -> Value {
        assert_eq!((self.status, self.stdout.lines().count()), (0, 1), "{self:?}");
        self.lines().remove(0)
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, phrases: &[&str]) {
        assert_eq!(self.status, status, "{self:?}");
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in {self:?}");
        }
    }
}

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bprop"));
    command.args(arguments).env_remove("BPROP_USE_PY_BPROP").env_remove("MS_DEV_USE_PY_BPROP");
    command
}

pub fn bprop(arguments: &[&str]) -> Run {
    Run::of(&mut command(arguments))
}

/// `bprop grad -` with this on standard input.
pub fn grad_command(input: impl ToString, flags: &[&str]) -> Command {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.to_string().as_bytes()).unwrap();
    file.rewind().unwrap();
    let mut command = command(&["grad", "-"]);
    command.args(flags).stdin(file);
    command
}

pub fn grad(input: impl ToString, flags: &[&str]) -> Run {
    Run::of(&mut grad_command(input, flags))
}

/// The result of a case, on which both modes must agree.
#[track_caller]
pub fn result(case: &Value) -> Value {
    let [eager, graph] = MODES.map(|mode| grad(case, &["--mode", mode]).result());
    assert_eq!(eager, graph);
    eager
}

#[track_caller]
pub fn assert_refused(case: impl ToString, phrases: &[&str]) {
    for mode in MODES {
        let run = grad(case.to_string(), &["--mode", mode]);
        run.assert_fails(1, phrases);
        let [line] = &run.lines()[..] else { panic!("expected one line: {run:?}") };
        assert!(run.stderr.contains(line["error"].as_str().unwrap()));
    }
}

pub fn vector(data: &[f64]) -> Value {
    json!({"dtype": "f64", "shape": [data.len()], "data": data})
}

pub fn scalar(value: f64) -> Value {
    json!({"dtype": "f64", "shape": [], "data": [value]})
}

/// A node with one output.
pub fn node(out: &str, op: &str, args: &[&str]) -> Value {
    json!({"op": op, "args": args, "outs": [out]})
}

/// y = x * x at [1, 2].
pub fn square() -> Value {
    let nodes = [node("y", "Mul", &["x", "x"])];
    json!({"id": "square", "inputs": {"x": vector(&[1.0, 2.0])}, "nodes": nodes, "outputs": ["y"], "wrt": ["x"]})
}

/// [`square`] with the value at a JSON pointer replaced or added.
pub fn square_with(pointer: &str, value: Value) -> Value {
    let (mut case, (parent, key)) = (square(), pointer.rsplit_once('/').unwrap());
    case.pointer_mut(parent).unwrap()[key] = value;
    case
}

#[track_caller]
pub fn assert_is_square(result: &Value) {
    assert_eq!((&result["outputs"], &result["grads"]), (&json!([vector(&[1.0, 4.0])]), &json!([vector(&[2.0, 4.0])])));
}
