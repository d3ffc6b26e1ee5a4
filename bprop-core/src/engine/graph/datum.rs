//! The machine's values, and the statements that work on their structure.

use std::sync::Arc;

use crate::engine::batch::Spread;
use crate::ir::{Code, Kind, Poison, Type};
use crate::operand::State;
use crate::value::{Array, Layout};
use crate::{Abstract, DType, Error, ErrorKind, Operand, Result, Tensor, ensure, error};

#[derive(Clone, Default)]
pub(crate) enum Datum {
    #[default]
    Zero,
    Tensor(Tensor),
    /// A tuple, or with code a closure over these captures.
    Structure(Arc<Structure>),
    /// Under `vmap`, a value that differs between the examples.
    Spread(Arc<Spread>),
}

pub(crate) struct Structure {
    code: Option<Code>,
    items: Vec<Datum>,
}

// The tape of a long loop is a chain of closures as long as the loop.
impl Drop for Structure {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.items);
        while let Some(value) = pending.pop() {
            match value {
                Datum::Structure(shared) => {
                    pending.extend(Arc::into_inner(shared).iter_mut().flat_map(|last| last.items.drain(..)))
                }
                Datum::Spread(shared) => {
                    pending.extend(Arc::into_inner(shared).iter_mut().flat_map(Spread::take_parts))
                }
                Datum::Zero | Datum::Tensor(_) => {}
            }
        }
    }
}

impl Datum {
    pub(crate) fn tuple(items: Vec<Self>) -> Self {
        Self::Structure(Arc::new(Structure { code: None, items }))
    }

    pub(crate) fn closure(code: Code, captures: Vec<Self>) -> Self {
        Self::Structure(Arc::new(Structure { code: Some(code), items: captures }))
    }

    fn items(&self) -> Option<&[Self]> {
        if let Self::Structure(structure) = self { structure.code.is_none().then_some(&structure.items) } else { None }
    }

    /// This tuple or closure with other items. Any other value has none.
    pub(crate) fn map_items(&self, change: impl Fn(&Self) -> Result<Self>) -> Result<Self> {
        let Self::Structure(old) = self else { return Ok(self.clone()) };
        let items = old.items.iter().map(change).collect::<Result<_>>()?;
        Ok(Self::Structure(Arc::new(Structure { code: old.code.clone(), items })))
    }

    /// The abstract of this tensor, for one example.
    pub(crate) fn example(&self) -> Option<Abstract> {
        match self {
            Self::Tensor(tensor) => tensor.known_meta().cloned(),
            Self::Spread(spread) => spread.example(),
            Self::Zero | Self::Structure(_) => None,
        }
    }

    pub(crate) fn is_failed(&self) -> bool {
        matches!(self, Self::Tensor(tensor) if tensor.error().is_some())
    }

    pub(crate) fn tensor(&self) -> Result<&Tensor> {
        let Self::Tensor(tensor) = self else {
            return Err(error!(Type, "expected a tensor, found {}", self.describe(1, &mut Vec::new())));
        };
        Ok(tensor)
    }

    /// Builds a value of a type from the values of its leaves.
    pub(super) fn assemble(ty: &Type, leaves: &mut impl Iterator<Item = Self>) -> Self {
        match ty {
            Type::Tensor(_) | Type::Any => leaves.next().unwrap_or_default(),
            Type::Zeros(meta) => Self::Tensor(Tensor::symbolic_zeros(meta.clone())),
            Type::Zero | Type::Never => Self::Zero,
            Type::Failed(poison) => Self::Tensor(Tensor::failed(poison.0.clone())),
            Type::Tuple(items) => Self::tuple(items.iter().map(|item| Self::assemble(item, leaves)).collect()),
            Type::Closure(code, items) => {
                Self::closure(code.clone(), items.iter().map(|item| Self::assemble(item, leaves)).collect())
            }
        }
    }

