//! Runs a kernel on one example after another, on threads.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::cpu::parallel;
use crate::plan::Call;
use crate::util::{CollectCold, lock};
use crate::value::{Array, Layout, View};
use crate::{Abstract, Result, error};

/// The examples are shared out in at most this many pieces.
const MOST_PIECES: usize = 64;

/// The residuals of a batch.
struct Listed(Vec<Array>);

pub(super) fn list_of(residuals: Vec<Array>) -> Result<Array> {
    let list = Array::unfilled(&Abstract::residual())?;
    list.residual().into_iter().zip([Listed(residuals)]).for_each(|(slot, all)| _ = slot.set(std::sync::Arc::new(all)));
    Ok(list)
}

pub(super) fn listed(list: &Array) -> Result<&[Array]> {
    let found = list.residual().and_then(|slot| slot.get()?.downcast_ref::<Listed>());
    found.map(|all| &all.0[..]).ok_or_else(|| error!(Type, "{} is not that of a batch", list.meta()))
}

/// What a batch of `count` such values is. Row-sparse ones become dense.
pub(crate) fn of_batch(example: &Abstract, count: usize) -> Abstract {
    match example.layout {
        Layout::Residual => example.clone(),
        _ => example.with_shape(example.shape.inserting(0, count)),
    }
}

/// How the profile calls the loop around a primitive.
pub(super) fn label(name: &str) -> &'static str {
    static LABELS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let (label, mut labels) = (format!("{name} (looped)"), lock(&LABELS));
    labels.get(&*label).copied().unwrap_or_else(|| {
        let label = &*label.leak();
        labels.insert(label);
        label
    })
}

fn example(batch: &Array, index: usize) -> Result<Array> {
    if batch.meta().layout == Layout::Residual {
        return Ok(listed(batch)?[index].clone());
    }
    batch.viewed(View::index(&batch.view(), 0, index)?).ok_or_else(|| error!(General, "no example {index}"))
}

/// The outputs of `call` for `count` examples, of which each has its own part of the inputs that are `batched`.
pub(super) fn run(call: &Call, batched: &[bool], count: usize, inputs: &[&Array]) -> Result<Vec<Array>> {
    let prepared = |(&input, &is_batched): (&&Array, &bool)| match is_batched || input.meta().layout != Layout::Dense {
        true => Ok(input.clone()),
        false => input.to_contiguous(),
    };
    let inputs = inputs.iter().zip(batched).map(prepared).collect_cold::<Result<Vec<_>>>()?;
    let mut outputs =
        call.outputs.iter().map(|meta| Array::unfilled(&of_batch(meta, count))).collect_cold::<Result<Vec<_>>>()?;
    let one = |index: usize, residuals: &mut Vec<Array>| {
        let own =
            |(input, &is_batched): (&Array, &bool)| if is_batched { example(input, index) } else { Ok(input.clone()) };
        let operands = inputs.iter().zip(batched).map(own).collect_cold::<Result<Vec<_>>>()?;
        for (mut result, whole) in call.compute(&operands.iter().collect::<Vec<_>>())?.into_iter().zip(&outputs) {
            if result.meta().layout == Layout::Residual {
                residuals.push(result);
                continue;
            }
            if result.meta().is_row_sparse() {
                let dense = Array::zeros(result.meta().without_rows());
                let rows = std::mem::replace(&mut result, dense);
                result.add_scaled(&rows, 1.0)?;
            }
            // SAFETY: the result is dense, and this example's part of a fresh array has its dtype and size.
            unsafe { result.copy_to(whole.data().add(index * result.meta().bytes())) };
        }
        Ok(())
    };
    let piece = count.div_ceil(MOST_PIECES).max(1);
    let mut pieces: Vec<Result<Vec<Array>>> = vec![Ok(Vec::new()); count.div_ceil(piece)];
    parallel(pieces.iter_mut().zip((0..count).step_by(piece)), |(outcome, start)| {
        let mut residuals = Vec::new();
        *outcome =
            (start..count.min(start + piece)).try_for_each(|index| one(index, &mut residuals)).map(|()| residuals);
    });
    let residuals = pieces.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let each = residuals.len().checked_div(count).unwrap_or(1).max(1);
    for (at, list) in outputs.iter_mut().filter(|output| output.meta().layout == Layout::Residual).enumerate() {
        *list = list_of(residuals.iter().skip(at).step_by(each).cloned().collect_cold())?;
    }
    Ok(outputs)
}
