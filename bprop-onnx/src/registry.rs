//! Operators, and how they are registered when the program is linked.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::sync::{Arc, LazyLock};

use bprop::__private::inventory;
use bprop::{Result, Tensor, error};

use crate::Call;
use crate::graph::Value;

/// Registers operators, by their names with the domain in front. Yours take the place of built-in ones.
///
/// Each is a function from a [`Call`] to a `Result` of a tensor, or of an array or a `Vec` of them. It needs no rule,
/// since it is made of primitives. After the name, `[constants(1, 2)]` lists the inputs that set a shape or are running
/// statistics: an initialiser that they come from is then no parameter.
///
/// ```
/// use bprop::v2::prelude::*;
///
/// bprop::v2::onnx::operators! {
///     "com.example.Isru" => |call| {
///         let (x, alpha) = (call.input(0)?, call.attribute_or("alpha", 1.0)?);
///         Ok(&x * (1.0 + alpha * x.square()).rsqrt())
///     },
/// }
/// ```
#[macro_export]
macro_rules! operators {
    ($($name:literal $([$($option:ident $(($($input:literal),*))?),*])? => $run:expr),* $(,)?) => {$(
        $crate::__private::inventory::submit! {
            $crate::__private::Registration {
                name: $name,
                module: ::core::module_path!(),
                operator: $crate::__private::Operator::new(|call| $crate::__private::returned(call, $run))
                    $($(.$option($(&[$($input),*])?))*)?,
            }
        }
    )*};
}

/// What an operator is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Takes {
    /// Tensors of at least 32 bits, or of bools. Its results are rounded to the dtype that its first input had.
    Wide,
    /// Tensors as they are.
    Tensors,
    /// Sequences too.
    Values,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Operator {
    pub(crate) run: fn(&Call<'_>) -> Result<Vec<Value>>,
    pub(crate) takes: Takes,
    pub(crate) constants: &'static [usize],
    pub(crate) measures: &'static [usize],
}

#[doc(hidden)]
impl Operator {
    pub const fn new(run: fn(&Call<'_>) -> Result<Vec<Value>>) -> Self {
        Self { run, takes: Takes::Wide, constants: &[], measures: &[] }
    }

    /// These inputs set a shape, or are running statistics.
    pub const fn constants(self, constants: &'static [usize]) -> Self {
        Self { constants, ..self }
    }

    /// Of these inputs it reads only the dtype and the shape.
    pub(crate) const fn measures(self, measures: &'static [usize]) -> Self {
        Self { measures, ..self }
    }

    pub(crate) const fn any_dtype(self) -> Self {
        Self { takes: Takes::Tensors, ..self }
    }

    pub(crate) const fn any_value(self) -> Self {
        Self { takes: Takes::Values, ..self }
    }
}

/// An operator that one model is loaded with, from another language.
#[derive(Clone)]
pub struct Foreign(pub Arc<Function>);

type Function = dyn Fn(&Call<'_>) -> Result<Vec<Tensor>> + Send + Sync;

impl Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Foreign")
    }
}

#[doc(hidden)]
#[derive(Debug)]
pub struct Registration {
    pub name: &'static str,
    pub module: &'static str,
    pub operator: Operator,
}

inventory::collect!(Registration);

impl Registration {
    pub(crate) fn is_built_in(&self) -> bool {
        self.module.starts_with("bprop_onnx::")
    }
}

/// The operator of this name, and a user's before a built-in one.
pub fn find(name: &str) -> Result<Option<&'static Registration>> {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&Registration>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        inventory::iter::<Registration>().for_each(|one| by_name.entry(one.name).or_default().push(one));
        by_name.values_mut().for_each(|all| all.sort_by_key(|one| (one.is_built_in(), one.module)));
        by_name
    });
    match BY_NAME.get(name).map_or(&[][..], Vec::as_slice) {
        [a, b, ..] if a.is_built_in() == b.is_built_in() => {
            Err(error!(General, "the operator {name} is registered twice, in {} and in {}", a.module, b.module))
        }
        found => Ok(found.first().copied()),
    }
}

/// What an operator may return.
pub trait Returned {
    fn into_values(self) -> Vec<Value>;
}

impl Returned for Value {
    fn into_values(self) -> Vec<Value> {
        vec![self]
    }
}

impl Returned for Tensor {
    fn into_values(self) -> Vec<Value> {
        vec![Value::Tensor(self)]
    }
}

impl<T: Into<Value>> Returned for Vec<T> {
    fn into_values(self) -> Vec<Value> {
        self.into_iter().map(T::into).collect()
    }
}

impl<const N: usize> Returned for [Tensor; N] {
    fn into_values(self) -> Vec<Value> {
        Vec::from(self).into_values()
    }
}

#[doc(hidden)]
pub fn returned<R: Returned>(call: &Call<'_>, run: fn(&Call<'_>) -> Result<R>) -> Result<Vec<Value>> {
    run(call).map(R::into_values)
}
