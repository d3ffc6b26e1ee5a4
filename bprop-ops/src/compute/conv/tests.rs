use bprop_core::Real;
use fastrand::Rng;
use ndarray::indices;

use super::{Geometry, filter_gradient, forward, input_gradient, winograd};

/// `[y, dx, dw]` by the definition.
fn naive(g: &Geometry, x: &[f64], w: &[f64], dy: &[f64]) -> [Vec<f64>; 3] {
    let [mut y, mut dx, mut dw] = [dy, x, w].map(|like| vec![0.0; like.len()]);
    let (ins, outs) = g.group_channels();
    let (in_plane, out_plane, taps) = (g.in_plane(), g.out_plane(), g.taps());
    for (position, at) in indices(g.output()).into_iter().enumerate() {
        for (tap, by) in indices(g.kernel).into_iter().enumerate() {
            let source = [(at.0, by.0), (at.1, by.1), (at.2, by.2)].into_iter().enumerate().try_fold(
                0,
                |flat, (axis, (at, by))| {
                    let i = (at * g.stride[axis] + by * g.dilation[axis]).checked_sub(g.pad_before[axis])?;
                    (i < g.input[axis]).then_some(flat * g.input[axis] + i)
                },
            );
            let Some(source) = source else { continue };
            for output in 0..g.batch * g.out_channels {
                let (image, o) = (output / g.out_channels, output % g.out_channels);
                for c in 0..ins {
                    let i = (image * g.in_channels + o / outs * ins + c) * in_plane + source;
                    let (j, k) = ((o * ins + c) * taps + tap, output * out_plane + position);
                    y[k] += x[i] * w[j];
                    dx[i] += dy[k] * w[j];
                    dw[j] += dy[k] * x[i];
                }
            }
        }
    }
    [y, dx, dw]
}

fn operands(rng: &mut Rng, g: &Geometry) -> [Vec<f64>; 3] {
    let filter = g.out_channels * g.group_channels().0 * g.taps();
    [g.batch * g.in_channels * g.in_plane(), filter, g.batch * g.out_channels * g.out_plane()]
        .map(|len| (0..len).map(|_| f64::from(rng.f32() - 0.5)).collect())
}

/// `[y, dx, dw]` by the routines, which start from NaN.
fn computed<T: Real>(g: &Geometry, operands: &[Vec<f64>; 3]) -> [Vec<T>; 3] {
    let [x, w, dy] = operands.each_ref().map(|values| values.iter().map(|&value| T::of(value)).collect::<Vec<_>>());
    let [mut y, mut dx, mut dw] = [&dy, &x, &w].map(|like| vec![T::of(f64::NAN); like.len()]);
    forward(g, &mut y, &x, &w);
    input_gradient(g, &mut dx, &dy, &w);
    filter_gradient(g, &mut dw, &dy, &x);
    [y, dx, dw]
}

fn compare<T: Real>(g: &Geometry, actual: &[Vec<T>; 3], expected: &[Vec<f64>; 3], tolerance: f64) {
    for ((name, actual), expected) in ["y", "dx", "dw"].into_iter().zip(actual).zip(expected) {
        let scale = expected.iter().filter(|value| value.is_finite()).fold(0.1, |most, value| value.abs().max(most));
        for (i, (actual, &expected)) in actual.iter().map(|value| value.to_f64()).zip(expected).enumerate() {
            let close = actual == expected || (actual - expected).abs() <= tolerance * scale;
            assert!(close, "{name}[{i}] is {actual}, not {expected}, for {g:?}");
        }
    }
}

fn check(rng: &mut Rng, g: &Geometry) {
    let operands = operands(rng, g);
    let expected = naive(g, &operands[0], &operands[1], &operands[2]);
    compare(g, &computed::<f32>(g, &operands), &expected, 5e-6);
    compare(g, &computed::<f64>(g, &operands), &expected, 1e-13);
}

/// A 2-D convolution with a square kernel, padded by half of it.
fn flat(batch: usize, channels: [usize; 2], [height, width]: [usize; 2], kernel: usize, stride: usize) -> Geometry {
    let pad = [0, kernel / 2, kernel / 2];
    Geometry {
        batch,
        in_channels: channels[0],
        out_channels: channels[1],
        groups: 1,
        input: [1, height, width],
        kernel: [1, kernel, kernel],
        stride: [1, stride, stride],
        dilation: [1; 3],
        pad_before: pad,
        pad_after: pad,
    }
}

#[test]
fn small_convolutions_of_any_geometry() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..300 {
        let groups = rng.usize(1..=3);
        let mut size = |most: usize| if rng.usize(..30) == 0 { 0 } else { rng.usize(1..=most) };
        let (batch, ins, outs, input) = (size(3), size(3), size(3), [size(3), size(6), size(40)]);
        let mut each = |least: usize| [2, 3, 3].map(|most| rng.usize(least..=most));
        let geometry = Geometry {
            batch,
            in_channels: ins * groups,
            out_channels: outs * groups,
            groups,
            input,
            kernel: each(1),
            stride: each(1),
            dilation: each(1),
            pad_before: each(0),
            pad_after: each(0),
        };
        check(rng, &geometry);
        if groups == 1 {
            check(rng, &Geometry { in_channels: 9, out_channels: 9, groups: 9, ..geometry });
        }
    }
}

