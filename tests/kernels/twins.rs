//! Compares a function with a plainer twin, in its value and its gradients.

use bprop::prelude::*;

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.cast(DType::F64).to_vec().unwrap()
}

/// The twin runs in `f64`, and `function` in the dtype of the inputs.
#[track_caller]
pub fn assert_twins(function: impl Fn(&[Tensor]) -> Tensor, twin: impl Fn(&[Tensor]) -> Tensor, inputs: &[Tensor]) {
    let (dtype, wide) = (inputs[0].dtype(), inputs.iter().map(|input| input.cast(DType::F64)).collect());
    let (found, pullback) = vjp(|inputs: &Vec<Tensor>| function(inputs), &inputs.to_vec()).unwrap();
    let (expected, twin_pullback) = vjp(|inputs: &Vec<Tensor>| twin(inputs), &wide).unwrap();
    let dout = Sample::floats(expected.shape()).cast(dtype);
    let gradients =
        pullback.apply(&dout).unwrap().into_iter().zip(twin_pullback.apply(&dout.cast(DType::F64)).unwrap());
    let tolerance = if dtype == DType::F32 { 1e-5 } else { 1e-11 };
    for (number, (found, expected)) in [(found, expected)].into_iter().chain(gradients).enumerate() {
        assert_eq!(found.shape(), expected.shape());
        let (found, expected) = (values(&found), values(&expected));
        let bound = tolerance * expected.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        for (at, (found, expected)) in found.into_iter().zip(expected).enumerate() {
            assert!((found - expected).abs() <= bound, "result {number}, element {at}: {found} is not {expected}");
        }
    }
}
