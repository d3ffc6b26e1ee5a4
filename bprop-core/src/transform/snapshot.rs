//! A function that is traced at one moment and used at another.

use super::outcome::{TracedFunction, parameters_like, unpacked};
use crate::ir::trace::{self, Known, Role};
use crate::ir::{Code, Flags, Kind};
use crate::{Node, Result, Tensor};

/// The graph of a function, which no later change to what the function captured can reach.
pub struct Snapshot {
    code: Code,
    results: Vec<Tensor>,
}

impl Snapshot {
    /// Traces `f` on tensors like `models`. Capturing a tensor that is traced or being differentiated is an error.
    pub fn new(f: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>, models: &[Tensor]) -> Result<Self> {
        let body = || f(&parameters_like(&models.to_vec()));
        let traced = TracedFunction::of("snapshot", Role::Program, Flags::default(), body)?;
        Ok(Self { code: traced.code, results: traced.result })
    }

    /// Tensors without data that are like the function's results.
    pub fn results(&self) -> &[Tensor] {
        &self.results
    }

    /// Calls the function in the rule or composition that is being expanded.
    pub fn emit(&self, arguments: &[Node]) -> Result<Vec<Node>> {
        let function = trace::push(Kind::Closure(self.code.clone()), [], Known::Anything)?;
        let arguments: Vec<Tensor> = arguments.iter().map(|node| node.value()).collect();
        Ok(unpacked(&trace::call(&function, &arguments)?, &self.results)?.into_iter().map(Node::new).collect())
    }
}
