//! Random draws: their published bits, their distributions, and that nothing but the key decides them.

use std::collections::{BTreeMap, BTreeSet};

use bprop::prelude::*;

use crate::rearranged::{assert_elements, assert_refusal, elements, numbered};

/// Several pieces of threaded work, and part of a tile.
const COUNT: usize = 40_001;

/// Five standard errors of a mean of [`COUNT`] terms with the given variance.
fn tolerance(variance: f64) -> f64 {
    5.0 * (variance / COUNT as f64).sqrt()
}

fn mean(terms: impl Iterator<Item = f64>) -> f64 {
    terms.sum::<f64>() / COUNT as f64
}

#[test]
fn the_zero_key_gives_the_published_words() {
    let words = [0x6627_e8d5u32, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];
    let drawn = random_key(0).random_uniform(DType::F32, [4]).to_vec::<f32>().unwrap();
    assert_eq!(drawn, words.map(|word| (word >> 8) as f32 / (1 << 24) as f32));
}

#[test]
fn only_the_key_decides_a_draw() {
    let draw = |key: &Tensor| {
        let [a, b, c, d] = key.split_key(4).array();
        let (uniform, normal) = (a.random_uniform(DType::F64, [COUNT]), b.random_normal(DType::F64, [COUNT]));
        vec![uniform, normal, c.random_permutation(99).cast(DType::F64), numbered([COUNT]).dropout(d, 0.3)]
    };
    let values = |tensors: Vec<Tensor>| tensors.iter().map(elements).collect::<Vec<_>>();
    let (compiled, threads) = (jit(draw), bprop::threads());
    let expected = values(draw(&random_key(7)));
    for count in [1, 3] {
        bprop::set_threads(count);
        assert!(values(compiled(&random_key(7)).unwrap()) == expected, "on {count} threads");
    }
    bprop::set_threads(threads);
    assert!(values(compiled(&random_key(8)).unwrap()).iter().zip(&expected).all(|(other, own)| other != own));
}

#[test]
fn split_keys_differ_from_each_other_and_their_parent() {
    let parent = random_key(0);
    let family = parent.split_key(20).into_iter().flat_map(|child| child.split_key(20).into_iter().chain([child]));
    let keys: BTreeSet<Vec<i64>> = family.chain([parent]).map(|key| key.to_vec().unwrap()).collect();
    assert_eq!(keys.len(), 20 * 21 + 1);
}

#[test]
fn uniform_numbers_fill_the_unit_interval_evenly() {
    for dtype in [DType::F32, DType::F64] {
        let numbers = elements(&random_key(1).random_uniform(dtype, [COUNT]).cast(DType::F64));
        assert!(numbers.iter().all(|number| (0.0..1.0).contains(number)));
        for bound in [0.05, 0.3, 0.5, 0.9] {
            let below = mean(numbers.iter().map(|&number| f64::from(number < bound)));
            assert!((below - bound).abs() < tolerance(bound * (1.0 - bound)), "{below} of {dtype} is below {bound}");
        }
    }
}

#[test]
fn normal_numbers_have_normal_moments_and_no_correlation() {
    for dtype in [DType::F32, DType::F64] {
        let numbers = elements(&random_key(2).random_normal(dtype, [COUNT]).cast(DType::F64));
        for (power, expected, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
            let moment = mean(numbers.iter().map(|number| number.powi(power)));
            assert!((moment - expected).abs() < tolerance(variance), "moment {power} of {dtype} is {moment}");
        }
        for lag in [1, 128, 256, 16_384] {
            let correlation = mean(numbers.iter().zip(&numbers[lag..]).map(|(a, b)| a * b));
            assert!(correlation.abs() < tolerance(1.0), "{dtype} has a correlation of {correlation} at lag {lag}");
        }
    }
}

#[test]
fn permutations_are_complete_and_equally_likely() {
    let mut long = random_key(3).random_permutation(1001).to_vec::<i64>().unwrap();
    long.sort_unstable();
    assert!(long.into_iter().eq(0..1001));

    let mut counts = BTreeMap::<Vec<i64>, usize>::new();
    for key in random_key(4).split_key(1200) {
        *counts.entry(key.random_permutation(3).to_vec().unwrap()).or_default() += 1;
    }
    assert!(counts.len() == 6 && counts.values().all(|count| count.abs_diff(200) < 60), "{counts:?}");
}

#[test]
fn dropout_and_its_gradient_drop_the_same_share() {
    let (key, x) = (random_key(5), numbered([COUNT]) + 1.0);
    let factors = grad(|x: &Tensor| x.dropout(&key, 0.75).sum())(&x).unwrap();
    assert_elements(&x.dropout(&key, 0.75), &elements(&(&x * &factors)));
    assert!(elements(&factors).iter().all(|factor| [0.0, 4.0].contains(factor)));
    assert!((mean(elements(&factors).into_iter()) - 1.0).abs() < tolerance(3.0));
}

#[test]
fn dropout_keeps_all_or_nothing_at_the_ends() {
    let (key, x) = (random_key(6), Tensor::from([1.0, f64::INFINITY]));
    assert_elements(&x.dropout(&key, 0.0), &elements(&x));
    assert_elements(&x.dropout(&key, 1.0), &[0.0, 0.0]);
}

#[test]
fn bad_keys_and_attributes_are_refused() {
    let (key, x) = (random_key(0), numbered([2]));
    assert_refusal(&x.dropout(&key, f64::NAN), &["Dropout", "`rate`"]);
    assert_refusal(&x.dropout(Tensor::scalar(1i64), 0.5), &["Dropout", "random_key"]);
    assert_refusal(&key.random_normal(DType::I32, [2]), &["RandomNormal", "i32"]);
    assert_refusal(&key.random_uniform(DType::F32, [-1]), &["RandomUniform", "negative"]);
    assert_refusal(&key.random_permutation(usize::MAX), &["RandomPermutation", "limit"]);
}
