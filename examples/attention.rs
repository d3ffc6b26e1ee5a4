//! Fused attention as a crate of your own would write it: a forward kernel that works tile by tile and leaves a residual,
//! a backward kernel, and the composition that says what they mean. Neither kernel ever holds all the scores.

use bprop::ndarray::{ArrayView2, ArrayViewMut2};
use bprop::v2::kernel::{add_matrix_product, matrix_product, parallel, vectorize, with_scratch};
use bprop::v2::prelude::*;

/// The queries whose scores are computed at a time.
const TILE: usize = 96;

/// `softmax(q kᵀ / sqrt(width)) v` for each head. The last two axes are the tokens and the width.
#[primitive(inputs(q, k, v), outputs(out, log_sums))]
pub struct Attention;

/// For each query, the logarithm of the sum of its weights, from which the backward kernel finds those again.
struct LogSums<T>(Vec<T>);

#[forward]
impl Attention {
    fn infer(q: &Abstract, k: &Abstract, v: &Abstract) -> Result<(Abstract, Abstract)> {
        ensure!(q.rank() >= 2 && q.size() > 0 && k.size() > 0, Value, "takes matrices with elements, not {q} and {k}");
        let fits = k.rank() == q.rank() && k.shape().with(q.rank() - 2, q.shape()[q.rank() - 2]) == *q.shape();
        ensure!(fits && v == k, Value, "{q}, {k} and {v} may differ only in the number of queries");
        Ok((q.clone(), Abstract::residual()))
    }

    fn kernel<T: Real>(q: In<T>, k: In<T>, v: In<T>, mut out: Unfilled<T>, log_sums: ResidualSlot) {
        let ([queries, width], [keys, _]) = (sides(&q), sides(&k));
        let (scale, mut logs) = (T::of(width as f64).sqrt().recip(), vec![T::ZERO; q.len() / width]);
        parallel(out.chunks_mut(queries * width).zip(logs.chunks_mut(queries)).enumerate(), |(at, (out, logs))| {
            let [q, k, v] = [&q, &k, &v].map(|x| head(x, at));
            for ((q, out), logs) in q.chunks(TILE * width).zip(out.chunks_mut(TILE * width)).zip(logs.chunks_mut(TILE))
            {
                with_scratch(logs.len() * keys, |weights| {
                    product(weights, rows(q, width), rows(k, width).t());
                    weights.chunks_mut(keys).zip(&mut *logs).for_each(|(row, log)| *log = normalize(row, scale));
                    product(out, rows(weights, keys), rows(v, width));
                });
            }
        });
        log_sums.set(LogSums(logs));
    }

    fn compose(q: Node, k: Node, v: Node) -> Node {
        let scores = BatchMatMul { transpose_a: false, transpose_b: true }.call((q, k));
        (scores / (q.shape()[q.rank() - 1] as f64).sqrt()).softmax(-1).batch_matmul(v)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 3, 4]), Sample::floats([2, 5, 4]), Sample::floats([2, 5, 4])))]
    }
}

#[bprop("Attention")]
fn attention(q: Node, k: Node, v: Node, out: (Node, Node), dout: (Node, Node)) -> Grads {
    let (q, k, v) = AttentionGrad.call((q, k, v, out.1, dout.0, (dout.0 * out.0).sum_over(-1)));
    Grads { q, k, v }
}

/// The backward kernel, which needs no rule. `means` has the weighted mean of each query's gradients of its weights.
#[primitive(inputs(q, k, v, log_sums, dy, means), outputs(dq, dk, dv), methods())]
struct AttentionGrad;

#[forward]
impl AttentionGrad {
    fn infer(
        q: &Abstract,
        k: &Abstract,
        v: &Abstract,
        _log_sums: &Abstract,
        _dy: &Abstract,
        _means: &Abstract,
    ) -> Vec<Abstract> {
        vec![q.clone(), k.clone(), v.clone()]
    }

