//! Products and gathers that run band by band, inside the group that reads them.

use bprop::ErrorKind::Value;
use bprop::inspect::profile;
use bprop::prelude::*;

use crate::support::*;

/// Rows of 16 elements that make eight bands and a short one.
const ROWS: usize = 8 * 4096 + 5;

fn normal(seed: u64, shape: &[usize]) -> Tensor {
    random_key(seed).random_normal(DType::F64, shape)
}

fn positions(count: usize, extent: i64) -> Tensor {
    Tensor::from_vec([count], (0..count as i64).map(|at| at * at % (2 * extent) - extent).collect())
}

/// Checks the compiled results against the eager ones, and gives the primitives of each step that has several.
fn fused<P: Tree, R: Tree>(f: impl Fn(&P) -> Result<R> + Sync, at: &P) -> Vec<Vec<&'static str>> {
    let (results, profile) = profile(|| jit(&f)(at).unwrap());
    assert_close(&values(&results), &values(&f(at).unwrap()));
    profile.entries().iter().map(|entry| entry.primitives().to_vec()).filter(|names| names.len() > 1).collect()
}

fn has_step(steps: &[Vec<&str>], names: &[&str]) -> bool {
    steps.iter().any(|step| names.iter().all(|name| step.contains(name)))
}

#[test]
fn an_activation_and_its_gradient_follow_their_products() {
    let at = [normal(0, &[ROWS, 3]), normal(1, &[16, 3]), normal(2, &[16]), normal(3, &[16, 2])];
    for (activation, name) in [(Tensor::tanh as fn(&Tensor) -> Tensor, "Tanh"), (Tensor::gelu, "GeLU")] {
        let loss = |[x, w, b, v]: &[Tensor; 4]| activation(&Dense.call((x, w, Some(b)))).matmul(v).square().mean();
        let steps = fused(value_and_grad(loss), &at);
        assert!(has_step(&steps, &["Dense", name]), "{steps:?}");
        assert!(has_step(&steps, &["MatMul", &format!("{name}Grad")]), "{steps:?}");
    }
}

#[test]
fn several_kernels_feed_one_group_which_may_also_read_their_operands() {
    let at = [normal(0, &[16, ROWS]), normal(1, &[16, 16]), normal(2, &[50, 16]), positions(ROWS, 50)];
    let layer = |[x, w, table, rows]: &[Tensor; 4]| {
        let x = x.transpose([1, 0]).sin();
        let y = (x.matmul(w.transpose([1, 0])) * table.gather(rows, 0)).cos() + &x;
        Ok((&y - y.mean_keeping(-1), y.sum_over(0)))
    };
    assert!(has_step(&fused(layer, &at), &["MatMul", "Gather", "Cos"]));
}

#[test]
fn a_stencil_by_indices_is_one_pass() {
    let at = [normal(0, &[1000]), positions(16 * ROWS, 1000), positions(16 * ROWS, 7)];
    let energy = |[x, from, to]: &[Tensor; 3]| Ok((x.gather(from, 0) - x.gather(to, 0)).square().sum());
    assert_eq!(fused(energy, &at), [["Gather", "Gather", "Sub", "Square", "ReduceSum"]]);
    let too_far = [normal(0, &[999]), at[1].clone(), &at[2] + 993];
    assert_fails(energy, &too_far, Value, &["Gather", "out of range"]);
}

#[test]
fn a_cut_that_is_not_along_the_result_is_not_made() {
    let at = [normal(0, &[1024, 2]), positions(1024, 2)];
    let steps = fused(|[x, columns]: &[Tensor; 2]| Ok(x.gather(columns, 1).sin().sum()), &at);
    assert!(!has_step(&steps, &["Gather"]), "{steps:?}");
}
