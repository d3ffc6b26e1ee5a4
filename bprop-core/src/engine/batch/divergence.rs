//! Examples that take different branches.
//!
//! The batch is cut into parts, each part runs its own branch, and their results are merged. So no example ever runs a
//! step that is not its own, forward or backward.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Batched, Unbatchable, picked};
use crate::engine::graph::{Datum, selected};
use crate::ir::Kind;
use crate::operand::context::without_overrides;
use crate::ops::Concat;
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, DType, Primitive, Result, Tensor, error};

/// A value of the machine that differs between the examples.
pub(crate) enum Spread {
    Stack(Batched),
    /// What no one tensor can hold: functions, tuples, residuals, or a tensor and a symbolic zero.
    Mixed(Mixed),
}

pub(crate) struct Mixed {
    /// Values for other batches, with the sizes of those.
    sources: Vec<(Datum, usize)>,
    /// For each example, a source and an example of that.
    picks: Vec<(u32, u32)>,
    /// What each example has, if that is a tensor.
    meta: Option<Abstract>,
}

impl Spread {
    /// The abstract of each example's value, if that is a tensor.
    pub(crate) fn example(&self) -> Option<Abstract> {
        match self {
            Self::Stack(stack) => stack.example().ok(),
            Self::Mixed(mixed) => mixed.meta.clone(),
        }
    }

    pub(crate) fn take_parts(&mut self) -> Vec<Datum> {
        let Self::Mixed(mixed) = self else { return Vec::new() };
        mixed.sources.drain(..).map(|source| source.0).collect_cold()
    }
}

impl Datum {
    pub(crate) fn of_batch(value: Batched) -> Result<Self> {
        Ok(match &value.tensor {
            tensor if value.is_shared || tensor.error().is_some() => Self::Tensor(value.tensor),
            tensor if tensor.is_symbolic_zero() => Self::Tensor(Tensor::symbolic_zeros(value.example()?)),
            _ => Self::Spread(Arc::new(Spread::Stack(value))),
        })
    }

    pub(crate) fn stack(&self) -> Option<&Batched> {
        if let Self::Spread(spread) = self
            && let Spread::Stack(stack) = &**spread
        {
            Some(stack)
        } else {
            None
        }
    }

    fn mixed(&self) -> Option<&Mixed> {
        if let Self::Spread(spread) = self
            && let Spread::Mixed(mixed) = &**spread
        {
            Some(mixed)
        } else {
            None
        }
    }

    /// This tensor for `count` examples. Where only some have a symbolic zero, they get real ones.
    pub(crate) fn batched(&self, count: usize) -> Result<Batched> {
        match (self.stack(), self.mixed()) {
            (Some(stack), _) => Ok(stack.clone()),
            (_, Some(mixed)) if mixed.meta.is_some() => mixed.stacked(),
            _ => Ok(Batched::common(self.tensor()?.clone(), count)),
        }
    }

    fn is_zero(&self) -> bool {
        matches!(self, Self::Zero) || matches!(self, Self::Tensor(tensor) if tensor.is_symbolic_zero())
    }

    /// The sum of two gradients, of which at least one differs between the examples.
    pub(crate) fn accumulate_spread(&self, other: &Self) -> Result<Self> {
        let is_dense = |value: &Self| value.mixed().is_none() && value.example().is_some() && !value.is_zero();
        let both = [self.clone(), other.clone()];
        if let Some(partition) = Partition::of(&both, !is_dense(self) && !is_dense(other)) {
            let sum = |part| partition.restricted(part, &both).and_then(|both| Ok(vec![both[0].accumulate(&both[1])?]));
            return Ok(partition.merged((0..partition.len()).map(sum).collect_cold::<Result<_>>()?)?.swap_remove(0));
        }
        if let Some(sum) = both.iter().position(Self::is_zero).map(|zero| both[1 - zero].clone()) {
            return Ok(sum);
        }
        let (a, b) = (self.batched(1)?, other.batched(1)?);
        let count = if a.is_shared { b.count } else { a.count };
        let sum = crate::engine::eager::add_gradients(a.tensor.without_rows()?, b.tensor.without_rows()?)?;
        Self::of_batch(Batched::each(sum, count))
    }

