//! An attribute that rounds no integer.

use std::hash::Hasher;

use bprop::{Attribute, AttributeValue, IntoAttribute, Result};

/// An integer or a float. An `f64` alone would round the integers beyond 2⁵³.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ExactNumber {
    /// A whole number.
    Integer(i64),
    /// Any number.
    Float(f64),
}

impl ExactNumber {
    pub(super) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// The number, if it is whole and within a step of what an `i64` holds.
    pub(super) fn whole(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer.into()),
            Self::Float(float) => (float.fract() == 0.0 && float.abs() <= 2f64.powi(65)).then_some(float as i128),
        }
    }

    fn bits(self) -> (bool, u64) {
        match self {
            Self::Integer(integer) => (true, integer as u64),
            Self::Float(float) => (false, float.to_bits()),
        }
    }
}

impl Attribute for ExactNumber {
    fn to_value(&self) -> AttributeValue {
        match *self {
            Self::Integer(integer) => AttributeValue::Int(integer),
            Self::Float(float) => AttributeValue::Float(float),
        }
    }

    fn from_value(value: &AttributeValue) -> Result<Self> {
        match *value {
            AttributeValue::Int(integer) => Ok(Self::Integer(integer)),
            _ => f64::from_value(value).map(Self::Float),
        }
    }

    fn hash_bits(&self, state: &mut impl Hasher) {
        state.write_u64(self.bits().1);
    }

    fn same_bits(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

macro_rules! conversions {
    ($($from:ty => |$number:ident| $exact:expr;)*) => {$(
        impl IntoAttribute<ExactNumber> for $from {
            fn into_attribute(self) -> ExactNumber {
                let $number = self;
                $exact
            }
        }
    )*};
}

conversions! {
    i32 => |number| ExactNumber::Integer(number.into());
    i64 => |number| ExactNumber::Integer(number);
    usize => |number| number.try_into().map_or(ExactNumber::Float(number as f64), ExactNumber::Integer);
    f64 => |number| ExactNumber::Float(number);
}
