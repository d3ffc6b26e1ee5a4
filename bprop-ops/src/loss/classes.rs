//! The cross-entropy with weights, smoothing, ignored positions and soft targets.

use super::cross_entropy::{Block, for_blocks};
use super::terms::require_classes;
use crate::activation::lines::from_peak;
use crate::checks::{as_indices, extents, require_same_floats, require_shape, require_shaped};
use crate::compute::scratch::scratch;
use crate::prelude::*;
use crate::pullback::pulled_back;
use crate::ranges::counting;

/// `-sum(weight q log_softmax(input))` over the classes, on axis 1 of `input [N, C, ...]` or the only one of `[C]`.
///
/// An integer `target` has the shape of the terms and names the class where `q` is 1. A float one is `q` itself, and is
/// differentiable. `weight` is `[C]`. A class whose `q` is 0 adds nothing, even at a logit of -inf. The gradient of
/// `input` is the only matrix that a step writes.
#[primitive(inputs(input, target, weight?), outputs(loss))]
pub struct CrossEntropyLoss {
    /// What becomes of the terms. For an integer target, the mean divides by the weights of the classes that it names.
    #[default(LossReduction::Mean)]
    pub reduction: LossReduction,
    /// The integer target whose logits are not read, and whose term is 0.
    #[default(-100)]
    pub ignore_index: i64,
    /// The share of `q`, from 0 to 1, that is spread evenly over the classes.
    #[default(0.0)]
    pub label_smoothing: f64,
}

#[forward]
impl CrossEntropyLoss {
    fn compose(&self, input: Node, target: Node, weight: Option<Node>) -> Result<Node> {
        let (Self { reduction, ignore_index, label_smoothing }, shape) = (self.clone(), input.shape());
        let (axis, is_soft) = (shape.axis(i64::from(shape.len() > 1))?, target.dtype().is_float());
        let terms_shape = shape.without(axis);
        require_shaped("target", target, if is_soft { &shape } else { &terms_shape })?;
        let rows = |x: Node| x.move_axis(axis as i64, -1).reshape([terms_shape.size(), shape[axis]]);
        let (labels, shares) = if is_soft {
            (None, Some(rows(target)))
        } else {
            (Some(as_indices("target", target)?.flatten_all()), None)
        };
        require_same_floats(&[input].into_iter().chain(shares).chain(weight).collect::<Vec<_>>())?;
        let terms: Node =
            CrossEntropyTerms { ignore_index, label_smoothing }.call((rows(input), labels, shares, weight));
        let (LossReduction::Mean, Some(labels)) = (reduction, labels) else {
            return Ok(reduction.reduce(terms.reshape(terms_shape)));
        };
        let counts = labels.not_equal(ignore_index);
        let weights = match weight.filter(|_| shape[axis] > 0) {
            Some(weight) => counts.select(weight.gather(counts.select(labels, 0), 0), 0.0),
            None => counts.cast(input.dtype()),
        };
        Ok(terms.sum() / weights.sum())
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([2, 3, 2]), Tensor::from([[2i64, -100], [0, 1]]), Sample::within([3], 0.5..2.0));
        let soft = Sample::new(Self::default(), (Sample::floats([3]), Sample::within([3], 0.1..1.0)));
        vec![Sample::new(Self { label_smoothing: 0.2, ..Self::default() }, inputs), soft]
    }
}

#[bprop("CrossEntropyLoss")]
fn cross_entropy_loss(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The terms `[N]` of `CrossEntropyLoss` for `logits [N, C]`, and either `labels [N]` or `shares [N, C]`.
#[primitive(inputs(logits, labels?, shares?, weight?), no_grad(labels), batch(fold(logits, labels, shares)), methods())]
struct CrossEntropyTerms {
    /// As in `CrossEntropyLoss`.
    ignore_index: i64,
    /// As in `CrossEntropyLoss`.
    label_smoothing: f64,
}

/// The factor `weight q` of each logit.
struct Factors<'a, T> {
    primitive: &'a CrossEntropyTerms,
    labels: Option<&'a [i64]>,
    shares: Option<&'a [T]>,
    weight: Option<&'a [T]>,
}

/// The factors of one row.
enum Row<'a, T> {
    Ignored,
    /// Only this class has one.
    One(usize, T),
    All(&'a [T]),
}

/// Takes a block, one of its rows and that row's factors, and gives its term.
type Visit<'a, T> = &'a (dyn Fn(&mut Block<T>, usize, Row<T>) -> T + Sync);

