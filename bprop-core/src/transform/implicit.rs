//! Solutions of equations, differentiated by the implicit function theorem and not through the solver's steps.
//!
//! A kernel finds the solution. An identity on that has a rule and a tangent, which each solve a linear equation with
//! the same two primitives, so every order follows.

use super::control::require_alike;
use super::iteration::Iteration;
use super::outcome::{TracedFunction, outcome_of, require_floats, unpacked};
use super::pass::Flat;
use super::{Outcome, jvp, vjp};
use crate::engine::graph::{Datum, Late, refuse_effects, tangent_transform};
use crate::ir::{Body, Code, Flags, Kind};
use crate::kernel::arrays::Array;
use crate::operand::context::without_overrides;
use crate::operand::trace::{self, Known};
use crate::operand::{Report, all_tensors, variables, with_variables};
use crate::rule::expander::values;

use crate::util::CollectCold;
use crate::{
    Abstract, Builder, DType, DTypeExt, Error, Frozen, Node, Operand, Payload, Primitive, Result, Tensor, Tree, bprop,
    ensure, forward, primitive,
};

/// The `x` with `f(x) = x`, found by applying `f` again and again from `initial`.
///
/// What `f` captures gets its derivatives, of every order and in memory that does not grow with the steps. `f` is traced
/// once, as by [`jit`](crate::jit). It is an error if the steps do not converge. [`Solver`] has the settings.
///
/// ```
/// # use bprop::v2::prelude::*;
/// let square_root = |a: &Tensor| fixed_point(|x: &Tensor| (x + a / x) / 2.0, &Tensor::scalar(1.0));
/// assert!((grad(square_root)(&Tensor::scalar(4.0))?.item::<f64>()? - 0.25).abs() < 1e-12);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn fixed_point<X: Tree, O: Outcome<Value = X>>(f: impl FnOnce(&X) -> O, initial: &X) -> Result<X> {
    Solver::new().fixed_point(f, initial)
}

/// An `x` with `f(x) = 0`, found by Newton's method from `initial`. Otherwise it is as [`fixed_point`].
///
/// ```
/// # use bprop::v2::prelude::*;
/// let cube_root = |a: &Tensor| root(|x: &Tensor| x * x * x - a, &Tensor::scalar(1.0));
/// assert!((grad(cube_root)(&Tensor::scalar(8.0))?.item::<f64>()? - 1.0 / 12.0).abs() < 1e-12);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn root<X: Tree, O: Outcome<Value = X>>(f: impl FnOnce(&X) -> O, initial: &X) -> Result<X> {
    Solver::new().root(f, initial)
}

/// The `x` with `f(x) = b` for a linear `f`, found by GMRES without a matrix. Otherwise it is as [`fixed_point`].
///
/// ```
/// # use bprop::v2::prelude::*;
/// let x = linear_solve(|x: &Tensor| x + x.sum(), &Tensor::from([4.0, 5.0]))?;
/// assert!((x - Tensor::from([1.0, 2.0])).abs().sum().item::<f64>()? < 1e-12);
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn linear_solve<X: Tree, O: Outcome<Value = X>>(f: impl FnOnce(&X) -> O, b: &X) -> Result<X> {
    Solver::new().linear_solve(f, b)
}

/// The settings of [`fixed_point`], [`root`] and [`linear_solve`]. The equations of their derivatives use them too.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Solver {
    tolerance: Option<f64>,
    max_steps: usize,
}

impl Default for Solver {
    fn default() -> Self {
        Self::new()
    }
}

impl Solver {
    /// The default settings.
    pub fn new() -> Self {
        Self { tolerance: None, max_steps: 100_000 }
    }

    /// The error at which it stops, over the norm of the solution; for a linear equation, the residual over the norm of
    /// `b`. The default is 1e-12, or 1e-5 if an unknown is an `f32`.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// How often one solution may evaluate the function or its derivative. The default is 100,000.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// [`fixed_point`] with these settings.
    pub fn fixed_point<X: Tree, O: Outcome<Value = X>>(&self, f: impl FnOnce(&X) -> O, initial: &X) -> Result<X> {
        self.solve(Method::FixedPoint, f, initial)
    }

    /// [`root`] with these settings.
    pub fn root<X: Tree, O: Outcome<Value = X>>(&self, f: impl FnOnce(&X) -> O, initial: &X) -> Result<X> {
        self.solve(Method::Root, f, initial)
    }

    /// [`linear_solve`] with these settings.
    pub fn linear_solve<X: Tree, O: Outcome<Value = X>>(&self, f: impl FnOnce(&X) -> O, b: &X) -> Result<X> {
        self.solve(Method::Linear, f, b)
    }

    fn solve<X: Tree, O: Outcome<Value = X>>(self, method: Method, f: impl FnOnce(&X) -> O, start: &X) -> Result<X> {
        let rebuilt = |tensors| with_variables(start, tensors);
        let flat = |x: Vec<Tensor>| {
            let result = outcome_of(|| f(&rebuilt(x)))?;
            require_alike(
                &format!("the argument and the result of the function of `{}`", method.name()),
                start,
                &result,
            )?;
            Ok(variables(&result))
        };
        self.solve_flat(method, Box::new(flat), &variables(start)).map(rebuilt)
    }

