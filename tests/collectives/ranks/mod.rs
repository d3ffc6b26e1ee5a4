//! Tests that every rank runs, in the same order.

mod derivatives;
mod order;
mod rows;
mod rules;
mod training;

use bprop::prelude::*;
use bprop::{Source, allow, resolve};

/// Says whether the blacklisted collectives are allowed: `native`, or `fallback`.
pub const TIER: &str = "COLLECTIVES_TIER";

type Function<'a> = &'a (dyn Fn(&Tensor) -> Tensor + Sync);

/// This rank and the number of ranks, once the tier is chosen.
fn place() -> (usize, usize) {
    let is_native = std::env::var(TIER).is_ok_and(|tier| tier == "native");
    for name in ["AllGather", "AllReduce", "_MirrorOperator"] {
        if is_native {
            allow(name).unwrap();
        }
        assert_eq!(resolve(name).unwrap().source(), if is_native { Source::Native } else { Source::Fallback });
    }
    let world = World::join().unwrap();
    let started = std::env::var("OMPI_COMM_WORLD_SIZE").map_or(1, |size| size.parse().unwrap());
    assert_eq!(world.size(), started);
    (world.rank(), world.size())
}

/// The gradient of `f` for a given `dout`.
fn pulled(f: impl Fn(&Tensor) -> Tensor + Sync) -> impl Fn(&(Tensor, Tensor)) -> Result<Tensor> + Sync {
    move |(x, dout)| vjp(&f, x)?.1.apply_once(dout)
}

/// The number of messages that `work` sends.
fn messages(work: impl FnOnce()) -> u64 {
    let sent = || World::join().unwrap().traffic().messages;
    let before = sent();
    work();
    sent() - before
}
