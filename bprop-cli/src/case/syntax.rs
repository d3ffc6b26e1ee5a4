//! A case as it is written.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::did_you_mean;
use super::element::Json;

/// The newest version of the format.
pub const VERSION: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case, which is an object")]
pub struct Case<'a> {
    #[serde(borrow)]
    pub inputs: Entries<Tensor<'a>>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<String>,
    pub wrt: Vec<String>,
    pub douts: Option<Vec<Option<Tensor<'a>>>>,
    pub tangents: Option<Vec<Tensor<'a>>>,
    #[serde(rename = "id")]
    _id: Option<IgnoredAny>,
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    #[serde(rename = "expect")]
    _expect: Option<IgnoredAny>,
    #[serde(rename = "note")]
    _note: Option<IgnoredAny>,
}

/// What is read before the rest, since it matters even if the rest is wrong.
#[derive(Deserialize)]
#[serde(expecting = "a case, which is an object")]
pub struct Heading {
    pub id: Option<Value>,
    pub version: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tensor, which is an object with `dtype`, `shape` and `data`")]
pub struct Tensor<'a> {
    pub dtype: String,
    pub shape: Vec<Json<i64>>,
    /// Parsed once the dtype is known.
    #[serde(borrow)]
    pub data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a node, which is an object with `op`, `args` and `outs`")]
pub struct Node {
    pub op: String,
    pub args: Option<Vec<Argument>>,
    pub attrs: Option<Entries<Value>>,
    pub outs: Vec<String>,
    pub params: Option<Vec<String>>,
    pub nodes: Option<Vec<Node>>,
    pub outputs: Option<Vec<String>>,
    #[serde(rename = "note")]
    _note: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an entry of `args` must be a name, a list of names or null")]
pub enum Argument {
    Absent,
    One(String),
    Tuple(Vec<String>),
}

/// The entries of an object, in order. A map would drop one of two with the same key, without a word.
pub struct Entries<T>(pub Vec<(String, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntryReader(PhantomData))
    }
}

struct EntryReader<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EntryReader<T> {
    type Value = Entries<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<T>, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Entries)
    }
}

/// The parser's message in the format's terms, without its position.
pub fn explain(error: &serde_json::Error) -> String {
    let full = error.to_string();
    let message = full.rsplit_once(" at line ").map_or(&*full, |(message, _)| message);
    if error.is_eof() {
        "the case ends too early; it may be truncated".into()
    } else if message == "recursion limit exceeded" {
        "lists and objects nest more than 127 deep".into()
    } else if let Some(rest) = message.strip_prefix("unknown field `")
        && let Some((key, expected)) = rest.rsplit_once("`, expected ")
    {
        match did_you_mean(key, expected.split('`').skip(1).step_by(2)) {
            hint if hint.is_empty() => format!("unknown key `{key}`; expected {expected}"),
            hint => format!("unknown key `{key}`{hint}"),
        }
    } else if error.is_syntax() {
        format!("not valid JSON: {message}")
    } else {
        message.replacen(" field `", " key `", 1)
    }
}
