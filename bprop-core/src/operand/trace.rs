//! Builds graphs by running Rust code on traced tensors. Each thread has a stack of graphs under construction.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::captures;
use crate::ir::{Body, Code, Flags, Graph, Kind, Site, Var, Vars};
use crate::operand::context::{FRAMES, LOG};
use crate::operand::{State, Tensors};
use crate::util::{OnExit, fresh_id};
use crate::{Abstract, Error, Result, Tensor, ensure, error};

/// How deep graphs may nest.
const DEEPEST: usize = 128;
/// How many of those may be rules and compositions, which take far more stack. It ends one that calls itself.
pub(crate) const MOST_ROOTS: usize = 24;

/// What a graph is traced for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// A whole program, which captures nothing.
    Program,
    /// The expansion of a rule, which captures nothing.
    Rule,
    /// A primitive's composition or forward rule, which captures nothing.
    Composition,
    /// A function that captures only values of this frame, which has ended.
    Sequel(u64),
    /// A function outside any graph, which captures the tensors that the eager engine is differentiating.
    Lifted,
    /// A function inside another graph.
    Nested,
    /// A function inside another graph that is about to be transformed on its own.
    Differentiated,
}

impl Role {
    fn is_root(self) -> bool {
        !matches!(self, Self::Nested | Self::Differentiated)
    }
}

/// What tracing knows of a value.
#[derive(Clone)]
pub(crate) enum Known {
    Tensor(Abstract),
    /// A tensor whose extents depend on data, with its abstract for some data.
    Varying(Abstract),
    /// A tensor whose abstract inference will find, or only the data.
    SomeTensor,
    /// Possibly a function or a tuple.
    Anything,
}

pub(crate) struct Traced {
    frame: u64,
    var: Var,
    pub(crate) known: Known,
    /// Whether it comes from a dout or a tangent whose zeros are strong.
    pub(crate) is_derivative: bool,
}

pub(crate) struct Frame {
    id: u64,
    role: Role,
    root: Role,
    graph: Graph,
    /// Each variable as the value that it stands for.
    values: Vec<Tensor>,
    captured: Vec<Tensor>,
    imports: FxHashMap<(u64, Var), Var>,
    stopped: bool,
    failure: Option<Error>,
}

#[inline]
pub(crate) fn is_active() -> bool {
    FRAMES.read(|frames| !frames.is_empty())
}

/// Runs `body` eagerly, whatever is being traced or checkpointed around it.
pub(crate) fn untraced<R>(body: impl FnOnce() -> R) -> R {
    FRAMES.holding(Vec::new(), || LOG.holding(None, body).0).0
}

/// The role of the innermost graph that captures nothing.
pub(crate) fn root() -> Option<Role> {
    FRAMES.read(|frames| frames.last().map(|frame| frame.root))
}

/// The id of the innermost graph.
pub(crate) fn frame() -> Result<u64> {
    with_frame(|frame| Ok(frame.id))
}

/// The name of a traced value in the graph that made it.
pub(crate) fn variable(value: &Tensor) -> Option<Var> {
    if let State::Traced(traced) = value.state() { Some(traced.var) } else { None }
}

/// Whether the function of a `vmap` is being traced that would have to capture `value`.
pub(crate) fn is_outside_batch(value: &Tensor) -> bool {
    let State::Traced(traced) = value.state() else { return false };
    FRAMES.read(|frames| {
        frames.iter().rev().take_while(|frame| frame.id != traced.frame).any(|frame| frame.graph.flags.batched)
    })
}

/// Whether any graph that is being traced has such flags.
pub(crate) fn is_inside(is_such: fn(&Flags) -> bool) -> bool {
    FRAMES.read(|frames| frames.iter().any(|frame| is_such(&frame.graph.flags)))
}

pub(crate) fn escaped() -> Error {
    error!(General, "a traced value was used outside the rule or compiled function that made it")
}

fn with_frame<R>(act: impl FnOnce(&mut Frame) -> Result<R>) -> Result<R> {
    let outside = || error!(General, "graph values exist only inside `jit` or a rule");
    FRAMES.write(|frames| act(frames.last_mut().ok_or_else(outside)?))
}

impl Frame {
    fn value(&mut self, var: Var, known: Known, is_derivative: bool) -> Tensor {
        let is_derivative = is_derivative && !matches!(&known, Known::Tensor(meta) if !meta.dtype.has_gradient());
        let value = Tensor::from_traced(Traced { frame: self.id, var, known, is_derivative });
        self.values.push(value.clone());
        value
    }

