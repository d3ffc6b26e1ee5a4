//! Safetensors files.

use std::collections::{BTreeMap, HashMap};
use std::convert::identity;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::draft::replace_file;
use crate::__bindings::{DTYPES, reserved, with_element};
use crate::message::{did_you_mean, within};
use crate::ndarray::IxDyn;
use crate::{Abstract, Element, Error, Operand, Result, Tensor, ensure, error};

/// The format's own limit on the length of a header.
const LONGEST_HEADER: u64 = 100_000_000;

/// How the format holds an element type.
trait Storable: Element + bytemuck::NoUninit {
    const FORMAT: Dtype;
    /// A type of that size for which any bytes will do.
    type Raw: bytemuck::Pod;

    fn from_raw(raw: Vec<Self::Raw>) -> Vec<Self>;
}

macro_rules! storable {
    ($($ty:ty: $format:ident, $raw:ty, $convert:expr;)*) => {$(
        impl Storable for $ty {
            const FORMAT: Dtype = Dtype::$format;
            type Raw = $raw;

            fn from_raw(raw: Vec<$raw>) -> Vec<Self> {
                $convert(raw)
            }
        }
    )*};
}

storable! {
    f32: F32, f32, identity;
    f64: F64, f64, identity;
    i32: I32, i32, identity;
    i64: I64, i64, identity;
    bool: BOOL, u8, |bytes: Vec<u8>| bytes.into_iter().map(|byte| byte != 0).collect();
}

/// Every tensor of a safetensors file, by name.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    let file = TensorFile::open(path.as_ref())?;
    file.header.offset_keys().into_iter().map(|key| file.read(&key).map(|tensor| (key, tensor))).collect()
}

/// Writes named tensors as a safetensors file, straight from their memory. If that fails, what was at `path` stays as
/// it was. A process that is killed meanwhile leaves a hidden draft beside it, which the next save to `path` removes.
///
/// ```
/// # use bprop::{prelude::*, train};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("line.safetensors");
/// train::save(&path, [("slope", &Tensor::scalar(2.0))])?;
/// assert_eq!(train::load(&path)?["slope"].item::<f64>()?, 2.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn save<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
) -> Result<()> {
    save_with_metadata(path, tensors, &[])
}

/// [`save`], with keys and values for the file's header. `transformers` looks for `("format", "pt")`.
pub fn save_with_metadata<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
    metadata: &[(&str, &str)],
) -> Result<()> {
    let (path, named) = (path.as_ref(), tensors.into_iter().map(|(name, tensor)| (name.as_ref().to_owned(), tensor)));
    write_file(path, named.collect(), metadata).map_err(|error| within(path.display(), error))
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
        let Some(dtype) = DTYPES.into_iter().find(|&dtype| with_element!(dtype, T => T::FORMAT) == info.dtype) else {
            let (name, dtype) = (&self.name, info.dtype.to_string().to_lowercase());
            return Err(error!(Type, "{name} holds `{key}` as {dtype}; convert it to f32, f64, i32, i64 or bool"));
        };
        Ok((Abstract::new(dtype, &info.shape), self.data_start + info.data_offsets.0 as u64))
    }

    /// The tensor `key`, which must have this dtype and shape.
    #[cfg(feature = "cli")]
    pub fn read_as(&self, key: &str, expected: &Abstract) -> Result<Tensor> {
        let (found, _) = self.meta(key)?;
        ensure!(found == *expected, Value, "the case says {expected}, but {} holds {found}", self.name);
        self.read(key)
    }

    fn read(&self, key: &str) -> Result<Tensor> {
        let (meta, start) = &self.meta(key)?;
        let (shape, start) = (meta.shape(), *start);
        // Zeros take no memory, and are refused if they exceed the limit for a tensor.
        Tensor::zeros(meta.dtype(), shape).meta().map_err(|error| within(format!("{}: `{key}`", self.name), error))?;
        with_element!(meta.dtype(), T => Ok(Tensor::from_vec(shape, T::from_raw(self.elements(start, meta)?))))
    }

    fn elements<T: bytemuck::Pod>(&self, start: u64, meta: &Abstract) -> Result<Vec<T>> {
        let (mut file, mut elements) = (&self.file, reserved(meta.size()).map_err(|error| within(&self.name, error))?);
        elements.resize(meta.size(), T::zeroed());
        let read =
            file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(bytemuck::cast_slice_mut(&mut elements)));
        read.map(|()| elements).map_err(|error| within(&self.name, error))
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

type WriteElements<'a> = Box<dyn Fn(&mut BufWriter<&File>) -> io::Result<()> + 'a>;

/// What writes the elements in row-major order.
fn streamed<T: Element + bytemuck::NoUninit>(tensor: &Tensor) -> Result<WriteElements<'_>> {
    let elements = tensor.as_ndarray::<T, IxDyn>()?;
    Ok(Box::new(move |file| match elements.as_slice() {
        Some(all) => file.write_all(bytemuck::cast_slice(all)),
        None => {
            let mut rows = elements.rows().into_iter();
            rows.try_for_each(|row| row.iter().try_for_each(|element| file.write_all(bytemuck::bytes_of(element))))
        }
    }))
}

fn stored(tensor: &Tensor) -> Result<(Dtype, WriteElements<'_>)> {
    with_element!(tensor.meta()?.dtype(), T => Ok((T::FORMAT, streamed::<T>(tensor)?)))
}

fn write_file(path: &Path, tensors: Vec<(String, &Tensor)>, metadata: &[(&str, &str)]) -> Result<()> {
    let mut entries = BTreeMap::new();
    for (name, tensor) in tensors {
        let (dtype, write) = stored(tensor).map_err(|error| within(format!("`{name}`"), error))?;
        ensure!(name != "__metadata__", Value, "the format reserves the name `{name}`");
        ensure!(!entries.contains_key(&name), Value, "two tensors are named `{name}`");
        entries.insert(name, (dtype, tensor.shape(), write));
    }
    // With the widest dtypes first, every tensor is aligned.
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|(_, (dtype, ..))| std::cmp::Reverse(*dtype));
    let (mut end, mut places, mut writers) = (0, Vec::new(), Vec::new());
    for (name, (dtype, shape, write)) in entries {
        let start = end;
        end += shape.size() * (dtype.bitsize() / 8);
        places.push((name, TensorInfo { dtype, shape: shape.to_vec(), data_offsets: (start, end) }));
        writers.push(write);
    }
    let header = header(places, metadata)?;
    let write = |file: &File| {
        let mut file = BufWriter::with_capacity(1 << 14, file);
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        writers.iter().try_for_each(|write| write(&mut file))?;
        file.flush()
    };
    replace_file(path, write).map_err(Error::caused_by)
}

fn header(places: Vec<(String, TensorInfo)>, metadata: &[(&str, &str)]) -> Result<Vec<u8>> {
    let pairs: HashMap<_, _> = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    ensure!(pairs.len() == metadata.len(), Value, "two entries of the metadata have the same key");
    let header = Metadata::new(Some(pairs).filter(|pairs| !pairs.is_empty()), places).map_err(Error::caused_by)?;
    let mut json = serde_json::to_vec(&header).map_err(Error::caused_by)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    ensure!(json.len() as u64 <= LONGEST_HEADER, Value, "a header of {} bytes exceeds the format's limit", json.len());
    Ok(json)
}
