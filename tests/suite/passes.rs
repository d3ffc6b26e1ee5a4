//! The passes of the `ascend` target change which primitives a rule emits, and not its numbers.

use bprop::inspect::{Stage, draw};
use bprop::prelude::*;
use bprop::program::without_simplification;
use bprop::{Outcome, Target, with_target};

use crate::support::assert_gives;

const TARGETS: [Target; 2] = [Target::Cpu, Target::Ascend];

/// Simplification would fold constant calls away, and inline compositions.
fn emits<P: Tree, O: Outcome>(f: impl Fn(&P) -> O, at: &P, primitive: &str) -> bool {
    without_simplification(|| draw(f, at, Stage::Expanded)).unwrap().to_string().contains(&format!("= {primitive}"))
}

/// `x`, `scale`, `bias`, `mean` and `variance`.
fn batch_norm_inputs() -> [Tensor; 5] {
    let of_channels = |values: [f64; 2]| Tensor::from_vec([2], values.into());
    let [scale, bias, mean, variance] = [[4.0, 6.0], [0.0, 0.0], [1.0, 1.0], [3.0, 8.0]].map(of_channels);
    [Tensor::from_vec([1, 2], vec![3.0, 7.0]), scale, bias, mean, variance]
}

/// Checks the gradients of the inputs at some positions, and whether `ascend` rewrites them.
#[track_caller]
fn check_batch_norm(is_training: bool, wanted: &[usize], expected: &[f64], is_rewritten: bool) {
    let gradients = grad(|varied: &Vec<Tensor>| {
        let mut inputs = batch_norm_inputs();
        wanted.iter().zip(varied).for_each(|(&position, value)| inputs[position] = value.clone());
        let [x, scale, bias, mean, variance] = inputs;
        let (y, _, _): (Tensor, _, _) = BatchNorm { is_training, epsilon: 1.0 }.call((x, scale, bias, mean, variance));
        (y * Tensor::from_vec([1, 2], vec![1.0, 4.0])).sum()
    });
    let at: Vec<Tensor> = wanted.iter().map(|&position| batch_norm_inputs()[position].clone()).collect();
    for target in TARGETS {
        with_target(target, || {
            assert_gives(&gradients, &at, expected);
            let is_rewritten = is_rewritten && target == Target::Ascend;
            assert_eq!(emits(&gradients, &at, "BNInferGrad"), is_rewritten, "{target:?}");
            assert_eq!(emits(&gradients, &at, "BatchNormGrad"), !is_rewritten, "{target:?}");
        });
    }
}

#[test]
fn inference_batch_norm_emits_bn_infer_grad_only_on_ascend() {
    check_batch_norm(false, &[0], &[2.0, 8.0], true);
}

#[test]
fn mean_and_variance_keep_their_true_gradients() {
    check_batch_norm(false, &[0, 3, 4], &[2.0, 8.0, -2.0, -8.0, -0.5, -8.0 / 3.0], true);
}

#[test]
fn a_gradient_for_scale_or_bias_suppresses_bn_infer_grad() {
    check_batch_norm(false, &[0, 1], &[2.0, 8.0, 1.0, 8.0], false);
    check_batch_norm(false, &[0, 2], &[2.0, 8.0, 1.0, 4.0], false);
}

#[test]
fn training_suppresses_bn_infer_grad() {
    check_batch_norm(true, &[0], &[0.0, 0.0], false);
}

/// The gradient of the logits, from the logits and `dout`.
fn cross_entropy_gradient(labels: &[i64]) -> impl Fn(&(Tensor, Tensor)) -> Result<Tensor> + Sync {
    move |(logits, dout)| {
        let labels = Tensor::from_vec([labels.len()], labels.to_vec());
        vjp(|logits: &Tensor| logits.cross_entropy(&labels), logits)?.1.apply(dout)
    }
}

#[test]
fn only_ascend_emits_the_dense_cross_entropy() {
    let (gradient, at) = (cross_entropy_gradient(&[0, 1]), (Tensor::zeros(DType::F32, [2, 2]), Tensor::scalar(2f32)));
    for target in TARGETS {
        with_target(target, || {
            assert_gives(&gradient, &at, &[-0.5, 0.5, 0.5, -0.5]);
            assert_eq!(emits(&gradient, &at, "SoftmaxCrossEntropyWithLogits"), target == Target::Ascend);
            assert_eq!(emits(&gradient, &at, "Tile"), target == Target::Ascend);
            assert_eq!(
                draw(&gradient, &at, Stage::Expanded).unwrap().to_string().contains("is_grad=true"),
                target == Target::Cpu
            );
        });
    }
}

#[test]
fn one_row_of_f64_logits_keeps_its_dtype_and_needs_no_tile() {
    let gradient = cross_entropy_gradient(&[1]);
    let at = (Tensor::from_vec([1, 2], vec![0.0, 3f64.ln()]), Tensor::scalar(1.0));
    for target in TARGETS {
        with_target(target, || {
            assert_gives(&gradient, &at, &[0.25, -0.25]);
            assert_eq!(gradient(&at).unwrap().dtype(), DType::F64);
            assert!(!emits(&gradient, &at, "Tile"));
        });
    }
}

#[test]
fn the_eager_engine_applies_the_passes_too() {
    // Nothing but the rewritten gradients calls these two rules, which a second derivative then needs.
    #[bprop("BNInferGrad", scoped)]
    fn refuse_bn_infer_grad() -> Result<Grads> {
        Err(error!(Value, "rewritten"))
    }
    #[bprop("SoftmaxCrossEntropyWithLogits", scoped)]
    fn refuse_dense() -> Result<Grads> {
        Err(error!(Value, "rewritten"))
    }
    let [x, scale, bias, mean, variance] = batch_norm_inputs();
    let normalized = |x: &Tensor| x.batch_norm(&scale, &bias, &mean, &variance, false).0.square().sum();
    let entropy = |x: &Tensor| x.cross_entropy(Tensor::from_vec([1], vec![1i64]));
    type Loss<'a> = &'a dyn Fn(&Tensor) -> Tensor;
    let losses: [(Loss, _); 2] = [(&normalized, refuse_bn_infer_grad()), (&entropy, refuse_dense())];
    for (loss, rule) in losses {
        for target in TARGETS {
            let second = grad(|x: &Tensor| Ok::<_, bprop::Error>(grad(loss)(x)?.square().sum()));
            let result = with_target(target, || bprop::with_override(&rule, || second(&x)));
            let is_refused = result.is_err_and(|error| error.to_string().contains("rewritten"));
            assert_eq!(is_refused, target == Target::Ascend);
        }
    }
}
