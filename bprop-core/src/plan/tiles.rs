//! Runs a fused group: finds each value's tile, and runs the members on them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

use super::feed::{Feeding, with_bands};
use super::fused::{Fused, LANES};
use super::members::{Duty, Member};
use crate::cpu::memory::{LINE, prefetch};
use crate::cpu::parallel;
use crate::value::{Array, Arrays, Buffer, Walk};
use crate::{Result, ensure};

/// The bytes from which a result is worth writing over an input.
const DONATED: usize = 128 << 10;
/// The bytes from which a value is taken not to be in the nearest caches.
const PREFETCHED: usize = 512 << 10;
/// The bytes that are asked for at a time.
const BURST: usize = 8 * LINE;

type Addresses = SmallVec<[*mut u8; 16]>;

/// A stored result that takes over the memory of an input.
#[derive(Clone, Copy)]
pub(super) struct Donation {
    pub(super) input: usize,
    pub(super) store: usize,
}

/// A value whose tiles follow each other in memory.
struct Run {
    slot: usize,
    first: *mut u8,
    /// The bytes of an element.
    width: usize,
}

impl Run {
    fn of(slot: usize, array: &Array) -> Self {
        Self { slot, first: array.data(), width: array.meta().dtype.size() }
    }

    #[inline]
    fn at(&self, position: usize) -> *mut u8 {
        self.first.wrapping_add(position * self.width)
    }
}

/// Where the tiles of one chunk lie.
#[derive(Default)]
struct Tiles {
    /// The tile of each input, stored result and temporary.
    table: Addresses,
    /// Values that the members read or write in their own memory.
    direct: SmallVec<[Run; 6]>,
    /// Results that are computed in a tile of their own, and then copied to their place.
    staged: SmallVec<[Run; 6]>,
    /// Inputs that are gathered anew for each tile: the slot, the walk and the scratch tile.
    gathered: SmallVec<[(usize, Walk, *mut u8); 3]>,
    /// Results with one element for each row, and the length of a row.
    by_rows: Vec<(Run, usize)>,
}

impl Fused {
    /// Pairs large results with inputs of the same abstract that nothing reads later.
    pub(super) fn donations(&self, ends: &dyn Fn(usize) -> bool) -> Vec<Donation> {
        let mut donations = Vec::<Donation>::new();
        let whole = self.stores.iter().enumerate().filter(|(_, meta)| meta.size() == self.size);
        for (store, meta) in whole.filter(|(_, meta)| meta.bytes() >= DONATED) {
            let fits = |&input: &usize| {
                self.inputs[input] == *meta && ends(input) && donations.iter().all(|other| other.input != input)
            };
            donations.extend((0..self.inputs.len()).find(fits).map(|input| Donation { input, store }));
        }
        donations
    }

