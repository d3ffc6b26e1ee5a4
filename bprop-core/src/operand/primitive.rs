//! A primitive as a Rust type, which the macros implement and the layers below see erased.

use std::any::Any;
use std::fmt::Debug;
use std::hash::Hasher;
use std::sync::Arc;

use rustc_hash::FxHasher;

use super::ops::Concat;
use super::{Input, InputList, Many, Operand, Outputs, Tensor};
use crate::primitive::{Binding, Bucket, Contraction, Erased, Grouped, KernelInput, Returned, Signature, Variant};
use crate::value::Array;
use crate::{Abstract, AttributeValue, Declaration, InputDeclaration, Node, Result, Sample};

/// An operation with a name, implemented by [`#[primitive]`](macro@crate::primitive).
///
/// ```
/// # use bprop::prelude::*;
/// let x = Tensor::from_vec([1, 2], vec![3.0, 4.0]);
/// let gram = MatMul { transpose_a: false, transpose_b: true }.call((&x, &x));
/// assert_eq!(gram.item::<f64>()?, 25.0);
/// # Ok::<(), bprop::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a primitive",
    label = "declare it with `#[primitive(inputs(...))]`"
)]
pub trait Primitive: Clone + Debug + Send + Sync + 'static {
    /// What a call returns: one operand, a tuple of them, or [`Many`](crate::Many).
    type Output<V: Operand>: Outputs<V>;
    /// What a rule returns: a struct with a field for each input that has a gradient.
    type Grads: crate::rule::expander::Gradients;
    /// A struct with a field for everything that a rule may ask for.
    #[doc(hidden)]
    type Parameters: crate::rule::expander::Parameters;
    #[doc(hidden)]
    const INPUTS: &'static [InputDeclaration];
    /// The compile error for a function of `#[forward]` whose parameters are not the inputs.
    #[doc(hidden)]
    const INPUTS_ADVICE: &'static str;

    /// The name, inputs, attributes and outputs.
    fn declaration() -> &'static Declaration;

    /// Applies this primitive to one input or a tuple of them: tensors in a program, nodes in a rule.
    ///
    /// A plain number takes the dtype of the other inputs. Optional inputs at the end may be left out.
    #[track_caller]
    #[inline]
    fn call<V: Operand>(&self, inputs: impl Input<V>) -> Self::Output<V> {
        call_erased(self.__erased(), &inputs)
    }

    /// Never inlined, so that only the crate of a primitive compiles its erased methods.
    #[doc(hidden)]
    fn __erased(&self) -> &dyn Erased;
    #[doc(hidden)]
    fn forward_pass(&self) -> &impl Forward;
    #[doc(hidden)]
    fn attribute_values(&self) -> Vec<AttributeValue>;
    #[doc(hidden)]
    fn hash_attributes(&self, state: &mut impl Hasher);
    #[doc(hidden)]
    fn same_attributes(&self, other: &Self) -> bool;
}

/// Compiled once for each type of result, and not at every call in a program.
#[track_caller]
#[inline(never)]
fn call_erased<V: Operand, O: Outputs<V>>(primitive: &dyn Erased, inputs: &dyn Input<V>) -> O {
    let (mut list, caller) = (InputList::default(), Some(std::panic::Location::caller()));
    inputs.append(&mut list);
    O::from_results(super::call(primitive, &mut list, V::ALWAYS_TRACED, None, caller))
}

/// A primitive's forward pass, implemented by [`#[forward]`](macro@crate::forward).
#[diagnostic::on_unimplemented(
    message = "primitive `{Self}` has no forward pass",
    label = "add `#[forward] impl {Self} {{ ... }}` with `element`, `compose`, `view`, or `infer` and `kernel`"
)]
#[doc(hidden)]
pub trait Forward: Sized {
    const ELEMENTWISE: bool = false;
    const SHAPE_DEPENDS_ON_DATA: bool = false;
    const ONLY_WATCHES: bool = false;
    const HAS_MEANING: bool = false;
    const VARIANTS: &[Variant] = &[];

