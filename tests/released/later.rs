//! A later bprop: today's, with new names where they are to go. All of them give -1, unlike the user's.

#![allow(dead_code, unused_imports)]

#[path = "../../src/v1.rs"]
mod v1;

pub use v1::*;

pub mod v2 {
    pub use bprop::v2::*;

    pub fn vmap(_: &Tensor) -> f64 {
        -1.0
    }

    pub trait RealExt: Real {
        fn lgamma(self) -> Self {
            -Self::ONE
        }
    }

    impl<T: Real> RealExt for T {}

    pub mod ops {
        pub use bprop::v2::ops::*;
        use bprop::{Real, forward, primitive};

        macro_rules! primitives {
            ($($name:ident $registered:literal),*) => {$(
                #[primitive(inputs(x), no_grad(x), name = $registered)]
                pub struct $name;

                #[forward]
                impl $name {
                    fn element<T: Real>(x: T) -> T {
                        x - x - T::ONE
                    }
                }
            )*};
        }
        primitives!(Complex "Later1", Index "Later2");
    }

    pub mod prelude {
        pub use bprop::v2::prelude::*;

        pub use super::ops::{Complex, ComplexExt, Index, IndexExt};
        pub use super::{RealExt, vmap};
    }
}

#[test]
fn a_program_that_asks_for_the_new_names_gets_them() -> Result<()> {
    use v2::prelude::*;

    let x = Tensor::scalar(2.0);
    assert_eq!([x.complex().item::<f64>()?, x.clamp(-3.0, -1.0).item()?, vmap(&x), RealExt::lgamma(2.0)], [-1.0; 4]);
    Ok(())
}
