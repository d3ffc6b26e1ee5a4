//! Makes a bprop function an op of candle, whose backward pass comes from bprop's rules.
//!
//! ```
//! use bprop::prelude::*;
//! use candle_core::{Device, Var};
//!
//! let snake = bprop_candle::wrap(|[x, alpha]| x + (alpha * x).sin().square() / alpha);
//! let (x, alpha) = (Var::new(&[0.0, 1.0], &Device::Cpu)?, Var::new(2.0, &Device::Cpu)?);
//! let gradients = snake([&x, &alpha])?.sum_all()?.backward()?;
//! assert_eq!(gradients.get(&x).unwrap().to_vec1::<f64>()?[0], 1.0);
//! # Ok::<(), candle_core::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod convert;
mod op;
mod program;

use bprop::{Outcome, Tensor};
use candle_core::Result;

use crate::program::Programs;

/// `f` as a function of candle's tensors on the CPU. It is traced and compiled once for each signature, as under `jit`.
///
/// An input of `u8`, `u32` or `i16` reaches `f` as `i64`, and a result of `bool` comes back as `u8`. An error of
/// bprop's is the `wrapped` one of a [`candle_core::Error::WrappedContext`].
pub fn wrap<const N: usize, O: Outcome<Value = Tensor>>(
    f: impl Fn(&[Tensor; N]) -> O,
) -> impl Fn([&candle_core::Tensor; N]) -> Result<candle_core::Tensor> {
    let wrapped = wrap_many(move |inputs| f(inputs).into_result().map(|only| vec![only]));
    move |inputs| Ok(wrapped(inputs)?.swap_remove(0))
}

/// [`wrap`], for a function with any number of results.
pub fn wrap_many<const N: usize, O: Outcome<Value = Vec<Tensor>>>(
    f: impl Fn(&[Tensor; N]) -> O,
) -> impl Fn([&candle_core::Tensor; N]) -> Result<Vec<candle_core::Tensor>> {
    let programs = Programs::default();
    move |inputs| {
        let flat = |inputs: &[Tensor]| f(&std::array::from_fn(|at| inputs[at].clone())).into_result();
        op::call(inputs.map(Clone::clone).into(), |metas| programs.traced(flat, metas))
    }
}
