//! Ordinary files just work, and one bad line costs that line alone.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_layout_gives_the_same_result() {
    let (line, pretty) = (square().to_string(), format!("{:#}", square()));
    let layouts = [
        format!("\u{feff}{line}\r\n"),
        format!("\n  \n\t{line}\n\n"),
        format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n\r\n")),
        pretty.lines().map(str::trim).collect::<Vec<_>>().join("\n"),
        line.replace("\"x\"", "\"größe \\\" NaN {\""),
        line.replace("\"shape\":[2]", "\"shape\":[2e0]").replacen('{', "{\"version\":1.0,\"note\":\"\",", 1),
        pretty,
    ];
    let folder = tempfile::tempdir().unwrap();
    for layout in &layouts {
        assert_is_square(&grad(layout, &[]).result());
        for name in ["case.json", "case.jsonl"] {
            std::fs::write(folder.path().join(name), layout).unwrap();
            assert_is_square(&Run::of(command(&["grad", name]).current_dir(&folder)).result());
        }
    }
    let all = grad(layouts.join("\n"), &[]).lines();
    assert_eq!(all.len(), layouts.len());
    all.iter().for_each(assert_is_square);
}

fn echoed(dtype: &str, data: &str, length: usize) -> Value {
    let input = format!(r#"{{"dtype": "{dtype}", "shape": [{length}], "data": {data}}}"#);
    let case = format!(r#"{{"inputs": {{"x": {input}}}, "nodes": [], "outputs": ["x"], "wrt": []}}"#);
    grad(case, &[]).result()["outputs"][0]["data"].clone()
}

#[test]
fn elements_survive_the_round_trip() {
    assert_eq!(echoed("f64", r#"[NaN, Infinity, -Infinity, "-inf"]"#, 4), json!(["nan", "inf", "-inf", "-inf"]));
    assert_eq!(echoed("f64", "[0.30000000000000004, 5e-324, 3]", 3), json!([0.1 + 0.2, 5e-324, 3.0]));
    assert_eq!(echoed("f32", "[0.1, 16777217]", 2), json!([0.1, 16777216.0]));
    assert_eq!(echoed("i64", "[1.0, 1e0, -0.0, 9223372036854775807]", 4), json!([1, 1, 0, i64::MAX]));
    assert_eq!(echoed("bool", "[true, 0, 1]", 3), json!([true, false, true]));
}

#[test]
fn a_line_cut_anywhere_costs_only_itself() {
    let line = square().to_string();
    let text: String = (1..line.len()).map(|length| format!("{}\n{line}\n", &line[..length])).collect();
    let run = grad(text, &[]);
    assert_eq!((run.status, run.lines().len()), (1, 2 * (line.len() - 1)));
    for (index, pair) in run.lines().chunks(2).enumerate() {
        let error = pair[0]["error"].as_str().unwrap();
        assert!(error.starts_with(&format!("standard input:{}:", 2 * index + 1)), "{error}");
        assert_is_square(&pair[1]);
    }
}

#[test]
fn bad_lines_in_a_row_each_get_a_result() {
    let unknown_key = square_with("/extra", json!(1));
    let results = grad(format!("{{\"id\": 1,\nwords\n[1]\n}}\n{unknown_key}\n{}", square()), &[]).lines();
    assert_eq!(
        results.iter().map(|result| result["error"].is_string()).collect::<Vec<_>>(),
        [true, true, true, true, true, false]
    );
    assert_eq!(results[4]["id"], "square");
}

#[test]
fn a_mistake_in_a_long_file_has_its_line() {
    let text = format!("\n{:#}", square_with("/nodes/0/outs", json!(7)));
    let line = text.lines().position(|line| line.contains("\"outs\"")).unwrap() + 1;
    assert_refused(text, &[&format!("standard input:{line}:")]);
}

#[test]
fn a_file_that_holds_no_case_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{}", square()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let table: [(&[u8], &str); 5] = [
        (b"", "empty"),
        (b"\n \r\n", "empty"),
        (b"{\n  \"inputs\": {\n", "truncated"),
        (b"{\"id\": \"caf\xE9\"}", "UTF-8"),
        (&utf16, "UTF-8"),
    ];
    let run = |name| Run::of(command(&["grad", name]).current_dir(&folder));
    for (bytes, phrase) in table {
        std::fs::write(folder.path().join("case.json"), bytes).unwrap();
        run("case.json").assert_fails(1, &["case.json", phrase]);
    }
    run("absent.json").assert_fails(1, &["absent.json"]);
    run(".").assert_fails(1, &["error: .:"]);
}
