//! `Debug` for the public types whose fields mean nothing to a user.

use std::fmt::{self, Debug};

use crate::kernel::arrays::Array;
use crate::kernel::{Residual, ResidualSlot};
use crate::{Backward, Builder, Pullback, Sample, Tape};

macro_rules! opaque {
    ($($name:ident<$($lifetime:lifetime,)? $($T:ident),*>),*) => {$(
        impl<$($T),*> Debug for $name<$($lifetime,)? $($T),*> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}
opaque!(Array<>, Backward<'_, R>, Builder<>, Pullback<P, R>, Residual<R>, ResidualSlot<'_,>, Sample<>, Tape<>);
