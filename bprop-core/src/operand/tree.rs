//! Nested collections of tensors, which transforms take and return.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use std::sync::LazyLock;

use super::names::{joined, of_list, of_map};
use super::{Node, Tensor};
use crate::error;

/// A tensor, or any nesting of tuples, `Vec`s, arrays, maps, `Option`s and structs with
/// [`#[derive(Tree)]`](derive@crate::Tree) around tensors. In a rule or a composition, nodes stand for tensors.
///
/// ```
/// # use bprop::prelude::*;
/// let parameters = (Tensor::scalar(3.0), Frozen(Tensor::scalar(2.0)));
/// let gradients = grad(|(w, Frozen(x)): &(Tensor, Frozen<Tensor>)| w * x)(&parameters)?;
/// let (w, _) = parameters.zip_tensors(&gradients, |w, dw| w - 0.5 * dw);
/// assert_eq!(w.item::<f64>()?, 2.0);
/// # Ok::<(), bprop::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tree of tensors",
    label = "give a struct `#[derive(Tree)]`, and mark a field without tensors `#[tree(skip)]`"
)]
pub trait Tree: Sized {
    /// Calls `each` on every tensor, with whether it is frozen.
    #[doc(hidden)]
    fn visit<'a>(&'a self, frozen: bool, each: &mut dyn FnMut(&'a Tensor, bool));
    /// The same structure around other tensors, in the order of `visit`.
    #[doc(hidden)]
    fn rebuild(&self, frozen: bool, each: &mut dyn FnMut(&Tensor, bool) -> Tensor) -> Self;
    /// Whether all but the tensors is equal.
    #[doc(hidden)]
    fn same_structure(&self, other: &Self) -> bool;
    /// Adds the name of every tensor below `path`, in the order of `visit`.
    #[doc(hidden)]
    fn __names(&self, path: &str, names: &mut Vec<String>) {
        names.extend((0..borrowed_leaves(self).len()).map(|position| joined(path, &position)));
    }

    /// The tensors that are not frozen, in order. Those of a map are in the order of its keys.
    fn tensors(&self) -> Vec<&Tensor> {
        borrowed_leaves(self).into_iter().filter(|leaf| !leaf.1).map(|leaf| leaf.0).collect()
    }

    /// This tree with `change` applied to each tensor that is not frozen.
    fn map_tensors(&self, mut change: impl FnMut(&Tensor) -> Tensor) -> Self {
        self.rebuild(false, &mut |tensor, frozen| if frozen { tensor.clone() } else { change(tensor) })
    }

    /// This tree with each tensor that is not frozen combined with its counterpart in `other`, as in a step of
    /// gradient descent. If the structures differ, the results carry an error.
    #[track_caller]
    fn zip_tensors(&self, other: &Self, mut combine: impl FnMut(&Tensor, &Tensor) -> Tensor) -> Self {
        let caller = Some(std::panic::Location::caller());
        let mut others = if self.same_structure(other) { variables(other) } else { Vec::new() }.into_iter();
        let mismatch = || Tensor::failed(error!(Value, "the two trees differ in structure").at(caller));
        self.map_tensors(|tensor| others.next().map_or_else(mismatch, |other| combine(tensor, &other)))
    }
}

/// What is visited in the place of a node, whose tensor lies in an arena and cannot be lent.
static OF_A_NODE: LazyLock<Tensor> =
    LazyLock::new(|| Tensor::failed(error!(Type, "a node lends no tensor; use `map_tensors` on a tree of nodes")));

/// [`leaves`] for code that nodes never reach.
pub(crate) fn borrowed_leaves(tree: &impl Tree) -> Vec<(&Tensor, bool)> {
    let mut found = Vec::new();
    tree.visit(false, &mut |tensor, frozen| found.push((tensor, frozen)));
    found
}

pub(crate) type Leaves<'a> = Vec<(Cow<'a, Tensor>, bool)>;
type Replacing<'a> = dyn FnMut(&Tensor, bool) -> Tensor + 'a;

