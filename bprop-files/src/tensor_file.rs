//! Safetensors files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use bprop::__bindings::{DTYPES, array_of, did_you_mean, reserved, write_bytes};
use bprop::kernel::arrays::{Array, require_dense};
use bprop::{Abstract, DType, Error, Operand, Result, Tensor, ensure, error};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::{read_tensor, replace_file, shards, within};

/// The format's own limit on the length of a header.
pub(super) const LONGEST_HEADER: u64 = 100_000_000;

/// The format's name for a dtype. It has none for `c128`.
fn format_of(dtype: DType) -> Option<Dtype> {
    Some(match dtype {
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::Bool => Dtype::BOOL,
        DType::C64 => Dtype::C64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::U8 => Dtype::U8,
        DType::I8 => Dtype::I8,
        _ => return None,
    })
}

/// Every tensor of a file by name, or of the shards that an index lists.
pub fn load_tensors(path: &Path) -> Result<BTreeMap<String, Tensor>> {
    match TensorFile::open(path) {
        Ok(file) => file.header.offset_keys().into_iter().map(|key| file.read(&key).map(|one| (key, one))).collect(),
        Err(_) if path.is_file() && path.extension().is_some_and(|extension| extension == "json") => {
            shards::load(path).map_err(|error| within(path.display(), error))
        }
        Err(error) => Err(error),
    }
}

/// Replaces a file by one of these tensors, with `metadata` in its header.
pub fn save_tensors(path: &Path, tensors: Vec<(String, &Tensor)>, metadata: &[(&str, &str)]) -> Result<()> {
    write_file(path, tensors, metadata).map_err(|error| within(path.display(), error))
}

/// An open file. Each tensor is read straight into its own buffer, so the data is never in memory twice.
pub struct TensorFile {
    name: String,
    file: File,
    header: Metadata,
    data_start: u64,
}

impl TensorFile {
    /// Reads and checks the header.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| within(&name, error))?;
        let (header, data_start) =
            read_header(&file).map_err(|error| within(&name, within("not a whole safetensors file", error)))?;
        Ok(Self { name, file, header, data_start })
    }

    fn meta(&self, key: &str) -> Result<(Abstract, u64)> {
        let Some(info) = self.header.info(key) else {
            let hint = did_you_mean(key, self.header.offset_keys().iter().map(String::as_str));
            return Err(error!(Value, "{} has no tensor of that name{hint}", self.name));
        };
        let Some(dtype) = DTYPES.into_iter().find(|&dtype| format_of(dtype) == Some(info.dtype)) else {
            let (name, dtype) = (&self.name, info.dtype.to_string().to_lowercase());
            return Err(error!(
                Type,
                "{name} holds `{key}` as {dtype}; convert it to a dtype that bprop has, such as f32 or i64"
            ));
        };
        Ok((Abstract::new(dtype, &info.shape), self.data_start + info.data_offsets.0 as u64))
    }

    /// The tensor `key`, which must have this dtype and shape.
    pub fn read_as(&self, key: &str, expected: &Abstract) -> Result<Tensor> {
        let (found, _) = self.meta(key)?;
        ensure!(found == *expected, Value, "the case says {expected}, but {} holds {found}", self.name);
        self.read(key)
    }

    pub(super) fn read(&self, key: &str) -> Result<Tensor> {
        let (meta, start) = &self.meta(key)?;
        let shape = meta.shape();
        // Zeros take no memory, and are refused if they exceed the limit for a tensor.
        Tensor::zeros(meta.dtype(), shape).meta().map_err(|error| within(format!("{}: `{key}`", self.name), error))?;
        let mut file = &self.file;
        let read = file.seek(SeekFrom::Start(*start)).map_err(Error::caused_by);
        read.and_then(|_| read_tensor(&mut file, meta)).map_err(|error| within(&self.name, error))
    }
}

/// The header, and where the data starts.
fn read_header(mut file: &File) -> Result<(Metadata, u64)> {
    let status = file.metadata().map_err(Error::caused_by)?;
    ensure!(status.is_file(), Value, "it is not a regular file");
    let (length, mut prefix) = (status.len(), [0; 8]);
    ensure!(length >= 8, Value, "it has only {length} bytes");
    file.read_exact(&mut prefix).map_err(Error::caused_by)?;
    let header_length = u64::from_le_bytes(prefix);
    let fits = header_length <= LONGEST_HEADER.min(length - 8);
    ensure!(fits, Value, "it has {length} bytes, and gives its header's length as {header_length}");
    let mut json = reserved(header_length as usize)?;
    json.resize(header_length as usize, 0);
    file.read_exact(&mut json).map_err(Error::caused_by)?;
    let header: Metadata = serde_json::from_slice(&json).map_err(|error| within("its header", error))?;
    let (described, present) = (header.data_len() as u64, length - 8 - header_length);
    ensure!(described == present, Value, "its header describes {described} bytes of data, and {present} follow");
    Ok((header, 8 + header_length))
}

/// The format's name for a tensor's dtype, and its data.
fn stored(tensor: &Tensor) -> Result<(Dtype, Array)> {
    let (array, dtype) = (array_of(tensor)?, tensor.dtype());
    require_dense("this value", array.meta())?;
    Ok((
        format_of(dtype)
            .ok_or_else(|| error!(Type, "safetensors cannot hold {dtype}; save its parts, or cast it to c64"))?,
        array,
    ))
}

fn write_file(path: &Path, tensors: Vec<(String, &Tensor)>, metadata: &[(&str, &str)]) -> Result<()> {
    let mut entries = BTreeMap::new();
    for (name, tensor) in tensors {
        let (dtype, array) = stored(tensor).map_err(|error| within(format!("`{name}`"), error))?;
        ensure!(name != "__metadata__", Value, "the format reserves the name `{name}`");
        ensure!(!entries.contains_key(&name), Value, "two tensors are named `{name}`");
        entries.insert(name, (dtype, tensor.shape(), array));
    }
    // With the widest dtypes first, every tensor is aligned.
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|(_, (dtype, ..))| std::cmp::Reverse((dtype.bitsize(), *dtype)));
    let (mut end, mut places, mut arrays) = (0, Vec::new(), Vec::new());
    for (name, (dtype, shape, array)) in entries {
        let start = end;
        end += shape.size() * (dtype.bitsize() / 8);
        places.push((name, TensorInfo { dtype, shape: shape.to_vec(), data_offsets: (start, end) }));
        arrays.push(array);
    }
    let header = header(places, metadata)?;
    let write = |file: &File| {
        let mut file = BufWriter::with_capacity(1 << 14, file);
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        arrays.iter().try_for_each(|array| write_bytes(array, &mut file))?;
        file.flush()
    };
    replace_file(path, write).map_err(Error::caused_by)
}

fn header(places: Vec<(String, TensorInfo)>, metadata: &[(&str, &str)]) -> Result<Vec<u8>> {
    let pairs: BTreeMap<_, _> = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    ensure!(pairs.len() == metadata.len(), Value, "two entries of the metadata have the same key");
    let header =
        Metadata::new((!pairs.is_empty()).then(|| pairs.into_iter().collect()), places).map_err(Error::caused_by)?;
    let mut json = serde_json::to_vec(&header).map_err(Error::caused_by)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    ensure!(json.len() as u64 <= LONGEST_HEADER, Value, "a header of {} bytes exceeds the format's limit", json.len());
    Ok(json)
}
