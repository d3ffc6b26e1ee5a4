//! Sparse tensors as values: how they are made, taken apart and summed. `bprop-ops` computes with them.

mod coo;
mod csr;
mod pattern;
mod rows;
mod update;

pub use coo::*;
pub use csr::*;
pub use pattern::*;
pub use rows::*;
pub use update::*;

use smallvec::smallvec;

use crate::kernel::Indices;
use crate::primitive::{Binding, Bound, InputGroup, Signature};
use crate::value::{Array, Part};
use crate::{Abstract, Result, SparseFormat, ensure};

/// A forward pass that only hands on what its inputs hold.
fn handing_on(output: Abstract, run: impl Fn(&[&Array]) -> Result<Array> + Send + Sync + 'static) -> Binding {
    Binding::new(output, Bound::View(Box::new(move |inputs| Ok(smallvec![run(inputs)?]))))
}

/// The only input, which must have this format.
fn sparse_input<'a>(signature: &Signature<'a>, format: SparseFormat) -> Result<&'a Abstract> {
    let x = &signature.inputs.group(0)[0];
    x.require_format("x", format).map(|()| x)
}

fn bind_part(signature: &Signature<'_>, format: SparseFormat, part: Part) -> Result<Binding> {
    Ok(handing_on(sparse_input(signature, format)?.part(part), move |inputs| inputs[0].part(part)))
}

fn bind_dense_shape(signature: &Signature<'_>, format: SparseFormat) -> Result<Binding> {
    let x = sparse_input(signature, format)?;
    let extents = Array::from_vec([x.rank()].into(), x.shape.iter().map(|&extent| extent as i64).collect())?;
    Ok(handing_on(extents.meta().clone(), move |_| Ok(extents.clone())))
}

/// The abstract of the sparse tensor whose parts are the inputs, which come in the reverse order of [`Part`].
fn assembled(signature: &Signature<'_>, format: SparseFormat, dense_shape: &[usize]) -> Result<Abstract> {
    let parts = [Part::Values, Part::Indices, Part::RowStarts];
    let mut inputs = signature.inputs.items.iter().zip(signature.names).rev();
    let values = &signature.inputs.items[inputs.len() - 1];
    let entries = signature.inputs.items[inputs.len() - 2].shape.first().copied().unwrap_or(0);
    let whole = Abstract::sparse(format, values.dtype, dense_shape, entries)?;
    (0..inputs.len() - 1).try_for_each(|input| signature.accepts::<Indices>(input))?;
    parts.into_iter().zip(&mut inputs).try_for_each(|(part, (given, input))| {
        given.require_dense(input.name)?;
        require_shape(input.name, given, &whole.part(part).shape)
    })?;
    Ok(whole)
}

fn require_shape(name: &str, given: &Abstract, shape: &[usize]) -> Result<()> {
    ensure!(given.shape == shape, Value, "`{name}` must have shape {shape:?}, not {:?}", given.shape);
    Ok(())
}

/// The forward pass of a constructor. `validate` sees the index inputs, in order.
fn bind_constructor(whole: Abstract, validate: impl Fn(&[Indices]) -> Result<()> + Send + Sync + 'static) -> Binding {
    super::effects::kernel(whole.clone(), move |inputs| {
        let (indices, values) = inputs.split_at(inputs.len() - 1);
        let indices = <Vec<Indices>>::read(indices)?;
        validate(&indices)?;
        let parts = [values[0].clone().into_ordinary()].into_iter();
        Ok(Array::sparse(whole.clone(), parts.chain(indices.into_iter().rev().map(Indices::into_array)).collect()))
    })
}

fn require_below(extent: usize, mut indices: impl Iterator<Item = i64>) -> Result<()> {
    let outside = indices.find(|&index| index < 0 || index as usize >= extent);
    outside
        .map_or(Ok(()), |index| Err(crate::error!(Value, "`indices` holds {index}, out of range for extent {extent}")))
}

/// Declares a primitive that reads one sparse tensor, with its forward pass and a sample.
macro_rules! accessor {
    ($(#[$attribute:meta])* $name:ident, $sample:expr, |$signature:ident| $bind:expr) => {
        $(#[$attribute])*
        pub struct $name;

        #[diagnostic::do_not_recommend]
        impl Forward for $name {
            fn bind(&self, $signature: Signature<'_>) -> Result<Binding> {
                $bind
            }

            fn sample_calls() -> Vec<Sample> {
                vec![Sample::new(Self, $sample)]
            }
        }
    };
}
use accessor;
