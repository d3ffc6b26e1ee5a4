//! Which inputs each element of a linear function can depend on, by running its program on sets.

use std::rc::Rc;

use super::colouring::Rows;
use super::probe;
use super::sets::{EMPTY, Set, Sets, require_room};
use crate::engine::graph::{Action, Program, Routine};
use crate::ir::{Flags, Type};
use crate::operand::trace::{self, Known};
use crate::plan::{Block, Call};
use crate::primitive::Bound;

use crate::transform::outcome::TracedFunction;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Abstract, Operand, Result, Shape, Tensor, View};

/// What the elements of a value depend on.
#[derive(Clone)]
pub(super) enum Reach {
    /// Nothing, and its data is known.
    Constant(Array),
    /// All on this set.
    Whole(Set),
    Each(Rc<[Set]>),
}

impl Reach {
    pub(super) fn moves(&self) -> bool {
        !matches!(self, Self::Constant(_) | Self::Whole(EMPTY))
    }

    pub(super) fn at(&self, element: usize) -> Set {
        match self {
            Self::Constant(_) => EMPTY,
            Self::Whole(set) => *set,
            Self::Each(sets) => sets[element],
        }
    }

    fn sets(&self) -> &[Set] {
        match self {
            Self::Constant(_) => &[],
            Self::Whole(set) => std::slice::from_ref(set),
            Self::Each(sets) => sets,
        }
    }

    fn viewed(&self, view: &View) -> Self {
        match self {
            Self::Each(sets) => Self::Each(view.positions().into_iter().map(|position| sets[position]).collect_cold()),
            _ => Self::Whole(self.at(0)),
        }
    }

    fn broadcast(&self, own: &Shape, shape: &Shape) -> Result<Self> {
        Ok(if own == shape { self.clone() } else { self.viewed(&View::contiguous(own).broadcast(shape)?) })
    }
}

type Derivative<'a> = &'a dyn Fn(&Vec<Tensor>, &Vec<Tensor>) -> Result<Vec<Tensor>>;

/// The pattern, at any `point`, of a derivative that is linear in its other arguments, which are like `inputs`.
pub(super) fn of_linear(f: Derivative<'_>, point: &[Abstract], inputs: &[Abstract]) -> Result<Rows> {
    let parameters = |metas: &[Abstract]| {
        metas.iter().map(|meta| trace::param(Known::Tensor(meta.clone()))).collect_cold::<Result<_>>()
    };
    let traced = TracedFunction::apart("pattern", Flags::default(), || f(&parameters(point)?, &parameters(inputs)?))?;
    let captures: Vec<Type> =
        traced.captured.iter().map(|x| x.known_meta().cloned().map_or(Type::Any, Type::Tensor)).collect_cold();
    let mut leaves = vec![Reach::Whole(EMPTY); captures.len() + point.len()];
    let routine = Routine::of_closure(&traced.code, captures, point.iter().chain(inputs).cloned().map(Type::Tensor))?;
    let (width, mut sets) = (inputs.iter().map(Abstract::size).sum(), 1..);
    leaves.extend(inputs.iter().map(|meta| Reach::Each(sets.by_ref().take(meta.size()).collect_cold())));
    let mut walk = Walk { program: routine.program(), sets: Sets::new(width)?, open: Vec::new(), parts: Vec::new() };
    let mut computed = walk.function(0, &leaves)?.into_iter();
    let mut rows = Vec::new();
    for (ty, result) in walk.program.functions[0].result.ty.elements().into_iter().zip(&traced.result) {
        let reach = match ty {
            Type::Failed(poison) => return Err(poison.0.clone()),
            Type::Tensor(_) | Type::Any => computed.next(),
            _ => None,
        };
        rows.extend((0..Tensor::meta(result)?.size()).map(|at| reach.as_ref().map_or(EMPTY, |reach| reach.at(at))));
    }
    require_room(rows.iter().map(|&set| walk.sets.columns(set).len()).sum())?;
    Ok(Rows::of(rows.iter().map(|&set| walk.sets.columns(set)), width))
}

struct Walk<'a> {
    program: &'a Program,
    sets: Sets,
    /// The functions that are running.
    open: Vec<usize>,
    parts: Vec<Set>,
}

