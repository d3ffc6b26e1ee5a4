//! The conversion between a narrow dtype and the one in which it is computed.

use std::slice;

use half::{bf16, f16};

use crate::operand::Forward;
use crate::primitive::{Binding, MAX_OPERANDS, Packing, Signature, TileLoop, tile_loop};
use crate::value::Half;
use crate::{DType, Node, Operand, Primitive, Result, Tensor, bprop, error, primitive};

/// `x` in a dtype that differs from its own at most by being its narrow or its wide form.
pub(super) fn reformatted(x: &Tensor, dtype: DType, is_exact: bool) -> Result<Tensor> {
    if x.known_dtype() == Some(dtype) {
        Ok(x.clone())
    } else {
        Reformat { dtype, is_exact }.call::<Tensor>(x).checked()
    }
}

/// `x`, widened or narrowed.
#[primitive(inputs(x), linear(x), methods())]
struct Reformat {
    dtype: DType,
    /// Whether a plan must not keep a value wide between two such calls.
    #[default(false)]
    is_exact: bool,
}

#[diagnostic::do_not_recommend]
impl Forward for Reformat {
    const ELEMENTWISE: bool = true;

    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let (from, to) = (signature.inputs.items[0].dtype, self.dtype);
        let tiles: Box<dyn TileLoop> = match (from, to) {
            (DType::F16, DType::F32) => Box::new(Slices(<f16 as Half>::widen)),
            (DType::BF16, DType::F32) => Box::new(Slices(<bf16 as Half>::widen)),
            (DType::F32, DType::F16) => Box::new(Slices(<f16 as Half>::round)),
            (DType::F32, DType::BF16) => Box::new(Slices(<bf16 as Half>::round)),
            (DType::U8, DType::I32) => tile_loop(|(x,): (u8,)| i32::from(x)),
            (DType::I8, DType::I32) => tile_loop(|(x,): (i8,)| i32::from(x)),
            // Both wrap around to the same bits.
            (DType::I32, DType::U8 | DType::I8) => tile_loop(|(x,): (i32,)| x as u8),
            _ => return Err(error!(Type, "{to} is no other form of {from}")),
        };
        let (packing, label) =
            if to.is_storage() { (Packing::Packs, "Narrow") } else { (Packing::Unpacks(0), "Widen") };
        let packing = (!self.is_exact && to.is_float()).then_some(packing);
        Ok(Binding { packing, ..Binding::mapping(&signature, &[from], &[to], tiles)?.labelled(label) })
    }
}

#[bprop("Reformat")]
fn reformat(x: Node, is_exact: bool, dout: Node) -> Grads {
    Grads { x: Reformat { dtype: x.dtype(), is_exact }.call(dout) }
}

/// A loop that a function of whole slices makes.
struct Slices<A, B>(fn(&[A], &mut [B]));

impl<A, B> TileLoop for Slices<A, B> {
    unsafe fn run(&self, table: &[*mut u8], slots: &[u32; MAX_OPERANDS], count: usize) {
        let [from, to] = [0, 1].map(|operand| table[slots[operand] as usize]);
        // SAFETY: the caller vouches for the tiles, and any bits are a float.
        unsafe { self.0(slice::from_raw_parts(from.cast(), count), slice::from_raw_parts_mut(to.cast(), count)) }
    }
}
