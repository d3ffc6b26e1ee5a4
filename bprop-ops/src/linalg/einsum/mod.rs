//! Sums of products, in Einstein's notation.

mod equation;
mod order;

use equation::{Equation, Label, Labels, set_of};

use crate::checks::require_same_field;
use crate::prelude::*;

/// The sum of products that an equation such as `"bij,bjk->bik"` describes, for one or more tensors of floats.
///
/// A term has a letter for each axis, and perhaps `...` for all others. A letter that one input repeats takes its
/// diagonal, and an extent of 1 broadcasts. What the result leaves out is summed. Without `->`, the result has `...`
/// and then the letters that occur once, in ASCII order.
///
/// It runs as matrix products, in the order with the fewest multiplications. From seven tensors on, that is a greedy
/// one.
#[primitive(inputs(xs..))]
pub struct Einsum {
    /// The terms of the inputs, with commas between, and perhaps `->` and the term of the result.
    pub equation: String,
}

#[forward]
impl Einsum {
    fn compose(&self, xs: &[Node]) -> Result<Node> {
        let equation = Equation::parse(&self.equation, &xs.iter().map(Node::shape).collect::<Vec<_>>())?;
        require_same_field(xs)?;
        let mut factors: Vec<Factor> =
            xs.iter().zip(&equation.inputs).map(|(&x, labels)| Factor::new(x, labels)).collect();
        let wanted = |others: &[Factor]| others.iter().fold(set_of(&equation.output), |all, other| all | other.set());
        for at in 0..factors.len() {
            let factor = factors.remove(at);
            factors.insert(at, factor.summed(wanted(&factors)));
        }
        let sets: Vec<Labels> = factors.iter().map(Factor::set).collect();
        for [first, second] in order::cheapest(&sets, set_of(&equation.output), &equation.extents).1 {
            let (right, left) = (factors.remove(second), factors.remove(first));
            factors.push(left.times(right, wanted(&factors), &equation.output));
        }
        let shape: Shape = equation.output.iter().map(|&label| equation.extents[label]).collect();
        Ok(factors[0].arranged(&equation.output).reshape(shape))
    }

    fn samples() -> Vec<Sample> {
        let sample = |equation: &str, shapes: &[&[usize]]| {
            Sample::new(Self { equation: equation.into() }, shapes.iter().map(Sample::floats).collect::<Vec<_>>())
        };
        vec![sample("...ij,jk,k->i...", &[&[2, 2, 3], &[3, 2], &[2]]), sample("iij,kj", &[&[2, 2, 1], &[2, 3]])]
    }
}

#[bprop("Einsum")]
fn einsum(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// A tensor whose axes have distinct labels, and none the extent 1.
struct Factor {
    x: Node,
    labels: Vec<Label>,
}

impl Factor {
    fn new(x: Node, labels: &[Label]) -> Self {
        let (mut labels, shape): (Vec<Label>, Vec<usize>) =
            labels.iter().zip(&x.shape()[..]).filter(|axis| *axis.1 != 1).unzip();
        let mut x = x.reshape(shape);
        let repeated = |labels: &[Label]| {
            (0..labels.len())
                .find_map(|second| Some((labels[..second].iter().position(|&l| l == labels[second])?, second)))
        };
        while let Some((first, second)) = repeated(&labels) {
            x = x.diagonal(0, first, second);
            labels.remove(second);
            labels[first..].rotate_left(1);
        }
        Self { x, labels }
    }

    fn set(&self) -> Labels {
        set_of(&self.labels)
    }

    /// Its labels that are in a set, in their order.
    fn among(&self, set: Labels) -> Vec<Label> {
        self.labels.iter().copied().filter(|label| set >> label & 1 == 1).collect()
    }

    fn axes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn extents(&self, labels: &[Label]) -> Shape {
        self.axes(labels).into_iter().map(|axis| self.x.shape()[axis]).collect()
    }

    /// The tensor with its axes in the order of `labels`, which hold all of its own.
    fn arranged(&self, labels: &[Label]) -> Node {
        let axes = self.axes(labels);
        if axes.is_sorted() { self.x } else { self.x.transpose(axes) }
    }

    /// The sum over the labels that are not `wanted`.
    fn summed(self, wanted: Labels) -> Self {
        let axes = self.axes(&self.among(!wanted));
        if axes.is_empty() { self } else { Self { x: self.x.sum_over(axes), labels: self.among(wanted) } }
    }

    /// The product, summed over the shared labels that are not `wanted`.
    fn times(self, other: Self, wanted: Labels, output: &[Label]) -> Self {
        let shared = self.set() & other.set();
        // Where the rows come before the columns in the result too, that needs no transpose.
        let first_place = |factor: &Self| output.iter().position(|label| (factor.set() & !shared) >> label & 1 == 1);
        let is_swapped = first_place(&other).zip(first_place(&self)).is_some_and(|(other, own)| other < own);
        let (left, right) = if is_swapped { (other, self) } else { (self, other) };
        let (batch, rows, columns) = (left.among(shared & wanted), left.among(!shared), right.among(!shared));
        // The larger factor keeps its order, so that it need not be copied.
        let inner = if left.x.size() >= right.x.size() { &left } else { &right }.among(shared & !wanted);
        let matrices = |factor: &Self, down: &[Label], across: &[Label]| {
            let sides = [down, across].map(|labels| factor.extents(labels).size());
            factor.arranged(&[&batch, down, across].concat()).reshape([&factor.extents(&batch)[..], &sides].concat())
        };
        let (a, b) = (matrices(&left, &rows, &inner), matrices(&right, &inner, &columns));
        let product = match (inner.is_empty(), rows.is_empty() && columns.is_empty()) {
            (true, _) => a * b,
            (_, true) => (a * b.t()).sum_over(-1),
            _ if batch.is_empty() => a.matmul(b),
            _ => a.batch_matmul(b),
        };
        let shape = [&left.extents(&batch)[..], &left.extents(&rows), &right.extents(&columns)].concat();
        Self { x: product.reshape(shape), labels: [batch, rows, columns].concat() }
    }
}
