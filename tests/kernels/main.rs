//! Kernels against plain references, at sizes that take their threaded and blocked paths.

mod activation;
mod binary;
mod index;
mod linalg;
mod random;
mod rearranged;
mod reduce;
mod segment;
mod shape;
mod unary;
