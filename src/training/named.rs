//! The tensors of a tree by name.

use std::collections::{BTreeMap, HashSet};

use crate::__bindings::{did_you_mean, named_leaves};
use crate::prelude::*;

/// More methods of every [`Tree`].
///
/// A tensor's name is its path, joined by dots: the fields and variants, the positions in tuples and lists, and the keys
/// of maps. A key that is neither text nor an integer is `#` and its position. `Option`, `Box` and `Frozen` add nothing.
///
/// ```
/// # use bprop::v2::prelude::*;
/// #[derive(Tree)]
/// struct Layer {
///     weight: Tensor,
///     bias: Option<Tensor>,
/// }
///
/// let layers = [None, Some(Tensor::scalar(0.0))].map(|bias| Layer { weight: Tensor::scalar(1.0), bias });
/// let names = Vec::from_iter(layers.named_tensors().into_iter().map(|(name, _)| name));
/// assert_eq!(names, ["0.weight", "1.weight", "1.bias"]);
/// ```
pub trait TreeExt: Tree {
    /// Every tensor with its name, frozen ones too.
    fn named_tensors(&self) -> Vec<(String, &Tensor)> {
        named_leaves(self)
    }

    /// This tree around other tensors, which have exactly the names, dtypes and shapes of its own.
    fn with_named_tensors(&self, tensors: &BTreeMap<String, Tensor>) -> Result<Self> {
        let mut found = counterparts(&self.named_tensors(), tensors)?.into_iter();
        Ok(self.rebuild(false, &mut |own, _| found.next().unwrap_or(own).clone()))
    }
}

impl<T: Tree> TreeExt for T {}

fn counterparts<'a>(own: &[(String, &Tensor)], given: &'a BTreeMap<String, Tensor>) -> Result<Vec<&'a Tensor>> {
    let mut names = HashSet::new();
    for (name, _) in own {
        ensure!(names.insert(name.as_str()), Value, "two tensors of the tree are named `{name}`");
    }
    let spare = || given.keys().map(String::as_str).filter(|name| !names.contains(name));
    if let Some((name, _)) = own.iter().find(|(name, _)| !given.contains_key(name)) {
        return Err(error!(Value, "the tensor `{name}` is missing{}", did_you_mean(name, spare())));
    }
    if let Some(name) = spare().next() {
        let is_state = name.split('.').any(|part| ["moments", "velocities", "masters"].contains(&part));
        let advice = if is_state { "; an optimiser gets room for its state from `with_state_for`" } else { "" };
        return Err(error!(Value, "the tree has no place for `{name}`{advice}"));
    }
    let counterpart = |(name, tensor): &(String, &Tensor)| {
        let (wanted, found) = (tensor.meta()?, given[name].meta()?);
        ensure!(wanted == found, Value, "`{name}` is {found}, where the tree has {wanted}");
        Ok(&given[name])
    };
    own.iter().map(counterpart).collect()
}
