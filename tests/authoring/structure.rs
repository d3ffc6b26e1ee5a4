//! Sums, row kernels and products of a user's own, which the optimiser treats as it does the built-in ones.

use bprop::inspect::profile;
use bprop::prelude::*;
use bprop::v2::kernel::Summation;
use bprop::{ErrorKind, check};

use crate::{assert_error, failure, gradient, values};

fn normal(seed: u64, shape: &[usize]) -> Tensor {
    random_key(seed).random_normal(DType::F64, shape)
}

/// The primitives in each step of a compiled function that moves data.
fn steps(f: impl Fn(&Tensor) -> Tensor + Sync, x: &Tensor) -> Vec<Vec<&'static str>> {
    let compiled = jit(|x: &Tensor| Ok(f(x)));
    compiled(x).unwrap();
    let (_, profile) = profile(|| compiled(x).unwrap());
    let moving = profile.entries().iter().filter(|entry| entry.bytes() > 0);
    let mut steps: Vec<_> = moving.map(|entry| entry.primitives().to_vec()).collect();
    steps.sort();
    steps
}

fn compiled(f: impl Fn(&Tensor) -> Tensor + Sync, x: &Tensor) -> Vec<f64> {
    values(&jit(|x: &Tensor| Ok(f(x)))(x).unwrap())
}

#[primitive(inputs(x), linear(x))]
struct Total {
    axes: Vec<usize>,
    shape: Vec<usize>,
    #[default(1.0)]
    divisor: f64,
}

#[forward]
impl Total {
    fn summation(&self, _x: &Abstract) -> Summation {
        Summation::new(&self.axes[..], &self.shape).divided_by(self.divisor)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { axes: vec![0], shape: vec![3], divisor: 2.0 }, Sample::floats([2, 3]))]
    }
}

#[bprop("Total")]
fn total(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

#[test]
fn a_declared_sum_fuses_as_reduce_sum_does() {
    // Rows, columns, everything, a short axis, and an axis of one.
    for (shape, axes) in [([8, 40], &[1][..]), ([8, 40], &[0]), ([8, 40], &[0, 1]), ([3, 4096], &[0]), ([1, 40], &[0])]
    {
        let (x, signed) = (normal(0, &shape), axes.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
        let kept = x.sum_keeping(&signed).shape().to_vec();
        let own = |x: &Tensor| (x - Total::new(axes, &kept[..]).call::<Tensor>(x.sin())).exp();
        let built_in = |x: &Tensor| (x - x.sin().sum_keeping(&signed)).exp();
        let renamed =
            |step: Vec<_>| step.into_iter().map(|name| if name == "Total" { "ReduceSum" } else { name }).collect();
        assert_eq!(steps(own, &x).into_iter().map(renamed).collect::<Vec<Vec<_>>>(), steps(built_in, &x), "{shape:?}");
        assert_eq!(compiled(own, &x), compiled(built_in, &x));
        assert_eq!(values(&own(&x)), values(&built_in(&x)));
    }
    let centred = |x: &Tensor| x - x.sin().total([1], [8, 1]);
    assert_eq!(steps(centred, &normal(0, &[8, 40])), [["Sin", "Total", "Sub"]]);
    check(Total::new([0], [3])).unwrap();
}

#[test]
fn a_declared_sum_is_divided_and_checked() {
    let x = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 5.0]);
    let halved = |axes: &[usize], shape: &[usize]| Total { axes: axes.into(), shape: shape.into(), divisor: 2.0 };
    assert_eq!(values(&halved(&[0], &[2]).call(&x)), [2.0, 3.5]);
    assert_eq!(values(&halved(&[], &[4]).call(&x)), [0.5, 1.0, 1.5, 2.5]);
    assert_error(&failure(halved(&[0], &[]).call(Tensor::from([1, 2]))), ErrorKind::Type, "Total", "takes floats");
    for (axes, shape) in [(&[0][..], &[3][..]), (&[2], &[4]), (&[0, 0], &[2])] {
        assert_error(&failure(x.total(axes, shape)), ErrorKind::Value, "Total", "cannot have shape");
    }
}

/// The running sum along each row of `x * y`.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
struct RunningDot {
    start: f64,
}

#[forward]
impl RunningDot {
    fn row_kernel<T: Number>(&self, x: &[T], y: &[T], out: &mut [T], length: usize) {
        for ((x, y), out) in x.chunks(length).zip(y.chunks(length)).zip(out.chunks_mut(length)) {
            let mut total = T::of(self.start);
            for at in 0..length {
                total = total.plus(x[at].times(y[at]));
                out[at] = total;
            }
        }
    }
}

#[test]
fn a_row_kernel_gets_whole_rows_alone_and_in_a_group() {
    for shape in [&[7][..], &[5, 1], &[300, 7], &[3, 5, 701], &[700, 129], &[3, 8200], &[0, 4], &[4, 0]] {
        let count = shape.iter().product::<usize>();
        let x = Tensor::from_vec(shape, (0..count).map(|at| (at % 11) as f64).collect());
        let length = shape[shape.len() - 1];
        let running =
            |at: usize, term: fn(f64) -> f64| (at - at % length..=at).map(|at| term((at % 11) as f64)).sum::<f64>();
        let step = |at: usize| at.is_multiple_of(37);
        let sampled =
            |all: Vec<f64>| all.into_iter().enumerate().filter(|(at, _)| step(*at)).map(|(_, y)| y).collect::<Vec<_>>();
        let expected: Vec<f64> =
            (0..count).filter(|&at| step(at)).map(|at| 3.0 * (1.0 + running(at, |x| 2.0 * (x + 1.0)))).collect();
        let f = |x: &Tensor| (x + 1.0).running_dot(Tensor::full(DType::F64, x.shape(), 2.0), 1.0) * 3.0;
        assert_eq!(sampled(values(&f(&x))), expected, "{shape:?}");
        assert_eq!(compiled(f, &x), values(&f(&x)), "{shape:?}");
    }
    let counts = Tensor::from_vec([2, 2], vec![1, 2, 3, 4]).transpose([1, 0]);
    assert_eq!(counts.running_dot(&counts, 0.0).to_vec::<i32>().unwrap(), [1, 10, 4, 20]);
}

