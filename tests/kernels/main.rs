//! Kernels against plain references, at sizes that take their threaded and blocked paths.

mod activation;
mod binary;
mod conv;
mod index;
mod linalg;
mod loss;
mod matrix_extremes;
mod norm;
mod random;
mod range;
mod rearranged;
mod reduce;
mod segment;
mod selection;
mod sequence;
mod shape;
mod solvers;
mod special;
mod sweep;
mod twins;
mod unary;
mod windows;
