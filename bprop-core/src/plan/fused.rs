//! Lays out a group of element-wise calls, row-wise calls and sums, to run over tiles that stay in the first-level cache.

use super::arithmetic::{join, postpone_sums};
use super::members::{Candidate, Member, Roster, assign_slots};
use super::schedule::domain;
use super::sum::Sum;
use super::{Call, Reg, Statement};
use crate::util::CollectCold;
use crate::{Abstract, Shape};

/// The bytes that all the live tiles of a group should fit in.
const CACHE_BYTES: usize = 32 << 10;
const TILES: std::ops::RangeInclusive<usize> = 512..=2048;
/// Element operations that repay handing a chunk to another thread.
const CHUNK_WORK: usize = 48 << 10;
const MOST_CHUNKS: usize = 64;
/// The elements from which arithmetic is worth joining into one loop.
const JOINED: usize = 256;
/// Elements in the vectors with which a loop ends.
pub(super) const LANES: usize = 8;

/// A table holds the address of each value's current tile: the inputs, the stored results, then the temporaries.
pub(super) struct Fused {
    pub(super) domain: Shape,
    pub(super) size: usize,
    pub(super) inputs: Vec<Abstract>,
    /// Which inputs are one element, that the members read as it is.
    pub(super) singles: Vec<bool>,
    pub(super) stores: Vec<Abstract>,
    pub(super) sums: Vec<Sum>,
    pub(super) temporaries: usize,
    pub(super) members: Vec<Member>,
    pub(super) tile: usize,
    /// The elements of a row, if some members work by rows.
    pub(super) row: Option<usize>,
    /// The bytes set aside for one tile of any value.
    pub(super) tile_bytes: usize,
    /// Elements in one piece of parallel work. It follows from the sizes alone, so results repeat exactly.
    pub(super) chunk: usize,
    /// Whether the one tile is filled up to a whole vector, which costs less than the scalar end of each loop.
    pub(super) padded: bool,
}

impl Fused {
    pub(super) fn of_call(call: &Call) -> Self {
        let inputs: Vec<Reg> = (0..call.tensors().len() as Reg).collect_cold();
        Self::new(&[(call, &inputs, inputs.len() as Reg)], |_| true).0
    }

    /// The group, the registers that it reads, and those that it writes.
    pub(super) fn of_statements(members: &[&Statement], escapes: impl Fn(Reg) -> bool) -> (Self, Vec<Reg>, Vec<Reg>) {
        let sources = members.iter().map(|one| (&*one.call, &one.inputs[..one.call.tensors().len()], one.first));
        Self::new(&sources.collect_cold::<Vec<_>>(), escapes)
    }

    fn new(sources: &[Candidate<'_>], escapes: impl Fn(Reg) -> bool) -> (Self, Vec<Reg>, Vec<Reg>) {
        let domain = domain(sources[0].0).cloned().unwrap_or_default();
        let Roster { mut members, values, reads, stored, summed, row } = Roster::of(sources, &domain, escapes);
        let fixed = (reads.len() + stored.len()) as u32;
        postpone_sums(&mut members);
        let next = assign_slots(&mut members, values, reads.iter().chain(&stored).map(|(reg, _)| *reg));
        let writes = stored.iter().map(|(reg, _)| *reg).chain(summed.iter().map(|(reg, _)| *reg)).collect_cold();
        let (reads, inputs): (Vec<Reg>, Vec<Abstract>) = reads.into_iter().unzip();
        let stores = stored.into_iter().map(|(_, meta)| meta).collect_cold();
        let sums: Vec<Sum> = summed.into_iter().map(|(_, sum)| sum).collect_cold();

        let values = sources.iter().flat_map(|source| source.0.inputs.iter().chain(&source.0.outputs));
        let width = values.map(|meta| meta.dtype.size()).max().unwrap_or(1);
        let (size, tile) = (domain.size(), tile_for(&domain, row, next as usize * width));
        let cheap = members.iter().filter(|member| member.operation.is_some()).count();
        let by_work = size.saturating_mul(members.len() - cheap * 3 / 4 + fixed as usize) / CHUNK_WORK;
        let by_sums = sums.iter().map(|sum| (size / (8 * sum.size()).max(1)).max(2)).min();
        let chunks = by_work.min(by_sums.unwrap_or(usize::MAX)).clamp(1, MOST_CHUNKS);
        // An even number of chunks keeps two cores equally busy.
        let chunk = size.div_ceil((chunks & !1).max(1)).next_multiple_of(tile).max(1);
        let (temporaries, tile_bytes) = ((next - fixed) as usize, tile.next_multiple_of(LANES) * width);
        let tile_bytes = tile_bytes.next_multiple_of(64);
        let padded = (3..4 * LANES).contains(&size)
            && tile == size
            && row.is_none()
            && !size.is_multiple_of(LANES)
            && members.len() > fixed as usize;
        let mut singles: Vec<bool> =
            inputs.iter().map(|input: &Abstract| input.size() == 1 && size >= JOINED).collect_cold();
        if size >= JOINED {
            join(&mut members, fixed, &mut singles);
        }
        (
            Self {
                domain,
                size,
                inputs,
                singles,
                stores,
                sums,
                temporaries,
                members,
                tile,
                row,
                tile_bytes,
                chunk,
                padded,
            },
            reads,
            writes,
        )
    }
}

/// Whole rows where they fit, or an even part of one, so that what is broadcast along them is gathered least.
fn tile_for(domain: &Shape, whole_row: Option<usize>, bytes_an_element: usize) -> usize {
    let wanted = (CACHE_BYTES / bytes_an_element.max(1)).clamp(*TILES.start(), *TILES.end());
    let row = whole_row.or(domain.last().copied()).map_or(1, |row| row.max(1));
    let rows = row * (16 >> row.trailing_zeros().min(4));
    let parts = row.div_ceil(wanted);
    let tile = if rows <= wanted {
        wanted / rows * rows
    } else if row <= wanted || whole_row.is_some() {
        (wanted / row).max(1) * row
    } else {
        (parts..2 * parts).take(8).find(|&parts| row.is_multiple_of(parts)).map_or(wanted & !15, |parts| row / parts)
    };
    tile.min(domain.size()).max(1)
}
