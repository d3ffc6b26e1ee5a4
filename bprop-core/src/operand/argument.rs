//! One declared input, or its gradient, where types are not known in advance.

use super::{Many, Node, Tensor};
use crate::{AttributeValue, error};

/// One input of a call by name, or one gradient of an untyped rule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument<V> {
    /// An optional input that is left out, or a gradient of zero.
    None,
    /// One tensor.
    One(V),
    /// The tensors of a tuple input.
    Tuple(Vec<V>),
    /// A number in the place of a tensor, or an attribute given by position.
    Constant(AttributeValue),
}

impl<V> Argument<V> {
    /// The tensors in it.
    pub fn as_slice(&self) -> &[V] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Tuple(all) => all,
            Self::None | Self::Constant(_) => &[],
        }
    }
}

impl<V> From<V> for Argument<V> {
    fn from(one: V) -> Self {
        Self::One(one)
    }
}

impl<V> From<Option<V>> for Argument<V> {
    fn from(optional: Option<V>) -> Self {
        optional.map_or(Self::None, Self::One)
    }
}

impl<V> From<Vec<V>> for Argument<V> {
    fn from(all: Vec<V>) -> Self {
        Self::Tuple(all)
    }
}

impl<V> From<Many<V>> for Argument<V> {
    fn from(all: Many<V>) -> Self {
        Self::Tuple(all.into())
    }
}

/// The type in which a rule receives an input.
pub trait FromArgument {
    fn from_nodes(nodes: &[Node]) -> Self;
}

impl FromArgument for Node {
    fn from_nodes(nodes: &[Node]) -> Self {
        nodes.first().copied().unwrap_or_else(|| Self::new(Tensor::failed(error!(Type, "a tensor is missing"))))
    }
}

impl FromArgument for Option<Node> {
    fn from_nodes(nodes: &[Node]) -> Self {
        nodes.first().copied()
    }
}

impl FromArgument for Vec<Node> {
    fn from_nodes(nodes: &[Node]) -> Self {
        nodes.to_vec()
    }
}

#[doc(hidden)]
#[inline(never)]
pub fn from_argument<T: FromArgument>(argument: Argument<Node>) -> T {
    T::from_nodes(argument.as_slice())
}
