//! The Rust values in which a primitive's outputs come back.

use std::ops::{Deref, Index};

use super::{Operand, Tensor, Tensors};
use crate::{Result, error};

/// One operand, a tuple of them, or [`Many`].
pub trait Outputs<V>: Sized {
    #[doc(hidden)]
    fn from_results(results: Result<Tensors>) -> Self;
    #[doc(hidden)]
    fn to_results(&self) -> Tensors;
}

#[inline]
fn nth<V: Operand>(results: &Result<Tensors>, index: usize) -> V {
    V::wrap(results.as_ref().map_or_else(|error| Tensor::failed(error.clone()), |tensors| tensors[index].clone()))
}

impl<V: Operand> Outputs<V> for V {
    #[inline]
    fn from_results(results: Result<Tensors>) -> Self {
        V::wrap(Tensor::or_failed(results.map(|mut only| only.swap_remove(0))))
    }
    fn to_results(&self) -> Tensors {
        std::iter::once(self.unwrapped()).collect()
    }
}

macro_rules! tuples {
    ($(($($V:ident $at:tt),*))*) => {$(
        impl<V: Operand> Outputs<V> for ($($V,)*) {
            fn from_results(results: Result<Tensors>) -> Self {
                ($(nth(&results, $at),)*)
            }
            fn to_results(&self) -> Tensors {
                [$(self.$at.unwrapped()),*].into_iter().collect()
            }
        }
    )*};
}
tuples!((V 0, V 1) (V 0, V 1, V 2) (V 0, V 1, V 2, V 3) (V 0, V 1, V 2, V 3, V 4) (V 0, V 1, V 2, V 3, V 4, V 5));

/// The outputs of a primitive whose number of outputs depends on the call. It dereferences to a slice.
///
/// If the call failed, it holds one value that carries the error, and every index gives that value.
#[derive(Clone, Debug)]
pub struct Many<V> {
    items: Vec<V>,
    failed: bool,
}

impl<V: Operand> Many<V> {
    /// The outputs as an array, to destructure. If there are not exactly `N`, each carries an error.
    #[track_caller]
    pub fn array<const N: usize>(self) -> [V; N] {
        let caller = Some(std::panic::Location::caller());
        if self.failed {
            return std::array::from_fn(|_| self.items[0].clone());
        }
        self.items.try_into().unwrap_or_else(|items: Vec<V>| {
            let error = error!(Value, "expected {N} outputs, found {}", items.len()).at(caller);
            std::array::from_fn(|_| V::wrap(Tensor::failed(error.clone())))
        })
    }
}

impl<V: Operand> Outputs<V> for Many<V> {
    fn from_results(results: Result<Tensors>) -> Self {
        match results {
            Ok(mut only) if only.len() == 1 => Self { items: vec![V::wrap(only.swap_remove(0))], failed: false },
            Ok(tensors) => Self { items: tensors.into_iter().map(V::wrap).collect(), failed: false },
            Err(error) => Self { items: vec![V::wrap(Tensor::failed(error))], failed: true },
        }
    }
    fn to_results(&self) -> Tensors {
        self.iter().map(V::unwrapped).collect()
    }
}

impl<V> Deref for Many<V> {
    type Target = [V];

    fn deref(&self) -> &[V] {
        &self.items
    }
}

impl<V> Index<usize> for Many<V> {
    type Output = V;

    fn index(&self, index: usize) -> &V {
        &self.items[if self.failed { 0 } else { index }]
    }
}

impl<V> IntoIterator for Many<V> {
    type Item = V;
    type IntoIter = std::vec::IntoIter<V>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<V> From<Many<V>> for Vec<V> {
    fn from(many: Many<V>) -> Self {
        many.items
    }
}
