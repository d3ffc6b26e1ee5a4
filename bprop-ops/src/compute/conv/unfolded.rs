//! Any convolution, as products of the filter with blocks of the patch matrix that are small enough to stay in cache.

use std::ops::Range;

use bprop_core::Real;
use bprop_core::kernel::parallel;
use ndarray::{ArrayView2, s};

use super::patches::Patches;
use super::shares::sum_shares;
use super::{Geometry, RUN};
use crate::compute::pairwise::{sum_matrices, sum_slices};
use crate::compute::product::{Mode, PANEL, serial_product};
use crate::compute::scratch::{OrFail, collected, with_scratch};
use crate::compute::split::{pairs, ranges, task_count};
use crate::compute::views::{Disjoint, matrix, matrix_mut};

/// The rows, and the elements, that a block of patches aims at.
const BLOCK_ROWS: usize = 288;
const BLOCK_LEN: usize = BLOCK_ROWS * 2 * PANEL;
const MOST_COLUMNS: usize = 12 * PANEL;
const MOST_TASKS: usize = 32;
/// The elements that the shares of a filter's gradient may take together.
const SHARES_LEN: usize = 1 << 18;

pub(super) fn forward<T: Real>(geometry: &Geometry, y: &mut [T], x: &[T], w: &[T]) {
    let blocks = &Blocks::new(geometry);
    let Blocks { ins, outs, out_plane, .. } = *blocks;
    let y = Disjoint::new(y);
    let groups = ranges(geometry.groups, blocks.tasks.div_ceil(blocks.tile_count()), 1);
    // Tasks that share a tile each unfold it, so the outputs are divided last.
    let busy = blocks.tile_count() * groups.len();
    let cuts = if busy < 4 || busy < 8 && busy % 2 == 1 { blocks.tasks.min(2) } else { 1 };
    let tasks = pairs(0..blocks.tile_count(), pairs(groups, ranges(outs, cuts, 4)));
    blocks.run(tasks, |(tile, (groups, outputs)), patches, staged| {
        let tile = blocks.tile(tile);
        blocks.clear(patches, &tile);
        for group in groups {
            let target = |image: usize| {
                let shape = (outputs.len(), tile.patches.positions.len());
                // SAFETY: only this task has these channels at these positions, and it holds one view at a time.
                unsafe { y.matrix(blocks.in_output(image, group * outs + outputs.start, &tile), shape, out_plane) }
            };
            let in_place = tile.images.len() == 1;
            let mut sums = match in_place {
                true => target(tile.images.start),
                false => matrix_mut(staged, (outputs.len(), tile.columns()), blocks.pitch),
            };
            sum_matrices(sums.view_mut(), 0..blocks.channel_blocks, RUN, |mut sums, terms| {
                for (term, block) in terms.enumerate() {
                    let channels = block * ins / blocks.channel_blocks..(block + 1) * ins / blocks.channel_blocks;
                    let filter = blocks.filter(w, group, &channels).slice_move(s![outputs.clone(), ..]);
                    let patches = blocks.unfold(patches, x, group, &channels, &tile);
                    serial_product(sums.view_mut(), filter, patches, Mode::for_term(term));
                }
            });
            if !in_place {
                for (image, columns) in tile.parts() {
                    target(image).assign(&sums.slice(s![.., columns]));
                }
            }
        }
    });
}

pub(super) fn input_gradient<T: Real>(geometry: &Geometry, dx: &mut [T], dy: &[T], w: &[T]) {
    let blocks = &Blocks::new(geometry);
    let Blocks { ins, taps, in_plane, .. } = *blocks;
    let dx = Disjoint::new(dx);
    // The patches of an image overlap, so one task takes all the positions of its channels.
    let stacks = blocks.stacks.len();
    let groups = ranges(geometry.groups, blocks.tasks.div_ceil(stacks), 1);
    let busy = stacks * groups.len();
    let cuts = if busy < 8 { blocks.tasks.min(2) } else { 1 };
    let channels = ranges(ins, blocks.channel_blocks.next_multiple_of(cuts), 1);
    blocks.run(pairs(0..stacks, pairs(groups, channels)), |(stack, (groups, channels)), patches, staged| {
        for group in groups {
            let filter = blocks.filter(w, group, &channels).reversed_axes();
            let target = |image: usize| {
                // SAFETY: only this task has these channels of this image, and it holds one view at a time.
                unsafe { dx.matrix(blocks.in_input(image, group, &channels), (channels.len(), in_plane), in_plane) }
            };
            for tile in (0..blocks.spans.len()).map(|span| blocks.tile(stack * blocks.spans.len() + span)) {
                let dy = blocks.outputs(staged, dy, group, &tile);
                if blocks.reads_in_place(&tile) {
                    let dx = target(tile.images.start).slice_move(s![.., tile.patches.positions.clone()]);
                    serial_product(dx, filter, dy, Mode::Overwrite);
                    continue;
                }
                let shape = (channels.len() * taps, tile.columns());
                serial_product(matrix_mut(patches, shape, blocks.pitch), filter, dy, Mode::Overwrite);
                for (image, columns) in tile.parts() {
                    let dx = target(image).into_slice().expect("whole channels are contiguous");
                    if tile.patches.positions.start == 0 {
                        dx.fill(T::ZERO);
                    }
                    tile.patches.fold(dx, &patches[columns.start..]);
                }
            }
        }
    });
}

