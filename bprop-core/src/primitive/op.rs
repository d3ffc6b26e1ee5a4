//! A primitive whose Rust type is forgotten, with the grouping of its inputs.

use std::any::Any;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Arity, AttributeValue, Binding, Declaration, Grouped, InputDeclaration, Signature};
use crate::error::did_you_mean;
use crate::util::CollectCold;
use crate::{Abstract, DType, Result, ensure, error};

/// One flag for each input or output of a call.
pub(crate) type Mask = SmallVec<[bool; 16]>;

/// The object-safe side of [`Primitive`](crate::Primitive).
#[doc(hidden)]
pub trait Erased: Any + Send + Sync {
    fn declared(&self) -> &'static Declaration;
    fn values(&self) -> Vec<AttributeValue>;
    fn fingerprint(&self) -> u64;
    fn equals(&self, other: &dyn Erased) -> bool;
    fn shared(&self) -> Arc<dyn Erased>;
    fn bound(&self, signature: Signature<'_>) -> Result<Binding>;
}

/// Attributes by name, from which a primitive is made.
#[doc(hidden)]
pub struct Attributes<'a>(pub &'a [(&'a str, AttributeValue)], pub &'a Declaration);

impl Attributes<'_> {
    #[inline(never)]
    pub fn read<T>(&self, name: &str, default: Option<T>, convert: fn(&AttributeValue) -> Result<T>) -> Result<T> {
        match self.0.iter().find(|(given, _)| *given == name) {
            Some((_, value)) => convert(value)
                .map_err(|cause| crate::Error::new(cause.kind(), format_args!("attribute `{name}`: {cause}"))),
            None => default.ok_or_else(|| error!(Type, "attribute `{name}` is required")),
        }
    }
}

impl Declaration {
    /// This primitive with the given attributes, and defaults for the others.
    pub(crate) fn instantiate(&self, attributes: &[(&str, AttributeValue)]) -> Result<Box<dyn Erased>> {
        let known = || self.attributes.iter().map(|attribute| attribute.name);
        for (position, &(name, _)) in attributes.iter().enumerate() {
            ensure!(known().any(|known| known == name), Type, "no attribute `{name}`{}", did_you_mean(name, known()));
            ensure!(attributes[..position].iter().all(|(other, _)| *other != name), Type, "`{name}` is given twice");
        }
        (self.from_attributes)(&Attributes(attributes, self))
    }
}

/// The number of tensors in each declared input. Tensors beyond them all are monads.
pub(crate) type Groups = SmallVec<[u32; 4]>;

#[derive(Clone)]
pub(crate) struct Op {
    pub(crate) primitive: Arc<dyn Erased>,
    pub(crate) groups: Groups,
}

impl Op {
    #[inline]
    pub(crate) fn as_ref(&self) -> OpRef<'_> {
        OpRef { primitive: &*self.primitive, groups: &self.groups }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct OpRef<'a> {
    pub(crate) primitive: &'a dyn Erased,
    pub(crate) groups: &'a [u32],
}

impl OpRef<'_> {
    #[inline]
    pub(crate) fn declaration(self) -> &'static Declaration {
        self.primitive.declared()
    }

    pub(crate) fn to_owned(self) -> Op {
        Op { primitive: self.primitive.shared(), groups: self.groups.into() }
    }

    /// The number of inputs that are not monads, counting those inside tuples one by one.
    pub(crate) fn input_count(self) -> usize {
        self.groups.iter().sum::<u32>() as usize
    }

    /// Each declared input with the positions of its tensors.
    pub(crate) fn inputs(self) -> impl Iterator<Item = (&'static InputDeclaration, Range<usize>)> + Clone {
        self.declaration().inputs.iter().zip(self.groups).scan(0, |end, (input, &count)| {
            let start = std::mem::replace(end, *end + count as usize);
            Some((input, start..*end))
        })
    }

    /// The declared input that each tensor belongs to.
    pub(crate) fn owners(self) -> impl Iterator<Item = &'static InputDeclaration> {
        self.inputs().flat_map(|(input, positions)| positions.map(move |_| input))
    }

    /// The signature of a call whose shapes do not depend on data.
    pub(crate) fn signature<'s>(self, inputs: &'s [Abstract]) -> Signature<'s>
    where
        Self: 's,
    {
        let (inputs, names) = (Grouped { items: inputs, groups: self.groups }, self.declaration().inputs);
        Signature { inputs, names, data: &[], updates_first: false.into() }
    }

    /// The dtype that each attribute names, if it names one.
    pub(crate) fn dtype_attributes(self) -> impl Iterator<Item = Option<DType>> {
        self.primitive.values().into_iter().map(|value| match value {
            AttributeValue::Text(name) => crate::value::DTYPES.into_iter().find(|dtype| dtype.name() == name),
            _ => None,
        })
    }

    /// Whether an input or an attribute has a dtype that ordinary kernels do not take.
    pub(crate) fn meets_storage(self, inputs: &[Abstract]) -> bool {
        inputs.iter().map(Abstract::dtype).chain(self.dtype_attributes().flatten()).any(DType::is_storage)
    }

    /// The positions of each set of inputs in which the call is linear.
    pub(crate) fn linear_sets(self) -> impl Iterator<Item = SmallVec<[usize; 4]>> {
        self.declaration().linear.iter().map(move |set| {
            let members = self.inputs().enumerate().filter(|(input, _)| set.contains(input));
            members.flat_map(|(_, (_, positions))| positions).collect_cold()
        })
    }

    /// The length of each tuple input and -1 for the others, if there is a tuple: MindSpore's `dyn_input_sizes`.
    pub(crate) fn dyn_input_sizes(self) -> Option<Vec<i64>> {
        let sizes = self.inputs().map(|(input, at)| if input.arity == Arity::Tuple { at.len() as i64 } else { -1 });
        let takes_tuples_whole = self.declaration().name == "Depend";
        (!takes_tuples_whole && sizes.clone().any(|size| size >= 0)).then(|| sizes.collect_cold())
    }
}

/// The name, and the attributes that differ from their defaults.
impl Display for OpRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let declaration = self.declaration();
        let given = declaration.attributes.iter().zip(self.primitive.values());
        let shown: Vec<_> = given
            .filter(|(attribute, value)| attribute.default().as_ref() != Some(value))
            .map(|(attribute, value)| format!("{}={value}", attribute.name))
            .chain(self.dyn_input_sizes().map(|sizes| format!("dyn_input_sizes={sizes:?}")))
            .collect_cold();
        f.write_str(declaration.name)?;
        if shown.is_empty() { Ok(()) } else { write!(f, "{{{}}}", shown.join(", ")) }
    }
}

/// The name of each tensor of a call's inputs: `x`, or `xs[1]` in a tuple.
pub(crate) fn input_names(op: OpRef<'_>) -> Vec<String> {
    let name = |input: &InputDeclaration, index| match input.arity {
        Arity::Tuple => format!("{}[{index}]", input.name),
        _ => input.name.into(),
    };
    op.inputs().flat_map(|(input, at)| (0..at.len()).map(move |index| name(input, index))).collect_cold()
}

/// The name of an output: `out` for the only one, `out.index` for one of several, or `out[1]` in a tuple.
pub(crate) fn output_name(declaration: &Declaration, index: usize) -> String {
    match declaration.output_count() {
        Some(1) => "out".into(),
        Some(_) => format!("out.{}", declaration.outputs[index]),
        None => format!("out[{index}]"),
    }
}
