//! The primitives that batching itself calls.

use super::looped::{list_of, listed};
use crate::cpu::parallel;
use crate::kernel::Summation;
use crate::kernel::arrays::Array;
use crate::ops::{BroadcastToExt, ReshapeExt};
use crate::util::CollectCold;
use crate::value::{Layout, with_element};
use crate::{
    Abstract, Node, Operand, Primitive, Result, Shape, Storable, Tensor, View, bprop, error, forward, primitive,
};

/// Elements in one piece of a threaded copy.
const PIECE: usize = 1 << 15;

/// The slices of `x` at distinct `rows` of its first axis, which has this `extent`. Row -1 is zeros.
pub(crate) fn picked(x: &Tensor, extent: usize, rows: Vec<i64>) -> Tensor {
    let mut places = vec![-1i64; extent];
    (0..).zip(&rows).filter(|(_, row)| **row >= 0).for_each(|(place, &row)| places[row as usize] = place);
    PickRows.call((x, Tensor::from(rows), Tensor::from(places)))
}

/// See [`picked`]. `places` says where each row of `x` goes.
#[primitive(inputs(x, rows, places), no_grad(rows, places), linear(x), methods())]
struct PickRows;

#[forward]
impl PickRows {
    fn infer(x: &Abstract, rows: &Abstract, _places: &Abstract) -> Abstract {
        if x.layout == Layout::Residual { x.clone() } else { x.with_shape(x.shape.with(0, rows.size())) }
    }

    fn array_kernel(x: &Array, rows: &Array, places: &Array) -> Result<Array> {
        let (meta, rows) = (Self::infer(x.meta(), rows.meta(), places.meta()), rows.to_contiguous()?);
        let rows = rows.as_slice::<i64>().ok_or_else(|| error!(Type, "`rows` must be i64"))?;
        if meta.layout == Layout::Residual {
            let all = listed(x)?;
            let pick = |&row: &i64| all.get(row as usize).cloned().ok_or_else(|| error!(General, "no such residual"));
            return list_of(rows.iter().map(pick).collect_cold::<Result<_>>()?);
        }
        let (x, mut y) = (x.to_contiguous()?, Array::unfilled(&meta)?);
        with_element!(meta.dtype, T => {
            copy_rows::<T>(x.as_slice().unwrap_or_default(), rows, y.as_exclusive_slice().unwrap_or_default());
        });
        Ok(y)
    }
}

fn copy_rows<T: Storable>(x: &[T], rows: &[i64], y: &mut [T]) {
    let Some(width) = y.len().checked_div(rows.len()).filter(|&width| width > 0) else { return };
    let band = PIECE.div_ceil(width);
    parallel(y.chunks_mut(band * width).zip(rows.chunks(band)), |(y, rows)| {
        if width == 1 {
            return y
                .iter_mut()
                .zip(rows)
                .for_each(|(y, &row)| *y = x.get(row as usize).copied().unwrap_or(T::default()));
        }
        for (y, &row) in y.chunks_exact_mut(width).zip(rows) {
            match usize::try_from(row) {
                Ok(row) => y.copy_from_slice(&x[row * width..][..width]),
                Err(_) => y.fill(T::default()),
            }
        }
    });
}

#[bprop("PickRows")]
fn pick_rows(rows: Node, places: Node, dout: Node) -> Grads {
    Grads { x: PickRows.call((dout, places, rows)) }
}

/// `x` with one axis in another place. Both may count from the end.
#[primitive(inputs(x), linear(x), methods())]
pub(crate) struct MoveAxis {
    pub(crate) from: i64,
    pub(crate) to: i64,
}

#[forward]
impl MoveAxis {
    fn view(&self, x: View) -> Result<View> {
        let (from, to) = (x.shape().axis(self.from)?, x.shape().axis(self.to)?);
        let mut order: Vec<usize> = (0..x.shape().len()).filter(|&axis| axis != from).collect_cold();
        order.insert(to, from);
        x.permute(&order)
    }
}

#[bprop("MoveAxis")]
fn move_axis(from: i64, to: i64, dout: Node) -> Grads {
    Grads { x: MoveAxis { from: to, to: from }.call(dout) }
}

/// The sum of `x` down to the extents `kept`, over `divisor`, in the given `shape`.
#[primitive(inputs(x), linear(x), methods())]
pub(super) struct SumOfEach {
    pub(super) kept: Vec<usize>,
    pub(super) shape: Vec<usize>,
    pub(super) divisor: f64,
}

#[forward]
impl SumOfEach {
    fn summation(&self, x: &Abstract) -> Summation {
        let axes: Vec<usize> = (0..x.rank()).filter(|&axis| x.shape[axis] != self.kept[axis]).collect_cold();
        Summation::new(axes, &self.shape).divided_by(self.divisor)
    }
}

#[bprop("SumOfEach")]
fn sum_of_each(x: Node, kept: Vec<usize>, divisor: f64, dout: Node) -> Grads {
    let share = if divisor == 1.0 { dout } else { dout / divisor };
    Grads { x: share.reshape(Shape::from(kept)).broadcast_to(x.shape()) }
}