    /// Takes this value apart into the leaves of a type.
    pub(super) fn scatter(&self, ty: &Type, leaf: &mut impl FnMut(Self)) -> Result<()> {
        match (ty, self) {
            (Type::Any, _) => leaf(self.clone()),
            (Type::Tensor(meta), Self::Zero) => leaf(Self::Tensor(Tensor::symbolic_zeros(meta.clone()))),
            (Type::Tensor(meta), Self::Tensor(rows)) if rows.holds_rows() && !meta.is_row_sparse() => {
                Self::Tensor(rows.clone().without_rows()?).scatter(ty, leaf)?;
            }
            (Type::Tensor(meta), Self::Spread(spread)) => {
                spread.example().map_or(Ok(()), |found| check_gradient(&found, &meta.without_rows()))?;
                leaf(self.clone());
            }
            (Type::Tensor(meta), _) => {
                self.tensor()?.known_meta().map_or(Ok(()), |found| check_gradient(found, meta))?;
                leaf(self.clone());
            }
            (Type::Tuple(types) | Type::Closure(_, types), _) => {
                for (index, ty) in types.iter().enumerate() {
                    let Self::Structure(structure) = self else {
                        self.scatter(ty, leaf)?;
                        continue;
                    };
                    structure.items.get(index).unwrap_or(&Self::Zero).scatter(ty, leaf)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// This value's type down to a depth, and the values of that type's leaves.
    pub(super) fn describe(&self, depth: usize, leaves: &mut Vec<Self>) -> Type {
        let ty = match self {
            Self::Zero => return Type::Zero,
            Self::Tensor(tensor) => match (tensor.state(), tensor.meta()) {
                (State::Concrete(array), _) if array.is_symbolic_zero() => return Type::Zeros(array.meta().clone()),
                (_, Ok(meta)) => Type::Tensor(meta),
                (_, Err(error)) => return Type::Failed(Poison(error)),
            },
            Self::Structure(structure) if depth > 0 => {
                let types = structure.items.iter().map(|item| item.describe(depth - 1, leaves)).collect();
                return if let Some(code) = &structure.code {
                    Type::Closure(code.clone(), types)
                } else {
                    Type::Tuple(types)
                };
            }
            Self::Structure(_) => Type::Any,
            Self::Spread(spread) => spread.example().map_or(Type::Any, Type::Tensor),
        };
        leaves.push(self.clone());
        ty
    }

    /// `TupleGetItem` or `Part`.
    pub(crate) fn item(&self, kind: &Kind) -> Result<Self> {
        match self.items() {
            Some(items) => Ok(item_position(kind, items.len())?.map_or(Self::Zero, |at| items[at].clone())),
            None if self.is_failed() || matches!((self, kind), (Self::Zero, Kind::Part(_))) => Ok(self.clone()),
            None => {
                Err(error!(Type, "{} is not a tuple", self.describe(1, &mut Vec::new())).within("TupleGetItem", None))
            }
        }
    }

    pub(crate) fn accumulate(&self, other: &Self) -> Result<Self> {
        Ok(match (self, other) {
            (Self::Zero, sum) | (sum, Self::Zero) => sum.clone(),
            (failed, _) | (_, failed) if failed.is_failed() => failed.clone(),
            (Self::Spread(_), _) | (_, Self::Spread(_)) => self.accumulate_spread(other)?,
            _ => match (self.items(), other.items()) {
                (Some(a), Some(b)) => {
                    let sum = |index: usize| {
                        a.get(index).unwrap_or(&Self::Zero).accumulate(b.get(index).unwrap_or(&Self::Zero))
                    };
                    Self::tuple((0..a.len().max(b.len())).map(sum).collect::<Result<_>>()?)
                }
                _ => {
                    Self::Tensor(crate::engine::eager::add_gradients(self.tensor()?.clone(), other.tensor()?.clone())?)
                }
            },
        })
    }

    pub(super) fn like(&self, primal: &Self) -> Result<Self> {
        let Some(primal) = primal.example() else { return Ok(self.clone()) };
        let mut typed = Self::Zero;
        self.scatter(&Type::Tensor(primal.gradient()), &mut |leaf| typed = leaf)?;
        Ok(typed)
    }
}

/// Where `TupleGetItem` or `Part` finds its element in a tuple of this length; nowhere if the part is zero.
pub(super) fn item_position(kind: &Kind, length: usize) -> Result<Option<usize>> {
    match *kind {
        Kind::TupleGetItem { of: Some(expected), .. } if expected != length => {
            Err(error!(Value, "expected {expected} results, found {length}").within("Call", None))
        }
        Kind::TupleGetItem { index, .. } if index >= length => {
            Err(error!(Value, "no element {index} in a tuple of {length}").within("TupleGetItem", None))
        }
        Kind::TupleGetItem { index, .. } | Kind::Part(index) => Ok((index < length).then_some(index)),
        _ => Ok(None),
    }
}

/// A seed or a tangent has the dtype and the shape of its value.
pub(crate) fn check_gradient(given: &Abstract, expected: &Abstract) -> Result<()> {
    if given == expected {
        return Ok(());
    }
    let kind = if given.shape == expected.shape { ErrorKind::Type } else { ErrorKind::Value };
    Err(Error::new(kind, format_args!("a seed or tangent is {given}, but its value is {expected}")))
}

pub(crate) fn check_selector(kind: &Kind, selector: &Type, options: usize) -> Result<()> {
    let scalar = selector.meta().filter(|meta| meta.rank() == 0 && meta.layout == Layout::Dense).map(Abstract::dtype);
    let check = || {
        match kind {
            Kind::Switch => ensure!(scalar == Some(DType::Bool), Type, "takes a bool of rank 0, not {selector}"),
            _ => ensure!(scalar.is_some_and(DType::is_integer), Type, "takes an integer of rank 0, not {selector}"),
        }
        ensure!(options > 0, Value, "has nothing to choose from");
        Ok(())
    };
    check().map_err(|error: Error| error.within(switch_name(kind), None))
}

fn switch_name(kind: &Kind) -> &'static str {
    if let Kind::Switch = kind { "Switch" } else { "SwitchLayer" }
}

/// The option that `Switch` or `SwitchLayer` takes. A negative index counts from the end.
pub(crate) fn selected(kind: &Kind, selector: &Array, options: usize) -> Result<usize> {
    if let (Kind::Switch, Some(&[truth]), 0) = (kind, selector.as_slice::<bool>(), selector.meta().rank()) {
        return Ok(usize::from(!truth));
    }
    check_selector(kind, &Type::Tensor(selector.meta().clone()), options)?;
    let (index, count) = (selector.to_vec_of::<i64>()?[0], options as i64);
    if !(-count..count).contains(&index) {
        return Err(error!(Value, "index {index} is out of range for {count} choices").within(switch_name(kind), None));
    }
    Ok(index.rem_euclid(count) as usize)
}
