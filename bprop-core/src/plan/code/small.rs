//! The calls that run in the frame.

use std::sync::Arc;

use super::FEW;
use super::compiler::{Compiler, Value};
use super::frame::{Cell, Cells, padded, start_of};
use crate::cpu::native::Instruction;
use crate::plan::routes::Routes;
use crate::plan::{Call, Statement};
use crate::primitive::{Bound, TileLoop, tile_loop};
use crate::util::{CollectCold, sort_by_key};
use crate::value::Stretch;
use crate::{Abstract, DType, Shape, View};

/// The most additions of a sum that are words of their own.
const MOST_ADDITIONS: usize = 6;

fn viewed(cells: &[Cell], view: &View) -> Cells {
    view.positions().into_iter().map(|position| cells[position].clone()).collect_cold()
}

fn broadcast(cells: Cells, from: &Shape, to: &Shape) -> Cells {
    match cells.len() == to.size() {
        true => cells,
        false => viewed(&cells, &View::contiguous(from).broadcast(to).expect("the call was bound to these shapes")),
    }
}

/// The source and the target of each element of a padded value.
pub(super) fn padded_pairs(from: &[Cell], to: &[Cell], width: usize) -> impl Iterator<Item = (i32, i32)> {
    let sources = (0..padded(from.len())).map(|at| from[at.min(from.len() - 1)].at);
    sources.zip((to.first().map_or(0, |first| first.at)..).step_by(width))
}

impl Compiler {
    pub(super) fn constant(&mut self, bytes: Vec<u8>, width: usize) -> Cells {
        self.known.entry((bytes, width)).or_insert_with_key(|(bytes, _)| self.frame.constant(bytes, width)).clone()
    }

    /// A padded copy.
    pub(super) fn copied(&mut self, cells: &[Cell], width: usize) -> Cells {
        if let Some(bytes) = self.frame.known(cells, width) {
            return self.constant(bytes, width);
        }
        let copy = self.frame.fresh(cells.len(), width, true);
        self.words.copy(width, padded_pairs(cells, &copy, width));
        copy
    }

    /// The same elements, one after another.
    fn gathered(&mut self, cells: Cells, width: usize, is_padded: bool) -> Cells {
        if start_of(&cells, width, is_padded).is_some() { cells } else { self.copied(&cells, width) }
    }

    /// Makes the elements of a value follow each other, and says where they start.
    pub(super) fn in_a_row(&mut self, value: &mut Value, meta: &Abstract) -> i32 {
        let cells = self.cells(value, meta);
        let cells = value.cells.insert(self.gathered(cells, meta.dtype.size(), false));
        cells.first().map_or(0, |first| first.at)
    }

    /// A value as a vector loop over `domain` reads it.
    pub(super) fn vector(&mut self, value: &mut Value, meta: &Abstract, domain: &Shape) -> Cells {
        if let Some((_, known)) = value.vectors.iter().find(|(shape, _)| shape == domain) {
            return known.clone();
        }
        let cells = broadcast(self.cells(value, meta), &meta.shape, domain);
        let vector = self.gathered(cells, meta.dtype.size(), true);
        value.vectors.push((domain.clone(), vector.clone()));
        vector
    }

    pub(super) fn small(&mut self, statement: &Statement, routes: Option<&Routes>, values: &mut [Value]) {
        let (call, domain) = (&*statement.call, &statement.call.outputs[0].shape);
        let count = if let Bound::Fence = call.bound { 1 } else { call.inputs.len() };
        let read = |(&reg, meta): (&_, &Abstract)| match (&call.bound, &mut values[reg as usize]) {
            (Bound::Map(_), value) if domain.size() > FEW => self.vector(value, meta, domain),
            (Bound::Map(_) | Bound::Broadcast(_), value) => broadcast(self.cells(value, meta), &meta.shape, domain),
            (_, value) => self.cells(value, meta),
        };
        let inputs: Vec<Cells> = statement.inputs.iter().zip(&call.inputs).take(count).map(read).collect_cold();
        let outputs = match (&call.bound, routes) {
            (Bound::Map(_), _) if let Some(same) = self.times_one(call, &inputs) => vec![same],
            (Bound::Map(tiles), _) => self.map(call, tiles, &inputs, true),
            (Bound::Rows(tiles, _), _) => {
                let width = call.inputs[0].dtype.size();
                let rows: Vec<Cells> =
                    inputs.into_iter().map(|cells| self.gathered(cells, width, false)).collect_cold();
                self.map(call, tiles, &rows, false)
            }
            (Bound::Sum(kept, divisor), _) => vec![self.sum(call, &inputs[0], kept, *divisor)],
            (Bound::View(_, views), _) => views.iter().map(|view| viewed(&inputs[0], view)).collect_cold(),
            (_, Some(routes)) => self.routed(routes, &inputs, call.outputs[0].dtype.size()),
            _ => inputs,
        };
        statement.outputs().zip(outputs).for_each(|(reg, cells)| values[reg as usize] = Value::in_frame(cells));
    }

