//! Automatic differentiation in which the gradient of an operation is one short annotated function.
//!
//! ```
//! use bprop::prelude::*;
//!
//! let slope = jit(grad(|x: &Tensor| (x.sin() * x).sum()));
//! assert_eq!(slope(&Tensor::from([0.0]))?.to_vec::<f64>()?, [0.0]);
//! # Ok::<(), bprop::Error>(())
//! ```
//!
//! | to | start at |
//! | --- | --- |
//! | compute | [`Tensor`], and the primitives in [`ops`] |
//! | take derivatives | [`grad`], [`vjp`], [`jvp`], [`jacobian`], [`Tape`] |
//! | batch | [`v2::vmap`], [`v2::sparse_jacobian`] |
//! | compile | [`jit`], with [`cond`], [`while_loop`] and [`scan`] |
//! | add an operation | [`#[primitive]`](macro@primitive), [`#[forward]`](macro@forward), [`#[bprop]`](macro@bprop), [`check()`] |
//! | choose another rule | [`with_override`], [`resolve`] |
//! | debug or train | [`inspect`], [`train`] |
//! | use what came after the first release | [`v2`] |
//!
//! Only bprop and its macros implement the traits of this crate. Hidden items serve the macros, and may change.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

extern crate self as bprop;

#[cfg(feature = "cli")]
pub mod cli;

#[cfg(feature = "wheel")]
#[doc(hidden)]
#[path = "wheel.rs"]
pub mod __wheel;
mod training;
mod v1;
pub mod v2;

pub use v1::*;

/// Python bprops in a Rust program. This needs the `python` feature, which links libpython.
#[cfg(feature = "python")]
pub mod python {
    pub use bprop_python::load;
}

/// The Rust blocks of the manual are tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../CONTRIBUTING.md")]
    struct Contributing;
    #[doc = include_str!("../docs/batching.md")]
    struct Batching;
    #[doc = include_str!("../docs/checking.md")]
    struct Checking;
    #[cfg(feature = "cli")]
    #[doc = include_str!("../docs/command-line.md")]
    struct CommandLine;
    #[doc = include_str!("../docs/derivatives.md")]
    struct Derivatives;
    #[doc = include_str!("../docs/distributed.md")]
    struct Distributed;
    #[cfg(feature = "fft")]
    #[doc = include_str!("../docs/dtypes.md")]
    struct DTypes;
    #[doc = include_str!("../docs/graphs.md")]
    struct Graphs;
    #[cfg(feature = "onnx")]
    #[doc = include_str!("../docs/onnx.md")]
    struct Onnx;
    #[doc = include_str!("../docs/overrides.md")]
    struct Overrides;
    #[doc = include_str!("../docs/sparse.md")]
    struct Sparse;
    #[doc = include_str!("../docs/tensors.md")]
    struct Tensors;
    #[cfg(feature = "safetensors")]
    #[doc = include_str!("../docs/training.md")]
    struct Training;
    #[doc = include_str!("../docs/writing-a-rule.md")]
    struct WritingARule;
}
