//! A call in candle's graph.
//!
//! A custom op of candle's has at most three inputs and one output. So the inputs that need gradients are joined into
//! one vector, and the float outputs are cut from another. The backward pass is a call again, with its own derivatives.

use std::sync::{Arc, Mutex, PoisonError};

use bprop::__bindings::yield_cores;
use bprop::{Abstract, Operand};
use candle_core::{CpuStorage, CustomOp1, DType, Layout, Result, Shape, Tensor, bail};

use crate::convert::{failure, from_candle, to_candle};
use crate::program::{Program, pick};

struct Call {
    program: Arc<Program>,
    inputs: Vec<Tensor>,
    needs: Vec<usize>,
    /// The float outputs, joined, until candle has asked for them.
    result: Mutex<Option<Tensor>>,
    /// The dtype and shape of each of those.
    parts: Vec<(DType, Shape)>,
}

/// Runs the program that `find` gives for the dtypes and shapes of the inputs.
pub fn call(
    inputs: Vec<Tensor>,
    find: impl FnOnce(Vec<Abstract>) -> bprop::Result<Arc<Program>>,
) -> Result<Vec<Tensor>> {
    let data = inputs.iter().map(from_candle).collect::<Result<Vec<_>>>()?;
    let program = data.iter().map(Operand::meta).collect::<bprop::Result<_>>().and_then(find).map_err(failure)?;
    let outputs = program.function.run(&data).map_err(failure).and_then(|all| all.iter().map(to_candle).collect());
    yield_cores();
    let mut outputs: Vec<Tensor> = outputs?;

    let needs_gradient = |input: &Tensor| input.dtype().is_float() && input.track_op();
    let needs: Vec<usize> = (0..inputs.len()).filter(|&at| needs_gradient(&inputs[at])).collect();
    let floats = program.floats();
    if needs.is_empty() || floats.is_empty() {
        return Ok(outputs);
    }
    let (variables, results) = (joined(&pick(&inputs, &needs))?, pick(&outputs, &floats));
    let parts: Vec<_> = results.iter().map(|result| (result.dtype(), result.shape().clone())).collect();
    let result = Mutex::new(Some(joined(&results)?));
    let recorded = variables.apply_op1(Call { program, inputs, needs, result, parts: parts.clone() })?;
    floats.into_iter().zip(cut(&recorded, &parts)?).for_each(|(at, part)| outputs[at] = part);
    Ok(outputs)
}

impl CustomOp1 for Call {
    fn name(&self) -> &'static str {
        "bprop"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        let Some(result) = self.result.lock().unwrap_or_else(PoisonError::into_inner).take() else {
            bail!("a call of a bprop function is applied only once")
        };
        let storage = match result.dtype() {
            DType::F32 => CpuStorage::F32(result.to_vec1()?),
            _ => CpuStorage::F64(result.to_vec1()?),
        };
        Ok((storage, result.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, dout: &Tensor) -> Result<Option<Tensor>> {
        let arguments = [self.inputs.clone(), cut(dout, &self.parts)?].concat();
        joined(&call(arguments, |_| self.program.pullback(&self.needs))?).map(Some)
    }
}

/// Float tensors as one vector, in `f32` or `f64`, whichever holds them all.
fn joined(parts: &[Tensor]) -> Result<Tensor> {
    let dtype = if parts.iter().any(|part| part.dtype() == DType::F64) { DType::F64 } else { DType::F32 };
    let flat = parts.iter().map(|part| part.flatten_all()?.to_dtype(dtype)).collect::<Result<Vec<_>>>()?;
    Tensor::cat(&flat, 0)
}

fn cut(vector: &Tensor, parts: &[(DType, Shape)]) -> Result<Vec<Tensor>> {
    let mut end = 0;
    let next = |(dtype, shape): &(DType, Shape)| {
        end += shape.elem_count();
        vector.narrow(0, end - shape.elem_count(), shape.elem_count())?.to_dtype(*dtype)?.reshape(shape)
    };
    parts.iter().map(next).collect()
}
