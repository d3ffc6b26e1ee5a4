//! A right-hand matrix that is laid out once for many products.

use bprop_core::kernel::{Scratch, parallel};
use bprop_core::{Real, Result};
use ndarray::ArrayView2;

use super::product::{Mode, PANEL, serial_product};
use super::scratch::scratch;
use super::split::task_count;
use super::views::{Disjoint, matrix};

/// The columns of a matrix that is not empty, in narrow row-major strips that a product reads in place.
pub(super) struct Panels<T> {
    strips: Scratch<T>,
    rows: usize,
}

impl<T: Real> Panels<T> {
    #[inline(never)]
    pub(super) fn new(b: ArrayView2<T>) -> Result<Self> {
        let (mut strips, rows) = (scratch(T::ZERO, b.len()), b.nrows());
        for (panel, strip) in strips.chunks_mut(rows * PANEL).enumerate() {
            let width = strip.len() / rows;
            for (row, line) in strip.chunks_exact_mut(width).enumerate() {
                line.iter_mut().zip(panel * PANEL..).for_each(|(entry, column)| *entry = b[(row, column)]);
            }
        }
        Ok(Self { strips, rows })
    }

    /// Computes `a` times this matrix into the first columns of `c`, whose rows start `pitch` apart.
    #[inline(never)]
    pub(super) fn multiply(&self, c: &mut [T], pitch: usize, a: ArrayView2<T>, mode: Mode<T>) {
        let (c, panels) = (Disjoint::new(c), self.strips.len().div_ceil(self.rows * PANEL));
        let each = panels.div_ceil(task_count(a.nrows().max(4) * self.strips.len(), panels));
        parallel(self.strips.chunks(each * self.rows * PANEL).enumerate(), |(task, strips)| {
            for (panel, strip) in (task * each..).zip(strips.chunks(self.rows * PANEL)) {
                let width = strip.len() / self.rows;
                assert!(panel * PANEL + width <= pitch);
                // SAFETY: each panel has its own columns.
                let c = unsafe { c.matrix(panel * PANEL, (a.nrows(), width), pitch) };
                serial_product(c, a, matrix(strip, (self.rows, width), width), mode);
            }
        });
    }
}
