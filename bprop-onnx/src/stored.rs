//! The tensors of a file, and those that it keeps in other files.

use std::collections::HashMap;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bprop::{Abstract, DType, Error, Result, Shape, Tensor, ensure, error};
use bprop_files::{neighbour, open_regular, read_tensor};

use crate::{proto, within};

/// The most axes of a tensor. Some work grows with their square.
pub const HIGHEST_RANK: usize = 64;
/// How many times over an external file may be read. Tied weights may share their data.
const MOST_SHARERS: u64 = 4;

/// The dtypes of the format by their numbers, under our names for those that we have.
const DTYPES: [&str; 17] = [
    "undefined",
    "f32",
    "u8",
    "i8",
    "u16",
    "i16",
    "i32",
    "i64",
    "string",
    "bool",
    "f16",
    "f64",
    "u32",
    "u64",
    "complex64",
    "complex128",
    "bf16",
];

pub fn dtype(number: i64) -> Result<DType> {
    let name = usize::try_from(number).ok().and_then(|number| DTYPES.get(number).copied());
    let found = bprop::__bindings::DTYPES.into_iter().find(|dtype| Some(dtype.name()) == name);
    found.ok_or_else(|| error!(Type, "the dtype {} is not supported", name.map_or(number.to_string(), str::to_owned)))
}

/// Reads the tensors of the model at `path`, or of one that is not a file.
pub fn read_all(tensors: Vec<proto::Tensor>, path: Option<&Path>) -> Result<Vec<Tensor>> {
    let mut reader = Reader { path, bytes_read: HashMap::new() };
    let read = |tensor: proto::Tensor| {
        reader.read(&tensor).map_err(|error| within(format_args!("tensor `{}`", tensor.name), error))
    };
    tensors.into_iter().map(read).collect()
}

struct Reader<'a> {
    path: Option<&'a Path>,
    bytes_read: HashMap<PathBuf, u64>,
}

impl Reader<'_> {
    fn read(&mut self, tensor: &proto::Tensor) -> Result<Tensor> {
        ensure!(tensor.shape.len() <= HIGHEST_RANK, Value, "it has more than {HIGHEST_RANK} axes");
        let shape: Option<Shape> = tensor.shape.iter().map(|&extent| usize::try_from(extent).ok()).collect();
        let shape = shape.ok_or_else(|| error!(Value, "its shape {:?} is negative", tensor.shape))?;
        let meta = Abstract::new(dtype(tensor.dtype.into())?, shape);
        if tensor.is_external {
            let entry = |key| tensor.external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
            let name = entry("location").ok_or_else(|| error!(Value, "its external data has no location"))?;
            let read = self.external(&meta, name, [entry("offset"), entry("length")]);
            return read.map_err(|error| within(format_args!("its external data `{name}`"), error));
        }
        let narrowed: Vec<u8>;
        let mut bytes: &[u8] = match meta.dtype() {
            _ if !tensor.raw.is_empty() => &tensor.raw,
            DType::F32 => bytemuck::cast_slice(&tensor.floats),
            DType::F64 => bytemuck::cast_slice(&tensor.doubles),
            DType::I64 => bytemuck::cast_slice(&tensor.longs),
            dtype => {
                let low_bytes = |word: &i32| word.to_le_bytes().into_iter().take(dtype.size());
                narrowed = tensor.words.iter().flat_map(low_bytes).collect();
                &narrowed
            }
        };
        require_length(&meta, bytes.len() as u64)?;
        read_tensor(&mut bytes, &meta)
    }

    fn external(&mut self, meta: &Abstract, name: &str, span: [Option<&str>; 2]) -> Result<Tensor> {
        let model = self.path.ok_or_else(|| error!(Value, "bytes have no folder; load the model by its path"))?;
        let path = neighbour(model, name)?;
        let (mut file, present) = open_regular(&path)?;
        let number = |text: &str| text.parse::<u64>().map_err(|_| error!(Value, "`{text}` is no number of bytes"));
        let offset = span[0].map_or(Ok(0), number)?;
        let length = span[1].map_or(Ok(length_of(meta)), number)?;
        require_length(meta, length)?;
        let fits = offset.saturating_add(length) <= present;
        ensure!(fits, Value, "it has {present} bytes, and {length} are to be read from {offset} on");
        let total = self.bytes_read.entry(path).or_default();
        *total += length;
        ensure!(*total / MOST_SHARERS <= present, Value, "it would be read more than {MOST_SHARERS} times over");
        file.seek(SeekFrom::Start(offset)).map_err(Error::caused_by)?;
        read_tensor(&mut file, meta)
    }
}

fn length_of(meta: &Abstract) -> u64 {
    meta.size().saturating_mul(meta.dtype().size()) as u64
}

fn require_length(meta: &Abstract, length: u64) -> Result<()> {
    ensure!(length == length_of(meta), Value, "it is {meta}, but has {length} bytes");
    Ok(())
}
