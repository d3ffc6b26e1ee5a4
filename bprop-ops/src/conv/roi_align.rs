//! Pooling boxes of images.

use super::blends::{Blends, blend};
use super::window::{ending_in, require_images, require_result_shape};
use crate::batching::{Larger, into_joined};
use crate::checks::{extents, provided};
use crate::prelude::*;

/// The most samples along an axis of a bin that may be asked for.
const MOST_SAMPLES: i64 = 1 << 12;

/// Pools the boxes `rois [K, 5]` of `features [N, C, H, W]` into `[K, C, pooled_height, pooled_width]`.
///
/// A box is `(image, x1, y1, x2, y2)`, and its four coordinates get gradients. Each bin is the mean of a grid of
/// bilinear samples. A sample more than a cell outside the image is 0, and a nearer one is clamped to it.
#[primitive(inputs(features, rois), linear(features), methods(roi_align(pooled_height, pooled_width, spatial_scale)))]
pub struct ROIAlign {
    /// The bins down a box, 1 or more.
    pub pooled_height: usize,
    /// The bins across a box, 1 or more.
    pub pooled_width: usize,
    /// The cells of `features` in a unit of the coordinates.
    #[default(1.0)]
    pub spatial_scale: f64,
    /// The samples along each axis of a bin, at most 4096. With 0 or less, there is about one for each cell.
    #[default(2)]
    pub sample_num: i64,
    /// Whether a box starts half a cell earlier, and may be less than a cell wide.
    #[default(false)]
    pub aligned: bool,
}

#[forward]
impl ROIAlign {
    fn compose(&self, features: Node, rois: Node) -> Result<Node> {
        let Self { pooled_height, pooled_width, spatial_scale, sample_num, aligned } = *self;
        let ([images, ..], [count, columns]) =
            (extents::<4>("features", &features.shape())?, extents("rois", &rois.shape())?);
        ensure!(columns == 5, Value, "`rois` must have shape [K, 5], not [{count}, {columns}]");
        let image = rois.index_axis(1, 0).round();
        let is_known = image.greater_equal(0.0).logical_and(image.less(images as f64));
        let image = provided(image.cast(DType::I64), is_known, format_args!("a box names none of the {images} images"));
        let bins = [pooled_height, pooled_width];
        Ok(BoxSamples { bins, spatial_scale, sample_num, aligned, derivative: [None; 2], adjoint: None }.call((
            features,
            rois.narrow(1, 1, 4),
            image,
        )))
    }

    fn samples() -> Vec<Sample> {
        let inputs =
            (Sample::floats([2, 1, 3, 3]), Tensor::from([[1.0, 0.15, 0.3, 1.8, 1.9], [0.0, 0.6, 0.2, 1.1, 1.7]]));
        vec![Sample::new(Self::new(2usize, 1usize), inputs)]
    }
}

