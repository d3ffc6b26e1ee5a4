//! Functions as values of a graph, for programs that are not written in Rust.

use crate::ir::{Code, Flags, Kind};
use crate::operand::trace::{self, Known};
use crate::util::CollectCold;
use crate::{Result, Tensor};

/// A tensor, a tuple or a function in the graph that [`jit`](crate::jit) is tracing.
///
/// Which of them it is, and its dtype and shape, are inferred after tracing, anew for each call of a function.
///
/// ```
/// # use bprop::{prelude::*, program::Value};
/// let square = jit(|x: &Tensor| {
///     let f = Value::function("square", 1, |_, xs| Ok(vec![xs[0].tensor().square().into()]))?;
///     Ok(f.call(&[x.clone().into()], 1)?[0].tensor())
/// });
/// assert_eq!(square(&Tensor::scalar(3.0))?.item::<f64>()?, 9.0);
/// # Ok::<(), bprop::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Value(Tensor);

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self(tensor)
    }
}

fn tensors(values: &[Value]) -> impl Iterator<Item = &Tensor> {
    values.iter().map(|value| &value.0)
}

fn push<'a>(kind: Kind, inputs: impl IntoIterator<Item = &'a Tensor>) -> Result<Value> {
    trace::push(kind, inputs, Known::Anything).map(Value)
}

impl Value {
    /// A function of `parameters` arguments. `body` runs once, on the function itself, for recursion, and on its
    /// parameters. It may use any value of the graphs around it.
    pub fn function(
        name: &str,
        parameters: usize,
        body: impl FnOnce(&Self, &[Self]) -> Result<Vec<Self>>,
    ) -> Result<Self> {
        let trace_body = || {
            let parameters =
                (0..parameters).map(|_| trace::param(Known::Anything).map(Self)).collect_cold::<Result<Vec<_>>>()?;
            trace::tuple(tensors(&body(&push(Kind::This, [])?, &parameters)?))
        };
        trace::closure(name, Flags::default(), trace_body).map(Self)
    }

    /// Calls this function, which must have `results` results.
    pub fn call(&self, arguments: &[Self], results: usize) -> Result<Vec<Self>> {
        let all = trace::call(&self.0, tensors(arguments))?;
        (0..results).map(|index| push(Kind::TupleGetItem { index, of: Some(results) }, [&all])).collect_cold()
    }

    /// This function with its first arguments given.
    pub fn partial(&self, arguments: &[Self]) -> Result<Self> {
        push(Kind::Closure(Code::partial(arguments.len())), std::iter::once(&self.0).chain(tensors(arguments)))
    }

    /// `then` if this value, a bool of rank 0, is true, and `otherwise` if not. A branch calls a switch of functions.
    pub fn switch(&self, then: &Self, otherwise: &Self) -> Result<Self> {
        push(Kind::Switch, [&self.0, &then.0, &otherwise.0])
    }

    /// The option that this value, an integer of rank 0, indexes. A negative index counts from the end.
    pub fn switch_layer(&self, options: &[Self]) -> Result<Self> {
        push(Kind::SwitchLayer, std::iter::once(&self.0).chain(tensors(options)))
    }

    /// This value, once `other` has been computed. `other` gets no gradient from it.
    pub fn depend(&self, other: &Self) -> Result<Self> {
        trace::push(Kind::Depend, [&self.0, &other.0], self.0.known()).map(Self)
    }

    /// A tuple of values.
    pub fn tuple(items: &[Self]) -> Result<Self> {
        trace::tuple(tensors(items)).map(Self)
    }

    /// One element of this tuple.
    pub fn item(&self, index: usize) -> Result<Self> {
        trace::item(&self.0, index, Known::Anything).map(Self)
    }

    /// This value as a tensor. If it is not one, compiling fails where it is used.
    pub fn tensor(&self) -> Tensor {
        if let Known::Anything = self.0.known() {
            trace::reinterpret(&self.0, Known::SomeTensor)
        } else {
            self.0.clone()
        }
    }
}
