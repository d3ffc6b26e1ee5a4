//! Fourier transforms and their windows. The format holds a complex number as a last axis of extent 2.

use std::f64::consts::TAU;

use super::prelude::*;
use crate::stored::dtype;

operators! {
    "DFT" [constants(1, 2)] => dft,
    "STFT" [constants(1, 3)] => stft,
    "HannWindow" [constants(0)] => |op| window(op, [0.5, 0.5, 0.0]),
    "BlackmanWindow" [constants(0)] => |op| window(op, [0.42, 0.5, 0.08]),
    "HammingWindow" [constants(0)] => |op| {
        let [alpha, beta] = if op.opset() < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
        window(op, [op.attribute_or("alpha", alpha)?, op.attribute_or("beta", beta)?, 0.0])
    },
}

fn window(op: &Call, [a, b, c]: [f64; 3]) -> Result<Tensor> {
    let size = op.setting::<usize>(0, "size")?;
    let period = size as f64 - if op.flag("periodic", true)? { 0.0 } else { 1.0 };
    let angles = TAU / period * counting(size).cast(DType::F64);
    Ok((a - b * angles.cos() + c * (2.0 * angles).cos()).cast(dtype(op.attribute_or("output_datatype", 1)?)?))
}

/// The real or complex numbers whose parts lie along the last axis.
fn numbers(parts: &Tensor) -> Result<Tensor> {
    match shape_of(parts)?.last() {
        Some(1) => Ok(parts.index_axis(-1, 0)),
        Some(2) => Ok(parts.index_axis(-1, 0).with_imag(parts.index_axis(-1, 1))),
        _ => Err(error!(Value, "the last axis of {} must have extent 1 or 2", parts.meta()?)),
    }
}

fn transform(x: Tensor, length: Option<usize>, dim: i64, is_inverse: bool, is_one_sided: bool) -> Tensor {
    let (n, norm) = (length.map(|length| length as i64), None);
    let y: Tensor = match (is_inverse, is_one_sided) {
        (false, false) => FFT { n, dim, norm }.call(x),
        (false, true) => RFFT { n, dim, norm }.call(x),
        (true, false) => IFFT { n, dim, norm }.call(x),
        (true, true) => return IRFFT { n, dim, norm }.call::<Tensor>(x).expand_dims(-1),
    };
    Tensor::stack([y.real(), y.imag()], -1)
}

fn dft(op: &Call) -> Result<Tensor> {
    let parts = op.input(0)?;
    let axis = op.setting::<Option<i64>>(2, "axis")?.unwrap_or(if op.opset() < 20 { 1 } else { -2 });
    let (length, axis) = (op.setting(1, "dft_length")?, shape_of(&parts)?.axis(axis)? as i64);
    Ok(transform(numbers(&parts)?, length, axis, op.flag("inverse", false)?, op.flag("onesided", false)?))
}

fn stft(op: &Call) -> Result<Tensor> {
    let (signal, step, window) = (op.input(0)?, op.setting::<usize>(1, "frame_step")?, op.optional(2));
    let [_, samples, _] = extents(&signal)?;
    let length =
        op.setting::<Option<usize>>(3, "frame_length")?.or(window.as_ref().map(Tensor::size)).unwrap_or(samples);
    ensure!(step > 0 && length <= samples, Value, "{samples} samples have no frames of {length} at steps of {step}");
    let starts = counting((samples - length) / step + 1).expand_dims(1) * step as i64;
    let frames = window
        .iter()
        .fold(signal.gather(starts + counting(length), 1), |frames, window| frames * window.expand_dims(1));
    Ok(transform(numbers(&frames)?, None, 2, false, op.flag("onesided", true)?))
}
