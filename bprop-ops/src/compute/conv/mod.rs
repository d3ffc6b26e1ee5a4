//! Convolution and its two gradients, over contiguous NCDHW slices. Each routine overwrites its result, and panics
//! unless the slices have the lengths that the geometry gives.

mod depthwise;
mod geometry;
mod lanes;
mod patches;
mod shares;
#[cfg(test)]
mod tests;
mod unfolded;
mod winograd;

use bprop_core::Real;

pub(crate) use geometry::Geometry;
pub(crate) use lanes::{array, keep_loop_scalar};

/// The most partial sums that are added one by one.
const RUN: usize = 64;

/// Computes the cross-correlation `y` of the input `x` with the filter `w`.
#[inline(never)]
pub(crate) fn forward<T: Real>(geometry: &Geometry, y: &mut [T], x: &[T], w: &[T]) {
    if !geometry.has_terms(x, w, y) {
        y.fill(T::ZERO);
    } else if depthwise::pays(geometry) {
        depthwise::forward(geometry, y, x, w);
    } else if !(winograd::pays(geometry) && winograd::forward(geometry, y, x, w)) {
        unfolded::forward(geometry, y, x, w);
    }
}

/// Computes the gradient `dx` of the input, which is also the transposed convolution of `dy`.
#[inline(never)]
pub(crate) fn input_gradient<T: Real>(geometry: &Geometry, dx: &mut [T], dy: &[T], w: &[T]) {
    if !geometry.has_terms(dx, w, dy) {
        dx.fill(T::ZERO);
    } else if depthwise::pays(geometry) {
        depthwise::input_gradient(geometry, dx, dy, w);
    } else if !(winograd::pays(geometry) && winograd::input_gradient(geometry, dx, dy, w)) {
        unfolded::input_gradient(geometry, dx, dy, w);
    }
}

/// Computes the gradient `dw` of the filter.
#[inline(never)]
pub(crate) fn filter_gradient<T: Real>(geometry: &Geometry, dw: &mut [T], dy: &[T], x: &[T]) {
    if !geometry.has_terms(x, dw, dy) {
        dw.fill(T::ZERO);
    } else if depthwise::pays(geometry) {
        depthwise::filter_gradient(geometry, dw, dy, x);
    } else if !(winograd::pays(geometry) && winograd::filter_gradient(geometry, dw, dy, x)) {
        unfolded::filter_gradient(geometry, dw, dy, x);
    }
}
