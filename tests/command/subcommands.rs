//! The subcommands, their flags, and the environment.

use std::io::pipe;

use serde_json::{Value, json};

use crate::support::*;

fn entry(list: &Run, name: &str) -> Value {
    list.result().as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap().clone()
}

fn source(flags: &[&str], name: &str) -> Value {
    entry(&bprop(&[&["list", "--json"], flags].concat()), name)["source"].clone()
}

#[test]
fn the_example_runs_in_both_modes() {
    for mode in MODES {
        let slope = &bprop(&["grad", "--example", "--mode", mode]).result()["grads"][0]["data"];
        assert!((slope[1].as_f64().unwrap() - 3.0 * 1f64.cos()).abs() < 1e-12);
    }
}

#[test]
fn tangents_give_both_products() {
    let result = result(&square_with("/tangents", json!([vector(&[3.0, 5.0])])));
    assert_is_square(&result);
    assert_eq!((&result["jvp"][0], &result["hvp"][0]), (&vector(&[6.0, 20.0]), &vector(&[6.0, 10.0])));
}

#[test]
fn nothing_flows_through_a_null_dout_or_an_integer() {
    let [count, zero] = [7, 0].map(|value| json!({"dtype": "i32", "shape": [], "data": [value]}));
    let result = result(&json!({
        "inputs": {"n": count, "x": scalar(0.0)},
        "nodes": [node("root", "Sqrt", &["x"]), node("y", "Neg", &["x"])],
        "outputs": ["root", "n", "y"], "wrt": ["n", "x"],
        "douts": [null, count, scalar(3.0)], "tangents": [count, scalar(1.0)],
    }));
    assert_eq!((&result["grads"], &result["hvp"]), (&json!([zero, scalar(-3.0)]), &json!([zero, scalar(0.0)])));
    assert_eq!((&result["jvp"][1], &result["jvp"][2]), (&Value::Null, &scalar(-1.0)));
}

#[test]
fn bench_prints_two_times() {
    for mode in MODES {
        let timing = bprop(&["bench", "--example", "--json", "--mode", mode]).result();
        assert!(["first_ms", "median_ms"].iter().all(|key| timing[key].as_f64().unwrap() > 0.0), "{timing}");
    }
}

#[test]
fn bench_prints_a_profile() {
    for mode in MODES {
        let run = bprop(&["bench", "--example", "--profile", "--mode", mode]);
        assert_eq!(run.status, 0, "{run:?}");
        assert!(["median", "calls", "Mul", "(total)"].iter().all(|word| run.stdout.contains(word)), "{run:?}");
    }
}

#[test]
fn list_points_to_each_rule() {
    let list = bprop(&["list", "--json"]);
    let mul = entry(&list, "Mul");
    assert_eq!((&mul["source"], &mul["reason"]), (&json!("native"), &json!("registered")));
    let file = std::fs::read_to_string(mul["file"].as_str().unwrap()).unwrap();
    assert!(file.lines().nth(mul["line"].as_u64().unwrap() as usize - 1).unwrap().contains("Mul"));
    let less = entry(&list, "Less");
    assert_eq!((&less["source"], &less["file"], &less["line"]), (&json!("none"), &Value::Null, &Value::Null));
    assert_eq!(bprop(&["list"]).stdout.lines().count(), list.result().as_array().unwrap().len());
}

#[test]
fn allow_and_deny_move_a_rule() {
    assert_eq!(source(&[], "Depend"), "fallback");
    assert_eq!(source(&["--allow", "Load", "--allow", "Depend"], "Depend"), "native");
    assert_eq!(source(&["--deny", "Depend", "--allow", "Depend"], "Depend"), "fallback");
    let on_both_sides = bprop(&["--deny", "Mul", "list", "--json", "--deny", "Sin"]);
    assert_eq!(["Mul", "Sin"].map(|name| entry(&on_both_sides, name)["source"].clone()), ["missing", "missing"]);
    for mode in MODES {
        grad(square(), &["--mode", mode, "--deny", "Mul"]).assert_fails(1, &["Mul", "opted out by `deny`"]);
    }
}

