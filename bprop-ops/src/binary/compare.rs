//! Comparisons.

use crate::prelude::*;

/// Whether `x == y`, for floats and integers. It is false where either is NaN.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct Equal;

#[forward]
impl Equal {
    fn element<T: Number>(x: T, y: T) -> bool {
        x == y
    }

    #[complex]
    fn of_complex(x: Node, y: Node) -> Node {
        x.real().equal(y.real()).logical_and(x.imag().equal(y.imag()))
    }
}

/// Whether `x != y`, for floats and integers. It is true where either is NaN.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct NotEqual;

#[forward]
impl NotEqual {
    fn element<T: Number>(x: T, y: T) -> bool {
        x != y
    }

    #[complex]
    fn of_complex(x: Node, y: Node) -> Node {
        x.equal(y).logical_not()
    }
}

/// Whether `x < y`, for floats and integers. It is false where either is NaN.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct Less;

#[forward]
impl Less {
    fn element<T: Number>(x: T, y: T) -> bool {
        x < y
    }
}

/// Whether `x <= y`, for floats and integers. It is false where either is NaN.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct LessEqual;

#[forward]
impl LessEqual {
    fn element<T: Number>(x: T, y: T) -> bool {
        x <= y
    }
}

/// Whether `x > y`, for floats and integers. It is false where either is NaN.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct Greater;

#[forward]
impl Greater {
    fn element<T: Number>(x: T, y: T) -> bool {
        x > y
    }
}

/// Whether `x >= y`, for floats and integers. It is false where either is NaN.
#[primitive(inputs(x, y), outputs(out), no_grad(x, y))]
pub struct GreaterEqual;

#[forward]
impl GreaterEqual {
    fn element<T: Number>(x: T, y: T) -> bool {
        x >= y
    }
}
