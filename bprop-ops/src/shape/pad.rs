//! Extending a tensor with zeros or with its mirror image.

use super::route::{Route, Span, Steps};
use crate::batching::Larger;
use crate::prelude::*;

fn require_pairs(shape: &Shape, paddings: &[[usize; 2]]) -> Result<()> {
    ensure!(paddings.len() == shape.len(), Value, "`paddings` {paddings:?} needs a pair for each axis of {shape:?}");
    Ok(())
}

fn padded(x: &Abstract, paddings: &[[usize; 2]]) -> Result<Abstract> {
    require_pairs(x.shape(), paddings)?;
    let extents = x.shape().iter().zip(paddings);
    let extents = extents.map(|(&extent, &[before, after])| extent.saturating_add(before).saturating_add(after));
    Ok(x.with_shape(extents.collect::<Shape>()))
}

/// `x` surrounded by zeros.
#[primitive(inputs(x), linear(x), batch(with = |p, x| padded_each(Pad { paddings: of_stack(&p.paddings) }, x)))]
pub struct Pad {
    /// For each axis, the number of zeros before `x` and after it.
    pub paddings: Vec<[usize; 2]>,
}

#[forward]
impl Pad {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        padded(x, &self.paddings)
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Out<T>) {
        let span = |axis: usize| vec![Span::consecutive(x.shape()[axis], 0, self.paddings[axis][0])];
        Route::between(x.shape(), y.shape(), span).copy(&x, &mut y);
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { paddings: vec![[1, 0], [2, 1]] }, Sample::floats([2, 2]))]
    }
}

fn of_stack(paddings: &[[usize; 2]]) -> Vec<[usize; 2]> {
    [&[[0, 0]], paddings].concat()
}

fn padded_each(larger: impl Primitive<Output<Tensor> = Tensor>, inputs: &[Batched]) -> Larger {
    Some(vec![larger.call(inputs[0].stacked())])
}

#[bprop("Pad", complex)]
fn pad(x: Node, paddings: &[[usize; 2]], dout: Node) -> Grads {
    Grads { x: dout.slice(paddings.iter().map(|pair| pair[0]).collect::<Vec<_>>(), x.shape()) }
}

/// Where the mirror of `MirrorPad` stands.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MirrorMode {
    /// On the edge element, which is not repeated: `c b | a b c`.
    #[attribute(name = "REFLECT")]
    Reflect,
    /// Outside the edge element, which is repeated: `b a | a b c`.
    #[attribute(name = "SYMMETRIC")]
    Symmetric,
}

impl MirrorMode {
    /// The number of elements at an edge that have no image.
    fn skipped(self) -> usize {
        usize::from(self == Self::Reflect)
    }

    fn require_within(self, shape: &Shape, paddings: &[[usize; 2]]) -> Result<()> {
        for (axis, (extent, pair)) in shape.iter().zip(paddings).enumerate() {
            let most = extent.saturating_sub(self.skipped());
            let fits = pair.iter().all(|&width| width <= most);
            ensure!(fits, Value, "padding {pair:?} exceeds {most}, all that axis {axis} of {shape:?} can mirror");
        }
        Ok(())
    }

    /// From one axis to the image before it, itself and the image after it.
    fn spans(self, extent: usize, [before, after]: [usize; 2]) -> [Span; 3] {
        let image = |count, end, to| Span { count, from: Steps::down_from(end), to: Steps::up_from(to) };
        [
            image(before, before + self.skipped(), 0),
            Span::consecutive(extent, 0, before),
            image(after, extent.saturating_sub(self.skipped()), before + extent),
        ]
    }
}

/// `x` surrounded by its mirror images. A side holds at most one whole image.
#[primitive(
    inputs(x),
    linear(x),
    batch(with = |p, x| padded_each(MirrorPad { paddings: of_stack(&p.paddings), ..*p }, x)),
    methods(mirror_pad(paddings, mode))
)]
pub struct MirrorPad {
    /// For each axis, the number of elements before `x` and after it.
    pub paddings: Vec<[usize; 2]>,
    /// Whether the edge element is repeated.
    #[default(MirrorMode::Reflect)]
    pub mode: MirrorMode,
}

#[forward]
impl MirrorPad {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        self.mode.require_within(x.shape(), &self.paddings)?;
        padded(x, &self.paddings)
    }

    fn kernel<T: Element>(&self, x: In<T>, mut y: Unfilled<T>) {
        let spans = |axis: usize| self.mode.spans(x.shape()[axis], self.paddings[axis]).into();
        Route::between(x.shape(), y.shape(), spans).copy(&x, &mut y);
    }

    fn samples() -> Vec<Sample> {
        let sample = |mode| Sample::new(Self { paddings: vec![[1, 0], [2, 1]], mode }, Sample::floats([2, 3]));
        [MirrorMode::Reflect, MirrorMode::Symmetric].sampled(sample)
    }
}

#[bprop("MirrorPad", complex)]
fn mirror_pad(paddings: Vec<[usize; 2]>, mode: MirrorMode, dout: Node) -> Grads {
    Grads { x: MirrorPadGrad { paddings, mode }.call(dout) }
}

/// The gradient of `MirrorPad`: folds the borders of `dy` back in, and adds them to what they mirror.
#[primitive(
    inputs(dy),
    linear(dy),
    batch(with = |p, x| padded_each(MirrorPadGrad { paddings: of_stack(&p.paddings), ..*p }, x)),
    methods()
)]
pub struct MirrorPadGrad {
    /// For each axis, the width of the border at its start and at its end.
    pub paddings: Vec<[usize; 2]>,
    /// Whether the edge element was repeated.
    #[default(MirrorMode::Reflect)]
    pub mode: MirrorMode,
}

#[forward]
impl MirrorPadGrad {
    fn infer(&self, dy: &Abstract) -> Result<Abstract> {
        require_pairs(dy.shape(), &self.paddings)?;
        let extents = dy.shape().iter().zip(&self.paddings);
        let inside = extents.map(|(extent, &[before, after])| extent.saturating_sub(before).saturating_sub(after));
        let inside = inside.collect();
        self.mode.require_within(&inside, &self.paddings)?;
        Ok(dy.with_shape(inside))
    }

    fn kernel<T: Number>(&self, dy: In<T>, mut y: Out<T>) {
        let spans = |axis: usize| self.mode.spans(y.shape()[axis], self.paddings[axis]).map(Span::reversed).into();
        Route::between(dy.shape(), y.shape(), spans).combine(&dy, &mut y, |sum, term| *sum = sum.plus(term));
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::new(vec![[0, 1], [1, 1]]), Sample::floats([3, 4]))]
    }
}

#[bprop("MirrorPadGrad", complex)]
fn mirror_pad_grad(paddings: Vec<[usize; 2]>, mode: MirrorMode, dout: Node) -> Grads {
    Grads { dy: dout.mirror_pad(paddings, mode) }
}
