//! Recovers the phase of a transparent object from the intensities of its diffraction patterns, and draws it.
//!
//! A detector sees only `|FFT(mask * wave)|²`. With a few random masks that determines the wave, up to a constant phase.
//! The picture, a PGM file, has the true phase, one pattern, and the recovered phase.

use std::f64::consts::PI;

use bprop::v2::prelude::*;
use bprop::v2::train::Adam;

const MASKS: usize = 4;

/// The phase of a lens with a ring etched into it.
fn specimen(side: usize) -> Tensor {
    let line = Tensor::linspace(DType::F32, -1.0, 1.0, side);
    let radius = line.hypot(line.expand_dims(1));
    let ring = (&radius - 0.6).abs().less(0.12).cast(DType::F32);
    1.5 * (-6.0 * radius.square()).exp() - ring
}

/// The amplitude at the detector, behind each mask.
fn amplitudes(wave: &Tensor, masks: &Tensor) -> Tensor {
    let spectrum: Tensor = FFTN { dim: Some(vec![-2, -1]), norm: Some(FFTNorm::Ortho), s: None }.call(masks * wave);
    spectrum.abs()
}

/// Gives the picture, and the root mean square error of the phase.
pub fn recover(side: usize, steps: usize) -> Result<(Tensor, f32)> {
    let (truth, flat) = (specimen(side), Tensor::ones(DType::F32, [side, side]));
    let masks = flat.polar(random_key(1).random_normal(DType::F32, [MASKS, side, side]) * PI);
    let intensities = amplitudes(&flat.polar(&truth), &masks).square();

    let measured = intensities.sqrt();
    let misfit = jit(grad(|wave: &Tensor| (amplitudes(wave, &masks) - &measured).square().sum()));
    let (mut wave, mut adam) = (flat.cast(DType::C64), Adam::new(0.05));
    for _ in 0..steps {
        let gradient = misfit(&wave)?;
        adam.step(&mut wave, &gradient)?;
    }

    // No measurement tells the constant phase, so it is taken from the truth.
    let offset = (flat.polar(&truth) * wave.conj()).sum().sign();
    let phase = (wave * offset).angle();
    let grey = |phase: &Tensor| (phase + 1.0) / 2.5;
    let pattern = intensities.get(0).fftshift() / 4.0;
    let picture = Tensor::concat([grey(&truth), pattern, grey(&phase)], 1).clamp(0.0, 1.0) * 255.0;
    Ok((picture.cast(DType::U8), (phase - truth).square().mean().sqrt().item()?))
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).unwrap_or("phase.pgm".into());
    let (picture, error) = recover(128, 200)?;
    let header = format!("P5 {} {} 255\n", picture.shape()[1], picture.shape()[0]);
    std::fs::write(&path, [header.into_bytes(), picture.to_vec()?].concat()).map_err(bprop::Error::caused_by)?;
    println!("the phase is off by {error:.1e} radians; wrote {path}");
    Ok(())
}
