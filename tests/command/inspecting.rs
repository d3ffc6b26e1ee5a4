//! `explain`, `graph` and `grad --detect-anomalies`.

use std::process::Command;

use serde_json::{Value, json};

use crate::snapshots::{assert_snapshot, is_updating, without_line_numbers};
use crate::support::{MODES, Run, bprop, grad, node, scalar, square_with, vector};

#[track_caller]
fn printed(arguments: &[&str]) -> String {
    let run = bprop(arguments);
    assert_eq!((run.status, &*run.stderr), (0, ""));
    run.stdout
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn graph(case: &Value, flags: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, case.to_string()).unwrap();
    printed(&[&["graph", file.path().to_str().unwrap()], &*words(flags)].concat())
}

#[test]
fn explain_prints_a_page() {
    let lines = [
        "explain Sqrt",
        "explain Div --shapes 256x3,256x3 --dtype f32",
        "explain Mul --shapes 4,scalar --wrt x",
        "explain MatMul --shapes 2x3,4x3 --attr transpose_b=true --wrt w",
        "explain Concat --shapes 2x1,2x3 --attr axis=1",
        "explain Select --shapes 3,3,3",
        "explain TopK --shapes 5 --attr k=2",
        "explain Cast --shapes 2 --dtype f32 --attr dtype=f64",
        "explain Less",
        "explain Depend",
        "explain Sin --deny Sin",
    ];
    assert_snapshot("explain.txt", &lines.map(|line| format!("$ bprop {line}\n{}\n", printed(&words(line)))).concat());
}

#[test]
fn explain_refuses_what_it_cannot_read() {
    let table = [
        ("explain Sofmax", 2, "did you mean `Softmax`, `SoftmaxGrad` or"),
        ("explain Sin --shapes 2y3", 2, "a shape is like"),
        ("explain Sin --attr axis", 2, "an attribute is like"),
        ("explain Sin --dtype f8", 2, "f32"),
        ("explain MatMul --shapes 2x3,2x3", 1, "MatMul"),
        ("explain Reshape --shapes 2x3", 1, "`shape` is required"),
        ("explain Sin --shapes 99999999999999999999", 2, "a shape is like"),
        ("explain Sin --shapes 4294967296x4294967296", 1, "limit"),
        ("explain Softmax --attr axes=0", 1, "did you mean `axis`"),
        ("explain Softmax --attr axis=0 --attr axis=1", 1, "twice"),
        ("explain Softmax --attr axis={}", 2, "an attribute is a number"),
        ("explain Mul --wrt z", 1, "no input `z`"),
    ];
    table.iter().for_each(|&(line, status, phrase)| bprop(&words(line)).assert_fails(status, &[phrase]));
}

#[test]
fn the_readme_shows_what_explain_prints() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/README.md");
    let readme = std::fs::read_to_string(path).unwrap();
    let (line, rest) = readme.split_once("$ bprop ").unwrap().1.split_once('\n').unwrap();
    let (shown, current) = (rest.split_once("```").unwrap().0, printed(&words(line)));
    if is_updating() {
        return std::fs::write(path, readme.replace(shown, &current)).unwrap();
    }
    assert_eq!(without_line_numbers(shown), without_line_numbers(&current), "run again with UPDATE_SNAPSHOTS=1");
}

fn wave() -> Value {
    let nodes = [node("wave", "Sin", &["x"]), node("y", "Mul", &["wave", "x"])];
    let x = vector(&[1.0, 2.0]);
    json!({"inputs": {"x": x}, "nodes": nodes, "outputs": ["y"], "wrt": ["x"], "douts": [x]})
}