    /// How `Primitive` reaches this trait. Were it a supertrait, a missing forward pass would be an error at every use.
    fn forward_pass(&self) -> &impl Forward {
        self
    }

    fn bind(&self, signature: Signature<'_>) -> Result<Binding>;

    fn composition(&self, _inputs: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        None
    }

    fn tangent_rule(&self, _inputs: Grouped<'_, Node>, _tangents: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        None
    }

    fn variant(
        &self,
        _variant: Variant,
        _signature: Signature<'_>,
        _inputs: Grouped<'_, Node>,
    ) -> Option<Result<Vec<Node>>> {
        None
    }

    fn contraction(&self) -> Option<[i64; 2]> {
        None
    }

    fn bucket_kernel(&self) -> Option<BucketKernel> {
        None
    }

    fn sample_calls() -> Vec<Sample> {
        Vec::new()
    }
}

/// Makes a call for each of its inputs.
pub type BucketKernel = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

impl<P: Primitive> Erased for P {
    fn declared(&self) -> &'static Declaration {
        P::declaration()
    }
    fn values(&self) -> Vec<AttributeValue> {
        self.attribute_values()
    }
    fn fingerprint(&self) -> u64 {
        let mut state = FxHasher::with_seed(std::ptr::from_ref(P::declaration()).addr());
        self.hash_attributes(&mut state);
        state.finish()
    }
    fn equals(&self, other: &dyn Erased) -> bool {
        (other as &dyn Any).downcast_ref().is_some_and(|other| self.same_attributes(other))
    }
    fn shared(&self) -> Arc<dyn Erased> {
        Arc::new(self.clone())
    }
    fn bound(&self, signature: Signature<'_>) -> Result<Binding> {
        self.forward_pass().bind(signature)
    }
    fn contracted(&self) -> Option<Contraction> {
        self.forward_pass().contraction().map(joined_by_concat)
    }
    fn bucketed(&self) -> Option<Bucket> {
        self.forward_pass().bucket_kernel().map(on_arrays)
    }
    fn composed(&self, inputs: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        self.forward_pass().composition(inputs)
    }
    fn tangents(&self, inputs: Grouped<'_, Node>, tangents: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        self.forward_pass().tangent_rule(inputs, tangents)
    }

    fn has_variant(&self, variant: Variant) -> bool {
        fn variants<F: Forward>(_: &F) -> &'static [Variant] {
            F::VARIANTS
        }
        variants(self.forward_pass()).contains(&variant)
    }

    fn varied(
        &self,
        variant: Variant,
        signature: Signature<'_>,
        inputs: Grouped<'_, Node>,
    ) -> Option<Result<Vec<Node>>> {
        self.forward_pass().variant(variant, signature, inputs)
    }
}

fn joined_by_concat(axes: [i64; 2]) -> Contraction {
    Contraction { axes, join: |axis| Box::new(Concat { axis }) }
}

fn on_arrays(kernel: BucketKernel) -> Bucket {
    Bucket(Box::new(move |arrays| {
        let tensors = arrays.iter().map(|&array| Tensor::read(array)).collect::<Result<Vec<_>>>()?;
        kernel(&tensors)?.iter().map(|result| result.concrete().cloned()).collect()
    }))
}

impl Declaration {
    #[inline]
    pub(crate) fn is<P: Primitive>(&self) -> bool {
        std::ptr::eq(self, P::declaration())
    }
}

impl KernelInput<'_> for Tensor {
    fn accepts(meta: &Abstract, name: &str) -> Result<()> {
        meta.require_dense(name)
    }
    fn read(array: &Array) -> Result<Self> {
        Ok(array.clone().into())
    }
}

#[diagnostic::do_not_recommend]
impl Returned<Node> for Many<Node> {
    fn into_list(self) -> Result<Vec<Node>> {
        Ok(self.into())
    }
}
