//! Kernels against plain references, at sizes that take their threaded and blocked paths.

mod activation;
mod binary;
mod unary;
