//! Hinge losses over classes.

use bprop::kernel::parallel;

use crate::activation::lines::Lines;
use crate::checks::{extents, indices_within, require_same_floats, require_shape, require_shaped};
use crate::compute::scratch::{OrFail, collected};
use crate::prelude::*;
use crate::ranges::counting;

/// Scores that repay handing them to a thread.
const PIECE: usize = 1 << 12;

/// For each row of `x [N, C]` with the class `t` in `target [N]`, `weight[t] / C` times the sum over the other classes
/// `c` of `max(0, margin - x[t] + x[c])^p`. A hinge at exactly 0 passes no gradient.
#[primitive(inputs(x, target, weight?), outputs(loss), no_grad(target))]
pub struct MultiMarginLoss {
    /// 1 or 2.
    #[default(1)]
    pub p: usize,
    /// The lead that costs nothing.
    #[default(1.0)]
    pub margin: f64,
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
}

#[forward]
impl MultiMarginLoss {
    fn compose(&self, x: Node, target: Node, weight: Option<Node>) -> Result<Node> {
        require_same_floats(&[x, weight.unwrap_or(x)])?;
        let [rows, classes] = extents("x", &x.shape())?;
        ensure!(matches!(self.p, 1 | 2), Value, "`p` must be 1 or 2, not {}", self.p);
        require_shaped("target", target, &[rows])?;
        weight.map_or(Ok(()), |weight| require_shaped("weight", weight, &[classes]))?;
        let target = indices_within("target", target, 0, classes as i64 - 1)?;
        let gaps = self.margin - x.gather_elements(target.expand_dims(1), 1) + x;
        let hinges = target.expand_dims(1).equal(counting(classes)).select(0.0, gaps).relu();
        let terms = if self.p == 2 { hinges.square() } else { hinges }.sum_over(1) / classes as f64;
        Ok(self.reduction.reduce(weight.map_or(terms, |weight| terms * weight.gather(target, 0))))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([2, 3]), Tensor::from([2i64, 0]), Sample::floats([3]));
        [1, 2].sampled(|p| Sample::new(Self { p, ..Self::default() }, &inputs))
    }
}

#[bprop("MultiMarginLoss")]
fn multi_margin_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// For each row of `x [N, C]`, `1 / C` times the sum of `max(0, 1 - x[t] + x[c])` over each label `t` and each class
/// `c` that is no label. A hinge at exactly 0 passes no gradient.
///
/// The labels of a row are its integers in `target [N, C]` before the first -1. An entry below -1, or no class, is
/// refused.
#[primitive(inputs(x, target), outputs(loss), no_grad(target))]
pub struct MultilabelMarginLoss {
    /// What becomes of the terms.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
}

#[forward]
impl MultilabelMarginLoss {
    fn compose(&self, x: Node, target: Node) -> Node {
        self.reduction
            .reduce(LabelHinges.call::<Node>((x, target)).0 / x.shape().last().map_or(1.0, |&classes| classes as f64))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), sample_labels())]
    }
}

fn sample_labels() -> (Tensor, Tensor) {
    (Tensor::from([[0.3, -1.5, 0.9], [1.2, 0.5, -0.9]]), Tensor::from([[2i64, 2, -1], [0, -1, 1]]))
}

#[bprop("MultilabelMarginLoss")]
fn multilabel_margin_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The sum of the hinges of `MultilabelMarginLoss` in each row, and its derivatives, which are whole numbers.
#[primitive(inputs(x, target), outputs(sums, slopes), no_grad(target), batch(fold(x, target)), methods())]
struct LabelHinges;

#[forward]
impl LabelHinges {
    fn infer(x: &Abstract, target: &Abstract) -> Result<(Abstract, Abstract)> {
        let [rows, _] = extents("x", x.shape())?;
        require_shape("target", target, x.shape()).map(|()| (x.with_shape([rows]), x.clone()))
    }

    fn kernel<T: Real>(x: In<T>, target: Indices, mut sums: Out<T>, mut slopes: Out<T>) -> Result<()> {
        let classes = x.shape()[1].max(1);
        crate::index::rows::require_within("target", &target, -1..classes as i64)?;
        let rows = PIECE.div_ceil(classes);
        parallel(
            sums.chunks_mut(rows).zip(slopes.chunks_mut(rows * classes)).enumerate(),
            |(piece, (sums, slopes))| {
                for (row, (sum, slopes)) in (piece * rows..).zip(sums.iter_mut().zip(slopes.chunks_exact_mut(classes)))
                {
                    let labels =
                        target[row * classes..][..classes].split(|&label| label < 0).next().unwrap_or_default();
                    *sum = hinges(&x[row * classes..][..classes], labels, slopes);
                }
            },
        );
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, sample_labels())]
    }
}

#[bprop("LabelHinges")]
fn label_hinges(out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: dout.0.expand_dims(1) * out.1.stop_gradient() }
}

/// The sum of the hinges of one row, whose slopes are added to `slopes`.
fn hinges<T: Real>(x: &[T], labels: &[i64], slopes: &mut [T]) -> T {
    let (mut rivals, mut sum) = (collected(x.iter().copied()).or_fail(), 0.0);
    labels.iter().for_each(|&label| rivals[label as usize] = T::NEG_INFINITY);
    for &label in labels {
        let (lead, mut count) = (T::ONE - x[label as usize], 0);
        sum +=
            Lines::row_sum(&rivals, &rivals, |rival, _| if rival <= -lead { T::ZERO } else { lead + rival }).to_f64();
        for (slope, &rival) in slopes.iter_mut().zip(&rivals) {
            (*slope, count) = (*slope + if rival > -lead { T::ONE } else { T::ZERO }, count + u32::from(rival > -lead));
        }
        slopes[label as usize] -= T::of(count.into());
    }
    T::of(sum)
}
