use bprop_core::Real;
use fastrand::Rng;
use ndarray::{Array2, ArrayBase, ArrayD, ArrayView2, ArrayViewMut2, Axis, Ix2, RawData, Slice, s};

use super::{Mode, batched_product, product};

/// Small integers, so that every order of summation gives the same result.
fn integer<T: Real>(rng: &mut Rng) -> T {
    T::of_integer(rng.i64(-4..=4))
}

fn naive<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> Array2<T> {
    Array2::from_shape_fn((a.nrows(), b.ncols()), |(i, j)| {
        a.row(i).iter().zip(b.column(j)).fold(T::ZERO, |sum, (&a, &b)| sum + a * b)
    })
}

/// A part of a square matrix with the given shape, perhaps transposed, stepped or reversed.
fn any_layout<S: RawData>(rng: &mut Rng, mut square: ArrayBase<S, Ix2>, shape: [usize; 2]) -> ArrayBase<S, Ix2> {
    if rng.bool() {
        square.swap_axes(0, 1);
    }
    for (axis, len) in shape.into_iter().enumerate() {
        let step: isize = [1, 1, 1, 2, -1, -2][rng.usize(..6)];
        square.slice_axis_inplace(Axis(axis), Slice::new(0, Some(len as isize * step.abs()), step));
    }
    square
}

pub(super) fn check<T: Real>(
    rng: &mut Rng,
    [m, k, n]: [usize; 3],
    product: impl Fn(ArrayViewMut2<T>, ArrayView2<T>, ArrayView2<T>, Mode<T>),
) {
    let side = 2 * m.max(k).max(n) + 1;
    let values = Array2::from_shape_simple_fn((side, side), || integer::<T>(rng));
    for mode in [Mode::Overwrite, Mode::Accumulate, Mode::Overwrite, Mode::Accumulate] {
        let [a, b] = [[m, k], [k, n]].map(|shape| {
            let stored = shape.map(|len| if rng.usize(..6) == 0 { 1 } else { len });
            any_layout(rng, values.view(), stored)
        });
        let (a, b) = (a.broadcast((m, k)).unwrap(), b.broadcast((k, n)).unwrap());
        let before = if mode == Mode::Overwrite { f64::NAN } else { 3.0 };
        let mut whole = Array2::from_elem((side, side), T::of(before));
        let mut c = any_layout(rng, whole.view_mut(), [m, n]);
        product(c.view_mut(), a, b, mode);
        let expected = naive(a, b).mapv(|sum| if mode == Mode::Overwrite { sum } else { sum + T::of(before) });
        assert!(c == expected, "{m}x{k}x{n}, {mode:?}, strides {:?}", [c.strides(), a.strides(), b.strides()]);
        if mode == Mode::Overwrite {
            assert_eq!(whole.iter().filter(|value| !value.is_nan()).count(), m * n, "wrote outside the view");
        }
    }
}

#[test]
fn small_products_of_any_layout() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..200 {
        let sizes = [(); 3].map(|()| [0, 1, 1, 2, 3, 7, 16, 17, 33, 50][rng.usize(..10)]);
        check::<f32>(rng, sizes, product);
        check::<f64>(rng, sizes, product);
    }
}

#[test]
fn products_that_are_split() {
    let rng = &mut Rng::with_seed(2);
    for sizes in [[75, 77, 79], [5, 210, 401], [521, 130, 7], [1, 330, 330], [330, 1, 330], [13, 530, 65]] {
        check::<f64>(rng, sizes, product);
    }
    check::<f32>(rng, [75, 77, 79], product);
    check::<f32>(rng, [330, 330, 1], product);
}

#[test]
fn leading_axes_broadcast() {
    let rng = &mut Rng::with_seed(3);
    let stacks: [(&[usize], &[usize]); 6] =
        [(&[2, 5], &[2, 5]), (&[2, 5], &[]), (&[], &[2, 5]), (&[2, 1], &[5]), (&[2, 5], &[2, 1]), (&[5], &[2, 1])];
    for (of_a, of_b) in stacks {
        for [m, k, n] in [[3, 4, 5], [1, 1, 1], [2, 0, 3], [0, 2, 3], [33, 35, 37]] {
            let a = ArrayD::from_shape_simple_fn([of_a, &[m, k]].concat(), || integer::<f32>(rng));
            let b = ArrayD::from_shape_simple_fn([of_b, &[k, n]].concat(), || integer::<f32>(rng));
            let mut c = ArrayD::from_elem(vec![2, 5, m, n], f32::NAN);
            batched_product(c.view_mut(), a.view(), b.view(), Mode::Overwrite);
            let (a, b) = (a.broadcast((2, 5, m, k)).unwrap(), b.broadcast((2, 5, k, n)).unwrap());
            for (i, j) in ndarray::indices((2, 5)) {
                let at = s![i, j, .., ..];
                assert_eq!(c.slice(at), naive(a.slice(at), b.slice(at)), "{of_a:?} by {of_b:?}");
            }
        }
    }
}