#[bprop("ROIAlign")]
fn roi_align(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The bins of `ROIAlign` for `boxes [K, 4]` in the `images [K]`, a derivative of each by its own box, or the adjoint
/// of either in the features.
///
/// A bin is linear in the two coordinates of each axis between kinks, so these give every order.
#[primitive(inputs(x, boxes, images), no_grad(images), linear(x), batch(with = boxes_of_each), methods())]
struct BoxSamples {
    /// The bins down and across a box.
    bins: [usize; 2],
    /// As in `ROIAlign`.
    spatial_scale: f64,
    /// As in `ROIAlign`.
    sample_num: i64,
    /// As in `ROIAlign`.
    aligned: bool,
    /// For the columns and the rows, whether it is differentiated by the box's end, by its start (false), or by
    /// neither.
    derivative: [Option<bool>; 2],
    /// For the adjoint, the shape of the features.
    adjoint: Option<[usize; 4]>,
}

impl BoxSamples {
    /// The cells and weights of each of `bins` along an axis of `size` cells, on which the box goes from `low` to
    /// `high`.
    fn along(
        &self,
        [low, high]: [f64; 2],
        bins: usize,
        size: usize,
        derivative: Option<bool>,
    ) -> Vec<Vec<(usize, f64)>> {
        let (scale, last) = (self.spatial_scale, size as f64 - 1.0);
        let (start, extent) = (low * scale - if self.aligned { 0.5 } else { 0.0 }, (high - low) * scale);
        let is_raised = !self.aligned && extent < 1.0;
        let width = if is_raised { 1.0 } else { extent } / bins as f64;
        let count = if self.sample_num > 0 { self.sample_num as f64 } else { width.ceil().max(0.0) };
        let of_bin = |bin: f64| {
            if !(start + width).is_finite() {
                return vec![(0, f64::NAN)];
            }
            // Of the many samples in a box that is far too large, only those near the image are visited.
            let skipped =
                if self.sample_num > 0 { 0.0 } else { ((-2.0 - start - bin * width) * count / width).floor().max(0.0) };
            let visited = if self.sample_num > 0 { count } else { (count - skipped).min(2.0 * last + 12.0) };
            let mut taps: Vec<(usize, f64)> = Vec::new();
            for sample in 0..visited as usize {
                let bins_before = bin + (skipped + sample as f64 + 0.5) / count;
                let (place, share) =
                    (start + bins_before * width, if is_raised { 0.0 } else { bins_before / bins as f64 });
                let (cell, is_free) = (place.clamp(0.0, last), place > 0.0 && place < last);
                let weights = match derivative {
                    _ if place < -1.0 || place > size as f64 => continue,
                    None => [1.0 - cell.fract(), cell.fract()],
                    Some(is_end) => [-1.0, 1.0]
                        .map(|sign| sign * f64::from(is_free) * scale * if is_end { share } else { 1.0 - share }),
                };
                for (cell, weight) in (cell as usize..size).zip(weights) {
                    match taps.iter_mut().rev().take(2).find(|tap| tap.0 == cell) {
                        Some(tap) => tap.1 += weight / count,
                        None => taps.push((cell, weight / count)),
                    }
                }
            }
            taps
        };
        (0..bins).map(|bin| of_bin(bin as f64)).collect()
    }

    #[inline(never)]
    fn add_box(&self, [left, top, right, bottom]: [f64; 4], plane: &[usize], blends: &mut Blends) {
        let columns = self.along([left, right], self.bins[1], plane[1], self.derivative[0]);
        for rows in self.along([top, bottom], self.bins[0], plane[0], self.derivative[1]) {
            for columns in &columns {
                for &(row, down) in &rows {
                    columns.iter().for_each(|&(column, across)| blends.add(row * plane[1] + column, down * across));
                }
                blends.end_point();
            }
        }
    }
}

#[forward]
impl BoxSamples {
    fn infer(&self, x: &Abstract, boxes: &Abstract, images: &Abstract) -> Result<Abstract> {
        require_images("x", x.shape(), 2)?;
        let fits = images.rank() == 1 && *boxes.shape() == [images.size(), 4];
        ensure!(fits, Value, "{boxes} has no four coordinates for each of {images}");
        ensure!(!self.bins.contains(&0), Value, "a box needs a bin or more on each axis, not {:?}", self.bins);
        ensure!(self.sample_num <= MOST_SAMPLES, Value, "`sample_num` must be at most {MOST_SAMPLES}");
        let bins = |features: &[usize]| ending_in(features, &self.bins).with(0, images.size());
        let Some(features) = self.adjoint else { return Ok(x.with_shape(bins(x.shape()))) };
        require_result_shape(x.shape(), &bins(&features)).map(|()| x.with_shape(features))
    }

    fn kernel<T: Real>(&self, x: In<T>, boxes: In<T>, images: Indices, mut y: Out<T>) -> Result<()> {
        let features = if self.adjoint.is_some() { y.shape() } else { x.shape() };
        crate::index::rows::require_within("images", &images, 0..features[0] as i64)?;
        blend(&x, &mut y, self.adjoint.is_some(), &|at, blends| {
            blends.image = images[at] as usize;
            self.add_box(boxes.as_chunks().0[at].map(T::to_f64), &features[2..], blends);
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let (derivative, adjoint) = ([Some(true), None], Some([1, 1, 3, 3]));
        let primitive = Self { bins: [1, 2], spatial_scale: 0.5, sample_num: 0, aligned: true, derivative, adjoint };
        vec![Sample::new(
            primitive,
            (Sample::floats([1, 1, 1, 2]), Tensor::from([[1.3, 1.2, 4.2, 4.5]]), Tensor::from([0i64])),
        )]
    }
}

fn boxes_of_each(primitive: &BoxSamples, inputs: &[Batched]) -> Larger {
    let ([x, boxes, images], mut larger) = (inputs.first_chunk()?, primitive.clone());
    if let (Some(x), None) = (x.shared(), larger.adjoint) {
        return Some(vec![larger.call((x, boxes.folded(), images.folded()))]);
    }
    let each = larger.adjoint.map_or(x.shape()[0], |features| features[0]);
    larger.adjoint.iter_mut().for_each(|features| features[0] *= x.count());
    Some(vec![larger.call((x.folded(), boxes.folded(), into_joined(images, &[each]).flatten_all()))])
}

#[bprop("BoxSamples")]
fn box_samples(primitive: BoxSamples, x: Node, boxes: Node, images: Node, dout: Node) -> Grads {
    let (features, bins, adjoint) =
        if primitive.adjoint.is_some() { (dout, x, None) } else { (x, dout, x.shape().last_chunk().copied()) };
    let by = |coordinate: usize| {
        let mut further = BoxSamples { adjoint: None, ..primitive };
        let is_flat = further.derivative[coordinate % 2].replace(coordinate >= 2).is_some();
        (bins * if is_flat { bins.out_zeros() } else { further.call((features, boxes, images)) }).sum_over([1, 2, 3])
    };
    Grads {
        x: BoxSamples { adjoint, ..primitive }.call((dout, boxes, images)),
        boxes: Node::stack([0, 1, 2, 3].map(by), 1),
    }
}
