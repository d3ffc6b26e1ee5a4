//! The layers for any rank, against those for images.

use bprop::v2::prelude::*;

use crate::twins::assert_twins;

#[test]
fn a_volume_of_one_layer_is_sampled_as_an_image() {
    let inputs = [Sample::floats([2, 11, 5, 6]), Sample::within([2, 4, 3, 2], -1.4..1.4)];
    let volume = |x: &[Tensor]| {
        let grid = x[1].pad(vec![[0, 0], [0, 0], [0, 0], [0, 1]]).expand_dims(1);
        x[0].expand_dims(2).grid_sample3d(grid).squeeze(2)
    };
    assert_twins(volume, |x| x[0].grid_sample(&x[1]), &inputs);
}

#[test]
fn a_box_around_the_whole_image_resizes_it() {
    let (x, boxes) =
        (Sample::floats([2, 9, 5, 6]), Tensor::from([[0.0, 0.0, 0.0, 6.0, 5.0], [1.0, 0.0, 0.0, 6.0, 5.0]]));
    let pooled = ROIAlign { sample_num: 1, aligned: true, ..ROIAlign::new(7usize, 4usize) };
    assert_twins(|x| pooled.call((&x[0], &boxes)), |x| x[0].resize([7, 4], ResizeMode::Linear), &[x]);
}

#[test]
fn a_dilation_by_zeros_and_a_dilated_pooling_take_the_maxima() {
    let x = [Sample::floats([2, 3, 31, 40])];
    let valid = Dilation2D { pad_mode: WindowPadding::Valid, dilation: [2, 1], stride: [2, 1] };
    let pooling = MaxPoolWithIndices {
        strides: Some(PerAxis::Each(vec![2, 1])),
        dilation: PerAxis::Each(vec![2, 1]),
        ..MaxPoolWithIndices::new([3, 2])
    };
    let even_rows = |x: &[Tensor]| x[0].sliced(bprop::ndarray::s![.., .., ..;2]).max_pool([3, 2], [1, 1]);
    assert_twins(|x| valid.call((&x[0], Tensor::zeros(DType::F64, [3, 3, 2]))), even_rows, &x);
    assert_twins(|x| pooling.call(&x[0]).0, even_rows, &x);
}
