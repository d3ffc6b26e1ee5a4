//! Whole matrices of derivatives, one row or one column at a time.

use crate::__bindings::{effects_so_far, traced_once};
use crate::Outcome;
use crate::prelude::*;

/// The derivative of each element of the result of `f` by each element of its argument.
///
/// It has the structure of the argument, and each tensor has the axes of the result before its own. `f` is compiled as by
/// [`jit`], once for each signature. The work is one forward derivative for each input element if those are fewer and `f`
/// has no effects, and otherwise one backward pass for each element of the result.
///
/// ```
/// # use bprop::prelude::*;
/// let slopes = jacobian(|x: &Tensor| x * x.sum())(&Tensor::from([1.0, 2.0]))?;
/// assert_eq!(slopes.shape(), [2, 2]);
/// assert_eq!(slopes.to_vec::<f64>()?, [4.0, 1.0, 2.0, 5.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn jacobian<P: Tree, O: Outcome<Value = Tensor>>(f: impl Fn(&P) -> O + Sync) -> impl Fn(&P) -> Result<P> {
    jit(move |primals: &P| {
        let (effects, f) = (effects_so_far(), traced_once(&f, primals)?);
        let (result, pullback) = vjp(&f, primals)?;
        let meta = result.meta()?;
        ensure!(meta.dtype().is_float(), Type, "a Jacobian needs a float result, not {meta}");
        for meta in primals.tensors().into_iter().chain([&result]).flat_map(Tensor::meta) {
            ensure!(meta.sparse_format().is_none(), Type, "a Jacobian needs dense tensors, not {meta}");
        }
        let inputs: usize = primals.tensors().into_iter().map(Tensor::size).sum();
        if inputs < meta.size() && effects == effects_so_far() {
            return by_columns(&f, primals, &meta);
        }
        let rows = for_each_unit(&meta, |unit| pullback.apply(unit))?;
        Ok(rows.rebuild(false, &mut |rows, _| rows.reshape(joined(meta.shape(), &rows.shape()[1..]))))
    })
}

/// The second derivatives of a function that returns one number. The result has the axes of the argument twice.
///
/// ```
/// # use bprop::prelude::*;
/// let curvature = hessian(|x: &Tensor| (x * x * x).sum())(&Tensor::from([1.0, 2.0]))?;
/// assert_eq!(curvature.to_vec::<f64>()?, [6.0, 0.0, 0.0, 12.0]);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn hessian<O: Outcome<Value = Tensor>>(f: impl Fn(&Tensor) -> O + Sync) -> impl Fn(&Tensor) -> Result<Tensor> {
    jacobian(grad(f))
}

fn by_columns<P: Tree, O: Outcome<Value = Tensor>>(f: impl Fn(&P) -> O, primals: &P, result: &Abstract) -> Result<P> {
    let block = |position: usize, primal: &Tensor| {
        let of_one = |moved: &Tensor| {
            let mut positions = 0..;
            f(&primals.map_tensors(|other| if positions.next() == Some(position) { moved } else { other }.clone()))
        };
        let columns = for_each_unit(&primal.meta()?, |unit| Ok(jvp(of_one, primal, unit)?.1))?;
        let matrix = columns.reshape([primal.size(), result.size()]).transpose([1, 0]);
        Ok(matrix.reshape(joined(result.shape(), &primal.shape())).cast(primal.dtype()))
    };
    let blocks = primals.tensors().into_iter().enumerate().map(|(position, primal)| block(position, primal));
    let mut blocks = blocks.collect::<Result<Vec<Tensor>>>()?.into_iter();
    Ok(primals.rebuild(false, &mut |primal, frozen| {
        let zeros = || Tensor::zeros(primal.dtype(), joined(result.shape(), &primal.shape()));
        (!frozen).then(|| blocks.next()).flatten().unwrap_or_else(zeros)
    }))
}

/// Stacks what `f` gives for each tensor like `meta` that is zero but for a single one.
fn for_each_unit<R: Tree>(meta: &Abstract, f: impl Fn(&Tensor) -> Result<R>) -> Result<R> {
    let positions = Tensor::from((0..meta.size() as i64).collect::<Vec<_>>());
    let places =
        if meta.size() == 0 { Tensor::zeros(DType::I64, meta.shape()) } else { positions.reshape(meta.shape()) };
    let step = |_: &(), position: &Tensor| Ok(((), f(&places.equal(position).cast(meta.dtype()))?));
    Ok(scan(&(), &positions, step)?.1)
}

fn joined(first: &[usize], second: &[usize]) -> Shape {
    [first, second].concat().into()
}
