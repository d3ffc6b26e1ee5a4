//! The elementary functions of a complex number, in real functions of its parts. They take the principal values of C99.

use std::f64::consts::FRAC_PI_2;

use crate::prelude::*;

/// `a + i b`. Unlike a complex product, arithmetic on the parts keeps the sign of a zero, which picks the side of a cut.
#[derive(Clone, Copy)]
pub(crate) struct Parts(pub(crate) Node, pub(crate) Node);

impl Parts {
    pub(crate) fn of(x: Node) -> Self {
        Self(x.real(), x.imag())
    }

    pub(crate) fn joined(self) -> Node {
        self.0.with_imag(self.1)
    }

    /// `-i f(i z)`, which makes a circular function of an odd hyperbolic one, and the other way round.
    fn turned(self, f: fn(Self) -> Self) -> Self {
        let Self(a, b) = f(Self(-self.1, self.0));
        Self(b, -a)
    }

    /// The cosine of an angle times one size, and its sine times another.
    fn waves([of_cosine, of_sine]: [Node; 2], angle: Node) -> Self {
        let times = |size, wave, keeps_infinity| Wave { keeps_infinity }.call((size, wave));
        Self(times(of_cosine, angle.cos(), true), times(of_sine, angle.sin(), false))
    }

    /// These parts, but `far` where one of those of `z` is infinite.
    fn at_infinity(self, z: Self, far: Self) -> Self {
        let is_far = z.0.is_inf().logical_or(z.1.is_inf());
        Self(is_far.select(far.0, self.0), is_far.select(far.1, self.1))
    }

    pub(crate) fn exp(self) -> Self {
        let Self(a, b) = self;
        Self::waves([a.exp(); 2], b)
    }

    pub(crate) fn log(self) -> Self {
        let Self(a, b) = self;
        Self(a.hypot(b).log(), b.atan2(a))
    }

    pub(crate) fn sqrt(self) -> Self {
        let Self(a, b) = self;
        // Only the larger part of the root is a sum without cancellation.
        let larger = (a.abs() * 0.5 + (a * 0.5).hypot(b * 0.5)).sqrt();
        let (smaller, is_left) = (b.abs().div_no_nan(larger * 2.0), a.less(0.0));
        Self(is_left.select(smaller, larger), is_left.select(larger, smaller).copy_sign(b))
    }

    pub(crate) fn sinh(self) -> Self {
        let Self(a, b) = self;
        Self::waves([a.sinh(), a.cosh()], b)
    }

    pub(crate) fn cosh(self) -> Self {
        let Self(a, b) = self;
        Self::waves([a.cosh(), a.sinh()], b)
    }

    pub(crate) fn tanh(self) -> Self {
        let Self(a, b) = self;
        // `(sinh a cosh a + i sin b cos b) / (sinh² a + cos² b)`, with both divided by `cosh² a`, which may overflow.
        let (tanh, cosine) = (a.tanh(), b.cos() / a.cosh());
        let divisor = tanh.square() + cosine.square();
        let (real, imag) = (tanh / divisor, b.sin() / a.cosh() * cosine / divisor);
        let is_flat = a.is_inf().logical_or(b.equal(0.0));
        Self(is_flat.logical_or(a.equal(0.0)).select(tanh, real), is_flat.logical_and(imag.is_nan()).select(0.0, imag))
    }

    pub(crate) fn sin(self) -> Self {
        self.turned(Self::sinh)
    }

    pub(crate) fn cos(self) -> Self {
        Self(-self.1, self.0).cosh()
    }

    pub(crate) fn tan(self) -> Self {
        self.turned(Self::tanh)
    }

    /// The roots of `1 - z` and `1 + z`. Kahan's formulas in them neither cancel nor overflow.
    fn roots(self) -> [Self; 2] {
        let Self(a, b) = self;
        [Self(1.0 - a, -b).sqrt(), Self(1.0 + a, b).sqrt()]
    }

    pub(crate) fn asin(self) -> Self {
        let [Self(p, q), Self(r, s)] = self.roots();
        let Self(a, b) = self;
        let near = Self(a.equal(0.0).select(a, a.atan2(p * r - q * s)), (p * s - q * r).asinh());
        near.at_infinity(self, Self(a.atan2(b.abs()), signed(f64::INFINITY, b)))
    }

    pub(crate) fn acos(self) -> Self {
        let [Self(p, q), Self(r, s)] = self.roots();
        let Self(a, b) = self;
        let near = Self(a.equal(0.0).select(FRAC_PI_2, p.atan2(r) * 2.0), (q * r - p * s).asinh());
        near.at_infinity(self, Self(b.abs().atan2(a), -signed(f64::INFINITY, b)))
    }

    pub(crate) fn atan(self) -> Self {
        self.turned(Self::atanh)
    }

    pub(crate) fn asinh(self) -> Self {
        self.turned(Self::asin)
    }

    pub(crate) fn acosh(self) -> Self {
        let Self(angle, size) = self.acos();
        Self(size.abs(), angle.copy_sign(self.1))
    }

    pub(crate) fn atanh(self) -> Self {
        let Self(a, b) = self;
        let to_pole = (1.0 - a.abs()).hypot(b);
        let size = (a.abs() / to_pole / to_pole * 4.0).log1p() * 0.25;
        let angle = (b * 2.0).atan2((1.0 - a) * (1.0 + a) - b * b) * 0.5;
        let far = Self(signed(0.0, a), b.is_nan().select(b, signed(FRAC_PI_2, b)));
        Self(a.equal(0.0).select(a, size.copy_sign(a)), angle).at_infinity(self, far)
    }
}

/// `size` with the sign of `like`, which may be a zero.
fn signed(size: f64, like: Node) -> Node {
    like.scalar_like(size).copy_sign(like)
}

/// `size * wave` for a cosine or a sine, as a part of a complex function needs it: 0 times anything is 0.
#[primitive(inputs(size, wave), no_grad(size, wave), methods())]
struct Wave {
    /// Whether an infinite size times NaN is that size.
    keeps_infinity: bool,
}

#[forward]
impl Wave {
    fn element<T: Real>(&self, size: T, wave: T) -> T {
        let keeps_size = (size == T::ZERO) | (self.keeps_infinity & (size.abs() == T::INFINITY));
        let instead = if wave == T::ZERO { wave } else { size };
        if (size * wave).is_nan() & (keeps_size | (wave == T::ZERO)) { instead } else { size * wave }
    }
}