    fn var_of(&mut self, value: &Tensor) -> Result<Var> {
        match value.state() {
            State::Failed(error) => Err(error.clone()),
            State::Concrete(array) => {
                captures::note(array);
                self.values.push(value.clone());
                Ok(self.graph.push(Kind::Constant(array.clone()), []))
            }
            State::Tracked(layer) if self.root == Role::Lifted => {
                Ok(self.import((std::ptr::from_ref(layer).addr() as u64, Var::MAX), value))
            }
            State::Tracked(_) => {
                captures::note_tracked();
                Err(error!(General, "a captured tensor is being differentiated; pass it as an input instead"))
            }
            State::Traced(traced) if traced.frame == self.id => Ok(traced.var),
            State::Traced(traced) if self.role.is_root() && self.role != Role::Sequel(traced.frame) => Err(escaped()),
            State::Traced(traced) => {
                // Its graph would not be transformed along with this one.
                let crosses = self.role == Role::Differentiated && matches!(traced.known, Known::Anything);
                ensure!(
                    !crosses,
                    General,
                    "a differentiated function captures a pullback or a graph function; make that inside it"
                );
                Ok(self.import((traced.frame, traced.var), value))
            }
        }
    }

    fn import(&mut self, key: (u64, Var), value: &Tensor) -> Var {
        *self.imports.entry(key).or_insert_with(|| {
            self.captured.push(value.clone());
            self.values.push(value.clone());
            self.graph.add_captures(1).start
        })
    }
}

/// Traces `body` into a graph, and returns that with the values of its captures.
pub(crate) fn graph(
    name: &str,
    role: Role,
    flags: Flags,
    body: Box<dyn FnOnce() -> Result<Tensor> + '_>,
) -> Result<(Code, Vec<Tensor>)> {
    let depth = FRAMES.read(Vec::len);
    ensure!(depth < DEEPEST, General, "functions nest more than {DEEPEST} deep");
    let roots = FRAMES.read(|frames| frames.iter().filter(|frame| frame.role.is_root()).count());
    ensure!(roots < MOST_ROOTS, General, "rules and compositions nest more than {MOST_ROOTS} deep");
    let frame = Frame {
        id: fresh_id(),
        role,
        root: if role.is_root() { role } else { with_frame(|outer| Ok(outer.root))? },
        graph: Graph { flags, ..Graph::default() },
        values: Vec::new(),
        captured: Vec::new(),
        imports: FxHashMap::default(),
        stopped: false,
        failure: None,
    };
    FRAMES.write(|frames| frames.push(frame));
    let _leave = OnExit(|| drop(FRAMES.write(|frames| frames.split_off(depth))));
    let output = crate::value::blaming_failed_shapes(body);
    if !role.is_root() {
        FRAMES.write(|frames| {
            if let [.., outer, inner] = &mut frames[..] {
                let order = inner.graph.flags.order + usize::from(role == Role::Differentiated);
                outer.graph.flags.order = outer.graph.flags.order.max(order);
            }
        });
    }
    with_frame(|frame| {
        frame.failure.take().map_or(Ok(()), Err)?;
        frame.graph.output = frame.var_of(&output?)?;
        Ok((Code::new(name, Body::Graph(std::mem::take(&mut frame.graph))), std::mem::take(&mut frame.captured)))
    })
}

/// Traces `body` into a function value of the present graph.
pub(crate) fn closure(name: &str, flags: Flags, body: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    let (code, captured) = graph(name, Role::Nested, flags, Box::new(body))?;
    push(Kind::Closure(code), &captured, Known::Anything)
}

pub(crate) fn param(known: Known) -> Result<Tensor> {
    // The state of a loop in a rule may come from `dout` at any step.
    let is_state =
        FRAMES.read(|frames| frames.last().is_some_and(|frame| (frame.role, frame.root) == (Role::Nested, Role::Rule)));
    derivative_param(known, is_state)
}

pub(crate) fn derivative_param(known: Known, is_derivative: bool) -> Result<Tensor> {
    with_frame(|frame| {
        let var = frame.graph.add_params(1).start;
        Ok(frame.value(var, known, is_derivative))
    })
}

pub(crate) fn push_many(
    kind: Kind,
    inputs: &mut dyn Iterator<Item = &Tensor>,
    outputs: &mut dyn ExactSizeIterator<Item = Known>,
) -> Result<Tensors> {
    with_frame(|frame| {
        let mut is_derivative = false;
        let inputs = inputs.inspect(|input| is_derivative |= input.is_derivative());
        let inputs = inputs.map(|input| frame.var_of(input)).collect::<Result<Vars>>()?;
        let vars = frame.graph.push_many(kind, inputs, outputs.len(), frame.stopped);
        Ok(vars.zip(outputs).map(|(var, known)| frame.value(var, known, is_derivative)).collect())
    })
}

