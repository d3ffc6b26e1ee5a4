//! The polar coordinates of a point.

use std::f64::consts::PI;

use crate::prelude::*;

/// The angle in `[-pi, pi]` of the point with ordinate `x` and abscissa `y`.
///
/// At the origin the value and both gradients are 0.
#[primitive(inputs(x, y), outputs(out))]
pub struct Atan2;

#[forward]
impl Atan2 {
    fn element<T: Real>(x: T, y: T) -> T {
        // Two infinities lie on a diagonal.
        let acute = (if x.abs() == y.abs() { T::ONE } else { (x / y).abs() }).atan();
        let angle = if y < T::ZERO { T::of(PI) - acute } else { acute };
        if (x == T::ZERO) & (y == T::ZERO) { T::ZERO } else { angle.copysign(x) }
    }
}

#[bprop("Atan2")]
fn atan2(x: Node, y: Node, dout: Node) -> Grads {
    // Dividing twice by the radius avoids its square, which can overflow or underflow.
    let radius = x.hypot(y);
    let over_square = |side: Node, other: Node| DirectionCosine.call((side, other)).div_no_nan(radius);
    Grads { x: dout * over_square(y, x), y: -dout * over_square(x, y) }
}

/// `sqrt(x^2 + y^2)`, without overflow or underflow in the squares. Both gradients are 0 at the origin.
#[primitive(inputs(x, y), outputs(out))]
pub struct Hypot;

#[forward]
impl Hypot {
    fn element<T: Real>(x: T, y: T) -> T {
        radius(x, y)
    }
}

#[bprop("Hypot")]
fn hypot(x: Node, y: Node, dout: Node) -> Grads {
    Grads { x: dout * DirectionCosine.call((x, y)), y: dout * DirectionCosine.call((y, x)) }
}

/// `x / hypot(x, y)`, also where that radius is out of range or infinite, and 0 at the origin.
#[primitive(inputs(x, y), outputs(out), methods())]
pub(crate) struct DirectionCosine;

#[forward]
impl DirectionCosine {
    fn element<T: Real>(x: T, y: T) -> T {
        let size = x.abs() + y.abs();
        let scale = if size < T::ONE { T::EPSILON.recip() } else { T::of(0.5) };
        let scale = if x.is_infinite() | y.is_infinite() { T::ZERO } else { scale };
        let side = |side: T| if side.is_infinite() { T::ONE.copysign(side) } else { side * scale };
        if size == T::ZERO { T::ZERO } else { side(x) / radius(side(x), side(y)) }
    }
}

#[bprop("DirectionCosine")]
fn direction_cosine(x: Node, y: Node, out: Node, dout: Node) -> Grads {
    let sine: Node = DirectionCosine.call((y, x));
    let turn = dout * sine.div_no_nan(x.hypot(y));
    Grads { x: turn * sine, y: -turn * out }
}

#[inline(always)]
fn radius<T: Real>(x: T, y: T) -> T {
    // Powers of two, so that scaling is exact, which bring every square into range.
    let down = T::MIN_POSITIVE.sqrt() * T::EPSILON;
    let (size, limit) = (x.abs() + y.abs(), T::MIN_POSITIVE.sqrt() / T::EPSILON);
    let (scale, undo) = if size < limit {
        (down.recip(), down)
    } else if size > limit.recip() {
        (down, down.recip())
    } else {
        (T::ONE, T::ONE)
    };
    let radius = (x * scale).mul_add(x * scale, (y * scale).square()).sqrt() * undo;
    if x.is_infinite() | y.is_infinite() { T::INFINITY } else { radius }
}
