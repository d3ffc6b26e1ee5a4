//! The steps of recurrent layers, over slices in the order of time, then example, then unit.
//!
//! Examples are independent, so each task takes some through all the steps, and no thread waits for another.

use bprop_core::kernel::{parallel, vectorize};
use bprop_core::{Attribute, Real, Result};

use super::panels::Panels;
use super::product::Mode;
use super::scratch::{scratch, with_scratch};
use super::views::matrix;

/// The fewest examples that repay reading all the weights at each step.
const FEWEST_ROWS: usize = 12;
const MOST_TASKS: usize = 16;

/// The kinds of recurrent layer.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cell {
    /// Its memory is `c`. It saves `i`, `f`, `g`, `o` and `c`.
    Lstm,
    /// Its memory is the constant bias of the third block. It saves `r`, `z`, the candidate, and what `r` multiplies.
    Gru,
}

impl Cell {
    /// The blocks of the weights. A step saves one more.
    pub(crate) fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }
}

/// A layer with at least one example and one unit. `weights` is `[gates * units, units]`, and the first hidden state
/// and memory are `[batch, units]`.
pub(crate) struct Layer<'a, T> {
    pub(crate) cell: Cell,
    pub(crate) units: usize,
    pub(crate) weights: &'a [T],
    pub(crate) hidden: &'a [T],
    pub(crate) memory: &'a [T],
}

impl<T: Real> Layer<'_, T> {
    fn batch(&self) -> usize {
        self.hidden.len() / self.units
    }

    fn rows_a_task(&self) -> usize {
        self.batch().div_ceil(1 << (self.batch() / FEWEST_ROWS).clamp(1, MOST_TASKS).ilog2())
    }

    /// For each task, its rows at each step. A row has `blocks` blocks of units.
    fn shares<'a>(&self, all: &'a mut [T], blocks: usize) -> Vec<Vec<&'a mut [T]>> {
        let (width, rows) = (blocks * self.units, self.rows_a_task());
        let mut shares: Vec<Vec<_>> = (0..self.batch().div_ceil(rows)).map(|_| Vec::new()).collect();
        for step in all.chunks_mut(self.batch() * width) {
            shares.iter_mut().zip(step.chunks_mut(rows * width)).for_each(|(share, rows)| share.push(rows));
        }
        shares
    }

    /// From what the inputs add to the `gates`, writes each hidden state, what each step saves, and the last memory.
    #[inline(never)]
    pub(crate) fn forward(&self, gates: &[T], states: &mut [T], saved: &mut [T], memory: &mut [T]) -> Result<()> {
        let (units, blocks, rows) = (self.units, self.cell.gates(), self.rows_a_task());
        let weights = Panels::new(matrix(self.weights, (blocks * units, units), units).t())?;
        memory.copy_from_slice(self.memory);
        let steps = self.shares(states, 1).into_iter().zip(self.shares(saved, blocks + 1));
        parallel(steps.zip(memory.chunks_mut(rows * units)).enumerate(), |(task, ((states, saved), memory))| {
            let mut before = &self.hidden[task * rows * units..][..memory.len()];
            for (step, (state, saved)) in states.into_iter().zip(saved).enumerate() {
                let pitch = (blocks + 1) * units;
                weights.multiply(saved, pitch, matrix(before, (memory.len() / units, units), units), Mode::Overwrite);
                for (row, saved) in saved.chunks_exact_mut(pitch).enumerate() {
                    let (own, first) = (row * units..(row + 1) * units, step * self.batch() + task * rows + row);
                    let (state, memory) = (&mut state[own.clone()], &mut memory[own.clone()]);
                    advance(self.cell, saved, &gates[first * blocks * units..], &before[own], state, memory);
                }
                before = state;
            }
        });
        Ok(())
    }

    /// Writes the gradients of the gates and of the first hidden state. `dmemory` goes from that of the last memory to
    /// that of the first.
    #[inline(never)]
    pub(crate) fn backward(
        &self,
        [states, saved, dstates]: [&[T]; 3],
        dsaved: Option<&[T]>,
        [dgates, dhidden, dmemory]: [&mut [T]; 3],
    ) -> Result<()> {
        let (units, batch, rows) = (self.units, self.batch(), self.rows_a_task());
        let (width, pitch) = (self.cell.gates() * units, (self.cell.gates() + 1) * units);
        let weights = Panels::new(matrix(self.weights, (width, units), units))?;
        let zeros = scratch(T::ZERO, pitch);
        dhidden.fill(T::ZERO);
        let carried = dhidden.chunks_mut(rows * units).zip(dmemory.chunks_mut(rows * units));
        let tasks = self.shares(dgates, self.cell.gates()).into_iter().zip(carried);
        parallel(tasks.enumerate(), |(task, (dgates, (dhidden, dmemory)))| {
            let count = dhidden.len() / units;
            with_scratch(count * width, |dproducts: &mut [T]| {
                for (step, dgates) in dgates.into_iter().enumerate().rev() {
                    for row in 0..count {
                        let (own, at) = (row * units..(row + 1) * units, step * batch + task * rows + row);
                        let before = match (self.cell, at.checked_sub(batch)) {
                            (Cell::Lstm, Some(earlier)) => &saved[earlier * pitch + width..],
                            (Cell::Lstm, None) => &self.memory[at * units..],
                            (Cell::Gru, Some(earlier)) => &states[earlier * units..],
                            (Cell::Gru, None) => &self.hidden[at * units..],
                        };
                        let dsaved = dsaved.map_or(&zeros[..], |all| &all[at * pitch..]);
                        let known = [&saved[at * pitch..], before, &dstates[at * units..], dsaved];
                        let [dgates, dproducts] =
                            [&mut *dgates, &mut *dproducts].map(|all| &mut all[row * width..][..width]);
                        retreat(self.cell, known, dgates, dproducts, &mut dhidden[own.clone()], &mut dmemory[own]);
                    }
                    let (factor, mode) = match self.cell {
                        Cell::Lstm => (&*dgates, Mode::Overwrite),
                        Cell::Gru => (&*dproducts, Mode::Accumulate),
                    };
                    weights.multiply(dhidden, units, matrix(factor, (count, width), width), mode);
                }
            });
        });
        Ok(())
    }
}