#[test]
fn a_row_kernel_refuses_what_is_not_rows_of_one_kind() {
    let x = normal(0, &[2, 3]);
    assert_error(&failure(x.running_dot(normal(0, &[3]), 0.0)), ErrorKind::Value, "RunningDot", "but `y` is f64[3]");
    assert_error(&failure(x.running_dot(x.cast(DType::F32), 0.0)), ErrorKind::Type, "RunningDot", "dtypes");
    assert_error(&failure(x.sum().running_dot(x.sum(), 0.0)), ErrorKind::Value, "RunningDot", "axis");
}

#[test]
fn a_row_kernel_makes_one_group_with_its_neighbours() {
    let x = normal(0, &[24, 100]);
    assert_eq!(steps(|x| x.sin().running_dot(x, 0.0).exp(), &x), [["Sin", "RunningDot", "Exp"]]);
    assert_eq!(steps(|x| x.sin().softmax(-1).exp(), &x), [["Sin", "Softmax", "Exp"]]);
    assert_eq!(steps(|x| x.sin().log_softmax(1).sum(), &x), [["Sin", "LogSoftmax", "ReduceSum"]]);
    assert_eq!(steps(|x| x.sin().softmax(0).exp(), &x), [["Exp"], ["Sin"], ["Softmax"]]);
    assert_eq!(steps(|x| x.sin().softmax(-1).exp(), &normal(0, &[2, 8200])), [["Exp"], ["Sin"], ["Softmax"]]);
}

#[test]
fn softmax_has_the_same_values_in_a_group_and_as_a_kernel() {
    type Function = fn(&Tensor, i64) -> Tensor;
    let functions: [Function; 2] = [|x, axis| x.softmax(axis), |x, axis| x.log_softmax(axis)];
    for (function, shape) in
        functions.into_iter().flat_map(|f| [[1, 2], [300, 5], [9, 301], [70, 1000]].map(|s| (f, s)))
    {
        let x = normal(1, &shape);
        // Behind one more axis of extent 1 the rows are the same, and the kernel computes them.
        let by_kernel = |x: &Tensor| function(&(x * 8.0).reshape([shape[0], shape[1], 1]), 1).reshape(shape) * x;
        let by_rows = |x: &Tensor| function(&(x * 8.0), -1) * x;
        assert_eq!(compiled(by_rows, &x), values(&by_kernel(&x)));
        assert_eq!(values(&gradient(by_rows, &x)), values(&gradient(by_kernel, &x)));
    }
}

#[test]
fn sums_over_rows_of_two_lengths_stay_apart_from_a_row_kernel() {
    let f = |x: &Tensor| {
        let shares = (x - x.sum_keeping([1, 2])).softmax(-1);
        &shares / shares.square().sum_keeping(-1) + shares.sum_keeping([1, 2])
    };
    let x = normal(2, &[40, 6, 31]);
    let (fused, apart) = (compiled(f, &x), values(&f(&x)));
    assert!(fused.iter().zip(&apart).all(|(a, b)| (a - b).abs() < 1e-12));
}

/// `aᵀ b`
#[primitive(inputs(a, b), no_grad(a, b))]
struct Gram;

#[forward]
impl Gram {
    fn infer(a: &Abstract, b: &Abstract) -> Abstract {
        a.with_shape([a.shape()[1], b.shape()[1]])
    }

    fn kernel(a: In<f64>, b: In<f64>, mut y: Out<f64>) {
        for (a, b) in a.chunks(a.shape()[1]).zip(b.chunks(b.shape()[1])) {
            y.iter_mut().enumerate().for_each(|(at, y)| *y += a[at / b.len()] * b[at % b.len()]);
        }
    }

    fn contracted_axes() -> [i64; 2] {
        [0, 0]
    }
}

#[test]
fn a_sum_of_declared_products_is_one_call() {
    let x = Tensor::from_vec([1, 8], (0..8).map(f64::from).collect());
    let f = |x: &Tensor| Ok(x.gram(x) + (x + 1.0).gram(x) + x.gram(x * 2.0));
    let (result, profile) = profile(|| jit(f)(&x).unwrap());
    let products = profile.entries().iter().filter(|entry| entry.primitives() == ["Gram"]);
    assert_eq!(products.map(|entry| entry.calls()).sum::<u64>(), 1);
    assert_eq!(values(&result), values(&f(&x).unwrap()));
}

/// Functions of these names are helpers beside a pass of another kind.
#[primitive(inputs(x), no_grad(x))]
struct Helped;

#[forward]
impl Helped {
    fn summation(terms: [f64; 2]) -> f64 {
        terms[0] + terms[1]
    }

    fn row_kernel<U>(value: U) -> U {
        value
    }

    fn element(x: f64) -> f64 {
        Self::row_kernel(Self::summation([x, x]))
    }
}

#[test]
fn a_helper_may_have_the_name_of_another_pass() {
    assert_eq!(values(&Tensor::from([2.0]).helped()), [4.0]);
}