    /// This value of a batch of `count`, for some of its examples. What lies deeper in it is picked when it is read.
    fn picked(&self, count: usize, rows: &[u32]) -> Result<Self> {
        if rows.len() == count && self.mixed().is_none() && rows.iter().copied().eq(0..count as u32) {
            return Ok(self.clone());
        }
        if let Some(stack) = self.stack() {
            let rows: Vec<i64> = rows.iter().map(|&row| row.into()).collect_cold();
            let length = rows.len();
            return Self::of_batch(Batched::each(picked(&stack.tensor, count, rows).checked()?, length));
        }
        if let Some(mixed) = self.mixed() {
            let picks: Vec<(u32, u32)> = rows.iter().map(|&row| mixed.picks[row as usize]).collect_cold();
            return Mixed::of(|source| &mixed.sources[source as usize], &picks, mixed.meta.clone()).simplified();
        }
        self.map_items(|item| match item {
            Self::Structure(_) => {
                let picks = rows.iter().map(|&row| (0, row)).collect_cold();
                Ok(Mixed { sources: vec![(item.clone(), count)], picks, meta: None }.into_datum())
            }
            leaf => leaf.picked(count, rows),
        })
    }
}

impl Mixed {
    /// Keeps only the sources that are picked from.
    fn of<'a>(source: impl Fn(u32) -> &'a (Datum, usize), picks: &[(u32, u32)], meta: Option<Abstract>) -> Self {
        let (mut sources, mut names) = (Vec::new(), FxHashMap::default());
        let renamed = |&(old, row): &(u32, u32)| {
            (*names.entry(old).or_insert_with(|| (sources.len() as u32, sources.push(source(old).clone())).0), row)
        };
        let picks = picks.iter().map(renamed).collect_cold();
        Self { sources, picks, meta }
    }

    fn into_datum(self) -> Datum {
        Datum::Spread(Arc::new(Spread::Mixed(self)))
    }

    fn simplified(self) -> Result<Datum> {
        let [(only, count)] = &self.sources[..] else { return Ok(self.into_datum()) };
        only.picked(*count, &self.picks.iter().map(|pick| pick.1).collect_cold::<Vec<_>>())
    }

    /// The tensors of all the sources in one, its length, and the row of each example. That of a zero is -1.
    fn joined(&self) -> Result<(Tensor, usize, Vec<i64>)> {
        let (mut stacks, mut starts, mut length) = (Vec::new(), Vec::new(), 0);
        for (source, count) in &self.sources {
            starts.push((!source.is_zero()).then_some(length as i64));
            if !source.is_zero() {
                stacks.push(source.batched(*count)?.stacked());
                length += count;
            }
        }
        let whole = match <[Tensor; 1]>::try_from(stacks) {
            Ok([only]) => only,
            Err(stacks) => without_overrides(|| Concat { axis: 0 }.call(stacks)),
        };
        let row = |&(source, row): &(u32, u32)| starts[source as usize].map_or(-1, |start| start + i64::from(row));
        Ok((whole.checked()?, length, self.picks.iter().map(row).collect_cold()))
    }

    fn stacked(&self) -> Result<Batched> {
        if self.meta.as_ref().is_none_or(|meta| meta.layout != Layout::Dense) {
            return Err(Unbatchable::because("`vmap` cannot stack what the branches give"));
        }
        let (whole, length, rows) = self.joined()?;
        Ok(Batched::each(picked(&whole, length, rows).checked()?, self.picks.len()))
    }

    /// The simplest form of what the branches gave.
    fn merged(mut self) -> Result<Datum> {
        let values = || self.sources.iter().map(|source| &source.0);
        let first = &self.sources[0].0;
        let is_same = |other: &Datum| matches!((first, other), (Datum::Tensor(a), Datum::Tensor(b)) if a.is(b));
        if let Some(failed) = values().find(|value| value.is_failed()) {
            return Ok(failed.clone());
        }
        if values().all(is_same) || values().all(Datum::is_zero) {
            return Ok(first.clone());
        }
        let metas: Option<Vec<Abstract>> =
            values().filter(|value| !value.is_zero()).map(|value| Some(value.example()?.without_rows())).collect_cold();
        let Some(metas) = metas else { return Ok(self.into_datum()) };
        if let Some(other) = metas.iter().find(|meta| **meta != metas[0]) {
            return Err(Unbatchable::because(format_args!("`vmap` cannot stack {} and {other}", metas[0])));
        }
        let has_zeros = metas.len() < self.sources.len();
        self.meta = Some(metas[0].clone());
        if metas[0].layout != Layout::Dense {
            return Ok(self.into_datum());
        }
        if !has_zeros {
            return Datum::of_batch(self.stacked()?);
        }
        // A real zero would turn an infinite slope into NaN, where the example alone gets none.
        let (whole, length, rows) = self.joined()?;
        let zeros = Datum::Tensor(Tensor::symbolic_zeros(metas[0].clone()));
        self.sources = vec![(zeros, 1), (Datum::of_batch(Batched::each(whole, length))?, length)];
        self.picks = rows.into_iter().map(|row| u32::try_from(row).map_or((0, 0), |row| (1, row))).collect_cold();
        Ok(self.into_datum())
    }
}

