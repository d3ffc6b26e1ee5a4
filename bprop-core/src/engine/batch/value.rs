//! A tensor for each example of a batch.

use std::fmt::{self, Display};

use crate::operand::State;
use crate::operand::context::without_overrides;
use crate::ops::{BroadcastToExt, Concat, ReshapeExt, SplitV};
use crate::rule::expander::meaning::Settled;
use crate::util::CollectCold;
use crate::value::Layout;
use crate::{Abstract, Error, Operand, Primitive, Result, Shape, Tensor, ensure, error};

/// An input of a call under [`vmap`](crate::vmap), as the function of a primitive's `batch(with = ...)` sees it.
#[derive(Clone, Debug)]
pub struct Batched {
    /// With a first axis of examples, unless it is shared. A batch of residuals is one residual that lists them.
    pub(crate) tensor: Tensor,
    pub(crate) count: usize,
    pub(crate) is_shared: bool,
}

impl Batched {
    pub(crate) fn each(tensor: Tensor, count: usize) -> Self {
        Self { tensor, count, is_shared: false }
    }

    pub(crate) fn common(tensor: Tensor, count: usize) -> Self {
        Self { tensor, count, is_shared: true }
    }

    /// The abstract of one example's tensor.
    pub(crate) fn example(&self) -> Result<Abstract> {
        let whole = self.tensor.meta()?;
        Ok(if self.is_shared || whole.layout != Layout::Dense { whole } else { whole.with_shape(&whole.shape[1..]) })
    }

    /// The same values, as constants for every derivative.
    pub(crate) fn settled(&self) -> Self {
        let moves = !matches!(self.tensor.state(), State::Concrete(_))
            && self.tensor.known_meta().is_none_or(Abstract::is_differentiable);
        Self { tensor: if moves { Settled.call(&self.tensor) } else { self.tensor.clone() }, ..*self }
    }

    /// The number of examples.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The shape of one example's tensor.
    pub fn shape(&self) -> Shape {
        self.example().map_or_else(Shape::failed, |meta| meta.shape)
    }

    /// The tensor of all the examples, if they have the same one.
    pub fn shared(&self) -> Option<&Tensor> {
        self.is_shared.then_some(&self.tensor)
    }

    /// The examples' tensors along a new first axis. A shared one is broadcast.
    pub fn stacked(&self) -> Tensor {
        match self.shared().map(Tensor::meta) {
            None => self.tensor.clone(),
            Some(Err(error)) => Tensor::failed(error),
            Some(Ok(meta)) if meta.without_rows().layout != Layout::Dense => {
                Tensor::failed(Unbatchable::because(format_args!("`vmap` cannot stack {meta}")))
            }
            Some(Ok(meta)) => without_overrides(|| {
                Tensor::or_failed(self.tensor.clone().without_rows()).broadcast_to(meta.shape.inserting(0, self.count))
            }),
        }
    }

    /// [`stacked`](Self::stacked), with the examples joined along their own first axis.
    pub fn folded(&self) -> Tensor {
        let shape = self.shape();
        shape
            .first()
            .map_or_else(|| self.stacked(), |rows| reshaped(&self.stacked(), &shape.with(0, self.count * rows)))
    }

    /// A tensor that broadcasts as the stack would if each example had `rank` axes. A shared one stays as it is.
    pub fn aligned(&self, rank: usize) -> Tensor {
        let shape = self.shape();
        let ones = std::iter::repeat_n(1, rank.saturating_sub(shape.len()));
        let whole: Shape = std::iter::once(self.count).chain(ones).chain(shape.iter().copied()).collect_cold();
        if self.is_shared { self.tensor.clone() } else { reshaped(&self.tensor, &whole) }
    }
}

pub(crate) fn reshaped(x: &Tensor, shape: &Shape) -> Tensor {
    if x.known_meta().is_some_and(|meta| meta.shape == shape) {
        x.clone()
    } else {
        without_overrides(|| x.reshape(shape))
    }
}

/// The tensor of each example. There must be at least one.
pub(crate) fn examples_of(x: &Batched) -> Result<Vec<Tensor>> {
    if x.is_shared {
        return Ok(vec![x.tensor.clone(); x.count]);
    }
    if x.example()?.layout == Layout::Residual {
        return Ok(super::looped::listed(x.tensor.concrete()?)?.iter().cloned().map(Tensor::from).collect_cold());
    }
    let (split, shape) = (SplitV { size_splits: vec![1; x.count], split_dim: 0, num_split: x.count }, x.shape());
    without_overrides(|| split.call(&x.tensor)).iter().map(|row| reshaped(row, &shape).checked()).collect_cold()
}

/// The opposite of [`examples_of`].
pub(crate) fn stacked(examples: &[Tensor]) -> Result<Tensor> {
    let first = examples.first().ok_or_else(|| error!(Value, "`vmap` needs an example to find this shape"))?.meta()?;
    let row = |example: &Tensor| {
        let meta = example.meta()?.without_rows();
        ensure!(meta.layout == Layout::Dense, Type, "`vmap` cannot stack {meta}");
        ensure!(meta == first.without_rows(), Value, "`vmap` cannot stack {first} and {meta}");
        Ok(reshaped(&example.clone().without_rows()?, &meta.shape.inserting(0, 1)))
    };
    let rows = examples.iter().map(row).collect_cold::<Result<Vec<_>>>()?;
    without_overrides(|| Concat { axis: 0 }.call::<Tensor>(rows)).checked()
}

/// The source of an error that only says that the examples have to go through the whole function one after another.
#[derive(Debug)]
pub(crate) struct Unbatchable;

impl Unbatchable {
    pub(crate) fn because(cause: impl Display) -> Error {
        error!(Value, "{cause}").with_source(Self)
    }

    pub(crate) fn caused(error: &Error) -> bool {
        std::error::Error::source(error).is_some_and(|source| source.is::<Self>())
    }
}

impl Display for Unbatchable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the examples cannot run together")
    }
}

impl std::error::Error for Unbatchable {}
