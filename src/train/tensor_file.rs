//! Safetensors files.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};

use crate::message::{did_you_mean, within};
use crate::ndarray::IxDyn;
use crate::{Abstract, DType, Element, Error, Operand, Result, Tensor, ensure, error};

/// The format's own limit on the length of a header.
const LONGEST_HEADER: u64 = 100_000_000;

/// Every tensor of a safetensors file, by name.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    let file = TensorFile::open(path.as_ref())?;
    file.header.offset_keys().into_iter().map(|key| file.read(&key).map(|tensor| (key, tensor))).collect()
}

/// Writes named tensors as a safetensors file. If that fails, what was at `path` stays as it was.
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
    let (path, named) = (path.as_ref(), tensors.into_iter().map(|(name, tensor)| (name.as_ref().to_owned(), tensor)));
    let bytes = serialized(&named.collect::<Vec<_>>()).map_err(|error| within(path.display(), error))?;
    replace_file(path, &bytes).map_err(|error| within(path.display(), error))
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
        let dtype = match info.dtype {
            Dtype::F32 => DType::F32,
            Dtype::F64 => DType::F64,
            Dtype::I32 => DType::I32,
            Dtype::I64 => DType::I64,
            Dtype::BOOL => DType::Bool,
            other => {
                let (name, dtype) = (&self.name, other.to_string().to_lowercase());
                return Err(error!(Type, "{name} holds `{key}` as {dtype}; convert it to f32, f64, i32, i64 or bool"));
            }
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
        match meta.dtype() {
            DType::F32 => Ok(Tensor::from_vec(shape, self.elements::<f32>(start, meta)?)),
            DType::F64 => Ok(Tensor::from_vec(shape, self.elements::<f64>(start, meta)?)),
            DType::I32 => Ok(Tensor::from_vec(shape, self.elements::<i32>(start, meta)?)),
            DType::I64 => Ok(Tensor::from_vec(shape, self.elements::<i64>(start, meta)?)),
            _ => Ok(Tensor::from_vec(shape, self.elements::<u8>(start, meta)?.into_iter().map(|b| b != 0).collect())),
        }
    }

    fn elements<T: bytemuck::Pod>(&self, start: u64, meta: &Abstract) -> Result<Vec<T>> {
        let (mut file, mut elements) = (&self.file, Vec::new());
        elements.try_reserve_exact(meta.size()).map_err(|error| within(meta, error))?;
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
    let mut json = vec![0; header_length as usize];
    file.read_exact(&mut json).map_err(Error::caused_by)?;
    let header: Metadata = serde_json::from_slice(&json).map_err(|error| within("its header", error))?;
    let (described, present) = (header.data_len() as u64, length - 8 - header_length);
    ensure!(described == present, Value, "its header describes {described} bytes of data, and {present} follow");
    Ok((header, 8 + header_length))
}

/// The elements in row-major order, copied only if they are not in that order already.
fn bytes<T: Element + bytemuck::NoUninit>(tensor: &Tensor) -> Result<Cow<'_, [u8]>> {
    Ok(match tensor.as_ndarray::<T, IxDyn>()?.to_slice() {
        Some(elements) => bytemuck::cast_slice(elements).into(),
        None => bytemuck::cast_slice(&tensor.to_vec::<T>()?).to_vec().into(),
    })
}

fn stored(tensor: &Tensor) -> Result<(Dtype, Cow<'_, [u8]>)> {
    Ok(match tensor.meta()?.dtype() {
        DType::F32 => (Dtype::F32, bytes::<f32>(tensor)?),
        DType::F64 => (Dtype::F64, bytes::<f64>(tensor)?),
        DType::I32 => (Dtype::I32, bytes::<i32>(tensor)?),
        DType::I64 => (Dtype::I64, bytes::<i64>(tensor)?),
        DType::Bool => (Dtype::BOOL, bytes::<bool>(tensor)?),
        other => return Err(error!(Type, "a safetensors file cannot hold {other}")),
    })
}

fn serialized(tensors: &[(String, &Tensor)]) -> Result<Vec<u8>> {
    let data = tensors.iter().map(|(name, tensor)| stored(tensor).map_err(|error| within(format!("`{name}`"), error)));
    let (data, mut views) = (data.collect::<Result<Vec<_>>>()?, BTreeMap::new());
    for ((name, tensor), (dtype, bytes)) in tensors.iter().zip(&data) {
        ensure!(name != "__metadata__", Value, "the format reserves the name `{name}`");
        let view = TensorView::new(*dtype, tensor.shape().to_vec(), bytes).map_err(Error::caused_by)?;
        ensure!(views.insert(name, view).is_none(), Value, "two tensors are named `{name}`");
    }
    safetensors::serialize(views, None).map_err(Error::caused_by)
}

/// Replaces a file in one step, so that a failure leaves what was there.
fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|status| !status.is_file()) {
        // A device or a pipe must not be replaced.
        return fs::write(path, bytes);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let create = |path: &Path| fs::File::create_new(path);
    let mut draft = tempfile::Builder::new().make_in(target.parent().unwrap_or(&target), create)?;
    if let Some(status) = existing {
        draft.as_file().set_permissions(status.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&target).map(drop).map_err(|failure| failure.error)
}
