//! Cuts stacks of products into blocks, for factors that are rewritten as real floats on the way.

use std::ops::Range;

use bprop_core::kernel::parallel;

/// The most rows and real columns of the result in one task, and the most real terms that are rewritten at a time.
const ROWS: usize = 512;
pub(super) const COLUMNS: usize = 256;
pub(super) const DEPTH: usize = 256;
/// The multiply-adds that repay a task for another thread.
const PIECE: usize = 1 << 18;

/// Products of `m` by `k` and `k` by `n` matrices in row-major order.
pub(crate) struct Products {
    pub(crate) sides: [usize; 3],
    /// Whether each factor is stored as its transpose.
    pub(crate) transposed: [bool; 2],
    /// For each matrix of the result, the numbers of its two factors.
    pub(crate) pairs: Vec<[usize; 2]>,
}

impl Products {
    /// Calls `block` with the number of a result, and its rows and at most `width` of its columns, until all are done.
    #[inline(never)]
    pub(super) fn in_blocks(&self, width: usize, block: &(dyn Fn(usize, [Range<usize>; 2]) + Sync)) {
        let [m, k, n] = self.sides;
        let (down, across) = (m.div_ceil(ROWS), n.div_ceil(width));
        let blocks = self.pairs.len() * down * across;
        let each = PIECE.div_ceil((m.min(ROWS) * k * n.min(width)).max(1 << 12));
        parallel((0..blocks).step_by(each), |first| {
            for at in first..blocks.min(first + each) {
                block(at / across / down, [part(m, down, at / across % down), part(n, across, at % across)]);
            }
        });
    }
}

/// One of `count` nearly equal parts of `0..len`, which are whole cache lines but for the last.
pub(super) fn part(len: usize, count: usize, index: usize) -> Range<usize> {
    let step = len.div_ceil(count).next_multiple_of(16);
    index * step..len.min((index + 1) * step)
}

/// An odd number of cache lines, so that the rows do not compete for places in the cache and need no more packing.
pub(super) fn pitch(len: usize) -> usize {
    (len.div_ceil(16) | 1) * 16
}
