//! Trading the channels of images for square blocks of pixels.

use crate::prelude::*;

/// The batch, channels, height and width.
fn image_extents(x: Node, block_size: usize) -> Result<[usize; 4]> {
    ensure!(block_size >= 2, Value, "`block_size` must be 2 or more, not {block_size}");
    x.shape()[..].try_into().map_err(|_| error!(Value, "`x` must have rank 4, not shape {:?}", x.shape()))
}

/// Spreads channels over blocks of `b` by `b` pixels: shape `[N, b·b·C, H, W]` becomes `[N, C, H·b, W·b]`.
///
/// Pixel `(i, j)` of a block of channel `c` comes from channel `(i·b + j)·C + c`.
#[primitive(inputs(x), linear(x))]
pub struct DepthToSpace {
    /// The side `b` of a block, 2 or more.
    pub block_size: usize,
}

#[forward]
impl DepthToSpace {
    fn compose(&self, x: Node) -> Result<Node> {
        let (b, [n, depth, h, w]) = (self.block_size, image_extents(x, self.block_size)?);
        let area = b.saturating_mul(b);
        ensure!(depth.is_multiple_of(area), Value, "{depth} channels do not fill blocks of {b} by {b}");
        let blocks = x.reshape([n, b, b, depth / area, h, w]).transpose([0, 3, 4, 1, 5, 2]);
        Ok(blocks.reshape([n, depth / area, h.saturating_mul(b), w.saturating_mul(b)]))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { block_size: 2 }, Sample::floats([1, 8, 1, 2]))]
    }
}

#[bprop("DepthToSpace", complex)]
fn depth_to_space(block_size: usize, dout: Node) -> Grads {
    Grads { x: dout.space_to_depth(block_size) }
}

/// Undoes `DepthToSpace`: shape `[N, C, H·b, W·b]` becomes `[N, b·b·C, H, W]`.
#[primitive(inputs(x), linear(x))]
pub struct SpaceToDepth {
    /// The side `b` of a block, 2 or more.
    pub block_size: usize,
}

#[forward]
impl SpaceToDepth {
    fn compose(&self, x: Node) -> Result<Node> {
        let (b, [n, c, h, w]) = (self.block_size, image_extents(x, self.block_size)?);
        ensure!(h.is_multiple_of(b) && w.is_multiple_of(b), Value, "blocks of {b} by {b} do not tile {h} by {w}");
        let blocks = x.reshape([n, c, h / b, b, w / b, b]).transpose([0, 3, 5, 1, 2, 4]);
        Ok(blocks.reshape([n, c.saturating_mul(b).saturating_mul(b), h / b, w / b]))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { block_size: 2 }, Sample::floats([1, 2, 2, 4]))]
    }
}

#[bprop("SpaceToDepth", complex)]
fn space_to_depth(block_size: usize, dout: Node) -> Grads {
    Grads { x: dout.depth_to_space(block_size) }
}