    /// Fills an empty list with the stored results, and then the sums. Each chunk is one band of the `feeds`.
    ///
    /// Nothing but `inputs` may hold an input that is donated.
    pub(super) fn run(
        &self,
        inputs: &[&Array],
        feeds: &[Feeding<'_>],
        donations: &[Donation],
        results: &mut Arrays,
    ) -> Result<()> {
        // The loops trust the dtypes and shapes that they were made for.
        let as_planned =
            inputs.len() >= self.inputs.len() && self.inputs.iter().zip(inputs).all(|(a, b)| a == b.meta());
        ensure!(as_planned, General, "the inputs differ from those that were planned for");
        let inputs = &inputs[..self.inputs.len()];

        for (store, meta) in self.stores.iter().enumerate() {
            results.push(match donations.iter().find(|donation| donation.store == store) {
                Some(donation) => inputs[donation.input].clone(),
                None => Array::unfilled(meta)?,
            });
        }
        let needs_no_scratch =
            self.size <= self.tile && self.temporaries == 0 && self.sums.is_empty() && donations.is_empty();
        if needs_no_scratch && inputs.iter().all(|input| self.is_dense(input)) {
            let mut table = Addresses::new();
            inputs.iter().for_each(|input| table.push(input.data()));
            results.iter().for_each(|result| table.push(result.data()));
            // SAFETY: each value is one whole tile, and the results are fresh.
            self.members
                .iter()
                .for_each(|member| unsafe { self.run_member(member, &table, (0, self.size), self.size, (&[], 0)) });
        } else {
            self.run_chunks(inputs, feeds, donations, results)?;
        }
        Ok(())
    }

    #[inline]
    fn is_dense(&self, input: &Array) -> bool {
        input.is_contiguous() && input.meta().size() == self.size
    }

    #[inline(never)]
    fn run_chunks(
        &self,
        inputs: &[&Array],
        feeds: &[Feeding<'_>],
        donations: &[Donation],
        results: &mut Arrays,
    ) -> Result<()> {
        let is_spread =
            |input: &Array| input.as_routed().is_some() && (input.meta().size() != self.size || self.padded);
        if inputs.iter().any(|input| is_spread(input)) {
            let stored = |&input: &&Array| if is_spread(input) { input.copy() } else { Ok(input.clone()) };
            let inputs = inputs.iter().map(stored).collect::<Result<Vec<_>>>()?;
            return self.run_chunks(&inputs.iter().collect::<Vec<_>>(), feeds, donations, results);
        }
        let chunks = self.size.div_ceil(self.chunk);
        let mut partials = Arrays::new();
        for sum in &self.sums {
            partials.push(sum.partials(chunks)?);
        }
        if chunks == 1 {
            self.run_chunk(0, inputs, donations, results, &partials)?;
        } else {
            let failure = std::sync::OnceLock::new();
            // The caller takes the chunks from the front and the others from the back, so that each core finds in its
            // cache what it wrote in the group before.
            let (caller, taken) = (std::thread::current().id(), [0, 0].map(AtomicUsize::new));
            parallel(0..chunks, |_| {
                let is_helper = std::thread::current().id() != caller;
                let nth = taken[usize::from(is_helper)].fetch_add(1, Relaxed);
                let chunk = if is_helper { chunks - 1 - nth } else { nth };
                let run = |inputs: &[&Array]| self.run_chunk(chunk, inputs, donations, results, &partials);
                // SAFETY: a chunk reads only its own elements of an input that has the shape of the domain.
                if let Err(error) = unsafe { with_bands(feeds, chunk, inputs, &run) } {
                    failure.get_or_init(|| error);
                }
            });
            failure.into_inner().map_or(Ok(()), Err)?;
        }
        for (sum, partials) in self.sums.iter().zip(&partials) {
            results.push(sum.total(partials)?);
        }
        Ok(())
    }

    /// Runs one member on the `count` elements from `start`, of which a map computes `padded`.
    ///
    /// # Safety
    /// Each entry of the table has `padded` elements of the planned dtype. A result's tile is scratch or this chunk's
    /// part of a fresh array, and is never one of its operands'.
    #[inline(always)]
    unsafe fn run_member(
        &self,
        member: &Member,
        table: &[*mut u8],
        (start, count): (usize, usize),
        padded: usize,
        (partials, chunk): (&[Array], usize),
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match &member.work {
                Duty::Map(tiles) => tiles.run(table, &member.slots, padded),
                &Duty::Sum(sum) => {
                    self.sums[sum].add(table[member.slots[0] as usize], start, count, &partials[sum], chunk)
                }
                Duty::Rows(work) => {
                    self.row.into_iter().for_each(|row| work.run(table, &member.slots, count / row, row))
                }
            }
        }
    }

    /// Whether tiles end where the stretches of routed inputs do.
    fn is_cut(&self, inputs: &[&Array]) -> bool {
        self.row.is_none() && inputs.iter().any(|input| input.as_routed().is_some())
    }

    /// Fills the `layout`, whose own tiles lie in the buffer that this returns.
    #[inline(always)]
    fn lay_out(
        &self,
        (start, end): (usize, usize),
        inputs: &[&Array],
        donations: &[Donation],
        stores: &[Array],
        layout: &mut Tiles,
    ) -> Result<Buffer> {
        let is_donated = |store: usize| donations.iter().any(|donation| donation.store == store);
        let is_staged = |store: usize| self.padded || is_donated(store);
        let is_direct = |input: &Array| !self.padded && self.is_dense(input);
        let own_tiles =
            inputs.iter().zip(&self.singles).filter(|(input, is_single)| !is_direct(input) && !**is_single).count()
                + (0..stores.len()).filter(|&store| is_staged(store)).count();
        let scratch = Buffer::new((self.temporaries + own_tiles) * self.tile_bytes)?;
        let mut tiles = (0..).map(|index: usize| scratch.data().wrapping_add(index * self.tile_bytes));
        let mut fresh_tile = || tiles.next().unwrap_or_default();

        let Tiles { table, direct, staged, gathered, by_rows } = layout;
        let is_cut = self.is_cut(inputs);
        for (slot, input) in inputs.iter().enumerate() {
            if is_direct(input) || self.singles[slot] {
                direct.extend((!self.singles[slot]).then(|| Run::of(slot, input)));
                table.push(input.data());
                continue;
            }
            let (walk, tile, count) = (input.walk(&self.domain), fresh_tile(), self.tile.min(end - start));
            let repeats = if is_cut {
                walk.period() == 1
            } else {
                count == end - start || self.tile.is_multiple_of(walk.period())
            };
            if repeats && input.as_routed().is_none() {
                // SAFETY: the walk is this input's own, and the tile is scratch with room for the padding.
                table.push(unsafe { self.fetch(input, &walk, (start, count), tile) });
            } else {
                table.push(tile);
                gathered.push((slot, walk, tile));
            }
        }

        for (store, array) in stores.iter().enumerate() {
            if let Some(row) = self.row.filter(|_| array.meta().size() < self.size) {
                by_rows.push((Run::of(table.len(), array), row));
                table.push(array.data());
                continue;
            }
            if is_staged(store) { &mut *staged } else { &mut *direct }.push(Run::of(table.len(), array));
            table.push(if is_staged(store) { fresh_tile() } else { array.data() });
        }
        (0..self.temporaries).for_each(|_| table.push(fresh_tile()));
        Ok(scratch)
    }

    fn run_chunk(
        &self,
        chunk: usize,
        inputs: &[&Array],
        donations: &[Donation],
        stores: &[Array],
        partials: &[Array],
    ) -> Result<()> {
        let (start, end) = (chunk * self.chunk, self.size.min((chunk + 1) * self.chunk));
        let (mut layout, is_cut) = (Tiles::default(), self.is_cut(inputs));
        let _scratch = self.lay_out((start, end), inputs, donations, stores, &mut layout)?;
        let Tiles { table, direct, staged, gathered, by_rows } = &mut layout;
        self.sums.iter().zip(partials).for_each(|(sum, partials)| sum.clear(partials, chunk));

        let prefetches = self.members.len() > 2 && direct.iter().any(|run| run.width * self.size >= PREFETCHED);
        let ahead = if prefetches { &direct[..] } else { &[] };
        let bursts: usize = ahead.iter().map(|run| (self.tile * run.width).div_ceil(BURST)).sum();
        let mut at = start;
        while at < end {
            let routed = gathered.iter().filter(|_| is_cut).filter_map(|(slot, ..)| inputs[*slot].as_routed());
            let count = routed.fold(self.tile.min(end - at), |count, routed| routed.tile(at, count));
            direct.iter().for_each(|run| table[run.slot] = run.at(at));
            by_rows.iter().for_each(|(run, row)| table[run.slot] = run.at(at / row));
            for (slot, walk, tile) in &*gathered {
                // SAFETY: `lay_out` paired the input's own walk with a scratch tile.
                table[*slot] = unsafe { self.fetch(inputs[*slot], walk, (at, count), *tile) };
            }
            let (table, padded) = (&table[..], if self.padded { count.next_multiple_of(LANES) } else { count });
            let (mut rest, mut done, mut owed) = (ahead, 0, 0);
            for member in &self.members {
                // Each member asks for a share of the next tiles, so that memory works while the group computes.
                owed += bursts as isize;
                while owed > 0
                    && let [run, others @ ..] = rest
                {
                    let first = run.at(at + self.tile).wrapping_add(done);
                    (0..BURST / LINE).for_each(|line| prefetch(first.wrapping_add(line * LINE)));
                    (rest, done) =
                        if done + BURST < self.tile * run.width { (rest, done + BURST) } else { (others, 0) };
                    owed -= self.members.len() as isize;
                }
                // SAFETY: the table was filled as `run_member` asks.
                unsafe { self.run_member(member, table, (at, count), padded, (partials, chunk)) };
            }
            for run in &*staged {
                // SAFETY: the target is this chunk's part of a result. If that is a donated input, this tile of it has
                // been read for the last time.
                unsafe { table[run.slot].copy_to_nonoverlapping(run.at(at), count * run.width) };
            }
            at += count;
        }
        Ok(())
    }

    /// The address of the `count` elements of an input from `start`, which are gathered into `tile` if need be.
    ///
    /// # Safety
    /// `walk` is the input's over the domain, and `tile` is scratch of `tile_bytes`.
    #[inline]
    unsafe fn fetch(&self, input: &Array, walk: &Walk, (start, count): (usize, usize), tile: *mut u8) -> *mut u8 {
        let (dtype, width) = (input.meta().dtype, input.meta().dtype.size());
        if let Some(routed) = input.as_routed() {
            // SAFETY: the caller's promise, and a routed input has the size of the domain.
            return routed
                .consecutive(start, count)
                .unwrap_or_else(|| unsafe { (routed.gather(width, start, count, tile), tile).1 });
        }
        if let Some(offset) = walk.consecutive(start, count).filter(|_| !self.padded) {
            return input.data().wrapping_offset(offset * width as isize);
        }
        // SAFETY: the caller's promise. Padding repeats real elements, so it is valid input for every member.
        unsafe {
            walk.gather(dtype, input.data(), start, count, tile);
            let padded = if self.padded { count.next_multiple_of(LANES) } else { count };
            for at in (count..padded).step_by(count) {
                tile.copy_to_nonoverlapping(tile.add(at * width), count.min(padded - at) * width);
            }
        }
        tile
    }
}
