//! Forward passes that take and return whole arrays, whatever those are made of.

use super::{Binding, Bound, Grouped, Signature};
use crate::value::{Abstracts, Array};
use crate::{Abstract, Result, ensure, error};

/// What `fn handover` says of a call that computes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Handover {
    /// The result is the first input, and a compiled program leaves the call out.
    Input,
    /// The result is the first input, once the others are computed. No work is shared across the call.
    Fence,
    /// `array_kernel` hands on what the inputs hold, at next to no cost, so a fused group need not end for it.
    Parts,
}

type ArrayKernel = Box<dyn Fn(Grouped<'_, &Array>) -> Result<Vec<Array>> + Send + Sync>;

impl Binding {
    pub fn handover(signature: &Signature<'_>, handover: Handover) -> Result<Self> {
        let bound = match handover {
            Handover::Input => Bound::Alias,
            Handover::Fence => Bound::Fence,
            Handover::Parts => return Err(error!(General, "`Handover::Parts` needs `infer` and `array_kernel`")),
        };
        Ok(Self::new(signature.inputs.items[0].clone(), bound))
    }

    pub fn arrays(signature: &Signature<'_>, outputs: Vec<Abstract>, is_free: bool, kernel: ArrayKernel) -> Self {
        let (groups, metas) = (signature.inputs.groups.to_vec(), outputs.clone());
        let run = move |inputs: &[&Array]| {
            let results = kernel(Grouped { items: inputs, groups: &groups })?;
            let found = || results.iter().map(Array::meta);
            ensure!(found().eq(&metas), General, "`infer` gives {metas:?}, not {:?}", found().collect::<Vec<_>>());
            Ok(results.into_iter().collect())
        };
        let bound = if is_free { Bound::View(Box::new(run), Vec::new()) } else { Bound::Kernel(Box::new(run)) };
        Self::of(Abstracts::from(outputs), bound)
    }
}
