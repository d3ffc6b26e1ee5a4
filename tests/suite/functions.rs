//! The k-transform on closures, recursion, switches, partial applications and tuples.

use bprop::ErrorKind::{General, Type, Value as Wrong};
use bprop::inspect::{Stage, draw};
use bprop::prelude::*;
use bprop::program::{Value, compilations, without_simplification};

use crate::support::*;

type Program = fn(&Value, &Value) -> Result<Value>;

fn function(parameters: usize, body: impl FnOnce(&Value, &[Value]) -> Result<Value>) -> Result<Value> {
    Value::function("g", parameters, |this, parameters| Ok(vec![body(this, parameters)?]))
}

fn call(function: &Value, arguments: &[&Value]) -> Result<Value> {
    Ok(function.call(&arguments.iter().copied().cloned().collect::<Vec<_>>(), 1)?.remove(0))
}

fn times(a: &Value, b: &Value) -> Result<Value> {
    Ok((a.tensor() * b.tensor()).into())
}

fn plus(a: Value, b: Value) -> Result<Value> {
    Ok((a.tensor() + b.tensor()).into())
}

fn branch(
    condition: Tensor,
    then: impl FnOnce() -> Result<Value>,
    otherwise: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    call(&Value::from(condition).switch(&function(0, |_, _| then())?, &function(0, |_, _| otherwise())?)?, &[])
}

fn of_pair(program: Program) -> impl Fn(&(Tensor, Tensor)) -> Result<Tensor> + Copy {
    move |(x, y)| Ok(program(&x.clone().into(), &y.clone().into())?.tensor())
}

/// The gradient by the k-transform, with and without simplification, and by the forward transform.
#[track_caller]
fn assert_gradient(program: Program, [x, y]: [f64; 2], expected: [f64; 2]) {
    let (f, at) = (of_pair(program), (scalar(x), scalar(y)));
    assert_close(&values(&jit(grad(f))(&at).unwrap()), &expected);
    assert_close(&values(&without_simplification(|| jit(grad(f))(&at)).unwrap()), &expected);
    assert_close(&values(&grad(jit(f))(&at).unwrap()), &expected);
    let along = |at: &(Tensor, Tensor)| Ok(jvp(f, at, &(scalar(1.0), scalar(100.0)))?.1);
    assert_close(&values(&jit(along)(&at).unwrap()), &[expected[0] + 100.0 * expected[1]]);
}

const CAPTURING: Program = |x, y| {
    let g = function(1, |_, z| times(&z[0], x))?;
    plus(call(&g, &[y])?, call(&g, &[x])?)
};

#[test]
fn gradients_climb_out_of_closures() {
    assert_gradient(CAPTURING, [2.0, 3.0], [7.0, 2.0]);
    assert_gradient(
        |x, _| call(&function(0, |_, _| call(&function(0, |_, _| times(x, x))?, &[]))?, &[]),
        [3.0, 0.0],
        [6.0, 0.0],
    );
    let made: Program = |x, y| {
        let make = function(1, |_, a| function(1, |_, z| times(&a[0], &z[0])))?;
        plus(call(&call(&make, &[x])?, &[&scalar(2.0).into()])?, call(&call(&make, &[y])?, &[&scalar(5.0).into()])?)
    };
    assert_gradient(made, [1.0, 1.0], [2.0, 5.0]);
}

#[test]
fn a_straight_line_program_leaves_no_closure() {
    let plan = draw(grad(of_pair(CAPTURING)), &(scalar(2.0), scalar(3.0)), Stage::Expanded).unwrap().to_string();
    assert_eq!(plan.matches("function @").count(), 1, "{plan}");
    assert!(
        !["Call", "Convert", "Closure", "Part", "Tuple", "Accumulate"].iter().any(|word| plan.contains(word)),
        "{plan}"
    );
}

fn power(x: &Tensor, n: &Tensor) -> Result<Tensor> {
    let p = function(2, |p, given| {
        let (x, n) = (&given[0], given[1].tensor());
        branch(n.equal(0), || Ok(scalar(1.0).into()), || times(x, &call(p, &[x, &(&n - 1).into()])?))
    })?;
    Ok(call(&p, &[&x.clone().into(), &n.clone().into()])?.tensor())
}

