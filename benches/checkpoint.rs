//! The time and peak memory of a chain of 64 blocks, plain and checkpointed in groups of 8. It needs Linux.
//!
//! `cargo bench --bench checkpoint`

mod memory;

use std::time::Instant;

use bprop::prelude::*;

type Blocks = Vec<[Tensor; 2]>;
type Step<'a> = &'a dyn Fn(&Blocks) -> Result<Blocks>;

const WIDTH: usize = 128;

fn group(x: &Tensor, blocks: &[[Tensor; 2]]) -> Tensor {
    let block = |x: Tensor, [weight, bias]: &[Tensor; 2]| x.dense(weight, bias).gelu().dropout(random_key(1), 0.1) + x;
    blocks.iter().fold(x.clone(), block)
}

fn main() -> Result<()> {
    let normal = |shape: &[usize]| random_key(0).random_normal(DType::F32, shape) * 0.02;
    let (x, blocks) = (normal(&[4096, WIDTH]), (0..64).map(|_| [normal(&[WIDTH, WIDTH]), normal(&[WIDTH])]).collect());
    let plain = grad(|blocks: &Blocks| group(&x, blocks).square().mean());
    let checkpointed = grad(|blocks: &Blocks| {
        let last = blocks.chunks(8).try_fold(x.clone(), |x, eight| checkpoint(|x: &Tensor| group(x, eight))(&x));
        Ok(last?.square().mean())
    });
    let modes: [(&str, [Step<'_>; 2]); 2] =
        [("eager", [&checkpointed, &plain]), ("graph", [&jit(&checkpointed), &jit(&plain)])];
    // Small before large, since the allocator may keep what it was given back.
    let memory = [0, 1].map(|kind| modes.map(|(_, steps)| memory::peak_mebibytes(|| steps[kind](&blocks).map(drop))));
    for (index, (mode, steps)) in modes.into_iter().enumerate() {
        let mut least = [f64::INFINITY; 2];
        for round in 0..16 {
            let start = Instant::now();
            steps[round % 2](&blocks)?;
            least[round % 2] = least[round % 2].min(start.elapsed().as_secs_f64() * 1e3);
        }
        let ([slower, quicker], small, large) = (least, memory[0][index].clone()?, memory[1][index].clone()?);
        println!("{mode}: {large:.0} MiB fall to {small:.0} ({:.1} times)", large / small);
        println!("{mode}: {quicker:.0} ms rise to {slower:.0} ({:.2} times)", slower / quicker);
    }
    Ok(())
}
