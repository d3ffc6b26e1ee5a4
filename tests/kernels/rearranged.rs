//! What the tests of rearranging primitives share.

use bprop::prelude::*;

/// The row-major positions as `f64`, so that every element shows where it came from.
pub fn numbered<const N: usize>(shape: [usize; N]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|position: usize| position as f64).collect())
}

pub fn indices(seed: u64, count: usize, range: std::ops::Range<i64>) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.i64(range.clone())).collect()
}

pub fn elements(tensor: &Tensor) -> Vec<f64> {
    tensor.to_vec().unwrap()
}

#[track_caller]
pub fn assert_elements(found: &Tensor, expected: &[f64]) {
    let found = elements(found);
    assert_eq!(found.len(), expected.len());
    if let Some(at) = (0..found.len()).find(|&at| found[at] != expected[at]) {
        panic!("element {at} is {}, not {}", found[at], expected[at]);
    }
}

/// Checks the value and gradient of a function whose element at a position is the element of `x` that `source`
/// names, or else 0.
#[track_caller]
pub fn assert_picks<const N: usize, const M: usize>(
    f: impl Fn(&Tensor) -> Tensor,
    (from, to): ([usize; N], [usize; M]),
    source: impl Fn([usize; M]) -> Option<[usize; N]>,
) {
    let (x, dout) = (numbered(from) + 1.0, numbered(to));
    let (y, pullback) = vjp(f, &x).unwrap();
    assert_eq!(y.shape(), to);
    let (mut expected, mut gradient) = (vec![0.0; y.size()], vec![0.0; x.size()]);
    for (flat, slot) in expected.iter_mut().enumerate() {
        let position = std::array::from_fn(|axis| flat / to[axis + 1..].iter().product::<usize>() % to[axis]);
        if let Some(origin) = source(position) {
            let origin = origin.iter().zip(from).fold(0, |before, (at, extent)| before * extent + at);
            *slot = origin as f64 + 1.0;
            gradient[origin] += flat as f64;
        }
    }
    assert_elements(&y, &expected);
    assert_elements(&pullback.apply(&dout).unwrap(), &gradient);
}

#[track_caller]
pub fn assert_refusal(result: &Tensor, words: &[&str]) {
    let message = result.meta().expect_err("a refusal").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}
