//! What the functions that are transformed take and return.

use crate::engine::eager::is_suspended;
use crate::engine::graph::flattened;
use crate::ir::{Body, Code, Flags, Kind};
use crate::operand::trace::{self, Role};
use crate::operand::{Leaves, State, all_tensors, leaves, variables, with_leaves};
use crate::util::CollectCold;
use crate::value::blaming_failed_shapes;
use crate::{Operand, Result, Tensor, Tree, ensure};

/// What a transformed function may return: a [`Tree`], or a [`Result`] of one.
#[diagnostic::on_unimplemented(
    message = "a transformed function cannot return `{Self}`",
    label = "return a `Tensor`, a tree of them, or a `Result` of those"
)]
pub trait Outcome {
    /// The tree.
    type Value: Tree;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Value>;
}

impl<T: Tree> Outcome for T {
    type Value = T;

    fn into_result(self) -> Result<T> {
        require_sound(&self).map(|()| self)
    }
}

/// The first error that a tensor of this tree carries.
pub(super) fn require_sound(tree: &impl Tree) -> Result<()> {
    fn first(leaves: Leaves<'_>) -> Result<()> {
        leaves.iter().find_map(|(leaf, _)| leaf.error().cloned()).map_or(Ok(()), Err)
    }
    first(leaves(tree))
}

impl<T: Tree> Outcome for Result<T> {
    type Value = T;

    fn into_result(self) -> Result<T> {
        self?.into_result()
    }
}

/// Runs a function that is being transformed.
pub(super) fn outcome_of<O: Outcome>(f: impl FnOnce() -> O) -> Result<O::Value> {
    blaming_failed_shapes(|| f().into_result())
}

/// Runs a function that would be one call in a graph. Inside `no_grad` its results are constants, as those of that
/// call are, even the ones that it only hands on.
pub(super) fn as_one_call<O: Outcome>(f: impl FnOnce() -> O) -> Result<O::Value> {
    let results = outcome_of(f)?;
    if !is_suspended() && !trace::is_stopped() {
        return Ok(results);
    }
    let mut constant = |result: &Tensor, _| match result.state() {
        State::Traced(_) if trace::is_stopped() => Tensor::or_failed(trace::push(Kind::Anew, [result], result.known())),
        _ => result.live().clone(),
    };
    results.rebuild(false, &mut constant).into_result()
}

/// A tensor of one element, alone or paired with auxiliary results that are not differentiated.
pub trait Loss: Tree {
    #[doc(hidden)]
    fn loss(&self) -> Tensor;
}

impl<V: Operand + Tree> Loss for V {
    fn loss(&self) -> Tensor {
        self.unwrapped()
    }
}

impl<V: Operand + Tree, A: Tree> Loss for (V, A) {
    fn loss(&self) -> Tensor {
        self.0.unwrapped()
    }
}

/// Only floats have derivatives.
pub(super) fn require_floats(primals: &[Tensor]) -> Result<()> {
    for primal in primals {
        if let Some(meta) = primal.clone().checked()?.known_meta() {
            ensure!(meta.dtype.has_gradient(), Type, "cannot differentiate with respect to {meta}; mark it as frozen");
        }
    }
    Ok(())
}

/// A new parameter of the present graph for each tensor of a tree.
pub(super) fn parameters_like<T: Tree>(tree: &T) -> T {
    tree.rebuild(false, &mut |leaf, _| {
        Tensor::or_failed(leaf.clone().checked().and_then(|leaf| trace::param(leaf.known())))
    })
}

/// The tensors of a traced tuple, in the structure of `model`.
pub(super) fn unpacked<T: Tree>(tuple: &Tensor, model: &T) -> Result<T> {
    Ok(with_leaves(model, trace::items(tuple, &all_tensors(model))?))
}

/// A function as a graph that returns a tuple.
pub(super) struct TracedFunction<R> {
    pub(super) code: Code,
    pub(super) captured: Vec<Tensor>,
    /// What it returned while tracing, as a model of its results.
    pub(super) result: R,
}

impl<R: Tree> TracedFunction<R> {
    /// `body` declares the parameters.
    pub(super) fn of<O: Outcome<Value = R>>(
        name: &str,
        role: Role,
        flags: Flags,
        body: impl FnOnce() -> O,
    ) -> Result<Self> {
        let mut returned = None;
        let (code, captured) = trace::graph(
            name,
            role,
            flags,
            Box::new(|| trace::tuple(&all_tensors(returned.insert(body().into_result()?)))),
        )?;
        Ok(Self { code, captured, result: returned.expect("a graph is finished only if its body returned") })
    }

    /// [`of`](Self::of) for a function that may capture anything, whether or not a graph is being traced.
    pub(super) fn apart<O: Outcome<Value = R>>(name: &str, flags: Flags, body: impl FnOnce() -> O) -> Result<Self> {
        Self::of(name, if trace::is_active() { Role::Nested } else { Role::Lifted }, flags, body)
    }

    /// `f`, with a parameter for each tensor that is not frozen.
    pub(super) fn to_differentiate<P: Tree, O: Outcome<Value = R>>(
        f: impl FnOnce(&P) -> O,
        primals: &P,
    ) -> Result<Self> {
        Self::with_flags(Flags::default(), f, primals)
    }

    /// [`to_differentiate`](Self::to_differentiate), into a graph with these flags.
    pub(super) fn with_flags<P: Tree, O: Outcome<Value = R>>(
        flags: Flags,
        f: impl FnOnce(&P) -> O,
        primals: &P,
    ) -> Result<Self> {
        let parameter = |primal: &Tensor| Tensor::or_failed(trace::param(primal.known()));
        let role = if trace::is_active() { Role::Differentiated } else { Role::Lifted };
        let mut function = Self::of("f", role, flags, || f(&primals.map_tensors(parameter)))?;
        flatten_if_deep(&mut function.code, &function.captured, variables(primals));
        Ok(function)
    }

    /// Calls the function in the present graph, with a tensor for each of its parameters.
    pub(super) fn call(&self, arguments: &[Tensor]) -> Result<R> {
        unpacked(&trace::call(&self.closure()?, arguments)?, &self.result)
    }

    /// The function as a value of the present graph.
    pub(super) fn closure(&self) -> Result<Tensor> {
        trace::push(Kind::Closure(self.code.clone()), &self.captured, trace::Known::Anything)
    }
}

fn flatten_if_deep(code: &mut Code, captured: &[Tensor], primals: Vec<Tensor>) {
    if matches!(code.body(), Body::Graph(graph) if graph.flags.order >= 2)
        && matches!(trace::root(), Some(Role::Program | Role::Sequel(_)))
        && let Some(metas) =
            captured.iter().chain(&primals).map(|x| x.known_meta().cloned()).collect_cold::<Option<Vec<_>>>()
        && let Some(flat) = flattened(code, &metas)
    {
        *code = flat;
    }
}