#[test]
fn one_transformed_graph_serves_every_depth() {
    let before = compilations();
    let derivatives = jit(|(x, n): &(Tensor, Tensor)| {
        let f = |x: &Tensor| power(x, n);
        Ok([f(x)?, grad(f)(x)?, grad(grad(f))(x)?, jvp(grad(f), x, &scalar(1.0))?.1])
    });
    let at = |x, n: i64| values(&derivatives(&(scalar(x), Tensor::scalar(n))).unwrap());
    assert_eq!(at(2.0, 3), [8.0, 12.0, 12.0, 12.0]);
    assert_eq!(at(2.0, 0), [1.0, 0.0, 0.0, 0.0]);
    assert_eq!(at(1.0, 5000), [1.0, 5000.0, 24_995_000.0, 24_995_000.0]);
    assert_eq!(compilations() - before, 1);
}

#[test]
fn only_the_chosen_arm_runs() {
    let bent: Program = |x, _| branch(x.tensor().greater(0.0), || times(x, x), || Ok((-x.tensor()).into()));
    assert_gradient(bent, [3.0, 0.0], [6.0, 0.0]);
    assert_gradient(bent, [-2.0, 0.0], [-1.0, 0.0]);
    assert_gradient(
        |x, _| branch(x.tensor().greater(0.0), || Ok(x.tensor().sqrt().into()), || Ok(x.clone())),
        [-4.0, 0.0],
        [1.0, 0.0],
    );
    assert_gradient(|x, y| Value::from(x.tensor().less(y.tensor())).switch(x, y), [5.0, 2.0], [0.0, 1.0]);
    let layered: Program = |x, y| {
        let layers = [function(1, |_, z| times(&z[0], x))?, function(1, |_, z| times(&z[0], y))?];
        call(&Value::from(x.tensor().cast(DType::I64)).switch_layer(&layers)?, &[y])
    };
    assert_gradient(layered, [0.5, 3.0], [3.0, 0.5]);
    assert_gradient(layered, [1.5, 3.0], [0.0, 6.0]);
    assert_refused(jit(of_pair(layered))(&(scalar(2.5), scalar(1.0))), Wrong, &["SwitchLayer", "index 2"]);
}

#[test]
fn partials_tuples_and_stops() {
    fn partial(a: &Value) -> Result<Value> {
        function(2, |_, given| times(&times(&given[0], &given[1])?, &given[1]))?.partial(std::slice::from_ref(a))
    }
    assert_gradient(|a, b| call(&partial(a)?, &[b]), [2.0, 3.0], [9.0, 12.0]);
    let chosen: Program = |a, b| call(&Value::from(a.tensor().greater(0.0)).switch(&partial(a)?, &partial(b)?)?, &[b]);
    assert_gradient(chosen, [2.0, 3.0], [9.0, 12.0]);
    assert_gradient(chosen, [-2.0, 3.0], [0.0, 27.0]);
    let first_squared: Program =
        |x, y| Value::tuple(&[x.clone(), y.clone()]).and_then(|t| times(&t.item(0)?, &t.item(0)?));
    assert_gradient(first_squared, [3.0, 5.0], [6.0, 0.0]);
    assert_gradient(|x, _| times(x, &x.tensor().stop_gradient().into()), [3.0, 0.0], [3.0, 0.0]);
    assert_gradient(|x, z| times(x, x)?.depend(&times(z, z)?), [3.0, 4.0], [6.0, 0.0]);
}

#[test]
fn a_recursion_that_never_ends_is_stopped() {
    let run = |program: Program| jit(of_pair(program))(&(Tensor::from([1.0]), scalar(1.0)));
    assert_refused(
        run(|x, _| call(&function(1, |g, z| call(g, &[&z[0]]))?, &[x])),
        General,
        &["`g`", "calls deep", "set_call_depth"],
    );
    let growing: Program = |x, _| {
        call(&function(1, |g, z| call(g, &[&Concat { axis: 0 }.call([z[0].tensor(), x.tensor()]).into()]))?, &[x])
    };
    assert_refused(run(growing), Wrong, &["`g`", "keeps changing shape"]);
    assert_refused(run(|x, y| call(x, &[y])), Type, &["not a function"]);
    assert_refused(run(|x, _| call(&function(2, |_, z| Ok(z[0].clone()))?, &[x])), Type, &["takes 2 arguments, not 1"]);
}
