//! A program in Graphviz's DOT language.

use super::drawing::{Names, printable};
use super::listing::{Id, Section};
use crate::util::CollectCold;

/// The characters of one line of a label. Graphviz refuses very long strings.
const LONGEST_LINE: usize = 200;

const HEADING: &str = r##"digraph bprop {
  graph [fontname="Helvetica", fontsize=11, labeljust=l, ranksep=0.3]
  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", fillcolor=white]
  edge [color="#666666", arrowsize=0.7]"##;
const INPUT: &str = r##", fillcolor="#dbe9f6""##;
const RESULT: &str = r##", fillcolor="#dff0d8", penwidth=2"##;
const FUSED: &str = r##"label="fused"; style="rounded,filled"; color="#d9a441"; fillcolor="#fdf3dc""##;

/// A quoted label that Graphviz shows as these lines, whatever is in them.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    let escaped = |mut line: String| {
        if let Some((end, _)) = line.char_indices().nth(LONGEST_LINE) {
            line.replace_range(end.., "...");
        }
        line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("label=\"{}\"", lines.into_iter().map(escaped).collect_cold::<Vec<_>>().join(r"\n"))
}

/// The statements of a subgraph that is drawn as a box.
fn cluster(name: &str, attributes: &str, body: Vec<String>) -> Vec<String> {
    let inner = std::iter::once(attributes.to_owned()).chain(body).map(|line| format!("  {line}"));
    std::iter::once(format!("subgraph cluster_{name} {{")).chain(inner).chain(["}".into()]).collect_cold()
}

pub(super) fn of(functions: &[Section]) -> String {
    let body = |(index, function): (usize, &Section)| {
        let (name, title) = (format!("f{index}"), format!("@{index} {}", printable(&function.name)));
        let lines = statements(&name, function);
        if functions.len() == 1 { lines } else { cluster(&name, &label([title]), lines) }
    };
    let lines: Vec<String> = functions.iter().enumerate().flat_map(body).collect_cold();
    format!("{HEADING}\n  {}\n}}", lines.join("\n  "))
}

/// A box for each parameter and each call, whose identifiers are numbers after `prefix`, and then the arrows.
fn statements(prefix: &str, function: &Section) -> Vec<String> {
    let names = Names::of(function);
    let mut is_result = vec![false; function.values.len()];
    function.results.iter().for_each(|&id| is_result[id] = true);
    let (mut makers, mut count) = (vec![None; function.values.len()], 0);
    let (mut lines, mut arrows) = (Vec::new(), Vec::new());
    let mut draw = |text: String, inputs: &[Id], outputs: &[Id], style: &str| {
        let mut sources: Vec<usize> = inputs.iter().filter_map(|&id| makers[id]).collect_cold();
        sources.sort_unstable();
        sources.dedup();
        count += 1;
        arrows.extend(sources.iter().map(|source| format!("{prefix}_{source} -> {prefix}_{count}")));
        outputs.iter().for_each(|&id| makers[id] = Some(count));
        let style = if outputs.iter().any(|&id| is_result[id]) { RESULT } else { style };
        format!("{prefix}_{count} [{}{style}]", label(std::iter::once(text).chain(names.abstracts(outputs))))
    };
    lines.extend(function.parameters.chunks(1).map(|id| draw(names.list(id), &[], id, INPUT)));
    for (index, step) in function.steps.iter().enumerate() {
        let boxes = step.iter().map(|node| draw(names.statement(node), &node.inputs, &node.outputs, "")).collect_cold();
        lines.extend(if step.len() > 1 { cluster(&format!("{prefix}_{index}"), FUSED, boxes) } else { boxes });
    }
    lines.extend(arrows);
    lines
}
