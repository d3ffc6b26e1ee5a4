//! The constant parameters of a primitive, typed and untyped.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::hash::Hasher;
use std::ops::Deref;
use std::sync::Arc;

use crate::value::DTYPES;
use crate::{DType, Result, Shape, error};

/// An attribute as a case file or a call by name gives it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AttributeValue {
    /// An optional attribute that is left out.
    Null,
    /// A flag.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// A name, such as that of a mode or a dtype.
    Text(String),
    /// A list.
    List(Vec<AttributeValue>),
    /// A shared Rust value.
    Payload(Payload<dyn Any + Send + Sync>),
    /// An element of a float tensor. Unlike a [`Float`](Self::Float) it never stands for an integer, since such a
    /// tensor was meant as an input.
    #[doc(hidden)]
    FloatElement(f64),
}

impl Display for AttributeValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::FloatElement(value) => write!(f, "{value:?} in a tensor of floats"),
            Self::Text(value) => write!(f, "{value:?}"),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Self::Payload(payload) => write!(f, "{payload:?}"),
        }
    }
}

/// A type that a field of a primitive may have.
///
/// These are `bool`, `i64`, `usize`, `f64`, `String`, [`DType`] and [`Payload`]; `Option`s, `Vec`s and arrays of
/// attributes; and enums with `#[derive(Attribute)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an attribute of a primitive",
    label = "write `bool`, `i64`, `usize`, `f64`, `String`, `DType`, or an `Option`, `Vec` or array of those",
    note = "give an enum `#[derive(Attribute)]`, and wrap any other Rust value in `Payload<T>`"
)]
pub trait Attribute: Clone + Debug + Send + Sync + 'static {
    /// Whether a cache that kept this attribute would keep a user's resource alive.
    #[doc(hidden)]
    const HOLDS_PAYLOAD: bool = false;
    #[doc(hidden)]
    fn to_value(&self) -> AttributeValue;
    #[doc(hidden)]
    fn from_value(value: &AttributeValue) -> Result<Self>;
    #[doc(hidden)]
    fn hash_bits(&self, state: &mut impl Hasher);
    #[doc(hidden)]
    fn same_bits(&self, other: &Self) -> bool;
}

fn mismatch<T>(expected: &str, value: &AttributeValue) -> Result<T> {
    Err(error!(Type, "expected {expected}, found {value}"))
}

/// The position of a name among the choices of an attribute.
pub fn choose(choices: &[&str], value: &AttributeValue) -> Result<usize> {
    let found = choices.iter().position(|choice| matches!(value, AttributeValue::Text(text) if text == choice));
    found.ok_or_else(|| error!(Value, "expected one of {choices:?}, found {value}"))
}

macro_rules! scalar_attribute {
    ($ty:ty, |$this:ident| $to_value:expr, $bits:expr, |$value:ident| $from_value:expr) => {
        #[diagnostic::do_not_recommend]
        impl Attribute for $ty {
            fn to_value(&self) -> AttributeValue {
                let $this = self;
                $to_value
            }
            fn from_value($value: &AttributeValue) -> Result<Self> {
                $from_value
            }
            #[inline]
            fn hash_bits(&self, state: &mut impl Hasher) {
                let $this = self;
                std::hash::Hash::hash(&$bits, state);
            }
            #[inline]
            fn same_bits(&self, other: &Self) -> bool {
                let [a, b] = [self, other].map(|$this| $bits);
                a == b
            }
        }
    };
}