impl<T: Real> Factors<'_, T> {
    fn of_row<'a>(&self, row: usize, classes: usize, all: &'a mut Vec<T>) -> Row<'a, T> {
        let (smoothing, label) = (self.primitive.label_smoothing, self.labels.map(|labels| labels[row]));
        let (kept, spread) = (T::of(1.0 - smoothing), T::of(smoothing / classes as f64));
        all.clear();
        match (label, self.shares) {
            (Some(label), _) if label == self.primitive.ignore_index => return Row::Ignored,
            (Some(label), _) if smoothing == 0.0 => {
                return Row::One(label as usize, self.weight.map_or(T::ONE, |weight| weight[label as usize]));
            }
            (_, Some(shares)) => {
                all.extend(shares[row * classes..][..classes].iter().map(|&share| kept * share + spread))
            }
            (_, None) => all.resize(classes, spread),
        }
        label.into_iter().for_each(|label| all[label as usize] += kept);
        all.iter_mut().zip(self.weight.unwrap_or_default()).for_each(|(factor, &weight)| *factor *= weight);
        Row::All(all)
    }

    /// Visits each row, with its powers in `dlogits` if that is given.
    #[inline(never)]
    fn for_rows(&self, logits: &In<T>, dlogits: Option<&mut [T]>, terms: &mut [T], visit: Visit<T>) -> Result<()> {
        let (classes, ignored) = (logits.shape()[1], self.primitive.ignore_index);
        require_classes(self.labels.unwrap_or_default().iter().filter(|&&label| label != ignored), classes)?;
        if !logits.is_empty() {
            for_blocks(logits, dlogits, terms, &|mut block, terms| {
                let (mut all, first) = (Vec::new(), block.first_row);
                for (row, term) in terms.iter_mut().enumerate() {
                    *term = visit(&mut block, row, self.of_row(first + row, classes, &mut all));
                }
            });
        }
        Ok(())
    }
}

#[forward]
impl CrossEntropyTerms {
    fn infer(
        &self,
        logits: &Abstract,
        labels: Option<&Abstract>,
        shares: Option<&Abstract>,
        weight: Option<&Abstract>,
    ) -> Result<Abstract> {
        let ([rows, classes], smoothing) = (extents("logits", logits.shape())?, self.label_smoothing);
        ensure!((0.0..=1.0).contains(&smoothing), Value, "`label_smoothing` must lie from 0 to 1, not be {smoothing}");
        weight.map_or(Ok(()), |weight| require_shape("weight", weight, &[classes]))?;
        match (labels, shares) {
            (Some(labels), None) => require_shape("labels", labels, &[rows])?,
            (None, Some(shares)) => require_shape("shares", shares, logits.shape())?,
            _ => return Err(error!(Type, "takes either `labels` or `shares`")),
        }
        Ok(logits.with_shape([rows]))
    }

    fn kernel<T: Real>(
        &self,
        logits: In<T>,
        labels: Option<Indices>,
        shares: Option<In<T>>,
        weight: Option<In<T>>,
        mut y: Out<T>,
    ) -> Result<()> {
        let factors = Factors {
            primitive: self,
            labels: labels.as_deref().map(|labels| &labels[..]),
            shares: shares.as_deref(),
            weight: weight.as_deref(),
        };
        let classes = logits.shape()[1];
        factors.for_rows(&logits, None, &mut y, &|block, row, factors| {
            if row == 0 {
                block.sums = block.lines.logarithms(block.powers, &block.sums);
            }
            let (logits, peak, log) =
                (&logits[(block.first_row + row) * classes..][..classes], block.peaks[row], block.sums[row]);
            let term =
                |logit: T, factor: T| if factor == T::ZERO { factor } else { factor * (log - from_peak(logit, peak)) };
            match factors {
                Row::Ignored => T::ZERO,
                Row::One(class, factor) => term(logits[class], factor),
                Row::All(factors) => block.lines.sums_of(logits, factors, term)[0],
            }
        })
    }

    fn compose(&self, logits: Node, labels: Option<Node>, shares: Option<Node>, weight: Option<Node>) -> Node {
        let (classes, labels) = (logits.shape()[1], labels.map(|labels| labels.cast(DType::I64).expand_dims(1)));
        let unless_ignored = |x: Node| labels.map_or(x, |labels| labels.equal(self.ignore_index).select(0.0, x));
        let shares =
            shares.or(labels.map(|labels| labels.equal(counting(classes)).cast(logits.dtype()))).unwrap_or(logits);
        let q = unless_ignored((1.0 - self.label_smoothing) * shares + self.label_smoothing / classes as f64);
        let (factors, logs) = (weight.map_or(q, |weight| weight * q), unless_ignored(logits).log_softmax(1));
        -(factors * factors.equal(0.0).logical_and(logs.is_inf()).select(0.0, logs)).sum_over(1)
    }

