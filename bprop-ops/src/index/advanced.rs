//! Reading and writing with several index tensors and masks, as NumPy does.

use bprop::kernel::Updated;

use super::places::{Layout, Places, sources};
use super::rows::{NOWHERE, Rows, mark_last};
use crate::batching::{Larger, numbers, stack_of};
use crate::checks::require_broadcasts;
use crate::compute::scratch::filled;
use crate::prelude::*;
use crate::shape::route::stretched;

/// `x`, of any dtype, read at the positions that one or more index tensors hold, which broadcast together.
///
/// An integer tensor indexes one axis, and a negative index counts from the end. A bool tensor covers as many axes as
/// it has, and stands for the coordinates of its true entries. The axes of the indices take the place of the indexed
/// ones if those are adjacent, and otherwise come first. The shape counts as one that depends on the data. In Rust,
/// `x.index(&indices)` avoids that unless there is a mask.
#[primitive(inputs(x, indices..), no_grad(indices), linear(x), name = "Index", methods())]
pub struct AdvancedIndex {
    /// The first axis of each index tensor, in ascending order. Without it they follow each other from axis 0.
    #[default(None)]
    pub axes: Option<Vec<i64>>,
}

/// Axes and indices, with the shape that they read.
type Picks = (Option<Vec<i64>>, Vec<Tensor>, Vec<usize>);

/// For a table of shape `[2, 3, 2]`: adjacent axes, axes that lie apart, and a mask.
fn sample_indices() -> [Picks; 3] {
    let repeating = || Tensor::from([1i64, -1, 0]);
    [
        (Some(vec![1]), vec![Tensor::from([2i32, 0, 2])], vec![2, 3, 2]),
        (Some(vec![0, -1]), vec![repeating(), repeating()], vec![3, 3]),
        (None, vec![Tensor::from([false, true])], vec![1, 3, 2]),
    ]
}

#[forward]
impl AdvancedIndex {
    fn infer(&self, x: &Abstract, indices: Vec<Tensor>) -> Result<Abstract> {
        Places::shape(x.shape(), &indices, &self.axes).map(|shape| x.with_shape(shape))
    }

    fn kernel<T: Element>(&self, x: In<T>, indices: Vec<Tensor>, mut y: Unfilled<T>) -> Result<()> {
        Places::new(x.shape(), &indices, &self.axes).map(|places| places.rows().gather(&x, &mut y))
    }

    fn samples() -> Vec<Sample> {
        sample_indices().sampled(|(axes, indices, _)| Sample::new(Self { axes }, (Sample::floats([2, 3, 2]), indices)))
    }
}

#[bprop("AdvancedIndex", complex)]
fn index(x: Node, indices: Vec<Node>, axes: Option<Vec<i64>>, dout: Node) -> Grads {
    Grads { x: IndexPut { axes, accumulate: true }.call((x.out_zeros(), indices, dout)) }
}

/// `Index` on the first axes, with a shape that needs no data if there is no mask.
#[track_caller]
pub(crate) fn indexed<V: Operand>(x: &V, indices: &[V]) -> V {
    let shape = || {
        let metas = indices.iter().map(V::meta).collect::<Result<Vec<_>>>()?;
        Layout::new(x.meta()?.shape(), &metas, &None)?.known_shape(&metas)
    };
    match shape() {
        Ok(Some(shape)) => IndexTo { axes: None, accumulate: true, shape: shape.to_vec() }.call((x, indices)),
        _ => AdvancedIndex::default().call((x, indices)),
    }
}

/// `x`, of any dtype, with `values` at the places that `Index` would read. They broadcast to the shape of that result.
///
/// Of several values that replace one element the last wins, and the others get a gradient of 0.
#[primitive(
    inputs(x, indices.., values),
    no_grad(indices),
    linear(x, values),
    batch(with = put_for_each),
    methods(index_put(), index_put_add(accumulate = true))
)]
pub struct IndexPut {
    /// As in `Index`.
    #[default(None)]
    pub axes: Option<Vec<i64>>,
    /// Whether the values, which are then no bools, are added, at a repeated place too.
    #[default(false)]
    pub accumulate: bool,
}