#[test]
fn convolutions_of_several_blocks() {
    let rng = &mut Rng::with_seed(2);
    for geometry in [
        flat(1, [3, 5], [71, 75], 7, 2),
        flat(7, [67, 5], [7, 7], 3, 1),
        flat(1, [35, 9], [19, 23], 3, 1),
        flat(2, [300, 3], [17, 19], 1, 1),
        flat(5, [9, 7], [5, 5], 1, 1),
        flat(2, [9, 7], [30, 31], 1, 2),
        Geometry { groups: 19, ..flat(3, [19, 19], [17, 18], 3, 1) },
        Geometry { groups: 9, dilation: [1, 2, 1], ..flat(2, [9, 9], [7, 11], 5, 2) },
        Geometry { groups: 12, ..flat(3, [12, 24], [17, 18], 3, 1) },
    ] {
        check(rng, &geometry);
    }
}

#[test]
fn winograd_agrees_with_the_definition() {
    let rng = &mut Rng::with_seed(3);
    let uneven = Geometry { pad_before: [0, 2, 0], pad_after: [0, 0, 1], ..flat(1, [33, 18], [27, 28], 3, 1) };
    for geometry in [flat(13, [17, 35], [7, 8], 3, 1), flat(2, [113, 99], [6, 7], 3, 1), uneven] {
        assert!(winograd::pays(&geometry));
        check(rng, &geometry);
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let rng = &mut Rng::with_seed(5);
    let depthwise = Geometry { groups: 19, ..flat(5, [19, 19], [17, 18], 3, 1) };
    for geometry in [flat(5, [3, 17], [21, 23], 3, 1), flat(9, [19, 33], [9, 11], 3, 1), depthwise] {
        let operands = operands(rng, &geometry);
        let [one, three] = [1, 3].map(|threads| {
            bprop_core::set_threads(threads);
            computed::<f32>(&geometry, &operands)
        });
        bprop_core::set_threads(0);
        assert!(one == three, "{geometry:?}");
    }
}

#[test]
fn an_infinity_reaches_only_its_own_windows() {
    let geometry = flat(1, [16, 32], [28, 28], 3, 1);
    assert!(winograd::pays(&geometry));
    let mut operands = operands(&mut Rng::with_seed(4), &geometry);
    operands[0][100] = f64::INFINITY;
    operands[2][400] = f64::INFINITY;
    let expected = naive(&geometry, &operands[0], &operands[1], &operands[2]);
    for (actual, expected) in computed::<f32>(&geometry, &operands).iter().zip(&expected) {
        assert!(actual.iter().zip(expected).all(|(actual, expected)| actual.is_finite() == expected.is_finite()));
    }
}

#[test]
fn a_huge_value_changes_only_the_sums_that_hold_it() {
    let geometry = flat(2, [16, 32], [9, 10], 3, 1);
    // In a corner of an image or a kernel, it meets padding in some sums.
    for (operand, at, background) in [(0, 0, 1.0), (0, 1485, 1.0), (0, 45, 0.0), (1, 0, 1.0), (2, 89, 1.0)] {
        let mut operands = operands(&mut Rng::with_seed(6), &geometry);
        operands[operand].iter_mut().for_each(|value| *value *= background);
        operands[operand][at] = 1e8;
        let expected = naive(&geometry, &operands[0], &operands[1], &operands[2]);
        for (&actual, expected) in computed::<f32>(&geometry, &operands).iter().flatten().zip(expected.concat()) {
            let error = (f64::from(actual) - expected).abs();
            assert!(error < 1e-4 * expected.abs().max(1.0), "{actual} is not {expected}, for {operand} at {at}");
        }
    }
}

#[test]
fn winograd_takes_ordinary_data() {
    let valid = Geometry { pad_before: [0; 3], pad_after: [0; 3], ..flat(3, [16, 32], [11, 12], 3, 1) };
    for g in [flat(1, [32, 16], [41, 42], 3, 1), valid] {
        let [x, w, dy] = operands(&mut Rng::with_seed(7), &g);
        // As behind a ReLU, and before a pooling.
        let x: Vec<f64> = x.iter().map(|value| value.max(0.0)).collect();
        let dy: Vec<f64> = dy.iter().map(|&value| if value > 0.35 { value } else { 0.0 }).collect();
        assert!(winograd::forward(&g, &mut dy.clone(), &x, &w));
        assert!(winograd::input_gradient(&g, &mut x.clone(), &dy, &w));
        assert!(winograd::filter_gradient(&g, &mut w.clone(), &dy, &x));
    }
}

#[test]
fn sums_of_many_blocks_miss_no_term() {
    let rng = &mut Rng::with_seed(8);
    let depthwise = Geometry { groups: 8, ..flat(2, [8, 8], [2, 700], 3, 1) };
    let column = Geometry { groups: 8, ..flat(3, [8, 8], [300, 1], 3, 1) };
    for geometry in [flat(1, [19_000, 2], [1, 3], 1, 1), flat(70, [1, 1], [1, 200], 1, 1), depthwise, column] {
        check(rng, &geometry);
    }
}
