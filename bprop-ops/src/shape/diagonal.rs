//! Reading diagonals, and building tensors around them.

use super::route::{Route, Span, Steps, strides};
use crate::prelude::*;

/// One diagonal of the matrices that two axes of `x` span, without a copy.
///
/// Both axes are removed, and the diagonal, which may be empty, becomes the last axis.
#[primitive(inputs(x), linear(x), methods(diagonal(offset, dim1, dim2)))]
pub struct Diagonal {
    /// How far the position on `dim2` is ahead of that on `dim1`.
    #[default(0)]
    pub offset: i64,
    /// The axis of the rows, which may be negative.
    #[default(0)]
    pub dim1: i64,
    /// The axis of the columns, which may be negative.
    #[default(1)]
    pub dim2: i64,
}

/// A diagonal within a shape.
struct Course {
    /// The axes of the rows and of the columns, each with the first position on it.
    starts: [(usize, usize); 2],
    length: usize,
}

impl Course {
    fn new(shape: &Shape, offset: i64, dim1: i64, dim2: i64) -> Result<Self> {
        let axes = shape.axes(&[dim1, dim2])?;
        let start = |axis: usize, skipped: i64| (axis, shape[axis].min(skipped.max(0) as usize));
        let starts = [start(axes[0], offset.saturating_neg()), start(axes[1], offset)];
        let [rows, columns] = starts.map(|(axis, first)| shape[axis] - first);
        Ok(Self { starts, length: rows.min(columns) })
    }

    /// For each axis that the diagonal does not cross, its entry in `values`.
    fn others(&self, values: &[usize]) -> Vec<usize> {
        let is_other = |axis: &usize| self.starts.iter().all(|start| start.0 != *axis);
        (0..values.len()).filter(is_other).map(|axis| values[axis]).collect()
    }
}

#[forward]
impl Diagonal {
    fn view(&self, x: View) -> Result<View> {
        let Course { starts: [rows, columns], length } = Course::new(x.shape(), self.offset, self.dim1, self.dim2)?;
        x.slice(rows.0, rows.1, length, 1)?.slice(columns.0, columns.1, length, 1)?.diagonal(rows.0, columns.0)
    }

    fn samples() -> Vec<Sample> {
        [-1, 1, 5].sampled(|offset| Sample::new(Self { offset, dim1: -1, dim2: 0 }, Sample::floats([3, 2, 3])))
    }
}

#[bprop("Diagonal", complex)]
fn diagonal(x: Node, offset: i64, dim1: i64, dim2: i64, dout: Node) -> Grads {
    Grads { x: DiagonalGrad { shape: x.shape().to_vec(), offset, dim1, dim2 }.call(dout) }
}

/// The gradient of `Diagonal`: zeros, with the last axis of `dy` along one diagonal.
#[primitive(inputs(dy), linear(dy), batch(stack(dy), axes(dim1, dim2), shapes(shape)), methods())]
pub struct DiagonalGrad {
    /// The shape of the result.
    pub shape: Vec<usize>,
    /// How far the position on `dim2` is ahead of that on `dim1`.
    #[default(0)]
    pub offset: i64,
    /// The result's axis of the rows, which may be negative.
    #[default(0)]
    pub dim1: i64,
    /// The result's axis of the columns, which may be negative.
    #[default(1)]
    pub dim2: i64,
}

#[forward]
impl DiagonalGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        let course = Course::new(&Shape::from(&self.shape), self.offset, self.dim1, self.dim2)?;
        let expected = [course.others(&self.shape), vec![course.length]].concat();
        ensure!(*dy.shape() == expected, Value, "`dy` must have shape {expected:?}, not {:?}", dy.shape());
        Ok(dy.with_shape(&self.shape))
    }

    fn kernel<T: Element>(&self, dy: In<T>, mut y: Out<T>) -> Result<()> {
        self.route(dy.shape(), y.shape()).map(|route| route.copy(&dy, &mut y))
    }

    #[inline(never)]
    fn route(&self, dy: &Shape, y: &Shape) -> Result<Route> {
        let (course, target) = (Course::new(y, self.offset, self.dim1, self.dim2)?, strides(y));
        let start = course.starts.iter().map(|&(axis, first)| first * target[axis]).sum::<usize>() as isize;
        let step = course.starts.iter().map(|&(axis, _)| target[axis]).sum::<usize>() as isize;
        let steps = |stride| Steps::up_from(0).scaled(stride);
        let to: Vec<Steps> = course.others(&target).into_iter().map(steps).chain([Steps { start, step }]).collect();
        let axes = dy.iter().zip(strides(dy)).zip(to);
        Ok(Route::new(axes.map(|((&count, from), to)| vec![Span { count, from: steps(from), to }])))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![3, 2, 2], offset: -1, dim1: 0, dim2: 2 }, Sample::floats([2, 2]))]
    }
}

#[bprop("DiagonalGrad", complex)]
fn diagonal_grad(offset: i64, dim1: i64, dim2: i64, dout: Node) -> Grads {
    Grads { dy: dout.diagonal(offset, dim1, dim2) }
}

/// Zeros with the shape of `x` twice over, and `x` where both halves of a position agree.
///
/// A vector gives a diagonal matrix. Rank 0 is refused.
#[primitive(inputs(x), linear(x))]
pub struct Diag;

#[forward]
impl Diag {
    fn compose(x: Node) -> Result<Node> {
        ensure!(x.rank() > 0, Value, "`x` must have rank 1 or more, not 0");
        Ok(DiagonalGrad::new(vec![x.size(); 2]).call::<Node>(x.reshape([x.size()])).reshape(x.shape().repeat(2)))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 2]))]
    }
}

#[bprop("Diag", complex)]
fn diag(dout: Node) -> Grads {
    Grads { x: dout.diag_part() }
}

/// Undoes `Diag`: of a tensor whose shape has two equal halves, the entries where both halves of the position agree.
#[primitive(inputs(x), linear(x))]
pub struct DiagPart;

#[forward]
impl DiagPart {
    fn view(x: View) -> Result<View> {
        let (half, other) = x.shape().split_at(x.shape().len() / 2);
        ensure!(half == other && !half.is_empty(), Value, "shape {:?} does not have two equal halves", x.shape());
        x.reshape([half.iter().product(); 2])?.diagonal(0, 1)?.reshape(half)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2, 2, 2, 2]))]
    }
}

#[bprop("DiagPart", complex)]
fn diag_part(dout: Node) -> Grads {
    Grads { x: dout.diag() }
}
