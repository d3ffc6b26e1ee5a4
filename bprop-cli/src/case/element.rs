//! How one element of a tensor is written in JSON.

use std::fmt;

use bprop::__bindings::with_element;
use bprop::{DType, DTypeExt, Storable};
use serde::de::{self, DeserializeSeed, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An element, which is read only from a value that its type can hold.
pub struct Json<T>(pub T);

/// An element of any dtype.
pub struct Written([f64; 2], i64, DType);

impl Written {
    pub fn of<T: Storable>(element: T) -> Self {
        Self(element.to_parts(), element.to_parts()[0], T::STORED_AS)
    }
}

impl Serialize for Written {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self([real, imaginary], whole, dtype) = *self;
        match dtype {
            _ if dtype.is_complex() => {
                [Float(real, dtype.part()), Float(imaginary, dtype.part())].serialize(serializer)
            }
            _ if dtype.is_float() => Float(real, dtype).serialize(serializer),
            DType::Bool => serializer.serialize_bool(real != 0.0),
            _ => serializer.serialize_i64(whole),
        }
    }
}

/// A value of a real dtype.
struct Float(f64, DType);

impl Serialize for Float {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            value if value.is_nan() => serializer.serialize_str("nan"),
            value if self.1 == DType::F32 => serializer.serialize_f32(value as f32),
            value => serializer.serialize_f64(value),
        }
    }
}

impl<'de, T: Storable> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let element = match deserializer.deserialize_any(Reader(T::STORED_AS))? {
            Read::Whole(value) => T::from_whole(value),
            Read::Parts(real, imaginary) => T::from_numbers(real, imaginary),
        };
        Ok(Self(element))
    }
}

/// A value that fits a reader's dtype.
enum Read {
    Whole(i64),
    Parts(f64, f64),
}

#[derive(Clone, Copy)]
struct Reader(DType);

impl Reader {
    fn accept<E: de::Error>(self, element: Option<Read>, found: Unexpected<'_>) -> Result<Read, E> {
        element.filter(|_| !self.0.is_complex()).ok_or_else(|| E::invalid_value(found, &self))
    }

    fn integer(self, value: i64) -> Option<Read> {
        let fits = match self.0.is_float() {
            true => self.float(value as f64).is_some(),
            false => with_element!(self.0, T => T::from_whole(value).to_parts::<i64>()[0] == value),
        };
        fits.then_some(Read::Whole(value))
    }

    fn float(self, value: f64) -> Option<Read> {
        if self.0.is_float() {
            let rounded = with_element!(self.0, T => T::from_numbers(value, 0.0).to_parts::<f64>()[0]);
            return rounded.is_finite().then_some(Read::Parts(value, 0.0));
        }
        let is_whole = value.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&value);
        is_whole.then(|| self.integer(value as i64)).flatten()
    }
}

/// Reads one part of a complex number.
impl<'de> DeserializeSeed<'de> for Reader {
    type Value = f64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<f64, D::Error> {
        Ok(match deserializer.deserialize_any(self)? {
            Read::Whole(value) => value as f64,
            Read::Parts(value, _) => value,
        })
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = Read;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            DType::Bool => f.write_str("true or false"),
            complex if complex.is_complex() => write!(f, "a pair [re, im] for {complex}"),
            float if float.is_float() => write!(f, r#"a number that fits {float}, "nan", "inf" or "-inf""#),
            integer => write!(f, "an integer that fits {integer}"),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Read, A::Error> {
        if !self.0.is_complex() {
            return Err(de::Error::custom("a list inside a list; write one flat list, in row-major order"));
        }
        let mut next = || parts.next_element_seed(Self(self.0.part()));
        match (next()?, next()?, next()?) {
            (Some(real), Some(imaginary), None) => Ok(Read::Parts(real, imaginary)),
            _ => Err(de::Error::custom(format_args!("an element of {} is a pair [re, im]", self.0))),
        }
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Read, E> {
        self.accept((self.0 == DType::Bool).then_some(Read::Whole(value.into())), Unexpected::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Read, E> {
        self.accept(self.integer(value), Unexpected::Signed(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Read, E> {
        let element = i64::try_from(value).map_or_else(|_| self.float(value as f64), |value| self.integer(value));
        self.accept(element, Unexpected::Unsigned(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Read, E> {
        self.accept(self.float(value), Unexpected::Float(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Read, E> {
        let special = text.parse::<f64>().ok().filter(|value| self.0.is_float() && !value.is_finite());
        self.accept(special.map(|value| Read::Parts(value, 0.0)), Unexpected::Str(text))
    }
}
