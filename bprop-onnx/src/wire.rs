//! Rewrites the tensors of a file and keeps every other byte, also of fields that came after this code.

use std::io::{self, Write};

use bprop::{Error, Operand, Result, Tensor, ensure, error};
use prost::bytes::Bytes;

use crate::proto;

/// The most nodes, attributes, tensors and names. Two bytes of a file make one, which takes a hundred times as many.
pub const MOST_PARTS: usize = 1 << 21;
/// How deep graphs and functions may nest.
pub const DEEPEST: usize = 24;

/// What a field holds, as far as that leads to tensors or to lists.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    ValueInfo,
    Type,
    TensorType,
    Shape,
    Tensor,
    /// A name, or a message without lists.
    Leaf,
}

impl Kind {
    fn of_field(self, tag: u64) -> Option<Self> {
        use Kind::*;
        Some(match (self, tag) {
            (Model, 7) | (Attribute, 6) => Graph,
            (Model, 25) => Function,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph, 5) | (Attribute, 5) => Tensor,
            (Graph, 11 | 12) => ValueInfo,
            (ValueInfo, 2) => Type,
            (Type, 1) => TensorType,
            (TensorType, 2) => Shape,
            (Model, 8) | (Function, 4 | 5 | 9) | (Node, 1 | 2) | (Attribute, 9) | (Shape, 1) | (Tensor, 13) => Leaf,
            _ => return None,
        })
    }
}

/// Encoded fields, among which the elements of tensors are left where they are until they are written.
#[derive(Default)]
pub struct Fields {
    pub bytes: Vec<u8>,
    /// Each with the position in `bytes` that it comes before.
    tensors: Vec<(usize, Tensor)>,
    tensor_bytes: usize,
}

impl Fields {
    pub fn len(&self) -> usize {
        self.bytes.len() + self.tensor_bytes
    }

    fn open(&mut self, tag: u64, length: usize) {
        for number in [(tag << 3 | 2) as usize, length] {
            prost::encode_length_delimiter(number, &mut self.bytes).expect("a vector grows");
        }
    }

    fn push_message(&mut self, tag: u64, message: Self) {
        self.open(tag, message.len());
        let start = self.bytes.len();
        self.tensors.extend(message.tensors.into_iter().map(|(position, tensor)| (start + position, tensor)));
        self.bytes.extend(message.bytes);
        self.tensor_bytes += message.tensor_bytes;
    }

    pub fn push_elements(&mut self, tensor: &Tensor) {
        self.open(proto::Tensor::RAW, bytes_of(tensor));
        self.tensors.push((self.bytes.len(), tensor.clone()));
        self.tensor_bytes += bytes_of(tensor);
    }

    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let mut written = 0;
        for (position, tensor) in &self.tensors {
            file.write_all(&self.bytes[std::mem::replace(&mut written, *position)..*position])?;
            bprop_files::write_tensor(file, tensor)?;
        }
        file.write_all(&self.bytes[written..])
    }
}

pub fn bytes_of(tensor: &Tensor) -> usize {
    tensor.size() * tensor.dtype().size()
}

/// Takes the message of a tensor and its fields without the data, and adds to those.
type Change<'a> = &'a mut dyn FnMut(Bytes, &mut Fields) -> Result<()>;

/// The model with each of its tensors changed, in the order of the file. It is refused if it has too many parts.
pub fn rewrite(model: Bytes, change: Change<'_>) -> Result<Fields> {
    Rewriter { change, parts: 0 }.message(model, Kind::Model, 0)
}

struct Rewriter<'a> {
    change: Change<'a>,
    parts: usize,
}

impl Rewriter<'_> {
    fn message(&mut self, message: Bytes, kind: Kind, graphs: usize) -> Result<Fields> {
        let (graphs, mut rest, mut kept) = (graphs + usize::from(kind == Kind::Graph), &message[..], Fields::default());
        ensure!(graphs <= DEEPEST, Value, "its graphs nest more than {DEEPEST} deep");
        while !rest.is_empty() {
            let start = rest;
            let (tag, contents) = field(&mut rest)?;
            let inner = kind.of_field(tag).zip(contents);
            self.parts += usize::from(inner.is_some());
            ensure!(self.parts <= MOST_PARTS, Value, "it has more than {MOST_PARTS} nodes, attributes and names");
            match inner {
                _ if kind == Kind::Tensor && proto::Tensor::DATA.contains(&tag) => {}
                None | Some((Kind::Leaf, _)) => kept.bytes.extend(&start[..start.len() - rest.len()]),
                Some((kind, inner)) => kept.push_message(tag, self.message(message.slice_ref(inner), kind, graphs)?),
            }
        }
        if kind == Kind::Tensor {
            (self.change)(message, &mut kept)?;
        }
        Ok(kept)
    }
}

/// Takes one field off `bytes`, and gives its tag and, if it has a length, its contents.
fn field<'a>(bytes: &mut &'a [u8]) -> Result<(u64, Option<&'a [u8]>)> {
    let mut number = || prost::decode_length_delimiter(&mut *bytes).map_err(malformed);
    let key = number()?;
    let length = match key & 7 {
        _ if key < 8 => return Err(malformed("a field has no number")),
        0 => number().map(|_| 0)?,
        1 => 8,
        2 => number()?,
        5 => 4,
        _ => return Err(malformed("a field is of no known kind")),
    };
    let contents = bytes.split_off(..length).ok_or_else(|| malformed("it ends in the middle of a field"))?;
    Ok((key as u64 >> 3, (key & 7 == 2).then_some(contents)))
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    error!(Value, "not a whole ONNX model: {cause}")
}
