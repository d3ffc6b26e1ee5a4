//! The Rust values that can stand for a primitive's inputs.

use smallvec::SmallVec;

use super::{Many, Node, Tensor};
use crate::ops::ScalarLike;
use crate::primitive::Groups;
use crate::value::{Array, with_element};
use crate::{Arity, DType, Declaration, Primitive, Result, Storable, ensure};

/// What a primitive can be called on, where `V` is [`Tensor`] or [`Node`].
///
/// One input is a `V`, a reference to one, or an `f64` or `i64`, which takes the dtype of the other inputs. An
/// optional input is an `Option` of those, and a tuple input is a `Vec`, slice or array. Several inputs are a Rust
/// tuple.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an input of a primitive",
    label = "pass a `{V}`, an `f64` or an `i64`, or an `Option`, `Vec` or tuple of those"
)]
pub trait Input<V> {
    #[doc(hidden)]
    fn append<'a>(&'a self, list: &mut InputList<'a>);
}

enum Item<'a> {
    Borrowed(&'a Tensor),
    Owned(Tensor),
    Float(f64),
    Integer(i64),
}

/// The inputs of one call, with tuples spliced in.
#[derive(Default)]
pub struct InputList<'a> {
    items: SmallVec<[Item<'a>; 4]>,
    pub(crate) groups: Groups,
    has_numbers: bool,
}

impl Item<'_> {
    #[inline]
    fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Borrowed(tensor) => Some(tensor),
            Self::Owned(tensor) => Some(tensor),
            _ => None,
        }
    }
}

impl<'a> InputList<'a> {
    #[inline]
    fn push(&mut self, item: Item<'a>) {
        self.has_numbers |= item.tensor().is_none();
        self.items.push(item);
        self.groups.push(1);
    }

    pub(super) fn push_float(&mut self, value: f64) {
        self.push(Item::Float(value));
    }

    pub(super) fn push_integer(&mut self, value: i64) {
        self.push(Item::Integer(value));
    }

    pub(super) fn push_owned(&mut self, tensor: Tensor) {
        self.push(Item::Owned(tensor));
    }

    /// MindSpore's `ConvertMakeTupleInputToDynamicInput`: the members of a sequence become inputs of one group.
    pub(super) fn splice<V, T: Input<V>>(&mut self, members: &'a [T]) {
        let (items, groups) = (self.items.len(), self.groups.len());
        members.iter().for_each(|member| member.append(self));
        self.groups.truncate(groups);
        self.groups.push((self.items.len() - items) as u32);
    }

    #[inline]
    pub(crate) fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.items.iter().filter_map(Item::tensor)
    }

    /// Gives each declared input its group, and turns numbers into tensors.
    #[inline]
    pub(crate) fn fit(&mut self, declaration: &Declaration) -> Result<()> {
        if !self.is_one_each(declaration.inputs.len()) {
            self.fit_groups(declaration)?;
        }
        if self.has_numbers { self.convert_numbers(declaration) } else { Ok(()) }
    }

    /// Whether there are so many inputs, each of which is one tensor or number.
    #[inline]
    pub(crate) fn is_one_each(&self, inputs: usize) -> bool {
        self.groups.len() == inputs && self.groups.iter().all(|&count| count == 1)
    }

    fn fit_groups(&mut self, declaration: &Declaration) -> Result<()> {
        let given = self.groups.len();
        self.groups.resize(declaration.inputs.len(), 0);
        for (position, (input, &count)) in declaration.inputs.iter().zip(&self.groups).enumerate() {
            let (name, is_missing) = (input.name, position >= given || (count == 0 && input.arity == Arity::One));
            ensure!(
                !is_missing || input.arity == Arity::Optional,
                Type,
                "input `{name}` is missing from {declaration}"
            );
            ensure!(count <= 1 || input.arity == Arity::Tuple, Type, "`{name}` is one tensor, not a tuple of {count}");
        }
        Ok(())
    }

    fn convert_numbers(&mut self, declaration: &Declaration) -> Result<()> {
        let rank = |tensor: &&Tensor| match tensor.known_meta() {
            Some(meta) if meta.dtype.has_gradient() => Some(0),
            None => Some(1),
            Some(meta) => (meta.dtype != DType::Bool).then_some(2),
        };
        let owners = || {
            let groups = declaration.inputs.iter().zip(&self.groups);
            groups.flat_map(|(input, &count)| std::iter::repeat_n(input, count as usize))
        };
        // Indices and masks are the inputs without a gradient. They lend no dtype to the others, and take none.
        let is_index = |position: usize| {
            declaration.is_differentiable() && owners().nth(position).is_some_and(|input| !input.differentiable)
        };
        let lenders = self.items.iter().enumerate().filter(|&(position, _)| !is_index(position));
        let model =
            lenders.filter_map(|(_, item)| item.tensor()).filter(|t| rank(t).is_some()).min_by_key(rank).cloned();
        for position in 0..self.items.len() {
            let (float, integer) = match self.items[position] {
                Item::Float(value) => (value, None),
                Item::Integer(value) => (value as f64, Some(value)),
                _ => continue,
            };
            let tensor = match model.as_ref().filter(|_| integer.is_none() || !is_index(position)) {
                None => integer.map_or_else(|| Tensor::scalar(float), Tensor::scalar),
                Some(model) => match model.known_meta() {
                    Some(meta) => Tensor::from_concrete(number(meta.dtype, float, integer)?),
                    None => ScalarLike { value: float }.call(model),
                },
            };
            self.items[position] = Item::Owned(tensor);
        }
        Ok(())
    }
}

fn number(dtype: DType, float: f64, integer: Option<i64>) -> Result<Array> {
    let (array, [found, _]) = with_element!(dtype, T => {
        let value = integer.map_or_else(|| T::from_numbers(float, 0.0), T::from_whole);
        (Array::scalar(value), value.to_parts::<f64>())
    });
    ensure!(dtype.has_gradient() || found == float, Type, "{float} is not an {dtype}; cast the tensor first");
    Ok(array)
}

impl Input<Self> for Tensor {
    #[inline]
    fn append<'a>(&'a self, list: &mut InputList<'a>) {
        list.push(Item::Borrowed(self));
    }
}

impl Input<Self> for Node {
    fn append<'a>(&'a self, list: &mut InputList<'a>) {
        list.push_owned(self.value());
    }
}

macro_rules! input {
    ($([$($generics:tt)*] $ty:ty, |$this:ident, $list:ident| $append:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> Input<V> for $ty {
            #[inline]
            fn append<'a>(&'a self, $list: &mut InputList<'a>) {
                let $this = self;
                $append
            }
        }
    )*};
}

input! {
    [] f64, |this, list| list.push_float(*this);
    [] i64, |this, list| list.push_integer(*this);
    [] (), |_this, _list| ();
    [T: Input<V> + ?Sized] &T, |this, list| T::append(this, list);
    [T: Input<V>] Option<T>, |this, list| list.splice(this.as_slice());
    [T: Input<V>] [T], |this, list| list.splice(this);
    [T: Input<V>] Vec<T>, |this, list| list.splice(this);
    [T: Input<V>] Many<T>, |this, list| list.splice(this);
    [T: Input<V>, const N: usize] [T; N], |this, list| list.splice(this);
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($T:ident $at:tt)*] $Next:ident $next:tt $($rest:tt)*) => {
        input!([$($T: Input<V>,)* $Next: Input<V>] ($($T,)* $Next,), |this, list| {
            $(this.$at.append(list);)*
            this.$next.append(list);
        };);
        tuples!([$($T $at)* $Next $next] $($rest)*);
    };
}
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9);