/// Refuses what can be told from the shapes. With a mask, the kernel has to look at `values` again.
fn require_fit(table: &Abstract, indices: &[Abstract], axes: &Option<Vec<i64>>, values: &Shape) -> Result<()> {
    let picked = Layout::new(table.shape(), indices, axes)?.known_shape(indices)?;
    picked.map_or(Ok(()), |picked| require_broadcasts("values", values, &picked))
}

#[forward]
impl IndexPut {
    fn infer(&self, x: &Abstract, indices: &[Abstract], values: &Abstract) -> Result<Abstract> {
        ensure!(!self.accumulate || x.dtype() != DType::Bool, Type, "cannot accumulate bools");
        require_fit(x, indices, &self.axes, values.shape()).map(|()| x.clone())
    }

    fn kernel<T: Element>(&self, x: Updated<T>, indices: Vec<Tensor>, values: In<T>, mut y: Unfilled<T>) -> Result<()> {
        let places = Places::new(x.shape(), &indices, &self.axes)?;
        require_broadcasts("values", values.shape(), &places.shape)?;
        x.copy_to(&mut y)?;
        if places.shape.size() > 0 {
            let (rows, values) = (places.rows(), stretched(&values, &places.shape));
            if self.accumulate { rows.add_elements(&values, &mut y) } else { rows.assign(&values, &mut y) }
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample = |((axes, indices, picked), accumulate): (Picks, bool)| {
            let inputs = (Sample::floats([2, 3, 2]), indices, Sample::floats(&picked[1..]));
            Sample::new(Self { axes, accumulate }, inputs)
        };
        sample_indices().into_iter().zip([false, true, false]).map(sample).collect()
    }
}

#[bprop("IndexPut", complex)]
fn index_put(primitive: IndexPut, indices: Vec<Node>, values: Node, dout: Node) -> Grads {
    let IndexPut { axes, accumulate } = primitive.clone();
    let x = if accumulate { dout } else { primitive.call((dout, &indices, 0.0)) };
    Grads { x, values: IndexTo { axes, accumulate, shape: values.shape().to_vec() }.call((dout, indices)) }
}

/// What `Index` reads, summed down to a given shape: the gradient that `IndexPut` sends to its values.
#[primitive(inputs(x, indices..), no_grad(indices), linear(x), batch(with = read_for_each), methods())]
struct IndexTo {
    /// As in `Index`.
    axes: Option<Vec<i64>>,
    /// Whether a place that is named again later is read too, and does not give 0.
    accumulate: bool,
    /// The shape of the result.
    shape: Vec<usize>,
}

impl IndexTo {
    /// The places, and for each element that is read the element of the result, unless the two are in one order.
    #[inline(never)]
    fn places(&self, table: &Shape, indices: &[Tensor]) -> Result<(Places, Option<Vec<i64>>)> {
        let (mut places, shape) = (Places::new(table, indices, &self.axes)?, Shape::from(&self.shape));
        require_broadcasts("values", &shape, &places.shape)?;
        if !self.accumulate {
            let mut wins = filled(false, places.positions.len())?;
            mark_last(&places.positions, places.row_count(), &mut wins);
            places.positions.iter_mut().zip(wins).filter(|pair| !pair.1).for_each(|(place, _)| *place = NOWHERE);
        }
        let targets = (shape.size() != places.shape.size()).then(|| sources(&shape, &places.shape)).transpose()?;
        Ok((places, targets))
    }
}

#[forward]
impl IndexTo {
    fn infer(&self, x: &Abstract, indices: &[Abstract]) -> Result<Abstract> {
        require_fit(x, indices, &self.axes, &Shape::from(&self.shape)).map(|()| x.with_shape(&self.shape))
    }

