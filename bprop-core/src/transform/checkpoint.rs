//! Trades time for memory.

use super::Outcome;
use super::outcome::{TracedFunction, as_one_call, parameters_like};
use crate::engine::eager::checkpointed;
use crate::ir::Flags;
use crate::operand::all_tensors;
use crate::operand::trace::{self, Known, Role};
use crate::{Result, Tree, ensure};

/// A function like `f`, of which a derivative saves only the inputs. The backward pass computes the rest again.
///
/// The gradients are those of `f`, for its argument and for what it captures. Eagerly, a call with effects runs once
/// and its result is saved. Inside [`jit`](crate::jit), differentiating a checkpoint that has effects is an error.
///
/// ```
/// # use bprop::{Tensor, checkpoint, grad};
/// let fourth_power = checkpoint(|x: &Tensor| (x * x) * (x * x));
/// assert_eq!(grad(fourth_power)(&Tensor::scalar(2.0))?.item::<f64>()?, 32.0);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn checkpoint<P: Tree, O: Outcome>(f: impl Fn(&P) -> O) -> impl Fn(&P) -> Result<O::Value> {
    move |arguments| {
        if !trace::is_active() {
            return checkpointed(|| as_one_call(|| f(arguments)));
        }
        let flags = Flags { recomputed: true, ..Flags::default() };
        let function = TracedFunction::of("checkpoint", Role::Nested, flags, || f(&parameters_like(arguments)))?;
        // Such a function could hide an effect.
        let is_function = |captured: &crate::Tensor| matches!(captured.known(), Known::Anything);
        ensure!(
            !function.captured.iter().any(is_function),
            General,
            "a checkpoint captures a pullback or a graph function; make that inside it"
        );
        function.call(&all_tensors(arguments))
    }
}
