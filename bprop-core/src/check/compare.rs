//! Computes each derivative of a sample in several ways.
//!
//! The gradient is itself a function, of the inputs and the douts. Checking that function's gradient in turn gives
//! the next order.

use super::sparse::{comparable, rebuilt, variables};
use crate::Sample;
use crate::operand::dispatch;
use crate::rule::registry::StandIn;
use crate::value::{Layout, with_element};
use crate::{Abstract, DType, Element, Operand, Result, Shape, Tensor, ensure, jit, jvp, vjp};

type Subject<'a> = &'a (dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Sync);

pub(super) fn tensor_of(dtype: DType, shape: &Shape, values: impl Iterator<Item = f64>) -> Tensor {
    with_element!(dtype, T => Tensor::from_vec(shape, values.map(T::of).collect()))
}

fn values_of(tensor: &Tensor) -> Result<Vec<f64>> {
    let array = tensor.concrete()?;
    if array.meta().layout == Layout::Parameter { array.load()?.to_vec_of() } else { array.to_vec_of() }
}

fn dot(a: &[Tensor], b: &[Tensor]) -> Result<f64> {
    a.iter().zip(b).map(|(a, b)| Ok(values_of(a)?.iter().zip(values_of(b)?).map(|(a, b)| a * b).sum::<f64>())).sum()
}

pub(super) fn derivatives(sample: Sample, stand_in: Option<StandIn>, order: usize) -> Result<()> {
    let (op, inputs) = &sample.into_call()?;
    let owners = op.as_ref().owners().zip(inputs).enumerate();
    let has_gradient = |tensor: &Tensor| tensor.known_meta().is_none_or(|meta| meta.dtype.has_gradient());
    let (positions, names): (Vec<usize>, Vec<String>) = owners
        .filter(|(_, (owner, input))| owner.differentiable && has_gradient(input))
        .map(|(at, (owner, _))| (at, format!("`{}`", owner.name)))
        .unzip();
    let with = |varied: &[Tensor]| {
        let mut all = inputs.clone();
        positions.iter().zip(varied).for_each(|(&at, value)| all[at] = rebuilt(&inputs[at], value));
        all
    };
    let call = |inputs: Vec<Tensor>| dispatch(op.as_ref(), &inputs.iter().collect::<Vec<_>>(), None, None);
    let outputs = call(inputs.clone())?;
    let floats = |all: &[Tensor]| {
        all.iter().zip(&outputs).filter(|(_, model)| has_gradient(model)).map(|(own, _)| comparable(own)).collect()
    };
    let actual = |varied: &[Tensor]| Ok(floats(&call(with(varied))?));
    let reference =
        |varied: &[Tensor]| stand_in.map_or_else(|| actual(varied), |function| Ok(floats(&function(&with(varied)))));
    let is_single =
        inputs.iter().chain(&outputs).any(|tensor| tensor.known_meta().is_some_and(|meta| meta.dtype == DType::F32));
    let point = Point {
        inputs: positions.iter().map(|&at| variables(&inputs[at])).collect(),
        names,
        order: 1,
        last_order: order,
        is_single,
    };
    let shapes: Vec<Abstract> = inputs.iter().map(Tensor::meta).collect::<Result<_>>()?;
    point.check(&actual, &reference).map_err(|cause| {
        crate::Error::new(cause.kind(), format_args!("{cause}; the sample is {} on {shapes:?}", op.as_ref()))
    })
}

/// Where a function is differentiated.
struct Point {
    inputs: Vec<Tensor>,
    names: Vec<String>,
    order: usize,
    last_order: usize,
    /// Whether anything is rounded to `f32`, which leaves finite differences only a few digits.
    is_single: bool,
}

fn gradient_of(function: Subject<'_>, inputs: &[Tensor], douts: &[Tensor]) -> Result<Vec<Tensor>> {
    vjp(|inputs: &Vec<Tensor>| function(inputs), &inputs.to_vec())?.1.apply_once(&douts.to_vec())
}

