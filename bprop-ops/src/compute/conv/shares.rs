//! Sums that several tasks contribute to, in a fixed order.

use bprop_core::Real;
use bprop_core::kernel::{parallel, vectorize};

use crate::compute::scratch::with_scratch;

/// Elements that one task adds up.
const CHUNK: usize = 1 << 14;

/// Has `body` fill `count` arrays as long as `total`, one after another in a slice, and stores their sum in `total`.
pub(super) fn sum_shares<T: Real>(total: &mut [T], count: usize, body: impl FnOnce(&mut [T])) {
    if count == 1 {
        return body(total);
    }
    let len = total.len();
    with_scratch(count * len, |shares| {
        body(shares);
        parallel(total.chunks_mut(CHUNK).enumerate(), |(index, sums)| {
            sums.copy_from_slice(&shares[index * CHUNK..][..sums.len()]);
            for share in shares.chunks_exact(len).skip(1) {
                vectorize(
                    #[inline(always)]
                    || sums.iter_mut().zip(&share[index * CHUNK..]).for_each(|(sum, &term)| *sum += term),
                );
            }
        });
    });
}
