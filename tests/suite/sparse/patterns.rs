//! CSR and COO tensors agree with dense arithmetic, and their gradients keep their patterns.

use bprop::ErrorKind::{Type, Value};
use bprop::prelude::*;
use bprop::{ErrorKind, SparseFormat};
use fastrand::Rng;

use super::{counting, indices, random};
use crate::support::*;

/// `[[0, 1, 0], [0, 0, 0], [2, 0, 3]]`
fn matrix() -> Tensor {
    indices(&[0, 1, 1, 3]).csr_tensor(indices(&[1, 0, 2]), counting(&[3]), [3, 3])
}

fn parts(x: &Tensor) -> Vec<Tensor> {
    vec![x.csr_indptr(), x.csr_indices(), x.csr_values(), x.csr_dense_shape()]
}

#[test]
fn a_gradient_keeps_the_pattern() {
    let loss = |a: &Tensor| a.csr_mv(counting(&[3, 1])).sum() + a.csr_values().square().sum();
    let expected = [0.0, 1.0, 1.0, 3.0, 1.0, 0.0, 2.0, 4.0, 5.0, 9.0, 3.0, 3.0];
    assert_gives(|a| grad(loss)(a).map(|gradient| parts(&gradient)), &matrix(), &expected);
    assert_gives(|a| Ok(hvp(loss, a, a)?.csr_values()), &matrix(), &[2.0, 4.0, 6.0]);
    assert_gives(|a| Ok(jvp(|a| a.csr_mul(2.0), a, a)?.1.csr_values()), &matrix(), &[2.0, 4.0, 6.0]);
    assert_gives(|a| Ok(grad(|_: &Tensor| scalar(1.0))(a)?.csr_indices()), &matrix(), &[1.0, 0.0, 2.0]);

    let tape = Tape::new();
    let watched = tape.watch(&matrix());
    let compiled = jit(|a: &Tensor| a.csr_mul(3.0))(&watched).unwrap();
    assert_eq!(values(&tape.backward(&compiled).grads(&watched).unwrap().csr_values()), [3.0; 3]);

    let points = Tensor::from_vec([2, 3], vec![1i32, 0, 1, 1, 0, 1]).coo_tensor(counting(&[2]), [2, 1, 2]);
    let of_points = |x: &Tensor| {
        let gradient = grad(|x: &Tensor| x.to_dense().square().sum())(x)?;
        Ok((gradient.coo_indices(), gradient.coo_values(), gradient.coo_dense_shape()))
    };
    assert_gives(of_points, &points, &[1.0, 0.0, 1.0, 1.0, 0.0, 1.0, 6.0, 6.0, 2.0, 1.0, 2.0]);
}

#[test]
fn a_csr_tensor_passes_through_branches_and_loops() {
    let loss = |a: &Tensor| {
        let goes_on = |a: &Tensor| a.csr_values().sum().less(20.0);
        let grown = while_loop(a, goes_on, |a| a.csr_mul(2.0))?;
        Ok(cond(&goes_on(&grown), || a.clone(), || grown.csr_div(8.0))?.csr_reduce_sum(0).sum())
    };
    assert_gives(|a| Ok(grad(loss)(a)?.csr_values()), &matrix(), &[0.5; 3]);
}

#[test]
fn a_seed_must_have_the_pattern_of_its_value() {
    let other = indices(&[0, 2, 2, 3]).csr_tensor(indices(&[1, 0, 2]), counting(&[3]), [3, 3]);
    assert_fails(|a| vjp(|a| a.csr_mul(2.0), a)?.1.apply(&other), &matrix(), Value, &["pattern"]);
    assert_fails(|a| jvp(|a| a.csr_mul(2.0), a, &other), &matrix(), Value, &["pattern"]);
    assert_fails(|a| jvp(|a| a.csr_mul(2.0), a, &counting(&[3, 3])), &matrix(), Value, &["tangent"]);
}

/// The parts of a pattern with repeats, and the 0 or 1 of each place and entry.
fn random_pattern(rng: &mut Rng, [rows, columns]: [usize; 2]) -> (Tensor, Tensor, Tensor) {
    let count = if rows * columns == 0 { 0 } else { rng.usize(..7) };
    let mut places: Vec<usize> = (0..count).map(|_| rng.usize(..rows * columns)).collect();
    places.sort_by_key(|place| place / columns);
    let starts = (0..=rows).map(|row| places.iter().filter(|&place| place / columns < row).count() as i32);
    let marks = (0..rows * columns).flat_map(|place| places.iter().map(move |&own| f64::from(own == place)));
    let own_columns: Vec<i64> = places.iter().map(|place| (place % columns) as i64).collect();
    (starts.collect::<Vec<_>>().into(), own_columns.into(), Tensor::from_vec([rows, columns, count], marks.collect()))
}

