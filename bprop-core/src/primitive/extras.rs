//! What `#[forward]` may give besides the forward pass.

use std::any::Any;

use super::{Erased, Grouped, Kernel, Node, Sample, Signature, Variant};
use crate::Result;

type Nodes<'a> = Grouped<'a, Node>;
type Outputs = Result<Vec<Node>>;
type Varied = fn(&dyn Any, Signature<'_>, Nodes<'_>) -> Outputs;

/// Functions that take their primitive first. As methods, each would be compiled for every primitive that lacks it.
#[doc(hidden)]
pub struct Extras {
    pub composition: fn(&dyn Any, Nodes<'_>) -> Option<Outputs>,
    pub tangents: fn(&dyn Any, Nodes<'_>, Nodes<'_>) -> Option<Outputs>,
    pub variants: &'static [(Variant, Varied)],
    pub contraction: Option<fn(&dyn Any) -> Contraction>,
    pub bucket: Option<fn(&dyn Any) -> Bucket>,
    pub samples: fn() -> Vec<Sample>,
}

impl Extras {
    pub const NONE: Self = Self {
        composition: |_, _| None,
        tangents: |_, _, _| None,
        variants: &[],
        contraction: None,
        bucket: None,
        samples: Vec::new,
    };
}

/// What a product sums over.
pub struct Contraction {
    /// An axis of each of its two inputs.
    pub(crate) axes: [i64; 2],
    /// Makes the primitive that joins tensors along an axis.
    pub(crate) join: fn(i64) -> Box<dyn Erased>,
}

/// Makes a call for each of its inputs.
pub struct Bucket(pub(crate) Kernel);

impl dyn Erased {
    pub(crate) fn composed(&self, inputs: Nodes<'_>) -> Option<Outputs> {
        (self.declared().extras.composition)(self, inputs)
    }

    pub(crate) fn tangents(&self, inputs: Nodes<'_>, tangents: Nodes<'_>) -> Option<Outputs> {
        (self.declared().extras.tangents)(self, inputs, tangents)
    }

    pub(crate) fn variant(&self, variant: Variant) -> Option<Varied> {
        self.declared().extras.variants.iter().find(|own| own.0 == variant).map(|own| own.1)
    }

    pub(crate) fn contracted(&self) -> Option<Contraction> {
        Some(self.declared().extras.contraction?(self))
    }

    pub(crate) fn bucketed(&self) -> Option<Bucket> {
        Some(self.declared().extras.bucket?(self))
    }
}