/// The examples of a batch, in parts.
pub(crate) struct Partition {
    parts: Vec<Vec<u32>>,
    count: usize,
}

impl Partition {
    /// A part for each key, and the keys of the parts.
    fn by<K: Hash + Eq + Clone>(keys: impl Iterator<Item = K>) -> (Self, Vec<K>) {
        let (mut parts, mut distinct, mut places) = (Vec::<Vec<u32>>::new(), Vec::new(), FxHashMap::default());
        for (example, key) in (0..).zip(keys) {
            let place = *places.entry(key).or_insert_with_key(|key| {
                distinct.push(key.clone());
                parts.push(Vec::new());
                parts.len() - 1
            });
            parts[place].push(example);
        }
        (Self { count: parts.iter().map(Vec::len).sum(), parts }, distinct)
    }

    /// The parts within which each of `values` is of one kind, if they are not so already. Unless `with_tensors`, all
    /// tensors are of one kind.
    pub(crate) fn of(values: &[Datum], with_tensors: bool) -> Option<Self> {
        let mut mixed = values.iter().filter_map(Datum::mixed).filter(|mixed| with_tensors || mixed.meta.is_none());
        let mut partition = Self::by(mixed.next()?.picks.iter().map(|pick| pick.0)).0;
        for other in mixed {
            partition = Self::by(partition.picks().iter().zip(&other.picks).map(|(old, new)| (old.0, new.0))).0;
        }
        Some(partition)
    }

    /// The examples that choose alike, and the option of each part.
    pub(crate) fn by_choice(kind: &Kind, selector: &Batched, options: usize) -> Result<(Self, Vec<usize>)> {
        let (meta, data) = (selector.example()?, selector.tensor.concrete()?);
        crate::engine::graph::check_selector(kind, &crate::ir::Type::Tensor(meta.clone()), options)?;
        if selector.count == 0 {
            return Err(error!(Value, "`vmap` needs an example to choose a branch by"));
        }
        let (partition, values) = Self::by(data.to_vec_of::<i64>()?.into_iter());
        let scalar =
            |value: i64| if meta.dtype == DType::Bool { Array::scalar(value != 0) } else { Array::scalar(value) };
        Ok((
            partition,
            values.into_iter().map(|value| selected(kind, &scalar(value), options)).collect_cold::<Result<_>>()?,
        ))
    }

    pub(crate) fn len(&self) -> usize {
        self.parts.len()
    }

    pub(crate) fn largest(&self) -> usize {
        (0..self.len()).max_by_key(|&part| self.parts[part].len()).unwrap_or_default()
    }

    fn picks(&self) -> Vec<(u32, u32)> {
        let mut picks = vec![(0, 0); self.count];
        for (part, examples) in (0..).zip(&self.parts) {
            (0..).zip(examples).for_each(|(row, &example)| picks[example as usize] = (part, row));
        }
        picks
    }

    /// The values for the examples of one part.
    pub(crate) fn restricted(&self, part: usize, values: &[Datum]) -> Result<Vec<Datum>> {
        values.iter().map(|value| value.picked(self.count, &self.parts[part])).collect_cold()
    }

    /// The values for the whole batch, given those of each part.
    pub(crate) fn merged(&self, mut results: Vec<Vec<Datum>>) -> Result<Vec<Datum>> {
        if let [_] = results[..] {
            return Ok(results.swap_remove(0));
        }
        let by_part = self.picks();
        let merge = |leaf: usize| {
            let (mut sources, mut starts) = (Vec::new(), Vec::new());
            for (values, examples) in results.iter().zip(&self.parts) {
                starts.push(sources.len() as u32);
                match values[leaf].mixed() {
                    Some(mixed) => sources.extend_from_slice(&mixed.sources),
                    None => sources.push((values[leaf].clone(), examples.len())),
                }
            }
            let pick = |&(part, row): &(u32, u32)| {
                let (source, row) =
                    results[part as usize][leaf].mixed().map_or((0, row), |mixed| mixed.picks[row as usize]);
                (starts[part as usize] + source, row)
            };
            Mixed { sources, picks: by_part.iter().map(pick).collect_cold(), meta: None }.merged()
        };
        (0..results[0].len()).map(merge).collect_cold()
    }
}
