//! Elementary functions as straight-line scalar code, which the compiler turns into vector code.
//!
//! To keep it so, nothing here calls a function that is not inlined or casts a float to an integer, and every `if`
//! on data only chooses between values. Each operation is exactly specified by IEEE 754, so results do not depend on
//! the instruction set.
//!
//! Polynomials are listed from the constant term up. Each is a least-squares fit at Chebyshev nodes, weighted for the
//! relative error of the result, in which every coefficient was rounded before the later ones were fitted.

mod atan;
mod erf;
mod exp;
mod float;
mod ln;
mod order;
mod pow;
#[cfg(test)]
mod tests;
mod trig;

pub(crate) use atan::atan;
pub(crate) use erf::{erf, erfc};
pub(crate) use exp::{exp, exp_m1, sigmoid, tanh};
pub(crate) use ln::{ln, ln_1p};
pub(crate) use order::{maximum, minimum};
pub(crate) use pow::powf;
pub(crate) use trig::{cos, sin, tan};
