//! Runs a group of element-wise calls and sums over tiles that stay in the first-level cache.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::schedule::domain;
use super::sum::Sum;
use super::{Call, Reg, Statement};
use crate::cpu::parallel;
use crate::primitive::{Bound, MAX_OPERANDS, TileLoop};
use crate::value::{Array, Arrays, Buffer, Walk};
use crate::{Abstract, Result, Shape, ensure};

/// The bytes that all the live tiles of a group should fit in.
const CACHE_BYTES: usize = 24 << 10;
const TILES: std::ops::RangeInclusive<usize> = 256..=2048;
/// Element operations that repay handing a chunk to another thread.
const CHUNK_WORK: usize = 48 << 10;
const MOST_CHUNKS: usize = 64;

enum Member {
    Map { tiles: Arc<dyn TileLoop>, slots: [u32; MAX_OPERANDS] },
    Sum { slot: u32, sum: usize },
}

/// A table holds the address of each value's current tile: the inputs, the stored results, then the temporaries.
pub(super) struct Fused {
    domain: Shape,
    size: usize,
    inputs: Vec<Abstract>,
    stores: Vec<Abstract>,
    sums: Vec<Sum>,
    temporaries: usize,
    members: Vec<Member>,
    tile: usize,
    /// The bytes set aside for one tile of any value.
    tile_bytes: usize,
    /// Elements in one piece of parallel work. It follows from the sizes alone, so results repeat exactly.
    chunk: usize,
}

/// A member as the calls and registers that it comes from.
type Source<'a> = (&'a Call, &'a [Reg], Reg);

impl Fused {
    pub(super) fn of_call(call: &Call) -> Self {
        let inputs: Vec<Reg> = (0..call.tensors().len() as Reg).collect();
        Self::new(&[(call, &inputs, inputs.len() as Reg)], |_| true).0
    }

    /// The group, the registers that it reads, and those that it writes.
    pub(super) fn of_statements(members: &[&Statement], escapes: impl Fn(Reg) -> bool) -> (Self, Vec<Reg>, Vec<Reg>) {
        let sources = members.iter().map(|one| (&*one.call, &one.inputs[..one.call.tensors().len()], one.first));
        Self::new(&sources.collect::<Vec<_>>(), escapes)
    }

