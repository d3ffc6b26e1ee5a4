//! Tensors and errors, from one library to the other. Both directions copy.

use bprop::v2::half::{bf16, f16};
use bprop::{DType, Operand, Tensor, error};
use candle_core::{self as candle, Device, Result};

pub fn failure(error: bprop::Error) -> candle::Error {
    candle::Error::WrappedContext { context: error.to_string(), wrapped: Box::new(error) }
}

pub fn from_candle(tensor: &candle::Tensor) -> Result<Tensor> {
    if !tensor.device().is_cpu() {
        return Err(failure(error!(
            Value,
            "a tensor is on {:?}, and bprop runs on the CPU",
            tensor.device().location()
        )));
    }
    let (shape, flat) = (tensor.dims(), tensor.detach().flatten_all()?);
    Ok(match tensor.dtype() {
        candle::DType::F32 => Tensor::from_vec(shape, flat.to_vec1::<f32>()?),
        candle::DType::F64 => Tensor::from_vec(shape, flat.to_vec1::<f64>()?),
        candle::DType::F16 => Tensor::from_vec(shape, flat.to_vec1::<f16>()?),
        candle::DType::BF16 => Tensor::from_vec(shape, flat.to_vec1::<bf16>()?),
        candle::DType::I32 => Tensor::from_vec(shape, flat.to_vec1::<i32>()?),
        dtype if dtype.is_int() => Tensor::from_vec(shape, flat.to_dtype(candle::DType::I64)?.to_vec1::<i64>()?),
        dtype => {
            return Err(failure(error!(
                Type,
                "the dtype {} is not supported; use f16, bf16, f32 or f64",
                dtype.as_str()
            )));
        }
    })
}

pub fn to_candle(tensor: &Tensor) -> Result<candle::Tensor> {
    fn made<T: candle::WithDType>(elements: bprop::Result<Vec<T>>, like: &Tensor) -> Result<candle::Tensor> {
        candle::Tensor::from_vec(elements.map_err(failure)?, &like.shape()[..], &Device::Cpu)
    }
    match tensor.meta().map_err(failure)?.dtype() {
        DType::F32 => made(tensor.to_vec::<f32>(), tensor),
        DType::F64 => made(tensor.to_vec::<f64>(), tensor),
        DType::F16 => made(tensor.to_vec::<f16>(), tensor),
        DType::BF16 => made(tensor.to_vec::<bf16>(), tensor),
        DType::U8 => made(tensor.to_vec::<u8>(), tensor),
        DType::I32 => made(tensor.to_vec::<i32>(), tensor),
        DType::I64 => made(tensor.to_vec::<i64>(), tensor),
        DType::Bool => made(tensor.to_vec::<bool>().map(|all| all.into_iter().map(u8::from).collect()), tensor),
        dtype => Err(failure(error!(Type, "candle has no dtype for {dtype}"))),
    }
}
