//! Safetensors files.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};

use super::element::with_element;
use super::{did_you_mean, within};
use crate::ndarray::IxDyn;
use crate::{Abstract, DType, Error, Operand, Result, Tensor, ensure, error};

/// The format's own limit on the length of a header.
const LONGEST_HEADER: u64 = 100_000_000;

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

    /// The tensor `key`, which must have this dtype and shape.
    pub(super) fn read(&self, key: &str, meta: &Abstract) -> Result<Tensor> {
        let Some(info) = self.header.info(key) else {
            let hint = did_you_mean(key, self.header.offset_keys().iter().map(String::as_str));
            return Err(error!(Value, "{} has no tensor of that name{hint}", self.name));
        };
        if info.dtype != stored_dtype(meta.dtype())? || info.shape != **meta.shape() {
            let found = format!("{}{:?}", info.dtype, info.shape).to_lowercase();
            return Err(error!(Value, "the case says {meta}, but {} holds {found}", self.name));
        }
        let (start, shape) = (self.data_start + info.data_offsets.0 as u64, meta.shape());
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

fn stored_dtype(dtype: DType) -> Result<Dtype> {
    Ok(match dtype {
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::Bool => Dtype::BOOL,
        other => return Err(error!(Type, "a safetensors file cannot hold {other}")),
    })
}

/// The elements in row-major order, copied only if they are not in that order already.
fn bytes(tensor: &Tensor) -> Result<Cow<'_, [u8]>> {
    with_element!(tensor.meta()?.dtype(), T => Ok(match tensor.as_ndarray::<T, IxDyn>()?.to_slice() {
        Some(elements) => bytemuck::cast_slice(elements).into(),
        None => bytemuck::cast_slice(&tensor.to_vec::<T>()?).to_vec().into(),
    }))
}

/// The bytes of a file that holds these tensors.
pub fn to_safetensors(tensors: &[(String, &Tensor)]) -> Result<Vec<u8>> {
    let data = tensors.iter().map(|(_, tensor)| bytes(tensor)).collect::<Result<Vec<_>>>()?;
    let mut views = Vec::new();
    for ((name, tensor), data) in tensors.iter().zip(&data) {
        let meta = tensor.meta()?;
        let view = TensorView::new(stored_dtype(meta.dtype())?, meta.shape().to_vec(), data);
        views.push((name, view.map_err(Error::caused_by)?));
    }
    safetensors::serialize(views, None).map_err(Error::caused_by)
}
