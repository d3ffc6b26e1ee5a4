//! Functions as values: what both modes refuse, and how deep they go.

use serde_json::{Value, json};

use crate::support::*;

fn function(name: &str, params: &[&str], nodes: &[Value], output: &str) -> Value {
    json!({"op": "Function", "params": params, "nodes": nodes, "outputs": [output], "outs": [name]})
}

/// A case that returns `y`, with `x`, `one`, a truth value `yes` and a function `f` of one argument to use.
fn case(x: f64, nodes: &[Value]) -> Value {
    let given = [function("f", &["p"], &[], "p"), node("yes", "Equal", &["x", "x"])];
    let inputs = json!({"x": scalar(x), "one": scalar(1.0), "pair": vector(&[1.0, 2.0])});
    json!({"inputs": inputs, "nodes": ([&given, nodes].concat()), "outputs": ["y"], "wrt": ["x"]})
}

#[test]
fn misused_values_are_refused() {
    let table: [(&str, &[&str], &str); 12] = [
        ("Call", &["x"], "Call"),
        ("Call", &["f"], "`f` takes 1"),
        ("Call", &[], "must start with a function"),
        ("Partial", &["x", "x"], "Partial"),
        ("Partial", &["f", "x", "x"], "Partial"),
        ("Partial", &["f"], "`outputs`"),
        ("Switch", &["x", "x", "x"], "bool of rank 0"),
        ("Switch", &["yes", "x", "pair"], "Switch"),
        ("Switch", &["yes", "x", "f"], "Switch"),
        ("Switch", &["yes", "x"], "a condition and two values"),
        ("Neg", &["f"], "Neg"),
        ("Neg", &["p"], "only inside a function"),
    ];
    for (op, args, phrase) in table {
        assert_refused(case(1.0, &[node("y", op, args)]), &[phrase]);
    }
    for (op, args, _) in table.into_iter().filter(|(_, args, _)| args.len() > 1 && args.contains(&"f")) {
        let unused = function("unused", &[], &[node("z", op, args)], "z");
        assert_refused(case(1.0, &[unused, node("y", "Neg", &["x"])]), &["node `z` in Function `unused`", op]);
    }
    assert_refused(case(1.0, &[json!({"op": "Call", "args": ["f", "x"], "outs": ["y", "z"]})]), &["Call"]);
}

#[test]
fn a_misused_result_of_a_call_is_refused() {
    let hidden = [node("g", "Call", &["f", "f"]), node("t", "Call", &["f", "x"])];
    let table: [(&str, &[&str], &str); 7] = [
        ("Call", &["t"], "Call"),
        ("Call", &["g"], "takes 1"),
        ("Neg", &["g"], "Neg"),
        ("Switch", &["yes", "t", "g"], "Switch"),
        ("Switch", &["g", "t", "t"], "Switch"),
        ("Partial", &["t", "x"], "function"),
        ("Depend", &["g", "x"], "tensor"),
    ];
    for (op, args, phrase) in table {
        assert_refused(case(1.0, &[&hidden[..], &[node("y", op, args)]].concat()), &[phrase]);
    }
}

#[test]
fn endless_recursion_meets_the_limit() {
    let body = [node("next", "Call", &["forever", "q"]), node("negated", "Neg", &["next"])];
    let endless = case(1.0, &[function("forever", &["q"], &body, "negated"), node("y", "Call", &["forever", "x"])]);
    for mode in MODES {
        grad(&endless, &["--mode", mode, "--max-call-depth", "1000"]).assert_fails(1, &["Call", "forever", "1000"]);
    }
}

/// Each trip of a loop wraps the function so far in another, and the last is then called or dropped.
#[test]
fn a_long_chain_of_closures_takes_no_native_stack() {
    let wrapper = [node("inner", "Call", &["so_far", "v"]), node("sum", "Add", &["inner", "v"])];
    let again = [
        function("wrapped", &["v"], &wrapper, "sum"),
        node("fewer", "Sub", &["n", "one"]),
        node("rest", "Call", &["build", "fewer", "wrapped"]),
    ];
    let build = [
        function("again", &[], &again, "rest"),
        function("stop", &[], &[], "so_far"),
        node("more", "Greater", &["n", "one"]),
        node("arm", "Switch", &["more", "again", "stop"]),
        node("built", "Call", &["arm"]),
    ];
    let chain = [function("build", &["n", "so_far"], &build, "built"), node("chain", "Call", &["build", "x", "f"])];
    let trips = 10_000.0;
    let ending = |last| result(&case(trips, &[&chain[..], &[last]].concat()))["grads"][0].clone();
    assert_eq!(ending(node("y", "Call", &["chain", "x"])), scalar(trips));
    assert_eq!(ending(node("y", "Depend", &["x", "chain"])), scalar(1.0));
}

#[test]
fn a_long_chain_written_out_compiles() {
    let name = |link: usize| if link == 0 { "f".into() } else { format!("f{link}") };
    let mut nodes: Vec<Value> = (0..4000).map(|link| node(&name(link + 1), "Partial", &[&name(link)])).collect();
    nodes.push(node("y", "Call", &[&name(nodes.len()), "x"]));
    assert_eq!(result(&case(3.0, &nodes))["grads"][0], scalar(1.0));
}
