//! A primitive as a Rust type, which the macros implement and the layers below see erased.

use std::any::Any;
use std::fmt::Debug;

use rustc_hash::FxHasher;

use super::ops::Concat;
use super::{Input, InputList, Many, Operand, Outputs, Tensor};
use crate::primitive::{Binding, Bucket, Contraction, Erased, Extras, KernelInput, Returned, Signature};
use crate::value::Array;
use crate::{Abstract, Declaration, InputDeclaration, Node, Result};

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
    type Parameters<'a>;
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

    /// Never inlined, so that only the crate of a primitive has a table of its erased methods.
    #[doc(hidden)]
    fn __erased(&self) -> &dyn Erased;
    #[doc(hidden)]
    fn __parameters(&self) -> Self::Parameters<'_>;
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
    const EXTRAS: Extras = Extras::NONE;

    fn bind(&self, signature: Signature<'_>) -> Result<Binding>;
}

/// What hashes the attributes of a primitive.
#[inline]
pub fn hasher_of(declaration: &Declaration) -> FxHasher {
    FxHasher::with_seed(std::ptr::from_ref(declaration).addr())
}

/// The other primitive, if it is of this type.
#[inline]
pub fn of_same_type<P: Any>(other: &dyn Erased) -> Option<&P> {
    (other as &dyn Any).downcast_ref()
}

/// A contraction whose operands `Concat` joins.
pub fn joined_by_concat(axes: [i64; 2]) -> Contraction {
    Contraction { axes, join: |axis| Box::new(Concat { axis }) }
}

type BucketKernel = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

/// A bucket whose kernel takes tensors.
pub fn on_arrays(kernel: BucketKernel) -> Bucket {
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
