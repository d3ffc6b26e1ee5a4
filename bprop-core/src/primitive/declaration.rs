//! What `#[primitive]` records about a primitive.

use std::fmt::{self, Debug, Display};
use std::ops::Range;

use super::{AttributeValue, Attributes, Erased, Extras};
use crate::Result;

/// How many tensors an input stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arity {
    /// Exactly one: `x`.
    One,
    /// One or none: `b?`.
    Optional,
    /// Any number: `xs..`.
    Tuple,
}

/// One input of a primitive.
#[derive(Debug)]
pub struct InputDeclaration {
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub arity: Arity,
    #[doc(hidden)]
    pub differentiable: bool,
    /// Where the checker draws the samples of an element-wise primitive.
    #[doc(hidden)]
    pub domain: Option<Range<f64>>,
}

impl InputDeclaration {
    /// The name in the declaration and in rules.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How many tensors it stands for.
    pub fn arity(&self) -> Arity {
        self.arity
    }

    /// Whether a rule gives it a gradient.
    pub fn is_differentiable(&self) -> bool {
        self.differentiable
    }
}

/// Whether input `position` has this name and arity, for the compile-time checks of `#[forward]`.
pub const fn declares(inputs: &[InputDeclaration], position: usize, name: &str, arity: Arity) -> bool {
    position < inputs.len()
        && inputs[position].arity as u8 == arity as u8
        && inputs[position].name.as_bytes().eq_ignore_ascii_case(name.as_bytes())
}

/// One attribute of a primitive.
#[derive(Debug)]
pub struct AttributeDeclaration {
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub doc: &'static str,
    #[doc(hidden)]
    pub default: Option<fn() -> AttributeValue>,
}

impl AttributeDeclaration {
    /// The name of the field.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The field's doc comment.
    pub fn doc(&self) -> &'static str {
        self.doc
    }

    /// The value when none is given.
    pub fn default(&self) -> Option<AttributeValue> {
        self.default.map(|default| default())
    }
}

/// What `batch(...)` says of a primitive. Inputs and attributes are given by position.
#[doc(hidden)]
pub struct BatchAxes {
    /// The inputs that take the examples, all together.
    pub inputs: &'static [usize],
    /// Whether they take them along their own first axis, and not along a new one.
    pub folds: bool,
    /// The attributes that name axes.
    pub axes: &'static [usize],
    /// The attributes that are the shape of a tensor which takes the examples.
    pub shapes: &'static [usize],
    /// A function that is asked first. Only batching knows what that is.
    pub function: Option<&'static (dyn std::any::Any + Send + Sync)>,
}

/// A primitive's name, inputs, attributes and outputs. It displays as `Dense(x, w, b?) -> y`.
pub struct Declaration {
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub doc: &'static str,
    #[doc(hidden)]
    pub usage: &'static str,
    #[doc(hidden)]
    pub module: &'static str,
    #[doc(hidden)]
    pub location: crate::SourceLocation,
    #[doc(hidden)]
    pub inputs: &'static [InputDeclaration],
    #[doc(hidden)]
    pub attributes: &'static [AttributeDeclaration],
    #[doc(hidden)]
    pub outputs: &'static [&'static str],
    #[doc(hidden)]
    pub has_tuple_output: bool,
    /// Sets of inputs in which all outputs are jointly linear.
    #[doc(hidden)]
    pub linear: &'static [&'static [usize]],
    /// Of two inputs, those that leave the other as the result if they are zero.
    #[doc(hidden)]
    pub neutral: &'static [usize],
    #[doc(hidden)]
    pub separable: &'static [usize],
    #[doc(hidden)]
    pub elementwise: bool,
    /// The one operation that its element function is for floats.
    #[doc(hidden)]
    pub instruction: Option<crate::cpu::native::Instruction>,
    /// Whether a gradient that has the output's shape is summed back to its input's.
    #[doc(hidden)]
    pub broadcasts: bool,
    #[doc(hidden)]
    pub shape_depends_on_data: bool,
    /// Whether its result is its first input, which its kernel only looks at.
    #[doc(hidden)]
    pub only_watches: bool,
    /// Whether a composition stands beside its kernel, and says what that means.
    #[doc(hidden)]
    pub has_meaning: bool,
    #[doc(hidden)]
    pub effects: bool,
    #[doc(hidden)]
    pub side_effect_backprop: bool,
    /// Whether its kernel only adds to its one output.
    #[doc(hidden)]
    pub adds_to_output: bool,
    /// Whether the rule takes a row-sparse `dout` as it is.
    #[doc(hidden)]
    pub row_sparse_dout: bool,
    /// Whether an input may be sparse. Shape functions of other primitives never meet one, whose shape has no limit.
    #[doc(hidden)]
    pub sparse_inputs: bool,
    /// Whether the rule runs, on zeros, even if no gradient arrives.
    #[doc(hidden)]
    pub collective: bool,
    #[doc(hidden)]
    pub batch: Option<&'static BatchAxes>,
    #[doc(hidden)]
    pub holds_payload: bool,
    #[doc(hidden)]
    pub from_attributes: fn(&Attributes) -> Result<Box<dyn Erased>>,
    #[doc(hidden)]
    pub extras: Extras,
}

inventory::collect!(&'static Declaration);

impl Declaration {
    /// The name by which rules and case files know it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The struct's doc comment.
    pub fn doc(&self) -> &'static str {
        self.doc
    }

    /// The path of the module that declares it.
    pub fn module(&self) -> &'static str {
        self.module
    }

    /// Where it is declared.
    pub fn location(&self) -> crate::SourceLocation {
        self.location.clone()
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> &'static [InputDeclaration] {
        self.inputs
    }

    /// The attributes, in order.
    pub fn attributes(&self) -> &'static [AttributeDeclaration] {
        self.attributes
    }

    /// The number of outputs, unless it depends on the call.
    pub fn output_count(&self) -> Option<usize> {
        (!self.has_tuple_output).then_some(self.outputs.len())
    }

    /// Whether any input has a gradient. A primitive with none needs no rule.
    pub fn is_differentiable(&self) -> bool {
        self.inputs.iter().any(|input| input.differentiable)
    }

    /// Whether only the engines call it, so that the registry does not list it.
    pub(crate) fn is_internal(&self) -> bool {
        ["bprop_core::engine::", "bprop_core::rule::", "bprop_core::transform::", "bprop::training::"]
            .iter()
            .any(|path| self.module.starts_with(path))
    }

    pub(crate) fn is_built_in(&self) -> bool {
        matches!(self.module.split("::").next(), Some("bprop_core" | "bprop_ops"))
    }
}

impl Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = self.inputs.iter().map(|input| match input.arity {
            Arity::One => input.name.to_owned(),
            Arity::Optional => format!("{}?", input.name),
            Arity::Tuple => format!("{}...", input.name),
        });
        write!(f, "{}({}", self.name, inputs.collect::<Vec<_>>().join(", "))?;
        for (position, attribute) in self.attributes.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "; " } else { ", " }, attribute.name)?;
            attribute.default().map_or(Ok(()), |default| write!(f, "={default}"))?;
        }
        write!(f, ") -> {}{}", self.outputs.join(", "), if self.has_tuple_output { "..." } else { "" })
    }
}

impl Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