impl Point {
    /// `actual` uses the rule, and finite differences are taken of `reference`.
    fn check(&self, actual: Subject<'_>, reference: Subject<'_>) -> Result<()> {
        if self.order > self.last_order {
            return Ok(());
        }
        let weight = |output: &Tensor| {
            let meta = output.meta()?;
            let signed = values_of(&Sample::within(&meta.shape, -1.0..1.0))?
                .into_iter()
                .map(|value| value + 0.5f64.copysign(value));
            Ok(tensor_of(meta.dtype, &meta.shape, signed))
        };
        let douts: Vec<Tensor> = actual(&self.inputs)?.iter().map(weight).collect::<Result<_>>()?;
        let count = self.inputs.len();
        let inputs = [&self.inputs[..], &douts].concat();
        let actual_gradient = |all: &[Tensor]| gradient_of(actual, &all[..count], &all[count..]);
        let (eager, compiled) = (actual_gradient(&inputs)?, jit(|all: &Vec<Tensor>| actual_gradient(all))(&inputs)?);
        for input in 0..count {
            for (element, (reverse, compiled)) in
                values_of(&eager[input])?.into_iter().zip(values_of(&compiled[input])?).enumerate()
            {
                let numeric = self.finite_difference(reference, &douts, (input, element), reverse)?;
                self.require_close((input, element), reverse, "finite differences give", numeric)?;
                self.require_close((input, element), reverse, "graph mode gives", compiled)?;
                match self.forward(actual, &douts, (input, element)) {
                    Ok(forward) => {
                        self.require_close((input, element), reverse, "the forward derivative gives", forward)?
                    }
                    // It transposes the rule, which takes the rules of a second derivative.
                    Err(_) if self.order == self.last_order => {}
                    Err(error) => return Err(error),
                }
            }
        }
        let names = self
            .names
            .iter()
            .cloned()
            .chain((0..douts.len()).map(|index| format!("dout {index} of order {}", self.order)));
        let next = Self { inputs, names: names.collect(), order: self.order + 1, ..*self };
        next.check(&actual_gradient, &|all| gradient_of(reference, &all[..count], &all[count..]))
    }

    fn agree(&self, a: f64, b: f64) -> bool {
        (a - b).abs() <= if self.is_single { 1e-2 } else { 1e-6 } * a.abs().max(b.abs()).max(0.1)
    }

    fn require_close(&self, (input, element): (usize, usize), reverse: f64, other: &str, value: f64) -> Result<()> {
        let (order, name) = (self.order, &self.names[input]);
        ensure!(
            self.agree(reverse, value),
            Value,
            "at order {order}, for element {element} of {name}, the rule gives {reverse} but {other} {value}"
        );
        Ok(())
    }

    /// A fourth-order central difference. A step that disagrees may have crossed a kink, so shorter ones follow.
    fn finite_difference(
        &self,
        function: Subject<'_>,
        douts: &[Tensor],
        (input, element): (usize, usize),
        expected: f64,
    ) -> Result<f64> {
        let (meta, values) = (self.inputs[input].meta()?, values_of(&self.inputs[input])?);
        let at = |offset: f64| {
            let mut inputs = self.inputs.clone();
            let moved =
                values.iter().enumerate().map(|(index, value)| if index == element { value + offset } else { *value });
            let moved = tensor_of(meta.dtype, &meta.shape, moved);
            inputs[input] = if meta.layout == Layout::Parameter { moved.to_parameter() } else { moved };
            function(&inputs)
        };
        // Outputs are subtracted before they are weighted and summed, so that a huge one cannot drown the others.
        let rise = |step: f64| {
            let changes: Vec<Tensor> = at(step)?.iter().zip(at(-step)?).map(|(above, below)| above - below).collect();
            dot(&changes, douts)
        };
        let slope = |step: f64| Ok((8.0 * rise(step)? - rise(2.0 * step)?) / (12.0 * step));
        let steps = if self.is_single { [2e-2, 4e-3] } else { [1e-4, 2e-6] };
        let first: f64 = slope(steps[0])?;
        if self.agree(first, expected) { Ok(first) } else { slope(steps[1]) }
    }

    fn forward(&self, function: Subject<'_>, douts: &[Tensor], (input, element): (usize, usize)) -> Result<f64> {
        let meta = self.inputs[input].meta()?;
        let direction = tensor_of(meta.dtype, &meta.shape, (0..meta.size()).map(|index| f64::from(index == element)));
        let along = |moved: &Tensor| {
            let mut inputs = self.inputs.clone();
            inputs[input] = moved.clone();
            function(&inputs)
        };
        dot(&jvp(along, &self.inputs[input], &direction)?.1, douts)
    }
}