scalar_attribute!(bool, |this| AttributeValue::Bool(*this), this, |value| match value {
    AttributeValue::Bool(flag) => Ok(*flag),
    _ => mismatch("true or false", value),
});
scalar_attribute!(i64, |this| AttributeValue::Int(*this), this, |value| match *value {
    AttributeValue::Int(integer) => Ok(integer),
    AttributeValue::Float(float) if float.fract() == 0.0 && float.abs() < 2f64.powi(63) => Ok(float as i64),
    _ => mismatch("an integer", value),
});
scalar_attribute!(usize, |this| AttributeValue::Int(i64::try_from(*this).unwrap_or(i64::MAX)), this, |value| {
    usize::try_from(i64::from_value(value)?).map_err(|_| error!(Value, "expected 0 or more, found {value}"))
});
scalar_attribute!(f64, |this| AttributeValue::Float(*this), this.to_bits(), |value| match value {
    AttributeValue::Int(integer) => Ok(*integer as f64),
    AttributeValue::Float(float) | AttributeValue::FloatElement(float) => Ok(*float),
    AttributeValue::Text(text) if ["inf", "-inf", "nan"].contains(&text.as_str()) => {
        text.parse().map_err(crate::Error::caused_by)
    }
    _ => mismatch("a number", value),
});
scalar_attribute!(String, |this| AttributeValue::Text(this.clone()), this, |value| match value {
    AttributeValue::Text(text) => Ok(text.clone()),
    _ => mismatch("a string", value),
});
scalar_attribute!(DType, |this| AttributeValue::Text(this.name().into()), this, |value| {
    Ok(DTYPES[choose(&DTYPES.map(DType::name), value)?])
});

#[diagnostic::do_not_recommend]
impl<T: Attribute> Attribute for Option<T> {
    const HOLDS_PAYLOAD: bool = T::HOLDS_PAYLOAD;

    fn to_value(&self) -> AttributeValue {
        self.as_ref().map_or(AttributeValue::Null, T::to_value)
    }
    fn from_value(value: &AttributeValue) -> Result<Self> {
        (*value != AttributeValue::Null).then(|| T::from_value(value)).transpose()
    }
    fn hash_bits(&self, state: &mut impl Hasher) {
        hash_all(self.as_slice(), state);
    }
    fn same_bits(&self, other: &Self) -> bool {
        all_same(self.as_slice(), other.as_slice())
    }
}

fn hash_all<T: Attribute>(items: &[T], state: &mut impl Hasher) {
    state.write_usize(items.len());
    items.iter().for_each(|item| item.hash_bits(state));
}

fn all_same<T: Attribute>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same_bits(b))
}

/// A single value stands for a list of one.
#[diagnostic::do_not_recommend]
impl<T: Attribute> Attribute for Vec<T> {
    const HOLDS_PAYLOAD: bool = T::HOLDS_PAYLOAD;

    fn to_value(&self) -> AttributeValue {
        AttributeValue::List(self.iter().map(T::to_value).collect())
    }
    fn from_value(value: &AttributeValue) -> Result<Self> {
        match value {
            AttributeValue::List(items) => items.iter().map(T::from_value).collect(),
            single => Ok(vec![T::from_value(single)?]),
        }
    }
    fn hash_bits(&self, state: &mut impl Hasher) {
        hash_all(self, state);
    }
    fn same_bits(&self, other: &Self) -> bool {
        all_same(self, other)
    }
}

/// A single value stands for itself in every place.
#[diagnostic::do_not_recommend]
impl<T: Attribute, const N: usize> Attribute for [T; N] {
    const HOLDS_PAYLOAD: bool = T::HOLDS_PAYLOAD;

    fn to_value(&self) -> AttributeValue {
        self.to_vec().to_value()
    }
    fn from_value(value: &AttributeValue) -> Result<Self> {
        let is_list = matches!(value, AttributeValue::List(_));
        let items = if is_list { Vec::from_value(value)? } else { vec![T::from_value(value)?; N] };
        items.try_into().map_err(|_| error!(Value, "expected {N} values, found {value}"))
    }
    fn hash_bits(&self, state: &mut impl Hasher) {
        hash_all(self, state);
    }
    fn same_bits(&self, other: &Self) -> bool {
        all_same(self, other)
    }
}

/// A shared Rust value in a primitive, such as a mesh or a C handle. Two are equal if they share one value.
///
/// Calls that hold a payload are not cached, so that it is dropped with its last tape or compiled function.
pub struct Payload<T: ?Sized>(Arc<T>);

