//! The gradient of what all the trips of a loop share, which is a sum over them.

use crate::engine::batch::{MoveAxis, reshaped};
use crate::plan::{Block, Reg, Statement, thin_contraction};
use crate::util::CollectCold;
use crate::{Primitive, Result, Tensor};

/// The terms of one trip.
#[derive(Default)]
pub(super) struct Terms<'a> {
    /// Each is added to the sum on its own, so that a row of a table is added in place.
    pub(super) added: Vec<Reg>,
    /// Thin products, whose factors are stacked to make one deep product after the loop.
    pub(super) products: Vec<&'a Statement>,
}

/// The terms of each of `gradients`. Products stay among the others unless the loop `can_stack` their factors.
pub(super) fn terms<'a>(both: &'a Block, gradients: &[Reg], can_stack: bool) -> Vec<Terms<'a>> {
    let mut uses = vec![0u32; both.register_count()];
    both.statements.iter().flat_map(|one| &one.inputs).chain(&both.outputs).for_each(|&reg| uses[reg as usize] += 1);
    let of_one = |&gradient: &Reg| {
        let (mut terms, mut pending) = (Terms::default(), vec![gradient]);
        while let Some(term) = pending.pop() {
            match both.maker(term).filter(|_| uses[term as usize] == 1) {
                Some(sum) if sum.call.is_plain_sum() => pending.extend(sum.inputs.iter().rev()),
                Some(product) if can_stack && thin_contraction(&product.call).is_some() => terms.products.push(product),
                _ => terms.added.push(term),
            }
        }
        terms
    };
    gradients.iter().map(of_one).collect_cold()
}

/// The sum of a product over all trips, from the stacks of its two factors.
pub(super) fn deep_product(Statement { call, origin, .. }: &Statement, stacks: &[Tensor]) -> Result<Tensor> {
    let axes = thin_contraction(call).unwrap_or_default();
    let [a, b] = [0, 1].map(|side| {
        let (stack, row, axis) = (&stacks[side], &call.inputs[side].shape, axes[side]);
        let moved = if axis == 0 { stack.clone() } else { MoveAxis { from: 0, to: axis as i64 }.call(stack) };
        reshaped(&moved, &row.with(axis, row[axis] * crate::Operand::shape(stack)[0]))
    });
    Ok(super::body::again(call, &[&a.checked()?, &b.checked()?], origin.caller)?.swap_remove(0))
}
