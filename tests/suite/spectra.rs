//! The Fourier transforms, at sizes that cross their bands and threads.

#![cfg(feature = "fft")]

#[allow(dead_code)]
#[path = "../../examples/phase_retrieval.rs"]
mod phase_retrieval;

use std::f64::consts::TAU;

use bprop::v2::prelude::*;

use crate::complex::noise;
use crate::support::*;

/// The transform along an axis, as a product with its matrix.
fn direct(x: &Tensor, axis: i64) -> Tensor {
    let x = x.move_axis(axis, -1);
    let n = x.shape()[x.rank() - 1];
    let angles =
        Tensor::from_vec([n, n], (0..n * n).map(|at| -TAU * (at / n * (at % n) % n) as f64 / n as f64).collect());
    x.matmul(scalar(1.0).polar(angles)).move_axis(-1, axis)
}

#[test]
fn any_lengths_and_axes_agree_with_the_definition() {
    let shapes: [(&[usize], &[i64]); 5] =
        [(&[131], &[0]), (&[37, 43], &[0]), (&[5, 18, 17], &[2, 1]), (&[6, 3, 40], &[0, 2]), (&[2, 70, 64], &[1, 2])];
    for (seed, (shape, axes)) in (0..).zip(shapes) {
        let (x, close) =
            (noise(seed, shape), |a: Tensor, b: &Tensor| (a - b).abs().max().item::<f64>().unwrap() < 1e-10);
        let expected = axes.iter().fold(x.clone(), |x, &axis| direct(&x, axis));
        assert!(close(x.fft_over(axes), &expected), "{shape:?}");
        assert!(close(expected.ifft_over(axes), &x), "{shape:?}");
        let single = expected.cast(DType::C64).ifft_over(axes).cast(DType::C128);
        assert!((single - &x).abs().max().item::<f64>().unwrap() < 1e-5, "{shape:?}");

        let (last, real) = (axes[axes.len() - 1], x.real());
        let half = real.rfft_over(axes);
        assert!(close(real.fft_over(axes).narrow(last, 0, shape[last as usize] / 2 + 1), &half), "{shape:?}");
        let s = Some(axes.iter().map(|&axis| shape[axis as usize] as i64).collect());
        assert!(close(IRFFTN { s, dim: Some(axes.into()), norm: None }.call(half), &real), "{shape:?}");
    }
}

#[test]
fn the_example_recovers_the_phase() {
    let (picture, error) = phase_retrieval::recover(12, 150).unwrap();
    assert!(error < 0.01, "{error}");
    assert_eq!(picture.meta().unwrap().to_string(), "u8[12, 36]");
}
