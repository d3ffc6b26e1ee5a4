//! The checker can fail.

use bprop::ErrorKind::{General, Value};
use bprop::prelude::*;
use bprop::{BpropHandle, check, with_override};

use crate::support::*;

type Formula = fn(Node, Node, Node) -> [Node; 2];

fn checked_with<P: Primitive>(primitive: P, formula: Formula) -> Result<()> {
    let rule = move |ib: &Builder| Ok(formula(ib.inputs()[0], ib.inputs()[1], ib.douts()[0]).map(Into::into).into());
    with_override(&BpropHandle::new(P::declaration().name(), rule), || check(primitive))
}

#[test]
fn wrong_rules_are_caught() {
    checked_with(Mul, |x, y, dout| [dout * y, dout * x]).unwrap();
    let caught = |formula: Formula, words: &[&str]| {
        assert_refused(
            checked_with(Mul, formula),
            Value,
            &[words, &["Mul", "checker.rs:", "element 0", "finite differences"]].concat(),
        );
    };
    caught(|x, y, dout| [dout * y, -dout * x], &["order 1", "`y`"]);
    caught(|x, y, dout| [dout * y * 1.001, dout * x], &["order 1", "`x`"]);
    caught(|x, y, dout| [dout * x, dout * y], &["order 1", "`x`"]);
    caught(|x, y, dout| [dout * y.stop_gradient(), dout * x], &["order 2", "`y`"]);
}

/// The product of two square matrices.
#[primitive(inputs(a, b), methods())]
struct SquareProduct;

#[forward]
impl SquareProduct {
    fn compose(a: Node, b: Node) -> Node {
        product(a, b)
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 2]), Sample::floats([2, 2])))]
    }
}

fn product(a: Node, b: Node) -> Node {
    (a.reshape([2, 2, 1]) * b).sum_over(1)
}

#[test]
fn a_forgotten_transpose_is_caught() {
    checked_with(SquareProduct, |a, b, dout| [product(dout, b.transpose([1, 0])), product(a.transpose([1, 0]), dout)])
        .unwrap();
    let forgetful: Formula = |a, b, dout| [product(dout, b.transpose([1, 0])), product(a, dout)];
    assert_refused(checked_with(SquareProduct, forgetful), Value, &["SquareProduct", "`b`"]);
}

/// Rounds, and lets the gradient straight through.
#[primitive(inputs(x))]
struct Quantize;

#[forward]
impl Quantize {
    fn element<T: Real>(x: T) -> T {
        x.round_ties_even()
    }
}

fn identity(inputs: &[Tensor]) -> Vec<Tensor> {
    inputs.to_vec()
}

#[bprop("Quantize", stand_in = identity)]
fn straight_through(dout: Node) -> Grads {
    Grads { x: dout }
}

#[bprop("Quantize", scoped, stand_in = identity)]
fn doubled(dout: Node) -> Grads {
    Grads { x: 2.0 * dout }
}

#[test]
fn a_marked_rule_is_checked_against_its_stand_in() {
    check(Quantize).unwrap();
    assert_refused(with_override(&doubled(), || check(Quantize)), Value, &["Quantize"]);
}

#[primitive(inputs(x), methods())]
struct Unsampled;

#[forward]
impl Unsampled {
    fn compose(x: Node) -> Node {
        x.exp() * x
    }
}

#[bprop("Unsampled")]
fn unsampled(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

#[test]
fn a_rule_without_samples_fails_and_so_does_a_missing_rule() {
    assert_gives(grad(grad(|x: &Tensor| Unsampled.call(x))), &scalar(0.0), &[2.0]);
    assert_gives(|x: &Tensor| jvp(|x| Unsampled.call(x), x, &scalar(3.0)), &scalar(0.0), &[0.0, 3.0]);
    assert_refused(check(Unsampled), General, &["Unsampled", "no samples"]);
    assert_refused(check(Foo), General, &["Foo", "no gradient rule"]);
}