    /// The other factor of a product with one.
    fn times_one(&self, call: &Call, inputs: &[Cells]) -> Option<Cells> {
        let (single, double, width) = (1f32.to_ne_bytes(), 1f64.to_ne_bytes(), call.outputs[0].dtype.size());
        let is_one = |cells: &Cells| {
            self.frame
                .known(cells, width)
                .is_some_and(|all| all.chunks(width).all(|one| one == single || one == double))
        };
        (call.instruction() == Some(Instruction::Mul))
            .then(|| inputs.iter().position(is_one))?
            .map(|one| inputs[1 - one].clone())
    }

    fn map(&mut self, call: &Call, tiles: &Arc<dyn TileLoop>, inputs: &[Cells], by_elements: bool) -> Vec<Cells> {
        let (outputs, size) = (&call.outputs, call.outputs[0].size());
        let known = call.instruction().map(|instruction| (instruction, outputs[0].dtype.size()));
        let results: Vec<Cells> =
            outputs.iter().map(|meta| self.frame.fresh(size, meta.dtype.size(), by_elements)).collect_cold();
        let (words, count) = match by_elements {
            true if size <= FEW => (size, 1),
            true => (1, padded(size)),
            false => (size.min(1), size),
        };
        for element in 0..words {
            let places: Vec<i32> = inputs.iter().chain(&results).map(|cells| cells[element].at).collect_cold();
            self.words.compute(tiles, known, &places, count);
        }
        results
    }

    fn sum(&mut self, call: &Call, cells: &[Cell], kept: &Shape, divisor: f64) -> Cells {
        let (Abstract { dtype, shape, .. }, rows) = (&call.inputs[0], kept.size());
        let width = dtype.size();
        if cells.is_empty() {
            return self.constant(vec![0; rows * width], width);
        }
        let mut order: Vec<usize> = (0..shape.len()).collect_cold();
        sort_by_key(&mut order, |&axis| shape[axis] != kept[axis]);
        let cells = viewed(cells, &View::contiguous(shape).permute(&order).expect("the order is a permutation"));
        let length = cells.len() / rows;
        if (*dtype, divisor) == (DType::F64, 1.0) && cells.len() - rows <= MOST_ADDITIONS {
            let adder = self.adder.get_or_insert_with(|| tile_loop(|(a, b): (f64, f64)| a + b).into()).clone();
            let mut add = |sum: Cell, term: Cell| {
                let next = self.frame.fresh(1, width, false)[0].clone();
                self.words.compute(&adder, Some((Instruction::Add, width)), &[sum.at, term.at, next.at], 1);
                next
            };
            return cells.chunks(length).filter_map(|row| row.iter().cloned().reduce(&mut add)).collect_cold();
        }
        let (terms, sums) = (self.gathered(cells, width, false), self.frame.fresh(rows, width, false));
        self.words.sum(*dtype, [terms[0].at, sums[0].at], [rows, length], divisor);
        sums
    }

    fn routed(&mut self, routes: &Routes, inputs: &[Cells], width: usize) -> Vec<Cells> {
        let zero = self.constant(vec![0; width], width);
        let output = |stretches: &[Stretch]| {
            let mut cells = Vec::new();
            for &Stretch { end, from } in stretches {
                match from {
                    Some((source, first)) => {
                        cells.extend_from_slice(&inputs[routes.moved[source]][first..][..end - cells.len()])
                    }
                    None => cells.resize(end, zero[0].clone()),
                }
            }
            cells.into()
        };
        routes.outputs.iter().map(|stretches| output(stretches)).collect_cold()
    }
}