pub(super) fn filter_gradient<T: Real>(geometry: &Geometry, dw: &mut [T], dy: &[T], x: &[T]) {
    let blocks = &Blocks::new(geometry);
    let Blocks { ins, outs, taps, .. } = *blocks;
    let len = dw.len();
    let groups = ranges(geometry.groups, blocks.tasks, 1);
    // A large filter is divided by its channels; a small one is summed in shares, each over some of the tiles.
    let wanted = blocks.tasks.div_ceil(groups.len() * blocks.channel_blocks).min(SHARES_LEN / len);
    let shares = blocks.tile_count().min(1 << wanted.max(1).ilog2());
    let cuts = if (shares * groups.len()) % 2 == 1 { blocks.tasks.min(2) } else { 1 };
    let channels = ranges(ins, blocks.channel_blocks.next_multiple_of(cuts), 1);
    sum_slices(dw, 0..blocks.tile_count(), RUN * shares, |dw, all| {
        let shares = ranges(all.len(), shares, 1).map(|tiles| all.start + tiles.start..all.start + tiles.end);
        sum_shares(dw, shares.len(), |dw| {
            let dw = Disjoint::new(dw);
            let tasks = pairs(shares.enumerate(), pairs(groups.clone(), channels.clone()));
            blocks.run(tasks, |((share, tiles), (groups, channels)), patches, staged| {
                for (term, tile) in tiles.map(|tile| blocks.tile(tile)).enumerate() {
                    blocks.clear(patches, &tile);
                    for group in groups.clone() {
                        let offset = share * len + (group * outs * ins + channels.start) * taps;
                        // SAFETY: only this task has these channels of this group in this share.
                        let dw = unsafe { dw.matrix(offset, (outs, channels.len() * taps), ins * taps) };
                        let patches = blocks.unfold(patches, x, group, &channels, &tile).reversed_axes();
                        serial_product(dw, blocks.outputs(staged, dy, group, &tile), patches, Mode::for_term(term));
                    }
                }
            });
        });
    });
}

/// The columns of a block: some positions of one large image, or all the positions of several small ones.
struct Tile<'a> {
    images: Range<usize>,
    patches: &'a Patches,
}

impl Tile<'_> {
    fn columns(&self) -> usize {
        self.images.len() * self.patches.positions.len()
    }

    /// Each image, with its columns.
    fn parts(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let len = self.patches.positions.len();
        self.images.clone().enumerate().map(move |(i, image)| (image, i * len..(i + 1) * len))
    }
}

/// How the patch matrix is cut into blocks.
struct Blocks<'a> {
    geometry: &'a Geometry,
    /// The input and output channels of a group.
    ins: usize,
    outs: usize,
    taps: usize,
    in_plane: usize,
    out_plane: usize,
    pointwise: bool,
    /// The number of tasks that the work repays.
    tasks: usize,
    /// The least number of blocks that a group's input channels make.
    channel_blocks: usize,
    /// The images of each tile, and its positions. Every pairing is a tile.
    stacks: Vec<Range<usize>>,
    spans: Vec<Patches>,
    /// The distance between rows in scratch memory.
    pitch: usize,
}

impl<'a> Blocks<'a> {
    fn new(geometry: &'a Geometry) -> Self {
        let (ins, outs) = geometry.group_channels();
        let (taps, in_plane, out_plane) = (geometry.taps(), geometry.in_plane(), geometry.out_plane());
        let channel_blocks = (ins * taps).div_ceil(BLOCK_ROWS).min(ins);
        let rows = ins.div_ceil(channel_blocks) * taps;
        let columns = (BLOCK_LEN / rows / PANEL * PANEL).clamp(PANEL, MOST_COLUMNS);

        // Rounded to the nearest count, so that a little over one block's worth stays one block.
        let span_count = (out_plane + columns / 2) / columns;
        let spans = ranges(out_plane, span_count, if span_count > 4 { PANEL } else { 16 });
        let stack = if out_plane < 2 * PANEL { (columns.min(3 * PANEL) + out_plane / 2) / out_plane } else { 1 };
        let stack = if spans.len() == 1 { stack.clamp(1, geometry.batch) } else { 1 };
        let widest = stack * spans.clone().map(|span| span.len()).max().unwrap_or(0);
        // An odd number of cache lines spreads the rows over the cache's sets.
        let pitch = (widest.div_ceil(16) | 1) * 16;

        // Unfolding a value takes as long as several multiply-adds, which counts where a group has few outputs.
        let tasks = task_count(geometry.work().saturating_add(geometry.work() / outs * 8), MOST_TASKS);
        let stacks = collected(ranges(geometry.batch, geometry.batch.div_ceil(stack), 1)).or_fail();
        let spans = collected(spans.map(|span| Patches::new(geometry, span, pitch))).or_fail();
        let pointwise = geometry.is_pointwise();
        Self { geometry, ins, outs, taps, in_plane, out_plane, pointwise, tasks, channel_blocks, stacks, spans, pitch }
    }

