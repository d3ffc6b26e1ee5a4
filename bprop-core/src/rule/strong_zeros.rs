//! Lets a zero `dout` stop an infinite or NaN slope.
//!
//! While a rule is traced in this mode, each call that combines something from `dout` with other floats, its slopes,
//! is followed by a mark. That takes back the NaNs that came from a zero, so no rule knows of the mode.

use std::sync::Arc;

use crate::kernel::arrays::Array;
use crate::operand::Tensors;
use crate::ops::{ImagPartExt, MakeComplexExt, RealPartExt};
use crate::plan::Call;
use crate::primitive::{Mask, Shared};
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Abstract, DTypeExt, Node, Payload, Primitive, Real, Result, Tensor, bprop, forward, primitive};

/// Runs `body`, in whose derivatives a zero `dout` or tangent stops an infinite or NaN slope, and gives zero.
///
/// It holds for the calls that this thread makes meanwhile, in both engines and at every order. It is not the default,
/// since it also turns the slope of `sqrt(x)²` at 0 from NaN into a wrong 0.
///
/// ```
/// # use bprop::v2::{prelude::*, with_strong_zeros};
/// let slope = grad(|x: &Tensor| x.greater(0.0).select(x.sqrt(), 0.0));
/// assert!(slope(&Tensor::scalar(-1.0))?.item::<f64>()?.is_nan());
/// assert_eq!(with_strong_zeros(|| slope(&Tensor::scalar(-1.0)))?.item::<f64>()?, 0.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn with_strong_zeros<R>(body: impl FnOnce() -> R) -> R {
    Scope::current().with_strong_zeros(true).enter(body)
}

fn is_dense_float(meta: &Abstract) -> bool {
    meta.dtype.has_gradient() && meta.layout == Layout::Dense
}

/// The results of a traced call, each with its mark if it needs one.
#[cold]
pub(crate) fn guarded(call: &Arc<Call>, inputs: &[&Tensor], results: Tensors) -> Result<Tensors> {
    let is_derivative = |(input, meta): (&&Tensor, &Abstract)| {
        (input.is_derivative() || input.is_symbolic_zero()) && is_dense_float(meta)
    };
    let derivatives: Mask = inputs.iter().zip(&call.inputs).map(is_derivative).collect_cold();
    let has_slopes =
        call.inputs.iter().zip(&derivatives).any(|(meta, derivative)| !derivative && meta.is_differentiable());
    // A mark may make the call again.
    let is_plain =
        !(call.declaration.is_internal() || call.declaration.effects || call.declaration.collective || call.is_view());
    if !(inputs.iter().any(|input| input.is_derivative()) && has_slopes && is_plain) {
        return Ok(results);
    }
    let given: Vec<&Tensor> =
        inputs.iter().zip(&derivatives).filter(|(_, derivative)| **derivative).map(|one| *one.0).collect_cold();
    let guard = |(output, (result, meta)): (usize, (Tensor, &Abstract))| match given[..] {
        _ if !is_dense_float(meta) => Ok(result),
        [dout]
            if call.declaration.elementwise && !meta.dtype.is_complex() && dout.known_dtype() == Some(meta.dtype) =>
        {
            Stopped.call::<Tensor>((&result, &result, dout)).checked()
        }
        _ => {
            let value = Payload::new(Product { call: call.clone(), derivatives: derivatives.clone(), output });
            Mended { product: Shared { value, holds_payload: call.holds_payload() } }
                .call::<Tensor>((&result, inputs))
                .checked()
        }
    };
    results.into_iter().zip(&call.outputs).enumerate().map(guard).collect_cold()
}

/// `x`, but zero where a `derivative` of zero has given a `product` that is NaN.
#[primitive(inputs(x, product, derivative), no_grad(product, derivative), linear(x), methods())]
pub(super) struct Stopped;

#[forward]
impl Stopped {
    fn element<T: Real>(x: T, product: T, derivative: T) -> T {
        if (derivative == T::ZERO) & product.is_nan() { T::ZERO } else { x }
    }

    #[complex]
    fn by_parts(x: Node, product: Node, derivative: Node) -> Node {
        let [real, imag] =
            [Node::real, Node::imag].map(|part| Self.call::<Node>((part(&x), part(&product), part(&derivative))));
        real.with_imag(imag)
    }
}

