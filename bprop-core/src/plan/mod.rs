//! Straight-line code, from one call to a whole fused block, and how it runs on concrete arrays.

mod block;
mod buckets;
mod call;
mod cheap;
mod describe;
mod emitter;
mod fused;
mod members;
mod products;
mod registers;
mod rows;
mod schedule;
mod steps;
mod sum;
mod tiles;

pub(crate) use block::{Block, Origin, Reg, Regs, Statement};
pub(crate) use call::{Call, Composition, Shortcut, carries_gradient};
pub(crate) use describe::bytes_of;
pub(crate) use emitter::Emitter;
