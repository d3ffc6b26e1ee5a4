//! The elementary functions of a complex number, in real functions of its parts. They take the principal values of C99.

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

    pub(crate) fn exp(self) -> Self {
        let Self(a, b) = self;
        Self(a.exp() * b.cos(), b.equal(0.0).select(b, a.exp() * b.sin()))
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
        Self(is_left.select(smaller, larger), signed(is_left.select(larger, smaller), b))
    }

    pub(crate) fn sinh(self) -> Self {
        let Self(a, b) = self;
        Self(a.sinh() * b.cos(), a.cosh() * b.sin())
    }

    pub(crate) fn cosh(self) -> Self {
        let Self(a, b) = self;
        Self(a.cosh() * b.cos(), a.sinh() * b.sin())
    }

    pub(crate) fn tanh(self) -> Self {
        let Self(a, b) = self;
        // `(sinh a cosh a + i sin b cos b) / (sinh² a + cos² b)`, with both divided by `cosh² a`, which may overflow.
        let (tanh, cosine) = (a.tanh(), b.cos() / a.cosh());
        let divisor = tanh.square() + cosine.square();
        Self(tanh / divisor, b.sin() / a.cosh() * cosine / divisor)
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
        Self(self.0.atan2(p * r - q * s), (p * s - q * r).asinh())
    }

    pub(crate) fn acos(self) -> Self {
        let [Self(p, q), Self(r, s)] = self.roots();
        Self(p.atan2(r) * 2.0, (q * r - p * s).asinh())
    }

    pub(crate) fn atan(self) -> Self {
        self.turned(Self::atanh)
    }

    pub(crate) fn asinh(self) -> Self {
        self.turned(Self::asin)
    }

    pub(crate) fn acosh(self) -> Self {
        let Self(angle, size) = self.acos();
        Self(size.abs(), signed(angle, self.1))
    }

    pub(crate) fn atanh(self) -> Self {
        let Self(a, b) = self;
        let to_pole = (1.0 - a.abs()).hypot(b);
        let size = (a.abs() / to_pole / to_pole * 4.0).log1p() * 0.25;
        Self(signed(size, a), (b * 2.0).atan2((1.0 - a) * (1.0 + a) - b * b) * 0.5)
    }
}

/// `size` with the sign of `like`, which may be a zero.
fn signed(size: Node, like: Node) -> Node {
    (like + like.reciprocal()).less(0.0).select(-size, size)
}
