//! Finds the elements that each result of a linear kernel reads, by running it.
//!
//! The elements are dealt into classes by their remainder. Where a result reads one element of a class, its ratio to
//! the result for ones is that element. So one run tells which it is, and two more on random numbers confirm that.

use std::sync::Arc;

use smallvec::SmallVec;

use super::colouring::Rows;
use super::pattern::Reach;
use crate::operand::context::without_overrides;
use crate::operand::{dispatch, trace};
use crate::plan::Call;
use crate::rule::registry::has_own_rule;
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, DType, Result, Tensor};

/// The number of classes from which the search goes on only while it finds something.
const MOST_CLASSES: usize = 128;

pub(super) type Read = SmallVec<[u32; 4]>;
type Linear<'a> = &'a dyn Fn(Vec<f64>) -> Result<Vec<f64>>;

/// For each element of the outputs, those of the moving inputs that it reads, unless they are too many to tell apart.
pub(super) fn reads(call: &Call, inputs: &[Reach]) -> Option<Vec<Option<Read>>> {
    let kernel = Kernel::of(call, inputs)?;
    let size = |metas: &mut dyn Iterator<Item = &Abstract>| metas.map(Abstract::size).sum();
    let (width, height) = (size(&mut kernel.moving.iter().map(|&at| &call.inputs[at])), size(&mut call.outputs.iter()));
    let mut reads = vec![None; height];
    search(&|x| kernel.forward(x), width, 1, &mut reads).ok()?;
    // A scatter may add any number of elements, but sends each to one place.
    let mut writes = vec![None; width];
    if reads.contains(&None)
        && has_own_rule(call.declaration)
        && search(&|y| kernel.backward(y), height, 1, &mut writes).is_ok()
        && let Some(writes) = writes.into_iter().collect::<Option<Vec<Read>>>()
    {
        let rows = Rows::of(writes.iter().map(|write| &write[..]), height).transposed();
        return Some(rows.iter().map(|row| Some(row.into())).collect_cold());
    }
    let (mut classes, mut fruitless) = (1, 0);
    while reads.contains(&None) && classes < width && (classes < MOST_CLASSES || fruitless < 2) {
        let is_prime = |number: &usize| (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor));
        classes = (classes + classes / 3 + 1..).find(is_prime)?.min(width);
        fruitless =
            if search(&|x| kernel.forward(x), width, classes, &mut reads).ok()? == 0 { fruitless + 1 } else { 0 };
    }
    Some(reads)
}

/// Fills in the results that read at most one element of each class, and counts them.
fn search(f: Linear<'_>, width: usize, classes: usize, reads: &mut [Option<Read>]) -> Result<usize> {
    let mut open: Vec<(usize, Read)> =
        (0..reads.len()).filter(|&at| reads[at].is_none()).map(|at| (at, Read::new())).collect_cold();
    // Far apart in size, so that a small weight cannot hide behind a large one.
    let witness = |element: usize, sign: i32| {
        let mut random = fastrand::Rng::with_seed(element as u64);
        (1.0 + random.f64()) * 2f64.powi(sign * random.i32(-200..200))
    };
    for class in 0..classes {
        crate::interrupt::poll()?;
        if open.is_empty() {
            break;
        }
        let run = |value: &dyn Fn(usize) -> f64| {
            let mut x = vec![0.0; width];
            (class..width).step_by(classes).for_each(|element| x[element] = value(element));
            f(x)
        };
        let (weights, places) = (run(&|_| 1.0)?, run(&|element| element as f64)?);
        let proofs = [(1, run(&|element| witness(element, 1))?), (-1, run(&|element| witness(element, -1))?)];
        open.retain_mut(|(at, read)| {
            if weights[*at] == 0.0 {
                return proofs.iter().all(|(_, proof)| proof[*at] == 0.0);
            }
            let element = (places[*at] / weights[*at]).round() as usize;
            read.push(element as u32);
            let holds = |(sign, proof): &(i32, Vec<f64>)| {
                (proof[*at] / weights[*at] / witness(element, *sign) - 1.0).abs() < 1e-13
            };
            element < width && element % classes == class && proofs.iter().all(holds)
        });
    }
    let found = open.len();
    open.into_iter().for_each(|(at, read)| reads[at] = Some(read));
    Ok(found)
}

