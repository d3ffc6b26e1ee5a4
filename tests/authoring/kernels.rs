//! Forward passes that are a shape function and a kernel.

use bprop::ErrorKind;
use bprop::ndarray::{ArrayView1, ArrayView2, ArrayViewMut1};
use bprop::prelude::*;

use crate::{assert_error, failure, gradient, values};

#[primitive(inputs(a, v, b?))]
struct MatrixTimesVector;

#[forward]
impl MatrixTimesVector {
    fn infer(a: &Abstract, v: &Abstract, _b: Option<&Abstract>) -> Result<Abstract> {
        ensure!(a.shape()[1] == v.size(), Value, "cannot multiply {a} by {v}");
        Ok(a.with_shape([a.shape()[0]]))
    }

    fn kernel<'a, T: Real>(a: ArrayView2<'a, T>, v: ArrayView1<'a, T>, b: Option<In<T>>, mut y: ArrayViewMut1<T>) {
        for ((row, column), &entry) in a.indexed_iter() {
            y[row] += entry * v[column];
        }
        y.iter_mut().zip(b.as_deref().unwrap_or_default()).for_each(|(y, &b)| *y += b);
    }
}

#[test]
fn a_kernel_reads_strided_views_and_an_optional_input() {
    let (a, v) = (Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0]), Tensor::from([1.0, 10.0]));
    assert_eq!(values(&MatrixTimesVector.call((&a, &v))), [21.0, 43.0]);
    assert_eq!(values(&a.transpose([1, 0]).matrix_times_vector(&v, &v)), [32.0, 52.0]);
}

#[test]
fn the_kernels_types_are_checked_before_infer_relies_on_them() {
    let v = Tensor::from([1.0, 10.0]);
    let error = failure(MatrixTimesVector.call((&v, &v)));
    assert_error(&error, ErrorKind::Value, "MatrixTimesVector", "`a` must have rank 2");
}

#[primitive(inputs(xs..), outputs(sum, sum_of_squares))]
struct PowerSums;

#[forward]
impl PowerSums {
    fn infer(xs: &[Abstract]) -> Result<(Abstract, Abstract)> {
        ensure!(!xs.is_empty() && xs.iter().all(|x| *x == xs[0]), Value, "needs tensors of one shape");
        Ok((xs[0].clone(), xs[0].clone()))
    }

    fn kernel<T: Real>(xs: Vec<In<T>>, mut sum: Out<T>, mut sum_of_squares: Out<T>) {
        for (position, &x) in xs.iter().flat_map(|x| x.iter().enumerate()) {
            sum[position] += x;
            sum_of_squares[position] += x * x;
        }
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, [Sample::floats([2]), Sample::floats([2]), Sample::floats([2])])]
    }
}

#[bprop("PowerSums")]
fn power_sums(xs: &[Node], dout: (Node, Node)) -> Grads {
    Grads { xs: xs.iter().map(|&x| dout.0 + dout.1 * x * 2.0).collect() }
}

#[test]
fn a_kernel_takes_a_tuple_and_writes_several_outputs() -> Result<()> {
    let xs = vec![Tensor::from([1.0, 2.0]), Tensor::from([3.0, 4.0])];
    let (sum, sum_of_squares) = PowerSums.call(&xs);
    assert_eq!((values(&sum), values(&sum_of_squares)), (vec![4.0, 6.0], vec![10.0, 20.0]));
    let gradients = gradient(|xs: &Vec<Tensor>| PowerSums.call(xs).1, &xs);
    assert_eq!(gradients.iter().map(values).collect::<Vec<_>>(), [[2.0, 4.0], [6.0, 8.0]]);
    assert_error(&failure(PowerSums.call(&xs[..0]).1), ErrorKind::Value, "PowerSums", "of one shape");
    bprop::check(PowerSums)
}

/// Each element of `x`, as often as `counts` says.
#[primitive(inputs(x, counts), no_grad(x, counts))]
struct RunLengthDecode;

#[forward]
impl RunLengthDecode {
    fn infer(x: &Abstract, counts: Indices) -> Abstract {
        x.with_shape([counts.iter().sum::<i64>() as usize])
    }

    fn kernel<T: Element>(x: In<T>, counts: Indices, mut y: Unfilled<T>) {
        let runs = x.iter().zip(counts.iter()).flat_map(|(&x, &count)| std::iter::repeat_n(x, count as usize));
        y.iter_mut().zip(runs).for_each(|(y, x)| *y = x);
    }
}

#[test]
fn a_shape_may_depend_on_data() -> Result<()> {
    let decode = |(x, counts): &(Tensor, Tensor)| x.run_length_decode(counts);
    let compiled = jit(decode);
    for (counts, expected) in [([2i32, 1], vec![5.0, 5.0, 7.0]), ([0, 2], vec![7.0, 7.0])] {
        let inputs = (Tensor::from([5.0, 7.0]), Tensor::from(counts));
        assert_eq!(values(&decode(&inputs)), expected);
        assert_eq!(values(&compiled(&inputs)?), expected);
    }
    Ok(())
}

#[primitive(inputs())]
struct CountTo {
    end: usize,
    dtype: DType,
}

#[forward]
impl CountTo {
    fn infer(&self) -> Abstract {
        Abstract::new(self.dtype, [self.end])
    }

    fn kernel<T: Number>(mut y: Unfilled<T>) {
        y.iter_mut().zip(1..).for_each(|(y, count)| *y = T::of_integer(count));
    }
}

#[test]
fn without_inputs_the_output_decides_the_dtype() -> Result<()> {
    let count_to = |dtype| CountTo { end: 3, dtype }.call::<Tensor>(());
    assert_eq!(count_to(DType::I32).to_vec::<i32>()?, [1, 2, 3]);
    assert_eq!(values(&count_to(DType::F64)), [1.0, 2.0, 3.0]);
    assert_error(&failure(count_to(DType::Bool)), ErrorKind::Type, "CountTo", "not bool");
    Ok(())
}