#[test]
fn both_variables_opt_out() {
    let variables = [("BPROP_USE_PY_BPROP", " Mul, ,mul"), ("MS_DEV_USE_PY_BPROP", "Sin")];
    let list = Run::of(command(&["list", "--json"]).envs(variables));
    let sources = ["Mul", "Sin", "MulNoNan"].map(|name| entry(&list, name)["source"].clone());
    assert_eq!(sources, ["missing", "missing", "native"]);
    assert_eq!(entry(&list, "Sin")["reason"].as_str().unwrap().matches("MS_DEV_USE_PY_BPROP").count(), 1);
    assert!(list.stderr.lines().count() == 1 && list.stderr.contains("`mul`"), "{}", list.stderr);
    for mode in MODES {
        let run = Run::of(grad_command(square(), &["--mode", mode]).envs(variables));
        run.assert_fails(1, &["Mul: no gradient rule", "opted out by BPROP_USE_PY_BPROP"]);
    }
}

#[test]
fn check_reports_each_rule() {
    let passing = bprop(&["check", "Mul", "Tanh", "Less", "--order", "3"]);
    assert_eq!(passing.status, 0);
    assert!(passing.stdout.ends_with("2 passed to order 3, 0 failed, 1 need no rule\n"), "{passing:?}");
    let failing = bprop(&["check", "Sin", "Add", "--deny", "Sin"]);
    assert_eq!(failing.status, 1);
    assert!(failing.stdout.starts_with("FAILED  Sin") && failing.stdout.contains("ok      Add"), "{failing:?}");
}

#[test]
fn wrong_flags_are_usage_errors() {
    let table: [(&[&str], &str); 13] = [
        (&["grad"], "<FILE>"),
        (&["grade"], "'grad'"),
        (&["grad", "--example", "--mode", "grpah"], "'graph'"),
        (&["grad", "--example", "--target", "gpu"], "ascend"),
        (&["grad", "--example", "--threads", "0"], "--threads"),
        (&["grad", "--example", "--max-tensor-bytes", "lots"], "--max-tensor-bytes"),
        (&["bench", "--example", "case.json"], "cannot be used with"),
        (&["graph"], "<FILE>"),
        (&["graph", "--example", "--show", "plans"], "'plan'"),
        (&["graph", "--example", "--format", "png"], "dot"),
        (&["list", "--allow", "depend"], "did you mean `Depend`"),
        (&["check", "Tanhh"], "did you mean `Tanh`"),
        (&["check", "--order", "0"], "--order"),
    ];
    table.iter().for_each(|(arguments, phrase)| bprop(arguments).assert_fails(2, &[phrase]));
}

#[test]
fn the_size_limit_holds_for_inputs_and_results() {
    assert_is_square(&grad(square(), &["--max-tensor-bytes", "16", "--threads", "1"]).result());
    grad(square(), &["--max-tensor-bytes", "15"]).assert_fails(1, &["input `x`", "limit of 15"]);
    let doubled = square_with("/nodes", json!([{"op": "Concat", "args": [["x", "x"]], "outs": ["y"]}]));
    for mode in MODES {
        grad(&doubled, &["--mode", mode, "--max-tensor-bytes", "16"]).assert_fails(1, &["Concat", "limit"]);
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    for line in ["list", "list --json", "grad --example", "graph --example", "explain Neg", "check Neg", "--help"] {
        let (_, writer) = pipe().unwrap();
        let run = Run::of(command(&Vec::from_iter(line.split(' '))).stdout(writer));
        assert_eq!((run.status, &*run.stderr), (0, ""), "{line}");
    }
}

#[test]
fn a_closed_standard_error_costs_only_the_messages() {
    let print = json!({"op": "Print", "args": ["x"], "attrs": {"label": "x"}, "outs": ["p"]});
    let case = square_with("/nodes", json!([print, node("y", "Mul", &["p", "p"])]));
    let (_, writer) = pipe().unwrap();
    assert_is_square(&Run::of(grad_command(case, &[]).env("BPROP_USE_PY_BPROP", "Nope").stderr(writer)).result());
}
