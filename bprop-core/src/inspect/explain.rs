//! The page that tells a rule's author what the rule became.

use super::drawing::Drawing;
use super::expansion::Expanded;
use super::formulas::{attributes, formulas};
use super::listing::{Line, Verb};
use super::profile::group_name;
use super::{RuleQuery, bytes_text, input_names, joined, output_name};
use crate::Result;
use crate::engine::batch::{Way, way_of};
use crate::plan::Call;
use crate::plan::bytes_of;
use crate::util::CollectCold;
use crate::value::Layout;

pub(super) fn explain(query: &RuleQuery) -> Result<String> {
    let resolution = query.declaration.resolve()?;
    let place = resolution.handle().map(|rule| format!(", at {}", rule.location())).unwrap_or_default();
    let mut sections = vec![("rule", vec![format!("{} ({}){place}", resolution.source(), resolution.reason())])];
    if resolution.handle().is_some() {
        let expanded = query.expanded()?;
        sections.push(("call", call(&expanded.call, query.is_sampled())));
        sections.push(("computes", computed(&expanded)?));
        sections.push(("saves", vec![saved(&expanded)?]));
        sections.push(("runs", steps(&expanded)?));
        sections.push(("batches", vec![batching(&expanded.call).into()]));
    } else if !query.is_sampled() {
        let bound = query.call()?;
        sections.push(("call", call(&bound, false)));
        sections.push(("batches", vec![batching(&bound).into()]));
    }
    let mut page = query.declaration.to_string();
    for (heading, lines) in sections {
        let headings = std::iter::once(heading).chain(std::iter::repeat(""));
        page.extend(headings.zip(lines).map(|(heading, line)| format!("\n  {heading:10}{line}")));
    }
    Ok(page)
}

fn call(call: &Call, is_sample: bool) -> Vec<String> {
    let inputs = input_names(call.op.as_ref()).into_iter().zip(call.tensors());
    let arguments = inputs.map(|(name, meta)| format!("{name}: {meta}")).chain(attributes(call.op.as_ref()));
    let output = |(index, meta)| format!("{}: {meta}", output_name(call.declaration, index));
    let note = if is_sample { " (a sample)" } else { "" };
    vec![format!("{} -> {}{note}", joined(arguments), joined(call.outputs.iter().enumerate().map(output)))]
}

/// What `vmap` makes of the call.
fn batching(call: &Call) -> &'static str {
    match way_of(call) {
        Way::Larger => "as one larger call",
        Way::Declared => "as one larger call where its `batch` allows, and else looped on threads",
        Way::Composed => "as its composition does",
        Way::Looped => "looped on threads",
        Way::Shaped => "looped, and its shapes must agree",
        Way::InTurn => "looped, with the whole function around it",
    }
}

fn computed(expanded: &Expanded) -> Result<Vec<String>> {
    let functions = expanded.listing(false)?;
    let gradients = input_names(expanded.call.op.as_ref()).into_iter().zip(&functions[0].results).zip(&expanded.needs);
    let needed = gradients.filter(|(_, needed)| **needed).map(|((name, &id), _)| (format!("{name}.grad"), id));
    let results: Vec<_> = needed.collect_cold();
    if results.is_empty() {
        return Ok(vec!["nothing: no input of this call has a gradient".into()]);
    }
    let as_program = |functions| {
        Drawing(functions).to_string().lines().filter(|line| !line.is_empty()).map(String::from).collect_cold()
    };
    Ok(formulas(&functions[0], &results).unwrap_or_else(|| as_program(functions)))
}

fn saved(expanded: &Expanded) -> Result<String> {
    let (call, reads) = (&expanded.call, expanded.routine()?.reads());
    let given = expanded.parameters().into_iter().take(call.tensors().len() + call.outputs.len()).enumerate();
    let (names, metas): (Vec<_>, Vec<_>) = given.filter(|(leaf, _)| reads.contains(leaf)).map(|(_, one)| one).unzip();
    let (residuals, tensors): (Vec<_>, Vec<_>) = metas.iter().partition(|meta| meta.layout == Layout::Residual);
    let bytes = bytes_of(tensors);
    let rounded = if bytes < 1024 { String::new() } else { format!(" ({})", bytes_text(bytes)) };
    let more = if residuals.is_empty() { "" } else { ", and what the residual holds" };
    Ok(if names.is_empty() { "nothing".into() } else { format!("{}: {bytes} bytes{rounded}{more}", joined(names)) })
}

fn steps(expanded: &Expanded) -> Result<Vec<String>> {
    fn name(node: &Line) -> &str {
        match &node.work {
            Verb::Primitive(op) => op.as_ref().declaration().name,
            Verb::Call(..) | Verb::Flow(..) => "Call",
            Verb::Other(text) => text,
        }
    }
    let functions = expanded.listing(true)?;
    let steps = functions.iter().flat_map(|function| &function.steps);
    let lines: Vec<String> =
        steps.map(|step| group_name(&step.iter().map(name).collect_cold::<Vec<_>>())).collect_cold();
    Ok(if lines.is_empty() { vec!["nothing".into()] } else { lines })
}
