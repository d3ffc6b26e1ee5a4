//! The ranks' shares of a bilinear resize add up to the whole.

use bprop::ErrorKind;
use bprop::prelude::*;

use super::{counting, random};
use crate::support::*;

#[test]
fn the_parts_and_their_gradients_add_up() {
    for seed in 0..24 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let ([height, width], size) = ([rng.usize(1..4), rng.usize(1..12)], [rng.usize(1..5), rng.usize(1..20)]);
        let (align_corners, band) = (rng.bool(), rng.usize(1..=size[1]));
        let (x, dout) = (random(rng, &[2, 1, height, width]), random(rng, &[2, 1, size[0], size[1]]));
        let (cells, outputs) = if align_corners { (width - 1, (size[1] - 1).max(1)) } else { (width, size[1]) };
        let share = |x: &Tensor, start: usize| -> Tensor {
            let count = band.min(size[1] - start);
            let (first, last) =
                (start * cells / outputs, ((start + count - 1) * cells).div_ceil(outputs).min(width - 1));
            let own = x.gather(Tensor::from((first as i64..=last as i64).collect::<Vec<_>>()), 3);
            let part = ParallelResizeBilinear::new([height, width], [size[0], count], first, start, size);
            ParallelResizeBilinear { align_corners, ..part }.call(own)
        };
        let joined = |x: &Tensor| -> Tensor {
            Concat { axis: 3 }.call((0..size[1]).step_by(band).map(|start| share(x, start)).collect::<Vec<_>>())
        };
        let whole =
            |x: &Tensor| -> Tensor { ResizeBilinearV2 { align_corners, ..ResizeBilinearV2::new(size) }.call(x) };
        let both = |f: &dyn Fn(&Tensor) -> Tensor, x: &Tensor| {
            let (y, pullback) = vjp(f, x)?;
            Result::Ok((y, pullback.apply_once(&dout)?))
        };
        assert_gives(|x| both(&joined, x), &x, &values(&both(&whole, &x).unwrap()));
    }
}

#[test]
fn a_share_that_does_not_fit_is_refused() {
    let refused = |part: ParallelResizeBilinear, words: &str| {
        let x = counting(&[1, 1, 2, 2]);
        assert_refused(part.call::<Tensor>(x).meta(), ErrorKind::Value, &["ParallelResizeBilinear", words]);
    };
    refused(ParallelResizeBilinear::new([1, 1, 2, 4], [2, 4], 0, 0, [2, 8]), "needs columns 0 to 2");
    refused(ParallelResizeBilinear::new([2, 4], [2, 4], 2, 5, [2, 8]), "not a band");
    refused(ParallelResizeBilinear::new([2, 4], [2, 4], 3, 4, [2, 8]), "not a band");
    refused(ParallelResizeBilinear::new([4], [2, 4], 0, 0, [2, 8]), "2 or 4 extents");
}