impl<T> Payload<T> {
    /// Shares `value`.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: ?Sized> From<Arc<T>> for Payload<T> {
    fn from(shared: Arc<T>) -> Self {
        Self(shared)
    }
}

impl<T: ?Sized> Clone for Payload<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Payload<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> PartialEq for Payload<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Debug for Payload<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<payload>")
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Attribute for Payload<T> {
    const HOLDS_PAYLOAD: bool = true;

    fn to_value(&self) -> AttributeValue {
        AttributeValue::Payload(Payload(self.0.clone()))
    }
    fn from_value(value: &AttributeValue) -> Result<Self> {
        match value {
            AttributeValue::Payload(payload) if let Ok(typed) = payload.0.clone().downcast() => Ok(Self(typed)),
            _ => mismatch(std::any::type_name::<Self>(), value),
        }
    }
    fn hash_bits(&self, state: &mut impl Hasher) {
        state.write_usize(Arc::as_ptr(&self.0).addr());
    }
    fn same_bits(&self, other: &Self) -> bool {
        self == other
    }
}

/// A shared value of the engines' own. Calls that hold one are cached, unless it holds a user's payload in turn.
pub(crate) struct Shared<T> {
    pub(crate) value: Payload<T>,
    pub(crate) holds_payload: bool,
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), ..*self }
    }
}

impl<T> Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Attribute for Shared<T> {
    fn to_value(&self) -> AttributeValue {
        if self.holds_payload { self.value.to_value() } else { AttributeValue::Null }
    }

    fn from_value(value: &AttributeValue) -> Result<Self> {
        Ok(Self { value: Payload::from_value(value)?, holds_payload: true })
    }

    fn hash_bits(&self, state: &mut impl Hasher) {
        self.value.hash_bits(state);
    }

    fn same_bits(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// What a generated method accepts for an attribute of type `T`: a `T`, or integers of any kind for a list of `i64`.
pub trait IntoAttribute<T> {
    #[doc(hidden)]
    fn into_attribute(self) -> T;
}

impl<T: Attribute> IntoAttribute<T> for T {
    fn into_attribute(self) -> T {
        self
    }
}

macro_rules! into_attribute {
    ($([$($generics:tt)*] $from:ty => $to:ty, |$this:ident| $convert:expr;)*) => {$(
        impl<$($generics)*> IntoAttribute<$to> for $from {
            fn into_attribute(self) -> $to {
                let $this = self;
                $convert
            }
        }
    )*};
}

fn signed(integer: impl TryInto<i64>) -> i64 {
    integer.try_into().unwrap_or(i64::MAX)
}

into_attribute! {
    [] i32 => i64, |this| this.into();
    [] usize => i64, |this| signed(this);
    [] &str => String, |this| this.into();
    [] Shape => Vec<usize>, |this| this.to_vec();
    [] &Shape => Vec<usize>, |this| this.to_vec();
    [] &[usize] => Vec<usize>, |this| this.into();
    [const N: usize] [usize; N] => Vec<usize>, |this| this.into();
    [const N: usize] [i64; N] => Option<Vec<i64>>, |this| Some(this.into());
    [] &[i64] => Option<Vec<i64>>, |this| Some(this.into());
    [] i32 => Vec<i64>, |this| vec![this.into()];
    [] i64 => Vec<i64>, |this| vec![this];
    [] usize => Vec<i64>, |this| vec![signed(this)];
    [] Shape => Vec<i64>, |this| (&this).into_attribute();
    [] &Shape => Vec<i64>, |this| this[..].into_attribute();
    [] Vec<usize> => Vec<i64>, |this| this[..].into_attribute();
    [I: TryInto<i64> + Copy] &Vec<I> => Vec<i64>, |this| this[..].into_attribute();
    [I: TryInto<i64> + Copy] &[I] => Vec<i64>, |this| this.iter().copied().map(signed).collect();
    [I: TryInto<i64> + Copy, const N: usize] [I; N] => Vec<i64>, |this| this[..].into_attribute();
}