    fn kernel<T: Real>(
        q: In<T>,
        k: In<T>,
        v: In<T>,
        log_sums: Residual<LogSums<T>>,
        dy: In<T>,
        means: In<T>,
        mut dq: Unfilled<T>,
        mut dk: Out<T>,
        mut dv: Out<T>,
    ) {
        let ([queries, width], [keys, _]) = (sides(&q), sides(&k));
        let (scale, of_keys) =
            (T::of(width as f64).sqrt().recip(), dk.chunks_mut(keys * width).zip(dv.chunks_mut(keys * width)));
        parallel(dq.chunks_mut(queries * width).zip(of_keys).enumerate(), |(at, (dq, (dk, dv)))| {
            let [q, k, v, dy] = [&q, &k, &v, &dy].map(|x| head(x, at));
            for (tile, dq) in dq.chunks_mut(TILE * width).enumerate() {
                let [q, dy] = [q, dy].map(|x| rows(&x[tile * TILE * width..][..dq.len()], width));
                with_scratch(2 * q.nrows() * keys, |both| {
                    let (weights, dscores) = both.split_at_mut(q.nrows() * keys);
                    product(weights, q, rows(k, width).t());
                    product(dscores, dy, rows(v, width).t());
                    for (query, row) in
                        (at * queries + tile * TILE..).zip(weights.chunks_mut(keys).zip(dscores.chunks_mut(keys)))
                    {
                        through_softmax(row, scale, log_sums.0[query], means[query]);
                    }
                    product(dq, rows(dscores, keys), rows(k, width));
                    add_product(dk, rows(dscores, keys).t(), q);
                    add_product(dv, rows(weights, keys).t(), dy);
                });
            }
        });
    }
}

/// Turns a row of scores into weights, and returns the logarithm of what they summed to.
fn normalize<T: Real>(row: &mut [T], scale: T) -> T {
    vectorize(
        #[inline(always)]
        || {
            let most = scale * fold(row, T::NEG_INFINITY, |a, b| if a > b { a } else { b });
            for score in &mut *row {
                *score = score.mul_add(scale, -most).exp();
            }
            let sum = fold(row, T::ZERO, |a, b| a + b);
            row.iter_mut().for_each(|weight| *weight *= sum.recip());
            most + sum.ln()
        },
    )
}

/// Turns a row of scores into weights, and the gradients of the weights into those of the scores.
fn through_softmax<T: Real>((scores, gradients): (&mut [T], &mut [T]), scale: T, log_sum: T, mean: T) {
    vectorize(
        #[inline(always)]
        || {
            for (score, gradient) in scores.iter_mut().zip(gradients) {
                *score = score.mul_add(scale, -log_sum).exp();
                *gradient = (*gradient - mean) * *score * scale;
            }
        },
    );
}

/// Combines the elements in separate lanes, which become vectors.
#[inline(always)]
fn fold<T: Real>(row: &[T], start: T, combine: impl Fn(T, T) -> T) -> T {
    let ((chunks, rest), mut lanes) = (row.as_chunks::<32>(), [start; 32]);
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &x)| *lane = combine(*lane, x));
    }
    lanes.iter().chain(rest).fold(start, |all, &x| combine(all, x))
}

fn sides<T>(x: &In<T>) -> [usize; 2] {
    [2, 1].map(|back| x.shape()[x.shape().len() - back])
}

fn head<T: Real>(x: &In<T>, at: usize) -> &[T] {
    let [tokens, width] = sides(x);
    &x[at * tokens * width..][..tokens * width]
}

fn rows<T>(elements: &[T], width: usize) -> ArrayView2<'_, T> {
    ArrayView2::from_shape((elements.len() / width, width), elements).expect("the rows are whole")
}

fn product<T: Real>(c: &mut [T], a: ArrayView2<T>, b: ArrayView2<T>) {
    let c = ArrayViewMut2::from_shape((a.nrows(), b.ncols()), c).expect("there is room for the product");
    matrix_product(c, a, b).expect("`infer` has checked the shapes");
}

fn add_product<T: Real>(c: &mut [T], a: ArrayView2<T>, b: ArrayView2<T>) {
    let c = ArrayViewMut2::from_shape((a.nrows(), b.ncols()), c).expect("there is room for the product");
    add_matrix_product(c, a, b).expect("`infer` has checked the shapes");
}

pub fn main() -> Result<()> {
    bprop::check(Attention)?;
    println!("the kernels agree with the composition and with finite differences, to second order");

    let [x, direction] = [0, 1].map(|seed| random_key(seed).random_normal(DType::F64, [4, 2]));
    let attend = |x: &Tensor| x.attention(x, x).0;
    println!("forward derivative:\n{:.4}", jvp(attend, &x, &direction)?.1);
    println!("Hessian times a vector:\n{:.4}", hvp(|x| attend(x).square().sum(), &x, &direction)?);
    println!("the Jacobian has shape {:?}", jacobian(attend)(&x)?.shape());
    Ok(())
}