pub(crate) fn push<'a>(kind: Kind, inputs: impl IntoIterator<Item = &'a Tensor>, known: Known) -> Result<Tensor> {
    Ok(push_many(kind, &mut inputs.into_iter(), &mut std::iter::once(known))?.swap_remove(0))
}

pub(crate) fn tuple<'a>(items: impl IntoIterator<Item = &'a Tensor>) -> Result<Tensor> {
    push(Kind::MakeTuple, items, Known::Anything)
}

pub(crate) fn call<'a>(function: &'a Tensor, arguments: impl IntoIterator<Item = &'a Tensor>) -> Result<Tensor> {
    push(Kind::Call, std::iter::once(function).chain(arguments), Known::Anything)
}

pub(crate) fn item(tuple: &Tensor, index: usize, known: Known) -> Result<Tensor> {
    assumed(&push(Kind::TupleGetItem { index, of: None }, [tuple], known)?)
}

/// `value`, of which inference is told what tracing knows.
pub(crate) fn assumed(value: &Tensor) -> Result<Tensor> {
    value
        .known_meta()
        .map_or_else(|| Ok(value.clone()), |meta| push(Kind::Assume(meta.clone().into()), [value], value.known()))
}

/// The tensors of a tuple, which are known to be like `models`.
pub(crate) fn items(tuple: &Tensor, models: &[Tensor]) -> Result<Vec<Tensor>> {
    models.iter().enumerate().map(|(index, model)| item(tuple, index, model.known())).collect()
}

/// `gradient` as that of `primal`, with its dtype and shape.
pub(crate) fn like(gradient: &Tensor, primal: &Tensor) -> Result<Tensor> {
    match primal.known() {
        // A model of zeros keeps the primal itself from being captured.
        Known::Tensor(meta) => {
            push(Kind::Like, [gradient, &Tensor::symbolic_zeros(meta.gradient())], Known::Tensor(meta.gradient()))
        }
        unknown => push(Kind::Like, [gradient, primal], unknown),
    }
}

/// [`like`], for a gradient that may stay row-sparse. How many rows it has is known only once the rules are expanded.
pub(crate) fn like_or_rows(gradient: &Tensor, primal: &Tensor) -> Result<Tensor> {
    let model = primal.known_meta().map(|meta| Tensor::symbolic_zeros(meta.gradient()));
    push(Kind::LikeOrRows, [gradient, model.as_ref().unwrap_or(primal)], Known::SomeTensor)
}

pub(crate) fn part(gradient: &Tensor, index: usize) -> Result<Tensor> {
    push(Kind::Part(index), [gradient], Known::Anything)
}

pub(crate) fn zero() -> Result<Tensor> {
    push(Kind::Zero, [], Known::Anything)
}

/// The same value, of which something else is known.
pub(crate) fn reinterpret(value: &Tensor, known: Known) -> Tensor {
    match value.state() {
        State::Traced(traced) => Tensor::from_traced(Traced { known, ..*traced }),
        _ => value.clone(),
    }
}

/// The call that made a value of the present graph, with its inputs.
pub(crate) fn producer(value: &Tensor) -> Option<(Arc<Site>, Vec<Tensor>)> {
    let State::Traced(traced) = value.state() else { return None };
    FRAMES.read(|frames| {
        let frame = frames.last().filter(|frame| frame.id == traced.frame)?;
        let body = &frame.graph.body;
        let stmt = body.get(body.partition_point(|stmt| stmt.outputs.end <= traced.var))?;
        let Kind::Primitive(site) = &stmt.kind else { return None };
        let inputs = stmt.inputs.iter().map(|&var| frame.values[var as usize].clone());
        stmt.outputs.contains(&traced.var).then(|| (site.clone(), inputs.collect()))
    })
}

/// Fails the present graph, for a mistake that no value can carry.
pub(crate) fn fail(error: Error) {
    let _ = with_frame(|frame| Ok(frame.failure.get_or_insert(error).clone()));
}

/// Whether new statements of the present graph are constants for every transform.
pub(crate) fn is_stopped() -> bool {
    FRAMES.read(|frames| frames.last().is_some_and(|frame| frame.stopped))
}

/// Sets whether new statements of the present graph are constants for every transform, and returns the old setting.
pub(crate) fn set_stopped(stopped: bool) -> bool {
    with_frame(|frame| Ok(std::mem::replace(&mut frame.stopped, stopped))).unwrap_or(false)
}