    fn new(sources: &[Source<'_>], escapes: impl Fn(Reg) -> bool) -> (Self, Vec<Reg>, Vec<Reg>) {
        let (mut reads, mut inputs, mut writes, mut stores) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut last_read = FxHashMap::default();
        for (at, &(call, operands, result)) in sources.iter().enumerate() {
            for (&reg, meta) in operands.iter().zip(&call.inputs) {
                if last_read.insert(reg, at).is_none() {
                    reads.push(reg);
                    inputs.push(meta.clone());
                }
            }
            last_read.insert(result, at);
            if matches!(call.bound, Bound::Map(_)) && escapes(result) {
                writes.push(result);
                stores.push(call.outputs[0].clone());
            }
        }

        let domain = domain(sources[0].0).cloned().unwrap_or_default();
        let mut slot_of: FxHashMap<Reg, u32> = reads.iter().chain(&writes).copied().zip(0..).collect();
        let fixed = slot_of.len() as u32;
        let (mut members, mut sums, mut free, mut next) = (Vec::new(), Vec::new(), Vec::new(), fixed);
        for (at, &(call, operands, result)) in sources.iter().enumerate() {
            let mut slots = [0; MAX_OPERANDS];
            slots.iter_mut().zip(operands).for_each(|(slot, reg)| *slot = slot_of[reg]);
            if let Bound::Map(tiles) = &call.bound {
                // The result takes its tile before the operands give theirs up: a loop must not work in place.
                let temporary = || free.pop().unwrap_or_else(|| (next, next += 1).0);
                slots[operands.len()] = *slot_of.entry(result).or_insert_with(temporary);
                members.push(Member::Map { tiles: tiles.clone(), slots });
            } else if let Bound::Sum(kept) = &call.bound {
                members.push(Member::Sum { slot: slots[0], sum: sums.len() });
                sums.push(Sum::new(&domain, kept, call.outputs[0].clone()));
                writes.push(result);
            }
            let ended = operands.iter().filter(|reg| last_read[reg] == at).filter_map(|reg| slot_of.remove(reg));
            free.extend(ended.filter(|&slot| slot >= fixed));
        }

        let values = sources.iter().flat_map(|source| source.0.inputs.iter().chain(&source.0.outputs));
        let width = values.map(|meta| meta.dtype.size()).max().unwrap_or(1);
        let (size, tile) = (domain.size(), tile_for(&domain, next as usize * width));
        let by_work = size.saturating_mul(members.len() + fixed as usize) / CHUNK_WORK;
        let by_sums = sums.iter().map(|sum| (size / (8 * sum.size()).max(1)).max(2)).min();
        let chunks = by_work.min(by_sums.unwrap_or(usize::MAX)).clamp(1, MOST_CHUNKS);
        // An even number of chunks keeps two cores equally busy.
        let chunk = size.div_ceil((chunks & !1).max(1)).next_multiple_of(tile).max(1);
        let (temporaries, tile_bytes) = ((next - fixed) as usize, (tile * width).next_multiple_of(64));
        (Self { domain, size, inputs, stores, sums, temporaries, members, tile, tile_bytes, chunk }, reads, writes)
    }

    /// The stored results, and then the sums.
    pub(super) fn run(&self, inputs: &[&Array]) -> Result<Arrays> {
        // The loops trust the dtypes and shapes that they were made for.
        let as_planned =
            inputs.len() >= self.inputs.len() && self.inputs.iter().zip(inputs).all(|(a, b)| a == b.meta());
        ensure!(as_planned, General, "the inputs differ from those that were planned for");
        let inputs = &inputs[..self.inputs.len()];
        let mut results = Arrays::new();
        for meta in &self.stores {
            results.push(Array::unfilled(meta)?);
        }
        let chunks = self.size.div_ceil(self.chunk);
        let mut partials = Arrays::new();
        for sum in &self.sums {
            partials.push(sum.partials(chunks)?);
        }
        if chunks == 1 {
            self.run_chunk(0, inputs, &results, &partials)?;
        } else {
            let failure = std::sync::OnceLock::new();
            parallel(0..chunks, |chunk| {
                if let Err(error) = self.run_chunk(chunk, inputs, &results, &partials) {
                    failure.get_or_init(|| error);
                }
            });
            failure.into_inner().map_or(Ok(()), Err)?;
        }
        for (sum, partials) in self.sums.iter().zip(&partials) {
            results.push(sum.total(partials)?);
        }
        Ok(results)
    }

    fn run_chunk(&self, chunk: usize, inputs: &[&Array], stores: &[Array], partials: &[Array]) -> Result<()> {
        let (start, end) = (chunk * self.chunk, self.size.min((chunk + 1) * self.chunk));
        let mut table = SmallVec::<[*mut u8; 16]>::new();
        // Inputs that are broadcast or strided, which may have to be gathered into a tile of their own.
        let mut strided = SmallVec::<[(usize, Walk); 3]>::new();
        for (slot, input) in inputs.iter().enumerate() {
            table.push(input.data());
            if !input.is_contiguous() || input.meta().size() != self.size {
                strided.push((slot, input.walk(&self.domain)));
            }
        }
        stores.iter().for_each(|store| table.push(store.data()));
        let tiles = self.temporaries + strided.len();
        let scratch = if tiles > 0 { Some(Buffer::new(tiles * self.tile_bytes)?) } else { None };
        let tile_at = |index: usize| {
            scratch.as_ref().map_or(std::ptr::null_mut(), Buffer::data).wrapping_add(index * self.tile_bytes)
        };
        (0..self.temporaries).for_each(|index| table.push(tile_at(index)));
        self.sums.iter().zip(partials).for_each(|(sum, partials)| sum.clear(partials, chunk));

        let mut at = start;
        while at < end {
            let count = self.tile.min(end - at);
            if at > 0 {
                for (entry, array) in table.iter_mut().zip(inputs.iter().copied().chain(stores)) {
                    *entry = array.data().wrapping_add(at * array.meta().dtype.size());
                }
            }
            for (index, (slot, walk)) in strided.iter().enumerate() {
                let (data, dtype) = (inputs[*slot].data(), self.inputs[*slot].dtype);
                table[*slot] = match walk.consecutive(at, count) {
                    Some(offset) => data.wrapping_offset(offset * dtype.size() as isize),
                    None => {
                        let tile = tile_at(self.temporaries + index);
                        let unchanged = at > start && count == self.tile && self.tile.is_multiple_of(walk.period());
                        if !unchanged {
                            // SAFETY: the walk is this input's own, and the tile is scratch of `count` elements.
                            unsafe { walk.gather(dtype, data, at, count, tile) };
                        }
                        tile
                    }
                };
            }
            for member in &self.members {
                // SAFETY: each entry of the table has `count` elements of the planned dtype; a result's tile is
                // scratch or this chunk's part of a fresh array, and is never one of its operands'.
                unsafe {
                    match member {
                        Member::Map { tiles, slots } => tiles.run(&table, slots, count),
                        Member::Sum { slot, sum } => {
                            self.sums[*sum].add(table[*slot as usize], at, count, &partials[*sum], chunk);
                        }
                    }
                }
            }
            at += count;
        }
        Ok(())
    }
}

/// Whole rows where they fit, or an even part of one, so that what is broadcast along them is gathered least.
fn tile_for(domain: &Shape, bytes_an_element: usize) -> usize {
    let wanted = (CACHE_BYTES / bytes_an_element.max(1)).clamp(*TILES.start(), *TILES.end());
    let row = domain.last().map_or(1, |&row| row.max(1));
    let rows = row * (16 >> row.trailing_zeros().min(4));
    let parts = row.div_ceil(wanted);
    let tile = if rows <= wanted {
        wanted / rows * rows
    } else if row <= wanted {
        wanted / row * row
    } else {
        (parts..2 * parts).take(8).find(|&parts| row.is_multiple_of(parts)).map_or(wanted & !15, |parts| row / parts)
    };
    tile.min(domain.size()).max(1)
}