// The functions below hand their work to others that are not generic, and so are not compiled again for each tree.

/// Every tensor, with whether it is frozen.
pub(crate) fn leaves(tree: &impl Tree) -> Leaves<'_> {
    lent(borrowed_leaves(tree)).unwrap_or_else(|| copied(&|each| drop(tree.rebuild(false, each))))
}

/// Nothing if there is a node among them.
fn lent(leaves: Vec<(&Tensor, bool)>) -> Option<Leaves<'_>> {
    let is_node = |(tensor, _): &(&Tensor, bool)| tensor.error().is_some() && std::ptr::eq(*tensor, &*OF_A_NODE);
    (!leaves.iter().any(is_node))
        .then(|| leaves.into_iter().map(|(tensor, frozen)| (Cow::Borrowed(tensor), frozen)).collect())
}

fn copied(rebuild: &dyn Fn(&mut Replacing<'_>)) -> Leaves<'static> {
    let mut found = Vec::new();
    rebuild(&mut |tensor, frozen| (found.push((Cow::Owned(tensor.clone()), frozen)), tensor.clone()).1);
    found
}

fn owned(leaves: Leaves<'_>, with_frozen: bool) -> Vec<Tensor> {
    leaves.into_iter().filter(|leaf| with_frozen || !leaf.1).map(|leaf| leaf.0.into_owned()).collect()
}

/// The tensors that are not frozen.
pub(crate) fn variables(tree: &impl Tree) -> Vec<Tensor> {
    owned(leaves(tree), false)
}

/// Every tensor, frozen or not.
pub(crate) fn all_tensors(tree: &impl Tree) -> Vec<Tensor> {
    owned(leaves(tree), true)
}

/// The structure of `tree` around one new tensor for each leaf, frozen or not.
pub(crate) fn with_leaves<T: Tree>(tree: &T, tensors: impl IntoIterator<Item = Tensor>) -> T {
    let mut tensors = tensors.into_iter();
    tree.rebuild(false, &mut |_, _| tensors.next().unwrap_or_else(missing))
}

/// `tree` with one new tensor for each leaf that is not frozen.
pub(crate) fn with_variables<T: Tree>(tree: &T, tensors: Vec<Tensor>) -> T {
    let mut tensors = tensors.into_iter();
    tree.map_tensors(|_| tensors.next().unwrap_or_else(missing))
}

#[cold]
fn missing() -> Tensor {
    Tensor::failed(error!(General, "a result is missing"))
}

/// Tensors that are not differentiated. Among parameters their gradients are zeros; among results they take no seed.
#[derive(Clone, Debug)]
pub struct Frozen<T>(pub T);

/// A value without tensors in a tree. [`jit`](crate::jit) compiles anew for each different one.
#[derive(Clone, Debug)]
pub struct Static<T>(pub T);

fn all_same<'a, T: Tree + 'a>(
    a: impl ExactSizeIterator<Item = &'a T>,
    b: impl ExactSizeIterator<Item = &'a T>,
) -> bool {
    a.len() == b.len() && a.zip(b).all(|(a, b)| a.same_structure(b))
}

fn sorted<K: Ord, T, S>(map: &HashMap<K, T, S>) -> BTreeMap<&K, &T> {
    map.iter().collect()
}

macro_rules! tree {
    ($([$($generics:tt)*] $ty:ty, |$this:ident, $frozen:ident, $each:ident, $other:ident|
        $visit:expr, $rebuild:expr, $same:expr $(, |$path:ident, $names:ident| $name:expr)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        #[allow(unused_variables, clippy::unused_unit, reason = "a tree without tensors uses none of them")]
        impl<$($generics)*> Tree for $ty {
            fn visit<'a>(&'a self, $frozen: bool, $each: &mut dyn FnMut(&'a Tensor, bool)) {
                let $this = self;
                $visit
            }
            fn rebuild(&self, $frozen: bool, $each: &mut dyn FnMut(&Tensor, bool) -> Tensor) -> Self {
                let $this = self;
                $rebuild
            }
            fn same_structure(&self, $other: &Self) -> bool {
                let $this = self;
                $same
            }
            $(fn __names(&self, $path: &str, $names: &mut Vec<String>) {
                let $this = self;
                $name
            })?
        }
    )*};
}

tree! {
    [] Tensor, |this, frozen, each, other| each(this, frozen), each(this, frozen), true,
        |path, names| names.push(path.into());
    [] Node, |this, frozen, each, other| each(&OF_A_NODE, frozen), Node::new(each(&this.value(), frozen)), true;
    [] (), |this, frozen, each, other| (), (), true;
    [T: Clone + PartialEq] Static<T>, |this, frozen, each, other| (), this.clone(), this.0 == other.0;
    [T: Tree] Frozen<T>, |this, frozen, each, other|
        this.0.visit(true, each), Frozen(this.0.rebuild(true, each)), this.0.same_structure(&other.0),
        |path, names| this.0.__names(path, names);
    [T: Tree] Box<T>, |this, frozen, each, other|
        T::visit(this, frozen, each), Box::new(T::rebuild(this, frozen, each)), T::same_structure(this, other),
        |path, names| T::__names(this, path, names);
    [T: Tree] Option<T>, |this, frozen, each, other|
        this.iter().for_each(|item| item.visit(frozen, each)),
        this.as_ref().map(|item| item.rebuild(frozen, each)),
        all_same(this.iter(), other.iter()),
        |path, names| this.iter().for_each(|item| item.__names(path, names));
    [T: Tree] Vec<T>, |this, frozen, each, other|
        this.iter().for_each(|item| item.visit(frozen, each)),
        this.iter().map(|item| item.rebuild(frozen, each)).collect(),
        all_same(this.iter(), other.iter()),
        |path, names| of_list(this, path, names);
    [T: Tree, const N: usize] [T; N], |this, frozen, each, other|
        this.iter().for_each(|item| item.visit(frozen, each)),
        this.each_ref().map(|item| item.rebuild(frozen, each)),
        all_same(this.iter(), other.iter()),
        |path, names| of_list(this, path, names);
    [K: Ord + Clone, T: Tree] BTreeMap<K, T>, |this, frozen, each, other|
        this.values().for_each(|item| item.visit(frozen, each)),
        this.iter().map(|(key, item)| (key.clone(), item.rebuild(frozen, each))).collect(),
        this.keys().eq(other.keys()) && all_same(this.values(), other.values()),
        |path, names| of_map(this, path, names);
    [K: Ord + Hash + Clone, T: Tree, S: BuildHasher + Default] HashMap<K, T, S>, |this, frozen, each, other|
        sorted(this).into_values().for_each(|item| item.visit(frozen, each)),
        sorted(this).into_iter().map(|(key, item)| (key.clone(), item.rebuild(frozen, each))).collect(),
        this.len() == other.len() && this.iter().all(|(key, a)| other.get(key).is_some_and(|b| a.same_structure(b))),
        |path, names| of_map(sorted(this), path, names);
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($T:ident $at:tt)*] $Next:ident $next:tt $($rest:tt)*) => {
        tree!([$($T: Tree,)* $Next: Tree] ($($T,)* $Next,), |this, frozen, each, other|
            { $(this.$at.visit(frozen, each);)* this.$next.visit(frozen, each) },
            ($(this.$at.rebuild(frozen, each),)* this.$next.rebuild(frozen, each),),
            $(this.$at.same_structure(&other.$at) &&)* this.$next.same_structure(&other.$next),
            |path, names| {
                $(this.$at.__names(&joined(path, &$at), names);)*
                this.$next.__names(&joined(path, &$next), names)
            };);
        tuples!([$($T $at)* $Next $next] $($rest)*);
    };
}
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
