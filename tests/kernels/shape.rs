//! Rearrangements, against the position that each element should come from.

use bprop::prelude::*;
use bprop::program::compilations;

use crate::rearranged::{assert_elements, assert_picks, assert_refusal, numbered};

#[test]
fn a_band_continues_across_pieces_and_matrices() {
    let shape = [3, 151, 157];
    let in_band = |[matrix, i, j]: [usize; 3]| (i <= j + 20 && j <= i + 3).then_some([matrix, i, j]);
    assert_picks(|x| x.matrix_band_part(20, 3), (shape, shape), in_band);
}

#[test]
fn the_farthest_diagonals_keep_all_or_nothing() {
    let shapes = ([3, 4], [3, 4]);
    assert_picks(|x| x.tril(i64::MAX).triu(i64::MIN), shapes, Some);
    assert_picks(|x| x.tril(i64::MIN) + x.triu(i64::MAX), shapes, |_| None);
}

#[test]
fn padding_surrounds_a_transposed_input() {
    let padded = |x: &Tensor| x.transpose([1, 0, 2]).pad(vec![[2, 1], [0, 3], [0, 0]]);
    let source = |[i, j, k]: [usize; 3]| ((2..9).contains(&i) && j < 5).then(|| [j, i - 2, k]);
    assert_picks(padded, ([5, 7, 3], [10, 8, 3]), source);
}

#[test]
fn mirror_images_overlap_in_the_gradient() {
    let reflect = |at: usize, before: usize, last: usize| last - at.abs_diff(before).abs_diff(last);
    let mirrored = |x: &Tensor| x.mirror_pad(vec![[4, 3], [0, 0], [2, 6]], MirrorMode::Reflect);
    assert_picks(mirrored, ([5, 2, 7], [12, 2, 15]), |[i, j, k]| Some([reflect(i, 4, 4), j, reflect(k, 2, 6)]));
}

#[test]
fn rolls_of_any_size_wrap_around() {
    let rolled = |x: &Tensor| x.roll([i64::MIN, 1, 1], Some(vec![0, -1, 2]));
    assert_picks(rolled, ([7, 3, 5], [7, 3, 5]), |[i, j, k]| Some([(i + 1) % 7, j, (k + 3) % 5]));
}

#[test]
fn a_strided_slice_runs_backwards() {
    let sliced = |x: &Tensor| x.strided_slice([-2, 1], [i64::MIN, i64::MAX], [-3, 2]);
    assert_picks(sliced, ([11, 8, 3], [4, 4, 3]), |[i, j, k]| Some([9 - 3 * i, 1 + 2 * j, k]));
}

#[test]
fn each_slice_is_repeated_by_its_own_count() {
    let repeated = |x: &Tensor| x.repeat_interleave_by(Tensor::from([2i32, 0, 3]), Some(1));
    assert_picks(repeated, ([4, 3, 5], [4, 5, 5]), |[i, j, k]| Some([i, if j < 2 { 0 } else { 2 }, k]));
}

#[test]
fn a_dynamic_slice_reads_its_window() {
    let window = |x: &Tensor| x.dynamic_slice(Tensor::scalar(4i32), -2, 3);
    assert_picks(window, ([2, 7, 5], [2, 3, 5]), |[i, j, k]| Some([i, j + 4, k]));
}

#[test]
fn one_compiled_step_serves_every_offset() {
    let step = jit(|(data, offset): &(Tensor, Tensor)| {
        value_and_grad(|data: &Tensor| data.dynamic_slice(offset, 0, 2).square().sum())(data)
    });
    let at = |offset: i64| step(&(numbered([4]), Tensor::scalar(offset)));
    assert_elements(&at(0).unwrap().1, &[0.0, 2.0, 0.0, 0.0]);
    let compiled = compilations();
    let (loss, gradient) = at(2).unwrap();
    assert_elements(&loss, &[13.0]);
    assert_elements(&gradient, &[0.0, 0.0, 4.0, 6.0]);
    assert_eq!(compilations(), compiled);
    for outside in [-1, 3, i64::MAX] {
        let message = at(outside).unwrap_err().to_string();
        assert!(message.contains("DynamicSlice") && message.contains("leave axis 0"), "{message}");
    }
}

#[test]
fn huge_results_are_refused() {
    let x = numbered([2]);
    assert_refusal(&x.tile([i64::MAX]), &["Tile", "limit"]);
    assert_refusal(&x.pad(vec![[usize::MAX, 1]]), &["Pad", "limit"]);
    assert_refusal(&x.repeat_interleave_by(Tensor::from([i64::MAX; 2]), None), &["RepeatInterleaveTensor", "limit"]);
    assert_refusal(&numbered([0]).split(0, usize::MAX)[0], &["Split", "limit"]);
}