    fn samples() -> Vec<Sample> {
        let (primitive, absent) = (Self { ignore_index: -1, label_smoothing: 0.0 }, None::<Tensor>);
        vec![
            Sample::new(
                primitive.clone(),
                (Sample::floats([3, 3]), Tensor::from([2i64, -1, 0]), &absent, Sample::floats([3])),
            ),
            Sample::new(primitive, (Sample::floats([2, 3]), &absent, Sample::within([2, 3], 0.1..1.0))),
        ]
    }
}

#[bprop("CrossEntropyTerms")]
fn cross_entropy_terms(
    ib: &Builder,
    primitive: CrossEntropyTerms,
    logits: Node,
    labels: Option<Node>,
    shares: Option<Node>,
    weight: Option<Node>,
    dout: Node,
) -> Result<Grads> {
    let CrossEntropyTerms { ignore_index, label_smoothing } = primitive;
    let logits = CrossEntropyTermsGrad { ignore_index, label_smoothing }.call((dout, logits, labels, shares, weight));
    Ok(Grads { logits, ..ib.through_composition()? })
}

/// The gradient that `CrossEntropyTerms` sends to its logits when `dy` is that of its terms.
#[primitive(
    inputs(dy, logits, labels?, shares?, weight?),
    no_grad(labels),
    linear(dy),
    batch(fold(dy, logits, labels, shares)),
    methods()
)]
struct CrossEntropyTermsGrad {
    /// As in `CrossEntropyLoss`.
    ignore_index: i64,
    /// As in `CrossEntropyLoss`.
    label_smoothing: f64,
}

impl CrossEntropyTermsGrad {
    fn terms(&self) -> CrossEntropyTerms {
        CrossEntropyTerms { ignore_index: self.ignore_index, label_smoothing: self.label_smoothing }
    }
}

#[forward]
impl CrossEntropyTermsGrad {
    fn infer(
        &self,
        dy: &Abstract,
        logits: &Abstract,
        labels: Option<&Abstract>,
        shares: Option<&Abstract>,
        weight: Option<&Abstract>,
    ) -> Result<Abstract> {
        require_shape("dy", dy, self.terms().infer(logits, labels, shares, weight)?.shape()).map(|()| logits.clone())
    }

    fn kernel<T: Real>(
        &self,
        dy: In<T>,
        logits: In<T>,
        labels: Option<Indices>,
        shares: Option<In<T>>,
        weight: Option<In<T>>,
        mut y: Unfilled<T>,
    ) -> Result<()> {
        let (primitive, classes) = (&self.terms(), logits.shape()[1]);
        let factors = Factors {
            primitive,
            labels: labels.as_deref().map(|labels| &labels[..]),
            shares: shares.as_deref(),
            weight: weight.as_deref(),
        };
        factors.for_rows(&logits, Some(&mut y), &mut scratch(T::ZERO, dy.len()), &|block, row, factors| {
            let (powers, dy) = (&mut block.powers[row * classes..][..classes], dy[block.first_row + row]);
            let mut scale = |total: T| {
                let factor = dy * total / block.sums[row];
                powers.iter_mut().for_each(|power| *power *= factor);
            };
            match factors {
                Row::Ignored => powers.fill(T::ZERO),
                Row::One(class, factor) => {
                    scale(factor);
                    powers[class] -= dy * factor;
                }
                Row::All(factors) => {
                    scale(block.lines.sums(factors)[0]);
                    powers.iter_mut().zip(factors).for_each(|(power, &factor)| *power -= dy * factor);
                }
            }
            T::ZERO
        })
    }

    fn compose(
        &self,
        dy: Node,
        logits: Node,
        labels: Option<Node>,
        shares: Option<Node>,
        weight: Option<Node>,
    ) -> Result<Vec<Node>> {
        pulled_back(vec![logits], dy, &|logits| Ok(self.terms().compose(logits[0], labels, shares, weight)))
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([2]), Sample::floats([2, 3]), Tensor::from([2i64, -1]));
        vec![Sample::new(Self { ignore_index: -1, label_smoothing: 0.1 }, inputs)]
    }
}

#[bprop("CrossEntropyTermsGrad")]
fn cross_entropy_terms_grad(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