    fn kernel<T: Element>(&self, x: In<T>, indices: Vec<Tensor>, mut y: Unfilled<T>) -> Result<()> {
        let (places, targets) = self.places(x.shape(), &indices)?;
        let Some(targets) = targets else {
            places.rows().gather(&x, &mut y);
            return Ok(());
        };
        ensure!(T::DTYPE != DType::Bool, Type, "cannot sum bools");
        let mut picked = filled(T::ZERO, targets.len())?;
        places.rows().gather(&x, &mut picked);
        y.fill(T::ZERO);
        Rows::leading(targets.into(), &[y.len()], 1).add_elements(&picked, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let [(axes, indices, _), ..] = sample_indices();
        vec![Sample::new(Self { axes, accumulate: false, shape: vec![2, 3, 1] }, (Sample::floats([2, 3, 2]), indices))]
    }
}

#[bprop("IndexTo", complex)]
fn index_to(x: Node, indices: Vec<Node>, axes: Option<Vec<i64>>, accumulate: bool, dout: Node) -> Grads {
    Grads { x: IndexPut { axes, accumulate }.call((x.out_zeros(), indices, dout)) }
}

/// Integer indices for a stack of tables, with the number of the example before them.
struct Stacked {
    axes: Option<Vec<i64>>,
    indices: Vec<Tensor>,
    /// The axes of the stack of what each example reads, in the order in which the larger call has them.
    order: Vec<usize>,
}

impl Stacked {
    fn new(x: &Batched, indices: &[Batched], axes: &Option<Vec<i64>>) -> Option<Self> {
        let metas: Vec<_> = indices.iter().map(|index| Abstract::new(index.stacked().dtype(), index.shape())).collect();
        let layout = Layout::new(&x.shape(), &metas, axes).ok()?;
        let (rank, lead) = (layout.known_shape(&metas).ok()??.len(), layout.lead);
        let common = metas.iter().map(Abstract::rank).max()?;
        let aligned = indices.iter().map(|index| index.aligned(common));
        Some(Self {
            axes: Some([0].into_iter().chain(layout.firsts.iter().map(|&first| first as i64 + 1)).collect()),
            indices: [numbers(x.count(), common)].into_iter().chain(aligned).collect(),
            order: (0..1).chain(lead + 1..=lead + common).chain(1..=lead).chain(lead + common + 1..=rank).collect(),
        })
    }

    /// The shape of a stack of `count` values, with all the axes of what is read.
    fn padded(&self, count: usize, values: &[usize]) -> Vec<usize> {
        stack_of(count, &[&vec![1; self.order.len() - 1 - values.len()], values].concat())
    }
}

fn put_for_each(primitive: &IndexPut, inputs: &[Batched]) -> Larger {
    let [x, indices @ .., values] = inputs else { return None };
    let stack = Stacked::new(x, indices, &primitive.axes)?;
    let values = values.stacked().reshape(stack.padded(x.count(), &values.shape())).transpose(&stack.order);
    Some(vec![IndexPut { axes: stack.axes, accumulate: primitive.accumulate }.call((
        x.stacked(),
        stack.indices,
        values,
    ))])
}

fn read_for_each(primitive: &IndexTo, inputs: &[Batched]) -> Larger {
    let (x, indices) = inputs.split_first()?;
    let stack = Stacked::new(x, indices, &primitive.axes)?;
    let (padded, mut back) = (stack.padded(x.count(), &primitive.shape), stack.order.clone());
    stack.order.iter().enumerate().for_each(|(at, &axis)| back[axis] = at);
    let shape = stack.order.iter().map(|&axis| padded[axis]).collect();
    let larger = IndexTo { axes: stack.axes, accumulate: primitive.accumulate, shape };
    Some(vec![larger.call::<Tensor>((x.stacked(), stack.indices)).transpose(back)])
}