impl Walk<'_> {
    fn union(&mut self, parts: impl IntoIterator<Item = Set>) -> Result<Set> {
        self.parts.extend(parts);
        self.sets.union(&mut self.parts)
    }

    /// What is dense depends on all that its inputs do.
    fn dense(&mut self, inputs: &[Reach], outputs: usize) -> Result<Vec<Reach>> {
        Ok(vec![Reach::Whole(self.union(inputs.iter().flat_map(Reach::sets).copied())?); outputs])
    }

    /// The union, element by element, of values of one shape.
    fn merged(&mut self, values: &[Reach]) -> Result<Reach> {
        let moving: Vec<&Reach> = values.iter().filter(|value| value.moves()).collect_cold();
        match moving.iter().find_map(|value| if let Reach::Each(sets) = value { Some(sets.len()) } else { None }) {
            _ if let [only] = moving[..] => Ok(only.clone()),
            None => self.union(moving.iter().map(|value| value.at(0))).map(Reach::Whole),
            Some(size) => (0..size)
                .map(|at| self.union(moving.iter().map(|value| value.at(at))))
                .collect_cold::<Result<_>>()
                .map(Reach::Each),
        }
    }

    /// The leaves of a function's result.
    fn function(&mut self, index: usize, leaves: &[Reach]) -> Result<Vec<Reach>> {
        let function = &self.program.functions[index];
        if self.open.contains(&index) {
            return self.dense(leaves, function.result.leaves.len());
        }
        self.open.push(index);
        let mut registers = vec![Reach::Whole(EMPTY); function.registers];
        let given = function.params.iter().zip(leaves).filter_map(|(reg, leaf)| Some(((*reg)?, leaf.clone())));
        let constants = function.constants.iter().map(|(reg, array)| (*reg, Reach::Constant(array.clone())));
        given.chain(constants).for_each(|(reg, value)| registers[reg as usize] = value);
        for instruction in &function.instructions {
            let read =
                |leaves: &[u32]| leaves.iter().map(|&reg| registers[reg as usize].clone()).collect_cold::<Vec<_>>();
            let (result, operands) = (&instruction.result, &instruction.operands);
            let results = match &instruction.action {
                Action::Run(block) => self.block(block, &read(&operands[0].leaves))?,
                Action::Call { targets, .. } => {
                    let arm = |(&target, operand): (&usize, &crate::engine::graph::Packed)| {
                        let (own, ty) =
                            (self.function(target, &read(&operand.leaves))?, &self.program.functions[target].result.ty);
                        widened(ty, &result.ty, &own).map_or_else(|| self.dense(&own, result.leaves.len()), Ok)
                    };
                    let arms = targets.iter().zip(operands).map(arm).collect_cold::<Result<Vec<_>>>()?;
                    let leaf =
                        |at: usize| self.merged(&arms.iter().map(|arm| arm[at].clone()).collect_cold::<Vec<_>>());
                    (0..result.leaves.len()).map(leaf).collect_cold::<Result<_>>()?
                }
                Action::Convert | Action::Dynamic(_) => {
                    self.dense(&read(&instruction.reads().collect_cold::<Vec<_>>()), result.leaves.len())?
                }
            };
            result.leaves.iter().zip(results).for_each(|(&reg, value)| registers[reg as usize] = value);
        }
        self.open.pop();
        Ok(function.result.leaves.iter().map(|&reg| registers[reg as usize].clone()).collect_cold())
    }

    fn block(&mut self, block: &Block, inputs: &[Reach]) -> Result<Vec<Reach>> {
        let mut values: Vec<Reach> =
            inputs.iter().cloned().chain(block.constants.iter().cloned().map(Reach::Constant)).collect_cold();
        for statement in &block.statements {
            crate::interrupt::poll()?;
            let operands: Vec<Reach> = statement.inputs.iter().map(|&reg| values[reg as usize].clone()).collect_cold();
            values.append(&mut self.call(&statement.call, &operands)?);
        }
        Ok(block.outputs.iter().map(|&reg| values[reg as usize].clone()).collect_cold())
    }

    fn call(&mut self, call: &Call, inputs: &[Reach]) -> Result<Vec<Reach>> {
        let (x, count) = (inputs.first().unwrap_or(&Reach::Whole(EMPTY)), call.outputs.len());
        if !inputs.iter().any(Reach::moves) {
            let data = inputs.iter().map(|input| if let Reach::Constant(array) = input { Some(array) } else { None });
            let known = data.collect_cold::<Option<Vec<_>>>().filter(|_| !call.declaration.effects);
            let results = known.and_then(|data| call.run(&data).ok());
            return Ok(results.map_or_else(
                || vec![Reach::Whole(EMPTY); count],
                |all| all.into_iter().map(Reach::Constant).collect_cold(),
            ));
        }
        let only = match &call.bound {
            _ if call.declaration.only_watches => x.clone(),
            Bound::Alias | Bound::Fence => x.clone(),
            Bound::Broadcast(_) => x.broadcast(&call.inputs[0].shape, &call.outputs[0].shape)?,
            Bound::View(_, views) if !views.is_empty() => {
                return Ok(views.iter().map(|view| x.viewed(view)).collect_cold());
            }
            Bound::Map(_) => {
                let whole = |(input, meta): (&Reach, &Abstract)| input.broadcast(&meta.shape, &call.outputs[0].shape);
                self.merged(&inputs.iter().zip(&call.inputs).map(whole).collect_cold::<Result<Vec<_>>>()?)?
            }
            Bound::Sum(kept, _) => self.summed(x, &call.inputs[0].shape, kept)?,
            Bound::Rows(_, rows) => {
                let (all, shape) = (self.merged(inputs)?, &call.outputs[0].shape);
                self.summed(&all, shape, rows)?.broadcast(rows, shape)?
            }
            Bound::Composition
                if let Some((whole, Some(block))) = call.composition.as_ref().map(|whole| (whole, &whole.block)) =>
            {
                let read: Vec<Reach> = whole.reads.iter().map(|&position| inputs[position].clone()).collect_cold();
                let mut computed = self.block(block, &read)?.into_iter();
                return Ok(whole
                    .zeros
                    .iter()
                    .filter_map(|zeros| zeros.clone().map(Reach::Constant).or_else(|| computed.next()))
                    .collect_cold());
            }
            Bound::Composition | Bound::View(..) | Bound::Kernel(_) => return self.kernel(call, inputs),
        };
        Ok(vec![only; count])
    }

    fn summed(&mut self, x: &Reach, whole: &Shape, kept: &Shape) -> Result<Reach> {
        let Reach::Each(sets) = x else { return Ok(x.clone()) };
        let targets: Vec<u32> =
            View::contiguous(kept).broadcast(whole)?.positions().iter().map(|&at| at as u32).collect_cold();
        let terms = Rows::of(targets.chunks(1), kept.size()).transposed();
        terms
            .iter()
            .map(|terms| self.union(terms.iter().map(|&term| sets[term as usize])))
            .collect_cold::<Result<_>>()
            .map(Reach::Each)
    }

    fn kernel(&mut self, call: &Call, inputs: &[Reach]) -> Result<Vec<Reach>> {
        let Some(reads) = probe::reads(call, inputs) else { return self.dense(inputs, call.outputs.len()) };
        let moving = inputs.iter().zip(&call.inputs).filter(|(input, _)| input.moves());
        let elements: Vec<Set> =
            moving.flat_map(|(input, meta)| (0..meta.size()).map(|at| input.at(at))).collect_cold();
        let all = if reads.contains(&None) { self.union(elements.iter().copied())? } else { EMPTY };
        let row = |read: Option<probe::Read>| {
            read.map_or(Ok(all), |read| self.union(read.iter().map(|&at| elements[at as usize])))
        };
        let mut sets = reads.into_iter().map(row);
        call.outputs
            .iter()
            .map(|meta| sets.by_ref().take(meta.size()).collect_cold::<Result<_>>().map(Reach::Each))
            .collect_cold()
    }
}

/// The leaves of a value of type `own` as those of the type that it was joined into, if that is plain.
fn widened(own: &Type, joined: &Type, leaves: &[Reach]) -> Option<Vec<Reach>> {
    let (own, joined, mut leaves) = (own.elements(), joined.elements(), leaves.iter());
    let leaf = |(own, joined): (&Type, &Type)| match (own, joined) {
        (Type::Tensor(_), Type::Tensor(_)) => Some(leaves.next().cloned()),
        (Type::Zero | Type::Zeros(_), Type::Tensor(_)) => Some(Some(Reach::Whole(EMPTY))),
        (Type::Zero | Type::Zeros(_) | Type::Failed(_), Type::Zero | Type::Zeros(_) | Type::Failed(_)) => None,
        _ => Some(None),
    };
    (own.len() == joined.len()).then(|| own.into_iter().zip(joined).filter_map(leaf).collect_cold())?
}