    fn tile_count(&self) -> usize {
        self.stacks.len() * self.spans.len()
    }

    fn tile(&self, index: usize) -> Tile<'_> {
        Tile { images: self.stacks[index / self.spans.len()].clone(), patches: &self.spans[index % self.spans.len()] }
    }

    /// Runs `body` on each task, with room for a block of patches and for a tile of a group's outputs.
    fn run<T: Real, I: Send>(
        &self,
        tasks: impl Iterator<Item = I> + Send,
        body: impl Fn(I, &mut [T], &mut [T]) + Sync,
    ) {
        let patches_len = self.ins.div_ceil(self.channel_blocks) * self.taps * self.pitch;
        let staged_len = if self.stacks.len() < self.geometry.batch { self.outs * self.pitch } else { 0 };
        let run = |task| {
            with_scratch(patches_len + staged_len, |scratch| {
                let (patches, staged) = scratch.split_at_mut(patches_len);
                body(task, patches, staged);
            });
        };
        if self.tasks == 1 { tasks.for_each(run) } else { parallel(tasks, run) }
    }

    fn in_input(&self, image: usize, group: usize, channels: &Range<usize>) -> usize {
        (image * self.geometry.in_channels + group * self.ins + channels.start) * self.in_plane
    }

    fn in_output(&self, image: usize, channel: usize, tile: &Tile) -> usize {
        (image * self.geometry.out_channels + channel) * self.out_plane + tile.patches.positions.start
    }

    /// Whether the input itself is the tile's patch matrix.
    fn reads_in_place(&self, tile: &Tile) -> bool {
        self.pointwise && tile.images.len() == 1
    }

    /// The columns of a group's filter that multiply `channels`.
    fn filter<'w, T>(&self, w: &'w [T], group: usize, channels: &Range<usize>) -> ArrayView2<'w, T> {
        let offset = (group * self.outs * self.ins + channels.start) * self.taps;
        matrix(&w[offset..], (self.outs, channels.len() * self.taps), self.ins * self.taps)
    }

    /// Zeroes the padding's places, which are the same for all the channels of a tile.
    fn clear<T: Real>(&self, scratch: &mut [T], tile: &Tile) {
        if tile.patches.padded {
            scratch.fill(T::ZERO);
        }
    }

    /// A block of patches, in `scratch` if need be, which was cleared for this tile.
    fn unfold<'s, T: Real>(
        &self,
        scratch: &'s mut [T],
        x: &'s [T],
        group: usize,
        channels: &Range<usize>,
        tile: &Tile,
    ) -> ArrayView2<'s, T> {
        let shape = (channels.len() * self.taps, tile.columns());
        let input = |image| &x[self.in_input(image, group, channels)..][..channels.len() * self.in_plane];
        if self.reads_in_place(tile) {
            return matrix(&input(tile.images.start)[tile.patches.positions.start..], shape, self.in_plane);
        }
        for (image, columns) in tile.parts() {
            tile.patches.unfold(&mut scratch[columns.start..], input(image));
        }
        matrix(scratch, shape, self.pitch)
    }

    /// A tile of a group's output channels, gathered in `scratch` if it has several images.
    fn outputs<'s, T: Real>(&self, scratch: &'s mut [T], y: &'s [T], group: usize, tile: &Tile) -> ArrayView2<'s, T> {
        let part = |image| {
            let shape = (self.outs, tile.patches.positions.len());
            matrix(&y[self.in_output(image, group * self.outs, tile)..], shape, self.out_plane)
        };
        if tile.images.len() == 1 {
            return part(tile.images.start);
        }
        for (image, columns) in tile.parts() {
            matrix_mut(&mut scratch[columns.start..], (self.outs, columns.len()), self.pitch).assign(&part(image));
        }
        matrix(scratch, (self.outs, tile.columns()), self.pitch)
    }
}
