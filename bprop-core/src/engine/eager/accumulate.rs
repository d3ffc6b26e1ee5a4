//! Adds two gradients, in place if nothing else holds one of them.

use crate::cpu::{parallel, vectorize};
use crate::engine::flow::StackAdd;
use crate::observer;
use crate::operand::context::without_overrides;
use crate::operand::{State, dispatch};
use crate::ops::{Add, RowTensorAdd};
use crate::primitive::{Erased, OpRef};
use crate::value::{Array, Layout};
use crate::{DType, Primitive, Real, Result, Tensor};

/// Elements in one piece of threaded work.
const PIECE: usize = 1 << 15;

#[inline]
pub(crate) fn add_gradients(mut a: Tensor, mut b: Tensor) -> Result<Tensor> {
    if add_into(&mut a, &b) {
        Ok(a)
    } else if add_into(&mut b, &a) {
        Ok(b)
    } else if b.holds_rows() {
        add_rows(a, b)
    } else if a.holds_rows() {
        add_rows(b, a)
    } else {
        let is_stack = a.known_meta().is_some_and(|meta| meta.layout == Layout::Stack);
        let primitive: &dyn Erased = if is_stack { &StackAdd } else { &Add };
        let add = || dispatch(OpRef { primitive, groups: &[1, 1] }, &[&a, &b], None, None);
        Ok(without_overrides(add)?.swap_remove(0))
    }
}

#[cold]
fn add_rows(mut sum: Tensor, rows: Tensor) -> Result<Tensor> {
    if sum.is_symbolic_zero() {
        return Ok(rows);
    }
    match (sum.plain_mut().filter(|sum| !sum.meta().is_row_sparse()), rows.state()) {
        (Some(dense), State::Concrete(rows)) if *dense.meta() == rows.meta().without_rows() => {
            dense.add_scaled(rows, 1.0).map(|()| sum)
        }
        _ => without_overrides(|| RowTensorAdd.call::<Tensor>((&sum, &rows))).checked(),
    }
}

#[inline]
fn add_into(sum: &mut Tensor, other: &Tensor) -> bool {
    let (Some(sum), State::Concrete(other)) = (sum.plain_mut(), other.state()) else { return false };
    sum.meta() == other.meta()
        && match sum.meta().dtype {
            DType::F32 => add_elements::<f32>(sum, other),
            DType::F64 => add_elements::<f64>(sum, other),
            DType::C64 | DType::C128 | DType::F16 | DType::BF16 => None,
            DType::I32 | DType::I64 | DType::Bool | DType::U8 | DType::I8 => None,
        }
        .is_some()
}

#[inline]
fn add_elements<T: Real>(sum: &mut Array, other: &Array) -> Option<()> {
    let (other, sum) = (other.as_slice::<T>()?, sum.as_exclusive_slice::<T>()?);
    let _span = observer::span(&["Add"], || 3 * size_of_val(other) as u64);
    let add = |(sum, other): (&mut [T], &[T])| {
        vectorize(
            #[inline(always)]
            || sum.iter_mut().zip(other).for_each(|(sum, &other)| *sum += other),
        );
    };
    if sum.len() < 2 * PIECE {
        add((sum, other))
    } else {
        parallel(sum.chunks_mut(PIECE).zip(other.chunks(PIECE)), add)
    }
    Some(())
}
