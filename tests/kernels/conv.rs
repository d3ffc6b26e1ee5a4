//! Pooling and resampling against gathers and matrix products.

use std::ops::Range;

use bprop::prelude::*;

use crate::twins::assert_twins;

/// The real cells of the windows along an axis.
fn windows(size: usize, kernel: usize, stride: usize, pad_mode: WindowPadding) -> Vec<Range<usize>> {
    let count = if pad_mode == WindowPadding::Same { size.div_ceil(stride) } else { (size - kernel) / stride + 1 };
    let before = ((count - 1) * stride + kernel).saturating_sub(size) / 2;
    (0..count).map(|at| (at * stride).saturating_sub(before)..size.min(at * stride + kernel - before)).collect()
}

fn adaptive_windows(size: usize, count: usize) -> Vec<Range<usize>> {
    (0..count).map(|at| at * size / count..((at + 1) * size).div_ceil(count)).collect()
}

/// Gathers the first maximum of each window.
fn max_of(x: &Tensor, data: &[f64], rows: &[Range<usize>], columns: &[Range<usize>]) -> Tensor {
    let (shape, mut winners) = (x.shape(), Vec::new());
    for plane in 0..shape[0] * shape[1] {
        for (rows, columns) in rows.iter().flat_map(|rows| columns.iter().map(move |columns| (rows, columns))) {
            let starts = rows.clone().map(|row| (plane * shape[2] + row) * shape[3]);
            let cells = starts.flat_map(|start| start + columns.start..start + columns.end);
            winners.push(cells.reduce(|best, cell| if data[cell] > data[best] { cell } else { best }).unwrap() as i64);
        }
    }
    let picked = x.reshape([-1]).gather_elements(Tensor::from_vec([winners.len()], winners), 0);
    picked.reshape([shape[0], shape[1], rows.len(), columns.len()])
}

/// Multiplies the height and the width by matrices, whose entries are `weight(axis, output, cell)`.
fn separable(x: &Tensor, counts: [usize; 2], weight: impl Fn(usize, usize, usize) -> f64) -> Tensor {
    let [down, across] = [0, 1].map(|axis| {
        let (count, size) = (counts[axis], x.shape()[2 + axis]);
        Tensor::from_vec([count, size], (0..count * size).map(|at| weight(axis, at / size, at % size)).collect())
    });
    let rows: Tensor = BatchMatMul::default().call((down, x));
    BatchMatMul { transpose_a: false, transpose_b: true }.call((rows, across))
}

fn mean_of(x: &Tensor, axes: &[Vec<Range<usize>>; 2]) -> Tensor {
    separable(x, [axes[0].len(), axes[1].len()], |axis, output, cell| {
        f64::from(axes[axis][output].contains(&cell)) / axes[axis][output].len() as f64
    })
}

/// Whole numbers, so that windows have ties.
fn tied(shape: [usize; 4]) -> ([Tensor; 1], Vec<f64>) {
    let x = (Sample::floats(shape) * 2.0).floor();
    let data = x.to_vec().unwrap();
    ([x], data)
}

#[test]
fn pooling_matches_its_windows() {
    use WindowPadding::{Same, Valid};
    let cases =
        [(2, 2, Valid, 39), (2, 2, Valid, 10), (2, 2, Valid, 6), (3, 2, Same, 39), (3, 1, Same, 21), (4, 3, Valid, 39)];
    for (kernel, stride, pad_mode, width) in cases {
        let (height, kernel_size, strides) = (width + 2, [kernel; 2], [stride; 2]);
        let (inputs, data) = tied([3, 12_000 / (height * width), height, width]);
        let axes = [height, width].map(|size| windows(size, kernel, stride, pad_mode));
        let max = MaxPool { kernel_size, strides, pad_mode };
        assert_twins(|t| max.call(&t[0]), |t| max_of(&t[0], &data, &axes[0], &axes[1]), &inputs);
        assert_twins(|t| AvgPool { kernel_size, strides, pad_mode }.call(&t[0]), |t| mean_of(&t[0], &axes), &inputs);
    }
}

#[test]
fn a_nan_wins_its_window() {
    let mut data = vec![1.0; 2 * 20];
    data[23] = f64::NAN;
    let x = Tensor::from_vec([1, 1, 2, 20], data);
    for (stride, poisoned) in [(2, 1..2), (1, 2..4)] {
        let y = x.max_pool([2, 2], [stride; 2]).to_vec::<f64>().unwrap();
        assert!(y.iter().enumerate().all(|(at, value)| value.is_nan() == poisoned.contains(&at)), "{y:?}");
    }
}

#[test]
fn adaptive_pooling_matches_its_windows() {
    for size in [[7, 19], [50, 41]] {
        let (inputs, data) = tied([3, 9, 37, 38]);
        let axes = [adaptive_windows(37, size[0]), adaptive_windows(38, size[1])];
        assert_twins(|t| t[0].adaptive_max_pool2d(size).0, |t| max_of(&t[0], &data, &axes[0], &axes[1]), &inputs);
        assert_twins(|t| t[0].adaptive_avg_pool2d(size), |t| mean_of(&t[0], &axes), &inputs);
    }
}

#[test]
fn resizing_matches_its_weights() {
    let (from, inputs) = ([37, 22], [Sample::floats([3, 9, 37, 22])]);
    for size in [[74, 44], [15, 11], [20, 51]] {
        let place = |axis: usize, output: usize| (output * from[axis]) as f64 / size[axis] as f64;
        let nearest = |axis, output, cell| f64::from(place(axis, output) as usize == cell);
        assert_twins(|t| t[0].resize_nearest(size), |t| separable(&t[0], size, nearest), &inputs);
        let linear = |axis: usize, output, cell| {
            (1.0 - (place(axis, output).min(from[axis] as f64 - 1.0) - cell as f64).abs()).max(0.0)
        };
        assert_twins(|t| t[0].resize_bilinear(size), |t| separable(&t[0], size, linear), &inputs);
    }
}

#[test]
fn sampling_an_unmoved_grid_is_resizing() {
    for batch in [1, 5] {
        let theta = Tensor::from_vec([2, 3], vec![1.0, 0.0, 0.0, 0.0, 1.0, 0.0]).broadcast_to([batch, 2, 3]);
        let grid = theta.affine_grid(vec![batch, 7, 67, 59]);
        let sampler = GridSampler2D { padding_mode: GridPadding::Border, ..GridSampler2D::default() };
        let resize = ResizeBilinearV2 { half_pixel_centers: true, ..ResizeBilinearV2::new([67, 59]) };
        assert_twins(|t| sampler.call((&t[0], &grid)), |t| resize.call(&t[0]), &[Sample::floats([batch, 7, 23, 19])]);
    }
}

#[test]
fn a_convolution_is_a_product_with_patches() {
    for stride in [[1, 1], [2, 3]] {
        let convolution = Conv2D { pad_mode: WindowPadding::Pad, pad: [1, 1, 2, 2], stride, ..Conv2D::default() };
        let twin = |t: &[Tensor]| {
            let patches: Tensor = Im2Col { strides: stride, pads: [1, 2], ..Im2Col::new([3, 2]) }.call(&t[0]);
            BatchMatMul::default().call((t[1].reshape([4, 30]), patches.reshape([3, 30, -1])))
        };
        let inputs = [Sample::floats([3, 5, 37, 31]), Sample::floats([4, 5, 3, 2])];
        assert_twins(|t| convolution.call::<Tensor>((&t[0], &t[1])).reshape([3, 4, -1]), twin, &inputs);
    }
}
