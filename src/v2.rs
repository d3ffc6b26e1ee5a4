//! The whole library, with the names that came after the first release: `use bprop::v2::prelude::*;`.
//!
//! The other modules of `bprop` never gain a name, so that none can clash with one of yours. Their items are the same
//! as those here, so modules that use either work together. Only [`cond`] and [`while_loop`] differ: here they also take
//! nodes.

pub use bprop_core::*;
#[cfg(feature = "wheel")]
pub use bprop_python::python_package;

/// What a kernel works with.
pub mod kernel {
    pub use bprop_core::kernel::*;
    #[doc(inline)]
    pub use bprop_ops::__kernel::{add_matrix_product, matrix_product, parallel_sum, with_scratch};
}

/// ONNX models as functions that every transform takes. This needs the feature `onnx`.
#[cfg(feature = "onnx")]
pub mod onnx {
    pub use bprop_onnx::{Call, Model, from_bytes, load, operators};
}

/// The built-in primitives, and the traits that make them methods of tensors and nodes.
pub mod ops {
    pub use bprop_core::ops::*;
    pub use bprop_ops::*;
}

/// What a training loop needs besides gradients: optimisers over a parameter tree, and safetensors files.
pub mod train {
    pub use crate::training::*;
}

/// Everything that a model, a primitive or a rule needs: `use bprop::v2::prelude::*;`.
pub mod prelude {
    #[doc(no_inline)]
    pub use bprop_core::prelude::*;

    #[doc(no_inline)]
    pub use super::{
        ops::*,
        train::{OptimizerExt, TreeExt},
    };
}
