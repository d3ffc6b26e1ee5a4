//! A compiled function, to be read.

use std::fmt::{self, Debug, Display};

use rustc_hash::FxHashMap;

use super::joined;
use super::listing::{self, Content, Id, Line, Section, Verb};
use crate::plan::Control;
use crate::transform::compile;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Outcome, Result, Tree};

/// The most elements of a constant that are looked at, and that are shown one by one.
const MOST_READ: usize = 1 << 16;
const MOST_SHOWN: usize = 4;

/// How far a function has been compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The graphs that it traces to. A derivative in it is a transformed graph, whose rules have not run.
    Traced,
    /// The program with shapes inferred, calls inlined and rules expanded.
    Expanded,
    /// The plan that runs: compositions are opened, and calls are in fused groups.
    Fused,
}

/// A program that [`draw`] has listed. It displays as text, and [`dot`](Self::dot) gives a picture.
pub struct Drawing(pub(super) Vec<Section>);

/// What [`jit`](crate::jit) makes of `f` for arguments like these, up to a stage. It runs nothing.
///
/// ```
/// # use bprop::{Tensor, inspect::{Stage, draw, named}};
/// let square = |x: &Tensor| {
///     let x = named(x, "x");
///     &x * &x
/// };
/// let drawing = draw(square, &Tensor::scalar(3.0), Stage::Expanded)?;
/// assert!(drawing.to_string().contains("%0 = Mul(x, x): f64[]"));
/// assert!(drawing.dot().starts_with("digraph"));
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn draw<P: Tree, O: Outcome>(f: impl Fn(&P) -> O, arguments: &P, stage: Stage) -> Result<Drawing> {
    let (code, routine) = compile(&f, arguments)?;
    Ok(Drawing(match stage {
        Stage::Traced => listing::of_code(&code),
        _ => listing::of_program(routine.program(), stage == Stage::Fused),
    }))
}

impl Drawing {
    /// The program in Graphviz's DOT language, with a box around each fused group. `dot -Tpng` renders it.
    pub fn dot(&self) -> String {
        super::dot::of(&self.0)
    }
}

/// A constant's value if it is short, and its abstract otherwise.
pub(super) fn constant_text(array: &Array) -> String {
    let meta = array.meta();
    let number = |value: &f64| match meta.dtype {
        crate::DType::Bool => (*value != 0.0).to_string(),
        crate::DType::F32 | crate::DType::F16 | crate::DType::BF16 | crate::DType::C64 => {
            format!("{:?}", *value as f32)
        }
        crate::DType::F64 | crate::DType::C128 => format!("{value:?}"),
        crate::DType::I32 | crate::DType::I64 | crate::DType::U8 | crate::DType::I8 => value.to_string(),
    };
    match (meta.size() <= MOST_READ).then(|| array.to_numbers().ok()).flatten().as_deref() {
        _ if array.is_symbolic_zero() => format!("zeros {meta}"),
        Some([real, imag]) if meta.rank() == 0 => format!("({} + {}i)", number(real), number(imag)),
        _ if meta.dtype.part_count() > 1 => format!("constant {meta}"),
        Some([only]) if meta.rank() == 0 => number(only),
        Some(all @ [first, ..]) if all.iter().all(|other| other == first) => format!("{meta} of {}", number(first)),
        Some(all) if meta.rank() == 1 && all.len() <= MOST_SHOWN => format!("[{}]", joined(all.iter().map(number))),
        _ => format!("constant {meta}"),
    }
}

/// A name on one line, with nothing in it that a terminal would obey.
pub(super) fn printable(name: &str) -> String {
    name.chars().map(|one| if one.is_control() { one.escape_debug().to_string() } else { one.into() }).collect_cold()
}

/// How each value of a function is written.
pub(super) struct Names<'a> {
    function: &'a Section,
    texts: Vec<String>,
}

impl<'a> Names<'a> {
    pub(super) fn of(function: &'a Section) -> Self {
        let literal = |value: &listing::Item| match &value.content {
            Content::Computed => String::new(),
            Content::Constant(array) => constant_text(array),
            Content::Zero => "zero".into(),
            Content::Failed(error) => format!("error({})", printable(&error.to_string())),
        };
        let mut texts: Vec<String> = function.values.iter().map(literal).collect_cold();
        let (mut unnamed, mut uses) = (0.., FxHashMap::<&str, usize>::default());
        for &id in function.parameters.iter().chain(function.nodes().flat_map(|node| &node.outputs)) {
            texts[id] = match &function.values[id].name {
                None => format!("%{}", unnamed.next().unwrap_or_default()),
                // A function that is inlined twice brings its names twice.
                Some(name) => match *uses.entry(name).and_modify(|count| *count += 1).or_insert(1) {
                    1 => printable(name),
                    count => format!("{}#{count}", printable(name)),
                },
            };
        }
        Self { function, texts }
    }

    pub(super) fn list(&self, ids: &[Id]) -> String {
        joined(ids.iter().map(|&id| &self.texts[id]))
    }

    /// The abstracts of these values, if all are known.
    pub(super) fn abstracts(&self, ids: &[Id]) -> Option<String> {
        let metas: Option<Vec<_>> = ids.iter().map(|&id| self.function.values[id].meta.as_ref()).collect_cold();
        metas.filter(|metas| !metas.is_empty()).map(joined)
    }

    pub(super) fn statement(&self, node: &Line) -> String {
        let call = match &node.work {
            Verb::Primitive(op) => format!("{}({})", printable(&op.as_ref().to_string()), self.list(&node.inputs)),
            Verb::Other(text) => format!("{}({})", printable(text), self.list(&node.inputs)),
            Verb::Flow(flow, first) => match (flow.control, self.list(&node.inputs)) {
                (Control::Branch, inputs) => format!("Branch{{@{first}, @{}}}({inputs})", first + 1),
                (Control::Loop(looping), inputs) => format!("Loop{{@{first}, {looping}}}({inputs})"),
            },
            Verb::Call(switch, targets) => {
                let mut rest = &node.inputs[..];
                let arm =
                    |&(target, count)| format!("@{target}({})", self.list(rest.split_off(..count).unwrap_or(&[])));
                let arms = joined(targets.iter().map(arm));
                format!(
                    "Call({})",
                    switch.as_ref().map(|kind| format!("{kind}({}, {arms})", self.list(rest))).unwrap_or(arms)
                )
            }
        };
        if node.outputs.is_empty() { call } else { format!("{} = {call}", self.list(&node.outputs)) }
    }

    fn typed(&self, text: String, ids: &[Id]) -> String {
        self.abstracts(ids).map(|metas| format!("{text}: {metas}")).unwrap_or(text)
    }
}

impl Display for Drawing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, function) in self.0.iter().enumerate() {
            let names = Names::of(function);
            let parameters = joined(function.parameters.chunks(1).map(|id| names.typed(names.list(id), id)));
            let gap = if index == 0 { "" } else { "\n\n" };
            writeln!(f, "{gap}function @{index} {}({parameters})", printable(&function.name))?;
            for step in &function.steps {
                let (heading, indent) = if step.len() > 1 { ("  fused:\n", "    ") } else { ("", "  ") };
                f.write_str(heading)?;
                for node in step {
                    writeln!(f, "{indent}{}", names.typed(names.statement(node), &node.outputs))?;
                }
            }
            write!(f, "  return {}", names.list(&function.results))?;
        }
        Ok(())
    }
}

impl Debug for Drawing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
