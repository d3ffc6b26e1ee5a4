//! State, output and ordering. Calls with effects run once each, in the order in which they are written.

use std::io::Write;

use smallvec::smallvec;

use crate::engine::graph::check_gradient;
use crate::operand::Forward;
use crate::operand::memory_monad;
use crate::primitive::{Binding, Bound, Grouped, Signature};
use crate::value::{Array, Layout};
use crate::{Abstract, Node, Primitive, Result, Sample, Tensor, bprop, ensure, primitive};

pub(super) fn kernel(output: Abstract, run: impl Fn(&[&Array]) -> Result<Array> + Send + Sync + 'static) -> Binding {
    Binding::new(output, Bound::Kernel(Box::new(move |inputs| Ok(smallvec![run(inputs)?]))))
}

/// The abstract of what the first input, a parameter, holds.
pub(super) fn contents(signature: &Signature<'_>) -> Result<Abstract> {
    let parameter = &signature.inputs.group(0)[0];
    ensure!(
        parameter.layout == Layout::Parameter,
        Type,
        "takes a parameter, not {parameter}; make one with `to_parameter`"
    );
    Ok(parameter.gradient())
}

/// The present value of a parameter. The gradients of all its loads add up.
#[primitive(inputs(parameter), effects, row_sparse_dout)]
pub struct Load;

#[diagnostic::do_not_recommend]
impl Forward for Load {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        Ok(kernel(contents(&signature)?, |inputs| inputs[0].access(None)))
    }

    fn tangent_rule(&self, _: Grouped<'_, Node>, tangents: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        Some(Ok(tangents.get(0)))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self, Sample::floats([2]).to_parameter())]
    }
}

#[bprop("Load", native, fallback)]
fn load(dout: Node) -> Grads {
    Grads { parameter: dout }
}

/// Stores `value` in a parameter of the same dtype and shape, and returns it. No gradient flows through a store.
#[primitive(inputs(parameter, value), no_grad(parameter, value), effects)]
pub struct Assign;

#[diagnostic::do_not_recommend]
impl Forward for Assign {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let (held, value) = (contents(&signature)?, &signature.inputs.group(1)[0]);
        let mismatch = |cause: crate::Error| {
            crate::Error::new(cause.kind(), format_args!("cannot store {value} in a parameter of {held}"))
        };
        check_gradient(value, &held).map_err(mismatch)?;
        Ok(kernel(held, |inputs| inputs[0].access(Some(inputs[1]))))
    }
}

/// A monad that is ordered after `monad` and each of `after`. Nothing flows back through it.
#[primitive(inputs(monad, after..), no_grad(monad), effects, sparse_inputs)]
pub struct UpdateState;

#[diagnostic::do_not_recommend]
impl Forward for UpdateState {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let monad = &signature.inputs.group(0)[0];
        ensure!(monad.is_monad(), Type, "`monad` must be a monad, not {monad}");
        Ok(kernel(monad.clone(), |inputs| Ok(inputs[0].clone())))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self, (memory_monad(), Sample::floats([2])))]
    }
}

#[bprop("UpdateState", native, fallback)]
fn update_state(after: Vec<Node>) -> Grads {
    Grads { after: after.into_iter().map(Node::out_zeros).collect() }
}

/// `x`, once each of `after` has been computed. Those get no gradient.
#[primitive(inputs(x, after..), no_grad(after), linear(x), sparse_inputs)]
pub struct Depend;

#[diagnostic::do_not_recommend]
impl Forward for Depend {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        Ok(Binding::new(signature.inputs.group(0)[0].clone(), Bound::Fence))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2]), Sample::floats([3])))]
    }
}

#[bprop("Depend", native, fallback)]
fn depend(dout: Node) -> Grads {
    Grads { x: dout }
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

#[diagnostic::do_not_recommend]
impl Forward for Print {
    fn bind(&self, signature: Signature<'_>) -> Result<Binding> {
        let Self { label, enabled } = self.clone();
        Ok(kernel(signature.inputs.group(0)[0].clone(), move |inputs| {
            if enabled {
                // A closed standard error must not fail the program, as it would with `eprintln!`.
                _ = writeln!(std::io::stderr(), "{label}: {}", Tensor::from_concrete(inputs[0].clone()));
            }
            Ok(inputs[0].clone())
        }))
    }

    fn tangent_rule(&self, _: Grouped<'_, Node>, tangents: Grouped<'_, Node>) -> Option<Result<Vec<Node>>> {
        Some(Ok(tangents.get(0)))
    }

    fn sample_calls() -> Vec<Sample> {
        vec![Sample::new(Self { label: "x".into(), enabled: false }, Sample::floats([2]))]
    }
}

#[bprop("Print")]
fn print(label: String, enabled: bool, dout: Node) -> Grads {
    Grads { x: Print { label: format!("gradient of {label}"), enabled }.call(dout) }
}