#[test]
fn random_matrices_agree_with_dense_arithmetic() {
    for seed in 0..16 {
        let rng = &mut Rng::with_seed(seed);
        let (plane, depth) = ([rng.usize(..4), rng.usize(..4)], &[2][..rng.usize(..2)]);
        let (indptr, columns, marks) = random_pattern(rng, plane);
        let shape = [&plane[..], depth].concat();
        let partner: Vec<usize> = shape.iter().map(|&extent| if rng.bool() { 1 } else { extent }).collect();
        let partner = &partner[rng.usize(..=partner.len())..];
        let stored = [&[columns.size()], depth].concat();
        let at = [&stored[..], partner, &plane[1..]].map(|shape| random(rng, shape));
        let direction = at.map_tensors(|tensor| random(rng, &tensor.shape()));
        let axis = rng.usize(..shape.len());

        let results = |is_sparse: bool, [values, other, vector]: &[Tensor; 3]| {
            if is_sparse {
                let a = indptr.csr_tensor(&columns, values, &shape[..]);
                let product = depth.is_empty().then(|| a.csr_mv(vector));
                (a.csr_mul(other).to_dense(), a.csr_div(other).to_dense(), a.csr_reduce_sum(axis as i64), product)
            } else {
                let a = (marks.reshape([&marks.shape()[..], &[1][..depth.len()]].concat()) * values).sum_over([2]);
                (&a * other, &a / other, a.sum_keeping([axis]), depth.is_empty().then(|| (&a * vector).sum_over([1])))
            }
        };
        let all = |is_sparse: bool, at: &[Tensor; 3]| {
            let f = |at: &[Tensor; 3]| results(is_sparse, at);
            let loss = |at: &[Tensor; 3]| f(at).tensors().into_iter().fold(scalar(0.0), |sum, y| sum + y.sin().sum());
            Result::Ok((jvp(f, at, &direction)?, grad(loss)(at)?, hvp(loss, at, &direction)?))
        };
        assert_gives(|at| all(true, at), &at, &values(&all(false, &at).unwrap()));
    }
}

#[test]
fn a_matrix_of_a_million_squared_costs_what_it_stores() {
    const N: usize = 1_000_000;
    let starts: Vec<i64> = (0..=N).map(|row| i64::from(row > 0) + i64::from(row == N)).collect();
    let a = Tensor::from(starts).csr_tensor(indices(&[N as i64 - 1, 5]), counting(&[2]), [N, N]);
    let loss = |a: &Tensor| a.csr_mul(3.0).csr_reduce_sum(1).sparse_gather(indices(&[N as i64 - 1]), 0).sum();
    let gradient = jit(grad(loss))(&a).unwrap();
    assert_eq!(gradient.meta().unwrap().sparse_format(), Some(SparseFormat::Csr));
    assert_eq!(values(&gradient.csr_values()), [0.0, 3.0]);
    assert_refused(a.to_dense().meta(), Value, &["ToDense", "limit"]);

    let points = indices(&[7, 1 << 39]).reshape([1, 2]).coo_tensor(counting(&[1]), [1 << 40, 1 << 40]);
    assert_gives(|x| Ok(grad(|x: &Tensor| x.coo_values().square().sum())(x)?.coo_values()), &points, &[2.0]);
}

#[test]
fn bad_parts_are_refused() {
    let refused = |indptr: Tensor, columns: Tensor, kind: ErrorKind, word: &str| {
        let at = (indptr, columns, counting(&[2]));
        assert_fails(|(p, c, v)| p.csr_tensor(c, v, [3, 2]), &at, kind, &["MakeCSRTensor", word]);
        let scaled = |(p, c, v): &(Tensor, Tensor, Tensor)| CSRMul { dense_shape: vec![3, 2] }.call((p, c, v, 2.0));
        assert_fails(scaled, &at, kind, &["CSRMul"]);
    };
    refused(indices(&[0, 2, 1, 2]), indices(&[0, 1]), Value, "sorted");
    refused(indices(&[1, 1, 1, 2]), indices(&[0, 1]), Value, "from 0 to 2");
    refused(indices(&[0, 1, 1, 1]), indices(&[0, 1]), Value, "from 0 to 2");
    refused(indices(&[0, 1, 2]), indices(&[0, 1]), Value, "`indptr` must have shape [4]");
    refused(indices(&[0, 1, 1, 2]), indices(&[0, 2]), Value, "holds 2");
    refused(indices(&[0, 1, 1, 2]), indices(&[-1, 0]), Value, "holds -1");
    refused(indices(&[0, 1, 1, 1]), indices(&[0]), Value, "`values` must have shape [1]");
    refused(counting(&[4]), indices(&[0, 1]), Type, "i32 or i64");
    refused(indices(&[0, 1, 1, 2]), counting(&[2]), Type, "i32 or i64");

    let coo = |points: Tensor| points.coo_tensor(counting(&[1]), [3, 2]).meta();
    assert_refused(coo(indices(&[1, 2]).reshape([1, 2])), Value, &["MakeCOOTensor", "holds 2"]);
    assert_refused(coo(indices(&[1])), Value, &["MakeCOOTensor", "shape [1, 2]"]);
    assert_refused(coo(counting(&[1, 2])), Type, &["MakeCOOTensor", "i32 or i64"]);
}

#[test]
fn no_primitive_mistakes_a_sparse_tensor_for_a_dense_one() {
    assert_fails(|a| a + 1.0, &matrix(), Type, &["Add", "CSR f64[3, 3]", "to_dense"]);
    assert_fails(|a| a.coo_values(), &matrix(), Type, &["COOTensorGetValues", "COO"]);
    assert_fails(|a| a.csr_mv(a), &counting(&[2]), Type, &["CSR tensor"]);
    assert_refused(matrix().to_vec::<f64>(), Type, &["to_dense"]);
    let huge = indices(&[7, 7]).reshape([1, 2]).coo_tensor(counting(&[1]), [1 << 40, 1 << 40]);
    assert_refused(jacobian(Tensor::clone)(&huge), Type, &["dense"]);
    assert_refused(scan(&(), &huge, |(), _| ((), ())), Type, &["dense"]);
    for primitive in bprop::declarations().iter().filter(|primitive| primitive.name() != "Print") {
        let Ok(instance) = bprop::DynPrimitive::new(primitive.name(), &[]) else { continue };
        for sparse in [&matrix(), &huge] {
            let arguments = vec![bprop::Argument::Tuple(vec![sparse.clone()]); primitive.inputs().len()];
            if let Err(error) = instance.call::<Tensor>(&arguments) {
                assert!(!error.to_string().contains("panicked"), "{error}");
            }
        }
    }
}
