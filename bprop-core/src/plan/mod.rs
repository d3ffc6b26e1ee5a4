//! Straight-line code, from one call to a whole fused block, and how it runs on concrete arrays.

mod arithmetic;
mod block;
mod buckets;
mod call;
mod cheap;
mod code;
mod describe;
mod emitter;
mod feed;
mod flow;
mod fused;

mod lowering;
mod members;
mod products;
mod registers;
mod routes;
mod rows;
mod schedule;
mod steps;
mod sum;
mod tiles;

pub(crate) use block::{Block, Facts, Origin, Reg, Regs, Statement};
pub(crate) use call::{Call, Composition, Shortcut, carries_gradient};
pub(crate) use describe::bytes_of;
pub(crate) use emitter::Emitter;
pub(crate) use feed::band_of;
pub(crate) use flow::{Control, Extension, Flow, Loop, Through, Trips};
pub(crate) use products::thin_contraction;
