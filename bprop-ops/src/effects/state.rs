//! State, output and ordering. Calls with effects run once each, in the order in which they are written.

use std::io::Write;

use bprop::kernel::arrays::{Array, contents_of};
use bprop::program::{io_monad, memory_monad};

use crate::prelude::*;

/// The present value of a parameter. The gradients of all its loads add up.
#[primitive(inputs(parameter), effects, row_sparse_dout)]
pub struct Load;

#[forward]
impl Load {
    fn infer(parameter: &Abstract) -> Result<Abstract> {
        contents_of(parameter)
    }

    fn array_kernel(parameter: &Array) -> Result<Array> {
        parameter.load()
    }

    fn tangent(_parameter: Node, tangent: Node) -> Node {
        tangent
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2]).to_parameter())]
    }
}

#[bprop("Load", native, fallback, complex)]
fn load(dout: Node) -> Grads {
    Grads { parameter: dout }
}

/// Stores `value` in a parameter of the same dtype and shape, and returns it. No gradient flows through a store.
#[primitive(inputs(parameter, value), no_grad(parameter, value), effects)]
pub struct Assign;

#[forward]
impl Assign {
    fn infer(parameter: &Abstract, value: &Abstract) -> Result<Abstract> {
        let held = contents_of(parameter)?;
        ensure!(value.shape() == held.shape(), Value, "cannot store {value} in a parameter of {held}");
        ensure!(*value == held, Type, "cannot store {value} in a parameter of {held}");
        Ok(held)
    }

    fn array_kernel(parameter: &Array, value: &Array) -> Result<Array> {
        parameter.store(value)
    }
}

/// A monad that is ordered after `monad` and each of `after`. Nothing flows back through it.
#[primitive(inputs(monad, after..), no_grad(monad), effects, sparse_inputs)]
pub struct UpdateState;

#[forward]
impl UpdateState {
    fn infer(monad: &Abstract, _after: &[Abstract]) -> Result<Abstract> {
        let is_monad = [memory_monad().meta()?, io_monad().meta()?].contains(monad);
        ensure!(is_monad, Type, "`monad` must be a monad, not {monad}");
        Ok(monad.clone())
    }

    fn array_kernel(monad: &Array, _after: &[&Array]) -> Array {
        monad.clone()
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (memory_monad(), Sample::floats([2])))]
    }
}

#[bprop("UpdateState", native, fallback)]
fn update_state(after: Vec<Node>) -> Grads {
    Grads { after: after.into_iter().map(Node::out_zeros).collect() }
}

/// Writes `x` to standard error, and returns it. The backward pass writes its gradient.
#[primitive(inputs(x), linear(x), effects, side_effect_backprop, sparse_inputs)]
pub struct Print {
    /// What the line starts with.
    pub label: String,
    /// If false, nothing is written.
    #[default(true)]
    pub enabled: bool,
}

#[forward]
impl Print {
    fn array_kernel(&self, x: &Array) -> Result<()> {
        if self.enabled {
            // A closed standard error must not fail the program, as it would with `eprintln!`.
            _ = writeln!(std::io::stderr(), "{}: {}", self.label, Tensor::from(x.clone()));
        }
        Ok(())
    }

    fn tangent(_x: Node, dx: Node) -> Node {
        dx
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { label: "x".into(), enabled: false }, Sample::floats([2]))]
    }
}

#[bprop("Print", complex)]
fn print(label: String, enabled: bool, dout: Node) -> Grads {
    Grads { x: Print { label: format!("gradient of {label}"), enabled }.call(dout) }
}