    fn solve_flat(self, method: Method, f: Flat<'_>, start: &[Tensor]) -> Result<Vec<Tensor>> {
        let name = method.name();
        require_floats(start)?;
        ensure!(
            self.tolerance.is_none_or(|tolerance| tolerance > 0.0 && tolerance < 1.0),
            Value,
            "the tolerance of `{name}` must lie between 0 and 1"
        );
        start.iter().try_for_each(|x| x.meta()?.require_dense("an unknown"))?;
        let is_coarse = self.tolerance.is_none() && start.iter().any(|x| x.dtype().is_half());
        ensure!(!is_coarse, Type, "`{name}` cannot reach its default tolerance in 16 bits; cast the unknowns to f32");

        let parameters = || start.iter().map(|x| trace::derivative_param(x.known(), false)).collect_cold::<Result<_>>();
        let TracedFunction { code, captured, .. } = TracedFunction::apart(name, Flags::default(), || f(parameters()?))?;
        if let Body::Graph(graph) = code.body() {
            refuse_effects(graph, &format!("`{name}`"))?;
        }
        ensure!(
            !captured.iter().any(|value| matches!(value.known(), Known::Anything)),
            General,
            "the function of `{name}` captures a pullback or a graph function; make that inside it"
        );
        let equation = Payload::new(Equation { code, method, solver: self, late: Late::default() });
        let (solution, b) = match method {
            Method::Linear => (SolveLinear { equation: equation.clone() }.call::<Tensor>((start, &captured)), start),
            _ => (Solve { equation: equation.clone() }.call::<Tensor>((start, &captured)), &[][..]),
        };
        Implicit { equation }.call::<Tensor>((solution, &captured, b)).into_iter().map(Tensor::checked).collect_cold()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    FixedPoint,
    Root,
    Linear,
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::FixedPoint => "fixed_point",
            Self::Root => "root",
            Self::Linear => "linear_solve",
        }
    }
}

struct Equation {
    /// The function, from its captures and the unknowns to a tuple.
    code: Code,
    method: Method,
    solver: Solver,
    late: Late,
}

impl Equation {
    fn traced(&self, captured: &[Tensor], x: &Vec<Tensor>) -> Result<Vec<Tensor>> {
        unpacked(&trace::call(&trace::push(Kind::Closure(self.code.clone()), captured, Known::Anything)?, x)?, x)
    }

    /// The response of the solution to a `push` on the function's result, given the function's `slope` in the unknowns.
    fn response(&self, slope: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>, push: &[Tensor]) -> Result<Vec<Tensor>> {
        match self.method {
            Method::FixedPoint => {
                self.solver.solve_flat(self.method, Box::new(|v| Ok(combined(&slope(&v)?, push, 1.0))), push)
            }
            _ => Ok(negated(&self.solver.solve_flat(Method::Linear, Box::new(|v| slope(&v)), push)?)),
        }
    }

    /// Runs the function, or with a `direction` its forward derivative, on the elements of all the unknowns.
    fn evaluate(
        &self,
        captured: &[&Array],
        unknowns: &[&Array],
        x: &[f64],
        direction: Option<&[f64]>,
    ) -> Result<Vec<f64>> {
        let datum = |array: Array| Datum::Tensor(Tensor::from_concrete(array));
        let mut captures: Vec<Datum> = captured.iter().copied().cloned().map(datum).collect_cold();
        let mut arguments = arrays_like(unknowns, x)?;
        let mut code = self.code.clone();
        if let Some(direction) = direction {
            captures.resize(2 * captured.len(), Datum::Zero);
            arguments.extend(arrays_like(unknowns, direction)?);
            code = tangent_transform(&code)?;
        }
        let inputs: Vec<Datum> =
            std::iter::once(Datum::closure(code, captures)).chain(arguments.into_iter().map(datum)).collect_cold();
        let results = self.late.call(&inputs)?;
        let results = if direction.is_some() { results.item(&Kind::Part(1))? } else { results };
        let mut elements = Vec::new();
        for (index, unknown) in unknowns.iter().enumerate() {
            match results.item(&Kind::Part(index))? {
                Datum::Zero => {
                    elements.resize(elements.len() + unknown.meta().size() * unknown.meta().dtype.part_count(), 0.0)
                }
                result => elements.append(&mut result.tensor()?.concrete()?.to_numbers()?),
            }
        }
        Ok(elements)
    }

