//! Joining tensors along an axis, and cutting one apart.

use crate::kernel::{In, Unfilled, parallel};
use crate::{
    Abstract, Element, Many, Node, Operand, Primitive, Result, Sample, View, bprop, ensure, error, forward, primitive,
};

/// Elements in one piece of a threaded copy.
const PIECE: usize = 1 << 16;

/// Joins one or more tensors along an existing axis. Their other extents must agree.
#[primitive(inputs(xs..), linear(xs), batch(stack(xs), axes(axis)))]
pub struct Concat {
    /// The axis, which may be negative.
    #[default(0)]
    pub axis: i64,
}

#[forward]
impl Concat {
    fn infer(&self, xs: &[Abstract]) -> Result<Abstract> {
        let first = xs.first().ok_or_else(|| error!(Value, "needs at least one tensor"))?;
        let (axis, mut extent) = (first.shape().axis(self.axis)?, 0usize);
        for x in xs {
            let fits = x.rank() == first.rank() && x.shape().without(axis) == first.shape().without(axis);
            ensure!(fits, Value, "cannot join {first} and {x} along axis {axis}");
            extent = extent.saturating_add(x.shape()[axis]);
        }
        Ok(first.with_shape(first.shape().with(axis, extent)))
    }

    fn kernel<T: Element>(&self, xs: Vec<In<T>>, mut y: Unfilled<T>) -> Result<()> {
        let (rows, extent, inner) = y.shape().around(y.shape().axis(self.axis)?);
        if y.is_empty() {
            return Ok(());
        }
        let width = extent * inner;
        let parts: Vec<(&[T], usize)> = xs.iter().filter(|x| !x.is_empty()).map(|x| (&x[..], x.len() / rows)).collect();
        if width / parts.len() > PIECE {
            let (mut rest, mut copies) = (&mut y[..], Vec::new());
            for at in 0..rows * parts.len() {
                let (part, length) = parts[at % parts.len()];
                for source in part[at / parts.len() * length..][..length].chunks(PIECE) {
                    copies.push((rest.split_off_mut(..source.len()).unwrap_or_default(), source));
                }
            }
            parallel(copies, |(target, source)| target.copy_from_slice(source));
            return Ok(());
        }
        let band = PIECE.div_ceil(width);
        parallel(y.chunks_mut(band * width).enumerate(), |(piece, lines)| {
            for (row, mut line) in (piece * band..).zip(lines.chunks_exact_mut(width)) {
                for &(part, length) in &parts {
                    let target;
                    (target, line) = line.split_at_mut(length);
                    if length == 1 {
                        target[0] = part[row]
                    } else {
                        target.copy_from_slice(&part[row * length..][..length])
                    }
                }
            }
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axis: -1 }, [1, 2, 0, 3].map(|width| Sample::floats([2, width])))]
    }
}

#[bprop("Concat", complex)]
fn concat(xs: Vec<Node>, axis: i64, dout: Node) -> Result<Grads> {
    let position = dout.shape().axis(axis)?;
    let size_splits = xs.iter().map(|x| x.shape()[position] as i64).collect();
    Ok(Grads { xs: SplitV { size_splits, split_dim: axis, num_split: xs.len() }.call(dout).into() })
}

/// Cuts `x` along an axis into parts of the given extents.
#[primitive(inputs(x), outputs(ys..), linear(x), methods())]
pub struct SplitV {
    /// The extent of each part. They add up to that of the axis; one may be -1, and takes the rest.
    pub size_splits: Vec<i64>,
    /// The axis, which may be negative.
    pub split_dim: i64,
    /// The number of parts.
    pub num_split: usize,
}

#[forward]
impl SplitV {
    fn view(&self, x: View) -> Result<Vec<View>> {
        let (sizes, axis) = (&self.size_splits, x.shape().axis(self.split_dim)?);
        ensure!(
            sizes.len() == self.num_split && self.num_split > 0,
            Value,
            "{sizes:?} are not {} parts, one or more",
            self.num_split
        );
        let open = sizes.iter().filter(|&&size| size == -1).count();
        let rest = x.shape()[axis] as i128 - sizes.iter().map(|&size| i128::from(size.max(0))).sum::<i128>();
        let fits = sizes.iter().all(|&size| size >= -1) && (open == 1 && rest >= 0 || open == 0 && rest == 0);
        ensure!(fits, Value, "{sizes:?} do not add up to axis {axis} of shape {:?}", x.shape());
        let mut end = 0;
        let part = |&size: &i64| {
            let count = if size == -1 { rest as usize } else { size as usize };
            end += count;
            x.slice(axis, end - count, count, 1)
        };
        sizes.iter().map(part).collect()
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { size_splits: vec![1, -1], split_dim: 1, num_split: 2 }, Sample::floats([2, 3]))]
    }
}

#[bprop("SplitV", complex)]
fn split_v(split_dim: i64, dout: Many<Node>) -> Grads {
    Grads { x: Concat { axis: split_dim }.call(dout) }
}
