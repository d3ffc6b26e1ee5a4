//! A program that has taken names which bprop comes to use keeps its own, even where all of them come by globs.

#![allow(unused_imports)]

use std::iter::*;
use std::ops::*;

use num_complex::*;
use own::*;

use crate::later::ops::*;
use crate::later::prelude::*;
use crate::later::train::*;
use crate::later::*;

mod own {
    use crate::later::prelude::*;
    use crate::later::train::Adam;

    #[primitive(inputs(x))]
    pub struct Clamp;

    #[forward]
    impl Clamp {
        fn element<T: Real>(x: T) -> T {
            x.minimum(T::ONE)
        }
    }

    /// Lets the gradient through where it clamps.
    #[bprop("Clamp")]
    fn clamp(dout: Node) -> Grads {
        Grads { x: dout }
    }

    #[primitive(inputs(x))]
    pub struct Var;

    #[forward]
    impl Var {
        fn compose(x: Node) -> Node {
            (x - x.mean()).square().mean()
        }
    }

    #[bprop("Var")]
    fn var(x: Node, dout: Node) -> Grads {
        Grads { x: dout * 2.0 * (x - x.mean()) / x.size() as f64 }
    }

    /// A built-in primitive has this name in the registry.
    #[primitive(inputs(x), name = "Sinc")]
    pub struct Doubled;

    #[forward]
    impl Doubled {
        fn compose(x: Node) -> Node {
            x * 2.0
        }
    }

    pub trait Algebra: Operand {
        fn dot(&self, other: &Self) -> Self {
            (self.clone() * other).sum()
        }
    }

    impl<V: Operand> Algebra for V {}

    pub trait Special: Real {
        fn lgamma(&self) -> Self {
            *self + Self::ONE
        }
    }

    impl<T: Real> Special for T {}

    pub trait Resume: Sized {
        fn with_state_for(self, _: &Tensor) -> f64 {
            7.0
        }
    }

    impl Resume for Adam {}

    pub fn vmap(_: &Tensor) -> f64 {
        5.0
    }

    pub fn save_with_metadata() -> f64 {
        6.0
    }
}

#[test]
fn primitives_and_their_rules() -> Result<()> {
    let x = Tensor::from([0.0, 4.0]);
    let step = value_and_grad(|x: &Tensor| x.clamp().var() + Clamp.call::<Tensor>(x).dot(x));
    for (value, slope) in [step(&x)?, jit(&step)(&x)?] {
        assert_eq!((value.item::<f64>()?, slope.to_vec::<f64>()?), (4.25, vec![-0.5, 5.5]));
    }
    assert!(declaration("Clamp")?.module().ends_with("::own") && declaration("Sinc")?.module().ends_with("::own"));
    Ok(())
}

#[test]
fn methods_and_functions() {
    fn generic<T: Real>(x: T) -> T {
        x.lgamma()
    }
    let x = Tensor::scalar(0.0);
    assert_eq!([generic(3.0), vmap(&x), save_with_metadata(), Adam::new(0.1).with_state_for(&x)], [4.0, 5.0, 6.0, 7.0]);
}

#[test]
fn names_from_other_libraries() {
    fn first(list: &impl Index<usize, Output = Complex<f64>>) -> Take<Cycle<Once<f64>>> {
        once(list[0].im).cycle().take(2)
    }
    assert_eq!(first(&[Complex::new(1.0, 2.0)]).sum::<f64>(), 4.0);
}