/// Replaces each element of `out` by a function of it and of those of the `inputs`, which may be longer.
#[inline(always)]
fn update<T: Real, const N: usize>(out: &mut [T], mut inputs: [&[T]; N], function: impl Fn(T, [T; N]) -> T) {
    for input in &mut inputs {
        *input = &input[..out.len()];
    }
    for (at, own) in out.iter_mut().enumerate() {
        let mut elements = [T::ZERO; N];
        for (element, input) in elements.iter_mut().zip(inputs) {
            // SAFETY: each input has the length of `out`.
            *element = unsafe { *input.get_unchecked(at) };
        }
        *own = function(*own, elements);
    }
}

/// Adds `inputs` to the gates and opens them. One copy of each loop serves all gates.
#[inline(never)]
fn open<T: Real>(gates: &mut [T], inputs: &[T], is_tanh: bool) {
    vectorize(
        #[inline(always)]
        || match is_tanh {
            true => update(
                gates,
                [inputs],
                #[inline(always)]
                |gate, [input]| (gate + input).tanh(),
            ),
            false => update(
                gates,
                [inputs],
                #[inline(always)]
                |gate, [input]| (gate + input).sigmoid(),
            ),
        },
    );
}

/// `tanh` of each element.
fn squash<T: Real>(x: &[T], y: &mut [T]) {
    y.fill(T::ZERO);
    open(y, x, true);
}

fn blocks<T, const N: usize>(all: &mut [T], units: usize) -> [&mut [T]; N] {
    let mut blocks = all.chunks_exact_mut(units);
    std::array::from_fn(|_| blocks.next().unwrap_or_default())
}

/// One step of one example. `saved` starts with the products of the state `before`.
#[inline(never)]
fn advance<T: Real>(cell: Cell, saved: &mut [T], inputs: &[T], before: &[T], state: &mut [T], memory: &mut [T]) {
    let units = state.len();
    open(&mut saved[..2 * units], inputs, false);
    if cell == Cell::Gru {
        let [r, z, candidate, gated] = blocks(saved, units);
        update(gated, [candidate, memory], |_, [product, bias]| product + bias);
        update(candidate, [r, gated], |_, [r, gated]| r * gated);
        open(candidate, &inputs[2 * units..], true);
        return update(state, [z, candidate, before], |_, [z, new, old]| (T::ONE - z) * new + z * old);
    }
    let [i, f, g, o, c] = blocks(saved, units);
    open(g, &inputs[2 * units..], true);
    open(o, &inputs[3 * units..], false);
    update(memory, [i, f, g], |c, [i, f, g]| f * c + i * g);
    c.copy_from_slice(memory);
    squash(c, state);
    update(state, [o], |squashed, [o]| o * squashed);
}

/// The same step backward, but for the product with the weights. For an LSTM, `before` is the earlier memory.
#[inline(never)]
fn retreat<T: Real>(
    cell: Cell,
    [saved, before, dstate, dsaved]: [&[T]; 4],
    dgates: &mut [T],
    dproducts: &mut [T],
    dh: &mut [T],
    dmemory: &mut [T],
) {
    let (units, one) = (dh.len(), T::ONE);
    let (block, own) = (|at: usize| &saved[at * units..], |at: usize| &dsaved[at * units..]);
    update(dh, [dstate], |later, [own]| later + own);
    if cell == Cell::Gru {
        let ([r, z, new, gated], [dr, dz, dnew]) = ([0, 1, 2, 3].map(block), blocks(dgates, units));
        update(dnew, [dh, z, new, own(2)], |_, [dh, z, new, own]| (dh * (one - z) + own) * (one - new * new));
        update(dz, [dh, z, new, before, own(1)], |_, [dh, z, new, old, own]| {
            (dh * (old - new) + own) * (z * (one - z))
        });
        through_sigmoid(dr, [dnew, gated, own(0), r]);
        update(dh, [z], |dh, [z]| dh * z);
        dproducts.copy_from_slice(dgates);
        update(&mut dproducts[2 * units..], [r, own(3)], |dnew, [r, own]| dnew * r + own);
        return update(dmemory, [&dproducts[2 * units..]], |sum, [dgated]| sum + dgated);
    }
    let ([i, f, g, o, c], [di, df, dg, d_o]) = ([0, 1, 2, 3, 4].map(block), blocks(dgates, units));
    squash(c, dg);
    update(dmemory, [dh, o, dg, own(4)], |dc, [dh, o, squashed, own]| dc + own + dh * o * (one - squashed * squashed));
    through_sigmoid(d_o, [dh, dg, own(3), o]);
    through_sigmoid(di, [dmemory, g, own(0), i]);
    through_sigmoid(df, [dmemory, before, own(1), f]);
    update(dg, [dmemory, i, g, own(2)], |_, [dc, i, g, own]| (dc * i + own) * (one - g * g));
    update(dmemory, [f], |dc, [f]| dc * f);
}

/// The gradient before a gate's sigmoid, where that of the gate is `a * b + own`.
#[inline(never)]
fn through_sigmoid<T: Real>(dgate: &mut [T], inputs: [&[T]; 4]) {
    update(dgate, inputs, |_, [a, b, own, gate]| (a * b + own) * (gate * (T::ONE - gate)));
}