#[bprop("Stopped")]
fn stopped(product: Node, derivative: Node, dout: Node) -> Grads {
    Grads { x: Stopped.call((dout, product, derivative)) }
}

/// One output of a call whose elements mix many derivatives with many slopes.
pub(super) struct Product {
    call: Arc<Call>,
    derivatives: Mask,
    output: usize,
}

/// `x`, which a product gave for these `operands`, without the NaNs that only zeros led to.
#[primitive(inputs(x, operands..), no_grad(operands), linear(x), methods(), sparse_inputs)]
pub(super) struct Mended {
    product: Shared<Product>,
}

#[forward]
impl Mended {
    fn infer(x: &Abstract, _operands: &[Abstract]) -> Abstract {
        x.clone()
    }

    fn array_kernel(&self, x: &Array, operands: &[&Array]) -> Result<Array> {
        let mut elements = x.to_numbers()?;
        if !elements.iter().any(|element| element.is_nan()) {
            return Ok(x.clone());
        }
        self.product.value.mend(&mut elements, operands)?;
        array_like(x, elements.into_iter())
    }

    fn tangent(&self, x: Node, operands: &[Node], dx: Node, _doperands: &[Node]) -> Node {
        Stopped.call((dx, x, self.call::<Node>((x, operands))))
    }
}

#[bprop("Mended")]
fn mended(x: Node, out: Node, dout: Node) -> Grads {
    Grads { x: Stopped.call((dout, x, out)) }
}

fn array_like(model: &Array, elements: impl Iterator<Item = f64>) -> Result<Array> {
    Array::from_numbers(model.meta().dtype, &model.meta().shape, &elements.collect_cold::<Vec<_>>())
}

/// A number that suits most inputs, and that no others of the sequence cancel.
fn harmless(index: usize) -> f64 {
    0.25 + (index as f64 * 0.618_033_988_749_895).fract() / 2.0
}

type Change<'a> = &'a dyn Fn(usize, f64) -> f64;

impl Product {
    /// The result for changed derivatives and slopes. It is all NaN if the kernel refuses those.
    fn with(&self, operands: &[&Array], derivative: Change<'_>, slope: Change<'_>) -> Result<Vec<f64>> {
        let changed = |(&operand, &is_derivative): (&&Array, &bool)| {
            let change = |(index, element)| if is_derivative { derivative } else { slope }(index, element);
            match is_dense_float(operand.meta()) {
                true => array_like(operand, operand.to_numbers()?.into_iter().enumerate().map(change)),
                false => Ok(operand.clone()),
            }
        };
        let operands = operands.iter().zip(&self.derivatives).map(changed).collect_cold::<Result<Vec<_>>>()?;
        match self.call.run(&operands.iter().collect::<Vec<_>>()) {
            Ok(results) => results[self.output].to_numbers(),
            Err(_) => {
                let output = &self.call.outputs[self.output];
                Ok(vec![f64::NAN; output.size() * output.dtype.part_count()])
            }
        }
    }

    /// Finds what each NaN depends on by running the kernel on other numbers, since nothing else is known of it.
    fn mend(&self, elements: &mut [f64], operands: &[&Array]) -> Result<()> {
        let mut is_silent = true;
        for (derivative, _) in operands.iter().zip(&self.derivatives).filter(|(_, derivative)| **derivative) {
            is_silent &= derivative.to_numbers()?.iter().all(|&element| element == 0.0);
        }
        if is_silent {
            elements.iter_mut().filter(|element| element.is_nan()).for_each(|element| *element = 0.0);
            return Ok(());
        }
        let pattern =
            |index, element: f64| if element == 0.0 || !element.is_finite() { element } else { harmless(index) };
        let finite =
            |shift: usize| move |index, slope: f64| if slope.is_finite() { slope } else { harmless(index + shift) };
        let reached = self.with(operands, &pattern, &|index, _| harmless(index))?;
        let (one, other) = (self.with(operands, &pattern, &finite(0))?, self.with(operands, &pattern, &finite(1))?);
        let plain = self.with(operands, &|_, element| element, &finite(0))?;
        for (at, element) in elements.iter_mut().enumerate().filter(|(_, element)| element.is_nan()) {
            if one[at] == other[at] {
                *element = plain[at];
            } else if reached[at] == 0.0 {
                *element = 0.0;
            }
        }
        Ok(())
    }
}
