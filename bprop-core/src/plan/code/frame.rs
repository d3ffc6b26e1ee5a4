//! Hands out the bytes of a frame while code is made. A region is free again once no value lies in it.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{ALIGNMENT, FEW};
use crate::plan::fused::LANES;
use crate::util::CollectCold;

#[derive(Default)]
struct Space {
    end: usize,
    /// The starts of the free regions of each size.
    free: FxHashMap<usize, Vec<i32>>,
}

pub(super) struct Region {
    pub(super) start: i32,
    bytes: usize,
    /// So many elements are followed by copies of the last one, up to a whole vector.
    padded: usize,
    /// None for a constant.
    space: Option<Rc<RefCell<Space>>>,
}

impl Drop for Region {
    fn drop(&mut self) {
        self.space.iter().for_each(|space| space.borrow_mut().free.entry(self.bytes).or_default().push(self.start));
    }
}

/// Where one element lies.
#[derive(Clone)]
pub(super) struct Cell {
    pub(super) region: Rc<Region>,
    pub(super) at: i32,
}

/// The elements of a value, in row-major order.
pub(super) type Cells = Rc<[Cell]>;

/// How many elements a vector loop computes for a value of `count`.
pub(super) fn padded(count: usize) -> usize {
    if count <= FEW { count } else { count.next_multiple_of(LANES) }
}

/// Where the elements start, if they follow each other and, if that is asked, are padded.
pub(super) fn start_of(cells: &[Cell], width: usize, is_padded: bool) -> Option<i32> {
    let Some(Cell { region, at }) = cells.first() else { return Some(0) };
    let follows = |(cell, expected): (&Cell, i32)| cell.at == expected && Rc::ptr_eq(&cell.region, region);
    let has_padding = padded(cells.len()) == cells.len() || (*at, cells.len()) == (region.start, region.padded);
    (cells.iter().zip((*at..).step_by(width)).all(follows) && (has_padding || !is_padded)).then_some(*at)
}

#[derive(Default)]
pub(super) struct Frame {
    space: Rc<RefCell<Space>>,
    /// The constants, from the frame's start downwards.
    reversed_image: Vec<u8>,
}

fn alignment(bytes: usize) -> usize {
    bytes.next_power_of_two().clamp(8, ALIGNMENT)
}

fn cells(region: Region, count: usize, width: usize) -> Cells {
    let region = Rc::new(region);
    (region.start..).step_by(width).take(count).map(|at| Cell { region: region.clone(), at }).collect_cold()
}

impl Frame {
    /// Room for `count` elements. If they are to be `is_padded`, whoever writes them writes the padding too.
    pub(super) fn fresh(&mut self, count: usize, width: usize, is_padded: bool) -> Cells {
        let bytes = width * if is_padded { padded(count) } else { count };
        let (bytes, mut space) = (bytes.next_multiple_of(alignment(bytes)), self.space.borrow_mut());
        let start = space.free.get_mut(&bytes).and_then(Vec::pop).unwrap_or_else(|| {
            space.end = space.end.next_multiple_of(alignment(bytes)) + bytes;
            i32::try_from(space.end).expect("a frame is far smaller than the graph that it is for") - bytes as i32
        });
        drop(space);
        let padded = if is_padded { count } else { 0 };
        cells(Region { start, bytes, padded, space: Some(self.space.clone()) }, count, width)
    }

    /// A padded constant with these bytes.
    pub(super) fn constant(&mut self, elements: &[u8], width: usize) -> Cells {
        let (count, mut all) = (elements.len() / width, elements.to_vec());
        (count..padded(count)).for_each(|_| all.extend_from_within(all.len() - width..));
        let end = (self.reversed_image.len() + all.len()).next_multiple_of(alignment(all.len()));
        self.reversed_image.resize(end - all.len(), 0);
        self.reversed_image.extend(all.iter().rev());
        cells(Region { start: -(end as i32), bytes: all.len(), padded: count, space: None }, count, width)
    }

    /// The bytes of the elements, if they are all constants.
    pub(super) fn known(&self, cells: &[Cell], width: usize) -> Option<Vec<u8>> {
        let bytes = |cell: &Cell| self.reversed_image[..-cell.at as usize].iter().rev().take(width).copied();
        cells.iter().all(|cell| cell.at < 0).then(|| cells.iter().flat_map(bytes).collect_cold())
    }

    /// The constants, and the bytes that follow them.
    pub(super) fn finish(mut self) -> (Vec<u8>, usize) {
        self.reversed_image.resize(self.reversed_image.len().next_multiple_of(ALIGNMENT), 0);
        self.reversed_image.reverse();
        (self.reversed_image, self.space.borrow().end)
    }
}
