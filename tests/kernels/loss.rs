//! The losses that have kernels against their formulas.

use bprop::prelude::*;

use crate::twins::assert_twins;

const SHAPES: [[usize; 2]; 3] = [[3001, 11], [71, 517], [9, 4099]];

#[test]
fn sparse_cross_entropy_matches_its_formula() {
    for [rows, classes] in SHAPES {
        let labels = Tensor::from_vec([rows], (0..rows).map(|row| (row * 7 % classes) as i64).collect());
        let twin = |t: &[Tensor]| -t[0].log_softmax(1).gather_elements(labels.expand_dims(1), 1).sum() / rows as f64;
        assert_twins(|t| t[0].cross_entropy(&labels), twin, &[Sample::floats([rows, classes]).cast(DType::F32)]);
    }
}

#[test]
fn dense_cross_entropy_matches_its_formula() {
    for shape in SHAPES {
        let twin = |t: &[Tensor]| -(&t[1] * t[0].log_softmax(1)).sum_over(1);
        let inputs = [Sample::floats(shape), Sample::within(shape, 0.0..1.0)];
        assert_twins(|t| t[0].softmax_cross_entropy(&t[1]).0, twin, &inputs);
    }
}

#[test]
fn binary_cross_entropy_matches_its_formula() {
    let twin = |t: &[Tensor]| -(&t[1] * (&t[0] + 1e-12).log() + (1.0 - &t[1]) * (1.0 - &t[0] + 1e-12).log());
    let loss = BinaryCrossEntropy { reduction: LossReduction::None };
    assert_twins(|t| loss.call((&t[0], &t[1])), twin, &[[30_011]; 2].map(|shape| Sample::within(shape, 0.0..1.0)));
}