/// The square root of `x` in a function, if `x` is less than 1, and otherwise `x`.
fn branch(x: f64) -> Value {
    let function = |name, nodes: &[Value], output| json!({"op": "Function", "params": [], "nodes": nodes, "outputs": [output], "outs": [name]});
    let nodes = [
        function("small", &[node("root", "Sqrt", &["x"])], "root"),
        function("large", &[], "x"),
        node("is_small", "Less", &["x", "one"]),
        node("chosen", "Switch", &["is_small", "small", "large"]),
        node("y", "Call", &["chosen"]),
    ];
    json!({"inputs": {"one": scalar(1.0), "x": scalar(x)}, "nodes": nodes, "outputs": ["y"], "wrt": ["x"]})
}

#[test]
fn graph_prints_each_program() {
    let texts = ["program", "gradient", "plan"].map(|shown| graph(&wave(), &format!("--show {shown}")));
    assert_snapshot("graph.txt", &texts.join("\n"));
    assert_snapshot("graph.dot", &graph(&wave(), "--show plan --format dot"));
    assert_snapshot("graph_branch.txt", &graph(&branch(0.0), "--show program"));
    assert!(graph(&branch(0.0), "--show plan --format dot").contains("Sqrt"));
}

#[test]
fn names_stay_text_in_dot() {
    let (input, middle, function) = (r#"a"]; b -> c [label="\"#, r"\N\l <b>&amp;</b> {x|y}", "two\nlines \"}");
    let body = json!({"op": "Function", "params": [], "nodes": [node(middle, "Sin", &[input])], "outputs": [middle], "outs": [function]});
    let nodes = [body, node("f", "Switch", &["flag", function, function]), node("y", "Call", &["f"])];
    let flag = json!({"dtype": "bool", "shape": [], "data": [true]});
    let case = json!({"inputs": {input: scalar(1.0), "flag": flag}, "nodes": nodes, "outputs": ["y"], "wrt": []});
    let dot = graph(&case, "--format dot");
    assert_snapshot("graph_names.dot", &dot);

    // Where Graphviz is installed, it confirms what the snapshot means.
    if Command::new("dot").arg("-V").output().is_ok() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, dot).unwrap();
        let drawn = Run::of(Command::new("dot").arg("-Tjson").arg(file.path()));
        let drawn: Value = serde_json::from_str(&drawn.stdout).unwrap();
        let labels =
            drawn["objects"].as_array().unwrap().iter().flat_map(|object| object["_ldraw_"].as_array()).flatten();
        let texts: Vec<&str> = labels.filter_map(|operation| operation["text"].as_str()).collect();
        for name in [input, middle, r#"two\nlines "}"#] {
            assert!(texts.iter().any(|text| text.contains(name)), "{name} is not in {texts:?}");
        }
    }
}

#[test]
fn an_anomaly_names_the_node() {
    let message = |x: f64| {
        let [eager, graph] = MODES.map(|mode| grad(branch(x), &["--detect-anomalies", "--mode", mode]));
        assert_eq!((eager.status, graph.status, &eager.stderr), (1, 1, &graph.stderr));
        eager.stderr
    };
    assert_snapshot("anomalies_in_a_case.txt", &[-1.0, 0.0].map(message).concat());
    for mode in MODES {
        let result = grad(branch(0.25), &["--detect-anomalies", "--mode", mode]).result();
        assert_eq!(result["grads"], json!([scalar(1.0)]));
    }
}

#[test]
fn errors_inside_functions_have_the_names_of_the_case() {
    let calling = |nodes: &[Value]| {
        let function = json!({"op": "Function", "params": ["p"], "nodes": nodes, "outputs": ["r"], "outs": ["f"]});
        square_with("/nodes", json!([function, node("y", "Call", &["f", "x"])]))
    };
    for mode in MODES {
        let flags = ["--mode", mode, "--max-call-depth", "50"];
        let misshapen = grad(calling(&[node("r", "MatMul", &["p", "p"])]), &flags);
        misshapen.assert_fails(1, &["MatMul", "node `r` in Function `f`"]);
        grad(calling(&[node("r", "Call", &["f", "p"])]), &flags).assert_fails(1, &["recursion through `f`"]);
    }
}
