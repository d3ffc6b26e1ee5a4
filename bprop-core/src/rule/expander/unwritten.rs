//! A gradient that a rule's author has not written, which is an error only if it is wanted.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::ir::{Body, Code, Kind, MetaGraph, Type};
use crate::operand::trace::{self, Known};
use crate::{Error, Node, Result, Tensor};

/// What a rule may say of a node besides calling primitives on it.
pub trait NodeExt {
    /// Stands for a gradient of this input that is not written. Asking for it is an error, and the others work.
    ///
    /// ```
    /// # use bprop::v2::prelude::*;
    /// #[bprop("Pow", scoped)]
    /// fn of_the_base(x: Node, y: Node, dout: Node) -> Grads {
    ///     Grads { x: dout * y * x.pow(y - 1.0), y: y.not_written() }
    /// }
    ///
    /// bprop::with_override(&of_the_base(), || {
    ///     assert_eq!(grad(|x: &Tensor| x.pow(2.0))(&Tensor::scalar(3.0))?.item::<f64>()?, 6.0);
    ///     assert!(grad(|x: &Tensor| x.pow(x))(&Tensor::scalar(3.0)).is_err());
    ///     Ok::<(), bprop::Error>(())
    /// })?;
    /// # Ok::<(), bprop::Error>(())
    /// ```
    fn not_written(self) -> Node;
}

impl NodeExt for Node {
    fn not_written(self) -> Node {
        Self::new(Tensor::failed(Error::caused_by(NotWritten)))
    }
}

/// The source of the error.
#[derive(Debug)]
pub(crate) struct NotWritten;

impl NotWritten {
    pub(crate) fn caused(error: &Error) -> bool {
        std::error::Error::source(error).is_some_and(|source| source.is::<Self>())
    }
}

impl Display for NotWritten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a gradient is not written")
    }
}

impl std::error::Error for NotWritten {}

struct Refusal(Error);

impl MetaGraph for Refusal {
    fn generate(&self, _: &[Type]) -> Result<Code> {
        Err(self.0.clone())
    }

    fn needs_abstracts(&self) -> bool {
        false
    }
}

/// A value that flows like a gradient, and is this error if it is wanted. So is any derivative of it by `sources`.
pub(super) fn refused<'a>(error: Error, sources: impl IntoIterator<Item = &'a Tensor>) -> Result<Tensor> {
    let code = Code::new("not written", Body::Meta(Arc::new(Refusal(error))));
    let function = trace::push(Kind::Closure(code), [], Known::Anything)?;
    trace::call(&function, sources.into_iter().collect::<Vec<_>>())
}
