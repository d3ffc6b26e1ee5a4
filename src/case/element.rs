//! How one element of a tensor is written in JSON.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{DType, Element};

/// An element, which is read only from a value that its type can hold.
pub struct Json<T>(pub T);

impl<T: Element + Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_f64() {
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            value if value.is_nan() => serializer.serialize_str("nan"),
            _ => self.0.serialize(serializer),
        }
    }
}

impl<'de, T: Element> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader(PhantomData)).map(Self)
    }
}

struct Reader<T>(PhantomData<T>);

impl<T: Element> Reader<T> {
    fn accept<E: de::Error>(self, element: Option<T>, found: Unexpected<'_>) -> Result<T, E> {
        element.ok_or_else(|| E::invalid_value(found, &self))
    }
}

fn from_integer<T: Element>(value: i64) -> Option<T> {
    Some(T::of_integer(value)).filter(|element| T::DTYPE.is_float() || element.cast::<i64>() == value)
}

fn from_float<T: Element>(value: f64) -> Option<T> {
    if T::DTYPE.is_float() {
        return Some(T::of(value)).filter(|element| element.to_f64().is_finite());
    }
    let is_whole = value.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&value);
    is_whole.then(|| from_integer(value as i64)).flatten()
}

impl<'de, T: Element> Visitor<'de> for Reader<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match T::DTYPE {
            DType::Bool => f.write_str("true or false"),
            float if float.is_float() => write!(f, r#"a number that fits {float}, "nan", "inf" or "-inf""#),
            integer => write!(f, "an integer that fits {integer}"),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, _: A) -> Result<T, A::Error> {
        Err(de::Error::custom("a list inside a list; write one flat list, in row-major order"))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.accept((T::DTYPE == DType::Bool).then(|| value.cast()), Unexpected::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.accept(from_integer(value), Unexpected::Signed(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        let element = i64::try_from(value).map_or_else(|_| from_float(value as f64), from_integer);
        self.accept(element, Unexpected::Unsigned(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.accept(from_float(value), Unexpected::Float(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        let special = text.parse::<f64>().ok().filter(|value| T::DTYPE.is_float() && !value.is_finite());
        self.accept(special.map(T::of), Unexpected::Str(text))
    }
}