/// A call in `f64`, as a function of the elements of the inputs that move.
struct Kernel {
    call: Arc<Call>,
    inputs: Vec<Array>,
    moving: Vec<usize>,
}

impl Kernel {
    /// There is none unless it is declared linear in those inputs, and no value of another can change what it reads.
    fn of(call: &Call, given: &[Reach]) -> Option<Self> {
        let (op, moving) =
            (call.op.as_ref(), (0..given.len()).filter(|&at| given[at].moves()).collect_cold::<Vec<_>>());
        let own = op.linear_sets().find(|set| moving.iter().all(|at| set.contains(at)))?;
        let is_float = |meta: &Abstract| meta.dtype.is_float() && meta.layout == Layout::Dense;
        let input = |(at, (reach, meta)): (usize, (&Reach, &Abstract))| {
            let is_factor = is_float(meta) && op.linear_sets().any(|set| set.contains(&at));
            let elements = match reach {
                _ if own.contains(&at) => return is_float(meta).then(|| Array::zeros(meta.with_dtype(DType::F64))),
                Reach::Constant(array) if !meta.dtype.is_float() => return Some(array.clone()),
                Reach::Constant(array) if is_factor => array.to_vec_of::<f64>().ok()?,
                _ => is_factor.then(|| vec![1.0; meta.size()])?,
            };
            // Equal factors could cancel.
            let mut random = fastrand::Rng::with_seed(at as u64);
            let generic = elements.into_iter().map(|element| if element == 0.0 { 0.0 } else { 1.0 + random.f64() });
            Array::from_vec(meta.shape.clone(), generic.collect_cold()).ok()
        };
        let inputs: Vec<Array> = given.iter().zip(&call.inputs).enumerate().map(input).collect_cold::<Option<_>>()?;
        let call = without_overrides(|| Call::on(op, &inputs.iter().collect::<Vec<_>>())).ok()?;
        (!call.declaration.effects && call.outputs.iter().all(is_float)).then_some(Self { call, inputs, moving })
    }

    fn forward(&self, x: Vec<f64>) -> Result<Vec<f64>> {
        let (mut inputs, metas) = (self.inputs.clone(), self.moving.iter().map(|&at| self.inputs[at].meta()));
        self.moving.iter().zip(arrays(metas, &x)?).for_each(|(&at, array)| inputs[at] = array);
        elements(self.call.run(&inputs.iter().collect::<Vec<_>>())?.iter())
    }

    fn backward(&self, y: Vec<f64>) -> Result<Vec<f64>> {
        let douts = arrays(self.call.outputs.iter(), &y)?.into_iter().map(Tensor::from).collect_cold();
        let call = |moved: &Vec<Tensor>| {
            let mut inputs: Vec<Tensor> = self.inputs.iter().cloned().map(Tensor::from).collect_cold();
            self.moving.iter().zip(moved).for_each(|(&at, tensor)| inputs[at] = tensor.clone());
            Ok(dispatch(self.call.op.as_ref(), &inputs.iter().collect::<Vec<_>>(), None, None)?.into_vec())
        };
        let primals = self.moving.iter().map(|&at| self.inputs[at].clone().into()).collect_cold();
        let gradients =
            trace::untraced(|| without_overrides(|| crate::transform::vjp(call, &primals)?.1.apply_once(&douts)))?;
        elements(gradients.iter().flat_map(Tensor::concrete))
    }
}

fn arrays<'a>(metas: impl Iterator<Item = &'a Abstract>, mut elements: &[f64]) -> Result<Vec<Array>> {
    metas
        .map(|meta| Array::from_vec(meta.shape.clone(), elements.split_off(..meta.size()).unwrap_or_default().to_vec()))
        .collect_cold()
}

fn elements<'a>(arrays: impl Iterator<Item = &'a Array>) -> Result<Vec<f64>> {
    Ok(arrays.map(Array::to_vec_of::<f64>).collect_cold::<Result<Vec<_>>>()?.concat())
}