    fn solve(&self, start: &[&Array], captured: &[&Array]) -> Result<Vec<Array>> {
        let is_single = start.iter().any(|x| x.meta().dtype.working() == DType::F32);
        let tolerance = self.solver.tolerance.unwrap_or(if is_single { 1e-5 } else { 1e-12 });
        let evaluate = |x: &[f64], direction: Option<&[f64]>| self.evaluate(captured, start, x, direction);
        let iteration = Iteration::new(&evaluate, tolerance, self.solver.max_steps);
        let elements = start.iter().map(|x| x.to_numbers()).collect_cold::<Result<Vec<_>>>()?.concat();
        let solution = match self.method {
            Method::FixedPoint => iteration.fixed_point(elements),
            Method::Root => iteration.root(elements),
            Method::Linear => iteration.linear(&elements),
        };
        let named = |error: Error| error.within(self.method.name(), None).settled();
        arrays_like(start, &solution.map_err(named)?)
    }
}

fn arrays_like(models: &[&Array], mut elements: &[f64]) -> Result<Vec<Array>> {
    let array = |model: &&Array| {
        let Abstract { dtype, shape, .. } = model.meta();
        Array::from_numbers(*dtype, shape, elements.split_off(..shape.size() * dtype.part_count()).unwrap_or_default())
    };
    models.iter().map(array).collect_cold()
}

/// `a + b` or `a - b`, by the sign of `sign`.
fn combined(a: &[Tensor], b: &[Tensor], sign: f64) -> Vec<Tensor> {
    without_overrides(|| a.iter().zip(b).map(|(a, b)| if sign > 0.0 { a + b } else { a - b }).collect_cold())
}

fn negated(all: &[Tensor]) -> Vec<Tensor> {
    without_overrides(|| all.iter().map(|x| -x).collect_cold())
}

fn nodes(tensors: Vec<Tensor>) -> Vec<Node> {
    tensors.into_iter().map(Node::new).collect_cold()
}

/// Declares a primitive that gives the solution of an equation as a constant.
macro_rules! solver {
    ($name:ident $($option:tt)*) => {
        #[primitive(inputs(start.., captured..), outputs(solution..), no_grad(start, captured), methods(), sparse_inputs $($option)*)]
        struct $name {
            equation: Payload<Equation>,
        }

        #[forward]
        impl $name {
            fn infer(start: &[Abstract], _captured: &[Abstract]) -> Vec<Abstract> {
                start.to_vec()
            }

            fn array_kernel(&self, start: &[&Array], captured: &[&Array]) -> Result<Vec<Array>> {
                self.equation.solve(start, captured)
            }
        }
    };
}

solver!(Solve);
// Here `start` is the right-hand side.
solver!(SolveLinear, linear(start));

/// The `solution` of an equation, as a function of what that has `captured`, and of its right-hand side `b`.
#[primitive(inputs(solution.., captured.., b..), outputs(same..), no_grad(solution), linear(solution, b), methods(), sparse_inputs)]
struct Implicit {
    equation: Payload<Equation>,
}

/// The captures as a tree in which only some move.
type Captures = Vec<(Option<Tensor>, Option<Frozen<Tensor>>)>;

fn marked(all: &[Node], moves: impl Iterator<Item = bool>) -> Captures {
    all.iter()
        .zip(moves)
        .map(|(node, moves)| (moves.then(|| node.value()), (!moves).then(|| Frozen(node.value()))))
        .collect_cold()
}

#[forward]
impl Implicit {
    fn compose(solution: Vec<Node>, _captured: &[Node], _b: &[Node]) -> Vec<Node> {
        solution
    }

    fn tangent(
        &self,
        solution: &[Node],
        captured: &[Node],
        b: &[Node],
        _dsolution: &[Node],
        dcaptured: &[Node],
        db: &[Node],
    ) -> Result<Vec<Node>> {
        let (equation, x) = (&self.equation, values(&self.call::<Node>((solution, captured, b))).into_vec());
        let [captures, tangents] =
            [captured, dcaptured].map(|all| marked(all, dcaptured.iter().map(|tangent| !tangent.is_zero())));
        let push = jvp(|captures| equation.traced(&all_tensors(captures), &x), &captures, &tangents)?.1;
        let push = if db.is_empty() { push } else { combined(&push, &values(db), -1.0) };
        let slope = |v: &Vec<Tensor>| Ok(jvp(|x| equation.traced(&values(captured), x), &x, v)?.1);
        equation.response(&slope, &push).map(nodes)
    }
}

#[bprop("Implicit")]
fn implicit(ib: &Builder, equation: Payload<Equation>, captured: Vec<Node>, b: Vec<Node>) -> Result<Grads> {
    let x = values(ib.outs()).into_vec();
    let slope = |v: &Vec<Tensor>| vjp(|x| equation.traced(&values(&captured), x), &x)?.1.apply_once(v);
    let push = equation.response(&slope, &values(ib.douts()))?;
    let captures = marked(&captured, captured.iter().map(|&capture| ib.needs_grad(capture)));
    let pullback = vjp(|captures| equation.traced(&all_tensors(captures), &x), &captures)?.1;
    let captured = nodes(all_tensors(&pullback.reporting(Report::AsInRules).apply_once(&push)?));
    Ok(Grads { captured, b: nodes(negated(&push[..b.len()])) })
}
