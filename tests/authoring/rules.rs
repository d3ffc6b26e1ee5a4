//! What a rule can ask for, and what it can do.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bprop::prelude::*;
use bprop::{Source, resolve, with_override};

use crate::{gradient, values};

/// `exp(x)` times the product of `factors`, or divided by it.
#[primitive(inputs(x))]
struct ScaledExp {
    factors: Vec<f64>,
    mode: String,
}

impl ScaledExp {
    fn scale(&self) -> f64 {
        let product: f64 = self.factors.iter().product();
        if self.mode == "divide" { product.recip() } else { product }
    }
}

#[forward]
impl ScaledExp {
    fn element<T: Real>(&self, x: T) -> T {
        x.exp() * T::of(self.scale())
    }
}

#[bprop("ScaledExp")]
fn scaled_exp(dout: Node, out: Node) -> Grads {
    Grads { x: dout * out }
}

#[bprop("ScaledExp", scoped)]
fn from_borrowed_attributes(mode: &str, mut dout: Node, factors: &[f64]) -> Grads {
    for &factor in factors {
        dout = if mode == "divide" { dout / factor } else { dout * factor };
    }
    Grads { x: dout }
}

#[bprop("ScaledExp", scoped)]
fn from_the_whole_primitive(builder: &Builder, primitive: ScaledExp, x: Node, dout: Node) -> Grads {
    Grads { x: dout * primitive.scale() + builder.emit(primitive, x) }
}

#[test]
fn a_rule_asks_for_parameters_by_name() -> Result<()> {
    let slope = || values(&gradient(|x| x.scaled_exp(vec![2.0, 4.0], "divide"), &Tensor::scalar(1.0)))[0];
    let out = values(&Tensor::scalar(1.0).scaled_exp(vec![8.0], "divide"))[0];
    assert_eq!(with_override(&from_borrowed_attributes(), slope), 0.125);
    assert_eq!(with_override(&from_the_whole_primitive(), slope), 0.125 + out);
    assert_eq!((resolve("ScaledExp")?.source(), slope()), (Source::Native, out));
    Ok(())
}

/// `2 exp(x)`, with a rule that calls the rule of `ScaledExp`.
#[primitive(inputs(x))]
struct TwiceExp;

#[forward]
impl TwiceExp {
    fn compose(x: Node) -> Node {
        x.exp() * 2.0
    }
}

#[bprop("TwiceExp", native, fallback)]
fn twice_exp(out: Node, dout: Node) -> Grads {
    Grads { x: scaled_exp(dout, out).x }
}

#[test]
fn a_rule_is_an_ordinary_function_and_may_fill_both_tiers() -> Result<()> {
    let slope = || values(&gradient(|x| x.twice_exp(), &Tensor::scalar(0.0)))[0];
    assert_eq!((resolve("TwiceExp")?.source(), slope()), (Source::Native, 2.0));
    bprop::deny("TwiceExp")?;
    assert_eq!((resolve("TwiceExp")?.source(), slope()), (Source::Fallback, 2.0));
    Ok(())
}

/// Rounds down, but passes the gradient straight through.
#[primitive(inputs(x))]
struct StraightThrough;

#[forward]
impl StraightThrough {
    fn element<T: Real>(x: T) -> T {
        x.floor()
    }
}

#[bprop("StraightThrough", stand_in = <[Tensor]>::to_vec)]
fn straight_through(dout: Node) -> Grads {
    Grads { x: dout }
}

#[bprop("StraightThrough", scoped)]
fn without_stand_in(dout: Node) -> Grads {
    Grads { x: dout }
}

#[test]
fn the_checker_differentiates_the_stand_in() -> Result<()> {
    assert!(with_override(&without_stand_in(), || bprop::check(StraightThrough)).is_err());
    bprop::check(StraightThrough)
}

static RUNS_OF_ARM: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// The identity, which counts its runs.
#[primitive(inputs(x))]
struct InArm {
    arm: usize,
}

#[forward]
impl InArm {
    fn infer(x: &Abstract) -> Abstract {
        x.clone()
    }

    fn kernel(&self, x: In<f64>, mut y: Unfilled<f64>) {
        RUNS_OF_ARM[self.arm].fetch_add(1, Relaxed);
        y.copy_from_slice(&x);
    }
}

/// `x²` above zero, and `-x` elsewhere.
#[primitive(inputs(x))]
struct Piecewise;

#[forward]
impl Piecewise {
    fn element<T: Real>(x: T) -> T {
        if x > T::ZERO { x * x } else { -x }
    }
}

#[bprop("Piecewise")]
fn piecewise(ib: &Builder, x: Node, dout: Node) -> Grads {
    Grads { x: ib.conditional(x.greater(0.0), || (dout * x * 2.0).in_arm(0), || -dout.in_arm(1)) }
}

#[test]
fn only_the_chosen_arm_of_a_conditional_runs() {
    // `gradient` runs both engines.
    for (x, slope, runs) in [(3.0, 6.0, [2, 0]), (-3.0, -1.0, [0, 2])] {
        assert_eq!(values(&gradient(|x| x.piecewise(), &Tensor::scalar(x))), [slope]);
        assert_eq!(RUNS_OF_ARM.each_ref().map(|runs| runs.swap(0, Relaxed)), runs);
    }
}
