//! Turns a block into words, one unit after another.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::frame::{Cells, Frame};
use super::units::Unit;
use super::words::Words;
use super::{Code, Output, is_small};
use crate::plan::routes::Router;
use crate::plan::steps::Holder;
use crate::plan::{Block, Control, Reg, Statement, Through};
use crate::primitive::TileLoop;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Abstract, Shape};

/// Where a value is at some point of the code. A small one may be in the frame and in an array.
#[derive(Clone, Default)]
pub(super) struct Value {
    pub(super) cells: Option<Cells>,
    pub(super) holder: Option<Holder>,
    /// Whether its slot may be emptied after its last use in this block.
    pub(super) is_owned: bool,
    /// Its elements as a vector loop reads them, for each shape that it is broadcast to.
    pub(super) vectors: Vec<(Shape, Cells)>,
}

impl Value {
    pub(super) fn in_frame(cells: Cells) -> Self {
        Self { cells: Some(cells), ..Self::default() }
    }

    pub(super) fn held(holder: Holder) -> Self {
        Self { holder: Some(holder), is_owned: matches!(holder, Holder::Slot(_)), ..Self::default() }
    }

    /// The value as an inner block sees it.
    pub(super) fn lent(&self) -> Self {
        Self { is_owned: false, ..self.clone() }
    }
}

#[derive(Default)]
pub(super) struct Compiler {
    pub(super) words: Words,
    pub(super) frame: Frame,
    pub(super) constants: Vec<Array>,
    /// The cells of the small constants, by their bytes and the width of an element.
    pub(super) known: FxHashMap<(Vec<u8>, usize), Cells>,
    pub(super) adder: Option<Arc<dyn TileLoop>>,
    router: Router,
    slots: u32,
    names: Vec<&'static str>,
}

/// Nothing if it `is_native`, and the system refuses machine code.
pub(super) fn compile(block: &Block, positions: &[Reg], is_native: bool) -> Option<Code> {
    let mut compiler = Compiler { words: Words::new(is_native), ..Compiler::default() };
    let inputs = positions.iter().map(|&position| Value::held(Holder::Input(position))).collect_cold();
    let mut results = compiler.block(block, inputs, &vec![true; block.outputs.len()]);
    let output = |(value, &reg): (&mut Value, &Reg)| match (value.holder, block.abstract_of(reg)) {
        (Some(holder), _) => Output::Held(holder),
        (None, meta) => Output::InFrame(compiler.in_a_row(value, meta), meta.clone()),
    };
    let outputs = results.iter_mut().zip(&block.outputs).map(output).collect_cold();
    let Compiler { words, frame, constants, slots, names, .. } = compiler;
    let ((words, _data), (image, frame_bytes)) = (words.finish()?, frame.finish());
    let inputs = positions.iter().map(|&position| position as usize).zip(block.inputs.iter().cloned()).collect_cold();
    let slots = slots as usize;
    Some(Code { words, _data, image, frame_bytes, slots, constants, inputs, outputs, names })
}

impl Compiler {
    pub(super) fn slot(&mut self) -> u32 {
        self.slots += 1;
        self.slots - 1
    }

    /// A place for a value that more than one word writes.
    pub(super) fn variable(&mut self, meta: &Abstract) -> Value {
        match is_small(meta) {
            true => Value::in_frame(self.frame.fresh(meta.size(), meta.dtype.size(), true)),
            false => Value::held(Holder::Slot(self.slot())),
        }
    }

    /// The outputs of a block. Those that are not `kept` are not computed.
    pub(super) fn block(&mut self, block: &Block, mut values: Vec<Value>, kept: &[bool]) -> Vec<Value> {
        let live = block.live(kept, Through::Values);
        let units = self.router.units(block, &live);
        let mut last_use = vec![0; live.len()];
        for (at, unit) in units.iter().enumerate() {
            let touched = unit.statements().iter().flat_map(|one| one.inputs.iter().copied().chain(one.outputs()));
            touched.for_each(|reg| last_use[reg as usize] = at);
        }
        block.outputs.iter().zip(kept).filter(|one| *one.1).for_each(|(&reg, _)| last_use[reg as usize] = usize::MAX);
        for constant in &block.constants {
            values.push(Value::held(Holder::Constant(self.constants.len() as u32)));
            self.constants.push(constant.clone());
        }
        values.resize(live.len(), Value::default());
        for (at, unit) in units.iter().enumerate() {
            let ends = |reg: Reg| last_use[reg as usize] <= at;
            match unit {
                Unit::Small(statement, routes) => {
                    self.names.extend((!statement.call.is_view()).then_some(statement.call.label));
                    self.small(statement, routes.as_deref(), &mut values);
                }
                Unit::Flow(statement) => self.flow(statement, &live, &ends, &mut values),
                Unit::Arrays(statements) => self.on_arrays(block, statements, &ends, &mut values),
            }
            let touched = unit.statements().iter().flat_map(|one| one.inputs.iter().copied().chain(one.outputs()));
            let ended = touched.filter(|&reg| ends(reg)).map(|reg| (std::mem::take(&mut values[reg as usize]), reg));
            let large = ended.filter(|(value, reg)| value.is_owned && !is_small(block.abstract_of(*reg)));
            self.release(large.filter_map(|(value, _)| value.holder).collect_cold());
        }
        block.outputs.iter().map(|&reg| values[reg as usize].clone()).collect_cold()
    }

    fn flow(&mut self, statement: &Statement, live: &[bool], ends: &dyn Fn(Reg) -> bool, values: &mut [Value]) {
        let (flow, regs) = (statement.call.flow.as_deref().expect("the unit is a flow"), &statement.inputs);
        self.names.push(statement.call.label);
        let kept: Vec<bool> = statement.outputs().map(|reg| live[reg as usize]).collect_cold();
        let needed = flow.needed_for(&kept, Through::Values);
        let input = |(at, &reg): (usize, &Reg)| {
            let value = &mut values[reg as usize];
            if needed[at] && is_small(&flow.inputs[at]) {
                self.cells(value, &flow.inputs[at]);
            }
            let is_last_use = ends(reg) && regs.iter().filter(|&&other| other == reg).count() == 1;
            if is_last_use { value.clone() } else { value.lent() }
        };
        let inputs = regs.iter().enumerate().map(input).collect_cold();
        let results = match flow.control {
            Control::Branch => self.branch(flow, inputs, &kept),
            Control::Loop(looping) => self.repeat(flow, looping, inputs, (&needed, &kept)),
        };
        statement.outputs().zip(results).for_each(|(reg, result)| values[reg as usize] = result);
    }
}

impl<'a> Unit<'a> {
    fn statements(&self) -> &[&'a Statement] {
        match self {
            Self::Small(statement, _) | Self::Flow(statement) => std::slice::from_ref(statement),
            Self::Arrays(statements) => statements,
        }
    }
}
